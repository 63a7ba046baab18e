"""``poseprior detector``."""

from pathlib import Path
from typing import Any

import click

from poseprior.cli import options
from poseprior.cli.console import say

command = click.Group(help="Train a detector on your pictures.")


@command.command()
@click.argument("labels", type=options.PATH, required=False)
@click.option(
    "--images",
    metavar="FOLDER|VIDEO",
    type=options.PATH,
    required=True,
    help="The pictures, labelled or not.",
)
@options.output("FILE.safetensors", "The model to write.")
@click.option(
    "--adapt",
    metavar="prior|cc-ssl|uda",
    help="Start from the shipped detector, and learn from unlabelled pictures too. "
    "With no labels, prior is the default.",
)
@options.species
@options.path("--boxes", "FILE", "Where the unlabelled animals are, as for detect.")
@click.option(
    "--backbone",
    metavar="resnet|resnet50|hrnet|hourglass|dinov2",
    help="The network: by default resnet, or dinov2 when adapting.",
)
@click.option(
    "--pretrained/--no-pretrained",
    default=True,
    help="Start from pretrained weights, which are downloaded once.",
)
@options.path("--weights", "FILE", "Your own copy of those weights.")
@click.option(
    "--steps", metavar="N", type=int, help="Batches to train on: 2,400, or 1,500 when adapting."
)
@click.option(
    "--batch-size", metavar="N", type=int, help="Crops in a batch: 32, or 16 when adapting."
)
@click.option(
    "--learning-rate", metavar="NUMBER", type=float, help="At its peak; by default the backbone's."
)
@click.option(
    "--size", metavar="N", default=160, help="Crops have about N x N pixels, in the animals' shape."
)
@click.option(
    "--rotation", metavar="DEGREES", default=10.0, help="A crop's usual turn; 180 for top views."
)
@click.option(
    "--mirror/--no-mirror",
    default=None,
    help="Mirror crops. By default, if every keypoint's side is understood.",
)
@options.scheme
@click.option(
    "--hold-out",
    metavar="SHARE",
    type=float,
    help="Of the labelled images, to score and not train on: 0.05, or 0 when adapting.",
)
@options.device
@click.option("--resume", is_flag=True, help="Carry on after a stop.")
@options.force
@options.seed
def train(
    labels: Path | None,
    images: Path,
    output: Path,
    boxes: Path | None,
    device: str | None,
    resume: bool,
    force: bool,
    **recipe: Any,
) -> None:
    """Fit a detector to pictures, with many labels, few or none, for poseprior detect.

    LABELS are COCO's or DeepLabCut's.
    """
    from poseprior.detect import Recipe, train_detector

    train_detector(
        labels,
        images,
        output,
        Recipe(**recipe),
        boxes=boxes,
        device=device,
        resume=resume,
        force=force,
        log=say,
    )
    say(f"Wrote {output}")
