"""The flesh on the bones: round cones, each the hull of two spheres."""

from collections.abc import Iterator, Mapping
from enum import IntEnum
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from poseprior.arrays import FloatArray
from poseprior.rig.bones import MARKS, SIDES, Figure, Offset, on_side
from poseprior.rig.species import SPECIES, Build


class Part(IntEnum):
    """What a cone is covered with."""

    TRUNK = 0  # striped across the spine
    LIMB = 1  # striped across its own length
    HAIR = 2
    EYE = 3
    NOSE = 4
    HOOF = 5
    HORN = 6
    PROP = 7  # not the animal


# fmt: off
# Radii, in hundredths of the trunk; the last column is how much individuals differ, as a share.
_GIRTHS = {
    #                cat tiger   dog  bear horse   cow sheep  deer eleph  rabb   rod
    "arm":        (  7.0,  8.2,  6.6, 11.5,  7.2,  7.4,  6.6,  5.2, 12.5,  6.0,  6.5, 0.12),
    "cannon":     (  4.0,  4.8,  3.5,  7.6,  2.9,  3.5,  3.0,  2.0,  9.0,  3.6,  3.0, 0.12),
    "foot":       (  4.6,  5.6,  4.2,  7.4,  4.7,  4.8,  3.7,  2.6, 10.5,  4.2,  3.4, 0.10),
    "thigh":      (   15,   14,   14,   20,   19,   18,   18,   15,   20,   25,   20, 0.10),
    "nape":       (   12,   13,   12,   18,   11,   15,   13,    8,   25,   14,   17, 0.10),
    "waist":      (   16,   14,   11,   24,   19,   24,   26,   15,   32,   28,   26, 0.12),
    "dock":       (  4.0,  3.4,  4.0,  4.0,  4.0,  2.4,  4.5,  4.0,  2.2,  9.0,  3.6, 0.20),
    "brush":      (  3.8,  2.8,  4.4,  3.0,  7.0,  1.8,  4.0,  4.0,  1.3, 10.0,  2.0, 0.25),
    "pinna":      (  6.0,  4.3,  6.0,  5.0,  2.9,  4.6,  4.4,  4.8,   17,  8.0, 10.0, 0.15),
    "mane":       (    0,    0,    0,    0,  5.0,    0,    0,    0,    0,    0,    0, 0.30),
    "horn":       (    0,    0,    0,    0,    0,  2.2,  4.0,  1.8,    0,    0,    0, 0.20),
    "hoof":       (    0,    0,    0,    0,  5.2,  5.0,  3.8,  2.7,    0,    0,    0, 0.08),
    "snout":      (    0,    0,    0,    0,    0,    0,    0,    0,  9.0,    0,    0, 0.10),
}
# fmt: on
_HORNED = 0.5  # of the individuals of a species that has horns


class _End(NamedTuple):
    """A sphere: its place, its radius as a sum of dimensions, and how far out on a limb it is."""

    place: str | tuple[str, Offset]
    radius: Mapping[str, float]
    extremity: float = 0.0


def _barrel(hinge: str, forward: float, size: float = 1.0, *, low: bool = False) -> _End:
    """Return a sphere that touches the line of the back or, if ``low``, that of the belly."""
    up = size if low else -size
    offset = {
        "trunk": (forward, 0, 0),
        "width": (0, 0, 0.25 * up),
        "depth": (0, 0, 0.19 * up - low),
    }
    return _End((hinge, offset), {"width": 0.25 * size, "depth": 0.19 * size})


def _head(radius: Mapping[str, float], **offset: tuple[float, float, float]) -> _End:
    return _End(("head_roll", offset), radius)


