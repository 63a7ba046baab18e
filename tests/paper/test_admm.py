import json
from dataclasses import asdict

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import poseprior
from poseprior import rig
from poseprior.evaluate.corruptions import add_noise
from poseprior.poses import Reason, body_size
from poseprior.prior.dictionary import rig_atoms
from poseprior.refine import admm
from poseprior.refine.admm.calibration import noise_floor
from poseprior.schemes import resolve

BODY = resolve(None, 15, "atrw").bodies[0]
ATOMS = rig_atoms(BODY)
EXACT = {"tolerance": 1e-6, "limit": 20_000}


def filmed(count, body=BODY):
    xyz = body.anatomy @ rig.sample_poses(count, "tiger", seed=3)
    return 200 * rig.to_camera(xyz, rig.sample_cameras(count, seed=3)) + 500


def errors(xy, truth):
    return np.linalg.norm(xy - truth, axis=-1) / body_size(truth)[:, None]


def refined(xy, scores=None, alpha=None):
    return admm.estimate(xy, scores, ATOMS, admm.calibrate(xy, scores, ATOMS, alpha))


@pytest.mark.parametrize("alpha", [0.003, 0.03, 0.3])
@pytest.mark.parametrize("weighted", [False, True])
def test_optimum_matches_an_independent_convex_solver(alpha, weighted):
    cp = pytest.importorskip("cvxpy")
    atoms, xy, weights = ATOMS[:10], add_noise(filmed(1)[..., :2], 5), np.ones((1, 15))
    if weighted:
        weights = np.random.default_rng(0).uniform(0.05, 0.8, (1, 15))
        xy[0, 4], weights[0, 4] = np.nan, 0
    ours = admm.solve(xy, weights, atoms, alpha, **EXACT)

    target = np.nan_to_num(xy[0]) / ours.scale[0]
    cameras, shift = [cp.Variable((2, 3)) for _ in atoms], cp.Variable((1, 2))
    fit = sum(b @ m.T for b, m in zip(atoms, cameras, strict=True)) + np.ones((15, 1)) @ shift
    misfit = cp.sum_squares(np.diag(np.sqrt(weights[0])) @ (fit - target))
    problem = cp.Problem(cp.Minimize(misfit / 2 + alpha * sum(map(cp.sigma_max, cameras))))
    problem.solve(solver="CLARABEL")

    answer = ours.xyz[0, :, :2] / ours.scale[0]
    cost = weights[0] @ np.square(answer - target).sum(axis=1) / 2 + alpha * ours.coefficients.sum()
    assert cost == pytest.approx(problem.value, rel=1e-3)
    np.testing.assert_allclose(answer, fit.value, atol=1e-3)


def test_prox_is_exact_and_is_not_soft_thresholding():
    """One orthonormal atom makes the solution the prox of the block that was planted."""
    rng = np.random.default_rng(0)
    points = rng.normal(size=(8, 3))
    atom = np.linalg.qr(points - points.mean(axis=0))[0]
    blocks = np.r_[rng.normal(size=(60, 2, 3)), [np.eye(2, 3), np.outer([1, 2], [1, 0, 1])]]
    blocks /= np.linalg.norm(blocks, axis=(1, 2), keepdims=True)
    left, (large, small), right = (
        part.T if part.ndim == 2 else part for part in np.linalg.svd(blocks, full_matrices=False)
    )
    for alpha in (0.1, 0.6, 1.3):
        first = np.maximum.reduce([large - alpha, (large + small - alpha) / 2, 0 * large])
        expected = left * np.c_[first, np.minimum(small, first)][:, None] @ right
        found = admm.solve(atom @ blocks.swapaxes(1, 2), None, atom[None], alpha, **EXACT)
        np.testing.assert_allclose(found.cameras[:, 0], expected, atol=5e-4)


def test_planted_coefficients_rotations_and_depth_are_recovered():
    rng = np.random.default_rng(0)
    atoms = rng.normal(size=(16, 41, 3))
    atoms -= atoms.mean(axis=1, keepdims=True)
    atoms /= np.linalg.norm(atoms, axis=(1, 2), keepdims=True)
    coefficients = np.array([rng.permutation([300.0, 200, *[0] * 14]) for _ in range(20)])
    turns = Rotation.from_quat(rng.normal(size=(320, 4))).as_matrix().reshape(20, 16, 3, 3)
    xyz = np.einsum("nk,nkab,kjb->nja", coefficients, turns, atoms) + np.array([640, 360, 0])
    xy = xyz[..., :2].copy()
    xy[:, :3] = np.nan
    found = admm.solve(xy, None, atoms, 3e-4, **EXACT)
    np.testing.assert_allclose(found.xyz, xyz, atol=0.5)
    np.testing.assert_allclose(found.coefficients * found.scale[:, None], coefficients, atol=2)


def test_each_pose_stops_on_its_own_residuals():
    xy = add_noise(filmed(40)[..., :2], 4)
    loose, tight = (
        admm.solve(xy, None, ATOMS, 0.02, tolerance=t, limit=9000) for t in (1e-2, 1e-4)
    )
    assert loose.residuals.max() < 1e-2
    assert tight.residuals.max() < 1e-4
    assert (loose.steps < tight.steps).all()
    assert len(set(tight.steps)) > 1
    assert (admm.solve(xy, None, ATOMS, 0.02, tolerance=0, limit=7).steps == 7).all()
    alone = admm.solve(xy[21:22], None, ATOMS, 0.02, tolerance=1e-2)
    np.testing.assert_allclose(alone.xyz[0], loose.xyz[21], atol=1e-6)


