"""Trying each kind of repair on a file before trusting it, by planting faults of that kind."""

from dataclasses import replace

import numpy as np

from poseprior.arrays import BoolArray, Float32Array, FloatArray
from poseprior.refine.video import inference, outliers, steps, swaps
from poseprior.refine.video.inference import TrackModel
from poseprior.refine.video.track import squared

_PLANTED = 0.05  # the share of a track that the self-check damages
_SHORT, _LONGEST = 5, 8  # frames of each point that it damages at least, and at a time
_PRIOR_SWAPS = 30  # points that are taken to have been put back rightly
_PLANTINGS, _PRECISE = 6, 0.9
_FEWEST_HIDDEN = 10


def _episodes(frames: int, count: int, rng: np.random.Generator) -> BoolArray:
    """Return (frames, count): short random stretches in which to plant a fault."""
    share, longest = np.clip(_SHORT / frames, _PLANTED, 0.25), min(_LONGEST, 1 + frames // 8)
    begins = rng.random((frames, count)) < 2 * share / (longest + 1)
    times = np.arange(frames)[:, None]
    ends = begins * (times + rng.integers(1, longest + 1, begins.shape))
    return np.asarray(times < np.maximum.accumulate(ends))


def hidden_points(
    first: inference.FirstPass,
    detector: TrackModel,
    coupling: Float32Array,
    rates: outliers.PointRates,
    rng: np.random.Generator,
) -> tuple[FloatArray, float]:
    """Hide confident points and fill them in.

    Returns their misses (frames, points) in body sizes, NaN for the other points, and the factor
    on the posterior's variance under which those are likeliest.
    """
    track = first.track
    hidden = _episodes(len(track), track.scores.shape[1], rng) & track.seen
    hidden[~(track.seen & ~hidden).any(axis=1)] = False
    detector = replace(
        detector, limbs=swaps.Limbs(detector.limbs.joints[:0]), swap_rates=np.empty(0)
    )
    again = inference.first_pass(replace(track, scores=track.scores * ~hidden), detector)
    path = inference.second_pass(again, detector, coupling, rates).path
    tested = hidden & track.confident & (first.inliers > 0.5)
    tested &= np.add(*track.lags(again.track.seen)) <= 2 * _LONGEST  # as a trusted fill would be
    tested &= tested.sum() >= _FEWEST_HIDDEN
    squares = squared(track.xy - path.xy)
    misses = np.where(tested, np.sqrt(squares) / inference.local_size(track, path), np.nan)
    factors = np.geomspace(8, 0.25, 21, dtype=np.float32)[:, None]
    fits = steps.student(squares[tested], factors * path.variance[tested] + first.jitter[tested])
    # One imagined miss keeps a small check from going far from 1.
    best = (np.log(fits + 1e-30).sum(axis=1) - np.square(np.log(factors[:, 0]))).argmax()
    return misses[:, : track.count], float(factors[best, 0])


def swap_precision(
    first: inference.FirstPass, detector: TrackModel, rng: np.random.Generator
) -> float:
    """Plant swaps, and return the share of the changes that undo them rather than spread them.

    One planting has few episodes, so it is repeated while the share is low enough to matter.
    """
    undone = changed = _PRIOR_SWAPS
    for _ in range(_PLANTINGS if len(detector.limbs.joints) else 0):
        right, total = _planted_swaps(first, detector, rng)
        undone, changed = undone + right, changed + total
        if undone >= _PRECISE * changed:
            break
    return undone / changed


def _planted_swaps(
    first: inference.FirstPass, detector: TrackModel, rng: np.random.Generator
) -> tuple[int, int]:
    """Return how many points one planting has put back rightly, and how many it has changed."""
    track, limbs = first.track, detector.limbs
    sides = detector.mirror[limbs.joints[:, 0]] == limbs.joints[:, 1]
    pairs = np.cumsum(limbs.joints[:, 2] == 0) - 1
    episodes = _episodes(len(track), len(limbs.each), rng)[:, pairs]
    planted = swaps.undo(track, episodes * sides * 1.0, limbs, 0.5)[0]
    damaged = track.swapped(planted)
    evidence = inference.Evidence.of(damaged, detector.jitter, limbs, detector.bones, first.limits)
    found = inference.infer_swaps(evidence, detector)[0]
    # Only a change that goes far enough to matter is counted.
    far = (squared(damaged.swapped(found).xy - damaged.xy) > steps.JUMP / 4) & damaged.confident
    return int(np.count_nonzero(far & (found == planted))), int(np.count_nonzero(far))
