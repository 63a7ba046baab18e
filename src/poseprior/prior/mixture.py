"""The distribution of one body's true 2D poses: a mixture of Gaussians over shapes.

A shape is a pose less its place, size and roll in the image. Each component stands for its mirror
image too, so every pose teaches both sides of the body.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from poseprior.arrays import BoolArray, Float32Array, FloatArray, IntArray
from poseprior.kernels.lanes import WIDTH
from poseprior.kernels.posterior.layout import Components
from poseprior.poses import body_size
from poseprior.rowwise import RowWise

COMPONENT_STEP = WIDTH // 2
"""Components come in multiples of this, so that with their mirror images they fill the lanes."""

FOLDS = 4

_FREE = 0.1**2  # the variance of each point along shift, scale and roll, which is as good as flat
_LEVEL_ROLL, _LEAST_ROLL = 0.35, 0.05  # radians
REFLECTION = np.array([-1, 1], np.float32)


ComplexArray = NDArray[np.complex64]

_ROUNDS = 8


@dataclass(frozen=True, eq=False)
class Mixture(RowWise):
    """Gaussians over (x, y) of each point in turn, for an animal of body size 1.

    The leading axes of every array are (members, folds, components). *Members* are independent
    mixtures whose answers are averaged. Each *fold* has learnt from all poses but those that it
    judges, so no error can vouch for itself.

    Attributes:
        means: (..., 2 points).
        covariances: (..., 2 points, 2 points).
        weights: (...) each component's share of the poses.
        upright: (...) the share of those that are seen the usual way up.
        counts: (...) how many poses it has learnt from.
    """

    means: Float32Array
    covariances: Float32Array
    weights: Float32Array
    upright: Float32Array
    counts: Float32Array

    @property
    def level(self) -> bool:
        """Whether nearly all poses are upright. Roll then belongs to the shape: paws line up."""
        return bool((self.weights * self.upright).sum(axis=-1).mean() > 0.9)

    def components(self, mirror: IntArray) -> Components:
        """Lay the components and their mirror images out for the kernels."""
        size = self.means.shape[-1]
        free = similarities(self.means)
        shapes = without(free[..., : 3 if self.level else 4], self.covariances)
        spreads = np.einsum("...ii->...i", shapes).reshape(*shapes.shape[:-2], -1, 2).mean(axis=-1)
        roll = (_LEAST_ROLL / 3) ** 2 if self.level else _FREE  # points are a third from the centre
        variances = np.array([_FREE, _FREE, _FREE, roll], np.float32) * np.float32(size / 2)
        covariances = np.asarray(shapes + (free * variances) @ free.swapaxes(-1, -2), np.float32)
        covariances = np.concatenate([covariances, mirrored(covariances, mirror, axes=2)], axis=2)
        means = np.concatenate([self.means, mirrored(self.means, mirror)], axis=2)
        weights = np.stack([np.log(self.weights / 2), self.upright], axis=-1)
        rows, columns = np.tril_indices(size)
        return Components(
            to_lanes(means),
            to_lanes(np.concatenate([spreads, spreads[..., mirror]], axis=2)),
            to_lanes(np.concatenate([weights, weights], axis=2)),
            means,
            np.ascontiguousarray(covariances[..., rows, columns]),
            _LEVEL_ROLL * self.level,
        )


def to_lanes(values: FloatArray) -> Float32Array:
    """Turn (..., components, items) into (..., groups, items, lanes)."""
    grouped = values.reshape(*values.shape[:-2], -1, WIDTH, values.shape[-1])
    return np.ascontiguousarray(grouped.swapaxes(-1, -2), np.float32)


def mirrored(values: Float32Array, mirror: IntArray, axes: int = 1) -> Float32Array:
    """Reflect vectors (``axes`` = 1) or matrices (2) over flat poses, and exchange the sides."""
    order = (2 * mirror[:, None] + np.arange(2)).ravel()
    signs = np.tile(REFLECTION, len(mirror))
    values = values[..., order] * signs
    return values if axes == 1 else values[..., order, :] * signs[:, None]


def similarities(means: Float32Array) -> Float32Array:
    """Return (..., 2 points, 4): the unit directions that shift, scale and roll each mean."""
    points = means.reshape(*means.shape[:-1], -1, 2)
    points = points - points.mean(axis=-2, keepdims=True)
    right = np.broadcast_to(np.array([1, 0], np.float32), points.shape)
    moves = right, right[..., ::-1], points, points[..., ::-1] * REFLECTION
    directions = np.stack([move.reshape(means.shape) for move in moves], axis=-1)
    return np.asarray(directions / (np.linalg.norm(directions, axis=-2, keepdims=True) + 1e-9))


def without(directions: Float32Array, matrices: Float32Array) -> Float32Array:
    """Project symmetric ``matrices`` off orthonormal ``directions``."""
    along = matrices @ directions
    along -= np.float32(0.5) * directions @ (directions.swapaxes(-1, -2) @ along)
    removed = along @ directions.swapaxes(-1, -2)
    return np.asarray(matrices - removed - removed.swapaxes(-1, -2))


@dataclass(frozen=True, eq=False)
class Clusters:
    """Poses, each taken to the place, size, roll and side of its cluster's mean.

    Attributes:
        labels: (poses,) each pose's cluster.
        shapes: (poses, 2 points) the aligned poses; a cluster's mean has body size 1.
        flipped: (poses,) which were reflected.
        turns: (poses,) the complex factor that took each centred pose to its shape.
    """

    labels: IntArray
    shapes: Float32Array
    flipped: BoolArray
    turns: ComplexArray


def as_complex(xy: FloatArray) -> ComplexArray:
    """Turn (..., 2) into x + iy."""
    return np.ascontiguousarray(xy, np.float32).view(np.complex64)[..., 0]


def completed(xy: FloatArray, known: BoolArray) -> Float32Array:
    """Return (poses, points, 2) with each point that is not ``known`` from the mean shape."""
    points = as_complex(xy)
    weights = known / known.sum(axis=1, keepdims=True)
    centres = (weights * points).sum(axis=1, keepdims=True)
    fullest = known.sum(axis=1).argmax()
    mean = np.where(known[fullest], points[fullest], centres[fullest])
    for _ in range(5):
        part = mean - weights @ mean[:, None]
        power = (weights * np.abs(part) ** 2).sum(axis=1, keepdims=True) + 1e-9
        turns = (weights * (points - centres) * part.conj()).sum(axis=1, keepdims=True) / power
        filled = np.where(known, points, centres + turns * part)
        fresh = (turns.conj() * (filled - centres - turns * part)).sum(axis=0)
        mean = mean + fresh / ((known * np.abs(turns) ** 2).sum(axis=0) + 1e-3)
    return filled.astype(np.complex64)[..., None].view(np.float32)


def cluster(xy: FloatArray, mirror: IntArray, count: int, rng: np.random.Generator) -> Clusters:
    """Run k-means on (poses, points, 2), up to shift, scale, roll and reflection."""
    points = as_complex(xy - xy.mean(axis=1, keepdims=True))
    norms = np.linalg.norm(points, axis=1) + np.float32(1e-12)
    sides = np.stack([points, -points.conj()[:, mirror]], axis=1) / norms[:, None, None]
    rows = np.arange(len(xy))
    centres = sides[rng.choice(len(xy), count, replace=len(xy) < count), 0]
    for last in [False] * _ROUNDS + [True]:
        overlaps = (sides.reshape(2 * len(xy), -1) @ centres.conj().T).reshape(len(xy), -1)
        nearest = np.abs(overlaps).argmax(axis=1)
        flipped, labels = np.divmod(nearest, count)
        overlap = overlaps[rows, nearest] + np.float32(1e-6)
        aligned = sides[rows, flipped] / overlap[:, None]
        if not last:
            members = (labels == np.arange(count)[:, None]).astype(np.complex64)
            # Turning each centre the way that most of its poses lie makes "upright" mean that.
            usual = np.exp(1j * np.angle(members @ overlap)).astype(np.complex64)
            centres = members @ (aligned * np.abs(overlap)[:, None] ** 2) + centres / 1000
            centres *= (usual / np.linalg.norm(centres, axis=1))[:, None]
    sizes = body_size(centres[..., None].view(np.float32))[labels]
    turns = 1 / (overlap * norms * sizes)
    return Clusters(labels, (aligned / sizes[:, None]).view(np.float32), flipped > 0, turns)


def moments(
    values: Float32Array, labels: IntArray, count: int, pooled: float
) -> tuple[Float32Array, Float32Array]:
    """Return each cluster's mean and covariance, the latter with ``pooled`` poses of them all."""
    means = np.tile(values[0], (count, 1))
    scatters = np.zeros((count, values.shape[1], values.shape[1]), np.float32)
    for label in np.unique(labels):
        own = values[labels == label]
        means[label] = own.mean(axis=0)
        scatters[label] = (own - means[label]).T @ (own - means[label])
    sizes = np.bincount(labels, minlength=count).astype(np.float32)[:, None, None]
    return means, (scatters + pooled * scatters.sum(axis=0) / len(values)) / (sizes + pooled)


def first_mixture(clusterings: list[Clusters], count: int, pooled: float) -> Mixture:
    """Return a mixture of ``count`` components with one member for each clustering."""
    members = []
    for each in clusterings:
        sizes = np.bincount(each.labels, minlength=count) + 1e-3
        upright = np.bincount(each.labels, np.abs(np.angle(each.turns)) < 0.65, count)
        shares = sizes / sizes.sum(), np.clip(upright / sizes, 0.05, 0.95), 0 * sizes
        members.append((*moments(each.shapes, each.labels, count, pooled), *shares))
    arrays = (np.array(values, np.float32)[:, None] for values in zip(*members, strict=True))
    return Mixture(*(array.repeat(FOLDS, axis=1) for array in arrays))
