"""A folder of images, one image or a video, read as pictures in which to look for animals."""

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from poseprior import io, media, progress
from poseprior.arrays import IntArray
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
from poseprior.io.output import file_state

_RUN = 20  # frames: a sample of a video is runs, so that time can repair its poses


class Sighting(NamedTuple):
    """A picture, its image id or frame number, and where to look in it; None means everywhere."""

    key: ImageId
    picture: Image.Image
    region: Region | None


def is_video(source: Path) -> bool:
    """Say whether ``source`` is to be read as a video, rather than as a folder or an image."""
    if not source.exists():
        raise PosepriorError(f"{source}: no such file or folder")
    return not (source.is_dir() or is_image(source.name))


class Footage:
    """The pictures of ``source``, with the files that say which to read and where the animals are.

    Attributes:
        video: The video, or None for images.
        regions: The animals of each picture, if there is a file of boxes.
        notes: What to tell the user of how the images were chosen.
        count: How many images the last pass read, or how many frames it went through.
        skipped: Why it could not read each image, or the end of a video.
    """

    def __init__(self, source: Path, boxes: Path | None = None, labels: Path | None = None) -> None:
        regions = None if boxes is None else read_regions(boxes)
        self.source, self.boxes = source, boxes
        self.regions = regions and {str(key): each for key, each in regions.items()}
        self.video = media.open_video(source) if is_video(source) else None
        if self.video and labels:
            raise PosepriorError(f"{source}: a video's frames have numbers: leave out the labels")
        images, self.notes = ({}, []) if self.video else _sources(source, regions, boxes, labels)
        self._images = {key: each for key, each in images.items() if self._regions(key)}
        self._first_boxed = next(iter(regions or {}), None)
        self.count, self.skipped = 0, list[str]()

    def sightings(self, title: str, start: int = 0) -> Iterator[Sighting]:
        """Yield one for each box, or else each picture, in order; of a video, from ``start`` on."""
        if self.video is None:
            return self._from_images(list(self._images), title)
        if not start:
            return self._from_video(enumerate(self.video.frames()), title, self.video.length)
        rest = range(start, self.video.count_frames())
        return self._from_video(self.video.at(rest), title, len(rest), start)

    def sample(self, title: str, count: int, seed: int) -> Iterator[Sighting]:
        """Yield about ``count``, spread over the whole folder or video."""
        if self.regions:
            count = math.ceil(count * len(self.regions) / sum(map(len, self.regions.values())))
        if self.video is None:
            keys = list(self._images)
            chosen = np.sort(np.random.default_rng(seed).permutation(len(keys))[:count])
            return self._from_images([keys[each] for each in chosen], title)
        frames = [each for each in range(self.video.count_frames()) if self._regions(each)]
        frames = [frames[each] for each in _runs(len(frames), count)]
        return self._from_video(self.video.at(frames), title, len(frames))

    def state(self) -> list[object]:
        """Return JSON values that change when the pictures or the boxes do."""
        files = {str(key): each.file for key, each in self._images.items()}
        files |= {"/video": self.source if self.video else None, "/boxes": self.boxes}
        return [(key, file.name, file_state(file)) for key, file in files.items() if file]

    def unmatched(self) -> PosepriorError:
        """Return the error for boxes of which none lies in these pictures."""
        return PosepriorError(
            f"{self.boxes}: expected boxes for the image ids or frame numbers of {self.source}, "
            f"found ids such as {self._first_boxed!r}"
        )

    def _regions(self, key: ImageId) -> Sequence[Region | None]:
        return [None] if self.regions is None else self.regions.get(str(key), [])

    def _from_images(self, keys: Sequence[ImageId], title: str) -> Iterator[Sighting]:
        self.count, self.skipped = 0, []
        with progress.task(title, len(keys)) as advance:
            for key in keys:
                try:
                    picture = Image.fromarray(media.read_image(self._images[key].path()))
                except PosepriorError as error:
                    self.skipped.append(str(error))
                else:
                    self.count += 1
                    yield from (Sighting(key, picture, each) for each in self._regions(key))
                advance(1)
        if self.skipped and not self.count:
            raise PosepriorError(f"no image could be read, such as {self.skipped[0]}")

    def _from_video(
        self,
        frames: Iterator[tuple[int, media.Picture]],
        title: str,
        total: int | None,
        start: int = 0,
    ) -> Iterator[Sighting]:
        self.count, self.skipped = start, []
        with progress.task(title, total) as advance:
            try:
                for number, frame in frames:
                    if regions := self._regions(number):
                        picture = Image.fromarray(frame)
                        yield from (Sighting(number, picture, each) for each in regions)
                    self.count = number + 1
                    advance(1)
            except PosepriorError as error:
                self.skipped.append(f"frame {self.count:,} and those after it in {error}")


def _runs(length: int, count: int) -> IntArray:
    """Return at most ``count`` of the numbers below ``length``: runs, each amid an equal part."""
    runs = math.ceil(count / _RUN)
    if length <= count:
        return np.arange(length)
    each = count // runs
    starts = ((np.arange(runs) + 0.5) * length / runs - each / 2).astype(int)
    return np.asarray(starts[:, None] + np.arange(each)).ravel()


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
