"""The posterior's kernels against dense linear algebra and simulation."""

import numba
import numpy as np
import pytest
from scipy.stats import multivariate_normal

from poseprior.kernels import lanes
from poseprior.kernels.lanes import WIDTH
from poseprior.kernels.posterior import layout, passes
from poseprior.kernels.posterior.hypotheses import allocate, condition
from poseprior.kernels.runtime import kernel
from poseprior.prior.mixture import Mixture

POINTS = 5
SIZE = 2 * POINTS
MIRROR = np.arange(POINTS)


def test_lanes_compute_what_numpy_does():
    @numba.njit
    def compute(values, results):
        x = lanes.load(values, 0)
        lanes.store(results, 0, lanes.exp(0 - x))
        lanes.store(results, 1, lanes.log(x))
        lanes.store(results, 2, lanes.if_less(x, 3, lanes.sqrt(x), 1 / x))
        lanes.store(results, 3, lanes.total(x) * lanes.spread(lanes.greatest(x)))

    x = np.geomspace(1e-4, 25, WIDTH, dtype=np.float32)
    results = np.zeros((4, WIDTH), np.float32)
    compute(x[None], results)
    expected = np.exp(-x), np.log(x), np.where(x < 3, np.sqrt(x), 1 / x), x.sum() * x.max() + 0 * x
    np.testing.assert_allclose(results, expected, rtol=2e-5, atol=1e-5)


@numba.njit
def evidence_of(work, order):
    return lanes.greatest(condition(work, 0, order, order))


def conditioned(mean, covariance, xy, variances, seen, p_lost=1e-12):
    """Run one Gaussian through the kernel, in every lane."""
    ones = np.ones((1, 1, WIDTH // 2), np.float32)
    shapes = np.tile(np.float32(mean), (*ones.shape, 1))
    mixture = Mixture(shapes, np.zeros((*shapes.shape, SIZE), np.float32), ones, ones, ones)
    detections = layout.PackedPoses(None, None, None, MIRROR[None], MIRROR)
    work, _ = allocate(mixture.components(MIRROR), detections)
    work.means[0] = mean[:, None]
    work.covariances[0] = covariance[np.tril_indices(SIZE)][:, None]
    columns = {
        layout.X: xy[:, 0],
        layout.Y: xy[:, 1],
        layout.SEEN: seen,
        layout.VARIANCE: variances,
        layout.WIDE_VARIANCE: variances,
        layout.P_LOST: np.full(POINTS, p_lost),
    }
    for item, values in columns.items():
        work.observations[0, :, item] = values[:, None]
    return work, evidence_of(work, MIRROR)


@pytest.fixture(scope="module")
def problem():
    rng = np.random.default_rng(0)
    factor = rng.normal(0, 0.05, (SIZE, 3))
    covariance = factor @ factor.T + 0.01**2 * np.eye(SIZE)
    mean, variances = rng.normal(0, 0.3, SIZE), rng.uniform(0.01, 0.04, POINTS) ** 2
    xy = rng.multivariate_normal(mean, covariance + np.diag(variances.repeat(2))).reshape(-1, 2)
    return mean, covariance, xy, variances


def dense(mean, covariance, xy, variances, seen):
    used = seen.repeat(2)
    total = (covariance + np.diag(variances.repeat(2)))[np.ix_(used, used)]
    gain = covariance[:, used] @ np.linalg.inv(total)
    evidence = multivariate_normal(mean[used], total).logpdf(xy.ravel()[used])
    posterior = mean + gain @ (xy.ravel() - mean)[used], covariance - gain @ covariance[used]
    return *posterior, evidence + seen.sum() * np.log(2 * np.pi)


def test_gaussian_noise_gives_the_exact_posterior_evidence_and_cavities(problem):
    seen = np.array([True, True, False, True, True])
    work, evidence = conditioned(*problem, seen)
    mean, covariance, expected = dense(*problem, seen)
    np.testing.assert_allclose(work.means[0, :, 0], mean, atol=1e-5)
    np.testing.assert_allclose(
        work.covariances[0, :, 0], covariance[np.tril_indices(SIZE)], atol=1e-7
    )
    assert evidence == pytest.approx(expected, abs=1e-2)
    for j in range(POINTS):
        mean, covariance, _ = dense(*problem, seen & (j != MIRROR))
        block = covariance[2 * j : 2 * j + 2, 2 * j : 2 * j + 2]
        expected = *mean[2 * j : 2 * j + 2], block[0, 0], block[0, 1], block[1, 1]
        np.testing.assert_allclose(work.cavities[0, j, :5, 0], expected, rtol=2e-3, atol=1e-7)


def test_a_lost_point_counts_as_if_it_were_missing(problem):
    mean, covariance, xy, variances = problem
    lost = xy + np.where(MIRROR == 4, 0.6, 0)[:, None]
    work, _ = conditioned(mean, covariance, lost, variances, np.ones(POINTS, bool), p_lost=1e-3)
    expected, _, _ = dense(*problem, MIRROR != 4)
    np.testing.assert_allclose(work.means[0, :, 0], expected, atol=0.01)
    assert work.cavities[0, 4, layout.SOUND, 0] < 0.01 < work.cavities[0, 0, layout.SOUND, 0]


def decided(terms, seen=False, at=(0, 0)):
    belief = np.zeros((len(terms), passes.TERM, WIDTH), np.float32)
    belief[:] = np.array(terms)[..., None]
    belief[:, passes.MASS] /= WIDTH
    point, answer = np.zeros(layout.DETECTION, np.float32), np.zeros(layout.ANSWER, np.float32)
    point[: layout.SEEN + 1] = *at, seen
    rule = passes.DecisionRule(
        radius=0.05, trust=1.0, smoothing=1.0, real_share=0.0, swap_rate=0.0, widening=1.0
    )
    kernel(passes.choose_place)(belief, point, rule, np.float32(0), answer)
    return answer


@pytest.mark.parametrize(
    ("across", "along"), [(0.01, 0.01), (0.03, 0.03), (0.02, 0.06), (0.1, 0.1)]
)
def test_confidence_is_the_chance_of_a_hit(across, along):
    draws = np.random.default_rng(0).normal(0, (across, along), (100_000, 2))
    answer = decided([(0.2, 0.1, across**2, 0, along**2, 1)])
    assert answer[layout.CONFIDENCE] == pytest.approx((np.hypot(*draws.T) < 0.05).mean(), abs=0.07)


def test_the_answer_is_the_likelier_of_two_places_and_not_between_them():
    answer = decided([(0.3, 0, 1e-4, 0, 1e-4, 0.7), (0, 0, 1e-4, 0, 1e-4, 0.3)])
    assert answer[layout.X] == pytest.approx(0.3, abs=1e-3)
    assert answer[layout.CONFIDENCE] == pytest.approx(0.7, abs=0.01)
    assert answer[layout.ERROR_XX] == pytest.approx(0.3 * 0.3**2, rel=0.01)


def test_a_detection_that_is_already_right_is_not_nudged():
    assert decided([(0.005, 0, 1e-4, 0, 1e-4, 1)], seen=True)[layout.X] == 0
    assert decided([(0.05, 0, 1e-4, 0, 1e-4, 1)], seen=True)[layout.X] == pytest.approx(0.05)
