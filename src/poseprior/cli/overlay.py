"""``poseprior overlay``: draw poses on the video or images that they came from."""

from pathlib import Path
from typing import Annotated

import typer

from poseprior.cli import options
from poseprior.cli.console import say


def command(
    video: Annotated[Path, typer.Argument(help="The video, or a folder of images or of videos.")],
    poses: Annotated[Path, typer.Argument(help="The refined file, or a folder of them.")],
    output: Annotated[
        Path,
        typer.Option(
            "-o", "--output", metavar="PATH", help="An .mp4 file, or a folder for a folder."
        ),
    ],
    before: Annotated[
        Path | None,
        typer.Option(
            metavar="PATH", help="Earlier poses to compare with. By default, the refiner's input."
        ),
    ] = None,
    trail: Annotated[
        int,
        typer.Option(metavar="FRAMES", min=0, help="How long paws and other ends leave a trail."),
    ] = 10,
    fps: Annotated[
        float | None,
        typer.Option(metavar="RATE", help="The output's frame rate: lower it for slow motion."),
    ] = None,
    partial: Annotated[
        bool,
        typer.Option("--partial", help="Allow poses that end early, and missing images or videos."),
    ] = False,
    scheme: options.Scheme = None,
    force: options.Force = False,
) -> None:
    """Draw poses before and after refining on your video or images, with each repair's reason."""
    from poseprior.report.overlay import write_overlay

    sentences = write_overlay(
        video,
        poses,
        output,
        before=before,
        scheme=scheme,
        trail=trail,
        fps=fps,
        partial=partial,
        force=force,
    )
    for sentence in sentences:
        say(sentence)
