"""Options that several verbs share."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import click

Verb = TypeVar("Verb", bound=Callable[..., None])

PATH = click.Path(readable=False, path_type=Path)
"""The library says what is wrong with a path, in the same words for the command and for Python."""


def path(name: str, metavar: str, text: str) -> Callable[[Verb], Verb]:
    """Declare an option that names a file or a folder."""
    return click.option(name, metavar=metavar, type=PATH, help=text)


def output(metavar: str, text: str) -> Callable[[Verb], Verb]:
    """Declare where a verb must be told to write."""
    return click.option("-o", "--output", metavar=metavar, type=PATH, required=True, help=text)


def _pixels(
    context: click.Context, option: click.Parameter, size: str | None
) -> tuple[int, int] | None:
    if size is None:
        return None
    if not (match := re.fullmatch(r"([1-9]\d{0,8})[xX,]([1-9]\d{0,8})", size)):
        raise click.BadParameter(f"expected a size such as 1920x1080, found {size}")
    return int(match[1]), int(match[2])


scheme = click.option(
    "--scheme",
    metavar="NAME|FILE",
    help="What the keypoints are: a built-in scheme (see poseprior schemes) or a TOML file. "
    "By default their names decide.",
)
species = click.option(
    "--species",
    metavar="NAME",
    default="generic",
    help="Whose proportions the built-in 3D quadruped starts from, such as horse or rodent.",
)
video = click.option(
    "--video/--stills",
    default=None,
    help="Treat rows as consecutive frames, or as unrelated images. "
    "By default frame numbers mean video.",
)
seed = click.option("--seed", metavar="N", default=0, help="For the random choices.")
image_size = click.option(
    "--image-size",
    metavar="WxH",
    callback=_pixels,
    help="The images' size, for YOLO labels without their images.",
)
device = click.option(
    "--device", metavar="cpu|cuda|mps", help="Where to run. By default, a CUDA GPU if present."
)
force = click.option(
    "--force", is_flag=True, help="Replace files that poseprior did not write, or you edited."
)
