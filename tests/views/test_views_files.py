import numpy as np
import pandas as pd
import pytest
from filmed import CAMERAS, FRAMES, dog_3d, filmed, write_calibration
from tracks import NAMES, PAW

import poseprior
from poseprior import PosepriorError


@pytest.fixture
def files(tmp_path):
    write_calibration(tmp_path / "calibration.toml")
    views = filmed(dog_3d())
    return [poseprior.save(views[name], tmp_path / f"dog-{name}.csv") for name in ("cam3", "cam1")]


def test_the_command_writes_each_view_and_a_track_that_movement_loads(files, tmp_path, command):
    load_poses = pytest.importorskip("movement.io.load_poses")
    options = "--views", "--calibration", "calibration.toml", "--xyz", "dog.csv"
    done = command("refine", *files, *options, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    for path, name in zip(files, ("cam3", "cam1"), strict=True):
        assert (
            poseprior.load_refinement(tmp_path / "refined" / path.name).settings["camera"] == name
        )
    track = load_poses.from_anipose_file(tmp_path / "dog.csv").squeeze()
    [keypoints] = set(track.confidence.dims) - {"time"}
    xyz = track.position.sel({keypoints: list(NAMES)}).transpose("time", keypoints, "space")
    assert np.linalg.norm(xyz - dog_3d(), axis=-1).mean() < 0.012
    assert track.confidence.min() > 0.6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"calibration": "exchanged.toml"}, "does not fit"),
        ({"calibration": None}, "needs .*calibration"),
        ({"views": None}, "needs .*views"),
        ({"xyz": "dog-cam1.csv"}, "is an input"),
        ({"xyz": "refined/dog-cam1.csv"}, "another name"),
        ({"xyz": "mine.csv"}, "did not write it"),
        ({"method": "admm"}, "default method"),
    ],
)
def test_a_refusal_writes_nothing(files, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    text = write_calibration(tmp_path / "exchanged.toml", CAMERAS).read_text()
    (tmp_path / "exchanged.toml").write_text(text.replace('"cam1"', '"x"').replace("cam2", "cam1"))
    (tmp_path / "mine.csv").write_text("mine")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*")}
    usual = {"views": True, "calibration": "calibration.toml", "xyz": "dog.csv"}
    with pytest.raises(PosepriorError, match=message):
        poseprior.refine_files(files, **usual | options)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*")} == before


@pytest.mark.parametrize("name", ["anipose.csv", "dlc.csv", "dlc.h5"])
def test_a_3d_track_comes_back_whole(tmp_path, name):
    truth = dog_3d() * 0.3 + [0.1, -2, 5]  # in metres
    xyz = truth + np.random.default_rng(0).normal(0, 0.002, truth.shape)
    xyz[40, PAW, 2] += 0.15
    xyz[70:73, PAW] = np.nan
    levels, path = ["scorer", "bodyparts", "coords"], tmp_path / name
    columns = pd.MultiIndex.from_product([["DLC_3D"], NAMES, list("xyz")], names=levels)
    table = pd.DataFrame(xyz.reshape(FRAMES, -1), columns=columns)
    if name == "anipose.csv":
        table.columns = [f"{point}_{axis}" for _, point, axis in columns]
        others = {f"{point}_{kind}": 2 for point in NAMES for kind in ("error", "ncams", "score")}
        table = pd.concat([table, pd.DataFrame(others | {"fnum": range(FRAMES)})], axis=1)
        table.to_csv(path, index=False)
    else:
        table.to_csv(path) if name == "dlc.csv" else table.to_hdf(path, key="df", format="table")

    batch = poseprior.refine_files(path)
    assert not batch.failed
    layout = {"header": [0, 1, 2], "index_col": 0} if name == "dlc.csv" else {}
    back = (pd.read_hdf if name == "dlc.h5" else pd.read_csv)(batch.outputs[path], **layout)
    assert back.columns.equals(table.columns)
    np.testing.assert_array_equal(back.iloc[:, xyz[0].size :], table.iloc[:, xyz[0].size :])
    refined = back.to_numpy()[:, : xyz[0].size].reshape(xyz.shape)
    errors, before = (np.linalg.norm(each - truth, axis=-1) for each in (refined, xyz))
    np.testing.assert_array_equal(np.isnan(refined), np.isnan(xyz))
    assert errors[40, PAW] < 0.015
    assert np.nanmedian(errors) < 0.85 * np.nanmedian(before)


def test_3d_animals_stay_in_their_columns(tmp_path):
    pair = np.stack([dog_3d(), dog_3d(gait="trot") + np.array([0, 0, 3])], axis=1)
    pair[60:] = pair[60:, ::-1].copy()
    levels = ["scorer", "individuals", "bodyparts", "coords"]
    columns = pd.MultiIndex.from_product([["DLC"], ["a", "b"], NAMES, list("xyz")], names=levels)
    pd.DataFrame(pair.reshape(FRAMES, -1), columns=columns).to_csv(tmp_path / "pair.csv")
    [output] = poseprior.refine_files(tmp_path / "pair.csv").outputs.values()
    back = pd.read_csv(output, header=[0, 1, 2, 3], index_col=0).to_numpy().reshape(pair.shape)
    assert np.abs(back - pair).max() < 0.05
