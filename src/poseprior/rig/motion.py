"""Gaits: footfall patterns, what the body does through a stride, and an animal on the move."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from poseprior.arrays import FloatArray
from poseprior.errors import PosepriorError
from poseprior.rig import postures
from poseprior.rig.postures import ENDS, Aims, Variation, standing_height
from poseprior.rig.species import ACTIVITIES, Build, activity_index, habits, sample_builds

LEGS = ("left_front", "right_front", "left_back", "right_back")

_MARGIN_SECONDS = 2.0  # made before and after the clip, so that every foot has both footprints
_LEAST_RATE = 24  # steps a second; slower cameras see some of the steps
_BOUT_SECONDS = (2.0, 6.0)
_CHANGE_SECONDS = 0.9


class Gait(NamedTuple):
    """A way of moving. Times are shares of a stride, and lengths are in hip heights.

    Attributes:
        lag: How long the forelegs follow the hind legs.
        gap: How long one leg of a pair follows the other.
        duty: How long a foot is on the ground.
        stride: How far the animal goes in one.
        tempo: Strides in the time sqrt(hip height / g), which is alike for all sizes of animal.
        lift: How high a forefoot is raised.
        fold: How far the wrist bends in the air, in degrees.
        sink: How far the body drops over a loaded leg; a walker vaults over it instead.
        flex: How far a supple spine arches and stretches, in degrees.
    """

    lag: float
    gap: float
    duty: float
    stride: float
    tempo: float
    lift: float
    fold: float
    sink: float
    flex: float


# fmt: off
GAITS = {
    #               lag   gap  duty stride tempo  lift  fold    sink flex
    "walk":   Gait(0.20, 0.50, 0.65,  1.40, 0.33, 0.11,   72, -0.020,   0),
    "trot":   Gait(0.50, 0.50, 0.43,  2.00, 0.50, 0.18,   92,  0.035,   0),
    "pace":   Gait(0.04, 0.50, 0.52,  1.75, 0.43, 0.14,   80,  0.020,   0),
    "gallop": Gait(0.42, 0.15, 0.28,  3.20, 0.66, 0.30,  105,  0.085,  32),
    "turn":   Gait(0.25, 0.50, 0.68,  0.65, 0.33, 0.09,   55, -0.005,   0),
}
_STILL =      Gait(0.20, 0.50, 0.68,  0.00, 0.00, 0.00,    0,  0.000,   0)
# fmt: on


@dataclass(frozen=True)
class Rhythm:
    """The gait of every pose. Arrays over legs are (front and back, left and right, poses).

    Attributes:
        gait: Each of ``Gait``'s fields, (poses,), with lengths in trunks and the tempo in hertz.
        vigour: (poses,) from 0 at rest to 1 on the move.
        delays: When each foot is in mid-stance, in strides.
        duty: How long each foot is on the ground.
        lameness: From 0 for a sound leg to 1.
    """

    gait: Mapping[str, FloatArray]
    vigour: FloatArray
    delays: FloatArray
    duty: FloatArray
    lameness: FloatArray


def choose_rhythm(
    build: Build,
    doing: Mapping[str, FloatArray],
    lead: FloatArray,
    lameness: FloatArray,
    noise: Variation,
) -> Rhythm:
    """Blend the gaits by their weights in ``doing``. ``lead``, 1 or -1, is the leading side."""
    weights = np.stack([doing[name] for name in GAITS])
    blend = (np.array(list(GAITS.values())) - _STILL).T @ weights + np.array(_STILL)[:, None]
    gait = dict(zip(Gait._fields, blend, strict=True))
    haste, lag, action = noise(3, 4.0)
    height = standing_height(build, "back")
    # A crouched leg covers more ground for its height.
    gait["stride"] *= height * (1 + 0.35 * build["sprawl"]) * np.exp(0.11 * haste)
    gait["tempo"] *= np.sqrt(9.81 / (height * build["metres"])) * np.exp(0.1 * haste)
    gait["duty"] *= np.exp(-0.05 * haste)
    gait["lag"] += 0.035 * lag + 0.04 * doing["walk"] * build["hoofed"]
    gait["lift"] *= height * (1 - 0.2 * build["sprawl"]) * np.exp(0.2 * action)
    gait["fold"] *= (1 - 0.15 * build["hoofed"]) * np.exp(0.12 * action)
    gait["sink"] *= height

    # Hoofed animals gallop with both pairs in the same order; others reverse the front pair.
    rotary = doing["gallop"] * (build["hoofed"] < 0.5)
    front_gap = gait["gap"] - 2 * GAITS["gallop"].gap * rotary
    pair = np.array([[-0.5], [0.5]]) * lead
    delays = np.stack([gait["lag"] + pair * front_gap, pair * gait["gap"]])
    duty = gait["duty"] * (1 - 0.3 * lameness + 0.08 * lameness[:, ::-1])
    return Rhythm(gait, weights.sum(axis=0), delays, duty, lameness)


def swing_progress(rhythm: Rhythm, cycle: FloatArray) -> FloatArray:
    """Return how far each foot is from one footprint (0) to the next (1).

    ``cycle`` runs from 0 to 1 between one mid-stance and the next.
    """
    return smoothstep((cycle - rhythm.duty / 2) / (1 - rhythm.duty))


def curvature(aims: Aims, doing: Mapping[str, FloatArray]) -> FloatArray:
    """Return how fast the path turns left, in radians a trunk: it follows the spine's bend."""
    return np.asarray(np.radians(aims["bend"]) * (0.6 + doing["turn"] - 0.35 * doing["gallop"]))


