"""The default refiner for stills: the posterior over the true pose. See docs/method.md."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from itertools import compress
from typing import Any, ClassVar

import numpy as np

from poseprior import progress
from poseprior.arrays import Float32Array
from poseprior.kernels.lanes import WIDTH
from poseprior.kernels.posterior import decision, driver, layout
from poseprior.kernels.posterior.hypotheses import make_room
from poseprior.kernels.runtime import in_parallel
from poseprior.poses import HIT_DISTANCE, Estimate, Reason
from poseprior.prior.inheritance import FEWEST_KNOWN
from poseprior.prior.membership import FEWEST_POINTS, absent
from poseprior.prior.prior import BodyPrior
from poseprior.prior.views import DepthModel, sample_views
from poseprior.refine.refiner import Adapted, Clip, NothingToLearnError
from poseprior.refine.stills import learning
from poseprior.refine.stills.learning import StillModel
from poseprior.refine.stills.noise import Observations
from poseprior.refine.summary import CHECK_NAMES, off_the_rig, self_check
from poseprior.refine.uncertainty import hit_rates
from poseprior.rowwise import joined
from poseprior.schemes.body import Body
from poseprior.wording import some

_PIECE = 1024

# A detector knows what animals look like, so much of its error is a plausible pose, which no prior
# can see and no file reveals. These variances, in body sizes squared, stand for it: what every
# scored detection has beyond its learnt noise (so many times a sure one's, up to a limit), and what
# is left in any answer, by its doubt.
_COMMON, _MOST_COMMON = 4, 0.012**2
_UNSEEN, _UNSEEN_BY_DOUBT = 0.02**2, 0.028**2

# Poses with no scores may be people's labels, in which an oddity is likelier to be real.
_REAL_IF_SCORED, _REAL_IF_UNSCORED = 0.35, 0.7


@dataclass(frozen=True, eq=False)
class SharedStills:
    """What files of stills share: the model, and each point's depth where 3D poses give it."""

    model: StillModel
    depth: DepthModel | None


@dataclass(frozen=True, eq=False)
class FileStills:
    """The model at one file's level of noise, laid out for the kernels, and the trust it earned."""

    body: Body
    model: StillModel
    depth: DepthModel | None
    components: layout.Components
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
        views = sample_views(part, self.species, self.seed)
        start = None if earlier is None else earlier.model.mixture
        model = learning.learn(list(map(joined, files)), part.body, views, start, self.seed)
        if model is None and part.covered.sum() >= FEWEST_KNOWN:
            raise NothingToLearnError(f"no pose fits the rig; {CHECK_NAMES}")
        if model is None:
            raise NothingToLearnError(
                "the rig (the built-in quadruped) knows too few of its keypoints, and learning "
                f"from the data alone takes {learning.FEWEST_POSES} poses of {FEWEST_POINTS} "
                "points or more"
            )
        tied = part.covered & ~model.misplaced
        return SharedStills(model, DepthModel.fit(views, tied, part.body, self.seed))

    def adapt(
        self, clips: Sequence[Clip], part: BodyPrior, shared: SharedStills
    ) -> Adapted[FileStills]:
        body, model, clip = part.body, shared.model, joined(clips)
        components = model.mixture.components(body.mirror)
        clip = clip.take(~absent(clip.xy, clip.scores, model.noise.sure_score))
        misses = np.empty((0, len(body.names)), np.float32)
        if len(clip):
            noise, misses = learning.measure(clip, model, components, body.mirror)
            model = replace(model, noise=noise)
        earned, advice, notes = learning.trust(misses), CHECK_NAMES, off_the_rig(part)
        if model.misplaced.any():
            names = some(list(compress(body.names, model.misplaced)))
            notes += (
                f"Not where the rig has them, and so learnt from the data alone: {names}; "
                f"{CHECK_NAMES}.",
            )
        elif model.most_trust < earned:
            advice = "there are few poses to learn from"
        trust = min(earned, model.most_trust)
        state = FileStills(body, model, shared.depth, components, trust)
        return Adapted(state, (self_check(body, misses, trust, advice),), notes, hit_rates(misses))

    def predict(self, clips: Sequence[Clip], state: FileStills) -> Estimate:
        clip, model = joined(clips), state.model
        result = Estimate.blank(*clip.xy.shape[:2])
        if not state.trust:
            return result

        def refine(rows: slice) -> None:
            seen = Observations.of(clip.take(rows), model.noise)
            answers, findings = _answer(seen, state)
            stayed = (answers[..., :2] == seen.xy).all(axis=-1) & seen.seen
            moved = answers[..., :2] * seen.sizes + seen.centres
            result.xy[rows] = np.where(stayed[..., None], clip.xy[rows], moved)
            errors = answers[..., layout.ERROR_XX : layout.CONFIDENCE]
            result.covariance[rows] = errors * seen.sizes**2
            result.confidence[rows] = answers[..., layout.CONFIDENCE]
            likely = answers > decision.LIKELY_FAULT
            causes = [likely[..., layout.P_SWAPPED], likely[..., layout.P_OUTLIER]]
            result.reasons[rows] = np.select(causes, [Reason.SWAP, Reason.OUTLIER], Reason.NOISE)
            shares = np.linspace(1, 0, len(model.misfits))
            result.plausibility[rows] = np.interp(learning.misfit(findings), model.misfits, shares)
            advance(len(answers))

        with progress.task("Refining", len(clip)) as advance:
            in_parallel(refine, len(clip), _PIECE)
        empty = absent(clip.xy, clip.scores, model.noise.sure_score)
        result.xy[empty] = result.plausibility[empty] = np.nan
        if state.depth is None:
            return result
        return replace(result, depth=state.depth.predict(result.xy, video=False))

    def upgrade(self, values: dict[str, Any], version: int) -> dict[str, Any]:
        old = values["stills"] | {"most_trust": values["stills"]["trust"]}
        model = {field.name: old[field.name] for field in fields(StillModel)}
        return {"model": model, "depth": values["relief"]}


def _answer(seen: Observations, state: FileStills) -> tuple[Float32Array, Float32Array]:
    """Return the kernels' answers and findings."""
    body, model, components = state.body, state.model, state.components
    members, shape = len(components.means), seen.seen.shape
    detections = seen.detections(model.noise, model.patterns, body.mirror, members)
    real_share = _REAL_IF_UNSCORED
    if model.noise.sure_score > 0:
        common = min(_COMMON * np.exp(model.noise.variance[0]), _MOST_COMMON)
        detections.points[..., layout.VARIANCE] += common
        real_share = _REAL_IF_SCORED
    unseen = (_UNSEEN + _UNSEEN_BY_DOUBT * np.maximum(seen.cues[..., 1], 0)).astype(np.float32)
    beliefs = np.empty((shape[1], 2 * decision.CASES * members, decision.TERM, WIDTH), np.float32)
    findings = np.zeros((*shape, layout.FINDING), np.float32)
    answers = np.zeros((*shape, layout.ANSWER), np.float32)
    room = *make_room(components, detections), beliefs
    policy = state.trust, HIT_DISTANCE, real_share
    driver.answer(components, detections, *room, unseen, *policy, findings, answers)
    return answers, findings
