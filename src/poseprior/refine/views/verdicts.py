"""From the 3D track to what changes in each view, and how sure that is."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import fdtr

from poseprior.arrays import BoolArray, FloatArray, IntArray
from poseprior.cameras import Camera
from poseprior.poses import HIT_DISTANCE, Estimate, Reason, Refinement, body_size
from poseprior.refine import outcome
from poseprior.refine.sampling import Inventory
from poseprior.refine.settings import Settings
from poseprior.refine.video import motion, steps
from poseprior.refine.video.inference import HARM, presence
from poseprior.refine.video.track import NEAR, Track, padded
from poseprior.refine.views.geometry import length
from poseprior.refine.views.inference import Evidence, Posterior, fault_odds
from poseprior.refine.views.tracking import Trial
from poseprior.scores import CONFIDENT, FAINT, full_score, sure_score
from poseprior.wording import counted

_CONVINCED = HARM / (1 + HARM)
_IN_DOUBT = 0.25  # a detection less likely than this to be right loses its score
_WITHHOLDING = ("repair", "keep", "keep_scores")
_NEAR_MISS = 2  # times a hit's distance: how far a sure detection may be from the others' place
_FACTORS = np.geomspace(16, 0.5, 21)[:, None]


@dataclass(frozen=True, eq=False)
class Found:
    """What all the views say of one, in the recording's frames and points.

    Attributes:
        estimate: In pixels.
        informed: Where other views decide, so that ``estimate`` replaces this one's own.
        check: The self-check's finding, as a sentence.
    """

    estimate: Estimate
    informed: BoolArray
    check: str


def unswapped(evidence: Evidence, posterior: Posterior) -> tuple[FloatArray, FloatArray]:
    """Return the detections and their scores, with the swaps undone."""
    undone, mirror = posterior.swapped > 0.5, evidence.mirror
    xy = np.where(undone[..., None], evidence.detections[:, :, mirror], evidence.detections)
    return xy, np.where(undone, evidence.scores[:, :, mirror], evidence.scores)


def _as_track(xy: FloatArray, scores: FloatArray, starts: BoolArray) -> Track:
    lanes = padded(np.moveaxis(xy[..., :2], -1, 0))
    return Track(lanes, padded(scores), scores.shape[1], starts, np.arange(len(xy)), np.zeros(2))


def _path(view: int, evidence: Evidence, posterior: Posterior) -> tuple[FloatArray, FloatArray]:
    """Return a view's places and their variance: its own inliers, smoothed about the 3D track.

    So a view keeps its own idea of where on the body a point lies, and what only it saw.
    """
    xy, scores = (each[view] for each in unswapped(evidence, posterior))
    images, inliers = posterior.images[view], posterior.inliers[view]
    centre, count = np.median(images, axis=(0, 1)), scores.shape[1]
    track = _as_track((xy - centre) * (scores > 0)[..., None], scores, evidence.starts)
    kept = (inliers > np.where(scores >= CONFIDENT, 1 - _CONVINCED, 0.5)) & (scores > 0)
    # A view may see a movement better than the others, so a sure near miss is no fault.
    kept |= (
        (scores >= CONFIDENT)
        & ~evidence.doubted[view]
        & (length(xy - images) < _NEAR_MISS * _radius(images))
    )
    anchor = motion.Belief(
        padded(np.moveaxis(images - centre, -1, 0)), padded(posterior.variance[view])
    )
    jitter = motion.jitter_by_score(track, motion.measure_jitter(track))
    path = motion.smooth(track, padded(kept), jitter, anchor, rounds=2)
    variance = path.variance[:, :count] + ~kept * posterior.variance[view]
    return np.moveaxis(path.xy[..., :count], 0, -1) + centre, variance


def _witness(view: int, evidence: Evidence, posterior: Posterior) -> FloatArray:
    """Return (frames, points): how sure the surest other view is, of an inlier."""
    votes = unswapped(evidence, posterior)[1] * posterior.inliers
    return np.asarray(np.delete(votes, view, axis=0).max(axis=0))


def _radius(images: FloatArray) -> FloatArray:
    return np.asarray(HIT_DISTANCE * np.where((sizes := body_size(images)) > 0, sizes, 1))[:, None]


def in_view(
    view: int, evidence: Evidence, posterior: Posterior, trial: Trial, camera: Camera, size: float
) -> Found:
    """Decide what to change in one view, as far as the self-check bears out."""
    scale, hit_rate, check = _self_check(view, evidence, posterior, trial)
    xy, variance = _path(view, evidence, posterior)
    variance, radius = scale * variance, _radius(posterior.images[view])
    given, inliers = evidence.scores[view], posterior.inliers[view]
    witness, swap = _witness(view, evidence, posterior), posterior.swapped[view]
    inside = camera.faces(posterior.xyz)
    if camera.size:
        inside &= ((xy >= 0) & (xy * size <= camera.size)).all(axis=-1)
    hit = steps.within(radius**2, variance) * inside

    firm = (given >= CONFIDENT) & ~evidence.doubted[view]
    elsewhere = length(xy - evidence.detections[view]) > radius * np.where(firm, _NEAR_MISS, 1)
    right = np.where(swap > 0.5, 1 - swap, inliers * (1 - swap))
    # One camera's word against another's decides nothing: the witnesses may be wrong instead.
    odds = fault_odds(unswapped(evidence, posterior)[1], np.False_).clip(max=1)
    instead = np.delete(np.where(posterior.inliers > 0.5, odds, 1), view, axis=0).prod(axis=0)
    right = np.maximum(right, instead / (instead + fault_odds(given, evidence.doubted[view])))
    # The views' verdict on a sure detection is no better than they were in the self-check.
    right = np.maximum(right, (1 - hit_rate) / 2 * given * ~evidence.doubted[view])
    harm = np.where(given >= CONFIDENT, HARM, 1)
    wrong = (right < _IN_DOUBT) & elsewhere
    moved = (given == 0) | (wrong & (hit * (1 - right) > harm * right))
    # Where its own view has convicted it too, only the place is in question.
    agreed = evidence.doubted[view] & ((inliers < 0.5) | (swap > 0.5))
    agreed &= np.minimum(hit, hit_rate) > harm / (1 + harm)
    moved, right = moved | agreed, np.where(agreed, np.minimum(right, 1 - _CONVINCED), right)
    rejected = wrong & ~moved & (given >= FAINT)
    smoothed = ~moved & ~elsewhere & (given > 0) & (swap <= 0.5) & (inliers > 0.5)

    confidence = np.minimum(hit, np.maximum(given * smoothed, np.minimum(witness, hit_rate)))
    confidence = np.where(rejected, right, confidence * np.where(moved, 1 - right, 1))
    reasons = np.where(moved, np.where(swap > 0.5, Reason.SWAP, Reason.OUTLIER), Reason.NOISE)
    estimate = replace(
        Estimate.blank(*given.shape),
        xy=np.where(((moved & inside) | smoothed)[..., None], xy * size, np.nan),
        covariance=variance[..., None] * np.multiply([1.5, 0, 1.5], size**2),
        confidence=confidence,
        reasons=reasons.astype(np.uint8),
        rejected=rejected,
    )
    decided = moved | ((rejected | smoothed) & (~evidence.doubted[view] | (inliers > _CONVINCED)))
    return Found(estimate, decided & (witness >= FAINT), check)


def _self_check(
    view: int, evidence: Evidence, posterior: Posterior, trial: Trial
) -> tuple[float, float, str]:
    """Return the factor on the variance that fits a view's hidden points, their hits, and words."""
    sample, hidden, without = trial.frames, trial.hidden, trial.without
    given = evidence.take(sample)
    rest = replace(given, scores=given.scores * ~hidden)
    xy, variance = _path(view, rest, without)
    tested = hidden[view] & (given.scores[view] >= CONFIDENT) & ~given.doubted[view]
    tested &= (_witness(view, rest, without) >= FAINT) & (posterior.swapped[view, sample] < 0.5)
    if not tested.any():
        return float(_FACTORS.max()), 0.5, "There is too little data to check it by the others."
    misses = length(xy - given.detections[view])
    hits = (misses < _radius(without.images[view]))[tested]
    sound = tested & (posterior.inliers[view, sample] > 0.5)
    fits = steps.student(np.square(misses[sound]), _FACTORS * variance[sound] + 1e-12)
    best = (np.log(fits + 1e-30).sum(axis=1) - np.square(np.log(_FACTORS[:, 0]))).argmax()
    words = (
        f"Of {counted(len(hits), 'point')} hidden from it, the other views put {hits.mean():.0%} "
        f"within {HIT_DISTANCE:.0%} of body size."
    )
    return float(_FACTORS[best, 0]), (hits.sum() + 1) / (len(hits) + 2), words


