"""The video kernels against independent solvers: dense linear algebra, and enumeration."""

from itertools import product

import numpy as np
import pytest
from scipy.linalg import solve_discrete_lyapunov
from scipy.stats import multivariate_normal, multivariate_t

from poseprior.kernels import chains, factors, tracks
from poseprior.kernels.lanes import WIDTH
from poseprior.prior.mixture import similarities


def lanes(values):
    """Put the same values in every lane of one group."""
    return np.repeat(np.float32(values)[..., None, None], WIDTH, axis=-1)


def starting(frames, *firsts):
    return np.isin(np.arange(frames), (0, *firsts))


def dense_posterior(y, precision, ar, variance, damping):
    """Write the path as a linear function of its first state and its process noise."""
    steps = [np.array([[1 - d**2, (1 - d) ** 2], [-(d**2), (1 - d) ** 2]]) for d in damping]
    prior = np.diag([0, 0, *variance[1:]])
    prior[:2, :2] = solve_discrete_lyapunov(steps[0], variance[0] * np.ones((2, 2)))
    states = [np.eye(2, len(prior))]
    for t in range(1, len(y)):
        states.append(steps[t] @ states[-1] + np.eye(len(prior))[t + 1])
    path = np.array(states)[:, 0]
    errors = np.eye(len(y)) - np.diag(ar[1:], -1)
    weight = errors.T @ np.diag(precision) @ errors
    covariance = np.linalg.inv(np.linalg.inv(prior) + path.T @ weight @ path)
    causes = covariance @ path.T @ weight @ y
    freedom = 1 - np.diag(covariance)[2:] / variance[1:]
    power = np.square(causes[2:]).mean(axis=1)
    return path @ causes, np.diag(path @ covariance @ path.T), power, freedom


def test_the_smoother_agrees_with_a_dense_solve_in_each_run():
    rng, frames = np.random.default_rng(0), 50
    y = rng.normal(0, 0.1, (frames, 2))
    precision = rng.uniform(100, 3000, frames) * (rng.random(frames) > 0.25)
    starts = starting(frames, 30)
    ar = rng.choice([0, 0.3], frames) * ~starts
    variance, damping = rng.uniform(1e-4, 3e-3, frames), rng.uniform(0.1, 0.4, frames)
    mean, moments = lanes(np.zeros((2, frames))), lanes(np.zeros((3, frames)))

    tracks.smooth(*map(lanes, (y.T, precision, ar, variance, damping)), starts, mean, moments)

    for run in (slice(30), slice(30, None)):
        path, spread, power, freedom = dense_posterior(
            *(each[run] for each in (y, precision, ar, variance, damping))
        )
        np.testing.assert_allclose(mean[:, run, 0, 3].T, path, atol=1e-5)
        np.testing.assert_allclose(moments[0, run, 0, 3], spread, rtol=2e-3)
        np.testing.assert_allclose(moments[1, run, 0, 3][1:], power, rtol=2e-3, atol=1e-9)
        np.testing.assert_allclose(moments[2, run, 0, 3][1:], freedom, atol=1e-4)


def test_local_ratios_fade_with_distance_and_stop_at_a_run():
    top, bottom = np.random.default_rng(0).random((2, 20))
    starts, ratio = starting(20, 12), lanes(np.zeros(20))
    tracks.local_ratio(lanes(top), lanes(bottom), starts, 0.8, ratio)
    times, runs = np.arange(20), starts.cumsum()
    weights = 0.8 ** np.abs(times - times[:, None]) * (runs == runs[:, None])
    np.testing.assert_allclose(ratio[:, 0, 0], weights @ top / (weights @ bottom), rtol=1e-5)


def test_gaps_are_joined_by_lines_and_ends_are_held():
    x, seen = np.array([9, 1, 9, 9, 4, 9, 9, 7]), np.array([0, 1, 0, 0, 1, 0, 0, 1])
    filled, lags = lanes(np.zeros((2, 8))), lanes(np.zeros((2, 8)))
    tracks.interpolate(lanes([x, -x]), lanes(seen), starting(8, 6), filled, lags)
    np.testing.assert_allclose(filled[1, :, 0, 0], [-1, -1, -2, -3, -4, -4, -7, -7], rtol=1e-6)
    since, until = np.where(lags[..., 0, 0] < tracks.NEVER, lags[..., 0, 0], -1)
    assert since.tolist() == [-1, 0, 1, 2, 0, 1, -1, 0]
    assert until.tolist() == [1, 0, 2, 1, 0, -1, 1, 0]


