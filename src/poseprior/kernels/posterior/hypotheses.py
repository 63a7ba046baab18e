"""Choosing and weighing all the hypotheses about one pose under one mixture.

A score that ignores correlations picks sixteen at a time. They are weighed by expectation
propagation, with one Gaussian site for each point. A point's *cavity* is where the component and
all the other points put it. Against that, its own detection is sound, wide, lost or doubled, and
gets the precision that moves the point as far as those four cases do on average.
"""

import math
from typing import NamedTuple

import numpy as np

from poseprior.arrays import Float32Array, IntArray
from poseprior.kernels.lanes import (
    WIDTH,
    Lanes,
    exp,
    greater,
    greatest,
    if_less,
    lesser,
    load,
    log,
    spread,
    sqrt,
    store,
    total,
)
from poseprior.kernels.posterior.layout import (
    CAVITY,
    COS,
    DETECTION,
    DOUBLED,
    DOUBLING,
    FRAME,
    LOST_VARIANCE,
    MEAN_X,
    MEAN_Y,
    OBSERVATION,
    P_DOUBLED,
    P_LOST,
    P_WIDE,
    SEEN,
    SHIFT_X,
    SHIFT_Y,
    SIN,
    SIZE,
    SOUND,
    VARIANCE,
    WEIGHT,
    WIDE,
    WIDE_FACTOR,
    WIDE_VARIANCE,
    XX,
    XY,
    YY,
    Components,
    PackedPoses,
    Workspace,
    X,
    Y,
)
from poseprior.kernels.runtime import subroutine

# Each component is a narrow Gaussian and a broad one, so that a rare pose is not taken for error.
_NARROW, _BROAD, _BROAD_SHARE, _BROAD_LANES = 0.75, 2.5, 0.2, 4
_UNLIKELY_SWAP = -6.0  # the log odds, by the shortlist's score, under which none is tried
_DOUBLING_VARIANCE = 0.02**2


UPRIGHT = 12.0
"""The concentration of an upright animal's roll in the image: about 17 degrees either way."""

_UPRIGHT_PEAK = (6.2832 * UPRIGHT) ** 0.5  # von Mises' density over the uniform one
_CORRELATED = 0.5  # neighbouring points stray together, so each counts for less than it seems


_SWEEPS = 2
_ANYWHERE = 0.01  # the density of a lost detection far from the animal, times 2 pi
_MOST_GAIN = 0.995  # beyond this, float32 cannot take a detection out again
_SETTLED = 0.05  # a change of gain that is not worth an update


class Scratch(NamedTuple):
    """Room for the shortlist's arrays, as ``score_shortlist`` describes them."""

    rough: Float32Array
    doubling: Float32Array
    order: IntArray
    frames: Float32Array
    fits: Float32Array
    scores: Float32Array
    numbers: Float32Array


def allocate(components: Components, detections: PackedPoses) -> tuple[Workspace, Scratch]:
    """Allocate what one thread needs."""
    groups, points = components.lane_spreads.shape[2:4]

    def lanes(*shape: int) -> Float32Array:
        # A vector that straddles two cache lines takes twice as long to load or store.
        room = np.zeros((math.prod(shape) + 1) * WIDTH, np.float32)
        start = -room.ctypes.data % (4 * WIDTH) // 4
        return room[start : start - WIDTH].reshape(*shape, WIDTH)

    breadths = np.ones((2, WIDTH), np.float32)
    breadths[0] = np.where(np.arange(WIDTH) < WIDTH - _BROAD_LANES, _NARROW, _BROAD)
    work = Workspace(
        choices=np.zeros((2, 2, WIDTH), np.intp),
        breadths=breadths,
        frames=lanes(2, FRAME),
        observations=lanes(2, points, OBSERVATION),
        means=lanes(2, 2 * points),
        covariances=lanes(2, points * (2 * points + 1)),
        cavities=lanes(2, points, CAVITY),
        precisions=lanes(points),
        columns=lanes(2 * points, 2),
    )
    scratch = Scratch(
        rough=np.zeros(points, np.float32),
        doubling=np.zeros(points, np.float32),
        order=np.zeros(points, np.intp),
        frames=lanes(groups, FRAME),
        fits=lanes(points, 2),
        scores=lanes(len(detections.patterns), groups),
        numbers=np.arange(WIDTH, dtype=np.float32)[None],
    )
    return work, scratch


