"""From poses to a refinement, whatever the method.

``learn`` finds the bodies and what a group of inputs shares, ``adapt`` measures one input, and
``apply`` refines any rows of it. ``fit`` and ``fit_3d`` make a prior to keep.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from poseprior import rig
from poseprior.arrays import BoolArray, FloatArray, IntArray
from poseprior.errors import PosepriorError
from poseprior.kernels.blas import one_blas_thread
from poseprior.poses import Estimate, Poses, Refinement, SelfCheck
from poseprior.prior import dictionary, membership
from poseprior.prior.prior import (
    FEW_POSES,
    FEWEST_KNOWN,
    REMEMBERED,
    BodyPrior,
    Prior,
    SavedState,
    inherit,
)
from poseprior.prior.storage import from_plain, to_plain
from poseprior.refine import outcome
from poseprior.refine.refiner import Clip, Entry, NothingToLearnError, Refiner
from poseprior.refine.rows import (
    canonical,
    clips_of,
    columns_of,
    numbered,
    split,
    treated_as_video,
    unrelated,
)
from poseprior.refine.sampling import Contents, Inventory, sample, scan
from poseprior.refine.settings import Settings
from poseprior.refine.summary import called
from poseprior.rowwise import joined
from poseprior.schemes import Body, Skeleton, load_scheme, resolve
from poseprior.schemes.matching import pair_names
from poseprior.scores import UNSEEN, full_score, reaching, sure_score
from poseprior.wording import some

if TYPE_CHECKING:
    from poseprior.refine.identities.links import Links
    from poseprior.refine.views.one_file import Pairing

Split = tuple[IntArray, list[IntArray]]
"""The rows that are stills, and those of each track."""

_MOST_LIFTED = 1000
_FEWEST_LIFTED = 10
_MOST_3D_POSES = 10_000
_FEW_SEEN = 0.1
_AS_STILLS = "Each frame was refined as a still: "


@dataclass(frozen=True, eq=False)
class Stage:
    """One refiner, ready for one body of one input, whose points are at ``columns``."""

    refiner: Refiner[Any, Any]
    video: bool
    columns: IntArray
    state: Any
    policy: outcome.Policy

    def predict(self, clips: Sequence[Clip], *lines: object) -> Estimate:
        """Refine the clips, among any candidates. Only video takes other views' ``lines``."""

        def predict(chosen: Sequence[Clip]) -> Estimate:
            return self.refiner.predict(chosen, self.state, *lines)

        if clips[0].candidates is None:
            return predict(clips)
        from poseprior.refine.observations.choosing import among_candidates

        return among_candidates(predict, clips, self.policy.sure)


@dataclass(frozen=True, eq=False)
class FileModel:
    """All that is needed to refine any rows of one input.

    Attributes:
        used: The settings as they turned out, as JSON values.
        kept: (keypoints,) which never change, in the input's order.
        links: Which animal each of the input's rows shows, if there could be any doubt.
        pairings: The stages that are views of one animal, by their places in ``stages``.
    """

    settings: Settings
    inventory: Inventory
    stages: tuple[Stage, ...]
    checks: tuple[SelfCheck, ...]
    notes: tuple[str, ...]
    used: dict[str, Any]
    kept: BoolArray
    links: "Links | None"
    pairings: dict[tuple[int, int], "Pairing"] = field(default_factory=dict)

    @property
    def context(self) -> int:
        """How many frames on each side of a row can affect it."""
        return max((stage.refiner.context for stage in self.stages), default=0)


