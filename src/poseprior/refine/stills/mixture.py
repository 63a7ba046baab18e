"""The mixture over a body's shapes: where it starts, and how it adapts to a file (the M step)."""

from dataclasses import dataclass, fields, replace

import numpy as np

from poseprior.arrays import BoolArray, Float32Array, FloatArray, IntArray
from poseprior.kernels.posterior.layout import Statistics
from poseprior.kernels.runtime import in_parallel
from poseprior.prior.mixture import (
    COMPONENT_STEP,
    FOLDS,
    Mixture,
    cluster,
    completed,
    first_mixture,
    mirrored,
    similarities,
    without,
)
from poseprior.refine.stills.noise import Observations
from poseprior.rowwise import joined
from poseprior.schemes.body import Body

_DOUBTFUL = 1.0  # the doubt of a score about a third of a sure one
_MANY_POSES = 5000
_SETTLING_POSES = 6
_VIEWS_EACH = 3000


# How many poses the first mixture is worth, for each component's mean and covariance, and overall.
_MEAN_POSES, _COVARIANCE_POSES, _WEIGHT_POSES = 4, 25, 20
_POOLED = 0.45  # the share of a covariance's prior that all components' poses take over
_POOLED_POSES = 100
_DAMPING = 0.6  # of the noise's variance; a full scoring step overshoots
_BLEND_RIDGE = 0.05  # the ridge that holds the body's proportions to the first mixture's
_LEAST_VARIANCE = 0.002**2


@dataclass(frozen=True, eq=False)
class Start:
    """What is believed before any pose is seen.

    Attributes:
        slack: (points,) the variance of each point about the mixture, beyond its covariances.
    """

    mixture: Mixture
    slack: Float32Array


@dataclass(frozen=True)
class MixtureSize:
    """How large a mixture is."""

    members: int
    components: int

    @classmethod
    def of(cls, poses: int, points: int) -> "MixtureSize":
        """More poses support more components. Fewer need more members, and can afford them."""
        steps = int(np.clip(round(np.sqrt(poses / points) / 5.5), 1, 4))
        members = 1 if poses >= _MANY_POSES else 4 if points <= 24 else 2
        return cls(members, steps * COMPONENT_STEP)


def from_views(
    views: FloatArray,
    tied: BoolArray,
    body: Body,
    seen: Observations | None,
    size: MixtureSize,
    seed: int,
) -> Start:
    """Start from ``views`` (views, points, 2) of the ``tied`` points.

    Each other point is put among those as it is in the data.
    """
    # Given a few dozen poses, the means take up most of where this detector puts each point. The
    # rig also spans more kinds of animal, posture and camera than any one file does.
    unlearnt = _SETTLING_POSES / (_SETTLING_POSES + (len(seen.xy) if seen else 1))
    placement = np.where(body.known, body.placement, 0.03) * np.sqrt(0.08 + 0.92 * unlearnt)
    breadth = np.float32(0.7 + 0.6 * unlearnt)
    if seen and not tied.all():
        views = views.copy()
        views[:, ~tied], placement[~tied] = _placed(views[:, tied], tied, seen)
    rng = np.random.default_rng(seed)
    draws = [rng.permutation(len(views))[:_VIEWS_EACH] for _ in range(size.members)]
    clusterings = [cluster(views[draw], body.mirror, size.components, rng) for draw in draws]
    mixture = first_mixture(clusterings, size.components, pooled=3)
    mixture = replace(mixture, covariances=breadth * mixture.covariances)
    return Start(mixture, (placement**2).astype(np.float32))


