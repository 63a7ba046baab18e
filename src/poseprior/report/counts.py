"""Counts over every pose of one animal: repairs by keypoint, and points that cross a cutoff."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from poseprior.arrays import FloatArray, IntArray
from poseprior.poses import Poses, Refinement
from poseprior.report.style import ALL_MARKS

SCALES = 10.0 ** np.arange(-3, 5)
"""What a file's scores may run up to. Pieces are counted before that is known, so all are tried."""

CUTOFFS = np.outer(SCALES, np.r_[1:100, 99.5, 99.9, 100] / 100).round(9)
"""(scales, cutoffs) the scores that a reader can choose as a cutoff."""


@dataclass(frozen=True, eq=False)
class Counts:
    """What happened to some poses. Counts add up with ``+``.

    Attributes:
        poses: Rows with at least one point.
        switched: Those that were given this track. Their points are not ``marked`` for that.
        shown: (keypoints,) in how many refined poses each point is.
        estimated: (keypoints,) in how many the method estimated it.
        marked: (keypoints, marks) in how many it has each of ``ALL_MARKS``.
        passing: (scales, cutoffs) input points that score at least each of ``CUTOFFS``.
        rising: (scales, cutoffs) points that do so only after refining.
        falling: (scales, cutoffs) points that do so only before.
    """

    poses: int
    switched: int
    shown: IntArray
    estimated: IntArray
    marked: IntArray
    passing: IntArray
    rising: IntArray
    falling: IntArray

    @classmethod
    def of(cls, refinement: Refinement, marks: IntArray) -> Self:
        """Count ``refinement``, whose points have these places in ``ALL_MARKS``, or -1."""
        present = refinement.poses.present
        before, after = comparable_scores(refinement.original), comparable_scores(refinement.poses)
        rose, fell = after > before, after < before
        marks = np.where(refinement.retracked, -1, marks)
        marked = [(marks == place).sum(axis=0) for place in range(len(ALL_MARKS))]
        return cls(
            poses=int(present.any(axis=1).sum()),
            switched=0 if refinement.switched is None else int(refinement.switched.sum()),
            shown=present.sum(axis=0),
            estimated=np.isfinite(refinement.confidence).sum(axis=0),
            marked=np.stack(marked, axis=1),
            passing=_passing(before),
            rising=_passing(after[rose]) - _passing(before[rose]),
            falling=_passing(before[fell]) - _passing(after[fell]),
        )

    def __add__(self, other: Self) -> Self:
        names = [item.name for item in fields(self)]
        return type(self)(**{name: getattr(self, name) + getattr(other, name) for name in names})


def comparable_scores(poses: Poses) -> FloatArray:
    """Return (rows, keypoints) scores: a missing point fails any cutoff, an unscored one passes.

    They are float32, as in a side file, where 0.7 is a little under the float64 0.7.
    """
    scores = np.full(poses.xy.shape[:2], np.inf, np.float32)
    if poses.scores is not None:
        np.fmin(scores, poses.scores, out=scores)
    scores[~poses.present] = -np.inf
    return scores


def _passing(scores: FloatArray) -> IntArray:
    failing = np.searchsorted(np.sort(scores, axis=None), CUTOFFS.astype(np.float32))
    return np.asarray(scores.size - failing)
