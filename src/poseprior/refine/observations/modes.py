"""The posterior over one point's place, given every source's candidates.

A source says that the point is near one of its candidates, each with its chance, or else anywhere.
Sources multiply, so the posterior has a mode wherever some of them agree. Lengths are in body
sizes, and arrays have the points along their last axis.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from poseprior.arrays import BoolArray, Float32Array, FloatArray, IntArray
from poseprior.poses import HIT_DISTANCE, Candidates
from poseprior.refine.video.motion import Belief
from poseprior.refine.video.steps import student
from poseprior.refine.video.track import squared

_ANYWHERE = 1 / (2 * math.pi * 0.3**2)  # the density of a place that is only near the animal
_LEAST_DOUBT = 0.002  # that a source has none of its candidates right
_NEGLIGIBLE = 0.02  # the chance under which a candidate is no rival
_UNFORESEEN = 0.01  # the least that the body and time make of a place, against their favourite
_CLIMBS = 3
_REMOTE = 1e3


@dataclass(frozen=True, eq=False)
class Evidence:
    """``Candidates`` as the arithmetic takes them. One that is missing has no chance.

    Attributes:
        xy: (2, candidates, points).
        chances, variances: (candidates, points).
        sources: (candidates,).
    """

    xy: Float32Array
    chances: Float32Array
    variances: Float32Array
    sources: IntArray

    @classmethod
    def of(cls, candidates: Candidates) -> Self:
        xy = by_point(candidates.xy / candidates.sizes[:, None, None, None]).swapaxes(0, 1)
        there = np.abs(xy[0]) + np.abs(xy[1]) < _REMOTE
        chances, variances = by_point(candidates.chances), by_point(candidates.variances)
        xy, chances = np.where(there, xy, 0), np.where(there, chances, 0)
        return cls(xy, chances, np.where(there, variances, 1), np.array(candidates.sources))

    def at(self, points: IntArray) -> Self:
        arrays = ("xy", "chances", "variances")
        return replace(self, **{name: getattr(self, name).take(points, -1) for name in arrays})

    def by_source(self, values: Float32Array) -> Float32Array:
        """Add up (candidates, points) into (sources, points)."""
        members = np.arange(self.sources.max() + 1)[:, None] == self.sources
        return np.asarray(members.astype(np.float32) @ values)

    def doubts(self) -> Float32Array:
        """Return (sources, points): the chance that a source has no right candidate."""
        return np.maximum(1 - self.by_source(self.chances), _LEAST_DOUBT)


def by_point(values: FloatArray) -> Float32Array:
    """Turn (rows, keypoints, ...) into (..., points)."""
    flat = values.reshape(-1, *values.shape[2:])
    return np.ascontiguousarray(np.moveaxis(flat, 0, -1), np.float32)


@dataclass(frozen=True, eq=False)
class Choice:
    """One place for each point.

    Attributes:
        xy, variance: (2, points) and (points,).
        support: (candidates, points) the chance that each is a sighting of this place.
        chance: (points,) that the point is here and not at another mode.
        log_odds: (points,) of the modes against every source being wrong.
    """

    xy: Float32Array
    variance: Float32Array
    support: Float32Array
    chance: Float32Array
    log_odds: Float32Array


def choose(
    evidence: Evidence, expected: Belief | None = None, harm: Float32Array | None = None
) -> Choice:
    """Return the place that is likeliest to be right, for each point.

    ``expected`` is where the body and time put it without its candidates; NaN where they cannot.
    ``harm`` (points,) is the odds that it takes to overrule the first candidate.
    """
    surest = evidence.chances.argmax(axis=0)
    choice = _climbed(evidence, surest)
    rivals = np.flatnonzero(((evidence.chances > _NEGLIGIBLE) & (choice.support < 0.5)).any(axis=0))
    if len(rivals):
        among = _among_modes(
            evidence.at(rivals),
            expected and Belief(expected.xy[:, rivals], expected.variance[rivals]),
            1 if harm is None else harm[rivals],
        )
        for name, values in vars(among).items():
            getattr(choice, name)[..., rivals] = values
    return choice


def _climbed(evidence: Evidence, start: IntArray) -> Choice:
    """Return the mode that lies uphill of one candidate of each point, by mean shift."""
    points = np.arange(len(start))
    xy, slack = evidence.xy[:, start, points], evidence.variances[start, points]
    doubts, chances = evidence.doubts(), evidence.chances / np.float32(_ANYWHERE)
    for _ in range(_CLIMBS):
        squares, variances = squared(evidence.xy - xy[:, None]), evidence.variances + slack
        densities = chances * student(squares, variances)
        likelihoods = evidence.by_source(densities) + doubts
        support = densities / likelihoods[evidence.sources]
        weights = support / (evidence.variances * (1 + squares / (6 * variances))) + 1e-6
        variance = 1 / weights.sum(axis=0)
        xy, slack = (weights * evidence.xy).sum(axis=1) * variance, np.zeros_like(slack)
    # Laplace's approximation. The width is no more than that of the candidates that make the peak.
    width = np.minimum(variance, (support * evidence.variances).max(axis=0) + 1e-12)
    log_odds = np.log(likelihoods / doubts).sum(axis=0) + np.log(2 * math.pi * _ANYWHERE * width)
    return Choice(xy, variance, support, np.ones_like(variance), log_odds)


def _among_modes(evidence: Evidence, expected: Belief | None, harm: Float32Array | int) -> Choice:
    count, points = evidence.chances.shape
    modes = [_climbed(evidence, np.full(points, start)) for start in range(count)]
    xy = np.stack([mode.xy for mode in modes], axis=1)
    variance, support, log_odds = (
        np.stack([getattr(mode, name) for mode in modes])
        for name in ("variance", "support", "log_odds")
    )
    top = log_odds.max(axis=0)
    apart = squared(xy[:, :, None] - xy[:, None])
    there: BoolArray = evidence.chances > 0
    repeats = ((apart < variance) & there[:, None]).sum(axis=0)  # starts that reach one mode
    masses = there * np.exp(log_odds - top) / np.maximum(repeats, 1)
    log_odds = top + np.log(masses.sum(axis=0) + 1e-30)
    if expected is not None:
        fit = student(squared(xy - expected.xy[:, None]), expected.variance + variance) * there
        masses = masses * (np.nan_to_num(fit / (fit.max(axis=0) + _ANYWHERE)) + _UNFORESEEN)
    masses = masses / (masses.sum(axis=0) + 1e-30)

    # Two modes that are closer than a hit's width can both be hit, from between them.
    worth = masses * (1 + (harm - 1) * support[:, 0])
    near = np.exp(-np.square(apart / (1.5 * HIT_DISTANCE) ** 2))
    best = (near * worth).sum(axis=1).argmax(axis=0)
    near = near[best, :, np.arange(points)].T
    shares = masses * near + 1e-30
    shares /= shares.sum(axis=0)
    place = (shares * xy).sum(axis=1)
    variance = (shares * (variance + squared(xy - place[:, None]) / 2)).sum(axis=0)
    chance = (masses * near).sum(axis=0)
    return Choice(place, variance, (shares[:, None] * support).sum(axis=0), chance, log_odds)
