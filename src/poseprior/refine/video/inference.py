"""From a track and its file's model to a posterior, and from that to what is changed.

Swaps, outliers and paths are each inferred exactly, in turn, given the latest answers to the rest.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from poseprior.arrays import BoolArray, Float32Array, FloatArray, IntArray
from poseprior.kernels import tracks
from poseprior.poses import HIT_DISTANCE, Reason
from poseprior.refine.video import motion, outliers, steps, swaps
from poseprior.refine.video.bones import Bones
from poseprior.refine.video.motion import Belief
from poseprior.refine.video.shapes import UNKNOWN, Shapes
from poseprior.refine.video.track import NEAR, WIDE, Track, across, squared
from poseprior.refine.video.witnesses import Witnesses, per_frame
from poseprior.scores import CONFIDENT, FAINT

HARM = 5
"""Making a right point wrong costs as much as leaving this many faults in."""

_UNSURE_HARM = 1.5
_BEYOND_DOUBT = 0.95  # what a point at the end of an impossible bone needs to keep its score
_TOGETHER = 6  # how steeply a pose's lost points tell against its others
_CONVINCED = HARM / (1 + HARM)
_SHAPE_DOUBT = 4  # the factor on the variance of the body's predictions, whose errors persist
_STRETCH_COST = 4  # the power of a bone's squared stretch by which its likelihood falls
_STALE = 0.1  # the likelihood in each frame of a point that only repeats itself
_OCCLUDED = 0.15  # the most of its time for which a point that is there goes unseen
_BRIEF = 6  # frames; the longer a point is unseen, the less its absence is like the self-check's


@dataclass(frozen=True, eq=False)
class TrackModel:
    """What one file's steps and poses show, before any fault in it has been looked for.

    Attributes:
        jitter: The variance of a sure inlier's coordinates.
        seldom_repeats: Whether a point that repeats its coordinates exactly is suspect.
        jump_rates: By the dip in score.
        swap_rates: For each pair of ``limbs``.
        swap_precision: The share of swaps that were undone rightly, when some were planted.
        shapes: None where no pose has enough points.
    """

    jitter: float
    seldom_repeats: bool
    jump_rates: Float32Array
    limbs: swaps.Limbs
    swap_rates: FloatArray
    swap_precision: float
    mirror: IntArray
    shapes: Shapes | None
    bones: Bones


@dataclass(frozen=True, eq=False)
class Evidence:
    """What a track shows as it came, whatever the body's shapes and the detector's rates.

    Attributes:
        limits: Of each bone.
        flips, bone_odds: As ``swaps.flip_evidence`` and ``swaps.bone_evidence`` give them.
    """

    track: Track
    inertia: steps.Shifts
    limits: Float32Array
    flips: Float32Array
    bone_odds: Float32Array

    @classmethod
    def of(
        cls,
        track: Track,
        jitter: float,
        limbs: swaps.Limbs,
        bones: Bones,
        limits: Float32Array | None = None,
    ) -> "Evidence":
        """Gather it, under the track's own ``limits`` unless others are given."""
        inertia = steps.by_inertia(track, jitter)
        limits = bones.limits(track) if limits is None else limits
        flips = swaps.flip_evidence(track, inertia, limbs)
        return cls(track, inertia, limits, flips, swaps.bone_evidence(track, limbs, bones, limits))


@dataclass(frozen=True, eq=False)
class FirstPass:
    """What is believed once swaps are undone and outliers have been judged by their own motion.

    Attributes:
        track: With its swaps undone.
        swapped: Which points have had another's detection put back.
        swap_doubt: The probability that this choice is wrong.
        jitter: Of each detection.
        limits: Of each bone.
        anchor: Where the body's shapes put each point, given the others.
    """

    track: Track
    swapped: BoolArray
    swap_doubt: Float32Array
    inertia: steps.Shifts
    jitter: Float32Array
    limits: Float32Array
    inliers: Float32Array
    path: Belief
    anchor: Belief
    densities: outliers.Densities


@dataclass(frozen=True, eq=False)
class Posterior:
    """The probability that each detection is an inlier, and where each point truly is.

    Attributes:
        agreement: The factor on a detection's chances, under 1 where other views put it elsewhere.
        upheld: The probability that it is this view that is right, where they are far apart.
    """

    inliers: Float32Array
    path: Belief
    agreement: Float32Array | float = 1.0
    upheld: Float32Array | float = 1.0


@dataclass(frozen=True, eq=False)
class CheckResult:
    """What the self-check found.

    Attributes:
        variance_scale: What makes the posterior's variance match the errors of its fills.
        hit_rates: (lanes,) how often each hidden point came back right.
    """

    variance_scale: float
    hit_rates: Float32Array


@dataclass(frozen=True, eq=False)
class Decision:
    """What becomes of each point. One that is neither placed nor rejected stays as it came."""

    placed: BoolArray
    rejected: BoolArray
    confidence: Float32Array
    reasons: NDArray[np.uint8]


