"""JSON whose arrays of numbers are parsed in bulk, and patched without disturbing the rest."""

import json
import re
from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import chain
from pathlib import Path
from typing import Any, cast

import numpy as np
import orjson
from numpy.typing import NDArray

from poseprior.arrays import BoolArray, FloatArray
from poseprior.io.document import FormatError, differs

MAX_BYTES = 1 << 32

KEY = re.compile(rb'"(?:keypoints|keypoint_scores|bodyparts)"\s*:\s*(?=\[)')
"""What precedes an array of points in any of the formats."""

_AFTER = re.compile(rb'\s*(}|,\s*"[^"]*"\s*:)')  # the object's end, or its next key
_LAYOUT = b"[] \t\r\n"
_NUMERALS = bytes(set(range(256)) - set(_LAYOUT + b","))
_BATCH = 2000  # arrays at a time, which bounds the number of Python objects


class JsonText:
    """A JSON file.

    Attributes:
        root: The parsed document, in which each array of numbers under ``KEY`` is replaced by a
            reference. ``numbers`` and ``write`` take lists of these references.
    """

    def __init__(self, path: Path) -> None:
        if path.stat().st_size > MAX_BYTES:
            raise FormatError(f"expected at most {MAX_BYTES >> 30} GiB of JSON: split the file")
        text = path.read_bytes()
        if not text.strip():
            raise FormatError("expected JSON, found an empty file")
        self._between, self._arrays = _split(text)
        marks = [b'"\\u0000%d"' % number for number in range(len(self._arrays))]
        self._places = {f"\0{number}": number for number in range(len(marks))}
        try:
            self.root: Any = json.loads(_interleaved(self._between, marks).decode("utf-8-sig"))
        except (ValueError, RecursionError):
            raise _invalid(text) from None

    def is_array(self, value: object) -> bool:
        """Say whether ``value``, from ``root``, refers to an array of numbers."""
        return isinstance(value, str) and value in self._places

    def references(self, entries: Sequence[Any], key: str) -> list[str]:
        """Return the array of numbers that each of ``entries``, from ``root``, has for ``key``."""
        found = [entry.get(key) if isinstance(entry, dict) else None for entry in entries]
        for number, value in enumerate(found, start=1):
            if not self.is_array(value):
                raise FormatError(
                    f"entry {number}: expected a list of numbers as {key!r}, "
                    f"found {json.dumps(value)[:40]}"
                )
        return cast(list[str], found)

    def is_empty(self, reference: str) -> bool:
        """Say whether the array has no numbers."""
        return not self._arrays[self._places[reference]].strip(_LAYOUT)

    def size(self, reference: str) -> int:
        """Return how many numbers the array has."""
        commas = self._arrays[self._places[reference]].count(b",")
        return 0 if self.is_empty(reference) else commas + 1

    def numbers(self, references: Sequence[str], what: str) -> FloatArray:
        """Return the arrays, which must have one shape, stacked. null is NaN."""
        arrays = [self._arrays[self._places[reference]] for reference in references]
        try:
            batches = range(0, len(arrays), _BATCH)
            return np.concatenate([_parse(arrays[at : at + _BATCH]) for at in batches])
        except orjson.JSONDecodeError:
            raise _invalid(_interleaved(self._between, self._arrays)) from None
        except (ValueError, TypeError):
            sizes = sorted({array.count(b",") + 1 for array in arrays})
            found = (
                f"{sizes[0]} in some and {sizes[-1]} in others" if sizes[1:] else "other nesting"
            )
            raise FormatError(
                f"expected equally many numbers in all {what}, found {found}: "
                "put animals with different keypoints in different files"
            ) from None

    def patch(self, references: Sequence[str], old: FloatArray, new: FloatArray) -> None:
        """Change the arrays from which ``numbers`` gave ``old`` so that they hold ``new``."""
        old = np.ascontiguousarray(old)
        new = np.ascontiguousarray(new).reshape(old.shape)
        changed = differs(old, new).reshape(len(old), -1)
        places = [self._places[reference] for reference in references]
        irregular = []
        for row in np.flatnonzero(changed.any(axis=1)).tolist():
            array = self._arrays[places[row]]
            comma = b", " if b" " in array else b","
            # An array that is spelt just as we would spell it can be written afresh, and faster.
            if b"\n" not in array and array == _spelt(old[row]).replace(b",", comma):
                self._arrays[places[row]] = _spelt(new[row]).replace(b",", comma)
            else:
                irregular.append(row)
        for at in range(0, len(irregular), _BATCH):
            rows = irregular[at : at + _BATCH]
            self._replace_words([places[row] for row in rows], new[rows], changed[rows])

    def _replace_words(self, places: list[int], new: FloatArray, changed: BoolArray) -> None:
        """Respell only the ``changed`` numbers, and keep each array's layout."""
        arrays = [self._arrays[place] for place in places]
        words = _words(b",".join(arrays)).reshape(changed.shape)
        words[changed] = _words(_spelt(new.reshape(changed.shape)[changed]))
        for place, array, row in zip(places, arrays, words.tolist(), strict=True):
            self._arrays[place] = _template(array.translate(None, _NUMERALS)) % tuple(row)

    def count(self, key: str) -> int:
        """Return how often ``key`` has a number, a string or null."""
        return sum(len(_scalar(key).findall(text)) for text in self._between)

    def reorder(self, key: str, order: Sequence[int]) -> None:
        """Give each of those, in the order of the file, the value of the one in ``order``."""
        found = [match[1] for text in self._between for match in _scalar(key).findall(text)]
        values = (found[place] for place in order)
        self._between = [_scalar(key).sub(lambda m: m[1] + next(values), t) for t in self._between]

    def write(self, target: Path) -> None:
        """Write the file with its patches."""
        target.write_bytes(_interleaved(self._between, self._arrays))


