import numpy as np
import pytest
from filmed import CAMERAS, camera, dog_3d, write_calibration

from poseprior import PosepriorError
from poseprior.cameras import Camera
from poseprior.io.anipose import read_calibration
from poseprior.refine.views import banded, geometry, relation


def test_the_banded_posterior_is_the_dense_one():
    frames, n, rng = 7, 4, np.random.default_rng(0)
    time = np.arange(frames * n) // n
    lag = time[:, None] - time
    root = rng.normal(size=lag.shape) * ((lag >= 0) & (lag <= 2))
    precision, gradient = root @ root.T + np.eye(len(root)), rng.normal(size=(frames, n))

    def in_bands(matrix):
        blocks = np.pad(matrix, (0, 2 * n)).reshape(frames + 2, n, frames + 2, n)
        return np.array([[blocks[t + lag, :, t] for lag in range(3)] for t in range(frames)])

    bands = in_bands(precision)
    mean = banded.solve(bands, gradient)
    np.testing.assert_allclose(mean.ravel(), np.linalg.solve(precision, gradient.ravel()))
    np.testing.assert_allclose(bands, in_bands(np.linalg.inv(precision)), atol=1e-12)


@pytest.mark.parametrize("fisheye", [False, True])
def test_a_lens_follows_opencvs_formula(fisheye):
    distortions = np.array([0.1, 0.2, 0.3, 0.4, 0, 0, 0, 0])
    lens = Camera("", np.eye(3, 4), np.array([100, 200]), np.array([5, 7]), distortions, fisheye)
    angle = np.arctan(0.5)
    bent = angle * (1 + 0.1 * angle**2 + 0.2 * angle**4 + 0.3 * angle**6 + 0.4 * angle**8)
    radial = 1 + 0.1 * 0.25 + 0.2 * 0.25**2
    pinhole = 0.3 * radial + 0.6 * 0.12 + 0.4 * 0.43, 0.4 * radial + 0.3 * 0.57 + 0.8 * 0.12
    flat = np.multiply([0.6, 0.8], bent) if fisheye else np.array(pinhole)
    np.testing.assert_allclose(lens.project(np.array([0.6, 0.8, 2])), flat * [100, 200] + [5, 7])


def test_a_calibration_triangulates_its_own_images_and_outvotes_a_fault(tmp_path):
    given = [*CAMERAS, camera(3)]
    cameras, xyz = read_calibration(write_calibration(tmp_path / "c.toml", given)), dog_3d()
    xy = np.array([each.project(xyz) for each in given])
    np.testing.assert_allclose(geometry.triangulate(cameras, xy), xyz, atol=1e-5)
    xy[1, :, 3] += 90
    found, agreeing = geometry.consensus(cameras, xy, np.full(4, 200))
    np.testing.assert_allclose(found, xyz, atol=1e-5)
    assert agreeing.sum() == agreeing.size - len(xyz)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[cam_", "[lens_", "tables such as"),
        ("rotation", "turn", "has no 'rotation'"),
        ("translation = [0.3", "translation = [nan", "finite"),
        ("translation = [0.3,", "translation = [", "not a camera"),
        ("=", ":", "expected Anipose's"),
    ],
)
def test_a_damaged_calibration_is_named(tmp_path, old, new, message):
    path = write_calibration(tmp_path / "c.toml")
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(PosepriorError, match=f"c.toml: .*{message}"):
        read_calibration(path)


def paired(labels, names):
    cameras = [Camera(name, np.eye(3, 4), np.ones(2), np.zeros(2)) for name in names.split()]
    return " ".join(each.name for each in relation.paired(labels.split(), cameras))


@pytest.mark.parametrize(
    ("labels", "names", "expected"),
    [
        ("cam12.csv cam1.csv", "cam1 cam2 cam12", "cam12 cam1"),
        ("Apr-camC_DLC.h5 Apr-camB_DLC.h5", "A B C D", "C B"),
        ("day1/trial1_2.csv day1/trial1_3.csv", "1 2 3", "2 3"),
        ("top/side/a.h5 top/back/a.h5", "top side back", "side back"),
        ("topL.csv top.csv", "top topL", "topL top"),
        ("LEFT.csv RIGHT.csv", "left right", "left right"),
    ],
)
def test_files_pair_with_cameras_by_name(labels, names, expected):
    assert paired(labels, names) == expected


@pytest.mark.parametrize(
    ("labels", "message"), [("cam1.csv cam3.csv", "found none"), ("a_cam1 b_cam1x", "both named")]
)
def test_a_file_with_no_camera_of_its_own_is_refused(labels, message):
    with pytest.raises(PosepriorError, match=message):
        paired(labels, "cam1 cam2")
