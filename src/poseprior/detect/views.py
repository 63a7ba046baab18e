"""Real animals, each stored as several crops, and what a head makes of them all together."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from poseprior.arrays import BoolArray, FloatArray, IntArray
from poseprior.detect.crops import transformed, view_of
from poseprior.detect.examples import Example, random_crop
from poseprior.detect.head import TokenHead
from poseprior.detect.network import Heatmaps, decode
from poseprior.detect.tokens import SIZE, Crop, Encoder, TokenStore, stored
from poseprior.neural.runtime import mixed_precision

_CROPS = 48  # that go through a head together


class Consensus(NamedTuple):
    """Each animal's points (animals, keypoints, 2), their scores and chance of being in view."""

    xy: FloatArray
    scores: FloatArray
    in_view: FloatArray


@dataclass(frozen=True, eq=False)
class Views:
    """``each`` consecutive crops of every animal: a plain one, and then others at random.

    The store's notes are the crops' views, from their pixels to the picture's.
    """

    store: TokenStore
    each: int

    @classmethod
    def of(
        cls,
        examples: Sequence[Example],
        each: int,
        encoder: Encoder,
        folder: Path,
        rotation: float,
        mirror: bool,
        seed: int,
    ) -> Self:
        """Encode the examples' crops. With ``mirror``, every other one is a mirror image."""

        def crop(row: int) -> Crop:
            example, number = examples[row // each], row % each
            if number == 0:
                view = view_of(example.box, SIZE)
                return example.patch.crop(view, SIZE), view
            rng = np.random.default_rng([seed, row])
            return random_crop(example, SIZE, rotation, mirror and number % 2 == 1, rng)

        count = each * len(examples)
        store = stored(encoder, folder, count, lambda rows: list(map(crop, rows)), "Encoding")
        return cls(store, each)

    def __len__(self) -> int:
        return len(self.store) // self.each

    @property
    def mirrored(self) -> BoolArray:
        return np.asarray(np.linalg.det(self.store.notes) < 0)

    def spread(self, values: FloatArray, mirror: IntArray) -> FloatArray:
        """Give each crop its animal's (animals, keypoints, ...), with sides swapped in a mirror."""
        repeated = values.repeat(self.each, axis=0)
        repeated[self.mirrored] = repeated[self.mirrored][:, mirror]
        return repeated

    def in_crops(self, xy: FloatArray, mirror: IntArray) -> FloatArray:
        """Take each animal's points from the picture into each of its crops."""
        return transformed(self.spread(xy, mirror), np.linalg.inv(self.store.notes))

    def consensus(self, head: TokenHead, mirror: IntArray) -> Consensus:
        """Read points off each animal's ``heatmaps``."""
        parts = []
        for mean, views in self.heatmaps(head, mirror):
            xy, scores, in_view = (x.cpu().numpy() for x in (*decode(mean), mean.visible.sigmoid()))
            parts.append((transformed(xy, views), scores, in_view))
        return Consensus(*(np.concatenate(each, dtype=float) for each in zip(*parts, strict=True)))

    @torch.no_grad()
    def heatmaps(self, head: TokenHead, mirror: IntArray) -> Iterator[tuple[Heatmaps, FloatArray]]:
        """Yield some animals' mean heatmaps, mapped back to their plain crops, and those views."""
        device, step = head.mean.device, max(_CROPS // self.each, 1) * self.each
        mirrored = self.mirrored
        for start in range(0, len(self.store), step):
            rows = np.arange(start, min(start + step, len(self.store)))
            with mixed_precision(device):
                output = head(self.store.tokens(rows, device))
            votes = output.visible.sigmoid()[..., None, None]
            chance = output.logits.flatten(2).softmax(-1).view_as(output.logits) * votes
            views = self.store.notes[rows]
            chance = _warped(
                chance, np.linalg.inv(views) @ views[:: self.each].repeat(self.each, 0)
            )
            flipped = torch.from_numpy(mirrored[rows])
            chance[flipped] = chance[flipped][:, mirror]
            total = chance.reshape(-1, self.each, *chance.shape[1:]).sum(1)
            mean = output._replace(
                logits=(total + 1e-12).log(), visible=output.visible[:: self.each]
            )
            yield mean, views[:: self.each]


def _warped(chance: Tensor, sources: FloatArray) -> Tensor:
    """Resample heatmaps; ``sources`` (crops, 3, 3) take the new crops' pixels to the old ones'."""
    half = np.array([[SIZE[0] / 2, 0, SIZE[0] / 2], [0, SIZE[1] / 2, SIZE[1] / 2], [0, 0, 1]])
    theta = chance.new_tensor((np.linalg.inv(half) @ sources @ half)[:, :2])
    grid = functional.affine_grid(theta, list(chance.shape), align_corners=False)
    area = chance.new_tensor(abs(np.linalg.det(sources)))[:, None, None, None]
    return area * functional.grid_sample(chance, grid, align_corners=False)
