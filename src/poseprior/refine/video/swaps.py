"""Which limbs are swapped: a hidden Markov model for each pair, of how many joints are crossed.

A swap shows at its ends, where each point goes on from the other's path. Every frame that it
lasts goes against the detector, and costs evidence that the shape can at most make up.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from poseprior.arrays import Float32Array, FloatArray, IntArray
from poseprior.kernels import chains
from poseprior.prior.prior import swappable
from poseprior.refine.video.bones import Bones
from poseprior.refine.video.shapes import MEMORY
from poseprior.refine.video.steps import Shifts, between, student
from poseprior.refine.video.track import NEAR, WIDE, Number, Track, earlier, squared
from poseprior.schemes.body import Body

_RATE = 1e-3  # that a swap begins in a frame, before the file is seen
_PRIOR_FRAMES = 300  # what that counts for
_STAY = 0.9
_POSSIBLE = 0.01  # the probability under which a swap casts no doubt
_CERTAIN_NATS = 6  # nats for a change of sides
_LEAP = 0.08  # the density of a step that is a jump either way
_MEETING = 0.1**2  # the squared distance within which a detector draws two like points together
_IMPOSSIBLE_BONE = 0.1  # its likelihood in each frame


@dataclass(frozen=True, eq=False)
class Limbs:
    """The pairs of limbs that a detector may confuse.

    Attributes:
        joints: (joints, 3) two points, and how many joints of their limbs are further out.
    """

    joints: IntArray

    @classmethod
    def of(cls, body: Body) -> "Limbs":
        """List left against right, and then each leg against the one behind it."""
        ends = [
            tuple(zip(one[::-1], other[::-1], strict=False))
            for ahead, behind in pairwise(body.legs)
            for one, other in ((ahead.left, behind.left), (ahead.right, behind.right))
        ]
        joints = [(*pair, n) for pairs in swappable(body) + ends for n, pair in enumerate(pairs)]
        return cls(np.array(joints, np.intp).reshape(-1, 3))

    @cached_property
    def each(self) -> Sequence[slice]:
        """The rows of ``joints`` that make up each pair of limbs."""
        firsts = np.flatnonzero(self.joints[:, 2] == 0).tolist()
        return [slice(*ends) for ends in pairwise([*firsts, len(self.joints)])]

    def sources(self, count: int) -> IntArray:
        """Return (joints, points): whose detection each point takes, when crossed up to each."""
        sources = np.tile(np.arange(count), (len(self.joints), 1))
        for row, (one, other, further) in enumerate(self.joints.tolist()):
            if further:
                sources[row] = sources[row - 1]
            sources[row, one], sources[row, other] = other, one
        return sources


def flip_evidence(track: Track, inertia: Shifts, limbs: Limbs) -> Float32Array:
    """Return (frames, joints): the likelihood ratio for a change of sides since the last frame."""
    if not len(limbs.joints):
        return np.empty((len(track), 0), np.float32)
    filled, sides = track.filled[0], limbs.joints[:, :2].T
    values = filled, earlier(filled), *track.around(track.steps(filled))
    now, last, before, after = (_by_point(each, sides) for each in values)
    variance = _by_point(inertia.variance, sides).mean(axis=0)

    def density(target: slice) -> Float32Array:
        steps, onwards = now[:, target] - last, after[:, target]
        smooth = student(squared(steps - between(steps, before, onwards)), variance)
        # The more the steps before and after differ, the less it says that one lies between them.
        left, right = smooth / (1 + np.sqrt(squared(onwards - before) / (6 * variance))) + _LEAP
        return np.asarray(left * right)

    ratio = (density(slice(None, None, -1)) / density(slice(None))).T
    # Where two limbs pass each other they seem to stick or bounce, which says nothing of a swap.
    apart = squared(now[:, 0] - now[:, 1]).T
    apart = np.square(np.minimum(apart, earlier(apart)) / _MEETING)
    ratio = np.exp(np.minimum(logs := np.log(ratio), logs * (apart / (1 + apart))))
    return np.where(_by_point(track.linked, sides).all(axis=0).T, ratio, np.float32(1))


def _by_point(values: NDArray[Number], points: IntArray) -> NDArray[Number]:
    """Return these ``points`` of the values, with frames last: NumPy is slow along a short axis."""
    return values.swapaxes(-1, -2).take(points, axis=-2)


def swap_rates(flips: Float32Array, limbs: Limbs) -> FloatArray:
    """Return how often each pair begins a swap, from the changes of side that are beyond doubt."""
    nats = [np.log(flips[:, rows]).cumsum(axis=1).max(axis=1) for rows in limbs.each]
    begun = np.array([np.count_nonzero(each > _CERTAIN_NATS) / 2 for each in nats])
    return np.asarray((begun + _RATE * _PRIOR_FRAMES) / (len(flips) + _PRIOR_FRAMES))


def bone_evidence(track: Track, limbs: Limbs, bones: Bones, limits: Float32Array) -> Float32Array:
    """Return (frames, joints): the bones' log likelihood ratio for being crossed up to each."""
    if not len(limbs.joints):
        return np.empty((len(track), 0), np.float32)

    def impossible(ends: IntArray, chosen: IntArray) -> Float32Array:
        one, other = _by_point(track.xy, ends).swapaxes(0, 1)
        over = squared(one - other) > _by_point(limits, chosen)
        return np.asarray(over & _by_point(track.seen, ends).all(axis=0), np.float32)

    ends = limbs.sources(track.count)[:, bones.ends]
    rows, chosen = np.nonzero((ends != bones.ends).any(axis=1))
    now = impossible(bones.ends, np.arange(limits.shape[1]))
    change = impossible(ends[rows, :, chosen].T, chosen) - now[chosen]
    more = change.T @ (rows[:, None] == np.arange(len(ends))).astype(np.float32)
    # The input may be a rare pose, so however long its bones look wrong, that counts only once.
    lasting = np.maximum(track.local_mean(more < 0, WIDE) * (2 * WIDE / NEAR), 1)
    return np.asarray(math.log(_IMPOSSIBLE_BONE) * np.maximum(more, more / lasting))


