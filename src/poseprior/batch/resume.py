"""Reading each input of a batch, and what a rerun can keep: finished outputs and saved priors."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from pathlib import Path
from typing import Any

from poseprior import __version__, io, progress, schemes
from poseprior.batch import publish
from poseprior.batch.plan import Job
from poseprior.errors import PosepriorError
from poseprior.io import faults_of, sidefile
from poseprior.io.output import content_digest, file_state, json_digest
from poseprior.poses import Poses
from poseprior.prior import storage
from poseprior.prior.prior import Prior
from poseprior.refine.sampling import Contents, Inventory, scan
from poseprior.refine.settings import Settings

WHOLE_BYTES = 1 << 27
"""A file up to this size is read in one piece."""

PIECE_ROWS = 1 << 14


LEAST_KNOWN = 0.25
"""A saved prior still fits while it was learnt for this share of the poses now at hand."""


@dataclass(frozen=True)
class Request:
    """What a batch is asked to do with its inputs.

    Attributes:
        settings: How to refine them.
        afresh: Whether to ignore finished outputs and saved priors.
        force: Whether to replace files that poseprior did not write.
        fingerprint: Stands for all that shapes an output, but its input. Files count by content.
    """

    settings: Settings
    afresh: bool
    force: bool
    fingerprint: str

    @classmethod
    def of(cls, settings: Settings, *, afresh: bool = False, force: bool = False) -> "Request":
        """Make a request, and refuse once what would otherwise be refused for every file."""
        if settings.scheme is not None:
            schemes.load_scheme(settings.scheme)
        choices = settings.record() | {"image_size": settings.image_size}
        choices |= {option: content_digest(path) for option, path in files_in(settings).items()}
        return cls(settings, afresh, force, json_digest([__version__, choices]))

    def absolute(self) -> "Request":
        """Return the same request for a process that works in another folder."""
        files: dict[str, Any] = {
            option: type(getattr(self.settings, option))(path.absolute())
            for option, path in files_in(self.settings).items()
        }
        return replace(self, settings=replace(self.settings, **files))


def files_in(settings: Settings) -> dict[str, Path]:
    """Return the files that the settings name, by option."""
    named = {option: path for option, path in vars(settings).items() if isinstance(path, Path)}
    own = settings.scheme and settings.scheme not in schemes.built_in_schemes()
    return named | ({"scheme": Path(str(settings.scheme))} if own else {})


@dataclass(frozen=True)
class EarlierRun:
    """How an earlier run refined the same input with the same settings.

    Attributes:
        prior: Stands for the prior that it used.
        learnt_from: Whether this input was among those that the prior was learnt for.
        intact: Whether its output is still there, as written.
    """

    prior: str
    learnt_from: bool
    intact: bool


@dataclass(frozen=True)
class Input:
    """One input, ready to be grouped with others.

    Attributes:
        job: Its paths.
        digest: Stands for its contents, and for the sizes of YOLO's images.
        state: Changes if the file is written to during the run.
        inventory: Its group and size.
        earlier: What its side file says, if that is about the same input and settings.
        contents: What was read, if there was room to keep it.
    """

    job: Job
    digest: str
    state: list[tuple[int, int]]
    inventory: Inventory
    earlier: EarlierRun | None = None
    contents: Contents | None = None


def inspect(job: Job, room: float, *, request: Request) -> Input | None:
    """Look at one input, and keep what was read if it takes no more than ``room`` bytes.

    None means that a search of a folder found this file, and it turns out not to hold poses.
    """
    try:
        return _inspect(job, room, request)
    except PosepriorError:
        if job.named or io.recognised(job.source):
            raise
        return None


def _inspect(job: Job, room: float, request: Request) -> Input:
    with faults_of(job.source):
        if not (job.source.is_file() or job.source.is_dir()):
            io.load(job.source)  # Says why this is no input, where hashing a pipe would hang.
        state = file_state(job.source)
    digest = io.input_digest(job.source, request.settings.image_size)
    record = None if request.afresh else sidefile.record(job.target)
    run = record and record.get("run")
    if record and run and (run["input"], run.get("settings")) == (digest, request.fingerprint):
        intact = job.target.exists() and content_digest(job.target) == record["receipt"]["digest"]
        if not intact:
            publish.check(job.source, job.target, force=request.force)
        earlier = EarlierRun(run["prior"], run["learnt_from"], intact)
        return Input(job, digest, state, Inventory(**run["inventory"]), earlier)
    publish.check(job.source, job.target, force=request.force)
    contents = scan_file(job.source, request.settings)
    fits = 1.5 * contents.poses.xy.nbytes <= room  # The half is the scores.
    return Input(job, digest, state, contents.inventory, None, contents if fits else None)


def size(source: Path) -> int:
    """Return the bytes in one input; 0 if it cannot be read."""
    try:
        return sum(length for length, _ in file_state(source))
    except OSError:
        return 0


def read_pieces(source: Path, settings: Settings) -> Iterator[Poses]:
    """Read a file in as few pieces as memory allows."""
    if size(source) <= WHOLE_BYTES:
        yield io.load(source, image_size=settings.image_size)
    else:
        yield from io.pieces(source, PIECE_ROWS, image_size=settings.image_size)


def scan_file(source: Path, settings: Settings) -> Contents:
    """Pass over a file once, in bounded memory."""
    with progress.task(f"Reading {source.name}"):
        return scan(read_pieces(source, settings), settings)


def without_copies(files: Sequence[tuple[Path, str, int]]) -> list[int]:
    """Return the positions of one of each set of copies, and of an h5 and its csv twin.

    Each file is given as its path, its digest and how many rows it has.
    """
    in_order = sorted(range(len(files)), key=lambda at: files[at])  # A twin's .h5 comes last.
    recordings = {(files[at][0].with_suffix(""), files[at][2]): at for at in in_order}
    return list({files[at][1]: at for at in recordings.values()}.values())


@dataclass(frozen=True)
class PriorChoice:
    """The prior for one group.

    Attributes:
        name: Stands for the settings and for the inputs that it was, or will be, learnt from.
        own: Whether those are exactly the present inputs.
        prior: The saved prior; None if it has to be learnt, or if nothing is left to refine.
        path: Where it is saved.
    """

    name: str
    own: bool
    prior: Prior | None = None
    path: Path | None = None

    def finished(self, found: Input) -> bool:
        """Say whether an input's output is already what this prior would give."""
        return bool(found.earlier and found.earlier.intact and found.earlier.prior == self.name)

    def learnt_from(self, found: Input) -> bool:
        """Say whether an input is among those that the prior was learnt for."""
        earlier = found.earlier
        return self.own or bool(earlier and earlier.learnt_from and earlier.prior == self.name)


