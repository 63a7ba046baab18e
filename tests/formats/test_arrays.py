"""Bare arrays, and files of 3D poses."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from pose_files import NAMES, dlc_text, expected, random_values, repaired, written

from poseprior import io
from poseprior.errors import PosepriorError
from poseprior.io import memory


@pytest.mark.parametrize("part", [np.s_[:], np.s_[:, 0], np.s_[1, 0]])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_an_array_comes_back_in_its_shape_and_type(part, dtype):
    values = random_values(animals=2)[part].astype(dtype)
    before = values.copy()
    poses, restore = memory.adapt(values, NAMES)
    after = pickle.loads(pickle.dumps(restore))(repaired(poses))
    assert (after.dtype, poses.names) == (dtype, NAMES)
    np.testing.assert_allclose(after, expected(values), rtol=1e-6)
    np.testing.assert_array_equal(values, before)


@pytest.mark.parametrize(("low", "high"), [(500, 700), (0, 45), (-0.3, 0.3)])
def test_a_z_is_not_taken_for_a_score(low, high):
    values = random_values(50)[2:, 0]
    values[..., 2] = np.random.default_rng(0).uniform(low, high, values.shape[:2])
    with pytest.raises(PosepriorError, match='third="z"'):
        memory.adapt(values)
    poses, restore = memory.adapt(values, third="z")
    np.testing.assert_array_equal(restore(repaired(poses)), np.add(values, (1.5, 1.5, 0)))
    np.testing.assert_array_equal(memory.adapt(values, third="score")[0].scores, values[..., 2])


@pytest.mark.parametrize("scale", [0, 0.05, 1, 7, 100])
def test_scores_on_any_usual_scale(scale):
    values = random_values(50)[:, 0] * (1, 1, scale)
    np.testing.assert_array_equal(memory.adapt(values)[0].scores, values[..., 2])


def test_the_second_axis_is_animals():
    assert memory.adapt(random_values(3, animals=2))[0].tracks.tolist() == [0, 1] * 3


def test_lists_of_whole_numbers_and_masks():
    poses, restore = memory.adapt([[1, 2], [3, 4]])
    assert restore(repaired(poses)).tolist() == [[2.5, 3.5], [4.5, 5.5]]
    masked = np.ma.masked_equal([[1, 2], [9, 9]], 9)
    assert memory.adapt(masked)[0].present.tolist() == [[True, False]]


@pytest.mark.parametrize(
    ("data", "names", "cause"),
    [
        (np.ones((5, 4)), None, r"found \(5, 4\)"),
        (np.ones((2, 501, 2)), None, "at most 500 keypoints"),
        ({"nose": 1}, None, "found dict"),
        (np.ones((5, 2)), NAMES, "expected 5 names"),
    ],
)
def test_bad_arrays(data, names, cause):
    with pytest.raises(PosepriorError, match=cause):
        memory.adapt(data, names)


def test_npz_of_3d_poses(tmp_path):
    values = random_values()[:, 0]
    np.savez_compressed(tmp_path / "a.npz", xyz=values, names=NAMES, fps=30)
    xyz, names = io.read_3d(tmp_path / "a.npz")
    np.testing.assert_array_equal(xyz, values)
    assert names == NAMES
    np.savez(tmp_path / "b.npz", xyz=values, names=NAMES[:2])
    with pytest.raises(PosepriorError, match=r"2 names, 3\), found \(6, 3, 3\)"):
        io.read_3d(tmp_path / "b.npz")


def test_anipose_csv(tmp_path):
    text = (
        "paw_x,paw_y,paw_z,paw_error,paw_ncams,paw_score,M_00,center_0,fnum\n1,2,3,4,2,0.9,1,0,0\n"
    )
    xyz, names = io.read_3d(written(tmp_path / "a.csv", text))
    assert (xyz.tolist(), names) == ([[[1, 2, 3]]], ("paw",))
    assert io.read_3d(written(tmp_path / "b.csv", dlc_text(random_values()))) is None


def test_a_format_loads_only_its_own_libraries(tmp_path):
    files = {
        written(tmp_path / "a.csv", dlc_text(random_values())): "polars",
        written(tmp_path / "a.json", [{"keypoints": [1, 2, 1]}]): "orjson",
    }
    heavy = {"polars", "orjson", "h5py", "pandas", "tables", "scipy", "numba", "PIL"}
    code = "import sys; from poseprior import io; io.load(sys.argv[1]); print(*sys.modules)"
    for path, library in files.items():
        loaded = subprocess.check_output([sys.executable, "-c", code, path], text=True)
        assert set(loaded.split()) & heavy == {library}
