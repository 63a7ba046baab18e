"""A trained detector: its file, and how it finds a pose in a box or in a whole frame."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from poseprior.arrays import FloatArray
from poseprior.detect.backbones import backbone_named
from poseprior.detect.crops import Framing, Patch, is_small, transformed, view_of, whole
from poseprior.detect.network import HeatmapNetwork, Heatmaps, decode
from poseprior.errors import PosepriorError
from poseprior.neural.runtime import TensorFormat, choose_device, mixed_precision, seeded
from poseprior.poses import Poses

BATCH = 16
"""Crops that go through the network together."""

_FORMAT = TensorFormat("detector", 1, "train one with `poseprior detector train`")

_ABSENT = 0.1  # a frame in which no point scores this much has no animal
_FOUND = 0.4  # the mean score of a pose that needs no further search
_TILES = np.array([[x / 4, y / 4, 0.5, 0.5] for y in range(3) for x in range(3)])
_ZOOMS = 2
_CREDIBLE = 0.25  # of the best score: weaker points do not widen a box
_KEPT = 0.5  # of the wider view's mean score, which is the more lenient, for a closer one to win


@dataclass(frozen=True, eq=False)
class Detector:
    """A heatmap network, with what is needed to use it.

    Attributes:
        network: The network, on its device.
        backbone: The name of its backbone.
        names: The keypoints' names.
        scheme: The built-in scheme that it was trained with, if one was named.
        mirror: Each keypoint's counterpart, or None if it never saw mirrored crops.
        framing: How its crops are cut.
        history: How it was trained and what it scored, as JSON values.
    """

    network: HeatmapNetwork
    backbone: str
    names: tuple[str, ...]
    scheme: str | None
    mirror: tuple[int, ...] | None
    framing: Framing
    history: dict[str, Any]

    @property
    def device(self) -> torch.device:
        return next(self.network.parameters()).device

    def blank(self) -> Poses:
        """Return one pose with these keypoints, all missing."""
        return Poses(np.full((1, len(self.names), 2), np.nan), names=self.names)

    def locate(
        self, patches: Sequence[Patch], boxes: Sequence[FloatArray]
    ) -> tuple[FloatArray, FloatArray]:
        """Return the pose in each box (boxes, keypoints, 2) in picture pixels, and its scores."""
        size = self.framing.size
        xy = np.empty((len(boxes), len(self.names), 2))
        scores = np.empty(xy.shape[:2])
        for start in range(0, len(boxes), BATCH):
            part = slice(start, start + BATCH)
            views = np.array([view_of(box, size) for box in boxes[part]])
            crops = [p.crop(view, size) for p, view in zip(patches[part], views, strict=True)]
            output = self._look(torch.from_numpy(np.stack(crops)).to(self.device))
            points, scores[part] = (each.cpu().numpy() for each in decode(output))
            xy[part] = transformed(points, views)
        return xy, scores

    @torch.no_grad()
    def _look(self, crops: torch.Tensor) -> Heatmaps:
        """Run the network, and average its answer with that for the mirror images."""
        with mixed_precision(self.device):
            [plain] = self.network(crops)
            if self.mirror is None:
                return Heatmaps(*plain)
            [flipped] = self.network(crops.flip(2))
        other = list(self.mirror)
        return Heatmaps(
            (plain.logits + flipped.logits[:, other].flip(3)) / 2,
            (plain.visible + flipped.visible[:, other]) / 2,
        )


def placed(network: HeatmapNetwork, device: torch.device) -> HeatmapNetwork:
    """Move ``network`` to ``device``, in the memory layout in which convolutions are fastest."""
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    return network


def save_detector(detector: Detector, path: Path) -> None:
    """Write ``detector`` as a safetensors file."""
    description = vars(detector) | {"framing": asdict(detector.framing)}
    del description["network"]
    _FORMAT.save(path, detector.network.state_dict(), description)


def load_detector(path: str | Path, device: str | None = None) -> Detector:
    """Read a detector onto ``device``: by default a CUDA GPU if there is one. Nothing downloads."""
    where = choose_device(device)
    weights, saved = _FORMAT.load(Path(path))
    try:
        names, mirror, framing = saved["names"], saved["mirror"], saved["framing"]
        with seeded(0):
            network = HeatmapNetwork(backbone_named(saved["backbone"]), len(names))
        network.load_state_dict(weights)
        return Detector(
            network=placed(network, where).eval(),
            backbone=saved["backbone"],
            names=tuple(names),
            scheme=saved["scheme"],
            mirror=mirror and tuple(mirror),
            framing=Framing(**framing | {"size": tuple(framing["size"])}),
            history=saved["history"],
        )
    except (AttributeError, KeyError, RuntimeError, TypeError, PosepriorError) as error:
        raise PosepriorError(f"{path}: the detector is damaged: {_FORMAT.remedy}") from error


def in_boxes(
    detector: Detector, pictures: Sequence[Image.Image], boxes: Sequence[FloatArray]
) -> tuple[FloatArray, FloatArray]:
    """Return the pose and the scores in each picture's box."""
    size = detector.framing.size
    patches = [Patch.of(picture, box, size) for picture, box in zip(pictures, boxes, strict=True)]
    return detector.locate(patches, boxes)


def in_frames(detector: Detector, pictures: Sequence[Image.Image]) -> tuple[FloatArray, FloatArray]:
    """Return each picture's one pose, NaN where there is no animal, and the scores.

    An animal may fill only part of a frame. The search starts from the whole or, where that
    shows little, from its best part.
    """
    xy, scores = _closing_in(detector, pictures, [whole(picture) for picture in pictures])
    rows = np.flatnonzero(scores.mean(axis=1) < _FOUND)
    unsure = [pictures[int(row)] for row in rows]
    points, certainty = _closing_in(detector, unsure, [_best_tile(detector, p) for p in unsure])
    found = certainty.mean(axis=1) >= _FOUND
    xy[rows[found]], scores[rows[found]] = points[found], certainty[found]
    xy[scores.max(axis=1) < _ABSENT] = np.nan
    return xy, scores


def _best_tile(detector: Detector, picture: Image.Image) -> FloatArray:
    """Return the one of nine overlapping quarters of ``picture`` that scores highest."""
    tiles = list(_TILES * np.tile(picture.size, 2))
    _, scores = in_boxes(detector, [picture] * len(tiles), tiles)
    return np.asarray(tiles[scores.mean(axis=1).argmax()])


def _closing_in(
    detector: Detector, pictures: Sequence[Image.Image], boxes: list[FloatArray]
) -> tuple[FloatArray, FloatArray]:
    """Look in each box and then, while the points fill little of it, in the box around them."""
    xy, scores = in_boxes(detector, pictures, boxes)
    rows = list(range(len(pictures)))
    for _ in range(_ZOOMS):
        credible = scores >= _CREDIBLE * scores.max(axis=1, keepdims=True)
        rough = np.where(credible[..., None], xy, np.nan)
        closer = {row: detector.framing.boxes(rough[row], pictures[row]) for row in rows}
        rows = [row for row in rows if is_small(closer[row], boxes[row], detector.framing.size)]
        answers = in_boxes(detector, [pictures[row] for row in rows], [closer[row] for row in rows])
        for row, points, certainty in zip(list(rows), *answers, strict=True):
            if certainty.mean() >= _KEPT * scores[row].mean():
                xy[row], scores[row], boxes[row] = points, certainty, closer[row]
            else:
                rows.remove(row)
    return xy, scores
