"""How noisy a file's poses are, measured without labels.

Independent noise adds the same variance to every combination of coordinates. So the combination
that varies least bounds it: three points that keep their places along a line, say. What the body
itself adds to that bound is measured on the dictionary, and taken off.
"""

from itertools import combinations

import numpy as np

from poseprior import rig
from poseprior.arrays import BoolArray, FloatArray, IntArray
from poseprior.refine.admm.solver import normalise

CONFIDENT = 0.5
"""The weight from which a point serves as evidence."""

MEDIAN_CHI_SQUARE = 2 * float(np.log(2))
"""With two degrees of freedom."""

_FEWEST_POSES = 8
_POSES_PER_POINT = 25
_MOST_POINTS, _MOST_CANDIDATES = 16, 48
_VIEWS = 2048


def noise_floor(xy: FloatArray, weights: FloatArray, atoms: FloatArray) -> float:
    """Return a confident point's variance on each axis, as a share of its pose's variance.

    It errs on the low side, which makes a refinement gentle, and is 0 for a handful of poses.
    """
    poses, _, scale = normalise(xy, weights)
    confident = (weights >= CONFIDENT) & np.isfinite(scale)[:, None]
    step = 1 + (xy.shape[1] - 1) // _MOST_CANDIDATES  # every three of them are compared
    chosen = step * _telling_points(poses[:, ::step], confident[:, ::step])
    rows = confident[:, chosen].all(axis=1)
    if not len(chosen) or rows.sum() < _FEWEST_POSES:
        return 0.0
    views = rig.project(atoms[np.arange(_VIEWS) % len(atoms)], rig.sample_cameras(_VIEWS))
    views = normalise(views, np.ones(views.shape[:2]))[0]
    excess = _least_variance(poses[rows][:, chosen]) - _least_variance(views[:, chosen])
    return float(max(excess, 0.0) * xy.shape[1])


def _telling_points(poses: FloatArray, confident: BoolArray) -> IntArray:
    """Choose the most rigid three points, and as many more as are often seen with them."""
    count, points = confident.shape
    seen = confident.astype(float)
    gaps = sum((axis[:, :, None] - axis[:, None]) ** 2 for axis in np.moveaxis(poses, 2, 0))
    pairs = seen[:, :, None] * seen[:, None]
    support, sums = (
        (table.reshape(count, points**2).T @ seen).reshape(points, points, points)
        for table in (pairs, pairs * gaps)
    )
    triples = np.array(list(combinations(range(points), 3)), int).reshape(-1, 3)
    counts = support[*triples.T]
    triples = triples[counts > counts.max(initial=0) / 4]
    if not len(triples):
        return np.empty(0, int)
    i, j, k = triples.T
    a, b, c = np.array([sums[j, k, i], sums[k, i, j], sums[i, j, k]]) / support[i, j, k]
    # The lesser eigenvalue of three centred points' scatter, from their mean square distances.
    least = a + b + c - np.sqrt(2 * ((a - b) ** 2 + (b - c) ** 2 + (c - a) ** 2))
    chosen = triples[least.argmin()].tolist()
    while len(chosen) < _MOST_POINTS:
        together = confident[confident[:, chosen].all(axis=1)].sum(axis=0)
        together[chosen] = 0
        if together.max() < _POSES_PER_POINT * (len(chosen) + 1):
            break
        chosen.append(together.argmax())
    return np.array(chosen)


def _least_variance(poses: FloatArray) -> float:
    """Return the variance along the two steadiest directions, by a median that wild errors miss.

    Directions found on half of the poses look too steady there, and too loose on the other half.
    """
    points = poses.shape[1]
    unshifted = np.linalg.eigh(np.eye(points) - 1 / points)[1][:, 1:]
    flat = (unshifted.T @ poses).reshape(len(poses), -1)
    halves, medians = (flat[::2], flat[1::2]), []
    for found_on in halves:
        steadiest = np.linalg.eigh(found_on.T @ found_on)[1][:, :2]
        medians += [np.median(np.square(half @ steadiest).sum(axis=1)) for half in halves]
    return float(np.prod(medians) ** 0.25) / MEDIAN_CHI_SQUARE