@one_blas_thread
def learn(samples: Sequence[Poses], settings: Settings, start: Prior | None = None) -> Prior:
    """Learn from a sample of each input of a group, starting from the rig or from ``start``."""
    rig.check_species(settings.species)
    if start is not None and _is_glimpse(samples, start, settings):
        names, scheme, notes = start.names, start.scheme, list[str]()
        samples = [_in_order(numbered(each, settings), names) for each in samples]
        known, objects = list(start.bodies), list[str]()
    else:
        skeleton = _skeleton(samples[0], settings, start)
        names, scheme = skeleton.names, skeleton.scheme
        samples = [_in_order(numbered(each, settings), names) for each in samples]
        declared = load_scheme(settings.scheme).objects if settings.scheme else ()
        bodies, objects = membership.bodies(skeleton, samples, declared)
        known, notes = _inherited(start, bodies)
    _kept(names, settings)
    parts, refusals = [], []
    for part in known:
        part, errors = _fitted(part, samples, settings)
        parts.append(part)
        refusals += [error for error in errors if isinstance(error, PosepriorError)]
        if not part.states:
            why = errors[0] if errors else "no pose has enough of its points"
            notes.append(f"The {called(part.body)} is left as it is: {why}.")
    if refusals and not any(part.states for part in parts):
        raise refusals[0]
    if objects:
        notes.append(f"Left in place, as not part of an animal: {some(objects)}.")
    origin = "labels" if all(each.labels for each in samples) else "predictions"
    return Prior(names, scheme, settings.species, origin, tuple(parts), (), tuple(notes))


@one_blas_thread
def adapt(contents: Contents, prior: Prior, settings: Settings) -> FileModel:
    """Measure and check one input, under a prior learnt for the same keypoints and settings."""
    poses = sample(contents.poses, settings)
    if poses.xy.shape[1] != len(prior.names):
        raise PosepriorError(
            f"expected the prior's {len(prior.names)} keypoints, found {poses.xy.shape[1]}"
        )
    order, kept = columns_of(prior.names, poses.names), _kept(prior.names, settings)
    sure, full = sure_score(poses.xy, poses.scores), full_score(poses.xy, poses.scores)
    used = settings.record() | {
        "video": treated_as_video(poses, settings),
        "scheme": settings.scheme or prior.scheme,
        "species": prior.species,
    }
    rows = split(poses, settings)
    stages, checks, kinds, notes = list[Stage](), [], set(), list(prior.notes)
    tracked: dict[int, tuple[Body, IntArray, Any]] = {}
    for part in prior.bodies:
        columns, found = order[part.body.columns], []
        for entry in settings.refiners:
            clips = _clips(poses, rows, columns, entry)
            if not clips or entry.name not in part.states:
                continue
            refiner = entry.build(settings)
            if (shared := _ready(refiner, part.states[entry.name])) is None:
                continue
            adapted = refiner.adapt(clips, part, shared)
            policy = outcome.Policy(settings, kept[part.body.columns], sure, full)
            if adapted.hit_rates is not None:
                evidence = outcome.Evidence.of(joined(clips), part.body, sure, adapted.hit_rates)
                policy = replace(policy, evidence=replace(evidence, fill_rate=adapted.fill_rate))
            if all(check.trust for check in adapted.checks):
                if entry.video and adapted.state is not None:
                    tracked[len(stages)] = part.body, columns, adapted.state
                stages.append(Stage(refiner, entry.video, columns, adapted.state, policy))
            kinds.add(entry.video)
            found += [(entry.video, check) for check in adapted.checks]
            notes += adapted.notes
            used |= adapted.parameters
        checks += _told_apart(found)
    pairings = {}
    if settings.views and len(tracked) > 1:
        from poseprior.refine.views import one_file  # loads the video refiner, which stills spare

        views = {at: one_file.View(*each) for at, each in tracked.items()}
        pairings = one_file.pairings(views, poses, rows[1])
        notes += one_file.notes(pairings)
    notes += [] if True in kinds else _time_unused(poses, kinds, settings)
    notes += _mostly_unseen(poses, sure)
    notes += contents.links.notes() if contents.links else []
    return FileModel(
        settings=settings,
        inventory=contents.inventory,
        stages=tuple(stages),
        checks=tuple(checks),
        notes=tuple(dict.fromkeys(notes)),
        used=used,
        kept=kept[np.argsort(order)],
        links=contents.links,
        pairings=pairings,
    )


