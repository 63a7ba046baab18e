"""Which detections are outliers: a hidden Markov model for each point.

Animals leap too, so one jump proves nothing. An outlier is the better account where a second
jump undoes the first, where the score drops, or where the body objects.

Every rate is the weight of a component in a mixture that is fitted to the steps as they came. No
verdict on any point comes into one, so it cannot confirm itself.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from poseprior.arrays import BoolArray, Float32Array, FloatArray, IntArray
from poseprior.kernels import chains
from poseprior.refine.video.motion import LEAST_VARIANCE, Belief
from poseprior.refine.video.shapes import MEMORY
from poseprior.refine.video.steps import JUMP, Shifts, clutter, student
from poseprior.refine.video.track import Track, across, earlier, in_lanes, squared
from poseprior.scores import UNSEEN

# By how far the score dips over a step: the levels' edges, and the chance of a jump at each
# before the file is seen. That counts as one jump.
_DIPS = np.array([0.02, 0.07, 0.18, 0.33, 0.55])
_JUMP_RATES = np.array([0.002, 0.004, 0.02, 0.06, 0.2, 0.4])
_LEAST_RATE = 1e-3
_RARE_POSE = 0.05  # the share of confident points that the body does not foresee, at first
_PRIOR_STEPS = 100  # what the other points' rates count for in each one's
_STAY_SURE, _STAY_UNSURE = 0.8, 0.95  # that an outlier lasts another frame, at scores of 1 and 0
_JUMPS_AGAIN = 0.1
_DOUBLED = 0.3  # the odds that an outlier is on top of its mirror point
_LEAST_ODDS, _MOST_ODDS = 0.85, 1.3  # what the shape alone makes of a confident point in one frame
_SELDOM = 0.05
_ROUNDS = 6
_SCORE_LEVELS = 6


@dataclass(frozen=True, eq=False)
class Densities:
    """The density of each detection, given the rest of its pose.

    Attributes:
        usual: If it is right, in a pose that the body foresees.
        anywhere: If it owes little to the body.
        doubled: If it has gone to its mirror point.
    """

    usual: Float32Array
    anywhere: Float32Array
    doubled: Float32Array

    @classmethod
    def of(
        cls, track: Track, anchor: Belief, jitter: Float32Array, mirror: IntArray
    ) -> "Densities":
        """Compare the detections with their ``anchor``."""
        misses = squared(track.xy - anchor.xy)
        usual = student(misses, anchor.variance + jitter)
        return cls(usual, clutter(misses, JUMP + anchor.variance), _doubled(track, jitter, mirror))


@dataclass(frozen=True, eq=False)
class PointRates:
    """What the body's predictions show of the detector.

    Attributes:
        lost, leap, rare: (lanes,) how often each confident point is lost, leaps, and is in a pose
            that the body does not foresee.
        by_score: The factor on an inlier at each level of score, under 1 as far as detections
            with such scores are astray more often than sure ones.
    """

    lost: Float32Array
    leap: Float32Array
    rare: Float32Array
    by_score: Float32Array


def jump_rates(track: Track, inertia: Shifts) -> Float32Array:
    """Return the chance of a jump at each level of dip in the score."""
    squares = squared(inertia.xy)[track.linked]
    odds = clutter(squares) / (student(squares, inertia.variance[track.linked]) + 1e-20)
    return _level_weights(odds, _levels(track)[track.linked], _JUMP_RATES)


def point_rates(
    track: Track, motion_models: Sequence[Shifts], densities: Densities, jitter: Float32Array
) -> PointRates:
    """Measure each point's rates. A jump that lands on a usual pose is likelier to be a leap."""
    poses = [densities.anywhere, densities.usual]
    [rare] = _mixture_weights(poses, [_RARE_POSE], track.confident)
    precisions = 1 / (np.stack([each.variance for each in motion_models]) + jitter / 2)
    smooth = student(np.stack([squared(each.xy) for each in motion_models]), 1 / precisions)
    kinds = [
        densities.anywhere + densities.doubled,
        densities.usual + rare * densities.anywhere,
        np.average(smooth, axis=0, weights=precisions),
    ]
    lost, leap = _mixture_weights(kinds, [_JUMP_RATES[0]] * 2, track.held(track.confident))
    odds = (densities.anywhere / (densities.usual + 1e-20))[track.seen]
    astray = _level_weights(
        odds, _score_levels(track)[track.seen], np.linspace(0.5, _RARE_POSE, _SCORE_LEVELS)
    )
    by_score = np.sqrt(np.minimum((1 - astray) / (1 - astray[-1]), 1))
    return PointRates(lost + _LEAST_RATE, leap + _LEAST_RATE, rare, by_score)


def by_motion(
    track: Track, inertia: Shifts, jitter: Float32Array, rates: Float32Array, mirror: IntArray
) -> Float32Array:
    """Return the probability that each detection is an inlier, before the body is asked."""
    anywhere = clutter(squared(inertia.xy))
    densities = Densities(anywhere, anywhere, _doubled(track, jitter, mirror))
    return _posterior(
        track, [inertia], jitter, rates, densities, rates[:1], rates[:1], np.float32(1)
    )


def by_motion_and_body(
    track: Track,
    motion_models: Sequence[Shifts],
    jitter: Float32Array,
    rates: Float32Array,
    own: PointRates,
    densities: Densities,
    possible: Float32Array,
) -> Float32Array:
    """Return the same, given the body. ``possible`` is under 1 where a detection cannot be right.

    An odd shape may be a rare pose, so by itself it never outvotes a confident detector.
    """
    odds = (densities.usual / densities.anywhere + own.rare) ** (1 / MEMORY)
    body_odds = (
        odds.clip(_LEAST_ODDS, _MOST_ODDS) * own.by_score.take(_score_levels(track)) * possible
    )
    densities = replace(densities, usual=densities.usual + own.rare * densities.anywhere)
    return _posterior(track, motion_models, jitter, rates, densities, own.lost, own.leap, body_odds)


