from dataclasses import replace

import numpy as np
import pytest

from poseprior import rig
from poseprior.poses import body_size
from poseprior.prior.lifting import ANGLES, Deformation, Template, lift
from poseprior.rig.bones import HINGES
from poseprior.rig.species import sample_builds
from poseprior.rig.stills import sample_figures
from poseprior.schemes import LANDMARKS, built_in_schemes, resolve


def body_of(scheme):
    return resolve(None, len(built_in_schemes()[scheme].keypoints), scheme).bodies[0]


def photographed(xyz, views=rig.VIEWS):
    return 150 * rig.to_camera(xyz, rig.sample_cameras(len(xyz), 5, views)) + [400, 300, 0]


def depth_error_over_flat(estimate, truth):
    ours, real = (
        xyz[..., 2] - xyz[..., 2].mean(axis=1, keepdims=True) for xyz in (estimate, truth)
    )
    return np.abs(ours - real).mean() / np.abs(real).mean()


@pytest.fixture(scope="module")
def tigers():
    body = body_of("atrw")
    truth = photographed(body.anatomy @ rig.sample_poses(40, "tiger", 7))
    return body, truth, lift(truth[..., :2], body, "tiger")


def test_derivatives_match_finite_differences():
    anatomy = body_of("atrw").anatomy
    template = Template(anatomy, "dog", 0)
    deformation = Deformation(template, anatomy, np.ones(15))
    xy = np.random.default_rng(0).normal(size=(3, 15, 2))
    parameters = template.guess(xy, np.ones((3, 15)), 1, template.typical).parameters
    low, high = np.radians([hinge.limits for hinge in HINGES.values()]).T
    parameters[:, ANGLES] = parameters[:, ANGLES].clip(low + 0.02, high - 0.02)
    _, jacobian = deformation.image(parameters)
    for nudge in np.eye(parameters.shape[1]):
        after, before = (deformation.image(parameters + sign * 0.01 * nudge)[0] for sign in (1, -1))
        np.testing.assert_allclose((after - before) / 0.02, jacobian @ nudge, atol=2e-3)


def test_planted_depth_is_recovered(tigers):
    _, truth, lifted = tigers
    assert lifted.good.all()
    assert lifted.errors.mean() < 0.01
    assert depth_error_over_flat(lifted.xyz, truth) < 0.35
    np.testing.assert_allclose(lifted.xyz[..., :2], truth[..., :2], atol=1e-6)


def test_canonical_poses_face_forward_and_match_the_cameras_view(tigers):
    body, _, lifted = tigers
    withers, croup = (lifted.landmarks[:, LANDMARKS.index(name)] for name in ("withers", "croup"))
    assert (withers[:, 0] > croup[:, 0]).all()
    assert np.abs(body.anatomy @ lifted.landmarks - lifted.points).mean() < 0.02
    canonical, seen = (
        np.linalg.norm(xyz[:, 1:] - xyz[:, :1], axis=-1) for xyz in (lifted.points, lifted.xyz)
    )
    np.testing.assert_allclose(canonical / canonical[:, :1], seen / seen[:, :1], rtol=1e-5)


def test_shift_and_scale_of_the_image_change_nothing(tigers):
    body, truth, lifted = tigers
    moved = lift(4 * truth[..., :2] - 1000, body, "tiger")
    np.testing.assert_allclose(moved.points, lifted.points, atol=1e-2)


def test_missing_points_are_placed(tigers):
    body, truth, _ = tigers
    hidden = np.random.default_rng(0).random(truth.shape[:2]) < 0.2
    lifted = lift(np.where(hidden[..., None], np.nan, truth[..., :2]), body, "tiger")
    misses = np.linalg.norm((lifted.xyz - truth)[..., :2], axis=-1)
    assert np.median((misses / body_size(truth[..., :2])[:, None])[hidden]) < 0.06


def test_bad_labels_are_not_good_fits(tigers):
    body, truth, _ = tigers
    xy = truth[..., :2].copy()
    rng = np.random.default_rng(0)
    xy[:5] = [rng.permutation(pose) for pose in xy[:5]]
    xy[5, body.names.index("center"), 1] += 0.4 * body_size(xy[5])
    xy[6, 4:] = np.nan
    xy[7] = 12.0
    lifted = lift(xy, body, "tiger")
    assert not lifted.good[:8].any()
    assert lifted.good[8:].all()
    assert np.isnan(lifted.xyz[6:8]).all()
    assert np.isnan(lifted.errors[6:8]).all()


def test_a_portrait_is_not_a_good_fit():
    body = body_of("superanimal-quadruped")
    xy = photographed(body.anatomy @ rig.sample_poses(10, "dog"), "side")[..., :2]
    xy[:5, 13:] = np.nan
    assert lift(xy, body, "dog").good.tolist() == [False] * 5 + [True] * 5


@pytest.mark.parametrize("count", [0, 3])
def test_nothing_to_lift(count):
    lifted = lift(np.full((count, 15, 2), np.nan), body_of("atrw"))
    assert lifted.xyz.shape == (count, 15, 3)
    assert not lifted.good.any()


def test_points_that_the_rig_does_not_know_are_left_out(tigers):
    body, truth, _ = tigers
    body = replace(body, anatomy=body.anatomy * (np.arange(15) != 3)[:, None])
    lifted = lift(truth[:3, :, :2], body, "tiger")
    assert (np.isnan(lifted.points).any(axis=(0, 2)) == ~body.known).all()


def test_a_new_species_proportions_are_learnt():
    rng = np.random.default_rng(1)
    build = sample_builds(40, "deer", rng)
    build["neck"] *= 2.5
    landmarks, body = sample_figures(build, rng).landmarks(), body_of("animal-pose")
    lifted = lift(photographed(body.anatomy @ landmarks)[..., :2], body, "deer")

    def neck_over_back(xyz):
        poll, withers, tail = (xyz[:, LANDMARKS.index(n)] for n in ("poll", "withers", "tail_base"))
        return np.mean(
            np.linalg.norm(poll - withers, axis=1) / np.linalg.norm(tail - withers, axis=1)
        )

    assert neck_over_back(lifted.landmarks) == pytest.approx(neck_over_back(landmarks), rel=0.1)


def test_the_papers_forty_points_reduce_to_atrws_fifteen():
    cat, atrw = body_of("cat40"), body_of("atrw")
    landmarks = rig.sample_poses(20, "cat", 3, "walk")
    lifted = lift(photographed(cat.anatomy @ landmarks)[..., :2], cat, "cat")
    landmarks -= landmarks[:, [LANDMARKS.index("back_middle")]]
    assert lifted.good.all()
    assert np.linalg.norm(atrw.anatomy @ (lifted.landmarks - landmarks), axis=-1).mean() < 0.1


def test_a_real_dogs_depth_is_recovered(data):
    capture = np.load(data / "mocap" / "dog_mann.npz")
    names = capture["names"].tolist()
    truth = photographed(capture["xyz"][::200].astype(float), ("side", "front", "behind"))
    lifted = lift(truth[..., :2], resolve(names, len(names)).bodies[0])
    assert depth_error_over_flat(lifted.xyz, truth) < 0.5
