"""Options that several verbs share."""

import re
from typing import Annotated, Any

import typer

Scheme = Annotated[
    str | None,
    typer.Option(
        metavar="NAME|FILE",
        help="What the keypoints are: a built-in scheme (see poseprior schemes) or a TOML file. "
        "By default their names decide.",
    ),
]
Species = Annotated[
    str,
    typer.Option(
        metavar="NAME",
        help="Whose proportions the built-in 3D quadruped starts from, such as horse or rodent.",
    ),
]
Video = Annotated[
    bool | None,
    typer.Option(
        "--video/--stills",
        help="Treat rows as consecutive frames, or as unrelated images. "
        "By default frame numbers mean video.",
    ),
]
Seed = Annotated[int, typer.Option(metavar="N", help="For the random choices.")]
ImageSize = Annotated[
    str | None,
    typer.Option(metavar="WxH", help="The images' size, for YOLO labels without their images."),
]
Device = Annotated[
    str | None,
    typer.Option(metavar="cpu|cuda|mps", help="Where to run. By default, a CUDA GPU if present."),
]
Force = Annotated[
    bool, typer.Option("--force", help="Replace files that poseprior did not write, or you edited.")
]


def pixels(size: str | None) -> tuple[int, int] | None:
    """Return the width and height in a value such as ``1920x1080``."""
    if size is None:
        return None
    if not (match := re.fullmatch(r"([1-9]\d{0,8})[xX,]([1-9]\d{0,8})", size)):
        raise typer.BadParameter(f"expected a size such as 1920x1080, found {size}")
    return int(match[1]), int(match[2])


def as_arguments(context: typer.Context) -> dict[str, Any]:
    """Return a verb's options as the arguments of the Python function that it mirrors."""
    return {**context.params, "image_size": pixels(context.params["image_size"])}
