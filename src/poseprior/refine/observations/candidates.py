"""What every source of candidates needs of the poses: one video, claims and body sizes."""

import numpy as np

from poseprior.arrays import FloatArray, IntArray
from poseprior.errors import PosepriorError
from poseprior.poses import Poses, body_size
from poseprior.refine.rows import split
from poseprior.refine.settings import Settings
from poseprior.scores import FAINT, reaching, sure_score
from poseprior.wording import option

_MOST_POSES = 2000


def check_source(poses: Poses, name: str) -> None:
    """Refuse poses for which the option ``name`` could not find the same pictures elsewhere."""
    if poses.labels:
        raise PosepriorError(f"{option(name)} is for predictions, and these are people's labels")
    check_one_video(poses, option(name))


def check_one_video(poses: Poses, use: str) -> None:
    """Refuse poses whose frame numbers could mean several pictures, for the named ``use``."""
    if poses.frames is not None and poses.videos is not None and len(np.unique(poses.videos)) > 1:
        raise PosepriorError(
            f"{use} takes the poses of one video, and these are of several: "
            "give each video a file of its own"
        )


def claims_of(poses: Poses) -> FloatArray:
    """Return a detector's scores as ``Candidates.claims``."""
    present, sure = poses.present, sure_score(poses.xy, poses.scores)
    claims = present.astype(np.float32)
    if poses.scores is not None and sure:
        claims *= np.fmin(poses.scores / sure, 1).clip(0)
    return np.where(present.any(axis=0), claims, np.float32(np.nan))


def body_sizes(poses: Poses, settings: Settings) -> FloatArray:
    """Return (rows,) in pixels: a still's own size, and along a track the usual one."""
    sure = sure_score(poses.xy, poses.scores)

    def of_seen(rows: IntArray) -> FloatArray:
        part = poses.take(rows)
        seen = reaching(part.xy, part.scores, sure, FAINT)
        return body_size(np.where(seen[..., None], part.xy, np.nan))

    def usual(sizes: FloatArray) -> float:
        return float(np.median(sizes[sizes > 0])) if (sizes > 0).any() else np.nan

    stills, tracks = split(poses, settings)
    sizes = np.full(len(poses), np.nan)
    sizes[stills] = body_size(poses.xy[stills])
    for rows in tracks:
        sizes[rows] = usual(of_seen(rows[:: 1 + len(rows) // _MOST_POSES]))
    # A lone point has no size, so that of its travels stands in.
    travels = body_size(np.r_[poses.xy[:_MOST_POSES].reshape(-1, 2), [[np.nan, np.nan]]]) / 4
    fallback = next((size for size in (usual(sizes), travels) if size > 0), 1.0)
    return np.where(sizes > 0, sizes, fallback)
