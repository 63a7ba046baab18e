"""What other views of the same animal say of each point: the epipolar lines on which it lies.

A detection off its line shows that one of two views is wrong, but not which. The view that jumps,
trembles or gives the lower score takes the blame. Arrays have a first axis for the other views.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from poseprior.arrays import BoolArray, Float32Array, FloatArray
from poseprior.poses import HIT_DISTANCE
from poseprior.refine.video.motion import DRIFT, Belief
from poseprior.refine.video.shapes import MEMORY
from poseprior.refine.video.steps import JUMP
from poseprior.refine.video.track import NEAR, WIDE, Track, earlier, padded, squared

_MOST_TRUST = 0.95
_MOST_ODDS = 2  # what agreement makes of a detection in one frame; a fault may lie along the line
# The shares of an unsure detection's variance that are new in each frame, and that last. The rest
# is that of faults, which no nudge would mend.
_WHITE, _LASTING = 0.1, 0.3
_FAR = 2 * HIT_DISTANCE
_NUDGE, _JITTERS = HIT_DISTANCE / 2, 12  # how far a kept detection moves, or its squared jitters


@dataclass(frozen=True, eq=False)
class Lines:
    """One other view's lines, in pixels. Arrays begin (rows, points), and are 0 with no line.

    Attributes:
        coefficients: (..., 3) whose product with (x, y, 1) is the distance from the line.
        variance: Of that distance, for a sure detection that is right.
        trust: The probability that the other view is right.
        unsure: What this view's detections add to that variance, as their score falls to 0.
    """

    coefficients: FloatArray
    variance: FloatArray
    trust: FloatArray
    unsure: float


@dataclass(frozen=True, eq=False)
class Witnesses:
    """Each other view's ``Lines``, in the frames, lanes and units of a track."""

    normal: Float32Array
    offset: Float32Array
    variance: Float32Array
    trust: Float32Array
    unsure: float

    @classmethod
    def of(cls, views: Sequence[Lines], track: Track, size: float) -> "Witnesses":
        """Take lines for the rows that ``track`` was made from, and its ``size``."""
        coefficients, variance, trust = (
            np.stack([getattr(lines, name)[track.rows] for lines in views])
            for name in ("coefficients", "variance", "trust")
        )
        return cls(
            padded(np.moveaxis(coefficients[..., :2], -1, 0)),
            padded(coefficients @ np.r_[track.origin, 1] / size),
            padded(variance / size**2) + np.float32(1e-10),
            padded(_MOST_TRUST * trust),
            min(lines.unsure for lines in views) / size**2,
        )

    def distances(self, xy: Float32Array) -> Float32Array:
        """Return how far each place is from its lines, with a sign."""
        return np.asarray(self.normal[0] * xy[0] + self.normal[1] * xy[1] + self.offset)

    def odds(self, xy: Float32Array, variance: Float32Array) -> Float32Array:
        """Return each view's likelihood ratio for a place being its point's, and not a fault."""
        squares, variance = np.square(self.distances(xy)), self.variance + variance
        near = (1 + squares / (6 * variance)) ** -3.5 / np.sqrt(variance)
        anywhere = (1 + squares / (2 * (JUMP + variance))) ** -1.5 / np.sqrt(JUMP + variance)
        return np.asarray(self.trust * near / anywhere + 1 - self.trust)

    def far(self, track: Track) -> BoolArray:
        """Return which detections are too far from a line for both views to be about right."""
        return np.asarray((np.abs(self.distances(track.xy)) > _FAR).any(axis=0))

    def extra_jitter(self, track: Track, kept: BoolArray, jitter: Float32Array) -> Float32Array:
        """Return the variance of the trembling that no other view shares, beyond ``jitter``.

        Alone, a view cannot tell that from quick movement.
        """
        weights = earlier(track.held(track.held(kept & (self.trust > 0))), -1) * self.trust
        bends, apart = (
            earlier(track.steps(track.steps(each)), -1)
            for each in (track.xy, self.distances(track.xy))
        )
        own = self.normal[0] * bends[0] + self.normal[1] * bends[1]
        power = np.minimum((own * apart).clip(0, np.square(apart)) / 6, DRIFT)
        local = track.local_ratio((weights * power).sum(axis=0), weights.sum(axis=0) + 1e-3, NEAR)
        return np.asarray((local - 2 * jitter).clip(0) + _WHITE * self.unsure * (1 - track.scores))

    def drawn(self, path: Belief, track: Track, kept: BoolArray, jitter: Float32Array) -> Belief:
        """Draw the path towards its lines, but never a ``kept`` detection far enough to harm it."""
        variance = path.variance + kept * (_LASTING * self.unsure * (1 - track.scores))
        right = 1 - (1 - self.trust) / self.odds(path.xy, variance)
        gains = right * variance / self.variance
        gains /= 1 + gains.sum(axis=0)
        moves = path.xy - (self.normal * gains * self.distances(path.xy)).sum(axis=1) - track.xy
        shares = np.sqrt(np.maximum(_NUDGE**2, _JITTERS * jitter) / (squared(moves) + 1e-12))
        moves *= np.where(kept, np.minimum(shares, 1), 1)
        return Belief(track.xy + moves, path.variance * (1 - gains.sum(axis=0) / 2))


def per_frame(track: Track, odds: Float32Array) -> Float32Array:
    """Temper all views' ``odds`` for a chain. A disagreement counts once, however long it lasts."""
    logs = np.log(odds) * track.seen
    lasting = (np.add(*track.lags(logs > -0.5)) / NEAR).clip(1, WIDE)
    logs /= np.where(logs < 0, lasting, np.float32(MEMORY))
    return np.asarray(np.minimum(np.exp(logs), _MOST_ODDS))
