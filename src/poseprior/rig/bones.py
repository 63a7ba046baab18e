"""The skeleton: a tree of hinges that carries the landmarks.

With every angle at zero the spine, neck, head and tail lie along x and the legs hang straight
down. Offsets are sums of the body's dimensions, so landmarks are linear in those.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from poseprior.arrays import FloatArray
from poseprior.rig.species import DIMENSIONS, Build
from poseprior.schemes.landmarks import LANDMARKS

Offset = Mapping[str, tuple[float, float, float]]
"""For each dimension, how many of it to go forward, left and up."""

SIDES = ("left", "right")
GROUND = "ground"
ROLL, PITCH, YAW = 0, 1, 2


@dataclass(frozen=True)
class Hinge:
    """One degree of freedom.

    Attributes:
        parent: The hinge that carries this one.
        axis: ``ROLL`` lifts the left side, ``PITCH`` lifts the front and so swings a leg
            forward, and ``YAW`` turns left.
        limits: The least and the greatest angle, in degrees.
        offset: Where it sits in its parent's frame.
        sense: -1 where the hinge turns the other way, so that left and right angles match.
    """

    parent: str
    axis: int
    limits: tuple[float, float]
    offset: Offset
    sense: int = 1


class HingeFrame(NamedTuple):
    """Where a hinge is, (3, poses), and its forward, left and up directions, each (3, poses)."""

    origin: FloatArray
    axes: tuple[FloatArray, FloatArray, FloatArray]


def _down(dimension: str) -> Offset:
    return {dimension: (0, 0, -1)}


_Chain = tuple[str, list[tuple[str, int, tuple[float, float], Offset]]]
_TAIL_THIRD: Offset = {"tail": (-1 / 3, 0, 0)}
_NECK_HALF: Offset = {"neck": (0.5, 0, 0)}
_EAR_BASE: Offset = {"skull": (0.2, 0, 0.14), "ear_span": (0, 0.5, -0.05)}
_HIP: Offset = {"trunk": (-0.25, 0, 0), "width": (0, 0.3, 0), "depth": (0, 0, -0.28)}

# fmt: off
# Each chain is what it hangs from, then its hinges in order: name, axis, limits and offset.
_MIDLINE_CHAINS: list[_Chain] = [
    (GROUND, [
        ("roll",          ROLL,  (-110, 110), {}),
        ("pitch",         PITCH, ( -40,  88), {}),
    ]),
    ("pitch", [
        ("ribs_yaw",      YAW,   ( -22,  22), {}),
        ("ribs_pitch",    PITCH, ( -22,  10), {}),
        ("chest_yaw",     YAW,   ( -35,  35), {"trunk": (0.25, 0, 0)}),
        ("chest_pitch",   PITCH, ( -30,  20), {}),
        ("chest_roll",    ROLL,  ( -60,  60), {}),
    ]),
    ("pitch", [
        ("loin_yaw",      YAW,   ( -22,  22), {}),
        ("loin_pitch",    PITCH, ( -10,  22), {}),
        ("pelvis_yaw",    YAW,   ( -35,  35), {"trunk": (-0.25, 0, 0)}),
        ("pelvis_pitch",  PITCH, ( -20,  45), {}),
        ("pelvis_roll",   ROLL,  ( -70,  70), {}),
    ]),
    ("chest_roll", [
        ("neck_yaw",      YAW,   ( -65,  65), {"trunk": (0.33, 0, 0), "depth": (0.08, 0, -0.3)}),
        ("neck_pitch",    PITCH, ( -75,  85), {}),
        ("nape_yaw",      YAW,   ( -55,  55), _NECK_HALF),
        ("nape_pitch",    PITCH, ( -35,  35), {}),
        ("head_pitch",    PITCH, (-115,  35), _NECK_HALF),
        ("head_yaw",      YAW,   ( -65,  65), {}),
        ("head_roll",     ROLL,  ( -60,  60), {}),
        ("jaw",           PITCH, ( -45,   0), {"skull": (0.45, 0, 0), "jaw": (0, 0, -0.5)}),
    ]),
    ("pelvis_roll", [
        ("tail_0_pitch",  PITCH, (-110,  90), {"trunk": (-0.39, 0, 0), "depth": (0, 0, -0.13)}),
        ("tail_0_yaw",    YAW,   ( -70,  70), {}),
        ("tail_1_pitch",  PITCH, ( -90,  60), _TAIL_THIRD),
        ("tail_1_yaw",    YAW,   ( -70,  70), {}),
        ("tail_2_pitch",  PITCH, ( -90,  60), _TAIL_THIRD),
        ("tail_2_yaw",    YAW,   ( -70,  70), {}),
    ]),
]

# The left side; the right is its mirror image.
_PAIRED_CHAINS: list[_Chain] = [
    ("head_roll", [
        ("ear_pitch",     PITCH, ( -30,  90), _EAR_BASE),
        ("ear_roll",      ROLL,  (-165,   5), {}),
    ]),
    ("chest_roll", [
        ("front_roll",    ROLL,  ( -30,  45), {"trunk": (0.25, 0, 0), "width": (0, 0.36, 0),
                                               "depth": (0, 0, -0.1)}),
        ("front_yaw",     YAW,   ( -35,  35), {}),
        ("scapula",       PITCH, ( -15,  80), {}),
        ("shoulder",      PITCH, (-145,  -5), _down("scapula")),
        ("elbow",         PITCH, (   8, 155), _down("humerus")),
        ("wrist",         PITCH, (-170,  45), _down("forearm")),
        ("front_fetlock", PITCH, ( -85,  90), _down("metacarpus")),
    ]),
    ("pelvis_roll", [
        ("back_roll",     ROLL,  ( -35,  60), _HIP),
        ("back_yaw",      YAW,   ( -35,  45), {}),
        ("hip",           PITCH, ( -65, 115), {}),
        ("stifle",        PITCH, (-168, -15), _down("femur")),
        ("hock",          PITCH, (   8, 162), _down("tibia")),
        ("back_fetlock",  PITCH, ( -85,  90), _down("metatarsus")),
    ]),
]

# Each landmark's hinge, and its offset in that hinge's frame.
_MIDLINE_MARKS: dict[str, tuple[str, Offset]] = {
    "nose":        ("head_roll",    {"skull": (1, 0, 0), "muzzle": (1, 0, 0), "jaw": (0, 0, -0.1)}),
    "upper_lip":   ("head_roll",    {"skull": (1, 0, 0), "muzzle": (0.94, 0, 0),
                                     "jaw": (0, 0, -0.36)}),
    "chin":        ("jaw",          {"skull": (0.55, 0, 0), "muzzle": (0.8, 0, 0),
                                     "jaw": (0, 0, -0.06)}),
    "forehead":    ("head_roll",    {"skull": (0.7, 0, 0.24)}),
    "poll":        ("head_roll",    {"jaw": (0, 0, 0.06)}),
    "neck_middle": ("nape_pitch",   {"depth": (0, 0, 0.18)}),
    "withers":     ("chest_roll",   {"trunk": (0.25, 0, 0)}),
    "back_front":  ("chest_roll",   {}),
    "back_middle": ("pitch",        {}),
    "loin":        ("pelvis_roll",  {}),
    "croup":       ("pelvis_roll",  {"trunk": (-0.17, 0, 0)}),
    "tail_base":   ("tail_0_yaw",   {}),
    "tail_1":      ("tail_1_yaw",   {}),
    "tail_2":      ("tail_2_yaw",   {}),
    "tail_end":    ("tail_2_yaw",   _TAIL_THIRD),
    "throat":      ("head_roll",    {"skull": (0.25, 0, 0), "jaw": (0, 0, -0.95)}),
    "chest":       ("chest_roll",   {"trunk": (0.27, 0, 0), "scapula": (0.6, 0, 0),
                                     "depth": (0, 0, -0.66)}),
    "girth":       ("chest_roll",   {"trunk": (0.13, 0, 0), "depth": (0, 0, -1)}),
    "belly":       ("pitch",        {"depth": (0, 0, -0.97)}),
}

_PAIRED_MARKS: dict[str, tuple[str, Offset]] = {
    "eye":           ("head_roll",     {"skull": (1, 0, 0.2), "eye_span": (0, 0.5, -0.35)}),
    "eye_inner":     ("head_roll",     {"skull": (1.07, 0, 0.18), "eye_span": (0, 0.33, -0.35)}),
    "eye_outer":     ("head_roll",     {"skull": (0.91, 0, 0.21), "eye_span": (0, 0.64, -0.35)}),
    "ear_base":      ("ear_roll",      {}),
    "ear_tip":       ("ear_roll",      {"ear": (0, 0, 1)}),
    "antler_base":   ("head_roll",     {"skull": (0.42, 0, 0.2), "ear_span": (0, 0.33, 0)}),
    "antler_tip":    ("head_roll",     {"skull": (0.42, 0, 0.2), "ear_span": (0, 0.33, 0),
                                        "antler": (-0.5, 0.5, 0.7)}),
    "mouth_corner":  ("head_roll",     {"skull": (0.92, 0, 0), "muzzle": (0.55, 0, 0),
                                        "eye_span": (0, 0.3, 0), "jaw": (0, 0, -0.45)}),
    "flank":         ("pitch",         {"width": (0, 0.5, 0), "depth": (0, 0, -0.48)}),
    "scapula":       ("chest_roll",    {"trunk": (0.25, 0, 0), "width": (0, 0.14, 0),
                                        "depth": (0, 0, -0.1)}),
    "shoulder":      ("shoulder",      {}),
    "elbow":         ("elbow",         {}),
    "wrist":         ("wrist",         {}),
    "front_fetlock": ("front_fetlock", {}),
    "front_paw":     ("front_fetlock", {"fingers": (0, 0, -0.6)}),
    "front_toe":     ("front_fetlock", _down("fingers")),
    "point_of_hip":  ("pelvis_roll",   {"trunk": (-0.06, 0, 0), "width": (0, 0.34, 0),
                                        "depth": (0, 0, -0.12)}),
    "buttock":       ("pelvis_roll",   {"trunk": (-0.42, 0, 0), "width": (0, 0.2, 0),
                                        "depth": (0, 0, -0.3)}),
    "hip":           ("hip",           {}),
    "stifle":        ("stifle",        {}),
    "hock":          ("hock",          {}),
    "back_fetlock":  ("back_fetlock",  {}),
    "back_paw":      ("back_fetlock",  {"toes": (0, 0, -0.6)}),
    "back_toe":      ("back_fetlock",  _down("toes")),
}
# fmt: on


def on_side(side: str, hinge: str, offset: Offset) -> tuple[str, Offset]:
    """Return a place, given for either side, on the left or the right."""
    paired = any(hinge == link[0] for _, chain in _PAIRED_CHAINS for link in chain)
    across = -1 if side == "right" else 1
    mirrored = {name: (x, across * y, z) for name, (x, y, z) in offset.items()}
    return f"{side}_{hinge}" if paired else hinge, mirrored


def _hinges() -> Iterator[tuple[str, Hinge]]:
    for parent, chain in _MIDLINE_CHAINS:
        for name, axis, limits, offset in chain:
            yield name, Hinge(parent, axis, limits, offset)
            parent = name
    for side in SIDES:
        for parent, chain in _PAIRED_CHAINS:
            for name, axis, limits, offset in chain:
                sided, offset = on_side(side, name, offset)
                sense = -1 if side == "right" and axis != PITCH else 1
                yield sided, Hinge(parent, axis, limits, offset, sense)
                parent = sided


HINGES = dict(_hinges())
"""Every hinge, parents first."""

MARKS = _MIDLINE_MARKS | {
    f"{side}_{name}": on_side(side, *mark) for side in SIDES for name, mark in _PAIRED_MARKS.items()
}
"""Each landmark's hinge and offset."""


