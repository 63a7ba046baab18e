"""A frozen DINOv2 that turns crops into tokens, and a store that keeps them on disk.

The encoder costs several training steps of a head, so each crop goes through it once.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from poseprior import progress
from poseprior.arrays import FloatArray, IntArray
from poseprior.detect.backbones import load_weights
from poseprior.files import written_whole
from poseprior.media import Picture
from poseprior.neural.runtime import mixed_precision, seeded

PRETRAINED = "vit_small_patch14_dinov2.lvd142m"
PATCH = 14
SIZE = (17 * PATCH, 12 * PATCH)
"""Of every crop: the shape of an animal seen from the side, with no tokens spent on margins."""

_BLOCKS = (5, 8, 11)
CHANNELS = 384 * len(_BLOCKS)

_MEAN, _DEVIATION = (123.7, 116.3, 103.5), (58.4, 57.1, 57.4)  # of ImageNet's colours
_BATCH = 8
_CHUNK = 64  # crops to a file


class Encoder(nn.Module):
    """Maps crops (crops, height, width, 3), from 0 to 255, to (crops, rows, columns, channels)."""

    def __init__(self, weights: Path | None = None) -> None:
        """Load the weights from their model.safetensors, or else from a download."""
        super().__init__()
        with seeded(0):
            net: Any = timm.create_model(PRETRAINED, num_classes=0)
        load_weights(net, PRETRAINED, weights)
        net.set_input_size(SIZE[::-1])
        self.timm = net
        self.requires_grad_(False).eval()

    def forward(self, crops: Tensor) -> Tensor:
        mean, deviation = torch.tensor([_MEAN, _DEVIATION], device=crops.device)
        colours = (crops - mean) / deviation
        blocks = self.timm.forward_intermediates(
            colours.permute(0, 3, 1, 2), indices=_BLOCKS, intermediates_only=True, output_fmt="NLC"
        )
        tokens = torch.cat([functional.layer_norm(each, each.shape[2:]) for each in blocks], -1)
        return tokens.view(len(crops), SIZE[1] // PATCH, SIZE[0] // PATCH, CHANNELS)

    @torch.no_grad()
    def encode(self, crops: Sequence[Picture]) -> NDArray[np.float16]:
        """Return the tokens of any number of crops."""
        device = next(self.parameters()).device
        with mixed_precision(device):
            batches = torch.split(torch.from_numpy(np.stack(crops)), _BATCH)
            return torch.cat([self(each.to(device)).half().cpu() for each in batches]).numpy()


Crop = tuple[Picture, FloatArray]
"""A crop, and any array of numbers to keep with it, such as its labels."""


@dataclass(frozen=True, eq=False)
class TokenStore:
    """The tokens of many crops, mapped from files.

    Attributes:
        chunks: Those files' contents.
        notes: (crops, ...) the array that came with each crop.
    """

    chunks: tuple[NDArray[np.float16], ...]
    notes: FloatArray

    def __len__(self) -> int:
        return len(self.notes)

    def tokens(self, rows: IntArray, device: torch.device) -> Tensor:
        stacked = np.stack([self.chunks[row // _CHUNK][row % _CHUNK] for row in rows])
        return torch.from_numpy(stacked).to(device).float()


def stored(
    encoder: Encoder, folder: Path, count: int, crops: Callable[[range], list[Crop]], title: str
) -> TokenStore:
    """Encode ``count`` crops into ``folder``, asking ``crops`` only for those not yet there."""
    folder.mkdir(parents=True, exist_ok=True)
    records = []
    with progress.task(title, count) as advance:
        for start in range(0, count, _CHUNK):
            rows = range(start, min(start + _CHUNK, count))
            path = folder / f"{rows.start}-{rows.stop}.npy"
            if not path.exists():
                pictures, notes = zip(*crops(rows), strict=True)
                tokens = encoder.encode(pictures)
                fields = [("tokens", "f2", tokens.shape[1:]), ("notes", "f8", notes[0].shape)]
                with written_whole(path) as draft, draft.open("wb") as file:
                    np.save(file, np.array(list(zip(tokens, notes, strict=True)), fields))
            records.append(np.load(path, mmap_mode="r"))
            advance(len(rows))
    return TokenStore(
        tuple(each["tokens"] for each in records),
        np.concatenate([each["notes"] for each in records]),
    )
