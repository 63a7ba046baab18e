"""A batch from start to end: look at each input, learn for each group, refine what is left."""

import math
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, dataclass, field
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from poseprior import io, progress
from poseprior.batch import merging, publish, resume
from poseprior.batch.executors import (
    Executor,
    Failure,
    Result,
    Task,
    ThisMachine,
    attempt,
    connected,
)
from poseprior.batch.plan import OTHER, Job, describe, nothing_found, plan
from poseprior.batch.resume import Input, PriorChoice, Request
from poseprior.errors import PosepriorError, needs_extra
from poseprior.filenames import short_names
from poseprior.io import sidefile
from poseprior.io.output import check_target, claimed, refuse_inputs
from poseprior.kernels.runtime import cores
from poseprior.poses import Poses, Refinement, SelfCheck
from poseprior.prior.prior import Prior
from poseprior.prior.storage import save_prior
from poseprior.refine import pipeline, sampling, together, windows
from poseprior.refine.summary import Tally, verdict
from poseprior.wording import counted, option, some

MOST_REMARKS = 12
MOST_PASSED = 3
"""Of the self-checks that were passed, only the worst few are shown."""


MOST_WORKERS = 8
"""Unless the user asks for more: each one takes some hundreds of megabytes."""


KEPT_BYTES = 1 << 29
"""How much of the inputs stays in memory between learning and refining, to be parsed only once."""

# What each file adds to a task's cost, without and with learning from it.
_FILE_COST, _LEARNING_COST = 1 << 20, 1 << 23


@dataclass(frozen=True)
class Written:
    """What refining one file changed, and what was measured on it."""

    tally: Tally
    checks: tuple[SelfCheck, ...]
    notes: tuple[str, ...]

    @classmethod
    def of(cls, result: Refinement) -> "Written":
        return cls(Tally.of(result), result.checks, result.notes)


@dataclass
class Batch:
    """The outcome of refining files.

    Attributes:
        refined: What changed in each file that this run wrote.
        finished: The files that an earlier run had finished, with the same input and settings.
        in_3d: The files of 3D tracks that this run wrote, which have no side files.
        failed: One line for each input that was not refined, which names it and says why.
        others: Why each file in the folders that is no input was passed over.
        learnt: The priors that this run saved, one for each group of files.
        reused: Those that an earlier run had saved.
        footage: The video or folder of images of each input that was refined with its pictures.
        notes: Further sentences for the summary.
    """

    refined: dict[Job, Written] = field(default_factory=dict)
    finished: list[Job] = field(default_factory=list)
    in_3d: list[Job] = field(default_factory=list)
    failed: dict[Path, str] = field(default_factory=dict)
    others: dict[Path, str] = field(default_factory=dict)
    learnt: list[Path] = field(default_factory=list)
    reused: list[Path] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    footage: dict[Path, Path] = field(default_factory=dict)

    @property
    def passed_over(self) -> Counter[str]:
        """How many files in the folders were no input, by reason."""
        return Counter(self.others.values())

    @property
    def outputs(self) -> dict[Path, Path]:
        """The output of each input that has one."""
        jobs = [*self.refined, *self.finished, *self.in_3d]
        return dict(sorted((job.source, job.target) for job in jobs))

    def sentences(self) -> list[str]:
        """Say what was done, for someone who has not read the manual."""
        lines = []
        if self.refined:
            lines.append(f"Refined {_places(list(self.refined))}")
            lines += sum((done.tally for done in self.refined.values()), Tally()).sentences()
            lines += self._remarks()
        for done, paths in (
            ("Saved what was learnt", self.learnt),
            ("Reused a prior", self.reused),
        ):
            if paths:
                more = f", and {len(paths) - 1:,} more for other keypoints" if paths[1:] else ""
                lines.append(f"{done}: {paths[0]}{more}")
        lines += self.notes
        if self.finished:
            lines.append(
                "Skipped, as already refined with the same input and settings; "
                f"{option('afresh')} does it again: {_places(self.finished)}"
            )
        if self.passed_over.total():
            lines.append(f"Passed over other files: {describe(self.passed_over)}.")
        total = len(self.failed) + len(self.outputs)
        if self.failed and total > 1:
            lines.append(f"{len(self.failed):,} of {counted(total, 'input')} failed.")
        return lines

    def _remarks(self) -> list[str]:
        """Return each verdict and note once, saying which files it is about unless that is all.

        What is most in doubt comes first, so that it is never cut off.
        """
        files = [(job.source.name, done) for job, done in self.refined.items()]
        checks = [(name, check) for name, done in files for check in done.checks]
        checks.sort(key=lambda item: (item[1].trust, -np.nan_to_num(item[1].error, nan=np.inf)))
        passed = [(name, verdict(check)) for name, check in checks if check.trust == 1]
        remarks = [(name, verdict(check)) for name, check in checks if check.trust < 1]
        if len(files) > 1:
            remarks += [(name, text) for name, done in files for text in done.tally.warnings()]
        remarks += [(name, note) for name, done in files for note in done.notes]
        urgent, about = len({remark for _, remark in remarks}), defaultdict(list)
        for name, remark in remarks + passed:
            about[remark].append(name)
        lines = [
            remark if len(names) >= len(files) else f"{some(sorted(names), 1)}: {remark}"
            for remark, names in about.items()
        ]
        most = min(urgent + MOST_PASSED, MOST_REMARKS) if len(files) > 1 else MOST_REMARKS
        if len(lines) > most + 1:
            return [*lines[:most], f"{len(lines) - most:,} more findings are in the side files."]
        return lines


