"""What the name of a picture's file says: whether it is an image or video, and its order."""

import os
import re
from collections.abc import Sequence
from pathlib import Path, PurePath

IMAGE_SUFFIXES = (".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")
IMAGE_FORMATS = ("BMP", "JPEG", "PNG", "TIFF", "WEBP")
"""Pillow's names for them."""

_VIDEO_SUFFIXES = (".avi", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".webm", ".wmv")


def is_image(name: str) -> bool:
    """Return whether ``name`` ends as an image's does."""
    return name.lower().endswith(IMAGE_SUFFIXES)


def is_video(name: str) -> bool:
    """Return whether ``name`` ends as a video's does."""
    return name.lower().endswith(_VIDEO_SUFFIXES)


def counting_order(path: PurePath) -> tuple[str, str]:
    """Return a key that sorts img2 before img10."""
    text = path.as_posix()
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), text), text


def short_names(paths: Sequence[Path]) -> list[str]:
    """Return each path from the folder that holds them all."""
    whole = [Path(os.path.normpath(path.absolute())) for path in paths]
    top = os.path.commonpath([path.parent for path in whole])
    return [path.relative_to(top).as_posix() for path in whole]
