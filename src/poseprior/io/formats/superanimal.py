"""DeepLabCut's SuperAnimal json: for each frame or image, ``bodyparts`` of every detection."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from poseprior.io.document import Document, FormatError, RefinedRows, check_size, points
from poseprior.io.indexing import image_paths, with_tracks
from poseprior.io.patching.json_text import JsonText, boxes
from poseprior.poses import Poses

_SCHEMES = {39: "superanimal-quadruped"}  # no other SuperAnimal model has as many points


def _entries(root: Any) -> dict[Any, dict[str, Any]]:
    """Return the entries by frame number or image name."""
    items = root.items() if isinstance(root, dict) else enumerate(root)
    return {key: each for key, each in items if isinstance(each, dict) and "bodyparts" in each}


def matches(text: JsonText) -> bool:
    """Say whether a JSON file is in this format."""
    entries = _entries(text.root).values() if isinstance(text.root, dict | list) else ()
    return any(text.is_array(entry["bodyparts"]) for entry in entries)


class SuperAnimal(Document):
    """A row for each detection, and one for a frame that holds only padding.

    Detections are ranked by score, so a place in the list is no identity.
    """

    def __init__(self, text: JsonText) -> None:
        self._text = text
        entries = _entries(text.root)
        references = text.references(list(entries.values()), "bodyparts")
        sizes = [text.size(reference) for reference in references]
        self._entries = [item for item, size in zip(entries.items(), sizes, strict=True) if size]
        by_size: defaultdict[int, list[int]] = defaultdict(list)
        for place, size in enumerate(filter(None, sizes)):
            by_size[size].append(place)
        if not by_size:
            raise FormatError("expected detections, found none in any frame")

        self._groups = []
        for places in by_size.values():
            group = [self._entries[place][1]["bodyparts"] for place in places]
            self._groups.append((group, text.numbers(group, "bodyparts")))
        shapes = {values.shape[2:] for _, values in self._groups}
        shape = shapes.pop()
        if shapes or len(shape) != 2 or shape[1] < 3:
            raise FormatError("expected bodyparts of x, y and a score for the same keypoints")
        self._values = np.concatenate([values.reshape(-1, *shape) for _, values in self._groups])
        check_size(len(self._values), shape[0])

        counts = [values.shape[1] for _, values in self._groups]
        pairs = list(zip(by_size.values(), counts, strict=True))
        self._places = np.concatenate([np.repeat(places, count) for places, count in pairs])
        self._ranks = np.concatenate([np.tile(np.arange(n), len(places)) for places, n in pairs])
        seen = points(self._values, scored=True).present.any(axis=1)
        empty = np.bincount(self._places, seen) == 0
        rows = np.flatnonzero(seen | (empty[self._places] & (self._ranks == 0)))
        self._rows = rows[np.argsort(self._places[rows], kind="stable")]

    def read(self) -> Iterator[Poses]:
        found = [self._entries[place] for place in self._places[self._rows].tolist()]
        ranks = self._ranks[self._rows].tolist()
        corners = boxes([_box(entry, rank) for (_, entry), rank in zip(found, ranks, strict=True)])
        if corners is not None:
            corners[corners[:, 2] <= 0] = np.nan
        poses = points(self._values[self._rows], scored=True)
        poses = replace(poses, boxes=corners, scheme=_SCHEMES.get(poses.xy.shape[1]))
        keys = [key for key, _ in found]
        if isinstance(self._text.root, dict):
            yield replace(poses, images=image_paths([keys]))
        else:
            blank = [""] * len(poses)
            yield with_tracks(replace(poses, frames=np.array(keys)), blank, blank)

    def write(self, refined: RefinedRows, target: Path) -> None:
        new, old = self._values.copy(), self._values[self._rows]
        new[self._rows] = refined.patched(old, points(old, scored=True), gone=-1)
        ends = np.cumsum([values.size for _, values in self._groups])
        for (group, values), part in zip(self._groups, np.split(new.ravel(), ends), strict=False):
            self._text.patch(group, values, part)
        self._text.write(target)


def _box(entry: dict[str, Any], rank: int) -> Any:
    listed = entry.get("bboxes")
    return listed[rank] if isinstance(listed, list) and rank < len(listed) else None
