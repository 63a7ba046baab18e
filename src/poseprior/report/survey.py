"""One pass over a refinement of any length: its repairs, its largest changes and its doubts."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import add
from typing import Any

import numpy as np
from numpy.typing import NDArray

from poseprior import schemes
from poseprior.arrays import BoolArray, FloatArray, IntArray
from poseprior.poses import Poses, Reason, Refinement, body_size
from poseprior.refine.refiner import REFINERS
from poseprior.refine.rows import numbered
from poseprior.refine.settings import Settings
from poseprior.refine.summary import Tally
from poseprior.report.counts import Counts
from poseprior.report.style import FAINT_SCORE, MARKS
from poseprior.rowwise import Rows
from poseprior.schemes.body import Skeleton
from poseprior.scores import full_score, sure_score

Source = Refinement | Callable[[], Iterable[Refinement]]
"""A refinement, or a function that yields its consecutive pieces each time that it is called."""

Resolver = Callable[[tuple[str, ...] | None, int, str | None, str | None], Skeleton]

EVENT_GAP = 15
"""Frames between two listed changes, so that one bad moment does not fill the list."""

MOST_ANIMALS = 24
"""Tracks that are counted one by one. A tracker's fragments can run to thousands."""

_EACH_KEYPOINT = 3
_ROUNDING = 0.001  # of body size
_IDENTITY = list(MARKS).index(Reason.IDENTITY)


def pieces(source: Source) -> Iterable[Refinement]:
    """Return the pieces of ``source``, from the start, each ``pose_by_pose``."""
    return map(pose_by_pose, [source] if isinstance(source, Refinement) else source())


def pose_by_pose(refinement: Refinement) -> Refinement:
    """Put each pose that changed slots beside its own input, as if only its track id had changed.

    Slot by slot, its small repairs would seem to be leaps from another animal.
    """
    poses, retracked = refinement.poses, refinement.retracked
    if retracked.any():
        refinement = replace(refinement, repaired=refinement.repaired & ~retracked)
    if poses.origins is None:
        return refinement
    rows = (np.arange(len(poses)) + poses.origins).clip(0, len(poses) - 1)
    original = refinement.original.take(rows)
    # From a side file, a point that stayed comes back with the rounding of the leap between slots.
    rounding = _ROUNDING * body_size(poses.xy) * (poses.origins != 0)
    stayed = (np.abs(poses.xy - original.xy) < rounding[:, None, None]).all(axis=-1, keepdims=True)
    return replace(
        refinement,
        original=replace(original, xy=np.where(stayed, poses.xy, original.xy)),
        poses=replace(poses, origins=None),
        reasons=refinement.reasons * (poses.present | ~retracked),
    )


def skeleton_of(
    poses: Poses, settings: Mapping[str, Any], resolve: Resolver = schemes.resolve
) -> Skeleton:
    """Return the anatomy that the keypoints were given when they were refined."""
    scheme = settings.get("scheme")
    return resolve(poses.names, poses.xy.shape[1], scheme, poses.scheme)


def tracks_of(poses: Poses) -> IntArray:
    """Return (rows,) each pose's track; 0 in a file that has none."""
    return np.zeros(len(poses), int) if poses.tracks is None else poses.tracks


def animal_name(poses: Poses, track: int) -> str:
    """Return what to call the animal on this track."""
    if track < 0:
        return "animal without identity"
    return poses.track_names[track] if track < len(poses.track_names) else f"animal {track + 1}"


def undecided(refinement: Refinement) -> BoolArray:
    """Return (rows, keypoints) which points were doubted but not moved: rejected, or flagged."""
    doubted = refinement.repaired | (refinement.reasons > Reason.NOISE)
    doubted &= ~refinement.retracked
    before, after = refinement.original.xy[doubted], refinement.xy[doubted]
    doubted[doubted.copy()] = ((before == after) | np.isnan(after)).all(axis=1)
    return np.asarray(doubted)


def point_marks(refinement: Refinement) -> IntArray:
    """Return (rows, keypoints) each point's place in ``ALL_MARKS``; -1 if it has no mark."""
    marks = np.full(refinement.repaired.shape, -1, np.int8)
    changed = refinement.repaired | refinement.retracked
    marks[changed] = _mark_indices(refinement.reasons[changed])
    marks[undecided(refinement)] = len(MARKS)
    return marks


