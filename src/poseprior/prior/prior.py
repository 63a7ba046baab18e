"""Everything that is learnt about one set of keypoints. One prior serves every method."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from poseprior.arrays import BoolArray, FloatArray
from poseprior.poses import SelfCheck
from poseprior.schemes.body import Body

Pairs = tuple[tuple[int, int], ...]
"""The (left, right) points of two parts that look alike, from the far end inwards."""


def swappable(body: Body) -> list[Pairs]:
    """Return what a detector may exchange: each of ``body.legs``, then each other mirror pair.

    Two legs are swapped from their far end up to some joint.
    """
    legs = [tuple(zip(leg.left[::-1], leg.right[::-1], strict=True)) for leg in body.legs]
    in_legs = {point for leg in body.legs for point in leg.left + leg.right}
    right = body.weight_on("right")
    others: list[Pairs] = [
        ((point, other),)
        for point, other in enumerate(body.mirror.tolist())
        if (right[point], point) < (right[other], other) and point not in in_legs
    ]
    return legs + others


@dataclass(frozen=True, eq=False)
class SavedState:
    """What one refiner learnt, as JSON values and arrays that only that refiner reads."""

    version: int
    values: dict[str, Any]


@dataclass(frozen=True, eq=False)
class BodyPrior:
    """What is known about one animal in one view.

    Attributes:
        body: Its keypoints, less those that turned out to be objects or never to be shown.
        poses: (poses, points, 3) 3D poses, facing +x with z up, and NaN for points that they lack.
            None means the rig's.
        atoms: (atoms, covered points, 3) the dictionary of those poses, once it has been learnt.
        states: What each refiner has learnt, by its name.
    """

    body: Body
    poses: FloatArray | None = None
    atoms: FloatArray | None = None
    states: dict[str, SavedState] = field(default_factory=dict)

    @property
    def covered(self) -> BoolArray:
        """(points,): which of the body's points its 3D poses, or else the rig, know."""
        return self.body.known if self.poses is None else np.isfinite(self.poses[0, :, 0])


@dataclass(frozen=True, eq=False)
class Prior:
    """What is known about the animals behind one set of keypoints.

    Attributes:
        names: The keypoints' names.
        scheme: The scheme that tied them to anatomy, or None where the names did.
        species: Whose proportions the rig started from.
        origin: What it was learnt from: "predictions", "labels" or "3D poses".
        bodies: One entry for each animal or view among the keypoints.
        checks: The self-checks of the inputs that ``fit`` made it from.
        notes: Sentences for the user's summary.
    """

    names: tuple[str, ...]
    scheme: str | None
    species: str
    origin: str
    bodies: tuple[BodyPrior, ...]
    checks: tuple[SelfCheck, ...] = ()
    notes: tuple[str, ...] = ()
