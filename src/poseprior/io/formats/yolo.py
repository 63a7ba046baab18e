"""Ultralytics YOLO pose: a folder with a text file for each image, and a line for each animal.

The lines say neither how many keypoints they hold nor how large the image is: the files around
them do.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from poseprior.arrays import BoolArray, FloatArray
from poseprior.errors import PosepriorError
from poseprior.filenames import counting_order, is_image, is_video
from poseprior.files import each_written_whole
from poseprior.io.document import (
    Document,
    FormatError,
    NotPosesError,
    RefinedRows,
    check_size,
    differs,
    points,
    with_labels,
)
from poseprior.io.indexing import with_tracks
from poseprior.io.output import member_files, read_record, side_path
from poseprior.poses import Poses
from poseprior.wording import option

FIRST = 5
"""The class and the box (centre x, centre y, width, height) come before the points."""

MAX_BYTES = 1 << 26

_FRAME = re.compile(r"(.*?)_?(\d{1,12})")
_FILES_TO_RECOGNISE = 20
_MAX_YAML_BYTES = 1 << 20
_MARGIN = 0.1  # of the box's size: how far outside it a point may plausibly lie
_CLEAR_LEAD = 0.05  # in the share of points inside their box

Size = tuple[int, int]


@dataclass(frozen=True)
class _LabelFile:
    """One image's text file: its lines, and the numbers of those that hold an animal, by place."""

    path: Path
    lines: list[bytes]
    numbers: dict[int, list[float]]


@dataclass(frozen=True)
class _Context:
    """What the files around the labels say. A refined folder has it in its side file.

    Attributes:
        shape: The number of keypoints, and of values for each.
        names: The keypoints' names, if known.
        sizes: The width and height of each label file's picture, by stem.
        images: The name of each label file's image, by stem, where it was found.
        first_frame: The number in the name of a video's first frame; None for photographs.
        predicted: Whether the labels lie where a run of the model leaves them.
    """

    shape: tuple[int, int]
    names: list[str] | None
    sizes: dict[str, Size]
    images: dict[str, str]
    first_frame: int | None
    predicted: bool


