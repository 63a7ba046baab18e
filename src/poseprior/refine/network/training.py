"""Training the network refiner."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import nn

from poseprior.arrays import BoolArray
from poseprior.errors import PosepriorError, concerning
from poseprior.neural.runtime import mixed_precision, seeded
from poseprior.neural.training import Checkpoint, Schedule, digest, optimise
from poseprior.poses import HIT_DISTANCE, Poses, body_size
from poseprior.prior.prior import FEWEST_KNOWN, Prior
from poseprior.refine.network.examples import PosePairs, TrainingSet, build_training_set
from poseprior.refine.network.model import BodyModel, Model, UncertaintyHead, save_model, tensor
from poseprior.refine.network.options import TrainingOptions
from poseprior.refine.uncertainty import misfit_quantiles
from poseprior.schemes import Skeleton, load_scheme, resolve

_BATCH = 256
_RATE = 2e-3
_WARM_UP = 50  # steps
_DECAY = 0.7  # the last share of the steps, over which the rate falls to nothing
_FILLS = 0.1  # the weight of masked points, whose far larger errors would drown the others
_CHECKPOINT_SECONDS = 10
_TRIALS = 2000  # corrupted copies of the held-out poses


@dataclass(frozen=True)
class Training:
    """How a training went.

    Attributes:
        poses: How many poses were learnt from, over all bodies.
        held_out: How many more were kept aside.
        before: The PCK of those poses, with the training's noise, as they go in.
        after: Their PCK as they come out. Both are None where true poses are unknown.
        left_out: The keypoints that the model does not refine.
    """

    poses: int
    held_out: int
    before: float | None
    after: float | None
    left_out: tuple[str, ...]


def skeleton_of(labels: Poses | None, scheme: str | None, prior: Prior | None) -> Skeleton:
    """Return the keypoints to train for: the labels', or else the scheme's or the prior's."""
    if labels is not None:
        with concerning(labels.source or "the labels"):
            return resolve(labels.names, labels.xy.shape[1], scheme, labels.scheme)
    if scheme is not None:
        return resolve(None, len(load_scheme(scheme).keypoints), scheme)
    if prior is not None:
        return resolve(prior.names, len(prior.names))
    raise PosepriorError(
        "expected labels to train on, or --scheme (scheme=) to train on the rig alone"
    )


def train(
    skeleton: Skeleton,
    labels: Poses | None,
    predictions: Poses | None,
    prior: Prior | None,
    options: TrainingOptions,
    target: Path,
    device: torch.device,
    *,
    resume: bool = False,
    force: bool = False,
) -> Training:
    """Train a network for each body, and write them to ``target``.

    ``predictions`` are in the rows and columns of ``labels``. With no labels, it learns from the
    prior's 3D poses or the rig's.
    """
    planned = (
        build_training_set(body, labels, predictions, prior, options) for body in skeleton.bodies
    )
    sets = [data for data in planned if data is not None]
    if not sets:
        raise PosepriorError(
            f"the network needs a dictionary, and fewer than {FEWEST_KNOWN} of these keypoints are "
            "in one: give a quadruped's scheme, or a prior fitted to 3D poses"
        )
    with seeded(options.seed):
        bodies = tuple(_untrained(data, pairs=predictions is not None) for data in sets)
    networks = nn.ModuleList(body.network for body in bodies).to(device)
    optimiser = torch.optim.AdamW(networks.parameters(), _RATE, betas=(0.9, 0.98), fused=True)
    record = asdict(options) | {"noise": options.noise_for(labels, predictions)}
    fingerprint = digest(
        array.round(3)
        for data in sets
        for array in (data.atoms, *vars(data.sampler.examples).values())
    )
    checkpoint = Checkpoint(target, record | {"data": fingerprint}, networks, optimiser)
    schedule = Schedule(options.steps, _WARM_UP, _DECAY, checkpoint_seconds=_CHECKPOINT_SECONDS)
    start = checkpoint.start(resume=resume, force=force)
    backpropagate = partial(_backpropagate, networks, sets, options.seed, device)
    optimise(checkpoint, schedule, start, backpropagate)
    networks.cpu()

    rng = np.random.default_rng(options.seed)
    hits = np.hstack(
        [_assess(*pair, options.self_supervised, rng) for pair in zip(bodies, sets, strict=True)]
    )
    save_model(Model(skeleton.names, skeleton.scheme, bodies, record), target)
    checkpoint.discard()
    before, after = (None, None) if options.self_supervised else (100 * hits.mean(axis=1)).tolist()
    learnt = {column for body in bodies for column in body.columns}
    return Training(
        poses=sum(len(data.sampler.examples) // 2 for data in sets),
        held_out=sum(len(data.held_out) for data in sets),
        before=before,
        after=after,
        left_out=tuple(name for column, name in enumerate(skeleton.names) if column not in learnt),
    )


def reprojection_loss(network: nn.Module, batch: PosePairs, device: torch.device) -> torch.Tensor:
    """Return the mean square distance to the known points: Eq. 11, or Eq. 12 if they are noisy."""
    shares = np.where(batch.weights > 0, 1, _FILLS)[..., None]
    known = tensor(np.isfinite(batch.truth) * shares, device)
    with mixed_precision(device):
        fit: torch.Tensor = network(tensor(batch.given, device), tensor(batch.weights, device))
    return ((fit - tensor(batch.truth, device)).square() * known).sum() / known.sum()


def _untrained(data: TrainingSet, pairs: bool) -> BodyModel:
    body, floor = data.body, None if pairs else data.floor
    return BodyModel(tensor(data.atoms), body.name, body.columns.tolist(), pairs, data.sure, floor)


def _backpropagate(
    networks: nn.Module, sets: Sequence[TrainingSet], seed: int, device: torch.device, step: int
) -> torch.Tensor:
    rng, losses = np.random.default_rng([seed, step]), []
    for network, data in zip(networks.children(), sets, strict=True):
        batch = data.corrupt(data.sampler.draw(_BATCH, rng), rng)
        losses.append(reprojection_loss(network, batch, device))
        torch.autograd.backward(losses[-1])
        nn.utils.clip_grad_norm_(network.parameters(), 0.15)
    return torch.stack(losses).sum()


def _assess(
    body: BodyModel, data: TrainingSet, self_supervised: bool, rng: np.random.Generator
) -> BoolArray:
    """Fit the uncertainty head to held-out poses; return their points' hits before and after."""
    trials = data.held_out.take(np.arange(_TRIALS) % len(data.held_out))
    corrupted = data.corrupt(trials, rng)
    xy, weights = tensor(corrupted.given), tensor(corrupted.weights)
    with torch.no_grad():
        fit = body.network(xy, weights)
    truth = torch.from_numpy(corrupted.truth).float()
    if ((fit - truth).square() - (xy - truth).square())[weights > 0].nansum() > 0:
        # A failed training must do no harm.
        body.uncertainty = UncertaintyHead(xy.shape[1], gated=True)
    body.uncertainty.learn(xy, weights, fit, truth, _TRIALS / len(data.held_out))

    whole = trials.noisy(0 if self_supervised else data.noise, rng).normalised()
    refined, _, misfits = body.refine(whole.given, whole.weights)
    body.misfits = misfit_quantiles(misfits)
    errors = np.linalg.norm(np.array([whole.given, refined]) - whole.truth, axis=-1)
    hits = errors <= HIT_DISTANCE * body_size(whole.truth)[:, None]
    return np.asarray(hits[:, np.isfinite(whole.truth[..., 0])])
