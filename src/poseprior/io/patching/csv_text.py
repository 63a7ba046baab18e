"""Delimited text, read in blocks and written back with every untouched cell as it was."""

import codecs
import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from poseprior.arrays import BoolArray, FloatArray
from poseprior.io.columns import Columns, Table
from poseprior.io.document import (
    MAX_COLUMNS,
    FormatError,
    NotPosesError,
    RefinedRows,
    differs,
)
from poseprior.io.indexing import INDEX, Column, are_integers, image_paths, role_of

BLOCK_BYTES = 1 << 23
MAX_LINE_BYTES = 1 << 24
MAX_TITLE_LINES = 50

_LONGEST_QUOTE = 1 << 16
_SEPARATORS = ",;\t|"
_MISSING = ["", "-", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "#num!"]
_SUMMARIES = ("total", "sum", "mean", "average")
# pandas writes the name of an index, if it has one, as a row of its own.
_INDEX_NAME = re.compile(rb'"?[A-Za-z_ ]{1,40}"?[,;\t|"]+(\r*\n|\r)')
_PADDING = '" \t\r\xa0'
# A quoted cell's separators and line breaks hide behind these, so that no parser unquotes it.
_HIDDEN = b"\x1c\x1d\x1e"
_CLOCK = r"(?:^|[ T])(?:(\d+):)?(\d+):(\d\d(?:[.,]\d+)?)(?: ?[AP]M|Z| UTC|[-+]\d\d:?\d\d)?$"
_NOT_UTF8 = 'expected UTF-8 text, found UTF-16 or another encoding: save it as "CSV UTF-8"'
_CUT_HEADER = (
    "expected a whole header and rows of poses, found only part of a header: "
    "the file is cut off or was edited; copy or export it again"
)

Rows = list[list[str]]


@dataclass(frozen=True)
class Header:
    """The top of a table.

    Attributes:
        rows: The header's cells, stripped, without title lines or blank rows.
        text: Every byte before the data.
        separator: What divides cells.
        newline: What ends lines.
    """

    rows: Rows
    text: bytes
    separator: str
    newline: bytes

    @property
    def width(self) -> int:
        """The number of cells in a row."""
        return len(self.rows[-1])


def find_header(path: Path, match: Callable[[Rows], int]) -> Header:
    """Find the header. ``match`` says how many of the rows so far form one; 0 if none do."""
    with path.open("rb") as file:
        top = file.read(1 << 16)
        if top.count(b"\n") < MAX_TITLE_LINES:
            top += file.read(MAX_LINE_BYTES)
    if not top.removeprefix(codecs.BOM_UTF8).strip():
        raise FormatError("expected a table of poses, found an empty file")
    if b"\0" in top[:1000]:
        raise FormatError(_NOT_UTF8)
    size, tables = 0, {separator: Rows() for separator in _SEPARATORS}
    for _, line in zip(range(MAX_TITLE_LINES), re.finditer(rb"[^\r\n]*(\r*\n|\r|\Z)", top)):  # noqa: B905
        size = line.end()
        text = line[0].decode("utf-8-sig", errors="replace").rstrip("\r\n")
        for separator, rows in tables.items():
            if text.count(separator) > MAX_COLUMNS:
                raise FormatError(f"expected at most {MAX_COLUMNS:,} columns, found more")
            cells = _cells(text, separator)
            if any(cells):
                rows.append(cells)
                if count := match(rows):
                    if any("\ufffd" in cell for row in rows[-count:] for cell in row):
                        raise FormatError(_NOT_UTF8)
                    if not line[1]:
                        raise FormatError(_CUT_HEADER)
                    named = _INDEX_NAME.match(top, size) if count > 1 else None
                    size = named.end() if named else size
                    return Header(rows[-count:], top[:size], separator, line[1])
    if re.match(rb'\W*scorer"?[,;\t]', top, re.IGNORECASE):
        raise FormatError(_CUT_HEADER)
    raise NotPosesError(
        "expected DeepLabCut's header rows (scorer, bodyparts, coords) or columns such as "
        f"nose_x and nose_y, found {top[:40].splitlines()[0].decode(errors='replace')!r}"
    )


def _cells(line: str, separator: str) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return []
    return [cell.strip() for cell in cells]


@dataclass(frozen=True)
class Block:
    """Consecutive lines of a table.

    Attributes:
        text: The rows of data, each with the header's number of cells.
        line: The number in the file of the block's first line.
        open_ended: Whether the file ends here without a line break.
        quoted: Whether ``text`` has quotes, within which characters may be hidden.
        blanks: The blank lines taken out of ``text``, by their place among the block's lines.
        padded: The separators added to short rows, likewise.
    """

    text: bytes
    line: int
    open_ended: bool
    quoted: bool
    blanks: dict[int, bytes]
    padded: dict[int, bytes]

    def line_of(self, row: int) -> int:
        """Return the number in the file of one of the rows."""
        for place in self.blanks:
            row += place <= row
        return self.line + row