class Yolo(Document):
    """A row for each line, with files in natural order. ``path`` may also be a single file."""

    def __init__(self, path: Path, image_size: Size | None) -> None:
        self._path, self._image_size = path, image_size
        self._paths = sorted(member_files(path), key=counting_order)
        filled = (each for each in self._paths if each.stat().st_size)
        if not any(map(_holds_poses, islice(filled, _FILES_TO_RECOGNISE))):
            if path.is_file():
                _read_file(path)
            raise NotPosesError(
                "expected YOLO pose labels (.txt files with lines of class, box and keypoints), "
                "found none"
            )
        if image_size and min(image_size) <= 0:
            raise FormatError(f"expected a positive image size, found {image_size}")

    def read(self) -> Iterator[Poses]:
        context, rows, sizes = self._context, self._rows, self._sizes
        centres, sides = rows[:, 1:3] * sizes, rows[:, 3:5] * sizes
        names = tuple(context.names) if context.names else None
        poses = replace(self._points()[1], names=names)
        poses = replace(poses, boxes=np.hstack([centres - sides / 2, sides]))
        frames = [match for stem in self._stems if (match := _FRAME.fullmatch(stem))]
        if context.first_frame is None or len(frames) < len(poses):
            yield replace(poses, images=np.array([context.images.get(s, s) for s in self._stems]))
            return
        tracked = _are_tracked(rows, context.shape)
        animals = [f"{each:.0f}" if tracked and each >= 1 else "" for each in rows[:, -1].tolist()]
        numbers = np.array([int(match[2]) - context.first_frame for match in frames])
        classes = np.unique(rows[:, 0], return_inverse=True)[1]
        poses = with_tracks(replace(poses, frames=numbers), [match[1] for match in frames], animals)
        assert poses.pools is not None
        yield replace(poses, pools=poses.pools * (classes.max() + 1) + classes)

    def write(self, refined: RefinedRows, target: Path) -> None:
        old, before = self._points()
        moves = refined.moves()
        new = refined.patched(old, before, gone=0)
        refined.finish()
        changed = differs(old, new).reshape(len(new), -1)
        new[..., :2] /= self._sizes[:, None]
        if before.labels:
            # Ultralytics drops a training image that has a point outside it.
            new[..., :2] = np.clip(new[..., :2], 0, 1)
        extras = self._rows[:, FIRST + changed.shape[1] :]
        corrected = np.c_[extras[:, :-1], extras[moves[1], -1:]] if moves else extras
        values = np.c_[new.reshape(changed.shape), corrected]
        rows = zip(values, np.c_[changed, differs(extras, corrected)], strict=True)
        texts = [
            b"".join(
                _patched_line(line, *next(rows)) if place in file.numbers else line
                for place, line in enumerate(file.lines)
            )
            for file in self._files
        ]
        targets = [target / path.name for path in self._paths] if self._path.is_dir() else [target]
        if self._path.is_dir() and target.is_file():
            raise PosepriorError(f"{target}: expected a folder for the label files, found a file")
        with each_written_whole(targets) as drafts:
            for draft, text in zip(drafts, texts, strict=True):
                draft.write_bytes(text)

    def context(self) -> dict[str, Any]:
        return dict(vars(self._context))

    @cached_property
    def _files(self) -> list[_LabelFile]:
        return [_read_file(path) for path in self._paths]

    @cached_property
    def _rows(self) -> FloatArray:
        return _table(self._files)

    @cached_property
    def _stems(self) -> list[str]:
        return [file.path.stem for file in self._files for _ in file.numbers]

    @cached_property
    def _sizes(self) -> FloatArray:
        return np.array([self._image_size or self._context.sizes[s] for s in self._stems], float)

    @cached_property
    def _context(self) -> _Context:
        stems = list(dict.fromkeys(self._stems))
        record = read_record(side_path(self._path)) or {}
        with suppress(KeyError, TypeError):
            kept = _Context(**record["context"])
            if set(stems) <= set(kept.sizes):
                return replace(kept, shape=_keypoint_shape(self._rows, kept.shape))
        folder = self._path.resolve() if self._path.is_dir() else self._path.resolve().parent
        if folder.name == "refined":  # Its images and yaml file are those of its input.
            folder = folder.parent
        declared, names = _description(folder)
        shape = _keypoint_shape(self._rows, declared)
        check_size(len(self._rows), shape[0])
        images, videos = _pictures(folder)
        frames = [match for stem in stems if (match := _FRAME.fullmatch(stem))]
        # Photographs can be numbered too, so frames need a tracker's ids or their video as proof.
        filmed = _are_tracked(self._rows, shape) or all(match[1] in videos for match in frames)
        from_zero = any(re.search(r"(?<!\d)0+$", stem) for stem in [*stems, *images])
        return _Context(
            shape,
            names,
            _picture_sizes(stems, images, videos, self._image_size or record.get("image_size")),
            {stem: images[stem].name for stem in stems if stem in images},
            int(not from_zero) if filmed and len(frames) == len(stems) else None,
            all(stem in images and images[stem].parent == folder.parent for stem in stems),
        )

    def _points(self) -> tuple[FloatArray, Poses]:
        """Return the points' values in pixels, and their poses."""
        context = self._context
        values = _keypoints(self._rows, context.shape).copy()
        values[..., :2] *= self._sizes[:, None]
        third, extras = values[..., 2:], _extras(self._rows, context.shape)
        flagged = _are_flags(third) and (third.max() == 2 or not extras)
        poses = points(values, scored=bool(third.size and not flagged))
        # Ultralytics moves a point that it doubts to (0, 0), but keeps its score.
        poses.xy[~values[..., :2].any(axis=-1)] = np.nan
        if flagged:
            poses.xy[third[..., 0] == 0] = np.nan
        elif third.size and (labelled := (third[..., 0] == 2).any(axis=1)).any():
            poses = with_labels(poses, labelled)  # No score reaches the flag for "seen".
        # A model with two values a point writes just what people do, so its place has to tell.
        predicted = not flagged and (context.predicted or context.first_frame is not None)
        return values, replace(poses, labels=poses.scores is None and not (extras or predicted))


def _holds_poses(path: Path) -> bool:
    try:
        return any(map(_is_pose, _read_file(path).numbers.values()))
    except FormatError:
        return False


