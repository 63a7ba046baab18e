"""Which limbs are swapped: a hidden Markov model for each pair, of how many joints are crossed.

A swap shows at its ends, where each point goes on from the other's path. Every frame that it
lasts goes against the detector, and costs evidence that the shape can at most make up.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from poseprior.arrays import Float32Array, FloatArray, IntArray
from poseprior.kernels import chains
from poseprior.prior.prior import swappable
from poseprior.refine.video.bones import Bones
from poseprior.refine.video.shapes import MEMORY
from poseprior.refine.video.steps import Shifts, around, between, student
from poseprior.refine.video.track import NEAR, WIDE, Track, across, earlier, squared
from poseprior.schemes.body import Body

_RATE = 1e-3  # that a swap begins in a frame, before the file is seen
_PRIOR_FRAMES = 300  # what that counts for
_STAY = 0.9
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

    def each(self) -> Sequence[IntArray]:
        """Return the rows of ``joints`` that make up each pair of limbs."""
        return np.split(np.arange(len(self.joints)), np.flatnonzero(self.joints[:, 2] == 0))[1:]


def flip_evidence(track: Track, inertia: Shifts, limbs: Limbs) -> Float32Array:
    """Return (frames, joints): the likelihood ratio for a change of sides since the last frame."""
    filled = track.interpolated(track.xy, track.seen)[0]
    one, other = limbs.joints[:, 0], limbs.joints[:, 1]
    values = filled, earlier(filled), *around(track, track.steps(filled))
    left, right = ([each.take(side, axis=2) for each in values] for side in (one, other))
    variance = (inertia.variance.take(one, axis=1) + inertia.variance.take(other, axis=1)) / 2

    def density(source: list[Float32Array], target: list[Float32Array]) -> Float32Array:
        steps, before, after = target[0] - source[1], source[2], target[3]
        squares = squared(steps - between(steps, before, after))
        smooth = student(squares, variance)
        # The more the steps before and after differ, the less it says that one lies between them.
        return np.asarray(smooth / (1 + np.sqrt(squared(after - before) / (6 * variance))) + _LEAP)

    crossed = density(left, right) * density(right, left)
    ratio = crossed / (density(left, left) * density(right, right))
    # Where two limbs pass each other they seem to stick or bounce, which says nothing of a swap.
    apart = squared(left[0] - right[0])
    apart = np.square(np.minimum(apart, earlier(apart)) / _MEETING)
    ratio = np.minimum(ratio, ratio ** (apart / (1 + apart)))
    return np.where(track.linked[:, one] & track.linked[:, other], ratio, np.float32(1))


def swap_rates(flips: Float32Array, limbs: Limbs) -> FloatArray:
    """Return how often each pair begins a swap, from the changes of side that are beyond doubt."""
    nats = [np.log(flips[:, rows]).cumsum(axis=1).max(axis=1) for rows in limbs.each()]
    begun = np.array([np.count_nonzero(each > _CERTAIN_NATS) / 2 for each in nats])
    return np.asarray((begun + _RATE * _PRIOR_FRAMES) / (len(flips) + _PRIOR_FRAMES))


def body_evidence(
    track: Track, shape_odds: Float32Array, limbs: Limbs, bones: Bones, limits: Float32Array
) -> Float32Array:
    """Return (frames, joints): the likelihood ratio for being crossed as far as each joint.

    ``shape_odds`` are the log ratios under the body's shapes.
    """

    def impossible(sources: IntArray, chosen: IntArray) -> Float32Array:
        one, other = sources[bones.ends[:, chosen]]
        over = squared(track.xy[..., one] - track.xy[..., other]) > limits[:, chosen]
        return across(over & track.seen[:, one] & track.seen[:, other])[:, 0]

    logs = np.clip(shape_odds / MEMORY, -math.log(2), -math.log(_STAY))
    points, more = np.arange(track.count), np.empty_like(logs)
    for rows in limbs.each():
        sources = points.copy()
        for row in rows:
            one, other, _ = limbs.joints[row]
            sources[[one, other]] = other, one
            chosen = np.flatnonzero((sources != points)[bones.ends].any(axis=0))
            more[:, row] = impossible(sources, chosen) - impossible(points, chosen)
    # The input may be a rare pose, so however long its bones look wrong, that counts only once.
    lasting = np.maximum(track.local_mean(more < 0, WIDE) * (2 * WIDE / NEAR), 1)
    return np.asarray(np.exp(logs + math.log(_IMPOSSIBLE_BONE) * np.maximum(more, more / lasting)))


def crossed(
    track: Track, flips: Float32Array, shape_odds: Float32Array, limbs: Limbs, rates: FloatArray
) -> FloatArray:
    """Return (frames, joints): the probability that each joint is crossed."""
    chances = np.empty(flips.shape)
    for rows, rate in zip(limbs.each(), rates, strict=True):
        transitions = np.full((len(rows) + 1,) * 2, rate / len(rows))
        np.fill_diagonal(transitions, _STAY)
        transitions[:, 0] = 1 - _STAY
        transitions[0, 0] = 1 - rate
        first = transitions[0] / np.r_[1, transitions[1:, 0]]
        posterior = np.empty((len(track), len(rows) + 1))
        changes, states = (
            np.ascontiguousarray(each[:, rows], float) for each in (flips, shape_odds)
        )
        chains.swap_posterior(changes, states, transitions, first, track.starts, posterior)
        chances[:, rows] = posterior[:, 1:] @ np.tri(len(rows))
    return chances


def undo(
    track: Track, chances: FloatArray, limbs: Limbs, threshold: float
) -> tuple[IntArray, Float32Array]:
    """Return whose detection each point should take, and the probability that this is wrong."""
    sources = np.tile(np.arange(track.scores.shape[1]), (len(track), 1))
    doubt = np.zeros_like(track.scores)
    for (one, other, _), chance in zip(limbs.joints, chances.T, strict=True):
        # Where two swaps claim one point, the one between sides comes first and keeps it.
        [rows] = np.nonzero(chance > 0.01)
        rows = rows[(sources[rows, one] == one) & (sources[rows, other] == other)]
        made = chance[rows] > threshold
        sources[rows[made], one], sources[rows[made], other] = other, one
        for point in (one, other):
            wrong = np.where(made, 1 - chance[rows], chance[rows])
            doubt[rows, point] = np.maximum(doubt[rows, point], wrong)
    return sources, doubt
