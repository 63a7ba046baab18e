"""Carrying what a saved prior knows over to another file's keypoints."""

from dataclasses import replace

import numpy as np

from poseprior import rig
from poseprior.arrays import FloatArray
from poseprior.prior.prior import BodyPrior, Prior
from poseprior.schemes.body import Body
from poseprior.schemes.matching import pair_names

FEWEST_KNOWN = 4
"""Any three points make a plausible view of any three others, so fewer tie nothing to a body."""


def inherit(start: Prior, body: Body) -> BodyPrior | None:
    """Return what ``start`` knows about ``body``, or None if they have too little in common.

    A body with the same points inherits everything, and keeps the prior's order of them. Any
    other inherits the 3D poses, with each point that they lack placed among theirs as on the rig.
    """
    matches = [(pair_names(part.body.names, body.names), part) for part in start.bodies]
    if not matches:
        return None
    pairs, part = max(matches, key=lambda match: (len(match[0]), match[1].body.name == body.name))
    if len(pairs) == len(body.names) == len(part.body.names):
        order = [pairs[point] for point in range(len(pairs))]
        names = tuple(body.names[point] for point in order)
        same = replace(part.body, name=body.name, columns=body.columns[order], names=names)
        return replace(part, body=same)
    if part.poses is None:
        return None
    poses = _placed(part.poses, part.body, body, start.species)
    for theirs, ours in pairs.items():
        if not part.body.known[theirs] or not body.known[ours]:
            poses[:, ours] = part.poses[:, theirs]
    enough = np.isfinite(poses[0, :, 0]).sum() >= FEWEST_KNOWN
    return BodyPrior(body, poses=poses) if enough else None


def _placed(poses: FloatArray, theirs: Body, ours: Body, species: str) -> FloatArray:
    """Write each of our known points as the blend of theirs that best matches it on the rig."""
    placed = np.full((len(poses), len(ours.names), 3), np.nan)
    given = theirs.known & np.isfinite(poses[0, :, 0])
    if given.sum() >= FEWEST_KNOWN:
        landmarks = rig.sample_poses(300, species).transpose(0, 2, 1).reshape(900, -1)
        source, target = landmarks @ theirs.anatomy[given].T, landmarks @ ours.anatomy[ours.known].T
        middle = source.mean(axis=1, keepdims=True)
        blend = np.linalg.lstsq(source - middle, target - middle, rcond=1e-3)[0]
        placed[:, ours.known] = (blend + (1 - blend.sum(axis=0)) / given.sum()).T @ poses[:, given]
    return placed
