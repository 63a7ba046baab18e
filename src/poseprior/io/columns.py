"""Tables with a row for each frame or image, and columns for each animal's keypoints."""

import re
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from poseprior.arrays import FloatArray, IntArray
from poseprior.io.document import (
    Document,
    FormatError,
    NotPosesError,
    RefinedRows,
    check_size,
    points,
    three_dimensional,
)
from poseprior.io.indexing import Column, RowIndex, number_keys
from poseprior.poses import Poses

AXES = {"x": 0, "y": 1, "likelihood": 2, "score": 2, "confidence": 2, "conf": 2}
"""What a column's coordinate may be called, and which of a point's values it is."""

_FLAT = re.compile(rf"(.{{0,200}}?\S)[ ._-]{{1,3}}(z|{'|'.join(AXES)})", re.IGNORECASE)
_NOT_POINTS = ("bbox", "box")
_NO_ANIMAL = "single"  # DeepLabCut's individual for unique bodyparts
_AXES_3D = {"x": 0, "y": 1, "z": 2}
_OTHER_LAYOUTS = {
    r"#[wp]?centroid\b|^poseX\d+$|^midline_length\b": "expected columns such as nose_x and "
    "nose_y, found a TRex export, which is not read: refine the pose model's own predictions",
    r"^inst0\.track$": "expected a row for each animal, found sleap-io's frames layout: "
    "export it as instances or sleap",
}

Heading = tuple[str, str, str]
"""A column's individual (empty where there is only one), keypoint and coordinate."""


@dataclass(frozen=True)
class Columns:
    """Where a table keeps its points.

    Attributes:
        names: The keypoints.
        animals: The individuals; empty where the table does not name any.
        used: The positions of the columns that hold points.
        slots: For each of ``used``, its place in a flattened (animals, keypoints, depth).
        depth: 3 with scores (or z), otherwise 2.
    """

    names: tuple[str, ...]
    animals: tuple[str, ...]
    used: list[int]
    slots: IntArray
    depth: int

    def gather(self, cells: FloatArray) -> FloatArray:
        """Turn ``cells`` (table rows, used) into (poses, keypoints, depth)."""
        width = max(len(self.animals), 1) * len(self.names) * self.depth
        if not np.array_equal(self.slots, np.arange(width)):
            spread = np.full((len(cells), width), np.nan)
            spread[:, self.slots] = cells
            cells = spread
        return cells.reshape(-1, len(self.names), self.depth)

    def poses(self, cells: FloatArray) -> Poses:
        """Return the poses in ``cells``, animal by animal within each table row."""
        poses = points(self.gather(cells), scored=self.depth == 3)
        # A pose can only move to an individual that has columns for the same keypoints.
        has = np.isfinite(self.gather(np.zeros((1, len(self.used))))[..., 0])
        pools = np.tile((has[:, None] == has).all(axis=-1).argmax(axis=1), len(cells))
        return replace(poses, names=self.names, pools=pools, slots=bool(self.animals))

    def patched(self, cells: FloatArray, refined: RefinedRows) -> FloatArray:
        """Return ``cells`` updated with the next rows of ``refined``."""
        values = refined.patched(self.gather(cells), self.poses(cells))
        width = max(len(self.animals), 1) * len(self.names) * self.depth
        return np.take(values.reshape(len(cells), width), self.slots, axis=1)

    def other_titles(self, labels: Sequence[Sequence[str]]) -> dict[int, str]:
        """Return the titles of the other columns, by position, from every column's labels."""
        used = set(self.used)
        words = {at: list(filter(None, label)) for at, label in enumerate(labels) if at not in used}
        return {at: "".join(title) for at, title in words.items() if len(title) < 2}


