"""What the optimiser needs to know about a file, measured without labels.

Variances here are on each axis, as shares of the pose's own variance about its centre.
"""

from dataclasses import dataclass

import numpy as np

from poseprior.arrays import FloatArray
from poseprior.prior.membership import refinable
from poseprior.refine.admm.noise import CONFIDENT, MEDIAN_CHI_SQUARE, noise_floor
from poseprior.refine.admm.solver import Solution, solve
from poseprior.refine.uncertainty import misfit_quantiles
from poseprior.scores import sure_score

_DETAIL = 0.04**2  # the variance of real animals about what a dictionary can express
_ALPHA_PER_VARIANCE = 28.0
_FULL_WEIGHT = 0.75  # the quantile of scores from which a point has it
_LEAST_WEIGHT = 0.01
_SHAKE = 0.03
_MOST_POSES = 1500


@dataclass(frozen=True)
class Calibration:
    """How to run the optimiser. Every field is a JSON value.

    Attributes:
        alpha: The weight of the penalty in Eq. 7.
        noise: The variance of a confident point's error.
        sure: The score from which a point has full weight. Zero means that scores are not used.
        shares: (points,) how much of the way to its fit each confident point moves.
        spreads: (points,) the variance of each point's error when it is hidden and filled in.
        misfits: Quantiles of the poses' distance from their fits.
    """

    alpha: float
    noise: float
    sure: float
    shares: tuple[float, ...]
    spreads: tuple[float, ...]
    misfits: tuple[float, ...]


def calibrate(
    xy: FloatArray, scores: FloatArray | None, atoms: FloatArray, alpha: float | None = None
) -> Calibration:
    """Measure a sample of poses (poses, points, 2), and choose alpha from their noise.

    With ``alpha`` given, points move all the way: the result is the paper's projection, Eq. 9.
    """
    rows = np.flatnonzero(refinable(xy))
    rows = rows[:: -(-len(rows) // _MOST_POSES) or 1]
    xy, scores = xy[rows], None if scores is None else scores[rows]
    sure = sure_score(xy, scores, _FULL_WEIGHT)
    weights = weigh(xy, scores, sure)
    noise = noise_floor(xy, weights, atoms)
    # The penalty is the log of a prior over poses, so its weight goes with the variance.
    chosen = _ALPHA_PER_VARIANCE * (noise + _DETAIL) / xy.shape[1] if alpha is None else alpha
    fitted = solve(xy, weights, atoms, chosen)
    shares: FloatArray = np.ones(xy.shape[1])
    if alpha is None:
        shares = _shares(xy, weights, atoms, chosen, noise, fitted)
    return Calibration(
        alpha=chosen,
        noise=noise,
        sure=sure,
        shares=tuple(shares.tolist()),
        spreads=tuple(_spreads(xy, weights, atoms, chosen, noise).tolist()),
        misfits=misfit_quantiles(misfit(xy, weights, fitted)),
    )


def weigh(xy: FloatArray, scores: FloatArray | None, sure: float) -> FloatArray:
    """Return each point's weight: its score as a share of ``sure``, and 0 if it is missing."""
    weights = np.isfinite(xy[..., 0] + xy[..., 1]).astype(float)
    if scores is not None and sure > 0:
        weights *= np.clip(np.nan_to_num(scores / sure, nan=1), _LEAST_WEIGHT, 1)
    return weights


def square_errors(xy: FloatArray, solution: Solution) -> FloatArray:
    """Return (poses, points) half the square distance to the fit, over the pose's variance."""
    shift = solution.xyz[..., :2] - xy
    squares = shift[..., 0] ** 2 + shift[..., 1] ** 2
    return np.asarray(squares * xy.shape[1] / 2 / solution.scale[:, None] ** 2)


def misfit(xy: FloatArray, weights: FloatArray, solution: Solution) -> FloatArray:
    """Return each pose's weighted mean of ``square_errors``; NaN where it was not solved."""
    errors = np.where(weights > 0, square_errors(xy, solution), 0)
    total = weights.sum(axis=1)
    return np.asarray((errors * weights).sum(axis=1) / np.where(total > 0, total, np.nan))


def _shares(
    xy: FloatArray,
    weights: FloatArray,
    atoms: FloatArray,
    alpha: float,
    noise: float,
    fitted: Solution,
) -> FloatArray:
    """Find what share of each point's distance from its fit is noise, and not real detail.

    Moving by that share minimises Stein's unbiased estimate of the error. The noise that a fit
    leaves behind is measured by shaking the poses and seeing how far the fit fails to follow.
    """
    shake = _SHAKE * np.random.default_rng(0).choice([-1.0, 1.0], xy.shape)
    pixels = fitted.scale[:, None, None] / np.sqrt(xy.shape[1])
    shaken = solve(xy + shake * pixels, weights, atoms, alpha)
    followed = ((shaken.xyz - fitted.xyz)[..., :2] / pixels / shake).mean(axis=2)
    errors = square_errors(xy, fitted)
    counted = np.isfinite(errors) & (weights > CONFIDENT)
    left = noise * (1 - followed).sum(axis=0, where=counted)
    return np.asarray(np.clip(left / np.maximum(errors.sum(axis=0, where=counted), 1e-12), 0, 1))


def _spreads(
    xy: FloatArray, weights: FloatArray, atoms: FloatArray, alpha: float, noise: float
) -> FloatArray:
    """Hide each point in turn in some of the poses, and measure how well it is filled in."""
    points = xy.shape[1]
    rows, hidden = np.nonzero((weights > CONFIDENT) & ((weights > 0).sum(axis=1) > 3)[:, None])
    chosen = np.random.default_rng(0).permutation(len(rows))[:_MOST_POSES]
    rows, hidden, trials = rows[chosen], hidden[chosen], np.arange(len(chosen))
    rest = weights[rows]
    rest[trials, hidden] = 0
    errors = square_errors(xy[rows], solve(xy[rows], rest, atoms, alpha))
    errors = errors[trials, hidden] / scarcity(rest)
    hidden, errors = hidden[np.isfinite(errors)], errors[np.isfinite(errors)]
    # A few pooled trials steady the points that have few of their own.
    pooled = np.full(5, np.median(errors) if len(errors) else 1.0)
    medians = [np.median(np.append(errors[hidden == point], pooled)) for point in range(points)]
    variances = 2 * np.array(medians) / MEDIAN_CHI_SQUARE
    return np.asarray(np.maximum(variances - noise, variances / 4))


def scarcity(weights: FloatArray) -> FloatArray:
    """Return (poses,) how many times less certain a fill is, for want of other points."""
    return np.asarray((weights.shape[1] / np.maximum(weights.sum(axis=1), 1)) ** 1.5)