def entered(
    alone: Refinement, found: Found, frames: IntArray, points: IntArray, settings: Settings
) -> Refinement:
    """Return a view's refinement: as ``found`` where other views decide, or else as ``alone``."""
    poses, cells = alone.original, np.ix_(frames.clip(0), points)
    sure, full = sure_score(poses.xy, poses.scores), full_score(poses.xy, poses.scores)
    judged = np.isfinite(alone.confidence)
    # What is no part of an animal, or failed its own self-check, was not judged and stays.
    informed = found.informed[cells] & (frames >= 0)[:, None] & judged.any(axis=0)
    rescored = alone.confidence if alone.poses.scores is None else alone.poses.scores / full
    own = {
        "xy": np.where(judged[..., None], alone.xy, np.nan),
        "covariance": alone.covariance,
        "confidence": np.where(alone.repaired, rescored, alone.confidence),
        "reasons": alone.reasons,
        "rejected": alone.rejected,
    }
    for name, values in own.items():
        own[name] = values.copy()
        own[name][informed] = getattr(found.estimate, name)[cells][informed]
    estimate = Estimate(**own, depth=alone.depth, plausibility=alone.plausibility)

    rows = np.arange(len(poses)) if poses.locked is None else np.flatnonzero(~poses.locked)
    kept = np.isin(poses.names or np.full(len(points), ""), settings.keep)
    result, shown = outcome.untouched(poses), Inventory.of(poses, settings).shown_in_rows(poses)
    policy = outcome.Policy(settings, kept, sure, full)
    outcome.enter(result, estimate.take(rows), rows, np.arange(len(points)), shown, policy)
    used = {**alone.settings} | {key: settings.record()[key] for key in _WITHHOLDING}
    return replace(result, checks=alone.checks, notes=alone.notes, settings=used)


def chances_3d(evidence: Evidence, posterior: Posterior) -> FloatArray:
    """Return (frames, points): the chance that a point is there, and within ``HIT_DISTANCE``."""
    scores = (unswapped(evidence, posterior)[1] * posterior.inliers).max(axis=0)
    track = _as_track(posterior.xyz, scores, evidence.starts)
    occluded = presence(track, track.scores >= FAINT)[1][:, : track.count]
    variances = np.linalg.eigvalsh(posterior.covariance).clip(1e-12)
    total = variances.sum(axis=-1)
    axes = total**2 / np.square(variances).sum(axis=-1)  # Satterthwaite's
    hit = fdtr(axes, 6, HIT_DISTANCE**2 / total)
    # With one camera, distance comes from the body's size alone, whose errors do not average out.
    fixed = np.broadcast_to(
        (posterior.inliers.sum(axis=0) > 1.5).any(axis=1, keepdims=True), track.scores.shape
    )
    hit /= 1 + np.square(np.minimum(*track.lags(fixed))[:, :1] / NEAR)
    return np.asarray(hit * np.maximum(scores, occluded))
