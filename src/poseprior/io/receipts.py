"""How poseprior knows the files that it wrote: by digests of their contents, kept beside them.

A refined file's receipt is in its side file. Any other file gets a hidden one.
"""

import hashlib
import json
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from poseprior.errors import cannot
from poseprior.files import written_whole

SIDE_SUFFIX = ".poseprior.npz"
RECORD = "record.json"
LARGEST_RECORD = 1 << 28
DIGITS = 32


@dataclass(frozen=True)
class Receipt:
    """What poseprior wrote at one path.

    Attributes:
        digest: The file or folder of labels that it wrote.
        known: Each file that it may replace there. This includes its earlier output, which is
            still in place if the run died between writing the receipt and the file.
    """

    digest: str
    known: list[str]


def members(path: Path) -> list[Path]:
    """Return the files that make up one input or output: itself, or a folder's label files."""
    if path.is_dir():
        return sorted(file for file in path.glob("[!.]*.[tT][xX][tT]") if file.is_file())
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
    return {file.name: file_digest(file) for file in members(path)}


def digest(path: Path) -> str:
    """Return what stands for the contents of a file or a folder of labels."""
    return folder_digest(file_digests(path)) if path.is_dir() else file_digest(path)


def folder_digest(files: Mapping[str, str]) -> str:
    """Return the digest of a folder from its files' names and digests."""
    return fingerprint(sorted(files.items()))


def fingerprint(value: Any) -> str:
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
    current = record and output.exists() and record["receipt"]["digest"] == digest(output)
    return record if current else None


def known(target: Path) -> set[str]:
    """Return the digests of poseprior's own files at ``target``."""
    records = [read_record(side_path(target))]
    with suppress(OSError, ValueError):  # A receipt that is damaged vouches for nothing.
        records.append(json.loads(_hidden_path(target).read_bytes()))
    return {file for record in records if (receipt := _parse(record)) for file in receipt.known}


def issue(target: Path) -> None:
    """Record that poseprior wrote what is now at ``target``."""
    files = file_digests(target)
    whole = folder_digest(files) if target.is_dir() else files[target.name]
    with written_whole(_hidden_path(target)) as draft:
        draft.write_text(json.dumps({"receipt": asdict(Receipt(whole, list(files.values())))}))


def _parse(record: Any) -> Receipt | None:
    try:
        receipt = Receipt(**record["receipt"])
        return Receipt(str(receipt.digest), [str(file) for file in receipt.known])
    except (KeyError, TypeError):
        return None


def _hidden_path(target: Path) -> Path:
    if target.is_dir():
        return target / ".poseprior"
    return target.with_name(f".{target.name}.poseprior")
