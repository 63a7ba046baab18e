"""An animal's detections as the kernels take them, and statistics over nearby frames.

Arrays are (frames, lanes), with a first axis for x and y where they hold places. The lanes are the
points, filled out with some that are never seen.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from poseprior.arrays import BoolArray, Float32Array, FloatArray, IntArray
from poseprior.kernels import tracks
from poseprior.kernels.lanes import WIDTH
from poseprior.refine.refiner import Clip
from poseprior.scores import CONFIDENT, UNSEEN

Number = TypeVar("Number", bound=np.generic)

NEAR, WIDE = 5, 40
"""Frames over which quickly and slowly changing statistics fade."""

_FURTHEST = 100  # body sizes; a detection further from the rest of its pose is a placeholder


@dataclass(frozen=True, eq=False)
class Track:
    """The frames that show an animal, from one clip or several laid end to end.

    Attributes:
        xy: The detections; 0 where there is none.
        scores: From 0 to 1, as shares of a sure score. 0 where a point is missing.
        count: The number of real points.
        starts: (frames,) true where a run begins: after an absence or a gap in frame numbers.
        rows: (frames,) where each frame is among the clips' rows.
        origin: (2,) in pixels.
    """

    xy: Float32Array
    scores: Float32Array
    count: int
    starts: BoolArray
    rows: IntArray
    origin: FloatArray

    @classmethod
    def of(cls, clips: Sequence[Clip], sure_score: float, size: float) -> "Track":
        """Lay ``clips`` end to end. A ``sure_score`` of 0 means that scores say nothing."""
        xy = np.concatenate([clip.xy for clip in clips]).transpose(2, 0, 1).copy()
        present = np.isfinite(xy[0] + xy[1])
        some = xy.reshape(2, -1)[:, np.flatnonzero(present)[::7]]
        origin = np.median(some, axis=1) if some.size else np.zeros(2)
        xy = ((xy - origin[:, None, None]) / size).astype(np.float32)
        scores = present.astype(np.float32)
        if sure_score:
            given = np.concatenate([np.asarray(clip.scores) for clip in clips])
            scores *= np.fmin(given / sure_score, 1).clip(0)
        remote = np.fmax(*np.abs(xy))
        scores[remote - np.fmin.reduce(remote, axis=1, keepdims=True) > _FURTHEST] = 0
        rows = np.flatnonzero((scores >= UNSEEN).any(axis=1))
        numbers = np.concatenate([np.asarray(clip.frames) for clip in clips])[rows]
        owners = np.repeat(np.arange(len(clips)), [len(clip) for clip in clips])[rows]
        starts = (np.diff(numbers, prepend=0) != 1) | (np.diff(owners, prepend=-1) != 0)
        xy = padded(np.where(scores > 0, xy, 0)[:, rows])
        return cls(xy, padded(scores[rows]), present.shape[1], starts, rows, origin)

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def seen(self) -> BoolArray:
        """Which points the detector claims to see at all."""
        return self.scores >= UNSEEN

    @cached_property
    def confident(self) -> BoolArray:
        """Which points it vouches for."""
        return self.scores >= CONFIDENT

    @cached_property
    def linked(self) -> BoolArray:
        """Which points it sees in both this frame and the one before."""
        return self.held(self.seen)

    @cached_property
    def filled(self) -> tuple[Float32Array, Float32Array]:
        """The detections that it sees, ``interpolated``."""
        return self.interpolated(self.xy, self.seen)

    @cached_property
    def nearby(self) -> tuple[IntArray, BoolArray]:
        """(frames, 5): the frames around each, wrapping round, and which of them are in its run."""
        frames, runs = (
            (np.arange(len(self))[:, None] + range(-2, 3)) % len(self),
            self.starts.cumsum(),
        )
        return frames, runs[frames] == runs[:, None]

    def thinned(self, frames: int, stretch: int) -> "Track":
        """Return about so many frames, in evenly spaced stretches."""
        if len(self) <= frames:
            return self
        firsts = np.linspace(0, len(self) - stretch, frames // stretch).astype(int)
        chosen = (firsts[:, None] + np.arange(stretch)).ravel()
        starts = self.starts[chosen] | (np.diff(chosen, prepend=-2) != 1)
        xy, scores = self.xy.take(chosen, axis=1), self.scores[chosen]
        return replace(self, xy=xy, scores=scores, starts=starts, rows=self.rows[chosen])

    def swapped(self, sources: IntArray) -> "Track":
        """Return the track in which each point has the detection of the point in ``sources``."""
        cells = sources + np.arange(len(self))[:, None] * sources.shape[1]
        xy = self.xy.reshape(2, -1).take(cells, axis=1)
        return replace(self, xy=xy, scores=self.scores.take(cells))

    def local_ratio(
        self, top: FloatArray | BoolArray, bottom: FloatArray | BoolArray, reach: float
    ) -> Float32Array:
        """Divide two sums over each run, with weights that fade over ``reach`` frames."""
        above, below = in_lanes(padded(top)), in_lanes(padded(bottom))
        ratio = np.empty_like(above)
        tracks.local_ratio(above, below, self.starts, float(np.exp(-1 / reach)), ratio)
        return ratio.reshape(len(top), -1)[:, : top.shape[1]]

    def local_mean(self, values: FloatArray | BoolArray, reach: float) -> Float32Array:
        """Return the mean of ``values`` (frames, any number) in the same way."""
        return self.local_ratio(values, np.ones(values.shape, np.float32), reach)

    def interpolated(self, xy: Float32Array, known: BoolArray) -> tuple[Float32Array, Float32Array]:
        """Return ``xy`` with straight lines across its gaps, and ``lags(known)``."""
        filled, lags = np.empty_like(xy), np.empty_like(xy)
        given = in_lanes(xy), in_lanes(known.astype(np.float32))
        tracks.interpolate(*given, self.starts, in_lanes(filled), in_lanes(lags))
        return filled, lags

    def lags(self, mask: BoolArray) -> Float32Array:
        """Return (2, frames, lanes): the frames since ``mask`` was true, and until it is."""
        return self.interpolated(self.xy, mask)[1]

    def steps(self, xy: Float32Array) -> Float32Array:
        """Return the change since the frame before; 0 where a run starts."""
        steps = np.empty_like(xy)
        np.subtract(xy[:, 1:], xy[:, :-1], out=steps[:, 1:])
        steps[:, self.starts] = 0
        return steps

    def around(self, steps: Float32Array) -> tuple[Float32Array, Float32Array]:
        """Return the steps before and after each. At a run's end, one stands for the other."""
        before, after = self.nearby[0][:, 1], self.nearby[0][:, 3]
        before = np.where(self.starts[before], after, before)
        after = np.where(self.starts[after], before, after)
        return steps.take(before, axis=1), steps.take(after, axis=1)

    def held(self, mask: BoolArray) -> BoolArray:
        """Return where ``mask`` is true in both this frame and the one before, in one run."""
        return np.asarray(mask & earlier(mask) & ~self.starts[:, None])


