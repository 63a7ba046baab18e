"""What the benchmarks share: the data folder, Markdown tables and timing."""

import os
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from poseprior import io
from poseprior.evaluate.corruptions import FaultyDetector
from poseprior.io.anipose import read_calibration
from poseprior.poses import Poses
from poseprior.schemes import Body

CAMERA = """[cam_{number}]
name = "cam{number}"
size = [1920, 1080]
matrix = [[1500.0, 0.0, 960.0], [0.0, 1500.0, 540.0], [0.0, 0.0, 1.0]]
distortions = [-0.1, 0.0, 0.0, 0.0, 0.0]
rotation = {rotation}
translation = [0.0, 0.0, 5.0]
"""


def data_folder() -> Path:
    """Return the folder of real data, or stop with advice."""
    folder = Path(os.environ.get("POSEPRIOR_DATA", ""))
    if not folder.name or not folder.is_dir():
        sys.exit("This benchmark needs real data: set POSEPRIOR_DATA to its folder.")
    return folder.resolve()


def print_table(
    header: Sequence[object], rows: Iterable[Sequence[object]], digits: int = 1
) -> None:
    """Print a Markdown table, each row as soon as it is known. Floats get ``digits`` decimals."""
    print()
    for row in (header, ["---"] * len(header)):
        _print_row(row, digits)
    for row in rows:
        _print_row(row, digits)
    print()


def _print_row(row: Sequence[object], digits: int) -> None:
    cells = [f"{cell:,.{digits}f}" if isinstance(cell, float) else str(cell) for cell in row]
    print("|", " | ".join(cells), "|", flush=True)


def best_time(work: Callable[[], object], repeats: int = 3, warm_up: bool = True) -> float:
    """Return the seconds that the fastest of some calls took, after one that compiles kernels."""
    if warm_up:
        work()
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return min(seconds)


def atrw_labels(split: str, least: int = 1) -> Poses:
    """Return ATRW's poses with ``least`` labelled points or more, from "train", "val" and so on."""
    labels = io.load(data_folder() / "atrw" / f"{split}.json")
    return labels.take(labels.present.sum(axis=1) >= least)


def atrw_detections() -> dict[str, Poses]:
    """Return real detectors' output on ATRW's validation images, by name."""
    paths = sorted((data_folder() / "atrw" / "detections").glob("*.json"))
    return {path.stem: io.load(path) for path in paths}


def write_views(xyz: np.ndarray, body: Body, folder: Path) -> list[Path]:
    """Film a motion of about unit size with three cameras and a faulty detector.

    Returns each camera's file, beside which is ``calibration.toml``.
    """
    turns = Rotation.from_euler("zx", [[0, 100], [80, 115], [200, 125]], degrees=True).as_rotvec()
    tables = [CAMERA.format(number=n, rotation=turn.tolist()) for n, turn in enumerate(turns)]
    (folder / "calibration.toml").write_text("".join(tables))
    paths = []
    for seed, camera in enumerate(read_calibration(folder / "calibration.toml")):
        seen = FaultyDetector().watch(camera.project(xyz), body.legs, seed)
        paths.append(folder / f"{camera.name}.csv")
        io.create(Poses(seen.xy, seen.scores, body.names, np.arange(len(xyz))), paths[-1])
    return paths
