"""Small pictures of animals, cut from their images or video, for the player and the gallery."""

import base64
from collections import Counter, defaultdict
from contextlib import suppress
from io import BytesIO
from typing import Any

import numpy as np
from PIL import Image

from poseprior import media
from poseprior.arrays import FloatArray, IntArray
from poseprior.errors import PosepriorError
from poseprior.io.images import fits
from poseprior.io.pictures import Pictures
from poseprior.report.excerpt import Excerpt
from poseprior.report.survey import Survey
from poseprior.wording import counted

_MOST_STILLS, _MOST_FRAMES = 160, 400
_SIDE = 440  # pixels along a thumbnail's longer side, at most
_FEWEST_BYTES = 2000  # of a thumbnail: no more are cut than could then fit
_MARGIN = 0.3  # of body size, around the pose
_NO_ROOM = (
    f"to stay small, a page holds at most {_MOST_STILLS} of a file's images, the most changed "
    "first. poseprior overlay draws them all"
)

Thumbnail = dict[str, Any]


def thumbnails(
    pictures: Pictures, survey: Survey, excerpt: Excerpt, order: IntArray, room: float
) -> tuple[dict[int, Thumbnail], list[str]]:
    """Return pictures by row, in this ``order`` of the excerpt, until ``room`` bytes are full.

    The sentences say why some poses have none.
    """
    poses = excerpt.refinement.poses
    keys = pictures.keys(poses, survey.steps[excerpt.rows] if survey.video else poses.frames)
    if keys is None:
        remedy = "" if pictures.numbered else " To see them on a video, run poseprior overlay."
        return {}, [f"These poses name no images.{remedy}"]
    order = order[poses.present[order].any(axis=1)]
    most = min(_MOST_FRAMES if survey.video else _MOST_STILLS, int(room / _FEWEST_BYTES))
    wanted = defaultdict(list)
    for position in order[:most].tolist():
        wanted[keys[position]].append(position)
    cut: dict[int, Thumbnail | str] = {}
    with suppress(PosepriorError):
        for key, picture in pictures.read(sorted(wanted)):
            for at in wanted[key]:
                cut[at] = picture if isinstance(picture, str) else _cut(picture, excerpt, at)

    kept: dict[int, Thumbnail] = {}
    problems: Counter[str] = Counter()
    for position in order[:most].tolist():
        if isinstance(thumbnail := cut.get(position, "the footage cannot be read"), str):
            problems[thumbnail] += 1
        elif (room := room - len(thumbnail["jpeg"])) >= 0:
            kept[int(excerpt.rows[position])] = thumbnail
    sentences = []
    if left := len(order) - len(kept) - problems.total():
        if not survey.video:
            problems[_NO_ROOM] = left
        elif kept or not problems:
            shown = len(np.unique(survey.steps[list(kept)]))
            sentences.append(
                f"To stay small, this page has pictures of {counted(shown, 'frame')}, around the "
                "largest changes. poseprior overlay draws them all."
            )
    return kept, sentences + [
        f"No picture is shown for {counted(count, 'pose')}: {problem}."
        for problem, count in problems.items()
    ]


def _cut(picture: media.Picture, excerpt: Excerpt, position: int) -> Thumbnail | str:
    """Return the part of the picture around a pose and its repairs, or why there is none."""
    refined, size = excerpt.refinement, (picture.shape[1], picture.shape[0])
    if not fits(refined.xy[position], size):
        return "the points fall outside the image, so it is another image or size"
    faults = refined.original.xy[position, refined.repaired[position]]
    xy: FloatArray = np.r_[refined.xy[position], faults]
    low, high = np.nanmin(xy, axis=0), np.nanmax(xy, axis=0)
    reach = (0.5 + _MARGIN) * max((high - low).max(), 16)
    corner = np.clip((low + high) / 2 - reach, 0, np.subtract(size, 1)).astype(int)
    end = np.clip((low + high) / 2 + reach, corner + 1, size).astype(int)
    part = Image.fromarray(picture[corner[1] : end[1], corner[0] : end[0]])
    part.thumbnail((_SIDE, _SIDE))
    jpeg = BytesIO()
    part.save(jpeg, "JPEG", quality=72)
    return {
        "jpeg": base64.b64encode(jpeg.getvalue()).decode("ascii"),
        "corner": corner.tolist(),
        "size": (end - corner).tolist(),
    }
