"""What ``refine`` returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from poseprior.poses import Poses, Refinement
from poseprior.wording import counted

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from polars import DataFrame


def unchanged(poses: Poses) -> Poses:
    """Restore what came as ``Poses``."""
    return poses


@dataclass(frozen=True, eq=False, repr=False)
class Result(Refinement):
    """A ``Refinement`` that can give the refined poses back in the form in which they came."""

    restore: Callable[[Poses], Any] = field(default=unchanged, repr=False)

    def __repr__(self) -> str:
        rows, keypoints = self.xy.shape[:2]
        size = f"{counted(rows, 'row')} of {counted(keypoints, 'keypoint')}"
        source = f", from {self.original.source.name}" if self.original.source else ""
        return f"Result: {size}{source}\n{self.summary()}"

    def like_input(self) -> Any:
        """Return a new array, data frame or dataset like the input; ``Poses`` for a file."""
        return self.restore(self.poses)

    def summary(self) -> str:
        """Say in plain words what changed, and how far the prior was trusted."""
        from poseprior.refine.summary import Tally, verdict

        return "\n".join([*Tally.of(self).sentences(), *map(verdict, self.checks), *self.notes])

    def changes(self) -> "DataFrame":
        """Return a Polars table with a row for each point that changed or was left undecided.

        Its ``action`` is "repaired", "rejected" (only a low score), "flagged" (not even that) or
        "retracked" (only given back to its animal, with the rest of its pose).
        """
        from poseprior.report.changes import changes

        return changes(self)

    def plot(
        self,
        keypoints: str | Sequence[str] | None = None,
        *,
        animal: str | int | None = None,
        frames: tuple[int, int] | None = None,
    ) -> "Figure":
        """Draw traces before and after, with each repair's reason; for stills, the distance moved.

        Args:
            keypoints: Their names. By default, the three with the most repairs.
            animal: Its name or track number. By default, the one with the most repairs.
            frames: The first and last to draw.
        """
        from poseprior.report.plots import plot_traces

        return plot_traces(self, keypoints, animal, frames)