def shape_evidence(log_odds: Float32Array) -> Float32Array:
    """Return what the shapes' ``log_odds`` count for in each frame."""
    return np.clip(log_odds / MEMORY, -math.log(2), -math.log(_STAY))


def crossed(
    track: Track, flips: Float32Array, shape_odds: Float32Array, limbs: Limbs, rates: FloatArray
) -> FloatArray:
    """Return (frames, joints): the probability that each joint is crossed."""
    chances = np.empty(flips.shape)
    for rows, rate in zip(limbs.each, rates, strict=True):
        count = rows.stop - rows.start
        transitions = np.full((count + 1,) * 2, rate / count)
        np.fill_diagonal(transitions, _STAY)
        transitions[:, 0] = 1 - _STAY
        transitions[0, 0] = 1 - rate
        first = np.append(transitions[0, 0], transitions[0, 1:] / (1 - _STAY))
        posterior = np.empty((len(track), count + 1))
        changes, states = (
            np.ascontiguousarray(each[:, rows], float) for each in (flips, shape_odds)
        )
        chains.swap_posterior(changes, states, transitions, first, track.starts, posterior)
        chances[:, rows] = posterior[:, 1:] @ np.tri(count)
    return chances


def undo(
    track: Track, chances: FloatArray, limbs: Limbs, threshold: float
) -> tuple[IntArray, Float32Array]:
    """Return whose detection each point should take, and the probability that this is wrong."""
    sources = np.tile(np.arange(track.scores.shape[1]), (len(track), 1))
    doubt = np.zeros_like(track.scores)
    for joint in np.flatnonzero((chances > _POSSIBLE).any(axis=0)):
        (one, other, _), chance = limbs.joints[joint].tolist(), chances[:, joint]
        # Where two swaps claim one point, the one between sides comes first and keeps it.
        [rows] = np.nonzero(chance > _POSSIBLE)
        rows = rows[(sources[rows, one] == one) & (sources[rows, other] == other)]
        made = chance[rows] > threshold
        sources[rows[made], one], sources[rows[made], other] = other, one
        wrong = np.where(made, 1 - chance[rows], chance[rows])
        for point in (one, other):
            doubt[rows, point] = np.maximum(doubt[rows, point], wrong)
    return sources, doubt
