"""Putting a refined file and its side file in place, so that a kill at any moment loses nothing.

Both are first written whole in a hidden folder. The side file moves into place first, and its
manifest vouches for the earlier output as well as the new one. So a rerun after a kill between
the two moves sees poseprior's own, unfinished work, and does it again.
"""

import os
import re
import shutil
import sqlite3
import uuid
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from poseprior import io
from poseprior.batch import plan
from poseprior.errors import PosepriorError, cannot
from poseprior.files import written_whole
from poseprior.io import sidefile
from poseprior.io.output import (
    Manifest,
    check_target,
    claimed,
    content_digest,
    current_record,
    file_digest,
    file_digests,
    file_identity,
    file_state,
    folder_digest,
    json_digest,
    member_files,
    own_digests,
    read_record,
    side_path,
)
from poseprior.poses import Poses, Refinement
from poseprior.refine.outcome import untouched
from poseprior.wording import option

if TYPE_CHECKING:
    from poseprior.prior.prior import Prior


def check(source: Path | None, target: Path, *, force: bool) -> None:
    """Refuse if the output of ``source``, or its side file, may not be written at ``target``."""
    check_target(target, [source], force=force, folder=bool(source and source.is_dir()))
    side = side_path(target)
    if file_identity(side) and read_record(side) is None:
        check_target(side, [source], force=force)
    if force:
        return
    if source and current_record(source):
        raise PosepriorError(
            f"{source}: is already refined, and a second pass would take its repairs for "
            f"detections: give the original, or {option('force')}"
        )
    _refuse_other_origin(source, target)


def approve(job: plan.Job, state: list[tuple[int, int]], *, force: bool) -> None:
    """Refuse likewise, or if the input is no longer in the ``state`` in which it was read."""
    if file_state(job.source) != state:
        raise PosepriorError(f"{job.source}: changed while it was being refined: run again")
    check(job.source, job.target, force=force)


def _refuse_other_origin(source: Path | None, target: Path) -> None:
    """Refuse a target that holds the output of another input than ``source``."""
    record = read_record(side_path(target))
    if record and member_files(target) and not _made_from(source, target, record):
        origin = record.get("input_path") or record.get("input") or "poses in memory"
        raise PosepriorError(
            f"{target}: exists, and was made from another input ({origin}): "
            f"write elsewhere, or {option('force')} replaces it"
        )


def _made_from(source: Path | None, target: Path, record: Mapping[str, Any]) -> bool:
    """Say whether ``record`` is of this input: in the same place, or with the same contents."""
    if source is None:
        return not record.get("input")
    # A side file that gives no path still shows its input by lying in the default place.
    default = ".." if source.is_dir() else f"../{record.get('input')}"
    if _path_from(target, source) == record.get("input_path", default):
        return True
    earlier = str(record.get("run", {}).get("input"))  # an io.input_digest
    return source.exists() and earlier.startswith(content_digest(source))


def _path_from(target: Path, source: Path) -> str:
    """Return the way to ``source`` from the side file, which holds when a project is moved."""
    home = (target if source.is_dir() else target.parent).resolve()
    place = source.resolve() if source.is_dir() else source.parent.resolve() / source.name
    return Path(os.path.relpath(place, home) if place.drive == home.drive else place).as_posix()


def publish(
    pieces: Iterable[Refinement],
    source: Path | None,
    target: Path,
    *,
    about: Mapping[str, Any],
    image_size: tuple[int, int] | None,
    approve: Callable[[], None],
) -> None:
    """Write ``source`` with the refined ``pieces`` to ``target``, and the side file beside it.

    Poses with no source, which come as one piece, make a new file.

    ``about`` goes into the side file's record. ``approve`` is called just before anything is
    replaced, which may be hours after the start, and raises to prevent it.
    """
    is_folder = bool(source and source.is_dir())
    with _staging(target) as draft:
        if is_folder:
            draft.mkdir()
        with sidefile.Writer(side_path(draft)) as side:
            record: dict[str, Any] = {"input": source and source.name, "image_size": image_size}
            if source:
                record["input_path"] = _path_from(target, source)
                record["context"] = io.save_pieces(
                    source, _recorded(pieces, side), draft, image_size
                )
            else:
                [whole] = pieces
                io.create(whole.poses, draft)
                side.add(_in_rows_of(io.load(draft), whole))
            companions = _companions(source, target) if source and source.suffix == ".h5" else {}
            manifest, stale = _manifest(draft, target, companions)
            side.finish(manifest, {**record, **about})
        approve()
        if is_folder:
            target.mkdir(exist_ok=True)
        side_path(draft).replace(side_path(target))
        for file in member_files(draft):
            file.replace(target / file.name if is_folder else target)
        for file in stale:
            file.unlink()
        for copy, original in companions.items():
            with written_whole(copy) as path:
                shutil.copyfile(original, path)


def _recorded(pieces: Iterable[Refinement], side: sidefile.Writer) -> Iterator[Poses]:
    for piece in pieces:
        side.add(piece)
        yield piece.poses


def _companions(source: Path, target: Path) -> dict[Path, Path]:
    """Return the files that tools look for beside the output, each with its original.

    DeepLabCut draws and extracts frames only with the metadata of an h5. That is a pickle, so it
    is copied and never opened. Someone else's file of the same name stays.
    """
    original, copy = (
        path.with_name(re.sub("(_el|_bx|_sk|_ctd|_tr|_filtered)+$", "", path.stem) + "_meta.pickle")
        for path in (source, target)
    )
    if not original.is_file() or file_identity(copy) == file_identity(original):
        return {}
    ours = own_digests(target) | {file_digest(original)}
    return {copy: original} if not copy.exists() or content_digest(copy) in ours else {}


