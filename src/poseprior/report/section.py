"""One file's part of a report, as compact text that fits its room. assets/unpack.js reads it."""

import base64
import gzip
import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from poseprior.arrays import FloatArray, IntArray
from poseprior.poses import Poses
from poseprior.refine.summary import verdict
from poseprior.report.counts import CUTOFFS, SCALES, Counts, comparable_scores
from poseprior.report.excerpt import (
    Excerpt,
    first_in_turn,
    gather,
    least_plausible,
    most_varied,
    picture_order,
    ranks,
)
from poseprior.report.style import FAINT_SCORE, MARKS, all_bones, all_sides
from poseprior.report.survey import (
    MOST_ANIMALS,
    Source,
    Survey,
    animal_name,
    body_sizes,
    chances,
    largest_changes,
    longest_switches,
    longest_undecided,
    marked_along,
    point_marks,
    supported_repairs,
    tracks_of,
)
from poseprior.rowwise import Rows
from poseprior.scores import CONFIDENT, full_score, sure_score
from poseprior.wording import counted

if TYPE_CHECKING:
    from poseprior.io.pictures import Pictures

_BYTES_A_POINT = 7.5  # a hopeful guess at packed text; too many poses are then cut down
_BYTES_A_POSE = 8
_BYTES_OF_FACTS = 7000  # for what does not grow with the poses, such as counts
_BYTES_AN_ANIMAL = 6000  # of room, for an animal to get counts of its own, which take about half
_MOST_POSES, _MOST_POINTS = 120_000, 950_000  # beyond which a browser is slow to open the file
_EVENTS_A_REASON = 12
_TYPICAL = 24
_PICTURES_SHARE = 0.6
_DIVISIONS = 1000  # coordinates are rounded to a thousandth of the body's size, or finer
_LIMIT = 2**27


