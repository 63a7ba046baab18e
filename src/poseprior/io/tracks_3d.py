"""Anipose's and DeepLabCut's tables of 3D tracks. Their z travels as the poses' scores."""

from pathlib import Path

from poseprior.files import written_whole
from poseprior.io import faults_of
from poseprior.io.columns import Table
from poseprior.io.document import FormatError, RefinedRows
from poseprior.io.formats import open_document
from poseprior.poses import Poses
from poseprior.rowwise import joined


def load(path: Path) -> Poses | None:
    """Return the tracks, or None if the file is no table with x, y and z."""
    try:
        table = open_document(path, spatial=True)
    except (FormatError, OSError):
        return None
    with faults_of(path):
        return joined(list(table.read())) if isinstance(table, Table) else None


def save(poses: Poses, source: Path, target: Path) -> None:
    """Write ``source`` to ``target`` with the coordinates of ``poses``, and all else unchanged."""
    with faults_of(source), written_whole(target) as draft:
        refined = RefinedRows([poses], str(source))
        open_document(source, spatial=True).write(refined, draft)
        refined.finish()
