"""What may be written where: never over an input, and only by force over another's file.

poseprior knows its own files by a manifest of their digests. A refined file's is in its side
file, and any other file gets a hidden one.
"""

import hashlib
import json
import os
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from poseprior.errors import PosepriorError, cannot
from poseprior.files import written_whole
from poseprior.wording import option

Identity = tuple[int, int] | str

SIDE_SUFFIX = ".poseprior.npz"
RECORD = "record.json"
LARGEST_RECORD = 1 << 28
DIGITS = 32


@dataclass(frozen=True)
class Manifest:
    """What poseprior wrote at one path.

    Attributes:
        digest: The file or folder of labels that it wrote.
        known: Each file that it may replace there. This includes its earlier output, which is
            still in place if the run died between writing the manifest and the file.
    """

    digest: str
    known: list[str]


def member_files(path: Path) -> list[Path]:
    """Return the files that make up one input or output: itself, or a folder's label files."""
    if path.is_dir():
        with suppress(PermissionError), os.scandir(path) as entries:
            names = [e.name for e in entries if e.name.lower().endswith(".txt") and e.is_file()]
            return [path / name for name in sorted(names) if not name.startswith(".")]
        return []
    return [path] if path.exists() else []


def file_digest(path: Path) -> str:
    """Return the first half of a file's SHA-256."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:DIGITS]
    except OSError as error:
        raise cannot("read", path, error) from error


def file_digests(path: Path) -> dict[str, str]:
    """Return the digest of each file of one input or output, by name."""
    return {file.name: file_digest(file) for file in member_files(path)}


def content_digest(path: Path) -> str:
    """Return what stands for the contents of a file or a folder of labels."""
    return folder_digest(file_digests(path)) if path.is_dir() else file_digest(path)


def folder_digest(files: Mapping[str, str]) -> str:
    """Return the digest of a folder from its files' names and digests."""
    return json_digest(sorted(files.items()))


def json_digest(value: Any) -> str:
    """Return what stands for a JSON value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:DIGITS]


def side_path(output: Path) -> Path:
    """Return where the side file of a refined file, or folder of labels, lies."""
    return output / f"labels{SIDE_SUFFIX}" if output.is_dir() else Path(f"{output}{SIDE_SUFFIX}")


def read_record(side: Path) -> dict[str, Any] | None:
    """Return the JSON record in a side file, or None if that is no side file."""
    try:
        with zipfile.ZipFile(side) as archive, archive.open(RECORD) as member:
            record = json.loads(member.read(LARGEST_RECORD))
    except (OSError, EOFError, KeyError, ValueError, RuntimeError, zipfile.BadZipFile):
        return None
    return record if _parse(record) else None


def current_record(output: Path) -> dict[str, Any] | None:
    """Return the record in the side file of ``output``, if that describes it as it is now."""
    record = read_record(side_path(output))
    current = record and output.exists() and record["receipt"]["digest"] == content_digest(output)
    return record if current else None


def own_digests(target: Path) -> set[str]:
    """Return the digests of poseprior's own files at ``target``."""
    records = [read_record(side_path(target))]
    with suppress(OSError, ValueError):  # A manifest that is damaged vouches for nothing.
        records.append(json.loads(_hidden_path(target).read_bytes()))
    return {file for record in records if (manifest := _parse(record)) for file in manifest.known}


def record_as_own(target: Path) -> None:
    """Record that poseprior wrote what is now at ``target``."""
    files = file_digests(target)
    whole = folder_digest(files) if target.is_dir() else files[target.name]
    with written_whole(_hidden_path(target)) as draft:
        draft.write_text(json.dumps({"receipt": asdict(Manifest(whole, list(files.values())))}))


def _parse(record: Any) -> Manifest | None:
    try:
        manifest = Manifest(**record["receipt"])
        return Manifest(str(manifest.digest), [str(file) for file in manifest.known])
    except (KeyError, TypeError):
        return None


def _hidden_path(target: Path) -> Path:
    if target.is_dir():
        return target / ".poseprior"
    return target.with_name(f".{target.name}.poseprior")


def file_identity(path: Path) -> Identity | None:
    """Return what a file shares with its links and other spellings; None if it is not there."""
    try:
        status = path.stat()
    except OSError:
        return None
    # Some network drives give every file the number 0.
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.normcase(path.resolve())


def refuse_inputs(target: Path, inputs: Iterable[Path | None]) -> None:
    """Refuse a target that is one of the inputs, under any name."""
    there = file_identity(target)
    if there and any(path and file_identity(path) == there for path in inputs):
        raise PosepriorError(f"{target}: this is an input, and is never replaced: write elsewhere")


def check_target(
    target: Path, inputs: Iterable[Path | None] = (), *, force: bool = False, folder: bool = False
) -> None:
    """Refuse a target that is an input, cannot be written, or holds someone else's work.

    ``folder`` says that the target is a folder of label files rather than one file.
    """
    refuse_inputs(target, inputs)
    there = file_identity(target)
    if there and not (target.is_dir() if folder else target.is_file()):
        found = "folder" if target.is_dir() else "file" if target.is_file() else "device or pipe"
        expected = "folder" if folder else "file"
        raise PosepriorError(f"{target}: expected a {expected} to write, found a {found}")
    home = target if there and folder else next(filter(file_identity, target.absolute().parents))
    if not home.is_dir():
        raise PosepriorError(f"{target}: cannot write: {home} is not a folder")
    if not os.access(home, os.W_OK | os.X_OK):
        raise PosepriorError(f"{target}: cannot write in {home}: choose another place")
    if there and not force:
        known = own_digests(target)
        for file in member_files(target):
            if not known or file_digest(file) not in known:
                why = "it is not as poseprior left it" if known else "poseprior did not write it"
                raise PosepriorError(f"{file}: exists, and {why}: {option('force')} replaces it")


@contextmanager
def claimed(
    target: Path | None,
    inputs: Iterable[Path | None] = (),
    *,
    force: bool = False,
    folder: bool = False,
) -> Iterator[None]:
    """Check ``target``, let the block write it, and remember that poseprior did.

    Put the long work inside the block, so that a refusal comes first. None claims nothing.
    """
    if target is None:
        yield
        return
    check_target(target, inputs, force=force, folder=folder)
    before = file_identity(target), file_state(target)
    try:
        yield
    finally:
        # Also after a failure: the block may have saved something to resume from.
        if file_state(target) and (file_identity(target), file_state(target)) != before:
            record_as_own(target)


def file_state(path: Path) -> list[tuple[int, int]]:
    """Return the size and time of a file, or of each one in a folder of labels."""
    found = (file.stat() for file in member_files(path))
    return [(status.st_size, status.st_mtime_ns) for status in found]
