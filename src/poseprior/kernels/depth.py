"""Depth from a 2D pose, under a mixture of Gaussians over 3D views."""

from poseprior.arrays import Float32Array
from poseprior.kernels.lanes import exp, greater, greatest, load, spread, sqrt, store, total
from poseprior.kernels.runtime import kernel

_DOUBT = 0.15  # on each log likelihood: the rig is never quite this animal
_RULED_OUT = -12.0  # how far one frame can set a component back


@kernel
def depths(
    xy: Float32Array,
    seen: Float32Array,
    memory: float,
    means: Float32Array,
    whiteners: Float32Array,
    constants: Float32Array,
    slopes: Float32Array,
    room: Float32Array,
    result: Float32Array,
) -> None:
    """Write each point's expected depth into ``result`` (poses, points).

    ``xy`` (poses, 2 points) is centred, and 0 where ``seen`` (poses, points) is. Components are
    chosen by their likelihood plus ``memory`` times the previous pose's total. The other arrays
    are those of ``DepthModel``, and ``room`` is (groups, 2 points + 3, lanes) of zeros.
    """
    points = seen.shape[1]
    zoom, fit, belief = 2 * points, 2 * points + 1, 2 * points + 2
    for pose in range(len(xy)):
        count = power = 1e-9
        for j in range(points):
            count += seen[pose, j]
            power += xy[pose, 2 * j] ** 2 + xy[pose, 2 * j + 1] ** 2
        best = spread(-1e30)
        for group in range(len(means)):
            real = imaginary = middle_u = middle_v = spread(1e-9)
            for j in range(points):
                x, y = xy[pose, 2 * j], xy[pose, 2 * j + 1]
                u, v = load(means, (group, 2 * j)), load(means, (group, 2 * j + 1))
                real, imaginary = real + x * u + y * v, imaginary + x * v - y * u
                middle_u, middle_v = middle_u + u * seen[pose, j], middle_v + v * seen[pose, j]
            middle_u, middle_v, own = middle_u / count, middle_v / count, spread(1e-9)
            for j in range(points):
                u = load(means, (group, 2 * j)) - middle_u
                v = load(means, (group, 2 * j + 1)) - middle_v
                own += (u * u + v * v) * seen[pose, j]
            overlap, scale = sqrt(real * real + imaginary * imaginary), sqrt(own / power)
            cos, sin = real * scale / overlap, imaginary * scale / overlap
            for j in range(points):
                x, y = xy[pose, 2 * j], xy[pose, 2 * j + 1]
                u = cos * x - sin * y + middle_u - load(means, (group, 2 * j))
                v = cos * y + sin * x + middle_v - load(means, (group, 2 * j + 1))
                store(room, (group, 2 * j), u * seen[pose, j])
                store(room, (group, 2 * j + 1), v * seen[pose, j])
            likelihood, at = load(constants, group), 0
            for row in range(2 * points):
                white = spread(0)
                for column in range(row + 1):
                    white += load(whiteners, (group, at + column)) * load(room, (group, column))
                likelihood -= 0.5 * white * white
                at += row + 1
            store(room, (group, zoom), scale)
            store(room, (group, fit), likelihood * _DOUBT)
            best = greater(best, likelihood * _DOUBT)

        highest, best = greatest(best), spread(-1e30)
        for group in range(len(means)):
            now = greater(load(room, (group, fit)) - highest, _RULED_OUT)
            store(room, (group, belief), now + memory * load(room, (group, belief)))
            best = greater(best, load(room, (group, belief)))
        highest, mass = greatest(best), 0.0
        for group in range(len(means)):
            weight = exp((load(room, (group, belief)) - highest) * (1 - memory))
            mass += total(weight)
            for j in range(points):
                depth = load(slopes, (group, j, 2 * points))
                for column in range(2 * points):
                    depth += load(slopes, (group, j, column)) * load(room, (group, column))
                result[pose, j] += total(weight * depth / load(room, (group, zoom)))
        for j in range(points):
            result[pose, j] /= mass
