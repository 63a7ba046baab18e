"""``poseprior overlay``: draw poses on the video or images that they came from."""

from pathlib import Path

import click

from poseprior.cli import options
from poseprior.cli.console import say


@click.command()
@click.argument("video", type=options.PATH)
@click.argument("poses", type=options.PATH)
@options.output("PATH", "An .mp4 file, or a folder for a folder.")
@options.path("--before", "PATH", "Earlier poses to compare with. By default, the refiner's input.")
@click.option(
    "--trail",
    metavar="FRAMES",
    type=click.IntRange(0),
    default=10,
    help="How long paws and other ends leave a trail.",
)
@click.option(
    "--fps", metavar="RATE", type=float, help="The output's frame rate: lower it for slow motion."
)
@click.option(
    "--partial", is_flag=True, help="Allow poses that end early, and missing images or videos."
)
@options.scheme
@options.force
def command(
    video: Path,
    poses: Path,
    output: Path,
    before: Path | None,
    trail: int,
    fps: float | None,
    partial: bool,
    scheme: str | None,
    force: bool,
) -> None:
    """Draw poses before and after refining on your video or images, with each repair's reason.

    VIDEO may also be a folder of images or of videos. POSES is the refined file, or a folder.
    """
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
