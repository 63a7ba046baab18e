"""Which of a file's points are really on the animal, and which of its poses show one."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from poseprior.arrays import BoolArray, FloatArray, IntArray
from poseprior.poses import Poses, body_size
from poseprior.schemes import Body, Skeleton
from poseprior.schemes.landmarks import LOOSE
from poseprior.scores import CONFIDENT, FAINT, UNSEEN, reaching, sure_score

FEWEST_POINTS = 3
"""A still with fewer points has no shape to correct."""

_LEAST_TRACK = 100  # poses; a shorter track may well have a limb hidden throughout
_LEAST_POSES = 20  # fewer say nothing about what is rare or what moves
_SELDOM = 0.01  # of a point's detections
_GLIMPSE = 5  # rows
_MOST_POSES, _MOST_ANCHORS = 1000, 24
_PARKED = 0.1  # of the animal's travel
_AT_REST = 0.03  # of body size
_CLEARLY = 3  # times as far


def sightings(poses: Poses, share: float = FAINT) -> BoolArray:
    """Return (rows, keypoints): which points are there, with this share of a sure score."""
    return reaching(poses.xy, poses.scores, sure_score(poses.xy, poses.scores), share)


def shown(poses: Poses) -> BoolArray:
    """Return (keypoints,): which points the poses ever show.

    Some detectors emit every point for every animal, such as antlers for a dog, and say that they
    see nothing only through the score. A point that is seldom seen must be seen surely, and in
    several rows running.
    """
    present = poses.present
    if poses.scores is None or len(poses) < _LEAST_POSES:
        return np.asarray(present.any(axis=0))
    found = sightings(poses).sum(axis=0) > _SELDOM * present.sum(axis=0)
    if not found.all():
        sure = sightings(poses, CONFIDENT)[:, ~found]
        runs = np.lib.stride_tricks.sliding_window_view(sure, _GLIMPSE, axis=0)
        found[~found] = runs.all(axis=-1).any(axis=0)
    return np.asarray(found)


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


def bodies(
    skeleton: Skeleton, samples: Sequence[Poses], declared: Collection[str] = ()
) -> tuple[list[Body], list[str]]:
    """Return the bodies as the samples show them, and the names of the objects.

    A point belongs to the body that it moves with. Its name decides only where its motion does
    not. ``declared`` are objects whatever they do.
    """
    seen = np.any([shown(sample) for sample in samples], axis=0)
    free = seen & np.array([name not in declared for name in skeleton.names])
    for body in skeleton.bodies:
        free[body.columns] = False
    found, loose = [], seen.copy()
    files = [
        (sample.xy, sightings(sample, CONFIDENT))
        for sample in samples
        if len(sample) >= _LEAST_POSES
    ]
    for body in skeleton.bodies:
        if not seen[body.columns].any():
            continue
        body = body.only(seen[body.columns])
        named = np.arange(len(body.names) + free.sum()) < len(body.names)
        body = _extended(body, np.flatnonzero(free), skeleton.names)
        votes = np.zeros(len(named))
        for xy, sure in files:
            rows = np.flatnonzero(sure.any(axis=1))
            cells = np.ix_(rows[:: 1 + len(rows) // _MOST_POSES], body.columns)
            points = np.where(sure[cells][..., None], xy[cells], np.nan)
            votes += len(rows) * _attachment(points, body.known, named)
        body = body.only((votes > 0) | (named & (votes == 0)))
        free[body.columns] = loose[body.columns] = False
        found += [body] if body.names else []
    return found, list(compress(skeleton.names, loose))


def _extended(body: Body, columns: IntArray, names: tuple[str, ...]) -> Body:
    """Return the body with further points, of which nothing is known."""
    return replace(
        body,
        columns=np.r_[body.columns, columns],
        names=(*body.names, *(names[column] for column in columns)),
        anatomy=np.pad(body.anatomy, ((0, len(columns)), (0, 0))),
        placement=np.pad(body.placement, (0, len(columns)), constant_values=LOOSE),
        mirror=np.r_[body.mirror, len(body.names) + np.arange(len(columns))],
    )


def _attachment(xy: FloatArray, known: BoolArray, named: BoolArray) -> FloatArray:
    """Return (points,): 1 if one file shows a point on the animal, -1 if off it, and else 0.

    Args:
        xy: (poses, points, 2) the confident detections.
        known: (points,) which the rig knows. Only staying behind takes one of those off the animal.
        named: (points,) which are not named like an object.
    """
    if len(xy) < _LEAST_POSES:
        return np.zeros(len(named))
    behind = _left_behind(xy, known, named)
    core = known & ~behind if (known & ~behind).sum() > 1 else named & ~behind
    verdicts, tested = np.where(behind, -1.0, known), np.flatnonzero(~known & ~behind)
    if not len(tested) or not np.isfinite(size := _usual_size(xy[:, core])):
        return verdicts

    # An animal at rest tells nothing, so half of the poses are those furthest from its usual place.
    centres = _quantile((xy[:, core] - _quantile(xy[:, core], 0.5)).swapaxes(0, 1), 0.5)
    count = max(len(xy) // 10, _LEAST_POSES)
    furthest = np.argsort(np.nan_to_num(np.hypot(*centres.T)))[-count:]
    rows = np.r_[furthest, : len(xy) : len(xy) // count]
    xy, roaming = xy[rows], np.nan_to_num(_spread(centres[rows])).max()
    travel = _spread(xy[:, tested]).max(axis=-1)
    anchors = np.flatnonzero(core)
    slack, distance = np.full((2, len(tested)), np.inf)
    for anchor in anchors[:: 1 + len(anchors) // _MOST_ANCHORS]:
        gaps = np.linalg.norm(xy[:, tested] - xy[:, anchor, None], axis=-1)
        gaps[:, tested == anchor] = np.nan
        slack, distance = np.fmin(slack, _spread(gaps)), np.fmin(distance, _quantile(gaps, 0.5))

    told = np.isfinite(slack)
    of_core = slack[told & core[tested]]
    usual = np.median(of_core) if len(of_core) else _AT_REST * size
    fixed = (travel < slack / _CLEARLY) & (slack > _AT_REST * size)
    remote = (travel < _AT_REST * size) & (distance > size)
    adrift = (slack > max(0.75 * size, 6 * usual)) & (distance > size / 2)
    carried = (_CLEARLY * slack < np.minimum(travel, min(roaming, size / 2))) & (distance < size)
    on = np.where(named[tested], slack < travel, carried)
    verdicts[tested] = told * np.where(fixed | remote | adrift, -1, on)
    return verdicts


def _left_behind(xy: FloatArray, known: BoolArray, named: BoolArray) -> BoolArray:
    """Return (points,): which stay put while the animal goes further than its own length."""
    travel = np.nan_to_num(_spread(xy).max(axis=-1))
    moving = named & (travel > _PARKED * travel[named].max())
    size = _usual_size(xy[:, moving])
    if moving.all() or not np.isfinite(size) or np.median(travel[moving]) < size:
        return np.zeros(len(named), bool)
    # A paw that shows only where the animal rests has not been left behind.
    centres = _quantile(xy[:, moving].swapaxes(0, 1), 0.5)[:, None] + 0 * xy
    meanwhile = _spread(centres).max(axis=-1)
    behind = ~moving & ~(travel > _PARKED * meanwhile) & ~(meanwhile < size / _CLEARLY)
    behind &= np.isfinite(xy[..., 0]).sum(axis=0) >= _GLIMPSE
    # Where most of the anatomy stands still, it is a limb that moves, not the animal.
    return np.asarray(behind & ~(known & ((known & moving).sum() <= 2 * (known & behind).sum())))


def _usual_size(xy: FloatArray) -> float:
    sizes = body_size(xy) if xy.size else np.empty(0)
    return float(np.median(sizes[sizes > 0])) if (sizes > 0).any() else np.inf


def _quantile(values: FloatArray, level: float) -> FloatArray:
    """Return a quantile along the first axis, passing over NaN. NumPy's own is far slower."""
    last = np.maximum(np.isfinite(values).sum(axis=0, keepdims=True) - 1, 0)
    places = np.rint(level * last).astype(int)
    return np.asarray(np.take_along_axis(np.sort(values, axis=0), places, 0)[0])


def _spread(values: FloatArray) -> FloatArray:
    """Return the width of the middle 60% along the first axis; NaN with too few values."""
    enough = np.isfinite(values).sum(axis=0) >= _GLIMPSE
    return np.where(enough, _quantile(values, 0.8) - _quantile(values, 0.2), np.nan)
