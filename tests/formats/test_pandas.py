"""DeepLabCut's files and data frames, written and read back by pandas itself."""

import pickle

import h5py
import numpy as np
import pandas as pd
import pytest
from pose_files import NAMES, dlc_frame, expected, random_values, refusal, repaired, saved, stacked

from poseprior import io
from poseprior.io import memory
from poseprior.io.formats import dlc_h5

pytestmark = pytest.mark.filterwarnings("ignore:.*[Pp]ickle", "ignore:(?s).*performance may")

IMAGES = [f"img{number}.png" for number in range(6)]
INDEXES = {
    "range": None,
    "frames": [3, 4, 5, 9, 10, 11],
    "seconds": np.arange(6) / 25,
    "images": IMAGES,
    "paths": pd.MultiIndex.from_product([["labeled-data"], ["day"], IMAGES]),
}


@pytest.mark.parametrize("animals", [1, 2])
@pytest.mark.parametrize(
    ("layout", "index"),
    [(a, b) for a in ("fixed", "table") for b in INDEXES if (a, b) != ("table", "paths")],
)
def test_h5_comes_back_with_other_coordinates(tmp_path, monkeypatch, layout, index, animals):
    monkeypatch.setattr(dlc_h5, "BLOCK_CELLS", 30)
    values = random_values(animals=animals)
    dlc_frame(values, INDEXES[index]).to_hdf(tmp_path / "a.h5", key="any/key", format=layout)
    poses = io.load(tmp_path / "a.h5")
    np.testing.assert_array_equal(stacked(poses), values.reshape(-1, 3, 3))
    assert poses.names == NAMES
    last = {"frames": 11, "images": "img5.png", "paths": "labeled-data/day/img5.png"}
    assert (poses.frames if poses.images is None else poses.images)[-1] == last.get(index, 5)

    after = pd.read_hdf(saved(repaired(poses)), "any/key")
    pd.testing.assert_frame_equal(after, dlc_frame(expected(values), INDEXES[index]))
    assert [len(piece) for piece in io.pieces(tmp_path / "a.h5", 4 * animals)] == [
        4 * animals,
        2 * animals,
    ]


def with_others(values):
    frame = dlc_frame(values)
    frame["net", "single", "feeder", "x"] = np.arange(6)
    frame["net", "single", "feeder", "y"] = np.arange(6)
    frame["net", "animal0", "note", "text"] = "seen"
    return frame.astype({frame.columns[2]: "float32"})


@pytest.mark.parametrize("layout", ["fixed", "table"])
def test_other_columns_types_and_compression_pass_through(tmp_path, layout):
    values = random_values(animals=2)
    with_others(values).to_hdf(tmp_path / "a.h5", key="df", format=layout, complevel=3)
    poses = io.load(tmp_path / "a.h5")
    assert (poses.names, poses.track_names) == (NAMES, ("animal0", "animal1"))
    after = pd.read_hdf(saved(repaired(poses)))
    pd.testing.assert_frame_equal(after, with_others(expected(values)))


def test_numpy_strings_as_column_names(tmp_path):
    frame = dlc_frame(random_values())
    levels = [pd.Index([np.str_(name) for name in level], object) for level in frame.columns.levels]
    frame.columns = frame.columns.set_levels(levels)
    frame.to_hdf(tmp_path / "a.h5", key="df", format="table")
    assert io.load(tmp_path / "a.h5").names == NAMES


@pytest.mark.parametrize("mode", ["r", "r+"])
@pytest.mark.parametrize("opener", [h5py.File, pd.HDFStore])
def test_a_file_that_the_caller_has_open(tmp_path, opener, mode):
    dlc_frame(random_values()).to_hdf(tmp_path / "a.h5", key="df", format="table")
    with opener(tmp_path / "a.h5", mode):
        output = saved(repaired(io.load(tmp_path / "a.h5")))
    pd.testing.assert_frame_equal(pd.read_hdf(output), dlc_frame(expected(random_values())))


def test_whole_pixels_are_rounded(tmp_path):
    frame = dlc_frame(np.full((2, 1, 3, 2), 10), IMAGES[:2])
    frame.to_hdf(tmp_path / "a.h5", key="df", format="table")
    after = pd.read_hdf(saved(repaired(io.load(tmp_path / "a.h5"), shift=0.8)))
    pd.testing.assert_frame_equal(after, frame + 1)


def test_unreadable_tables_say_why(tmp_path):
    frame = dlc_frame(random_values())
    frame.astype(object).to_hdf(tmp_path / "objects.h5", key="df")
    assert "pickled objects" in refusal(tmp_path / "objects.h5")
    frame.to_hdf(tmp_path / "blosc.h5", key="df", format="table", complib="blosc", complevel=5)
    assert "blosc" in refusal(tmp_path / "blosc.h5")
    frame.iloc[:0].to_hdf(tmp_path / "empty.h5", key="df")
    assert "empty table" in refusal(tmp_path / "empty.h5")
    for key in ("first", "second"):
        frame.to_hdf(tmp_path / "two.h5", key=key)
    assert "(/first, /second)" in refusal(tmp_path / "two.h5")


@pytest.mark.parametrize("index", ["range", "images", "paths"])
def test_csv_comes_back_with_other_coordinates(tmp_path, index):
    values = random_values(animals=2)
    dlc_frame(values, INDEXES[index]).to_csv(tmp_path / "a.csv")
    output = saved(repaired(io.load(tmp_path / "a.csv")))
    assert output.read_text() == dlc_frame(expected(values), INDEXES[index]).to_csv()


def test_a_new_csv_is_what_pandas_writes(tmp_path):
    frame = dlc_frame(random_values(animals=2))
    io.create(memory.adapt(frame)[0], tmp_path / "new.csv")
    assert (tmp_path / "new.csv").read_text() == frame.to_csv().replace("net", "poseprior")


@pytest.mark.parametrize("index", INDEXES)
def test_a_data_frame_comes_back_as_a_data_frame(index):
    def build(values):
        frame = with_others(values)
        return frame if index == "range" else frame.set_axis(INDEXES[index])

    values = random_values(animals=2)
    frame = build(values)
    poses, restore = memory.adapt(frame)
    assert (poses.frames is None) == (index in ("images", "paths"))
    restore = pickle.loads(pickle.dumps(restore))
    pd.testing.assert_frame_equal(restore(repaired(poses)), build(expected(values)))
    pd.testing.assert_frame_equal(frame, build(values))


@pytest.mark.parametrize("suffix", [".csv", ".h5"])
def test_3d_tables_are_for_fitting_only(tmp_path, suffix):
    values, path = random_values(), tmp_path / f"a{suffix}"
    frame = dlc_frame(values).rename(columns={"likelihood": "z"})
    frame.to_csv(path) if suffix == ".csv" else frame.to_hdf(path, key="df", format="table")
    xyz, names = io.read_3d(path)
    np.testing.assert_array_equal(xyz, values[:, 0])
    assert names == NAMES
    assert "found 3D" in refusal(path)
