"""Reading HDF5 from strangers: nothing outside the file is opened, and no size is trusted."""

import io
import math
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from poseprior.arrays import FloatArray
from poseprior.io.document import FormatError

MAX_DEPTH = 32
MAX_OBJECTS = 100_000
MAX_INFLATION = 1100
"""How many times its stored size a dataset may be; gzip reaches 1,032 on constant data."""

_SMALL_BYTES = 1 << 26
_DAMAGE = (OSError, KeyError, IndexError, ValueError, TypeError, RuntimeError, AttributeError)


@contextmanager
def opened(path: Path) -> Iterator[h5py.File]:
    """Open for reading, and report damage."""
    # Given a name, HDF5 refuses a file that the caller has open, or that a drive cannot lock.
    with path.open("rb") as stream:
        if not stream.peek(1):
            raise FormatError("expected HDF5, found an empty file")
        with damage_reported(), h5py.File(stream, "r") as file:
            yield file


@contextmanager
def damage_reported() -> Iterator[None]:
    """Report whatever the block trips over as damage to the file."""
    try:
        yield
    except _DAMAGE as error:
        reason = " ".join(str(error).split())[:150]
        raise FormatError(
            f"expected a whole HDF5 file of poses, found a damaged or cut-off one ({reason}): "
            "close any program that is writing it, or copy it again"
        ) from error


class _Draft(io.FileIO):
    """A file that keeps a failed write to itself: HDF5 crashes the process after seeing one."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        rest = memoryview(data)
        with self._noting_failure():
            while rest:
                rest = rest[super().write(rest) :]
        return len(data)

    def truncate(self, size: int | None = None) -> int:
        with self._noting_failure():
            super().truncate(size)
        return size or 0

    @contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.failure = error


@contextmanager
def copied(source: Path, target: Path) -> Iterator[h5py.File]:
    """Copy ``source`` to ``target``, and yield the copy to change."""
    shutil.copyfile(source, target)
    with _Draft(target, "r+") as draft:
        try:
            with h5py.File(draft, "r+") as file:
                yield file
        finally:
            if draft.failure:
                raise draft.failure


def find(group: h5py.Group, path: str) -> Any:
    """Return the object at ``path``, or None. Links are followed only within the file."""
    node, parts, links = group, _parts(path), 0
    while parts:
        name = parts.pop(0)
        link = node.get(name, getlink=True) if isinstance(node, h5py.Group) else None
        if link is None:
            return None
        if isinstance(link, h5py.HardLink):
            node = node[name]
        elif isinstance(link, h5py.SoftLink) and links < MAX_DEPTH:
            node = node.file if link.path.startswith("/") else node
            parts, links = _parts(link.path) + parts, links + 1
        else:
            raise _elsewhere(path, "a link to another file, or to itself")
    return node


def _parts(path: str) -> list[str]:
    return [part for part in path.split("/") if part not in ("", ".")]


def dataset(group: h5py.Group, path: str) -> h5py.Dataset:
    """Return a dataset that is safe to read and write."""
    node = find(group, path)
    if not isinstance(node, h5py.Dataset):
        raise FormatError(f"expected a dataset {path!r} in {group.name!r}, found none")
    if node.is_virtual or node.external:
        raise _elsewhere(path, "a dataset that is stored in other files")
    settings = node.id.get_create_plist()
    for number in range(settings.get_nfilters()):
        code, _, _, name = settings.get_filter(number)
        if not h5py.h5z.filter_avail(code):
            raise FormatError(
                f"expected gzip or no compression, found {name.decode(errors='replace')[:20]}: "
                "save the file again without it"
            )
    declared = max(math.prod(node.shape), math.prod(node.chunks or ())) * node.dtype.itemsize
    stored = min(node.id.get_storage_size(), node.file.id.get_filesize())
    if declared > _SMALL_BYTES + MAX_INFLATION * stored:
        raise FormatError(
            f"expected {path!r} to hold what it declares, found {stored:,} bytes "
            f"for a shape of {node.shape}: the file is damaged; export it again"
        )
    return node


def _elsewhere(path: str, found: str) -> FormatError:
    return FormatError(
        f"expected {path!r} to be in this file, found {found}: save a copy that holds its own data"
    )


def groups(root: h5py.Group) -> Iterator[h5py.Group]:
    """Yield each group once, following no links."""
    seen, count = {root.id}, 0
    waiting = [(root, 0)]
    while waiting:
        group, depth = waiting.pop()
        yield group
        count += len(group)
        if depth > MAX_DEPTH or count > MAX_OBJECTS:
            raise FormatError(
                f"expected at most {MAX_OBJECTS:,} objects nested {MAX_DEPTH} deep, found more"
            )
        for child in reversed(children(group).values()):
            if child.id not in seen:
                seen.add(child.id)
                waiting.append((child, depth + 1))


def children(group: h5py.Group) -> dict[str, h5py.Group]:
    """Return the groups directly in ``group``, without those that are only linked to."""
    hard = (name for name in group if isinstance(group.get(name, getlink=True), h5py.HardLink))
    return {name: node for name in hard if isinstance(node := group[name], h5py.Group)}


def text(value: object) -> str:
    """Return a string that HDF5 may hold as bytes; anything else is empty."""
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return value if isinstance(value, str) else ""


def attribute(node: h5py.HLObject, name: str) -> str:
    """Return a text attribute, or an empty string."""
    known = name in node.attrs and h5py.check_string_dtype(node.attrs.get_id(name).dtype)
    return text(node.attrs[name]) if known else ""


def strings(group: h5py.Group, path: str) -> list[str]:
    """Return a dataset of strings, or nothing if there is none."""
    # Asking for the type first keeps HDF5 from converting a damaged one, which can crash it.
    if find(group, path) is None or not h5py.check_string_dtype(dataset(group, path).dtype):
        return []
    return [text(value) for value in np.ravel(dataset(group, path)[()]).tolist()]


def storable(values: FloatArray, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Convert to a dataset's type. One of whole numbers gets the nearest, and -1 for missing."""
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        values = np.clip(np.rint(np.nan_to_num(values, nan=-1)), limits.min, limits.max)
    return values.astype(dtype, copy=False)
