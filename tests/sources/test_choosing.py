"""Candidates inside the posterior, with a planted picture in place of a network."""

from dataclasses import replace

import numpy as np
import pytest
from tracks import NAMES, NOSE, PAW, SIZE, dog, jittered, misses, points, track

from poseprior import Reason
from poseprior.poses import Candidates
from poseprior.refine import together
from poseprior.refine.observations import modes, reliability
from poseprior.refine.settings import Settings

TRUTH = dog()
OTHER_PAW = NAMES.index("right_front_paw")


def candidates(places, claims, sources, own=True):
    xy, claims = np.stack(places, axis=2), np.stack(claims, axis=2)
    in_view = np.ones(claims.shape[:2])
    return Candidates(xy, claims, claims, claims, in_view, np.full(len(xy), SIZE), sources, own)


def everywhere(claim):
    return np.full(TRUTH.shape[:2], claim)


def with_picture(poses, peaks, masses, in_view=None, **options):
    given = candidates([poses.xy, *peaks], [poses.scores / 0.9, *masses], (0, *[1] * len(peaks)))
    given = given if in_view is None else replace(given, in_view=in_view)
    learnt = reliability.learn(given, np.full(2, 0.01**2), independent=False)
    observed = replace(poses, candidates=learnt.of(given))
    return together.refine_each([observed], Settings.of(**options))[0]


def test_a_mode_is_that_of_a_dense_grid():
    rng = np.random.default_rng(0)
    xy = rng.normal(0, 0.008, (2, 4, 50)).astype(np.float32)
    xy[:, 3] += 0.4
    chances = np.tile(np.float32([[0.9], [0.8], [0.5], [0.4]]), 50)
    variances = np.tile(np.float32([[1], [2], [1.5], [1]]) * 1e-4, 50)
    evidence = modes.Evidence(xy, chances, variances, np.array([0, 1, 2, 2]))
    grid = np.stack(np.meshgrid(*[np.linspace(-0.04, 0.04, 161)] * 2)).reshape(2, -1)
    squares = np.square(xy[..., None] - grid[:, None, None]).sum(axis=0)
    each = chances[..., None] * (1 + squares / (6 * variances[..., None])) ** -4
    each /= variances[..., None] / 0.3**2
    posterior = (each[0] + 0.1) * (each[1] + 0.2) * (each[2] + each[3] + 0.1)
    np.testing.assert_allclose(
        modes.choose(evidence).xy, grid[:, posterior.argmax(axis=1)], atol=0.001
    )


def test_planted_reliabilities_are_recovered():
    rng = np.random.default_rng(1)
    deviations, right = np.array([0.006, 0.008, 0.013]), np.array([0.7, 0.97, 0.9])
    places = []
    for seed, (deviation, share) in enumerate(zip(deviations, right, strict=True)):
        lost = rng.random((*TRUTH.shape[:2], 1)) > share
        places.append(jittered(TRUTH, deviation, seed) + lost * rng.normal(0, 80, TRUTH.shape))
    given = candidates(places, [everywhere(1.0)] * 3, (0, 1, 2), own=False)
    learnt = reliability.learn(given, np.full(3, 0.01**2), independent=True).of(given)
    np.testing.assert_allclose(learnt.chances.mean(axis=(0, 1)), right, atol=0.03)
    found = np.sqrt(learnt.variances.mean(axis=(0, 1)))
    np.testing.assert_allclose(found, deviations, rtol=0.3)


