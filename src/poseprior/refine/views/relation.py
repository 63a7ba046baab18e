"""Which camera each view is, and whether the views fit together at all."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, compress, takewhile

import numpy as np
from scipy.sparse.csgraph import connected_components

from poseprior.arrays import FloatArray
from poseprior.cameras import Camera
from poseprior.errors import PosepriorError
from poseprior.poses import body_size
from poseprior.refine.views import geometry
from poseprior.refine.views.geometry import MOST_LAG
from poseprior.wording import some

_FITS = 0.06  # body sizes: the most that two views of one recording usually miss each other by
# The larger the misses that vary, the further below those at other moments they have to be.
_MISSES, _SHARES = (0.01, 0.016, 0.02), (1.2, 0.92, 0.65)
_SAME = 0.01  # two files whose points are this close are of one camera
_MOST_TURN = 0.2  # body sizes in the picture; beyond this the calibration is of another set-up
_SLIGHT = 0.02  # of half the picture's width: a turn that is allowed however small the animal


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
    start = _letters_shared(labels)
    tail = _letters_shared([label[start:][::-1] for label in labels])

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


def _letters_shared(texts: Sequence[str]) -> int:
    return len(list(takewhile(lambda letters: len(set(letters)) == 1, zip(*texts, strict=False))))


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
    for a, b in shared:
        if np.nanmedian(geometry.length(xy[a] - xy[b])) < _SAME * sizes[a]:
            raise PosepriorError(
                f"{labels[a]} and {labels[b]} show the same view: give one file for each camera"
            )
    cameras = list(given or geometry.factorised(labels, xy, sizes))
    frames = geometry.spaced((known.sum(axis=0) > 1).any(axis=1))[0][::10]
    xyz = geometry.triangulate(cameras, xy[:, frames])
    origin, unit = np.nanmedian(xyz, axis=(0, 1)), usual_size(xyz)
    start = [camera.in_units(origin, unit) for camera in cameras]
    steps = {(a, b): geometry.timing([start[a], start[b]], xy[[a, b]]) for a, b in shared}
    contrasts = np.array([np.eye(len(xy))[a] - np.eye(len(xy))[b] for a, b in shared])
    lags = np.linalg.pinv(contrasts) @ np.clip([*steps.values()], -MOST_LAG, MOST_LAG)
    cameras, lags = geometry.adjusted(start, xy, sizes, lags, calibrated=given is not None)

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
        allowed = np.maximum(_MOST_TURN * sizes, [each.centre[0] * _SLIGHT for each in given])
        near = [pair for pair in near if (turns < allowed)[[*pair]].all()]
    timely = [pair for pair in near if _timely(*found[pair][1:])]
    if apart := _outside(labels, timely):
        raise PosepriorError(_refusal(apart, given is not None and bool(_outside(labels, near))))
    for (a, b), step in steps.items():
        if abs(step) > MOST_LAG:
            raise PosepriorError(
                f"{labels[a]} and {labels[b]}: expected views in step to within {MOST_LAG} frames, "
                f"found the first {abs(step):,} frames {'ahead' if step > 0 else 'behind'}: "
                "trim them to start together, and check that they are of one recording"
            )
    return Relation(cameras, lags, turns, origin, unit)


def _timely(misses: float, at_other_moments: float) -> bool:
    return bool(misses <= at_other_moments * np.interp(misses, _MISSES, _SHARES) + 1e-6)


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
    return some(list(compress(labels, groups != np.bincount(groups).argmax())))


def _refusal(apart: str, blame_calibration: bool) -> str:
    step = f"of one recording, and in step to within {MOST_LAG} frames"
    if blame_calibration:
        return (
            f"{apart}: does not fit the other views under this calibration: check that it is this "
            "session's, that each file is named after its own camera and was not cropped or "
            f"resized, and that all are {step}"
        )
    return f"{apart}: does not move with the other views: expected files {step}"
