"""``poseprior fit``."""

from pathlib import Path

import click

from poseprior.cli import options
from poseprior.cli.console import say


@click.command()
@click.argument("inputs", metavar="INPUT...", type=options.PATH, nargs=-1, required=True)
@options.output("FILE.npz", "Where to save the prior.")
@options.scheme
@options.species
@options.video
@options.path("--draw", "FILE", "Draw its basic 3D poses (atoms) as .png, .svg or .pdf.")
@options.path("--export-poses", "FILE.npz", "Save the poses, lifted to 3D.")
@options.image_size
@options.force
@options.seed
def command(
    inputs: tuple[Path, ...],
    output: Path,
    scheme: str | None,
    species: str,
    video: bool | None,
    draw: Path | None,
    export_poses: Path | None,
    image_size: tuple[int, int] | None,
    force: bool,
    seed: int,
) -> None:
    """Learn a prior from 3D poses, 2D labels or predictions.

    Inputs are files of one kind, or folders of them. One prior serves every method: give it to
    poseprior refine --prior.
    """
    from poseprior.batch.fitting import fit_files
    from poseprior.refine.settings import Settings
    from poseprior.refine.summary import verdict

    settings = Settings(
        scheme=scheme, species=species, video=video, seed=seed, image_size=image_size
    )
    prior = fit_files(inputs, output, settings, draw, export_poses, force)
    say(f"Saved a prior for {len(prior.names)} keypoints, learnt from {prior.origin}: {output}")
    for sentence in [*map(verdict, prior.checks), *prior.notes]:
        say(sentence)
    if export_poses:
        say(f"Saved its 3D poses: {export_poses}")
    if draw:
        say(f"Drew its atoms: {draw}")
