"""Running a detector over a folder of images or a video."""

import shutil
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray

from poseprior import __version__
from poseprior.detect import adaptation
from poseprior.detect.footage import Footage, Sighting, is_video
from poseprior.detect.model import Detector, load_detector, save_detector
from poseprior.detect.recipe import Recipe
from poseprior.detect.search import Look, looks
from poseprior.errors import PosepriorError
from poseprior.files import written_whole
from poseprior.io.output import check_target, json_digest
from poseprior.neural.training import digest
from poseprior.poses import Poses
from poseprior.wording import counted, option

_UNSURE = 0.2  # a median score under this suggests pictures unlike those of the training
_ADAPTING_STEPS = 400
_FEWEST_ANIMALS = 20  # that are worth adapting to
_PART = 250  # frames of a video that are saved together


@dataclass(frozen=True, eq=False)
class Detection:
    """What a detector found.

    Attributes:
        poses: Its raw poses: with ``images`` for stills, and with ``frames`` for a video.
        pictures: How many images or frames it looked at.
        skipped: Why each image, or the end of a video, could not be read.
        notes: Sentences for the user's summary.
    """

    poses: Poses
    pictures: int
    skipped: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


def check_output(
    source: Path, target: Path, inputs: Iterable[Path | None], *, force: bool = False
) -> None:
    """Refuse, before the work, a ``target`` that could not take the poses of ``source``."""
    suffix, kind = ".csv", "a video gives DeepLabCut csv"
    if not is_video(source):
        suffix, kind = ".json", "images give COCO results"
    if target.suffix.lower() != suffix:
        raise PosepriorError(f"{target}: expected a name ending in {suffix}, since {kind}")
    check_target(target, [source, *inputs], force=force)


def detect(
    source: str | Path,
    detector: Detector | None = None,
    *,
    boxes: str | Path | None = None,
    labels: str | Path | None = None,
    species: str = "generic",
    scheme: str | None = None,
    weights: str | Path | None = None,
    device: str | None = None,
    seed: int = 0,
    work: str | Path | None = None,
) -> Detection:
    """Find poses in a folder of images, one image or a video. ``poseprior.refine`` takes them.

    Args:
        source: The folder, image or video.
        detector: From ``load_detector`` or ``train_detector``. Without one, the shipped detector
            is adapted to these pictures, by the options from ``species`` on.
        boxes: Where the animals are: COCO annotations or results with boxes, or any file of poses.
            A video's frame numbers are its image ids. Without it, a picture has one animal at most.
        labels: A labels file, which says which images to read and gives their ids.
        species: Whose renders and proportions to adapt with.
        scheme: The keypoints to find: a built-in scheme's name or a TOML file; by default ap10k.
        weights: The backbone's model.safetensors, in place of a download.
        device: Where to run: by default a CUDA GPU if there is one.
        seed: For adapting.
        work: A folder for the adapting and a video's finished frames, from which the same call
            carries on after an interruption. It is the caller's to remove.
    """
    box_file, label_file = (None if path is None else Path(path) for path in (boxes, labels))
    footage = Footage(Path(source), box_file, label_file)
    notes = list(footage.notes)
    with TemporaryDirectory(prefix="poseprior-") as temporary:
        # What is kept is named for what it came from, so other inputs never take it for theirs.
        folder = Path(work or temporary) / json_digest([__version__, footage.state()])
        if detector is None:
            recipe = Recipe(steps=_ADAPTING_STEPS, scheme=scheme, species=species, seed=seed)
            recipe = recipe.completed(labelled=False)
            detector = _adapted(footage, recipe, device, weights, folder, notes)
        poses = _poses(detector, footage, folder)
    seen = np.asarray(poses.present.any(axis=1))
    if box_file and not seen.any():
        raise footage.unmatched()
    if footage.video is None:
        poses = poses.take(seen)
        if not seen.all():
            notes.append(f"Images in which no animal was found, left out: {(~seen).sum():,}.")
    else:
        poses, stated = _every_frame(poses, footage.count), footage.video.length or 0
        if footage.count < stated:
            notes.append(f"The video's header states {stated:,} frames: it may be cut short.")
    if poses.scores is not None and poses.scores.size and np.median(poses.scores) < _UNSURE:
        notes.append(
            "Most scores are low: these pictures may be unlike those that the detector learnt from."
            + ("" if box_file else f" If the animals are small, give {option('boxes')}.")
        )
    return Detection(poses, footage.count, tuple(footage.skipped), tuple(notes))


