"""The side file: an account of every change, kept beside each refined file.

It is an uncompressed ``.npz`` of plain arrays with one JSON record, so ``numpy.load`` opens it.
Both writing and reading go piece by piece, in bounded memory.
"""

import json
import shutil
import sys
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import asdict, replace
from math import prod
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from poseprior import __version__, io
from poseprior.arrays import FloatArray
from poseprior.errors import PosepriorError
from poseprior.files import written_whole
from poseprior.io.output import RECORD, Manifest, content_digest, read_record, side_path
from poseprior.poses import Crossing, Poses, Reason, Refinement, SelfCheck
from poseprior.rowwise import joined
from poseprior.wording import option

VERSION = 2
"""Version 1 knew nothing of identities, and reads as it is."""

PIECE_ROWS = 16_384
BYTES_IN_MEMORY = 1 << 25
"""Each array waits in memory up to this size, and on disk beyond it."""

DIAGNOSTICS = (
    "covariance",
    "confidence",
    "reasons",
    "depth",
    "plausibility",
    "repaired",
    "skipped",
)
"""The arrays of a ``Refinement`` that are stored as they are."""


class Writer(ExitStack):
    """Gathers the pieces of one refinement and writes them to ``side``. Leaving it frees them."""

    def __init__(self, side: Path) -> None:
        super().__init__()
        self._side = side
        self._spools: dict[str, IO[bytes]] = {}
        self._layouts: dict[str, tuple[str, tuple[int, ...]]] = {}  # type, and shape of a row
        self._rows = 0
        self._record: dict[str, Any] = {}

    def add(self, piece: Refinement) -> None:
        """Append the rows of ``piece``."""
        for name, values in _arrays(piece).items():
            if name not in self._spools:
                folder = str(self._side.parent)  # The system's may be small, or in memory.
                spool = SpooledTemporaryFile(BYTES_IN_MEMORY, dir=folder)  # noqa: SIM115
                self._spools[name] = self.enter_context(spool)
                self._layouts[name] = values.dtype.str, values.shape[1:]
            self._spools[name].write(np.ascontiguousarray(values).reshape(-1).data)
        self._rows += len(piece.poses)
        self._record = {
            "keypoints": piece.original.names,
            "track_names": piece.original.track_names,
            "crossings": piece.crossings,
            "settings": dict(piece.settings),
            "checks": [asdict(check) for check in piece.checks],
            "notes": list(dict.fromkeys([*self._record.get("notes", ()), *piece.notes])),
        }

    def finish(self, manifest: Manifest, about: Mapping[str, Any]) -> None:
        """Write the file. ``about`` holds further JSON values for its record."""
        record = {
            "version": VERSION,
            "poseprior": __version__,
            "reasons": [reason.name.lower() for reason in Reason],
            **self._record,
            "crossings": list(map(asdict, self._record["crossings"])),
            **about,
            "receipt": asdict(manifest),
        }
        with written_whole(self._side) as draft, zipfile.ZipFile(draft, "w") as archive:
            archive.writestr(zipfile.ZipInfo(RECORD), json.dumps(record, default=str))
            for name, (dtype, shape) in self._layouts.items():
                header = {"descr": dtype, "fortran_order": False, "shape": (self._rows, *shape)}
                member = archive.open(f"{name}.npy", "w", force_zip64=True)
                with member, self._spools[name] as spool:
                    npy.write_array_header_1_0(member, header)
                    spool.seek(0)
                    shutil.copyfileobj(spool, member, 1 << 20)


def _arrays(piece: Refinement) -> dict[str, NDArray[Any]]:
    original = piece.original
    arrays = {
        "shift": _or_origin(piece.xy) - original.xy,
        **{name: getattr(piece, name) for name in DIAGNOSTICS},
        "scores_before": original.scores,
        "frames": original.frames,
        "tracks": original.tracks,
        "switched": piece.switched,
        "supported": piece.supported,
        "origins": piece.poses.origins,
    }
    return {
        name: values.astype(np.float32, copy=False) if values.dtype.kind == "f" else values
        for name, values in arrays.items()
        if values is not None
    }


def _or_origin(xy: FloatArray) -> FloatArray:
    """Put missing points at (0, 0), so that a shift leads back to a pose that left its slot."""
    return np.where(np.isnan(xy), 0, xy)


def record(output: Path) -> dict[str, Any] | None:
    """Return the record beside ``output``; None if there is none that this version can read."""
    found = read_record(side_path(output))
    return found if found and found.get("version") in (1, VERSION) else None


def read(output: Path) -> Refinement:
    """Return the refinement behind a refined file. The original input is not needed."""
    return joined(list(pieces(output, sys.maxsize)))


def pieces(output: Path, rows: int = PIECE_ROWS) -> Iterator[Refinement]:
    """Yield what ``read`` returns as consecutive pieces."""
    side, about = side_path(output), record(output)
    if about is None:
        raise PosepriorError(
            f"{output}: expected a side file that this release can read at {side}: "
            "refine the input again"
        )
    if content_digest(output) != about["receipt"]["digest"]:
        raise PosepriorError(f"{output}: has changed since {side.name} was written: refine again")
    try:
        with zipfile.ZipFile(side) as archive:
            names = [name for name in archive.namelist() if name.endswith(".npy")]
            members = {name.removesuffix(".npy"): archive.open(name) for name in names}
            readers = {name: _reader(member) for name, member in members.items()}
            for poses in io.pieces(output, rows):
                arrays = {name: take(len(poses)) for name, take in readers.items()}
                yield _refinement(poses, arrays, about)
            if members["shift"].read(1):
                raise ValueError("it has more poses than its file")
    except (KeyError, TypeError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise PosepriorError(
            f"{side}: is damaged ({error}): refine again, with {option('afresh')}"
        ) from error


def _reader(member: IO[bytes]) -> Callable[[int], NDArray[Any]]:
    """Return a function that gives the next so many rows of an array."""
    npy.read_magic(member)
    shape, _, dtype = npy.read_array_header_1_0(member)

    def take(rows: int) -> NDArray[Any]:
        data = bytearray(member.read(rows * prod(shape[1:]) * dtype.itemsize))
        return np.frombuffer(data, dtype).reshape(rows, *shape[1:])

    return take


def _refinement(poses: Poses, arrays: dict[str, NDArray[Any]], about: dict[str, Any]) -> Refinement:
    scores = poses.scores
    if scores is not None and "scores_before" in arrays:
        scores = np.where(arrays["repaired"], arrays["scores_before"], scores)
    original = replace(poses, xy=_or_origin(poses.xy) - arrays["shift"], scores=scores)
    if "switched" in arrays:
        # A file's ids are numbered as they first appear, so the two files' numbers may differ.
        names = tuple(dict.fromkeys([*poses.track_names, *about["track_names"]]))
        tracks = arrays["tracks"]
        if not poses.slots:
            tracks = np.array([*map(names.index, about["track_names"]), -1])[tracks]
        original = replace(original, tracks=tracks, track_names=names)
    return Refinement(
        original=original,
        poses=replace(poses, origins=arrays.get("origins")),
        **{name: arrays[name] for name in DIAGNOSTICS},
        checks=tuple(SelfCheck(**check) for check in about["checks"]),
        notes=tuple(about["notes"]),
        settings=about["settings"],
        switched=arrays.get("switched"),
        supported=arrays.get("supported"),
        crossings=tuple(
            Crossing(each["first"], each["last"], tuple(each["tracks"]))
            for each in about.get("crossings", ())
        ),
    )