def smoothstep(share: FloatArray) -> FloatArray:
    """Go from 0 to 1 as ``share`` does, starting and ending at rest."""
    share = np.clip(share, 0, 1)
    return np.asarray(share * share * (3 - 2 * share))


def add_stride(aims: Aims, build: Build, rhythm: Rhythm, phase: FloatArray) -> None:
    """Add to ``aims`` all that a stride does at ``phase``, except carry the feet forward."""
    gait, duty, vigour = rhythm.gait, rhythm.duty, rhythm.vigour
    cycle = (phase - rhythm.delays) % 1
    airborne = (cycle - duty / 2) / (1 - duty)
    # The heel rises before the toe leaves the ground; the leg unfolds before it lands.
    heel_off = -0.3 * duty / (1 - duty)
    lift = _bump(airborne, 0, 0.4, 1) * (1 - 0.45 * rhythm.lameness)
    fold = _bump(airborne, 0.35 * heel_off, 0.36, 0.92) * (1 - 0.4 * rhythm.lameness)
    curl = _bump(airborne, heel_off, 0.25, 0.95) * vigour
    aims["front_lift"] += gait["lift"] * lift[0]
    aims["front_fold"] += gait["fold"] * fold[0]
    aims["front_curl"] += (45 + gait["fold"]) * curl[0]
    aims["back_lift"] += 0.62 * gait["lift"] * lift[1]
    aims["back_fold"] += 0.3 * gait["fold"] * fold[1]
    aims["back_curl"] += (35 + 0.6 * gait["fold"]) * curl[1]

    load = 1 - smoothstep(np.minimum(cycle, 1 - cycle) / (0.6 * duty))
    spared = (rhythm.lameness * (load - load[:, ::-1])).sum(axis=1) * vigour
    half_step = gait["stride"] * gait["duty"] / 2
    for index, end in enumerate(ENDS):
        height = aims[f"{end}_height"]
        # A long step needs a lower body, for the foot to reach the ground at both ends of it.
        height -= 0.25 * half_step**2 / standing_height(build, end)
        height -= gait["sink"] * (load[index].sum(axis=0) - 0.6)
        height *= 1 + 0.03 * spared[index]

    turn = 2 * np.pi * phase
    ahead = -np.sin(2 * np.pi * cycle)
    lopsided = (ahead[:, 0] - ahead[:, 1]) / 2 * vigour
    aims["arch"] += gait["flex"] * build["supple"] * np.cos(turn + 0.5 * np.pi)
    aims["bend"] += (2 + 5 * build["supple"]) * (lopsided[1] - lopsided[0]) / 2
    aims["pelvis_twist"] += 3 * (load[1, 0] - load[1, 1]) * vigour
    aims["tail_swing"] += 8 * lopsided[1]
    aims["tail_rise"] += 0.3 * gait["flex"] * np.cos(turn - np.pi)
    # The head nods down as a foreleg takes the weight, and is thrown up to spare a lame one.
    nod = (load[0].sum(axis=0) - 0.7) * vigour * (3 + 6 * build["hoofed"])
    aims["neck_rise"] += 11 * spared[0] - 4 * spared[1] - nod


def _bump(time: FloatArray, start: FloatArray | float, peak: float, end: float) -> FloatArray:
    return smoothstep(np.minimum((time - start) / (peak - start), (end - time) / (end - peak)))


