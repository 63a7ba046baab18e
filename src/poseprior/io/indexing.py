"""Which frame or image, and which animal, each row of a file is."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from poseprior.arrays import BoolArray, FloatArray, IntArray
from poseprior.filenames import is_image
from poseprior.io.document import FormatError, unscored, with_labels
from poseprior.poses import Poses
from poseprior.rowwise import joined

INDEX = -1
"""Stands for a table's index, among the positions of its columns."""

Column = Callable[[int], NDArray[Any]]
"""Gives the values of the column at a position: numbers, NumPy times or text."""

Key = TypeVar("Key")

_ROLES = {
    "frame": "fnum|frames?|frame(idx|index|id|number|num|no|nr)",
    "image": "(image|img|photo|picture|pic|file)s?(id|name|path|file|number|no|nr)?",
    "time": "ts?|(elapsed|date|frame|video)?time(stamp)?s?(in)?([mun]?s|secs?|seconds|min)?"
    "|secs?|(milli)?seconds?|ms",
    "track": "track(id|name)?|individual|animal(id)?|identity",
    "video": "video(idx|path|name)?|camera",
    "score": "(instance)?score",
}
_NUMBER = re.compile(r"[-+]?[0-9][-+0-9.,:/ TZ]*")  # or a date and time
_LONGEST_GAP = 2**31
_LATEST_START = 10**7  # frames; a later first time is a date, not a place in a video


def role_of(title: str) -> str | None:
    """Return what a column with this title says about its rows."""
    word = re.sub(r"[\W_]", "", title.lower())
    return next((role for role, words in _ROLES.items() if re.fullmatch(words, word)), None)


