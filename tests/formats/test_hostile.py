"""HDF5 and npz files made to run code, reach other files, or exhaust the machine."""

import os
import pickle
import subprocess
import sys

import h5py
import numpy as np
import pytest
from pose_files import NAMES, dlc_frame, random_values, refusal, repaired, saved, written

from poseprior import io
from poseprior.errors import PosepriorError
from poseprior.io.formats.dlc_h5 import plain_data

pytestmark = pytest.mark.filterwarnings("ignore:.*[Pp]ickle")

SHAPE = (1, 2, 3, 4)


class Trap:
    """Makes a folder when it is unpickled."""

    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize("name", ["info", "non_index_axes", "pandas_type", "unused"])
def test_pickled_attributes_never_run(tmp_path, name):
    path, sign = tmp_path / "a.h5", tmp_path / "ran"
    dlc_frame(random_values()).to_hdf(path, key="df", format="table")
    with h5py.File(path, "r+") as file:
        file["df"].attrs[name] = np.bytes_(pickle.dumps(Trap(sign), 0))
    if name == "unused":
        assert io.load(saved(repaired(io.load(path)))).names == NAMES
    else:
        refusal(path)
    assert not sign.exists()


def test_plain_data_matches_pickle():
    shared = ["é", 2**70]
    data = [(1, [shared, shared]), {"names": [None, 1.5]}, np.str_("nose")]
    assert plain_data(pickle.dumps(data, 0)) == [
        [1, [shared, shared]],
        ["names", [None, 1.5]],
        "nose",
    ]


def test_a_pickle_that_doubles_itself_is_refused(tmp_path):
    bomb = ("a",)
    for _ in range(200):
        bomb = (bomb, bomb)
    dlc_frame(random_values()).to_hdf(tmp_path / "a.h5", key="df", format="table")
    with h5py.File(tmp_path / "a.h5", "r+") as file:
        file["df"].attrs["non_index_axes"] = np.bytes_(pickle.dumps([(1, [bomb])], 0))
    assert "plain column names" in refusal(tmp_path / "a.h5")


def external_link(file, other):
    file["tracks"] = h5py.ExternalLink(str(other), "data")


def link_through_a_link(file, other):
    file["door"] = h5py.ExternalLink(str(other), "/")
    file["tracks"] = h5py.SoftLink("/door/data")


def link_to_itself(file, other):
    file["tracks"] = h5py.SoftLink("/tracks")


def virtual(file, other):
    layout = h5py.VirtualLayout(SHAPE, "f8")
    layout[:] = h5py.VirtualSource(str(other), "data", SHAPE)
    file.create_virtual_dataset("tracks", layout)


def external_storage(file, other):
    file.create_dataset("tracks", SHAPE, "f8", external=[(str(other), 0, 192)])


def huge_shape(file, other):
    file.create_dataset("tracks", (1, 2, 3, 10**12), "f8", chunks=SHAPE)


def huge_chunk(file, other):
    file.create_dataset("tracks", SHAPE, "f8", chunks=(1, 2, 3, 10**7), maxshape=(1, 2, 3, None))


def countless_tracks(file, other):
    file.create_dataset("tracks", (10**6, 2, 3, 1), "f8", chunks=True)


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (external_link, "link to another file"),
        (link_through_a_link, "link to another file"),
        (link_to_itself, "to itself"),
        (virtual, "stored in other files"),
        (external_storage, "stored in other files"),
        (huge_shape, "what it declares"),
        (huge_chunk, "what it declares"),
        (countless_tracks, "at most 100,000 tracks"),
    ],
)
def test_data_must_be_in_the_file(tmp_path, build, cause):
    with h5py.File(tmp_path / "other.h5", "w") as file:
        file["data"] = np.ones(SHAPE)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["node_names"] = np.array(NAMES, "S")
        build(file, tmp_path / "other.h5")
    assert cause in refusal(tmp_path / "a.h5")


def test_links_that_poses_do_not_need_pass_through_unopened(tmp_path):
    dlc_frame(random_values()).to_hdf(tmp_path / "a.h5", key="df")
    with h5py.File(tmp_path / "a.h5", "r+") as file:
        file["video"] = h5py.ExternalLink("absent.h5", "/")
        file["metadata"] = h5py.ExternalLink("absent.h5", "/")
        file.create_group("loop")["back"] = file["/"]
    with h5py.File(saved(repaired(io.load(tmp_path / "a.h5")))) as file:
        assert file.get("video", getlink=True).filename == "absent.h5"


def test_deep_nesting(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_group("/".join("g" * 500))
    assert "nested 32 deep" in refusal(tmp_path / "a.h5")


def test_cut_off_and_foreign_files(tmp_path):
    dlc_frame(random_values()).to_hdf(tmp_path / "a.h5", key="df")
    whole = (tmp_path / "a.h5").read_bytes()
    assert "cut-off" in refusal(written(tmp_path / "b.h5", whole[:-500]))
    assert "empty file" in refusal(written(tmp_path / "c.slp", ""))
    assert "No such file" in refusal(tmp_path / "absent.nwb")


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "a.csv")
    assert "pipe" in refusal(tmp_path / "a.csv")


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file size")
def test_a_disk_that_fills_during_the_patch_leaves_the_earlier_output(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["node_names"] = np.array(NAMES, "S")
        file.create_dataset("tracks", data=np.ones((1, 2, 3, 5000)), compression="gzip")
    target = written(tmp_path / "b.h5", "earlier")
    code = """if True:
        import os, resource, sys, numpy
        from poseprior import io
        poses = io.load("a.h5")
        poses.xy[:] = numpy.random.default_rng(0).random(poses.xy.shape)
        resource.setrlimit(resource.RLIMIT_FSIZE, (os.path.getsize("a.h5") + 100,) * 2)
        io.save(poses, "b.h5")
    """
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 1
    assert done.stderr.endswith("b.h5: cannot write: File too large\n")
    assert (target.read_text(), len(list(tmp_path.iterdir()))) == ("earlier", 2)


def test_npz_is_never_unpickled(tmp_path):
    np.savez(tmp_path / "a.npz", xyz=np.ones((1, 1, 3)), names=np.array([Trap(tmp_path / "ran")]))
    with pytest.raises(PosepriorError, match="plain arrays"):
        io.read_3d(tmp_path / "a.npz")
    assert not (tmp_path / "ran").exists()
