"""What the body aims for in each activity, and the joint angles that meet those aims."""

from collections.abc import Callable, Mapping

import numpy as np

from poseprior.arrays import FloatArray
from poseprior.rig.bones import HINGES, SIDES, Figure, HingeFrame, posed
from poseprior.rig.species import Build

Aims = dict[str, FloatArray]
"""Each aim's value for every pose: (poses,), or (2, poses) for a left and a right.

Angles are in degrees. Lengths are in trunks.

- front_height, back_height: of the top of the shoulder blade and of the hip, above the ground.
- roll: of the whole animal, onto its side. arch, bend: of the spine, upwards and to the left.
  chest_twist, pelvis_twist: about the spine.
- neck_rise, head_rise, tail_rise: above the horizontal. look, tail_swing: to the left. Also
  head_tilt, neck_curve, gape, ear_back, ear_droop, and the tail's curl (up) and hook (left).
- For "front" and "back" legs: _reach (forward), _straddle (outward) and _lift of the toe, from the
  ground below the leg's root; _splay of the leg's plane; _fold of the wrist or hock and _curl of
  the digits, from their standing angles; and scapula_swing.
"""

Variation = Callable[[int, float], FloatArray]
"""Given rows and a time in seconds, (rows, poses) standard normals that change over that time."""

Posture = Mapping[str, tuple[FloatArray | float, FloatArray | float]]
"""The mean and the standard deviation of some aims."""

ENDS = ("front", "back")
LEG_BONES = {
    "front": ("scapula", "humerus", "forearm", "metacarpus", "fingers"),
    "back": ("femur", "tibia", "metatarsus", "toes"),
}
RESTING = ("sit", "lie", "loll", "rear")
"""The activities in which the feet leave their footprints."""

_PAIRED = ("front", "back", "ear")
_SECONDS = {"look": 1.2, "head": 0.8, "neck": 1.5, "gape": 0.7, "ear": 0.6, "tail": 0.6}
_SLOW_SECONDS = 3.0

_DEGREE = np.pi / 180
_LEFTWARD = np.array([[1.0], [-1.0]])


def standing_height(build: Build, end: str) -> FloatArray:
    """Return the height of the root of the "front" or "back" legs, standing at ease."""
    return _height(build, LEG_BONES[end])


def _height(build: Build, bones: tuple[str, ...]) -> FloatArray:
    rises = [build[bone] * np.cos(np.radians(build[f"{bone}_slope"])) for bone in bones]
    return np.asarray(np.sum(rises, axis=0))


def aim(build: Build, doing: Mapping[str, FloatArray], side: FloatArray, noise: Variation) -> Aims:
    """Blend the activities' postures, and vary them.

    Args:
        build: The animals.
        doing: Each activity's weight, (poses,); they sum to 1.
        side: (poses,) 1 or -1: which way a lopsided posture goes.
        noise: The source of variety.
    """
    front, back = standing_height(build, "front"), standing_height(build, "back")
    standing = _standing(build, front, back)
    others = _postures(build, front, back, side)
    active = [(doing[name], posture) for name, posture in others.items() if doing[name].any()]
    aims = {}
    for name, (usual, usual_spread) in standing.items():
        mean, spread = usual, usual_spread
        for weight, posture in active:
            if name in posture:
                mean = mean + weight * (posture[name][0] - usual)
                spread = spread + weight * (posture[name][1] - usual_spread)
        aims[name] = mean + spread * _variation(name, noise)
    _couple(aims, build, doing, noise)
    return aims


def _variation(name: str, noise: Variation) -> FloatArray:
    words = name.split("_")
    seconds = _SECONDS.get(words[0], _SLOW_SECONDS)
    if words[0] not in _PAIRED or words[-1] == "height":
        return np.asarray(noise(1, seconds)[0])
    draws = noise(3, seconds)
    alike = 0.9 if words[0] == "ear" else 0.6
    return np.asarray(alike * draws[2] + (1 - alike**2) ** 0.5 * draws[:2])


