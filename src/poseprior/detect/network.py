"""The heatmap network: any backbone under the one head, its loss, and the way back to points.

A heatmap is a probability distribution over a crop.
"""

from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from poseprior.detect.backbones import Backbone, activated, convolution, merged
from poseprior.poses import HIT_DISTANCE

STRIDE = 4
"""Crop pixels to a heatmap cell."""

_WIDTH = 96
_GREY, _CONTRAST = 115.0, 58.0  # ImageNet's mean and standard deviation

_SPREAD = 0.0255  # of a target, over the square root of the crop's area
_WINDOW = 0.03  # of the decoder, likewise
_VISIBILITY_WEIGHT = 0.2
_CLIMBS = 6


class Heatmaps(NamedTuple):
    """What the network says of a batch of crops.

    Attributes:
        logits: (crops, keypoints, rows, columns) where each point is, if it is in view.
        visible: (crops, keypoints) the logit of whether a labeller would mark it.
        stride: Crop pixels to a cell.
    """

    logits: Tensor
    visible: Tensor
    stride: int = STRIDE

    def take(self, crops: slice) -> "Heatmaps":
        return Heatmaps(self.logits[crops], self.visible[crops], self.stride)


class _Attention(nn.Module):
    """Let every place see the whole animal: which leg is the left one depends on its heading."""

    def __init__(self) -> None:
        super().__init__()
        self.position = nn.Conv2d(_WIDTH, _WIDTH, 5, padding=2, groups=_WIDTH)
        self.layer = nn.TransformerEncoderLayer(
            _WIDTH, 4, 2 * _WIDTH, dropout=0.0, batch_first=True, norm_first=True
        )

    def forward(self, features: Tensor) -> Tensor:
        features = features + self.position(features)
        attended: Tensor = self.layer(features.flatten(2).mT)
        return attended.mT.reshape(features.shape).to(features.dtype)


class _Head(nn.Module):
    """Merge a pyramid from coarse to fine, and read heatmaps off its finest map."""

    def __init__(self, channels: tuple[int, ...], keypoints: int) -> None:
        super().__init__()
        self.sides = nn.ModuleList(convolution(count, _WIDTH, 1) for count in channels)
        self.blocks = nn.ModuleList(
            [activated(_WIDTH, _WIDTH, 3).append(_Attention())]
            + [activated(_WIDTH, _WIDTH, 3) for _ in channels[2:]]
        )
        self.cells = 32 // 2 ** (len(channels) - 1) // STRIDE  # across a pixel of the finest map
        self.places = nn.Conv2d(_WIDTH, keypoints * self.cells**2, 1)
        self.visible = nn.Conv2d(_WIDTH, keypoints, 1)
        nn.init.normal_(self.places.weight, std=0.01)

    def forward(self, pyramid: list[Tensor]) -> Heatmaps:
        *finer, features = (side(each) for side, each in zip(self.sides, pyramid, strict=True))
        for block, each in zip(self.blocks, reversed(finer), strict=True):
            features = block(merged(each, features))
        logits = functional.pixel_shuffle(self.places(features), self.cells)
        return Heatmaps(logits.float().contiguous(), self.visible(features).amax((2, 3)).float())


class HeatmapNetwork(nn.Module):
    """Maps crops (crops, height, width, 3), from 0 to 255, to ``Heatmaps`` for each stack.

    Out of training, only the last stack's is computed.
    """

    def __init__(self, backbone: Backbone, keypoints: int) -> None:
        super().__init__()
        self.backbone = backbone.build(backbone.pretrained)
        self.heads = nn.ModuleList(
            _Head(backbone.channels, keypoints) for _ in range(backbone.stacks)
        )

    def forward(self, crops: Tensor) -> list[Heatmaps]:
        pyramids = self.backbone((crops.permute(0, 3, 1, 2).float() - _GREY) / _CONTRAST)
        stacks = list(zip(self.heads, pyramids, strict=True))
        return [head(pyramid) for head, pyramid in (stacks if self.training else stacks[-1:])]

    def train(self, mode: bool = True) -> Self:
        """Set the mode. Layers with fixed weights keep their statistics too."""
        super().train(mode)
        for layer in self.modules():
            if isinstance(layer, nn.BatchNorm2d) and not layer.weight.requires_grad:
                layer.eval()
        return self


