"""Predicting each point from the rest of its pose, under a mixture of factor analysers.

The sixteen components are the lanes. Each is first laid over the pose by a similarity transform.
Its first four factors then shift, scale and roll it a little further, which makes the prediction
of a point owe nothing to that point. The work is linear in the number of points.
"""

import numpy as np

from poseprior.arrays import Float32Array, IntArray
from poseprior.kernels.lanes import (
    WIDTH,
    Lanes,
    exp,
    greater,
    greatest,
    load,
    log,
    spread,
    sqrt,
    store,
    total,
)
from poseprior.kernels.runtime import kernel, subroutine

FACTORS = 10

_SURPRISING = 4.0  # squared standard deviations, beyond which a point's say fades
_TEMPERATURE = 2.0  # so that predictions pass smoothly from one component to the next
_X, _Y, _NOISE, _MISS_X, _MISS_Y, _ERROR_X, _ERROR_Y, _VARIANCE, _FIT, _WEIGHT = range(10)


@subroutine
def _align(
    xy: Float32Array,
    noise: Float32Array,
    means: Float32Array,
    spreads: Float32Array,
    points: Float32Array,
) -> tuple[Lanes, Lanes]:
    """Put each point's offset and noise in ``points``, and return the scaled cosine and sine."""
    weights = x = y = mx = my = dot = cross = power = spread(0)
    for k in range(len(noise)):
        weight = load(points, (k, _WEIGHT)) / (load(spreads, (k, 1)) + noise[k])
        u, v, dx, dy = load(means, (k, 0)), load(means, (k, 1)), xy[k, 0], xy[k, 1]
        weights += weight
        x, y, mx, my = x + weight * dx, y + weight * dy, mx + weight * u, my + weight * v
        dot, cross = dot + weight * (u * dx + v * dy), cross + weight * (u * dy - v * dx)
        power += weight * (u * u + v * v)
    x, y, mx, my = x / weights, y / weights, mx / weights, my / weights
    power = greater(power / weights - mx * mx - my * my, 1e-6)
    cosine = (dot / weights - mx * x - my * y) / power + 1e-6
    sine = (cross / weights - mx * y + my * x) / power
    area = cosine * cosine + sine * sine
    growth = sqrt(
        greater(area, 1e-3) / (area + 1e-20)
    )  # a pose may have all its points in one place
    cosine, sine = growth * cosine, growth * sine
    shrink = 1 / greater(area, 1e-3)
    for k in range(len(noise)):
        dx, dy = xy[k, 0] - x, xy[k, 1] - y
        store(points, (k, _X), shrink * (cosine * dx + sine * dy) + mx - load(means, (k, 0)))
        store(points, (k, _Y), shrink * (cosine * dy - sine * dx) + my - load(means, (k, 1)))
        store(points, (k, _NOISE), load(spreads, (k, 0)) + shrink * noise[k])
    return cosine, sine


