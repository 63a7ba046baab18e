"""NWB with the ndx-pose extension: a time series for each keypoint of each ``PoseEstimation``."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from poseprior.arrays import BoolArray, FloatArray, IntArray
from poseprior.io.document import (
    Document,
    FormatError,
    NotPosesError,
    RefinedRows,
    check_size,
    differs,
    points,
    three_dimensional,
)
from poseprior.io.indexing import Clock, frame_period, number_keys
from poseprior.io.patching import hdf5
from poseprior.poses import Poses


@dataclass(frozen=True)
class _Series:
    """One keypoint's samples, at ``cells`` of the poses. Pixels are stored * scale + offset."""

    path: str
    cells: tuple[IntArray, int]
    scale: float
    offset: float


def matches(file: h5py.File) -> bool:
    """Say whether an HDF5 file is in this format."""
    return _kind(file) == "NWBFile"


def _kind(group: h5py.Group) -> str:
    return hdf5.attribute(group, "neurodata_type")


class Nwb(Document):
    """A track for each 2D ``PoseEstimation``, one after another. 3D ones pass through."""

    def __init__(self, path: Path, file: h5py.File) -> None:
        self._path = path
        containers = _containers(file)
        every = [group for series in containers.values() for group in series.values()]
        self._scored = all(hdf5.find(group, "confidence") is not None for group in every)
        names = number_keys(name for series in containers.values() for name in series)
        samples = [_sample_frames(series) for series in containers.values()]
        self._frames = [_union(each.values()) for each in samples]
        starts = np.cumsum([0, *map(len, self._frames)])
        check_size(starts[-1], len(names))
        self._names = tuple(names)
        self._track_names = tuple(name.removeprefix("/processing/") for name in containers)
        self._values = np.full((starts[-1], len(names), 3), np.nan)
        self._series: list[_Series] = []
        stored = []
        for track, series in enumerate(containers.values()):
            for name, frames in samples[track].items():
                cells = starts[track] + np.searchsorted(self._frames[track], frames), names[name]
                data = series[name]["data"]
                scale = float(data.attrs.get("conversion", 1)) or 1.0
                offset = float(data.attrs.get("offset", 0))
                self._series.append(_Series(series[name].name, cells, scale, offset))
                self._values[*cells, :2] = data[()].astype(np.float64) * scale + offset
                stored.append(data.id)
                if self._scored:
                    confidence = hdf5.dataset(series[name], "confidence")
                    self._values[*cells, 2] = confidence[()]
                    stored.append(confidence.id)
        if len(set(stored)) < len(stored):
            raise FormatError(
                "expected each keypoint to have its own data and confidence, found shared ones"
            )

    def read(self) -> Iterator[Poses]:
        lengths = [len(frames) for frames in self._frames]
        yield replace(
            points(self._values, scored=self._scored),
            names=self._names,
            frames=np.concatenate(self._frames),
            tracks=np.repeat(np.arange(len(lengths)), lengths),
            pools=np.repeat(np.arange(len(lengths)), lengths),  # They may as well be cameras.
            track_names=self._track_names if len(lengths) > 1 else (),
        )

    def write(self, refined: RefinedRows, target: Path) -> None:
        old = self._values
        new = refined.patched(old, points(old, scored=self._scored))
        changed = differs(old, new)
        with hdf5.copied(self._path, target) as file:
            for series in self._series:
                group, mask, values = file[series.path], changed[series.cells], new[series.cells]
                _patch(group, "data", mask[:, :2], (values[:, :2] - series.offset) / series.scale)
                _patch(group, "confidence", mask[:, 2], values[:, 2])


def _patch(group: h5py.Group, name: str, changed: BoolArray, values: FloatArray) -> None:
    if changed.any():
        stored = hdf5.dataset(group, name)
        stored[...] = np.where(changed, hdf5.storable(values, stored.dtype), stored[()])


