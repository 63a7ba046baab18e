"""Renders as a detector meets real animals: close, cut from a larger picture, far off or absent."""

from pathlib import Path

import numpy as np
from PIL import Image

from poseprior.arrays import FloatArray
from poseprior.detect.crops import Patch, boxes_around
from poseprior.detect.examples import Example, augmented
from poseprior.detect.tokens import SIZE, Crop, Encoder, TokenStore, stored
from poseprior.rig.render import Render, render
from poseprior.schemes import LANDMARKS

_SIDE = 320
_DISTANT, _EMPTY = (
    0.2,
    0.25,
)  # the share of crops that are whole frames, and of those with no animal
_FAR = (0.2, 0.6)  # how much of such a frame an animal spans
_TIGHT = 0.5  # the share of close crops with nothing beyond their box
_ROTATION = 5.0
_TAIL = np.isin(LANDMARKS, ("tail_1", "tail_2", "tail_end"))


def rendered(encoder: Encoder, folder: Path, count: int, species: str, seed: int) -> TokenStore:
    """Return crops of renders. Their notes (landmarks, 3) are x, y and whether it is visible."""

    def crops(rows: range) -> list[Crop]:
        rng = np.random.default_rng([seed, rows.start])
        near_seed, far_seed = rng.integers(2**32, size=2).tolist()
        far = round(_DISTANT * len(rows))
        close = render(len(rows) - far, species, near_seed, size=_SIDE)
        distant = render(far, species, far_seed, size=_SIDE, fill=_FAR, empty=_EMPTY)
        return [_close(each, rng) for each in close] + [_distant(each, rng) for each in distant]

    return stored(encoder, folder, count, crops, "Rendering")


def _close(scene: Render, rng: np.random.Generator) -> Crop:
    framed = scene.xy[~_TAIL] if rng.random() < 0.6 else scene.xy
    box = boxes_around(framed, rng.uniform(0.02, 0.12), 0)
    corners = np.array([box[:2], box[:2] + box[2:]])
    within = corners.clip([[0], [16]], [[_SIDE - 16], [_SIDE]])
    tight = rng.random() < _TIGHT
    return _cropped(scene, within, within if tight else np.array([[0, 0], [_SIDE, _SIDE]]), rng)


def _distant(scene: Render, rng: np.random.Generator) -> Crop:
    height = _SIDE * rng.choice([9 / 16, 9 / 16, 3 / 4, 1])
    middle = scene.box[1] + scene.box[3] / 2 + rng.uniform(-0.3, 0.3) * height
    top = np.clip(middle - height / 2, 0, _SIDE - height)
    frame = np.array([[0, top], [_SIDE, top + height]])
    return _cropped(scene, frame, frame, rng)


def _cropped(
    scene: Render, corners: FloatArray, frame: FloatArray, rng: np.random.Generator
) -> Crop:
    """Crop the box with these ``corners`` (2, 2) from the part of the picture within ``frame``."""
    (left, top), (right, bottom) = frame = frame.round().astype(int)
    picture = Image.fromarray(scene.picture[top:bottom, left:right])
    inside = ((scene.xy >= frame[0]) & (scene.xy < frame[1])).all(axis=1, keepdims=True)
    box = np.append(corners[0] - frame[0], corners[1] - corners[0])
    xy = np.where(inside, scene.xy - frame[0], np.nan)
    example = Example(Patch(picture, np.eye(3)), box, xy, 0, 0)
    [crop], [xy] = augmented([example], SIZE, _ROTATION, None, rng)
    return crop, np.column_stack([xy, scene.visible])
