"""Cutting and joining dataclasses whose arrays share their first axis."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self, TypeVar

import numpy as np

from poseprior.arrays import BoolArray, IntArray

Rows = slice | IntArray | BoolArray


class RowWise:
    """A dataclass whose arrays, and nested ``RowWise`` values, all have the same rows."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    def take(self, rows: Rows) -> Self:
        """Return the chosen rows."""
        chosen = {
            name: value.take(rows) if isinstance(value, RowWise) else value[rows]
            for name, value in _by_row(self).items()
        }
        return replace(self, **chosen)


Part = TypeVar("Part", bound=RowWise)


def joined(parts: Sequence[Part]) -> Part:
    """Return the rows of ``parts`` end to end. The fields that have no rows are the last part's."""
    if len(parts) == 1:
        return parts[0]
    whole: dict[str, Any] = {}
    for name, last in _by_row(parts[-1]).items():
        values = [getattr(part, name) for part in parts]
        whole[name] = joined(values) if isinstance(last, RowWise) else np.concatenate(values)
    return replace(parts[-1], **whole)


def _by_row(part: RowWise) -> dict[str, Any]:
    values = ((name, getattr(part, name)) for name in part.__dataclass_fields__)
    return {name: value for name, value in values if isinstance(value, (np.ndarray, RowWise))}
