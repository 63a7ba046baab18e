"""The default refiner for stills: the posterior over the true pose. See docs/method.md."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import lru_cache
from math import ceil
from typing import Any, ClassVar

import numpy as np

from poseprior import progress
from poseprior.arrays import BoolArray, Float32Array, IntArray
from poseprior.kernels.lanes import WIDTH
from poseprior.kernels.posterior import layout, passes
from poseprior.kernels.posterior.hypotheses import allocate
from poseprior.kernels.runtime import in_parallel
from poseprior.poses import HIT_DISTANCE, Estimate, Reason
from poseprior.prior.membership import FEWEST_POINTS, absent, refinable
from poseprior.prior.mixture import Mixture
from poseprior.prior.prior import FEW_POSES, FEWEST_KNOWN, REMEMBERED, BodyPrior, swappable
from poseprior.prior.views import DepthModel, sample_views
from poseprior.refine.refiner import Adapted, Clip, NothingToLearnError
from poseprior.refine.rows import cells_at
from poseprior.refine.stills import learning
from poseprior.refine.stills.learning import StillModel
from poseprior.refine.stills.noise import Observations
from poseprior.refine.summary import CHECK_NAMES, off_the_rig, self_check
from poseprior.refine.uncertainty import hit_rates
from poseprior.rowwise import joined
from poseprior.schemes.body import Body
from poseprior.wording import some

_PIECE = 1024
_CHECKED_POSES = 500
_MOST_TOGETHER, _SECTION_POINTS = 48, 32

# A detector knows what animals look like, so much of its error is a plausible pose, which no prior
# can see and no file reveals. These variances, in body sizes squared, stand for it: what every
# scored detection has beyond its learnt noise (so many times a sure one's, up to a limit), and what
# is left in any answer, by its doubt.
_COMMON, _MOST_COMMON = 4, 0.012**2
_UNSEEN, _UNSEEN_BY_DOUBT = 0.02**2, 0.028**2

# Poses with no scores may be people's labels, in which an oddity is likelier to be real.
_REAL_IF_SCORED, _REAL_IF_UNSCORED = 0.35, 0.7
_CONVINCING = 0.8  # the confidence that overrules a sure detection; it falls with the score squared


@dataclass(frozen=True, eq=False)
class Section:
    """Some of a body's ``points``, which are modelled together: all of them, if they are few."""

    points: IntArray
    model: StillModel


@dataclass(frozen=True, eq=False)
class SharedStills:
    """What files of stills share: the models, and each point's depth where 3D poses give it."""

    sections: tuple[Section, ...]
    depth: DepthModel | None


@dataclass(frozen=True, eq=False)
class FileSection(Section):
    """A section at one file's level of noise, laid out for the kernels."""

    mirror: IntArray
    components: layout.Components


@dataclass(frozen=True, eq=False)
class FileStills:
    """The models of one file, and the share of each correction that its self-check has earned."""

    sections: tuple[FileSection, ...]
    depth: DepthModel | None
    trust: float


