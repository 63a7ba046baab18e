"""What a detector learns from: labelled animals, cut out of their images and seen at random."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from poseprior import media, progress
from poseprior.arrays import Float32Array, FloatArray
from poseprior.detect.crops import (
    Framing,
    Patch,
    Size,
    boxes_around,
    crop_size,
    is_small,
    transformed,
    view_of,
    whole,
)
from poseprior.detect.sources import ImageId, ListedImage, labelled_files
from poseprior.errors import PosepriorError
from poseprior.io.images import ImageFolder, fits
from poseprior.media import Picture
from poseprior.poses import Poses, body_size
from poseprior.schemes import Skeleton
from poseprior.wording import option

_PADDING = 0.15  # around points with no box, as a share of their extent
_LEAST = 0.6  # such a pose counts as at least this share of the median pose's size
_SHORTEST = 32.0  # pixels, for labels of a single point
CONTEXT = 1.6  # how much wider than a plain crop an augmented one can be

_ZOOM, _SQUEEZE = 0.2, 0.07  # logarithms of the largest change in size, and along one axis
_SHIFT = 0.07  # of the crop
_ASTRAY = 0.02  # the share of crops that look beside the animal, to learn what absence is like
_COVERED = 0.3  # the share of crops with a part painted over
_GAIN, _TINT, _LIGHT = 0.25, 0.06, 20.0


@dataclass(frozen=True, eq=False)
class Example:
    """One animal, with the part of its image that training can show.

    Attributes:
        patch: That part.
        box: What a plain crop shows: the animal's box, or the whole frame.
        xy: (keypoints, 2) in the image's pixels, NaN where unlabelled.
        image: Which image it is in, counting from 0.
        row: Which of the labels it is.
        distant: Whether ``box`` is a whole frame in which the animal is small.
    """

    patch: Patch
    box: FloatArray
    xy: FloatArray
    image: int
    row: int
    distant: bool = False


def read_examples(
    labels: Poses, source: Path, side: int
) -> tuple[list[Example], Framing, list[str]]:
    """Cut out the animals in ``labels``, which all have points, for crops of ``side`` squared.

    ``source`` is a folder of images or, if the labels' images are frame numbers, a video.
    Also return how they are cropped, and why each image that is left out could not be used.
    """
    boxes, padding, least = _boxes(labels)
    size = crop_size(side, float(np.median(boxes[:, 2] / boxes[:, 3])))
    assert labels.images is not None
    ids, numbers = np.unique(labels.images, return_inverse=True)
    items: list[Example] = []
    skipped, frames = [], []
    with progress.task("Reading images", len(ids)) as advance:
        for number, read in enumerate(_readers(labels, source, ids.tolist())):
            rows = np.flatnonzero(numbers == number)
            try:
                picture = _picture(*read(), labels.xy[rows])
            except PosepriorError as error:
                skipped.append(str(error))
            else:
                frames.append(max(picture.size))
                for row, box, distant in _views(picture, rows.tolist(), boxes, size):
                    patch = Patch.of(picture, box, size, CONTEXT)
                    items.append(Example(patch, box, labels.xy[row], number, row, distant))
            advance(1)
    if len(skipped) > len(ids) / 2:
        raise PosepriorError(
            f"{len(skipped):,} of the {len(ids):,} labelled images cannot be used, "
            f"such as {skipped[0]}"
        )
    return items, Framing(size, padding, least / float(np.median(frames))), skipped


def _boxes(labels: Poses) -> tuple[FloatArray, float, float]:
    """Return each label's box, their usual padding, and the least size of a pose in pixels."""
    lengths = body_size(labels.xy)
    least = _LEAST * float(np.median(lengths)) or _SHORTEST
    given = np.full((len(labels), 4), np.nan) if labels.boxes is None else labels.boxes
    boxed = np.isfinite(given.sum(axis=1)) & (given[:, 2] > 0) & (given[:, 3] > 0)
    padding = _PADDING
    if boxed.any():
        excess = given[boxed, 2:].max(axis=1) / np.maximum(lengths[boxed], least) - 1
        padding = float(np.clip(np.median(excess) / 2, 0.02, 1))
    return np.where(boxed[:, None], given, boxes_around(labels.xy, padding, least)), padding, least


def _readers(
    labels: Poses, source: Path, ids: Sequence[ImageId]
) -> Iterator[Callable[[], tuple[str, Picture]]]:
    """Yield a function for each id, in rising order, that returns its picture's name and pixels."""

    def image(listed: ListedImage) -> tuple[str, Picture]:
        return str(listed.path()), media.read_image(listed.path())

    def frame(wanted: ImageId) -> tuple[str, Picture]:
        for number, picture in frames:
            if number == wanted:
                return f"frame {number} of {source}", picture
        raise PosepriorError(f"frame {wanted}: {source} ends before it")

    if source.is_file():
        frames = media.open_video(source).at(map(int, ids))
        return (partial(frame, each) for each in ids)
    files = labelled_files(labels.source, ImageFolder(source), ids)
    return (partial(image, each) for each in files.values())