def _patched_line(line: bytes, values: FloatArray, changed: BoolArray) -> bytes:
    if not changed.any():
        return line
    parts = re.split(rb"([^\s#\xef\xbb\xbf]+)", line)  # words are at the odd places
    for at, value in zip(np.flatnonzero(changed).tolist(), values[changed].tolist(), strict=True):
        parts[2 * (FIRST + at) + 1] = b"%.8g" % value
    return b"".join(parts)


def _read_file(path: Path) -> _LabelFile:
    """Parse a file. One with no line of numbers, such as ``classes.txt``, holds no animal."""
    if path.stat().st_size > MAX_BYTES:
        raise FormatError(f"{path.name}: expected at most {MAX_BYTES >> 20} MiB, found more")
    text = path.read_bytes()
    if b"\0" in text:
        raise FormatError(f"{path.name}: expected UTF-8 text, found another encoding")
    lines = text.splitlines(keepends=True)
    numbers, faults = {}, []
    for place, line in enumerate(lines):
        words = line.removeprefix(b"\xef\xbb\xbf").partition(b"#")[0].split()
        try:
            if words:
                numbers[place] = list(map(float, words))
        except ValueError:
            if len(words) >= FIRST and words[0].isdigit():
                faults.append(place)
    if faults:
        found = lines[faults[0]][:40].decode(errors="replace").strip()
        raise FormatError(
            f"{path.name}, line {faults[0] + 1}: expected numbers with decimal points between "
            f"spaces, found {found!r}: mend that line"
        )
    return _LabelFile(path, lines, numbers)


def _is_pose(numbers: list[float]) -> bool:
    """Say whether a line has a class, a box within the image, and at least two points."""
    boxed = all(-0.5 <= number <= 1.5 for number in numbers[1:FIRST])
    return len(numbers) >= FIRST + 4 and numbers[0].is_integer() and boxed


