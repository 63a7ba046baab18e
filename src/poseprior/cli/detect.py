"""``poseprior detect``."""

import shutil
from functools import partial
from pathlib import Path

import click

from poseprior.cli import options
from poseprior.cli.console import complain, say


@click.command()
@click.argument("source", metavar="IMAGES_OR_VIDEO", type=options.PATH)
@options.output("FILE", "COCO results (.json) for images, DeepLabCut csv (.csv) for a video.")
@options.path(
    "--model",
    "FILE",
    "The detector made by poseprior detector train. By default the shipped one is "
    "adapted to these pictures, for the keypoints of --scheme or else of ap10k.",
)
@options.path("--weights", "FILE", "Your own copy of the shipped detector's backbone.")
@options.path(
    "--boxes",
    "FILE",
    "Where the animals are: COCO annotations or results with boxes, or any file of "
    "poses. By default, one animal is looked for in each whole picture.",
)
@options.path("--labels", "FILE", "Read the images that these labels list, by their ids.")
@click.option("--raw", is_flag=True, help="Write the detector's poses without refining them.")
@options.scheme
@options.species
@options.path("--prior", "FILE", "Refine from a prior made by poseprior fit.")
@options.device
@options.force
@options.seed
def command(
    source: Path,
    output: Path,
    model: Path | None,
    weights: Path | None,
    boxes: Path | None,
    labels: Path | None,
    raw: bool,
    scheme: str | None,
    species: str,
    prior: Path | None,
    device: str | None,
    force: bool,
    seed: int,
) -> None:
    """Find poses in a folder of images, one image or a video, and refine them."""
    import numpy as np

    from poseprior import api
    from poseprior.detect import check_output, detect, load_detector
    from poseprior.detect.adaptation import USUAL_SCHEME, skeleton_of
    from poseprior.poses import Poses
    from poseprior.wording import counted

    check_output(source, output, [model, weights, boxes, labels, prior], force=force)
    detector = None if model is None else load_detector(model, device, weights)
    if detector is None:
        scheme = scheme or USUAL_SCHEME
        names = skeleton_of(scheme).names
    else:
        scheme, names = scheme or detector.scheme, detector.names
    refine = partial(api.refine, scheme=scheme, species=species, prior=prior, seed=seed)
    if not raw:
        # A mistake in these options shows before the long work.
        refine(Poses(np.full((1, len(names), 2), np.nan), names=names))
    work = output.with_name(f"{output.name}.poseprior-work")
    found = detect(
        source,
        detector,
        boxes=boxes,
        labels=labels,
        species=species,
        scheme=scheme,
        weights=weights,
        device=device,
        seed=seed,
        work=work,
    )
    for cause in found.skipped:
        complain(f"skipped {cause}")
    poses = found.poses
    pictures = counted(found.pictures, "image" if poses.frames is None else "frame")
    say(f"Found {counted(int(poses.present.any(axis=1).sum()), 'pose')} in {pictures}.")
    for note in found.notes:
        say(note)
    result = poses if raw or not poses.present.any() else refine(poses)
    api.save(result, output, force=force)
    shutil.rmtree(work, ignore_errors=True)
    if isinstance(result, api.Result):
        say(result.summary())
    say(f"Wrote {output}")
