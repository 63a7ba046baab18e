"""What refining changed and found, as counts that add up, and in plain words."""

from dataclasses import dataclass, field, fields, replace
from itertools import compress
from typing import Self

import numpy as np

from poseprior.arrays import FloatArray, IntArray, quantile
from poseprior.poses import HIT_DISTANCE, REPAIR_DISTANCE, Reason, Refinement, SelfCheck, body_size
from poseprior.prior.prior import FEWEST_KNOWN, BodyPrior
from poseprior.schemes.body import Body
from poseprior.wording import counted, some

STEP = 0.0005
"""The width of a bin of ``Tally.moves``, as a share of body size."""

BINS = round(REPAIR_DISTANCE / STEP) + 1

CHECK_NAMES = "check the keypoints' names with poseprior schemes FILE"

_UNUSUALLY_MANY = 0.25  # of a file's points; a working detector needs far fewer repairs

_CAUSES = {
    Reason.SWAP: "put back on the correct leg or side",
    Reason.OUTLIER: "replaced as outliers",
    Reason.NOISE: "corrected for noise",
    Reason.FILLED: "filled in",
    Reason.IDENTITY: "taken off another animal",
}


@dataclass(frozen=True, eq=False)
class Tally:
    """Counts of what changed. Tallies add up with ``+``.

    Attributes:
        poses: Rows with at least one point.
        absent: Rows with none.
        passed: Poses that passed through unchanged.
        locked: Poses that people placed, which never change.
        points: Points in the output.
        repairs: (reasons,) repaired points, by ``Reason``.
        rejected: Points that stay where they are, with a low score.
        flagged: Faults and gaps that were found, and left as they came.
        switched: Poses that were given another track.
        moves: (``BINS``,) points that were not repaired, by how far they moved, in ``STEP``s.
    """

    poses: int = 0
    absent: int = 0
    passed: int = 0
    locked: int = 0
    points: int = 0
    repairs: IntArray = field(default_factory=lambda: np.zeros(len(Reason), int))
    rejected: int = 0
    flagged: int = 0
    switched: int = 0
    moves: IntArray = field(default_factory=lambda: np.zeros(BINS, int))

    @classmethod
    def of(cls, refinement: Refinement) -> Self:
        """Count the changes in ``refinement``."""
        original, origins = refinement.original, refinement.poses.origins
        alone = ~refinement.retracked
        if origins is not None:  # Each pose is compared with itself, whatever slot it was in.
            original = original.take((np.arange(len(origins)) + origins).clip(0, len(origins) - 1))
            refinement = replace(refinement, original=original)
        present = original.present
        seen = present.any(axis=1)
        locked = seen & ~original.unlocked
        moved, reasons, repaired = refinement.moved, refinement.reasons, refinement.repaired
        switched = refinement.switched
        if switched is not None:  # These count as poses, and not point by point.
            repaired, reasons = repaired & alone, reasons * alone
        rejected = repaired & (moved == 0)
        with np.errstate(divide="ignore", invalid="ignore"):
            steps = moved / (STEP * body_size(original.xy)[:, None])
        steps = np.nan_to_num(steps[present & ~repaired]).clip(max=BINS - 1)
        return cls(
            poses=int(seen.sum()),
            absent=int((~seen).sum()),
            passed=int((refinement.skipped & seen & ~locked).sum()),
            locked=int(locked.sum()),
            points=int(refinement.poses.present.sum()),
            repairs=np.bincount(reasons[repaired & ~rejected], minlength=len(Reason)),
            rejected=int(rejected.sum()),
            flagged=int(((reasons > Reason.NOISE) & ~repaired & ~(moved > 0)).sum()),
            switched=0 if switched is None else int(switched.sum()),
            moves=np.bincount(np.rint(steps).astype(int), minlength=BINS),
        )

    def __add__(self, other: Self) -> Self:
        names = [item.name for item in fields(self)]
        return type(self)(**{name: getattr(self, name) + getattr(other, name) for name in names})

    @property
    def median_move(self) -> float:
        """How far the points that were not repaired moved, as a share of body size."""
        return STEP * int(np.searchsorted(self.moves.cumsum(), self.moves.sum() / 2))

    def sentences(self) -> list[str]:
        """Say what changed, for someone who has not read the manual."""
        lines = [self._repairs(), *self.warnings()]
        if self.switched:
            lines.append(f"Gave {counted(self.switched, 'pose')} back to the right animal's track.")
        if self.rejected:
            lines.append(
                f"Gave a low score to {counted(self.rejected, 'wrong point')} "
                "that could not be placed."
            )
        if self.flagged:
            lines.append(
                f"Flagged {counted(self.flagged, 'point')} as faults or gaps, "
                "without repairing them."
            )
        if self.moves.any():
            others = "The other points" if self.repairs.any() else "The points"
            if self.median_move:
                fate = f"moved by a median of {self.median_move:.2%} of body size"
            else:
                fate = f"{'mostly ' * bool(self.moves[1:].any())}stayed where they were"
            lines.append(f"{others} {fate}, and keep their scores.")
        if self.passed:
            lines.append(
                f"{counted(self.passed, 'pose')} passed through unchanged: "
                "too few points, all in one place, no animal, too little to learn from, "
                "or a failed self-check."
            )
        if self.locked:
            lines.append(f"{counted(self.locked, 'pose')} that people placed stayed unchanged.")
        if self.absent:
            lines.append(f"{counted(self.absent, 'row')} with no animal stayed empty.")
        return lines

    def warnings(self) -> list[str]:
        """Return a sentence if unusually many of the detector's own points were overruled."""
        overruled = self.repairs.sum() - self.repairs[Reason.FILLED] + self.rejected
        if overruled <= _UNUSUALLY_MANY * self.points:
            return []
        return [
            f"Unusually many detected points were changed ({overruled / self.points:.0%}): "
            "look at them in a report before relying on the result."
        ]

    def _repairs(self) -> str:
        if not self.poses:
            return "No animal was found, so nothing changed."
        among = f"{counted(self.points, 'point')} in {counted(self.poses, 'pose')}"
        repaired = int(self.repairs.sum())
        if not repaired:
            far = f"{REPAIR_DISTANCE:.0%} of body size"
            return f"Of {among}, none was filled in or moved by over {far}."
        causes = ", ".join(
            f"{self.repairs[reason]:,} {cause}"
            for reason, cause in _CAUSES.items()
            if self.repairs[reason]
        )
        return f"Repaired {repaired:,} of {among} ({repaired / self.points:.1%}): {causes}."


