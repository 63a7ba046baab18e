"""What the optimiser needs to know about a file, measured without labels.

Variances here are on each axis, as shares of the pose's own variance about its centre.

Independent noise adds the same variance to every combination of coordinates. So the combination
that varies least bounds it: three points that keep their places along a line, say. What the body
itself adds to that bound is measured on the dictionary, and taken off.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from poseprior import rig
from poseprior.arrays import BoolArray, FloatArray, IntArray
from poseprior.prior.membership import refinable
from poseprior.refine.admm.solver import Solution, normalise, solve
from poseprior.refine.uncertainty import misfit_quantiles
from poseprior.scores import sure_score

_DETAIL = 0.04**2  # the variance of real animals about what a dictionary can express
_ALPHA_PER_VARIANCE = 28.0
_FULL_WEIGHT = 0.75  # the quantile of scores from which a point has it
_LEAST_WEIGHT = 0.01
_SHAKE = 0.03
_MOST_POSES = 1500


_EVIDENCE_WEIGHT = 0.5  # from which a point serves as evidence
_MEDIAN_CHI_SQUARE = 2 * float(np.log(2))  # with two degrees of freedom
_FEWEST_POSES = 8
_POSES_PER_POINT = 25
_MOST_POINTS, _MOST_CANDIDATES = 16, 48
_VIEWS = 2048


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
    weights = score_weights(xy, scores, sure)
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


def score_weights(xy: FloatArray, scores: FloatArray | None, sure: float) -> FloatArray:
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
    counted = np.isfinite(errors) & (weights > _EVIDENCE_WEIGHT)
    left = noise * (1 - followed).sum(axis=0, where=counted)
    return np.asarray(np.clip(left / np.maximum(errors.sum(axis=0, where=counted), 1e-12), 0, 1))


def _spreads(
    xy: FloatArray, weights: FloatArray, atoms: FloatArray, alpha: float, noise: float
) -> FloatArray:
    """Hide each point in turn in some of the poses, and measure how well it is filled in."""
    points = xy.shape[1]
    rows, hidden = np.nonzero(
        (weights > _EVIDENCE_WEIGHT) & ((weights > 0).sum(axis=1) > 3)[:, None]
    )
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
    variances = 2 * np.array(medians) / _MEDIAN_CHI_SQUARE
    return np.asarray(np.maximum(variances - noise, variances / 4))


def scarcity(weights: FloatArray) -> FloatArray:
    """Return (poses,) how many times less certain a fill is, for want of other points."""
    return np.asarray((weights.shape[1] / np.maximum(weights.sum(axis=1), 1)) ** 1.5)


def noise_floor(xy: FloatArray, weights: FloatArray, atoms: FloatArray) -> float:
    """Return a confident point's variance on each axis, as a share of its pose's variance.

    It errs on the low side, which makes a refinement gentle, and is 0 for a handful of poses.
    """
    poses, _, scale = normalise(xy, weights)
    confident = (weights >= _EVIDENCE_WEIGHT) & np.isfinite(scale)[:, None]
    step = 1 + (xy.shape[1] - 1) // _MOST_CANDIDATES  # every three of them are compared
    chosen = step * _rigid_points(poses[:, ::step], confident[:, ::step])
    rows = confident[:, chosen].all(axis=1)
    if not len(chosen) or rows.sum() < _FEWEST_POSES:
        return 0.0
    views = rig.project(atoms[np.arange(_VIEWS) % len(atoms)], rig.sample_cameras(_VIEWS))
    views = normalise(views, np.ones(views.shape[:2]))[0]
    excess = _least_variance(poses[rows][:, chosen]) - _least_variance(views[:, chosen])
    return float(max(excess, 0.0) * xy.shape[1])


def _rigid_points(poses: FloatArray, confident: BoolArray) -> IntArray:
    """Choose the most rigid three points, and as many more as are often seen with them."""
    count, points = confident.shape
    seen = confident.astype(float)
    gaps = sum((axis[:, :, None] - axis[:, None]) ** 2 for axis in np.moveaxis(poses, 2, 0))
    pairs = seen[:, :, None] * seen[:, None]
    support, sums = (
        (table.reshape(count, points**2).T @ seen).reshape(points, points, points)
        for table in (pairs, pairs * gaps)
    )
    triples = np.array(list(combinations(range(points), 3)), int).reshape(-1, 3)
    counts = support[*triples.T]
    triples = triples[counts > counts.max(initial=0) / 4]
    if not len(triples):
        return np.empty(0, int)
    i, j, k = triples.T
    a, b, c = np.array([sums[j, k, i], sums[k, i, j], sums[i, j, k]]) / support[i, j, k]
    # The lesser eigenvalue of three centred points' scatter, from their mean square distances.
    least = a + b + c - np.sqrt(2 * ((a - b) ** 2 + (b - c) ** 2 + (c - a) ** 2))
    chosen = triples[least.argmin()].tolist()
    while len(chosen) < _MOST_POINTS:
        together = confident[confident[:, chosen].all(axis=1)].sum(axis=0)
        together[chosen] = 0
        if together.max() < _POSES_PER_POINT * (len(chosen) + 1):
            break
        chosen.append(together.argmax())
    return np.array(chosen)


def _least_variance(poses: FloatArray) -> float:
    """Return the variance along the two steadiest directions, by a median that wild errors miss.

    Directions found on half of the poses look too steady there, and too loose on the other half.
    """
    points = poses.shape[1]
    unshifted = np.linalg.eigh(np.eye(points) - 1 / points)[1][:, 1:]
    flat = (unshifted.T @ poses).reshape(len(poses), -1)
    halves, medians = (flat[::2], flat[1::2]), []
    for found_on in halves:
        steadiest = np.linalg.eigh(found_on.T @ found_on)[1][:, :2]
        medians += [np.median(np.square(half @ steadiest).sum(axis=1)) for half in halves]
    return float(np.prod(medians) ** 0.25) / _MEDIAN_CHI_SQUARE