_CRANIUM = _head({"skull": 0.12, "jaw": 0.36}, skull=(0.42, 0, 0.12), jaw=(0, 0, -0.36))
_BROW = _head({"eye_span": 0.53}, skull=(0.85, 0, 0.2), eye_span=(0, 0, -0.45))
_MUZZLE = _head({"jaw": 0.25}, skull=(1, 0, 0), muzzle=(1, 0, 0), jaw=(-0.24, 0, -0.24))
_NOSE = _head({"jaw": 0.11}, skull=(1, 0, 0), muzzle=(1, 0, 0), jaw=(-0.08, 0, -0.11))
_JOWL = _head({"jaw": 0.4}, skull=(0.45, 0, 0), jaw=(0, 0, -0.56))
_CHEEK = _head({"jaw": 0.3}, skull=(0.45, 0, 0), ear_span=(0, 0.24, 0), jaw=(0, 0, -0.42))
_CHIN = _End(("jaw", {"skull": (0.55, 0, 0), "muzzle": (0.66, 0, 0)}), {"jaw": 0.15}, 0.7)
_NECK_ROOT = _End(("neck_pitch", {"depth": (-0.06, 0, -0.04)}), {"depth": 0.2, "nape": 0.5})
_NECK = _End(("nape_pitch", {"depth": (0, 0, -0.03)}), {"depth": 0.1, "nape": 0.68})
_NAPE = _head({"nape": 0.88}, skull=(0.12, 0, 0), jaw=(0, 0, -0.4))
_EAR = _End(("ear_roll", {"ear": (0, 0, 0.4)}), {"pinna": 0.9}, 0.6)
_EAR_TIP = _End(("ear_roll", {"ear": (0, 0, 0.9)}), {"pinna": 0.4}, 1)
_BLADE = _End(("chest_roll", {"trunk": (0.25, 0, 0), "width": (0, 0.2, 0), "depth": (0, 0, -0.24)}),
              {"width": 0.28})  # fmt: skip
_HAUNCH = _End(("hip", {"width": (0, -0.1, 0)}), {"thigh": 1})


def _hanging(muzzles: float, radius: float) -> _End:
    offset = {"skull": (1, 0, 0), "muzzle": (1, 0, -muzzles / 2), "jaw": (muzzles / 2, 0, -0.24)}
    return _End(("head_roll", offset), {"snout": radius})


# Each chain's spheres are joined in order.
# fmt: off
_MIDLINE: list[tuple[Part, list[_End]]] = [
    (Part.TRUNK, [_barrel("chest_roll", 0.24, 0.92), _barrel("chest_roll", 0), _barrel("pitch", 0),
                  _barrel("pelvis_roll", 0, 0.9), _barrel("pelvis_roll", -0.22, 0.85)]),
    (Part.TRUNK, [_barrel("chest_roll", 0.24, 0.85, low=True),
                  _barrel("chest_roll", 0.08, low=True), _barrel("pitch", 0, low=True),
                  _End(("pelvis_roll", {"depth": (-0.1, 0, -0.5)}), {"waist": 1})]),
    (Part.LIMB, [_NECK_ROOT, _NECK, _NAPE]),
    (Part.LIMB, [_CRANIUM, _BROW, _MUZZLE._replace(extremity=0.6)]),
    (Part.LIMB, [_JOWL, _CHIN]),
    (Part.NOSE, [_NOSE, _NOSE]),
    (Part.LIMB, [_hanging(0, 1.2), _hanging(1.4, 0.5)]),
    (Part.HAIR, [_End("withers", {"mane": 0.3}), _End("neck_middle", {"mane": 1}),
                 _End("poll", {"mane": 0.8}), _End("forehead", {"mane": 0.4})]),
    (Part.HAIR, [_End("tail_base", {"dock": 1}), _End("tail_1", {"dock": 0.3, "brush": 0.7}, 0.2),
                 _End("tail_2", {"brush": 1}, 0.5), _End("tail_end", {"brush": 0.65}, 1)]),
]

