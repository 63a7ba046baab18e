"""Working out one body from its names: where each point is, and its mirror pairs, legs and bones.

Each name is read in the light of the others.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from poseprior.schemes import vocabulary as words
from poseprior.schemes.body import Leg
from poseprior.schemes.landmarks import EXACT, LOOSE, USUAL, Place, along, at, split_side
from poseprior.schemes.naming import Meaning

_SPINE = ("withers", "back_front", "back_middle", "loin", "croup")
_TAIL = ("tail_base", "tail_1", "tail_2", "tail_end")
_SHARES = {"base": 0.0, "middle": 0.5, "tip": 1.0}

# By part and position; the entry with no position stands in for any that is not listed.
_HEAD_AND_TRUNK = {
    ("nose", ""): at(EXACT, nose=1),
    ("nostril", ""): at(EXACT, nose=3, mouth_corner=1),
    ("lip", ""): at(EXACT, upper_lip=1),
    ("lip", "bottom"): at(EXACT, chin=1),
    ("mouth", ""): at(upper_lip=1, chin=1),
    ("jaw", ""): at(chin=1),
    ("jaw", "top"): at(EXACT, upper_lip=1),
    ("chin", ""): at(EXACT, chin=1),
    ("eye", ""): at(EXACT, eye=1),
    ("eye", "inner"): at(EXACT, eye_inner=1),
    ("eye", "outer"): at(EXACT, eye_outer=1),
    ("ear", ""): at(ear_base=2, ear_tip=1),
    ("ear", "base"): at(EXACT, ear_base=1),
    ("ear", "bottom"): at(EXACT, ear_base=1),
    ("ear", "middle"): at(ear_base=1, ear_tip=1),
    ("ear", "tip"): at(ear_tip=1),
    ("ear", "top"): at(ear_tip=1),
    ("antler", ""): at(LOOSE, antler_base=1, antler_tip=1),
    ("antler", "base"): at(antler_base=1),
    ("antler", "tip"): at(2 * LOOSE, antler_tip=1),
    ("forehead", ""): at(forehead=1),
    ("head", ""): at(LOOSE, forehead=1, poll=1),
    ("head", "base"): at(poll=1),
    ("poll", ""): at(poll=1),
    ("neck", ""): at(LOOSE, neck_middle=1),
    ("neck", "base"): at(LOOSE, neck_middle=1, withers=2),
    ("neck", "tip"): at(LOOSE, neck_middle=1, withers=2),
    ("neck", "top"): at(LOOSE, poll=2, neck_middle=1),
    ("throat", ""): at(throat=1),
    ("throat", "tip"): at(LOOSE, chest=1),
    ("chest", ""): at(LOOSE, chest=1),
    ("withers", ""): at(withers=1),
    ("thorax", ""): at(LOOSE, back_front=1, girth=1),
    ("body", ""): at(LOOSE, back_middle=2, belly=1),
    ("flank", ""): at(LOOSE, flank=1),
    ("loin", ""): at(loin=1),
    ("croup", ""): at(LOOSE, croup=1),
    ("girth", ""): at(girth=1),
    ("belly", ""): at(LOOSE, belly=1),
}

# What a sided name means by a part that is otherwise on the midline.
_BESIDE_MIDLINE = {
    "mouth": at(EXACT, mouth_corner=1),
    "lip": at(EXACT, mouth_corner=1),
    "jaw": at(mouth_corner=1),
    "nose": _HEAD_AND_TRUNK["nostril", ""],
    "head": at(LOOSE, ear_base=1, eye=1),
    "body": at(LOOSE, flank=1),
    "belly": at(LOOSE, flank=1, belly=1),
    "croup": at(LOOSE, point_of_hip=1),
}

_FORELEG = {
    "scapula": at(scapula=1),
    "shoulder": at(0.04, shoulder=1),
    "hip": at(LOOSE, shoulder=1, elbow=1),  # top views name the four corners of the trunk "hips"
    "humerus": at(LOOSE, shoulder=1, elbow=1),
    "thigh": at(LOOSE, shoulder=1, elbow=3),
    "elbow": at(elbow=1),
    "arm": at(LOOSE, elbow=1, wrist=1),
    "forearm": at(LOOSE, elbow=1, wrist=1),
    "shin": at(LOOSE, elbow=1, wrist=1),
    "knee": at(wrist=1),
    "wrist": at(wrist=1),
    "hock": at(wrist=1),
    "ankle": at(wrist=1, front_fetlock=1),
    "fetlock": at(EXACT, front_fetlock=1),
    "paw": at(0.02, front_paw=1),
    "hand": at(0.02, front_paw=1),
    "toe": at(0.02, front_toe=1),
    "finger": at(0.02, front_toe=1),
}

_HIND_LEG = {
    "crest": at(point_of_hip=1),
    "ischium": at(buttock=1),
    "hip": at(0.04, hip=1),
    "shoulder": at(LOOSE, hip=1),
    "thigh": at(LOOSE, hip=1, stifle=3),
    "elbow": at(LOOSE, stifle=1),
    "stifle": at(stifle=1),
    "knee": at(stifle=1),
    "shin": at(LOOSE, stifle=1, hock=1),
    "hock": at(hock=1),
    "wrist": at(hock=1),
    "ankle": at(hock=1),
    "fetlock": at(EXACT, back_fetlock=1),
    "paw": at(0.02, back_paw=1),
    "toe": at(0.02, back_toe=1),
}

_FRONT_WORDS = {"arm", "scapula", "shoulder", "humerus", "elbow", "forearm", "wrist", "hand"}
_FRONT_WORDS |= {"finger"}
_HIND_WORDS = {"crest", "ischium", "hip", "thigh", "stifle", "knee", "shin", "hock", "ankle"}
_GIRDLES = {"scapula", "shoulder", "crest", "ischium", "hip"}
_LEG_POSITIONS = {"top": "thigh", "base": "thigh", "middle": "knee"}

_BACKBONE = (
    *("nose", "forehead", "poll", "neck_middle", "withers", "back_front", "back_middle", "loin"),
    *("croup", "tail_base", "tail_1", "tail_2", "tail_end"),
)

# Each chain of landmarks, from the body outwards, after the landmark that it hangs from.
_BRANCHES = {
    "jaw": ("nose", "upper_lip", "chin"),
    "mouth": ("nose", "mouth_corner"),
    "eye": ("nose", "eye_inner", "eye", "eye_outer"),
    "ear": ("forehead", "ear_base", "ear_tip"),
    "antler": ("forehead", "antler_base", "antler_tip"),
    "underside": ("poll", "throat", "chest", "girth", "belly"),
    "flank": ("back_middle", "flank"),
    "buttock": ("tail_base", "buttock"),
    "front": (
        *("withers", "scapula", "shoulder", "elbow", "wrist"),
        *("front_fetlock", "front_paw", "front_toe"),
    ),
    "back": (
        *("croup", "point_of_hip", "hip", "stifle", "hock"),
        *("back_fetlock", "back_paw", "back_toe"),
    ),
}
_RANKS = {name: ("backbone", rank) for rank, name in enumerate(_BACKBONE)} | {
    name: (chain, rank)
    for chain, names in _BRANCHES.items()
    for rank, name in enumerate(names)
    if rank
}
_LEG_ORDER = list(dict.fromkeys(words.LEG_PARTS.values()))
_POSITION_ORDER = {"base": -1, "top": -1, "tip": 1, "bottom": 1}
_HANGS_FROM = {"beak": "nose", "proboscis": "nose", "antenna": "forehead", "tongue": "nose"}


def why_no_quadruped(meanings: Sequence[Meaning]) -> str:
    """Say what shows that a body is not a four-legged animal; empty if nothing does."""
    parts = {meaning.part for meaning in meanings}
    spelt = {word for meaning in meanings for word in meaning.words}
    if foreign := sorted(parts & set(words.NO_QUADRUPED_HAS)):
        return f'its names include "{foreign[0]}"'
    if any(meaning.end == "middle" and meaning.side for meaning in meanings):
        return "it has more than four legs"
    if spelt & words.ONLY_ANIMALS_HAVE:
        return ""
    if "thorax" in parts and not parts & {"shoulder", "ear", "nose"}:
        return "its names are those of an insect"
    limbs = [meaning for meaning in meanings if meaning.is_limb]
    has_arms = {"left", "right"} <= {limb.side for limb in limbs if limb.part in ("wrist", "hand")}
    if has_arms and parts & {"shoulder", "knee"} and not any(limb.end for limb in limbs):
        return "its names are those of a person"
    return ""


def settle_ends(meanings: Sequence[Meaning]) -> list[Meaning]:
    """Say of each point on a leg whether that is a front or a back leg, where the names tell."""
    meanings = _with_hoofed_joints(meanings)
    limbs = [meaning for meaning in meanings if meaning.is_limb]
    has_hands = any(limb.part in ("arm", "hand", "finger") for limb in limbs)
    ends = {limb.end or _usual_end(limb.part) for limb in limbs if limb.part not in _GIRDLES}

    def settled(limb: Meaning) -> str:
        if end := limb.end or _usual_end(limb.part):
            return end
        taken = {other.end for other in limbs if other.part == limb.part} - {""}
        if len(taken) == 1:
            return "front" if taken == {"back"} else "back"
        is_foot = {"foot", "feet", "toe", "toes", "leg"} & set(limb.words)
        if len(ends - {""}) == 1 and not (is_foot and has_hands):
            return max(ends)
        return "back" if is_foot and "front" in ends else ""

    return [replace(each, end=settled(each)) if each in limbs else each for each in meanings]


def _with_hoofed_joints(meanings: Sequence[Meaning]) -> Sequence[Meaning]:
    """Read a hoofed animal's joints as its keepers name them, where its wrist is called "knee".

    A hind leg's "knee" is then the hock, and an "ankle" is the fetlock.
    """
    if not any(words.ONLY_THE_HOOFED_HAVE & set(meaning.words) for meaning in meanings):
        return meanings
    parts = {meaning.part for meaning in meanings}
    knees = {meaning.end for meaning in meanings if meaning.part == "knee"}
    is_bare_wrist = "" in knees and "front" not in knees and ("hock" in parts or "back" in knees)
    if "wrist" in parts or not ("front" in knees or is_bare_wrist):
        return meanings

    def anatomical(joint: Meaning) -> Meaning:
        if joint.part == "knee" and not joint.end and is_bare_wrist:
            return replace(joint, end="front")
        if joint.part == "knee" and joint.end != "front" and "hock" not in parts:
            return replace(joint, part="hock")
        if joint.part == "ankle" and "fetlock" not in parts:
            return replace(joint, part="fetlock")
        return joint

    return list(map(anatomical, meanings))


def _usual_end(part: str) -> str:
    return "front" if part in _FRONT_WORDS else "back" if part in _HIND_WORDS else ""


def infer_places(meanings: Sequence[Meaning]) -> list[Place | None]:
    """Return where each of one body's points is, or None; ``meanings`` have settled ends."""
    places = []
    for meaning in meanings:
        if meaning.is_limb:
            place = _on_leg(meaning, meanings)
        elif meaning.part in ("spine", "tail"):
            place = _on_backbone(meaning, meanings)
        else:
            place = _on_head_or_trunk(meaning, meanings)
        if place and meaning.rest:
            place = replace(place, placement=max(place.placement, LOOSE))
        places.append(place)
    # Points that come out at one place (toe1, toe2) are only somewhere near it.
    return [
        replace(place, placement=place.placement + USUAL)
        if place and places.count(place) > 1
        else place
        for place in places
    ]


