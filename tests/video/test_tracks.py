"""What the video refiner does to tracks with planted faults, through the public function."""

from dataclasses import replace

import numpy as np
import pytest
from tracks import (
    BODY,
    NAMES,
    NOSE,
    PAW,
    SIZE,
    dog,
    faulty,
    jittered,
    misses,
    points,
    refined,
    track,
)

import poseprior
from poseprior import rig, schemes
from poseprior.poses import Poses, Reason, body_size
from poseprior.prior.prior import BodyPrior
from poseprior.refine.refiner import Clip
from poseprior.refine.video.inference import first_pass
from poseprior.refine.video.refiner import VideoRefiner
from poseprior.refine.video.track import Track

REFINER = VideoRefiner("generic", 0)


def adapted(*files):
    """Return the state of the first of these clips, when each is a file."""
    shared = REFINER.fit([[clip] for clip in files], BodyPrior(BODY), None)
    return REFINER.adapt(files[:1], BodyPrior(BODY), shared).state


@pytest.mark.parametrize(
    ("motion", "faults", "left"),
    [
        ({}, {}, 0.55),
        ({"gait": "gallop"}, {}, 0.67),
        ({"view": "top", "gait": None}, {}, 0.5),
        ({"fps": 120, "gait": "trot"}, {"episode": 10}, 0.55),
        ({}, {"scores": "constant"}, 0.65),
        ({}, {"scores": "uninformative"}, 0.78),
        ({}, {"scores": "saturated", "jitter": 0.003}, 0.5),
    ],
)
def test_much_of_a_faulty_detectors_error_goes(motion, faults, left):
    truth = dog(**motion)
    seen = faulty(truth, **faults)
    after = misses(poseprior.refine(seen).xy, truth).mean()
    assert after < left * np.nanmean(misses(seen.xy, truth))


@pytest.mark.parametrize("motion", [{}, {"gait": "gallop"}, {"gait": None, "view": "top"}])
def test_a_right_track_stays_put(motion):
    result = refined(dog(**motion))
    assert result.moved.max() < 0.02 * SIZE
    assert result.moved.mean() < 0.002 * SIZE


@pytest.mark.parametrize("length", [1, 6, 70])
@pytest.mark.parametrize(
    ("one", "other"),
    [
        (points("left_elbow", "left_front_paw"), points("right_elbow", "right_front_paw")),
        (
            points("left_hip", "left_knee", "left_back_paw"),
            points("right_hip", "right_knee", "right_back_paw"),
        ),
        (points("left_front_paw"), points("left_back_paw")),
    ],
)
def test_swapped_legs_are_put_back(one, other, length):
    truth = dog()
    apart = misses(truth[:, one[-1]], truth[:, other[-1]])
    first = 100 + np.minimum(apart[100:140], apart[99 + length : 139 + length]).argmax()
    during = slice(first, first + length)
    xy = jittered(truth)
    xy[during, one + other] = xy[during, other + one]

    result = refined(xy)

    assert misses(result.xy, truth).max() < 0.05
    paws = [one[-1], other[-1]]
    assert (result.reasons[during, paws] != Reason.NOISE).all()
    if length > 1:
        assert (result.reasons[during, paws] == Reason.SWAP).all()
    assert not (np.delete(result.reasons, during, axis=0) == Reason.SWAP).any()


def test_a_score_travels_with_its_swapped_point():
    truth = dog()
    one, other = points("left_elbow", "left_front_paw"), points("right_elbow", "right_front_paw")
    first = 100 + misses(truth[100:140, one[1]], truth[100:140, other[1]]).argmax()
    during, xy = slice(first, first + 3), jittered(truth)
    scores = np.random.default_rng(0).uniform(0.85, 1, xy.shape[:2])
    scores[during, PAW] = 0.3
    for values in (xy, scores):
        values[during, one + other] = values[during, other + one]
    clip = Clip(xy, scores, np.arange(len(xy)))
    state = adapted(clip)

    first = first_pass(Track.of([clip], state.sure_score, state.size), state.detector)

    assert (first.track.scores[during, PAW] < 0.35).all()
    assert (first.track.scores[during, other[1]] > 0.8).all()


