"""Telling a jump from motion.

A *jump* is a step that is unlike both the step before it and the step after, which fast motion is
not, and that the rest of the body does not share.
"""

import math
from dataclasses import dataclass

import numpy as np

from poseprior.arrays import BoolArray, Float32Array, FloatArray
from poseprior.kernels.chains import MEMORY
from poseprior.refine.video.motion import DRIFT, LEAST_VARIANCE
from poseprior.refine.video.track import NEAR, WIDE, Track, across, squared

JUMP = 0.2**2
"""The squared scale of a jump, and of an outlier's distance from its point."""

_USUAL = 0.5  # Student's squared scale, over the geometric mean of squared shifts


@dataclass(frozen=True, eq=False)
class Shifts:
    """One account of motion: what it leaves unexplained of each step, and the variance of that."""

    xy: Float32Array
    variance: Float32Array


def student(squares: Float32Array, variance: FloatArray) -> Float32Array:
    """Return the density of Student's t in the plane, with six degrees of freedom."""
    fit = 1 / (1 + squares / (6 * variance))
    return np.asarray(np.square(np.square(fit)) / (2 * math.pi * variance))


def within(squares: Float32Array, variance: Float32Array) -> Float32Array:
    """Return that distribution's mass within a squared distance."""
    fit = 1 / (1 + squares / (6 * variance))
    return np.asarray(1 - fit * fit * fit)


def clutter(squares: Float32Array, variance: Float32Array | float = JUMP) -> Float32Array:
    """Return the density with two degrees of freedom, whose tail reaches across any picture."""
    return np.asarray(1 / (2 * math.pi * variance * np.square(1 + squares / (2 * variance))))


def between(steps: Float32Array, before: Float32Array, after: Float32Array) -> Float32Array:
    """Return the steps between ``before`` and ``after`` that are nearest to ``steps``."""
    span, offset = after - before, steps - before
    share = (offset[0] * span[0] + offset[1] * span[1]) / (squared(span) + 1e-12)
    return np.asarray(before + share.clip(0, 1) * span)


def by_inertia(track: Track, jitter: float) -> Shifts:
    """Account for each step by the point's own steps before and after."""
    steps = track.steps(track.filled[0])
    expected, lags = track.interpolated(between(steps, *track.around(steps)), track.linked)
    shifts = steps - expected
    # A point that is darting about may turn more sharply than one that travels steadily.
    travel = np.stack([track.local_mean(axis, NEAR) for axis in expected])
    variance = _usual(track, shifts, track.linked, jitter) + squared(expected - travel) / 4
    return Shifts(shifts, np.asarray(variance * np.square(_gap(lags))))


def by_body(track: Track, carried: Float32Array, jitter: float) -> Shifts:
    """Account for each step by that of ``carried``: where the other points take each."""
    offsets, lags = track.interpolated(track.xy - carried, track.seen)
    shifts = track.steps(offsets)
    return Shifts(shifts, _usual(track, shifts, track.linked, jitter) * _gap(lags))


def _gap(lags: Float32Array) -> Float32Array:
    return np.asarray(np.minimum(1 + np.minimum(*lags), MEMORY))


def _usual(track: Track, shifts: Float32Array, known: BoolArray, jitter: float) -> Float32Array:
    """Return the local variance of shifts, from geometric means that a few jumps do not move."""
    logs, weights = (
        np.log(squared(shifts) + (LEAST_VARIANCE + jitter / 3)),
        known.astype(np.float32),
    )
    usual = track.local_ratio(logs * weights + 1e-3 * math.log(DRIFT), weights + 1e-3, WIDE)
    excess = (logs - usual) * weights
    # The whole body's activity is the median of five frames, so that a flip does not excuse itself.
    activity = across(excess) / (across(weights) + 1)
    frames, in_run = track.nearby
    activity = np.sort(activity.take(frames) * in_run, axis=1)[:, 2:3]
    own = track.local_ratio(excess - activity * weights, weights + 0.5, NEAR)
    return np.asarray(_USUAL * np.exp(usual + activity + own))
