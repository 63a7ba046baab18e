"""Corrupting true poses on purpose, so that what a refiner recovers can be measured."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from poseprior.arrays import FloatArray
from poseprior.poses import body_size
from poseprior.schemes import Leg

Seed = int | np.random.Generator


def add_noise(xy: FloatArray, percent: float, seed: Seed = 0) -> FloatArray:
    """Add the paper's Gaussian noise to poses (..., keypoints, 2).

    On each axis its standard deviation is ``percent`` of the pose's longer side (Section 5.3).
    """
    deviation = body_size(xy)[..., None, None] * percent / 100
    return np.asarray(xy + deviation * np.random.default_rng(seed).standard_normal(xy.shape))


class Fault(IntEnum):
    """What a ``FaultyDetector`` did to a point, besides jitter."""

    NONE = 0
    SIDE_SWAP = 1
    END_SWAP = 2
    COLLAPSE = 3
    JUMP = 4
    STUCK = 5
    GAP = 6


@dataclass(frozen=True, eq=False)
class SimulatedTrack:
    """A faulty detector's output.

    Attributes:
        xy: (frames, keypoints, 2) pixels, NaN in gaps.
        scores: (frames, keypoints), NaN in gaps.
        faults: (frames, keypoints) ``Fault`` values; the last one, where several met.
    """

    xy: FloatArray
    scores: FloatArray
    faults: NDArray[np.uint8]


@dataclass(frozen=True)
class FaultyDetector:
    """An imitation of a pose detector that is run on video.

    Distances are shares of the clip's median body size. Each fault is the share of the time that
    a point, or a pair of legs, spends in it. Faults come in episodes of random length.

    Attributes:
        jitter: The standard deviation of the ever-present error, on each axis.
        jitter_memory: Its correlation from one frame to the next.
        jumps: The point is displaced, and follows the animal at that offset.
        jump_distance: The median length of those offsets.
        sticking: The point stays on one spot of the background while the animal moves on.
        gaps: The point is missing.
        side_swaps: Left and right legs are exchanged below the body.
        end_swaps: The front and the back paw of one side are exchanged.
        collapses: Both legs of a pair are put on one of them.
        episode: The mean length of a fault, in frames.
        scores: "graded" falls with the error, as a heatmap's peak does; "saturated" is near 1
            except at gross errors; "uninformative" is random; "constant" is 1.
        overconfidence: The share of episodes that are scored as if nothing were wrong.
    """

    jitter: float = 0.012
    jitter_memory: float = 0.5
    jumps: float = 0.04
    jump_distance: float = 0.18
    sticking: float = 0.01
    gaps: float = 0.03
    side_swaps: float = 0.06
    end_swaps: float = 0.005
    collapses: float = 0.02
    episode: float = 4.0
    scores: Literal["graded", "saturated", "uninformative", "constant"] = "graded"
    overconfidence: float = 0.3

    def watch(self, truth: FloatArray, legs: Sequence[Leg] = (), seed: Seed = 0) -> SimulatedTrack:
        """Detect one animal, whose true points are ``truth`` (frames, keypoints, 2)."""
        rng = np.random.default_rng(seed)
        size = float(np.nanmedian(body_size(truth)))
        xy = truth.astype(float)
        faults = np.zeros(truth.shape[:2], np.uint8)
        doubt = np.zeros(truth.shape[:2])  # the error that the detector is aware of
        for fault, frames, points, wrong, suspicion in self._faults(truth, legs, size, rng):
            xy[frames, points] = wrong
            faults[frames, points] = fault
            doubt[frames, points] = suspicion * (rng.random() >= self.overconfidence)
        jitter = self._jitter(truth.shape, rng)
        xy += size * jitter
        scores = self._scores(doubt + np.linalg.norm(jitter, axis=-1), rng)
        return SimulatedTrack(xy, np.where(np.isnan(xy[..., 0]), np.nan, scores), faults)

    def _faults(
        self, truth: FloatArray, legs: Sequence[Leg], size: float, rng: np.random.Generator
    ) -> Iterator[tuple[Fault, slice, list[int], FloatArray | float, float]]:
        """Yield each episode's kind, frames, points and positions, and how wrong it looks."""

        def episodes(share: float) -> Iterator[slice]:
            count = rng.poisson(share * len(truth) / self.episode)
            starts = rng.integers(len(truth), size=count)
            lengths = rng.geometric(1 / self.episode, count)
            return map(slice, starts, starts + lengths)

        # A point on the wrong leg still looks like a leg, so it is scored fairly well.
        for leg in legs:
            top = int(len(leg.left) > 2)  # shoulders and hips are not confused
            left, right = list(leg.left[top:]), list(leg.right[top:])
            for frames in episodes(self.side_swaps):
                yield Fault.SIDE_SWAP, frames, left + right, truth[frames, right + left], 0.02
            for frames in episodes(self.collapses):
                lost, seen = (left, right) if rng.random() < 0.5 else (right, left)
                yield Fault.COLLAPSE, frames, lost, truth[frames, seen], 0.05
        if len(legs) > 1:
            first, last = legs[0], legs[-1]
            for paws in ([first.left[-1], last.left[-1]], [first.right[-1], last.right[-1]]):
                for frames in episodes(self.end_swaps):
                    yield Fault.END_SWAP, frames, paws, truth[frames, paws[::-1]], 0.04
        for point in range(truth.shape[1]):
            for fault, share in ((Fault.JUMP, self.jumps), (Fault.STUCK, self.sticking)):
                for frames in episodes(share):
                    distance = self.jump_distance * rng.lognormal(0, 0.5)
                    angle = rng.uniform(0, 2 * np.pi)
                    start = truth[frames, [point]][: 1 if fault is Fault.STUCK else None]
                    offset = size * distance * np.array([np.cos(angle), np.sin(angle)])
                    yield fault, frames, [point], start + offset, distance
            for frames in episodes(self.gaps):
                yield Fault.GAP, frames, [point], np.nan, 0.0

    def _jitter(self, shape: tuple[int, ...], rng: np.random.Generator) -> FloatArray:
        jitter = rng.standard_normal(shape)
        jitter[1:] *= np.sqrt(1 - self.jitter_memory**2)
        for frame in range(1, len(jitter)):
            jitter[frame] += self.jitter_memory * jitter[frame - 1]
        return self.jitter * jitter

    def _scores(self, doubt: FloatArray, rng: np.random.Generator) -> FloatArray:
        if self.scores == "constant":
            return np.ones_like(doubt)
        if self.scores == "uninformative":
            return rng.uniform(0.3, 1, doubt.shape)
        steepness = {"graded": 1.5, "saturated": 5}[self.scores]
        felt = doubt * rng.lognormal(0, 0.4, doubt.shape) / 0.08  # 1 where the score is a half
        return np.asarray(1 / (1 + felt**steepness))
