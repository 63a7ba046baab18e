"""One pass over a refinement of any length: when it was repaired, and its largest changes."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from poseprior import schemes
from poseprior.arrays import BoolArray, FloatArray, IntArray
from poseprior.poses import Poses, Reason, Refinement, body_size
from poseprior.refine.refiner import REFINERS
from poseprior.refine.rows import numbered
from poseprior.refine.settings import Settings
from poseprior.refine.summary import Tally
from poseprior.report.style import FAINT_SCORE, MARKS
from poseprior.schemes.body import Skeleton

Source = Refinement | Callable[[], Iterable[Refinement]]
"""A refinement, or a function that yields its consecutive pieces each time that it is called."""

Resolver = Callable[[tuple[str, ...] | None, int, str | None, str | None], Skeleton]

EVENT_GAP = 15
"""Frames between two listed changes, so that one bad moment does not fill the list."""

_EACH_KEYPOINT = 3


def pieces(source: Source) -> Iterable[Refinement]:
    """Return the pieces of ``source``, from the start."""
    return [source] if isinstance(source, Refinement) else source()


def skeleton_of(
    poses: Poses, settings: Mapping[str, Any], resolve: Resolver = schemes.resolve
) -> Skeleton:
    """Return the anatomy that the keypoints were given when they were refined."""
    scheme = settings.get("scheme")
    return resolve(poses.names, poses.xy.shape[1], scheme, poses.scheme)


def body_sizes(xy: FloatArray, skeleton: Skeleton) -> FloatArray:
    """Return (rows, keypoints) the size of the body that each point is on; NaN without one."""
    sizes = np.full(xy.shape[:2], np.nan, np.float32)
    for body in skeleton.bodies:
        sizes[:, body.columns] = body_size(xy[:, body.columns])[:, None]
    return np.where(sizes > 0, sizes, np.nan)


@dataclass(frozen=True, eq=False)
class Survey:
    """Where a file was repaired. Reasons are in the order of ``MARKS``.

    Attributes:
        header: The refinement with no rows, for its names, checks and settings.
        skeleton: The keypoints' anatomy.
        tally: What changed, in all.
        video: Whether the poses are consecutive frames.
        steps: (rows,) the frame number in a video; the row number among stills.
        shown: (rows,) how many points each refined pose has.
        repairs: (rows, reasons) how many were repaired.
        guesses: (rows,) how many repairs have a confidence under ``FAINT_SCORE``.
        largest: (rows, reasons) the longest move, as a share of body size; 0 for a fill.
        keypoints: (rows, reasons) which point made it.
        plausibility: (rows,) of the input pose; NaN if the method gives none.
        skipped: (rows,) poses that were passed through or locked.
        shown_by_keypoint: (keypoints,) in how many refined poses each point is.
        refined_by_keypoint: (keypoints,) in how many the method estimated it.
        repairs_by_keypoint: (keypoints, reasons) in how many it was repaired.
    """

    header: Refinement
    skeleton: Skeleton
    tally: Tally
    video: bool
    steps: IntArray
    shown: IntArray
    repairs: IntArray
    guesses: IntArray
    largest: FloatArray
    keypoints: IntArray
    plausibility: FloatArray
    skipped: BoolArray
    shown_by_keypoint: IntArray
    refined_by_keypoint: IntArray
    repairs_by_keypoint: IntArray

    @cached_property
    def distinct_steps(self) -> IntArray:
        """The frames, or stills, that have a row, in order."""
        return np.unique(self.steps)


def survey(source: Source, resolve: Resolver = schemes.resolve) -> Survey:
    """Read ``source`` once. A batch passes a ``resolve`` that remembers its answers."""
    by_row, by_keypoint = [], []
    header, tally = None, Tally()
    for piece in pieces(source):
        if header is None:
            header = piece.take(np.arange(0))
            skeleton = skeleton_of(piece.poses, piece.settings, resolve)
        rows, keypoints = _measure(piece, skeleton)
        by_row.append(rows)
        by_keypoint.append(keypoints)
        tally += Tally.of(piece)
    if header is None:
        raise ValueError("expected at least one piece of a refinement, found none")
    joined = {name: np.concatenate([rows[name] for rows in by_row]) for name in by_row[0]}
    totals: dict[str, Any] = {
        name: sum(part[name] for part in by_keypoint) for name in by_keypoint[0]
    }
    video, count = is_video(header.poses, header.settings), len(joined["shown"])
    index: dict[str, Any] = {name: joined.pop(name, None) for name in ("frames", "images")}
    steps = frame_numbers(Poses(np.empty((count, 0, 2)), **index)) if video else np.arange(count)
    joined["largest"] = _shares(joined["largest"], joined.pop("sizes"), video)
    return Survey(header, skeleton, tally, video, steps, **joined, **totals)


def _shares(moves: FloatArray, sizes: FloatArray, video: bool) -> FloatArray:
    """Return pixels as shares of body size. In a video, a collapsed pose is no tiny animal."""
    known = sizes[np.isfinite(sizes)]
    if video and len(known):
        sizes = np.fmax(sizes, np.median(known) / 2)
    return np.nan_to_num(moves / sizes)


def is_video(poses: Poses, settings: Mapping[str, Any]) -> bool:
    """Return whether to show the rows as frames, even if the method took them one by one."""
    method = settings.get("method", Settings.method)
    uses_time = any(entry.video for entry in REFINERS if entry.method == method)
    if uses_time and settings.get("video") is not None:
        return bool(settings["video"])
    return poses.frames is not None and not poses.labels


def frame_numbers(poses: Poses) -> IntArray:
    """Return (rows,) the frames of a video's poses, numbered as they are for refining."""
    return np.asarray(numbered(poses, Settings(video=True)).frames, np.int64)