def test_solution_follows_shift_scale_and_rotation():
    xy = add_noise(filmed(20)[..., :2], 4)
    turn = 0.003 * np.array([[0.6, 0.8], [-0.8, 0.6]])
    plain, moved = (admm.solve(x, None, ATOMS, 0.02).xyz for x in (xy, xy @ turn + 1e5))
    np.testing.assert_allclose(moved[..., :2] - 1e5, plain[..., :2] @ turn, atol=1e-3)
    np.testing.assert_allclose(moved[..., 2], 0.003 * plain[..., 2], atol=1e-3)


@pytest.mark.parametrize("alpha", [0, 1e-6, 1e3])
def test_extreme_alphas_give_finite_answers(alpha):
    xy = filmed(20)[..., :2]
    found = refined(xy, alpha=alpha)
    assert np.isfinite(found.xy).all()
    assert np.isfinite(found.confidence).all()
    assert alpha > 1 or errors(found.xy, xy).max() < 0.005


def test_degenerate_poses_give_nan_and_spoil_no_others():
    xy = add_noise(filmed(30)[..., :2], 4)
    calibration = admm.calibrate(xy, None, ATOMS)
    broken = xy.copy()
    broken[0], broken[1], broken[2, 2:] = np.nan, 7.1, np.nan
    whole, found = (admm.estimate(x, None, ATOMS, calibration) for x in (xy, broken))
    assert np.isnan(found.xy[:3]).all()
    np.testing.assert_allclose(found.xy[3:], whole.xy[3:])
    for few in (broken[:0], broken[:2], xy[:1]):
        assert refined(few).xy.shape == few.shape


@pytest.mark.parametrize("percent", [2, 5])
def test_noise_is_measured_without_labels(percent):
    truth = filmed(1000)[..., :2]
    xy = add_noise(truth, percent)
    actual = (np.square(xy - truth).mean(axis=(1, 2)) / xy.var(axis=1).sum(axis=1)).mean()
    assert noise_floor(xy, np.ones((1000, 15)), ATOMS) == pytest.approx(actual, rel=0.15)


def test_alpha_follows_the_noise_and_survives_json():
    truth = filmed(400)[..., :2]
    calibrations = [admm.calibrate(add_noise(truth, level), None, ATOMS) for level in (0, 3, 6)]
    assert calibrations[0].alpha < calibrations[1].alpha / 2 < calibrations[2].alpha / 4
    reloaded = admm.Calibration(**json.loads(json.dumps(asdict(calibrations[0]))))
    assert errors(admm.estimate(truth, None, ATOMS, reloaded).xy, truth).max() < 0.001


@pytest.mark.parametrize("left_out", ["center", "center ear shoulder hip knee"])
def test_variety_of_pose_is_not_taken_for_noise(left_out):
    """Without ``center``, which lies on a line with two others, no three points are rigid."""
    body = BODY.only(np.array([name.split("_")[-1] not in left_out for name in BODY.names]))
    truth, atoms = filmed(500, body)[..., :2], rig_atoms(body)
    found = admm.estimate(truth, None, atoms, admm.calibrate(truth, None, atoms))
    assert np.quantile(errors(found.xy, truth), 0.99) < 0.02


def test_given_alpha_gives_the_papers_projection():
    xy = add_noise(filmed(30)[..., :2], 4)
    expected = admm.solve(xy, None, ATOMS, 0.05).xyz[..., :2]
    np.testing.assert_allclose(refined(xy, alpha=0.05).xy, expected)


def test_noise_is_removed_and_the_uncertainty_is_honest():
    truth = filmed(600)
    xy = add_noise(truth[..., :2], 4)
    xy[np.random.default_rng(0).random(xy.shape[:2]) < 0.08] = np.nan
    found, missing = refined(xy), np.isnan(xy[..., 0])
    after = errors(found.xy, truth[..., :2])
    assert after[~missing].mean() < 0.85 * np.nanmean(errors(xy, truth[..., :2]))
    assert (found.reasons[missing] == Reason.FILLED).all()
    inside = np.square(found.xy - truth[..., :2]).sum(axis=2) / found.covariance[..., 0] < 4.605
    for points in (missing, ~missing):
        assert 0.8 < inside[points].mean() < 0.97
        assert found.confidence[points].mean() == pytest.approx(
            (after[points] < 0.05).mean(), abs=0.1
        )
    assert found.plausibility.mean() == pytest.approx(0.5, abs=0.03)
    depth = truth[..., 2] - truth[..., 2].mean(axis=1, keepdims=True)
    assert np.corrcoef(found.depth.ravel(), depth.ravel())[0, 1] > 0.5


@pytest.mark.parametrize("scale", [1, 100])
def test_a_low_score_lets_a_wild_point_go_on_any_scale(scale):
    truth = filmed(300)[..., :2]
    xy, scores = add_noise(truth, 2), np.full((300, 15), 0.9 * scale)
    xy[:10, 8] += body_size(truth[:10])[:, None] * 0.5
    trusting = refined(xy, scores)
    scores[:10, 8] /= 50
    doubting = refined(xy, scores)
    believed, doubted = (errors(e.xy, truth)[:10, 8].mean() for e in (trusting, doubting))
    assert doubted < believed / 2
    assert (doubting.reasons[:10, 8] == Reason.OUTLIER).all()
    assert trusting.plausibility[:10].mean() < 0.1


def test_real_detectors_are_not_harmed(data):
    for path in sorted((data / "atrw" / "detections").glob("*.json")):
        result = poseprior.refine(path, method="admm", scheme="atrw")
        score = poseprior.evaluate(result, data / "atrw" / "val.json").overall
        assert score.pck >= score.before - 0.2, path.name
