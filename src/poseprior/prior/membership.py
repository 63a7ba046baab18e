"""Which of a file's points are really on the animal, and which of its poses show one."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from poseprior.arrays import BoolArray, FloatArray
from poseprior.poses import Poses, body_size
from poseprior.schemes import Body, Skeleton
from poseprior.scores import FAINT, UNSEEN, reaching, sure_score

FEWEST_POINTS = 3
"""A still with fewer points has no shape to correct."""

_LEAST_TRACK = 100  # poses; a shorter track may well have a limb hidden throughout
_LEAST_POSES = 20  # fewer say nothing about what is rare or what moves


def sightings(poses: Poses) -> BoolArray:
    """Return (rows, keypoints): which points are there, and more than the detector's guess."""
    return reaching(poses.xy, poses.scores, sure_score(poses.xy, poses.scores), FAINT)


def shown(poses: Poses) -> BoolArray:
    """Return (keypoints,): which points the poses ever show.

    Some detectors emit every point for every animal, such as antlers for a dog, and say that they
    see nothing only through the score. For a file read in pieces, any piece that shows a point
    counts.
    """
    seen = poses.present
    if poses.scores is None or len(poses) < _LEAST_POSES:
        return np.asarray(seen.any(axis=0))
    return np.asarray(sightings(poses).sum(axis=0) > 0.01 * seen.sum(axis=0))


def shown_by_animal(poses: Poses) -> dict[str, list[bool]]:
    """Return ``shown`` for each of several animals by track number, as JSON values.

    A doe gets no antlers from the stag beside her.
    """
    if poses.tracks is None or not (poses.tracks > 0).any():
        return {}
    order = np.argsort(poses.tracks, kind="stable")
    order = order[(poses.present.any(axis=1) & (poses.tracks >= 0))[order]]
    animals = np.split(order, np.flatnonzero(np.diff(poses.tracks[order])) + 1)
    return {
        str(poses.tracks[rows[0]]): shown(poses.take(rows)).tolist()
        for rows in animals
        if len(rows) >= _LEAST_TRACK
    }


def absent(xy: FloatArray, scores: FloatArray | None, sure: float) -> BoolArray:
    """Return (poses,): which show no animal, since every score is far below ``sure``.

    A ``sure`` of 0 means that the scores say nothing.
    """
    return np.asarray(~reaching(xy, scores, sure, UNSEEN).any(axis=1))


def refinable(xy: FloatArray) -> BoolArray:
    """Return (poses,): which poses have enough points, and not all in one place."""
    enough = np.isfinite(xy[..., 0]).sum(axis=1) >= FEWEST_POINTS
    return np.asarray(enough & (body_size(xy) > 0))


def bodies(skeleton: Skeleton, samples: Sequence[Poses]) -> tuple[list[Body], list[str]]:
    """Return the bodies as the samples show them, and the names of the objects."""
    seen = np.any([shown(sample) for sample in samples], axis=0)
    loose, found = seen.copy(), []
    for body in skeleton.bodies:
        body = body.only(seen[body.columns])
        votes = np.zeros(len(body.names))
        for sample in samples:
            votes += len(sample) * np.where(objects(sample.xy[:, body.columns], body.known), 1, -1)
        body = body.only(votes <= 0)
        loose[body.columns] = False
        found += [body] if body.names else []
    return found, list(compress(skeleton.names, loose))


def objects(xy: FloatArray, known: BoolArray) -> BoolArray:
    """Return (points,): which points do not travel with the animal.

    Only points that the rig does not know (``known`` is False) are suspected. One is an object if
    it stays put while the animal goes further than its own length, or if it keeps no steady
    distance from any other point.
    """
    found = np.zeros(xy.shape[1], bool)
    if known.all() or len(xy) < _LEAST_POSES:
        return found
    xy = xy[:: 1 + len(xy) // 500]
    travel = _spread(xy).max(axis=-1)
    found = ~known & (travel < 0.1 * travel.max())
    size = _typical_size(xy[:, ~found])
    if found.any() and not travel[~found].min() > size:
        found[:] = False
    others = np.flatnonzero(~found)
    if len(others) > FEWEST_POINTS:
        gaps = xy[:, others, None] - xy[:, None, others]
        slack = _spread(np.hypot(gaps[..., 0], gaps[..., 1]))
        np.fill_diagonal(slack, np.inf)
        slack = slack.min(axis=1)
        steady = others[slack <= 2 * np.median(slack)]
        loose = (slack > 0.75 * _typical_size(xy[:, steady])) & (slack > 6 * np.median(slack))
        found[others[loose]] = True
    return np.asarray(found & ~known)


def _typical_size(xy: FloatArray) -> float:
    sizes = body_size(xy)
    sizes = sizes[sizes > 0]
    return float(np.median(sizes)) if sizes.size else np.inf


def _spread(values: FloatArray) -> FloatArray:
    """Return the width of the middle 70% along the first axis, passing over NaN; 0 with none."""
    ordered = np.sort(values, axis=0)
    last = np.maximum(np.isfinite(values).sum(axis=0, keepdims=True) - 1, 0)
    low, high = (np.take_along_axis(ordered, (q * last).astype(int), 0)[0] for q in (0.15, 0.85))
    return np.asarray(np.nan_to_num(high - low))
