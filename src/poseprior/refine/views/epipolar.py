"""How one view's points give the lines on which another's lie, learnt from their tracks alone."""

from dataclasses import dataclass, replace

import numpy as np

from poseprior.arrays import FloatArray

_FEWEST = 60  # frames that both views are sure of; in fewer, two animals may keep step by chance
_MOST = 3000  # sightings to fit to
_AFFINE_ROUNDS, _ROUNDS, _NOISE_ROUNDS = 3, 8, 30
_LINEAR, _PRODUCTS = [2, 5, 6, 7], [0, 1, 3, 4]  # of the fundamental matrix, row by row
_FAR_CAMERAS = 1e-4  # the ridge on those products, for each sighting
_FITS = 0.03  # body sizes: the most that a point usually misses its line by
_EXPLAINED = 0.5  # the most of the limbs' movement across the lines that may be left in the misses
_CAP = 0.1  # body sizes; no miss counts for more in that
_LEAST_VARIANCE = 0.003**2
_FREEDOM = 4


@dataclass(frozen=True, eq=False)
class Epipolar:
    """The relation, in each view's body sizes from its own origin.

    Attributes:
        matrix: (3, 3) the fundamental matrix, with rows for this view and columns for the other.
        offsets: (points,) what each adds, as labellers put it elsewhere in each view.
        variance: (points,) of the miss between two sure detections.
        unsure: (2,) what this view's and the other's add to that, as their score falls to 0.
        blur: What the other's squared speed adds, through motion blur and a rolling shutter.
    """

    matrix: FloatArray
    offsets: FloatArray
    variance: FloatArray
    unsure: FloatArray
    blur: float

    @classmethod
    def fit(cls, xy: FloatArray, doubts: FloatArray) -> "Epipolar | None":
        """Fit by reweighted total least squares; None unless the two show one animal.

        Args:
            xy: (2, frames, points, 2) this view's sure points and the other's, or NaN.
            doubts: (2, frames, points) how far their scores fall short of a sure one.
        """
        frames, points = np.nonzero(np.isfinite(xy[..., 0]).all(axis=0))
        if len(np.unique(frames)) < _FEWEST:
            return None
        chosen = np.random.default_rng(0).permutation(len(frames))[:_MOST]
        frames, points = frames[chosen], points[chosen]
        own, other = _homogeneous(xy[:, frames, points])
        terms = (own[:, :, None] * other[:, None]).reshape(-1, 9)
        linear, rest, ridge = terms[:, _LINEAR], terms[:, 8:], np.zeros(1)
        weights: FloatArray = np.ones(len(terms))
        for round_ in range(_ROUNDS):
            weighted = rest.T * weights
            fit = np.linalg.solve(weighted @ rest + np.diag(ridge), weighted @ linear)
            left = linear - rest @ fit
            normal = np.linalg.eigh(left.T * weights @ left)[1][:, 0]
            usual = np.median(np.abs(left @ normal))
            weights = (1 + np.square(left @ normal / (2 * usual + 1e-9))) ** -2
            if round_ == _AFFINE_ROUNDS - 1:
                if usual > 2 * _FITS:
                    return None
                each = np.eye(xy.shape[2])[points]
                rest = np.c_[rest, terms[:, _PRODUCTS], each]
                ridge = np.r_[0, [_FAR_CAMERAS * len(terms)] * 4, np.ones(len(each.T))]
        values, matrix = -fit @ normal, np.empty(9)
        matrix[_LINEAR], matrix[[8, *_PRODUCTS]] = normal, values[:5]
        relation = cls(matrix.reshape(3, 3), values[5:], np.zeros(1), np.zeros(2), 0)

        misses = np.einsum("tki,tki->tk", relation.lines(xy[1]), _homogeneous(xy[0]))
        moves = xy[0] @ normal[:2] / (np.hypot(*normal[:2]) + 1e-9) + 0 * misses
        squares = np.square(misses[frames, points])
        if not (np.median(squares) < _FITS**2 and _varying(misses) < _EXPLAINED * _varying(moves)):
            return None
        speeds = _squared_speed(xy[1])[frames, points]
        parts = _variance_components(squares, np.c_[doubts[:, frames, points].T, speeds, each])
        variance = np.maximum(parts[3:], _LEAST_VARIANCE)
        return replace(relation, variance=variance, unsure=parts[:2], blur=parts[2])

    def spread(self, other: FloatArray, variance: FloatArray, doubts: FloatArray) -> FloatArray:
        """Return the variance of a sure point's miss, given the ``variance`` of the ``other``."""
        zoom = np.square(self.matrix[2, :2]).sum() / np.square(self.matrix[:2, 2]).sum()
        usual = self.variance + self.unsure[1] * doubts + self.blur * _squared_speed(other)
        return np.asarray(usual + zoom * variance)

    def lines(self, other: FloatArray) -> FloatArray:
        """Return (frames, points, 3), with unit normals, from the other view's points."""
        lines = _homogeneous(other) @ self.matrix.T
        lines[..., 2] += self.offsets
        return np.asarray(lines / (np.hypot(lines[..., :1], lines[..., 1:2]) + 1e-9))


def _homogeneous(xy: FloatArray) -> FloatArray:
    return np.concatenate([xy, np.ones_like(xy[..., :1])], axis=-1)


def _squared_speed(xy: FloatArray) -> FloatArray:
    """Take the lesser of the steps before and after each frame, so that no jump counts."""
    steps = np.square(np.diff(xy, axis=0, prepend=xy[:1], append=xy[-1:])).sum(axis=-1)
    return np.asarray(np.nan_to_num(np.minimum(steps[1:], steps[:-1])))


def _varying(values: FloatArray) -> float:
    """Return the mean size of (frames, points), less what each frame and each point has throughout.

    Two animals may travel together, but their limbs do not move as one.
    """
    known = np.isfinite(values)
    values = np.nan_to_num(values)
    for axis in (0, 1, 0):
        counts = known.sum(axis=axis, keepdims=True).clip(1)
        values = (values - values.sum(axis=axis, keepdims=True) / counts) * known
    return float(np.minimum(np.abs(values), _CAP).sum() / known.sum())


def _variance_components(squares: FloatArray, parts: FloatArray) -> FloatArray:
    """Return the weights of the ``parts`` whose sum is the scale of Student's t for ``squares``."""
    weights = (np.median(squares) + _LEAST_VARIANCE) / (parts.mean(axis=0) * parts.shape[1] + 1e-9)
    for _ in range(_NOISE_ROUNDS):
        scales = parts @ weights + 1e-12
        found = (_FREEDOM + 1) * squares / (_FREEDOM * scales + squares)
        weights *= (found / scales @ parts + 1e-9) / (1 / scales @ parts + 1e-9)
    return np.asarray(weights)
