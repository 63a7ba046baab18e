"""Skeletons that the rig does not know, knows wrongly, or shares a file with."""

import numpy as np
import pytest
from stills import NAMES, misses, noisy, photographs, scored

import poseprior
from poseprior.poses import Poses

TRUTH = photographs(300)
SEEN = noisy(TRUTH, 0.03)
UNKNOWN = tuple(f"marker{n}" for n in range(15))


def test_an_unknown_skeleton_is_learnt_from_the_data_and_says_so():
    result = poseprior.refine(SEEN, names=UNKNOWN)
    assert misses(result.xy, TRUTH).mean() < 0.85 * misses(SEEN, TRUTH).mean()
    assert "data alone" in result.summary()
    assert np.isnan(result.depth).all()


def test_too_few_poses_of_an_unknown_skeleton_pass_through():
    result = poseprior.refine(SEEN[:5], names=UNKNOWN)
    np.testing.assert_array_equal(result.xy, SEEN[:5])
    assert "left as it is" in result.summary()


def test_an_extra_point_on_the_animal_is_learnt():
    truth = np.concatenate([TRUTH, TRUTH[:, [2, 3, 5]].mean(axis=1, keepdims=True)], axis=1)
    seen = noisy(truth, 0.03)
    result = poseprior.refine(seen, names=(*NAMES, "sensor"))
    assert misses(result.xy, truth)[:, -1].mean() < 0.7 * misses(seen, truth)[:, -1].mean()
    assert "sensor" in result.summary()


@pytest.mark.parametrize("wander", [1, 400])
def test_an_object_with_an_innocent_name_is_not_dragged_along(wander):
    animal = SEEN + np.random.default_rng(0).uniform(0, 800, (len(SEEN), 1, 2))
    thing = np.random.default_rng(1).normal(900, wander, (len(SEEN), 1, 2))
    result = poseprior.refine(np.concatenate([animal, thing], axis=1), names=(*NAMES, "p1"))
    np.testing.assert_array_equal(result.xy[:, -1:], thing)
    assert "not part of an animal: p1" in result.summary()


def test_two_animals_told_apart_by_prefix_are_separate_bodies():
    truth = [TRUTH, photographs(300, seed=2)]
    seen = [noisy(xy, 0.03, seed) for seed, xy in enumerate(truth)]
    names = [f"{animal}_{name}" for animal in "BW" for name in NAMES]
    result = poseprior.refine(np.concatenate(seen, axis=1), names=names)
    assert len(result.checks) == 2
    for refined, before, xy in zip(np.split(result.xy, 2, axis=1), seen, truth, strict=True):
        assert misses(refined, xy).mean() < 0.75 * misses(before, xy).mean()


@pytest.mark.parametrize("count", [1, 8, 300])
@pytest.mark.parametrize(
    "order", [np.random.default_rng(0).permutation(15), [0, 1, 13, *range(3, 13), 2, 14]]
)
def test_a_wrong_mapping_ends_in_small_changes_and_a_message(order, count):
    truth = TRUTH[:count, order]
    seen = noisy(truth, 0.01)
    result = poseprior.refine(seen, scheme="atrw")
    assert (misses(result.xy, truth) < 0.05).mean() > 0.97
    assert "poseprior schemes FILE" in result.summary()


def test_points_with_no_body_behind_them_earn_no_trust():
    scatter = np.random.default_rng(0).uniform(0, 500, TRUTH.shape)
    result = poseprior.refine(scatter, scheme="atrw")
    assert result.checks[0].trust < 0.1
    assert np.median(misses(result.xy, scatter)) < 0.01


def test_a_rare_pose_survives():
    rare = photographs(6, seed=3, activity="rear")
    result = poseprior.refine(noisy(np.concatenate([rare, TRUTH]), 0.01), scheme="atrw")
    assert misses(result.xy[:6], rare).max() < 0.05


def test_what_is_absent_stays_absent():
    points = scored(SEEN, np.random.default_rng(0).uniform(0.7, 1, SEEN.shape[:2]))
    points[0, :, :2] = np.nan  # no animal
    points[1, :, 2] = 0.01  # none that the detector believes in
    points[2, :, :2] = 7  # all in one place
    points[3, 2:, :2] = np.nan  # too few points
    points[:, 0, :2] = np.nan  # never shown
    points[:, 13, 2] = 0.02  # always emitted, never seen
    result = poseprior.refine(points, scheme="atrw")
    assert result.skipped.tolist()[:5] == [True, True, True, True, False]
    for cells in (np.s_[:4], np.s_[:, [0, 13]]):
        np.testing.assert_array_equal(result.like_input()[cells], points[cells])


@pytest.mark.parametrize("options", [{}, {"scores": np.ones(SEEN.shape[:2]), "labels": True}])
def test_gaps_stay_gaps_without_a_score_to_mark_the_fill(options):
    xy = SEEN.copy()
    xy[::3, 4] = np.nan
    result = poseprior.refine(Poses(xy, names=NAMES, **options))
    np.testing.assert_array_equal(np.isnan(result.xy), np.isnan(xy))


def test_locked_poses_and_placeholder_coordinates_do_no_harm():
    xy = SEEN.copy()
    xy[9, 3] = 3e38
    result = poseprior.refine(Poses(xy, names=NAMES, locked=np.arange(len(xy)) < 5))
    np.testing.assert_array_equal(result.xy[:5], xy[:5])
    assert misses(result.xy, TRUTH)[10:].mean() < 0.75 * misses(SEEN, TRUTH).mean()


def test_a_body_of_few_points_keeps_their_own_movement():
    few = [NAMES.index(name) for name in ("nose", "tail", "left_front_paw", "right_back_paw")]
    truth = photographs(300, activity=None)[:, few]
    result = poseprior.refine(Poses(truth, np.ones(truth.shape[:2]), ("a", "b", "c", "d")))
    assert (misses(result.xy, truth) == 0).mean() > 0.95