def seldom_repeats(track: Track) -> bool:
    """Say whether exact repeats are rare, as they are not after rounding or a median filter."""
    rates = (_repeats(track).sum(axis=0) + 1) / (track.linked.sum(axis=0) + 2)
    return bool(np.quantile(rates[: track.count], 0.75, method="lower") < _SELDOM)


def stale(track: Track) -> BoolArray:
    """Return which detections repeat one value several times over, while the others move on."""
    repeats = _repeats(track)
    repeats &= 3 * across(repeats) < across(track.linked) + 1
    return np.asarray(np.add(*track.lags(~repeats)) > 3) if repeats.any() else repeats


def _repeats(track: Track) -> BoolArray:
    return np.asarray((track.xy == earlier(track.xy)).all(axis=0) & track.linked)


def _posterior(
    track: Track,
    motion_models: Sequence[Shifts],
    jitter: Float32Array,
    rates: Float32Array,
    densities: Densities,
    lost_rate: Float32Array,
    leap_rate: Float32Array,
    body_odds: Float32Array | np.float32,
) -> Float32Array:
    jumps = rates.take(_levels(track))
    # A jump as the score rises is the end of a fault, and one as it falls is the start.
    rising = track.linked & (track.scores > earlier(track.scores))
    lost = np.where(
        rising, np.square(1 - track.scores) * (1 - _STAY_UNSURE), jumps - rates[:2].max()
    )
    stays = _STAY_UNSURE + (_STAY_SURE - _STAY_UNSURE) * np.square(track.scores)
    # A detector that grows sure of a place vouches for it, however it came there.
    stays *= np.where(rising, earlier(track.scores) / np.maximum(track.scores, UNSEEN), 1) ** 2
    terms = np.empty((chains.TERMS, *track.scores.shape), np.float32)
    terms[chains.SEEN] = track.seen
    terms[chains.FOUND] = (1 - jumps) * body_odds
    terms[chains.FOUND_AGAIN] = np.maximum(1 - stays, jumps * rising) * body_odds
    terms[chains.LOST] = (np.maximum(lost, 0) + lost_rate) * (
        densities.anywhere + densities.doubled
    )
    terms[chains.LOST_AGAIN] = stays * _JUMPS_AGAIN * densities.anywhere
    terms[chains.HELD] = stays * (1 - _JUMPS_AGAIN) * (1 - jumps)
    terms[chains.LANDING] = densities.usual
    terms[chains.LEAP] = leap_rate
    terms[chains.JITTER] = jitter / 2  # the rest of it is in each step's variance
    shifts = in_lanes(np.stack([each.xy for each in motion_models]))
    variances = in_lanes(np.stack([each.variance for each in motion_models]))
    found = np.empty_like(track.scores)
    chains.inlier_posterior(in_lanes(terms), shifts, variances, track.starts, in_lanes(found))
    return np.asarray(np.minimum(found, 1) * (found > 1e-6))


def _levels(track: Track) -> IntArray:
    """Return the level of each step's dip in score."""
    before = np.where(track.linked, earlier(track.scores), track.scores + np.float32(1e-6))
    high, low = np.maximum(before, track.scores), np.minimum(before, track.scores)
    dips = 1 - low / high + 2 * UNSEEN * (1 - high)
    table = np.searchsorted(_DIPS, np.arange(512) / 256)  # far faster than a search for each
    return np.asarray(table.take((256 * dips).astype(np.intp)))


def _doubled(track: Track, jitter: Float32Array, mirror: IntArray) -> Float32Array:
    lanes = np.arange(track.scores.shape[1])
    others = np.r_[mirror, lanes[len(mirror) :]]
    density = student(squared(track.xy - track.xy[..., others]), 9 * LEAST_VARIANCE + 2 * jitter)
    return np.asarray(_DOUBLED * density * (track.seen[:, others] & (others != lanes)))


def _level_weights(odds: Float32Array, levels: IntArray, first: FloatArray) -> Float32Array:
    """Return the weight at each level of a component with these ``odds`` against another."""
    weights, total = first, np.bincount(levels, minlength=len(first)) + 1 / first
    for _ in range(_ROUNDS):
        shares = (weights / (1 - weights))[levels] * odds
        weights = (np.bincount(levels, shares / (1 + shares), len(first)) + 1) / total
    return weights.astype(np.float32)


def _score_levels(track: Track) -> IntArray:
    return (_SCORE_LEVELS * track.scores).astype(np.intp).clip(max=_SCORE_LEVELS - 1)


def _mixture_weights(
    densities: Sequence[Float32Array], first: Sequence[float], known: BoolArray
) -> Float32Array:
    """Return (components - 1, lanes): each point's weights, drawn towards those of all points."""
    stacked = np.stack(densities) + np.float32(1e-20)
    prior = np.array([*first, 1 - sum(first)], np.float32)[:, None]
    weights, seen = prior, known.sum(axis=0, dtype=np.float32)
    for _ in range(_ROUNDS):
        shares = stacked * weights[:, None]
        counts = (shares * (known / shares.sum(axis=0))).sum(axis=1)
        pooled = (counts.sum(axis=1, keepdims=True) + _PRIOR_STEPS * prior) / (
            seen.sum() + _PRIOR_STEPS
        )
        weights = (counts + _PRIOR_STEPS * pooled) / (seen + _PRIOR_STEPS)
    return np.asarray(weights[:-1])