def _measure(piece: Refinement, skeleton: Skeleton) -> tuple[dict[str, Any], dict[str, Any]]:
    poses = piece.poses
    present = poses.present
    rows, keypoints = np.nonzero(piece.repaired)
    kinds = mark_indices(piece.reasons[rows, keypoints])
    shift = poses.xy[rows, keypoints] - piece.original.xy[rows, keypoints]
    moves = np.nan_to_num(np.hypot(shift[:, 0], shift[:, 1])).astype(np.float32)

    repairs = np.zeros((len(poses), len(MARKS)), np.int32)
    largest = np.zeros(repairs.shape, np.float32)
    movers = np.zeros(repairs.shape, np.int32)
    by_keypoint = np.zeros((present.shape[1], len(MARKS)), np.int64)
    np.add.at(repairs, (rows, kinds), np.int32(1))
    np.add.at(by_keypoint, (keypoints, kinds), 1)
    np.maximum.at(largest, (rows, kinds), moves)
    longest = moves == largest[rows, kinds]
    movers[rows[longest], kinds[longest]] = keypoints[longest]

    index = {"frames": poses.frames, "images": poses.images}
    by_row = {
        **{name: values for name, values in index.items() if values is not None},
        "shown": present.sum(axis=1, dtype=np.int32),
        "repairs": repairs,
        "largest": largest,
        "sizes": np.take_along_axis(body_sizes(poses.xy, skeleton), movers, axis=1),
        "guesses": (piece.repaired & (piece.confidence < FAINT_SCORE)).sum(axis=1, dtype=np.int32),
        "keypoints": movers,
        "plausibility": piece.plausibility.astype(np.float32),
        "skipped": piece.skipped if poses.locked is None else piece.skipped | poses.locked,
    }
    return by_row, {
        "shown_by_keypoint": present.sum(axis=0),
        "refined_by_keypoint": np.isfinite(piece.confidence).sum(axis=0),
        "repairs_by_keypoint": by_keypoint,
    }


def mark_indices(reasons: IntArray) -> IntArray:
    """Return the place in ``MARKS`` of each repaired point's reason; noise if it has none."""
    order = list(MARKS)
    places = [order.index(reason if reason in MARKS else Reason.NOISE) for reason in Reason]
    return np.asarray(np.array(places)[reasons])


def largest_changes(survey: Survey, each: int) -> list[dict[str, Any]]:
    """Return up to ``each`` changes for every reason, the longest move first."""
    events: list[dict[str, Any]] = []
    gap = min(EVENT_GAP, 1 + len(survey.distinct_steps) // 20) if survey.video else 1
    for reason, counts in enumerate(survey.repairs.T):
        sizes = survey.largest[:, reason]
        rows: IntArray = np.flatnonzero(counts)
        rows = rows[np.lexsort((-counts[rows], -sizes[rows]))]
        if survey.video:
            rows = _once_a_fault(rows, survey.steps[rows], survey.keypoints[rows, reason])
        rows = _varied(rows, survey.keypoints[rows, reason])
        events += [
            {
                "row": int(row),
                "step": int(survey.steps[row]),
                "reason": reason,
                "keypoint": int(survey.keypoints[row, reason]),
                "size": round(float(sizes[row]), 4),
                "count": int(counts[row]),
            }
            for row in spaced(rows, survey.steps, gap, each)
        ]
    return sorted(events, key=lambda event: (-event["size"], -event["count"]))


def _once_a_fault(rows: IntArray, steps: IntArray, keypoints: IntArray) -> IntArray:
    """Keep the first of ``rows`` from each run of frames in which one keypoint is at fault."""
    order = np.lexsort((steps, keypoints))
    begins = np.ones(len(rows), bool)
    begins[1:] = (np.diff(keypoints[order]) != 0) | (np.diff(steps[order]) > 1)
    return np.asarray(rows[np.sort(np.minimum.reduceat(order, np.flatnonzero(begins)))])


def _varied(rows: IntArray, keypoints: IntArray) -> IntArray:
    """Move each keypoint's later ``rows`` back, so that one bad point does not fill the list."""
    order = np.argsort(keypoints, kind="stable")
    later = np.empty(len(rows), bool)
    later[order] = (
        np.arange(len(rows)) - np.searchsorted(keypoints[order], keypoints[order]) >= _EACH_KEYPOINT
    )
    return np.concatenate([rows[~later], rows[later]])


def spaced(rows: IntArray, steps: IntArray, gap: int, count: int) -> IntArray:
    """Return the first ``count`` of ``rows`` that are at least ``gap`` steps from earlier ones."""
    chosen: list[int] = []
    # Each choice rules out fewer than 2 * gap steps, which bounds how far the search can go.
    _, firsts = np.unique(steps[rows], return_index=True)
    rows = rows[np.sort(firsts)[: 2 * gap * count]]
    while len(rows) and len(chosen) < count:
        chosen.append(rows[0])
        rows = rows[np.abs(steps[rows] - steps[rows[0]]) >= gap]
    return np.array(chosen, np.int64)


def repair_rates(survey: Survey, most_bins: int) -> dict[str, object]:
    """Return the percentage of points repaired, for each reason, in equal runs of steps."""
    first, last = (int(survey.distinct_steps[end]) for end in (0, -1))
    width = (last - first) // most_bins + 1
    bins = (survey.steps - first) // width
    shown = np.maximum(np.bincount(bins, survey.shown), 1)
    rates = [np.round(100 * np.bincount(bins, counts) / shown, 2) for counts in survey.repairs.T]
    return {"first": first, "last": last, "width": width, "rates": [r.tolist() for r in rates]}
