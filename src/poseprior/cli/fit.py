"""``poseprior fit``."""

from pathlib import Path
from typing import Annotated

import typer

from poseprior.cli import options
from poseprior.cli.console import say


def command(
    inputs: Annotated[
        list[Path],
        typer.Argument(
            metavar="INPUT...", readable=False, help="Files of one kind, or folders of them."
        ),
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE.npz", help="Where to save the prior.")
    ],
    scheme: options.Scheme = None,
    species: options.Species = "generic",
    video: options.Video = None,
    draw: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Draw its basic 3D poses (atoms) as .png, .svg or .pdf."),
    ] = None,
    export_poses: Annotated[
        Path | None, typer.Option(metavar="FILE.npz", help="Save the poses, lifted to 3D.")
    ] = None,
    image_size: options.ImageSize = None,
    force: options.Force = False,
    seed: options.Seed = 0,
) -> None:
    """Learn a prior from 3D poses, 2D labels or predictions.

    One prior serves every method: give it to poseprior refine --prior.
    """
    from poseprior.batch.fitting import fit_files
    from poseprior.refine.settings import Settings
    from poseprior.refine.summary import verdict

    size = options.pixels(image_size)
    settings = Settings(scheme=scheme, species=species, video=video, seed=seed, image_size=size)
    prior = fit_files(inputs, output, settings, draw, export_poses, force)
    say(f"Saved a prior for {len(prior.names)} keypoints, learnt from {prior.origin}: {output}")
    for sentence in [*map(verdict, prior.checks), *prior.notes]:
        say(sentence)
    if export_poses:
        say(f"Saved its 3D poses: {export_poses}")
    if draw:
        say(f"Drew its atoms: {draw}")