def verdict(check: SelfCheck) -> str:
    """Return a self-check's finding, with the body that it is about."""
    return f"Body {check.body}: {check.verdict}" if check.body else check.verdict


def self_check(
    body: Body, misses: FloatArray, trust: float, advice: str = CHECK_NAMES
) -> SelfCheck:
    """Say what a self-check measured: how far, in body sizes, hidden points were missed.

    ``advice`` ends the verdict of one that has earned less than full trust.
    """
    misses = misses[np.isfinite(misses)]
    if not misses.size:
        consequence = ": look at the changes in a report" if trust else ", so nothing is changed"
        verdict = f"There is too little data for a self-check{consequence}."
        return SelfCheck(body.name, float("nan"), trust, verdict)
    error = float(quantile(misses, 0.5))
    verdict = (
        f"In a self-check, {counted(misses.size, 'hidden point')} came back with a median error of "
        f"{error:.1%} of body size, {np.mean(misses <= HIT_DISTANCE):.0%} of them within "
        f"{HIT_DISTANCE:.0%}."
    )
    if trust < 1:
        extent = f"Changes are cut to {trust:.0%}" if trust else "Nothing is changed"
        verdict += f" {extent}: {advice}."
    return SelfCheck(body.name, error, trust, verdict)


def called(body: Body) -> str:
    """Return "body", with its name if it has one."""
    return f"body of {body.name}" if body.name else "body"


def off_the_rig(part: BodyPrior, fate: str = "learnt from the data alone") -> tuple[str, ...]:
    """Return a note on the points that no 3D pose describes, if there are any."""
    body, covered = part.body, part.covered
    if covered.sum() < FEWEST_KNOWN:
        why = body.oddity or "the rig knows too few of its keypoints"
        return (f"The prior for the {called(body)} is {fate}: {why}.",)
    names = list(compress(body.names, ~covered))
    return (f"Not on the rig, and so {fate}: {some(names)}.",) if names else ()
