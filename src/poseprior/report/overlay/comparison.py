"""What an overlay draws: poses, their earlier positions, and why they differ."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from poseprior import io
from poseprior.arrays import FloatArray, IntArray
from poseprior.errors import PosepriorError, concerning
from poseprior.io import sidefile
from poseprior.io.output import current_record
from poseprior.poses import REPAIR_DISTANCE, Poses, Reason, Refinement
from poseprior.report.style import ALL_MARKS, MARKS, Mark
from poseprior.report.survey import body_sizes, is_video, point_marks, pose_by_pose, skeleton_of
from poseprior.schemes import Skeleton
from poseprior.wording import option

MOVED = Mark("moved", MARKS[Reason.NOISE].colour, "it moved, for a reason that is not on record")


@dataclass(frozen=True, eq=False)
class Comparison:
    """Poses, with what is known of how they changed.

    Attributes:
        after: The poses.
        before: The same rows earlier, if known.
        skeleton: Their anatomy.
        video: Whether rows are frames.
        kinds: The kinds of repair that can be told apart.
        marks: (rows, keypoints) each repair's place in ``kinds``; -1 for no repair.
        notes: Sentences for the user.
    """

    after: Poses
    before: Poses | None
    skeleton: Skeleton
    video: bool
    kinds: tuple[Mark, ...]
    marks: IntArray
    notes: tuple[str, ...] = ()


def load(path: Path, before: Path | None, scheme: str | None) -> Comparison:
    """Read ``path``, and compare it with ``before`` or else with what its side file records."""
    refinement = sidefile.read(path) if current_record(path) else None
    after = io.load(path) if refinement is None else refinement.poses
    if not len(after):
        raise PosepriorError(f"{path}: expected poses to draw, found none")
    settings = {} if refinement is None else refinement.settings
    with concerning(path):
        skeleton = skeleton_of(after, {"scheme": scheme} if scheme else settings)
    unmarked = np.full(after.xy.shape[:2], -1, np.int8)
    plain = Comparison(after, None, skeleton, is_video(after, settings), (), unmarked)
    earlier = None if before is None else _same_rows(io.load(before), after, before, path)
    if refinement is not None and (earlier is None or _same(earlier.xy, refinement.original.xy)):
        return _from_record(plain, pose_by_pose(refinement))
    if earlier is not None:
        return _from_distances(plain, earlier)
    note = (
        f"{path.name} has no side file that matches it: to draw earlier poses too, "
        f"give {option('before')}."
    )
    return replace(plain, notes=(note,))


def _from_record(plain: Comparison, refinement: Refinement) -> Comparison:
    marks = point_marks(refinement)
    return replace(plain, before=refinement.original, kinds=ALL_MARKS, marks=marks)


def _from_distances(plain: Comparison, before: Poses) -> Comparison:
    distances = np.linalg.norm(plain.after.xy - before.xy, axis=-1)
    moved = distances > REPAIR_DISTANCE * body_sizes(before.xy, plain.skeleton)
    marks = np.select([moved, plain.after.present & ~before.present], [0, 1], -1)
    note = "No side file gives the reasons for these changes, so they are marked moved or filled."
    kinds = (MOVED, MARKS[Reason.FILLED])
    return replace(plain, before=before, kinds=kinds, marks=marks, notes=(note,))


def _same(xy: FloatArray, other: FloatArray) -> bool:
    return np.allclose(xy, other, rtol=1e-4, atol=0.1, equal_nan=True)


def _same_rows(before: Poses, after: Poses, path: Path, other: Path) -> Poses:
    """Return ``before`` with its keypoints in the order of ``after``, if the rows are the same."""
    if before.xy.shape != after.xy.shape:
        expected, found = (
            f"{len(p):,} poses of {p.xy.shape[1]} keypoints" for p in (after, before)
        )
        raise PosepriorError(f"{path}: expected {expected}, as in {other}, found {found}")
    for index in ("frames", "tracks", "images"):
        ours, theirs = getattr(before, index), getattr(after, index)
        if ours is not None and theirs is not None and not np.array_equal(ours, theirs):
            raise PosepriorError(f"{path}: expected the same {index} as in {other}, found others")
    if before.names is None or after.names is None or before.names == after.names:
        return before
    if missing := [name for name in after.names if name not in before.names]:
        raise PosepriorError(f"{path}: expected the keypoints of {other}, found no {missing[0]}")
    order = [before.names.index(name) for name in after.names]
    scores = None if before.scores is None else before.scores[:, order]
    return replace(before, xy=before.xy[:, order], scores=scores, names=after.names)
