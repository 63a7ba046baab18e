"""Muon (Jordan and others, 2024), in single precision: torch's own is slow without bfloat16."""

from collections.abc import Iterable

import torch
from torch import Tensor

_MOMENTUM, _SQUARES = 0.9, 0.99
_QUINTIC = (3.4445, -4.7750, 2.0315)  # drives every singular value to about 1
_ITERATIONS = 5
_ADAM_RMS = 0.2  # of Adam's usual step, which lets both kinds of weights share a learning rate
_NARROWEST = 32


def _orthogonalised(matrix: Tensor) -> Tensor:
    """Set the singular values to about 1, by Newton-Schulz iteration."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    a, b, c = _QUINTIC
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(_ITERATIONS):
        gram = matrix @ matrix.T
        matrix = a * matrix + (b * gram + c * gram @ gram) @ matrix
    return matrix


class Muon(torch.optim.Optimizer):
    """Steps matrices along their orthogonalised momentum, and other weights as Adam does."""

    def __init__(self, weights: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(weights, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        [group] = self.param_groups
        for weights in group["params"]:
            gradient, state = weights.grad, self.state[weights]
            if gradient is None:
                continue
            momentum = state.setdefault("momentum", torch.zeros_like(weights))
            momentum.lerp_(gradient, 1 - _MOMENTUM)
            matrix = gradient.lerp(momentum, _MOMENTUM).reshape(len(weights), -1)
            if min(matrix.shape) >= _NARROWEST:
                direction = _orthogonalised(matrix) * _ADAM_RMS * max(matrix.shape) ** 0.5
                weights.mul_(1 - group["lr"] * group["weight_decay"])
            else:
                squares = state.setdefault("squares", gradient.square())
                direction = momentum / (
                    squares.lerp_(gradient.square(), 1 - _SQUARES).sqrt() + 1e-8
                )
            weights.sub_(direction.reshape(weights.shape), alpha=group["lr"])
