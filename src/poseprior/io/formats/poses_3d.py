"""3D poses, from which a prior can be fitted: npz, and Anipose's or DeepLabCut's 3D tables."""

import zipfile
import zlib
from pathlib import Path

import numpy as np

from poseprior.arrays import FloatArray
from poseprior.io.columns import Table
from poseprior.io.document import MAX_POINTS, FormatError, NotPosesError, check_size
from poseprior.io.formats import container, open_document

Poses3D = tuple[FloatArray, tuple[str, ...] | None]
"""(poses, points, 3) with NaN where missing, and the points' names if they have any."""

_MAX_INFLATION = 200
_SMALL_BYTES = 1 << 26


def read(path: Path) -> Poses3D | None:
    """Return the 3D poses in the file, or None if it holds something else."""
    if not path.is_file():
        return None
    if path.suffix.lower() == ".npz":
        return _read_npz(path)
    try:
        tabular = container(path) in ("csv", "hdf5") and path.suffix.lower() not in (".slp", ".nwb")
        table = open_document(path, spatial=True) if tabular else None
    except NotPosesError:
        return None
    if not isinstance(table, Table):
        return None
    columns = table.columns
    return np.concatenate([columns.gather(cells) for cells, _ in table.blocks()]), columns.names


def _read_npz(path: Path) -> Poses3D:
    try:
        with zipfile.ZipFile(path) as archive:
            declared = sum(member.file_size for member in archive.infolist())
            if declared > min(24 * MAX_POINTS, _SMALL_BYTES + _MAX_INFLATION * path.stat().st_size):
                raise FormatError(f"expected 3D poses, found {declared:,} bytes of filler")
        with np.load(path, allow_pickle=False) as arrays:
            if not {"xyz", "names"} <= set(arrays):
                found = ", ".join(list(arrays)[:8]) or "nothing"
                raise FormatError(f"expected the arrays xyz and names, found {found}")
            xyz, names = arrays["xyz"].astype(np.float64), arrays["names"].astype(np.str_)
    except (zipfile.BadZipFile, zlib.error, ValueError, TypeError, EOFError, RuntimeError) as error:
        raise FormatError(
            f"expected an npz file of plain arrays ({error}): save it with "
            "numpy.savez(file, xyz=numbers, names=list_of_strings)"
        ) from error
    if names.ndim != 1 or xyz.shape[1:] != (len(names), 3):
        raise FormatError(
            f"expected xyz of shape (poses, {names.size} names, 3), found {xyz.shape}"
        )
    check_size(len(xyz), len(names))
    return xyz, tuple(names.tolist())