def _couple(aims: Aims, build: Build, doing: Mapping[str, FloatArray], noise: Variation) -> None:
    """Add the movements that parts make together."""
    crouch, glance = noise(2, _SLOW_SECONDS)
    # Clawed animals slink, with the head low; hoofed ones stay tall.
    upright = doing["stand"] + doing["walk"] + doing["turn"] + doing["graze"]
    crouch = upright * (1 - build["hoofed"] - build["sprawl"]).clip(0) * (crouch - 0.7).clip(0)
    aims["front_height"] *= 1 - 0.12 * crouch
    aims["back_height"] *= 1 - 0.09 * crouch
    aims["neck_rise"] -= 10 * crouch
    # The head mostly faces ahead, but now and then turns right round; it leads into a bend.
    aims["look"] = aims["look"] * (0.6 + 0.45 * np.abs(glance)) + 0.7 * aims["bend"]
    aims["head_rise"] += 0.4 * (aims["neck_rise"] - build["neck_slope"])
    aims["tail_swing"] += 0.3 * aims["bend"]
    aims["tail_hook"] += 0.4 * aims["tail_swing"]
    for end, fold in (("front", 330), ("back", 120)):
        lift = aims[f"{end}_lift"] = np.maximum(aims[f"{end}_lift"], 0)
        raised = np.minimum(lift, 0.25) * upright
        aims[f"{end}_fold"] += fold * raised
        aims[f"{end}_curl"] += 400 * raised
        # The body comes down for the foot that is set furthest out.
        furthest = (aims[f"{end}_reach"] ** 2).max(axis=0)
        aims[f"{end}_height"] -= upright * 0.5 * furthest / aims[f"{end}_height"]


def _standing(build: Build, front: FloatArray, back: FloatArray) -> Posture:
    supple, lively, sprawl = build["supple"], build["wagging"], build["sprawl"]
    straddle = build["width"] * (0.3 * sprawl - 0.07)
    return {
        "front_height": (front, 0.012 * front),
        "back_height": (back, 0.018 * back),
        "roll": (0, 0),
        "arch": (build["arch_slope"], 2 + 6 * supple + 14 * sprawl),  # mice hunch and stretch
        "bend": (0, 5 + 14 * supple),
        "chest_twist": (0, 3),
        "pelvis_twist": (0, 3),
        "neck_rise": (build["neck_slope"], 17),
        "neck_curve": (0, 9),
        "head_rise": (build["head_slope"], 11),
        "look": (0, 38),
        "head_tilt": (0, 7),
        "gape": (-3, 11 - 7 * build["hoofed"]),
        "ear_back": (8 - 0.5 * build["head_slope"], 18),
        "ear_droop": (build["ear_slope"], 13),
        "tail_rise": (build["tail_slope"], 42 * lively),
        "tail_curl": (build["curl_slope"], 28 * lively),
        "tail_swing": (0, 8 + 18 * lively),
        "tail_hook": (0, 6 + 20 * lively),
        "scapula_swing": (0, 4),
        "front_reach": (0.02 * front, 0.09 * front),
        "front_straddle": (straddle - 0.05 * build["width"], 0.035 * front),
        "front_lift": (-0.2 * front, 0.12 * front),
        "front_splay": (2, 6),
        "front_fold": (0, 2),
        "front_curl": (0, 3),
        "back_reach": (-0.04 * back, 0.15 * back),
        "back_straddle": (straddle + 0.1 * build["width"] * (0.4 + sprawl), 0.04 * back),
        "back_lift": (-0.12 * back, 0.07 * back),
        "back_splay": (6 + 16 * sprawl, 6),
        "back_fold": (0, 6 + 8 * sprawl),
        "back_curl": (0, 3),
    }


