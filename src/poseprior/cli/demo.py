"""``poseprior demo``: the whole job, on a generated animal."""

from pathlib import Path

import click

from poseprior.cli import options
from poseprior.cli.console import say


@click.command()
@click.option(
    "-o",
    "--output",
    metavar="FOLDER",
    type=options.PATH,
    default="poseprior-demo",
    help="Where to write.",
)
@click.option(
    "--seed",
    metavar="N",
    type=click.IntRange(0),
    default=0,
    help="Chooses the animal and the detector's faults.",
)
@options.force
def command(output: Path, seed: int, force: bool) -> None:
    """Refine a faulty detector's view of a generated dog, score the result and write a report."""
    from poseprior import demo

    for sentence in demo.run(output, seed, force):
        say(sentence)