def chances(refinement: Refinement) -> FloatArray:
    """Return (rows, keypoints) each point's confidence, but no more than its score vouches for."""
    given, scores = refinement.original, refinement.poses.scores
    if scores is None or refinement.settings.get("keep_scores"):
        return refinement.confidence
    if not sure_score(given.xy, given.scores):
        return refinement.confidence
    return np.asarray(np.fmin(refinement.confidence, scores / full_score(given.xy, given.scores)))


def supported_repairs(refinement: Refinement, marks: IntArray) -> BoolArray:
    """Return (rows, keypoints) the repairs that the footage or an ensemble bore out."""
    if refinement.supported is None:
        return np.zeros(marks.shape, bool)
    placed = refinement.repaired & (marks < len(MARKS))
    return np.asarray(refinement.supported & placed)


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
        tracks: (rows,) the animal in a video; 0 among stills.
        shown: (rows,) how many points each refined pose has.
        repairs: (rows, reasons) how many were repaired.
        undecided: (rows, bytes) which were doubted but not moved, a bit for each keypoint.
        guesses: (rows,) how many repairs have ``chances`` under ``FAINT_SCORE``.
        supported: (rows,) how many are ``supported_repairs``.
        largest: (rows, reasons) the longest move, as a share of body size; 0 for a fill.
        keypoints: (rows, reasons) which point made it.
        plausibility: (rows,) of the input pose; NaN if the method gives none.
        switched: (rows,) poses that were given another track.
        skipped: (rows,) poses that were passed through or locked.
        animals: Each track's counts. Those from ``MOST_ANIMALS`` on share that number.
    """

    header: Refinement
    skeleton: Skeleton
    tally: Tally
    video: bool
    steps: IntArray
    tracks: IntArray
    shown: IntArray
    repairs: IntArray
    undecided: NDArray[np.uint8]
    guesses: IntArray
    supported: IntArray
    largest: FloatArray
    keypoints: IntArray
    plausibility: FloatArray
    switched: BoolArray
    skipped: BoolArray
    animals: dict[int, Counts]

    @cached_property
    def counts(self) -> Counts:
        """The counts of all animals together."""
        return reduce(add, self.animals.values())

    @cached_property
    def distinct_steps(self) -> IntArray:
        """The frames, or stills, that have a row, in order."""
        return np.unique(self.steps)


def survey(source: Source, resolve: Resolver = schemes.resolve) -> Survey:
    """Read ``source`` once. A batch passes a ``resolve`` that remembers its answers."""
    by_row, animals = [], dict[int, Counts]()
    header, tally = None, Tally()
    for piece in pieces(source):
        if header is None:
            header = piece.take(np.arange(0))
            skeleton = skeleton_of(piece.poses, piece.settings, resolve)
            video = is_video(piece.poses, piece.settings)
        marks = point_marks(piece)
        tracks = (tracks_of(piece.poses) * video).astype(np.int32)
        by_row.append({"tracks": tracks, **_measure(piece, marks, skeleton)})
        for track, counts in _by_animal(piece, marks, np.minimum(tracks, MOST_ANIMALS)).items():
            animals[track] = animals[track] + counts if track in animals else counts
        tally += Tally.of(piece)
    if header is None:
        raise ValueError("expected at least one piece of a refinement, found none")
    joined = {name: np.concatenate([rows[name] for rows in by_row]) for name in by_row[0]}
    count = len(joined["shown"])
    index: dict[str, Any] = {name: joined.pop(name, None) for name in ("frames", "images")}
    steps = frame_numbers(Poses(np.empty((count, 0, 2)), **index)) if video else np.arange(count)
    joined["largest"] = _shares(joined["largest"], joined.pop("sizes"), video)
    animals = dict(sorted(animals.items())) or {0: Counts.of(header, marks)}
    return Survey(header, skeleton, tally, video, steps, **joined, animals=animals)


def _by_animal(piece: Refinement, marks: IntArray, tracks: IntArray) -> dict[int, Counts]:
    found = np.unique(tracks).tolist()
    rows = {track: tracks == track if found[1:] else slice(None) for track in found}
    return {track: Counts.of(piece.take(own), marks[own]) for track, own in rows.items()}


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


def _measure(piece: Refinement, marks: IntArray, skeleton: Skeleton) -> dict[str, Any]:
    poses, doubted = piece.poses, marks == len(MARKS)
    repaired = piece.repaired & ~doubted
    rows, keypoints = np.nonzero(repaired)
    kinds = marks[rows, keypoints]
    shift = poses.xy[rows, keypoints] - piece.original.xy[rows, keypoints]
    moves = np.nan_to_num(np.hypot(shift[:, 0], shift[:, 1])).astype(np.float32)

    repairs = np.zeros((len(poses), len(MARKS)), np.int32)
    largest = np.zeros(repairs.shape, np.float32)
    movers = np.zeros(repairs.shape, np.int32)
    np.add.at(repairs, (rows, kinds), np.int32(1))
    np.maximum.at(largest, (rows, kinds), moves)
    longest = moves == largest[rows, kinds]
    movers[rows[longest], kinds[longest]] = keypoints[longest]

    index = {"frames": poses.frames, "images": poses.images}
    return {
        **{name: values for name, values in index.items() if values is not None},
        "shown": poses.present.sum(axis=1, dtype=np.int32),
        "repairs": repairs,
        "undecided": np.packbits(doubted, axis=1),
        "largest": largest,
        "sizes": np.take_along_axis(body_sizes(poses.xy, skeleton), movers, axis=1),
        "guesses": (repaired & (chances(piece) < FAINT_SCORE)).sum(axis=1, dtype=np.int32),
        "supported": supported_repairs(piece, marks).sum(axis=1, dtype=np.int32),
        "keypoints": movers,
        "plausibility": piece.plausibility.astype(np.float32),
        "switched": np.zeros(len(poses), bool) if piece.switched is None else piece.switched,
        "skipped": piece.skipped if poses.locked is None else piece.skipped | poses.locked,
    }


def _mark_indices(reasons: IntArray) -> IntArray:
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


def longest_undecided(survey: Survey, count: int) -> list[dict[str, Any]]:
    """Return up to ``count`` runs of frames in which a point was left undecided."""
    return _longest_runs(survey, survey.undecided, len(MARKS), count)


def longest_switches(survey: Survey, count: int) -> list[dict[str, Any]]:
    """Return up to ``count`` runs of frames in which an animal was given back to its track."""
    return _longest_runs(survey, np.packbits(survey.switched[:, None], axis=1), _IDENTITY, count)


def _longest_runs(
    survey: Survey, bits: NDArray[np.uint8], mark: int, count: int
) -> list[dict[str, Any]]:
    """Return events like those of ``largest_changes``, at the starts of runs, the longest first.

    ``bits`` is (rows, bytes), with a bit for each keypoint.
    """
    marked = np.flatnonzero(bits.any(axis=1))
    marked = marked[np.lexsort((survey.steps[marked], survey.tracks[marked]))]
    keypoints, places = np.nonzero(np.unpackbits(bits[marked], axis=1).T)
    rows = marked[places]
    goes_on = (np.diff(keypoints) == 0) & (np.diff(survey.tracks[rows]) == 0)
    goes_on &= (np.diff(survey.steps[rows]) <= 1) & survey.video
    bounds = np.flatnonzero(np.r_[True, ~goes_on, True][: len(rows) + 1])
    starts, ends = rows[bounds[:-1]], rows[bounds[1:] - 1]
    lengths, keypoints = survey.steps[ends] - survey.steps[starts] + 1, keypoints[bounds[:-1]]
    order = np.argsort(-lengths, kind="stable")
    return [
        {
            "row": int(starts[run]),
            "step": int(survey.steps[starts[run]]),
            "reason": mark,
            "keypoint": int(keypoints[run]),
            "length": int(lengths[run]),
        }
        for run in _varied(order, keypoints[order])[:count]
    ]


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


def marked_along(survey: Survey, rows: Rows, width: int) -> list[list[float]]:
    """Return (marks, bins) the percentage of these rows' points with each of ``ALL_MARKS``.

    A bin is ``width`` steps, counted from the file's first.
    """
    first, last = survey.distinct_steps[[0, -1]]
    bins, length = (survey.steps[rows] - first) // width, (last - first) // width + 1
    doubted = np.unpackbits(survey.undecided[rows], axis=1).sum(axis=1, dtype=np.int32)
    shown = np.maximum(np.bincount(bins, survey.shown[rows], length), 1)
    points = np.column_stack([survey.repairs[rows], doubted])
    points[:, _IDENTITY] += survey.switched[rows] * (survey.shown[rows] - points.sum(axis=1))
    marked = [np.bincount(bins, counts, length) for counts in points.T]
    return list(np.minimum(100 * np.array(marked) / shown, 100).round(2).tolist())
