"""Switching repairs off, and the scores that repairs get."""

from dataclasses import replace

import numpy as np
import pytest
from clips import NAMES, filmed, write_clip
from stills import NAMES as TIGER
from stills import noisy, photographs, scored

import poseprior
from poseprior import PosepriorError, Poses, Reason, rig
from poseprior.poses import Estimate
from poseprior.refine import outcome
from poseprior.refine.settings import REPAIRS, Settings
from poseprior.refine.summary import Tally
from poseprior.schemes import resolve
from poseprior.scores import full_score, sure_score

SEEN = filmed(300)[1]
OF_ONE_ANIMAL = {kind: reason for kind, reason in REPAIRS.items() if kind != "identities"}


@pytest.fixture(scope="module")
def default():
    return poseprior.refine(SEEN)


@pytest.mark.parametrize("kind", OF_ONE_ANIMAL)
def test_only_the_chosen_kind_is_repaired(default, kind):
    result = poseprior.refine(SEEN, repair=[kind])
    other = result.reasons != REPAIRS[kind]
    assert result.repaired.any()
    np.testing.assert_array_equal(result.xy[other], SEEN.xy[other])
    np.testing.assert_array_equal(result.poses.scores[other], SEEN.scores[other])
    assert result.settings["repair"] == [kind]


def test_none_only_flags(tmp_path, command):
    clip = write_clip(tmp_path / "a.csv", frames=300)
    done = command("refine", clip, "--repair", "none")
    assert (tmp_path / "refined/a.csv").read_bytes() == clip.read_bytes()
    flags = poseprior.load_refinement(tmp_path / "refined/a.csv").reasons
    assert set(np.unique(flags)) >= set(OF_ONE_ANIMAL.values())
    assert f"Flagged {(flags > Reason.NOISE).sum():,} points" in done.stdout


def test_kept_keypoints_stay_and_the_others_are_refined_as_ever(default):
    result = poseprior.refine(SEEN, keep="nose, left_back_paw")
    kept = np.isin(NAMES, ["nose", "left_back_paw"])
    assert default.repaired[:, kept].any()
    for poses, columns in ((SEEN, kept), (default.poses, ~kept)):
        np.testing.assert_array_equal(result.xy[:, columns], poses.xy[:, columns])
        np.testing.assert_array_equal(result.poses.scores[:, columns], poses.scores[:, columns])


def test_kept_scores_stay_in_the_file_too(tmp_path, command):
    clip = write_clip(tmp_path / "a.csv")
    assert command("refine", clip, "--keep-scores").returncode == 0
    result = poseprior.load(tmp_path / "refined/a.csv")
    np.testing.assert_array_equal(result.scores, poseprior.load(clip).scores)
    np.testing.assert_allclose(result.xy, poseprior.refine(clip).xy, atol=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"repair": "limps"}, "noise, outliers, swaps, gaps, identities.*'limps'"),
        ({"repair": "none,gaps"}, "none by itself"),
        ({"repair": ""}, "found ''"),
        ({"keep": ["nose", "snout"]}, "from nose, neck.*'snout'"),
    ],
)
def test_unknown_kinds_and_keypoints_are_refused(options, message):
    with pytest.raises(PosepriorError, match=message):
        poseprior.refine(SEEN, **options)


@pytest.mark.parametrize("top", [1, 100, 0.05, 1.15])
def test_scores_are_read_on_their_own_scale(top):
    scores = top * np.linspace(0, 1, 1001)[:, None]
    xy = np.zeros((len(scores), 1, 2))
    assert sure_score(xy, scores) == pytest.approx(0.95 * top)
    assert full_score(xy, scores) == pytest.approx(1 if top == 1.15 else top, rel=0.01)


def test_an_animal_that_is_seldom_there_still_sets_the_sure_score():
    scores = np.r_[np.full(980, 0.01), np.full(20, 0.9)][:, None]
    assert sure_score(np.zeros((1000, 1, 2)), scores) == pytest.approx(0.45)


def planted(scale=1.0, **options):
    """One pose of size 100: smoothed while sure and while unsure, an outlier, and so on."""
    xy = np.c_[np.linspace(0, 100, 8), np.zeros(8)][None]
    scores = scale * np.array([[0.95, 0.2, 0.9, np.nan, 0.9, 0.05, 0.9, 0.3]])
    estimate = replace(
        Estimate.blank(1, 8),
        xy=xy + np.array([4, 4, 30, 0, np.nan, np.nan, 1, np.nan])[:, None],
        confidence=np.array([[0.5, 0.7, 0.8, 0.6, 0.1, 0.1, 0.5, 0.9]]),
        reasons=np.array([[1, 1, 2, 4, 0, 0, 1, 0]], np.uint8),
        rejected=np.array([[0, 0, 0, 0, 1, 1, 0, 0]], bool),
    )
    xy[0, 3] = np.nan
    result = outcome.untouched(Poses(xy, scores, tuple("abcdefgh"), np.arange(1)))
    policy = outcome.Policy(Settings.of(**options), sure=scale, full=scale)
    outcome.enter(result, estimate, np.arange(1), np.arange(8), np.ones((1, 8), bool), policy)
    return result