def test_inlier_probabilities_agree_with_enumeration():
    rng, frames = np.random.default_rng(1), 9
    terms = rng.uniform(0.1, 1, (chains.TERMS, frames))
    terms[chains.SEEN] = seen = np.arange(frames) != 4
    shifts, variances = rng.normal(size=(2, 2, frames)), rng.uniform(0.1, 1, (2, frames))

    def link(last, t):
        total = variances[:, last + 1 : t + 1].sum(axis=1) + terms[chains.JITTER, t]
        moves = shifts[..., last + 1 : t + 1].sum(axis=2)
        each = [multivariate_t([0, 0], v, df=6).pdf(m) for m, v in zip(moves, total, strict=True)]
        return np.average(each, weights=1 / total)

    links = {(last, t): link(last, t) for t in range(frames) for last in range(t)}

    def weight(inliers):
        total, last = 1.0, None
        for t in np.flatnonzero(seen):
            term, again = terms[:, t], t > 0 and seen[t - 1] and not inliers[t - 1]
            if inliers[t]:
                landing = term[chains.LANDING]
                place = landing if last is None else links[last, t] + term[chains.LEAP] * landing
                total, last = total * place * term[chains.FOUND_AGAIN if again else chains.FOUND], t
            elif again:
                total *= term[chains.LOST_AGAIN] + term[chains.HELD] * links[t - 1, t]
            else:
                total *= term[chains.LOST]
        return total

    labels = np.array(list(product(*([0, 1] if each else [0] for each in seen))))
    found = lanes(np.zeros(frames))
    chains.inlier_posterior(*map(lanes, (terms, shifts, variances)), starting(frames), found)
    expected = np.average(labels, axis=0, weights=list(map(weight, labels)))
    np.testing.assert_allclose(found[:, 0, 5], expected, atol=1e-5)


def test_swap_probabilities_agree_with_enumeration():
    rng, frames = np.random.default_rng(2), 6
    flips, leans = rng.lognormal(0, 1.5, (2, frames, 2))
    transitions, first = rng.dirichlet(np.ones(3), 3), rng.dirichlet(np.ones(3))

    def weight(states):
        total = np.prod([leans[t, state - 1] for t, state in enumerate(states) if state])
        for t, (old, new) in enumerate(zip([0, *states], states, strict=False)):
            step = transitions[old, new] * flips[t, min(old, new) : max(old, new)].prod()
            total *= first[new] if t in (0, 4) else step
        return total

    paths, found = np.array(list(product(range(3), repeat=frames))), np.empty((frames, 3))
    chains.swap_posterior(flips, leans, transitions, first, starting(frames, 4), found)
    expected = np.average(np.eye(3)[paths], axis=0, weights=list(map(weight, paths)))
    np.testing.assert_allclose(found, expected, atol=1e-9)


@pytest.mark.parametrize("turn", [1, 1.7j])
def test_a_point_is_predicted_as_by_conditioning_a_dense_gaussian(turn):
    rng, count, own = np.random.default_rng(3), 9, 0.02**2
    mean = np.float32(rng.normal(0, 0.3, 2 * count))
    loadings = np.c_[3 * similarities(mean), rng.normal(0, 0.02, (2 * count, factors.FACTORS - 4))]
    covariance = loadings @ loadings.T + own * np.eye(2 * count)
    pose = (mean + rng.normal(0, 0.02, 2 * count)).reshape(count, 2)
    pose[1] = pose[0] + 0.02
    mean[2:4] = mean[:2] + 0.01
    loadings[:, :4] = 3 * similarities(mean)
    covariance = loadings @ loadings.T + own * np.eye(2 * count)
    noise = np.zeros(count)
    noise[5] = 1  # as good as missing
    turned = pose @ [1, 1j] * turn
    model = (
        mean.reshape(count, 2),
        loadings.reshape(count, 2, -1).swapaxes(1, 2),
        np.tile([own, 0.05**2], (count, 1)),
        np.zeros(1),
    )
    found, leans = np.empty((1, count, 3), np.float32), np.empty((1, 1), np.float32)

    for joints in (np.empty((0, 3), int), np.array([[0, 1, 0]])):
        factors.predict_points(
            np.float32([np.c_[turned.real, turned.imag]]),
            np.float32([noise]),
            *(lanes(each)[..., 0, :].copy() for each in model),
            joints,
            found,
            leans,
        )

    noisy = covariance + np.diag(noise.repeat(2))
    for point in range(count):
        rest = np.arange(2 * count) // 2 != point
        gain = covariance[~rest][:, rest] @ np.linalg.inv(noisy[rest][:, rest])
        place = (mean[~rest] + gain @ (pose.ravel() - mean)[rest]) @ [1, 1j]
        variance = np.trace(covariance[~rest][:, ~rest] - gain @ covariance[rest][:, ~rest]) / 2
        assert found[0, point, :2] @ [1, 1j] / turn == pytest.approx(place, abs=2e-3)
        assert found[0, point, 2] / abs(turn) ** 2 == pytest.approx(variance, rel=0.1)
    fits = multivariate_normal(mean, noisy).logpdf(
        [pose.ravel(), pose[[1, 0, *range(2, count)]].ravel()]
    )
    assert leans[0, 0] == pytest.approx(fits[1] - fits[0], rel=0.1, abs=0.02)