@pytest.mark.parametrize("video", [True, False])
def test_the_body_picks_a_lesser_peak_where_the_detector_is_lost(video):
    poses = track(jittered(TRUTH))
    poses.xy[100:130, NOSE] += np.random.default_rng(0).normal(0, 60, (30, 2))
    poses.scores[100:130, NOSE] = 0.2
    highest, lesser = jittered(TRUTH, seed=1), TRUTH + 500
    masses = everywhere(0.9), everywhere(0.01)
    highest[100:130, NOSE], lesser[100:130, NOSE] = TRUTH[100:130, 2], TRUTH[100:130, NOSE]
    masses[0][100:130, NOSE], masses[1][100:130, NOSE] = 0.55, 0.4
    result = with_picture(poses, [highest, lesser], masses, video=video)
    assert misses(result.xy, TRUTH)[100:130, NOSE].max() < 0.025
    assert result.supported[100:130, NOSE].all()
    assert not (result.supported & ~result.repaired).any()
    assert result.poses.candidates is None


@pytest.mark.parametrize("video", [True, False])
def test_a_picture_alone_does_not_overrule_a_sure_and_plausible_point(video):
    poses, peaks = track(jittered(TRUTH)), jittered(TRUTH, seed=1)
    peaks[100:130, PAW] = TRUTH[100:130, OTHER_PAW]
    result = with_picture(poses, [peaks], [everywhere(0.9)], video=video)
    assert misses(result.xy, TRUTH)[100:130, PAW].max() < 0.05
    assert (result.poses.scores[100:130, PAW] == 0.9).mean() > 0.9


def test_it_says_which_leg_is_which_and_obeys_the_kinds_of_repair():
    left, right = (points(f"{side}_elbow", f"{side}_front_paw") for side in ("left", "right"))
    poses = track(jittered(TRUTH))
    poses.xy[100:160, left + right] = poses.xy[100:160, right + left]
    poses.scores[100:160, left + right] = 0.4
    picture = [jittered(TRUTH, seed=1)], [everywhere(0.9)]
    far = misses(poses.xy, TRUTH) > 0.15
    result = with_picture(poses, *picture)
    assert (misses(result.xy, TRUTH)[far] < 0.04).all()
    assert (result.reasons[far] == Reason.SWAP).all()
    withheld = with_picture(poses, *picture, repair="noise,outliers")
    np.testing.assert_array_equal(withheld.xy[far], poses.xy[far])


def test_a_gap_is_vouched_for_only_if_the_picture_shows_the_point():
    poses, masses, in_view = track(jittered(TRUTH)), everywhere(0.9), everywhere(1.0)
    poses.xy[50:52, PAW] = poses.xy[200:230, PAW] = np.nan
    masses[50:52, PAW], in_view[50:52, PAW] = 0.02, 0.03
    scores = with_picture(poses, [jittered(TRUTH, seed=1)], [masses], in_view).poses.scores[:, PAW]
    [alone] = together.refine_each([poses], Settings())
    assert scores[50:52].max() < 0.1 < alone.poses.scores[50:52, PAW].min()
    assert scores[205:225].min() > alone.poses.scores[205:225, PAW].max()


def test_rows_that_were_not_looked_at_are_as_without_the_picture():
    poses, peaks, masses = track(jittered(TRUTH)), jittered(TRUTH, seed=1), everywhere(0.9)
    peaks[100:], masses[100:] = np.nan, np.nan
    [alone] = together.refine_each([poses], Settings(video=False))
    result = with_picture(poses, [peaks], [masses], video=False)
    np.testing.assert_array_equal(result.xy[100:], alone.xy[100:])
    assert misses(result.xy, TRUTH)[:100].mean() < misses(alone.xy, TRUTH)[:100].mean()


def test_a_rare_pose_that_the_picture_shows_is_not_left_at_the_detector_s_guess():
    rare, truth = slice(None, None, 20), TRUTH.copy()
    truth[rare, PAW] += np.random.default_rng(0).normal(0, SIZE / 3, truth[rare, PAW].shape)
    poses = track(jittered(truth))
    poses.xy[rare, PAW] += 2 * SIZE
    poses.scores[rare, PAW] = 0.05
    result = with_picture(poses, [jittered(truth, seed=1)], [everywhere(0.98)], video=False)
    assert np.quantile(misses(result.xy, truth)[rare, PAW], 0.8) < 0.05
