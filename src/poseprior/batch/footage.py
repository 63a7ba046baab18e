"""A batch that is refined with its pictures, one whole file at a time."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, lru_cache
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
        self._pictures: dict[Job, Pictures] = {}
        for job in jobs:
            try:
                self._pictures[job] = everything.of(job.source)
            except PosepriorError as error:
                self._outcome.failed[job.source] = str(error)
        contents = cache(_contents)
        self._states = {job: contents(each.path) for job, each in self._pictures.items()}
        batch = super().refine(list(self._pictures))
        done = [job for job in jobs if job.source in batch.outputs]
        batch.footage = {job.source: self._pictures[job].path for job in done}
        return batch

    def _inspect(self, jobs: Sequence[Job]) -> list[Input]:
        """Take an output that was made with other pictures to be unfinished."""

        def outdated(found: Input) -> Input:
            run = (sidefile.record(found.job.target) or {}).get("run", {})
            if found.earlier and run.get("footage") != self._states[found.job]:
                return replace(found, earlier=replace(found.earlier, intact=False))
            return found

        return list(map(outdated, super()._inspect(jobs)))

    def _write(self, chosen: list[tuple[Input, PriorChoice]], prior: Prior | None) -> None:
        groups = [chosen] if prior else [[each] for each in chosen]
        for group in groups:
            inputs, choice = [found for found, _ in group], group[0][1]
            self._outcome.finished += [found.job for found in inputs if choice.finished(found)]
            if not all(map(choice.finished, inputs)):
                self._write_group(inputs, choice, prior)

    def _write_group(self, inputs: list[Input], choice: PriorChoice, prior: Prior | None) -> None:
        settings, outcome = self.request.settings, self._outcome
        taught_by = [found for found in inputs if choice.learnt_from(found)] or inputs
        name = json_digest([choice.name, sorted({self._states[each.job] for each in taught_by})])
        saved = inputs[0].job.root / f"footage-{name[:12]}.safetensors"

        @lru_cache(1)
        def contents(job: Job) -> sampling.Contents:
            return sampling.scan([io.load(job.source, settings.image_size)], settings)

        @cache
        def shared() -> footage.Footage:
            samples = [] if prior else sampling.samples([contents(inputs[0].job)], settings)
            own = prior or pipeline.learn(samples, settings, self.start)
            return footage.Footage(own, settings.seed, self.weights)

        @lru_cache(1)
        def recording(job: Job) -> Recording:
            return Recording.of(job, contents(job), shared().prior, settings, self._pictures[job])

        def teachers(some: list[Input]) -> Iterator[Recording]:
            for found in some:
                with suppress(PosepriorError):  # It is reported when its own turn comes.
                    yield recording(found.job)

        @cache
        def prepare() -> bool:
            """Restore the head, or teach it and say so."""
            if saved.is_file() and not self.request.afresh:
                shared().restore(saved)
                outcome.notes.append(f"Reused what was learnt from the footage: {saved}")
                return False
            filmed = [each for each in taught_by if self._pictures[each.job].path.is_file()]
            some = filmed or taught_by
            some = some[:: 1 + (len(some) - 1) // _MOST_TEACHERS]
            shared().teach(teachers(some), len(some))
            return True

        @cache
        def save() -> None:
            check_target(saved, force=True)  # Only a copy of this head can be under its name.
            shared().observer.save(saved)
            outcome.notes.append(f"Saved what was learnt from the footage: {saved}")

        def refine(found: Input) -> Written:
            own, head = recording(found.job), shared()
            taught = prepare()
            result = head.refine(own)
            how = {"prior": choice.name, "learnt_from": choice.learnt_from(found)}
            write(found, [result], self.request, how | {"footage": self._states[found.job]})
            if taught and head.ready:
                save()
            return Written.of(result)

        left = [s for s in inputs if not choice.finished(s) and s.job.source not in outcome.failed]
        tasks = [Task(found.job.source, 0, 0, (found,)) for found in left]
        written = self._map("Refining", refine, tasks)
        outcome.refined |= {left[at].job: each for at, each in written.items()}


def _contents(path: Path) -> str:
    """Return what stands for a video or a folder of images, without reading them."""
    files = image_files(path) if path.is_dir() else [path]
    return json_digest([(file.name, file.stat().st_size) for file in files if file.exists()])
