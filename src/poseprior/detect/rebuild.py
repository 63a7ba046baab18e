"""Train the shipped head from renders alone: ``python -m poseprior.detect.rebuild FOLDER``.

FOLDER keeps the renders' tokens and a checkpoint, and a second run carries on from them.
"""

import argparse
from pathlib import Path

import numpy as np
import torch

from poseprior.detect.adaptation import SHIPPED
from poseprior.detect.backbones import FROZEN
from poseprior.detect.crops import Framing
from poseprior.detect.head import TokenHead, TokenNetwork
from poseprior.detect.model import Detector, save_detector
from poseprior.detect.synthetic import rendered
from poseprior.detect.targets import Targets, supervised_loss
from poseprior.detect.tokens import SIZE, Encoder
from poseprior.neural.muon import Muon
from poseprior.neural.runtime import choose_device, mixed_precision, seeded
from poseprior.neural.training import Checkpoint, Schedule, optimise
from poseprior.schemes import LANDMARKS
from poseprior.schemes.landmarks import at

_RENDERS, _STEPS, _BATCH = 6144, 3200, 16
_FRAMING = Framing(SIZE, padding=0.07, least=0.05)
_LEARNING_RATE, _WEIGHT_DECAY = 4e-3, 0.1


def train_on_renders(encoder: Encoder, folder: Path, renders: int, steps: int) -> TokenHead:
    """Return a head for ``LANDMARKS`` that has seen this many renders of all species."""
    device = next(encoder.parameters()).device
    store = rendered(encoder, folder / "renders", renders, "generic", seed=0)
    targets = Targets.of_renders(store, np.eye(len(LANDMARKS)))
    with seeded(0):
        head = TokenHead(len(LANDMARKS)).to(device)
    head.standardise(store.tokens(np.arange(min(renders, 256)), device))

    def backpropagate(step: int) -> torch.Tensor:
        rng = np.random.default_rng(step)
        batch = targets.batch(targets.draw(_BATCH, rng), device)
        with mixed_precision(device):
            output = head(batch.tokens, rng)
        loss = supervised_loss(output, batch)
        torch.autograd.backward(loss)
        return loss

    def report(step: int, loss: float) -> None:
        print(f"Step {step:,} of {steps:,}: loss {loss:.3f}", flush=True)

    optimiser = Muon(head.parameters(), _LEARNING_RATE, _WEIGHT_DECAY)
    checkpoint = Checkpoint(folder / "head", {"renders": renders, "steps": steps}, head, optimiser)
    start = checkpoint.start(resume=checkpoint.path.exists(), force=False)
    schedule = Schedule(steps, warm_up=30, decay=0.7, round_steps=100)
    optimise(checkpoint, schedule, start, backpropagate, report)
    return head.eval()


def landmark_detector(encoder: Encoder, head: TokenHead) -> Detector:
    """Return the detector whose keypoints are the head's ``LANDMARKS``."""
    opposites = (at(**{name: 1}).mirrored().weights for name in LANDMARKS)
    return Detector(
        network=TokenNetwork(encoder, [head]),
        backbone=FROZEN,
        names=LANDMARKS,
        scheme=None,
        mirror=tuple(LANDMARKS.index(name) for [name] in opposites),
        framing=_FRAMING,
        history={"renders": _RENDERS, "steps": _STEPS, "batch_size": _BATCH},
        blend=np.eye(len(LANDMARKS)),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--weights", type=Path, help="the backbone's, in place of a download")
    arguments = parser.parse_args()
    encoder = Encoder(arguments.weights).to(choose_device())
    head = train_on_renders(encoder, arguments.folder, _RENDERS, _STEPS)
    save_detector(landmark_detector(encoder, head), SHIPPED)


if __name__ == "__main__":
    main()
