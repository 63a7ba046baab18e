"""The rig's bones between a body's points. A camera can shorten one, but not stretch it."""

import math
from dataclasses import dataclass

import numpy as np

from poseprior.arrays import BoolArray, Float32Array, FloatArray, IntArray, quantile
from poseprior.refine.video.motion import LEAST_VARIANCE, Belief
from poseprior.refine.video.track import Track, across, earlier, squared
from poseprior.schemes.body import Body

_LEG_STRETCH, _OTHER_STRETCH = 1.3, 2  # greatest over usual length; a neck or a tail can uncurl
_REACH = 15  # frames over which the body's size in the picture is followed


@dataclass(frozen=True, eq=False)
class RigBones:
    """Bones as 3D poses have them.

    Attributes:
        ends: (2, bones) their points.
        lengths: (bones,) in 3D, which one that is usually seen end-on may come to show.
        stretch: (bones,) how many times its usual length in the picture each may be.
    """

    ends: IntArray
    lengths: FloatArray
    stretch: FloatArray

    @classmethod
    def of(cls, body: Body, views: FloatArray | None) -> "RigBones":
        """Measure the bones in 3D ``views``. With none, there are no bones."""
        if views is None:
            return cls(np.empty((2, 0), np.intp), np.empty(0), np.empty(0))
        ends = np.array(body.bones, np.intp).reshape(-1, 2).T
        sizes = (np.nanmax(views, axis=1) - np.nanmin(views, axis=1)).max(axis=1, keepdims=True)
        spans = np.linalg.norm(views[:, ends[0]] - views[:, ends[1]], axis=-1)
        lengths = np.median(spans / sizes, axis=0)
        real = lengths**2 > LEAST_VARIANCE
        on_legs = np.isin(ends, [point for leg in body.legs for point in leg.left + leg.right])
        stretch = np.where(on_legs.all(axis=0), _LEG_STRETCH, _OTHER_STRETCH)
        return cls(ends[:, real], lengths[real], stretch[real])


@dataclass(frozen=True, eq=False)
class Bones:
    """Bones as one file shows them: their ``ends``, and the logs of their lengths."""

    ends: IntArray
    usual: Float32Array
    longest: Float32Array

    @classmethod
    def measure(cls, rig: RigBones, track: Track) -> "Bones":
        """Keep the bones that ``track`` shows. One whose length varies may stretch further."""
        logs, known = _log_lengths(rig.ends, track)
        shown = known.sum(axis=0) >= _REACH / 2
        logs, known = logs[:, shown], known[:, shown]

        usual = _quantiles(logs, known, 0.5)
        growth = logs - usual - _log_size(track, logs - usual, known)
        # A length that is often reached with no jump nearby is real, however long.
        jumps = np.abs(logs - earlier(logs)) > math.log(_LEG_STRETCH)
        calm = known & (track.local_mean(jumps & track.held(known), _REACH) < 1e-3)
        allowed = [
            np.log(rig.stretch[shown]),
            4 * _quantiles(np.abs(growth), known, 0.5),
            _quantiles(growth, calm, 0.9) + math.log(_LEG_STRETCH),
        ]
        # Seen from the front, an animal is larger than it looks. Its least shortened bones tell.
        solid = np.log(rig.lengths[shown])
        solid += max(quantile(np.r_[usual - solid, 0], 0.75), 0)
        longest = np.maximum(usual + np.max(allowed, axis=0), solid)
        return cls(rig.ends[:, shown], usual, longest.astype(np.float32))

    def limits(self, track: Track) -> Float32Array:
        """Return (frames, bones): the greatest possible length, squared."""
        logs, known = _log_lengths(self.ends, track)
        longest = np.exp(self.longest + _log_size(track, logs - self.usual, known))
        return np.asarray(np.square(longest + 2 * LEAST_VARIANCE**0.5))

    def excess(
        self, limits: Float32Array, xy: Float32Array, others: Belief, strain: Float32Array
    ) -> Float32Array:
        """Return the log of each point's squared stretch beyond ``limits``, when it is at ``xy``.

        Only the end with more ``strain`` is charged, and only if the other's place is known.
        """
        total = np.zeros_like(strain)
        for own, other in (self.ends, self.ends[::-1]):
            over = squared(xy.take(own, axis=2) - others.xy.take(other, axis=2)) / limits
            frames, bones = np.nonzero(over > 1)
            at, opposite = (frames, own[bones]), (frames, other[bones])
            known = others.variance[opposite] < limits[frames, bones] / 9
            np.add.at(
                total, at, np.log(over[frames, bones]) * known * (strain[at] >= strain[opposite])
            )
        return total


def _quantiles(values: Float32Array, known: BoolArray, level: float) -> Float32Array:
    columns = zip(values.T, known.T, strict=True)
    found = [quantile(each[rows], level) if rows.any() else 0 for each, rows in columns]
    return np.array(found, np.float32)


def _log_lengths(ends: IntArray, track: Track) -> tuple[Float32Array, BoolArray]:
    one, other = ends
    squares = squared(track.xy.take(one, axis=2) - track.xy.take(other, axis=2))
    return np.log(squares + LEAST_VARIANCE) / 2, track.confident[:, one] & track.confident[:, other]


def _log_size(track: Track, growth: Float32Array, known: BoolArray) -> Float32Array:
    """Return (frames, 1): a robust mean of the bones' ``growth`` in nearby frames."""
    size, weights = np.zeros((len(track), 1), np.float32), known.astype(np.float32)
    for _ in range(2):
        size = track.local_ratio(across(growth * weights), across(weights) + 0.01, _REACH)
        weights = known / (1 + np.square(2 * (growth - size) / (_LEG_STRETCH - 1)))
    return size