class CsvTable(Table):
    """The rows under a header: points in ``columns``, and an index in the columns of ``index``."""

    def __init__(self, path: Path, header: Header, columns: Columns, index: Sequence[int]) -> None:
        self._path, self._header, self._index = path, header, index
        others = columns.other_titles([*zip_longest(*header.rows, fillvalue="")][: header.width])
        self._titles = {at: title for at, title in others.items() if at not in index}
        self._titles |= {INDEX: ""} if index else {}
        super().__init__(columns, self._titles)
        self._indexed = columns.used[0] > 0 or any(map(role_of, self._titles.values()))
        self._separator = header.separator.encode()
        self._end = header.newline[-1:]
        self._keys = [str(column) for column in range(header.width)]
        self._used = [self._keys[column] for column in columns.used]
        self._decimal: str | None = None
        self._ragged = False

    def blocks(self) -> Iterator[tuple[FloatArray, Column]]:
        for block in self._blocks():
            try:
                cells = self._parse(block, dict.fromkeys(self._used, pl.Float64))
            except FormatError:
                cells = None
            if cells is None or self._decimal == ",":
                cells = self._parse(block, {})
                numbers = self._numbers(cells.select(self._used), block)
            else:
                numbers = cells.select(self._used).to_numpy(order="c")
            yield numbers, partial(self._column, cells, block)

    def _column(self, cells: pl.DataFrame, block: Block, at: int) -> NDArray[Any]:
        places = self._index if at == INDEX else [at]
        parts = [self._plain(cells.to_series(place), block) for place in places]
        if places[0] == 0 and (label := parts[0][-1]).lower() in _SUMMARIES:
            raise FormatError(f"expected a pose in every row, found {label!r}: delete that row")
        if len(parts) > 1:
            return image_paths([part.to_list() for part in parts])
        is_name = role_of(self._titles[at]) in ("image", "track", "video")
        values = None if is_name else _index_values(parts[0])
        return np.array(parts[0].to_list(), np.str_) if values is None else values

    def write(self, refined: RefinedRows, target: Path) -> None:
        ids, done = self._corrected_ids(refined), 0
        with target.open("wb") as file:
            file.write(self._header.text)
            for block in self._blocks():
                cells = self._parse(block, {})
                old = self._numbers(cells.select(self._used), block)
                new = self.columns.patched(old, refined)
                changed = differs(old, new)
                text = block.text
                if ids is not None:
                    cells, done = cells.with_columns(ids.slice(done, len(cells))), done + len(cells)
                if changed.any() or (ids is not None and text):
                    text = self._joined(self._replaced(cells, new, changed))
                file.write(self._restored(text, block))

    def _corrected_ids(self, refined: RefinedRows) -> pl.Series | None:
        """Return the text of the column of tracks, if any of them changed."""
        if self.id_column is None or (moves := refined.moves()) is None:
            return None
        blocks = (self._parse(block, {}).to_series(self.id_column) for block in self._blocks())
        return pl.concat(blocks).gather(moves[1])

    @property
    def _writes_commas(self) -> bool:
        """Whether decimals take a comma. Semicolons imply it until a number shows otherwise."""
        return self._decimal == "," if self._decimal else self._header.separator == ";"

    def _blocks(self) -> Iterator[Block]:
        line = self._header.text.count(self._end) + 1
        rest, empty = b"", True
        with self._path.open("rb") as file:
            file.seek(len(self._header.text))
            while text := rest + (more := file.read(BLOCK_BYTES)):
                quoted, limit = b'"' in text, len(text)
                if quoted:
                    text = self._hide_quoted(text)
                    # A quote left open near the end may hold a line break; further back, it is
                    # a stray one.
                    if text.count(b'"') % 2 and b'"' in text[-_LONGEST_QUOTE:]:
                        limit = text.rindex(b'"')
                cut = text.rfind(self._end, 0, limit) + 1 if more else len(text)
                text, rest = text[:cut], text[cut:]
                if len(rest) > MAX_LINE_BYTES:
                    raise FormatError(f"expected lines of at most {MAX_LINE_BYTES >> 20} MiB")
                if text:
                    block, lines = self._checked(text, line, quoted, final=not file.peek(1))
                    line += lines
                    empty &= not block.text
                    yield block
        if empty:
            raise FormatError("expected rows of poses under the header, found none")

    def _hide_quoted(self, text: bytes) -> bytes:
        hide = bytes.maketrans(self._separator + b"\r\n", _HIDDEN)
        parts = text.split(b'"')
        parts[1:-1:2] = [part.translate(hide) for part in parts[1:-1:2]]
        return b'"'.join(parts)

    def _checked(self, text: bytes, line: int, quoted: bool, final: bool) -> tuple[Block, int]:
        """Return the block with blank lines set aside, and how many lines it has."""
        width, open_ended = self._header.width, not text.endswith(self._end)
        if open_ended:
            # Scores come last, so a point without one is a row cut off at its last separator.
            if re.search(rb'\d"?%b\Z' % re.escape(self._separator), text[-3:]) and (
                self.columns.used[-1] == width - 1
            ):
                raise FormatError("expected a number in the last cell: the file is cut off")
            text += self._header.newline
        codes = np.frombuffer(text, np.uint8)
        ends = np.flatnonzero(codes == ord(self._end))
        separators = np.count_nonzero(codes == ord(self._separator))
        shortest = np.diff(ends, prepend=-1).min()
        # The parser refuses long rows, so the right total shows that none is short. Only a row
        # with no room for a value can be blank.
        regular = separators == len(ends) * (width - 1) and not quoted
        if regular and shortest >= width + len(self._header.newline):
            return Block(text, line, open_ended, quoted, {}, {}), len(ends)

        rows, blanks, padded = [], {}, {}
        for place, row in enumerate(text.split(self._end)[:-1]):
            found = row.count(self._separator) + 1
            # With no index, a row of empty cells is a frame with no animal.
            is_frame = found == width and not self._indexed
            if not row.strip(self._separator + b'" \t\r\x1a') and not is_frame:
                blanks[place] = row
                continue
            if found != width:
                last = final and place == len(ends) - 1
                self._check_ragged(found, line + place, last, open_ended)
                padded[place] = self._separator * (width - found)
                cells = row.rstrip(b"\r")
                row = cells + padded[place] + row[len(cells) :]
            rows.append(row + self._end)
        return Block(b"".join(rows), line, open_ended, quoted, blanks, padded), len(ends)

    def _check_ragged(self, found: int, line: int, last: bool, open_ended: bool) -> None:
        """Allow a short row only where it leaves out whole points, as spreadsheets do."""
        width, columns = self._header.width, self.columns
        kept = int(np.searchsorted(columns.used, found))
        cut_off = last and found < width and (open_ended or not self._ragged)
        if cut_off or found > width or kept % columns.depth or found < len(self._index):
            advice = "the file is cut off, or that is no row" if cut_off else "mend or delete it"
            raise FormatError(f"line {line}: expected {width} cells, found {found}: {advice}")
        self._ragged = True

    def _parse(self, block: Block, types: dict[str, type[pl.DataType]]) -> pl.DataFrame:
        schema = dict.fromkeys(self._keys, pl.String) | types
        if not block.text:
            return pl.DataFrame(schema=schema)
        try:
            return pl.read_csv(
                block.text,
                has_header=False,
                schema=schema,
                separator=self._header.separator,
                eol_char=self._end.decode(),
                quote_char=None,
            )
        except pl.exceptions.PolarsError as error:
            if "utf" in str(error).lower():
                raise FormatError(_NOT_UTF8) from error
            raise FormatError(
                f"expected {len(schema)} cells in every row, found more in a row after line "
                f"{block.line - 1}: mend or delete it"
            ) from error

    def _plain(self, cells: pl.Series, block: Block) -> pl.Series:
        """Return the text that ``cells`` stand for."""
        cells = cells.fill_null("").str.strip_chars()
        if block.quoted:
            cells = cells.str.replace(r'^"(.*)"$', "$1").str.replace_all('""', '"', literal=True)
            shown = [self._header.separator, "\r", "\n"]
            cells = cells.str.replace_many(list(_HIDDEN.decode()), shown).str.strip_chars()
        return cells

    def _numbers(self, cells: pl.DataFrame, block: Block) -> FloatArray:
        numbers = cells.cast(pl.Float64, strict=False)
        if not self._writes_commas and numbers.null_count().equals(cells.null_count()):
            return numbers.to_numpy(order="c")
        text = pl.concat(cells.get_columns()).fill_null("").str.strip_chars(_PADDING)
        text = text.str.replace_all(chr(_HIDDEN[0]), self._header.separator, literal=True)
        self._decimal = self._decimal or _decimal_mark(text, self._header.separator)
        values = _parse_numbers(text, self._decimal or ".")
        wrong = values.is_null() & ~text.str.to_lowercase().is_in(_MISSING)
        if wrong.any():
            places = wrong.arg_true().to_numpy()
            first = int(places[np.argmin(places % cells.height)])
            raise FormatError(
                f"line {block.line_of(first % cells.height)}: expected a number such as "
                f"12{self._decimal or '.'}5, found {text[first][:40]!r}: mend the cell, or export "
                "the file again with one decimal mark and no thousands separators"
            )
        return np.ascontiguousarray(values.to_numpy().reshape(cells.width, cells.height).T)

    def _replaced(self, cells: pl.DataFrame, new: FloatArray, changed: BoolArray) -> pl.DataFrame:
        """Return ``cells`` with the text of the ``changed`` values."""
        # The columns go end to end, since each call has a cost that a short file would feel.
        mask = changed.T.ravel()
        text = pl.Series(np.where(mask, new.T.ravel(), np.nan), nan_to_null=True).cast(pl.String)
        if self._writes_commas:
            text = text.str.replace(".", ",", literal=True)
            if self._header.separator == ",":
                text = '"' + text + '"'
        text = text.zip_with(pl.Series(mask), pl.concat(map(cells.get_column, self._used)))
        rows = len(cells)
        fresh = {key: text.slice(at * rows, rows) for at, key in enumerate(self._used)}
        return pl.DataFrame(cells.to_dict() | fresh)

    def _joined(self, cells: pl.DataFrame) -> bytes:
        text = io.BytesIO()
        cells.write_csv(
            text,
            include_header=False,
            separator=self._header.separator,
            line_terminator=self._header.newline[-2:].decode(),
            quote_style="never",
        )
        return text.getvalue()

    def _restored(self, text: bytes, block: Block) -> bytes:
        """Undo what ``_blocks`` did to make the text regular."""
        if block.blanks or block.padded:
            rows = iter(text.split(self._end))
            count = text.count(self._end) + len(block.blanks)
            lines = [block.blanks[at] if at in block.blanks else next(rows) for at in range(count)]
            for at, padding in block.padded.items():
                cells = lines[at].rstrip(b"\r")
                lines[at] = cells.removesuffix(padding) + lines[at][len(cells) :]
            text = self._end.join(lines) + self._end
        if block.open_ended:
            text = text.removesuffix(self._header.newline)
        if block.quoted:
            text = text.translate(bytes.maketrans(_HIDDEN, self._separator + b"\r\n"))
        return text


