"""3D poses, from which a prior can be fitted: npz, and Anipose's or DeepLabCut's 3D tables."""

import zipfile
import zlib
from pathlib import Path

import numpy as np

from poseprior.arrays import FloatArray
from poseprior.io.columns import find_columns
from poseprior.io.document import MAX_POINTS, FormatError, NotPosesError, check_size
from poseprior.io.formats import container, csv_header

Poses3d = tuple[FloatArray, tuple[str, ...]]
"""(poses, points, 3) with NaN where missing, and the points' names."""

_MAX_INFLATION = 200
_SMALL_BYTES = 1 << 26


def read(path: Path) -> Poses3d | None:
    """Return the 3D poses in the file, or None if it holds something else."""
    if not path.is_file():
        return None
    try:
        if path.suffix.lower() == ".npz":
            return _read_npz(path)
        if container(path) == "csv":
            return _read_csv(path)
        return _read_h5(path) if container(path) == "hdf5" else None
    except NotPosesError:
        return None


def _read_npz(path: Path) -> Poses3d:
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


def _read_csv(path: Path) -> Poses3d:
    from poseprior.io.formats import dlc_csv, flat_csv
    from poseprior.io.patching import csv_text

    header = csv_header(path)
    headings = (dlc_csv if len(header.rows) > 1 else flat_csv).headings(header)
    columns = find_columns(headings, spatial=True)
    blocks = csv_text.Table(path, header, columns, []).blocks()
    return np.concatenate([columns.gather(cells) for cells, _ in blocks]), columns.names


def _read_h5(path: Path) -> Poses3d:
    from poseprior.io.formats import dlc_h5
    from poseprior.io.patching import hdf5

    with hdf5.opened(path) as file:
        table = dlc_h5.DlcH5(path, file, spatial=True)
    columns = table.columns
    return np.concatenate([columns.gather(cells) for _, cells, _ in table.blocks()]), columns.names
