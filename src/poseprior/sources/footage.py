"""Refining with the pictures: a head learns from the sure points, and then looks at the rest."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from math import ceil
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from poseprior import progress
from poseprior.arrays import BoolArray, FloatArray, IntArray
from poseprior.detect.crops import transformed
from poseprior.detect.examples import Example
from poseprior.detect.observer import PEAKS, Observer, Peaks
from poseprior.errors import PosepriorError, concerning
from poseprior.io.pictures import Pictures
from poseprior.media import image_files
from poseprior.poses import HIT_DISTANCE, Candidates, Poses, Refinement
from poseprior.prior.prior import Prior
from poseprior.refine import together
from poseprior.refine.observations import reliability
from poseprior.refine.observations.choosing import consensus
from poseprior.refine.rows import columns_of
from poseprior.refine.settings import Settings
from poseprior.rowwise import joined
from poseprior.schemes import Skeleton
from poseprior.scores import FAINT
from poseprior.sources.recording import Recording
from poseprior.wording import counted

_FEWEST_LESSONS, _USUAL_LESSONS, _MOST_LESSONS = 10, 550, 1000  # poses
_CROPS, _VIEWS = 1100, (2, 8)  # in all, and the fewest and most of each lesson
_STEPS, _STEPS_EACH = (200, 900), 0.4  # the fewest and most in all, and for each crop
_TAUGHT, _BEYOND_DOUBT = 0.85, 0.9  # the surest share of a keypoint; a sureness that is enough
_AT_ONCE = 256  # poses whose tokens are on the disk while they are looked at
# A sure point's variance, with the errors that a pupil shares with its teacher.
_NOISE, _VIDEO_NOISE = 0.017**2, 0.013**2
_DOUBLED, _APART = 0.2, 2 * HIT_DISTANCE  # what is left of such a peak's claim; see _doubled
_FEWEST_CHECKED = 3  # poses
_BLIND = 0.6  # of the error with other poses' pictures: over this, the pictures told nothing
_HARMLESS = 0.025  # of body size: an animal that hardly moves is found as well in any picture


@dataclass
class Footage:
    """The head that the inputs of one prior share.

    Attributes:
        weights: Its backbone's, in place of a download.
        ready: Whether it has been taught or restored.
    """

    prior: Prior
    seed: int
    weights: Path | None
    ready: bool = False
    _seen: dict[Hashable, tuple[IntArray, Peaks]] = field(default_factory=dict)

    @cached_property
    def observer(self) -> Observer:
        bodies = tuple(part.body for part in self.prior.bodies)
        skeleton = Skeleton(self.prior.names, self.prior.scheme, bodies)
        return Observer.of(skeleton, self.weights, self.seed)

    def restore(self, path: Path) -> None:
        self.observer.restore(path)
        self.ready = True

    def teach(self, recordings: Iterable[Recording], count: int) -> None:
        """Learn from a bounded sample of so many recordings, and then from what that corrects."""
        examples, owners, parts, noise = list[Example](), {}, [], []
        for recording in recordings:
            share = min(max(len(recording.in_doubt), _USUAL_LESSONS / count), _MOST_LESSONS / count)
            found = list(recording.examples(recording.lessons(ceil(share))))
            rows, order = np.array([each.row for each in found], int), self._order(recording)
            owners[recording.key] = rows, slice(len(examples), len(examples) + len(found))
            examples += found
            noise.append(_noise(recording))
            by_point = recording.alone.xy, 1 - recording.doubts.clip(max=1), recording.claims
            parts.append([*(each[rows][:, order] for each in by_point), recording.sizes[rows]])
        if len(examples) < _FEWEST_LESSONS:
            return
        xy, sureness, claims, sizes = map(np.concatenate, zip(*parts, strict=True))
        each = int(np.clip(round(_CROPS / len(examples)), *_VIEWS))
        steps = int(np.clip(_STEPS_EACH * each * len(examples), *_STEPS)) // 2
        self.observer.specialise(xy)
        with TemporaryDirectory(prefix="poseprior-") as folder:
            views = self.observer.views(examples, each, Path(folder))
            self.observer.learn(views, _surest(xy, sureness), claims, steps)
            both = _candidates(xy, sureness, sizes, slice(None), self.observer.peaks(views))
            usual = reliability.Reliability.guessed(np.mean(noise, axis=0), xy.shape[1])
            self.observer.learn(views, _surest(*consensus(usual.of(both))), claims, steps)
            peaks = self.observer.peaks(views)
            del views  # Windows does not delete a file that is mapped.
        self._seen = {key: (rows, peaks.take(at)) for key, (rows, at) in owners.items()}
        self.ready = True

    def refine(self, recording: Recording) -> Refinement:
        """Refine one input with its pictures, unless they fail the self-check, which raises."""
        why = "too few sure poses have pictures" if recording.judged.any() else "nothing is refined"
        poses, notes = recording.given, [f"The footage was not used, since {why}."]
        check = self.ready and _self_check(recording, *self._look(recording, recording.checked))
        if check:
            rows, peaks = self._look(recording, recording.in_doubt)
            both = _candidates(poses.xy, recording.ranked_claims, recording.sizes, rows, peaks)
            learnt = reliability.learn(both, _noise(recording), independent=False)
            poses = replace(poses, candidates=learnt.of(both))
            notes = [check, f"Looked at {counted(len(rows), 'pose')} in the footage."]
        self._seen.pop(recording.key, None)
        result = together.refined(poses, recording.model)
        return replace(
            result,
            notes=(*result.notes, *notes, *recording.notes()),
            settings={**result.settings, "footage": recording.pictures.path.name},
        )

    def _order(self, recording: Recording) -> IntArray:
        return columns_of(self.prior.names, recording.given.names)

    def _look(self, recording: Recording, wanted: IntArray) -> tuple[IntArray, Peaks]:
        """Return those of the rows that have pictures, and their peaks in the input's columns."""
        found = [self._seen.get(recording.key, (wanted[:0], Peaks.none(len(self.prior.names))))]
        new = np.setdiff1d(wanted, found[0][0])
        with progress.task("Looking at the footage", len(new)) as advance:
            for examples in _in_batches(recording.examples(new)):
                with TemporaryDirectory(prefix="poseprior-") as folder:
                    peaks = self.observer.peaks(self.observer.views(examples, 2, Path(folder)))
                found.append((np.array([each.row for each in examples]), peaks))
                advance(len(examples))
        rows, peaks = np.concatenate([rows for rows, _ in found]), joined([p for _, p in found])
        self._seen[recording.key] = rows, peaks
        chosen = np.isin(rows, wanted)
        return rows[chosen], peaks.take(chosen).at(np.argsort(self._order(recording)))


