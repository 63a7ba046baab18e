"""Which camera each view is, and whether the views fit together at all."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.sparse.csgraph import connected_components

from poseprior.arrays import FloatArray
from poseprior.cameras import Camera
from poseprior.errors import PosepriorError
from poseprior.poses import body_size
from poseprior.refine.views import geometry
from poseprior.wording import some

_FITS = 0.06  # body sizes: the most that two views of one recording usually miss each other by
_STILL = 0.015  # and the varying misses that need no explaining
_TIMELY = 0.75  # the most that is left of those at other moments, in views of one recording
_MOST_TURN = 0.5  # body sizes in the picture; beyond this the calibration is of another set-up


@dataclass(frozen=True, eq=False)
class Relation:
    """How the views relate, in coordinates that count body sizes (``unit``) from ``origin``.

    Attributes:
        lags: (views,) by how many frames each one's frame shows a later moment than the median.
        turns: (views,) by how many pixels the correction of its aim moves the animal.
    """

    cameras: list[Camera]
    lags: FloatArray
    turns: FloatArray
    origin: FloatArray
    unit: float


def paired(labels: Sequence[str], cameras: Sequence[Camera]) -> list[Camera]:
    """Return the camera whose name is in each label, where that differs from the other labels."""
    start = len(os.path.commonprefix(list(labels)))
    tail = len(os.path.commonprefix([label[start:][::-1] for label in labels]))

    def named(label: str, flags: int) -> list[Camera]:
        stop = len(label) - tail
        touch = start == stop  # as when "top" stands beside "topL"
        found = [
            camera
            for camera in cameras
            for match in re.finditer(_whole_numbers(camera.name), label, flags)
            if match.start() < stop + touch and match.end() > start - touch
        ]
        longest = max((len(camera.name) for camera in found), default=0)
        return [camera for camera in dict.fromkeys(found) if len(camera.name) == longest]

    chosen: dict[Camera, str] = {}
    for label in labels:
        found = named(label, 0) or named(label, re.IGNORECASE)
        if len(found) != 1:
            raise PosepriorError(
                f"{label}: expected the name of one of the calibration's cameras "
                f"({some([camera.name for camera in cameras])}) in its name or its folder's, "
                f"found {some([camera.name for camera in found]) or 'none'}: rename it"
            )
        if found[0] in chosen:
            raise PosepriorError(
                f"{chosen[found[0]]} and {label} are both named after the camera {found[0].name}: "
                "give one file for each camera, all of one recording"
            )
        chosen[found[0]] = label
    return list(chosen)


def _whole_numbers(name: str) -> str:
    """Return a pattern for ``name`` that does not find cam1 in cam12."""
    return r"(?<!\d)" * name[:1].isdigit() + re.escape(name) + r"(?!\d)" * name[-1:].isdigit()


def relate(
    labels: Sequence[str], given: Sequence[Camera] | None, xy: FloatArray, sizes: FloatArray
) -> Relation:
    """Learn it from the sure points ``xy``, and refuse views that do not fit together."""
    known = np.isfinite(xy[..., 0])
    pairs = list(combinations(range(len(xy)), 2))
    shared = [pair for pair in pairs if known[[*pair]].all(axis=0).sum() >= geometry.FEWEST_SHARED]
    if apart := _outside(labels, shared):
        raise PosepriorError(
            f"{apart}: shares too few sure points with the other views: expected the same "
            "keypoints' names and frame numbers, and the animal in sight of both"
        )
    cameras = list(given or geometry.factorised(labels, xy, sizes))
    frames = geometry.spaced((known.sum(axis=0) > 1).any(axis=1))[0][::10]
    xyz = geometry.triangulate(cameras, xy[:, frames])
    origin, unit = np.nanmedian(xyz, axis=(0, 1)), usual_size(xyz)
    start = [camera.in_units(origin, unit) for camera in cameras]
    cameras, lags = geometry.adjusted(start, xy, sizes, calibrated=given is not None)

    xyz = (xyz[np.isfinite(xyz[..., 0])] - origin) / unit
    moves = [new.project(xyz) - old.project(xyz) for old, new in zip(start, cameras, strict=True)]
    turns = np.median(geometry.length(np.array(moves)), axis=1)
    found = {
        (a, b): geometry.disagreement(
            [cameras[a], cameras[b]], xy[[a, b]], sizes[[a, b]], lags[[a, b]]
        )
        for a, b in shared
    }
    near = [pair for pair, (usual, _, _) in found.items() if usual < _FITS]
    if given:
        near = [pair for pair in near if (turns < _MOST_TURN * sizes)[[*pair]].all()]
    timely = [pair for pair in near if found[pair][1] < max(_TIMELY * found[pair][2], _STILL)]
    if apart := _outside(labels, timely):
        raise PosepriorError(_refusal(apart, given is not None and bool(_outside(labels, near))))
    return Relation(cameras, lags, turns, origin, unit)


def usual_size(xyz: FloatArray) -> float:
    """Return the usual size of the fuller poses, or for a lone point a share of its travels."""
    counts = np.isfinite(xyz[..., 0]).sum(axis=1)
    sizes = body_size(xyz[counts >= np.median(counts[counts > 0])])
    return float(np.median(sizes) or body_size(xyz.reshape(-1, xyz.shape[-1])) / 4 or 1)


def _outside(labels: Sequence[str], links: Sequence[tuple[int, int]]) -> str:
    """Name the views that ``links`` do not join to most of the others."""
    graph = np.zeros((len(labels),) * 2)
    for link in links:
        graph[link] = 1
    groups = connected_components(graph, directed=False)[1]
    return some([labels[at] for at in np.flatnonzero(groups != np.bincount(groups).argmax())])


def _refusal(apart: str, blame_calibration: bool) -> str:
    step = f"of one recording, and in step to within {geometry.MOST_LAG} frames"
    if blame_calibration:
        return (
            f"{apart}: does not fit the other views under this calibration: check that it is this "
            "session's, that each file is named after its own camera and was not cropped or "
            f"resized, and that all are {step}"
        )
    return f"{apart}: does not move with the other views: expected files {step}"
