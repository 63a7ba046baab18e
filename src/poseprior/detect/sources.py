"""Which image files to read, the id of each, and where in them to look for animals."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from PIL import Image

from poseprior import io
from poseprior.arrays import FloatArray
from poseprior.detect.crops import Framing
from poseprior.errors import PosepriorError, concerning
from poseprior.io import faults_of
from poseprior.io.images import ImageFolder
from poseprior.io.patching.json_text import JsonText
from poseprior.io.patching.json_text import boxes as box_array
from poseprior.refine.observations.candidates import check_one_video
from poseprior.wording import option

ImageId = int | str

_LONGEST_NUMBER = 18  # digits that fit 64 bits

_NUMBER = re.compile(r"(0|[1-9]\d{0,17})(?:\.0)?")


@dataclass(frozen=True)
class ListedImage:
    """An image that is listed under ``name``, and its file if ``folder`` has it."""

    name: str
    folder: Path
    file: Path | None

    def path(self) -> Path:
        """Return the file, or raise if it is not there."""
        if self.file is None:
            raise PosepriorError(f"{self.name}: expected one such image under {self.folder}")
        return self.file


def labelled_files(
    labels: Path | None, folder: ImageFolder, ids: Sequence[ImageId]
) -> dict[ImageId, ListedImage]:
    """Find the images with these ids in a labels file: by its list of file names, or by id."""
    listed = {str(key): name for key, name in (io.image_names(labels) if labels else {}).items()}
    names = {key: listed.get(str(key), str(key)) for key in ids}
    found = {name: folder.find(name) for name in names.values()}
    # Every video's frames have the same names, and a missing one must not borrow its namesake.
    claims = Counter(found.values())
    for name, file in found.items():
        if file and claims[file] > 1 and PureWindowsPath(name).parent.name != file.parent.name:
            found[name] = None
    return {key: ListedImage(name, folder.folder, found[name]) for key, name in names.items()}


def numbered_files(files: Sequence[Path]) -> tuple[dict[ImageId, ListedImage], bool]:
    """Give each file the number that is its name or, unless all have their own, its position.

    The flag says whether names were used.
    """
    stems = [file.stem for file in files]
    numbers = [int(stem) for stem in stems if stem.isdecimal() and len(stem) <= _LONGEST_NUMBER]
    named = len(set(numbers)) == len(files)
    pairs = zip(numbers if named else range(len(files)), files, strict=True)
    return {key: ListedImage(file.name, file.parent, file) for key, file in sorted(pairs)}, named


@dataclass(frozen=True, eq=False)
class Region:
    """Where one animal is: a box, or else points to draw one around.

    Attributes:
        box: Left, top, width and height.
        xy: (keypoints, 2) pixels.
        track: The animal's identity, if it has one.
    """

    box: FloatArray | None = None
    xy: FloatArray | None = None
    track: str | None = None

    def box_in(self, picture: Image.Image, framing: Framing) -> FloatArray:
        return np.asarray(self.box) if self.xy is None else framing.boxes(self.xy, picture)


Regions = dict[ImageId, list[Region]]


def read_regions(path: Path) -> Regions:
    """Return the animals of each image id or frame number, from COCO boxes or any poses file."""
    regions = _coco_boxes(path) if path.suffix.lower() == ".json" else {}
    regions = regions or _poses(path)
    if not regions:
        raise PosepriorError(f"{path}: expected boxes or poses, found none")
    return regions


def _coco_boxes(path: Path) -> Regions:
    """Read annotations or an object detector's results. Unlike poses, these need no keypoints."""
    with faults_of(path):
        root = JsonText(path).root
    listed = root.get("annotations") if isinstance(root, dict) else root
    entries: list[dict[str, Any]] = [
        entry
        for entry in (listed if isinstance(listed, list) else [])
        if isinstance(entry, dict) and entry.get("bbox") and not entry.get("iscrowd")
    ]
    regions = defaultdict(list)
    for entry in entries:
        key, box, track = entry.get("image_id"), box_array([entry["bbox"]]), entry.get("track_id")
        # Results may spell 7 as "7" or 7.0; annotations must keep the ids of their own images.
        if listed is root and (number := _NUMBER.fullmatch(str(key))):
            key = int(number[1])
        if not isinstance(key, int | str) or box is None or not np.isfinite(box).all():
            raise PosepriorError(
                f"{path}: expected an image_id with a bbox of left, top, width and height, "
                f"found {key!r} with {entry['bbox']!r:.60}"
            )
        if (box[0, 2:] > 0).all():
            regions[key].append(Region(box[0], track=None if track is None else str(track)))
    return dict(regions)


def _poses(path: Path) -> Regions:
    poses = io.load(path)
    shown = np.flatnonzero(poses.present.any(axis=1))
    with concerning(path):
        check_one_video(poses.take(shown), option("boxes"))
    keys = poses.frames if poses.images is None else poses.images
    keys = np.arange(len(poses)) if keys is None else keys
    names = dict(enumerate(poses.track_names))
    regions = defaultdict(list)
    for row in shown:
        number = -1 if poses.tracks is None else int(poses.tracks[row])
        track = None if number < 0 else names.get(number, str(number))
        regions[keys[row].item()].append(Region(xy=poses.xy[row], track=track))
    return dict(regions)
