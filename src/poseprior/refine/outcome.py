"""From a refiner's estimates to the result that users get: what is filled, kept and rescored."""

from dataclasses import dataclass, field, replace

import numpy as np

from poseprior.arrays import BoolArray, FloatArray, IntArray
from poseprior.poses import REPAIR_DISTANCE, Estimate, Poses, Reason, Refinement, body_size
from poseprior.refine.refiner import Clip
from poseprior.refine.rows import cells_at
from poseprior.refine.settings import Settings
from poseprior.schemes import LANDMARKS, Body
from poseprior.scores import CONFIDENT, FAINT, reaching

_NOT_ON_EVERY_ANIMAL = ["antler" in landmark for landmark in LANDMARKS]


@dataclass(frozen=True, eq=False)
class Evidence:
    """How far one file bears out that a repair of each of a body's points is right.

    Attributes:
        hit_rates: (points,) as the self-check found them.
        presence: (points,) the chance that one is there at all, when the detector did not see it.
        corners: (2, 2) the least and greatest x and y that were seen: what is known to be in the
            picture.
        fill_rate: How often a point that the detector left out can be expected to be found.
    """

    hit_rates: FloatArray
    presence: FloatArray
    corners: FloatArray
    fill_rate: float = 1.0

    @classmethod
    def of(cls, clip: Clip, body: Body, sure: float, hit_rates: FloatArray) -> "Evidence":
        """Gather it from a sample of the file."""
        seen = reaching(clip.xy, clip.scores, sure, FAINT)
        presence = seen.sum(axis=0) / max(seen.any(axis=1).sum(), 1)
        presence[body.anatomy[:, _NOT_ON_EVERY_ANIMAL].any(axis=1)] = 0
        xy = clip.xy[seen]
        corners = xy.min(axis=0, initial=np.inf), xy.max(axis=0, initial=-np.inf)
        return cls(hit_rates, presence, np.array(corners))

    def ceiling(self, xy: FloatArray, points: IntArray, seen: BoolArray) -> FloatArray:
        """Return the highest chance that repairs of these ``points``, put at ``xy``, may claim."""
        inside = ((xy >= self.corners[0]) & (xy <= self.corners[1])).all(axis=1)
        presence = self.presence[points]
        there = np.where(seen, presence > 0, presence)
        return np.asarray(self.hit_rates[points] * there * inside)


@dataclass(frozen=True, eq=False)
class Policy:
    """What may change in one body of one file, and how a repair is scored.

    Attributes:
        settings: The kinds of repair, and whether scores are kept.
        kept: (points,) which never change.
        sure: The file's sure score.
        full: Its score for certainty.
        evidence: None where the refiner's confidence already rests on the file's own.
    """

    settings: Settings = field(default_factory=Settings)
    kept: BoolArray | np.bool_ = np.False_
    sure: float = 1.0
    full: float = 1.0
    evidence: Evidence | None = None


def untouched(poses: Poses) -> Refinement:
    """Return a refinement in which every pose is passed through, for ``enter`` to fill in."""
    shape = poses.xy.shape[:2]
    scores = None if poses.scores is None else poses.scores.astype(float)
    return Refinement(
        original=poses,
        poses=replace(poses, xy=poses.xy.astype(float), scores=scores),
        covariance=np.full((*shape, 3), np.nan, np.float32),
        confidence=np.full(shape, np.nan, np.float32),
        reasons=np.zeros(shape, np.uint8),
        depth=np.full(shape, np.nan, np.float32),
        plausibility=np.full(len(poses), np.nan, np.float32),
        repaired=np.zeros(shape, bool),
        skipped=np.ones(len(poses), bool),
        supported=None if poses.candidates is None else np.zeros(shape, bool),
    )


