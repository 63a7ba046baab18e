"""Priors that are fitted, saved and used on other files."""

import json
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from clips import filmed, refined_under
from stills import BODY, NAMES, misses, noisy, photographs

import poseprior
from poseprior import rig
from poseprior.errors import PosepriorError
from poseprior.poses import Poses
from poseprior.prior.storage import load_prior, save_prior
from poseprior.refine import pipeline
from poseprior.refine.settings import Settings
from poseprior.schemes import built_in_schemes, resolve

STORED = Path(__file__).parents[1] / "stored"
TRUTH = photographs(30, seed=7, species="horse")
SEEN = noisy(TRUTH, 0.05)


def error(result):
    return misses(result.xy, TRUTH).mean()


@pytest.fixture(scope="module")
def unaided():
    return error(poseprior.refine(SEEN, names=NAMES))


@pytest.fixture(scope="module")
def from_labels():
    labels = Poses(photographs(200, species="horse"), names=NAMES, labels=True)
    return pipeline.fit([labels], Settings())


def test_a_prior_from_labels_beats_none(from_labels, unaided):
    assert error(poseprior.refine(SEEN, prior=from_labels)) < 0.95 * unaided


def test_a_prior_follows_the_names_and_not_their_order(from_labels):
    plain = poseprior.refine(SEEN, names=NAMES, prior=from_labels)
    turned = poseprior.refine(SEEN[:, ::-1], names=NAMES[::-1], prior=from_labels)
    np.testing.assert_allclose(turned.xy[:, ::-1], plain.xy, atol=1e-6)


def test_3d_poses_of_forty_points_serve_a_file_of_fifteen(unaided):
    names = built_in_schemes()["cat40"].keypoints
    xyz = resolve(names, 40).bodies[0].anatomy @ rig.sample_poses(500, "horse", 3, "walk")
    prior = pipeline.fit_3d(xyz, names, Settings())
    assert error(poseprior.refine(SEEN, names=NAMES, prior=prior)) < unaided


def test_3d_poses_teach_a_skeleton_that_the_rig_does_not_know():
    names = tuple(f"marker{n}" for n in range(15))
    prior = pipeline.fit_3d(BODY.anatomy @ rig.sample_poses(500, "horse", 3), names, Settings())
    for method in ("bayes", "admm"):
        result = poseprior.refine(SEEN, names=names, prior=prior, method=method)
        assert error(result) < 0.85 * misses(SEEN, TRUTH).mean()


def test_a_prior_for_another_animal_is_refused(from_labels):
    with pytest.raises(PosepriorError, match="too few of these keypoints"):
        poseprior.refine(SEEN, names=[f"marker{n}" for n in range(15)], prior=from_labels)


@pytest.mark.parametrize("settings", [Settings(), Settings(video=True), Settings(method="admm")])
def test_a_saved_prior_gives_the_very_same_result(settings, tmp_path):
    poses = Poses(SEEN, names=NAMES)
    prior = pipeline.learn([poses], settings)
    save_prior(prior, tmp_path / "prior.npz")
    again = load_prior(tmp_path / "prior.npz")
    before, after = (refined_under(each, poses, settings) for each in (prior, again))
    np.testing.assert_array_equal(after.xy, before.xy)
    np.testing.assert_array_equal(after.depth, before.depth)
    assert (again.names, again.notes) == (prior.names, prior.notes)