@pytest.mark.parametrize(("length", "distance"), [(1, 0.2), (8, 0.4), (30, 0.8), (8, 3), (8, 50)])
def test_a_confident_jump_is_replaced(length, distance):
    truth, during = dog(), slice(140, 140 + length)
    xy = jittered(truth)
    xy[during, NOSE, 1] += distance * SIZE
    result = refined(xy)
    assert misses(result.xy, truth).max() < 0.05
    assert (result.reasons[during, NOSE] == Reason.OUTLIER).all()


def test_a_hidden_leg_keeps_its_stride():
    truth, during = dog(400), slice(160, 240)
    leg = points("left_elbow", "left_front_paw")
    xy = jittered(truth)
    xy[during, leg] = np.nan
    result = refined(xy)
    stride = (truth[during, PAW] - truth[during, 1]).std(axis=0) / SIZE
    assert misses(result.xy, truth)[during, PAW].mean() < 0.5 * np.hypot(*stride)
    assert (result.reasons[during, leg] == Reason.FILLED).all()


def test_uncertainty_grows_with_the_gap():
    xy = jittered(dog(400, gait=None))
    for first, length in ((60, 1), (150, 9), (250, 61)):
        xy[first - length // 2 : first + length // 2 + 1, NOSE] = np.nan
    result = refined(xy)
    variance = result.covariance[:, NOSE, 0]
    assert variance[60] < variance[150] < variance[250]
    assert variance[220] < variance[223] < variance[250]  # it levels off within ten frames
    assert result.poses.scores[250, NOSE] < result.poses.scores[60, NOSE]


def test_confidence_and_covariance_are_calibrated():
    truths = [dog(400, gait=None, seed=seed) for seed in range(3)]
    results = poseprior.refine([faulty(t, n, jitter=0.02, episode=8) for n, t in enumerate(truths)])
    truth = np.concatenate(truths)
    xy, confidence, covariance, reasons = (
        np.concatenate([getattr(result, name) for result in results])
        for name in ("xy", "confidence", "covariance", "reasons")
    )
    miss, mended = np.linalg.norm(xy - truth, axis=-1), reasons > Reason.NOISE
    hit = miss < 0.05 * body_size(truth)[:, None]
    high, low = mended & (confidence >= 0.85), mended & (confidence < 0.85)
    assert min(high.sum(), low.sum()) > 100
    assert confidence[high].mean() == pytest.approx(hit[high].mean(), abs=0.07)
    # These gaps fall at random. Real ones hide the hard moments, and long ones are scored for that.
    assert confidence[low].mean() < hit[low].mean() < hit[high].mean() - 0.1
    within = miss**2 < -np.log(0.2) * (covariance[..., 0] + covariance[..., 2])
    assert 0.65 < within[mended & np.isfinite(covariance[..., 0])].mean() < 0.95


def test_faulty_frames_are_the_least_plausible():
    xy = jittered(dog())
    xy[[50, 200], :4] += 0.3 * SIZE
    assert set(refined(xy).plausibility.argsort()[:2]) == {50, 200}


def test_a_point_that_is_only_guessed_at_is_left_as_it_came():
    truth = dog(900)
    scores = np.random.default_rng(0).uniform(0.8, 1, truth.shape[:2])
    scores[100:, NOSE] /= 40
    xy = jittered(truth)
    xy[700:705, NOSE] += 0.3 * SIZE
    result = refined(xy, scores)
    np.testing.assert_array_equal(result.xy[100:, NOSE], xy[100:, NOSE])
    np.testing.assert_array_equal(result.poses.scores[100:, NOSE], scores[100:, NOSE])


@pytest.mark.parametrize("spelling", ["blank", "scores"])
def test_an_absent_animal_stays_absent(spelling):
    seen = faulty(dog())
    xy, scores = seen.xy.copy(), seen.scores.copy()
    xy[100:140] = (
        np.nan if spelling == "blank" else np.random.default_rng(0).uniform(0, 900, (40, 15, 2))
    )
    scores[100:140] = 0.01
    result = refined(xy, scores)
    np.testing.assert_array_equal(result.xy[100:140], xy[100:140])
    np.testing.assert_array_equal(result.poses.scores[100:140], scores[100:140])
    assert misses(result.xy, dog())[np.r_[90:100, 140:150]].mean() < 0.02


@pytest.mark.parametrize("boundary", ["absence", "numbers"])
def test_nothing_passes_a_boundary(boundary):
    seen = faulty(dog())
    xy, frames = seen.xy.copy(), np.arange(300)
    if boundary == "absence":
        xy[149] = np.nan
    else:
        frames[150:] += 1
    clip = Clip(xy, seen.scores, frames)
    state = adapted(clip)
    whole, alone = (REFINER.predict([c], state) for c in (clip, clip.take(slice(150, None))))
    np.testing.assert_allclose(whole.xy[150:], alone.xy, atol=1e-3 * SIZE)


def test_a_cut_stays_sharp():
    truth = np.concatenate([dog()[:150], dog(seed=1)[150:] + 0.4 * SIZE])
    assert misses(refined(jittered(truth)).xy, truth).max() < 0.04


def test_two_animals_that_trade_identities_are_not_blended():
    one, other = dog(), dog(seed=1) + np.array([0, 0.5 * SIZE])
    truth = np.concatenate(
        [one[:140], other[140:143], one[143:], other[:140], one[140:143], other[143:]]
    )
    poses = track(jittered(truth), frames=np.tile(np.arange(300), 2))
    result = poseprior.refine(replace(poses, tracks=np.repeat([0, 1], 300), track_names=("a", "b")))
    nearer = np.minimum(*(misses(result.xy, np.tile(each, (2, 1, 1))) for each in (one, other)))
    assert nearer[result.poses.scores > 0.6].max() < 0.06


def test_a_fast_paw_is_not_flattened_or_delayed():
    truth = dog(gait="trot")
    xy = refined(jittered(truth, 0.012)).xy
    true_speed, speed = (np.diff(path[:, PAW, 0]) for path in (truth, xy))
    fastest = np.abs(true_speed) > np.quantile(np.abs(true_speed), 0.85)
    assert speed[fastest].mean() / true_speed[fastest].mean() == pytest.approx(1, abs=0.04)
    velocity = np.gradient(truth[:, PAW, 0])
    delay = -(xy - truth)[:, PAW, 0] @ velocity / (velocity @ velocity)
    assert abs(delay) < 0.05  # frames


@pytest.mark.parametrize("fps", [30, 60])
def test_strides_of_a_few_frames_are_neither_jitter_nor_faults(fps):
    names = ("nose", "tail_base", *(name for name in NAMES if name.endswith("paw")))
    [body] = schemes.resolve(names, len(names)).bodies
    below, truths = rig.camera_at(*np.array([[1.0], [-1.57], [0]]))[0], []
    for seed, gait in enumerate(("walk", "trot", "gallop")):
        xy = rig.project(body.anatomy @ rig.sample_motion(200, fps, "rodent", gait, seed), below)
        truths.append(xy * SIZE / np.median(body_size(xy)))
    results = poseprior.refine([track(jittered(xy, 0.004), names=names) for xy in truths])
    for result, truth in zip(results, truths, strict=True):
        assert (misses(result.xy, truth) > 0.05).mean() < 0.005


def test_a_bout_of_scratching_survives():
    scratch = np.zeros((300, len(NAMES), 2))
    scratch[140:160, PAW] = 0.07 * SIZE * np.sin(1.7 * np.arange(20))[:, None]
    xy = refined(jittered(dog() + scratch, 0.004)).xy
    assert ((xy - dog()) * scratch).sum() > 0.8 * np.square(scratch).sum()


def test_a_limp_survives_among_sound_animals():
    lame, sound = dog(gait="trot", limp=0.6), dog(gait="trot")
    others = [faulty(dog(gait="trot", seed=seed), seed) for seed in (1, 2, 3)]
    limp = (lame - sound)[:, PAW, 1] - (lame - sound)[:, PAW, 1].mean()
    kept = (poseprior.refine([faulty(lame), *others])[0].xy - sound)[:, PAW, 1] @ limp
    assert limp.std() > 0.01 * SIZE
    assert kept / (limp @ limp) > 0.9


@pytest.mark.parametrize("frames", [8, 20])
def test_a_stumble_survives(frames):
    truth = dog().copy()
    dip = np.hanning(frames + 2)[1:-1, None] * SIZE
    truth[150 : 150 + frames, points("left_elbow", "left_front_paw", "nose"), 1] += dip * (
        0.06,
        -0.15,
        0.2,
    )
    result = refined(jittered(truth))
    assert misses(result.xy, truth)[145:170].max() < 0.035


def test_short_clips_lose_nothing_by_company():
    truths = [dog(30, gait="walk", seed=seed) for seed in range(12)]
    clips = [faulty(truth, seed) for seed, truth in enumerate(truths)]
    together, apart = (
        misses(np.array([r.xy for r in poseprior.refine(clips, separately=s)]), truths)
        for s in (False, True)
    )
    assert together.mean() < 1.02 * apart.mean()


def test_a_short_clip_borrows_a_point_that_it_never_shows():
    truths = [dog(30, seed=seed) for seed in range(8)]
    clips = [track(jittered(truth)) for truth in truths]
    clips[0].xy[:, 1] = np.nan
    joined = [Clip(clip.xy, clip.scores, clip.frames) for clip in clips]
    found = REFINER.predict(joined[:1], adapted(*joined))
    assert misses(found.xy, truths[0])[:, 1].mean() < 0.06


def test_pieces_with_context_show_no_seam():
    seen = faulty(dog(1300, gait=None))
    clip = Clip(seen.xy, seen.scores, seen.frames + 7)
    state = adapted(clip)
    piece = clip.take(slice(501 - REFINER.context, 777 + REFINER.context))
    whole, part = (REFINER.predict([c], state) for c in (clip, piece))
    inside = part.xy[REFINER.context : -REFINER.context]
    np.testing.assert_allclose(whole.xy[501:777], inside, atol=1e-3 * SIZE)


def test_the_result_follows_a_shift_and_a_scale():
    seen = faulty(dog())
    change = 0.01
    moved = poseprior.refine(replace(seen, xy=seen.xy * change + 1e4))
    assert misses((moved.xy - 1e4) / change, poseprior.refine(seen).xy).max() < 2e-3


@pytest.mark.parametrize("columns", [[0, 2], [0, 1, 2, 5], list(range(15))])
def test_a_skeleton_with_unknown_names_is_refined(columns):
    truth = dog()[:, columns]
    xy = jittered(truth, 0.012)
    xy[100:104, 0] += 0.3 * SIZE
    names = tuple(f"p{n}" for n in columns)
    result = poseprior.refine(Poses(xy, None, names, np.arange(300)))
    assert misses(result.xy, truth).mean() < 0.75 * misses(xy, truth).mean()
    assert misses(result.xy, truth).max() < 0.06


def test_frames_out_of_order_are_stills():
    xy = dog(gait=None) - dog(gait=None).mean(axis=1, keepdims=True)
    xy = np.random.default_rng(0).permutation(
        xy * np.random.default_rng(1).choice([-1, 1], (300, 1, 1))
    )
    result = refined(xy)
    assert not result.settings["video"]
    assert result.moved.mean() < 0.005 * SIZE


@pytest.mark.parametrize("frames", [0, 1, 2, 7, 8, 129])
@pytest.mark.parametrize("content", ["moving", "frozen", "one spot", "missing", "sparse"])
def test_degenerate_clips_give_finite_answers_without_warnings(frames, content):
    xy = {
        "moving": jittered(dog()),
        "frozen": np.tile(dog()[:1], (300, 1, 1)),
        "one spot": np.zeros((300, 15, 2)),
        "missing": np.full((300, 15, 2), np.nan),
        "sparse": np.where(np.random.default_rng(0).random((300, 15, 1)) < 0.8, np.nan, dog()),
    }[content][:frames]
    clips = [Clip(xy, None, np.arange(frames))]
    with np.errstate(over="raise", divide="raise", invalid="raise"):
        found = REFINER.predict(clips, adapted(*clips))
    given, placed = np.isfinite(xy[..., 0]), np.isfinite(found.xy[..., 0])
    assert (misses(found.xy, xy)[given & placed] > 0.05).sum() <= 0.05 * given.sum()
    assert placed[given].all() or content == "sparse"
    assert np.isfinite(found.covariance[placed]).all()
    assert ((found.confidence[placed] >= 0) & (found.confidence[placed] <= 1)).all()


def test_clips_with_very_different_jitter_do_as_well_together_as_apart():
    truths = dog(), dog(seed=3)
    clips = [
        track(jittered(truth, share)) for truth, share in zip(truths, (0.004, 0.03), strict=True)
    ]
    together, apart = (poseprior.refine(clips, separately=flag) for flag in (False, True))
    for shared, alone, truth in zip(together, apart, truths, strict=True):
        assert misses(shared.xy, truth).mean() < 1.2 * misses(alone.xy, truth).mean()