def _on_head_or_trunk(point: Meaning, body: Sequence[Meaning]) -> Place | None:
    if point.side and point.part not in words.PAIRED_PARTS.values():
        place = _BESIDE_MIDLINE.get(point.part)
        return place and place.on_side(point.side)
    position = point.position
    others = {other.position for other in body if other.part == point.part and other != point}
    if (point.part, position) == ("neck", "base") and "tip" in others:
        position = "top"  # a neck that also has an end starts at the head
    if (point.part, position) == ("ear", "") and "tip" in others:
        position = "base"
    place = _HEAD_AND_TRUNK.get((point.part, position)) or _HEAD_AND_TRUNK.get((point.part, ""))
    return place and place.on_side(point.side)


def _on_backbone(point: Meaning, body: Sequence[Meaning]) -> Place | None:
    """Place a point of the spine or tail by its word, or spread a numbered series evenly."""
    if point.side:
        return at(LOOSE, flank=1).on_side(point.side) if point.part == "spine" else None
    chain = _SPINE if point.part == "spine" else _TAIL
    fellows = [other for other in body if other.part == point.part and not other.side]
    named = {other.position for other in fellows}
    series = sorted({other.numbers for other in fellows if other.position == point.position})
    if len(series) > 1:
        is_tail = point.part == "tail"
        skip_first, skip_last = (not is_tail or end in named for end in ("base", "tip"))
        steps = len(series) - 1 + skip_first + skip_last
        low, high = {"base": (0, 0.5), "tip": (0.5, 1)}.get(point.position, (0, 1))
        share = low + (high - low) * (series.index(point.numbers) + skip_first) / steps
    elif point.position in _SHARES:
        share = _SHARES[point.position]
    elif point.part == "spine":
        by_word = {"front": 0.15, "top": 0.15, "back": 0.85, "bottom": 0.85}
        share = by_word.get(point.end or point.position, 0.5)
    else:
        share = 0.0 if "base" not in named else 0.5 if "tip" in named else 1.0
    is_root = point.part == "tail" and share == 0 and point.position == "base"
    return along(chain, share, USUAL if is_root else LOOSE)