def refine_each(
    inputs: Sequence[Poses], settings: Settings, footage: Path, weights: Path | None
) -> list[Refinement]:
    """Refine inputs that are in memory. Those that share a prior share a head."""
    pictures = checked(footage, [each.source for each in inputs])
    results: dict[int, Refinement] = {}
    for prior, group in together.learnt(inputs, settings):
        recordings = {}
        for at, contents in group.items():
            own = pictures.of(source := contents.poses.source)
            with concerning(source or f"input {at + 1}"):
                recordings[at] = Recording.of(at, contents, prior, settings, own)
        shared = Footage(prior, settings.seed, weights)
        shared.teach(recordings.values(), len(recordings))
        results |= {at: shared.refine(each) for at, each in recordings.items()}
    return [results[at] for at in sorted(results)]


def checked(footage: Path, sources: Sequence[Path | None]) -> Pictures:
    """Refuse footage that is not there, or a folder in which none of the files has a video."""
    if not footage.exists():
        raise PosepriorError(f"{footage}: no such video or folder")
    pictures = Pictures(footage)
    unpaired = pictures.videos and not any(
        source and video.stem in source.name for source in sources for video in pictures.videos
    )
    if unpaired and not image_files(footage):
        raise PosepriorError(
            f"{footage}: found no video that the poses are named after, as walkDLC_resnet50.h5 "
            "and walk.csv are after walk.mp4: give the video itself"
        )
    return pictures


