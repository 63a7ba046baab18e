"""How a point moves: smoothly about an anchor, with a process variance that changes in time."""

import math
from dataclasses import dataclass

import numpy as np

from poseprior.arrays import Float32Array, quantile
from poseprior.kernels import tracks
from poseprior.refine.video.track import NEAR, WIDE, Track, across, earlier, in_lanes, squared

LEAST_VARIANCE = 0.005**2
"""No place is predicted more finely than this."""

DRIFT = 0.02**2
"""The variance of a step of which nothing is known."""

_JITTER_AR = 0.2  # the correlation of jitter between consecutive frames
_QUIET = 0.1  # the share of a track that is taken to show jitter alone
_GUESSED_JITTER = 10  # times a sure point's variance, at a score of 0
_SHARP = 40  # times the jitter: a squared second difference beyond this is motion
_LEAST_DAMPING, _MOST_DAMPING = 0.004, 0.5
_TINY = 1e-10


@dataclass(frozen=True, eq=False)
class Belief:
    """A Gaussian for each point in each frame: its mean, and the variance of each coordinate."""

    xy: Float32Array
    variance: Float32Array

    def fused(self, other: "Belief", doubt: float) -> "Belief":
        """Average with ``other`` by precision, after scaling its variance by ``doubt``.

        The two rest on the same detections, so no precision is gained.
        """
        share = self.variance / (self.variance + doubt * other.variance + _TINY)
        apart = other.xy - self.xy
        variance = (1 - share) * (self.variance + share / 2 * squared(apart))
        return Belief(self.xy + share * apart, np.asarray(variance + share * other.variance))


def measure_jitter(track: Track) -> float:
    """Return the variance of a confident detection's error, from third differences.

    Motion only adds to them, so the detector's share is in their quietest moments, less what a
    gait repeats. Coordinates on a grid have at least the error of rounding. Beyond ``DRIFT`` it
    cannot be told from fast motion.
    """
    known = track.held(track.held(track.held(track.confident)))
    jerks = track.steps(track.steps(track.steps(track.xy))) * known
    squares = squared(jerks)
    if np.count_nonzero(squares) < 1 / _QUIET:
        return _TINY
    turns = jerks / np.sqrt(squares + _TINY)
    echoes = [np.einsum("cfp,cfp->p", turns[:, n:], turns[:, :-n]) for n in range(4, WIDE)]
    rhythm = np.abs(echoes).max(axis=0) / (known.sum(axis=0) + 1)
    quiet = quantile((squares * np.square(1 - rhythm))[known], _QUIET)
    gain = 20 - 30 * _JITTER_AR + 12 * _JITTER_AR**2 - 2 * _JITTER_AR**3
    rounding = squares[squares > _TINY].min(initial=1) / 12
    return float(min(max(quiet / (-2 * math.log(1 - _QUIET) * gain), rounding), DRIFT))


def jitter_by_score(track: Track, jitter: float) -> Float32Array:
    """Return the variance of each detection, if it is an inlier."""
    return np.asarray(jitter * (1 + _GUESSED_JITTER * np.square(1 - track.scores)))


def fit_coupling(track: Track, xy: Float32Array, jitter: float) -> Float32Array:
    """Return (lanes, lanes): the ridge regression of each point's motion on the others'.

    One set of weights serves x and y, so it holds from any camera.
    """
    within = track.held(track.held(np.ones((len(track), 1), bool)))[:, 0]
    steps = (xy - earlier(xy, 2))[:, within, : track.count].astype(float)
    coupling = np.zeros((xy.shape[2],) * 2, np.float32)
    if within.any():
        power = np.square(steps).sum(axis=(0, 2))[:, None]
        rows = np.concatenate(list(steps / np.sqrt(power + 4 * np.median(power) + _TINY)))
        scatter, share = rows.T @ rows, 0.01 + track.count / len(rows)
        noise = jitter * np.sum(1 / (power + 4 * np.median(power) + _TINY))
        precision = np.linalg.inv(scatter + np.diag(noise + share * np.diag(scatter)))
        coupling[: track.count, : track.count] = np.eye(track.count) - precision / np.diag(
            precision
        )
    return coupling


def slow_path(track: Track, inliers: Float32Array, carried: Float32Array | float = 0) -> Belief:
    """Return an anchor that needs no body: ``carried``, plus each point's nearby mean offset."""
    offsets, lags = track.interpolated(track.xy - carried, inliers > 0.5)
    for _ in range(2):  # one pass would leave jitter in it
        offsets = np.stack([track.local_mean(axis, NEAR) for axis in offsets])
    return Belief(offsets + carried, DRIFT * np.square(np.minimum(*lags)) + LEAST_VARIANCE)


def smooth(
    track: Track, inliers: Float32Array, jitter: Float32Array, anchor: Belief, rounds: int
) -> Belief:
    """Smooth the detections about ``anchor``, given the probability that each is an inlier.

    The process variance starts from second differences, and is revised ``rounds`` times.
    """
    offsets, linked = (track.xy - anchor.xy) * (inliers > 0), track.held(inliers > 0.5)
    ar = np.float32(_JITTER_AR) * linked
    # A doubtful detection counts for less than its probability: if it is wrong, it is far off.
    precision = np.square(inliers) / (jitter * (1 - np.square(ar)))
    strays = inliers * squared(offsets) + 2 * (1 - inliers) * anchor.variance
    spread = 4 * (track.local_mean(strays, WIDE) + LEAST_VARIANCE)

    known = (linked & earlier(linked)).astype(np.float32)
    power = squared(track.steps(track.steps(offsets))) * known / 2
    sharp = np.maximum(power - _SHARP * jitter, 0) + _LEAST_DAMPING**3 * spread
    usual = track.local_ratio(power, known, WIDE)
    process = track.local_ratio(power + usual / 10, known + 0.1, NEAR)
    process *= np.square(process / (process + _SHARP * jitter)) / 4

    mean, moments = np.empty_like(offsets), np.empty((3, *inliers.shape), np.float32)
    for left in range(rounds, -1, -1):
        variance = process + sharp
        # Under this damping the path strays from its anchor as far as it is seen to.
        root = np.exp(np.log(variance / spread) / 3)  # many times faster than cbrt
        damping = np.minimum(root, np.float32(_MOST_DAMPING))
        model = in_lanes(precision), in_lanes(ar), in_lanes(variance), in_lanes(damping)
        tracks.smooth(in_lanes(offsets), *model, track.starts, in_lanes(mean), in_lanes(moments))
        if left:
            process = _process_variance(track, process, moments[1] * process / variance, moments[2])
    # With no inlier in its whole run, a point is known no better than its anchor.
    unknown = track.local_mean(inliers, WIDE) < 1e-6
    return Belief(anchor.xy + mean, moments[0] + unknown * anchor.variance)


def _process_variance(
    track: Track, process: Float32Array, power: Float32Array, freedom: Float32Array
) -> Float32Array:
    """Take MacKay's step: for each point over a long time, then for the body, then locally."""
    usual = track.local_ratio(power + 1e-3 * process, freedom + 1e-3, WIDE) + _TINY
    activity = track.local_ratio(across(power / usual) + 0.5, across(freedom) + 0.5, NEAR)
    return track.local_ratio(power + usual * activity / 2, freedom + 0.5, NEAR)