def infer_swaps(evidence: Evidence, detector: TrackModel) -> tuple[IntArray, Float32Array]:
    """Return whose detection each point should take, and the probability that this is wrong."""
    track, limbs = evidence.track, detector.limbs
    odds = evidence.bone_odds
    if detector.shapes is not None and len(limbs.joints):
        noise = detector.jitter + steps.JUMP / 4 * np.square(np.square(1 - track.scores))
        filled, lags = track.filled
        detections = Belief(filled, noise + motion.DRIFT * np.square(np.minimum(*lags)))
        odds = odds + swaps.shape_evidence(detector.shapes.swap_odds(detections, limbs.joints))
    chances = swaps.crossed(track, evidence.flips, np.exp(odds), limbs, detector.swap_rates)
    return swaps.undo(track, detector.swap_precision * chances, limbs, _CONVINCED)


def first_pass(track: Track, detector: TrackModel, evidence: Evidence | None = None) -> FirstPass:
    """Undo swaps, judge each point by its own motion, and ask the body where the points are.

    ``evidence`` is the track's, if that has been gathered already.
    """
    evidence = evidence or Evidence.of(track, detector.jitter, detector.limbs, detector.bones)
    inertia, limits = evidence.inertia, evidence.limits
    sources, swap_doubt = infer_swaps(evidence, detector)
    if (swapped := sources != np.arange(sources.shape[1])).any():
        track = track.swapped(sources)
        inertia = steps.by_inertia(track, detector.jitter)
    jitter = motion.jitter_by_score(track, detector.jitter)
    inliers = outliers.by_motion(track, inertia, jitter, detector.jump_rates, detector.mirror)
    path = motion.smooth(track, inliers, jitter, motion.slow_path(track, inliers), rounds=1)
    if detector.shapes is None:
        anchor = Belief(path.xy, path.variance + steps.JUMP)
    else:
        anchor = detector.shapes.predict(path)
    densities = outliers.Densities.of(track, anchor, jitter, detector.mirror)
    path = path.fused(anchor, _SHAPE_DOUBT)
    return FirstPass(
        track, swapped, swap_doubt, inertia, jitter, limits, inliers, path, anchor, densities
    )


def motion_models(first: FirstPass, coupling: Float32Array, jitter: float) -> list[steps.Shifts]:
    """Return what inertia, and what the other points' motion, leave unexplained of each step."""
    return [first.inertia, steps.by_body(first.track, first.path.xy @ coupling, jitter)]


def second_pass(
    first: FirstPass,
    detector: TrackModel,
    coupling: Float32Array,
    rates: outliers.PointRates,
    others: Witnesses | None = None,
) -> Posterior:
    """Judge each detection by its motion and the body together, and smooth the inliers.

    ``others`` views can cost a confident detection its score, but only its own can overrule it.
    """
    track, jitter, anchor = first.track, first.jitter, first.anchor
    strain = squared(track.xy - anchor.xy) / anchor.variance
    stretch = detector.bones.excess(first.limits, track.xy, first.path, strain)
    # A bone that stays too long may have turned in depth, so all that time counts only once.
    lasting = np.maximum(np.add(*track.lags(stretch == 0)) / NEAR, 1)
    possible = np.exp(-_STRETCH_COST * np.minimum(stretch, 3) / np.minimum(lasting, WIDE))
    if detector.seldom_repeats:
        possible[outliers.stale(track)] *= _STALE
    # A detector that has lost most of a pose has seldom kept the rest.
    lost = across((1 - first.inliers) * track.confident)
    share = np.maximum(lost - 1, 0) / (across(track.confident) + 1e-3)
    possible *= (1 - np.square(share)) ** _TOGETHER
    motions = motion_models(first, coupling, detector.jitter)
    given = track, motions, jitter, detector.jump_rates, rates, first.densities
    inliers = outliers.by_motion_and_body(*given, possible)
    if others is None:
        return Posterior(inliers, _path(first, ~_overruled(track, inliers), jitter, coupling))

    odds = others.odds(track.xy, jitter).prod(axis=0)
    jointly = outliers.by_motion_and_body(*given, possible * per_frame(track, odds))
    inliers = np.where(track.confident, inliers, jointly)
    kept = ~_overruled(track, inliers)
    path = _path(first, kept, jitter + others.extra_jitter(track, kept, jitter), coupling)
    upheld = np.where(others.far(track), jointly, 1)
    return Posterior(inliers, others.drawn(path, track, kept, jitter), np.minimum(odds, 1), upheld)


def _path(
    first: FirstPass, inliers: BoolArray, jitter: Float32Array, coupling: Float32Array
) -> Belief:
    """Smooth the ``inliers``. A detection counts in full until it is overruled."""
    track, kept = first.track, inliers.astype(np.float32)
    on_body = motion.smooth(track, kept, jitter, first.anchor, rounds=1)
    own = motion.smooth(track, kept, jitter, motion.slow_path(track, kept), rounds=1)
    others = own.fused(on_body, _SHAPE_DOUBT).xy
    others += kept / 2 * (track.xy - others)  # smoothing takes some of what the points share
    carried = motion.slow_path(track, kept, others @ coupling)
    return motion.smooth(track, kept, jitter, carried, rounds=2).fused(on_body, _SHAPE_DOUBT)


