"""The small network that reads heatmaps off the encoder's tokens."""

from collections.abc import Sequence
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from poseprior.arrays import FloatArray
from poseprior.detect.network import Heatmaps
from poseprior.detect.tokens import CHANNELS, PATCH, Encoder

WIDTH = 128
_CELLS = 2  # of a heatmap, across a token
_BLOCKS = 3
_HEADS = 4


class _Block(nn.Module):
    """Mix neighbouring tokens, then all of them: which leg is the left depends on the heading."""

    def __init__(self) -> None:
        super().__init__()
        self.local = nn.Conv2d(WIDTH, WIDTH, 3, padding=1, groups=WIDTH)
        self.before, self.after = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.qkv, self.out = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.mlp = nn.Sequential(
            nn.Linear(WIDTH, 2 * WIDTH), nn.ReLU(inplace=True), nn.Linear(2 * WIDTH, WIDTH)
        )

    def forward(self, features: Tensor) -> Tensor:
        features = features + self.local(features.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        qkv = self.qkv(self.before(features)).view(len(features), -1, 3, _HEADS, WIDTH // _HEADS)
        attended = functional.scaled_dot_product_attention(*qkv.permute(2, 0, 3, 1, 4))
        features = features + self.out(attended.transpose(1, 2).reshape(features.shape))
        mixed: Tensor = features + self.mlp(self.after(features))
        return mixed


class Readout(nn.Module):
    """Maps features (crops, rows, columns, ``WIDTH``) to ``Heatmaps``."""

    def __init__(self, keypoints: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.places = nn.Linear(WIDTH, keypoints * _CELLS**2)
        self.visible = nn.Linear(WIDTH, keypoints)

    def forward(self, features: Tensor) -> Heatmaps:
        features = self.norm(features)
        logits = functional.pixel_shuffle(self.places(features).permute(0, 3, 1, 2), _CELLS)
        visible = self.visible(features).flatten(1, 2).max(1).values
        return Heatmaps(logits.float().contiguous(), visible.float(), PATCH // _CELLS)

    @torch.no_grad()
    def blended(self, weights: FloatArray) -> "Readout":
        """Return a readout of new keypoints, each starting as a blend (new, old) of these."""
        other = Readout(len(weights)).to(self.visible.weight.device)
        mix = self.visible.weight.new_tensor(weights)
        state = self.state_dict()
        for name, old in state.items():
            if not name.startswith("norm"):
                state[name] = (mix @ old.view(mix.shape[1], -1)).view(-1, *old.shape[1:])
        other.load_state_dict(state)
        return other


class TokenHead(nn.Module):
    """Maps tokens (crops, rows, columns, channels) to ``Heatmaps``.

    Attributes:
        dropout: The shares of channels and of tokens that training hides from it.
    """

    mean: Tensor
    deviation: Tensor

    def __init__(self, keypoints: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(CHANNELS))
        self.register_buffer("deviation", torch.ones(CHANNELS))
        self.embed = nn.Linear(CHANNELS, WIDTH)
        self.blocks = nn.ModuleList(_Block() for _ in range(_BLOCKS))
        self.readout = Readout(keypoints)
        self.dropout = 0.15, 0.1

    @property
    def keypoints(self) -> int:
        return self.readout.visible.out_features

    def standardise(self, tokens: Tensor) -> None:
        """Take the mean and spread of each channel from a sample."""
        self.deviation, self.mean = torch.std_mean(tokens.flatten(0, 2), 0)

    def stages(self, tokens: Tensor, rng: np.random.Generator | None = None) -> list[Tensor]:
        """Return the features after each block. With ``rng``, some of the input is dropped."""

        def kept(shape: Sequence[int], lost: float) -> Tensor | float:
            return 1.0 if rng is None else tokens.new_tensor(rng.random(shape) >= lost) / (1 - lost)

        # Scaling the weights costs far less than scaling the tokens.
        weights = self.embed.weight * (kept([CHANNELS], self.dropout[0]) / self.deviation)
        features = functional.linear(tokens, weights, self.embed.bias - weights @ self.mean)
        stages = [features * kept([*tokens.shape[:3], 1], self.dropout[1])]
        for block in self.blocks:
            stages.append(block(stages[-1]))
        return stages[1:]

    def forward(self, tokens: Tensor, rng: np.random.Generator | None = None) -> Heatmaps:
        heatmaps: Heatmaps = self.readout(self.stages(tokens, rng)[-1])
        return heatmaps


class TokenNetwork(nn.Module):
    """Maps crops to the ``Heatmaps`` of several heads, one after another, on one encoder."""

    def __init__(self, encoder: Encoder, heads: Sequence[TokenHead]) -> None:
        super().__init__()
        self.encoder, self.heads = encoder, nn.ModuleList(heads)

    @property
    def landmarks(self) -> TokenHead:
        """The first head, which is that of the rig's landmarks."""
        return cast(TokenHead, self.heads[0])

    def forward(self, crops: Tensor) -> list[Heatmaps]:
        tokens = self.encoder(crops)
        logits, visible, strides = zip(*(head(tokens) for head in self.heads), strict=True)
        return [Heatmaps(torch.cat(logits, 1), torch.cat(visible, 1), strides[0])]
