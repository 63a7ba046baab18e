"""A 3D track with no cameras, refined as it would look along each of its three axes.

A fault shows along at least two of them, and any two of them give all three coordinates.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from poseprior.arrays import BoolArray, FloatArray
from poseprior.poses import Poses, Reason, Refinement

_PLANES = ([0, 1], [0, 2], [1, 2])


def projections(poses: Poses, xyz: FloatArray) -> list[Poses]:
    """Return the three views of ``xyz`` (rows, keypoints, 3). With no scores, gaps stay gaps."""
    xyz = np.where(np.isfinite(xyz).all(axis=2, keepdims=True), xyz, np.nan)
    return [replace(poses, xy=xyz[..., plane], scores=None, labels=False) for plane in _PLANES]


def combined(xyz: FloatArray, views: Sequence[Refinement]) -> tuple[FloatArray, BoolArray]:
    """Average the views in the majority on whether each point is a fault; say which were."""
    faults = [view.repaired & (view.reasons > Reason.NOISE) for view in views]
    repaired = np.sum(faults, axis=0) > 1
    shifts, votes = np.zeros_like(xyz), np.zeros_like(xyz)
    for plane, view, fault in zip(_PLANES, views, faults, strict=True):
        counts = (fault == repaired)[..., None]
        shifts[..., plane] += counts * np.nan_to_num(view.xy - view.original.xy)
        votes[..., plane] += counts
    return xyz + shifts / votes, repaired