# The left side; the right is its mirror image.
_PAIRED: list[tuple[Part, list[_End]]] = [
    (Part.LIMB,  [_CHEEK, _head({"jaw": 0.22}, skull=(0.9, 0, 0), eye_span=(0, 0.2, 0),
                                jaw=(0, 0, -0.32))]),
    (Part.EYE,   [_End("eye", {"eye_span": 0.06, "skull": 0.04})] * 2),
    (Part.LIMB,  [_End("ear_base", {"pinna": 0.7}), _EAR, _EAR_TIP]),
    (Part.HORN,  [_End("antler_base", {"horn": 1}), _End("antler_tip", {"horn": 0.35})]),
    (Part.TRUNK, [_BLADE, _End(("shoulder", {"width": (0, -0.1, 0)}), {"arm": 1.3}),
                  _End("elbow", {"arm": 1.1})]),
    (Part.TRUNK, [_BLADE, _End("elbow", {"arm": 1.05})]),
    (Part.LIMB,  [_End("elbow", {"arm": 1}), _End("wrist", {"cannon": 1.1}, 0.5)]),
    (Part.LIMB,  [_End("wrist", {"cannon": 0.6, "foot": 0.45}, 0.5),
                  _End(("wrist", {"metacarpus": (0, 0, -0.45)}), {"cannon": 0.95}, 0.8),
                  _End("front_fetlock", {"cannon": 0.6, "foot": 0.42}, 1),
                  _End("front_paw", {"foot": 0.9}, 1)]),
    (Part.HOOF,  [_End("front_paw", {"hoof": 0.85}),
                  _End(("front_fetlock", {"fingers": (0, 0, -0.8)}), {"hoof": 1})]),
    (Part.TRUNK, [_HAUNCH, _End(("stifle", {"femur": (-0.1, 0, 0)}), {"thigh": 0.66})]),
    (Part.TRUNK, [_End(("pelvis_roll", {"trunk": (-0.33, 0, 0), "width": (0, 0.2, 0),
                                        "depth": (0, 0, -0.32)}), {"thigh": 0.66}),
                  _End(("stifle", {"tibia": (0, 0, -0.35)}), {"thigh": 0.42})]),
    (Part.LIMB,  [_End(("stifle", {"tibia": (0, 0, -0.15)}), {"thigh": 0.35, "arm": 0.45}),
                  _End(("stifle", {"tibia": (0, 0, -0.75)}), {"cannon": 0.8, "thigh": 0.12}, 0.3),
                  _End("hock", {"cannon": 0.6, "foot": 0.55}, 0.5),
                  _End(("hock", {"metatarsus": (0, 0, -0.4)}), {"cannon": 0.95}, 0.8),
                  _End("back_fetlock", {"cannon": 0.6, "foot": 0.4}, 1),
                  _End("back_paw", {"foot": 0.85}, 1)]),
    (Part.HOOF,  [_End("back_paw", {"hoof": 0.85}),
                  _End(("back_fetlock", {"toes": (0, 0, -0.8)}), {"hoof": 1})]),
]
# fmt: on


def _cones() -> Iterator[tuple[Part, _End, _End]]:
    def placed(end: _End, side: str) -> _End:
        if isinstance(end.place, str):
            return end._replace(place=MARKS[f"{side}_{end.place}" if side else end.place])
        return end._replace(place=on_side(side, *end.place)) if side else end

    for side, chains in [("", _MIDLINE), *((side, _PAIRED) for side in SIDES)]:
        for part, chain in chains:
            ends = [placed(end, side) for end in chain]
            yield from ((part, *pair) for pair in pairwise(ends))


_CONES = list(_cones())
PARTS = np.array([part for part, *_ in _CONES])


def sample_flesh(
    figure: Figure, build: Build, species: str, rng: np.random.Generator
) -> FloatArray:
    """Return (animals, cones, 2, 5): each end's x, y, z and radius, and how far out it is.

    The radius of what an animal lacks is 0.
    """
    count = len(build["trunk"])
    table = np.array(list(_GIRTHS.values()))
    typical = table[:, [SPECIES[1:].index(species)]] / 100
    condition = 0.08 * rng.standard_normal(count)
    spread = table[:, -1:] * rng.standard_normal((len(table), count))
    sizes = build | dict(zip(_GIRTHS, typical * np.exp(spread + condition), strict=True))
    sizes["horn"] *= rng.random(count) < _HORNED

    def sphere(end: _End) -> FloatArray:
        assert not isinstance(end.place, str)
        radius = sum(share * sizes[name] for name, share in end.radius.items())
        return np.vstack([figure.locate(*end.place), radius, np.full(count, end.extremity)])

    return np.array([[sphere(end) for end in ends] for _, *ends in _CONES]).transpose(3, 0, 1, 2)
