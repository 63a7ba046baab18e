"""``poseprior refine``."""

import sys
from typing import Any

import click

from poseprior.cli import options
from poseprior.cli.console import complain, say


@click.command()
@click.argument("inputs", metavar="INPUT...", type=options.PATH, nargs=-1, required=True)
@click.option(
    "-o",
    "--output",
    metavar="FILE_OR_FOLDER",
    help="Where to write. By default, under refined/ beside each input.",
)
@click.option(
    "--method",
    metavar="bayes|admm|network",
    default="bayes",
    help="bayes adapts to your files; admm and network are the paper's methods.",
)
@options.scheme
@options.species
@options.path("--prior", "FILE", "Start from a prior made by poseprior fit.")
@options.path("--model", "FILE", "The network made by poseprior train.")
@click.option(
    "--alpha", metavar="NUMBER", type=float, help="The weight of admm's penalty; by default chosen."
)
@options.video
@click.option(
    "--repair",
    metavar="KIND,...|none",
    help="Which of noise, outliers, swaps, gaps and identities to repair; by default all. "
    "The rest are only flagged, in the side file.",
)
@click.option("--keep", metavar="KEYPOINT,...", help="Never change these keypoints.")
@click.option("--keep-scores", is_flag=True, help="Leave the detector's scores on repaired points.")
@options.path(
    "--footage",
    "VIDEO_OR_FOLDER",
    "Look at the pictures too: a video, or a folder of images or of videos.",
)
@options.path("--weights", "FILE", "Your own copy of the footage's backbone.")
@click.option(
    "--ensemble", is_flag=True, help="Merge the inputs, as several detectors of one video."
)
@click.option(
    "--views/--no-views",
    default=None,
    help="Join the inputs, as one recording from several cameras; or keep apart even "
    "the views within one file.",
)
@options.path("--calibration", "FILE.toml", "Anipose's calibration of the views' cameras.")
@options.path("--xyz", "FILE.csv", "Write the views' 3D track, as Anipose does.")
@options.path("--report", "FILE.html", "Write a page that shows the changes.")
@options.path("--images", "FOLDER", "Images to draw on, in the report.")
@options.image_size
@click.option("--separately", is_flag=True, help="Let each file learn from itself alone.")
@click.option("--afresh", is_flag=True, help="Learn again, and redo files that are finished.")
@options.force
@click.option(
    "--workers",
    metavar="N",
    type=click.IntRange(1),
    show_default="cores",
    help="Processes for many small files.",
)
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
@options.seed
def command(**given: Any) -> None:
    """Correct the poses in files or folders.

    Each output is its input with other coordinates. A side file beside it says how far each point
    moved, why, and how sure it is.
    """
    from poseprior import api

    batch = api.refine_files(**given)
    for _, message in sorted(batch.failed.items()):
        complain(message)
    for sentence in batch.sentences():
        say(sentence)
    if batch.failed:
        sys.exit(1)
