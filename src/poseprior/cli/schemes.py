"""``poseprior schemes``: list the built-in schemes, or show how a file's names map."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from poseprior.cli import options
from poseprior.cli.console import say
from poseprior.errors import PosepriorError, concerning
from poseprior.wording import table

if TYPE_CHECKING:
    from poseprior.schemes import Body, Skeleton


@click.command()
@click.argument("file", type=options.PATH, required=False)
@click.option("--scheme", metavar="NAME|FILE", help="Show the file as this scheme would read it.")
@click.option("--toml", is_flag=True, help="Print the mapping as a scheme file, to edit.")
def command(file: Path | None, scheme: str | None, toml: bool) -> None:
    """List the built-in keypoint schemes, or show how a file's names map to anatomy.

    FILE is a file of poses, a scheme's TOML file, or a built-in scheme's name.
    """
    from poseprior.schemes import built_in_schemes
    from poseprior.schemes.scheme import as_toml

    if file is None and scheme is None:
        if toml:
            raise PosepriorError("--toml needs a file or a scheme's name to print the mapping of")
        rows = [(n, str(len(s.keypoints)), s.description) for n, s in built_in_schemes().items()]
        say(table([("Scheme", "Points", "Used by"), *rows], "<><"))
        return
    skeleton = _skeleton(file, scheme)
    if toml:
        say(as_toml(skeleton))
    else:
        _show(skeleton)


def _skeleton(file: Path | None, scheme: str | None) -> "Skeleton":
    from poseprior import io
    from poseprior.schemes import load_scheme, resolve

    if file is None or file.suffix.lower() == ".toml" or not (file.suffix or file.exists()):
        choice = str(file or scheme)
        return resolve(None, len(load_scheme(choice).keypoints), choice)
    # Only names matter here, so YOLO labels need no true image size.
    poses = next(io.pieces(file, rows=1, image_size=(1, 1)), None)
    if poses is None:
        raise PosepriorError(f"{file}: there are no poses in it")
    with concerning(file):
        return resolve(poses.names, poses.xy.shape[1], scheme, poses.scheme)


def _show(skeleton: "Skeleton") -> None:
    how = f"scheme {skeleton.scheme}" if skeleton.scheme else "matched name by name"
    say(f"Keypoints: {len(skeleton.names)}, {how}.")
    for body in skeleton.bodies:
        say()
        if len(skeleton.bodies) > 1:
            say(f"Body {body.name or 'with no tag'}")
        _show_body(body)
    if any(body.known.any() for body in skeleton.bodies):
        say("\nPlacement is how far labels usually lie from that anatomy, as a share of body size.")
    if objects := skeleton.objects:
        say(f"\nObjects, which are never moved: {', '.join(objects)}")


def _show_body(body: "Body") -> None:
    rows = [("Keypoint", "Anatomy", "Placement", "Mirror")]
    for point, name in enumerate(body.names):
        placement = f"{body.placement[point]:.1%}" if body.known[point] else ""
        mirror = body.names[body.mirror[point]] if body.mirror[point] != point else ""
        rows.append((name, body.blend_in_words(point), placement, mirror))
    say(table(rows, "<<><"))
    if body.oddity:
        say(f"This is no quadruped ({body.oddity}), so its prior is learnt from the file alone.")
    elif not body.known.all():
        say("Unknown points are learnt from the file. To place them, edit the output of --toml.")
