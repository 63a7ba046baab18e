"""What all formats share: their contract, limits, and the spellings of a missing point."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from poseprior.arrays import BoolArray, FloatArray, IntArray
from poseprior.errors import PosepriorError
from poseprior.poses import Poses
from poseprior.rowwise import joined

MAX_KEYPOINTS = 500
"""Of one animal. Refining more takes minutes and gigabytes."""

MAX_COLUMNS = 100_000
MAX_POINTS = 1_000_000_000
"""In one file: over 600 hours of a 15-point animal at 30 frames a second."""


class FormatError(Exception):
    """A fault in a file. The public functions put the file's name before the message."""


class NotPosesError(FormatError):
    """The file is sound, but holds something other than poses."""


class Document(ABC):
    """A file of poses whose structure has been understood.

    Attributes:
        streams: Whether ``read`` works in bounded memory and gives rows in order of time.
    """

    streams = False

    @abstractmethod
    def read(self) -> Iterator[Poses]:
        """Yield the file's poses in at least one block."""

    @abstractmethod
    def write(self, refined: "RefinedRows", target: Path) -> None:
        """Write the file to ``target``, with the ``refined`` rows in place of its own."""

    def context(self) -> dict[str, Any]:
        """Return, for the side file, what a copy that lies elsewhere needs in order to be read."""
        return {}


def check_size(poses: int, keypoints: int) -> None:
    """Refuse more than can be refined, before memory is claimed."""
    if keypoints > MAX_KEYPOINTS:
        raise FormatError(
            f"expected at most {MAX_KEYPOINTS:,} keypoints, found {keypoints:,}: "
            "give each animal or view a file of its own"
        )
    if poses * keypoints > MAX_POINTS:
        raise FormatError(
            f"expected at most {MAX_POINTS:,} points, found {poses:,} poses of {keypoints:,}: "
            "split the file"
        )


def three_dimensional(evidence: str) -> FormatError:
    """Return the refusal of a file of 3D poses."""
    return FormatError(
        f"expected 2D poses, found 3D ones ({evidence}): "
        "give each camera's 2D predictions. Only Anipose's and DeepLabCut's 3D tables "
        "can be refined, with poseprior refine FILE"
    )


def points(values: FloatArray, *, scored: bool) -> Poses:
    """Return the poses in ``values`` (rows, keypoints, x y and perhaps more), NaN where missing.

    Files spell missing as NaN, as (-1, -1), or as (0, 0) without a positive score.
    """
    xy = np.empty((*values.shape[:-1], 2))
    x, y = xy.reshape(-1, 2).T
    xy[..., 0], xy[..., 1] = values[..., 0], values[..., 1]
    scores = values[..., 2].astype(np.float64, order="C") if scored else None
    # Only the few points that could be missing are looked at closely.
    [odd] = np.nonzero((x == y) | ~(np.isfinite(x) & np.isfinite(y)))
    origin = (x[odd] == 0) & (scores is None or ~(scores.take(odd) > 0))
    missing = odd[(x[odd] != y[odd]) | np.isinf(x[odd]) | origin | (x[odd] == -1)]
    x[missing] = y[missing] = np.nan
    return Poses(xy, scores)


def could_be_scores(values: FloatArray) -> bool:
    """Say whether points' third values could be scores: about 0 to 1, or percentages."""
    known = values[np.isfinite(values) & (values != -1)]
    if not len(known):
        return True
    low, high, top = np.quantile(known, [0.2, 0.9, 0.99])
    return bool(low > -0.01 * top - 1e-9 and (top <= 10 or (high >= 70 and top <= 101)))


def unscored(poses: Poses) -> BoolArray:
    """Return which poses have points but no scores, as SLEAP exports people's labels."""
    found = np.ones(len(poses), bool) if poses.scores is None else np.isnan(poses.scores[:, 0])
    some = poses.take(found)
    blank = True if some.scores is None else np.isnan(some.scores).all(axis=1)
    found[found] = some.present.any(axis=1) & blank
    return found


