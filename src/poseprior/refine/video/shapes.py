"""What the body looks like: a mixture of factor analysers over its shapes.

Each file has its own mixture, learnt from its confident points and from the *examples* that look
most like them: the rig's views, and the poses of other files. Poses are (poses, points, 2).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from poseprior.arrays import BoolArray, Float32Array, FloatArray, IntArray
from poseprior.kernels import factors
from poseprior.kernels.lanes import WIDTH
from poseprior.prior.mixture import (
    REFLECTION,
    ComplexArray,
    as_complex,
    cluster,
    completed,
    mirrored,
    moments,
    similarities,
    without,
)
from poseprior.refine.video.motion import LEAST_VARIANCE, Belief
from poseprior.refine.video.track import Track, across, padded

UNKNOWN = np.float32(1)
"""The variance of a point of which nothing is known."""

MEMORY = 4
"""Frames for which an odd shape is one piece of evidence."""

_POSES_EACH = 60  # that a component needs
_POOLED = 10  # poses' worth of the covariance of all, in each component's
_VAGUE = 0.1**2  # the variance of a point before any pose is seen; it counts as one pose
_FREE = 0.3**2  # the variance of a point along shift, scale and roll, which is as good as flat
_QUERIES = 20  # poses for which examples are sought
_RANKS = np.array([0, 0.02, 0.1])  # of likeness; the very nearest may be the file's own poses
_BLEND_RIDGE = 0.5
_NO_JOINTS = np.empty((0, 3), np.intp)


@dataclass(frozen=True, eq=False)
class Shapes:
    """The mixture, laid out for ``kernels.factors``."""

    means: Float32Array
    loadings: Float32Array
    spreads: Float32Array
    log_weights: Float32Array

    def predict(self, belief: Belief) -> Belief:
        """Return where the rest of each pose puts each point."""
        found = np.empty((len(belief.variance), len(self.means), 3), np.float32)
        centres = self._condition(belief, _NO_JOINTS, found, np.empty((0, 0), np.float32))
        mean = padded(found[..., :2].transpose(2, 0, 1) + centres)
        return Belief(mean, padded(found[..., 2]) + LEAST_VARIANCE)

    def swap_odds(self, belief: Belief, joints: IntArray) -> Float32Array:
        """Return (frames, joints): the log likelihood ratio for being crossed up to each joint."""
        odds = np.empty((len(belief.variance), len(joints)), np.float32)
        if len(joints):
            self._condition(belief, joints, np.empty((0, 0, 3), np.float32), odds)
        return odds

    def _condition(self, belief: Belief, joints: IntArray, *answers: Float32Array) -> Float32Array:
        """Run the kernel on the centred poses, and return their centres."""
        count = len(self.means)
        noise = np.minimum(belief.variance[:, :count], UNKNOWN, order="C")
        xy, known = belief.xy[..., :count], noise < UNKNOWN
        weights = (known + np.float32(1e-9)) / (noise + _VAGUE)
        centres = np.divide(across(xy * weights), across(weights))
        poses = np.stack(list((xy - centres) * known), axis=2, dtype=np.float32)
        model = self.means, self.loadings, self.spreads, self.log_weights
        factors.predict_points(poses, noise, *model, joints, *answers)
        return np.asarray(centres)


def fit_shapes(
    poses: Float32Array,
    known: BoolArray,
    examples: Sequence[Float32Array],
    mirror: IntArray,
    seed: int,
) -> Shapes:
    """Fit to the ``known`` points of ``poses``, and to examples."""
    queries = _spaced(len(poses), _QUERIES)
    for pool in filter(len, examples):
        both = np.concatenate([pool, pool[:, mirror] * REFLECTION])
        likeness = _likeness(poses[queries], known[queries], both)
        ranks = (_RANKS * len(both)).astype(int)
        nearest = both[np.unique(np.argpartition(-likeness, ranks, axis=1)[:, ranks])]
        poses = np.concatenate([poses, nearest])
        known = np.concatenate([known, np.ones(nearest.shape[:2], bool)])
    return _factor_analysers(imputed(poses, known), mirror, seed)


def imputed(poses: Float32Array, known: BoolArray) -> Float32Array:
    """Take each point that is not ``known`` from the most similar pose that has it."""
    rows = np.flatnonzero(~known.all(axis=1))
    donors = completed(poses, known)
    points, weights = as_complex(donors), _shares(known[rows])
    likeness, result = _likeness(poses[rows], known[rows], donors), points.copy()
    for point in np.flatnonzero(known.any(axis=0) & ~known.all(axis=0)):
        lacking = ~known[rows, point]
        nearest = points[(likeness[lacking] * known[:, point]).argmax(axis=1)]
        laid = _laid_over(nearest, points[rows[lacking]], weights[lacking])
        result[rows[lacking], point] = laid[:, point]
    return result[..., None].view(np.float32)


def adapted_views(views: FloatArray, poses: Float32Array, known: BoolArray) -> Float32Array:
    """Give the rig's ``views``, with NaN for points that it lacks, this animal's proportions.

    Each point is regressed on the points of the views most like the poses. Such a blend commutes
    with any camera, so it carries over to the views that the poses do not show.
    """
    tied = np.isfinite(views[0, :, 0])
    source = (views[:, tied] - views[:, tied].mean(axis=1, keepdims=True)).astype(np.float32)
    source /= np.linalg.norm(source, axis=(1, 2), keepdims=True)
    rows = np.flatnonzero(known[:, tied].sum(axis=1) > 2)
    poses, known = poses[rows], known[rows]
    likeness = _likeness(poses[:, tied], known[:, tied], source)
    nearest = as_complex(source)[likeness.argmax(axis=1)]
    blend = np.eye(len(tied))[tied]
    targets = _laid_over(as_complex(poses), nearest @ blend, _shares(known & tied))
    misses = np.where(known, targets - nearest @ blend, 0)
    scatter = (nearest.conj().T @ nearest).real + _BLEND_RIDGE * np.eye(tied.sum())
    blend += np.linalg.solve(scatter, (nearest.conj().T @ misses).real) / (known.mean(0) + 0.01)
    return np.asarray(blend.T @ source, np.float32)


def _shares(known: BoolArray) -> Float32Array:
    return np.asarray(known / known.sum(axis=1, keepdims=True, dtype=np.float32))


def _laid_over(points: ComplexArray, targets: ComplexArray, weights: Float32Array) -> ComplexArray:
    """Shift, scale and roll each pose of ``points`` onto its target, by weighted least squares."""
    points = points - (weights * points).sum(axis=1, keepdims=True)
    own = weights * points.conj()
    turns = (own * targets).sum(axis=1) / ((own * points).sum(axis=1) + np.float32(1e-12))
    return np.asarray(turns[:, None] * points + (weights * targets).sum(axis=1, keepdims=True))


def _spaced(count: int, most: int) -> IntArray:
    return np.linspace(0, count, min(count, most), endpoint=False).astype(int)


def confident_poses(track: Track, known: BoolArray, most: int) -> tuple[Float32Array, BoolArray]:
    """Return evenly spaced poses that have a shape, and which of their points are ``known``."""
    poses, known = track.xy[..., : track.count].transpose(1, 2, 0), known[:, : track.count]
    rows = np.flatnonzero(known.sum(axis=1) > 2)
    rows = rows[_spaced(len(rows), most)]
    first = poses[rows, known[rows].argmax(axis=1), None]
    poses = np.where(known[rows, :, None], poses[rows] - first, np.float32(0))
    shaped = poses.any(axis=(1, 2))
    return poses[shaped], known[rows[shaped]]


def _likeness(poses: Float32Array, known: BoolArray, examples: Float32Array) -> Float32Array:
    """Return (poses, examples): in proportion to the correlation of their ``known`` points."""
    weights = _shares(known)
    points, others = as_complex(poses), as_complex(examples).T
    points = weights * (points - (weights * points).sum(axis=1, keepdims=True))
    spreads = weights @ np.square(np.abs(others)) - np.square(np.abs(weights @ others))
    return np.asarray(np.abs(points @ others.conj()) / np.sqrt(np.maximum(spreads, 1e-12)))


def _factor_analysers(poses: Float32Array, mirror: IntArray, seed: int) -> Shapes:
    """Group complete poses by shape, and give each group and its mirror image a component."""
    count, points = int(np.clip(len(poses) // _POSES_EACH, 1, WIDTH // 2)), len(mirror)
    groups = cluster(poses, mirror, count, np.random.default_rng(seed))
    shapes, sizes = groups.shapes.clip(-3, 3), np.bincount(groups.labels, minlength=count)
    means, covariances = moments(shapes, groups.labels, count, _POOLED)
    covariances += np.float32(_VAGUE / len(poses)) * np.eye(2 * points, dtype=np.float32)
    free = similarities(means)
    covariances = without(free, covariances)
    variances = np.einsum("cii->ci", covariances) + np.float32(LEAST_VARIANCE)

    # Factors of the correlations: a point that only moves by itself does not get one.
    scale = np.sqrt(variances.reshape(count, -1, 2).mean(axis=2).repeat(2, axis=1))[..., None]
    rank = min(factors.FACTORS - 4, 2 * points - 6)
    loadings = np.zeros((count, 2 * points, factors.FACTORS), np.float32)
    correlations = covariances / scale / scale.swapaxes(1, 2)
    offsets = shapes - means[groups.labels]
    loadings[..., 4 : 4 + rank] = scale * _principal_factors(correlations, offsets, rank)
    own = np.maximum(variances - np.square(loadings).sum(axis=2), variances / 10)
    loadings[..., :4] = free * np.sqrt(np.float32(_FREE * points))
    spreads = np.stack([own, variances], axis=1).reshape(count, 2, points, 2).mean(axis=3)

    lanes = np.resize(np.arange(2 * count), WIDTH)

    def with_mirrors(values: Float32Array, reflected: Float32Array) -> Float32Array:
        both = np.concatenate([values, reflected])[lanes]
        return np.ascontiguousarray(np.moveaxis(both, 0, -1), np.float32)

    loadings, shares = (
        loadings.swapaxes(1, 2),
        np.tile(sizes + 1, 2)[lanes] / np.bincount(lanes)[lanes],
    )
    by_point = with_mirrors(loadings, mirrored(loadings, mirror)).reshape(-1, points, 2, WIDTH)
    return Shapes(
        with_mirrors(means, mirrored(means, mirror)).reshape(points, 2, WIDTH),
        by_point.swapaxes(0, 1).copy(),
        with_mirrors(spreads.swapaxes(1, 2), spreads[..., mirror].swapaxes(1, 2)),
        np.log(shares / shares.sum()).astype(np.float32)[None],
    )


def _principal_factors(matrices: Float32Array, samples: Float32Array, rank: int) -> Float32Array:
    """Return probabilistic PCA's loadings, by subspace iteration from some of the ``samples``."""
    size = matrices.shape[1]
    basis = samples[np.resize(_spaced(len(samples), 2 * rank), min(2 * rank, size))].T
    for _ in range(4):
        basis = np.linalg.qr(matrices @ basis)[0]
    values, vectors = np.linalg.eigh(basis.swapaxes(1, 2) @ matrices @ basis)
    values, vectors = values[:, ::-1][:, :rank], (basis @ vectors)[..., ::-1][..., :rank]
    rest = (np.einsum("cii->c", matrices) - values.sum(axis=1)) / (size - rank - 4)
    return np.asarray(vectors * np.sqrt(np.maximum(values - rest[:, None], 0))[:, None])