@subroutine
def _rank_detections(points: Float32Array, mirror: IntArray, scratch: Scratch) -> None:
    """Find each detection's roughness and nearness to its mirror's, and sort them surest first."""
    for j in range(len(points)):
        k = mirror[j]
        gap = (points[j, X] - points[k, X]) ** 2 + (points[j, Y] - points[k, Y]) ** 2
        variance = _DOUBLING_VARIANCE + min(points[j, VARIANCE], points[k, VARIANCE])
        near = k != j and points[k, SEEN] and gap < 40 * variance
        scratch.doubling[j] = math.exp(-0.5 * gap / variance) / variance if near else 0
        scratch.rough[j] = roughness(points[j])
        place = j
        while place and scratch.rough[scratch.order[place - 1]] > scratch.rough[j]:
            scratch.order[place] = scratch.order[place - 1]
            place -= 1
        scratch.order[place] = j


@subroutine
def _fill(
    work: Workspace,
    scratch: Scratch,
    batch: int,
    points: Float32Array,
    patterns: IntArray,
    means: Float32Array,
    covariances: Float32Array,
) -> None:
    """Copy the batch's chosen components into lanes, and take the pose into each one's frame."""
    frame, seen = work.frames[batch], work.observations[batch]
    chosen, prior = work.choices[batch, 0], work.covariances[batch]
    for lane in range(WIDTH):
        for item in range(FRAME):
            frame[item, lane] = scratch.frames[chosen[lane] // WIDTH, item, chosen[lane] % WIDTH]
        for row in range(means.shape[1]):
            work.means[batch, row, lane] = means[chosen[lane], row]
    for entry in range(len(prior)):
        for lane in range(WIDTH):
            prior[entry, lane] = covariances[np.uintp(chosen[lane]), entry]
    for entry in range(len(prior)):
        store(prior, entry, load(prior, entry) * load(work.breadths, batch))

    cos, sin, area = load(frame, COS), load(frame, SIN), load(frame, SIZE) * load(frame, SIZE)
    for j in range(len(points)):
        for item in range(DETECTION):
            store(seen, (j, item), points[j, item])
        store(seen, (j, DOUBLING), scratch.doubling[j])
        for lane in range(WIDTH * batch):
            source = patterns[work.choices[batch, 1, lane], j]
            if source != j:
                for item in range(DETECTION):
                    seen[j, item, lane] = points[source, item]
                seen[j, DOUBLING, lane] = scratch.doubling[source]
        x, y, variance = load(seen, (j, X)), load(seen, (j, Y)), load(seen, (j, VARIANCE)) * area
        store(seen, (j, X), cos * x - sin * y + load(frame, SHIFT_X))
        store(seen, (j, Y), cos * y + sin * x + load(frame, SHIFT_Y))
        store(seen, (j, VARIANCE), variance)
        store(seen, (j, WIDE_VARIANCE), lesser(variance * WIDE_FACTOR, LOST_VARIANCE))
        store(seen, (j, DOUBLING), load(seen, (j, DOUBLING)) / area)


@subroutine
def weigh_hypotheses(
    components: Components,
    detections: PackedPoses,
    pose: int,
    member: int,
    work: Workspace,
    scratch: Scratch,
) -> int:
    """Weigh the hypotheses about a pose, and return how many batches of ``work`` hold them.

    Their ``WEIGHT``s add up to one member's share of 1.
    """
    points, odds = detections.points[pose], detections.swap_odds[pose]
    patterns, mirror = detections.patterns, detections.mirror
    fold, scores = detections.folds[pose, member], scratch.scores
    _rank_detections(points, mirror, scratch)
    score_shortlist(
        points,
        scratch.rough,
        patterns,
        odds,
        mirror,
        components.lane_means[member, fold],
        components.lane_spreads[member, fold],
        components.lane_weights[member, fold],
        components.roll,
        scratch.frames,
        scratch.fits,
        scores,
    )
    batches, needed = 1, best(scores[0]) + _UNLIKELY_SWAP
    for pattern in range(1, len(patterns)):
        if best(scores[pattern]) > needed:
            batches = 2

    highest = -1e30
    for batch in range(batches):
        choices, frame = work.choices[batch], work.frames[batch]
        for lane in range(WIDTH):
            choices[1, lane] = 1 + lane % (len(patterns) - 1) if batch else 0
            if work.breadths[batch, lane] > 1:
                choices[0, lane] = choices[0, lane - (WIDTH - _BROAD_LANES)]
            else:
                choices[0, lane] = take_best(scores[choices[1, lane]], scratch.numbers)
        means, covariances = components.means[member, fold], components.covariances[member, fold]
        _fill(work, scratch, batch, points, patterns, means, covariances)
        for lane in range(WIDTH):
            if batch:
                frame[WEIGHT, lane] += odds[choices[1, lane]]
            else:
                broad = work.breadths[batch, lane] > 1
                frame[WEIGHT, lane] += math.log(_BROAD_SHARE if broad else 1 - _BROAD_SHARE)
        evidence = condition(work, batch, scratch.order, mirror)
        store(frame, WEIGHT, load(frame, WEIGHT) + evidence)
        highest = max(highest, greatest(load(frame, WEIGHT)))

    mass = 0.0
    for batch in range(batches):
        store(work.frames, (batch, WEIGHT), exp(load(work.frames, (batch, WEIGHT)) - highest))
        mass += total(load(work.frames, (batch, WEIGHT))) * len(components.means)
    for batch in range(batches):
        store(work.frames, (batch, WEIGHT), load(work.frames, (batch, WEIGHT)) / mass)
    return batches


@subroutine
def roughness(point: Float32Array) -> float:
    """Return a detection's variance with its faults folded in."""
    faults = point[P_LOST] + point[P_DOUBLED]
    return float(point[VARIANCE] * (1 + 4 * point[P_WIDE]) + 0.02 * faults)


@subroutine
def count_seen(points: Float32Array) -> float:
    """Return how many of a pose's points were detected."""
    count = 0.0
    for j in range(len(points)):
        count += points[j, SEEN]
    return count


@subroutine
def _align(
    points: Float32Array,
    rough: Float32Array,
    means: Float32Array,
    spreads: Float32Array,
    roll: float,
    frame: Float32Array,
) -> None:
    """Fit the pose to sixteen components by reweighted Procrustes, and fill in ``frame``.

    The pose is turned only by what its angle has beyond ``roll``.
    """
    left = top = spread(1e9)
    right = bottom = spread(-1e9)
    for j in range(len(points)):
        if points[j, SEEN]:
            u, v = load(means, 2 * j), load(means, 2 * j + 1)
            left, right = lesser(left, u), greater(right, u)
            top, bottom = lesser(top, v), greater(bottom, v)
    size = greater(greater(right - left, bottom - top), 0.05)
    cos = sin = shift_x = shift_y = zero = spread(0)
    kept_cos = math.cos(roll)
    for step in range(3):
        total = sum_x = sum_y = sum_u = sum_v = power = expected = real = imaginary = zero
        for j in range(len(points)):
            if points[j, SEEN]:
                x, y = points[j, X], points[j, Y]
                u, v = load(means, 2 * j), load(means, 2 * j + 1)
                variance = load(spreads, j) + rough[j] * size * size
                if step:
                    dx, dy = cos * x - sin * y + shift_x - u, cos * y + sin * x + shift_y - v
                    variance = (6 * variance + dx * dx + dy * dy) * 0.125
                weight = 1 / variance
                total += weight
                sum_x, sum_y = sum_x + weight * x, sum_y + weight * y
                sum_u, sum_v = sum_u + weight * u, sum_v + weight * v
                power += weight * (x * x + y * y)
                expected += weight * (u * u + v * v + size * size * (2 * points[j, VARIANCE]))
                real += weight * (x * u + y * v)
                imaginary += weight * (x * v - y * u)
        share = 1 / total
        power = greater(power - (sum_x * sum_x + sum_y * sum_y) * share, 1e-4)
        expected = greater(expected - (sum_u * sum_u + sum_v * sum_v) * share, 1e-4)
        real += 1e-4 - (sum_x * sum_u + sum_y * sum_v) * share
        imaginary -= (sum_x * sum_v - sum_y * sum_u) * share
        # Matching the spreads, unlike least squares, does not shrink a pose that fits badly.
        scale, length = sqrt(expected / power), sqrt(real * real + imaginary * imaginary + 1e-12)
        real, imaginary = real / length, imaginary / length
        kept_sin = if_less(imaginary, 0, -math.sin(roll), math.sin(roll))
        cos = scale * if_less(real, kept_cos, real * kept_cos + imaginary * kept_sin, 1)
        sin = scale * if_less(real, kept_cos, imaginary * kept_cos - real * kept_sin, 0)
        shift_x = (sum_u - cos * sum_x + sin * sum_y) * share
        shift_y = (sum_v - cos * sum_y - sin * sum_x) * share
    store(frame, COS, cos)
    store(frame, SIN, sin)
    store(frame, SHIFT_X, shift_x)
    store(frame, SHIFT_Y, shift_y)
    store(frame, SIZE, size)


@subroutine
def _log_student(x: Lanes, y: Lanes, variance: Lanes) -> Lanes:
    """Return the log density of Student's t with 6 degrees of freedom, up to a constant."""
    tail = 1 + (x * x + y * y) / (6 * variance)
    return 0 - log(variance * (tail * tail) * (tail * tail))


@subroutine
def score_shortlist(
    points: Float32Array,
    rough: Float32Array,
    patterns: IntArray,
    swap_odds: Float32Array,
    mirror: IntArray,
    means: Float32Array,
    spreads: Float32Array,
    weights: Float32Array,
    roll: float,
    frames: Float32Array,
    fits: Float32Array,
    scores: Float32Array,
) -> None:
    """Fill in ``frames`` (groups, FRAME, lanes) and ``scores`` (patterns, groups, lanes).

    ``fits`` (points, 2, lanes) is room for each detection's fit in its own place and its mirror's.
    """
    freedom = 2 * count_seen(points) - 4
    for group in range(len(means)):
        frame = frames[group]
        _align(points, rough, means[group], spreads[group], roll, frame)
        cos, sin, size = load(frame, COS), load(frame, SIN), load(frame, SIZE)
        zoom = sqrt(cos * cos + sin * sin) + 1e-9
        upright = load(weights, (group, 1))
        lying = 1 - upright + upright * _UPRIGHT_PEAK * exp(UPRIGHT * (cos / zoom - 1))
        prior, stretch = load(weights, (group, 0)) + log(lying), freedom * log(zoom)
        store(frame, WEIGHT, prior + stretch)
        for j in range(len(points)):
            x = cos * points[j, X] - sin * points[j, Y] + load(frame, SHIFT_X)
            y = cos * points[j, Y] + sin * points[j, X] + load(frame, SHIFT_Y)
            for side in range(2 if len(patterns) > 1 else 1):
                k = mirror[j] if side else j
                variance = load(spreads, (group, k)) + rough[j] * size * size
                dx, dy = x - load(means, (group, 2 * k)), y - load(means, (group, 2 * k + 1))
                store(fits, (j, side), _log_student(dx, dy, variance) * points[j, SEEN])
        for pattern in range(len(patterns)):
            fit = stretch
            for j in range(len(points)):
                fit += load(fits, (j, int(patterns[pattern, j] != j)))
            store(scores, (pattern, group), prior + swap_odds[pattern] + _CORRELATED * fit)


@subroutine
def best(scores: Float32Array) -> float:
    """Return the highest of ``scores`` (groups, lanes)."""
    highest = load(scores, 0)
    for group in range(1, len(scores)):
        highest = greater(highest, load(scores, group))
    return float(greatest(highest))


@subroutine
def take_best(scores: Float32Array, numbers: Float32Array) -> int:
    """Return the component with the highest score, and strike it out. ``numbers`` counts lanes."""
    highest, found = best(scores), spread(0)
    for group in range(len(scores)):
        found = if_less(load(scores, group), highest, found, load(numbers, 0) + group * WIDTH)
    component = int(greatest(found))
    scores[component // WIDTH, component % WIDTH] = -1e30
    return component


@subroutine
def _density(xx: Lanes, xy: Lanes, yy: Lanes, x: Lanes, y: Lanes) -> Lanes:
    """Return a Gaussian's density at (x, y) from its mean, times 2 pi."""
    inverse = 1 / (xx * yy - xy * xy)
    return exp(-0.5 * inverse * (yy * x * x - 2 * xy * x * y + xx * y * y)) * sqrt(inverse)


@subroutine
def _site_evidence(xx: Lanes, xy: Lanes, yy: Lanes, x: Lanes, y: Lanes, precision: Lanes) -> Lanes:
    """Return the log of the cavity's mean of exp(-precision |point - detection|^2 / 2)."""
    xx, xy, yy = 1 + precision * xx, precision * xy, 1 + precision * yy
    determinant = xx * yy - xy * xy
    distance = precision * (yy * x * x - 2 * xy * x * y + xx * y * y) / determinant
    return -0.5 * (log(determinant) + distance)


@subroutine
def _observe(
    means: Float32Array,
    covariances: Float32Array,
    columns: Float32Array,
    j: int,
    x: Lanes,
    y: Lanes,
    precision: Lanes,
) -> None:
    """Add ``precision``, which may be negative, to a detection at (x, y) from point j's mean."""
    first = j * (2 * j + 1)
    second = first + 2 * j + 1
    for row in range(len(means)):
        at = row * (row + 1) // 2 + 2 * j
        store(columns, (row, 0), load(covariances, first + row if row <= 2 * j else at))
        store(columns, (row, 1), load(covariances, second + row if row <= 2 * j else at + 1))
    xx = 1 + precision * load(columns, (2 * j, 0))
    xy = precision * load(columns, (2 * j, 1))
    yy = 1 + precision * load(columns, (2 * j + 1, 1))
    scale = precision / greater(xx * yy - xy * xy, 1e-8)
    # A point's two rows, a and b, go together, to share what they load of the columns.
    for a in range(0, len(means), 2):
        b, row_a = a + 1, a * (a + 1) // 2
        row_b = row_a + b
        u, v = load(columns, (a, 0)), load(columns, (a, 1))
        a_x, a_y = (yy * u - xy * v) * scale, (xx * v - xy * u) * scale
        u, v = load(columns, (b, 0)), load(columns, (b, 1))
        b_x, b_y = (yy * u - xy * v) * scale, (xx * v - xy * u) * scale
        store(means, a, load(means, a) + a_x * x + a_y * y)
        store(means, b, load(means, b) + b_x * x + b_y * y)
        store(covariances, row_b + b, load(covariances, row_b + b) - b_x * u - b_y * v)
        for k in range(b):
            u, v = load(columns, (k, 0)), load(columns, (k, 1))
            store(covariances, row_a + k, load(covariances, row_a + k) - a_x * u - a_y * v)
            store(covariances, row_b + k, load(covariances, row_b + k) - b_x * u - b_y * v)


@subroutine
def condition(work: Workspace, batch: int, order: IntArray, mirror: IntArray) -> Lanes:
    """Turn a batch's means and covariances from prior to posterior, and fill in its cavities.

    Points are taken in ``order``, surest first. Returns each hypothesis' log likelihood.
    """
    means, covariances = work.means[batch], work.covariances[batch]
    seen, cavities = work.observations[batch], work.cavities[batch]
    evidence = spread(0)
    for j in order:
        store(work.precisions, j, 0)
        store(cavities, (j, DOUBLED), 0)
    for sweep in range(_SWEEPS + 1):
        for j in order:
            if sweep < _SWEEPS and not greatest(load(seen, (j, SEEN))):
                continue
            at, old = j * (2 * j + 3), load(work.precisions, j)
            own_xx = load(covariances, at)
            own_xy, own_yy = load(covariances, at + 2 * j + 1), load(covariances, at + 2 * j + 2)
            off_x = load(seen, (j, X)) - load(means, 2 * j)
            off_y = load(seen, (j, Y)) - load(means, 2 * j + 1)

            # Take this point's detection out. The bounds only absorb rounding.
            a, b, c = greater(1 - old * own_xx, 1e-4), old * own_xy, greater(1 - old * own_yy, 1e-4)
            inverse = 1 / greater(a * c - b * b, 0.01 * a * c)
            xx = greater((c * own_xx + b * own_xy) * inverse, 1e-7)
            yy = greater((b * own_xy + a * own_yy) * inverse, 1e-7)
            bound = 0.999 * sqrt(xx * yy)
            xy = greater(lesser((c * own_xy + b * own_yy) * inverse, bound), 0 - bound)
            x, y = (c * off_x + b * off_y) * inverse, (b * off_x + a * off_y) * inverse

            tight, loose = load(seen, (j, VARIANCE)), load(seen, (j, WIDE_VARIANCE))
            p_wide, p_lost = load(seen, (j, P_WIDE)), load(seen, (j, P_LOST))
            p_doubled, present = load(seen, (j, P_DOUBLED)), load(seen, (j, SEEN))
            sound = (1 - p_wide - p_lost - p_doubled) * _density(xx + tight, xy, yy + tight, x, y)
            wide = p_wide * _density(xx + loose, xy, yy + loose, x, y)
            lost = _density(xx + LOST_VARIANCE, xy, yy + LOST_VARIANCE, x, y)
            lost = p_lost * (lost + _ANYWHERE)
            # Of two detections in one place, only one can be a copy of the other.
            doubled = load(seen, (j, DOUBLING)) * (1 - load(cavities, (mirror[j], DOUBLED)))
            likelihood = sound + wide + lost + p_doubled * doubled
            share = present / likelihood
            store(cavities, (j, DOUBLED), p_doubled * doubled * share)

            if sweep == _SWEEPS:
                store(cavities, (j, MEAN_X), load(seen, (j, X)) - x)
                store(cavities, (j, MEAN_Y), load(seen, (j, Y)) - y)
                store(cavities, (j, XX), xx)
                store(cavities, (j, XY), xy)
                store(cavities, (j, YY), yy)
                store(cavities, (j, SOUND), sound * share)
                store(cavities, (j, WIDE), wide * share)
                evidence += present * log(likelihood) - _site_evidence(xx, xy, yy, x, y, old)
                continue
            doubt = 0.5 * (xx + yy)
            gain = sound / (doubt + tight) + wide / (doubt + loose) + lost / (doubt + LOST_VARIANCE)
            gain = lesser(gain * share * doubt, _MOST_GAIN)
            change = gain - old * doubt / (1 + old * doubt)
            if sweep == 0 or greatest(change * change) > _SETTLED**2:
                new = gain / (doubt * (1 - gain))
                evidence += _site_evidence(xx, xy, yy, x, y, new)
                evidence -= _site_evidence(xx, xy, yy, x, y, old)
                store(work.precisions, j, new)
                _observe(means, covariances, work.columns, j, off_x, off_y, new - old)
    return evidence
