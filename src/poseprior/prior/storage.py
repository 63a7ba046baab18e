"""The prior's file: a NumPy archive of plain arrays, and one JSON entry that joins them."""

import json
import types
import typing
import zipfile
from collections.abc import Hashable, Mapping
from dataclasses import fields, is_dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from poseprior.errors import PosepriorError, cannot
from poseprior.files import written_whole
from poseprior.prior.prior import Prior

FORMAT_VERSION = 2
MAX_BYTES = 2 << 30
_INDEX = "poseprior_prior"
_FORMAT_1_SLOTS = {"stills": "stills", "motion": "video", "calibration": "admm"}

_hints = cache(typing.get_type_hints)


def save_prior(prior: Prior, path: Path) -> None:
    """Write ``prior`` to ``path``, whole or not at all."""
    arrays: dict[str, Any] = {}
    index = {"version": FORMAT_VERSION, "prior": _without_arrays(to_plain(prior), "prior", arrays)}
    arrays[_INDEX] = np.frombuffer(json.dumps(index).encode(), np.uint8)
    with written_whole(path) as draft, draft.open("wb") as file:
        np.savez(file, **arrays)


def load_prior(path: Path) -> Prior:
    """Read a prior, which must not be modified. It is only arrays and JSON, so it runs no code."""
    try:
        status = path.stat()
    except OSError as error:
        raise cannot("read", path, error) from error
    return _read(
        path,
        (path.absolute(), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns),
    )


@lru_cache(1)
def _read(path: Path, version: Hashable) -> Prior:
    """The last one is remembered, for those who refine frame by frame."""
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(entry.file_size for entry in archive.infolist())
        if size > MAX_BYTES:
            raise PosepriorError(f"{path}: expected a prior of at most 2 GiB, found {size} bytes")
        with np.load(path, allow_pickle=False) as arrays:
            index = json.loads(arrays[_INDEX].tobytes())
            if index["version"] not in (1, FORMAT_VERSION):
                raise PosepriorError(
                    f"{path}: expected prior format {FORMAT_VERSION}, found {index['version']}: "
                    "upgrade poseprior"
                )
            plain = _with_arrays(index["prior"], "prior", arrays)
        if index["version"] == 1:
            plain["bodies"] = [_from_format_1(entry) for entry in plain["bodies"]]
        return typing.cast(Prior, from_plain(Prior, plain))
    except OSError as error:
        raise cannot("read", path, error) from error
    except (zipfile.BadZipFile, LookupError, ValueError, TypeError, MemoryError) as error:
        raise PosepriorError(
            f"{path}: expected a prior, found a damaged or different file: "
            "make one with poseprior fit"
        ) from error


def _from_format_1(entry: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had a slot for each refiner. Each gets the body's whole entry, as its version 1."""
    filled = [name for slot, name in _FORMAT_1_SLOTS.items() if entry[slot] is not None]
    states = {name: {"version": 1, "values": entry} for name in filled}
    return {name: entry[name] for name in ("body", "poses", "atoms")} | {"states": states}


def to_plain(value: Any) -> Any:
    """Return nested dataclasses as JSON values and arrays."""
    if is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, dict):
        return {name: to_plain(item) for name, item in value.items()}
    if isinstance(value, tuple | list):
        return [to_plain(item) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def from_plain(kind: Any, value: Any) -> Any:
    """Rebuild a value of type ``kind``. The types come from our annotations, never the file."""
    origin, parameters = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Union, types.UnionType):
        return None if value is None else from_plain(parameters[0], value)
    if origin is tuple:
        kinds = parameters[:1] * len(value) if parameters[-1] is ... else parameters
        return tuple(from_plain(*pair) for pair in zip(kinds, value, strict=True))
    if origin is dict:
        return {name: from_plain(parameters[1], item) for name, item in dict(value).items()}
    if isinstance(kind, type) and is_dataclass(kind):
        hints = _hints(kind)
        return kind(**{name: from_plain(hints[name], item) for name, item in dict(value).items()})
    if kind in (bool, int, float, str):
        return kind(value)
    if kind is not Any and not isinstance(value, np.ndarray):
        raise TypeError(f"expected an array, found {type(value).__name__}")
    return value


def _without_arrays(value: Any, key: str, arrays: dict[str, Any]) -> Any:
    """Move each array to ``arrays``, and leave in its place its key, which is the way to it."""
    if isinstance(value, np.ndarray):
        arrays[key] = value
        return key
    if isinstance(value, dict):
        return {at: _without_arrays(item, f"{key}.{at}", arrays) for at, item in value.items()}
    if isinstance(value, list):
        return [_without_arrays(item, f"{key}.{at}", arrays) for at, item in enumerate(value)]
    return value


def _with_arrays(value: Any, key: str, arrays: Mapping[str, Any]) -> Any:
    if isinstance(value, dict):
        return {at: _with_arrays(item, f"{key}.{at}", arrays) for at, item in value.items()}
    if isinstance(value, list):
        return [_with_arrays(item, f"{key}.{at}", arrays) for at, item in enumerate(value)]
    return arrays[key] if value == key else value
