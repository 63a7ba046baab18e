"""The refiner for tracks: what files share, and what each measures of itself."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from poseprior.arrays import BoolArray, Float32Array, FloatArray
from poseprior.poses import Estimate, body_size
from poseprior.prior.mixture import completed
from poseprior.prior.prior import BodyPrior
from poseprior.prior.views import DepthModel, sample_views
from poseprior.refine.refiner import Adapted, Clip
from poseprior.refine.summary import off_the_rig, self_check
from poseprior.refine.uncertainty import hit_rates
from poseprior.refine.video import inference, motion, outliers, selfcheck, steps, swaps
from poseprior.refine.video.bones import Bones, RigBones
from poseprior.refine.video.inference import TrackModel
from poseprior.refine.video.shapes import adapted_views, confident_poses, fit_shapes
from poseprior.refine.video.track import NEAR, Track, padded, squared
from poseprior.refine.video.witnesses import Lines, Witnesses
from poseprior.rowwise import joined
from poseprior.schemes.body import Body
from poseprior.scores import FAINT, reaching, sure_score

_EXAMPLES = 1000  # poses of each kind, and of each file for its own shapes
_MEASURED_FRAMES, _EXCERPT = 4000, 250
_USELESS = 0.12  # the median error, in body sizes, beyond which frames say nothing of each other
_SUSPECT = 0.2  # the probability of a swap
_LEVELS = np.linspace(1, 0, 101)


@dataclass(frozen=True, eq=False)
class SharedVideo:
    """What files of one animal share. Nothing of any detector is in it.

    Attributes:
        poses: (poses, points, 2) from the files.
        views: (views, points, 2) of the rig or a prior's 3D poses, in this animal's proportions.
    """

    poses: Float32Array
    views: Float32Array
    bones: RigBones
    depth: DepthModel | None


@dataclass(frozen=True, eq=False)
class FileVideo:
    """The model of one body in one file.

    Attributes:
        sure_score, size: What scores and pixels are divided by.
        coupling: How each point follows the others.
        misfits: Quantiles of the frames' misfit, for plausibility.
    """

    sure_score: float
    size: float
    detector: TrackModel
    coupling: Float32Array
    rates: outliers.PointRates
    checked: inference.CheckResult
    misfits: FloatArray
    depth: DepthModel | None


@dataclass(frozen=True)
class VideoRefiner:
    """Uses time and the body together."""

    species: str
    seed: int

    context: ClassVar[int] = 320
    state_type: ClassVar[type] = SharedVideo
    version: ClassVar[int] = 2

    def fit(
        self, files: Sequence[Sequence[Clip]], part: BodyPrior, earlier: SharedVideo | None
    ) -> SharedVideo:
        body, none = part.body, np.empty((0, len(part.body.names), 2), np.float32)
        tracks = [Track.of(clips, *_scales(clips)).thinned(_EXAMPLES, _EXCERPT) for clips in files]
        found = [confident_poses(t, _steady(t), -(-_EXAMPLES // len(files))) for t in tracks]
        poses, known = (np.concatenate(each) for each in zip(*found, strict=True))
        full = known.mean(axis=1) > 0.9
        examples = [completed(poses[full], known[full]) if full.any() else none]
        if earlier is not None:
            examples.append(earlier.poses[:: 1 + len(earlier.poses) // _EXAMPLES])
        views = sample_views(part, self.species, self.seed)
        depth = DepthModel.fit(views, part.covered, body, self.seed)
        views = None if views is None else views[:_EXAMPLES]
        adapted = none
        if views is not None and len(poses):
            adapted = adapted_views(views[..., :2], poses[::4], known[::4])
        return SharedVideo(np.concatenate(examples), adapted, RigBones.of(body, views), depth)

    def adapt(
        self, clips: Sequence[Clip], part: BodyPrior, shared: SharedVideo
    ) -> Adapted[FileVideo | None]:
        body, scales = part.body, _scales(clips)
        track = Track.of(clips, *scales).thinned(_MEASURED_FRAMES, _EXCERPT)
        if not len(track):
            return Adapted(None)
        detector, evidence = _measured(track, body, shared, self.seed)
        first, rng = (
            inference.first_pass(track, detector, evidence),
            np.random.default_rng(self.seed),
        )
        detector = replace(detector, swap_precision=selfcheck.swap_precision(first, detector, rng))
        inliers = first.path.xy + first.inliers * (first.track.xy - first.path.xy)
        coupling = motion.fit_coupling(track, inliers, detector.jitter)
        motion_models = inference.motion_models(first, coupling, detector.jitter)
        rates = outliers.point_rates(first.track, motion_models, first.densities, first.jitter)
        misfits = np.quantile(inference.misfit(first), _LEVELS[::-1])

        misses, variance_scale = selfcheck.hidden_points(first, detector, coupling, rates, rng)
        checked = inference.CheckResult(variance_scale, padded(hits := hit_rates(misses)))
        model = FileVideo(*scales, detector, coupling, rates, checked, misfits, shared.depth)
        tested = misses[np.isfinite(misses)]
        trusted = len(tested) > 0 and np.median(tested) < _USELESS
        advice = "its rows are unlike frames; try --stills (video=False in Python)"
        check = self_check(body, misses, float(trusted), advice)
        return Adapted(model, (check,), off_the_rig(part), hits)

    def predict(
        self, clips: Sequence[Clip], state: FileVideo | None, views: Sequence[Lines] = ()
    ) -> Estimate:
        """Refine the clips, with the lines that any other ``views`` give for their rows."""
        count = clips[0].xy.shape[1]
        result = Estimate.blank(sum(map(len, clips)), count)
        if state is None or not len(track := Track.of(clips, state.sure_score, state.size)):
            return result
        first = inference.first_pass(track, state.detector)
        others = Witnesses.of(views, track, state.size) if views else None
        posterior = inference.second_pass(
            first, state.detector, state.coupling, state.rates, others
        )
        variance = state.checked.variance_scale * posterior.path.variance
        decision = inference.decide(track, first, posterior, state.detector.bones, state.checked)

        rows, rejected = track.rows, np.zeros(result.reasons.shape, bool)
        path = posterior.path.xy[..., :count].astype(float)
        xy = np.stack(list(path * state.size + track.origin[:, None, None]), axis=-1)
        result.xy[rows] = xy
        frames, points = np.nonzero(~decision.placed[:, :count])
        result.xy[rows[frames], points] = np.nan
        # Student's t with six degrees of freedom has 1.5 times its squared scale as its variance.
        variance = 1.5 * state.size**2 * variance[:, :count]
        result.covariance[rows] = np.stack([variance, 0 * variance, variance], axis=-1)
        result.confidence[rows] = decision.confidence[:, :count]
        result.reasons[rows] = decision.reasons[:, :count]
        result.plausibility[rows] = np.interp(inference.misfit(first), state.misfits, _LEVELS)
        rejected[rows] = decision.rejected[:, :count]
        if state.depth is not None:
            result.depth[rows] = state.depth.predict(xy, video=True)
        return replace(result, rejected=rejected)

    def upgrade(self, values: dict[str, Any], version: int) -> dict[str, Any]:
        """Keep a format 1 prior's poses. Each file measures its own detector."""
        examples = values["motion"]["examples"]
        poses = examples["poses"][:, :, 0].transpose(0, 2, 1)
        no_bones = {
            "ends": np.empty((2, 0), np.intp),
            "lengths": np.empty(0),
            "stretch": np.empty(0),
        }
        return {"poses": poses, "views": poses[:0], "bones": no_bones, "depth": values["relief"]}


