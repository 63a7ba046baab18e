"""The inner loops of the paper's Algorithms 1 (``descend``) and 2 (``solve``).

Algorithm 2 takes ``WIDTH`` poses at a time, one in each vector lane.
The paper alternates between cameras M, their copy Z and multipliers Y. Write B for the stacked
atoms. By Woodbury's identity the Z step adds r B' to its argument, for a pull r of one 2D vector
a point, and the Y step then leaves Y = -mu r B'. So Z and Y are never stored, and a step is

    M <- prox(M + (2 r - r_before) B')
    r <- r + gain (target - M B - mu r / weights)

where ``gain`` is the pose's own points x points inverse.
"""

import numpy as np

from poseprior.arrays import Float32Array
from poseprior.kernels.lanes import (
    WIDTH,
    Lanes,
    greater,
    greatest,
    if_less,
    lesser,
    load,
    spread,
    sqrt,
    store,
)
from poseprior.kernels.runtime import kernel

BLOCK = 4
"""Atoms are padded with zeros to a multiple of this many points."""

_CHECK_EVERY = 10  # steps between two looks at the residuals
_TINY = 1e-12

_Camera = tuple[Lanes, Lanes, Lanes, Lanes, Lanes, Lanes]  # a 2 x 3 block, row by row


CODE_BLOCK = 4
"""The number of atoms must be a multiple of ``CODE_BLOCK * WIDTH``. Pad with zeros."""