def _adapted(
    footage: Footage,
    recipe: Recipe,
    device: str | None,
    weights: str | Path | None,
    folder: Path,
    notes: list[str],
) -> Detector:
    """Return the shipped detector, adapted if there are enough animals, and note which it is."""
    skeleton = adaptation.skeleton_of(recipe.scheme)
    keypoints = [skeleton.names, adaptation.anatomy_of(skeleton).tolist()]
    target = folder / f"{json_digest([recipe.record(), keypoints])}.safetensors"
    if target.exists():
        detector = load_detector(target, device, weights)
    else:
        detector = adaptation.for_keypoints(adaptation.shipped_detector(device, weights), skeleton)
        sample = adaptation.sample_of(footage, detector, recipe)
        count = {"animals": len(sample.examples)}
        if len(sample.examples) < _FEWEST_ANIMALS:
            detector = replace(detector, history=count)
        else:
            # Another device finds slightly different boxes, and then starts afresh.
            draft = target.with_suffix("") / digest(each.box for each in sample.examples)
            detector = adaptation.adapted(
                detector, skeleton, sample, [], recipe, draft, resume=True
            )
            detector = replace(detector, history=count)
            save_detector(detector, target)
            shutil.rmtree(draft.parent)
    poses = counted(detector.history["animals"], "pose")
    notes += adaptation.left_blank(detector)
    notes.append(
        f"The shipped detector was adapted to {poses}."
        if target.exists()
        else f"The shipped detector was used as it is: {poses} are too few to adapt to."
    )
    return detector


def _poses(detector: Detector, footage: Footage, folder: Path) -> Poses:
    """Return a row for each sighting, with its image id or frame number among ``images``."""
    video, boxed = footage.video is not None, footage.regions is not None
    if video and detector.from_renders:
        detector = replace(detector, mirror=None)  # Neighbouring frames give the second opinion.
    folder /= _identity(detector)
    parts = [dict(np.load(path)) for path in sorted(folder.glob("[0-9]*.npz"))]
    last = None
    if parts:
        last = int(parts[-1]["keys"][-1]), Look(*(parts[-1][f"last_{x}"] for x in Look._fields))
    sightings = footage.sightings("Detecting", last[0] + 1 if last else 0)
    found = looks(detector, sightings, video=video, last=last)
    for _, group in groupby(found, lambda each: video and int(each[0].key) // _PART):
        parts.append(_part(detector, group))
        if video:
            with written_whole(folder / f"{len(parts):09}.npz") as draft:
                np.savez(draft, **parts[-1])
    keys, tracks, boxes, xy, scores = (
        np.concatenate([part[name] for part in parts] or [[]])
        for name in ("keys", "tracks", "boxes", "xy", "scores")
    )
    numbers = {name: i for i, name in enumerate(dict.fromkeys(filter(None, tracks.tolist())))}
    return Poses(
        xy=xy.reshape(-1, len(detector.names), 2),
        scores=scores.reshape(-1, len(detector.names)),
        names=detector.names,
        tracks=np.array([numbers.get(each, -1) for each in tracks], int) if numbers else None,
        track_names=tuple(numbers),
        images=keys,
        boxes=boxes.reshape(-1, 4) if boxed else None,
    )


def _identity(detector: Detector) -> str:
    """Return what stands for a detector, but for the pretrained weights that it leaves alone."""
    learnt = (x.detach().cpu().numpy() for x in detector.network.parameters() if x.requires_grad)
    return json_digest([digest(learnt), detector.names, np.asarray(detector.blend).tolist()])


def _part(detector: Detector, found: Iterable[tuple[Sighting, Look]]) -> dict[str, NDArray[Any]]:
    """Return the rows of some sightings, and the last look, which the next frame follows."""
    rows = []
    for (key, _, region), look in found:
        xy, scores = detector.keypoints(look.xy, look.scores)
        rows.append((key, (region and region.track) or "", look.box, xy.round(2), scores.round(4)))
    columns = map(np.array, zip(*rows, strict=True))
    part = dict(zip(("keys", "tracks", "boxes", "xy", "scores"), columns, strict=True))
    return part | {f"last_{name}": values for name, values in look._asdict().items()}


def _every_frame(poses: Poses, count: int) -> Poses:
    """Index ``poses`` by frame, with an empty row for each frame that has none."""
    found = np.asarray(poses.images, int)
    frames = np.concatenate([found, np.setdiff1d(np.arange(count), found)])
    order = np.argsort(frames, kind="stable")

    def padded(values: NDArray[Any], blank: float) -> NDArray[Any]:
        blanks = np.full((len(frames) - len(found), *values.shape[1:]), blank)
        return np.concatenate([values, blanks])[order]

    tracks = poses.tracks
    if tracks is None and len(np.unique(found)) < len(found):
        tracks = np.full(len(found), -1)
    return replace(
        poses,
        xy=padded(poses.xy, np.nan),
        scores=None if poses.scores is None else padded(poses.scores, 0.0),
        frames=frames[order],
        tracks=None if tracks is None else padded(tracks, tracks.max()),
        images=None,
        boxes=None,
    )
