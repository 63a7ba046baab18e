"""Small pictures of animals, for the gallery."""

import base64
from collections import Counter
from io import BytesIO
from typing import Any

import numpy as np
from PIL import Image

from poseprior import media
from poseprior.arrays import FloatArray, IntArray
from poseprior.errors import PosepriorError
from poseprior.io.images import ImageFolder, fits
from poseprior.report.excerpt import Excerpt
from poseprior.wording import counted

_MOST = 160
_SIDE = 440  # pixels along a thumbnail's longer side, at most
_MARGIN = 0.3  # of body size, around the pose
_NO_ROOM = (
    f"to stay small, a page holds at most {_MOST} of a file's images, the most changed first. "
    "poseprior overlay draws them all"
)


def thumbnails(
    folder: ImageFolder, names: dict[str, str], excerpt: Excerpt, order: IntArray, room: float
) -> tuple[dict[int, dict[str, Any]], list[str]]:
    """Return pictures by row, in this ``order`` of the excerpt, until ``room`` bytes are full.

    ``names`` gives the files of image ids. The sentences say why some poses have no picture.
    """
    pictures: dict[int, dict[str, Any]] = {}
    problems: Counter[str] = Counter()
    order = order[excerpt.refinement.poses.present[order].any(axis=1)]
    for position in order[:_MOST]:
        label, xy = str(excerpt.labels[position]), excerpt.refinement.xy[position]
        picture = _picture(folder, names.get(label, label), xy)
        if isinstance(picture, str):
            problems[picture] += 1
        elif (room := room - len(picture["jpeg"])) >= 0:
            pictures[int(excerpt.rows[position])] = picture
        else:
            break
    if left := len(order) - len(pictures) - problems.total():
        problems[_NO_ROOM] = left
    return pictures, [
        f"No picture is shown for {counted(count, 'pose')}: {problem}."
        for problem, count in problems.items()
    ]


def _picture(folder: ImageFolder, name: str, xy: FloatArray) -> dict[str, Any] | str:
    """Return the part of the image around ``xy``, or why there is none."""
    path = folder.find(name)
    if path is None:
        return "the image is not in the folder, or its name is there twice"
    try:
        image = Image.fromarray(media.read_image(path))
    except PosepriorError:
        return "the image cannot be read"
    xy = xy[np.isfinite(xy).all(axis=-1)]
    if not fits(xy, image.size):
        return "the points fall outside the image, so it is another image or size"
    low, high = xy.min(axis=0), xy.max(axis=0)
    reach = (0.5 + _MARGIN) * max((high - low).max(), 16)
    corner = np.clip((low + high) / 2 - reach, 0, np.subtract(image.size, 1)).astype(int)
    end = np.clip((low + high) / 2 + reach, corner + 1, image.size).astype(int)
    part = image.crop((*corner.tolist(), *end.tolist()))
    part.thumbnail((_SIDE, _SIDE))
    jpeg = BytesIO()
    part.save(jpeg, "JPEG", quality=72)
    return {
        "jpeg": base64.b64encode(jpeg.getvalue()).decode("ascii"),
        "corner": corner.tolist(),
        "size": (end - corner).tolist(),
    }
