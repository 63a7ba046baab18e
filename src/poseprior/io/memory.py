"""Poses that are already in memory: arrays, data frames, and movement's and sleap-io's objects."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from poseprior.arrays import FloatArray
from poseprior.errors import PosepriorError
from poseprior.io.columns import Columns, find_columns, labelled_headings
from poseprior.io.document import (
    FormatError,
    RefinedRows,
    check_size,
    could_be_scores,
    differs,
    points,
    three_dimensional,
)
from poseprior.io.indexing import INDEX, RowIndex, image_paths, with_tracks
from poseprior.poses import Poses

Restore = Callable[[Poses], Any]
"""Turns refined poses into a copy of the object that they came from. It can be pickled."""

Third = Literal["score", "z"] | None

_Adapted = tuple[Poses, Callable[[RefinedRows], Any]]


def adapt(
    data: Any, names: Sequence[str] | None = None, *, third: Third = None
) -> tuple[Poses, Restore]:
    """Return the poses in ``data``, and how to put refined ones back. ``data`` never changes.

    ``names`` replaces any names of keypoints that ``data`` has. ``third`` says what follows x and
    y in an array. A z passes through; by default it has to look like a score.
    """
    if third not in ("score", "z", None):
        raise PosepriorError(f'expected third to be "score" or "z", found {third!r}')
    reader: Callable[[Any], _Adapted]
    # Asking for attributes, not types, keeps these objects' libraries from being imported.
    if hasattr(data, "data_vars") or "space" in getattr(data, "dims", ()):
        kind, reader = "the dataset", _from_movement
    elif hasattr(data, "labeled_frames"):
        kind, reader = "the labels", _from_sleap
    elif hasattr(data, "columns") and hasattr(data, "iloc"):
        kind, reader = "the data frame", _from_frame
    else:
        kind, reader = "the array", partial(_from_array, third=third)
    try:
        poses, restore = reader(data)
        count = poses.xy.shape[1]
        check_size(0, count)
        if names is not None:
            if isinstance(names, str) or len(names) != count:
                found = "one string" if isinstance(names, str) else len(names)
                raise FormatError(f"expected {count} names, one for each keypoint, found {found}")
            poses = replace(poses, names=tuple(map(str, names)))
    except FormatError as error:
        raise PosepriorError(f"{kind}: {error}") from error
    return poses, partial(_restored, kind, restore)


def _restored(kind: str, restore: Callable[[RefinedRows], Any], poses: Poses) -> Any:
    refined = RefinedRows([poses], kind)
    result = restore(refined)
    refined.finish()
    return result


def _float_type(dtype: Any) -> Any:
    return dtype if dtype.kind == "f" else np.float64


def _from_array(data: Any, third: Third) -> _Adapted:
    """Read (..., keypoints, 2 or 3). Axes between the first and the keypoints are animals."""
    try:
        array = np.asanyarray(data)
        values = np.array(array, np.float64)
    except (TypeError, ValueError) as error:
        raise FormatError(
            "expected numbers of shape (..., keypoints, 2 or 3), a DeepLabCut data frame, a "
            f"movement dataset or sleap-io's Labels, found {type(data).__name__}"
        ) from error
    shape = values.shape
    if len(shape) < 2 or shape[-1] not in (2, 3) or not values.size:
        raise FormatError(
            f"expected the shape (..., keypoints, 2 or 3): x, y and perhaps a score; found {shape}"
        )
    if hasattr(array, "mask"):
        values[np.ma.getmaskarray(array)] = np.nan
    values = values.reshape(-1, *shape[-2:])
    poses = points(values, scored=shape[-1] == 3 and third != "z")
    sample = values[:: len(values) // 1000 + 1, :, 2:]
    if third is None and not could_be_scores(sample):
        raise FormatError(
            f"expected each point's third value to be a score, found {np.nanmin(sample):.4g} to "
            f'{np.nanmax(sample):.4g}: pass third="z" to keep it as it is, or third="score"'
        )
    if len(shape) > 3:
        poses = replace(poses, tracks=np.arange(len(poses)) % (len(poses) // shape[0]), slots=True)
    return poses, partial(_to_array, values.reshape(shape), array.dtype, poses)


def _to_array(values: FloatArray, dtype: Any, before: Poses, refined: RefinedRows) -> Any:
    new = refined.patched(values.reshape(-1, *values.shape[-2:]), before)
    return new.reshape(values.shape).astype(_float_type(dtype))


def _from_frame(frame: Any) -> _Adapted:
    labels = [
        tuple(map(str, each if isinstance(each, tuple) else [each])) for each in frame.columns
    ]
    columns = find_columns(labelled_headings(labels, [str(name) for name in frame.columns.names]))
    try:
        cells = frame.iloc[:, columns.used].to_numpy(np.float64, na_value=np.nan, copy=True)
    except (TypeError, ValueError) as error:
        raise FormatError(f"expected numbers in every keypoint's columns: {error}") from error
    if not len(cells):
        raise FormatError("expected rows of poses, found none")
    titles = columns.other_titles(labels) | {INDEX: str(frame.index.name or "")}
    block = columns.poses(cells), partial(_frame_column, frame)
    index = RowIndex(columns.animals, titles)
    [poses] = index.labelled([block])
    return poses, partial(_to_frame, frame, columns, cells, index.id_column)


def _frame_column(frame: Any, at: int) -> NDArray[Any]:
    if at == INDEX and frame.index.nlevels > 1:
        levels = range(frame.index.nlevels)
        return image_paths([map(str, frame.index.get_level_values(level)) for level in levels])
    column = frame.index.to_series() if at == INDEX else frame.iloc[:, at]
    if column.dtype.kind in "mM":
        return np.asarray(column - column.min())  # which drops any time zone
    if column.dtype.kind in "iuf":
        return np.asarray(column.to_numpy(np.float64, na_value=np.nan))
    return np.where(column.isna(), "", np.array(list(map(str, column))))


def _to_frame(
    frame: Any, columns: Columns, cells: FloatArray, id_column: int | None, refined: RefinedRows
) -> Any:
    moves = refined.moves()
    new, result = columns.patched(cells, refined), frame.copy()
    if moves and id_column is not None:
        result.isetitem(id_column, frame.iloc[moves[1], id_column].array)
    for at in np.flatnonzero(differs(cells, new).any(axis=0)).tolist():
        old = frame.iloc[:, columns.used[at]]
        column = type(old)(new[:, at], frame.index).astype(_float_type(old.dtype))
        result.isetitem(columns.used[at], column.array)
    return result


def _from_movement(data: Any) -> _Adapted:
    """Read a dataset, or its ``position`` alone, whatever the order of their dimensions."""
    dataset = data if hasattr(data, "data_vars") else data.to_dataset(name="position")
    dimensions = dataset["position"].dims if "position" in dataset else ()
    named = {str(name).removesuffix("s"): name for name in dimensions}
    if set(named) - {"individual"} != {"time", "keypoint", "space"}:
        raise FormatError(
            "expected movement's position over time, space, keypoints and individuals, "
            f"found {dimensions or 'no position'}"
        )
    if dataset.sizes[named["space"]] != 2:
        raise three_dimensional("its space is not just x and y")
    order = [named[key] for key in ("time", "individual", "keypoint", "space") if key in named]
    position = dataset["position"].transpose(*order)
    confidence = dataset.get("confidence")
    # movement fills confidence with NaN for a source that has none.
    scored = confidence is not None and set(confidence.dims) == set(order[:-1])
    scored = scored and bool(confidence.notnull().any())
    parts = {"position": position}
    if scored:
        parts["confidence"] = confidence.transpose(*order[:-1])
    if not position.size:
        raise FormatError("expected poses, found none")
    stacked = [part.values.reshape(*position.shape[:-1], -1) for part in parts.values()]
    values = np.concatenate(stacked, axis=-1).reshape(-1, position.shape[-2], 2 + scored)
    labels = {key: tuple(map(str, dataset[name].values.tolist())) for key, name in named.items()}
    poses = replace(points(values, scored=scored), names=labels["keypoint"], slots=True)
    block = poses, lambda _: dataset[named["time"]].values
    [poses] = RowIndex(labels.get("individual", ()), {INDEX: "time"}).labelled([block])
    return poses, partial(_to_movement, data, parts, values, poses)


def _to_movement(
    data: Any, parts: dict[str, Any], values: FloatArray, before: Poses, refined: RefinedRows
) -> Any:
    new, arrays = refined.patched(values, before), {}
    for (name, part), changed in zip(parts.items(), (new[..., :2], new[..., 2:]), strict=False):
        arrays[name] = part.copy(data=changed.reshape(part.shape).astype(_float_type(part.dtype)))
    if not hasattr(data, "data_vars"):
        return arrays["position"].transpose(*data.dims).rename(data.name)
    result = data.copy(deep=True)
    return result.assign({name: each.transpose(*data[name].dims) for name, each in arrays.items()})


def _from_sleap(labels: Any) -> _Adapted:
    """Read sleap-io's ``Labels`` as their ``.slp`` file is read: a row for each instance."""
    rows = [(frame, each) for frame in labels.labeled_frames for each in frame.instances]
    skeletons = {tuple(each.skeleton.node_names) for _, each in rows}
    if len(skeletons) != 1:
        raise FormatError(f"expected instances of one skeleton, found {len(skeletons)}")
    xy = np.array([each.numpy() for _, each in rows])
    locked = np.array(["score" not in each.points.dtype.names for _, each in rows])
    scores = np.ones(xy.shape[:2])
    for row in np.flatnonzero(~locked):
        scores[row] = rows[row][1].points["score"]
    only = bool(locked.all())
    poses = Poses(xy, None if only else scores, skeletons.pop(), locked=locked, labels=only)
    if all(isinstance(frame.video.filename, list) for frame, _ in rows):
        images = [frame.video.filename[frame.frame_idx] for frame, _ in rows]
        poses = replace(poses, images=image_paths([images]))
    else:
        poses = replace(poses, frames=np.array([frame.frame_idx for frame, _ in rows], np.int64))
    videos = {id(video): f"video {number}" for number, video in enumerate(labels.videos, 1)}
    animals = [each.track.name if each.track else "" for _, each in rows]
    poses = with_tracks(poses, [videos.get(id(frame.video), "") for frame, _ in rows], animals)
    return poses, partial(_to_sleap, labels, np.dstack([xy, scores]), poses)


def _to_sleap(labels: Any, values: FloatArray, before: Poses, refined: RefinedRows) -> Any:
    moves = refined.moves()
    new = refined.patched(values, before)
    result = labels.materialize() if labels.is_lazy else labels.copy()
    instances = [each for frame in result.labeled_frames for each in frame.instances]
    if moves:
        tracks = [each.track for each in instances]
        for each, row in zip(instances, moves[1].tolist(), strict=True):
            each.track = tracks[row]
    changed = np.asarray(differs(values, new).any(axis=-1))
    for row in np.flatnonzero(changed.any(axis=1)):
        stored, mask = instances[row].points, changed[row]
        stored["xy"][mask], stored["score"][mask] = new[row, mask, :2], new[row, mask, 2]
        stored["visible"][mask] = np.isfinite(new[row, mask, 0])
    return result
