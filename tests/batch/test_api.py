"""The Python verbs."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from clips import NAMES, filmed, tree, write_clip, write_clips

import poseprior
from poseprior import PosepriorError, evaluate, fit, load, refine, rig, save, schemes
from poseprior.rowwise import joined


def test_importing_is_light_and_subpackages_do_not_hide_the_verbs():
    script = """
import sys, poseprior
assert "numpy" not in sys.modules
poseprior.load
assert not {"numba", "pandas", "scipy"} & set(sys.modules)
import poseprior.refine.settings, poseprior.evaluate.metrics
assert callable(poseprior.refine) and callable(poseprior.evaluate)
assert all(getattr(poseprior, name) for name in poseprior.__all__)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_an_array_comes_back_as_an_array_and_better():
    truth, seen = filmed()
    array = np.dstack([seen.xy, seen.scores])
    kept = array.copy()
    result = refine(array, names=NAMES, video=True)
    assert result.like_input().shape == array.shape
    np.testing.assert_array_equal(result.like_input()[..., :2], result.xy)
    np.testing.assert_array_equal(array, kept)
    assert evaluate(result, truth.xy, names=NAMES).overall.gain > 3
    assert f"Repaired {(result.repaired & ~result.rejected).sum()} of" in result.summary()


def test_one_pose_as_nested_lists_is_one_input():
    pose = filmed()[0].xy[0].tolist()
    assert refine(pose, names=NAMES).like_input().shape == (len(NAMES), 2)


def test_a_data_frame_comes_back_as_a_data_frame(tmp_path):
    pandas = pytest.importorskip("pandas")
    clip = write_clip(tmp_path / "a.csv")
    frame = pandas.read_csv(clip, header=[0, 1, 2], index_col=0)
    refined = refine(frame).like_input()
    assert refined.columns.equals(frame.columns)
    np.testing.assert_allclose(
        refined.to_numpy().reshape(60, -1, 3)[..., :2], refine(clip).xy, atol=0.01
    )


def test_a_movement_dataset_comes_back_as_a_dataset():
    load_poses = pytest.importorskip("movement.io.load_poses")
    _, seen = filmed()
    dataset = load_poses.from_numpy(
        seen.xy.transpose(0, 2, 1)[..., None], seen.scores[..., None], keypoint_names=NAMES, fps=30
    )
    position = refine(dataset).like_input().position
    assert position.coords.equals(dataset.position.coords)
    np.testing.assert_allclose(position.values[..., 0].transpose(0, 2, 1), refine(seen).xy)


def test_several_inputs_share_as_a_folder_does(tmp_path):
    write_clips(tmp_path, "a.csv", "b.csv")
    paths = [tmp_path / "a.csv", tmp_path / "b.csv"]
    together, apart = refine(paths)[1], refine(paths, separately=True)[1]
    poseprior.refine_files(tmp_path)
    np.testing.assert_allclose(together.xy, load(tmp_path / "refined/b.csv").xy, atol=1e-3)
    np.testing.assert_array_equal(apart.xy, refine(paths[1]).xy)
    assert not np.allclose(together.xy, apart.xy, atol=1e-3)


def test_save_keeps_the_input_and_other_peoples_files(tmp_path):
    clip = write_clip(tmp_path / "a.csv")
    (mine := tmp_path / "mine.csv").write_text("mine")
    result = refine(clip)
    before = tree(tmp_path)
    for value in (result, result.poses):
        with pytest.raises(PosepriorError, match="this is an input"):
            save(value, clip, force=True)
        with pytest.raises(PosepriorError, match="force"):
            save(value, mine)
    assert tree(tmp_path) == before
    assert save(result) == save(result) == tmp_path / "refined/a.csv"
    save(result.poses, mine, force=True)
    save(result, mine)
    np.testing.assert_array_equal(poseprior.load_refinement(mine).reasons, result.reasons)


@pytest.mark.parametrize("name", ["new.csv", "new.json"])
def test_poses_from_no_file_are_saved_as_a_new_one(tmp_path, name):
    result = refine(filmed()[1])
    with pytest.raises(PosepriorError, match="say where"):
        save(result)
    again = poseprior.load_refinement(save(result, tmp_path / name))
    np.testing.assert_allclose(again.moved, result.moved, atol=1e-3)


def test_the_side_file_of_a_new_table_follows_its_rows(tmp_path):
    first, second = filmed()[1], filmed(40, seed=1)[1]
    result = refine(replace(joined([first, second]), tracks=np.repeat([0, 1], [60, 40])))
    again = poseprior.load_refinement(save(result, tmp_path / "pair.csv"))
    rows = 2 * result.poses.frames + result.poses.tracks
    assert len(again.poses) == 120
    np.testing.assert_allclose(again.moved[rows], result.moved, atol=1e-3)
    np.testing.assert_array_equal(again.reasons[rows], result.reasons)


def test_a_prior_from_3d_poses_is_the_same_after_saving(tmp_path):
    [body] = schemes.resolve(NAMES, len(NAMES)).bodies
    prior = fit(xyz=body.anatomy @ rig.sample_poses(300, "dog"), names=NAMES)
    stills = replace(filmed()[1], frames=None)
    direct = refine(stills, prior=prior, method="admm", alpha=0.05)
    saved = refine(stills, prior=save(prior, tmp_path / "dog.npz"), method="admm", alpha=0.05)
    assert np.nanmax(direct.moved) > 1
    np.testing.assert_array_equal(direct.xy, saved.xy)


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        (lambda: refine([]), "at least one input"),
        (lambda: refine(np.ones((5, 17, 2))), "scheme"),
        (lambda: refine(np.ones((5, 7, 4)), names=NAMES), "4"),
        (lambda: refine(np.ones((5, 6, 2)), names=NAMES), "6"),
        (lambda: refine(filmed()[1], names=NAMES[1:]), "6"),
        (lambda: refine(filmed()[1], prior=np.ones(3)), "prior"),
        (lambda: fit(), "either poses or xyz"),
        (lambda: save(np.ones(3), "never.npz"), "ndarray"),
    ],
)
def test_bad_arguments_get_a_clear_error(call, complaint):
    with pytest.raises(PosepriorError, match=complaint):
        call()


def test_refining_in_memory_does_not_load_the_batch():
    script = """
import sys, numpy, poseprior
poseprior.refine(numpy.random.default_rng(0).normal(size=(3, 15, 2)), scheme="atrw")
assert "poseprior.batch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_third_value_that_is_a_z_passes_through():
    array = np.dstack([filmed()[1].xy, np.full((60, len(NAMES)), 635.8)])
    result = refine(array, names=NAMES, third="z", video=True)
    assert result.repaired.any()
    np.testing.assert_array_equal(result.like_input()[..., 2], array[..., 2])
