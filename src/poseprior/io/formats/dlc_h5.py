"""DeepLabCut h5: a pandas data frame under any key, read without pandas or PyTables."""

import pickletools
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from poseprior.arrays import FloatArray
from poseprior.io.columns import Columns, Table, find_columns, labelled_headings
from poseprior.io.document import (
    MAX_COLUMNS,
    FormatError,
    NotPosesError,
    RefinedRows,
    check_size,
    differs,
)
from poseprior.io.indexing import INDEX, Column, image_paths, kept_apart
from poseprior.io.patching import hdf5
from poseprior.poses import Poses

BLOCK_CELLS = 1 << 20

_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False}
_LITERALS = ("INT", "LONG", "FLOAT", "STRING", "UNICODE", "GLOBAL")

Label = tuple[str, ...]


class DlcH5(Table):
    """The file's one data frame of poses; with ``spatial``, of 3D poses."""

    def __init__(self, path: Path, file: h5py.File, spatial: bool) -> None:
        found: list[tuple[_Frame, Columns]] = []
        for frame in map(_Frame, filter(_is_frame, hdf5.groups(file))):
            with suppress(NotPosesError):
                headings = labelled_headings(frame.labels, frame.levels)
                found.append((frame, find_columns(headings, spatial=spatial)))
        if not found:
            raise NotPosesError(
                "expected poses from DeepLabCut, SLEAP or NWB (ndx-pose), found other HDF5 data"
            )
        if len(found) > 1:
            keys = ", ".join(frame.key for frame, _ in found[:5])
            raise FormatError(
                f"expected one table of poses, found several ({keys}): save each in its own file"
            )
        self._path = path
        self._frame, columns = found[0]
        if not self._frame.rows:
            raise FormatError("expected rows of poses, found an empty table")
        check_size(self._frame.rows * max(len(columns.animals), 1), len(columns.names))
        titles = columns.other_titles(self._frame.labels) | {INDEX: self._frame.index_name}
        super().__init__(columns, titles)

    def blocks(self) -> Iterator[tuple[FloatArray, Column]]:
        frame = self._frame
        with hdf5.opened(self._path) as file:
            group = file[frame.key]
            for rows in (_Rows(group, part) for part in self._slices()):
                yield frame.read(rows, self.columns.used), partial(frame.column, rows)

    def read(self) -> Iterator[Poses]:
        with hdf5.damage_reported():
            blocks = super().read()
            yield from blocks if self.id_column is None else map(kept_apart, blocks)

    def write(self, refined: RefinedRows, target: Path) -> None:
        with hdf5.copied(self._path, target) as file:
            for part, (old, _) in zip(self._slices(), self.blocks(), strict=True):
                new = self.columns.patched(old, refined)
                if differs(old, new).any():
                    self._frame.write(_Rows(file[self._frame.key], part), self.columns.used, new)

    def _slices(self) -> list[slice]:
        count, step = self._frame.rows, BLOCK_CELLS // len(self._frame.labels) + 1
        return [slice(start, min(start + step, count)) for start in range(0, count, step)]


@dataclass(frozen=True)
class _Block:
    """Columns of one type: a dataset of the fixed layout, or a ``field`` of the table."""

    dataset: str
    field: str | None
    labels: list[Label]
    numeric: bool


@dataclass(frozen=True)
class _Rows:
    """A ``part`` of the rows of the data frame in ``group``."""

    group: h5py.Group
    part: slice

    @cached_property
    def table(self) -> h5py.Dataset:
        """The dataset of the table layout."""
        return hdf5.dataset(self.group, "table")

    @cached_property
    def records(self) -> NDArray[Any]:
        """Its rows. HDF5 reads them whole much faster than field by field."""
        if self.table.dtype.hasobject:
            raise _pickled("columns of plain types")
        return np.asarray(self.table[self.part])

    def values(self, block: _Block) -> NDArray[Any]:
        """Return (rows, columns) of one block."""
        if block.field is None:
            values = hdf5.dataset(self.group, block.dataset)[self.part]
        else:
            values = self.records[block.field]
        return np.asarray(values.reshape(len(values), len(block.labels)))


def _is_frame(group: h5py.Group) -> bool:
    """Say whether pandas stored a data frame in ``group``."""
    return hdf5.attribute(group, "pandas_type") in ("frame", "frame_table")


