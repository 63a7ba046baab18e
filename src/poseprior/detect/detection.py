"""Running a detector over a folder of images or a video."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray

from poseprior.detect import adaptation
from poseprior.detect.footage import Footage, is_video
from poseprior.detect.model import Detector
from poseprior.detect.recipe import Recipe
from poseprior.detect.search import looks
from poseprior.errors import PosepriorError
from poseprior.io.output import check_target
from poseprior.poses import Poses
from poseprior.wording import counted, option

_UNSURE = 0.2  # a median score under this suggests pictures unlike those of the training
_ADAPTING_STEPS = 400
_FEWEST_ANIMALS = 20  # that are worth adapting to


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
    """
    box_file, label_file = (None if path is None else Path(path) for path in (boxes, labels))
    footage = Footage(Path(source), box_file, label_file)
    notes = list(footage.notes)
    if detector is None:
        recipe = Recipe(steps=_ADAPTING_STEPS, scheme=scheme, species=species, seed=seed)
        detector = _adapted(footage, recipe.completed(labelled=False), device, weights, notes)
    poses = _poses(detector, footage)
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
    notes: list[str],
) -> Detector:
    """Return the shipped detector, adapted if there are enough animals, and note which it is."""
    skeleton = adaptation.skeleton_of(recipe.scheme)
    plain = adaptation.for_keypoints(adaptation.shipped_detector(device, weights), skeleton)
    notes += adaptation.left_blank(plain)
    sample = adaptation.sample_of(footage, plain, recipe)
    animals = counted(len(sample.examples), "pose")
    if len(sample.examples) < _FEWEST_ANIMALS:
        notes.append(f"The shipped detector was used as it is: {animals} are too few to adapt to.")
        return plain
    notes.append(f"The shipped detector was adapted to {animals}.")
    with TemporaryDirectory(prefix="poseprior-") as folder:
        return adaptation.adapted(plain, skeleton, sample, [], recipe, Path(folder) / "detector")


def _poses(detector: Detector, footage: Footage) -> Poses:
    """Return a row for each sighting, with its image id or frame number among ``images``."""
    video, boxed = footage.video is not None, footage.regions is not None
    if video and detector.from_renders:
        detector = replace(detector, mirror=None)  # Neighbouring frames give the second opinion.
    keys, tracks, boxes, xy, scores = [], [], [], [], []
    for sighting, look in looks(detector, footage.sightings("Detecting"), video=video):
        keys.append(sighting.key)
        tracks.append(sighting.region.track if sighting.region else None)
        boxes.append(look.box)
        points, certainty = detector.keypoints(look.xy, look.scores)
        xy.append(points.round(2))
        scores.append(certainty.round(4))
    numbers = {name: i for i, name in enumerate(dict.fromkeys(filter(None, tracks)))}
    return Poses(
        xy=np.reshape(xy, (-1, len(detector.names), 2)),
        scores=np.reshape(scores, (-1, len(detector.names))),
        names=detector.names,
        tracks=np.array([numbers.get(each or "", -1) for each in tracks], int) if numbers else None,
        track_names=tuple(numbers),
        images=np.array(keys),
        boxes=np.reshape(boxes, (-1, 4)) if boxed else None,
    )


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
