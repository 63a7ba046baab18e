"""csv with one header row of columns such as ``nose_x``, which SLEAP's analysis csv also is."""

from pathlib import Path

from poseprior.io.columns import Heading, find_columns, flat_headings
from poseprior.io.patching.csv_text import Header, Rows, Table

_INDEX_TITLES = ("", "index", "unnamed: 0")


def header_rows(rows: Rows) -> int:
    """Return 1 if the last of ``rows`` has both coordinates of some keypoint."""
    found = {(name, axis.lower()) for _, name, axis in flat_headings(rows[-1])}
    return int(any(axis == "x" and (name, "y") in found for name, axis in found))


def headings(header: Header) -> list[Heading]:
    """Return each column's keypoint and coordinate."""
    return flat_headings(header.rows[0])


def document(path: Path, header: Header) -> Table:
    """Understand the file."""
    index = [0] if header.rows[0][0].lower() in _INDEX_TITLES else []
    return Table(path, header, find_columns(headings(header)), index)
