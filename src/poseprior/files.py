"""Writing a file whole or not at all."""

import os
import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from poseprior.errors import cannot

_WAITING = 8  # threads; a disk confirms many files at once as fast as one


@contextmanager
def written_whole(target: Path) -> Iterator[Path]:
    """Yield a hidden path beside ``target`` that replaces it once the block has succeeded."""
    with each_written_whole([target]) as [draft]:
        yield draft


@contextmanager
def each_written_whole(targets: Sequence[Path]) -> Iterator[list[Path]]:
    """Do the same for files in one folder. None is replaced until all are on the disk."""
    folder, tag = targets[0].parent, uuid.uuid4().hex[:12]
    drafts = [folder / f".poseprior-{tag}{at}{each.suffix}" for at, each in enumerate(targets)]
    done = 0
    try:
        folder.mkdir(parents=True, exist_ok=True)
        try:
            yield drafts
            own, *others = (drafts[at::_WAITING] for at in range(min(_WAITING, len(drafts))))
            with ThreadPoolExecutor(_WAITING) as pool:
                flushed = pool.map(_flush, others)
                _flush(own)
                list(flushed)
            for draft, target in zip(drafts, targets, strict=True):
                draft.replace(target)
                done += 1
        finally:
            for draft in drafts[done:]:
                draft.unlink(missing_ok=True)
    except OSError as error:
        raise cannot("write", folder if targets[1:] else targets[0], error) from error


def _flush(paths: Sequence[Path]) -> None:
    for path in paths:
        with path.open("rb+", buffering=0) as written:
            os.fsync(written.fileno())