@one_blas_thread
def apply(poses: Poses, model: FileModel) -> Refinement:
    """Refine some rows of the input that ``model`` was adapted to.

    A still depends on no other row, and a frame on ``model.context`` frames each side, so a long
    input can go through in overlapping windows.
    """
    result, shown = outcome.untouched(poses), model.inventory.shown_in_rows(poses)
    poses = numbered(poses, model.settings)
    stills, tracks = split(poses, model.settings)
    alone = {}
    for at, stage in enumerate(model.stages):
        groups = tracks if stage.video else [stills]
        if found := clips_of(poses, groups, stage.columns, video=stage.video):
            rows, clips = np.concatenate([rows for rows, _ in found]), [clip for _, clip in found]
            alone[at] = rows, stage.predict(clips), clips
    for at, (rows, estimate, clips) in alone.items():
        stage = model.stages[at]
        if lines := [
            pairing.lines(poses, rows, *alone[other][:2])
            for (own, other), pairing in model.pairings.items()
            if own == at and other in alone
        ]:
            estimate = stage.predict(clips, lines)
        outcome.enter(result, estimate, rows, stage.columns, shown, stage.policy)
    return replace(result, checks=model.checks, notes=model.notes, settings=model.used)


def restored(refiner: Refiner[Any, Any], saved: SavedState | None) -> Any:
    """Return a refiner's shared state from a prior; None if it has none that is of use."""
    if saved is None:
        return None
    if saved.version > refiner.version:
        raise PosepriorError("the prior was made by a later poseprior: upgrade, or fit it again")
    try:
        current = saved.version == refiner.version
        values = saved.values if current else refiner.upgrade(saved.values, saved.version)
        return None if values is None else from_plain(refiner.state_type, values)
    except (LookupError, TypeError, ValueError) as error:
        raise PosepriorError("the prior is damaged: make another with poseprior fit") from error


_ready = cast(Callable[..., Any], lru_cache(REMEMBERED)(restored))


def _fitted(
    part: BodyPrior, samples: Sequence[Poses], settings: Settings
) -> tuple[BodyPrior, list[Exception]]:
    """Return the body with the state of each refiner that could learn, and why others could not."""
    states, errors = {}, list[Exception]()
    sorted_rows = [(poses, split(poses, settings)) for poses in samples]
    for entry in settings.refiners:
        files = [_clips(*each, part.body.columns, entry) for each in sorted_rows]
        if not any(files):
            continue
        refiner = entry.build(settings)
        earlier = _ready(refiner, saved := part.states.get(entry.name))
        try:
            shared = refiner.fit([clips for clips in files if clips], part, earlier)
            kept = saved if shared is earlier else None  # which ``_ready`` then remembers
            states[entry.name] = kept or SavedState(refiner.version, to_plain(shared))
        except (NothingToLearnError, PosepriorError) as error:
            errors.append(error)
    return replace(part, states=states), errors


def _clips(poses: Poses, rows: Split, columns: IntArray, entry: Entry) -> list[Clip]:
    stills, tracks = rows
    groups = tracks if entry.video else [stills]
    return [clip for _, clip in clips_of(poses, groups, columns, video=entry.video)]


def _skeleton(poses: Poses, settings: Settings, start: Prior | None) -> Skeleton:
    names, count = poses.names, poses.xy.shape[1]
    if names is None and settings.scheme is None and poses.scheme is None:
        known = [start.names if start else (), *(e.names(settings) for e in settings.refiners)]
        names = next((each for each in known if len(each) == count), None)
    return resolve(names, count, settings.scheme, poses.scheme)


def _in_order(poses: Poses, names: tuple[str, ...]) -> Poses:
    if poses.names in (None, names):
        return poses
    columns = columns_of(names, poses.names)
    scores = None if poses.scores is None else poses.scores.take(columns, axis=1)
    return replace(poses, xy=poses.xy.take(columns, axis=1), scores=scores, names=names)


