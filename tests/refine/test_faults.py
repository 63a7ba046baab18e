"""Planted detector faults in stills, with no labels and no noise level given."""

import numpy as np
import pytest
from clips import refined_under
from stills import BODY, NAMES, misses, noisy, photographs, scored

import poseprior
from poseprior.poses import Poses, Reason, body_size
from poseprior.refine import pipeline
from poseprior.refine.settings import Settings

TRUTH = photographs(300)
LEFT, RIGHT = (
    [NAMES.index(f"{side}_{n}") for n in ("knee", "back_paw")] for side in ("left", "right")
)


def refine(points, **options):
    return poseprior.refine(points, scheme="atrw", **options)


@pytest.mark.parametrize("deviation", [0.025, 0.05])
def test_the_noise_level_is_learnt_and_the_noise_removed(deviation):
    poses = Poses(noisy(TRUTH, deviation), names=NAMES)
    prior = pipeline.learn([poses], Settings())
    noise = prior.bodies[0].states["stills"].values["sections"][0]["model"]["noise"]
    assert np.exp(noise["variance"][0] / 2) == pytest.approx(deviation, rel=0.25)
    refined = refined_under(prior, poses, Settings())
    assert misses(refined.xy, TRUTH).mean() < 0.8 * misses(poses.xy, TRUTH).mean()


def test_clean_poses_stay_exactly_where_they_are():
    moves = misses(refine(scored(TRUTH)).xy, TRUTH)
    assert (moves == 0).mean() > 0.98
    assert (moves < 0.05).mean() > 0.997


@pytest.mark.parametrize("views", ["above", "below", "front"])
def test_any_viewpoint_and_heading(views):
    truth = photographs(200, views=views, species="rodent")
    seen = noisy(truth, 0.04)
    assert misses(refine(seen).xy, truth).mean() < 0.8 * misses(seen, truth).mean()


def test_what_scores_mean_is_learnt():
    scores = np.random.default_rng(1).uniform(0.1, 1, TRUTH.shape[:2])
    telling, idle = noisy(TRUTH, 0.008 / scores), noisy(TRUTH, 0.008)
    moves = [
        misses(refine(scored(xy, scores)).xy, xy)[scores < 0.2].mean() for xy in (telling, idle)
    ]
    assert moves[0] > 0.04
    assert moves[1] < 0.015


def test_the_scale_of_the_scores_does_not_matter():
    scores = np.random.default_rng(1).uniform(0.1, 1, TRUTH.shape[:2])
    xy = noisy(TRUTH, 0.008 / scores)
    apart = misses(refine(scored(xy, 64 * scores), third="score").xy, refine(scored(xy, scores)).xy)
    assert apart.max() < 1e-3


def test_confident_outliers_are_replaced_and_rescored():
    rng = np.random.default_rng(2)
    xy, wrong = noisy(TRUTH, 0.01), rng.random(TRUTH.shape[:2]) < 0.04
    jumps = np.exp(2j * np.pi * rng.random(wrong.shape)) * 0.4 * body_size(TRUTH)[:, None]
    xy[wrong] += np.stack([jumps.real, jumps.imag], axis=-1)[wrong]
    result = refine(scored(xy, 0.97))
    after = misses(result.xy, TRUTH)
    assert np.median(after[wrong]) < 0.04
    assert (result.reasons[wrong] == Reason.OUTLIER).mean() > 0.85
    assert (after[~wrong] < 0.05).mean() > 0.99
    assert (result.poses.scores[~result.repaired] == 0.97).all()
    hits = (after < 0.05)[result.repaired].mean()
    # Scores allow for a real detector's plausible errors, and there are none here.
    assert 0.5 < result.poses.scores[result.repaired].mean() < hits
    assert np.median(result.plausibility[wrong.any(axis=1)]) < 0.3


def test_a_sure_outlier_stays_with_a_low_score_unless_its_place_is_plain():
    rng = np.random.default_rng(4)
    loose, tight = NAMES.index("nose"), NAMES.index("center")
    deviations = np.where(np.arange(len(NAMES)) == loose, 0.1, 0.005) * np.ones((300, 1))
    xy, scores = noisy(TRUTH, deviations), rng.uniform(0.9, 1, TRUTH.shape[:2])
    for rows, point in ((slice(0, 20), loose), (slice(20, 30), tight)):
        xy[rows, point] += 0.9 * body_size(TRUTH[rows])[:, None] * rng.choice([-1, 1], 2)
    scores[10:20, loose] = 0.2
    result = refine(scored(xy, scores))
    moved = misses(result.xy, xy) > 0.3
    assert moved[:10, loose].mean() <= 0.5
    assert (result.rejected | moved)[:10, loose].all()
    assert (result.poses.scores[result.rejected] < 0.2).all()
    assert moved[10:20, loose].mean() >= 0.8
    assert moved[20:30, tight].mean() >= 0.8


def test_swapped_legs_are_put_back():
    xy = noisy(TRUTH, 0.01)
    xy[::8, LEFT + RIGHT] = xy[::8, RIGHT + LEFT]
    result, wrong = refine(scored(xy)), misses(xy, TRUTH) > 0.1
    assert (misses(result.xy, TRUTH)[wrong] < 0.05).mean() > 0.8
    assert (result.reasons[wrong] == Reason.SWAP).mean() > 0.7