class RowIndex:
    """Gives a table's poses their frames and tracks, or their images.

    Args:
        animals: The individuals that share each row; empty where the table names none.
        titles: Those of the index, and of the columns that hold no points, by position.

    Attributes:
        streams: False where a column names each row's animal or video.
        id_column: The position of the column that names each row's animal, if that is its track.
    """

    def __init__(self, animals: tuple[str, ...], titles: Mapping[int, str]) -> None:
        self._animals, self._titles = animals, titles
        self._roles = {role_of(title): at for at, title in reversed(list(titles.items()))}
        self._per_row = max(len(animals), 1)
        self.streams = not {"track", "video"} & set(self._roles)
        self.id_column = None if animals else self._roles.get("track")

    def labelled(self, blocks: Iterable[tuple[Poses, Column]]) -> Iterator[Poses]:
        """Label consecutive blocks. The first decides what the columns mean."""
        blocks = iter(blocks)
        first = next(blocks)
        kind, at = self._key(first[1])
        blocks = chain([first], blocks)
        del first
        if not self.streams:
            yield self._long(kind, at, blocks)
            return
        clock, videos, rows = Clock(), _Videos(), 0
        for poses, column in blocks:
            poses, count = _with_any_labels(poses), len(poses) // self._per_row
            tracks = np.tile(np.arange(self._per_row), count)
            if kind == "images":
                poses = replace(poses, tracks=tracks, track_names=self._animals)
                poses = self._with_images(poses, column(at))
                yield poses if self._animals else replace(poses, tracks=None)
                continue
            if kind is None:
                frames: IntArray = np.arange(rows, rows + count)
            else:
                frames = clock.frames(column(at)) if kind == "times" else _frames(column(at))
            rows += count
            numbers = self._each(videos.numbers(frames))
            earlier = numbers * self._per_row
            yield replace(
                poses,
                frames=self._each(frames),
                tracks=tracks + earlier,
                track_names=videos.track_names(self._animals),
                pools=earlier + (0 if poses.pools is None else poses.pools),
                videos=numbers,
            )

    def _key(self, column: Column) -> tuple[str | None, int]:
        """Return whether rows are told apart by frames, times or images, and in which column."""
        if "frame" in self._roles and (kind := _kind(column(self._roles["frame"]))):
            return kind, self._roles["frame"]
        if "image" in self._roles:
            return "images", self._roles["image"]
        columns = {at: column(at) for at in self._titles}
        for at, values in columns.items():
            names = set(values[:100].tolist()) if values.dtype.kind == "U" else set()
            if len(names) > 1 and all(map(is_image, names - {""})):
                return "images", at
        for at, values in columns.items():
            titled = role_of(self._titles[at]) == "time"
            if values.dtype.kind == "U":
                if titled and _stray(values):
                    return "times", at  # so that the cell is reported
            elif (titled or values.dtype.kind in "mM") and _are_times(_as_numbers(values)):
                return "times", at
        if 0 in columns and not role_of(self._titles[0]) and (kind := _guessed_kind(columns[0])):
            return kind, 0
        return _kind(columns[INDEX]) if INDEX in columns else None, INDEX

    def _long(self, kind: str | None, key: int, blocks: Iterable[tuple[Poses, Column]]) -> Poses:
        """Label a table that has a row for each animal in each frame."""
        wanted: dict[str, int] = {
            r: at for r, at in self._roles.items() if r in ("track", "video", "score")
        }
        if kind:
            wanted[kind] = key
        parts = [(p, {role: column(at) for role, at in wanted.items()}) for p, column in blocks]
        poses = joined([poses for poses, _ in parts])
        values = {role: np.concatenate([part[role] for _, part in parts]) for role in wanted}
        blank = np.full(len(poses) // self._per_row, "")
        videos, animals = (_as_text(values.get(role, blank)) for role in ("video", "track"))
        if kind == "images":
            poses = self._with_images(poses, values[kind])
        elif kind == "frames":
            poses = replace(poses, frames=self._each(_frames(values[kind])))
        elif kind == "times":
            frames = np.zeros(len(videos), np.int64)
            for rows in (videos == video for video in np.unique(videos)):
                times, places = np.unique(values[kind][rows], return_inverse=True)
                frames[rows] = Clock().frames(times)[places]
            poses = replace(poses, frames=self._each(frames))
        if "score" in values and values["score"].dtype.kind == "f":
            poses = with_labels(poses, unscored(poses) & self._each(np.isnan(values["score"])))
        else:
            poses = _with_any_labels(poses)
        animals = np.tile(self._animals, len(videos)) if self._animals else animals
        if poses.frames is not None:
            animals = _one_spelling(animals, poses.frames)
        return with_tracks(poses, self._each(videos).tolist(), animals.tolist())

    def _with_images(self, poses: Poses, names: NDArray[Any]) -> Poses:
        images = image_paths([_as_text(names).tolist()])
        return replace(poses, images=self._each(images), labels=poses.scores is None)

    def _each(self, values: NDArray[Any]) -> NDArray[Any]:
        return np.repeat(values, self._per_row)


def _with_any_labels(poses: Poses) -> Poses:
    """Lock the poses that have no scores, unless that is just how the whole table is."""
    if poses.scores is None:
        return poses
    labelled = unscored(poses)
    return with_labels(poses, labelled & (labelled.any() and np.isfinite(poses.scores).any()))


def _kind(index: NDArray[Any]) -> str | None:
    """Say whether an index holds frames, times or images; None if it is empty."""
    if index.dtype.kind == "U":
        if _stray(index):
            return "frames"  # so that the cell is reported
        timecode = _NUMBER.fullmatch(index[0]) and ":" in index[0]
        return None if timecode or not any(index) else "images"
    if index.dtype.kind in "mM":
        return "times"
    known = index[np.isfinite(index)]
    return None if not len(known) else "frames" if are_integers(known).all() else "times"


def _stray(cells: NDArray[np.str_]) -> str | None:
    """Return the first word in a column of mostly numbers or times."""
    filled = [cell for cell in cells.tolist() if cell]
    words = [cell for cell in filled if not _NUMBER.fullmatch(cell)]
    return words[0][:40] if 0 < 2 * len(words) <= len(filled) else None


def _guessed_kind(first: NDArray[Any]) -> str | None:
    """Say what a first column of unknown title is, if it tells rows apart at all."""
    kind, distinct = _kind(first), len(np.unique(first))
    if first.dtype.kind == "U":
        return kind if kind == "images" and distinct > max(len(first) / 4, 2) else None
    if distinct < max(len(first), 3):
        return None
    if frame_period(_as_numbers(first))[1]:
        return "times"
    return "images" if kind == "frames" else None


def _frames(index: NDArray[Any]) -> IntArray:
    if index.dtype.kind == "U":
        found = _stray(index) or index[0]
    elif (sound := are_integers(_as_numbers(index))).all():
        return index.astype(np.int64)
    else:
        found = _as_text(index[~sound])[0]
    raise FormatError(
        f"expected a frame number in every row, found {str(found)[:40]!r}: mend that row"
    )


def _as_numbers(values: NDArray[Any]) -> FloatArray:
    if values.dtype.kind == "U":
        found = _stray(values) or str(values[0])[:40]
        raise FormatError(f"expected a time in every row, found {found!r}: mend that row")
    numbers = values.astype(np.float64)
    return np.where(np.isnat(values), np.nan, numbers) if values.dtype.kind in "mM" else numbers


def _as_text(values: NDArray[Any]) -> NDArray[np.str_]:
    if values.dtype.kind != "f":
        return values.astype(np.str_)
    return np.array(["" if value != value else f"{value:.15g}" for value in values.tolist()])


def _one_spelling(names: NDArray[np.str_], frames: IntArray) -> NDArray[np.str_]:
    """Take "Rex" and "rex" for one animal, unless they share a frame."""
    spellings, which = np.unique(names, return_inverse=True)
    plain = [unicodedata.normalize("NFKC", name).casefold().rstrip(".") for name in spellings]
    _, first, group = np.unique(plain, return_index=True, return_inverse=True)
    if len(first) == len(spellings):
        return names
    before, after = (len(_repeats(each, frames, frames < 0)) for each in (which, group[which]))
    return spellings[first[group[which]]] if after == before else names


class _Videos:
    """Numbers the videos of a concatenated table: each starts again from the first frame."""

    def __init__(self) -> None:
        self._ends: tuple[int, int] | None = None
        self._restarts = 0

    def numbers(self, frames: IntArray) -> IntArray:
        first, last = self._ends or (frames[0], frames[0])
        previous = np.concatenate([[last], frames[:-1]])
        videos = self._restarts + np.cumsum((frames == first) & (frames < previous))
        self._ends, self._restarts = (first, frames[-1]), int(videos[-1])
        return np.asarray(videos)

    def track_names(self, animals: tuple[str, ...]) -> tuple[str, ...]:
        videos = range(1, self._restarts + 2)
        names = (f"video {video} {name}".strip() for video in videos for name in animals or [""])
        return tuple(names) if self._restarts else animals


class Clock:
    """Numbers consecutive blocks of samples by their times, with gaps where frames are missing."""

    def __init__(self) -> None:
        self._period = np.nan
        self._time, self._frame = np.nan, 0

    def frames(self, times: NDArray[Any]) -> IntArray:
        """Return the frames of the next samples. Those of the first call set the period."""
        numbers = _as_numbers(times)
        first = np.isnan(self._period)
        if first:
            self._period = frame_period(numbers)[0]
        known = np.flatnonzero(np.isfinite(numbers))
        if 0 < len(known) < len(numbers):  # A row with no time lies evenly between its neighbours.
            even = np.arange(len(numbers)) * self._period
            numbers = even + np.interp(np.arange(len(numbers)), known, (numbers - even)[known])
        steps = np.nan_to_num(np.abs(np.diff(numbers, prepend=self._time)) / self._period)
        counts = np.clip(np.rint(steps), 1, _LONGEST_GAP).astype(np.int64)
        if first:
            start = numbers[0] / self._period if times.dtype.kind not in "mM" else 0
            counts[0] = round(start) if 0 <= start < _LATEST_START else 0
        frames = self._frame + np.cumsum(counts)
        self._time, self._frame = numbers[-1], int(frames[-1])
        return frames


def frame_period(times: FloatArray) -> tuple[float, bool]:
    """Return the time from one frame to the next, and whether all steps are multiples of it.

    That is the shortest usual step, since most frames may be missing. Where the clock is too
    uneven to show one, it is the median.
    """
    times = times[np.isfinite(times)]
    steps = np.diff(times if _mostly_rise(times) else np.sort(times))
    steps = steps[steps > 0]
    if not len(steps):
        return 1.0, False
    period = np.quantile(steps, 0.05, method="lower")
    for _ in range(3):
        period = steps[np.abs(steps / period - 1) < 0.5].mean()
    if np.mean(np.abs(steps / period - np.rint(steps / period)) < 0.25) >= 0.8:
        return float(period), True
    return float(np.median(steps)), False


def _mostly_rise(times: FloatArray) -> bool:
    return bool(np.sum(np.diff(times) < 0) <= 0.2 * len(times))


def _are_times(times: FloatArray) -> bool:
    """Tell the times of rows from a duration of each, or from the start of the session."""
    varies = len(np.unique(times[np.isfinite(times)])) > 1
    return varies and (_mostly_rise(times) or frame_period(times)[1])


def with_tracks(poses: Poses, videos: Sequence[str], animals: Sequence[str]) -> Poses:
    """Give each named animal in each video a track. An empty name is no identity.

    A video that names no animal, and never shows two at once, has one. A track has one pose
    in a frame: where a person's label stands beside the prediction that it corrects, the label.
    """
    keys = list(zip(videos, animals, strict=True))
    numbers = number_keys(keys)
    groups = np.array([numbers[key] for key in keys], np.int64)
    free = poses.unlocked
    single: set[str] = set()
    if poses.frames is not None:
        crowded = set(groups[_repeats(groups * 2 + free, poses.frames, free)].tolist())
        single = {video for (video, _), group in numbers.items() if group not in crowded}
        single -= {video for video, animal in numbers if animal}
    named = [(video, animal) for video, animal in numbers if animal or video in single]
    renumbered = np.full(len(numbers), -1)
    renumbered[[numbers[key] for key in named]] = np.arange(len(named))
    tracks = renumbered[groups]
    if poses.frames is not None:
        tracks[_repeats(groups, poses.frames, free)] = -1
    several = len(set(videos)) > 1
    names = tuple(f"{video} {animal}".strip() if several else animal for video, animal in named)
    kinds = np.zeros(len(poses), np.int64) if poses.pools is None else poses.pools
    order = number_keys(video for video, _ in numbers)
    own = np.array([order[video] for video, _ in numbers], np.int64)[groups]
    pools, names = own * (kinds.max(initial=0) + 1) + kinds, names if any(names) else ()
    return replace(poses, tracks=tracks, track_names=names, pools=pools, videos=own)


def _repeats(groups: IntArray, frames: IntArray, rank: BoolArray) -> IntArray:
    """Return the rows whose group and frame another row, of no higher ``rank``, already has."""
    order = np.lexsort((rank, frames, groups))
    return np.asarray(order[1:][(np.diff(groups[order]) == 0) & (np.diff(frames[order]) == 0)])


def kept_apart(poses: Poses) -> Poses:
    """Return the poses with a pool for each track, for a file in which tracks cannot be changed."""
    if poses.tracks is None:
        return poses
    pools = np.where(poses.tracks < 0, 0 if poses.pools is None else poses.pools, ~poses.tracks)
    return replace(poses, pools=pools)


def number_keys(keys: Iterable[Key]) -> dict[Key, int]:
    """Number the distinct keys in order of first appearance."""
    return {key: number for number, key in enumerate(dict.fromkeys(keys))}


def are_integers(numbers: FloatArray) -> BoolArray:
    """Return which numbers could be those of frames."""
    return np.asarray((numbers == np.rint(numbers)) & (np.abs(numbers) < 2**53))


def image_paths(parts: Sequence[Iterable[str]]) -> NDArray[np.str_]:
    """Join the columns of an index into paths, with the same slashes on every system."""
    paths = ("/".join(row).replace("\\", "/") for row in zip(*parts, strict=True))
    return np.array(list(paths), dtype=np.str_)
