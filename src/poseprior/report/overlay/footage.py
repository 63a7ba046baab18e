"""Pairing each frame or image with the rows of its poses."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import numpy as np

from poseprior import media
from poseprior.arrays import IntArray
from poseprior.errors import PosepriorError
from poseprior.filenames import counting_order
from poseprior.io import file_names
from poseprior.io.images import ImageFolder, fits
from poseprior.poses import Poses
from poseprior.report.overlay.comparison import Comparison
from poseprior.report.survey import frame_numbers
from poseprior.wording import counted, option

_SEQUENCE_FPS, _STILLS_FPS = Fraction(30), Fraction(1)
_COUNT_SLACK = 0.02  # by which a container's count of frames may be wrong


class Shot(NamedTuple):
    """A picture, the rows of its poses, and what to call it."""

    picture: media.Picture
    rows: IntArray
    caption: str


@dataclass(frozen=True)
class Footage:
    """The pictures to draw on.

    Attributes:
        shots: Yields them, once. It raises if their number proves to be wrong.
        length: How many there should be.
        fps: Their natural rate.
        size: The width and height of a video of them.
        files: For images, each one's path within its folder.
        notes: Sentences for the user.
    """

    shots: Iterator[Shot]
    length: int
    fps: Fraction
    size: tuple[int, int]
    files: tuple[Path, ...] = ()
    notes: tuple[str, ...] = ()


def pair(source: Path, compared: Comparison, partial: bool) -> Footage:
    """Pair the poses with a video or a folder of images. ``partial`` allows either to be short."""
    poses = compared.after
    if source.is_dir() and poses.images is not None:
        return _by_name(ImageFolder(source), poses, partial)
    if poses.frames is None and not compared.video:
        raise PosepriorError(
            f"{poses.source}: holds poses of still images, not frames of {source}: "
            f"give their folder, or refine them with {option('video')}"
        )
    frames = frame_numbers(poses)
    pictures: Iterator[media.Picture]
    if source.is_dir():
        files = sorted(ImageFolder(source).files, key=counting_order)
        _check_count(source, len(files), poses, frames, partial)
        height, width = media.read_image(files[0]).shape[:2]
        pictures, length, fps = map(media.read_image, files), len(files), _SEQUENCE_FPS
    else:
        video, files = media.open_video(source), []
        length = int(frames.max()) + 1
        if video.length != length:
            length = video.count_frames()
        # A count that is nearly right may be wrong: decoding then decides.
        if abs(length - frames.max() - 1) > _COUNT_SLACK * length + 2:
            _check_count(source, length, poses, frames, partial)
        pictures, fps, width, height = video.frames(), video.fps, video.width, video.height
    shots = _numbered(pictures, source, poses, frames, partial)
    names = tuple(file.relative_to(source) for file in files)
    return Footage(shots, length, fps, (width, height), names, _misfit(poses, width, height))


def _numbered(
    pictures: Iterator[media.Picture], source: Path, poses: Poses, frames: IntArray, partial: bool
) -> Iterator[Shot]:
    order = np.argsort(frames, kind="stable")
    in_order, frame = frames[order], -1
    for frame, picture in enumerate(pictures):
        rows = order[slice(*np.searchsorted(in_order, [frame, frame + 1]))]
        yield Shot(picture, rows, f"frame {frame}")
    _check_count(source, frame + 1, poses, frames, partial)


def _check_count(source: Path, count: int, poses: Poses, frames: IntArray, partial: bool) -> None:
    first, last = int(frames.min()), int(frames.max())
    if first >= 0 and (last + 1 == count or (partial and last < count)):
        return
    remedy = "give the footage that the poses came from"
    if first >= 0 and last < count:
        remedy += f", or {option('partial')} if they cover only part of it"
    raise PosepriorError(
        f"{source}: has {counted(count, 'frame')} (0 to {count - 1:,}), but the poses in "
        f"{poses.source} are of frames {first:,} to {last:,}: {remedy}"
    )


def _by_name(folder: ImageFolder, poses: Poses, partial: bool) -> Footage:
    assert poses.images is not None
    names = file_names(poses)
    rows_of = defaultdict(list)
    for row, image in enumerate(map(str, poses.images.tolist())):
        rows_of[names.get(image, image)].append(row)
    files = {name: folder.find(name) for name in rows_of}
    lost = [name for name, file in files.items() if file is None]
    missing = f"{len(lost):,} of the poses' {counted(len(files), 'image')}"
    if lost and (not partial or len(lost) == len(files)):
        remedy = "give their folder"
        if len(lost) < len(files):
            remedy += f", or {option('partial')} to draw the rest"
        raise PosepriorError(
            f"{folder.folder}: found no single match for {missing}, such as {lost[0]}: {remedy}"
        )
    found: dict[Path, list[int]] = defaultdict(list)
    for name, file in files.items():
        if file is not None:
            found[file] += rows_of[name]
    shots = (
        Shot(media.read_image(file), np.array(rows), file.name) for file, rows in found.items()
    )
    first = next(iter(found))
    height, width = media.read_image(first).shape[:2]
    notes = _misfit(poses.take(np.array(found[first])), width, height)
    if lost:
        notes += (f"Left out {missing}, which are not in the folder.",)
    within = tuple(file.relative_to(folder.folder) for file in found)
    return Footage(shots, len(found), _STILLS_FPS, (1280, 720), within, notes)


def _misfit(poses: Poses, width: int, height: int) -> tuple[str, ...]:
    if fits(poses.xy, (width, height)):
        return ()
    return (
        f"Most points fall outside the picture, which is {width} x {height}: "
        "were the poses found in a copy of another size?",
    )