def distinct(group: Sequence[Input]) -> list[Input]:
    """Return the inputs that say something new."""
    files = [(found.job.source, found.digest, found.inventory.rows) for found in group]
    return [group[position] for position in without_copies(files)]


def own_name(group: Sequence[Input], request: Request) -> str:
    """Return the name of the prior that exactly these inputs would learn."""
    digests = sorted(found.digest for found in distinct(group))
    return json_digest([request.fingerprint, digests])[:12]


def choose(group: Sequence[Input], request: Request) -> PriorChoice:
    """Return the earlier prior if it still fits ``group``, or else one that is yet to be learnt."""
    own = own_name(group, request)
    roots = dict.fromkeys(found.job.root for found in group)
    for name in [] if request.afresh else dict.fromkeys([*_still_fitting(group), own]):
        paths = [path for root in roots if (path := prior_path(root, name)).is_file()]
        choice = PriorChoice(name, name == own, None, next(iter(paths), None))
        if all(map(choice.finished, group)):
            return choice
        for path in paths:
            try:
                return PriorChoice(name, name == own, storage.load_prior(path), path)
            except PosepriorError:  # Damaged, or of another version: it can be learnt again.
                continue
    return PriorChoice(own, own=True)


def _still_fitting(group: Sequence[Input]) -> list[str]:
    """Return the earlier priors that know enough of these inputs, the best first."""
    sources = defaultdict(list)
    for found in group:
        if found.earlier and found.earlier.learnt_from:
            sources[found.earlier.prior].append(found.inventory)
    everything = reduce(add, (found.inventory for found in group))
    known = {name: reduce(add, inventories) for name, inventories in sources.items()}
    fitting = [
        name
        for name, part in known.items()
        if part.covers(everything) and part.rows >= LEAST_KNOWN * everything.rows
    ]
    # Once every input has been refined with one prior, there is nothing to learn.
    used = {found.earlier and found.earlier.prior for found in group}
    settled = [name for name in used if name and len(used) == 1]
    return settled + sorted(fitting, key=lambda name: -known[name].rows)


def prior_path(root: Path, name: str) -> Path:
    """Return where a shared prior is kept. Its name tells it from every other prior."""
    return root / f"prior-{name}.npz"
