"""A body's 3D poses as many cameras see them, and the depth that they give a 2D pose."""

import pickle
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, wraps
from math import ceil
from typing import TypeVar, cast

import numpy as np

from poseprior import rig
from poseprior.arrays import BoolArray, Float32Array, FloatArray
from poseprior.kernels.depth import depths
from poseprior.kernels.lanes import WIDTH
from poseprior.kernels.runtime import in_parallel
from poseprior.prior.mixture import cluster, mirrored, moments, to_lanes
from poseprior.prior.prior import FEWEST_KNOWN, REMEMBERED, BodyPrior
from poseprior.schemes.body import Body

_POSES, _VIEWS = 2000, 6000


_COMPONENTS = 2 * WIDTH  # with their mirror images
_MEMORY = 0.9  # in video, so that the choice of view does not flicker
_LEAD_IN = 64  # frames after which the memory has faded
_PIECE = 8192
_MOST_POINTS = 128  # work grows with their cube, so of more only some get a depth


Function = TypeVar("Function", bound=Callable[..., object])


def _remembered(function: Function) -> Function:
    """Keep the last few answers, which nobody may modify, by the values of their arguments.

    What the rig says of a body is the same for every clip, and most of the work on a short one.
    """
    answer = lru_cache(REMEMBERED)(lambda values: function(*pickle.loads(values)))
    return cast(Function, wraps(function)(lambda *values: answer(pickle.dumps(values))))


def sample_views(part: BodyPrior, species: str, seed: int) -> FloatArray | None:
    """Return (views, points, 3): right, down and depth, in perspective. NaN for unknown points.

    They are of the body's own 3D poses, or else the rig's. None if too few points are known.
    """
    return _views(part.body.anatomy, part.poses, part.covered, species, seed)


@_remembered
def _views(
    anatomy: FloatArray, poses: FloatArray | None, known: BoolArray, species: str, seed: int
) -> FloatArray | None:
    if known.sum() < FEWEST_KNOWN:
        return None
    if poses is None:
        poses = anatomy @ rig.sample_poses(_POSES, species, seed)
    rng = np.random.default_rng(seed)
    xyz = poses[np.resize(rng.permutation(len(poses)), _VIEWS)][:, known]
    cameras = rig.sample_cameras(_VIEWS, seed)
    distances = rng.uniform(2, 10, _VIEWS) * np.ptp(xyz[:100], axis=1).max(axis=1).mean()
    views = np.full((_VIEWS, len(known), 3), np.nan, np.float32)
    views[:, known, :2] = rig.project(xyz, cameras, distances)
    views[:, known, 2] = rig.to_camera(xyz, cameras)[..., 2]
    return views


@dataclass(frozen=True, eq=False)
class DepthModel:
    """Gaussians over a body's views, each with a regression of depth on shape, in lanes.

    Attributes:
        known: (points,) which points have a depth. The other arrays count only those.
        means: (groups, 2 points, lanes).
        whiteners: (groups, entries, lanes) the inverse of each covariance's Cholesky factor.
        constants: (groups, lanes) the rest of each log density.
        slopes: (groups, points, 2 points + 1, lanes), the last being the mean depth.
    """

    known: BoolArray
    means: Float32Array
    whiteners: Float32Array
    constants: Float32Array
    slopes: Float32Array

    @classmethod
    @_remembered
    def fit(
        cls, views: FloatArray | None, known: BoolArray, body: Body, seed: int
    ) -> "DepthModel | None":
        """Learn from ``sample_views`` at the ``known`` points; None if they are too few."""
        if views is None or known.sum() < FEWEST_KNOWN:
            return None
        pair = np.minimum(np.arange(len(known)), body.mirror)
        known = known & (np.cumsum(known)[pair] % ceil(known.sum() / _MOST_POINTS) == 0)
        body, views = body.only(known), views[:, known]
        count, points = _COMPONENTS // 2, len(body.names)
        groups = cluster(views[..., :2], body.mirror, count, np.random.default_rng(seed))
        depth = np.where(groups.flipped[:, None], views[:, body.mirror, 2], views[..., 2])
        depth = (depth - depth.mean(axis=1, keepdims=True)) * np.abs(groups.turns)[:, None]
        means, covariances = moments(np.c_[groups.shapes, depth], groups.labels, count, pooled=10)

        slack = np.where(body.known, body.placement, 0.03).astype(np.float32).repeat(2) ** 2
        flat = covariances[:, :-points, :-points] + np.diag(slack)
        slopes = np.linalg.solve(flat, covariances[:, :-points, -points:]).swapaxes(1, 2)
        slopes = np.concatenate([slopes, mirrored(slopes, body.mirror)[:, body.mirror]])
        offsets = np.concatenate([means[:, -points:], means[:, -points:][:, body.mirror]])
        means = np.concatenate([means[:, :-points], mirrored(means[:, :-points], body.mirror)])
        factors = np.linalg.cholesky(np.concatenate([flat, mirrored(flat, body.mirror, axes=2)]))
        # Shapes are compared at each mean's own scale, which stretches the density.
        constants = (2 * points - 4) * np.log(np.linalg.norm(means, axis=1))
        constants += np.log(np.tile(np.bincount(groups.labels, minlength=count), 2) + 1e-3)
        constants -= np.log(np.einsum("cii->ci", factors)).sum(axis=1)
        regression = np.concatenate([slopes, offsets[..., None]], axis=2)
        return cls(
            known,
            to_lanes(means),
            to_lanes(np.linalg.inv(factors)[:, *np.tril_indices(2 * points)]),
            constants.astype(np.float32).reshape(-1, WIDTH),
            to_lanes(regression.reshape(_COMPONENTS, -1)).reshape(-1, *regression.shape[1:], WIDTH),
        )

    def predict(self, xy: FloatArray, *, video: bool) -> Float32Array:
        """Return (poses, points): pixels behind each pose's centre; NaN where there is no point."""
        result = np.full(xy.shape[:2], np.nan, np.float32)

        def lift(rows: slice) -> None:
            lead = min(rows.start, _LEAD_IN * video)
            points = xy[rows.start - lead : rows.stop, self.known].astype(np.float32, order="C")
            seen = np.isfinite(points[..., 0]).astype(np.float32)
            points[np.isnan(points)] = 0
            points -= (seen / np.maximum(seen.sum(axis=1, keepdims=True), 1))[:, None] @ points
            points = (points * seen[..., None]).reshape(len(seen), -1)
            room = np.zeros((len(self.means), points.shape[1] + 3, WIDTH), np.float32)
            found = np.zeros(seen.shape, np.float32)
            model = self.means, self.whiteners, self.constants, self.slopes
            depths(points, seen, _MEMORY * video, *model, room, found)
            result[rows, self.known] = np.where(seen, found, np.nan)[lead:]

        in_parallel(lift, len(xy), _PIECE)
        return result