def heatmap_loss(output: Heatmaps, xy: Tensor) -> Tensor:
    """Return the cross-entropy of each heatmap with a Gaussian, plus that of its visibility.

    ``xy`` (crops, keypoints, 2) is in crop pixels. A point that is NaN or outside the crop counts
    as not visible, and its heatmap is left free.
    """
    corner = xy.new_tensor(output.logits.shape[:1:-1]) * output.stride
    seen = ((xy >= 0) & (xy < corner)).all(-1)
    visibility = functional.binary_cross_entropy_with_logits(output.visible, seen.float())
    return weighted_mean(point_losses(output, xy), seen) + _VISIBILITY_WEIGHT * visibility


def point_losses(output: Heatmaps, xy: Tensor) -> Tensor:
    """Return (crops, keypoints): each heatmap's cross-entropy with a Gaussian around ``xy``."""
    across, down, scale = cell_grid(output)
    x, y = xy.nan_to_num().unbind(-1)
    in_x = _log_bell(across, x, _SPREAD * scale).softmax(-1)
    in_y = _log_bell(down, y, _SPREAD * scale).softmax(-1)
    expected = ((output.logits * in_x[..., None, :]).sum(-1) * in_y).sum(-1)
    return output.logits.flatten(2).logsumexp(-1) - expected


def weighted_mean(losses: Tensor, weights: Tensor) -> Tensor:
    return (losses * weights).sum() / weights.sum().clamp(min=1)


def decode(output: Heatmaps) -> tuple[Tensor, Tensor]:
    """Return each point (crops, keypoints, 2) in crop pixels, and its score (crops, keypoints).

    The point is the mode of the smoothed heatmap: its best cell, then mean shift from there. So
    it falls between cells, and never halfway between two candidate legs. The score is the
    probability that the point is visible and lies within ``HIT_DISTANCE`` of there.
    """
    across, down, scale = cell_grid(output)
    chance = output.logits.flatten(2).softmax(-1).view_as(output.logits)

    def window(cells: Tensor, centres: Tensor) -> Tensor:
        return _log_bell(cells, centres, _WINDOW * scale).exp()

    best = (window(down, down) @ chance @ window(across, across)).flatten(2).argmax(-1)
    x, y = across[best % len(across)], down[best // len(across)]
    for _ in range(_CLIMBS):
        near = chance * window(down, y)[..., None] * window(across, x)[..., None, :]
        mass = near.sum((2, 3))
        x, y = near.sum(2) @ across / mass, near.sum(3) @ down / mass
    squares = ((down - y[..., None]) ** 2)[..., None] + ((across - x[..., None]) ** 2)[..., None, :]
    reach = HIT_DISTANCE * output.stride * max(len(across), len(down))
    # A cell on the rim counts in part, so that the score does not jump as the point moves.
    inside = ((reach - squares.sqrt()) / output.stride + 0.5).clamp(0, 1)
    return torch.stack([x, y], -1), (chance * inside).sum((2, 3)) * output.visible.sigmoid()


def cell_grid(output: Heatmaps) -> tuple[Tensor, Tensor, float]:
    """Return the cells' centres in x and in y, and the square root of the crop's area."""
    (rows, columns), device = output.logits.shape[2:], output.logits.device
    across, down = (
        (torch.arange(count, device=device) + 0.5) * output.stride for count in (columns, rows)
    )
    return across, down, output.stride * (rows * columns) ** 0.5


def _log_bell(cells: Tensor, centres: Tensor, spread: float) -> Tensor:
    return -(((cells - centres[..., None]) / spread) ** 2) / 2