def _places(jobs: list[Job]) -> str:
    if len(jobs) == 1:
        return f"{jobs[0].source} -> {jobs[0].target}"
    roots = sorted({job.root for job in jobs})
    where = roots[0] if len(roots) == 1 else f"{len(roots):,} folders, such as {roots[0]}"
    return f"{len(jobs):,} files -> {where}"


def refine_files(
    inputs: Sequence[Path],
    output: str | os.PathLike[str] | None,
    request: Request,
    *,
    workers: int | None = 1,
    scheduler: str | None = None,
    report: Path | None = None,
    images: Path | None = None,
    views: bool | None = None,
    calibration: Path | None = None,
    xyz: Path | None = None,
    ensemble: bool = False,
    footage: Path | None = None,
    weights: Path | None = None,
) -> Batch:
    """Refine ``inputs``. What is wrong with the whole request raises before anything is written."""
    _check_report(report, images)
    together.check_sources(views, ensemble, footage, weights)
    if footage and scheduler:
        raise PosepriorError(f"{option('footage')} runs here: leave out {option('scheduler')}")
    start = request.settings.start()
    jobs, walk = merging.plan(inputs, output) if ensemble else plan(inputs, output)
    jobs = [job for job in jobs if job.named or not xyz or job.source.resolve() != xyz.resolve()]
    together.check_options(views, len(jobs), calibration, xyz)
    alone = [job.source for job in jobs] == list(inputs)[:1]
    if scheduler:
        jobs, request = [job.absolute() for job in jobs], request.absolute()
    options = list(resume.files_in(request.settings).values())
    for job in jobs:
        refuse_inputs(job.target, options)
    with claimed(report, [*options, *(job.source for job in jobs)], force=request.force):
        with publish.swept([job.target for job in jobs]):
            if views:
                batch = _as_views(jobs, request, calibration, xyz)
            elif ensemble:
                batch = Batch({jobs[0]: Written.of(merging.refine(jobs, request))})
            elif footage:
                from poseprior.batch.footage import FootageRun

                here = ThisMachine(1)
                batch = FootageRun(request, start, here, not alone, footage, weights).refine(jobs)
            else:
                with _executor(workers, scheduler) as executor:
                    batch = Run(request, start, executor, saves_priors=not alone).refine(jobs)
                _retry_in_3d(batch, jobs, request)
        batch.failed |= walk.unreadable
        batch.others |= walk.passed_over
        if not (batch.outputs or batch.failed):
            raise nothing_found(inputs, batch.passed_over)
        if report and (batch.refined or batch.finished):
            _write_report(batch, report, images)
    return batch


def _as_views(
    jobs: list[Job], request: Request, calibration: Path | None, xyz: Path | None
) -> Batch:
    from poseprior.batch.views import refine_views

    views = [job for job in jobs if job.named or io.recognised(job.source)]
    together.check_options(True, len(views), calibration, xyz)
    batch = Batch(others={job.source: OTHER for job in jobs if job not in views})
    for job, result in zip(views, refine_views(views, request, calibration, xyz), strict=True):
        batch.refined[job] = Written.of(result)
    if xyz:
        batch.notes.append(f"Wrote the 3D track: {xyz}")
    return batch


def _retry_in_3d(batch: Batch, jobs: list[Job], request: Request) -> None:
    """Refine the 3D tracks among the named files that could not be read as 2D poses."""
    for job in [job for job in jobs if job.named and job.source in batch.failed]:
        from poseprior.batch.views import refine_3d

        try:
            if sentence := refine_3d(job, request):
                del batch.failed[job.source]
                batch.in_3d.append(job)
                batch.notes.append(sentence)
        except PosepriorError as error:
            batch.failed[job.source] = str(error)