def _containers(file: h5py.File) -> dict[str, dict[str, h5py.Group]]:
    """Return the series of each 2D ``PoseEstimation`` by name, in its skeleton's order."""
    containers, spatial = {}, None
    for group in hdf5.groups(file):
        if _kind(group) not in ("PoseEstimation", "MultiCameraPoseEstimation"):
            continue
        found = {
            n: g for n, g in hdf5.children(group).items() if _kind(g) == "PoseEstimationSeries"
        }
        shapes = {name: hdf5.dataset(series, "data").shape for name, series in found.items()}
        if deep := [name for name, shape in shapes.items() if shape[1:] == (3,)]:
            spatial = deep[0]
        elif any(shape[0] for shape in shapes.values()):
            order = [name for name in _nodes(group) if name in found]
            containers[group.name] = {name: found[name] for name in [*order, *found]}
    if containers:
        return containers
    if spatial:
        raise three_dimensional(f"the series {spatial!r} has x, y and z")
    if any(_kind(group) == "PoseTraining" for group in hdf5.groups(file)):
        raise NotPosesError(
            "expected predictions, found only training labels, as which sleap-io saves a whole "
            'project that has one human label: refine the .slp, or use nwb_format="predictions"'
        )
    raise NotPosesError("expected a PoseEstimation (ndx-pose) in this NWB file, found none")


def _nodes(container: h5py.Group) -> list[str]:
    """Return the skeleton's nodes, which ndx-pose 0.1 keeps in the container and 0.2 links to."""
    for name in container:
        if isinstance(container.get(name, getlink=True), h5py.SoftLink):
            linked = hdf5.find(container, name)
            if linked is not None and _kind(linked) == "Skeleton":
                return hdf5.strings(linked, "nodes")
    return hdf5.strings(container, "nodes")


def _sample_frames(series: dict[str, h5py.Group]) -> dict[str, IntArray]:
    """Return the frame of each sample. A series at a slower rate than the rest is left out."""
    stamped, starts, rates = {}, {}, {}
    for name, group in series.items():
        count = len(group["data"])
        if hdf5.find(group, "timestamps") is None:
            start = hdf5.dataset(group, "starting_time")
            starts[name], rates[name] = float(start[()]), float(start.attrs["rate"])
            continue
        stamped[name] = np.asarray(hdf5.dataset(group, "timestamps")[()], np.float64)
        if stamped[name].shape != (count,):
            found = stamped[name].size
            raise FormatError(f"expected {count} timestamps in {group.name}, found {found}")
    times = list(stamped.values())
    if not rates and all(np.array_equal(each, times[0], equal_nan=True) for each in times):
        return dict.fromkeys(stamped, Clock().frames(times[0]))
    # SLEAP leaves a keypoint's missing samples out. Its times then differ only by rounding.
    ticks = {name: np.round(each, 5) for name, each in stamped.items()}
    if any((np.diff(each) <= 0).any() or not np.isfinite(each).all() for each in ticks.values()):
        raise FormatError("expected timestamps that increase, found others: export it again")
    if not rates:
        union = _union(ticks.values())
        frames = Clock().frames(union)
        return {name: frames[np.searchsorted(union, each)] for name, each in ticks.items()}

    known = np.concatenate([*times, list(starts.values())])
    rate = _true_rate(max(rates.values()), max(times, key=len, default=np.empty(0)), known)
    origin = known.min() - round(known.min() * rate) / rate
    samples = {name: np.rint((each - origin) * rate) for name, each in stamped.items()}
    for name in (name for name in rates if rates[name] > rate - 1.01):
        samples[name] = round((starts[name] - origin) * rate) + np.arange(len(series[name]["data"]))
    return {name: each.astype(np.int64) for name, each in samples.items()}


def _union(arrays: Iterable[NDArray[Any]]) -> NDArray[Any]:
    distinct = {each.tobytes(): each for each in arrays}  # Most keypoints have every frame.
    return np.unique(np.concatenate(list(distinct.values())))


def _true_rate(stored: float, timestamps: FloatArray, known: FloatArray) -> float:
    """Return the frame rate that puts the ``known`` times on frames: SLEAP rounds its own down."""
    rates = [stored, (stored + 1) * 1000 / 1001, stored + 1] if stored.is_integer() else [stored]
    if not stored:  # Under one a second: only timestamps can say, where it matters.
        rates = [] if np.ptp(known) else [1.0]
    if len(timestamps) > 1:
        rates.insert(0, 1 / frame_period(timestamps)[0])

    def misfit(frames: FloatArray) -> float:
        return round(float(np.abs(frames - np.rint(frames)).max()), 2)

    rates = [r for r in rates if r > stored - 0.01 and misfit((known - known.min()) * r) < 0.02]
    if not rates:
        raise FormatError(
            f"expected keypoints sampled in the same frames, found times that do not fit their "
            f"rate of {stored:g} a second: refine the file that this was exported from"
        )
    return min(rates, key=lambda rate: misfit(known * rate))
