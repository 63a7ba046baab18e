"""Running a detector over a folder of images or a video."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from poseprior import io, media, progress
from poseprior.arrays import FloatArray
from poseprior.detect.model import BATCH, Detector, in_boxes, in_frames
from poseprior.detect.sources import (
    ImageId,
    ListedImage,
    Region,
    Regions,
    labelled_files,
    numbered_files,
    read_regions,
)
from poseprior.errors import PosepriorError
from poseprior.filenames import is_image
from poseprior.io.images import ImageFolder
from poseprior.io.output import check_target
from poseprior.poses import Poses
from poseprior.wording import option

_UNSURE = 0.2  # a median score under this suggests pictures unlike those of the training

Sighting = tuple[ImageId, Image.Image, Region]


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


def _is_video(source: Path) -> bool:
    """Say whether ``source`` is to be read as a video, rather than as a folder or an image."""
    if not source.exists():
        raise PosepriorError(f"{source}: no such file or folder")
    return not (source.is_dir() or is_image(source.name))


def check_output(
    source: Path, target: Path, inputs: Iterable[Path | None], *, force: bool = False
) -> None:
    """Refuse, before the work, a ``target`` that could not take the poses of ``source``."""
    suffix, kind = ".csv", "a video gives DeepLabCut csv"
    if not _is_video(source):
        suffix, kind = ".json", "images give COCO results"
    if target.suffix.lower() != suffix:
        raise PosepriorError(f"{target}: expected a name ending in {suffix}, since {kind}")
    check_target(target, [source, *inputs], force=force)


def detect(
    source: str | Path,
    detector: Detector,
    *,
    boxes: str | Path | None = None,
    labels: str | Path | None = None,
) -> Detection:
    """Find poses in a folder of images, one image or a video. ``poseprior.refine`` takes them.

    Args:
        source: The folder, image or video.
        detector: From ``load_detector`` or ``train_detector``.
        boxes: Where the animals are: COCO annotations or results with boxes, or any file of poses.
            A video's frame numbers are its image ids. Without it, a picture has one animal at most.
        labels: A labels file, which says which images to read and gives their ids.
    """
    source = Path(source)
    box_file, label_file = (None if path is None else Path(path) for path in (boxes, labels))
    regions = None if box_file is None else read_regions(box_file)
    if not _is_video(source):
        found = _in_images(source, detector, regions, box_file, label_file)
    elif label_file:
        raise PosepriorError(f"{source}: a video's frames have numbers: leave out the labels")
    else:
        found = _in_video(source, detector, regions)
    if box_file and not found.poses.present.any():
        raise PosepriorError(
            f"{box_file}: expected boxes for the image ids or frame numbers of {source}, "
            f"found ids such as {next(iter(regions or {}))!r}"
        )
    scores = found.poses.scores
    if scores is not None and scores.size and np.median(scores) < _UNSURE:
        note = (
            "Most scores are low: these pictures may be unlike those that the detector learnt from."
            + ("" if box_file else f" If the animals are small, give {option('boxes')}.")
        )
        return replace(found, notes=(*found.notes, note))
    return found


def _in_images(
    source: Path,
    detector: Detector,
    regions: Regions | None,
    boxes: Path | None,
    labels: Path | None,
) -> Detection:
    sources, notes = _sources(source, regions, boxes, labels)
    wanted = None if regions is None else {str(key): each for key, each in regions.items()}
    sources = {key: each for key, each in sources.items() if wanted is None or str(key) in wanted}
    skipped: list[str] = []

    def sightings() -> Iterator[Sighting]:
        with progress.task("Detecting", len(sources)) as advance:
            for key, each in sources.items():
                try:
                    picture = Image.fromarray(media.read_image(each.path()))
                except PosepriorError as error:
                    skipped.append(str(error))
                else:
                    for region in [Region()] if wanted is None else wanted[str(key)]:
                        yield key, picture, region
                advance(1)

    poses = _poses(detector, sightings(), boxed=regions is not None)
    if skipped and len(skipped) == len(sources):
        raise PosepriorError(f"no image could be read, such as {skipped[0]}")
    seen = np.asarray(poses.present.any(axis=1))
    if not seen.all():
        notes.append(f"Images in which no animal was found, left out: {(~seen).sum():,}.")
    return Detection(poses.take(seen), len(sources) - len(skipped), tuple(skipped), tuple(notes))


def _sources(
    source: Path, regions: Regions | None, boxes: Path | None, labels: Path | None
) -> tuple[Mapping[ImageId, ListedImage], list[str]]:
    """Return the images to read by id, and what to tell the user of how they were chosen."""
    folder = ImageFolder(source) if source.is_dir() else None
    files = folder.files if folder else [source]
    ids: Sequence[ImageId] = []
    if labels:
        ids = list(io.image_names(labels)) or _image_ids(labels)
    elif boxes and regions and (io.image_names(boxes) or isinstance(next(iter(regions)), str)):
        ids = list(regions)
    if not ids:
        numbered, by_name = numbered_files(files)
        order = "Image ids count from 0 in the sorted order of the file names."
        return numbered, [] if by_name else [order]
    sources = labelled_files(labels or boxes, folder or ImageFolder(source.parent), ids)
    if not folder:
        sources = {key: each for key, each in sources.items() if each.file == source}
        if not sources:
            raise PosepriorError(f"{labels or boxes}: expected it to list {source.name}")
    others = len(set(files) - {each.file for each in sources.values()})
    note = f"Images that {(labels or boxes or source).name} does not list, left out: {others:,}."
    return sources, [note] if others else []


def _image_ids(labels: Path) -> list[ImageId]:
    images = io.load(labels).images
    if images is None:
        raise PosepriorError(f"{labels}: expected labels that name images, found frame numbers")
    return list(dict.fromkeys(images.tolist()))


def _in_video(source: Path, detector: Detector, regions: Regions | None) -> Detection:
    video = media.open_video(source)
    count = 0
    skipped = []

    def sightings() -> Iterator[Sighting]:
        nonlocal count
        with progress.task("Detecting", video.length) as advance:
            try:
                for frame in video.frames():
                    here = [Region()] if regions is None else regions.get(count, [])
                    picture = Image.fromarray(frame) if here else None
                    yield from ((count, picture, region) for region in here if picture)
                    count += 1
                    advance(1)
            except PosepriorError as error:
                skipped.append(f"frame {count:,} and those after it in {error}")

    poses = _poses(detector, sightings(), boxed=regions is not None)
    notes = []
    if count < (video.length or 0):
        notes.append(f"The video's header states {video.length:,} frames: it may be cut short.")
    return Detection(_every_frame(poses, count), count, tuple(skipped), tuple(notes))


def _poses(detector: Detector, sightings: Iterator[Sighting], *, boxed: bool) -> Poses:
    """Run the detector a batch at a time, so that few pictures are in memory at once."""
    keys: list[ImageId] = []
    tracks: list[str | None] = []
    boxes: list[FloatArray] = []
    answers = [in_boxes(detector, [], [])]
    while batch := list(islice(sightings, BATCH)):
        ids, pictures, regions = zip(*batch, strict=True)
        keys += ids
        tracks += [region.track for region in regions]
        if boxed:
            boxes += [region.box_in(picture, detector.framing) for _, picture, region in batch]
            answers.append(in_boxes(detector, pictures, boxes[-len(batch) :]))
        else:
            answers.append(in_frames(detector, pictures))
    xy, scores = (np.concatenate(parts) for parts in zip(*answers, strict=True))
    numbers = {name: i for i, name in enumerate(dict.fromkeys(filter(None, tracks)))}
    return Poses(
        xy=xy.round(2),
        scores=scores.round(4),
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