def with_labels(poses: Poses, labelled: BoolArray) -> Poses:
    """Lock the ``labelled`` poses, which people placed, and take their points as sure."""
    if poses.scores is not None and labelled.any():
        poses = replace(poses, scores=np.where(labelled[:, None], 1.0, poses.scores))
    return replace(poses, locked=labelled)


def differs(old: FloatArray, new: FloatArray) -> BoolArray:
    """Return where the values differ; NaN equals NaN."""
    return np.asarray((old != new) & ((old == old) | (new == new)))


class RefinedRows:
    """Hands out the rows of consecutive pieces in blocks of whatever size a writer reads."""

    def __init__(self, pieces: Iterable[Poses], name: str) -> None:
        self._pieces: Iterator[Poses] = (
            Poses(p.xy, p.scores, locked=~p.unlocked, origins=p.origins, id_rows=p.id_rows)
            for p in pieces
        )
        self._rest: Poses | None = None
        self._name = name

    def moves(self) -> tuple[IntArray, IntArray] | None:
        """Return for every row which row its pose was in, and one that has its track's id.

        None means that no track changed. This reads all the pieces, and comes before ``patched``.
        """
        pieces = list(self._pieces)
        self._pieces = iter(pieces)
        if not pieces or pieces[0].id_rows is None:
            return None
        rows = joined([replace(piece, xy=piece.xy[:, :0], scores=None) for piece in pieces])
        assert rows.id_rows is not None
        return np.arange(len(rows)) + (0 if rows.origins is None else rows.origins), rows.id_rows

    def patched(self, values: FloatArray, before: Poses, gone: float = np.nan) -> FloatArray:
        """Return ``values``, from which ``before`` was read, updated with the next rows.

        Whatever did not change keeps its value, so a missing point keeps its spelling. Locked
        rows never change, and a gap is filled only where a score can mark it. A point that has
        been removed is spelt ``gone``. Poses that changed slots take all their values along.
        """
        patched = values.astype(np.float64)
        if not len(before):
            return patched
        after = self._take(len(before))
        if after.xy.shape != before.xy.shape:
            raise self._mismatch(f"poses of shape {after.xy.shape[1:]}, not {before.xy.shape[1:]}")
        if after.origins is not None:
            origins = np.arange(len(after)) + after.origins
            patched, before = patched[origins], before.take(origins)
        free = (before.unlocked & after.unlocked)[:, None]
        was, now = before.present, after.present
        # Comparing in the precision of the new values leaves float32 copies unchanged.
        shifted = before.xy.astype(after.xy.dtype, copy=False) != after.xy
        moved = (shifted[..., 0] | shifted[..., 1]) & now & free
        if before.scores is None or after.scores is None:
            moved &= was
        else:
            old = before.scores.astype(after.scores.dtype, copy=False)
            np.copyto(patched[..., 2], after.scores, where=differs(old, after.scores) & now & free)
        for axis in (0, 1):
            np.copyto(patched[..., axis], after.xy[..., axis], where=moved)
        patched[was & ~now & free] = gone
        return patched

    def finish(self) -> None:
        """Check that every row has been used."""
        if self._rest or any(len(piece) for piece in self._pieces):
            raise self._mismatch("more poses than it holds")

    def _take(self, rows: int) -> Poses:
        parts = []
        while rows:
            piece = self._rest or next(self._pieces, None)
            if piece is None:
                raise self._mismatch("fewer poses than it holds")
            parts.append(piece.take(slice(rows)))
            self._rest = piece.take(slice(rows, None))
            rows -= len(parts[-1])
        return joined(parts)

    def _mismatch(self, found: str) -> PosepriorError:
        return PosepriorError(
            f"{self._name}: expected the poses that were loaded from it, found {found}: "
            "keep every row and keypoint, and do not change the file before saving"
        )
