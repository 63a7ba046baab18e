"""A trained detector: its file, and the pose that it finds in a box."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from poseprior.arrays import FloatArray
from poseprior.detect.backbones import FROZEN, backbone_named
from poseprior.detect.crops import Framing, Patch, blend, shares_of, transformed, view_of
from poseprior.detect.head import TokenHead, TokenNetwork
from poseprior.detect.network import HeatmapNetwork, Heatmaps, decode
from poseprior.detect.tokens import Encoder
from poseprior.errors import PosepriorError
from poseprior.neural.runtime import TensorFormat, choose_device, mixed_precision, seeded

BATCH = 16
"""Crops that go through the network together."""

_FORMAT = TensorFormat("detector", 1, "train one with `poseprior detector train`")


@dataclass(frozen=True, eq=False)
class Detector:
    """A heatmap network, with what is needed to use it.

    Attributes:
        network: The network, on its device.
        backbone: The name of its backbone.
        names: The keypoints' names.
        scheme: The built-in scheme that it was trained with, if one was named.
        mirror: Each output channel's counterpart, or None if it never saw mirrored crops.
        framing: How its crops are cut.
        history: How it was trained and what it scored, as JSON values.
        blend: (keypoints, channels) keypoints as blends of channels; None if they are the same.
    """

    network: HeatmapNetwork | TokenNetwork
    backbone: str
    names: tuple[str, ...]
    scheme: str | None
    mirror: tuple[int, ...] | None
    framing: Framing
    history: dict[str, Any]
    blend: FloatArray | None = None

    @property
    def from_renders(self) -> bool:
        """Whether the first channels are the rig's landmarks, as in the shipped detector."""
        return self.backbone == FROZEN

    @property
    def device(self) -> torch.device:
        return next(self.network.parameters()).device

    def keypoints(self, xy: FloatArray, scores: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the keypoints and their scores, from those of the network's channels."""
        if self.blend is None:
            return xy, scores
        return blend(self.blend, xy), scores @ shares_of(self.blend).T

    def locate(
        self, patches: Sequence[Patch], boxes: Sequence[FloatArray]
    ) -> tuple[FloatArray, FloatArray]:
        """Return each box's points (boxes, channels, 2) in picture pixels, and their scores."""
        size = self.framing.size
        channels = len(self.names) if self.blend is None else self.blend.shape[1]
        xy = np.empty((len(boxes), channels, 2))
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
            plain.stride,
        )


def placed(network: HeatmapNetwork, device: torch.device) -> HeatmapNetwork:
    """Move ``network`` to ``device``, in the memory layout in which convolutions are fastest."""
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    return network


def save_detector(detector: Detector, path: Path) -> None:
    """Write ``detector`` as a safetensors file, without a frozen backbone."""
    description = vars(detector) | {"framing": asdict(detector.framing)}
    network: torch.nn.Module = detector.network
    del description["network"], description["blend"]
    if isinstance(network, TokenNetwork):
        network = network.heads
        sizes = [head.keypoints for head in network]
        description |= {"heads": sizes, "blend": np.asarray(detector.blend).tolist()}
    _FORMAT.save(path, network.state_dict(), description)


def load_detector(
    path: str | Path, device: str | None = None, weights: str | Path | None = None
) -> Detector:
    """Read a detector onto ``device``: by default a CUDA GPU if there is one.

    Only an adapted one needs more: its frozen backbone, from ``weights`` or a download.
    """
    where = choose_device(device)
    tensors, saved = _FORMAT.load(Path(path))
    frozen = isinstance(saved, dict) and saved.get("backbone") == FROZEN
    encoder = Encoder(Path(weights) if weights else None) if frozen else None
    try:
        names, mirror, framing = saved["names"], saved["mirror"], saved["framing"]
        network: HeatmapNetwork | TokenNetwork
        with seeded(0):
            if encoder is None:
                network = placed(
                    HeatmapNetwork(backbone_named(saved["backbone"]), len(names)), where
                )
                network.load_state_dict(tensors)
            else:
                network = TokenNetwork(encoder, list(map(TokenHead, saved["heads"]))).to(where)
                network.heads.load_state_dict(tensors)
        return Detector(
            network=network.eval(),
            backbone=saved["backbone"],
            names=tuple(names),
            scheme=saved["scheme"],
            mirror=mirror and tuple(mirror),
            framing=Framing(**framing | {"size": tuple(framing["size"])}),
            history=saved["history"],
            blend=np.array(saved["blend"], float) if frozen else None,
        )
    except (AttributeError, KeyError, RuntimeError, TypeError, PosepriorError) as error:
        raise PosepriorError(f"{path}: the detector is damaged: {_FORMAT.remedy}") from error
