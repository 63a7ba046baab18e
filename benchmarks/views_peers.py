"""Run one peer's triangulation. `views.py` calls this in the peers' environment.

    python views_peers.py PEER FOLDER

FOLDER holds calibration.toml, bones.json and a DeepLabCut csv for each camera. PEER.npy gets the
track, (frames, points, 3).
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from aniposelib.cameras import CameraGroup

CUTOFF = 0.5


def anipose(cameras, points, folder):
    xy = np.where(points[..., 2:] > CUTOFF, points[..., :2], np.nan)
    bones = json.loads((folder / "bones.json").read_text())
    # Anipose's own defaults for `optim = true`.
    return cameras.triangulate_optim(
        xy, constraints=bones, scale_smooth=2, n_deriv_smooth=3, reproj_error_threshold=5
    )


def eks(cameras, points, folder):
    from eks.marker_array import MarkerArray
    from eks.multicam_smoother import ensemble_kalman_smoother_multicam

    # It takes no gaps, and no ensemble is at hand: its variance then comes from the scores.
    filled = [pd.DataFrame(view.reshape(len(view), -1)) for view in points[..., :2]]
    xy = np.reshape(
        [table.interpolate(limit_direction="both") for table in filled], points[..., :2].shape
    )
    values = np.concatenate([xy, np.nan_to_num(points[..., 2:]).clip(0.01)], axis=-1)
    markers = MarkerArray(values[None], data_fields=["x", "y", "likelihood"])
    names = [str(point) for point in range(points.shape[2])]
    table = ensemble_kalman_smoother_multicam(
        markers, names, cameras.get_names(), inflate_vars=True, camgroup=cameras
    )[2]
    return np.stack([table.xs(axis, axis=1, level=-1) for axis in "xyz"], axis=-1)


if __name__ == "__main__":
    peer, folder = sys.argv[1], Path(sys.argv[2])
    group = CameraGroup.load(str(folder / "calibration.toml"))
    tables = [
        pd.read_csv(folder / f"{name}.csv", header=None, skiprows=3, index_col=0)
        for name in group.get_names()
    ]
    points = np.array([table.to_numpy(float).reshape(len(table), -1, 3) for table in tables])
    np.save(folder / f"{peer}.npy", {"anipose": anipose, "eks": eks}[peer](group, points, folder))
