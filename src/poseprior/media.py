"""Reading images and video as people see them: upright, in 8-bit RGB."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from poseprior.arrays import IntArray
from poseprior.errors import PosepriorError, cannot, needs_extra
from poseprior.filenames import IMAGE_FORMATS, is_image

with needs_extra("video", "Reading images and video"):
    from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

if TYPE_CHECKING:
    from av import Packet, VideoFrame
    from av.container import InputContainer

Picture = NDArray[np.uint8]
"""(height, width, 3) red, green and blue."""

_SENSOR_BITS = (8, 10, 12, 14, 16)
_SIDEWAYS = (5, 6, 7, 8)  # EXIF orientations
_USUAL_FPS = Fraction(30)


def image_files(folder: Path) -> list[Path]:
    """Return the images in ``folder`` and the folders under it, sorted, without hidden ones."""
    return sorted(
        path
        for path in folder.rglob("*")
        if is_image(path.name)
        and not path.is_dir()
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )


def read_image(path: Path) -> Picture:
    """Return the image at ``path``, turned as its EXIF orientation says."""
    with _opened_image(path) as stored:
        upright = ImageOps.exif_transpose(stored)
        if upright.mode.startswith(("I", "F")):
            upright = Image.fromarray(_eight_bits(np.asarray(upright)))
        # Pillow warns when a palette with transparency goes straight to RGB.
        return np.array((upright.convert("RGBA") if upright.palette else upright).convert("RGB"))


def picture_size(path: Path) -> tuple[int, int]:
    """Return the upright width and height of a video, or of an image without decoding it."""
    if not is_image(path.name):
        video = open_video(path)
        return video.width, video.height
    with _opened_image(path) as image:
        orientation = image.format == "JPEG" and image.getexif().get(ExifTags.Base.Orientation)
        return (image.height, image.width) if orientation in _SIDEWAYS else image.size


@contextmanager
def _opened_image(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path, formats=IMAGE_FORMATS) as stored:
            yield stored
    except UnidentifiedImageError as error:
        raise PosepriorError(f"{path}: not a JPEG, PNG, TIFF, BMP or WebP image") from error
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise cannot("read the image", path, error) from error


def _eight_bits(grey: NDArray[np.integer | np.floating]) -> NDArray[np.uint8]:
    """Scale deep greyscale to bytes. Cameras put 10, 12 or 14 bits in a 16-bit file."""
    values = np.nan_to_num(grey.astype(np.float32), posinf=0).clip(min=0)
    peak = float(values.max())
    whites = [1] * (grey.dtype.kind == "f") + [2**bits - 1 for bits in _SENSOR_BITS]
    white = next((level for level in whites if peak <= level), peak)
    return np.asarray(np.rint(values * (255 / white)), np.uint8)


@dataclass(frozen=True)
class Video:
    """A video file.

    Attributes:
        path: Where it is.
        width: Pixels across an upright frame.
        height: Pixels down an upright frame.
        fps: Its mean frame rate.
        length: How many frames its header states, or None where it does not say.
    """

    path: Path
    width: int
    height: int
    fps: Fraction
    length: int | None

    def frames(self) -> Generator[Picture, None, None]:
        """Yield every frame in order, turned as a player shows it."""
        with _opened(self.path) as container:
            stream = container.streams.video[0]
            stream.thread_type = "AUTO"
            size = stream.width, stream.height
            for frame in container.decode(stream):
                yield _upright(frame, size)

    def at(self, numbers: Iterable[int]) -> Generator[tuple[int, Picture], None, None]:
        """Yield the frames with these rising numbers, as far as the video has them.

        They are counted as ``frames`` yields them, whatever their times. Long gaps between
        them are not decoded.
        """
        times, keys = self._index
        with _opened(self.path) as container:
            stream = container.streams.video[0]
            stream.thread_type = "AUTO"
            size, last = (stream.width, stream.height), -1
            decoded: Iterator[tuple[int, VideoFrame]] = enumerate(container.decode(stream))
            for number in (each for each in numbers if each >= 0):
                if len(keys) and number >= len(times):
                    return
                # Some containers seek by decoding time, which lags, so go one key frame further.
                before = keys[: keys.searchsorted(number, "right")][-2:]
                if len(before) and before[0] > last + 1:
                    container.seek(int(times[before[0]]), stream=stream)
                    frames = container.decode(stream)
                    decoded = ((int(times.searchsorted(f.pts or 0)), f) for f in frames)
                while last < number and (found := next(decoded, None)):
                    last, frame = found
                    if last == number:
                        yield number, _upright(frame, size)

    @cached_property
    def _index(self) -> tuple[IntArray, IntArray]:
        """Each frame's time, and the key frames' numbers; none unless all the times differ."""
        with _opened(self.path) as container:
            shown = [(p.pts, p.is_keyframe) for p in container.demux(video=0) if _is_shown(p)]
        if len({time for time, _ in shown} - {None}) < len(shown):
            shown = []
        times, keys = np.array(sorted(shown), int).reshape(-1, 2).T
        return times, np.flatnonzero(keys)

    def count_frames(self) -> int:
        """Count without decoding. The header of a clip also counts what was cut from its start."""
        with _opened(self.path) as container:
            return sum(map(_is_shown, container.demux(video=0)))


def _is_shown(packet: "Packet[Any]") -> bool:
    return packet.size > 0 and not packet.is_discard


def _upright(frame: "VideoFrame", size: tuple[int, int]) -> Picture:
    stored = frame.to_ndarray(format="rgb24", width=size[0], height=size[1])
    return np.ascontiguousarray(np.rot90(stored, round(frame.rotation / 90)))


def open_video(path: Path) -> Video:
    """Describe the video at ``path``, having checked that its first frame can be read."""
    with _opened(path) as container:
        stream = container.streams.video[0]
        fps = stream.average_rate or stream.guessed_rate or _USUAL_FPS
        length = stream.frames or None
    with closing(Video(path, 0, 0, fps, length).frames()) as frames:
        first = next(frames, None)
    if first is None:
        raise PosepriorError(f"{path}: the video has no frames")
    return Video(path, first.shape[1], first.shape[0], fps, length)


@contextmanager
def _opened(path: Path) -> Iterator["InputContainer"]:
    with needs_extra("video", "Reading video"):
        import av

    try:
        # An open file, and no protocols: a name or a playlist cannot send FFmpeg elsewhere.
        with (
            path.open("rb") as file,
            av.open(
                file, "r", options={"protocol_whitelist": "none"}, metadata_errors="replace"
            ) as container,
        ):
            if not container.streams.video:
                raise PosepriorError(f"{path}: expected a video, but it has no picture")
            yield container
    except (OSError, av.FFmpegError) as error:
        raise cannot("read the video", path, error) from error
