"""Where a labeller puts each keypoint, as a blend of the landmarks that a detector finds."""

import numpy as np

from poseprior.arrays import BoolArray, FloatArray, IntArray
from poseprior.detect.views import Consensus
from poseprior.poses import body_size

_NEIGHBOURS = 10  # landmarks that a keypoint may lean on, besides its own
_SCATTER = 0.03  # of a label around its blend, in body sizes
_LEEWAY = 0.1  # the standard deviation of a weight, before any label is seen
_ITERATIONS = 5
_REMOTE = 0.2  # in body sizes: a keypoint this far from its landmarks has no looks of its own


def constructed(anatomy: FloatArray, landmarks: FloatArray) -> BoolArray:
    """Say which keypoints lie far from all their landmarks, as the midpoint of nose and tail does.

    ``landmarks`` (animals, landmarks, 2) are any poses of the species.
    """
    offsets = (anatomy @ landmarks)[:, :, None] - landmarks[:, None]
    distances = (np.linalg.norm(offsets, axis=-1) * anatomy).sum(axis=-1)
    return np.asarray(np.median(distances - _REMOTE * body_size(landmarks)[:, None], axis=0) > 0)


def fitted_anatomy(
    anatomy: FloatArray, labels: FloatArray, found: Consensus, mirrors: tuple[IntArray, IntArray]
) -> FloatArray:
    """Move each blend (keypoints, landmarks) towards the labels, by robust ridge regression.

    A keypoint that has none starts from its nearest landmark. ``found`` has the landmarks of the
    labelled animals, and ``mirrors`` the keypoints' and landmarks' counterparts, by which one
    side learns from the other's labels.
    """
    labels = np.concatenate([labels, labels[:, mirrors[0]]])
    landmarks, in_view = (np.concatenate([x, x[:, mirrors[1]]]) for x in (found.xy, found.in_view))
    sizes = np.maximum(body_size(landmarks), 1)[:, None, None]
    fitted = anatomy.copy()
    for weights, xy in zip(fitted, labels.swapaxes(0, 1), strict=True):
        rows = np.isfinite(xy[:, 0])
        if not rows.any():
            continue
        offsets = ((landmarks - xy[:, None]) / sizes)[rows]  # (labels, landmarks, 2)
        distance = np.median(np.linalg.norm(offsets, axis=-1), axis=0)
        near = (distance + (in_view[rows].mean(axis=0) < 0.5)).argsort()[:_NEIGHBOURS]
        if not weights.any():
            weights[near[0]] = 1
        residual = weights @ offsets
        levers = offsets[:, near] - residual[:, None]
        steps = np.zeros(len(near))
        for _ in range(_ITERATIONS):
            precision = 1 / (_SCATTER**2 + ((residual + steps @ levers) ** 2).sum(axis=1))
            normal = np.einsum("n,nia,nja->ij", precision, levers, levers)
            pull = np.einsum("n,nia,na->i", precision, levers, residual)
            steps = -np.linalg.solve(normal + np.eye(len(near)) / _LEEWAY**2, pull)
        weights *= 1 - steps.sum()
        weights[near] += steps
    return fitted