def _scales(clips: Sequence[Clip]) -> tuple[float, float]:
    """Return a sure score, and the usual size in pixels of the poses that show the most points."""
    clip = joined(clips)
    sure = sure_score(clip.xy, clip.scores)
    seen = reaching(clip.xy, clip.scores, sure, FAINT)
    xy, counts = np.where(seen[..., None], clip.xy, np.nan), seen.sum(axis=1)
    if (counts > 1).any():
        sizes = body_size(xy[counts >= np.quantile(counts[counts > 1], 0.7)])
        if sizes.any():
            return sure, float(np.median(sizes[sizes > 0]))
    # A lone point has no size, so that of its travels stands in.
    travels = body_size(np.r_[xy.reshape(-1, 2), [[np.nan, np.nan]]])
    return sure, float(travels / 4) if travels > 0 else 1.0


def _steady(track: Track) -> BoolArray:
    """Return the confident points with no jump near them. Only those may teach other files."""
    if not len(track):
        return track.confident
    inertia = steps.by_inertia(track, motion.measure_jitter(track))
    squares = squared(inertia.xy)
    jumps = steps.clutter(squares) > 10 * steps.student(squares, inertia.variance)
    return np.asarray(track.confident & (track.lags(jumps & track.linked).min(axis=0) > NEAR))


def _measured(
    track: Track, body: Body, shared: SharedVideo, seed: int
) -> tuple[TrackModel, inference.Evidence]:
    """Measure the detector from its steps as they came, and fit the body's shapes."""
    jitter, limbs = motion.measure_jitter(track), swaps.Limbs.of(body)
    bones = Bones.measure(shared.bones, track)
    evidence = inference.Evidence.of(track, jitter, limbs, bones)
    detector = TrackModel(
        jitter=jitter,
        seldom_repeats=outliers.seldom_repeats(track),
        jump_rates=outliers.jump_rates(track, evidence.inertia),
        limbs=limbs,
        swap_rates=swaps.swap_rates(evidence.flips, limbs),
        swap_precision=1.0,
        mirror=body.mirror,
        shapes=None,
        bones=bones,
    )
    # What is under suspicion must not teach the shapes that will judge it.
    sources, doubt = inference.infer_swaps(evidence, detector)
    known = (track.scores >= FAINT) & (sources == np.arange(sources.shape[1])) & (doubt < _SUSPECT)
    detections = motion.Belief(track.xy, 1 - track.seen.astype(np.float32))
    known &= bones.excess(evidence.limits, track.xy, detections, np.zeros_like(doubt)) == 0
    known &= ~(outliers.stale(track) & detector.seldom_repeats)
    poses, known = confident_poses(track, known, _EXAMPLES)
    if not len(poses):
        return detector, evidence
    shapes = fit_shapes(poses, known, (shared.poses, shared.views), body.mirror, seed)
    return replace(detector, shapes=shapes), evidence