def earlier(values: NDArray[Number], lag: int = 1) -> NDArray[Number]:
    """Return the values from ``lag`` frames before, or after if it is negative, wrapping round."""
    return np.concatenate([values[..., -lag:, :], values[..., :-lag, :]], axis=-2)


def squared(offsets: Float32Array) -> Float32Array:
    """Return the squared length of each offset."""
    return np.asarray(np.square(offsets[0]) + np.square(offsets[1]))


def across(values: FloatArray | BoolArray) -> Float32Array:
    """Return (frames, 1) sums over the points. A product is many times faster than a short sum."""
    return np.asarray(values @ np.ones((values.shape[-1], 1), np.float32))


def padded(values: FloatArray | BoolArray) -> Float32Array:
    """Return ``values`` as float32, with zeros to fill the last axis out to whole lanes."""
    count = values.shape[-1]
    if not count % WIDTH:
        return np.ascontiguousarray(values, np.float32)
    result = np.zeros((*values.shape[:-1], count + -count % WIDTH), np.float32)
    result[..., :count] = values
    return result


def in_lanes(values: FloatArray) -> Float32Array:
    """View the last axis as the kernels' groups and lanes."""
    return np.asarray(values, np.float32).reshape(
        *values.shape[:-1], values.shape[-1] // WIDTH, WIDTH
    )
