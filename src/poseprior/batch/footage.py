"""A batch that is refined with its pictures, one whole file at a time."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from poseprior import io
from poseprior.batch.executors import Task
from poseprior.batch.plan import Job
from poseprior.batch.resume import Input, PriorChoice
from poseprior.batch.run import Batch, Run, Written, write
from poseprior.errors import PosepriorError
from poseprior.io import sidefile
from poseprior.io.output import check_target, json_digest
from poseprior.io.pictures import Pictures
from poseprior.media import image_files
from poseprior.prior.prior import Prior
from poseprior.refine import pipeline, sampling
from poseprior.sources import footage
from poseprior.sources.recording import Recording

_MOST_TEACHERS = 20


@dataclass
class FootageRun(Run):
    """A ``Run`` with a video or folder at ``path``, and any ``weights`` for the backbone."""

    path: Path
    weights: Path | None

    def refine(self, jobs: Sequence[Job]) -> Batch:
        self.request = replace(self.request, fingerprint=f"{self.request.fingerprint}+footage")
        everything = footage.checked(self.path, [job.source for job in jobs])
        self.pictures: dict[Job, Pictures] = {}
        for job in jobs:
            try:
                self.pictures[job] = everything.of(job.source)
            except PosepriorError as error:
                self._outcome.failed[job.source] = str(error)
        contents = cache(_contents)
        self.states = {job: contents(each.path) for job, each in self.pictures.items()}
        batch = super().refine(list(self.pictures))
        done = [job for job in jobs if job.source in batch.outputs]
        batch.footage = {job.source: self.pictures[job].path for job in done}
        return batch

    def _inspect(self, jobs: Sequence[Job]) -> list[Input]:
        """Take an output that was made with other pictures to be unfinished."""

        def outdated(found: Input) -> Input:
            run = (sidefile.record(found.job.target) or {}).get("run", {})
            if found.earlier and run.get("footage") != self.states[found.job]:
                return replace(found, earlier=replace(found.earlier, intact=False))
            return found

        return list(map(outdated, super()._inspect(jobs)))

    def _write(self, chosen: list[tuple[Input, PriorChoice]], prior: Prior | None) -> None:
        outcome = self._outcome
        for group in [chosen] if prior else [[each] for each in chosen]:
            inputs, choice = [found for found, _ in group], group[0][1]
            outcome.finished += [found.job for found in inputs if choice.finished(found)]
            left = [s for s in inputs if not (choice.finished(s) or s.job.source in outcome.failed)]
            tasks = [Task(found.job.source, 0, 0, (found,)) for found in left]
            work = _Group(self, inputs, choice, prior, outcome.notes).refine
            written = self._map("Refining", work, tasks)
            outcome.refined |= {left[at].job: each for at, each in written.items()}


@dataclass
class _Group:
    """Inputs that share a head. The first whose footage passes its checks has it made.

    Attributes:
        prior: None for a lone input, until it has learnt its own.
        notes: The summary's, to add to.
        unsaved: Where a head that was just taught goes, once it has refined a file.
    """

    run: FootageRun
    inputs: list[Input]
    choice: PriorChoice
    prior: Prior | None
    notes: list[str]
    head: footage.Footage | None = None
    unsaved: Path | None = None

    def refine(self, found: Input) -> Written:
        recording, state = self._recording(found.job), self.run.states[found.job]
        self.head = self.head or self._head(recording)
        result = self.head.refine(recording)
        how = {"prior": self.choice.name, "learnt_from": self.choice.learnt_from(found)}
        write(found, [result], self.run.request, how | {"footage": state})
        if self.unsaved and self.head.ready:
            check_target(self.unsaved, force=True)  # Only a copy of this head can have its name.
            self.head.observer.save(self.unsaved)
            self.notes.append(f"Saved what was learnt from the footage: {self.unsaved}")
            self.unsaved = None
        return Written.of(result)

    def _recording(self, job: Job) -> Recording:
        settings = self.run.request.settings
        contents = sampling.scan([io.load(job.source, settings.image_size)], settings)
        if self.prior is None:
            samples = sampling.samples([contents], settings)
            self.prior = pipeline.learn(samples, settings, self.run.start)
        return Recording.of(job, contents, self.prior, settings, self.run.pictures[job])

    def _head(self, first: Recording) -> footage.Footage:
        """Restore the head or teach it, without reading ``first`` again."""
        assert self.prior
        run, inputs = self.run, self.inputs
        jobs = [s.job for s in list(filter(self.choice.learnt_from, inputs)) or inputs]
        name = json_digest([self.choice.name, sorted({run.states[job] for job in jobs})])
        saved = inputs[0].job.root / f"footage-{name[:12]}.safetensors"
        head = footage.Footage(self.prior, run.request.settings.seed, run.weights)
        if saved.is_file() and not run.request.afresh:
            head.restore(saved)
            self.notes.append(f"Reused what was learnt from the footage: {saved}")
            return head
        jobs = [job for job in jobs if run.pictures[job].path.is_file()] or jobs
        jobs = jobs[:: 1 + (len(jobs) - 1) // _MOST_TEACHERS]
        head.teach(self._teachers(jobs, first), len(jobs))
        self.unsaved = saved
        return head

    def _teachers(self, jobs: list[Job], first: Recording) -> Iterator[Recording]:
        for job in jobs:
            with suppress(PosepriorError):  # It is reported when its own turn comes.
                yield first if job == first.key else self._recording(job)


def _contents(path: Path) -> str:
    """Return what stands for a video or a folder of images, without reading them."""
    files = image_files(path) if path.is_dir() else [path]
    return json_digest([(file.name, file.stat().st_size) for file in files if file.exists()])
