"""The data that every part of poseprior exchanges: poses, and what refining did to them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from poseprior.arrays import BoolArray, FloatArray, IntArray
from poseprior.rowwise import RowWise

REPAIR_DISTANCE = 0.02
"""A point moved further than this share of body size counts as repaired."""

HIT_DISTANCE = 0.05
"""A point within this share of body size of the truth is correct."""

GOOD_TRUST = 0.75
"""From this trust on, a self-check counts as passed."""


def body_size(xy: FloatArray) -> FloatArray:
    """Return the longer side of each pose in ``xy`` (..., keypoints, 2); NaN with no points."""
    by_point = xy.transpose(-2, -1, *range(xy.ndim - 2)).copy()  # NumPy is slow along a short axis
    return np.asarray((np.fmax.reduce(by_point) - np.fmin.reduce(by_point)).max(axis=0))


@dataclass(frozen=True, eq=False)
class Candidates(RowWise):
    """Where several sources, such as detectors and pictures, put each point.

    Attributes:
        xy: (rows, keypoints, candidates, 2) pixels, NaN where a source has nothing to say.
        claims: (rows, keypoints, candidates) each one's score, as a share of a sure one. It is 0
            where its source looked and found nothing, and NaN where it did not look.
        chances: (rows, keypoints, candidates) that it is right, were its source the only one.
        variances: (rows, keypoints, candidates) of its error if so, in body sizes squared.
        in_view: (rows, keypoints) how plainly a picture shows the point, from 0 to 1, or NaN.
        sizes: (rows,) body sizes in pixels.
        sources: Whose each candidate is. At most one of a source's candidates is right.
        own: Whether the first is the poses' own detection. If not, those are the consensus.
    """

    xy: FloatArray
    claims: FloatArray
    chances: FloatArray
    variances: FloatArray
    in_view: FloatArray
    sizes: FloatArray
    sources: tuple[int, ...]
    own: bool

    def at(self, cells: tuple[slice | IntArray, ...]) -> "Candidates":
        """Return those in some rows and columns."""
        by_point = ("xy", "claims", "chances", "variances", "in_view")
        chosen = {name: getattr(self, name)[cells] for name in by_point}
        return replace(self, **chosen, sizes=self.sizes[cells[0]].ravel())


@dataclass(frozen=True, eq=False)
class Poses(RowWise):
    """2D poses, one row for each animal in each frame or image.

    Attributes:
        xy: (rows, keypoints, 2) pixels, NaN where a point is missing.
        scores: (rows, keypoints) as the detector gave them, or None where the format has none.
        names: The keypoints' names, or None where the file has none.
        frames: (rows,) frame numbers, or None for stills.
        tracks: (rows,) which animal each row follows, -1 for no identity. None means one animal.
        track_names: The name of each track number.
        pools: (rows,) poses with different numbers cannot be of one animal: they are from another
            video, or have no columns for the same keypoints. None means that all can.
        videos: (rows,) which of the file's videos each is from, counting from 0. None means one.
        slots: Whether each track has a fixed place in every frame, rather than an id on its poses.
        origins: (rows,) where poses were moved between slots, how many rows further on each was.
        id_rows: (rows,) where tracks were corrected, a row of ``source`` that has each one's id.
        linked: (rows,) the tracks to learn from, once they are known to differ from ``tracks``.
        images: (rows,) the id or file name of each row's image, for stills.
        boxes: (rows, 4) left, top, width and height, NaN where unknown.
        locked: (rows,) poses that must not change, such as people's labels among predictions.
        labels: Whether this is a file of labels, in which unlabelled points stay unlabelled.
        scheme: The built-in scheme that the format implies, if any.
        source: The file that these poses came from, which ``save`` patches.
        candidates: Other observations of the points, for the refiners to choose among.
    """

    xy: FloatArray
    scores: FloatArray | None = None
    names: tuple[str, ...] | None = None
    frames: IntArray | None = None
    tracks: IntArray | None = None
    track_names: tuple[str, ...] = ()
    images: NDArray[Any] | None = None
    boxes: FloatArray | None = None
    locked: BoolArray | None = None
    labels: bool = False
    scheme: str | None = None
    source: Path | None = None
    pools: IntArray | None = None
    slots: bool = False
    origins: IntArray | None = None
    id_rows: IntArray | None = None
    linked: IntArray | None = None
    videos: IntArray | None = None
    candidates: Candidates | None = None

    def __len__(self) -> int:
        return len(self.xy)

    @property
    def present(self) -> BoolArray:
        """(rows, keypoints): which points have coordinates."""
        return np.asarray(np.isfinite(self.xy[..., 0]) & np.isfinite(self.xy[..., 1]))

    @property
    def unlocked(self) -> BoolArray:
        """(rows,): which poses may change."""
        return np.ones(len(self), bool) if self.locked is None else ~self.locked

    @property
    def animals(self) -> IntArray:
        """(rows,): ``tracks``, or 0 throughout where there is one animal."""
        return np.zeros(len(self), int) if self.tracks is None else self.tracks


class Reason(IntEnum):
    """Why a point changed."""

    KEPT = 0
    NOISE = 1
    OUTLIER = 2
    SWAP = 3
    FILLED = 4
    IDENTITY = 5


@dataclass(frozen=True, eq=False)
class Estimate(RowWise):
    """What a refiner believes about each point. Anything that it cannot say is NaN.

    A point whose ``xy`` is NaN is left exactly as it came, unless it is ``rejected``.

    Attributes:
        xy: (rows, keypoints, 2) pixels.
        covariance: (rows, keypoints, 3) xx, xy and yy of the error, in square pixels.
        confidence: (rows, keypoints) probability of lying within ``HIT_DISTANCE`` of the truth.
        reasons: (rows, keypoints) ``Reason`` values, as uint8.
        depth: (rows, keypoints) pixels behind the pose's centre, away from the camera.
        plausibility: (rows,) from 0 to 1: the share of this animal's poses that would fit the
            prior worse than the input pose does.
        rejected: (rows, keypoints) shown to be wrong, but not placed. Such a point stays where it
            is, with its ``confidence`` as its score. None means that there is none.
        supported: (rows, keypoints) where a source other than the poses' own puts the point too.
    """

    xy: FloatArray
    covariance: FloatArray
    confidence: FloatArray
    reasons: NDArray[np.uint8]
    depth: FloatArray
    plausibility: FloatArray
    rejected: BoolArray | None = None
    supported: BoolArray | None = None

    @classmethod
    def blank(cls, rows: int, points: int) -> "Estimate":
        """Return an estimate that says nothing yet."""
        return cls(
            xy=np.full((rows, points, 2), np.nan),
            covariance=np.full((rows, points, 3), np.nan, np.float32),
            confidence=np.full((rows, points), np.nan, np.float32),
            reasons=np.zeros((rows, points), np.uint8),
            depth=np.full((rows, points), np.nan, np.float32),
            plausibility=np.full(rows, np.nan, np.float32),
        )


@dataclass(frozen=True)
class SelfCheck:
    """How well one body's confident points in one file were predicted when they were hidden.

    Attributes:
        body: The body's name; empty where the file has only one.
        error: Median distance to the hidden points, as a share of body size.
        trust: From 0 (change nothing) to 1 (follow the prior fully).
        verdict: The finding, as a sentence for the user.
    """

    body: str
    error: float
    trust: float
    verdict: str


@dataclass(frozen=True)
class Crossing:
    """Frames, from ``first`` to ``last``, in which the named ``tracks`` may have been exchanged."""

    first: int
    last: int
    tracks: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Refinement(RowWise):
    """Refined poses, with an account of every change.

    ``covariance``, ``confidence``, ``reasons``, ``depth`` and ``plausibility`` are as in
    ``Estimate``. A point that the settings keep in place still has its reason.

    Attributes:
        original: The input.
        poses: The input with refined coordinates, and new scores for repaired points.
        repaired: (rows, keypoints) filled in, moved by over ``REPAIR_DISTANCE``, or ``rejected``.
            No other point has a new score.
        skipped: (rows,) passed through: too few points, all in one place, or no animal.
        checks: The self-check of each body.
        notes: Sentences for the user's summary.
        settings: The method and its parameters, as JSON values.
        switched: (rows,) poses that were given another track; None if there are none. Where
            tracks are slots, these came from another row, and their rows count as ``repaired``.
        crossings: Where animals may have been exchanged, and were left as they came.
        supported: (rows, keypoints) repairs that the footage, or the other detectors of an
            ensemble, bore out. None if there was neither.
    """

    original: Poses
    poses: Poses
    covariance: FloatArray
    confidence: FloatArray
    reasons: NDArray[np.uint8]
    depth: FloatArray
    plausibility: FloatArray
    repaired: BoolArray
    skipped: BoolArray
    checks: tuple[SelfCheck, ...] = ()
    notes: tuple[str, ...] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)
    switched: BoolArray | None = None
    crossings: tuple[Crossing, ...] = ()
    supported: BoolArray | None = None

    @property
    def xy(self) -> FloatArray:
        """(rows, keypoints, 2): the refined coordinates."""
        return self.poses.xy

    @property
    def moved(self) -> FloatArray:
        """(rows, keypoints): how far each point moved, in pixels; NaN where it was missing."""
        shift = self.poses.xy - self.original.xy
        return np.asarray(np.hypot(shift[..., 0], shift[..., 1]))

    @property
    def retracked(self) -> BoolArray:
        """(rows, keypoints): changed only in that a whole pose came to, or left, this track."""
        rows = np.zeros(len(self.poses), bool) if self.switched is None else self.switched
        identity, origins = self.reasons == Reason.IDENTITY, self.poses.origins
        if origins is None:
            return np.asarray(rows[:, None] & identity & ~self.repaired)
        # Every point of a slot counts as repaired, so its own input must say whether it was.
        own = self.original.take((np.arange(len(origins)) + origins).clip(0, len(origins) - 1))
        distances = np.linalg.norm(self.xy - own.xy, axis=-1)
        changed = distances > REPAIR_DISTANCE * body_size(own.xy)[:, None]
        if own.scores is not None and self.poses.scores is not None:
            changed |= self.poses.present & (self.poses.scores < own.scores / 2)
        return np.asarray((rows | (origins != 0))[:, None] & identity & ~changed)

    @property
    def rejected(self) -> BoolArray:
        """(rows, keypoints): shown to be wrong but not placed, so that only the score changed."""
        same = self.poses.xy == self.original.xy
        return np.asarray(self.repaired & same[..., 0] & same[..., 1])
