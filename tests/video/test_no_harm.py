"""What is really there survives, and what is not there is not vouched for."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import median_filter
from stills import NAMES as PHOTOGRAPHED
from stills import photographs
from tracks import NAMES, NOSE, PAW, SIZE, dog, faulty, jittered, misses, points, refined, track

import poseprior
from poseprior import rig, schemes
from poseprior.poses import Reason, body_size

CUTOFF = 0.6
FACE = ("nose", "chin", "left_eye", "tongue")


def sure(xy, seed=0):
    return np.random.default_rng(seed).uniform(0.93, 1, xy.shape[:2])


def harmed(result, truth, limit=0.04):
    return (misses(result.xy, truth) > limit) | (result.poses.scores < CUTOFF)


@pytest.mark.parametrize("seed", range(3))
def test_hooves_that_stick_as_they_pass_are_not_exchanged(seed):
    joints = ("wrist", "front_fetlock", "front_paw", "hock", "back_fetlock", "back_paw")
    names = ("nose", "withers", *(f"{side}_{j}" for side in ("left", "right") for j in joints))
    [body] = schemes.resolve(names, len(names)).bodies
    xyz = body.anatomy @ rig.sample_motion(150, 30, "cattle", "walk", seed)
    truth = xyz[..., ::2] * [1, -1] * SIZE / np.median(body_size(xyz[..., ::2]))
    apart = truth[:, body.mirror] - truth
    pull = 0.5 * np.exp(-np.square(apart).sum(axis=-1, keepdims=True) / (0.06 * SIZE) ** 2)
    xy = jittered(truth + pull * apart, 0.005, seed)
    result = refined(xy, np.ones(xy.shape[:2]), names=names)
    assert not (result.reasons == Reason.SWAP).any()
    assert not harmed(result, truth).any()


@pytest.mark.parametrize("name", ["nose", "left_back_paw", "left_front_paw"])
@pytest.mark.parametrize(("frames", "reach"), [(4, 0.15), (5, 0.25), (9, 0.3)])
def test_a_smooth_sure_excursion_is_movement(name, frames, reach):
    truth = dog(600).copy()
    for first in range(60, 560, 83):
        flick = reach * SIZE * np.sin(np.linspace(0, np.pi, frames + 2))[1:-1]
        truth[first : first + frames, NAMES.index(name), 0] += flick
    assert not harmed(refined(jittered(truth, 0.005), sure(truth)), truth).any()


def test_a_wing_that_opens_in_one_frame_and_stays_open_is_kept():
    names = ("head", "thorax", "abdomen", "wingL", "wingR", "eyeL", "eyeR")
    fly = np.tile([0.4, 0.1, -0.4, -0.55 - 0.1j, -0.55 + 0.1j, 0.35 - 0.1j, 0.35 + 0.1j], (900, 1))
    for first in range(100, 900, 200):
        fly[first : first + 40, 3] = 0.1 - 0.65j
    rng = np.random.default_rng(0)
    heading = np.exp(1j * rng.normal(0, 0.1, 900).cumsum())[:, None]
    fly = SIZE * (fly * heading + 0.03 * heading.cumsum(axis=0))
    truth = np.stack([fly.real, fly.imag], axis=-1)
    result = refined(jittered(truth, 0.005), sure(truth), names=names)
    assert not harmed(result, truth, 0.05).any()


@pytest.mark.parametrize("spelling", ["low scores", "blank"])
@pytest.mark.parametrize(("out", "period"), [(3, 8), (6, 10), (4, 30)])
def test_a_withdrawn_tongue_is_not_vouched_for(spelling, out, period):
    rng, phase = np.random.default_rng(0), np.arange(600) % period
    xy = jittered(np.tile([[300.0, 200], [280, 260], [200, 120], [290, 245]], (600, 1, 1)), 0.004)
    xy[:, 3, 0] += 25 * np.sin(np.pi * (phase + 1) / (out + 1)) * (phase < out)
    scores, withdrawn = sure(xy), phase >= out
    xy[withdrawn, 3] += rng.normal(0, 8, (withdrawn.sum(), 2)) if spelling != "blank" else np.nan
    scores[withdrawn, 3] = rng.uniform(0, 0.25, withdrawn.sum())
    result = refined(xy, scores, names=FACE)
    np.testing.assert_array_equal(result.poses.scores[:, 3] > CUTOFF, ~withdrawn)
    assert result.moved[~withdrawn].max() < 3


def test_a_nose_that_leaves_the_picture_stays_doubted_and_its_return_is_believed():
    truth = dog(400)
    xy, scores = jittered(truth), sure(truth)
    for away in (slice(100, 160), slice(330, None)):
        xy[away, NOSE], scores[away, NOSE] = (5, 5), 0.04
    xy[162:170, NOSE] += 0.1 * SIZE
    scores[162:170, NOSE] = 0.3
    result = refined(xy, scores)
    assert (result.poses.scores[scores < 0.1] < 0.2).all()
    np.testing.assert_array_equal(result.xy[330:, NOSE], xy[330:, NOSE])
    assert not harmed(result, truth)[scores > 0.9].any()


def test_a_brief_occlusion_is_filled_and_vouched_for():
    truth = dog()
    xy, scores = jittered(truth), sure(truth)
    xy[100:102, NOSE], scores[100:102, NOSE] = np.nan, 0
    xy[200, NOSE], scores[200, NOSE] = (5, 5), 0.02
    result = refined(xy, scores)
    assert not harmed(result, truth, 0.03).any()
    assert result.reasons[[100, 101, 200], NOSE].tolist() == [Reason.FILLED] * 2 + [Reason.OUTLIER]


@pytest.mark.parametrize("fault", ["turned about", "elsewhere"])
def test_a_whole_body_that_jumps_for_a_few_frames_is_put_back(fault):
    truth = dog(view="top")
    xy = jittered(truth, 0.005)
    centres = xy[150:153].mean(axis=1, keepdims=True)
    xy[150:153] = 2 * centres - xy[150:153] if fault == "turned about" else xy[150:153] + SIZE
    result = refined(xy, sure(xy))
    wrong = misses(result.xy, truth) > 0.1
    assert not (wrong & (result.poses.scores > CUTOFF)).any()
    assert wrong[150:153].mean() < 0.25


def test_a_point_that_freezes_while_the_body_walks_on_is_not_believed():
    truth = dog()
    xy = jittered(truth, 0.005)
    xy[101:130, NOSE] = xy[100, NOSE]
    assert misses(xy, truth).max() > 0.5
    result = refined(xy, sure(xy))
    assert misses(result.xy, truth)[result.poses.scores > CUTOFF].max() < 0.15


def test_a_tail_that_is_held_on_the_nose_is_not_believed():
    truth, [tail] = dog(900), points("tail_base")
    xy = jittered(truth)
    xy[400:480, tail] = jittered(truth, seed=1)[400:480, NOSE]
    result = refined(xy, sure(xy))
    assert (result.reasons[400:480, tail] == Reason.OUTLIER).all()
    assert misses(result.xy, truth).max() < 0.06


def test_a_paw_on_the_wrong_elbow_is_put_back_by_its_bones():
    truth, [other] = dog(gait="trot"), points("right_front_paw")
    xy = jittered(truth, 0.004)
    xy[100:160, [PAW, other]] = xy[100:160, [other, PAW]]
    result = refined(xy, sure(xy))
    assert misses(result.xy, truth).max() < 0.05


def test_no_repair_is_vouched_for_with_an_impossible_bone():
    truth, [elbow] = dog(600, gait=None), points("left_elbow")
    seen = faulty(truth, jumps=0.1, episode=10)
    result = poseprior.refine(seen)
    longest = misses(truth[:, PAW], truth[:, elbow]).max()
    assert np.nanmax(misses(seen.xy[:, PAW], seen.xy[:, elbow])) > 2 * longest
    ends = result.poses.scores[:, [PAW, elbow]].min(axis=1) > CUTOFF
    ends &= (result.reasons[:, [PAW, elbow]] > Reason.NOISE).any(axis=1)
    assert ends.sum() > 10
    assert misses(result.xy[ends, PAW], result.xy[ends, elbow]).max() < 1.4 * longest


@pytest.mark.parametrize("scale", [100, 0.05])
def test_scores_stay_on_the_files_own_scale(scale):
    seen = faulty(dog())
    plain, scaled = map(poseprior.refine, (seen, replace(seen, scores=scale * seen.scores)))
    np.testing.assert_allclose(scaled.xy, plain.xy, atol=0.01 * SIZE)
    np.testing.assert_allclose(scaled.poses.scores / scale, plain.poses.scores, atol=0.03)
    assert (plain.poses.scores[plain.repaired] > CUTOFF).mean() > 0.3


@pytest.mark.parametrize("kind", ["median filter", "whole pixels", "coarse grid"])
def test_filtered_and_rounded_tracks_are_no_worse_and_lose_their_jumps(kind):
    truth = np.concatenate([np.repeat(dog()[:1], 200, axis=0), dog()])
    xy = jittered(truth, 0.002)
    grid = {"whole pixels": 1, "coarse grid": 4}.get(kind)
    xy = grid * np.round(xy / grid) if grid else median_filter(xy, (3, 1, 1))
    before = misses(xy, truth)
    xy[[100, 350], NOSE] += 0.3 * SIZE
    result = refined(xy, sure(xy))
    assert misses(result.xy, truth).mean() <= 1.01 * before.mean()
    assert misses(result.xy, truth).max() < before.max() + 0.01
    assert (result.poses.scores < CUTOFF).sum() <= 2


def test_rest_and_gait_can_share_a_file_or_a_folder():
    truth, walk = dog(), faulty(dog())
    asleep = jittered(np.repeat(truth[:1], 3000, axis=0), 0.002)
    both = track(np.r_[asleep, walk.xy], np.r_[sure(asleep), walk.scores])
    alone = misses(poseprior.refine(walk).xy, truth).mean()
    in_folder = poseprior.refine([track(asleep, sure(asleep)), walk])[1]
    assert misses(in_folder.xy, truth).mean() < 1.05 * alone
    in_file = misses(poseprior.refine(both).xy[3000:], truth).mean()
    assert in_file < 0.65 * np.nanmean(misses(walk.xy, truth))


def test_random_numbers_among_good_files_are_found_out_and_left_alone():
    noise = np.random.default_rng(0).uniform(0, 500, (300, len(NAMES), 2))
    good, bad = poseprior.refine([faulty(dog()), track(noise, sure(noise))])
    assert (good.checks[0].trust, bad.checks[0].trust) == (1, 0)
    assert "Nothing is changed" in bad.summary()
    np.testing.assert_array_equal(bad.xy, noise)


def test_a_seldom_seen_paw_loses_its_jumps():
    truth, rows = dog(900), [124, 365, 843]
    xy, scores, hidden = jittered(truth), sure(truth), np.arange(900) % 120 >= 12
    xy[hidden, PAW], scores[hidden, PAW] = (5, 5), 0.02
    xy[rows, PAW, 1] += SIZE
    result = refined(xy, scores)
    assert misses(result.xy, truth)[rows, PAW].max() < 0.06
    np.testing.assert_array_equal(result.xy[hidden, PAW], xy[hidden, PAW])


@pytest.mark.parametrize("rows", [2, 3, 5, 10, 30])
def test_a_few_numbered_photographs_are_not_smoothed_into_each_other(rows):
    xy = photographs(rows, seed=rows)
    result = refined(xy, sure(xy), names=PHOTOGRAPHED)
    assert (result.moved < 0.05 * body_size(xy)[:, None]).mean() > 0.99
    assert (result.poses.scores > CUTOFF).mean() > 0.99
