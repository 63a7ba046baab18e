"""``poseprior refine``."""

from pathlib import Path
from typing import Annotated

import typer

from poseprior.cli import options
from poseprior.cli.console import complain, say


def command(
    context: typer.Context,
    inputs: Annotated[
        list[Path],
        typer.Argument(metavar="INPUT...", readable=False, help="Files of poses, or folders."),
    ],
    output: Annotated[
        str | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE_OR_FOLDER",
            help="Where to write. By default, under refined/ beside each input.",
        ),
    ] = None,
    method: Annotated[
        str,
        typer.Option(
            metavar="bayes|admm|network",
            help="bayes adapts to your files; admm and network are the paper's methods.",
        ),
    ] = "bayes",
    scheme: options.Scheme = None,
    species: options.Species = "generic",
    prior: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Start from a prior made by poseprior fit.")
    ] = None,
    model: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The network made by poseprior train.")
    ] = None,
    alpha: Annotated[
        float | None,
        typer.Option(metavar="NUMBER", help="The weight of admm's penalty; by default chosen."),
    ] = None,
    video: options.Video = None,
    repair: Annotated[
        str | None,
        typer.Option(
            metavar="KIND,...|none",
            help="Which of noise, outliers, swaps, gaps and identities to repair; by default all. "
            "The rest are only flagged, in the side file.",
        ),
    ] = None,
    keep: Annotated[
        str | None, typer.Option(metavar="KEYPOINT,...", help="Never change these keypoints.")
    ] = None,
    keep_scores: Annotated[
        bool, typer.Option("--keep-scores", help="Leave the detector's scores on repaired points.")
    ] = False,
    footage: Annotated[
        Path | None,
        typer.Option(
            metavar="VIDEO_OR_FOLDER",
            help="Look at the pictures too: a video, or a folder of images or of videos.",
        ),
    ] = None,
    weights: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Your own copy of the footage's backbone.")
    ] = None,
    ensemble: Annotated[
        bool,
        typer.Option("--ensemble", help="Merge the inputs, as several detectors of one video."),
    ] = False,
    views: Annotated[
        bool | None,
        typer.Option(
            "--views/--no-views",
            help="Join the inputs, as one recording from several cameras; or keep apart even "
            "the views within one file.",
        ),
    ] = None,
    calibration: Annotated[
        Path | None,
        typer.Option(metavar="FILE.toml", help="Anipose's calibration of the views' cameras."),
    ] = None,
    xyz: Annotated[
        Path | None,
        typer.Option(metavar="FILE.csv", help="Write the views' 3D track, as Anipose does."),
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Write a page that shows the changes.")
    ] = None,
    images: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Images to draw on, in the report.")
    ] = None,
    image_size: options.ImageSize = None,
    separately: Annotated[
        bool, typer.Option("--separately", help="Let each file learn from itself alone.")
    ] = False,
    afresh: Annotated[
        bool, typer.Option("--afresh", help="Learn again, and redo files that are finished.")
    ] = False,
    force: options.Force = False,
    workers: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=1,
            help="Processes for many small files.",
            show_default="cores",
        ),
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
    ] = None,
    seed: options.Seed = 0,
) -> None:
    """Correct the poses in files or folders.

    Each output is its input with other coordinates. A side file beside it says how far each point
    moved, why, and how sure it is.
    """
    from poseprior import api

    batch = api.refine_files(**options.as_arguments(context))
    for _, message in sorted(batch.failed.items()):
        complain(message)
    for sentence in batch.sentences():
        say(sentence)
    if batch.failed:
        raise typer.Exit(1)
