"""DeepLabCut csv, which Lightning Pose also writes: header rows of scorer, bodyparts and coords."""

import csv
from pathlib import Path

import numpy as np
import polars as pl

from poseprior.arrays import IntArray
from poseprior.io.columns import AXES, Heading, find_columns
from poseprior.io.document import FormatError
from poseprior.io.patching.csv_text import CsvTable, Header, Rows
from poseprior.poses import Poses

SCORER = "poseprior"


def header_rows(rows: Rows) -> int:
    """Return how many of the last ``rows`` name individuals, bodyparts and coordinates."""
    coordinates = [cell.lower() for cell in rows[-1]]
    if len(rows) < 2 or "x" not in coordinates or "y" not in coordinates:
        return 0
    if "coords" in coordinates:
        at = coordinates.index("coords")
        titles = ["".join(row[at : at + 1]).lower() for row in rows[-3:-1]]
        if titles[-1] in ("scorer", "individuals"):
            return 0
        return 3 if titles[0] == "individuals" else 2
    # Saved without its index, a table loses the rows' titles too.
    if coordinates.count("x") > 1 and set(coordinates) <= {"", "z", *AXES}:
        return 3 if len(rows) > 3 and len(rows[-4]) == len(coordinates) else 2
    return 0


def _headings(header: Header) -> list[Heading]:
    """Return each column's individual, keypoint and coordinate."""
    *upper, coordinates = header.rows
    rows = [_spanned(row, coordinates) for row in upper]
    animals = rows[0] if len(rows) == 2 else [""] * header.width
    return list(zip(animals, rows[-1], coordinates, strict=True))


def _spanned(row: list[str], coordinates: list[str]) -> list[str]:
    """Repeat each name over the blanks that a spreadsheet's merged cells leave."""
    needed = max(at for at, cell in enumerate(coordinates) if cell) + 1
    if len(row) < needed:
        raise FormatError(
            f"expected {needed} cells in the header row that starts {row[0]!r}, found {len(row)}: "
            "restore that row"
        )
    names = (row + [""] * len(coordinates))[: len(coordinates)]
    for at in range(1, len(names)):
        names[at] = names[at] or names[at - 1]
    return names


def document(path: Path, header: Header, spatial: bool) -> CsvTable:
    """Understand the file. Its index is under ``coords``, and any untitled columns after that."""
    coordinates = [cell.lower() for cell in header.rows[-1]]
    titled = [at for at, cell in enumerate(coordinates) if cell]
    if "coords" in coordinates:
        start = coordinates.index("coords")
        index = range(start, next((at for at in titled if at > start), start + 1))
    else:
        index = range(titled[0])
    return CsvTable(path, header, find_columns(_headings(header), spatial=spatial), index)


def create(poses: Poses, target: Path) -> None:
    """Write ``poses`` as a new file, with an individual for each animal that shares a row."""
    count, keypoints = poses.xy.shape[:2]
    keys = poses.frames if poses.frames is not None else poses.images
    keys = np.arange(count) if keys is None else keys
    index, first, rows = np.unique(keys, return_index=True, return_inverse=True)
    if poses.frames is None:
        order = np.argsort(first)
        index, rows = index[order], np.argsort(order)[rows]
    slots, animals = _individuals(poses, rows)

    coordinates = ["x", "y"] if poses.scores is None else ["x", "y", "likelihood"]
    table = np.full((len(index), len(animals), keypoints, len(coordinates)), np.nan)
    table[rows, slots, :, :2] = poses.xy
    if poses.scores is not None:
        table[rows, slots, :, 2] = poses.scores
    names = poses.names or [f"keypoint{number}" for number in range(keypoints)]
    columns = [(SCORER, a, name, c) for a in animals for name in names for c in coordinates]
    titles = ("scorer", "individuals", "bodyparts", "coords")
    header = list(zip(titles, *columns, strict=True))
    if len(animals) == 1 and not poses.track_names:
        del header[1]
    cells = pl.from_numpy(table.reshape(len(index), len(columns)), orient="row").fill_nan(None)
    with target.open("w", encoding="utf-8", newline="") as text:
        csv.writer(text, lineterminator="\n").writerows(header)
    with target.open("ab") as file:
        cells.insert_column(0, pl.Series("index", index.tolist()))
        cells.write_csv(file, include_header=False)


def _individuals(poses: Poses, rows: IntArray) -> tuple[IntArray, list[str]]:
    """Give each pose an individual: its track, or else the next one that is free in its row."""
    slots = np.full(len(poses), -1) if poses.tracks is None else poses.tracks.copy()
    loose = np.flatnonzero(slots < 0)
    loose = loose[np.argsort(rows[loose], kind="stable")]
    rank = np.arange(len(loose)) - np.searchsorted(rows[loose], rows[loose])
    slots[loose] = slots.max(initial=-1) + 1 + rank
    used, slots = np.unique(slots, return_inverse=True)
    if len(np.unique(rows * len(used) + slots)) < len(rows):
        raise FormatError("expected one pose for each track in a frame, found several")
    known = dict(enumerate(poses.track_names))
    return slots, [known.get(slot, f"individual{slot + 1}") for slot in used.tolist() or [0]]