def build_section(
    name: str,
    source: Source,
    survey: Survey,
    room: float,
    footage: "Pictures | None",
    views: Mapping[str, Sequence[int]],
) -> tuple[str, list[Any]]:
    """Read ``source`` again; return what fits in ``room`` bytes, and the frames to relabel.

    ``views`` has the ``changed_frames`` of each file of this recording, if it has several.
    """
    if not len(survey.steps):
        return "", []
    keypoints = len(survey.skeleton.names)
    fitting = max(room - _BYTES_OF_FACTS, room / 2) / (_BYTES_A_POINT * keypoints + _BYTES_A_POSE)
    count = int(min(fitting, _MOST_POSES, _MOST_POINTS / keypoints))
    steps = count * len(survey.distinct_steps) // len(survey.steps)
    each = int(np.clip(steps // (40 * len(MARKS)), 1, _EVENTS_A_REASON))
    events = _events(survey, each)
    changes, typical = [event["row"] for event in events], _typical(survey)
    suspects = least_plausible(survey)
    elsewhere = [frame for view, frames in views.items() if view != name for frame in frames]
    hoped = first_in_turn(ranks(survey, changes, typical, elsewhere), count)
    in_suspect_steps = np.flatnonzero(np.isin(survey.steps, survey.steps[suspects]))
    excerpt = gather(source, survey, np.concatenate([hoped, in_suspect_steps]))
    chosen = most_varied(suspects, excerpt, survey).tolist()
    to_relabel = excerpt.labels_of(np.array(chosen, int))
    turns = ranks(survey, changes, [*chosen, *typical], elsewhere)[excerpt.rows]

    pictures: dict[int, dict[str, Any]] = {}
    problems: list[str] = []
    if footage is not None:
        from poseprior.report.thumbnails import thumbnails

        order = picture_order(survey, excerpt.rows, turns, changes, chosen)
        pictures, problems = thumbnails(footage, survey, excerpt, order, _PICTURES_SHARE * room)
        taken = sum(len(picture["jpeg"]) for picture in pictures.values())
        count = min(count, int(fitting * (1 - taken / room)))
    scale, scores = _score_scale(excerpt.refinement.original)
    whole_file = {
        **_whole_file(name, survey),
        **_counts(survey, scale, bins=300 if steps > 300 else 100, room=room),
        "scores": scores,
        "views": list(views),
    }

    while len(positions := first_in_turn(turns, count)):
        kept = excerpt.take(positions)
        held = set(kept.rows.tolist())
        numbered = np.array_equal(kept.labels, survey.steps[kept.rows])
        facts = {
            **whole_file,
            "events": [event for event in events if event["row"] in held],
            "typical": [row for row in typical if row in held],
            "relabel": {"rows": [row for row in chosen if row in held], "labels": to_relabel},
            "pictures": {row: picture for row, picture in pictures.items() if row in held},
            "labels": None if numbered else kept.labels.tolist(),
            "skipped": np.flatnonzero(survey.skipped[kept.rows]).tolist(),
            "trackNames": {
                track: animal_name(kept.refinement.original, track)
                for track in np.union1d(*_tracks(kept)).tolist()
            },
            "caveats": [*_shortened(survey, kept), *problems],
        }
        packed = _pack(facts, kept, survey, CUTOFFS[scale])
        if len(packed) <= room:
            return packed, to_relabel
        count = int(0.95 * len(positions) * room / len(packed))
    return "", to_relabel


def changed_frames(survey: Survey) -> list[int]:
    """Return the frames of all the changes that a section may list."""
    return [event["step"] for event in _events(survey, _EVENTS_A_REASON)]


def _events(survey: Survey, each: int) -> list[dict[str, Any]]:
    kinds = longest_switches, largest_changes, longest_undecided
    return [event for kind in kinds for event in kind(survey, each)]


def _typical(survey: Survey) -> list[int]:
    """Return the rows of evenly spaced stills."""
    rows = np.flatnonzero((survey.shown > 0) & (not survey.video))
    positions = np.linspace(0, len(rows) - 1, min(_TYPICAL, len(rows))).astype(int)
    return list(rows[positions].tolist())


def _tracks(excerpt: Excerpt) -> list[IntArray]:
    """Return each pose's track before and after."""
    return [tracks_of(excerpt.refinement.original), tracks_of(excerpt.refinement.poses)]


def _score_scale(poses: Poses) -> tuple[int, dict[str, Any] | None]:
    """Return which of ``SCALES`` the scores are on, and the cutoffs to offer, if any."""
    if not sure_score(poses.xy, poses.scores):
        return 0, None
    full = full_score(poses.xy, poses.scores)
    scale = int(np.searchsorted(SCALES[:-1], 0.999 * full))
    cutoffs = CUTOFFS[scale]

    def place(share: float) -> int:
        """Return the place of the round cutoff that is nearest to this share of the full score."""
        return int(np.abs(cutoffs - float(f"{share * full:.1g}")).argmin())

    offer = {"cutoffs": cutoffs.tolist(), "usual": place(CONFIDENT), "faint": place(FAINT_SCORE)}
    return scale, offer


def _counts(survey: Survey, scale: int, bins: int, room: float) -> dict[str, Any]:
    """Return the facts that count every pose, however few of them the page holds."""
    first, last = survey.distinct_steps[[0, -1]].tolist()
    width = (last - first) // bins + 1

    def plain(name: str, counts: Counts, rows: Rows) -> dict[str, Any]:
        return {
            "name": name,
            "poses": counts.poses,
            "switched": counts.switched,
            "shown": counts.shown.tolist(),
            "marked": counts.marked.tolist(),
            "along": marked_along(survey, rows, width),
            "passing": counts.passing[scale].tolist(),
            "rising": counts.rising[scale].tolist(),
            "falling": counts.falling[scale].tolist(),
        }

    several = len(survey.animals) > 1
    tracks = [track for track in survey.animals if several and track < MOST_ANIMALS]
    poses = survey.header.poses
    return {
        "timeline": {"first": first, "last": last, "width": width},
        "counts": plain("all animals" if several else "", survey.counts, slice(None)),
        "animals": {
            track: plain(animal_name(poses, track), survey.animals[track], survey.tracks == track)
            for track in tracks[: int(room / _BYTES_AN_ANIMAL)]
        },
    }


def _whole_file(name: str, survey: Survey) -> dict[str, Any]:
    """Return what the file is, and what its keypoints are."""
    header, poses, bodies = survey.header, survey.header.poses, survey.skeleton.bodies
    side = all_sides(survey.skeleton)
    unnamed = "frame" if survey.video or poses.frames is not None else "pose"
    drawn = [{"name": body.name, "columns": body.columns.tolist()} for body in bodies]
    return {
        "name": name,
        "video": survey.video,
        "labelWord": unnamed if poses.images is None else "image",
        "summary": [*survey.tally.sentences(), *map(verdict, header.checks), *header.notes],
        "names": survey.skeleton.names,
        "bodies": drawn or [{"name": "", "columns": list(range(len(side)))}],
        "bones": all_bones(survey.skeleton).tolist(),
        "sides": side.tolist(),
        "stepCount": len(survey.distinct_steps),
        "rejected": survey.tally.rejected,
    }


def _shortened(survey: Survey, kept: Excerpt) -> list[str]:
    held, total = len(np.unique(survey.steps[kept.rows])), len(survey.distinct_steps)
    if held == total:
        return []
    if not survey.video:
        return [
            f"To stay small, this page holds {held:,} of the file's {counted(total, 'pose')}: "
            "the most changed, and an even sample. The counts and the timeline cover all of them."
        ]
    return [
        f"To stay small, this page can play {held:,} of the file's {counted(total, 'frame')}: "
        "the stretches underlined in blue on the timeline, which include the largest changes. "
        "The counts and the timeline cover every frame, and poseprior overlay draws them all."
    ]


def squeezed(content: bytes, effort: int = 4) -> str:
    """Return ``content`` compressed, as text that is safe anywhere in a page."""
    return base64.b64encode(gzip.compress(content, effort, mtime=0)).decode("ascii")


def _pack(facts: Mapping[str, Any], excerpt: Excerpt, survey: Survey, cutoffs: FloatArray) -> str:
    """Return a line of JSON followed by the channels of every point, squeezed."""
    refined, original = excerpt.refinement, excerpt.refinement.original
    sizes = np.fmin.reduce(body_sizes(refined.xy, survey.skeleton), axis=1)
    # Powers of two seldom change from frame to frame, so differences stay small.
    powers = np.floor(np.log2(np.where(sizes > 0, sizes, _DIVISIONS) / _DIVISIONS))
    unit = 2 ** powers[:, None]
    spread = np.sqrt(np.maximum(refined.covariance[..., ::2], 0))
    product = np.maximum(spread[..., 0] * spread[..., 1], 1e-12)
    shift = original.xy - refined.xy
    # A score is held as the number of cutoffs that it passes.
    before, after = comparable_scores(original), comparable_scores(refined.poses)
    cutoffs, rescored = cutoffs.astype(np.float32), before != after
    passed = np.searchsorted(cutoffs, before, "right").astype(np.float32)
    gained = np.zeros_like(passed)
    gained[rescored] = np.searchsorted(cutoffs, after[rescored], "right") - passed[rescored]
    channels = {
        "x": refined.xy[..., 0] / unit,
        "y": refined.xy[..., 1] / unit,
        "backX": shift[..., 0] / unit,
        "backY": shift[..., 1] / unit,
        "depth": refined.depth / (4 * unit),
        "spreadX": spread[..., 0] / unit,
        "spreadY": spread[..., 1] / unit,
        "correlation": 10 * np.clip(refined.covariance[..., 1] / product, -1, 1),
        "passed": passed,
        "gained": gained,
        "confidence": np.where(refined.repaired, 100 * chances(refined), np.nan),
        "mark": (marks := point_marks(refined)),
    }
    if refined.supported is not None:
        channels["supported"] = supported_repairs(refined, marks).astype(np.float32)
    percents = np.rint(np.nan_to_num(100 * refined.plausibility, nan=-1))
    given, tracks = _tracks(excerpt)
    heading = {
        **facts,
        "channels": list(channels),
        "powers": powers.astype(int).tolist(),
        "rows": _differences(excerpt.rows),
        "steps": _differences(survey.steps[excerpt.rows]),
        "tracks": tracks.tolist(),
        "givenTracks": None if np.array_equal(given, tracks) else given.tolist(),
        "plausibility": percents.astype(int).tolist(),
    }
    line = json.dumps(heading, separators=(",", ":"), allow_nan=False).encode("ascii")
    return squeezed(b"".join([line, b"\n", *map(_planes, channels.values())]))


def _differences(values: Any) -> list[int]:
    return list(np.diff(values, prepend=0).tolist())


def _planes(values: Any) -> bytes:
    """Code (poses, keypoints) numbers as the four byte planes of changes from pose to pose.

    A code's lowest bit marks NaN, the next is the change's sign, and the rest are its size.
    """
    missing = ~np.isfinite(values.T)
    whole = np.rint(np.where(missing, 0, values.T).clip(-_LIMIT, _LIMIT)).astype(np.int32)
    changes = np.diff(whole, axis=1, prepend=np.int32(0))
    codes = np.abs(changes) << 2 | (changes < 0) << np.int32(1) | missing
    return np.asarray(codes, "<u4", order="C").view(np.uint8).reshape(-1, 4).T.tobytes()