def _table(files: list[_LabelFile]) -> FloatArray:
    """Return every line's numbers as rows. A line without the others' track id ends in NaN."""
    rows = [numbers for file in files for numbers in file.numbers.values()]
    width = max(map(len, rows))
    check_size(len(rows), (width - FIRST) // 3)
    ends = np.array([numbers[-1] for numbers in rows if len(numbers) == width])
    tracked = _are_ids(ends)
    for file in files:
        for place, numbers in file.numbers.items():
            # The tracker gives a frame's detections no id until it has confirmed one.
            untracked = tracked and len(numbers) == width - 1 and file.lines[place].endswith(b"\n")
            if not _is_pose(numbers) or not (len(numbers) == width or untracked):
                raise FormatError(
                    f"{file.path.name}, line {place + 1}: expected a class, a box in shares of "
                    f"the image, and keypoints ({max(width, FIRST + 4)} numbers), found "
                    f"{len(numbers)} that are not that: the file is cut off or of another kind"
                )
    return np.array([numbers + [np.nan] * (width - len(numbers)) for numbers in rows])


def _are_ids(column: FloatArray) -> bool:
    """Say whether a column could hold a tracker's ids."""
    known = column[np.isfinite(column)]
    return bool(len(known) and ((known == np.rint(known)) & (known >= 1)).all())


def _extras(rows: FloatArray, shape: tuple[int, int]) -> int:
    """Return how many numbers follow the points: a detection's score, and its track id."""
    return len(rows[0]) - FIRST - shape[0] * shape[1]


def _are_tracked(rows: FloatArray, shape: tuple[int, int]) -> bool:
    return _extras(rows, shape) > 0 and _are_ids(rows[:, -1])


def _are_flags(values: FloatArray) -> bool:
    """Say whether third values are labels' flags: 0 unlabelled, 1 hidden, 2 seen."""
    return bool(np.isin(values, (0, 1, 2)).all() and values.any())


def _keypoints(rows: FloatArray, shape: tuple[int, int]) -> FloatArray:
    """Return the (rows, keypoints, 2 or 3) part of ``rows``."""
    return rows[:, FIRST : FIRST + shape[0] * shape[1]].reshape(len(rows), *shape)


def _keypoint_shape(rows: FloatArray, declared: tuple[int, int] | None) -> tuple[int, int]:
    """Return how many keypoints a line has, and whether two or three numbers each.

    The detection's score and track id may follow them. Where no ``kpt_shape`` is ``declared``,
    the right reading is the one that puts the points inside their boxes.
    """
    count = rows.shape[1] - FIRST
    if declared:
        if declared[1] not in (2, 3) or not 0 <= count - declared[0] * declared[1] <= 2:
            raise FormatError(
                f"expected lines that fit kpt_shape {list(declared)} in the data set's yaml file, "
                f"found {count} numbers after the box: mend kpt_shape"
            )
        return declared[0], declared[1]
    triples = count // 3, 3
    if _are_flags(_keypoints(rows, triples)[..., 2]):
        return triples
    pairs = (count - 2 * (count % 2 == 0 and _are_ids(rows[:, -1]))) // 2, 2
    lead = _share_inside(rows, triples) - _share_inside(rows, pairs)
    if not abs(lead) >= _CLEAR_LEAD:
        raise FormatError(
            f"found {count} numbers after the box, which could be {triples[0]} points with scores "
            f"or {pairs[0]} without: put a data.yaml with kpt_shape: [{triples[0]}, 3] or "
            f"[{pairs[0]}, 2] beside the folder"
        )
    return triples if lead > 0 else pairs


def _share_inside(rows: FloatArray, shape: tuple[int, int]) -> float:
    xy = _keypoints(rows, shape)[..., :2]
    inside = (np.abs(xy - rows[:, None, 1:3]) <= (0.5 + _MARGIN) * rows[:, None, 3:5]).all(axis=-1)
    shown = xy.any(axis=-1)
    return float((inside & shown).sum() / max(shown.sum(), 1))


def _description(folder: Path) -> tuple[tuple[int, int] | None, list[str] | None]:
    """Return ``kpt_shape`` and the names from the nearest yaml file, up to two folders above."""
    for home in [folder, *folder.parents[:2]]:
        found = [each for path in home.glob("*.y*ml") if (each := _read_yaml(path))]
        if found:
            return found[0] if all(each == found[0] for each in found) else (None, None)
    return None, None


def _read_yaml(path: Path) -> tuple[tuple[int, int], list[str] | None] | None:
    text = path.read_bytes() if path.is_file() and path.stat().st_size < _MAX_YAML_BYTES else b""
    if b"kpt_shape" not in text:
        return None
    import yaml

    try:
        document = yaml.safe_load(text)
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        reason = " ".join(str(error).split())[:150]
        raise FormatError(f"expected YAML in {path}, found a fault ({reason}): mend it") from error
    match document:
        case {"kpt_shape": [int(count), int(depth)]}:
            listed = document.get("kpt_names")  # for each class
            first = next(iter(listed.values()), None) if isinstance(listed, dict) else listed
            names = first if isinstance(first, list) else []
            named = len(names) == count and all(isinstance(name, str | int) for name in names)
            return (count, depth), list(map(str, names)) if named else None
    return None


def _pictures(folder: Path) -> tuple[dict[str, Path], dict[str, Path]]:
    """Return the images and the videos where Ultralytics keeps them for these labels, by stem.

    A data set has ``images`` in place of ``labels`` in the path, or both in one folder. A
    prediction run saves its annotated copies just above its ``labels``.
    """
    homes = [folder.parent, folder]
    if "labels" in folder.parts:
        at = len(folder.parts) - 1 - folder.parts[::-1].index("labels")
        homes.append(Path(*folder.parts[:at], "images", *folder.parts[at + 1 :]))
    files = [path for home in homes for path in sorted(home.glob("[!.]*"), key=str)]
    images = {path.stem: path for path in files if is_image(path.name)}
    return images, {path.stem: path for path in files if is_video(path.name)}


def _picture_sizes(
    stems: list[str], images: dict[str, Path], videos: dict[str, Path], given: Size | None
) -> dict[str, Size]:
    if given:
        return dict.fromkeys(stems, given)
    pictures = {}
    for stem in stems:
        picture = images.get(stem) or videos.get(stem.rpartition("_")[0])
        if picture is None or not picture.is_file():
            raise FormatError(
                "YOLO labels are shares of the image's width and height, and no image or video "
                f"for {stem}.txt was found: give them with {option('image_size')}"
            )
        pictures[stem] = picture
    from poseprior.media import picture_size

    sizes = {picture: picture_size(picture) for picture in set(pictures.values())}
    return {stem: sizes[picture] for stem, picture in pictures.items()}