def sample_motion(
    frames: int,
    fps: float = 30.0,
    species: str = "generic",
    gait: str | None = None,
    seed: int = 0,
    limp: float = 0.0,
    lame_leg: str = "left_front",
) -> FloatArray:
    """Film one animal: (frames, landmarks, 3), in trunks, with the ground at z = 0.

    It starts above the origin, facing +x.

    Args:
        frames: How many frames.
        fps: Frames a second. Smaller species take quicker strides.
        species: One of ``SPECIES``.
        gait: One of ``ACTIVITIES``, kept up throughout; None changes activity every few seconds.
        seed: Chooses the individual and all that it does.
        limp: From 0 (sound) to 1: the lame leg's stance is shorter and its swing lower, and the
            head and body rise to spare it.
        lame_leg: One of ``LEGS``.
    """
    if frames < 1 or not fps > 0:
        raise PosepriorError(f"a motion needs frames and a rate above 0, not {frames} and {fps}")
    if lame_leg not in LEGS or not 0 <= limp <= 1:
        raise PosepriorError(
            f"a limp is from 0 to 1 in one of {', '.join(LEGS)}, not {limp} in {lame_leg!r}"
        )
    rng = np.random.default_rng(seed)
    build = sample_builds(1, species, rng)
    every = int(np.ceil(_LEAST_RATE / fps))
    rate = fps * every
    margin = int(_MARGIN_SECONDS * rate) + 1
    time = np.arange((frames - 1) * every + 1 + 2 * margin) / rate
    doing, side = _schedule(time, build, gait, rng)

    def noise(rows: int, seconds: float) -> FloatArray:
        return _wander(time / seconds, rows, rng)

    aims = postures.aim(build, doing, side, noise)
    lameness = limp * (np.array(LEGS) == lame_leg).reshape(2, 2, 1)
    rhythm = choose_rhythm(build, doing, rng.choice([-1.0, 1.0], 1), lameness, noise)
    phase = rng.random() + np.cumsum(rhythm.gait["tempo"]) / rate
    advance = rhythm.gait["stride"] * rhythm.gait["tempo"] / rate
    bearing = np.cumsum(advance * curvature(aims, doing))
    heading = np.exp(1j * (bearing - bearing[margin]))
    path = np.cumsum(advance * heading)
    path -= path[margin]
    add_stride(aims, build, rhythm, phase)

    trunk = postures.place_trunk(build, aims)
    free = path + heading * postures.footing(trunk, aims)
    planted = _plant(free, rhythm, phase)
    resting = sum(doing[name] for name in postures.RESTING)
    spots = (planted + resting * (free - planted) - path) / heading
    shown = slice(margin, len(time) - margin, every)
    xyz = postures.complete(trunk, build, aims, spots).landmarks()[shown]
    ground = path[shown, None] + heading[shown, None] * (xyz[..., 0] + 1j * xyz[..., 1])
    return np.stack([ground.real, ground.imag, xyz[..., 2]], axis=-1)


def _schedule(
    time: FloatArray, build: Build, activity: str | None, rng: np.random.Generator
) -> tuple[dict[str, FloatArray], FloatArray]:
    """Return each activity's weight through time, and the side that postures lean to."""
    bouts = int(time[-1] / _BOUT_SECONDS[0]) + 2
    if activity is None:
        # People film animals that move.
        shares = habits(build)[:, 0] * [2 if name in GAITS else 1 for name in ACTIVITIES]
        chosen = rng.choice(len(ACTIVITIES), bouts, p=shares / shares.sum())
    else:
        chosen = np.full(bouts, activity_index(activity))
    lasting = rng.uniform(*_BOUT_SECONDS, bouts)
    sides = rng.choice([-1.0, 1.0], bouts if activity is None else 1) * np.ones(bouts)

    # An animal stands for a moment on its way into or out of a rest.
    rests = np.isin(np.array(ACTIVITIES)[chosen], postures.RESTING)
    pauses = np.flatnonzero((rests[1:] | rests[:-1]) & (activity is None)) + 1
    chosen = np.insert(chosen, pauses, ACTIVITIES.index("stand"))
    lasting = np.insert(lasting, pauses, _CHANGE_SECONDS)
    sides = np.insert(sides, pauses, sides[pauses])

    starts = np.cumsum(lasting) - lasting
    bout = np.searchsorted(starts, time, side="right") - 1
    before = np.maximum(bout - 1, 0)
    change = smoothstep((time - starts[bout]) / _CHANGE_SECONDS)
    one_hot = np.eye(len(ACTIVITIES))[:, chosen]
    weights = one_hot[:, before] * (1 - change) + one_hot[:, bout] * change
    # The side holds while a rest fades, and so changes only where nothing depends on it.
    fading = np.isin(np.array(ACTIVITIES)[chosen[before]], postures.RESTING) & (change < 1)
    side = np.where(fading, sides[before], sides[before] * (1 - change) + sides[bout] * change)
    return dict(zip(ACTIVITIES, weights, strict=True)), side


def _wander(time: FloatArray, rows: int, rng: np.random.Generator) -> FloatArray:
    """Return (rows, times) that ease from one random value to another once a unit of time."""
    knot, share = np.divmod(time + rng.random(), 1)
    index = knot.astype(int)
    values = 1.15 * rng.standard_normal((rows, index[-1] + 2)).clip(-2.4, 2.4)
    start = values[:, index]
    return np.asarray(start + (values[:, index + 1] - start) * smoothstep(share))


def _plant(free: FloatArray, rhythm: Rhythm, phase: FloatArray) -> FloatArray:
    """Hold each foot through its stance where ``free`` has it at mid-stance."""
    strides = np.maximum.accumulate(phase - rhythm.delays, axis=-1)
    step, cycle = np.divmod(strides, 1)
    progress = swing_progress(rhythm, cycle)
    planted = np.empty_like(free)
    for leg in np.ndindex(2, 2):
        last, following = (np.interp(step[leg] + i, strides[leg], free[leg]) for i in (0, 1))
        planted[leg] = last + progress[leg] * (following - last)
    return planted