def _on_leg(point: Meaning, body: Sequence[Meaning]) -> Place | None:
    if point.end not in ("front", "back"):
        return None
    limbs = [other for other in body if other.is_limb]
    joint = _joint(point)
    joints = {_joint(other) for other in limbs if other.end == point.end}
    unsided = [other for other in limbs if not other.side]
    if not point.side and sum(replace(o, numbers=point.numbers) == point for o in unsided) > 1:
        return None  # paw1 and paw2 are different legs, and nothing says which
    place: Place | None
    if point.part == "leg" and point.numbers:
        place = _on_numbered_leg(point, limbs)
    elif point.end == "front":
        place = _on_foreleg(joint, joints)
    else:
        place = _on_hind_leg(joint, joints, {_joint(o) for o in limbs if o.end == "front"})
    # A leg with no side is the one that faces the camera. A lone "hip" is on the midline.
    is_one_leg = any(other.part not in _GIRDLES for other in unsided)
    return place and place.on_side(point.side or ("left" if is_one_leg else ""))


def _joint(point: Meaning) -> str:
    is_whole_leg = point.part == "leg" or (point.part, point.position) == ("hand", "top")
    return _LEG_POSITIONS.get(point.position, "paw") if is_whole_leg else point.part


def _on_numbered_leg(point: Meaning, limbs: Sequence[Meaning]) -> Place:
    """Spread foreleg1, foreleg2 and so on down the leg, ending at the paw."""
    series = sorted(o.numbers for o in limbs if replace(o, numbers=point.numbers) == point)
    share = series.index(point.numbers) / (len(series) - 1) if len(series) > 1 else 1
    joints = ("elbow", "wrist") if point.end == "front" else ("stifle", "hock")
    return along((*joints, f"{point.end}_paw"), share)