def test_where_swaps_are_rare_one_is_undone_only_if_the_detector_doubts_it():
    xy, scores = noisy(TRUTH, 0.01), np.full(TRUTH.shape[:2], 0.9)
    widest = np.argsort(-misses(TRUTH[:, LEFT], TRUTH[:, RIGHT]).sum(axis=1))[:4, None]
    xy[widest, LEFT + RIGHT] = xy[widest, RIGHT + LEFT]
    scores[widest[2:], LEFT + RIGHT] = 0.5
    swapped = (refine(scored(xy, scores)).reasons == Reason.SWAP).any(axis=1)
    assert swapped[widest[:, 0]].tolist() == [False, False, True, True]


@pytest.mark.parametrize("views", [("front", "behind"), ("above", "below")])
def test_a_view_from_the_other_side_is_not_taken_for_a_swap(views):
    truth = photographs(300, views=views, species="rodent", activity=None)
    result = refine(scored(noisy(truth, 0.007)), species="horse")
    assert (misses(result.xy, truth) > 0.05).mean() < 0.01


def test_a_paw_put_on_the_other_paw_goes_back_to_its_leg():
    xy = noisy(TRUTH, 0.01)
    xy[::6, LEFT[1]] = noisy(TRUTH, 0.01, seed=5)[::6, RIGHT[1]]
    after, wrong = misses(refine(scored(xy)).xy, TRUTH), misses(xy, TRUTH) > 0.12
    assert np.median(after[wrong]) < 0.05
    assert (after[::6, RIGHT[1]] < 0.05).mean() > 0.9


def test_missing_points_are_filled_with_honest_uncertainty():
    xy, gaps = noisy(TRUTH, 0.02), np.random.default_rng(3).random(TRUTH.shape[:2]) < 0.1
    xy[gaps] = np.nan
    result = refine(scored(xy))
    assert (result.reasons[gaps] == Reason.FILLED).all()
    assert np.median(misses(result.xy, TRUTH)[gaps]) < 0.04
    (x, y), (xx, xy, yy) = (result.xy - TRUTH)[gaps].T, result.covariance[gaps].T
    inside = (yy * x * x - 2 * xy * x * y + xx * y * y) / (xx * yy - xy * xy) < 4.605
    assert 0.85 < inside.mean() < 0.995
    assert np.median(result.confidence[gaps]) < np.median(result.confidence[~gaps])


@pytest.mark.parametrize("lift", [0, 0.15])
def test_a_fill_is_vouched_for_only_if_the_faintest_points_are_where_expected(lift):
    xy, scores = noisy(TRUTH, 0.005), np.random.default_rng(5).uniform(0.9, 1, TRUTH.shape[:2])
    paw, turns = LEFT[1], np.exp(1j * np.arange(30))
    xy[:30, paw] += lift * body_size(TRUTH[:30])[:, None] * np.c_[turns.real, turns.imag]
    scores[:30, paw], xy[30:40, paw] = 0.7, np.nan
    result = refine(scored(xy, scores))
    assert (result.reasons[30:40, paw] == Reason.FILLED).all()
    assert (np.median(result.poses.scores[30:40, paw]) > 0.4) == (lift == 0)


def test_depth_is_nearer_the_truth_than_a_flat_pose():
    xyz = photographs(200, views=("side", "front", "behind"), depth=True)
    depth = xyz[..., 2] - xyz[..., 2].mean(axis=1, keepdims=True)
    for video in (False, True):
        # As video, each photograph is held still for a while.
        repeat = 12 if video else 1
        result = refine(xyz[:60, :, :2].repeat(repeat, axis=0), video=video)
        error = np.abs(result.depth[repeat - 1 :: repeat] - depth[:60])
        assert np.nanmean(error) < 0.52 * np.abs(depth[:60]).mean()


def test_a_model_gives_the_same_answer_shifted_scaled_and_mirrored():
    poses = Poses(noisy(TRUTH, 0.04), names=NAMES)
    prior = pipeline.learn([poses], Settings())

    def refined(xy):
        return refined_under(prior, Poses(xy, names=NAMES), Settings()).xy

    def mirrored(xy):
        return xy[:, BODY.mirror] * [-1, 1]

    plain = refined(poses.xy)
    assert misses((refined(poses.xy * 3.7 + 5000) - 5000) / 3.7, plain).max() < 1e-3
    assert np.quantile(misses(mirrored(refined(mirrored(poses.xy))), plain), 0.95) < 2e-3
    np.testing.assert_array_equal(refined(poses.xy[::-1])[::-1], plain)


def test_one_pose_moves_little_but_loses_a_doubtful_outlier():
    pose = scored(TRUTH[:1], 0.9)
    assert misses(refine(pose).xy, TRUTH[:1]).max() < 0.03
    pose[0, LEFT[0]] += (250, -200, -0.8)
    assert misses(refine(pose).xy, TRUTH[:1]).max() < 0.1