def test_other_files_are_refused_by_name(from_labels, tmp_path):
    path = tmp_path / "prior.npz"
    save_prior(from_labels, path)
    whole, arrays = path.read_bytes(), dict(np.load(path))
    index = json.loads(arrays["poseprior_prior"].tobytes()) | {"version": 99}
    later = arrays | {"poseprior_prior": np.frombuffer(json.dumps(index).encode(), np.uint8)}
    pickled = arrays | {"prior.bodies.0.atoms": np.array([print], object)}
    for entries, message in ((later, "format 2, found 99"), (pickled, "damaged"), ({}, "damaged")):
        np.savez(path, **entries)
        with pytest.raises(PosepriorError, match=f"prior.npz.*{message}"):
            load_prior(path)
    path.write_bytes(whole[: len(whole) // 2])
    with pytest.raises(PosepriorError, match="damaged"):
        load_prior(path)


@pytest.mark.parametrize(("jitter", "scale"), [(0.04, 1), (0.002, 1), (0.04, 0.08)])
def test_a_prior_from_video_lends_its_poses_and_not_its_detector(jitter, scale):
    def watched(seed, jitter, scale):
        truth = filmed(120, seed)[0]
        scores = scale * np.random.default_rng(seed).uniform(0.8, 1, truth.xy.shape[:2])
        return replace(truth, xy=noisy(truth.xy, jitter), scores=scores)

    saved = pipeline.learn([watched(1, 0.04, 1)], Settings())
    seen = watched(2, jitter, scale)
    alone, aided = (poseprior.refine(seen, prior=prior) for prior in (None, saved))
    errors = [misses(each.xy, filmed(120, 2)[0].xy).mean() for each in (alone, aided)]
    assert errors[1] < 1.1 * errors[0]
    assert aided.checks[0].error == pytest.approx(alone.checks[0].error, rel=0.2)
    assert not np.array_equal(aided.xy, alone.xy)


def detected(count, seed, scale=1.0):
    truth = photographs(count, seed=seed, species="horse")
    scores = np.random.default_rng(seed).uniform(0.6, 1, truth.shape[:2])
    xy = truth + (noisy(truth, 0.03, seed=seed) - truth) / scores[..., None]
    return truth, Poses(xy, scale * scores, NAMES)


@pytest.fixture(scope="module")
def from_detections():
    return pipeline.learn([detected(200, 1)[1]], Settings())


def frame_by_frame(poses, prior):
    frames = (poses.take(slice(row, row + 1)) for row in range(len(poses)))
    return np.concatenate([poseprior.refine(frame, prior=prior).xy for frame in frames])


@pytest.mark.parametrize("kind", ["detections", "per cent", "labels", "3D poses"])
def test_lone_frames_gain_from_a_prior_without_learning_its_shapes_again(
    kind, from_detections, from_labels, monkeypatch
):
    xyz = BODY.anatomy @ rig.sample_poses(300, "horse", 3)
    prior = pipeline.fit_3d(xyz, NAMES, Settings()) if kind == "3D poses" else from_detections
    truth, seen = detected(20, 2, scale=100 if kind == "per cent" else 1)
    seen.xy[::2, 3] = np.nan
    monkeypatch.delattr("poseprior.refine.stills.mixture.m_step")
    refined = frame_by_frame(seen, from_labels if kind == "labels" else prior)
    assert np.nanmean(misses(refined, truth)) < 0.95 * np.nanmean(misses(seen.xy, truth))


@pytest.mark.parametrize("method", ["bayes", "admm"])
@pytest.mark.parametrize("rows", [1, 4])
def test_a_few_frames_may_lack_a_point_or_the_animal(from_detections, method, rows):
    seen = replace(detected(rows, 2)[1], frames=np.arange(rows))
    seen.xy[:, 3] = np.nan
    options = {"prior": from_detections, "method": method, "video": True}
    np.testing.assert_array_equal(poseprior.refine(seen, **options).poses.present, seen.present)
    assert not poseprior.refine(replace(seen, xy=np.nan * seen.xy), **options).poses.present.any()
    faint = replace(seen, scores=seen.scores / 100)
    assert poseprior.refine(faint, prior=from_detections, video=False).skipped.all()


def test_a_prior_from_video_serves_lone_frames_without_learning(monkeypatch):
    truth, seen = filmed()
    prior = poseprior.fit(seen.take(slice(20, None)))
    for name in ("fit_model", "untaught", "with_noise_of"):
        monkeypatch.delattr(f"poseprior.refine.stills.learning.{name}")
    refined = frame_by_frame(seen.take(slice(20)), prior)
    assert misses(refined, truth.xy[:20]).mean() < np.nanmean(misses(seen.xy, truth.xy)[:20])


def test_stray_scores_that_dwarf_the_rest_are_named():
    seen = deepcopy(filmed()[1])
    seen.scores[::3, 0] = 300
    assert "sure score (150)" in poseprior.refine(seen).summary()
    assert "sure score" not in poseprior.refine(filmed()[1]).summary()


def test_a_frame_owes_nothing_to_earlier_frames_or_priors(from_detections, from_labels, tmp_path):
    seen, path = detected(6, 2)[1], tmp_path / "prior.npz"
    seen.scores[2] *= 100
    found = []
    for prior in (from_detections, from_labels):
        save_prior(prior, path)
        found.append(frame_by_frame(seen, path))
        backwards = frame_by_frame(seen.take(slice(None, None, -1)), deepcopy(prior))
        np.testing.assert_array_equal(found[-1], backwards[::-1])
    assert not np.allclose(*found, atol=0.1)


def test_fit_says_why_it_learnt_nothing():
    with pytest.raises(PosepriorError, match="from the data alone takes 20 poses"):
        poseprior.fit(SEEN[:15], names=[f"marker{n}" for n in range(15)])


def test_the_checks_of_a_file_with_video_and_stills_say_which_is_which():
    seen = filmed()[1]
    result = poseprior.refine(replace(seen, frames=np.r_[0:50, 100:200:10]))
    kinds = [check.verdict.partition(":")[0] for check in result.checks]
    assert kinds == ["Stills and lone frames", "Video"]


def test_the_summary_says_when_time_could_not_be_used():
    seen = filmed()[1]
    assert "refined as a still" not in poseprior.refine(seen).summary()
    assert "refined as a still" in poseprior.refine(replace(seen, frames=5 * seen.frames)).summary()
    assert "admm does not use time" in poseprior.refine(seen, method="admm", video=True).summary()


def test_few_poses_are_not_blamed_on_the_names():
    result = poseprior.refine(photographs(30), names=[f"marker{n}" for n in range(15)])
    assert result.checks[0].verdict.endswith("few poses to learn from.")


def test_whole_pixels_are_refined_like_any_others():
    results = [poseprior.refine(Poses(SEEN.round().astype(t), names=NAMES)) for t in (int, float)]
    np.testing.assert_array_equal(results[0].xy, results[1].xy)


@pytest.mark.parametrize("blank_in_prior", [False, True])
def test_a_prior_is_not_refused_for_a_point_that_one_file_never_shows(blank_in_prior):
    names = tuple(f"marker{n}" for n in range(15))
    whole, partial = Poses(SEEN, names=names), Poses(SEEN.copy(), names=names)
    partial.xy[:, 0] = np.nan
    taught, given = (partial, whole) if blank_in_prior else (whole, partial)
    result = poseprior.refine(given, prior=poseprior.fit(taught))
    np.testing.assert_array_equal(result.xy, poseprior.refine(given).xy)
    assert "The prior was not used for the body" in result.summary()


@pytest.mark.parametrize("settings", [Settings(), Settings(video=True)])
def test_a_prior_of_format_1_opens_whole_and_refines(settings):
    # It was fitted to this walk, as stills and as video, with other noise.
    prior = load_prior(STORED / "prior-1.npz")
    [part] = prior.bodies
    assert all(value is not None for value in vars(part).values())
    assert set(part.states) == {"stills", "video", "admm"}
    xyz = part.body.anatomy @ rig.sample_motion(120, 30, "dog", "walk", 0)
    truth = 100 * rig.project(xyz, rig.sample_cameras(1, 0, "side")[0])
    seen = noisy(truth, 0.02, seed=1)
    result = refined_under(prior, Poses(seen, names=prior.names), settings)
    assert misses(result.xy, truth).mean() < misses(seen, truth).mean()


def test_a_prior_of_format_1_from_video_serves_a_new_track():
    prior, (truth, seen) = load_prior(STORED / "prior-1-video.npz"), filmed(120, seed=1)
    assert set(prior.bodies[0].states) == {"video"}
    result = poseprior.refine(seen, prior=prior)
    assert (
        len(pipeline.learn([seen], Settings(), prior).bodies[0].states["video"].values["poses"])
        > 100
    )
    assert np.nanmean(misses(result.xy, truth.xy)) < 0.9 * np.nanmean(misses(seen.xy, truth.xy))


def test_a_prior_of_format_1_keeps_its_calibration_when_saved_anew(tmp_path):
    save_prior(load_prior(STORED / "prior-1.npz"), tmp_path / "anew.npz")
    with np.load(STORED / "prior-1.npz") as old:
        [entry] = json.loads(old["poseprior_prior"].tobytes())["prior"]["bodies"]
        atoms = old[entry["atoms"]]
    [part], settings = load_prior(tmp_path / "anew.npz").bodies, Settings("admm")
    state = pipeline.restored(settings.refiners[0].build(settings), part.states["admm"])
    np.testing.assert_array_equal(state.atoms, atoms)
    assert list(state.calibration.spreads) == entry["calibration"]["spreads"]


@pytest.mark.parametrize(
    ("change", "message"), [({"version": 99}, "later poseprior"), ({"values": {}}, "damaged")]
)
def test_a_state_that_cannot_be_read_is_refused(from_labels, change, message):
    [part] = from_labels.bodies
    spoilt = replace(part, states={"stills": replace(part.states["stills"], **change)})
    with pytest.raises(PosepriorError, match=message):
        poseprior.refine(SEEN, prior=replace(from_labels, bodies=(spoilt,)))
