"""Which files to refine, found in a tree of folders, and where each one goes."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from poseprior import io
from poseprior.errors import PosepriorError
from poseprior.io.formats import container
from poseprior.io.output import (
    SIDE_SUFFIX,
    Identity,
    file_identity,
    member_files,
    refuse_inputs,
    side_path,
)

DEFAULT_FOLDER = "refined"

OTHER = "not poses"
LABELS = "people's labels"
OWN = "already refined"


def _may_hold_poses(path: Path) -> bool:
    """Go by the name alone: opening the file here would mean parsing it twice."""
    return container(path) not in (None, "yolo")


@dataclass
class Walk:
    """A search, and what it left out. Hidden files and poseprior's outputs are never inputs.

    Attributes:
        wanted: Says whether a file may be an input.
        labels: Whether DeepLabCut's files of people's labels may be.
        passed_over: Why each file that is no input was left out.
        unreadable: Why each folder that could not be searched failed.
    """

    wanted: Callable[[Path], bool] = _may_hold_poses
    labels: bool = False
    passed_over: dict[Path, str] = field(default_factory=dict)
    unreadable: dict[Path, str] = field(default_factory=dict)

    def inputs(self, folder: Path, output: Path | None = None) -> list[Path]:
        """Return the inputs under ``folder``, but none under ``output``."""
        visited = {file_identity(output)} - {file_identity(folder)} if output else set()
        return list(self._search(folder, visited))

    def failure(self, inputs: Sequence[Path]) -> PosepriorError:
        """Return the error for a search of ``inputs`` that did not succeed."""
        for why in self.unreadable.values():
            return PosepriorError(why)
        return nothing_found(inputs, Counter(self.passed_over.values()))

    def _search(self, folder: Path, visited: set[Identity | None]) -> Iterator[Path]:
        if file_identity(folder) in visited:  # The output, or a loop of links.
            return
        visited.add(file_identity(folder))
        try:
            entries = sorted(path for path in folder.iterdir() if not _hidden(path))
            folders = {path for path in entries if path.is_dir()}
        except OSError as error:
            self.unreadable[folder] = f"{folder}: cannot read: {error.strerror}"
            return
        if io.recognised(folder):  # YOLO's text files make one input together.
            parts = set(member_files(folder))
            entries = [folder, *(path for path in entries if path not in parts)]
        for path in entries:
            if path in folders:
                if path.name != DEFAULT_FOLDER or not any(path.rglob(f"*{SIDE_SUFFIX}")):
                    yield from self._search(path, visited)
            elif reason := self._reason_to_pass(path):
                self.passed_over[path] = reason
            else:
                yield path

    def _reason_to_pass(self, path: Path) -> str | None:
        if not (path.is_dir() or self.wanted(path)):
            return OTHER
        if not self.labels and path.name.casefold().startswith("collecteddata"):
            return LABELS
        return OWN if file_identity(side_path(path)) else None


def _hidden(path: Path) -> bool:
    """Also a spreadsheet's lock file, and a side file, which belongs to its output."""
    return path.name.startswith((".", "~$")) or path.name.endswith(SIDE_SUFFIX)


def describe(passed_over: Counter[str]) -> str:
    """Say what was passed over."""
    return ", ".join(f"{why} ({count:,})" for why, count in passed_over.items() if count)


def nothing_found(inputs: Sequence[Path], passed_over: Counter[str]) -> PosepriorError:
    """Return the error for folders that hold no input."""
    passed = f", and passed over: {describe(passed_over)}" if passed_over.total() else ""
    return PosepriorError(f"{', '.join(map(str, inputs))}: found no poses{passed}")


@dataclass(frozen=True)
class Job:
    """One input and its output.

    Attributes:
        source: The input.
        target: Its output.
        root: The top of the output tree, where priors are kept.
        named: Whether the user named the input, rather than a folder that holds it.
    """

    source: Path
    target: Path
    root: Path
    named: bool = True

    def absolute(self) -> "Job":
        """Return the same job for a process that works in another folder."""
        return Job(self.source.absolute(), self.target.absolute(), self.root.absolute(), self.named)


def plan(inputs: Sequence[Path], output: str | os.PathLike[str] | None) -> tuple[list[Job], Walk]:
    """Pair each input file with its target, and refuse a plan in which they collide."""
    walk, jobs = Walk(), []
    inputs = list(dict.fromkeys(inputs))
    out = None if output is None else Path(output)
    for given in inputs:
        if given.is_dir():
            root = out or given / DEFAULT_FOLDER
            top = root / given.resolve().name if out and len(inputs) > 1 else root
            found = walk.inputs(given, root)
            jobs += [Job(path, top / path.relative_to(given), root, named=False) for path in found]
        else:
            root = out or given.parent / DEFAULT_FOLDER
            jobs.append(Job(given, root / given.name, root))
    if not jobs:
        raise walk.failure(inputs)
    if out and output and _names_a_file(output, inputs, jobs):
        jobs = [_to_one_file(out, inputs, jobs)]
    return _without_collisions(jobs, walk), walk


def target_of(source: Path, output: str | os.PathLike[str] | None) -> Path:
    """Return where one file, or one folder of labels, goes."""
    if source.is_dir():
        return source / DEFAULT_FOLDER if output is None else Path(output)
    return plan([source], output)[0][0].target


def _names_a_file(output: str | os.PathLike[str], inputs: Sequence[Path], jobs: list[Job]) -> bool:
    out = Path(output)
    if out.is_dir() or os.fspath(output).endswith(("/", os.sep)):
        return False
    if len(inputs) == 1 and not inputs[0].is_dir():
        return bool(out.suffix) or out.exists()
    return any(out.suffix and out.suffix.lower() == job.source.suffix.lower() for job in jobs)


def _to_one_file(out: Path, inputs: Sequence[Path], jobs: list[Job]) -> Job:
    source = jobs[0].source
    if len(jobs) > 1 or inputs[0].is_dir():
        raise PosepriorError(
            f"{out}: is one file, but a folder or several inputs need a folder: give one to -o"
        )
    if out.suffix.lower() != source.suffix.lower() and not out.exists():
        raise PosepriorError(
            f"{out}: the output keeps the format of {source.name}: "
            f"end its name with {source.suffix or 'no suffix'}, or with / for a folder"
        )
    return Job(source, out, out.parent)


def _without_collisions(jobs: list[Job], walk: Walk) -> list[Job]:
    # A pattern such as **/*.csv also matches what the last run wrote for the other matches.
    targets = {file_identity(job.target): job for job in jobs if file_identity(job.target)}
    kept: dict[str, Job] = {}
    for job in jobs:
        writer = targets.get(file_identity(job.source))
        if writer and writer is not job and file_identity(side_path(job.source)):
            walk.passed_over[job.source] = OWN
            continue
        if writer:
            refuse_inputs(writer.target, [job.source])
        # Many disks ignore letter case, unless they have just shown us both spellings.
        place = str(job.target.parent.resolve() / job.target.name)
        rival = kept.get(place.casefold())
        if rival and rival.target != job.target and _differ_in_case(rival.source, job.source):
            rival, place = None, f"{place}\0{len(kept)}"
        if rival and file_identity(rival.source) != file_identity(job.source):
            raise PosepriorError(
                f"{job.target}: both {rival.source} and {job.source} would be written here: "
                "give the folder that holds them, which keeps their tree"
            )
        kept.setdefault(place.casefold(), job)
    return list(kept.values())


def _differ_in_case(first: Path, second: Path) -> bool:
    same_letters = str(first).casefold() == str(second).casefold()
    return same_letters and file_identity(first) != file_identity(second)
