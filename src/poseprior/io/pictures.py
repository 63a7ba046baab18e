"""The pictures behind a file of poses: a video, or a folder of images."""

import re
from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from poseprior import media
from poseprior.arrays import IntArray
from poseprior.errors import PosepriorError
from poseprior.filenames import counting_order, is_video
from poseprior.io import file_names
from poseprior.io.images import ImageFolder
from poseprior.io.videos import video_of, yolo_frames
from poseprior.poses import Poses

Key = int | str
"""A frame's number, or an image's name."""


@dataclass(frozen=True)
class Pictures:
    """A video, or a folder. Its images are found by name, or as frames by their numbers.

    ``numbered`` says whether poses that name no image may take them as frames.
    """

    path: Path
    numbered: bool = True

    @cached_property
    def folder(self) -> ImageFolder:
        return ImageFolder(self.path)

    @cached_property
    def videos(self) -> list[Path]:
        """Those in the folder and under it."""
        return sorted(path for path in self.path.rglob("[!.]*") if is_video(path.name))

    def of(self, poses: Path | None) -> "Pictures":
        """Return the video in the folder that a file of poses is named after, or else all this."""
        video = poses and video_of(poses, self.videos)
        return Pictures(video) if video else self

    def keys(self, poses: Poses, frames: IntArray | None) -> list[Key] | None:
        """Return which picture each pose is in: the image that it names, or else its frame."""
        if poses.images is not None and self.path.is_dir():
            names = file_names(poses)
            return [names.get(label, label) for label in map(str, poses.images.tolist())]
        frames = frames if (named := yolo_frames(poses)) is None else named
        return list(frames.tolist()) if self.numbered and frames is not None else None

    def lacking(self, key: Key) -> str | None:
        """Return why there is no such picture, as far as can be told without reading it."""
        if isinstance(key, str):
            found = self.folder.find(key)
            return None if found else "the image is not in the folder, or its name is there twice"
        return None if key in self._numbers else "the footage has no such frame"

    def read(self, keys: Sequence[Any]) -> Iterator[tuple[Key, media.Picture | str]]:
        """Yield the picture of each key, or why it has none. A video wants them in rising order."""
        causes = {key: self.lacking(key) for key in keys}
        yield from ((key, cause) for key, cause in causes.items() if cause)
        left = dict.fromkeys(key for key, cause in causes.items() if not cause)
        for key in left if self.path.is_dir() else ():
            file = self.folder.find(key) if isinstance(key, str) else self._frames[key]
            assert file
            try:
                yield key, media.read_image(file)
            except PosepriorError:
                yield key, "the image cannot be read"
        if not self.path.is_dir():
            with suppress(PosepriorError):
                for key, picture in self._video.at(list(left)):
                    del left[key]
                    yield key, picture
            yield from ((key, "the video cannot be read there") for key in left)

    @cached_property
    def _video(self) -> media.Video:
        return media.open_video(self.path)

    @cached_property
    def _frames(self) -> dict[int, Path]:
        """Go by the numbers that end the names, if they tell the images apart: some may be lost."""
        files = sorted(self.folder.files, key=counting_order)
        endings = [re.search(r"\d{1,15}$", file.stem) for file in files]
        numbered = {int(end[0]): file for end, file in zip(endings, files, strict=True) if end}
        if len(numbered) < len(files):
            return dict(enumerate(files))
        start = int(min(numbered) == 1)  # as FFmpeg counts
        return {number - start: file for number, file in numbered.items()}

    @cached_property
    def _numbers(self) -> Container[int]:
        return self._frames if self.path.is_dir() else range(self._video.count_frames())