def _postures(
    build: Build, front: FloatArray, back: FloatArray, side: FloatArray
) -> dict[str, Posture]:
    """How each activity differs from standing."""
    supple, hoofed, depth = build["supple"], build["hoofed"], build["depth"]
    clawed, tall = 1 - hoofed, 1 - build["sprawl"]
    flat_hock = build["metatarsus_slope"] - build["femur_slope"]
    low_hip = 0.58 * build["tibia"] + 0.02
    sitting_chest = front * (0.98 + 0.3 * build["sprawl"] ** 2)
    forefoot = build["metacarpus"] + build["fingers"]
    elbow_height = _height(build, LEG_BONES["front"][2:])
    rearing = np.radians(50 + 14 * clawed)
    rearing_hip = back * (0.9 - 0.12 * clawed)
    rearing_chest = rearing_hip + np.sin(rearing)
    narrow = build["width"] * (0.3 * build["sprawl"] - 0.15)
    slump = build["width"] * (np.stack([-side, side]) * 0.22 - 0.22)  # the upper legs sag

    def travelling(neck_drop: float, look: float, tail_lift: float) -> Posture:
        return {
            "bend": (0, 4 + 9 * supple),
            "neck_rise": (build["neck_slope"] - neck_drop * tall, 13),
            "look": (0, look),
            "tail_rise": (build["tail_slope"] + tail_lift * tall, 8 + 28 * build["wagging"]),
            "front_reach": (0.05 * front, 0.035 * front),
            "front_straddle": (narrow - 0.05 * build["width"], 0.022 * front),
            "front_lift": (0, 0),
            "back_reach": (-0.01 * back, 0.04 * back),
            "back_straddle": (narrow + 0.15 * build["width"] * build["sprawl"], 0.025 * back),
            "back_lift": (0, 0),
        }

    return {
        "walk": travelling(14, 20, 0),
        "trot": travelling(8, 13, 16),
        "pace": travelling(14, 13, 8),
        "gallop": travelling(12, 9, 35),
        "turn": {
            **travelling(14, 25, 0),
            "bend": (side * (18 + 42 * supple), 6 + 12 * supple),
        },
        "graze": {
            "front_height": (front * (0.95 - 0.07 * clawed), 0.025 * front),
            "neck_rise": (-48, 13),
            "head_rise": (-32 + 12 * clawed + 18 * build["sprawl"], 10),
            "look": (0, 16),
            "front_reach": (0.04 * front, 0.16 * front),
        },
        "sit": {
            "front_height": (np.minimum(sitting_chest, low_hip + 0.8), 0.02 * front),
            "back_height": (low_hip, 0.04 * depth),
            "arch": (build["arch_slope"] + 32, 10),
            "neck_rise": (build["neck_slope"] + 24, 12),
            "tail_rise": (-30, 20),
            "tail_swing": (0, 40),
            "front_reach": (0.06 * front, 0.06 * front),
            "back_reach": (1.05 * build["metatarsus"] + build["toes"], 0.04),
            "back_straddle": (0.22 * build["width"], 0.03),
            "back_lift": (0, 0),
            "back_splay": (18, 8),
            "back_fold": (flat_hock + 6, 5),
            "back_curl": (build["toes_slope"] - 88, 2),
        },
        # On the breastbone: forelegs out in front, or folded under a hoofed animal.
        "lie": {
            "front_height": (
                np.maximum(front - elbow_height + 0.02, (0.86 + 0.07 * hoofed) * depth),
                0.03 * depth,
            ),
            "back_height": (np.maximum(low_hip, 0.52 * depth), 0.04 * depth),
            "arch": (build["arch_slope"] + 10, 6),
            "bend": (side * 16, 10 + 16 * supple),
            "pelvis_twist": (side * 28, 16),
            "neck_rise": (build["neck_slope"] + 10, 20),
            "tail_rise": (-35, 15),
            "tail_swing": (0, 35),
            "scapula_swing": (-6, 5),
            "front_reach": (
                build["forearm"] + (clawed - hoofed) * forefoot + 0.12 * hoofed + 0.03,
                0.03 + 0.04 * clawed,
            ),
            "front_lift": (0, 0),
            "front_fold": (160 * hoofed + 8 * clawed, 5),
            "front_curl": (build["fingers_slope"] - 88 + 175 * hoofed, 5),
            "back_reach": (0.9 * build["metatarsus"] + build["toes"], 0.07),
            "back_straddle": (0.2 * build["width"] + np.stack([side, -side]) * 0.3 * depth, 0.05),
            "back_lift": (0, 0),
            "back_splay": (12, 8),
            "back_fold": (flat_hock, 8),
            "back_curl": (build["toes_slope"] - 85, 5),
        },
        # On one side. The legs are set as if in the air, and the whole body then rolls over.
        "loll": {
            "roll": (side * 88, 2),
            "arch": (build["arch_slope"] + 12 * supple, 5 + 16 * supple),
            "bend": (0, 2),
            "chest_twist": (0, 2),
            "neck_rise": (12, 20),
            "look": (side * 22, 10),
            "tail_rise": (-25, 30),
            "tail_swing": (-side * 12 * build["width"] / (build["tail"] + 0.3), 2),
            "tail_hook": (0, 2),
            "front_reach": (0.2 * front, 0.22 * front),
            "front_straddle": (slump, 0.02),
            "front_lift": (0.15 * front, 0.13 * front),
            "front_splay": (0, 3),
            "front_fold": (35, 25),
            "front_curl": (50, 25),
            "back_reach": (0.1 * back, 0.25 * back),
            "back_straddle": (slump, 0.02),
            "back_lift": (0.12 * back, 0.12 * back),
            "back_splay": (0, 3),
            "back_curl": (35, 20),
        },
        "rear": {
            "front_height": (rearing_chest, 0.08),
            "back_height": (rearing_hip, 0.04 * back),
            "arch": (build["arch_slope"] * 0.7 + 8, 7),
            "bend": (0, 10),
            "neck_rise": (66, 12),
            "head_rise": (build["head_slope"], 16),
            "tail_rise": (-35, 20),
            "scapula_swing": (8, 6),
            "front_reach": (0.6 * front, 0.1 * front),
            "front_lift": (rearing_chest - 0.5 * front, 0.14 * front),
            "front_fold": (75, 25),
            "front_curl": (70, 20),
            "back_reach": (0.3 * back, 0.08 * back),
            "back_lift": (0, 0),
        },
    }