def _on_foreleg(joint: str, joints: set[str]) -> Place | None:
    has_wrist = bool(joints & {"wrist", "knee", "hock", "ankle"})
    if joint == "elbow" and not has_wrist:
        return at(LOOSE, elbow=6, wrist=1)  # the leg's one middle joint
    if joint == "shoulder" and "paw" in joints and not joints & {"elbow", "thigh"}:
        return at(LOOSE, shoulder=1, elbow=1)
    if joint == "knee" and joints & {"wrist", "ankle"} and "elbow" not in joints:
        return at(LOOSE, elbow=1)
    return _FORELEG.get(joint)


def _on_hind_leg(joint: str, joints: set[str], front_joints: set[str]) -> Place | None:
    if joint == "knee" and not joints & {"hock", "ankle", "wrist"}:
        if joints & {"thigh", "elbow", "stifle"} or "knee" in front_joints:
            return at(0.04, hock=1)  # the counterpart of a foreleg's "knee"
        return at(LOOSE, stifle=6, hock=1)
    if joint == "thigh" and joints & {"hock", "ankle"} and joints & {"knee", "stifle"}:
        return at(LOOSE, hip=1, stifle=1)
    if joint == "ankle" and "hock" in joints:
        return _HIND_LEG["fetlock"]
    return _HIND_LEG.get(joint)


@dataclass(frozen=True)
class _Link:
    """A point's place in a chain of points that are drawn joined."""

    chain: str
    side: str
    order: tuple[float, ...]
    root: str | None  # the landmark of the backbone that the chain hangs from
    is_leg: bool


