"""SLEAP's analysis h5: one dense array of tracks, frames and nodes."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np

from poseprior.arrays import FloatArray, IntArray
from poseprior.io.document import (
    Document,
    FormatError,
    RefinedRows,
    check_size,
    differs,
    points,
    three_dimensional,
    unscored,
    with_labels,
)
from poseprior.io.patching import hdf5
from poseprior.poses import Poses

MAX_TRACKS = 100_000

_SLAB_POINTS = 1 << 24
_ORDER = ("track", "frame", "node", "xy")
_OF_INSTANCES = {"track_occupancy": 0, "instance_scores": np.nan, "tracking_scores": np.nan}
_DEFAULT_AXES = ["track", "xy", "node", "frame"]
_UNTRANSPOSED_AXES = ["frame", "node", "xy", "track"]


def matches(file: h5py.File) -> bool:
    """Say whether an HDF5 file is in this format."""
    return {"tracks", "node_names"} <= set(file)


class Analysis(Document):
    """A row for each track in each frame where it has a point, frame by frame.

    A file can have thousands of short tracks, so the array is read a few tracks at a time.
    """

    def __init__(self, path: Path, file: h5py.File) -> None:
        self._path = path
        tracks = hdf5.dataset(file, "tracks")
        self._axes = _DEFAULT_AXES if file.attrs.get("transpose", True) else _UNTRANSPOSED_AXES
        if "dims" in tracks.attrs:
            self._axes = json.loads(tracks.attrs["dims"])
        sizes = dict(zip(self._axes, tracks.shape, strict=True))
        if sizes["xy"] == 3:
            raise three_dimensional("tracks has x, y and z")
        self._names = tuple(hdf5.strings(file, "node_names"))
        if (sizes["xy"], sizes["node"]) != (2, len(self._names)) or not all(sizes.values()):
            raise FormatError(
                f"expected tracks of x and y for {len(self._names)} nodes, "
                f"found the shape {tracks.shape}: export the file again"
            )
        check_size(sizes["frame"], sizes["node"])
        if sizes["track"] > MAX_TRACKS:
            raise FormatError(f"expected at most {MAX_TRACKS:,} tracks, found {sizes['track']:,}")
        self._count = sizes["track"]
        # Tracks that are compressed together are read together, if they fit in memory.
        together = (tracks.chunks or tracks.shape)[self._axes.index("track")]
        self._step = max(min(together, _SLAB_POINTS // (sizes["frame"] * sizes["node"])), 1)
        self._track_names = tuple(hdf5.strings(file, "track_names"))
        self._scored = hdf5.find(file, "point_scores") is not None

    def read(self) -> Iterator[Poses]:
        values, frames, tracks = self._rows()
        if self._count > 1 and not self._track_names:
            tracks = np.full_like(tracks, -1)
        poses = replace(self._poses(values), frames=frames, tracks=tracks)
        slots = bool(self._track_names)
        yield replace(poses, names=self._names, track_names=self._track_names, slots=slots)

    def write(self, refined: RefinedRows, target: Path) -> None:
        old, frames, tracks = self._rows()
        origins, id_rows = refined.moves() or (np.arange(len(old)),) * 2
        new = refined.patched(old, self._poses(old))
        came_from, go_to = tracks[origins], tracks[id_rows]
        moved = came_from != go_to
        changed = moved | differs(old[origins], new).any(axis=(1, 2))
        slabs = np.union1d(go_to[changed] // self._step, came_from[moved] // self._step)
        with hdf5.copied(self._path, target) as file:
            for start in (slabs * self._step).tolist():
                rows = changed & (go_to // self._step == start // self._step)
                left = moved & (came_from // self._step == start // self._step)
                for name, part in self._parts():
                    stored, where = hdf5.dataset(file, name), self._where(name, start)
                    values = stored[where]
                    ordered = self._ordered(name, values)
                    ordered[came_from[left] - start, frames[left]] = np.nan
                    fresh = hdf5.storable(new[rows, :, part], values.dtype)
                    ordered[go_to[rows] - start, frames[rows]] = fresh
                    stored[where] = values
            for name, empty in _OF_INSTANCES.items():
                if moved.any() and hdf5.find(file, name) is not None:
                    stored = hdf5.dataset(file, name)
                    self._move(stored, frames[moved], came_from[moved], go_to[moved], empty)

    def _move(
        self, stored: h5py.Dataset, frames: IntArray, old: IntArray, new: IntArray, empty: float
    ) -> None:
        """Move the values that belong to whole instances from their ``old`` tracks to ``new``."""
        track_first = self._axes.index("track") < self._axes.index("frame")
        track_first ^= stored.name.endswith("occupancy")  # SLEAP stores it the other way round.
        if "dims" in stored.attrs:
            track_first = json.loads(stored.attrs["dims"])[0] == "track"
        used = np.union1d(old, new)
        where = (used, slice(None)) if track_first else (slice(None), used)
        values = stored[where]
        table = values if track_first else values.T
        before, after = ((np.searchsorted(used, each), frames) for each in (old, new))
        carried = table[before]
        table[before] = empty
        table[after] = carried
        stored[where] = values

    def _poses(self, values: FloatArray) -> Poses:
        poses = points(values, scored=self._scored)
        return with_labels(poses, unscored(poses)) if self._scored else poses

    def _parts(self) -> list[tuple[str, slice]]:
        """Return the datasets, and which of a point's values each holds."""
        return [("tracks", slice(2)), ("point_scores", slice(2, 3))][: 1 + self._scored]

    def _stored_axes(self, name: str) -> list[str]:
        return [axis for axis in self._axes if axis != "xy" or name == "tracks"]

    def _where(self, name: str, start: int) -> tuple[slice, ...]:
        some = slice(start, start + self._step)
        return tuple(some if axis == "track" else slice(None) for axis in self._stored_axes(name))

    def _ordered(self, name: str, values: FloatArray) -> FloatArray:
        """Return a view of some tracks' values as (tracks, frames, nodes, 1 or 2)."""
        axes = self._stored_axes(name)
        view = values.transpose([axes.index(axis) for axis in _ORDER if axis in axes])
        return view if "xy" in axes else view[..., None]

    def _rows(self) -> tuple[FloatArray, IntArray, IntArray]:
        """Return the values, frame and track of each row."""
        found = []
        with hdf5.opened(self._path) as file:
            stored = {name: hdf5.dataset(file, name) for name, _ in self._parts()}
            for start in range(0, self._count, self._step):
                parts = [self._ordered(n, d[self._where(n, start)]) for n, d in stored.items()]
                tracks, frames = np.nonzero(np.isfinite(parts[0][..., 0]).any(axis=-1))
                values = np.dstack([part[tracks, frames] for part in parts])
                found.append((values, frames, start + tracks))
        values, frames, tracks = map(np.concatenate, zip(*found, strict=True))
        if not len(tracks):
            raise FormatError("expected poses, found only empty tracks")
        order = np.argsort(frames, kind="stable")
        return values[order], frames[order], tracks[order]
