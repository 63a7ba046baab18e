"""``poseprior train``."""

from typing import Any

import click

from poseprior.cli import options
from poseprior.cli.console import say


@click.command()
@click.argument("labels", type=options.PATH, required=False)
@options.output("FILE.safetensors", "Where to save the model.")
@click.option(
    "--noise",
    metavar="PERCENT",
    type=float,
    help="The noise to learn to remove, in per cent of body size. "
    "By default 4, or none on top of a detector's own errors.",
)
@options.path("--predictions", "FILE", "A detector's output on the labelled images.")
@click.option("--self-supervised", is_flag=True, help="Never compare with the true poses.")
@options.scheme
@options.species
@options.path("--prior", "FILE", "Use the dictionary and 3D poses from poseprior fit.")
@click.option("--steps", metavar="N", default=3000, help="Batches of 256 poses.")
@options.device
@click.option("--resume", is_flag=True, help="Carry on an interrupted training.")
@options.image_size
@options.force
@options.seed
def command(**given: Any) -> None:
    """Train the paper's network refiner.

    LABELS are true poses, or predictions with --self-supervised; without them, the rig is used.
    Use the network with poseprior refine --method network --model FILE.
    """
    from poseprior import api

    training = api.train(**given)
    say(f"Saved a network trained on {training.poses:,} poses: {given['output']}")
    if training.before is not None:
        say(
            f"On {training.held_out:,} poses kept aside, it takes PCK "
            f"from {training.before:.1f} to {training.after:.1f}."
        )
    if training.left_out:
        say(f"It leaves these keypoints in place: {', '.join(training.left_out)}.")
