"""The network refiner: its layers, its uncertainty and its file."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, silu

from poseprior.arrays import FloatArray
from poseprior.errors import PosepriorError
from poseprior.neural.runtime import TensorFormat, seeded

_WIDTH = 1024
_BOTTLENECK = 128  # inside a residual block: as accurate as a full block, at an eighth of the work
_FEATURES = 4  # of a point: x, y, whether it is missing, and how low its score is

# The scale of each kind of output, so that one learning rate suits them all.
_COEFFICIENT, _TURN, _SHIFT = 0.3, 0.3, 0.1

_HEAD_FEATURES = 4
_FREEDOM = 6  # of the Student distribution of errors: a few wild ones must not set the scale
_HEAD_STEPS = 200

_FORMAT = TensorFormat("network refiner", 1, "make one with poseprior train")
_STORED_HEAD = ".caution."  # what format 1 calls the uncertainty head


class PoseNetwork(nn.Module):
    """The network of Figure 5: from a 2D pose to a coefficient and a rotation for each atom.

    It takes poses that are centred and have unit variance, and holds its dictionary.
    """

    atoms: Tensor
    bearings: Tensor

    def __init__(self, atoms: Tensor) -> None:
        super().__init__()
        count, points, _ = atoms.shape
        self.register_buffer("atoms", atoms)
        # Atoms are much alike. Seen from different sides at the start, they span every 2D pose.
        self.register_buffer("bearings", normalize(torch.randn(4, count), dim=0))
        self.trunk = nn.Sequential(_linear(_FEATURES * points, _WIDTH, 7), nn.SiLU(), _Block())
        self.coefficient_path = nn.Sequential(_Block(), _Block(), _linear(_WIDTH, count, 0.1))
        self.camera_path = nn.Sequential(_Block(), _Block(), _linear(_WIDTH, 4 * count + 2, 0.1))

    def decompose(self, xy: Tensor, weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return coefficients (poses, atoms), rotations (poses, 3, 3, atoms) and shifts (poses, 2).

        ``xy`` is (poses, points, 2) and ``weights`` (poses, points); a weight of 0 masks a point.
        """
        seen = (weights > 0).float()[..., None]
        features = torch.cat([xy * seen, 1 - seen, (1 - weights[..., None]) * seen], dim=2)
        hidden = self.trunk(features.flatten(1))
        coefficients = self.coefficient_path(hidden).float() * _COEFFICIENT
        camera = self.camera_path(hidden).float()
        quaternions = self.bearings + camera[:, 2:].unflatten(1, (4, -1)) * _TURN
        return coefficients, rotations(quaternions), camera[:, :2] * _SHIFT

    def forward(self, xy: Tensor, weights: Tensor) -> Tensor:
        """Return the refined poses: the projected sum of the turned atoms (Eq. 6)."""
        coefficients, turns, shift = self.decompose(xy, weights)
        with torch.autocast(xy.device.type, enabled=False):  # positions need float32
            cameras = turns[:, :2] * coefficients[:, None, None]
            fit = (cameras.flatten(2) @ self.atoms.permute(2, 0, 1).flatten(0, 1)).mT
            centre = (fit * weights[..., None]).sum(1) / weights.sum(1, keepdim=True)
        return fit + (shift - centre)[:, None]


def rotations(quaternions: Tensor) -> Tensor:
    """Turn (poses, 4, atoms), of any length, into proper rotations (poses, 3, 3, atoms)."""
    w, x, y, z = (quaternions * quaternions.square().sum(1, keepdim=True).rsqrt()).unbind(1)
    halves = [
        *(0.5 - y * y - z * z, x * y - w * z, x * z + w * y),
        *(x * y + w * z, 0.5 - x * x - z * z, y * z - w * x),
        *(x * z - w * y, y * z + w * x, 0.5 - x * x - y * y),
    ]
    return 2 * torch.stack(halves, dim=1).view(len(w), 3, 3, -1)


class _Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.narrow = _linear(_WIDTH, _BOTTLENECK, 1)
        self.widen = _linear(_BOTTLENECK, _WIDTH, 0.3)

    def forward(self, hidden: Tensor) -> Tensor:
        change: Tensor = self.widen(silu(self.narrow(hidden)))
        return hidden + change


def _linear(inputs: int, outputs: int, gain: float) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    with torch.no_grad():
        layer.weight.mul_(gain)
        layer.bias.mul_(min(gain, 1))
    return layer


