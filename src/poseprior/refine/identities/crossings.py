"""Where motion cannot tell two animals apart, their proportions over the whole sequence may."""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from poseprior.arrays import Float32Array, FloatArray, IntArray
from poseprior.kernels.linking import DECIDED

if TYPE_CHECKING:
    from poseprior.refine.identities.motion import Followed

_PAIRS, _MOST_POSES, _MOST_POINTS = 6, 500, 40
_PAUSE = 10  # frames; doubts about two animals that are closer in time are one crossing
_STRETCH, _FEWEST_STRETCHES = 25, 8  # poses whose mean is one measurement; measurements
_LEAST_SPREAD = 0.01  # of a length
_CORRELATION = 0.5  # between lengths, which all grow with the animal
_TRACKER_RIGHT = math.log(10)  # log odds at a crossing


@dataclass(frozen=True)
class Encounter:
    """Frames in which two animals could have been exchanged.

    Attributes:
        row: The pose that is most in doubt, and ``margin`` its log odds against the exchange.
        rival_row: The other animal's last pose by then.
    """

    first: int
    last: int
    animals: tuple[int, int]
    row: int
    rival_row: int
    margin: float


def steadiest_pairs(xy: FloatArray) -> IntArray:
    """Return (2, pairs): the points whose distance varies least, of those often seen together."""
    points = np.argsort(np.isnan(xy[..., 0]).sum(axis=0), kind="stable")[:_MOST_POINTS]
    pairs = points[np.array(np.triu_indices(len(points), 1))]
    lengths = log_lengths(xy[:: 1 + len(xy) // _MOST_POSES], pairs)
    counts = np.isfinite(lengths).sum(axis=0)
    usual = counts > counts.max(initial=0) / 2
    spread = np.nanstd(lengths[:, usual], axis=0)
    return np.asarray(pairs[:, usual][:, np.argsort(spread, kind="stable")[:_PAIRS]])


def log_lengths(xy: FloatArray, pairs: IntArray) -> Float32Array:
    """Return (poses, pairs): the logarithms of the distances, NaN where there is none."""
    squares = np.square(xy[:, pairs[0]] - xy[:, pairs[1]]).sum(axis=-1)
    return np.asarray(np.log(np.where(squares > 0, squares, np.nan)) / 2, np.float32)


def decide(poses: Followed) -> tuple[IntArray, list[Encounter]]:
    """Return each pose's animal once proportions have had their say, and what is still in doubt."""
    order = np.argsort(poses.animal, kind="stable")
    numbers, starts = np.unique(poses.animal[order], return_index=True)
    rows: dict[int, IntArray] = dict(
        zip(numbers.tolist(), np.split(order, starts[1:]), strict=True)
    )
    encounters = _encounters(poses, rows)
    if not encounters:
        return poses.animal, []
    met = defaultdict(list)
    for encounter in encounters:
        for animal in encounter.animals:
            met[animal].append(encounter)
    stretches = {animal: _between(poses, rows[animal], met[animal]) for animal in met}
    spread = _spread([each for parts in stretches.values() for each in parts])

    # Of each chain of poses: the animal that it now shows, and the stretches that are yet to come.
    shows = {chain: chain for chain in met}
    coming = {chain: iter(parts) for chain, parts in stretches.items()}
    known = {chain: _totals(next(coming[chain])) for chain in met}
    changes, undecided = defaultdict(list), []
    for encounter in encounters:
        one, other = encounter.animals
        after = [_totals(next(coming[chain])) for chain in (one, other)]
        before = [known[shows[chain]] for chain in (one, other)]
        against = _against_exchange(before, after, spread)
        # Motion that favours an exchange has had its say, and may be that of one faulty pose.
        if against + max(encounter.margin, 0) < -DECIDED - _TRACKER_RIGHT:
            shows[one], shows[other] = shows[other], shows[one]
            for chain in (one, other):
                changes[chain].append((poses.frames[encounter.row], shows[chain]))
        elif against + encounter.margin < DECIDED:
            undecided.append(encounter)
        for chain, totals in zip((one, other), after, strict=True):
            known[shows[chain]] = known[shows[chain]] + totals
    animals = poses.animal.copy()
    for chain, found in changes.items():
        frames, shown = zip(*found, strict=True)
        since = np.searchsorted(frames, poses.frames[rows[chain]], side="right")
        animals[rows[chain]] = np.array([chain, *shown])[since]
    return animals, undecided


def _encounters(poses: Followed, chains: dict[int, IntArray]) -> list[Encounter]:
    """Return the runs of doubt between poses that have tracks, in order of time."""
    [rows] = np.nonzero((poses.margin < DECIDED) & (poses.tracks >= 0))
    rows = rows[np.isin(poses.rival[rows], poses.animal[poses.tracks >= 0])]
    pairs = np.sort([poses.animal[rows], poses.rival[rows]], axis=0)
    order = np.lexsort((poses.frames[rows], *pairs))
    rows, pairs = rows[order], pairs[:, order]
    cuts = np.flatnonzero(np.diff(pairs).any(axis=0) | (np.diff(poses.frames[rows]) > _PAUSE)) + 1
    found = []
    for run in np.split(rows, cuts) if len(rows) else []:
        row = int(run[poses.margin[run].argmin()])
        first, last = int(poses.frames[run[0]]), int(poses.frames[run[-1]])
        animals = int(poses.animal[row]), int(poses.rival[row])
        rivals = chains[animals[1]]
        rival_row = int(rivals[max(int(np.searchsorted(rivals, row)) - 1, 0)])
        found.append(Encounter(first, last, animals, row, rival_row, float(poses.margin[row])))
    return sorted(found, key=lambda encounter: encounter.row)


def _between(poses: Followed, rows: IntArray, encounters: list[Encounter]) -> list[FloatArray]:
    """Return the mean lengths (stretches, pairs) before, between and after the encounters."""
    frames = poses.frames[rows]
    starts = np.searchsorted(frames, [each.last + 1 for each in encounters]).tolist()
    stops = np.searchsorted(frames, [each.first for each in encounters]).tolist()
    parts = []
    for start, stop in zip([0, *starts], [*stops, len(rows)], strict=True):
        count = max(stop - start, 0) // _STRETCH
        lengths = poses.lengths[rows[start : start + count * _STRETCH]]
        sums, counts = _totals(lengths.reshape(count, _STRETCH, lengths.shape[1]).swapaxes(0, 1))
        parts.append(sums / np.where(counts > _STRETCH / 2, counts, np.nan))
    return parts


def _totals(values: FloatArray | Float32Array) -> FloatArray:
    """Return the sums and the counts of what is known, along the first axis."""
    return np.array([np.nansum(values, axis=0), np.isfinite(values).sum(axis=0)], float)


def _mean(totals: FloatArray) -> FloatArray:
    return np.asarray(totals[0] / np.where(totals[1] > 0, totals[1], np.nan))


def _spread(parts: list[FloatArray]) -> FloatArray:
    """Return (pairs,): how much one animal's stretches differ; NaN with too few to tell."""
    squares = np.concatenate([np.square(part - _mean(_totals(part))) for part in parts])
    freedom = sum(np.maximum(np.isfinite(part).sum(axis=0) - 1, 0) for part in parts)
    variance = np.nansum(squares, axis=0) / np.where(freedom >= _FEWEST_STRETCHES, freedom, np.nan)
    return np.asarray(np.sqrt(variance + _LEAST_SPREAD**2))


def _against_exchange(
    before: list[FloatArray], after: list[FloatArray], spread: FloatArray
) -> float:
    """Return the log odds that two animals' totals go on in the same order, and not the other.

    Posture and perspective drift, so a long mean is trusted no more than a single stretch.
    """
    old, new = (np.array([_mean(totals) for totals in each]) for each in (before, after))
    misfits = 2.5 * np.log1p(np.square((old[:, None] - new) / spread) / 4)  # Student's t, of four
    odds = misfits[0, 1] + misfits[1, 0] - misfits[0, 0] - misfits[1, 1]
    odds = odds[np.isfinite(odds)]
    return float(odds.sum() / (1 + (len(odds) - 1) * _CORRELATION))