def place_trunk(build: Build, aims: Aims) -> Figure:
    """Pose the spine, upright, with the shoulders and hips at their heights."""
    origin = np.zeros((3, len(aims["arch"])))
    level = _bend_spine(Figure(build, origin), aims, origin[0])
    front, back = _leg_roots(level).mean(axis=1)
    along, _, rise = front - back
    wanted = (aims["front_height"] - aims["back_height"]) / np.hypot(along, rise)
    pitch = np.arcsin(np.clip(wanted, -0.98, 0.98)) - np.arctan2(rise, along)
    origin[2] = aims["back_height"] - back[0] * np.sin(pitch) - back[2] * np.cos(pitch)
    return _bend_spine(Figure(build, origin), aims, pitch)


def footing(trunk: Figure, aims: Aims) -> FloatArray:
    """Return where the toes are aimed on the ground, as x + iy: (ends, sides, poses)."""
    roots = _leg_roots(trunk)
    spots = []
    for end, root, girdle in zip(ENDS, roots, ("chest_yaw", "pelvis_yaw"), strict=True):
        offset = aims[f"{end}_reach"] + 1j * _LEFTWARD * aims[f"{end}_straddle"]
        spots.append(root[:, 0] + 1j * root[:, 1] + _heading(trunk.frames[girdle]) * offset)
    return np.stack(spots)


def complete(trunk: Figure, build: Build, aims: Aims, spots: FloatArray) -> Figure:
    """Add the head, the tail and legs that reach for ``spots``; then roll the whole body."""
    _carry_head(trunk, build, aims)
    _carry_tail(trunk, build, aims)
    for end, pair in zip(ENDS, spots, strict=True):
        toes = np.stack([pair.real, pair.imag, aims[f"{end}_lift"]], axis=1)
        _reach(trunk, build, aims, end, toes)
    roll = aims["roll"] * _DEGREE
    if not roll.any():
        return trunk
    origin = trunk.frames["roll"].origin.copy()
    origin[2] = origin[2] * np.cos(roll).clip(0) + 0.42 * build["width"] * np.abs(np.sin(roll))
    return posed(build, trunk.angles | {"roll": roll}, origin)


def _bend_spine(figure: Figure, aims: Aims, pitch: FloatArray) -> Figure:
    arch, bend = aims["arch"] * _DEGREE, aims["bend"] * _DEGREE
    for name, angle in {
        "roll": np.zeros_like(pitch),
        "pitch": pitch,
        "ribs_yaw": 0.18 * bend,
        "ribs_pitch": -0.17 * arch,
        "chest_yaw": 0.34 * bend,
        "chest_pitch": -0.2 * arch,
        "chest_roll": aims["chest_twist"] * _DEGREE,
        "loin_yaw": -0.18 * bend,
        "loin_pitch": 0.17 * arch,
        "pelvis_yaw": -0.3 * bend,
        "pelvis_pitch": 0.46 * arch,
        "pelvis_roll": aims["pelvis_twist"] * _DEGREE,
    }.items():
        figure.turn(name, angle)
    return figure


