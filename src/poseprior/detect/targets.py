"""What a head learns from: stored tokens with labels, batches of them, and their loss."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from poseprior.arrays import FloatArray, IntArray
from poseprior.detect.crops import blend, shares_of
from poseprior.detect.network import Heatmaps, point_losses, weighted_mean
from poseprior.detect.tokens import SIZE, TokenStore

_HIDDEN = 0.6  # the weight of a point that is behind something
_VISIBILITY_WEIGHT = 0.5


class Batch(NamedTuple):
    """Some crops' tokens, with their rows of ``Targets``."""

    tokens: Tensor
    xy: Tensor
    weights: Tensor
    in_view: Tensor


@dataclass(frozen=True, eq=False)
class Targets:
    """Labels for the crops of a store.

    Attributes:
        store: The crops.
        xy: (crops, keypoints, 2) in a crop's pixels.
        weights: (crops, keypoints) of each point's heatmap in the loss; 0 where there is no label.
        in_view: (crops, keypoints) 1 or 0 for whether it is in the crop; NaN where nobody knows.
    """

    store: TokenStore
    xy: FloatArray
    weights: FloatArray
    in_view: FloatArray

    @classmethod
    def of(cls, store: TokenStore, xy: FloatArray) -> Self:
        """Take points (crops, keypoints, 2), of which those that are NaN teach nothing."""
        inside = ((xy >= 0) & (xy < SIZE)).all(axis=-1).astype(float)
        return cls(store, xy, inside, np.where(np.isnan(xy[..., 0]), np.nan, inside))

    @classmethod
    def of_renders(cls, store: TokenStore, anatomy: FloatArray) -> Self:
        """Take the keypoints (keypoints, landmarks) of renders; a row of zeros teaches nothing."""
        landmarks, shares = store.notes[..., :2], shares_of(anatomy).T
        targets = cls.of(store, blend(anatomy, landmarks))
        gone = np.isnan(landmarks[..., 0]) @ shares >= 0.5
        weights = targets.weights * (_HIDDEN + (1 - _HIDDEN) * store.notes[..., 2] @ shares)
        return cls(store, targets.xy, weights, np.where(gone, 0, targets.in_view))

    def draw(self, count: int, rng: np.random.Generator) -> IntArray:
        """Choose among the crops that teach something."""
        return rng.choice(np.flatnonzero(np.isfinite(self.in_view).any(axis=1)), count)

    def batch(self, rows: IntArray, device: torch.device) -> Batch:
        tokens = self.store.tokens(rows, device)
        labels = (tokens.new_tensor(each[rows]) for each in (self.xy, self.weights, self.in_view))
        return Batch(tokens, *labels)


def joined(batches: Sequence[Batch]) -> Batch:
    return Batch(*map(torch.cat, zip(*batches, strict=True)))


def visibility_loss(output: Heatmaps, batch: Batch) -> Tensor:
    losses = functional.binary_cross_entropy_with_logits(
        output.visible, batch.in_view.nan_to_num(), reduction="none"
    )
    return _VISIBILITY_WEIGHT * weighted_mean(losses, batch.in_view.isfinite())


def supervised_loss(output: Heatmaps, batch: Batch) -> Tensor:
    """Return the loss of labels that are all taken as true."""
    places = weighted_mean(point_losses(output, batch.xy), batch.weights)
    return places + visibility_loss(output, batch)
