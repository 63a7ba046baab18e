"""The posterior of a Gaussian whose precision links each frame to the next two."""

import numpy as np
from scipy.linalg import lapack

from poseprior.arrays import FloatArray


def solve(bands: FloatArray, gradient: FloatArray) -> FloatArray:
    """Return the mean (frames, n), and turn ``bands`` into the same blocks of the covariance.

    ``bands[t, lag]`` (frames, 3, n, n) is the precision's block in row ``t + lag`` and column
    ``t``. A block LDL' factorisation goes forwards, and Takahashi's recursion comes back.
    """
    frames, _, n, _ = bands.shape
    mean = np.concatenate([gradient, np.zeros((2, n))])
    for t in range(frames):
        root = lapack.dtrtri(lapack.dpotrf(bands[t, 0], lower=True)[0], lower=True)[0]
        inverse = root.T @ root
        below = bands[t, 1:].reshape(2 * n, n)
        gain = below @ inverse
        if t + 1 < frames:
            bands[t + 1, :2] -= (gain @ below[:n].T).reshape(2, n, n)
        if t + 2 < frames:
            bands[t + 2, 0] -= gain[n:] @ below[n:].T
        mean[t + 1 : t + 3] -= (gain @ mean[t]).reshape(2, n)
        mean[t] = inverse @ mean[t]
        bands[t, 0], below[:] = inverse, gain

    later = np.zeros((2 * n, 2 * n))  # the covariance of the next two frames
    for t in range(frames - 1, -1, -1):
        gain = bands[t, 1:].reshape(2 * n, n)
        mean[t] -= mean[t + 1 : t + 3].ravel() @ gain
        across = later @ gain
        own = bands[t, 0] + gain.T @ across
        bands[t, 0] = (own + own.T) / 2  # Rounding that is not symmetric would grow.
        np.negative(across, out=gain)
        later[n:, n:] = later[:n, :n]
        later[:n, :n], later[n:, :n], later[:n, n:] = bands[t, 0], gain[:n], gain[:n].T
    return mean[:frames]