def _leg_roots(trunk: Figure) -> FloatArray:
    """Return (ends, sides, 3, poses)."""
    return np.array([[trunk.pivot(f"{side}_{end}_roll") for side in SIDES] for end in ENDS])


def _rise(frame: HingeFrame) -> FloatArray:
    """Return how far the frame is pitched above the horizontal."""
    forward, _, up = frame.axes
    return np.asarray(np.arctan2(forward[2], up[2]))


def _heading(frame: HingeFrame) -> FloatArray:
    """Return which way the frame faces on the ground, as a unit x + iy."""
    left = frame.axes[1]
    return np.asarray((left[1] - 1j * left[0]) / np.hypot(left[0], left[1]))


def _seen_from(frame: HingeFrame, vector: FloatArray) -> list[FloatArray]:
    """Express (..., 3, poses) in the frame's axes."""
    return [(axis * vector).sum(axis=-2) for axis in frame.axes]


def _lowest_rise(height: FloatArray, length: FloatArray) -> FloatArray:
    """Return the slope at which a bone that starts at ``height`` touches the ground."""
    return np.asarray(-np.arcsin(np.clip(height / length, -1, 1)))


def _carry_head(figure: Figure, build: Build, aims: Aims) -> None:
    look, curve = aims["look"] * _DEGREE, aims["neck_curve"] * _DEGREE
    rise = np.clip(aims["head_rise"], -88, 60) * _DEGREE
    head = build["skull"] + build["muzzle"]
    hang = np.maximum(-head * np.sin(rise), 0) + 0.75 * build["jaw"] * np.cos(rise)
    lowest = _lowest_rise(figure.pivot("neck_yaw")[2] - hang, build["neck"])
    neck = np.maximum(aims["neck_rise"] * _DEGREE, lowest)
    figure.turn("neck_yaw", 0.38 * look)
    figure.turn("neck_pitch", neck - curve / 2 - _rise(figure.frames["neck_yaw"]))
    figure.turn("nape_yaw", 0.27 * look)
    figure.turn("nape_pitch", curve)

    # Animals hold the head level and on its bearing, whatever the neck does.
    bearing = look + 0.52 * _DEGREE * aims["bend"]
    gaze = np.stack([np.cos(bearing) * np.cos(rise), np.sin(bearing) * np.cos(rise), np.sin(rise)])
    _point(figure, "head", gaze)
    across = np.stack([-np.sin(bearing), np.cos(bearing), np.zeros_like(bearing)])
    _, left, up = _seen_from(figure.frames["head_yaw"], across)
    figure.turn("head_roll", np.arctan2(up, left) + aims["head_tilt"] * _DEGREE)
    figure.turn("jaw", -aims["gape"] * _DEGREE)
    for side, back, droop in zip(SIDES, aims["ear_back"], aims["ear_droop"], strict=True):
        figure.turn(f"{side}_ear_pitch", back * _DEGREE)
        figure.turn(f"{side}_ear_roll", -droop * _DEGREE)


def _carry_tail(figure: Figure, build: Build, aims: Aims) -> None:
    rise, swing = aims["tail_rise"] * _DEGREE, aims["tail_swing"] * _DEGREE
    heading = _heading(figure.frames["pelvis_yaw"])
    for part, curl in enumerate((0, 0.7, 1.3)):
        hinge = f"tail_{part}"
        rise = np.clip(rise + curl * aims["tail_curl"].clip(-55, 55) * _DEGREE, -1.7, 2.7)
        swing = swing + curl * aims["tail_hook"] * _DEGREE
        lowest = _lowest_rise(figure.pivot(f"{hinge}_pitch")[2], build["tail"] / 3)
        clear = np.maximum(rise, lowest)
        # A tail's frame faces the body.
        level = heading * (np.cos(clear) * np.cos(swing) - 1j * np.sin(swing))
        _point(figure, hinge, np.stack([level.real, level.imag, -np.sin(clear) * np.cos(swing)]))


def _point(figure: Figure, joint: str, direction: FloatArray) -> None:
    """Pitch and then yaw a joint to face ``direction``, (3, poses)."""
    forward, left, up = _seen_from(figure.frames[HINGES[f"{joint}_pitch"].parent], direction)
    # A lean forwards keeps the pitch from flipping when the direction is straight sideways.
    figure.turn(f"{joint}_pitch", np.arctan2(up, forward + 0.5 * left**4))
    forward, left, _ = _seen_from(figure.frames[f"{joint}_pitch"], direction)
    figure.turn(f"{joint}_yaw", np.arctan2(left, np.abs(forward)))


