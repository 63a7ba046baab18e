"""What ``refine`` returns."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from poseprior.poses import Poses, Refinement


def unchanged(poses: Poses) -> Poses:
    """Restore what came as ``Poses``."""
    return poses


@dataclass(frozen=True, eq=False)
class Result(Refinement):
    """A ``Refinement`` that can give the refined poses back in the form in which they came."""

    restore: Callable[[Poses], Any] = field(default=unchanged, repr=False)

    def like_input(self) -> Any:
        """Return a new array, data frame or dataset like the input; ``Poses`` for a file."""
        return self.restore(self.poses)

    def summary(self) -> str:
        """Say in plain words what changed, and how far the prior was trusted."""
        from poseprior.refine.summary import Tally, verdict

        return "\n".join([*Tally.of(self).sentences(), *map(verdict, self.checks), *self.notes])