@dataclass(frozen=True)
class StillsRefiner:
    """Refines each pose by itself, under a mixture and a detector's noise that it learns."""

    species: str
    seed: int

    context: ClassVar[int] = 0
    state_type: ClassVar[type] = SharedStills
    version: ClassVar[int] = 2

    def fit(
        self, files: Sequence[Sequence[Clip]], part: BodyPrior, earlier: SharedStills | None
    ) -> SharedStills:
        body, stills = part.body, list(map(joined, files))
        if sum(map(len, stills)) <= FEW_POSES and (ready := earlier or self._untaught(part)):
            return _for_detector(ready, joined(stills), body)
        views = sample_views(part, self.species, self.seed)
        starts = {tuple(s.points): s.model.mixture for s in earlier.sections} if earlier else {}
        sections, tied = [], part.covered
        for points in _sections(body):
            chosen = np.isin(np.arange(len(body.names)), points)
            own = None if views is None or tied[points].sum() < FEWEST_KNOWN else views[:, points]
            clips = [_usable(clip, points)[1] for clip in stills]
            start = starts.get(tuple(points))
            if model := learning.fit_model(clips, body.only(chosen), own, start, self.seed):
                sections.append(Section(points, model))
                tied[points] &= ~model.misplaced
        if not sections and views is not None:
            raise NothingToLearnError(f"no pose fits the rig; {CHECK_NAMES}")
        if not sections:
            raise NothingToLearnError(
                "the rig (the built-in quadruped) knows too few of its keypoints, and learning "
                f"from the data alone takes {learning.FEWEST_POSES} poses of {FEWEST_POINTS} "
                "points or more"
            )
        return SharedStills(tuple(sections), DepthModel.fit(views, tied, body, self.seed))

    @lru_cache(REMEMBERED)  # noqa: B019 - it has only two small fields
    def _untaught(self, part: BodyPrior) -> SharedStills | None:
        """Return what a prior's 3D poses alone say, if they have every point."""
        body = part.body
        if part.poses is None or not part.covered.all() or len(body.names) > _MOST_TOGETHER:
            return None
        views = sample_views(part, self.species, self.seed)
        assert views is not None
        section = Section(np.arange(len(body.names)), learning.untaught(views, body, self.seed))
        return SharedStills((section,), DepthModel.fit(views, part.covered, body, self.seed))

    def adapt(
        self, clips: Sequence[Clip], part: BodyPrior, shared: SharedStills
    ) -> Adapted[FileStills]:
        body, stills = part.body, joined(clips)
        stills = stills.take(slice(None, None, 1 + len(stills) // _CHECKED_POSES))
        misses = np.full(stills.xy.shape[:2], np.nan, np.float32)
        sections, misplaced, fill_rate = [], list[str](), 1.0
        for section in shared.sections:
            points, model = section.points, section.model
            mirror = _mirror(section, body)
            components = _laid_out(model.mixture, tuple(mirror.tolist()))
            rows, clip = _usable(stills, points, model.noise.sure_score)
            if len(rows):
                noise, found, rate = learning.measure(clip, model, components, mirror)
                fill_rate = min(fill_rate, rate)
                model, misses[np.ix_(rows, points)] = replace(model, noise=noise), found
            sections.append(FileSection(points, model, mirror, components))
            misplaced += [body.names[point] for point in points[model.misplaced]]
        notes = off_the_rig(part)
        if misplaced:
            notes += (
                "Not where the rig has them, and so learnt from the data alone: "
                f"{some(misplaced)}; {CHECK_NAMES}.",
            )
        earned = learning.trust(misses)
        trust = min(earned, *(section.model.most_trust for section in sections))
        advice = (
            CHECK_NAMES if misplaced or trust == earned else "there are few poses to learn from"
        )
        state = FileStills(tuple(sections), shared.depth, trust)
        check = self_check(body, misses, trust, advice)
        return Adapted(state, (check,), notes, hit_rates(misses), fill_rate=fill_rate)

    def predict(self, clips: Sequence[Clip], state: FileStills) -> Estimate:
        stills = joined(clips)
        shape = stills.xy.shape[:2]
        result = replace(Estimate.blank(*shape), rejected=np.zeros(shape, bool))
        with progress.task("Refining", len(stills) * len(state.sections)) as advance:
            for section in state.sections:
                _refine(stills, section, state.trust, result, advance)
        if state.depth is None:
            return result
        return replace(result, depth=state.depth.predict(result.xy, video=False))

    def upgrade(self, values: dict[str, Any], version: int) -> dict[str, Any]:
        old = values["stills"] | {"most_trust": values["stills"]["trust"]}
        model = {field.name: old[field.name] for field in fields(StillModel)}
        section = {"points": np.arange(len(old["misplaced"])), "model": model}
        return {"sections": [section], "depth": values["relief"]}


def _for_detector(shared: SharedStills, stills: Clip, body: Body) -> SharedStills:
    """Return ``shared`` with the noise of these stills, unless it has one for such scores."""
    if all(learning.reads_scores(section.model.noise, stills) for section in shared.sections):
        return shared
    sections = []
    for section in shared.sections:
        model, mirror = section.model, _mirror(section, body)
        components = _laid_out(model.mixture, tuple(mirror.tolist()))
        model = learning.with_noise_of(
            _usable(stills, section.points)[1], model, components, mirror
        )
        sections.append(replace(section, model=model))
    return replace(shared, sections=tuple(sections))


def _mirror(section: Section, body: Body) -> IntArray:
    return np.searchsorted(section.points, body.mirror[section.points])


@lru_cache(REMEMBERED)
def _laid_out(mixture: Mixture, mirror: tuple[int, ...]) -> layout.Components:
    return mixture.components(np.array(mirror))


def _sections(body: Body) -> list[IntArray]:
    """Deal a large body's points into sections that each span it, with swappable ones together.

    The work on one section grows with the cube of its points.
    """
    count = len(body.names)
    if count <= _MOST_TOGETHER:
        return [np.arange(count)]
    groups = [np.ravel(pairs).tolist() for pairs in swappable(body)]
    groups += [[point] for point in range(count) if body.mirror[point] == point]
    groups.sort(key=lambda group: (not body.known[group[0]], min(body.names[p] for p in group)))
    sections: list[list[int]] = [[] for _ in range(ceil(count / _SECTION_POINTS))]
    for group in groups:
        # The rig's points keep together, as a few of them would not hold a section to the rig.
        open_to = ceil(body.known.sum() / _SECTION_POINTS) if body.known[group[0]] else None
        min(sections[:open_to], key=len).extend(group)
    return [np.unique(points) for points in sections if points]


def _usable(stills: Clip, points: IntArray, sure: float = 0.0) -> tuple[IntArray, Clip]:
    """Return the rows in which these points have a shape and show an animal, and the points."""
    clip = stills.at(points)
    rows = np.flatnonzero(refinable(clip.xy) & ~absent(clip.xy, clip.scores, sure))
    return rows, clip.take(rows)


def _refine(
    stills: Clip, section: FileSection, trust: float, result: Estimate, advance: progress.Advance
) -> None:
    """Write one section's estimates into ``result``."""
    model, rejected = section.model, result.rejected
    assert rejected is not None
    rows, clip = _usable(stills, section.points, model.noise.sure_score)

    def refine(piece: slice) -> None:
        seen = Observations.of(own := clip.take(piece), model.noise)
        answers, findings = _answer(seen, section, trust)
        cells = cells_at(rows[piece], section.points)
        rejected[cells] = _withhold(answers, seen, own, model.noise.sure_score)
        stayed = (answers[..., :2] == seen.xy).all(axis=-1) & seen.seen
        moved = answers[..., :2] * seen.sizes + seen.centres
        result.xy[cells] = np.where(stayed[..., None], own.xy, moved)
        result.covariance[cells] = answers[..., layout.ERROR_XX : layout.CONFIDENCE] * seen.sizes**2
        result.confidence[cells] = answers[..., layout.CONFIDENCE]
        causes = [
            answers[..., p] > passes.LIKELY_FAULT for p in (layout.P_SWAPPED, layout.P_OUTLIER)
        ]
        result.reasons[cells] = np.select(causes, [Reason.SWAP, Reason.OUTLIER], Reason.NOISE)
        if len(shares := np.linspace(1, 0, len(model.misfits))):
            rank = np.interp(learning.mean_strain(findings), model.misfits, shares)
            result.plausibility[rows[piece]] = np.fmin(result.plausibility[rows[piece]], rank)
        advance(len(answers))

    in_parallel(refine, len(rows), _PIECE)


def _withhold(answers: Float32Array, seen: Observations, clip: Clip, sure: float) -> BoolArray:
    """Leave a fault unrepaired where the repair is much less sure than the detector was.

    A rare pose looks the same. A pose's swaps stand or fall together, and keep their scores.
    Returns the outliers that stay, which are doubted but have no better place.
    """
    if not sure:
        return np.zeros_like(seen.seen)
    confidence, shift = answers[..., layout.CONFIDENCE], answers[..., :2] - seen.xy
    claims = np.fmin(np.asarray(clip.scores) / sure, 1)
    distance = np.hypot(shift[..., 0], shift[..., 1]) * seen.seen
    swapped = (answers[..., layout.P_SWAPPED] > passes.LIKELY_FAULT) & seen.seen
    lost = (answers[..., layout.P_OUTLIER] > passes.LIKELY_FAULT) & (distance > 2 * HIT_DISTANCE)
    lost &= ~swapped & (confidence < _CONVINCING * claims**2)
    swapped &= (((confidence - _CONVINCING * claims**2) * swapped).sum(axis=1) < 0)[:, None]
    if (stay := swapped | lost).any():
        apart = swapped & (distance > HIT_DISTANCE)
        confidence[apart] = 1 - confidence[apart]
        confidence[lost] = (1 - answers[lost, layout.P_OUTLIER]).clip(0, confidence[lost])
        shift = shift[stay]
        errors = answers[..., layout.ERROR_XX : layout.CONFIDENCE]
        errors[stay] += shift[:, [0, 0, 1]] * shift[:, [0, 1, 1]]
        answers[stay, :2] = seen.xy[stay]
    return np.asarray(lost)


def _answer(
    seen: Observations, section: FileSection, trust: float
) -> tuple[Float32Array, Float32Array]:
    """Return the kernels' answers and findings."""
    model, components = section.model, section.components
    members, shape = len(components.means), seen.seen.shape
    detections = seen.detections(model.noise, model.patterns, section.mirror, members)
    real_share = _REAL_IF_UNSCORED
    if model.noise.sure_score > 0:
        common = min(_COMMON * np.exp(model.noise.variance[0]), _MOST_COMMON)
        detections.points[..., layout.VARIANCE] += common
        real_share = _REAL_IF_SCORED
    unseen = (_UNSEEN + _UNSEEN_BY_DOUBT * np.maximum(seen.cues[..., 1], 0)).astype(np.float32)
    beliefs = np.empty((shape[1], 2 * passes.CASES * members, passes.TERM, WIDTH), np.float32)
    findings = np.zeros((*shape, layout.FINDING), np.float32)
    answers = np.zeros((*shape, layout.ANSWER), np.float32)
    room = *allocate(components, detections), beliefs
    rule = trust, HIT_DISTANCE, real_share
    passes.answer(components, detections, *room, unseen, *rule, findings, answers)
    return answers, findings