class Figure:
    """Many skeletons, posed hinge by hinge from the ground up.

    Attributes:
        angles: Each hinge that has been set, in radians, (poses,).
        frames: Where those hinges are.
    """

    def __init__(self, build: Build, origin: FloatArray) -> None:
        """Start with the middle of the back at ``origin``, (3, poses)."""
        self._lengths = {name: build[name].astype(np.float32) for name in DIMENSIONS}
        forward, left, up = np.eye(3, dtype=np.float32)[..., None].repeat(origin.shape[1], axis=2)
        self.angles: dict[str, FloatArray] = {}
        self.frames = {GROUND: HingeFrame(origin.astype(np.float32), (forward, left, up))}

    def turn(self, name: str, angle: FloatArray) -> None:
        """Set a hinge, whose parent is already set, as near to ``angle`` as its limits allow."""
        hinge = HINGES[name]
        low, high = (limit * np.pi / 180 for limit in hinge.limits)
        angle = np.minimum(np.maximum(angle, low, dtype=np.float32), high)
        cos, sin = np.cos(angle), np.sin(hinge.sense * angle)
        axes = list(self.frames[hinge.parent].axes)
        start, end = ((1, 2), (0, 2), (0, 1))[hinge.axis]
        axes[start], axes[end] = (
            cos * axes[start] + sin * axes[end],
            cos * axes[end] - sin * axes[start],
        )
        self.angles[name] = angle
        self.frames[name] = HingeFrame(self.pivot(name), (axes[0], axes[1], axes[2]))

    def pivot(self, name: str) -> FloatArray:
        """Return (3, poses): where a hinge sits, once its parent is set."""
        return self.locate(HINGES[name].parent, HINGES[name].offset)

    def landmarks(self) -> FloatArray:
        """Return (poses, landmarks, 3), once every hinge is set."""
        points = np.stack([self.locate(*MARKS[name]) for name in LANDMARKS])
        return np.ascontiguousarray(points.transpose(2, 0, 1), dtype=float)

    def locate(self, hinge: str, offset: Offset) -> FloatArray:
        """Return the point at ``offset`` in the frame of ``hinge``."""
        point, axes = self.frames[hinge]
        for dimension, shares in offset.items():
            for share, axis in zip(shares, axes, strict=True):
                if share:
                    point = point + share * self._lengths[dimension] * axis
        return point