class _Frame:
    """The structure of a stored data frame. Its methods take rows from any copy of the file.

    Attributes:
        key: The group's path.
        rows: The number of rows.
        labels: Each column's label at every level, in order.
        levels: The names of those levels.
        index_name: Empty where the index has none.
    """

    def __init__(self, group: h5py.Group) -> None:
        self.key: str = group.name
        self._table = hdf5.attribute(group, "pandas_type") == "frame_table"
        if self._table:
            self.rows = len(hdf5.dataset(group, "table"))
            self.labels, self.levels, self._blocks = _table_layout(group)
            about = _entry(_unpickled(group, "info"), "index")
            self.index_name = hdf5.text(_entry(about, "index_name"))
        else:
            self.labels, self.levels, self._blocks = _fixed_layout(group)
            multiple = hdf5.attribute(group, "axis1_variety") == "multi"
            index = hdf5.dataset(group, "axis1_label0" if multiple else "axis1")
            # pandas stores a placeholder of one element for an empty axis.
            self.rows = 0 if "value_type" in index.attrs else len(index)
            self.index_name = hdf5.attribute(index, "name")

    def column(self, rows: _Rows, at: int) -> NDArray[Any]:
        """Return ``rows`` of the index or of a column. A pickled column is blank."""
        if at == INDEX:
            return self._index(rows)
        block = next(block for block in self._blocks if self.labels[at] in block.labels)
        if not (block.numeric or block.field):
            return np.full(rows.part.stop - rows.part.start, "")
        values = rows.values(block)[:, block.labels.index(self.labels[at])]
        return values if block.numeric else np.array(_words(values))

    def _index(self, rows: _Rows) -> NDArray[Any]:
        group = rows.group
        if self._table:
            kind, values = hdf5.attribute(rows.table, "index_kind"), rows.records["index"].copy()
        elif hdf5.attribute(group, "axis1_variety") == "multi":
            return image_paths(_levels(group, "axis1", rows.part)[0])
        else:
            axis = hdf5.dataset(group, "axis1")
            kind, values = hdf5.attribute(axis, "kind"), axis[rows.part]
        if kind in ("integer", "float"):
            return np.asarray(values)
        if kind in ("string", "object"):
            return np.array(_words(values))
        return np.asarray(values).astype("timedelta64[ns]")  # Only the steps' ratios matter.

    def read(self, rows: _Rows, columns: Sequence[int]) -> FloatArray:
        """Return the cells of ``rows`` in the columns at these positions."""
        places = self._places(columns)
        parts = [_picked(rows.values(block), inside) for block, inside, _ in places]
        order = np.argsort([at for _, _, outside in places for at in outside]).tolist()
        cells = np.hstack(parts, dtype=np.float64) if parts[1:] else parts[0]
        return _picked(cells.astype(np.float64, copy=False), order)

    def write(self, rows: _Rows, columns: Sequence[int], cells: FloatArray) -> None:
        """Store what ``read`` gave, with changes."""
        for block, inside, outside in self._places(columns):
            stored = hdf5.dataset(rows.group, block.dataset)
            dtype = stored.dtype if block.field is None else stored.dtype[block.field].base
            values = hdf5.storable(_picked(cells, outside), dtype)
            if len(inside) < len(block.labels):
                ours, values = values, rows.values(block)
                values[:, inside] = ours
            if block.field is None:
                stored[rows.part] = values
            else:
                # Writing whole records would cut the last letter off an index of strings.
                records = np.empty(len(values), [(block.field, stored.dtype[block.field])])
                records[block.field] = values.reshape(records[block.field].shape)
                stored[rows.part] = records

    def _places(self, columns: Sequence[int]) -> list[tuple[_Block, list[int], list[int]]]:
        """Return, for each block, where its wanted columns are in it and in ``columns``."""
        wanted = {self.labels[column]: at for at, column in enumerate(columns)}
        places = []
        for block in self._blocks:
            inside = [at for at, label in enumerate(block.labels) if label in wanted]
            if inside and block.numeric:
                places.append((block, inside, [wanted.pop(block.labels[at]) for at in inside]))
        if wanted:
            raise _pickled(f"numbers in the column {next(iter(wanted))}")
        return places


def _picked(values: NDArray[Any], columns: list[int]) -> NDArray[Any]:
    """Return these columns, without a copy where they are all of them in order."""
    return values if columns == list(range(values.shape[1])) else values.take(columns, axis=1)


def _table_layout(group: h5py.Group) -> tuple[list[Label], list[str], list[_Block]]:
    table = hdf5.dataset(group, "table")
    blocks = [
        _Block(
            "table",
            field,
            _labels(_unpickled(table, f"{field}_kind")),
            table.dtype[field].base.kind in "fiu",
        )
        for field in table.dtype.names
        if field != "index"
    ]
    [(_, labels)] = _unpickled(group, "non_index_axes")
    names = _entry(_entry(_unpickled(group, "info"), 1), "names")
    return _labels(labels), [hdf5.text(name) for name in names], blocks


