"""The same poses in the rows of a new file."""

from collections import defaultdict, deque
from dataclasses import replace

import numpy as np

from poseprior.poses import Poses, Refinement
from poseprior.refine.outcome import untouched

_PER_POINT = ("covariance", "confidence", "reasons", "depth", "repaired")


def in_rows_of(written: Poses, refinement: Refinement) -> Refinement:
    """Return ``refinement`` in the rows of the new file that was made from it.

    A table sorts poses by frame and animal, and has empty rows where an animal is away.
    """
    places = defaultdict[bytes, deque[int]](deque)
    for row, key in enumerate(_keys(refinement.poses)):
        places[key].append(row)
    found = np.array([places[key].popleft() if places[key] else -1 for key in _keys(written)])
    given, result = refinement.take(found[found >= 0]), untouched(written)
    for name in (*_PER_POINT, "plausibility", "skipped"):
        getattr(result, name)[found >= 0] = getattr(given, name)
    before = untouched(written).poses
    before.xy[found >= 0] = given.original.xy
    if before.scores is not None and given.original.scores is not None:
        before.scores[found >= 0] = given.original.scores
    return replace(
        result, original=before, checks=given.checks, notes=given.notes, settings=given.settings
    )


def _keys(poses: Poses) -> list[bytes]:
    """Tell poses apart by their coordinates, however the file spells a missing point."""
    xy = np.where(poses.present[..., None], poses.xy, 0).astype(np.float32)
    return [pose.tobytes() for pose in xy]
