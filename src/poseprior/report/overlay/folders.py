"""Overlays for a folder of videos with a folder of poses."""

from collections.abc import Callable
from pathlib import Path

from poseprior import io
from poseprior.errors import PosepriorError
from poseprior.filenames import is_video
from poseprior.io.formats import container
from poseprior.io.output import SIDE_SUFFIX
from poseprior.io.videos import video_of
from poseprior.wording import counted, option, some

_ENDING = "_overlay.mp4"

Draw = Callable[[Path, Path, Path, Path | None], list[str]]
"""Writes one overlay, given the video, its poses, the target and any earlier poses."""


def draw_each(
    videos: Path, poses: Path, target: Path, before: Path | None, partial: bool, draw: Draw
) -> list[str]:
    """Draw each file under ``poses`` on its video, and return sentences on what was drawn.

    One that fails does not stop the rest: the error comes at the end.
    """
    for folder in (videos, before):
        if folder is not None and not folder.is_dir():
            raise PosepriorError(f"{folder}: expected a folder, as {poses} is one")
    if target.is_file() or target.suffix.lower() == ".mp4":
        raise PosepriorError(f"{target}: expected a folder, for an overlay of each video")
    pairs, notes = _pairs(videos, poses, partial)
    sentences, failures = [], []
    for file, video in pairs.items():
        within = file.relative_to(poses)
        drawing = target / within.with_name(within.stem + _ENDING)
        try:
            sentences += draw(video, file, drawing, before and before / within)
        except PosepriorError as error:
            failures.append(str(error))
    if failures:
        raise PosepriorError(
            f"drew {len(pairs) - len(failures):,} of {counted(len(pairs), 'overlay')} in {target}. "
            + "; ".join(failures)
        )
    return [*sentences, *notes]


def _pairs(videos: Path, poses: Path, partial: bool) -> tuple[dict[Path, Path], list[str]]:
    """Return the video of each file of poses, and sentences on what has no partner."""
    films = [f for f in _files(videos) if is_video(f.name) and not f.name.endswith(_ENDING)]
    files = [f for f in _files(poses) if container(f) and not f.name.endswith(SIDE_SUFFIX)]
    # DeepLabCut writes the same poses as .csv and .h5, which need only one overlay.
    distinct = {file.with_suffix(""): file for file in files if io.recognised(file)}
    if not distinct:
        raise PosepriorError(f"{poses}: expected files of poses, found none")
    found = {file: video_of(file, films) for file in distinct.values()}
    pairs = {file: video for file, video in found.items() if video}
    lost = some([file.name for file in found if file not in pairs], 3)
    if not pairs or (lost and not partial):
        remedy = "give their folder" + (
            f", or {option('partial')} to draw the rest" if pairs else ""
        )
        raise PosepriorError(f"{videos}: found no video named as in {lost}: {remedy}")
    unused = some([film.name for film in films if film not in pairs.values()], 3)
    notes = {"Found no video for": lost, "Found no poses for": unused}
    return pairs, [f"{words} {names}." for words, names in notes.items() if names]


def _files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("[!.]*") if path.is_file())