def _harm(track: Track) -> Float32Array:
    """Return the cost of overruling each detection wrongly. Nobody relies on a doubtful one."""
    return np.where(track.confident, np.float32(HARM), np.float32(_UNSURE_HARM))


def _overruled(track: Track, inliers: Float32Array) -> BoolArray:
    return np.asarray(1 - inliers > _harm(track) * inliers)


def local_size(track: Track, path: Belief) -> Float32Array:
    """Return (frames, 1): the body's size in nearby frames, over its usual size."""
    xy = path.xy[..., : track.count].transpose(2, 0, 1).copy()  # NumPy is slow along a short axis
    sizes = np.ptp(xy, axis=0).max(axis=0)[:, None].clip(0.25, 4)
    return np.exp(track.local_mean(np.log(sizes), 2 * NEAR))


def misfit(first: FirstPass) -> Float32Array:
    """Return (frames,): how badly each pose fits the body and the frames around it."""
    track = first.track
    strain = np.log1p(squared(track.xy - first.anchor.xy) / (first.anchor.variance + first.jitter))
    total = across((strain + HARM * np.maximum(1 - first.inliers, first.swapped)) * track.seen)
    return np.asarray(total / across(track.seen))[:, 0]


def presence(track: Track, sighted: BoolArray) -> tuple[Float32Array, Float32Array]:
    """Return the probability that each point is there, and that it is only briefly occluded.

    A point that is usually seen, and is ``sighted`` before and after, is occluded. One that is
    often unseen may be withdrawn, out of the picture, or not on this animal.
    """
    unseen = track.local_mean(np.minimum((CONFIDENT - track.scores).clip(0) / FAINT, 1), WIDE)
    span = np.add(*track.lags(sighted))
    there = np.square(_OCCLUDED / np.maximum(unseen * ~track.confident, _OCCLUDED))
    there *= span < tracks.NEVER
    return there, there / (1 + np.square(np.square(np.minimum(span, WIDE) / _BRIEF)))


def decide(
    given: Track, first: FirstPass, posterior: Posterior, bones: Bones, checked: CheckResult
) -> Decision:
    """Say what to change in the ``given`` track."""
    track, path, inliers = first.track, posterior.path, posterior.inliers
    overruled = _overruled(track, inliers)
    sighted = (track.scores >= FAINT) & (given.scores >= FAINT) & ~overruled
    there, occluded = presence(track, sighted)
    radius = np.square(HIT_DISTANCE * local_size(track, path))
    hit = steps.within(radius, checked.variance_scale * path.variance)

    # An outlier is replaced if that is expected to mend more than it harms. It may be right after
    # all if its point often surprised the self-check, or if the sightings that stand against it
    # are doubtful or brief themselves.
    lengths = np.maximum(np.add(*track.lags(~sighted)) - 1, 1)
    doubts = np.stack([2 * np.square(1 - track.scores), 1 / np.square(lengths)])
    right = np.minimum(2 * track.scores, 1) * np.add(*track.interpolated(doubts, sighted)[0])
    right += inliers + (1 - checked.hit_rates) / 2 * track.scores
    right *= posterior.agreement
    elsewhere = squared(path.xy - track.xy) > radius
    replaced = (hit * (1 - right) > _harm(track) * right) & elsewhere & (there > _OCCLUDED)
    filled = (track.scores == 0) & (path.variance < UNKNOWN / 4)
    moved = first.swapped | (overruled & (replaced | filled))

    confidence = hit * (1 - first.swap_doubt) * np.where(overruled, 1 - right.clip(max=1), inliers)
    confidence = np.minimum(confidence, np.maximum(occluded * confidence, given.scores))
    # No point that we move or doubt is vouched for at the end of an impossible bone.
    strain = squared(path.xy - first.anchor.xy) / first.anchor.variance + 1e3 * moved
    impossible = bones.excess(first.limits, path.xy, path, strain) > 0
    confidence[impossible & moved] *= 1 - _CONVINCED
    believed = np.minimum(np.minimum(inliers, posterior.upheld), 1 - first.swap_doubt)
    rejected = (believed < np.where(impossible, _BEYOND_DOUBT, 0.5)) & (elsewhere | ~overruled)
    rejected &= ~moved & (track.scores >= FAINT)
    confidence[rejected] = np.minimum(believed[rejected], 0.5)

    reasons = np.where(overruled, np.uint8(Reason.OUTLIER), np.uint8(Reason.NOISE))
    reasons[first.swapped] = Reason.SWAP
    return Decision((moved | ~overruled) & ~rejected, rejected, confidence, reasons)