@subroutine
def _condition(
    loadings: Float32Array, products: Float32Array, points: Float32Array, root: Float32Array
) -> Lanes:
    """Infer the factors, and return the log likelihood.

    ``root`` receives the Cholesky factor of their precision, with reciprocals on the diagonal, and
    then a row with their whitened mean.
    """
    count = len(points)
    fit = spread(0)
    for k in range(count):
        x, y, weight = load(points, (k, _X)), load(points, (k, _Y)), 1 / load(points, (k, _NOISE))
        fit += log(weight) - weight * (x * x + y * y) / 2
        store(points, (k, _WEIGHT), weight)
        store(points, (k, _ERROR_X), weight * x)
        store(points, (k, _ERROR_Y), weight * y)
    for i in range(FACTORS):
        value = spread(0)
        for k in range(count):
            value += load(loadings, (k, i, 0)) * load(points, (k, _ERROR_X))
            value += load(loadings, (k, i, 1)) * load(points, (k, _ERROR_Y))
        store(root, (FACTORS, i), value)
        for j in range(i + 1):
            value = spread(1.0 if i == j else 0.0)
            for k in range(count):
                value += load(products, (i * (i + 1) // 2 + j, k)) * load(points, (k, _WEIGHT))
            store(root, (i, j), value)
    for j in range(FACTORS):
        for i in range(j, FACTORS + 1):
            value = load(root, (i, j))
            for n in range(j):
                value -= load(root, (i, n)) * load(root, (j, n))
            store(
                root, (i, j), 1 / sqrt(greater(value, 1)) if i == j else value * load(root, (j, j))
            )
        fit += log(load(root, (j, j))) + load(root, (FACTORS, j)) * load(root, (FACTORS, j)) / 2
    return fit


@subroutine
def _leave_out(
    loadings: Float32Array, points: Float32Array, root: Float32Array, whitened: Float32Array
) -> None:
    """Predict each point without itself."""
    for k in range(len(points)):
        x, y, noise = load(points, (k, _X)), load(points, (k, _Y)), load(points, (k, _NOISE))
        xx, xy, yy = noise, spread(0), noise
        for i in range(FACTORS):
            u, v = load(loadings, (k, i, 0)), load(loadings, (k, i, 1))
            for j in range(i):
                u -= load(root, (i, j)) * load(whitened, (0, j))
                v -= load(root, (i, j)) * load(whitened, (1, j))
            u, v = u * load(root, (i, i)), v * load(root, (i, i))
            store(whitened, (0, i), u)
            store(whitened, (1, i), v)
            x, y = x - u * load(root, (FACTORS, i)), y - v * load(root, (FACTORS, i))
            xx, xy, yy = xx - u * u, xy - u * v, yy - v * v
        xx, yy = greater(xx, 1e-4 * noise), greater(yy, 1e-4 * noise)
        gain = noise / greater(xx * yy - xy * xy, 1e-2 * xx * yy)
        miss_x, miss_y = gain * (yy * x - xy * y), gain * (xx * y - xy * x)
        store(points, (k, _MISS_X), miss_x)
        store(points, (k, _MISS_Y), miss_y)
        store(points, (k, _VARIANCE), greater(noise * gain * (xx + yy) / 2 - noise, 0))
        strain = (miss_x * x + miss_y * y) / noise
        store(points, (k, _FIT), -0.5 * (strain + log(gain * noise * noise * noise)))


@subroutine
def _log_sum(fits: Lanes) -> float:
    best = greatest(fits)
    return float(best + np.log(total(exp(fits - best))))


@kernel
def predict_points(
    xy: Float32Array,
    noise: Float32Array,
    means: Float32Array,
    loadings: Float32Array,
    spreads: Float32Array,
    log_weights: Float32Array,
    joints: IntArray,
    predictions: Float32Array,
    shape_odds: Float32Array,
) -> None:
    """Predict each point of each pose from the others or, given ``joints``, weigh swaps.

    Args:
        xy: (poses, points, 2) about their centres, with ``noise`` (poses, points) their variance.
        means: (points, 2, lanes).
        loadings: (points, ``FACTORS``, 2, lanes).
        spreads: (points, 2, lanes) each point's own variance, and that with the factors'.
        log_weights: (1, lanes).
        joints: (joints, 3) two points, and 0 if they begin a pair of limbs or else how far along.
        predictions: (poses, points, 3) receives x, y and the variance of each.
        shape_odds: (poses, joints) receives the log likelihood ratio for crossing up to each.
    """
    count = noise.shape[1]
    points = np.empty((count, _WEIGHT + 1, WIDTH), np.float32)
    root = np.empty((FACTORS + 1, FACTORS, WIDTH), np.float32)
    whitened = np.empty((2, FACTORS, WIDTH), np.float32)
    products = np.empty((FACTORS * (FACTORS + 1) // 2, count, WIDTH), np.float32)
    for k in range(count):
        for i in range(FACTORS):
            for j in range(i + 1):
                product = load(loadings, (k, i, 0)) * load(loadings, (k, j, 0))
                product += load(loadings, (k, i, 1)) * load(loadings, (k, j, 1))
                store(products, (i * (i + 1) // 2 + j, k), product)
    change = spread(0)
    for t in range(len(xy)):
        for k in range(count):
            store(points, (k, _WEIGHT), 1)
        _align(xy[t], noise[t], means, spreads, points)
        for k in range(count):
            x, y = load(points, (k, _X)), load(points, (k, _Y))
            strain = (x * x + y * y) / (load(spreads, (k, 1)) + load(points, (k, _NOISE)))
            store(points, (k, _WEIGHT), 1 / greater(strain / _SURPRISING, 1))
        cosine, sine = _align(xy[t], noise[t], means, spreads, points)
        # A surprising point must not drag the others along, but a swap is weighed by its surprise.
        for k in range(0 if len(joints) else count):
            excess = load(spreads, (k, 1)) * (1 / load(points, (k, _WEIGHT)) - 1)
            store(points, (k, _NOISE), load(points, (k, _NOISE)) + excess)
        fit = _condition(loadings, products, points, root)
        area = cosine * cosine + sine * sine
        fit += load(log_weights, 0) - (count - 2) * log(area)

        if not len(joints):
            _leave_out(loadings, points, root, whitened)
        for k in range(0 if len(joints) else count):
            share = (fit - load(points, (k, _FIT)) + log(area)) / _TEMPERATURE
            share = exp(share - greatest(share))
            share /= total(share)
            u, v = load(points, (k, _MISS_X)), load(points, (k, _MISS_Y))
            u, v = cosine * u - sine * v, sine * u + cosine * v
            miss_x, miss_y = total(share * u), total(share * v)
            u, v = u - miss_x, v - miss_y
            variance = area * (load(points, (k, _VARIANCE)) + load(spreads, (k, 0)))
            predictions[t, k, 0], predictions[t, k, 1] = xy[t, k, 0] - miss_x, xy[t, k, 1] - miss_y
            predictions[t, k, 2] = total(share * (variance + (u * u + v * v) / 2))

        uncrossed = _log_sum(fit)
        for joint in range(len(joints)):
            one, other, depth = joints[joint]
            if not depth:
                change = spread(0)
                for i in range(FACTORS):
                    store(whitened, (1, i), 0)
            dx, dy = xy[t, other, 0] - xy[t, one, 0], xy[t, other, 1] - xy[t, one, 1]
            u, v = (cosine * dx + sine * dy) / area, (cosine * dy - sine * dx) / area
            here, there = load(points, (one, _WEIGHT)), load(points, (other, _WEIGHT))
            change -= (here + there) * (u * u + v * v) / 2
            change += u * (load(points, (other, _ERROR_X)) - load(points, (one, _ERROR_X)))
            change += v * (load(points, (other, _ERROR_Y)) - load(points, (one, _ERROR_Y)))
            for i in range(FACTORS):
                x = here * load(loadings, (one, i, 0)) - there * load(loadings, (other, i, 0))
                y = here * load(loadings, (one, i, 1)) - there * load(loadings, (other, i, 1))
                moved = u * x + v * y
                for j in range(i):
                    moved -= load(root, (i, j)) * load(whitened, (0, j))
                moved *= load(root, (i, i))
                store(whitened, (0, i), moved)
                absorbed = load(whitened, (1, i))
                change += moved * (load(root, (FACTORS, i)) + absorbed + moved / 2)
                store(whitened, (1, i), absorbed + moved)
            shape_odds[t, joint] = _log_sum(fit + change) - uncrossed