@kernel
def _scratch(rows: int, columns: int) -> Float32Array:
    """Return zeroed (rows, columns) lanes, none of which straddles two cache lines."""
    size = rows * columns * WIDTH
    padded = np.zeros(size + WIDTH, np.float32)
    start = (WIDTH - np.int64(padded.ctypes.data) // 4 % WIDTH) % WIDTH
    return padded[start : start + size].reshape((rows, columns, WIDTH))


@kernel
def _invert(gram: Float32Array, weights: Float32Array, mu: Lanes, gain: Float32Array) -> None:
    """Set ``gain`` to (B'B + mu / weights)^-1, less the part that a shift of the pose explains."""
    points = len(gram)
    for i in range(points):
        for j in range(points):
            store(gain, (i, j), sqrt(load(weights, i) * load(weights, j)) * load(gram, (i, j)))
        store(gain, (i, i), load(gain, (i, i)) + mu)
    for pivot in range(points):
        scale = 1.0 / load(gain, (pivot, pivot))
        store(gain, (pivot, pivot), 1.0)
        for j in range(points):
            store(gain, (pivot, j), load(gain, (pivot, j)) * scale)
        for i in range(points):
            if i != pivot:
                factor = load(gain, (i, pivot))
                store(gain, (i, pivot), 0.0)
                for j in range(points):
                    store(gain, (i, j), load(gain, (i, j)) - factor * load(gain, (pivot, j)))
    whole = spread(_TINY)
    for i in range(points):
        row = spread(0.0)
        for j in range(points):
            entry = load(gain, (i, j)) * sqrt(load(weights, i) * load(weights, j))
            store(gain, (i, j), entry)
            row += entry
        store(gain, (points, i), row)
        whole += row
    for i in range(points):
        share = load(gain, (points, i)) / whole
        for j in range(points):
            store(gain, (i, j), load(gain, (i, j)) - share * load(gain, (points, j)))


@kernel
def _shrink(block: _Camera, threshold: Lanes) -> _Camera:
    """Apply the proximal operator of the spectral norm.

    Lowering the larger singular value until it meets the smaller is what pulls a block towards a
    scaled rotation (Eq. 7). Both come from the block's 2 x 2 Gram matrix, with no SVD.
    """
    a, b, c, d, e, f = block
    top, bottom = a * a + b * b + c * c, d * d + e * e + f * f
    mixed, tilt = a * d + b * e + c * f, (top - bottom) * 0.5
    middle, radius = (top + bottom) * 0.5, sqrt(tilt * tilt + mixed * mixed + _TINY**2)
    large, small = sqrt(middle + radius), sqrt(greater(middle - radius, _TINY**2))
    lowered = greater(greater(large - threshold, (large + small - threshold) * 0.5), 0.0)
    first, second = lowered / large, lesser(lowered / small, 1.0)
    # The block is multiplied by `first` along its first singular vector, and `second` across it.
    even, odd = (first + second) * 0.5, (first - second) * 0.5 / radius
    upper, lower, off = even + odd * tilt, even - odd * tilt, odd * mixed
    return (
        upper * a + off * d,
        upper * b + off * e,
        upper * c + off * f,
        lower * d + off * a,
        lower * e + off * b,
        lower * f + off * c,
    )


@kernel
def _push(
    atoms: Float32Array,
    pull: Float32Array,
    cameras: Float32Array,
    threshold: Lanes,
    out: Float32Array,
) -> None:
    """Set ``out`` to prox(M + pull B'). One atom's square roots overlap the next one's sums."""
    shrinking = greatest(threshold) > 0
    for k in range(len(atoms)):
        a, b, c = load(cameras, (k, 0)), load(cameras, (k, 1)), load(cameras, (k, 2))
        d, e, f = load(cameras, (k, 3)), load(cameras, (k, 4)), load(cameras, (k, 5))
        for j in range(len(pull)):
            u, v = load(pull, (j, 0)), load(pull, (j, 1))
            x, y, z = atoms[k, j, 0], atoms[k, j, 1], atoms[k, j, 2]
            a, b, c = a + u * x, b + u * y, c + u * z
            d, e, f = d + v * x, e + v * y, f + v * z
        block = (a, b, c, d, e, f)
        for i, value in enumerate(_shrink(block, threshold) if shrinking else block):
            store(out, (k, i), value)


@kernel
def _project(atoms: Float32Array, cameras: Float32Array, fit: Float32Array) -> None:
    """Set ``fit`` to M B, summing ``BLOCK`` points side by side to keep the processor busy."""
    for j in range(0, atoms.shape[1], BLOCK):
        u0 = u1 = u2 = u3 = v0 = v1 = v2 = v3 = spread(0.0)
        for k in range(len(atoms)):
            for axis in range(3):
                u, v = load(cameras, (k, axis)), load(cameras, (k, axis + 3))
                b0, b1 = atoms[k, j, axis], atoms[k, j + 1, axis]
                b2, b3 = atoms[k, j + 2, axis], atoms[k, j + 3, axis]
                u0, u1, u2, u3 = u0 + u * b0, u1 + u * b1, u2 + u * b2, u3 + u * b3
                v0, v1, v2, v3 = v0 + v * b0, v1 + v * b1, v2 + v * b2, v3 + v * b3
        for i, (u, v) in enumerate(((u0, v0), (u1, v1), (u2, v2), (u3, v3))):
            store(fit, (j + i, 0), u)
            store(fit, (j + i, 1), v)


@kernel
def _multiply(matrix: Float32Array, vectors: Float32Array, out: Float32Array) -> None:
    """Set ``out`` to each lane's points x points matrix times its 2D vectors."""
    for i in range(len(out)):
        u = v = spread(0.0)
        for j in range(len(out)):
            entry = load(matrix, (i, j))
            u, v = u + entry * load(vectors, (j, 0)), v + entry * load(vectors, (j, 1))
        store(out, (i, 0), u)
        store(out, (i, 1), v)


@kernel
def _combine(first: Float32Array, factor: float, second: Float32Array, out: Float32Array) -> None:
    """Set ``out`` to ``first + factor * second``."""
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            store(out, (i, j), load(first, (i, j)) + load(second, (i, j)) * factor)


@kernel
def _dot(first: Float32Array, second: Float32Array) -> Lanes:
    product = spread(0.0)
    for i in range(first.shape[0]):
        for j in range(first.shape[1]):
            product += load(first, (i, j)) * load(second, (i, j))
    return product


@kernel
def _lift(cameras: Float32Array, depths: Float32Array) -> None:
    """Give each camera its third row: the cross product of the first two, at their scale."""
    for k in range(len(cameras)):
        a, b, c = load(cameras, (k, 0)), load(cameras, (k, 1)), load(cameras, (k, 2))
        d, e, f = load(cameras, (k, 3)), load(cameras, (k, 4)), load(cameras, (k, 5))
        scale = 1.0 / sqrt((a * a + b * b + c * c + d * d + e * e + f * f) * 0.5 + _TINY)
        for i, value in enumerate((b * f - c * e, c * d - a * f, a * e - b * d)):
            store(depths, (k, i), value * scale)


@kernel
def solve(
    atoms: Float32Array,
    gram: Float32Array,
    targets: Float32Array,
    weights: Float32Array,
    penalties: Float32Array,
    tolerance: float,
    limit: int,
    answers: Float32Array,
    shapes: Float32Array,
    reports: Float32Array,
) -> None:
    """Run Algorithm 2 on each group of ``WIDTH`` poses.

    A pose's answer is taken as soon as its own residuals are within ``tolerance``, or after
    ``limit`` steps, so it does not depend on the poses beside it.

    Args:
        atoms: (atoms, padded points, 3).
        gram: (points, points, WIDTH) B'B, the same in every lane.
        targets: (groups, points, 2, WIDTH).
        weights: (groups, points, WIDTH), 0 for a missing point.
        penalties: (groups, 2, WIDTH) alpha and mu.
        answers: (groups, atoms, 6, WIDTH) receives the cameras.
        shapes: (groups, 2, padded points, 2, WIDTH) receives M B, and the depths in a second x.
        reports: (groups, 3, WIDTH) receives the primal and dual residuals, and the steps.
    """
    count, points = len(atoms), len(gram)
    gain, fit = _scratch(points + 1, points), _scratch(atoms.shape[1], 2)
    cameras, moved, turn = _scratch(count, 6), _scratch(count, 6), _scratch(points, 2)
    pull, change, work = _scratch(points, 2), _scratch(points, 2), _scratch(points, 2)
    for group in range(len(targets)):
        alpha, mu = load(penalties, (group, 0)), load(penalties, (group, 1))
        _invert(gram, weights[group], mu, gain)
        for state in (cameras, pull, change):
            state.fill(0)
        answer, running = answers[group], spread(1.0)
        for step in range(1, limit + 1):
            checking = step % _CHECK_EVERY == 0 or step == limit
            if checking:
                _combine(cameras, 0.0, cameras, moved)
                _combine(change, 0.0, change, turn)
            _combine(pull, 1.0, change, work)
            _push(atoms, work, cameras, alpha / mu, cameras)
            _project(atoms, cameras, fit)
            for j in range(points):
                slack = mu / (load(weights, (group, j)) + _TINY)
                for axis in range(2):
                    miss = load(targets, (group, j, axis)) - load(fit, (j, axis))
                    store(work, (j, axis), miss - slack * load(pull, (j, axis)))
            _multiply(gain, work, change)
            _combine(pull, 1.0, change, pull)
            if not checking:
                continue
            # Z is M + change B', so its move follows from theirs.
            _combine(cameras, -1.0, moved, moved)
            _combine(change, -1.0, turn, turn)
            _push(atoms, turn, moved, spread(0.0), moved)
            _multiply(gram, change, work)
            primal = sqrt(greater(_dot(change, work), 0.0))  # |M - Z|
            dual = sqrt(_dot(moved, moved))  # |Z - Z_before|
            for i, value in enumerate((primal, dual, spread(step))):
                store(reports, (group, i), if_less(0.0, running, value, load(reports, (group, i))))
            for k in range(count):
                for i in range(6):
                    kept = if_less(0.0, running, load(cameras, (k, i)), load(answer, (k, i)))
                    store(answer, (k, i), kept)
            running = if_less(greater(primal, dual), tolerance, 0.0, running)
            if greatest(running) == 0:
                break
        _project(atoms, answer, shapes[group, 0])
        _lift(answer, moved)
        _project(atoms, moved, shapes[group, 1])


@kernel
def descend(descent: Float32Array, offsets: Float32Array, steps: int, codes: Float32Array) -> None:
    """Repeat ``codes = max(codes @ descent + offsets, 0)`` in place, with Nesterov's momentum.

    ``descent`` is (atoms, atoms / WIDTH, WIDTH); the others are (poses, atoms / WIDTH, WIDTH).
    """
    count, groups = descent.shape[:2]
    ahead, beyond = np.empty((groups, WIDTH), np.float32), np.empty((groups, WIDTH), np.float32)
    for pose in range(len(codes)):
        for group in range(groups):
            store(ahead, group, load(codes, (pose, group)))
        for step in range(steps):
            for g in range(0, groups, CODE_BLOCK):
                a, b = load(offsets, (pose, g)), load(offsets, (pose, g + 1))
                c, d = load(offsets, (pose, g + 2)), load(offsets, (pose, g + 3))
                for k in range(count):
                    code = ahead[k // WIDTH, k % WIDTH]
                    a, b = a + code * load(descent, (k, g)), b + code * load(descent, (k, g + 1))
                    c += code * load(descent, (k, g + 2))
                    d += code * load(descent, (k, g + 3))
                for i, value in enumerate((a, b, c, d)):
                    new = greater(value, 0.0)
                    momentum = (new - load(codes, (pose, g + i))) * (step / (step + 3))
                    store(beyond, g + i, new + momentum)
                    store(codes, (pose, g + i), new)
            ahead, beyond = beyond, ahead
