"""``poseprior train``."""

from pathlib import Path
from typing import Annotated

import typer

from poseprior.cli import options
from poseprior.cli.console import say


def command(
    context: typer.Context,
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="FILE.safetensors", help="Where to save the model."),
    ],
    labels: Annotated[
        Path | None,
        typer.Argument(
            metavar="[LABELS]",
            readable=False,
            help="True poses, or predictions with --self-supervised. Without, the rig is used.",
        ),
    ] = None,
    noise: Annotated[
        float | None,
        typer.Option(
            metavar="PERCENT",
            help="The noise to learn to remove, in per cent of body size. "
            "By default 4, or none on top of a detector's own errors.",
        ),
    ] = None,
    predictions: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A detector's output on the labelled images."),
    ] = None,
    self_supervised: Annotated[
        bool, typer.Option("--self-supervised", help="Never compare with the true poses.")
    ] = False,
    scheme: options.Scheme = None,
    species: options.Species = "generic",
    prior: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Use the dictionary and 3D poses from poseprior fit."),
    ] = None,
    steps: Annotated[int, typer.Option(metavar="N", help="Batches of 256 poses.")] = 3000,
    device: options.Device = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Carry on an interrupted training.")
    ] = False,
    image_size: options.ImageSize = None,
    force: options.Force = False,
    seed: options.Seed = 0,
) -> None:
    """Train the paper's network refiner.

    Use it with poseprior refine --method network --model FILE.
    """
    from poseprior import api

    training = api.train(**options.as_arguments(context))
    say(f"Saved a network trained on {training.poses:,} poses: {output}")
    if training.before is not None:
        say(
            f"On {training.held_out:,} poses kept aside, it takes PCK "
            f"from {training.before:.1f} to {training.after:.1f}."
        )
    if training.left_out:
        say(f"It leaves these keypoints in place: {', '.join(training.left_out)}.")
