"""Joined views beside aniposelib's optimised triangulation and EKS's multi-camera smoother.

The peers are not dependencies. Give them an environment of their own:

    python -m venv peers
    peers/bin/pip install aniposelib ensemble-kalman-smoother
    python benchmarks/views.py --peers peers/bin/python

Three pinhole cameras film a captured dog, and an imitated detector adds its faults. Each tool runs
as a whole process, from DeepLabCut csv. aniposelib is told which bones there are.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from common import data_folder, print_table, write_views
from scipy.ndimage import gaussian_filter1d

from poseprior import io, schemes
from poseprior.arrays import FloatArray
from poseprior.poses import body_size

JOINTS = ("shoulder", "elbow", "front_paw", "hip", "knee", "back_paw")
NAMES = ("nose", "neck", "tail_base", *(f"{s}_{j}" for s in ("left", "right") for j in JOINTS))


def film(folder: Path, frames: int) -> FloatArray:
    """Write the calibration and each camera's file, and return the truth in body sizes."""
    data = np.load(data_folder() / "mocap" / "dog_mann.npz")
    xyz = data["xyz"][data["clip"] == np.bincount(data["clip"]).argmax()][:frames].astype(float)
    xyz = xyz[:, [list(data["names"]).index(name) for name in NAMES]]
    xyz -= gaussian_filter1d(xyz.mean(axis=1, keepdims=True), 30, axis=0)
    xyz /= np.median(body_size(xyz))
    [body] = schemes.resolve(NAMES, len(NAMES)).bodies
    on_legs = [
        list(side[n : n + 2]) for leg in body.legs for side in (leg.left, leg.right) for n in (0, 1)
    ]
    (folder / "bones.json").write_text(json.dumps(on_legs))
    write_views(xyz, body, folder)
    return xyz


def rows(folder: Path, truth: FloatArray, peers: str | None) -> Iterator[list[object]]:
    """Yield each tool's errors, in per cent of body size, and its processor seconds."""
    ours = [sys.executable, "-m", "poseprior", "refine", *sorted(folder.glob("cam*.csv"))]
    ours += ["--views", "--calibration", folder / "calibration.toml", "--xyz", folder / "xyz.csv"]
    script = Path(__file__).with_name("views_peers.py")
    lines = {"poseprior": ours} | {
        p: [peers, script, p, folder] for p in ("anipose", "eks") if peers
    }
    for tool, line in lines.items():
        before = sum(os.times()[2:4])
        done = subprocess.run(line, capture_output=True, text=True, check=False)
        if done.returncode:
            sys.exit(f"{tool} failed:\n{done.stderr[-2000:]}")
        seconds = sum(os.times()[2:4]) - before
        xyz = io.read_3d(folder / "xyz.csv")[0] if line is ours else np.load(folder / f"{tool}.npy")
        errors = 100 * np.nan_to_num(np.linalg.norm(xyz - truth, axis=-1), nan=1)
        yield [tool, errors.mean(), np.median(errors), 100 * (errors > 5).mean(), seconds]


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--peers", help="The Python of the peers' environment.")
    parser.add_argument("--frames", type=int, default=900)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        truth = film(Path(scratch), arguments.frames)
        header = ["Tool", "Mean error", "Median", "% beyond 5", "Processor seconds"]
        print_table(header, rows(Path(scratch), truth, arguments.peers), digits=2)


if __name__ == "__main__":
    main()