class Table(Document):
    """A file with its points in ``columns``. ``titles`` are as for ``RowIndex``."""

    def __init__(self, columns: Columns, titles: Mapping[int, str]) -> None:
        self.columns, self._row_index = columns, RowIndex(columns.animals, titles)
        self.streams, self.id_column = self._row_index.streams, self._row_index.id_column

    @abstractmethod
    def blocks(self) -> Iterator[tuple[FloatArray, Column]]:
        """Yield each block of rows: its cells of points as an array, and its other columns."""

    def read(self) -> Iterator[Poses]:
        blocks = (
            (self.columns.poses(cells), other) for cells, other in self.blocks() if len(cells)
        )
        return self._row_index.labelled(blocks)


def flat_headings(titles: Sequence[str]) -> list[Heading]:
    """Split titles such as ``nose_x``. A lone one, such as ``box_score``, is no keypoint's."""
    for pattern, refusal in _OTHER_LAYOUTS.items():
        if any(map(re.compile(pattern).search, set(titles))):
            raise FormatError(refusal)
    matches = [_FLAT.fullmatch(title) for title in titles]
    counts = Counter(match[1] for match in matches if match and match[1].lower() not in _NOT_POINTS)
    return [("", m[1], m[2]) if m and counts[m[1]] > 1 else ("", "", "") for m in matches]


def labelled_headings(labels: Sequence[tuple[str, ...]], levels: Sequence[str]) -> list[Heading]:
    """Return the headings of a data frame's columns, from their labels and the levels' names."""
    depth = min(map(len, labels), default=1)
    if depth < 2:
        return flat_headings(["".join(label) for label in labels])
    names = [level.lower() for level in levels] if len(levels) == depth else []
    name = names.index("bodyparts") if "bodyparts" in names else -2
    coordinate = names.index("coords") if "coords" in names else -1
    animal = names.index("individuals") if "individuals" in names else -3 if depth > 3 else None
    return [("" if animal is None else of[animal], of[name], of[coordinate]) for of in labels]


def find_columns(headings: Sequence[Heading], *, spatial: bool = False) -> Columns:
    """Find the points among a table's columns; with ``spatial``, x, y and z instead."""
    axes = _AXES_3D if spatial else AXES
    found: dict[tuple[str, str], dict[int, int]] = {}
    for position, (animal, name, coordinate) in enumerate(headings):
        coordinate = coordinate.lower()
        if coordinate == "z" and not spatial and {0, 1} <= set(found.get((animal, name), ())):
            raise three_dimensional(f"{name!r} has a z column")
        if coordinate in axes:
            point = found.setdefault((animal, name), {})
            if point.setdefault(axes[coordinate], position) != position:
                raise FormatError(
                    f"expected one {coordinate} column for {name!r}, found several: "
                    "keep one of them, or give each its own name"
                )
    needed = {0, 1, 2} if spatial else {0, 1}
    kept = {key: point for key, point in found.items() if needed <= set(point)}
    if not kept:
        raise NotPosesError("expected x and y columns for each keypoint, found none")
    for (_, name), point in found.items():
        if (0 in point) != (1 in point):
            raise FormatError(f"expected x and y columns for {name!r}, found only one of them")
    if any(animal != _NO_ANIMAL for animal, _ in kept):
        kept = {key: point for key, point in kept.items() if key[0] != _NO_ANIMAL}

    animals = number_keys(animal for animal, _ in kept)
    names = number_keys(name for _, name in kept)
    check_size(len(animals), len(names))
    unscored = [name for (_, name), point in kept.items() if 2 not in point]
    if 0 < len(unscored) < len(kept):
        raise FormatError(
            f"expected a score column for every keypoint or for none, found none for "
            f"{unscored[0]!r}: restore that column"
        )
    depth = 2 if unscored else 3
    slots = {
        position: (animals[animal] * len(names) + names[name]) * depth + axis
        for (animal, name), point in kept.items()
        for axis, position in point.items()
    }
    used = sorted(slots)
    named = () if list(animals) == [""] else tuple(animals)
    return Columns(tuple(names), named, used, np.array([slots[at] for at in used]), depth)