def _kept(names: tuple[str, ...], settings: Settings) -> BoolArray:
    if unknown := [name for name in settings.keep if name not in names]:
        raise PosepriorError(
            f"expected keypoints to keep from {some(names, 40)}, found {unknown[0]!r}"
        )
    return np.array([name in settings.keep for name in names], bool)


def _is_glimpse(samples: Sequence[Poses], start: Prior, settings: Settings) -> bool:
    """Say whether these are the prior's own keypoints, in too few poses to revise its bodies."""
    first = samples[0]
    if sum(map(len, samples)) > FEW_POSES or settings.scheme not in (None, start.scheme):
        return False
    if first.names is None:
        return first.xy.shape[1] == len(start.names) and first.scheme in (None, start.scheme)
    return canonical(first.names) == canonical(start.names)


def _inherited(start: Prior | None, bodies: Sequence[Body]) -> tuple[list[BodyPrior], list[str]]:
    """Return what ``start`` knows of each body, and a note on any whose points it did not see."""
    parts, notes = [], []
    for body in bodies:
        part = inherit(start, body) if start else None
        if start and part is None:
            if len(pair_names(start.names, body.names)) < len(body.names):
                raise PosepriorError(
                    f"the prior knows too few of these keypoints ({some(body.names)}): "
                    "fit one to poses with the same keypoints, or refine without a prior"
                )
            notes.append(
                f"The prior was not used for the {called(body)}: the poses that it was learnt "
                "from show other keypoints than these do."
            )
        parts.append(part or BodyPrior(body))
    return parts, notes


def _told_apart(checks: list[tuple[bool, SelfCheck]]) -> list[SelfCheck]:
    """Say which of a body's checks are of video, if not all or none are."""
    kinds = {False: "Stills and lone frames", True: "Video"}
    if len({video for video, _ in checks}) < len(kinds):
        return [check for _, check in checks]
    return [replace(check, verdict=f"{kinds[video]}: {check.verdict}") for video, check in checks]


def _mostly_unseen(poses: Poses, sure: float) -> Iterator[str]:
    """Yield a sentence if a few high scores leave nearly all other points counting for nothing."""
    seen, given = reaching(poses.xy, poses.scores, sure, UNSEEN).sum(), poses.present.sum()
    if seen < _FEW_SEEN * given:
        yield (
            f"{1 - seen / given:.0%} of the points count as unseen, since they score under a tenth "
            f"of this file's sure score ({sure:.3g}). If the animal is there, "
            "look for stray scores."
        )


def _time_unused(poses: Poses, video: set[bool], settings: Settings) -> Iterator[str]:
    """Yield a sentence if, against expectation, no refiner that ran was one for ``video``."""
    if settings.video and not settings.uses_time:
        yield f"{_AS_STILLS}the method {settings.method} does not use time."
    elif settings.uses_time and settings.video is None and unrelated(poses):
        yield f"{_AS_STILLS}consecutive rows are no more alike than any two."
    elif treated_as_video(poses, settings) and len(poses) > 1 and video == {False}:
        yield (
            f"{_AS_STILLS}using time needs consecutive frames in which the animals can be followed."
        )


@one_blas_thread
def fit(samples: Sequence[Poses], settings: Settings) -> Prior:
    """Fit a prior to 2D labels or predictions, and lift them to 3D for its dictionary."""
    prior = learn(samples, settings)
    if not any(part.states for part in prior.bodies):
        why = prior.notes[0].partition(": ")[2][:-1] if prior.bodies else "no animal is shown"
        raise PosepriorError(f"no prior could be learnt: {why}")
    samples = [_in_order(poses, prior.names) for poses in samples]
    models = [adapt(scan([poses], settings), prior, settings) for poses in samples]
    prior = replace(
        prior, bodies=tuple(_for_lone_frames(p, samples, settings) for p in prior.bodies)
    )
    if prior.origin == "predictions":
        samples = [apply(*pair).poses for pair in zip(samples, models, strict=True)]
    parts, notes = zip(*(_lifted(part, samples, settings) for part in prior.bodies), strict=True)
    worst = min(models, key=lambda model: min((c.trust for c in model.checks), default=1))
    return replace(prior, bodies=parts, checks=worst.checks, notes=(*worst.notes, *notes))