def _decimal_mark(text: pl.Series, separator: str) -> str | None:
    """Return the decimal mark that most cells use, or None if they do not show it."""
    commas = text.filter(text.str.contains(r",\d+([eE][-+]?\d+)?$"))
    points = text.str.contains(r"\.\d+([eE][-+]?\d+)?$").sum()
    if len(commas) <= points:
        return "." if points else None
    grouped = commas.str.contains(r"^-?[1-9]\d{0,2},\d{3}$").all()
    return "." if grouped and separator == "," else ","


def _parse_numbers(text: pl.Series, decimal: str) -> pl.Series:
    """Parse ``text``; null where a cell is not a number, or could be either of two."""
    group = "," if decimal == "." else "."
    # Grouping is plain only before a decimal mark: 1.234 alone may be about one or a thousand.
    grouped = text.str.contains(rf"^-?\d{{1,3}}([{group} \xa0\u202f']\d{{3}})+[{decimal}]\d+$")
    text = text.str.replace_all(rf"[{group} \xa0\u202f']", "").zip_with(grouped, text)
    text = text.str.replace_many([group, decimal, "\u2212"], ["?", ".", "-"])
    return text.cast(pl.Float64, strict=False)


def _index_values(cells: pl.Series) -> NDArray[Any] | None:
    """Parse a column of numbers, or of clock times, that may have blanks; None for other text."""
    if not (numbers := cells.cast(pl.Int64, strict=False)).has_nulls():
        return numbers.to_numpy()
    numbers = cells.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    if not are_integers(numbers.to_numpy()).all() or cells.str.contains(r"\d\D000$").any():
        # Beside whole numbers, 1,234 and 1.234 can only be thousands.
        plain = cells.str.contains(r"^\d{1,3}$")
        grouped = cells.str.contains(r"^[1-9]\d{0,2}(\D\d{3})+$")
        if plain.any() and (plain | grouped).all():
            numbers = cells.str.replace_all(r"\D", "").cast(pl.Float64)
    blank = cells.str.to_lowercase().is_in(_MISSING)
    if (numbers.is_not_null() | blank).all():
        return numbers.to_numpy()
    parts = cells.str.extract_groups(_CLOCK).struct.unnest().get_columns()
    hours, minutes, seconds = (_parse_numbers(part.str.replace(",", "."), ".") for part in parts)
    total = (hours.fill_null(0) * 60 + minutes) * 60 + seconds
    if not (total.is_not_null() | blank).all():
        return None
    return np.asarray(np.rint(total.to_numpy() * 1e6).astype("timedelta64[us]"))