def _in_batches(examples: Iterable[Example]) -> Iterator[list[Example]]:
    rest = iter(examples)
    while batch := list(islice(rest, _AT_ONCE)):
        yield batch


def _noise(recording: Recording) -> FloatArray:
    """Return the variance of a sure point, for the detector and for the head."""
    return np.array([_VIDEO_NOISE if recording.tracks else _NOISE, _NOISE])


def _surest(xy: FloatArray, sureness: FloatArray) -> FloatArray:
    """Return the points to learn from, and NaN for the others."""
    least = np.quantile(sureness, 1 - _TAUGHT, axis=0).clip(FAINT / 2, _BEYOND_DOUBT)
    return np.where((sureness >= least)[..., None], xy, np.nan)


def _candidates(
    xy: FloatArray, claims: FloatArray, sizes: FloatArray, rows: IntArray | slice, peaks: Peaks
) -> Candidates:
    """Put the detector's points beside the ``peaks`` of some of their rows."""
    places = np.full((*claims.shape, 1 + PEAKS, 2), np.nan, np.float32)
    both, in_view = places[..., 0].copy(), places[..., 0, 0].copy()
    places[:, :, 0], both[:, :, 0] = xy, claims
    seen = np.minimum(peaks.in_view / FAINT, 1)[..., None]
    seen = seen * np.where(_doubled(xy[rows], sizes[rows], peaks), _DOUBLED, 1)
    places[rows, :, 1:], both[rows, :, 1:] = peaks.xy, peaks.masses * seen
    in_view[rows] = peaks.in_view
    return Candidates(places, both, both, both, in_view, sizes, (0, *[1] * PEAKS), own=True)


def _doubled(xy: FloatArray, sizes: FloatArray, peaks: Peaks) -> BoolArray:
    """Return which peaks have left the detection for a place that both give to another point.

    That is how a head puts two paws on one leg. Points that usually lie together do not count.
    """
    own, found = xy / sizes[:, None, None], peaks.xy / sizes[:, None, None, None]
    left = np.linalg.norm(found - own[:, :, None], axis=-1) > HIT_DISTANCE
    doubled = np.zeros_like(left)
    for other in range(own.shape[1]):
        place = np.where(left[:, other, :1], np.nan, own[:, other])[:, None]
        distances = np.linalg.norm(own - place, axis=-1)
        apart = (distances > _APART).sum(axis=0) > (distances <= _APART).sum(axis=0) / 2
        doubled |= apart[:, None] & (np.linalg.norm(found - place[:, None], axis=-1) < HIT_DISTANCE)
    return np.asarray(doubled & left)


def _self_check(recording: Recording, rows: IntArray, peaks: Peaks) -> str | None:
    """Say how well the head finds sure points that it did not learn from; None if there are few.

    It raises if the head misses most, or does about as well with other poses' pictures.
    """
    sure = recording.sure[rows]
    if sure.any(axis=1).sum() < _FEWEST_CHECKED:
        return None
    found = peaks.xy[:, :, 0]
    in_crops = transformed(found, np.linalg.inv(peaks.views))
    others = transformed(np.roll(in_crops, len(rows) // 2, axis=0), peaks.views)
    errors, blind = (
        (np.linalg.norm(xy - recording.alone.xy[rows], axis=-1) / recording.sizes[rows, None])[sure]
        for xy in (found, others)
    )
    error = np.median(errors)
    if error > np.clip(_BLIND * np.median(blind), _HARMLESS, HIT_DISTANCE):
        raise PosepriorError(
            f"{recording.pictures.path}: expected the poses' pictures, but sure points are missed "
            f"in them by {error:.0%} of body size, and in other poses' by {np.median(blind):.0%}: "
            "they are of another recording or size, or too few to learn from"
        )
    return (
        f"In the footage, {counted(errors.size, 'sure point')} that were not learnt from were "
        f"found with a median error of {error:.1%} of body size, "
        f"{np.mean(errors <= HIT_DISTANCE):.0%} of them within {HIT_DISTANCE:.0%}."
    )