@one_blas_thread
def fit_3d(xyz: FloatArray, names: tuple[str, ...] | None, settings: Settings) -> Prior:
    """Fit a prior to 3D poses (poses, keypoints, 3), with z up and NaN for missing points."""
    skeleton = resolve(names, xyz.shape[1], settings.scheme)
    seen = np.asarray(np.isfinite(xyz).all(axis=2))
    parts = []
    for body in skeleton.bodies:
        body = body.only(np.asarray(seen[:, body.columns].any(axis=0)))
        if len(body.names) >= FEWEST_KNOWN:
            poses, _ = dictionary.align(xyz[:: 1 + len(xyz) // _MOST_3D_POSES, body.columns])
            parts.append(_with_poses(BodyPrior(body), poses, settings.seed))
    if not parts:
        raise PosepriorError(f"expected 3D poses of a body with {FEWEST_KNOWN} points or more")
    return Prior(skeleton.names, skeleton.scheme, settings.species, "3D poses", tuple(parts))


def _for_lone_frames(part: BodyPrior, samples: Sequence[Poses], settings: Settings) -> BodyPrior:
    """Add what a video's frames teach as stills, for those who refine one frame at a time.

    Without the rig, a limb's own movement would too often pass for a fault.
    """
    taught = {entry.video for entry in settings.refiners if entry.name in part.states}
    if taught != {True} or part.body.known.sum() < FEWEST_KNOWN:
        return part
    step = 1 + sum(map(len, samples)) // _MOST_LIFTED
    frames = [poses.take(slice(None, None, step)) for poses in samples]
    stills, _ = _fitted(part, frames, replace(settings, video=False))
    return replace(part, states=part.states | stills.states)


def _lifted(part: BodyPrior, samples: Sequence[Poses], settings: Settings) -> tuple[BodyPrior, str]:
    """Return the body with its poses lifted to 3D if they can be, and a note on that."""
    from poseprior.prior import lifting  # slow to load, and only this verb needs it

    body = part.body
    if body.known.sum() < FEWEST_KNOWN:
        return part, (
            f"The {called(body)} is not on the rig, so its prior serves only the default method."
        )
    stills = [split(poses, Settings(video=False))[0] for poses in samples]
    pairs = zip(samples, stills, strict=True)
    found = [clips_of(poses, [rows], body.columns, video=False) for poses, rows in pairs]
    none = np.empty((0, len(body.names), 2))
    xy = np.concatenate([none, *(clip.xy for clips in found for _, clip in clips)])
    chosen = np.random.default_rng(settings.seed).permutation(len(xy))[:_MOST_LIFTED]
    lifted = lifting.lift(xy[np.sort(chosen)], body, settings.species, settings.seed)
    poses, whose = lifted.points[lifted.good], f" of {body.name}" if body.name else ""
    if len(poses) < _FEWEST_LIFTED:
        return part, (
            f"Too few poses{whose} could be lifted to 3D, so the prior uses the rig's dictionary."
        )
    note = f"{len(poses):,} poses{whose} were lifted to 3D for the dictionary."
    return _with_poses(part, poses, settings.seed), note


def _with_poses(part: BodyPrior, poses: FloatArray, seed: int) -> BodyPrior:
    part = replace(part, poses=poses.astype(np.float32))
    return replace(part, atoms=dictionary.learn_dictionary(poses[:, part.covered], seed=seed))
