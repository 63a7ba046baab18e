"""Drawing poses, before and after, on the user's own video or images."""

import os
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from fractions import Fraction
from pathlib import Path

import numpy as np

from poseprior import io, progress
from poseprior.errors import PosepriorError, cannot, needs_extra
from poseprior.files import written_whole
from poseprior.io.output import check_target, claimed, refuse_inputs
from poseprior.wording import counted

with needs_extra("video", "Drawing an overlay"):
    import av
    from PIL import Image, ImageOps

    from poseprior import media
    from poseprior.report.overlay import comparison, folders
    from poseprior.report.overlay.footage import Footage, pair
    from poseprior.report.overlay.painter import Painter

_ENCODING = {"preset": "ultrafast", "crf": "23"}
_BT601 = 6  # FFmpeg's number for the matrix that it converts RGB with; players guess another

PathLike = str | os.PathLike[str]


def write_overlay(
    pictures: PathLike,
    poses: PathLike,
    target: PathLike,
    *,
    before: PathLike | None = None,
    scheme: str | None = None,
    trail: int = 10,
    fps: float | None = None,
    partial: bool = False,
    force: bool = False,
) -> list[str]:
    """Draw ``poses`` on ``pictures``, and return sentences on what was drawn.

    Args:
        pictures: A video, a folder of images, or a folder of videos.
        poses: A file of poses. If poseprior refined it, its side file gives the earlier
            positions and the reason for each repair. For a folder of videos, a folder of such
            files, named after the videos.
        target: An .mp4 file; a folder for a folder of videos, and if you like for images.
        before: Earlier poses of the same frames, to compare with.
        scheme: What the keypoints are, where the file does not say.
        trail: For how many frames paws and other ends leave a trail.
        fps: The output's frame rate, if not the input's.
        partial: Allow poses that end before the video does, and missing images or videos.
        force: Replace files that poseprior did not write.
    """
    if trail < 0 or not (fps is None or 0.01 <= fps <= 10_000):
        raise PosepriorError(
            f"expected a trail of 0 or more and 0.01 to 10,000 frames a second, "
            f"found {trail} and {fps}"
        )

    def draw(pictures: Path, poses: Path, target: Path, earlier: Path | None) -> list[str]:
        _check_kind(pictures, target)
        refuse_inputs(target, [pictures, poses, earlier])
        compared = comparison.load(poses, earlier, scheme)
        shots = pair(pictures, compared, partial)
        painter = Painter(compared, trail if compared.video else 0)
        if target.suffix.lower() == ".mp4":
            with claimed(target, force=force):
                count = _write_video(shots, painter, target, fps)
        else:
            count = _write_images(shots, painter, target, force)
        return [f"Drew {count} -> {target}", *compared.notes, *shots.notes]

    paths = Path(pictures), Path(poses), Path(target), None if before is None else Path(before)
    if Path(poses).is_dir() and not io.recognised(Path(poses)):  # YOLO's folder is one input.
        return folders.draw_each(*paths, partial, draw)
    return draw(*paths)


def _check_kind(source: Path, target: Path) -> None:
    """Refuse a target that cannot hold an overlay of ``source``."""
    if not source.exists():
        raise PosepriorError(f"{source}: expected a video or a folder of images, found nothing")
    if target.suffix.lower() == ".mp4":
        return
    if not source.is_dir():
        raise PosepriorError(f"{target}: expected a name that ends in .mp4")
    if target.suffix and not target.is_dir():
        raise PosepriorError(f"{target}: expected a folder, or a name that ends in .mp4")
    if target.resolve().is_relative_to(source.resolve()):
        raise PosepriorError(
            f"{target}: would mix drawings with the images: write outside {source}"
        )


def _write_video(footage: Footage, painter: Painter, target: Path, fps: float | None) -> str:
    """Write H.264 that any player opens, and say how many frames it has."""
    rate = Fraction(fps or footage.fps).limit_denominator(1001)
    count = 0
    with written_whole(target) as draft, draft.open("wb") as file:
        try:
            with (
                av.open(file, "w", "mp4") as video,
                closing(_painted(footage, painter)) as pictures,
            ):
                stream = video.add_stream("libx264", rate, _ENCODING)
                stream.width, stream.height = (side + side % 2 for side in footage.size)
                stream.pix_fmt, stream.thread_type = "yuv420p", "AUTO"
                stream.codec_context.colorspace = _BT601
                for count, picture in enumerate(pictures, start=1):
                    fitted = _fitted(picture, stream.width, stream.height)
                    frame = av.VideoFrame.from_numpy_buffer(fitted, "rgb24")
                    frame.pts = count - 1
                    video.mux(stream.encode(frame))
                video.mux(stream.encode())
        except av.FFmpegError as error:
            raise cannot("write the video", target, error) from error
    return counted(count, "frame")


def _write_images(footage: Footage, painter: Painter, folder: Path, force: bool) -> str:
    """Write each image under its own name in ``folder``, and say how many there are."""
    targets = [folder / file for file in footage.files]
    for target in targets:
        check_target(target, force=force)
    with closing(_painted(footage, painter)) as pictures:
        for target, picture in zip(targets, pictures, strict=True):
            with claimed(target, force=force), written_whole(target) as draft:
                Image.fromarray(picture).save(draft, quality=92, compress_level=1)
    return counted(len(targets), "image")


def _painted(footage: Footage, painter: Painter) -> Generator[media.Picture, None, None]:
    """Yield the painted pictures, reading the next while the caller writes this one."""
    with ThreadPoolExecutor(1) as reader, progress.task("Drawing", footage.length) as advance:
        coming = reader.submit(next, footage.shots, None)
        while (shot := coming.result()) is not None:
            coming = reader.submit(next, footage.shots, None)
            painter.paint(shot)
            yield shot.picture
            advance(1)


def _fitted(picture: media.Picture, width: int, height: int) -> media.Picture:
    spare = height - picture.shape[0], width - picture.shape[1]
    if spare == (0, 0):
        return picture
    if set(spare) <= {0, 1}:  # H.264 needs even sides
        return np.pad(picture, ((0, spare[0]), (0, spare[1]), (0, 0)), "edge")
    return np.array(ImageOps.pad(Image.fromarray(picture), (width, height)))
