"""csv with one header row of columns such as ``nose_x``, which SLEAP's analysis csv also is."""

from pathlib import Path

from poseprior.io.columns import find_columns, flat_headings
from poseprior.io.patching.csv_text import CsvTable, Header, Rows

_INDEX_TITLES = ("", "index", "unnamed: 0")


def header_rows(rows: Rows) -> int:
    """Return 1 if the last of ``rows`` has both coordinates of some keypoint."""
    found = {(name, axis.lower()) for _, name, axis in flat_headings(rows[-1])}
    return int(any(axis == "x" and (name, "y") in found for name, axis in found))


def document(path: Path, header: Header, spatial: bool) -> CsvTable:
    """Understand the file."""
    index = [0] if header.rows[0][0].lower() in _INDEX_TITLES else []
    return CsvTable(
        path, header, find_columns(flat_headings(header.rows[0]), spatial=spatial), index
    )
