"""Letting any refiner choose among a point's candidates.

Where sources disagree, the point is hidden from the refiner, which says where the body and time
would put it. That is its prior. The surest choices are then shown, and help to settle the rest.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from poseprior.arrays import BoolArray, Float32Array, FloatArray
from poseprior.poses import HIT_DISTANCE, Candidates, Estimate, Reason
from poseprior.prior.membership import refinable
from poseprior.refine.observations.modes import Choice, Evidence, by_point, choose
from poseprior.refine.refiner import Clip
from poseprior.refine.video.inference import HARM
from poseprior.refine.video.motion import Belief
from poseprior.rowwise import joined
from poseprior.scores import CONFIDENT, UNSEEN

_SETTLED = (0.995, 0.9)  # in each round, the chance from which a choice is shown


def consensus(candidates: Candidates) -> tuple[FloatArray, FloatArray]:
    """Return the likeliest places by the candidates alone, and the median source's claim there."""
    evidence = Evidence.of(candidates)
    xy, votes = _placed(candidates, evidence, choose(evidence))
    return xy, _median(votes).reshape(xy.shape[:2])


def among_candidates(
    predict: Callable[[Sequence[Clip]], Estimate], clips: Sequence[Clip], sure: float
) -> Estimate:
    """Refine clips that have candidates by a refiner's ``predict``. ``sure`` is the sure score."""
    given = joined(clips)
    candidates = _without_hidden(given)
    evidence, shape = Evidence.of(candidates), given.xy.shape[:2]
    others = evidence.sources > (0 if candidates.own else -1)
    observed = np.reshape((evidence.chances[others] > 0).any(axis=0), shape)
    firm = (by_point(candidates.claims)[0] >= CONFIDENT) & candidates.own
    harm = np.where(firm, np.float32(HARM), np.float32(1))

    def chosen(choice: Choice) -> Clip:
        xy, votes = _placed(candidates, evidence, choice)
        # Members vote on a score, but a detector's fault does not count against the picture.
        claims = np.fmax.reduce(votes) * choice.chance if candidates.own else _median(votes)
        claims = claims.reshape(shape)
        # A faint candidate adds nothing to what a refiner would fill a gap with.
        taken = observed & ((claims >= UNSEEN) | np.isfinite(given.xy[..., 0]))
        xy, scores = np.where(taken[..., None], xy, given.xy), given.scores
        if scores is not None and sure:
            scores = np.where(taken, claims * sure, scores)
        return Clip(xy, scores, given.frames)

    def predicted(clip: Clip) -> Estimate:
        ends = np.cumsum([0, *map(len, clips)])
        parts = [clip.take(slice(*each)) for each in pairwise(ends)]
        return predict(parts)

    choice = choose(evidence, harm=harm)
    expected = Belief(np.full_like(choice.xy, np.nan), np.full_like(choice.variance, np.nan))
    for settled in _SETTLED:
        clip, hidden = chosen(choice), observed & (choice.chance.reshape(shape) < settled)
        if given.frames is None:
            hidden &= refinable(np.where(hidden[..., None], np.nan, clip.xy))[:, None]
        if not hidden.any():
            break
        clip.xy[hidden] = np.nan
        _expect(expected, predicted(clip), hidden, candidates.sizes)
        choice = choose(evidence, expected, harm)
    clip = chosen(choice)
    support = choice.support[others].sum(axis=0).reshape(shape)
    return _accounted(predicted(clip), given, clip, choice, support > (1.5 - candidates.own))


def _without_hidden(clip: Clip) -> Candidates:
    """Return a clip's candidates, less what stands behind a point that has been taken from it."""
    candidates = clip.candidates
    assert candidates is not None
    behind = np.arange(len(candidates.sources)) < (1 if candidates.own else np.inf)
    gone = np.isnan(clip.xy[..., :1]) & behind
    return replace(candidates, chances=np.where(gone, 0, candidates.chances))


def _placed(
    candidates: Candidates, evidence: Evidence, choice: Choice
) -> tuple[FloatArray, Float32Array]:
    """Return the choice in pixels, and (sources, points) each source's claim there, or NaN."""
    xy = choice.xy.T.astype(float)
    xy[~(evidence.chances > 0).any(axis=0)] = np.nan
    support = choice.support / (choice.support.max(axis=0) + 1e-30)
    claims = by_point(candidates.claims)
    votes = evidence.by_source(np.nan_to_num(claims) * support)
    votes[evidence.by_source(np.isfinite(claims).astype(np.float32)) == 0] = np.nan
    return xy.reshape(*candidates.xy.shape[:2], 2) * candidates.sizes[:, None, None], votes


def _median(votes: Float32Array) -> FloatArray:
    """Return the median of the votes that are not NaN, or 0. NumPy's own is far slower."""
    count = np.isfinite(votes).sum(axis=0)
    middle = np.take_along_axis(np.sort(votes, axis=0), np.stack([(count - 1) // 2, count // 2]), 0)
    return np.asarray(np.nan_to_num(middle.mean(axis=0, dtype=float)))


def _expect(expected: Belief, estimate: Estimate, hidden: BoolArray, sizes: FloatArray) -> None:
    """Enter where the refiner put the hidden points, in body sizes."""
    variance = estimate.covariance[..., ::2].mean(axis=-1) / sizes[:, None] ** 2
    expected.xy[:, hidden.ravel()] = (estimate.xy / sizes[:, None, None])[hidden].T
    expected.variance[hidden.ravel()] = variance[hidden]


def _accounted(
    estimate: Estimate, given: Clip, chosen: Clip, choice: Choice, seconded: BoolArray
) -> Estimate:
    """Make an estimate of the ``chosen`` points into one of the ``given`` ones."""
    candidates = given.candidates
    assert candidates is not None
    radius = HIT_DISTANCE * candidates.sizes[:, None]

    def near(one: FloatArray, other: FloatArray) -> BoolArray:
        return np.asarray(np.linalg.norm(one - other, axis=-1) <= radius)

    elsewhere = ~near(chosen.xy, given.xy) & np.isfinite(chosen.xy[..., 0])
    # A swap is two points that have each gone to the other's detection.
    rows, points = np.nonzero(elsewhere)
    apart = np.linalg.norm(chosen.xy[rows, points, None] - given.xy[rows], axis=-1)
    partners = np.nan_to_num(apart, nan=np.inf).argmin(axis=1)
    across = np.linalg.norm(chosen.xy[rows, partners] - given.xy[rows, points], axis=-1)
    swapped = np.maximum(apart[np.arange(len(rows)), partners], across) <= radius[rows, 0]
    reasons = estimate.reasons.copy()
    reasons[rows, points] = np.where(swapped, Reason.SWAP, Reason.OUTLIER)

    followed = near(estimate.xy, chosen.xy)
    chance: Float32Array = choice.chance.reshape(reasons.shape)
    confidence = estimate.confidence * np.where(followed, chance, 1)
    # Only a sure detection that stays is vouched for beyond how plainly the picture shows it.
    vouched = near(estimate.xy, given.xy) & (candidates.claims[..., 0] >= CONFIDENT)
    confidence = np.where(
        vouched | np.isnan(confidence), confidence, np.fmin(confidence, candidates.in_view)
    )
    if estimate.rejected is not None:  # What a refiner leaves in place is the chosen point.
        estimate = replace(estimate, rejected=estimate.rejected & ~(elsewhere & followed))
    return replace(estimate, confidence=confidence, reasons=reasons, supported=seconded & followed)
