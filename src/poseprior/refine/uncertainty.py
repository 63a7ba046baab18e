"""How wrong a refiner of stills may be: estimates with round errors, and hidden points' misses."""

from collections.abc import Callable, Sequence

import numpy as np

from poseprior.arrays import FloatArray, IntArray
from poseprior.poses import HIT_DISTANCE, Estimate, Reason, body_size
from poseprior.prior.membership import FEWEST_POINTS
from poseprior.refine.refiner import Clip
from poseprior.scores import CONFIDENT, reaching, sure_score

_PIECE = 8192
_TRIALS = 16, 300  # the fewest and the most
_BY_CHANCE = 0.3  # of body size: the centre of scattered points misses them by little more
_POOLED_TRIALS = 5
_LEVELS = np.linspace(0, 1, 41)
_OUTLIER_MOVE = 0.15  # of body size: further than noise carries a point


def in_pieces(
    estimate: Callable[[IntArray], Estimate], rows: IntArray, points: IntArray, clip: Clip
) -> Estimate:
    """Estimate some ``rows`` of a clip, a few at a time, since a pose's cameras far outweigh it.

    ``points`` says where each of the estimate's points is in the clip, or -1.
    """
    whole, there = Estimate.blank(*clip.xy.shape[:2]), points >= 0
    for start in range(0, len(rows), _PIECE):
        some = rows[start : start + _PIECE]
        piece = estimate(some)
        for name in ("xy", "covariance", "confidence", "reasons", "depth"):
            getattr(whole, name)[np.ix_(some, points[there])] = getattr(piece, name)[:, there]
        whole.plausibility[some] = piece.plausibility
    return whole


def hidden_misses(predict: Callable[[Clip], Estimate], clip: Clip) -> FloatArray:
    """Hide one confident point at a time, and return (trials, points) its miss in body sizes."""
    sure = reaching(clip.xy, clip.scores, sure_score(clip.xy, clip.scores), CONFIDENT)
    rows, points = np.nonzero(sure & (sure.sum(axis=1) > FEWEST_POINTS)[:, None])
    chosen = np.random.default_rng(0).permutation(len(rows))[: np.clip(len(clip), *_TRIALS)]
    rows, hidden = rows[chosen], (np.arange(len(chosen)), points[chosen])
    rest, misses = clip.take(rows), np.full((len(rows), sure.shape[1]), np.nan)
    rest.xy[hidden] = np.nan
    shift = predict(rest).xy[hidden] - clip.xy[rows][hidden]
    misses[hidden] = np.hypot(*shift.T) / body_size(clip.xy[rows])
    return misses


def beats_chance(misses: FloatArray) -> float:
    """Return a trust of 1, or 0 if most hidden points were missed as random ones would be."""
    return float((misses > _BY_CHANCE).sum() <= np.isfinite(misses).sum() / 2)


def hit_rates(misses: FloatArray) -> FloatArray:
    """Return (points,): the share of ``misses`` (trials, points) that are hits; low if few."""
    hits, trials = (misses <= HIT_DISTANCE).sum(axis=0), np.isfinite(misses).sum(axis=0)
    pooled = hits.sum() / (trials.sum() + _POOLED_TRIALS)
    return np.asarray((hits + _POOLED_TRIALS * pooled) / (trials + _POOLED_TRIALS))


def misfit_quantiles(misfits: FloatArray) -> tuple[float, ...]:
    """Summarise how badly a sample of poses fits, for ``assemble`` to rank others against."""
    known = misfits[np.isfinite(misfits)]
    return tuple(np.quantile(known, _LEVELS).tolist()) if len(known) > 1 else ()


def assemble(
    before: FloatArray,
    xyz: FloatArray,
    variance: FloatArray,
    misfits: FloatArray,
    quantiles: Sequence[float],
) -> Estimate:
    """Describe a move from ``before`` (poses, points, 2) to ``xyz`` (poses, points, 3).

    ``variance`` (poses, points) is that of a Gaussian error on each axis, in square pixels.
    ``misfits`` (poses,) are on the scale of ``quantiles``.
    """
    xy = xyz[..., :2]
    size = body_size(xy)[:, None]
    shift = xy - before
    moved = np.hypot(shift[..., 0], shift[..., 1])
    reasons = np.where(moved > _OUTLIER_MOVE * size, Reason.OUTLIER, Reason.NOISE)
    reasons[np.isnan(moved)] = Reason.FILLED
    rank = np.interp(misfits, quantiles, _LEVELS) if quantiles else np.full(len(xy), np.nan)
    return Estimate(
        xy=xy,
        covariance=variance[..., None] * np.array([1.0, 0.0, 1.0]),
        confidence=-np.expm1(-((HIT_DISTANCE * size) ** 2) / (2 * variance)),
        reasons=reasons.astype(np.uint8),
        depth=xyz[..., 2],
        plausibility=1 - rank,
    )
