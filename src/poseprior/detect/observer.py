"""A head that learns one detector's keypoints from its sure points, and gives a second opinion."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor

from poseprior.arrays import FloatArray, IntArray
from poseprior.detect.adaptation import blends_of, shipped_detector
from poseprior.detect.crops import shares_of, transformed, view_of
from poseprior.detect.examples import Example, counterparts
from poseprior.detect.head import TokenHead, TokenNetwork
from poseprior.detect.network import Heatmaps, cell_grid, decode
from poseprior.detect.targets import Targets, supervised_loss
from poseprior.detect.tokens import PATCH, SIZE, Crop, Encoder, stored
from poseprior.detect.views import Views
from poseprior.errors import PosepriorError
from poseprior.neural.muon import Muon
from poseprior.neural.runtime import TensorFormat, mixed_precision, seeded
from poseprior.neural.training import Checkpoint, Schedule, optimise
from poseprior.poses import body_size
from poseprior.rowwise import RowWise, joined
from poseprior.schemes import Skeleton

PEAKS = 3
BATCH = 16

_FORMAT = TensorFormat("footage head", 1, "delete it, and it is learnt again")
_LEARNING_RATE, _WEIGHT_DECAY = 1.5e-3, 0.05
_TURN, _ZOOM = 5.0, 0.1  # the usual turn in degrees, and the logarithm of the largest zoom
_COMPARED, _ALIKE = 100, 1.3  # poses, and the ratio of distances under which a mirror is of use
_PEAK_RADIUS, _PEAK_EDGE = 17.0, 2.5  # in a crop's pixels: what counts as one peak, and how sharply


@dataclass(frozen=True, eq=False)
class Peaks(RowWise):
    """The likeliest places of each point.

    Attributes:
        xy: (poses, keypoints, ``PEAKS``, 2) in the picture's pixels, the highest first.
        masses: (poses, keypoints, ``PEAKS``) the share of the heatmap that each has.
        in_view: (poses, keypoints) how plainly it shows: what the detector claims in such pictures.
        views: (poses, 3, 3) from the plain crop's pixels to the picture's.
    """

    xy: FloatArray
    masses: FloatArray
    in_view: FloatArray
    views: FloatArray

    @classmethod
    def none(cls, keypoints: int) -> Self:
        xy = np.empty((0, keypoints, PEAKS, 2))
        return cls(xy, xy[..., 0], xy[..., 0, 0], np.empty((0, 3, 3)))

    def at(self, columns: IntArray) -> Self:
        xy, masses, in_view = (each[:, columns] for each in (self.xy, self.masses, self.in_view))
        return replace(self, xy=xy, masses=masses, in_view=in_view)


@dataclass(eq=False)
class Observer:
    """The frozen encoder with such a head. ``mirrored`` says whether crops may be mirror images."""

    encoder: Encoder
    head: TokenHead
    mirror: IntArray
    mirrored: bool
    seed: int

    @classmethod
    def of(cls, skeleton: Skeleton, weights: Path | None, seed: int) -> Self:
        """Start from the shipped head, with its answers for the points that the rig knows."""
        network = shipped_detector(None, weights).network
        assert isinstance(network, TokenNetwork)
        head = copy.deepcopy(network.landmarks)
        with seeded(seed):
            head.readout = head.readout.blended(shares_of(blends_of(skeleton)))
        mirror, one_sided = counterparts(skeleton)
        return cls(network.encoder, head, np.array(mirror), not one_sided, seed)

    def save(self, path: Path) -> None:
        _FORMAT.save(path, self.head.state_dict(), {"mirrored": self.mirrored})

    def restore(self, path: Path) -> None:
        """Take the weights of a head that was saved for the same keypoints."""
        weights, description = _FORMAT.load(path)
        try:
            self.head.load_state_dict(weights)
            self.mirrored = bool(description["mirrored"])
        except (KeyError, TypeError, RuntimeError) as error:
            raise PosepriorError(f"{path}: is damaged: {_FORMAT.remedy}") from error

    def specialise(self, xy: FloatArray) -> None:
        """Spend nothing on mirror images if these poses all face one way."""
        self.mirrored = self.mirrored and _faces_both_ways(xy, self.mirror)

    def views(self, examples: Sequence[Example], each: int, folder: Path) -> Views:
        """Encode so many crops of each animal into an empty ``folder``.

        They differ only slightly: the head is for these very pictures, and reads them all.
        """

        def crop(row: int) -> Crop:
            example, number = examples[row // each], row % each
            view = view_of(example.box, SIZE)
            if number:
                rng = np.random.default_rng([self.seed, example.row, number])
                view = view @ _nudge(self.mirrored and number % 2 == 1, rng)
            return example.patch.crop(view, SIZE), view

        count = each * len(examples)
        store = stored(self.encoder, folder, count, lambda rows: list(map(crop, rows)), "Encoding")
        return Views(store, each)

    def learn(self, views: Views, xy: FloatArray, claims: FloatArray, steps: int) -> None:
        """Learn the points (poses, keypoints, 2) that are not NaN, and to foresee ``claims``."""
        targets = Targets.of(views.store, views.in_crops(xy, self.mirror))
        in_view = views.spread(claims, self.mirror) * (targets.in_view != 0)
        targets = replace(targets, in_view=in_view)
        rng, device = np.random.default_rng(self.seed), self.head.mean.device
        epochs = 1 + steps * BATCH // len(views.store)
        order = np.concatenate([rng.permutation(len(views.store)) for _ in range(epochs)])

        def backpropagate(step: int) -> Tensor:
            batch = targets.batch(order[step * BATCH :][:BATCH], device)
            with mixed_precision(device):
                output = self.head(batch.tokens, rng)
            loss = supervised_loss(output, batch)
            torch.autograd.backward(loss)
            return loss

        optimiser = Muon(self.head.parameters(), _LEARNING_RATE, _WEIGHT_DECAY)
        never_saved = Checkpoint(Path(), {}, self.head, optimiser)
        optimise(never_saved, Schedule(steps, 0.04 * steps, 0.7, steps), 0, backpropagate)

    def peaks(self, views: Views) -> Peaks:
        return joined([_peaks(*each) for each in views.heatmaps(self.head, self.mirror)])


def _nudge(mirrored: bool, rng: np.random.Generator) -> FloatArray:
    """Return a small turn, zoom and shift of a crop about its centre."""
    factor = np.exp(rng.uniform(-_ZOOM, _ZOOM) + 1j * np.radians(rng.normal(0, _TURN)))
    turn = np.array([[factor.real, -factor.imag], [factor.imag, factor.real]])
    turn[:, 0] *= -1 if mirrored else 1
    centre = np.divide(SIZE, 2)
    shift = centre - turn @ centre + rng.uniform(-PATCH / 2, PATCH / 2, 2)
    return np.vstack([np.column_stack([turn, shift]), [0, 0, 1]])


def _faces_both_ways(xy: FloatArray, mirror: IntArray) -> bool:
    """Say whether the poses are about as like their mirror images as they are like each other."""
    with np.errstate(invalid="ignore"):
        seen = np.isfinite(xy[:: 1 + len(xy) // _COMPARED])
        xy = np.where(seen, xy[:: 1 + len(xy) // _COMPARED], 0)
        centres = xy.sum(axis=1, keepdims=True) / seen.sum(axis=1, keepdims=True)
        poses = np.where(seen, xy - centres, np.nan)
        poses /= body_size(poses)[:, None, None]

    def distance(others: FloatArray) -> float:
        apart = np.abs(poses[:, None] - others)
        return float(apart[np.isfinite(apart)].mean())

    return distance(poses[:, mirror] * [-1, 1]) < _ALIKE * distance(poses)


def _peaks(heatmaps: Heatmaps, views: FloatArray) -> Peaks:
    """Take each heatmap's highest peak, remove it, and go on."""
    chance = heatmaps.logits.flatten(2).softmax(-1).view_as(heatmaps.logits)
    across, down, _ = cell_grid(heatmaps)
    places, masses = [], []
    for _ in range(PEAKS):
        xy, _ = decode(heatmaps._replace(logits=(chance + 1e-12).log()))
        x, y = xy[..., None, None].unbind(-3)
        distance = torch.hypot(across - x, down[:, None] - y)
        peak = chance * ((_PEAK_RADIUS - distance) / _PEAK_EDGE).sigmoid()
        chance = chance - peak
        places.append(transformed(xy.cpu().numpy(), views))
        masses.append(peak.sum((2, 3)).cpu().numpy())
    in_view = heatmaps.visible.sigmoid().cpu().numpy()
    return Peaks(np.stack(places, axis=2), np.stack(masses, axis=2), in_view, views)