def _picture(name: str, pixels: Picture, xy: FloatArray) -> Image.Image:
    picture = Image.fromarray(pixels)
    if not fits(xy, picture.size):
        raise PosepriorError(
            f"{name}: most of its labels lie outside its {picture.width} x {picture.height} "
            "pixels: they were made on an image of another size"
        )
    return picture


def _views(
    picture: Image.Image, rows: list[int], boxes: FloatArray, size: Size
) -> Iterator[tuple[int, FloatArray, bool]]:
    """Yield each animal's box and, for a lone small animal, the frame in which to find it."""
    for row in rows:
        yield row, boxes[row], False
    if len(rows) == 1 and is_small(boxes[rows[0]], whole(picture), size):
        yield rows[0], whole(picture), True


def augmented(
    examples: Sequence[Example],
    size: Size,
    rotation: float,
    mirror: Sequence[int] | None,
    rng: np.random.Generator,
) -> tuple[NDArray[np.uint8], Float32Array]:
    """Return crops (examples, height, width, 3) and their points (examples, keypoints, 2).

    Half are mirrored, if ``mirror`` gives each point's counterpart. ``rotation`` is the standard
    deviation of their turn, in degrees.
    """
    crops, points = [], []
    for example in examples:
        mirrored = mirror is not None and rng.random() < 0.5
        crop, view = random_crop(example, size, rotation, mirrored, rng)
        xy = transformed(example.xy, np.linalg.inv(view))
        crops.append(crop)
        points.append(xy[list(mirror)] if mirror and mirrored else xy)
    return np.stack(crops), np.array(points, np.float32)


def random_crop(
    example: Example, size: Size, rotation: float, mirrored: bool, rng: np.random.Generator
) -> tuple[Picture, FloatArray]:
    """Return a crop that is moved, recoloured and perhaps partly covered, and its view."""
    view = _random_view(example.box, size, rotation, mirrored, rng)
    crop = _recoloured(example.patch.crop(view, size), rng)
    if rng.random() < _COVERED:
        _cover(crop, rng)
    return crop, view


def _random_view(
    box: FloatArray, size: Size, rotation: float, mirrored: bool, rng: np.random.Generator
) -> FloatArray:
    steps = view_of(box, size).diagonal()[:2]
    steps = steps * np.exp(rng.uniform(-_ZOOM, _ZOOM) + rng.uniform(-_SQUEEZE, _SQUEEZE, 2))
    shift = rng.uniform(-_SHIFT, _SHIFT, 2)
    if rng.random() < _ASTRAY:
        steps, shift = steps / 3, rng.choice([-0.5, 0.5], 2)
    angle = np.radians(rng.normal(0, rotation))
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    view = np.eye(3)
    view[:2, :2] = turn * steps * (-1 if mirrored else 1, 1)
    view[:2, 2] = box[:2] + (0.5 + shift) * box[2:] - view[:2, :2] @ size / 2
    return view


def _recoloured(crop: Picture, rng: np.random.Generator) -> Picture:
    gain = np.exp(rng.uniform(-_GAIN, _GAIN) + rng.uniform(-_TINT, _TINT, 3)).astype(np.float32)
    # Whole rows at a time: numpy is slow along an axis of three.
    rows = crop.reshape(len(crop), -1).astype(np.float32)
    rows *= np.tile(gain, crop.shape[1])
    rows += rng.uniform(-_LIGHT, _LIGHT)
    return np.asarray(rows.clip(0, 255, out=rows), np.uint8).reshape(crop.shape)


def _cover(crop: Picture, rng: np.random.Generator) -> None:
    height, width = (rng.uniform(0.1, 0.4, 2) * crop.shape[:2]).astype(int)
    top, left = rng.integers(np.subtract(crop.shape[:2], (height, width)))
    crop[top : top + height, left : left + width] = rng.integers(256, size=3)


def mirroring(
    skeleton: Skeleton, wanted: bool | None, log: Callable[[str], None]
) -> tuple[int, ...] | None:
    """Return the keypoints' counterparts if crops are to be mirrored."""
    mirror, doubtful = counterparts(skeleton)
    if doubtful and wanted is None:
        log(
            f"Crops are not mirrored, since {', '.join(doubtful)} may lie on one side only. "
            f"If they look the same in a mirror, set {option('mirror')}."
        )
    return mirror if (not doubtful if wanted is None else wanted) else None


def counterparts(skeleton: Skeleton) -> tuple[tuple[int, ...], list[str]]:
    """Return each keypoint's counterpart, and the names whose mirror image is in doubt.

    A point is in doubt unless it has a counterpart or is known to lie on the midline. Mirroring
    would teach the network to confuse such a point with whatever lies on the other side.
    """
    mirror = np.arange(len(skeleton.names))
    certain = np.zeros(len(mirror), bool)
    for body in skeleton.bodies:
        mirror[body.columns] = body.columns[body.mirror]
        midline = body.known & np.isclose(body.weight_on("left") - body.weight_on("right"), 0)
        certain[body.columns] = midline | (mirror[body.columns] != body.columns)
    return tuple(mirror.tolist()), [skeleton.names[column] for column in np.flatnonzero(~certain)]