def _reach(figure: Figure, build: Build, aims: Aims, end: str, toes: FloatArray) -> None:
    """Pose a pair of legs so that their toes come as near as they can to (sides, 3, poses)."""
    girdle = figure.frames[HINGES[f"left_{end}_roll"].parent]
    roots = np.stack([figure.pivot(f"{side}_{end}_roll") for side in SIDES])
    forward, left, up = _seen_from(girdle, toes - roots)
    outward, splay = left * _LEFTWARD, aims[f"{end}_splay"] * _DEGREE
    along = forward / np.cos(splay)
    aside = along * np.sin(splay)
    down = np.sqrt(np.maximum(outward**2 + up**2 - aside**2, 1e-4))
    # A level leg would otherwise roll right over at the least step aside.
    steady = np.maximum(-up, 0.4 * np.abs(forward))
    angles = {
        f"{end}_roll": np.arctan2(outward, steady) - np.arctan2(aside, down),
        f"{end}_yaw": splay,
    }

    # In the leg's plane a bone is a complex number: down + i forward, its argument its slope.
    digits = "fingers" if end == "front" else "toes"
    slope = (build[f"{digits}_slope"] - aims[f"{end}_curl"]) * _DEGREE - _rise(girdle)
    fetlock = down + 1j * along - _bone(build[digits], slope)
    joints = (_foreleg if end == "front" else _hind_leg)(build, aims, fetlock)
    angles |= joints | {f"{end}_fetlock": slope - sum(joints.values())}
    for name, pair in angles.items():
        for side, angle in zip(SIDES, pair, strict=True):
            figure.turn(f"{side}_{name}", angle)


def _foreleg(build: Build, aims: Aims, fetlock: FloatArray) -> dict[str, FloatArray]:
    """The shoulder blade swings with the leg, and the wrist's angle is given."""
    swing = 0.62 * np.angle(fetlock)
    scapula = _within("scapula", (build["scapula_slope"] + aims["scapula_swing"]) * _DEGREE + swing)
    straight = build["metacarpus_slope"] - build["forearm_slope"]
    wrist = _within("wrist", (straight - aims["front_fold"]) * _DEGREE)
    lower = build["forearm"] + _bone(build["metacarpus"], wrist)
    target = fetlock - _bone(build["scapula"], scapula)
    elbow = _within("elbow", _bend(build["humerus"], np.abs(lower), target) - np.angle(lower))
    humerus = np.angle(target / (build["humerus"] + lower * _bone(1.0, elbow)))
    return {"scapula": scapula, "shoulder": humerus - scapula, "elbow": elbow, "wrist": wrist}


def _hind_leg(build: Build, aims: Aims, fetlock: FloatArray) -> dict[str, FloatArray]:
    """The leg is a pantograph: the foot keeps its angle to the thigh as the joints between bend."""
    foot = (build["metatarsus_slope"] - build["femur_slope"] - aims["back_fold"]) * _DEGREE
    outer = build["femur"] + _bone(build["metatarsus"], foot)
    stifle = _within("stifle", np.angle(outer) - _bend(np.abs(outer), build["tibia"], fetlock))
    hip = np.angle(fetlock / (outer + _bone(build["tibia"], stifle)))
    return {"hip": hip, "stifle": stifle, "hock": foot - stifle}


def _bone(length: FloatArray | float, slope: FloatArray) -> FloatArray:
    slope = slope.astype(np.float32)
    return np.asarray(length * (np.cos(slope) + 1j * np.sin(slope)))


def _bend(first: FloatArray, second: FloatArray, target: FloatArray) -> FloatArray:
    """Return the angle between two bones that span ``target``, by the law of cosines."""
    cosine = (np.abs(target) ** 2 - first**2 - second**2) / (2 * first * second)
    return np.asarray(np.arccos(np.clip(cosine, -1, 0.97)))


def _within(joint: str, angle: FloatArray) -> FloatArray:
    low, high = HINGES[f"left_{joint}"].limits
    return np.clip(angle, low * _DEGREE, high * _DEGREE)
