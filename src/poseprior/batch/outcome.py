"""What became of each file in a batch, and how to say so."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from poseprior.batch.plan import Job
from poseprior.batch.search import describe
from poseprior.poses import SelfCheck
from poseprior.refine.summary import Tally, verdict
from poseprior.wording import counted, some

MOST_REMARKS = 12
MOST_PASSED = 3
"""Of the self-checks that were passed, only the worst few are shown."""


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
