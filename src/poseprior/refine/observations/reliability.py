"""How often each source is right, and how exactly, as learnt from where the sources agree."""

from dataclasses import dataclass, replace

import numpy as np

from poseprior.arrays import Float32Array, FloatArray
from poseprior.poses import Candidates
from poseprior.refine.observations.modes import Evidence, by_point, choose
from poseprior.refine.video.track import squared

_CLAIMS = np.array([0, 0.05, 0.2, 0.45, 0.7, 0.9, 0.98, 1])
"""A source's chance and variance are linear between these."""

_USUAL_CHANCES = 0.98 * np.sqrt(_CLAIMS)
_USUAL_WIDENING = 1 + 4 * np.square(1 - _CLAIMS)
_MOST_DEVIATION = 0.03  # of body size: a source that is any further off is more often wrong
_LEAST_DEVIATION = 0.0003
_HELD = 20  # how many points each first guess is worth
_MOST_POINTS = 10_000
_ROUNDS = 16


@dataclass(frozen=True, eq=False)
class Reliability:
    """What has been learnt of each source.

    Attributes:
        chances, variances: (sources, claims) at each of ``_CLAIMS``.
        factors: (sources, keypoints) on the variance.
        agreement: (sources,) the share of its claims that another source bears out.
    """

    chances: FloatArray
    variances: FloatArray
    factors: FloatArray
    agreement: FloatArray

    @classmethod
    def guessed(cls, noise: FloatArray, keypoints: int) -> "Reliability":
        """Return what is usual of sources whose sure points have the variances ``noise``."""
        chances, factors = (
            np.tile(_USUAL_CHANCES, (len(noise), 1)),
            np.ones((len(noise), keypoints)),
        )
        return cls(chances, np.outer(noise, _USUAL_WIDENING), factors, np.zeros(len(noise)))

    def of(self, candidates: Candidates) -> Candidates:
        """Return the candidates with their chances and variances."""
        chances, variances = (np.empty_like(candidates.claims, np.float32) for _ in range(2))
        for at, source in enumerate(candidates.sources):
            claims = np.nan_to_num(candidates.claims[..., at])
            chances[..., at] = np.interp(claims, _CLAIMS, self.chances[source])
            variances[..., at] = np.interp(claims, _CLAIMS, self.variances[source])
            variances[..., at] *= self.factors[source]
        for source in {s for s in candidates.sources if candidates.sources.count(s) > 1}:
            own = np.equal(candidates.sources, source)
            chances[..., own] /= np.maximum(chances[..., own].sum(axis=-1, keepdims=True), 1)
        return replace(candidates, chances=chances, variances=variances)


def learn(candidates: Candidates, noise: FloatArray, *, independent: bool) -> Reliability:
    """Learn by expectation maximisation, from the rows in which several sources speak.

    ``noise`` (sources,) is a first guess at each one's variance. Two sources alone show only the
    sum of theirs, so its ratio is kept. Sources that are not ``independent`` agree on some of their
    errors, so they are never taken to be better than was guessed, and share their factors.
    """
    sources, keypoints = np.array(candidates.sources), candidates.xy.shape[1]
    firsts = np.unique(sources, return_index=True)[1]
    speaking = np.isfinite(candidates.xy[:, :, firsts, 0]).any(axis=1).sum(axis=1)
    rows = np.flatnonzero(speaking > 1)
    sample = candidates.take(rows[:: 1 + len(rows) * keypoints // _MOST_POINTS])
    claims = np.nan_to_num(by_point(sample.claims))
    levels = np.stack([np.interp(claims, _CLAIMS, one) for one in np.eye(len(_CLAIMS))], axis=1)
    known = first = Reliability.guessed(noise, keypoints)
    for _ in range(_ROUNDS if len(rows) else 0):
        known = _revised(known, Evidence.of(known.of(sample)), claims, levels.astype(np.float32))
        if not independent:
            chances = np.minimum(known.chances, first.chances)
            variances = np.maximum(known.variances, first.variances)
            factors = np.tile(np.exp(np.log(known.factors).mean(axis=0)), (len(noise), 1))
            known = replace(known, chances=chances, variances=variances, factors=factors)
    return known


def _revised(
    known: Reliability, evidence: Evidence, claims: Float32Array, levels: Float32Array
) -> Reliability:
    """Take one step. ``levels`` (candidates, claims, points) share each claim among ``_CLAIMS``."""
    choice, there = choose(evidence), evidence.chances > 0
    there &= (evidence.by_source(there.astype(np.float32)) > 0).sum(axis=0) > 1
    support = choice.support * there
    others = evidence.by_source(support).sum(axis=0) - evidence.by_source(support)
    # What no other source bears out keeps the chance that it had, less that of the chosen place.
    found = choice.chance / (1 + np.exp(-choice.log_odds.clip(-30, 30)))
    alone = evidence.chances / np.maximum(1 - evidence.chances, 0.01) * (1 - support) * there
    alone *= np.exp(-np.logaddexp(0, choice.log_odds))
    right = np.minimum(support * found + alone, 1)

    def by_level(values: Float32Array) -> FloatArray:
        return evidence.by_source(np.einsum("klp,kp->kl", levels, values)).astype(float)

    def by_keypoint(values: Float32Array) -> FloatArray:
        summed = evidence.by_source(values).reshape(len(known.factors), -1, known.factors.shape[1])
        return np.asarray(summed.sum(axis=1), float)

    rights, totals = by_level(right), by_level(there.astype(np.float32))
    overall = (rights.sum(axis=1) + 1) / (totals @ _USUAL_CHANCES + 1)
    usual = np.minimum(np.outer(overall, _USUAL_CHANCES), _USUAL_CHANCES[-1])
    chances = (rights + _HELD * usual) / (totals + _HELD)

    # MacKay's step: squared residuals over the degrees of freedom that each candidate leaves them.
    strain = squared(evidence.xy - choice.xy[:, None]) / evidence.variances
    weights = support * np.minimum(others[evidence.sources], 1)
    leverage = support * choice.variance / (evidence.variances * (1 + strain / 6))
    freedom = weights * (1 - leverage).clip(0.02, 1)
    power = weights * strain * 4 / (6 + strain)
    level = (by_level(power).sum(axis=1) + 1) / (by_level(freedom).sum(axis=1) + 1)
    steps = [
        (total(power) / level[:, None] + _HELD) / (total(freedom) + _HELD)
        for total in (by_level, by_keypoint)
    ]
    variances = known.variances * level[:, None] * np.sqrt(steps[0])
    borne_out = evidence.by_source(weights * claims).sum(axis=1)
    return Reliability(
        chances=chances,
        variances=variances.clip(_LEAST_DEVIATION**2, _MOST_DEVIATION**2 * _USUAL_WIDENING),
        factors=(known.factors * np.sqrt(steps[1])).clip(0.25, 4),
        agreement=borne_out / (evidence.by_source(there * claims).sum(axis=1) + 1e-6),
    )