@cache
def _scalar(key: str) -> re.Pattern[bytes]:
    return re.compile(rb'("%b"\s*:\s*)("(?:[^"\\]|\\.)*"|[-+.\w]+)' % key.encode())


def integer(value: Any) -> int | None:
    """Return a document's whole number, however it is spelt; None for anything else."""
    known = isinstance(value, int | float) and abs(value) < 2**63 and value == int(value)
    return int(value) if known else None


def boxes(lists: Sequence[Any]) -> FloatArray | None:
    """Return (rows, 4) from a document's boxes, NaN where one is absent; None if all are."""
    unknown = [np.nan] * 4
    rows = [box[:4] if isinstance(box, list) and len(box) >= 4 else unknown for box in lists]
    try:
        values = np.array(rows, np.float64).reshape(len(rows), 4)
    except (ValueError, TypeError, OverflowError):
        return None
    return values if np.isfinite(values).any() else None


def _split(text: bytes) -> tuple[list[bytes], list[bytes]]:
    """Return the text around the arrays of numbers under ``KEY``, and those arrays."""
    between, arrays, done = [], [], 0
    start = 0
    while key := KEY.search(text, start):
        start = key.end()
        # An array of numbers ends at the last bracket before any quote or brace.
        quote = text.find(b'"', start)
        limit = len(text) if quote < 0 else quote
        brace = text.find(b"}", start, limit)
        end = text.rfind(b"]", start, limit if brace < 0 else brace) + 1
        if end and _AFTER.match(text, end):
            between.append(text[done:start])
            arrays.append(text[start:end])
            start = done = end
    return [*between, text[done:]], arrays


def _interleaved(between: list[bytes], arrays: list[bytes]) -> bytes:
    return b"".join(chain.from_iterable(zip(between, [*arrays, b""], strict=True)))


def _parse(arrays: list[bytes]) -> FloatArray:
    text = b"[%b]" % b",".join(arrays)
    # Python's json writes these, though they are not JSON.
    for word in (b"NaN", b"-Infinity", b"Infinity"):
        if word[-1:] in text:
            text = text.replace(word, b"null")
    return np.array(orjson.loads(text), np.float64)


def _spelt(values: FloatArray) -> bytes:
    text = orjson.dumps(values, option=orjson.OPT_SERIALIZE_NUMPY)
    return text.replace(b"null", b"NaN") if b"n" in text else text


def _words(text: bytes) -> NDArray[np.object_]:
    """Return the text of each number in some arrays."""
    words = text.translate(None, _LAYOUT).split(b",")
    return np.fromiter(words, object, len(words))


@lru_cache(maxsize=64)
def _template(layout: bytes) -> bytes:
    """Turn an array's brackets, commas and spaces into a format with a place for each number."""
    # Before a closing bracket, the last line break or second space comes after the number.
    return re.sub(
        rb"(?<=[\[,])(?:(\s*?)(\r?\n[ \t]*|(?<= ) )(?=\])|(\s*)(?=[,\]]))", rb"\1\3%b\2", layout
    )


def _invalid(text: bytes) -> FormatError:
    """Return what is wrong with ``text``, at its place in the file."""
    try:
        json.loads(text.decode("utf-8-sig"))
    except UnicodeDecodeError:
        return FormatError("expected UTF-8 text, found another encoding: save it as UTF-8")
    except RecursionError:
        return FormatError("expected JSON nested a few levels deep, found hundreds")
    except json.JSONDecodeError as error:
        rest = error.doc[error.pos :]
        cut_off = error.msg.startswith("Unterminated") or not re.search(r"[\]}]", rest)
        advice = "the file is cut off; copy it again" if cut_off else "mend it there"
        return FormatError(
            f"expected JSON, found a fault at line {error.lineno}, column {error.colno} "
            f"({error.msg}): {advice}"
        )
    except ValueError:
        pass
    return FormatError("expected coordinates, found a number too large to be one")