class UncertaintyHead(nn.Module):
    """How far to follow the network at each point, and the variance of the result.

    Both are linear in a few features of the point, and are learnt on poses that the network has not
    seen. Without ``gated``, every point moves all the way.
    """

    def __init__(self, points: int, gated: bool) -> None:
        super().__init__()
        self.gates = nn.Parameter(torch.zeros(points)) if gated else None
        self.slopes = nn.Parameter(torch.zeros(_HEAD_FEATURES, 2))
        self.levels = nn.Parameter(torch.tensor([0.0, -5.0]))
        self.by_point = nn.Parameter(torch.zeros(2, points))  # when seen, and when filled

    def forward(self, xy: Tensor, weights: Tensor, fit: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the final points, their variances, and each pose's distance from its ``fit``."""
        seen = weights > 0
        back = (xy - fit) * seen[..., None]
        distances = back.square().sum(2)
        misfits = (distances * weights).sum(1) / weights.sum(1)
        features = [
            torch.log1p(distances / 0.01),
            weights.where(seen, 1).log(),
            ~seen,
            ~seen * seen.float().mean(1, keepdim=True).log(),
        ]
        keep, spread = (torch.stack(features, dim=2) @ self.slopes + self.levels).unbind(2)
        if self.gates is not None:
            fit = fit + (keep + self.gates).sigmoid()[..., None] * back
        return fit, (spread + torch.where(seen, self.by_point[0], self.by_point[1])).exp(), misfits

    def learn(
        self, xy: Tensor, weights: Tensor, fit: Tensor, truth: Tensor, repeats: float
    ) -> None:
        """Maximise the likelihood of ``truth`` (NaN if unknown), which has each pose many times."""
        known, truth = truth[..., 0].isfinite(), truth.nan_to_num()
        optimiser = torch.optim.LBFGS(
            self.parameters(), max_iter=_HEAD_STEPS, line_search_fn="strong_wolfe"
        )

        def cost() -> Tensor:
            optimiser.zero_grad()
            final, variance, _ = self(xy, weights, fit)
            ratio = (final - truth).square().sum(2) / variance
            log_loss = variance.log() + (_FREEDOM / 2 + 1) * torch.log1p(ratio / _FREEDOM)
            ridge = self.by_point.square().sum() * 10 + self.slopes.square().sum()
            if self.gates is not None:
                ridge += self.gates.square().sum() * repeats / 2
            total: Tensor = (log_loss[known].sum() + ridge) / known.sum()
            torch.autograd.backward(total)
            return total

        optimiser.step(cost)  # type: ignore[no-untyped-call]


class BodyModel(nn.Module):
    """The network of one animal in one view.

    Attributes:
        name: The body's name.
        columns: Where its points are among the model's keypoints.
        sure: The score from which a point has full weight; None if it was trained without scores.
        noise: The noise floor of the poses that it was trained to refine; None for a detector's
            real errors, which that does not describe.
        misfits: Quantiles of those poses' distance from their fits.
    """

    def __init__(
        self,
        atoms: torch.Tensor,
        name: str,
        columns: list[int],
        gated: bool,
        sure: float | None,
        noise: float | None,
        misfits: tuple[float, ...] = (),
    ) -> None:
        super().__init__()
        self.network = PoseNetwork(atoms)
        self.uncertainty = UncertaintyHead(len(columns), gated)
        self.name, self.columns, self.sure = name, columns, sure
        self.noise, self.misfits = noise, misfits

    def description(self) -> dict[str, Any]:
        """Return the arguments, besides the atoms, that rebuild this."""
        plain = ("name", "columns", "sure", "noise", "misfits")
        return {key: getattr(self, key) for key in plain} | {
            "gated": self.uncertainty.gates is not None
        }

    @torch.no_grad()
    def refine(self, xy: FloatArray, weights: FloatArray) -> tuple[FloatArray, ...]:
        """Return what ``UncertaintyHead`` does, for poses in the network's frame."""
        points, weight = tensor(xy), tensor(weights)
        found = self.uncertainty(points, weight, self.network(points, weight))
        return tuple(part.double().numpy() for part in found)


@dataclass(frozen=True, eq=False)
class Model:
    """A model file: its keypoints and their scheme, each body's network, and how it was trained."""

    names: tuple[str, ...]
    scheme: str | None
    bodies: tuple[BodyModel, ...]
    recipe: dict[str, Any]


def tensor(array: FloatArray, device: torch.device | None = None) -> torch.Tensor:
    """Return ``array`` as float32, with 0 for NaN."""
    return torch.from_numpy(array.astype(np.float32)).nan_to_num().to(device)


def save_model(model: Model, path: Path) -> None:
    bodies = [body.description() for body in model.bodies]
    weights = nn.ModuleList(model.bodies).state_dict()
    tensors = {key.replace(".uncertainty.", _STORED_HEAD): value for key, value in weights.items()}
    _FORMAT.save(path, tensors, vars(model) | {"bodies": bodies})


def load_model(path: Path) -> Model:
    """Read a model, once for as long as its file stays the same."""
    status = path.stat() if path.is_file() else None
    return _load(path, status and (status.st_ino, status.st_mtime_ns, status.st_size))


@lru_cache(maxsize=1)
def _load(path: Path, state: object) -> Model:
    tensors, description = _FORMAT.load(path)
    try:
        with seeded(0):
            bodies = tuple(
                BodyModel(tensors[f"{index}.network.atoms"], **body)
                for index, body in enumerate(description["bodies"])
            )
        weights = {key.replace(_STORED_HEAD, ".uncertainty."): v for key, v in tensors.items()}
        nn.ModuleList(bodies).load_state_dict(weights)
        names = tuple(description["names"])
        return Model(names, description["scheme"], bodies, description["recipe"])
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise PosepriorError(f"{path}: the model is damaged: {_FORMAT.remedy}") from error