def posed(build: Build, angles: Mapping[str, FloatArray], origin: FloatArray) -> Figure:
    """Set every hinge to its angle."""
    figure = Figure(build, origin)
    for name in HINGES:
        figure.turn(name, angles[name])
    return figure


class Derivatives:
    """How some blends of landmarks move in an image as hinges turn and dimensions grow."""

    def __init__(self, anatomy: FloatArray) -> None:
        """``anatomy`` is (points, landmarks), as in ``Body``."""
        carries = np.array([_carriers(MARKS[name][0]) for name in LANDMARKS])
        # A point's landmarks in slots, most of which hold just one: (points, slots, ...).
        slots = int(np.count_nonzero(anatomy, axis=1).max())
        self._landmarks = np.argsort(anatomy == 0, axis=1, kind="stable")[:, :slots]
        shares = np.take_along_axis(anatomy, self._landmarks, axis=1)
        self._levers = (shares[..., None] * carries[self._landmarks]).astype(np.float32)

        # Each offset moves its own landmark, or all that its hinge carries.
        offsets = [(hinge.parent, hinge.offset) for hinge in HINGES.values()]
        offsets += [MARKS[name] for name in LANDMARKS]
        moved = np.hstack([anatomy @ carries, anatomy]).T
        growth = np.zeros((len(HINGES), 3, len(anatomy), len(DIMENSIONS)), np.float32)
        for (frame, offset), weights in zip(offsets, moved, strict=True):
            for dimension, vector in offset.items():
                index = list(HINGES).index(frame), ..., DIMENSIONS.index(dimension)
                growth[index] += np.outer(vector, weights)
        self._growth = growth.reshape(3 * len(HINGES), -1)

    def at(
        self, figure: Figure, landmarks: FloatArray, lens: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Differentiate ``lens @ point`` for a ``lens`` of (poses, 2, 3).

        Returns:
            (poses, 2, points, hinges) by each angle, and (poses, 2, points, dimensions) by each
            length. ``landmarks`` are the figure's own.
        """
        count, points = len(lens), len(self._levers)
        lens, landmarks = lens.astype(np.float32), landmarks.astype(np.float32)
        frames = [figure.frames[name] for name in HINGES]
        axes = np.array([frame.axes for frame in frames]).transpose(3, 2, 0, 1)
        pivots = np.array([frame.origin for frame in frames]).transpose(2, 1, 0)
        by_length = (lens @ axes.reshape(count, 3, -1)).reshape(2 * count, -1) @ self._growth

        # A hinge moves a point by spin x (point - pivot). Pitch turns about the right-hand side.
        senses = [-hinge.sense if hinge.axis == PITCH else hinge.sense for hinge in HINGES.values()]
        turning = [hinge.axis for hinge in HINGES.values()]
        spins = axes[:, :, np.arange(len(HINGES)), turning] * np.array(senses, np.float32)
        gradients = np.cross(lens[..., None], spins[:, None], axis=2)
        at_pivots = (gradients * pivots[:, None]).sum(axis=2, keepdims=True)
        by_angle = sum(
            (landmarks[:, None, which] @ gradients - at_pivots) * self._levers[:, slot]
            for slot, which in enumerate(self._landmarks.T)
        )
        return np.asarray(by_angle), by_length.reshape(count, 2, points, -1)


def _carriers(hinge: str) -> list[bool]:
    """Return which hinges move whatever hangs from ``hinge``."""
    chain = set()
    while hinge != GROUND:
        chain.add(hinge)
        hinge = HINGES[hinge].parent
    return [name in chain for name in HINGES]