def from_data(body: Body, seen: Observations, size: MixtureSize, seed: int) -> Start:
    """Start from the poses themselves, for a body that no 3D pose describes."""
    xy, rng = _completed(seen), np.random.default_rng(seed)
    count = int(np.clip(len(xy) // (2 * xy.shape[1]), 1, size.components))
    clusterings = [cluster(xy, body.mirror, count, rng) for _ in range(size.members)]
    mixture = first_mixture(clusterings, size.components, pooled=len(xy))
    # These covariances include the very errors that are to be found. Keeping only which points
    # move together, in any direction, leaves them little to hide behind.
    together = (mixture.covariances[..., ::2, ::2] + mixture.covariances[..., 1::2, 1::2]) / 4
    mixture = replace(mixture, covariances=np.kron(together, np.eye(2)).astype(np.float32))
    return Start(mixture, np.full(xy.shape[1], 0.005**2, np.float32))


def from_mixture(mixture: Mixture) -> Start:
    """Start from a mixture that has learnt from other poses, all its folds taken together."""
    arrays = (getattr(mixture, field.name).mean(axis=1, keepdims=True) for field in fields(mixture))
    merged = Mixture(*(array.repeat(FOLDS, axis=1) for array in arrays))
    return Start(merged, np.full(mixture.means.shape[-1] // 2, 0.003**2, np.float32))


def _completed(seen: Observations) -> Float32Array:
    """Return the poses with missing and doubtful points taken from the aligned mean shape."""
    sure = seen.seen & (seen.cues[..., 1] < _DOUBTFUL)
    return completed(seen.xy, np.where(sure.sum(axis=1, keepdims=True) >= 3, sure, seen.seen))


def _placed(
    views: FloatArray, tied: BoolArray, seen: Observations
) -> tuple[FloatArray, FloatArray]:
    """Write the other points as blends of the tied ones, and return them with their misses."""
    flat = _completed(seen).swapaxes(1, 2).reshape(-1, len(tied))
    flat = flat - flat[:, tied].mean(axis=1, keepdims=True)
    source, target = flat[:, tied], flat[:, ~tied]
    ridge = (0.05 + 1e-4 * len(flat)) * np.eye(tied.sum())
    blend = np.linalg.solve(source.T @ source + ridge, source.T @ target)
    misses = np.square(target - source @ blend).sum(axis=0)
    # With few poses the blend fits them all and says nothing, so the point may be anywhere.
    unknown = 0.3**2 * np.exp(-len(flat) / (2 * tied.sum()))
    return (blend.T + 1 / tied.sum()) @ views, np.sqrt(misses / len(flat) + unknown)


@dataclass(frozen=True)
class _Sums:
    """Sums over the poses that each fold learns from, about zero."""

    counts: Float32Array
    upright: Float32Array
    firsts: Float32Array
    seconds: Float32Array

    def scatter(self, means: Float32Array) -> Float32Array:
        cross = _outer(self.firsts - self.counts[..., None] / 2 * means, means)
        return np.asarray(self.seconds - cross - cross.swapaxes(-1, -2))


def m_step(
    start: Start, current: Mixture, statistics: Statistics, mirror: IntArray, variance: float
) -> Mixture:
    """Return the mixture that best explains ``statistics``, which were gathered under ``current``.

    ``variance`` is the detector's, on its better points.
    """
    free = similarities(current.means)[..., : 3 if current.level else 4]

    def update_members(members: slice) -> Mixture:
        counts, shifts, scatters, *by_pose = statistics
        own = Statistics(counts[members], shifts[members], scatters[members], *by_pose)
        sums = _own_sums(current.take(members), free[members], own, mirror, variance)
        return _posterior_mixture(_from_other_folds(sums), start.mixture.take(members), start.slack)

    return joined(in_parallel(update_members, len(current.means), 1))


def _posterior_mixture(sums: _Sums, first: Mixture, slack: Float32Array) -> Mixture:
    counts, total = sums.counts, sums.counts.sum(axis=-1, keepdims=True)
    reshaping = _reshaping(first, sums)
    means = (reshaping @ first.means[..., None])[..., 0]
    expected = reshaping @ first.covariances @ reshaping.swapaxes(-1, -2) + np.diag(slack.repeat(2))

    held = (_MEAN_POSES + first.counts)[..., None]
    means = (sums.firsts + held * means) / (counts[..., None] + held)
    scatters = sums.scatter(means)
    pooled = scatters.sum(axis=2, keepdims=True) - total[..., None, None] * expected
    held = _POOLED_POSES + first.counts.sum(axis=-1, keepdims=True)
    expected += (_POOLED / (total + held))[..., None, None] * pooled
    held = (_COVARIANCE_POSES + first.counts)[..., None, None]
    covariances = (held * expected + scatters) / (held + counts[..., None, None])
    least = _LEAST_VARIANCE * np.eye(means.shape[-1], dtype=np.float32)

    weights = counts + _WEIGHT_POSES * first.weights
    return Mixture(
        means=means,
        covariances=_positive_part(covariances) + least,
        weights=weights / weights.sum(axis=-1, keepdims=True),
        upright=np.clip((sums.upright + 4 * first.upright) / (counts + 4), 0.01, 0.99),
        counts=counts + first.counts,
    )


def _positive_part(matrices: Float32Array) -> Float32Array:
    """Drop any negative eigenvalues. There seldom are any, and Cholesky shows that far sooner."""
    try:
        factors = np.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(matrices)
        factors = vectors * np.sqrt(np.maximum(values, 0))[..., None, :]
    return np.asarray(factors @ factors.swapaxes(-1, -2))


def loosened(start: Start) -> Mixture:
    """Return the mixture with its slack added to each point's variance."""
    mixture = start.mixture
    return replace(mixture, covariances=mixture.covariances + np.diag(start.slack.repeat(2)))


def _own_sums(
    mixture: Mixture, free: Float32Array, statistics: Statistics, mirror: IntArray, variance: float
) -> _Sums:
    """Merge the mirror images' sums in, and stretch them from an EM step to a scoring step.

    Along a direction in which poses vary less than the noise, EM barely moves. Dividing by the
    share of the signal that the posterior passes makes up for that in a few rounds. ``free`` are
    the directions that move a pose without changing its shape.
    """
    count, size = mixture.means.shape[-2:]
    rows, columns = np.tril_indices(size)
    scatters = np.empty((*statistics.shifts.shape, size), np.float32)
    scatters[..., rows, columns] = scatters[..., columns, rows] = statistics.scatters
    tallies = statistics.counts[:, :, :count] + statistics.counts[:, :, count:]
    counts, upright = tallies[..., 0], tallies[..., 1]
    shifts = statistics.shifts[:, :, :count] + mirrored(statistics.shifts[:, :, count:], mirror)
    scatters = scatters[:, :, :count] + mirrored(scatters[:, :, count:], mirror, axes=2)

    covariances, identity = without(free, mixture.covariances), np.eye(size, dtype=np.float32)
    along = free @ free.swapaxes(-1, -2)
    damped = covariances + along + _DAMPING * variance * identity
    stretch = (identity + variance * np.linalg.inv(damped)) @ (identity - along)
    shifts = (stretch @ shifts[..., None])[..., 0]
    predicted = counts[..., None, None] * covariances
    scatters = predicted + stretch @ (scatters - predicted) @ stretch.swapaxes(-1, -2)
    cross = _outer(shifts + counts[..., None] / 2 * mixture.means, mixture.means)
    firsts = shifts + counts[..., None] * mixture.means
    return _Sums(counts, upright, firsts, scatters + cross + cross.swapaxes(-1, -2))


def _from_other_folds(sums: _Sums) -> _Sums:
    others = 1 - np.eye(sums.counts.shape[1], dtype=np.float32)
    values = (getattr(sums, field.name) for field in fields(sums))
    return _Sums(*((others @ v.reshape(*v.shape[:2], -1)).reshape(v.shape) for v in values))


def _reshaping(first: Mixture, sums: _Sums) -> Float32Array:
    """Return the map that rewrites each point as a blend of all, to match the file's means.

    A blend commutes with every camera, so longer legs or a point placed lower, once seen from one
    side, carry over to the views that the file hardly shows.
    """
    points = first.means.shape[-1] // 2
    weights = np.sqrt(sums.counts / (sums.counts + 8 + first.counts))[..., None]
    seen = sums.firsts / (sums.counts[..., None] + 1e-6)

    def by_point(poses: Float32Array) -> Float32Array:
        poses = (weights * poses).reshape(*poses.shape[:3], points, 2).swapaxes(2, 3)
        return np.asarray(poses.reshape(*poses.shape[:3], -1))

    source, change = by_point(first.means), by_point(seen - first.means)
    identity = np.eye(points, dtype=np.float32)
    gram = source @ source.swapaxes(-1, -2) + _BLEND_RIDGE * identity
    blend = identity + np.linalg.solve(gram, source @ change.swapaxes(-1, -2)).swapaxes(-1, -2)
    return np.kron(blend, np.eye(2, dtype=np.float32))[:, :, None]


def _outer(left: FloatArray, right: FloatArray) -> FloatArray:
    return left[..., :, None] * right[..., None, :]
