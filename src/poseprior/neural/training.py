"""The training loop, and the checkpoints from which an interrupted one carries on."""

import hashlib
import json
import math
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from poseprior import progress
from poseprior.arrays import FloatArray
from poseprior.errors import PosepriorError
from poseprior.neural.runtime import TensorFormat
from poseprior.wording import option

_FORMAT = TensorFormat("training checkpoint", 1, f"train without {option('resume')}")


def digest(arrays: Iterable[FloatArray]) -> str:
    """Return what stands for a training's data among its options."""
    sha = hashlib.sha256()
    for array in arrays:
        sha.update(np.nan_to_num(array).tobytes())
    return sha.hexdigest()[:12]


def checkpoint_of(target: Path) -> Path:
    """Return where the training of the model ``target`` keeps its state."""
    return target.with_name(f"{target.name}.checkpoint")


def check_finished(target: Path, *, allowed: bool) -> None:
    """Refuse to go on if the training of ``target`` is unfinished, unless that is ``allowed``."""
    if checkpoint_of(target).exists() and not allowed:
        raise PosepriorError(
            f"{checkpoint_of(target)}: holds an unfinished training: "
            f"{option('resume')} carries it on, and {option('force')} starts afresh"
        )


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """The state of one training, kept beside the model that it will write.

    Attributes:
        target: The model file.
        options: Everything that decides the result, as JSON values, with a digest of the data.
            A checkpoint resumes only under the same ones.
        network: The network, on its device.
        optimiser: Its optimiser, whose state must be all tensors, as Adam's is.
    """

    target: Path
    options: Mapping[str, Any]
    network: torch.nn.Module
    optimiser: torch.optim.Optimizer

    @property
    def path(self) -> Path:
        return checkpoint_of(self.target)

    def save(self, step: int) -> None:
        """Record the state after ``step`` steps."""
        tensors = {f"network/{name}": value for name, value in self.network.state_dict().items()}
        for index, state in self.optimiser.state_dict()["state"].items():
            tensors |= {f"optimiser/{index}/{name}": value for name, value in state.items()}
        _FORMAT.save(self.path, tensors, {"step": step, "recipe": dict(self.options)})

    def start(self, *, resume: bool, force: bool) -> int:
        """Return the step to start from. Unfinished work is given up only by ``force``."""
        check_finished(self.target, allowed=resume or force)
        return self.restore() if resume else 0

    def restore(self) -> int:
        """Load the saved state into the network and the optimiser, and return its step."""
        tensors, description = _FORMAT.load(self.path)
        saved, options = description["recipe"], json.loads(json.dumps(dict(self.options)))
        for key in sorted(saved.keys() | options.keys()):
            if saved.get(key) != options.get(key):
                raise PosepriorError(
                    f"{self.path}: was saved with {key} {saved.get(key)}, not {options.get(key)}: "
                    f"repeat the first command, or {_FORMAT.remedy}"
                )
        weights: dict[str, torch.Tensor] = {}
        state: dict[int, dict[str, torch.Tensor]] = {}
        for key, tensor in tensors.items():
            match key.split("/"):
                case ["network", name]:
                    weights[name] = tensor
                case ["optimiser", index, name]:
                    state.setdefault(int(index), {})[name] = tensor.clone()
        self.network.load_state_dict(weights)
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": state})
        # A fused optimiser walks through memory, so moments need the layout of their weights.
        for parameter, moments in self.optimiser.state.items():
            for name, moment in moments.items():
                if moment.shape == parameter.shape:
                    moments[name] = torch.empty_like(parameter).copy_(moment)
        return int(description["step"])

    def discard(self) -> None:
        """Remove the file, once the model is written."""
        self.path.unlink(missing_ok=True)


@dataclass(frozen=True)
class Schedule:
    """The course of a training. The learning rate rises, stays at the optimiser's own, and falls.

    Attributes:
        steps: How many batches there are.
        warm_up: The number of steps over which the rate rises.
        decay: The last share of the steps, over which it falls to nothing.
        round_steps: A round of this many steps ends with a report.
        checkpoint_seconds: It ends with a checkpoint too, if the last one is this old.
    """

    steps: int
    warm_up: float
    decay: float
    round_steps: int = 1
    checkpoint_seconds: float = 0.0


def optimise(
    checkpoint: Checkpoint,
    schedule: Schedule,
    start: int,
    backpropagate: Callable[[int], torch.Tensor],
    report: Callable[[int, float], None] = lambda step, loss: None,
) -> None:
    """Train the checkpoint's network from step ``start`` on.

    ``backpropagate`` sets the gradients for a step and returns its loss. If its batch depends on
    the step alone, a resumed training ends exactly where an unbroken one would. ``report`` gets
    each round's last step and mean loss, with the network in evaluation mode.
    """
    optimiser, steps, saved = checkpoint.optimiser, schedule.steps, time.monotonic()
    peak = optimiser.defaults["lr"]
    with progress.task("Training", steps) as advance:
        advance(start)
        for first in range(start, steps, schedule.round_steps):
            last = min(first + schedule.round_steps, steps)
            checkpoint.network.train()
            losses = []
            for step in range(first, last):
                rise, fall = (step + 1) / schedule.warm_up, (1 - step / steps) / schedule.decay
                optimiser.param_groups[0]["lr"] = peak * min(rise, 1, fall)
                optimiser.zero_grad()
                losses.append(backpropagate(step).detach())
                optimiser.step()
                advance(1)
            checkpoint.network.eval()
            loss = float(torch.stack(losses).mean())
            if not math.isfinite(loss):
                raise PosepriorError(
                    f"the training diverged: use a learning rate under {peak:g}, or another seed"
                )
            if last < steps and time.monotonic() - saved >= schedule.checkpoint_seconds:
                checkpoint.save(last)
                saved = time.monotonic()
            report(last, loss)
