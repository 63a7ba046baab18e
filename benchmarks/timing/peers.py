"""What people use today for the same work. Their times leave out their imports."""

import io
import json
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import pandas as pd
import pynwb
import sleap_io
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from scipy.ndimage import median_filter

from timing.writers import write_h5


def median_filtered(source: Path, target: Path) -> None:
    """Filter DeepLabCut csv or h5 over five frames with pandas and SciPy."""
    h5 = source.suffix == ".h5"
    frame = pd.read_hdf(source) if h5 else read_dlc_csv(source)
    smooth = pd.DataFrame(median_filter(frame.to_numpy(), (5, 1)), frame.index, frame.columns)
    (write_h5 if h5 else pd.DataFrame.to_csv)(smooth, target)


def coco_scored(predictions: Path, labels: Path, keypoints: int) -> None:
    """Match and score COCO results with pycocotools."""
    with redirect_stdout(io.StringIO()):
        truth = COCO(str(labels))
        scorer = COCOeval(truth, truth.loadRes(str(predictions)), "keypoints")
        scorer.params.kpt_oks_sigmas = np.full(keypoints, 0.05)
        scorer.evaluate()
        scorer.accumulate()


def read_dlc_csv(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, header=[0, 1, 2], index_col=0)


def read_json(path: Path) -> object:
    return json.loads(path.read_text())


def read_slp(path: Path) -> sleap_io.Labels:
    return sleap_io.load_slp(str(path), open_videos=False)


def read_nwb(path: Path) -> list[np.ndarray]:
    with pynwb.NWBHDF5IO(path) as stream:
        series = stream.read().processing["behavior"]["camera"].pose_estimation_series
        return [np.c_[each.data[:], each.confidence[:]] for each in series.values()]


def read_yolo(folder: Path) -> dict[str, np.ndarray]:
    return {path.name: np.loadtxt(path, ndmin=2) for path in folder.iterdir()}


def write_yolo(files: dict[str, np.ndarray], folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for name, rows in files.items():
        np.savetxt(folder / name, rows, "%g")
