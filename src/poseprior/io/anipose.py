"""Anipose's calibration, which sleap-anipose and EKS share, and its table of 3D points."""

import tomllib
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy.spatial.transform import Rotation

from poseprior.cameras import Camera, Track3d
from poseprior.errors import PosepriorError, cannot
from poseprior.files import written_whole

_SHAPES = {"matrix": (3, 3), "rotation": (3,), "translation": (3,)}


def read_calibration(path: Path) -> list[Camera]:
    """Return the cameras in a ``calibration.toml``."""
    try:
        tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise cannot("read", path, error) from error
    except ValueError as error:
        raise PosepriorError(f"{path}: expected Anipose's calibration.toml: {error}") from error
    cameras = []
    for key, table in tables.items():
        if key.startswith("cam_"):
            try:
                cameras.append(_camera(table))
            except (KeyError, TypeError, ValueError) as error:
                fault = f"it has no {error}" if isinstance(error, KeyError) else error
                raise PosepriorError(f"{path}: [{key}] is not a camera: {fault}") from error
    if not cameras:
        raise PosepriorError(
            f"{path}: expected Anipose's calibration, with tables such as [cam_0], found none"
        )
    return cameras


def _camera(table: dict[str, Any]) -> Camera:
    matrix, rotation, translation = (
        np.array(table[key], float).reshape(shape) for key, shape in _SHAPES.items()
    )
    given, fisheye = np.array(table["distortions"], float).ravel(), bool(table.get("fisheye"))
    if given[(most := 4 if fisheye else 8) :].any():
        raise ValueError(f"expected at most {most} distortions, found {len(given)}")
    focal, distortions = np.diag(matrix)[:2], np.r_[given, np.zeros(8)][:8]
    if not (np.isfinite([*matrix.flat, *rotation, *translation, *given]).all() and focal.all()):
        raise ValueError("expected finite numbers, and a focal length")
    placement = np.c_[Rotation.from_rotvec(rotation).as_matrix(), translation]
    width, height = map(float, table.get("size") or (np.inf, np.inf))
    name = str(table["name"])
    return Camera(name, placement, focal, matrix[:2, 2], distortions, fisheye, (width, height))


def write_xyz(track: Track3d, target: Path) -> None:
    """Write the table. Its ``M`` and ``center`` say that the coordinates are the calibration's."""
    values = dict(zip("xyz", np.moveaxis(track.xyz, -1, 0), strict=True))
    values |= {"error": track.errors, "ncams": track.cameras, "score": track.scores}
    columns: dict[str, Any] = {
        f"{name}_{kind}": each[:, point]
        for point, name in enumerate(track.names)
        for kind, each in values.items()
    }
    ones = np.ones(len(track.frames))
    columns |= {f"M_{row}{column}": ones * (row == column) for row, column in np.ndindex(3, 3)}
    columns |= {f"center_{axis}": 0 * ones for axis in range(3)} | {"fnum": track.frames}
    with written_whole(target) as draft:
        pl.DataFrame(columns, nan_to_null=True).write_csv(draft)
