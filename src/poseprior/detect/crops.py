"""From a box in a picture to the crop that the network sees, and back.

A box is left, top, width and height. A view is the 3 x 3 matrix that takes a crop's pixels to
the picture's.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from PIL import Image

from poseprior.arrays import FloatArray
from poseprior.media import Picture
from poseprior.poses import body_size

Size = tuple[int, int]
"""Width and height."""

_COARSEST_STRIDE = 32
_MARGIN = 1.06  # of a crop over its box
_STRETCH = 1.3  # how far an animal is distorted to fill the crop
_FILLING = 0.7  # an animal that spans less of a view than this is worth a closer one
_SHARPNESS = 1.25  # a patch's pixels to a crop's
_OUTSIDE = (124, 116, 104)  # ImageNet's mean colour


def crop_size(side: float, aspect: float) -> Size:
    """Return a size of about ``side`` squared pixels and this width over height."""
    root = float(np.clip(aspect, 0.5, 2)) ** 0.5
    width, height = (max(2, round(each / _COARSEST_STRIDE)) for each in (side * root, side / root))
    return width * _COARSEST_STRIDE, height * _COARSEST_STRIDE


def whole(picture: Image.Image) -> FloatArray:
    """Return the box that is all of ``picture``."""
    return np.array([0.0, 0.0, *picture.size])


def view_of(box: FloatArray, size: Size) -> FloatArray:
    """Return the view in which ``box`` fills a crop of this size."""
    steps = _MARGIN * box[2:] / size
    steps = np.maximum(steps, steps.max() / _STRETCH)
    left, top = box[:2] + (box[2:] - steps * size) / 2
    return np.array([[steps[0], 0, left], [0, steps[1], top], [0, 0, 1]])


def is_small(box: FloatArray, within: FloatArray, size: Size) -> bool:
    """Say whether a crop of ``box`` would be much closer than a crop of ``within``."""
    return bool((box[2:] / size).max() < _FILLING * (within[2:] / size).max())


def transformed(xy: FloatArray, matrix: FloatArray) -> FloatArray:
    """Apply matrices (..., 3, 3) to points (..., keypoints, 2)."""
    return np.asarray(xy @ matrix[..., :2, :2].swapaxes(-1, -2) + matrix[..., None, :2, 2])


def blend(weights: FloatArray, xy: FloatArray) -> FloatArray:
    """Return blends (new, old) of points (..., old, 2): NaN where a part is, or there is none."""
    missing = (weights != 0) @ np.isnan(xy[..., :1]) | ~weights.any(axis=1, keepdims=True)
    return np.where(missing, np.nan, weights @ np.nan_to_num(xy))


def shares_of(weights: FloatArray) -> FloatArray:
    """Return how much say each part has in each blend (new, old), from 0 to 1."""
    positive = weights.clip(min=0)
    return np.asarray(positive / np.maximum(positive.sum(axis=1, keepdims=True), 1))


def boxes_around(xy: FloatArray, padding: float, least: float) -> FloatArray:
    """Return a box for each pose (..., keypoints, 2), NaN for one with no points.

    Each side lies ``padding`` times the pose's size beyond its points. A pose counts as at least
    ``least`` pixels long, since a few points close together say little of the animal's size.
    """
    low, high = np.fmin.reduce(xy, axis=-2), np.fmax.reduce(xy, axis=-2)
    length = body_size(xy)[..., None]
    sides = high - low + 2 * padding * np.maximum(length, least) + np.maximum(least - length, 0)
    return np.concatenate([(low + high - sides) / 2, sides], axis=-1)


@dataclass(frozen=True, eq=False)
class Patch:
    """The part of a picture around a box, shrunk so that crops from it are quick and unaliased.

    Attributes:
        pixels: That part.
        inward: Takes the picture's pixels to the patch's.
    """

    pixels: Image.Image
    inward: FloatArray

    @classmethod
    def of(cls, picture: Image.Image, box: FloatArray, size: Size, context: float = 1.0) -> Self:
        """Keep what a crop of ``box`` shows, and ``context`` times as much across."""
        view = view_of(box, size)
        steps, centre = view.diagonal()[:2], box[:2] + box[2:] / 2
        reach = context * steps * size / 2 + steps.max()
        low = np.clip(np.floor(centre - reach), 0, np.array(picture.size) - 1)
        high = np.clip(np.ceil(centre + reach), low + 1, picture.size)
        shape = np.ceil((high - low) * np.minimum(_SHARPNESS / steps, 1)).astype(int)
        pixels = picture.resize(
            tuple(shape), Image.Resampling.BILINEAR, (*low, *high), reducing_gap=2.0
        )
        x, y = shape / (high - low)
        return cls(pixels, np.array([[x, 0, -x * low[0]], [0, y, -y * low[1]], [0, 0, 1]]))

    def crop(self, view: FloatArray, size: Size) -> Picture:
        """Return what ``view`` shows."""
        matrix = (self.inward @ view)[:2].ravel().tolist()
        return np.array(
            self.pixels.transform(
                size, Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR, fillcolor=_OUTSIDE
            )
        )


@dataclass(frozen=True)
class Framing:
    """How the labelled animals sat in their crops, so that new ones can be framed alike.

    Attributes:
        size: The crops' width and height.
        padding: How far boxes reached beyond the points, as a share of the pose's size.
        least: The smallest size to assume of a pose, as a share of the frame's longer side.
    """

    size: Size
    padding: float
    least: float

    def boxes(self, xy: FloatArray, picture: Image.Image) -> FloatArray:
        """Return the box that each pose (..., keypoints, 2) in ``picture`` would have had."""
        return boxes_around(xy, self.padding, self.least * max(picture.size))
