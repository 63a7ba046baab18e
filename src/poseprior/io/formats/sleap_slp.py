"""SLEAP's own ``.slp``: tables of frames, instances and points. People's labels never change."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from poseprior.arrays import BoolArray, IntArray
from poseprior.filenames import is_image
from poseprior.io.document import Document, FormatError, RefinedRows, check_size, differs
from poseprior.io.indexing import with_tracks
from poseprior.io.patching import hdf5
from poseprior.poses import Poses

_PREDICTED = 1

Records = dict[str, NDArray[Any]]


def matches(file: h5py.File) -> bool:
    """Say whether an HDF5 file is in this format."""
    return {"metadata", "videos_json"} <= set(file)


class Slp(Document):
    """A row for each instance, in the file's order."""

    def __init__(self, path: Path, file: h5py.File) -> None:
        self._path = path
        metadata = hdf5.find(file, "metadata")
        version = float(metadata.attrs.get("format_id", 1.0))
        if version >= 3:
            raise FormatError(
                f"expected SLEAP format 1 or 2, found {version:g}: export an analysis h5 instead"
            )
        # Format 1.0 counts from the corner of the first pixel, and later ones from its centre.
        self._origin = 0.5 if version < 1.1 else 0.0
        instances = _records(hdf5.dataset(file, "instances"))
        if not len(instances["instance_type"]):
            raise FormatError("expected labelled or predicted instances, found none")
        self._names = _node_names(metadata.attrs["json"], instances["skeleton"])
        check_size(len(instances["skeleton"]), len(self._names))
        starts, ends = (instances[f"point_id_{end}"].astype(np.int64) for end in ("start", "end"))
        if (ends - starts != len(self._names)).any() or (starts < 0).any():
            raise FormatError(
                f"expected the skeleton's {len(self._names)} points in every instance, "
                "found another number: open the file in SLEAP and save it again"
            )
        self._instances, self._starts = instances, starts
        self._predicted: BoolArray = instances["instance_type"] == _PREDICTED

    def read(self) -> Iterator[Poses]:
        with hdf5.opened(self._path) as file:
            poses = self._poses(file)
            frames = _records(hdf5.dataset(file, "frames"))
            owners = _owners(frames, len(poses))
            numbers = frames["frame_idx"][owners].astype(np.int64)
            videos = frames["video"][owners].astype(np.int64).tolist()
            tracks = [str(json.loads(track)[1]) for track in hdf5.strings(file, "tracks_json")]
            if len(set(tracks)) < len(tracks) or "" in tracks:
                tracks = [f"{name} ({number})" for number, name in enumerate(tracks)]
            which = self._instances["track"].astype(np.int64).tolist()
            animals = [tracks[track] if track >= 0 else "" for track in which]
            pictures = [_pictures(video) for video in hdf5.strings(file, "videos_json")]
            if all(pictures[video] for video in set(videos)):
                images = [pictures[v][n] for v, n in zip(videos, numbers.tolist(), strict=True)]
                poses = replace(poses, images=np.array(images))
            else:
                poses = replace(poses, frames=numbers)
        yield with_tracks(poses, [f"video {video + 1}" for video in videos], animals)

    def write(self, refined: RefinedRows, target: Path) -> None:
        with hdf5.opened(self._path) as file:
            poses = self._poses(file)
        old = np.dstack([poses.xy, np.ones(poses.xy.shape[:2])])
        if poses.scores is not None:
            old[..., 2] = poses.scores
        moves = refined.moves()
        new = refined.patched(old, poses)
        with hdf5.copied(self._path, target) as file:
            if moves:
                stored = hdf5.dataset(file, "instances")
                table = stored[()]
                _fields(stored, table)["track"][:] = self._instances["track"][moves[1]]
                stored[...] = table
            changed = differs(old, new)
            if changed.any():
                stored = hdf5.dataset(file, "pred_points")
                table = stored[()]
                points = _fields(stored, table)
                places = self._places(np.ones(len(poses), bool))
                for axis, name in enumerate(("x", "y", "score")):
                    mask = changed[..., axis]
                    points[name][places[mask]] = new[mask, axis] + self._origin * (axis < 2)
                mask = changed[..., 0] | changed[..., 1]
                points["visible"][places[mask]] = np.isfinite(new[mask, 0])
                stored[...] = table

    def _places(self, rows: BoolArray) -> IntArray:
        return self._starts[rows, None] + np.arange(len(self._names))

    def _poses(self, file: h5py.File) -> Poses:
        xy = np.empty((len(self._predicted), len(self._names), 2))
        scores = np.ones(xy.shape[:2])
        for name, rows in (("points", ~self._predicted), ("pred_points", self._predicted)):
            if rows.any():
                points, places = _records(hdf5.dataset(file, name)), self._places(rows)
                found = np.stack([points["x"][places], points["y"][places]], axis=-1)
                shown = (points["visible"][places] != 0) & np.isfinite(found).all(axis=-1)
                xy[rows] = np.where(shown[..., None], found - self._origin, np.nan)
                if "score" in points:
                    scores[rows] = points["score"][places]
        labels = not self._predicted.any()
        locked = None if self._predicted.all() else ~self._predicted
        return Poses(xy, None if labels else scores, self._names, locked=locked, labels=labels)


def _records(stored: h5py.Dataset) -> Records:
    return _fields(stored, stored[()])


def _fields(stored: h5py.Dataset, table: NDArray[Any]) -> Records:
    """Return views of the table's fields. Browser tools store it as a matrix with named columns."""
    if table.dtype.names:
        return {name: table[name] for name in table.dtype.names}
    names = json.loads(stored.attrs["field_names"])
    return dict(zip(names, table.reshape(-1, len(names)).T, strict=True))


def _node_names(metadata: Any, skeletons: IntArray) -> tuple[str, ...]:
    document = json.loads(metadata if isinstance(metadata, str) else bytes(metadata))
    choices = set()
    for number in np.unique(skeletons).astype(np.int64).tolist():
        skeleton = document["skeletons"][number]
        nodes = skeleton.get("nx_graph", skeleton)["nodes"]
        choices.add(tuple(str(document["nodes"][node["id"]]["name"]) for node in nodes))
    if len(choices) > 1:
        raise FormatError(
            f"expected one skeleton, found instances of {len(choices)}: save each in its own file"
        )
    return choices.pop()


def _owners(frames: Records, instances: int) -> IntArray:
    """Return the row of ``frames`` that each instance is in."""
    starts, ends = (frames[f"instance_id_{end}"].astype(np.int64) for end in ("start", "end"))
    filled = np.flatnonzero(ends > starts)
    filled = filled[np.argsort(starts[filled], kind="stable")]
    return filled[np.searchsorted(starts[filled], np.arange(instances), side="right") - 1]


def _pictures(video: str) -> list[str]:
    """Return the image files that a "video" is made of, if it is not a real one."""
    backend = json.loads(video).get("backend", {})
    files = backend.get("filenames") or backend.get("filename") or []
    names = [
        str(name).replace("\\", "/") for name in (files if isinstance(files, list) else [files])
    ]
    return names if all(map(is_image, names)) else []
