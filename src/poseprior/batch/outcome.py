"""What became of each file in a batch, and how to say so."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from poseprior.batch.plan import Job
from poseprior.batch.search import describe
from poseprior.poses import SelfCheck
from poseprior.refine.summary import Tally, verdict
from poseprior.wording import counted, some

MOST_REMARKS = 12


@dataclass(frozen=True)
class Written:
    """What refining one file changed, and what was measured on it."""

    tally: Tally
    checks: tuple[SelfCheck, ...]
    notes: tuple[str, ...]


@dataclass
class Batch:
    """The outcome of refining files.

    Attributes:
        refined: What changed in each file that this run wrote.
        finished: The files that an earlier run had finished, with the same input and settings.
        failed: One line for each input that was not refined, which names it and says why.
        passed_over: How many files in the folders were no input, by reason.
        learnt: The priors that this run saved, one for each group of files.
        reused: Those that an earlier run had saved.
        notes: Further sentences for the summary.
    """

    refined: dict[Job, Written] = field(default_factory=dict)
    finished: list[Job] = field(default_factory=list)
    failed: dict[Path, str] = field(default_factory=dict)
    passed_over: Counter[str] = field(default_factory=Counter)
    learnt: list[Path] = field(default_factory=list)
    reused: list[Path] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def outputs(self) -> dict[Path, Path]:
        """The output of each input that has one."""
        return dict(sorted((job.source, job.target) for job in [*self.refined, *self.finished]))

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
                "Skipped, as already refined with the same input and settings "
                f"(--afresh does it again): {_places(self.finished)}"
            )
        if self.passed_over.total():
            lines.append(f"Passed over other files: {describe(self.passed_over)}.")
        total = len(self.failed) + len(self.outputs)
        if self.failed and total > 1:
            lines.append(f"{len(self.failed):,} of {counted(total, 'input')} failed.")
        return lines

    def _remarks(self) -> list[str]:
        """Return each verdict and note once, saying which files it is about unless that is all."""
        about = defaultdict(list)
        for job, done in self.refined.items():
            # Where the prior was trusted least comes first, so that it is never cut off.
            for check in done.checks:
                about[(check.trust, 1, -check.error), verdict(check)].append(job.source.name)
            for warning in done.tally.warnings() if len(self.refined) > 1 else ():
                about[(0.0, 2, 0.0), warning].append(job.source.name)
            for note in done.notes:
                about[(1.0, 0, 0.0), note].append(job.source.name)
        lines = []
        for (_, remark), names in sorted(about.items(), key=lambda item: item[0][0]):
            everywhere = len(names) >= len(self.refined)
            lines.append(remark if everywhere else f"{some(sorted(names), 1)}: {remark}")
        if len(lines) > MOST_REMARKS + 1:
            rest = len(lines) - MOST_REMARKS
            return [*lines[:MOST_REMARKS], f"{rest:,} more findings are in the side files."]
        return lines


def _places(jobs: list[Job]) -> str:
    if len(jobs) == 1:
        return f"{jobs[0].source} -> {jobs[0].target}"
    roots = sorted({job.root for job in jobs})
    where = roots[0] if len(roots) == 1 else f"{len(roots):,} folders, such as {roots[0]}"
    return f"{len(jobs):,} files -> {where}"
