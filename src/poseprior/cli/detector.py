"""``poseprior detector``."""

from pathlib import Path
from typing import Annotated

import typer

from poseprior.cli import options
from poseprior.cli.console import say

command = typer.Typer(help="Train a detector on your pictures.", no_args_is_help=True)


@command.command()
def train(
    images: Annotated[
        Path, typer.Option(metavar="FOLDER|VIDEO", help="The pictures, labelled or not.")
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE.safetensors", help="The model to write.")
    ],
    labels: Annotated[
        Path | None,
        typer.Argument(
            metavar="[LABELS]", readable=False, help="COCO or DeepLabCut labels, if any."
        ),
    ] = None,
    adapt: Annotated[
        str | None,
        typer.Option(
            metavar="prior|cc-ssl|uda",
            help="Start from the shipped detector, and learn from unlabelled pictures too. "
            "With no labels, prior is the default.",
        ),
    ] = None,
    species: options.Species = "generic",
    boxes: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Where the unlabelled animals are, as for detect."),
    ] = None,
    backbone: Annotated[
        str | None,
        typer.Option(
            metavar="resnet|resnet50|hrnet|hourglass|dinov2",
            help="The network: by default resnet, or dinov2 when adapting.",
        ),
    ] = None,
    pretrained: Annotated[
        bool, typer.Option(help="Start from pretrained weights, which are downloaded once.")
    ] = True,
    weights: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Your own copy of those weights.")
    ] = None,
    steps: Annotated[
        int | None,
        typer.Option(metavar="N", help="Batches to train on: 2,400, or 1,500 when adapting."),
    ] = None,
    batch_size: Annotated[
        int | None, typer.Option(metavar="N", help="Crops in a batch: 32, or 16 when adapting.")
    ] = None,
    learning_rate: Annotated[
        float | None, typer.Option(metavar="NUMBER", help="At its peak; by default the backbone's.")
    ] = None,
    size: Annotated[
        int, typer.Option(metavar="N", help="Crops have about N x N pixels, in the animals' shape.")
    ] = 160,
    rotation: Annotated[
        float, typer.Option(metavar="DEGREES", help="A crop's usual turn; 180 for top views.")
    ] = 10.0,
    mirror: Annotated[
        bool | None,
        typer.Option(help="Mirror crops. By default, if every keypoint's side is understood."),
    ] = None,
    scheme: options.Scheme = None,
    hold_out: Annotated[
        float | None,
        typer.Option(
            metavar="SHARE",
            help="Of the labelled images, to score and not train on: 0.05, or 0 when adapting.",
        ),
    ] = None,
    device: options.Device = None,
    resume: Annotated[bool, typer.Option("--resume", help="Carry on after a stop.")] = False,
    force: options.Force = False,
    seed: options.Seed = 0,
) -> None:
    """Fit a detector to pictures, with many labels, few or none, for poseprior detect."""
    from poseprior.detect import Recipe, train_detector

    recipe = Recipe(
        backbone=backbone,
        pretrained=pretrained,
        weights=weights,
        steps=steps,
        batch_size=batch_size,
        learning_rate=learning_rate,
        size=size,
        rotation=rotation,
        mirror=mirror,
        scheme=scheme,
        hold_out=hold_out,
        seed=seed,
        adapt=adapt,
        species=species,
    )
    train_detector(
        labels,
        images,
        output,
        recipe,
        boxes=boxes,
        device=device,
        resume=resume,
        force=force,
        log=say,
    )
    say(f"Wrote {output}")
