"""Hidden Markov models of a detector's faults, solved exactly by the forward-backward algorithm.

``starts`` (frames,) is true where a run of frames begins, and nothing passes between runs.
"""

import math

import numpy as np

from poseprior.arrays import BoolArray, Float32Array, FloatArray
from poseprior.kernels.lanes import WIDTH, load, spread, store
from poseprior.kernels.runtime import kernel

MEMORY = 12
"""For how many frames a point's last inlier predicts its next."""

# What `inlier_posterior` is given of each detection.
TERMS = 9
SEEN, FOUND, FOUND_AGAIN, LOST, LOST_AGAIN, HELD, LANDING, LEAP, JITTER = range(TERMS)

_TINY = 1e-18  # keeps every state alive, and products clear of subnormal numbers


@kernel
def inlier_posterior(
    terms: Float32Array,
    shifts: Float32Array,
    variances: Float32Array,
    starts: BoolArray,
    inlier: Float32Array,
) -> None:
    """Find the probability that each detection is an inlier, for sixteen points at a time.

    The state is the number of frames since the last inlier. Each of several accounts of motion
    says how far the point has shifted unaccountably since then, and the density of that shift is
    Student's t with six degrees of freedom. The accounts count by their precision.

    Args:
        terms: (``TERMS``, frames, groups, lanes). ``SEEN`` is 1 or 0. ``FOUND`` and ``FOUND_AGAIN``
            are factors on an inlier that follows no outlier, or follows one. ``LOST`` and
            ``LOST_AGAIN`` are the weights of an outlier that has just jumped, in those two cases,
            and ``HELD`` is the factor on one that moves as the point does. ``LANDING`` is the
            density of an inlier that owes nothing to the last, ``LEAP`` the chance of such a one,
            and ``JITTER`` the variance that every shift has.
        shifts: (accounts, 2, frames, groups, lanes) for each step.
        variances: (accounts, frames, groups, lanes) that each step adds.
    """
    accounts, frames, groups, _ = variances.shape
    links = np.empty((frames, MEMORY + 1, WIDTH), np.float32)  # from each state to an inlier
    passes = np.empty((frames, 2, WIDTH), np.float32)  # on to the next state: from 0, from others
    sums = np.zeros((MEMORY, accounts, 3, WIDTH), np.float32)
    mass = np.zeros((MEMORY + 1, WIDTH), np.float32)
    for g in range(groups):
        was_seen = density = spread(0)
        for t in range(frames):
            if starts[t]:
                for lag in range(MEMORY):
                    store(mass, lag, 0)
                store(mass, MEMORY, 1)
                was_seen = spread(0)
            seen, landing = load(terms, (SEEN, t, g)), load(terms, (LANDING, t, g))
            found, lost = seen * load(terms, (FOUND, t, g)), load(terms, (LOST, t, g))
            refound = found + was_seen * (seen * load(terms, (FOUND_AGAIN, t, g)) - found)
            leap, jitter = load(terms, (LEAP, t, g)) * landing, load(terms, (JITTER, t, g))

            store(links, (t, MEMORY), refound * landing)
            for lag in range(MEMORY - 1, -1, -1):
                density = precisions = spread(0)
                for a in range(accounts):
                    x, y = load(shifts, (a, 0, t, g)), load(shifts, (a, 1, t, g))
                    variance = load(variances, (a, t, g))
                    if lag:
                        x, y = x + load(sums, (lag - 1, a, 0)), y + load(sums, (lag - 1, a, 1))
                        variance += load(sums, (lag - 1, a, 2))
                    store(sums, (lag, a, 0), x)
                    store(sums, (lag, a, 1), y)
                    store(sums, (lag, a, 2), variance)
                    precision = 1 / (variance + jitter)
                    fit = 1 / (1 + precision * (x * x + y * y) / 6)
                    density += (precision * fit * fit) * (precision * fit * fit)
                    precisions += precision
                density /= 2 * math.pi * precisions
                store(links, (t, lag), (density + leap) * (refound if lag else found))
            still_lost = load(terms, (LOST_AGAIN, t, g)) + load(terms, (HELD, t, g)) * density
            still_lost = lost + was_seen * (still_lost - lost)
            lost, still_lost = seen * lost + (1 - seen), seen * still_lost + (1 - seen)

            arriving = away = spread(0)
            for lag in range(MEMORY + 1):
                arriving += load(mass, lag) * load(links, (t, lag))
                away += load(mass, lag) * (still_lost if lag else lost)
            scale = 1 / (arriving + away + _TINY)
            for lag in range(MEMORY + 1):
                store(links, (t, lag), scale * load(links, (t, lag)))
            store(passes, (t, 0), scale * lost)
            store(passes, (t, 1), scale * still_lost)
            store(mass, MEMORY - 1, load(mass, MEMORY - 1) + load(mass, MEMORY))
            for lag in range(MEMORY, 0, -1):
                moved = load(mass, lag - 1) * load(passes, (t, min(lag - 1, 1)))
                store(mass, lag, moved + _TINY * (lag == MEMORY))
            store(mass, 0, scale * arriving + _TINY * seen)
            store(inlier, (t, g), scale * arriving)
            was_seen = seen

        for t in range(frames - 1, -1, -1):
            if t == frames - 1 or starts[t + 1]:
                for lag in range(MEMORY + 1):
                    store(mass, lag, 1)
            onwards = load(mass, 0)
            store(inlier, (t, g), load(inlier, (t, g)) * onwards)
            for lag in range(MEMORY + 1):
                later = load(mass, min(lag + 1, MEMORY)) * load(passes, (t, min(lag, 1)))
                store(mass, lag, later + onwards * load(links, (t, lag)) + _TINY)


@kernel
def swap_posterior(
    flips: FloatArray,
    shape_odds: FloatArray,
    transitions: FloatArray,
    first: FloatArray,
    starts: BoolArray,
    posterior: FloatArray,
) -> None:
    """Find the probability of each state of a pair of limbs: how many joints are crossed.

    Args:
        flips: (frames, joints) the likelihood ratio for a change of sides since the last frame.
        shape_odds: (frames, joints) that for being crossed up to each joint, in one frame.
        transitions: (states, states) probabilities, with one more state than there are joints.
        first: (states,) those at the start of a run.
        posterior: (frames, states) receives the answer.
    """
    frames, states = posterior.shape
    moves = np.empty((frames, states, states))
    for t in range(frames):
        for old in range(states):
            ratio = 1.0
            for new in range(old, states):
                moves[t, old, new] = ratio * transitions[old, new]
                moves[t, new, old] = ratio * transitions[new, old]
                ratio *= flips[t, min(new, states - 2)]
        total = 0.0
        for new in range(states):
            mass = first[new]
            if not starts[t]:
                mass = 0.0
                for old in range(states):
                    moves[t, old, new] *= posterior[t - 1, old]
                    mass += moves[t, old, new]
                for old in range(states):
                    moves[t, old, new] /= mass
            posterior[t, new] = mass * (shape_odds[t, new - 1] if new else 1.0)
            total += posterior[t, new]
        for new in range(states):
            posterior[t, new] /= total
    for t in range(frames - 1, 0, -1):
        if not starts[t]:
            for old in range(states):
                mass = 0.0
                for new in range(states):
                    mass += moves[t, old, new] * posterior[t, new]
                posterior[t - 1, old] = mass