def _executor(workers: int | None, scheduler: str | None) -> AbstractContextManager[Executor]:
    if scheduler is None:
        return ThisMachine(workers or min(cores(), MOST_WORKERS))
    return connected(scheduler)


def _check_report(report: Path | None, images: Path | None) -> None:
    if report and report.suffix.lower() not in (".html", ".htm"):
        raise PosepriorError(f"{report}: expected the report's name to end in .html")
    if images and not report:
        raise PosepriorError(f"images are for the report's gallery: add {option('report')}")
    if images and not images.is_dir():
        raise PosepriorError(
            f"{images}: expected a folder of images: for a video, use poseprior overlay"
        )
    if images:
        with needs_extra("video", option("images")):
            import poseprior.media  # noqa: F401


def _write_report(batch: Batch, report: Path, images: Path | None) -> None:
    from poseprior.report import write_report

    flat = batch.outputs.keys() - {job.source for job in batch.in_3d}
    outputs = [batch.outputs[source].absolute() for source in sorted(flat)]
    named = dict(zip(short_names(outputs), outputs, strict=True))
    pieces = {name: partial(sidefile.pieces, path) for name, path in named.items()}
    recordings = defaultdict(list)
    for name, path in named.items():
        if cameras := (sidefile.record(path) or {}).get("views"):
            recordings[tuple(cameras)].append(name)
    filmed = {batch.outputs[source].absolute(): at for source, at in batch.footage.items()}
    failures = sorted(batch.failed.values())
    others = [f"{path}: {why}" for path, why in sorted(batch.others.items())]
    # The caller has claimed the path already.
    write_report(
        pieces,
        report,
        images=images,
        footage={name: filmed[path] for name, path in named.items() if path in filmed},
        views=list(recordings.values()),
        failures=failures,
        passed_over=others,
        force=True,
    )
    batch.notes.append(f"Wrote the report: {report}")


