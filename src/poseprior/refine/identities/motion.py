"""Following the animals of one video by motion and shape, a block of frames at a time."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from poseprior.arrays import BoolArray, Float32Array, FloatArray, IntArray
from poseprior.kernels import linking
from poseprior.kernels.linking import DECIDED, Animals, Matches
from poseprior.poses import Poses, body_size
from poseprior.prior.membership import FEWEST_POINTS
from poseprior.refine.identities.crossings import log_lengths, steadiest_pairs
from poseprior.refine.rows import points_of
from poseprior.rowwise import RowWise, joined
from poseprior.scores import FAINT, UNSEEN, reaching, sure_score

BLOCK_FRAMES = 2000
"""The detector's scores, the animals' size and the rate of switches are measured on so many."""

_RAREST_SWITCH = 1e-3  # per pose
_STRETCHED, _EXAMPLES = 1.5, 500  # times the median distance, in so many poses
_NEVER = -(2**62)  # a frame


@dataclass(frozen=True, eq=False)
class Followed(RowWise):
    """The poses of one video in order of time, without their points.

    ``animal``, ``rival`` and ``margin`` are as in ``Matches``. A pose with no point to go
    by has an animal of -1.

    Attributes:
        rows: (poses,) their places in the input.
        foreign: (poses, bytes) the points that are a neighbour's, as packed bits.
        lengths: (poses, pairs) the logarithms of its steadiest distances, NaN where unknown.
    """

    rows: IntArray
    frames: IntArray
    tracks: IntArray
    locked: BoolArray
    animal: IntArray
    rival: IntArray
    margin: Float32Array
    foreign: NDArray[np.uint8]
    lengths: Float32Array


class Follower:
    """Takes the consecutive pieces of one video. Where they are cut makes no difference."""

    def __init__(self, points: int) -> None:
        self._animals = _no_animals(0, points)
        self._pairs: IntArray | None = None
        self._waiting: list[tuple[IntArray, Poses]] = []
        self._done: list[Followed] = []

    def add(self, rows: IntArray, poses: Poses) -> None:
        """Take ``poses``, which are at ``rows`` of the input."""
        self._waiting.append((rows, poses))
        self._follow(last=False)

    def finish(self) -> Followed:
        """Return what was found."""
        self._follow(last=True)
        return joined(self._done)

    def _follow(self, *, last: bool) -> None:
        rows = np.concatenate([rows for rows, _ in self._waiting])
        poses = joined([poses for _, poses in self._waiting])
        assert poses.frames is not None
        order = np.argsort(poses.frames, kind="stable")
        starts = np.unique(poses.frames[order], return_index=True)[1]
        # The last block takes the remainder, so that none is too short to measure.
        cuts = starts[: max(len(starts) - BLOCK_FRAMES, 1) : BLOCK_FRAMES].tolist()
        for start, stop in pairwise(cuts + [len(order)] * last):
            block = order[start:stop]
            self._done.append(self._block(rows[block], poses.take(block)))
        rest = order[cuts[-1] :]
        self._waiting = [] if last else [(rows[rest], poses.take(rest))]

    def _block(self, rows: IntArray, poses: Poses) -> Followed:
        assert poses.frames is not None
        assert poses.tracks is not None
        xy, scores = points_of(poses, np.arange(len(poses)), np.arange(poses.xy.shape[1]))
        sure = sure_score(xy, scores)
        seen = reaching(xy, scores, sure, FAINT)
        few = seen.sum(axis=1) < FEWEST_POINTS  # Then guesses are better than nothing.
        seen[few] = reaching(xy, scores, sure, UNSEEN)[few]
        xy[~seen] = np.nan
        if self._pairs is None:
            self._pairs = steadiest_pairs(xy)
        frames, tracks = poses.frames.astype(np.int64), poses.tracks.astype(np.int64)
        found, shown = _no_matches(*seen.shape), seen.any(axis=1) & ~_repeated(frames, tracks)
        if shown.any():
            matches = self._match(_Block.of(xy[shown], frames[shown], tracks[shown]))
            for whole, part in zip(found, matches, strict=True):
                whole[shown] = part
        locked = ~poses.unlocked
        foreign = found.foreign & ~locked[:, None]
        xy[foreign] = np.nan
        return Followed(
            rows=rows,
            frames=frames,
            tracks=tracks,
            locked=locked,
            animal=found.animal,
            rival=found.rival,
            margin=found.margin.astype(np.float32),
            foreign=np.packbits(foreign, axis=1),
            lengths=log_lengths(xy, self._pairs),
        )

    def _match(self, block: "_Block") -> Matches:
        free = block.follow(np.full_like(block.tracks, -1), 0, block.opening())
        followed = np.count_nonzero(free.fit > 0)
        if 2 * followed < len(block.frames):  # These frames say nothing of each other.
            return _no_matches(*block.seen.shape)
        if not len(self._animals.number):
            self._animals = block.opening()
        # In a file that goes back in time, the animals of later frames are forgotten.
        self._animals.seen[self._animals.seen >= block.frames[0]] = _NEVER
        if (lacking := block.places - len(self._animals.number)) > 0:
            more = _no_animals(lacking, block.seen.shape[1])
            self._animals = Animals._make(
                map(np.concatenate, zip(self._animals, more, strict=True))
            )
        found = block.follow(block.tracks, _switch_cost(free, block.tracks), self._animals)
        if found.foreign.any():
            # A point is a neighbour's only if the frames after it say so too.
            backwards = block.reversed().follow(found.animal[::-1].copy(), linking.FORBIDDEN)
            found.foreign[:] &= backwards.foreign[::-1]
            found.foreign[:] = block.stretched(found.foreign)
        return found


@dataclass(frozen=True, eq=False)
class _Block(RowWise):
    """Poses that have points, as the kernel takes them."""

    xy: FloatArray
    seen: BoolArray
    frames: IntArray
    tracks: IntArray
    size: float
    places: int

    @classmethod
    def of(cls, xy: FloatArray, frames: IntArray, tracks: IntArray) -> "_Block":
        seen = np.isfinite(xy[..., 0])
        most = int(np.unique(frames, return_counts=True)[1].max())
        sizes = body_size(xy[:: 1 + len(xy) // BLOCK_FRAMES])
        if (sizes > 0).any():
            size = float(np.quantile(sizes[sizes > 0], 0.7))  # Many poses are partly hidden.
        else:  # A lone point has no size, so a share of the arena stands in.
            size = float(body_size(xy.reshape(-1, 2))) / 10 or 1.0
        return cls(np.nan_to_num(xy), seen, frames, tracks, size, 2 * most + 2)

    def reversed(self, poses: int | None = None) -> "_Block":
        """Return so many of the first poses, or all, with time running backwards."""
        block = self.take(np.arange(len(self.frames))[:poses][::-1])
        return replace(block, frames=-block.frames)

    def opening(self) -> Animals:
        """Return the animals just before the first frame, as the frames after it show them."""
        first, animals = self.frames[0], _no_animals(self.places, self.seen.shape[1])
        start = self.reversed(int(np.searchsorted(self.frames, first + linking.MEMORY)))
        start.follow(np.full_like(start.tracks, -1), 0, animals)
        there = animals.seen == -first
        animals.points[..., :2] += animals.velocity[:, None, None]
        return animals._replace(
            number=np.where(there, np.cumsum(there) - 1, -1),
            velocity=-animals.velocity,
            seen=np.where(there, first - 1, _NEVER),
        )

    def stretched(self, suspects: BoolArray) -> BoolArray:
        """Return those ``suspects`` that lie unusually far from the rest of their pose."""
        xy = np.where(self.seen[..., None], self.xy, np.nan)
        found = np.zeros_like(suspects)
        for point in np.flatnonzero(suspects.any(axis=0)):
            [rows], [others] = np.nonzero(suspects[:, point]), np.nonzero(self.seen[:, point])
            some, far = (
                np.linalg.norm(xy[each] - xy[each, point, None], axis=-1)
                for each in (others[:: 1 + len(others) // _EXAMPLES], rows)
            )
            some[:, np.isnan(some).all(axis=0)] = np.inf
            usual = np.where(self.seen[rows] & ~suspects[rows], np.nanmedian(some, axis=0), np.inf)
            nearest = np.arange(len(rows)), usual.argmin(axis=1)
            found[rows, point] = far[nearest] > _STRETCHED * usual[nearest]
        return found

    def follow(self, tracks: IntArray, switch: float, animals: Animals | None = None) -> Matches:
        animals = animals or _no_animals(self.places, self.seen.shape[1])
        found = _no_matches(*self.seen.shape)
        linking.follow(
            self.xy, self.seen, self.frames, tracks, self.size, float(switch), animals, found
        )
        return found


def _repeated(frames: IntArray, tracks: IntArray) -> BoolArray:
    """Return which poses are in a frame that gives some track twice."""
    order = np.lexsort((tracks, frames))
    again = (np.diff(frames[order]) == 0) & (np.diff(tracks[order]) == 0) & (tracks[order[1:]] >= 0)
    return np.isin(frames, frames[order[1:]][again])


def _switch_cost(free: Matches, tracks: IntArray) -> float:
    """Return the log odds against leaving a track, by how often animals plainly do.

    ``free`` was matched without the tracks. The more they are worth, the more a change must also
    be decided, and not just likely; each of two animals bears half of that.
    """
    order = np.argsort(free.animal, kind="stable")
    before, after = order[:-1], order[1:]
    plain = np.minimum(free.fit, free.margin) > DECIDED
    counted = (free.animal[before] == free.animal[after]) & plain[after]
    counted &= (tracks[before] >= 0) & (tracks[after] >= 0)
    rate = np.count_nonzero(counted & (tracks[before] != tracks[after])) / max(counted.sum(), 1)
    rate = min(max(rate, _RAREST_SWITCH), 0.5)
    return math.log((1 - rate) / rate) + (1 - 2 * rate) * DECIDED / 2


def _no_animals(places: int, points: int) -> Animals:
    return Animals(
        number=np.full(places, -1),
        points=np.zeros((places, points, 2, 3)),
        velocity=np.zeros((places, 2)),
        step=np.zeros(places),
        seen=np.full(places, _NEVER),
        track=np.full(places, -1),
        earlier=np.full(places, -1),
        changed=np.zeros(places, np.int64),
    )


def _no_matches(poses: int, points: int) -> Matches:
    return Matches(
        animal=np.full(poses, -1),
        fit=np.zeros(poses),
        rival=np.full(poses, -1),
        margin=np.full(poses, linking.FORBIDDEN),
        foreign=np.zeros((poses, points), bool),
    )