def _unpickled(node: h5py.HLObject, name: str) -> Any:
    return plain_data(bytes(node.attrs[name]))


def _entry(dictionary: list[Any], key: int | str) -> Any:
    pairs = zip(dictionary[::2], dictionary[1::2], strict=True)
    return next((value for name, value in pairs if name == key), [])


def _labels(items: list[Any]) -> list[Label]:
    labels = [item[:8] if isinstance(item, list) else [item] for item in items]
    if not all(isinstance(part, str | int | float) for label in labels for part in label):
        raise _pickled("plain column names")
    return [tuple(map(str, label)) for label in labels]


def _fixed_layout(group: h5py.Group) -> tuple[list[Label], list[str], list[_Block]]:
    labels, levels = _axis(group, "axis0")
    blocks = []
    for number in range(int(group.attrs["nblocks"])):
        name = f"block{number}_values"
        numeric = hdf5.dataset(group, name).dtype.kind in "fiu"
        blocks.append(_Block(name, None, _axis(group, f"block{number}_items")[0], numeric))
    return labels, levels, blocks


def _axis(group: h5py.Group, name: str) -> tuple[list[Label], list[str]]:
    columns = slice(MAX_COLUMNS + 1)
    if hdf5.attribute(group, f"{name}_variety") == "multi":
        levels, names = _levels(group, name, columns)
    else:
        levels, names = [_words(hdf5.dataset(group, name)[columns])], [""]
    if len(levels[0]) > MAX_COLUMNS:
        raise FormatError(f"expected at most {MAX_COLUMNS:,} columns, found more")
    return list(zip(*levels, strict=True)), names


def _levels(group: h5py.Group, name: str, part: slice) -> tuple[list[list[str]], list[str]]:
    """Return ``part`` of each level of a MultiIndex, and the levels' names."""
    levels, names = [], []
    for number in range(int(group.attrs[f"{name}_nlevels"])):
        level = hdf5.dataset(group, f"{name}_level{number}")
        words = [*_words(level[()]), ""]  # code -1 is a missing label
        codes = hdf5.dataset(group, f"{name}_label{number}")[part]
        levels.append([words[code] for code in codes.tolist()])
        names.append(hdf5.attribute(level, "name"))
    return levels, names


def _words(values: NDArray[Any]) -> list[str]:
    if values.dtype.kind == "O":
        raise _pickled("an index and column names of one plain type")
    return [hdf5.text(v) if isinstance(v, bytes) else str(v) for v in values.tolist()]


def _pickled(expected: str) -> FormatError:
    return FormatError(
        f"expected {expected}, found text or pickled objects, which could run code if opened: "
        "use the file's csv twin, or have its maker save it with plain types"
    )


def plain_data(pickle: bytes) -> Any:
    """Return what a pickle of protocol 0, which PyTables writes, describes.

    Tuples become lists, and a dictionary a list of its keys and values in turn, so that nothing
    is hashed. Objects of any class become None. A malformed pickle raises ``ValueError``,
    ``IndexError``, ``KeyError`` or ``AttributeError``.
    """
    stack: list[Any] = []
    marks: list[int] = []
    memo: dict[Any, Any] = {}
    for opcode, argument, _ in pickletools.genops(pickle):
        match opcode.name:
            case name if name in _LITERALS:
                stack.append(argument)
            case name if name in _CONSTANTS:
                stack.append(_CONSTANTS[name])
            case "MARK":
                marks.append(len(stack))
            case "LIST" | "TUPLE" | "DICT":
                start = marks.pop()
                stack[start:] = [stack[start:]]
            case "APPEND":
                stack[-2].append(stack.pop())
            case "SETITEM":
                stack[-3].extend([stack.pop(-2), stack.pop()])
            case "PUT":
                memo[argument] = stack[-1]
            case "GET":
                stack.append(memo[argument])
            case "REDUCE":
                stack[-2:] = [_numpy_string(*stack[-2:])]
            case "BUILD":
                stack.pop()
            case "STOP":
                break
            case name:
                raise ValueError(f"a pickled attribute uses {name}, which is not plain data")
    return stack.pop()


def _numpy_string(function: Any, arguments: Any) -> str | None:
    """Read the two calls by which a NumPy string is pickled, as a column's name may be."""
    if not isinstance(function, str) or not isinstance(arguments, list) or len(arguments) != 2:
        return None
    if function == "_codecs encode" and isinstance(arguments[0], str):
        return arguments[0]
    if function.endswith("multiarray scalar") and isinstance(arguments[1], str):
        return arguments[1][:4000].encode("latin-1").decode("utf-32-le", errors="replace")
    return None
