"""The animal's usual postures: a Gaussian over its points, wherever it is and however it turns."""

from dataclasses import dataclass

import numpy as np

from poseprior.arrays import BoolArray, FloatArray

_FEWEST_POINTS, _FEWEST_FRAMES = 4, 10
_PERSISTENCE = 8  # the factor on its covariance: a posture lasts, so frames are not independent
_LEAST_VARIANCE, _UNKNOWN = 0.005**2, 1.0
_IMAGINED = 20  # frames' worth of points that move independently, as a short film shows little
_FREEDOM = 5


@dataclass(frozen=True, eq=False)
class Posture:
    """Learnt from the frames in which cameras fix each point.

    Attributes:
        mean: (points, 3) in the body's own frame.
        precision: (points * 3, points * 3), with none along a shift or a turn.
        shares: (points,) what each counts for in finding that frame.
    """

    mean: FloatArray
    precision: FloatArray
    shares: FloatArray

    @classmethod
    def fit(cls, xyz: FloatArray, fixed: BoolArray) -> "Posture | None":
        """Fit to the ``fixed`` points of ``xyz`` (frames, points, 3); None with too few."""
        counts = fixed.sum(axis=1)
        full = counts >= max(_FEWEST_POINTS, counts.max() / 2)
        if full.sum() < _FEWEST_FRAMES:
            return None
        mean, xyz, fixed = xyz[counts.argmax()], xyz[full], fixed[full]
        shares, seen = fixed[counts[full].argmax()] * 1.0, fixed.sum(axis=0)
        for _ in range(3):
            poses = _aligned(xyz, mean, fixed * shares + 1e-6)[0]
            mean = (
                np.einsum("tk,tki->ki", fixed + 1e-6, poses) / (fixed + 1e-6).sum(axis=0)[:, None]
            )
            offsets = (poses - mean) * fixed[..., None]
            variances = (
                np.square(offsets).sum(axis=(0, 2)) + _UNKNOWN * (seen < _FEWEST_FRAMES)
            ) / (seen + 1e-6)
            shares = 1 / (variances + np.median(variances) + _LEAST_VARIANCE)

        rows, known = offsets.reshape(len(xyz), -1), fixed.repeat(3, axis=1) * 1.0
        counts = np.maximum(known.sum(axis=0), 1)
        covariance = rows.T @ rows / np.sqrt(np.outer(counts, counts))
        own = np.minimum(variances, _UNKNOWN).repeat(3) / 3 * _IMAGINED / (counts + _IMAGINED)
        precision = np.linalg.inv(covariance + np.diag(own + _LEAST_VARIANCE))
        moves = [np.broadcast_to(axis, mean.shape) for axis in np.eye(3)]
        free = np.reshape([*moves, *(np.cross(move, mean) for move in moves)], (6, -1))
        pulls = free @ precision
        precision -= pulls.T @ np.linalg.pinv(pulls @ free.T) @ pulls
        return cls(mean, precision, shares)

    def terms(self, xyz: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the prior's precision (frames, points, 3, points, 3) and gradient at ``xyz``.

        A rare posture is pulled less, as under Student's t.
        """
        frames, size = len(xyz), self.mean.size
        poses, turns = _aligned(xyz, self.mean, np.broadcast_to(self.shares, xyz.shape[:2]))
        offsets = (poses - self.mean).reshape(frames, size)
        pulls = offsets @ self.precision
        weights = (_FREEDOM + size) / (_FREEDOM + np.einsum("ti,ti->t", pulls, offsets))
        back = turns.swapaxes(1, 2)
        scaled = back * np.minimum(weights, 1)[:, None, None] / _PERSISTENCE
        half = (self.precision.reshape(-1, 3) @ scaled).reshape(frames, size, size)
        precision = half.swapaxes(1, 2).reshape(frames, -1, 3) @ back
        return precision.reshape(*xyz.shape, *self.mean.shape), -pulls.reshape(xyz.shape) @ scaled


def _aligned(
    xyz: FloatArray, mean: FloatArray, weights: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Lay each pose over ``mean`` by Kabsch's method, and return them and their rotations."""
    shares = (weights / weights.sum(axis=1, keepdims=True))[:, None]
    centred = xyz - shares @ xyz
    left, _, right = np.linalg.svd(centred.swapaxes(1, 2) * shares @ mean)
    left[..., 2] *= np.linalg.det(left @ right)[:, None]
    turns = left @ right
    return centred @ turns + shares @ mean, turns