def _manifest(
    draft: Path, target: Path, companions: Mapping[Path, Path]
) -> tuple[Manifest, list[Path]]:
    """Return the manifest for ``draft``, and our label files at ``target`` that it lacks."""
    known = own_digests(target)
    new, old = file_digests(draft), file_digests(target)
    ours = {name: digest for name, digest in old.items() if digest in known}
    others = {name: digest for name, digest in old.items() if name not in ours}
    whole = folder_digest(others | new) if draft.is_dir() else new[draft.name]
    written = {*new.values(), *ours.values(), *map(content_digest, companions.values())}
    return Manifest(whole, sorted(written)), [target / n for n in ours if n not in new]


@contextmanager
def _staging(target: Path) -> Iterator[Path]:
    """Yield a path with the name of ``target``, in a hidden folder on the same disk."""
    name = target.resolve().name if target.is_dir() else target.name
    draft = _drafts(target) / uuid.uuid4().hex[:12] / name
    try:
        with _locked_drafts(target):
            draft.parent.mkdir()
            yield draft
    except PosepriorError as error:
        raise PosepriorError(str(error).replace(str(draft), str(target))) from error
    except OSError as error:
        raise cannot("write", target, error) from error


def _drafts(target: Path) -> Path:
    tag = json_digest(target.resolve().name)[:12]
    return (target if target.is_dir() else target.parent) / f".poseprior-draft-{tag}"


@contextmanager
def _locked_drafts(target: Path) -> Iterator[None]:
    """Keep other runs from the folder of drafts of ``target``, and remove it afterwards."""
    folder = _drafts(target)
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as held:
        try:
            # The standard library's one portable lock, which ends with its process.
            lock = held.enter_context(closing(sqlite3.connect(folder / "lock", timeout=0)))
            lock.execute("BEGIN EXCLUSIVE")
        except sqlite3.Error as error:  # Any other error is a drive that cannot lock.
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise PosepriorError(
                    f"{target}: another run of poseprior is writing it: wait, or write elsewhere"
                ) from error
        try:
            yield
        finally:
            held.close()
            shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def swept(targets: Sequence[Path]) -> Iterator[None]:
    """Remove the drafts of ``targets`` left by killed runs before the block, and workers in it."""
    _sweep(targets)
    try:
        yield
    finally:
        _sweep(targets)


def _sweep(targets: Iterable[Path]) -> None:
    for target in targets:
        with suppress(PosepriorError, OSError):
            if _drafts(target).exists():
                with _locked_drafts(target):
                    pass


def _in_rows_of(written: Poses, refinement: Refinement) -> Refinement:
    """Return ``refinement`` in the rows of the new file that was made from it.

    A table sorts poses by frame and animal, and has empty rows where an animal is away.
    """
    places = defaultdict[bytes, deque[int]](deque)
    for row, key in enumerate(_keys(refinement.poses)):
        places[key].append(row)
    found = np.array([places[key].popleft() if places[key] else -1 for key in _keys(written)])
    given, result = refinement.take(found[found >= 0]), untouched(written)
    for name in sidefile.DIAGNOSTICS:
        getattr(result, name)[found >= 0] = getattr(given, name)
    before = untouched(written).poses
    before.xy[found >= 0] = given.original.xy
    if before.scores is not None and given.original.scores is not None:
        before.scores[found >= 0] = given.original.scores
    return replace(
        result,
        original=before,
        checks=given.checks,
        notes=given.notes,
        settings=given.settings,
        crossings=given.crossings,
    )


def _keys(poses: Poses) -> list[bytes]:
    """Tell poses apart by their coordinates, however the file spells a missing point."""
    xy = np.where(poses.present[..., None], poses.xy, 0).astype(np.float32)
    return [pose.tobytes() for pose in xy]


def save(
    value: "Refinement | Poses | Prior",
    path: str | os.PathLike[str] | None,
    force: bool,
    image_size: tuple[int, int] | None,
) -> Path:
    """Write ``value`` to ``path``, or to its default place, and return where."""
    poses = value.poses if isinstance(value, Refinement) else value
    source = poses.source if isinstance(poses, Poses) else None
    if source:
        target = plan.target_of(source, path)
    elif path is not None:
        target = Path(path)
    else:
        raise PosepriorError("this did not come from a file, so say where to save it")
    if isinstance(value, Refinement):
        approve = partial(check, source, target, force=force)
        approve()
        publish([value], source, target, about={}, image_size=image_size, approve=approve)
        return target
    if isinstance(value, Poses) and not force:
        _refuse_other_origin(source, target)
    with claimed(target, [source], force=force, folder=bool(source and source.is_dir())):
        if isinstance(value, Poses):
            io.save(value, target, image_size=image_size)
        else:
            _save_prior(value, target)
    return target


def _save_prior(value: object, target: Path) -> None:
    from poseprior.prior import storage
    from poseprior.prior.prior import Prior

    if not isinstance(value, Prior):
        raise PosepriorError(
            f"expected a refinement, poses or a prior to save, found {type(value).__name__}"
        )
    storage.save_prior(value, target)