@pytest.mark.parametrize("scale", [1, 100, 0.05])
def test_each_kind_of_point_gets_its_score(scale):
    result = planted(scale)
    expected = [0.95, 0.7, 0.8, 0.6, 0.1, 0.05, 0.9, 0.3]
    np.testing.assert_allclose(result.poses.scores[0] / scale, expected)
    np.testing.assert_array_equal(result.xy[0, [4, 5, 7]], result.original.xy[0, [4, 5, 7]])


def test_a_rejected_point_is_counted_and_its_score_can_be_recovered(tmp_path):
    result = poseprior.load_refinement(poseprior.save(planted(), tmp_path / "a.csv"))
    assert np.flatnonzero(result.rejected).tolist() == [4, 5]
    assert (result.poses.scores[0, 4], result.original.scores[0, 4]) == pytest.approx((0.1, 0.9))
    assert "Repaired 4 of 8" in result.summary()
    assert "low score to 2 wrong points" in result.summary()


@pytest.mark.parametrize("options", [{"keep_scores": True}, {"repair": "noise,swaps,gaps"}])
def test_a_rejection_can_be_switched_off(options):
    result = planted(**options)
    assert result.poses.scores[0, 4] == 0.9
    assert result.reasons[0, 4] == Reason.OUTLIER
    assert not Tally.of(result).rejected


def faint(xy, cells):
    """Return stills in which the detector guessed at these points."""
    points = scored(noisy(xy, 0.005), np.random.default_rng(0).uniform(0.9, 1, xy.shape[:2]))
    points[cells] += (40, 40, -0.85)
    return points


@pytest.mark.parametrize("method", ["bayes", "admm"])
@pytest.mark.parametrize("scale", [100, 0.05])
def test_stills_come_back_on_their_own_scale(method, scale):
    points = faint(photographs(150), np.s_[::10, 8])
    points[::10, 8, :2] += 50
    plain, other = (
        poseprior.refine(points * (1, 1, each), names=TIGER, method=method) for each in (1, scale)
    )
    assert plain.repaired[::10, 8].all()
    np.testing.assert_allclose(other.poses.scores / scale, plain.poses.scores, atol=0.01)


def test_a_score_is_raised_only_as_far_as_the_files_self_check_bears_out():
    files = [scored(noisy(photographs(300), deviation)) for deviation in (0.005, 0.05)]
    for points in files:
        points[::10, 8] = np.nan
    clean, rough = (poseprior.refine(points, names=TIGER).take(np.s_[::10]) for points in files)
    assert np.median(clean.poses.scores[:, 8]) > 0.6
    assert rough.poses.scores[:, 8].max() < 0.35 < np.median(rough.confidence[:, 8])


def test_a_part_that_is_out_of_the_picture_is_not_raised():
    truth = photographs(300)
    truth[..., 0] -= truth[..., 0].min(axis=1, keepdims=True)
    truth[10:, :, 0] += 5
    truth[:10, :, 0] -= 25
    out = truth[..., 0] < -10
    points = faint(truth, truth[..., 0] < 0)
    result = poseprior.refine(points, names=TIGER)
    assert result.repaired[out].mean() > 0.9
    assert (result.poses.scores[out] <= points[out][:, 2]).all()


@pytest.mark.parametrize(("part", "lacking"), [("antler_base", 30), ("ear_tip", 240)])
def test_a_part_that_an_animal_may_lack_is_not_vouched_for(part, lacking):
    names = (*TIGER, f"left_{part}", f"right_{part}")
    xyz = resolve(names, len(names)).bodies[0].anatomy @ rig.sample_poses(300, "deer", 0, "walk")
    truth = 150 * rig.project(xyz, rig.sample_cameras(300, 0, "side")) + 500
    points = scored(noisy(truth, 0.005))
    points[:lacking, -2:] = np.nan
    result = poseprior.refine(points, names=names)
    assert np.median(result.confidence[:lacking, -2:]) > 0.4
    assert result.poses.scores[:lacking, -2:].max() < 0.25