def enter(
    result: Refinement,
    estimate: Estimate,
    rows: IntArray,
    columns: IntArray,
    shown: BoolArray,
    policy: Policy | None = None,
) -> None:
    """Write one body's estimate into ``result``, at these rows and columns.

    A point that its animal never shows (``shown`` is False) stays as it is, and so does a gap that
    the file could not mark as filled. One that the policy keeps in place still gets its reason.
    """
    original, policy = result.original, policy or Policy()
    cells = cells_at(rows, columns)
    before = original.xy[cells]
    missing = np.isnan(before[..., 0] + before[..., 1])
    placed = np.isfinite(estimate.xy[..., 0] + estimate.xy[..., 1]) & shown[cells]
    scored = original.scores is not None and not original.labels
    if not scored:
        placed &= ~missing
    rejected = ~missing & shown[cells] & (False if estimate.rejected is None else estimate.rejected)
    placed &= ~rejected
    shift = estimate.xy - before
    distance = np.sqrt(np.square(shift[..., 0]) + np.square(shift[..., 1]))
    reasons = np.where(missing, np.uint8(Reason.FILLED), np.maximum(estimate.reasons, Reason.NOISE))
    reasons *= placed & (distance != 0)
    reasons[rejected] = Reason.OUTLIER

    wanted = np.array([reason in policy.settings.repair for reason in Reason])[reasons]
    wanted &= ~policy.kept
    moved = wanted & placed
    repaired = moved & ~(distance <= REPAIR_DISTANCE * _sizes(before, estimate.xy)[:, None])
    result.poses.xy[cells] = np.where(moved[..., None], estimate.xy, before)
    if scored and result.poses.scores is not None and not policy.settings.keep_scores:
        repaired |= wanted & rejected
        scores = result.poses.scores[cells]
        at = np.nonzero(repaired)
        own = np.where(missing[at], 0, np.nan_to_num(scores[at], nan=policy.sure))
        new = _new_scores(own, estimate, at, policy)
        new = np.where(rejected[at], np.minimum(new, own), new)
        smoothed = (reasons[at] == Reason.NOISE) & (own >= CONFIDENT * policy.sure)
        scores[at] = np.where(smoothed, scores[at], new)
        result.poses.scores[cells] = scores

    judged = placed | rejected
    result.reasons[cells] = reasons
    result.repaired[cells] = repaired
    if result.supported is not None and estimate.supported is not None:
        result.supported[cells] = repaired & placed & estimate.supported
    result.covariance[cells] = np.where(placed[..., None], estimate.covariance, np.nan)
    result.confidence[cells] = np.where(judged, estimate.confidence, np.nan)
    result.depth[cells] = np.where(placed, estimate.depth, np.nan)
    result.plausibility[rows] = np.fmin(result.plausibility[rows], estimate.plausibility)
    result.skipped[rows] &= ~judged.any(axis=1)


def _new_scores(
    own: FloatArray, estimate: Estimate, at: tuple[IntArray, ...], policy: Policy
) -> FloatArray:
    """Return the repairs' chances on the file's scale, raised over ``own`` only with evidence."""
    scores = policy.full * np.nan_to_num(estimate.confidence[at]).astype(float)
    if policy.evidence is None:
        return np.asarray(scores)
    ceiling = policy.evidence.ceiling(estimate.xy[at], at[1], own >= FAINT * policy.sure)
    ceiling[own == 0] = np.minimum(ceiling[own == 0], policy.evidence.fill_rate)
    if estimate.supported is not None:
        # A point that another source saw elsewhere was not inferred, as hidden ones are.
        ceiling[estimate.supported[at] & (estimate.reasons[at] > Reason.NOISE)] = 1
    return np.asarray(np.minimum(scores, np.maximum(own, policy.full * ceiling)))


def _sizes(before: FloatArray, after: FloatArray) -> FloatArray:
    """Return each input pose's body size. One point has none, and borrows the refined poses'."""
    sizes = body_size(before)
    if (lone := sizes == 0).any():
        others = body_size(after)
        sizes[lone] = np.median(others[others > 0]) if (others > 0).any() else np.inf
    return sizes
