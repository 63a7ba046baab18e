"""Whether a target may be written: never an input, and only by force over another's file."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from poseprior.errors import PosepriorError
from poseprior.io import receipts

Identity = tuple[int, int] | str


def identity(path: Path) -> Identity | None:
    """Return what a file shares with its links and other spellings; None if it is not there."""
    try:
        status = path.stat()
    except OSError:
        return None
    # Some network drives give every file the number 0.
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.normcase(path.resolve())


def refuse_inputs(target: Path, inputs: Iterable[Path | None]) -> None:
    """Refuse a target that is one of the inputs, under any name."""
    there = identity(target)
    if there and any(path and identity(path) == there for path in inputs):
        raise PosepriorError(f"{target}: this is an input, and is never replaced: write elsewhere")


def check(
    target: Path, inputs: Iterable[Path | None] = (), *, force: bool = False, folder: bool = False
) -> None:
    """Refuse a target that is an input, cannot be written, or holds someone else's work.

    ``folder`` says that the target is a folder of label files rather than one file.
    """
    refuse_inputs(target, inputs)
    there = identity(target)
    if there and not (target.is_dir() if folder else target.is_file()):
        found = "folder" if target.is_dir() else "file" if target.is_file() else "device or pipe"
        expected = "folder" if folder else "file"
        raise PosepriorError(f"{target}: expected a {expected} to write, found a {found}")
    home = target if there and folder else next(filter(identity, target.absolute().parents))
    if not home.is_dir():
        raise PosepriorError(f"{target}: cannot write: {home} is not a folder")
    if not os.access(home, os.W_OK | os.X_OK):
        raise PosepriorError(f"{target}: cannot write in {home}: choose another place")
    if there and not force:
        known = receipts.known(target)
        for file in receipts.members(target):
            if not known or receipts.file_digest(file) not in known:
                why = "it is not as poseprior left it" if known else "poseprior did not write it"
                raise PosepriorError(f"{file}: exists, and {why}: --force replaces it")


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
    check(target, inputs, force=force, folder=folder)
    before = identity(target), state(target)
    try:
        yield
    finally:
        # Also after a failure: the block may have saved something to resume from.
        if state(target) and (identity(target), state(target)) != before:
            receipts.issue(target)


def state(path: Path) -> list[tuple[int, int]]:
    """Return the size and time of a file, or of each one in a folder of labels."""
    found = (file.stat() for file in receipts.members(path))
    return [(status.st_size, status.st_mtime_ns) for status in found]
