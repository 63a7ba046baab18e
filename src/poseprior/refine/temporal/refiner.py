"""The refiner for tracks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from poseprior.poses import Estimate, SelfCheck
from poseprior.prior.dynamics import Dynamics
from poseprior.prior.prior import BodyPrior
from poseprior.prior.views import DepthModel, sample_views
from poseprior.refine import temporal
from poseprior.refine.refiner import Adapted, Clip
from poseprior.refine.summary import CHECK_NAMES, off_the_rig
from poseprior.rowwise import joined
from poseprior.schemes.body import Body

# How far one detector's variance of jitter, and its sure score, differ between clips, as ratios.
_SAME_JITTER, _SAME_SCORE = 2.5, 1.3


@dataclass(frozen=True, eq=False)
class TemporalState:
    """How one body moves and how its detector errs, and the depth of its points."""

    dynamics: Dynamics
    depth: DepthModel | None


@dataclass(frozen=True)
class TemporalRefiner:
    """Uses time and the body together."""

    species: str
    seed: int

    context: ClassVar[int] = temporal.CONTEXT
    state_type: ClassVar[type] = TemporalState
    version: ClassVar[int] = 2

    def fit(
        self, files: Sequence[Sequence[Clip]], part: BodyPrior, earlier: TemporalState | None
    ) -> TemporalState:
        dynamics = temporal.learn([c for clips in files for c in _own(clips)], part.body, self.seed)
        if earlier is not None:
            dynamics = _inherited(earlier.dynamics, dynamics)
        views = sample_views(part, self.species, self.seed)
        return TemporalState(dynamics, DepthModel.fit(views, part.covered, part.body, self.seed))

    def adapt(
        self, clips: Sequence[Clip], part: BodyPrior, shared: TemporalState
    ) -> Adapted[tuple[Body, TemporalState]]:
        error, trust = shared.dynamics.error, shared.dynamics.trust
        verdict = "There is too little data for a self-check: look at the changes (--report)."
        if np.isfinite(error):
            verdict = f"In a self-check, the median error was {error:.1%} of body size."
            verdict += f" Changes are cut to {trust:.0%}: {CHECK_NAMES}." * (trust < 1)
        check = SelfCheck(part.body.name, error, trust, verdict)
        return Adapted((part.body, shared), (check,), off_the_rig(part))

    def predict(self, clips: Sequence[Clip], state: tuple[Body, TemporalState]) -> Estimate:
        body, shared = state
        parts = temporal.estimate(_own(clips), body, shared.dynamics)
        if shared.depth is not None:
            parts = [replace(p, depth=shared.depth.predict(p.xy, video=True)) for p in parts]
        return joined(parts)

    def upgrade(self, values: dict[str, Any], version: int) -> dict[str, Any]:
        return {"dynamics": values["motion"], "depth": values["relief"]}


def _own(clips: Sequence[Clip]) -> list[temporal.Clip]:
    return [temporal.Clip(clip.xy, clip.scores, np.asarray(clip.frames)) for clip in clips]


def _inherited(saved: Dynamics, own: Dynamics) -> Dynamics:
    """Return a saved model of video if its detector is like that of ``own``, else ``own``.

    The model is mostly of the detector: a noisier one's would smooth real movement away, and a
    cleaner one's would take jitter for movement. The self-check is always the file's own.
    """
    jitters = [float(np.median(each.faults.jitter)) for each in (saved, own)]
    scores = [each.faults.top_score for each in (saved, own)]
    if max(jitters) > _SAME_JITTER * min(jitters) or max(scores) > _SAME_SCORE * min(scores):
        return own
    scale = replace(saved.scale, size=own.scale.size)
    return replace(saved, scale=scale, roughness=own.roughness, error=own.error, trust=own.trust)