def find_mirror(
    meanings: Sequence[Meaning], places: Sequence[Place | None], pairs: Sequence[tuple[int, int]]
) -> list[int]:
    """Return each point's counterpart: in ``pairs``, or of its name or place on the other side."""
    mirror = list(range(len(meanings)))
    for first, second in pairs:
        mirror[first], mirror[second] = second, first
    by_name = [(m.side, replace(m, side="")) for m in meanings]
    by_place = [_side_and_shape(place) for place in places]
    by_word = [(m.side, replace(m, side="", numbers=())) for m in meanings]  # paw1LH and paw4RH
    for keys in (by_name, by_place, by_word):
        found: dict[tuple[str, object], list[int]] = {}
        for point, key in enumerate(keys):
            if mirror[point] == point:
                found.setdefault(key, []).append(point)
        for (side, rest), lefts in found.items():
            rights = found.get(("right", rest), [])
            if side == "left" and len(lefts) == len(rights) == 1:
                mirror[lefts[0]], mirror[rights[0]] = rights[0], lefts[0]
    return mirror


def _side_and_shape(place: Place | None) -> tuple[str, object]:
    side = _side(place) if place else ""
    if not place or not side:
        return "", None
    left = place if side == "left" else place.mirrored()
    return side, frozenset((name, round(weight, 6)) for name, weight in left.weights.items())


def _side(place: Place) -> str:
    sides = {split_side(landmark)[0] for landmark in place.weights} - {""}
    return sides.pop() if len(sides) == 1 else ""


def find_legs_and_bones(
    meanings: Sequence[Meaning], places: Sequence[Place | None], mirror: Sequence[int]
) -> tuple[tuple[Leg, ...], tuple[tuple[int, int], ...]]:
    """Return a body's pairs of legs, and the pairs of points to join when drawing it."""
    links = [
        _link_by_place(place) if place else _link_by_name(meaning, meanings)
        for meaning, place in zip(meanings, places, strict=True)
    ]
    chains: dict[tuple[str, str], list[int]] = {}
    for point in sorted(range(len(links)), key=lambda point: links[point].order):
        chains.setdefault((links[point].chain, links[point].side), []).append(point)
    legs, bones = [], []
    for (chain, side), points in sorted(chains.items(), key=lambda item: item[0][0] != "front"):
        if (root := _root(links[points[0]], links, chains)) is not None:
            bones.append((root, points[0]))
        bones.extend(pairwise(points))
        paired = tuple(point for point in points if mirror[point] != point)
        if links[points[0]].is_leg and side == "left" and paired:
            legs.append(Leg(chain, paired, tuple(mirror[point] for point in paired)))
    return tuple(legs), tuple(bones)


def _root(
    first: _Link, links: Sequence[_Link], chains: Mapping[tuple[str, str], Sequence[int]]
) -> int | None:
    """Return the point that a chain hangs from: a hip or shoulder with no side, or the backbone."""
    if first.is_leg and first.side:
        unsided = chains.get((first.chain, ""), [])
        if above := [point for point in unsided if links[point].order <= first.order]:
            return above[-1]
    if not first.root:
        return None
    rank, backbone = _RANKS[first.root][1], chains.get(("backbone", ""), [])
    return min(backbone, key=lambda point: abs(links[point].order[0] - rank), default=None)


def _link_by_place(place: Place) -> _Link:
    ranks = {name: _RANKS[split_side(name)[1]] for name in place.weights}
    chain, _ = ranks[max(ranks, key=place.weights.__getitem__)]
    on_chain = [(rank, place.weights[name]) for name, (on, rank) in ranks.items() if on == chain]
    order = sum(rank * weight for rank, weight in on_chain) / sum(w for _, w in on_chain)
    root = _BRANCHES[chain][0] if chain in _BRANCHES else None
    return _Link(chain, _side(place), (order,), root, chain in ("front", "back"))


def _link_by_name(name: Meaning, body: Sequence[Meaning]) -> _Link:
    order = (_POSITION_ORDER.get(name.position, 0), *name.numbers)
    # An unknown word that the front and the back legs both have (FL_ti, HL_ti) is taken as a toe.
    on_each_leg = all(replace(name, end=end) in body for end in ("front", "back"))
    is_toe = bool(name.side and name.end and name.rest and not name.part) and on_each_leg
    if name.is_limb or is_toe:
        root = {"front": "withers", "back": "croup"}.get(name.end, "back_front")
        rank = _LEG_ORDER.index(name.part or "toe")
        return _Link(name.end or "other", name.side, (rank, *order), root, True)
    chain = " ".join(("named", name.end, name.part, *name.rest))
    hangs_from = _HANGS_FROM.get(name.part, "back_front") if name.part else None
    return _Link(chain, name.side, order, hangs_from, False)
