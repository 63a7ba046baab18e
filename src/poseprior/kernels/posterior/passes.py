"""The two passes over many poses: ``gather`` is the E step, and ``answer`` places each point.

A point's *belief* is a sum of Gaussians, (terms, TERM, lanes): one for each hypothesis and each
thing that the detection may be.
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
    if_less,
    load,
    spread,
    sqrt,
    store,
    total,
)
from poseprior.kernels.posterior.hypotheses import Scratch, count_seen, weigh_hypotheses
from poseprior.kernels.posterior.layout import (
    CONFIDENCE,
    COS,
    CURVATURE,
    DOUBLED,
    ERROR_XX,
    ERROR_XY,
    ERROR_YY,
    FOUND_DOUBLED,
    FOUND_LOST,
    FOUND_WIDE,
    MEAN_X,
    MEAN_Y,
    MISS,
    P_DOUBLED,
    P_LOST,
    P_OUTLIER,
    P_SWAPPED,
    SEEN,
    SHIFT_X,
    SHIFT_Y,
    SIN,
    SIZE,
    SLOPE,
    SOUND,
    STRAIN,
    TOTAL,
    VARIANCE,
    WEIGHT,
    WIDE,
    WIDE_VARIANCE,
    XX,
    XY,
    YY,
    Components,
    PackedPoses,
    Statistics,
    Workspace,
    X,
    Y,
)
from poseprior.kernels.runtime import kernel, subroutine

# A pose in which this share of the points is lost, beyond what their scores foretold, is more
# likely one that the prior does not know. Trust falls to nothing between the two.
_ODD, _ALIEN = 0.2, 0.35

# A detector with many faults that show has many that do not: each widens the uncertainty.
_USUAL_FAULTS, _MOST_FAULTS, _HIDDEN_FAULTS = 0.03, 0.4, 12

# In a body of few points no neighbour vouches for a point, and its own movement passes for noise.
# Smoothing rises from nothing to all between these counts.
_SPARSE, _DENSE = 5, 10


_NEGLIGIBLE = 0.02
_UPRIGHT_SLOPE = 0.75  # the tangent of the largest roll that counts as upright


# A term has its mean and covariance where a cavity has them, and then its weight.
MASS = 5
TERM = 6
CASES = 3  # sound, wide, or no help
LIKELY_FAULT = 0.4  # the chance over which a fault, not noise, is the reason for a move

_WORTH_MOVING = 0.01  # the rise in the chance of being right that a move must bring
_REAL_RATE, _REAL_REACH = 0.03, 0.4  # the fault rate and distance over which ``real_share`` fades
_NO_HELP = 100.0


@kernel
def gather(
    components: Components,
    detections: PackedPoses,
    work: Workspace,
    scratch: Scratch,
    statistics: Statistics,
) -> None:
    """Add every pose to ``statistics``."""
    members = len(components.means)
    for pose in range(len(detections.points)):
        for member in range(members):
            fold = detections.folds[pose, member]
            batches = weigh_hypotheses(components, detections, pose, member, work, scratch)
            for batch in range(batches):
                count_poses(
                    work,
                    batch,
                    members,
                    components.means[member, fold],
                    statistics.counts[member, fold],
                    statistics.shifts[member, fold],
                    statistics.scatters[member, fold],
                )
                for lane in range(WIDTH):
                    pattern = work.choices[batch, 1, lane]
                    statistics.swaps[pose, pattern] += work.frames[batch, WEIGHT, lane]
            count_faults(work, statistics.findings[pose])


@kernel
def answer(
    components: Components,
    detections: PackedPoses,
    work: Workspace,
    scratch: Scratch,
    beliefs: Float32Array,
    unseen: Float32Array,
    trust: float,
    radius: float,
    real_share: float,
    findings: Float32Array,
    answers: Float32Array,
) -> None:
    """Fill in ``answers`` (poses, points, ANSWER) and ``findings``, which start at zero.

    ``beliefs`` is room for (points, 2 CASES members, TERM, lanes). ``unseen`` (poses, points)
    is as in ``choose_place``, and the three numbers as in ``DecisionRule``.
    """
    smoothing = min(max((len(detections.mirror) - _SPARSE) / (_DENSE - _SPARSE), 0.0), 1.0)
    for pose in range(len(detections.points)):
        points, terms = detections.points[pose], 0
        for member in range(len(components.means)):
            batches = weigh_hypotheses(components, detections, pose, member, work, scratch)
            for batch in range(batches):
                add_belief_terms(work, batch, detections.patterns, beliefs, terms, answers[pose])
                terms += CASES
            count_faults(work, findings[pose])
        surprise = faults = 0.0
        for j in range(len(points)):
            found = findings[pose, j]
            surprise += max(found[FOUND_LOST] - 2 * points[j, P_LOST] * found[TOTAL], 0)
            faults += (points[j, P_LOST] + points[j, P_DOUBLED]) / len(points)
        surprise /= max(count_seen(points), 8)
        share = trust * min(max((_ALIEN - surprise) / (_ALIEN - _ODD), 0), 1)
        swap_rate = 0.0
        for odds in detections.swap_odds[pose, 1:]:
            swap_rate = max(swap_rate, math.exp(odds))
        widening = 1 + _HIDDEN_FAULTS * (min(faults, _MOST_FAULTS) - _USUAL_FAULTS)
        rule = DecisionRule(radius, share, smoothing, real_share, swap_rate, max(widening, 1.0))
        for j in range(len(points)):
            choose_place(beliefs[j, :terms], points[j], rule, unseen[pose, j], answers[pose, j])


@subroutine
def count_poses(
    work: Workspace,
    batch: int,
    members: int,
    means: Float32Array,
    counts: Float32Array,
    shifts: Float32Array,
    scatters: Float32Array,
) -> None:
    """Add the batch's posterior moments to its components' sums; see ``Statistics``."""
    frame, offsets = work.frames[batch], work.columns[:, 0, 0]
    for lane in range(WIDTH):
        weight, component = frame[WEIGHT, lane] * members, work.choices[batch, 0, lane]
        if weight < _NEGLIGIBLE:
            continue
        counts[component, 0] += weight
        counts[component, 1] += weight * (abs(frame[SIN, lane]) < _UPRIGHT_SLOPE * frame[COS, lane])
        weight /= work.breadths[batch, lane]
        at = 0
        for row in range(len(offsets)):
            offsets[row] = work.means[batch, row, lane] - means[component, row]
            shifts[component, row] += weight * offsets[row]
            for column in range(row + 1):
                moment = work.covariances[batch, at, lane] + offsets[row] * offsets[column]
                scatters[component, at] += weight * moment
                at += 1


@subroutine
def count_faults(work: Workspace, findings: Float32Array) -> None:
    """Add what the unswapped hypotheses found of each detection to ``findings``.

    ``SLOPE`` and ``CURVATURE`` are the score and Fisher information of the log of its variance.
    ``MISS`` is its distance from where the other points put it, in body sizes, and ``STRAIN`` the
    square of that in standard deviations, had it been sound.
    """
    seen, cavities = work.observations[0], work.cavities[0]
    for j in range(len(findings)):
        weight = load(work.frames, (0, WEIGHT)) * load(seen, (j, SEEN))
        x = load(seen, (j, X)) - load(cavities, (j, MEAN_X))
        y = load(seen, (j, Y)) - load(cavities, (j, MEAN_Y))
        sound, wide = load(cavities, (j, SOUND)), load(cavities, (j, WIDE))
        doubled, xy = load(cavities, (j, DOUBLED)), load(cavities, (j, XY))
        slope = curvature = spread(0)
        for case in range(2):
            chance = wide if case else sound
            variance = load(seen, (j, WIDE_VARIANCE if case else VARIANCE))
            xx, yy = load(cavities, (j, XX)) + variance, load(cavities, (j, YY)) + variance
            inverse = 1 / (xx * yy - xy * xy)
            u, v = (yy * x - xy * y) * inverse, (xx * y - xy * x) * inverse
            slope += chance * variance * (u * u + v * v - (xx + yy) * inverse)
            share = variance * inverse
            curvature += chance * share * share * (xx * xx + 2 * xy * xy + yy * yy)
            if not case:
                findings[j, STRAIN] += total(weight * (u * x + v * y))
        findings[j, TOTAL] += total(weight)
        findings[j, SLOPE] += 0.5 * total(weight * slope)
        findings[j, CURVATURE] += 0.5 * total(weight * curvature)
        findings[j, FOUND_WIDE] += total(weight * wide)
        findings[j, FOUND_LOST] += total(weight * (1 - sound - wide - doubled))
        findings[j, FOUND_DOUBLED] += total(weight * doubled)
        findings[j, MISS] += total(weight * sqrt(x * x + y * y) / load(work.frames, (0, SIZE)))


class DecisionRule(NamedTuple):
    """How to answer for the points of one pose.

    Attributes:
        radius: Within this of the truth, a point is right.
        trust: The share of each move that is made.
        smoothing: The share of that which is made where no fault explains the move.
        real_share: Where faults are rare, the share of apparent ones that are the animal itself.
        swap_rate: The prior chance of the pose's likeliest swap.
        widening: A factor on the unseen variance, for the uncertainty but not for the choice.
    """

    radius: float
    trust: float
    smoothing: float
    real_share: float
    swap_rate: float
    widening: float


@subroutine
def add_belief_terms(
    work: Workspace,
    batch: int,
    patterns: IntArray,
    beliefs: Float32Array,
    term: int,
    answers: Float32Array,
) -> None:
    """Write a batch's ``CASES`` terms from ``term`` on, in the pose's frame, for every point.

    Adds the chances of an outlier and of a swap to ``answers``.
    """
    frame, seen, cavities = work.frames[batch], work.observations[batch], work.cavities[batch]
    weight = load(frame, WEIGHT)
    shrink = 1 / (load(frame, COS) * load(frame, COS) + load(frame, SIN) * load(frame, SIN))
    cos, sin = load(frame, COS) * shrink, load(frame, SIN) * shrink
    for j in range(len(seen)):
        xx, xy, yy = load(cavities, (j, XX)), load(cavities, (j, XY)), load(cavities, (j, YY))
        mean_x, mean_y = load(cavities, (j, MEAN_X)), load(cavities, (j, MEAN_Y))
        off_x, off_y = load(seen, (j, X)) - mean_x, load(seen, (j, Y)) - mean_y
        sound, wide = load(cavities, (j, SOUND)), load(cavities, (j, WIDE))
        chances = sound, wide, greater(1 - sound - wide, 0)
        variances = load(seen, (j, VARIANCE)), load(seen, (j, WIDE_VARIANCE)), spread(_NO_HELP)
        for case in range(CASES):
            variance = variances[case]
            inverse = 1 / ((xx + variance) * (yy + variance) - xy * xy)
            gain_xx = (xx * (yy + variance) - xy * xy) * inverse
            gain_yy = (yy * (xx + variance) - xy * xy) * inverse
            gain_xy = xy * variance * inverse
            x = mean_x + gain_xx * off_x + gain_xy * off_y - load(frame, SHIFT_X)
            y = mean_y + gain_xy * off_x + gain_yy * off_y - load(frame, SHIFT_Y)
            a, b = cos * gain_xx + sin * gain_xy, cos * gain_xy + sin * gain_yy
            c, d = cos * gain_xy - sin * gain_xx, cos * gain_yy - sin * gain_xy
            store(beliefs, (j, term + case, MEAN_X), cos * x + sin * y)
            store(beliefs, (j, term + case, MEAN_Y), cos * y - sin * x)
            store(beliefs, (j, term + case, XX), variance * (a * cos + b * sin))
            store(beliefs, (j, term + case, XY), variance * (b * cos - a * sin))
            store(beliefs, (j, term + case, YY), variance * (d * cos - c * sin))
            store(beliefs, (j, term + case, MASS), weight * chances[case])
        answers[j, P_OUTLIER] += total(weight * (1 - sound) * load(seen, (j, SEEN)))
        if batch:
            for lane in range(frame.shape[1]):
                if patterns[work.choices[batch, 1, lane], j] != j:
                    answers[j, P_SWAPPED] += frame[WEIGHT, lane]


@subroutine
def _hit_chance(belief: Float32Array, x: float, y: float, radius: float, extra: float) -> float:
    """Return the chance that the truth is within ``radius`` of (x, y), given ``extra`` variance.

    Each term's distance from there is taken as normal, with the moments that its square implies.
    """
    chance = spread(0)
    for term in range(len(belief)):
        dx, dy = load(belief, (term, MEAN_X)) - x, load(belief, (term, MEAN_Y)) - y
        xx, yy = load(belief, (term, XX)) + extra, load(belief, (term, YY)) + extra
        xy = load(belief, (term, XY))
        square = xx + yy + dx * dx + dy * dy
        variance = 0.5 * (xx * xx + yy * yy) + xy * xy
        variance = 0.87 * (variance + xx * dx * dx + 2 * xy * dx * dy + yy * dy * dy) / square
        z = (radius - sqrt(greater(square - variance, 0))) / sqrt(variance + 1e-10)
        z = if_less(z, -5, -5, z)
        chance += load(belief, (term, MASS)) / (1 + exp(z * (-1.6 - 0.07 * z * z)))
    return float(total(chance))


@subroutine
def _mean_shift(belief: Float32Array, x: float, y: float, reach: float) -> tuple[float, float]:
    """Take a mean-shift step from (x, y), with a kernel whose variance is ``reach``."""
    mass: Lanes = spread(1e-25)
    sum_x, sum_y = mass * x, mass * y
    for term in range(len(belief)):
        u, v = load(belief, (term, MEAN_X)), load(belief, (term, MEAN_Y))
        near = reach / (reach + 0.5 * (load(belief, (term, XX)) + load(belief, (term, YY))))
        closeness = exp(((u - x) * (u - x) + (v - y) * (v - y)) * near * (-0.5 / reach))
        weight = load(belief, (term, MASS)) * near * near * closeness
        mass, sum_x, sum_y = mass + weight, sum_x + weight * u, sum_y + weight * v
    return np.float64(total(sum_x) / total(mass)), np.float64(total(sum_y) / total(mass))


@subroutine
def choose_place(
    belief: Float32Array,
    point: Float32Array,
    rule: DecisionRule,
    unseen: float,
    answer: Float32Array,
) -> None:
    """Answer with the place that is likeliest to be within the rule's radius of the truth.

    That is the belief's mode at that scale, not its mean, which may lie between two legs. A
    detection stays where it is unless moving is worth it.
    ``unseen`` is the variance of errors that no prior can see, which the uncertainty includes.
    """
    radius, unseen = rule.radius, np.float64(unseen)
    x, y = _mean_shift(belief, 0.0, 0.0, 1e6)
    for _ in range(3):
        x, y = _mean_shift(belief, x, y, radius * radius)
    confidence = _hit_chance(belief, x, y, radius, unseen)
    if point[SEEN]:
        staying = _hit_chance(belief, np.float64(point[X]), np.float64(point[Y]), radius, unseen)
        rate = point[P_LOST] + point[P_DOUBLED] + rule.swap_rate * answer[P_SWAPPED]
        real = rule.real_share * _REAL_RATE / (_REAL_RATE + rate)
        real *= math.exp(-((x - point[X]) ** 2 + (y - point[Y]) ** 2) / (2 * _REAL_REACH**2))
        real *= max(min(answer[P_OUTLIER] + answer[P_SWAPPED], 1) - 0.2, 0) / 0.8
        confidence, staying = (1 - real) * confidence, real + (1 - real) * staying
        share = rule.trust if confidence - staying > _WORTH_MOVING else 0.0
        if max(answer[P_OUTLIER], answer[P_SWAPPED]) <= LIKELY_FAULT:
            share *= rule.smoothing
        x, y = point[X] + share * (x - point[X]), point[Y] + share * (y - point[Y])
        if share < 1:
            confidence = _hit_chance(belief, x, y, radius, unseen) if share else staying
    if rule.widening > 1:
        confidence /= max(_hit_chance(belief, x, y, radius, unseen), 1e-6)
        unseen *= rule.widening
        confidence = min(confidence * _hit_chance(belief, x, y, radius, unseen), 1.0)

    xx = xy = yy = spread(0)
    for term in range(len(belief)):
        dx, dy = load(belief, (term, MEAN_X)) - x, load(belief, (term, MEAN_Y)) - y
        mass = load(belief, (term, MASS))
        xx += mass * (load(belief, (term, XX)) + dx * dx)
        xy += mass * (load(belief, (term, XY)) + dx * dy)
        yy += mass * (load(belief, (term, YY)) + dy * dy)
    answer[X], answer[Y], answer[CONFIDENCE] = x, y, confidence
    answer[ERROR_XX], answer[ERROR_YY] = total(xx) + unseen, total(yy) + unseen
    answer[ERROR_XY] = total(xy)