@dataclass
class Run:
    """One batch.

    Attributes:
        request: How to refine.
        start: The prior that the request names.
        executor: Where the work on each file runs.
        saves_priors: Whether what is learnt is kept with the outputs.
    """

    request: Request
    start: Prior | None
    executor: Executor
    saves_priors: bool
    _outcome: Batch = field(default_factory=Batch, init=False)

    def refine(self, jobs: Sequence[Job]) -> Batch:
        """Refine ``jobs``. A file that fails is recorded, and the rest go on."""
        inputs = self._inspect(jobs)
        if self.request.settings.separately:
            self._refine_each(inputs)
        else:
            groups = defaultdict(list)
            for found in inputs:
                groups[found.inventory.group].append(found)
            for group in groups.values():
                self._refine_together(group)
        return self._outcome

    def _inspect(self, jobs: Sequence[Job]) -> list[Input]:
        sizes = [resume.size(job.source) for job in jobs]
        rooms = _rooms(sizes) if self.executor.local else [0.0] * len(jobs)
        # Parsing is a third of the work. Processes that refining will need may as well read too.
        tasks = [
            Task(job.source, size, size // 3 + _FILE_COST * (not job.target.exists()), (job, room))
            for job, size, room in zip(jobs, sizes, rooms, strict=True)
        ]
        work = partial(resume.inspect, request=self.request)
        inputs = self._map("Reading", work, tasks)
        self._outcome.others |= {jobs[at].source: OTHER for at in inputs if not inputs[at]}
        return [found for found in inputs.values() if found]

    def _refine_each(self, inputs: list[Input]) -> None:
        choices = [PriorChoice(resume.own_name([s], self.request), True) for s in inputs]
        self._write(list(zip(inputs, choices, strict=True)), None)

    def _refine_together(self, group: list[Input]) -> None:
        choice = resume.choose(group, self.request)
        prior = choice.prior
        if not all(map(choice.finished, group)):
            if prior and choice.path:
                self._outcome.reused.append(choice.path)
            else:
                learnt = attempt(self._learn, Task(group[0].job.source, 0, 0, (group, choice)))
                if isinstance(learnt, Failure):
                    self._fail(group, learnt)
                    return
                prior = learnt
        self._write([(found, choice) for found in group], prior)

    def _learn(self, group: list[Input], choice: PriorChoice) -> Prior:
        sources = resume.distinct(group)
        shares = sampling.shares([found.inventory for found in sources])
        tasks = [_task(sources[at], 0, limit) for at, limit in shares.items()]
        samples = self._map("Sampling", partial(_sample, request=self.request), tasks)
        prior = pipeline.learn(list(samples.values()), self.request.settings, self.start)
        if self.saves_priors:
            path = resume.prior_path(group[0].job.root, choice.name)
            check_target(path, force=True)  # Only a copy of this prior can be under its name.
            save_prior(prior, path)
            self._outcome.learnt.append(path)
        redone = [s for s in group if s.earlier and s.earlier.intact and not choice.finished(s)]
        if redone:
            self._outcome.notes.append(
                f"Refined {_files(redone)} again, so that all share one prior: "
                "the earlier one is gone, or knew too little of these inputs."
            )
        return prior

    def _write(self, chosen: list[tuple[Input, PriorChoice]], prior: Prior | None) -> None:
        tasks = []
        for found, choice in chosen:
            if found.job.source in self._outcome.failed:
                continue
            if choice.finished(found):
                self._outcome.finished.append(found.job)
            else:
                cost = _FILE_COST if prior else _LEARNING_COST
                tasks.append(_task(found, cost, choice.name, choice.learnt_from(found)))
        start = None if prior else self.start
        work = partial(_refine_file, request=self.request, prior=prior, start=start)
        for position, written in self._map("Refining", work, tasks).items():
            self._outcome.refined[tasks[position].arguments[0].job] = written

    def _map(self, verb: str, work: Callable[..., Result], tasks: list[Task]) -> dict[int, Result]:
        """Return the results of the tasks that succeed, by position, and record the others."""
        results = {}
        bar = progress.task(f"{verb} {_files(tasks)}", sum(task.size + 1 for task in tasks))
        wanted = len(tasks) > 1 or not self.executor.local  # A file alone has a bar of its own.
        with bar if wanted else nullcontext(lambda steps: None) as advance:
            for position, result in self.executor.map(work, tasks):
                advance(tasks[position].size + 1)
                if isinstance(result, Failure):
                    self._outcome.failed[tasks[position].source] = result.message
                else:
                    results[position] = result
        return dict(sorted(results.items()))

    def _fail(self, group: list[Input], failure: Failure) -> None:
        reason = failure.message.removeprefix(f"{group[0].job.source}: ")
        for found in group:
            self._outcome.failed.setdefault(found.job.source, f"{found.job.source}: {reason}")


def _rooms(sizes: list[int]) -> list[float]:
    """Return the bytes that each input may keep in memory. The first has to fit in any case."""
    # Numbers take up to thrice the room of their text. Of a long file only a sample is kept.
    wanted = [3 * size if size <= resume.WHOLE_BYTES else 1 << 24 for size in sizes]
    totals = accumulate(wanted)
    rooms = [room * (total <= KEPT_BYTES) for room, total in zip(wanted, totals, strict=True)]
    return [math.inf, *rooms[1:]]


def _task(found: Input, cost: int, *arguments: Any) -> Task:
    size = sum(size for size, _ in found.state)
    done = not cost and found.contents  # All that is left is to choose some rows.
    return Task(found.job.source, size, 0 if done else size + cost, (found, *arguments))


def _sample(found: Input, limit: int, *, request: Request) -> Poses:
    contents = found.contents or resume.scan_file(found.job.source, request.settings)
    return sampling.sample(contents.poses, request.settings, limit)


def _refine_file(
    found: Input,
    prior_name: str,
    learnt_from: bool,
    *,
    request: Request,
    prior: Prior | None,
    start: Prior | None,
) -> Written:
    """Refine one file under ``prior``, or with none under what it learns itself from ``start``."""
    job, settings, tally = found.job, request.settings, Tally()
    contents = found.contents or resume.scan_file(job.source, settings)
    prior = prior or pipeline.learn(sampling.samples([contents], settings), settings, start)
    model = pipeline.adapt(contents, prior, settings)
    pieces = [contents.poses] if contents.whole else resume.read_pieces(job.source, settings)

    def refined() -> Iterator[Refinement]:
        nonlocal tally
        for piece in windows.refined(pieces, model):
            tally += Tally.of(piece)
            yield piece
            advance(len(piece.poses))

    with progress.task(f"Refining {job.source.name}", found.inventory.rows) as advance:
        write(found, refined(), request, {"prior": prior_name, "learnt_from": learnt_from})
    return Written(tally, model.checks, model.notes)


def write(
    found: Input, pieces: Iterable[Refinement], request: Request, how: dict[str, Any]
) -> None:
    """Publish one input's output, with a record of ``how`` it was made for a rerun to go by."""
    job = found.job
    run = {"input": found.digest, "settings": request.fingerprint, **how}
    publish.publish(
        pieces,
        job.source,
        job.target,
        about={"run": run | {"inventory": asdict(found.inventory)}},
        image_size=request.settings.image_size,
        approve=partial(publish.approve, job, found.state, force=request.force),
    )


def _files(items: Sequence[object]) -> str:
    return counted(len(items), "file")
