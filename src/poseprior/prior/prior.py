"""Everything that is learnt about one set of keypoints, and carrying it over to another file's."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from poseprior import rig
from poseprior.arrays import BoolArray, FloatArray
from poseprior.poses import SelfCheck
from poseprior.schemes.body import Body
from poseprior.schemes.matching import pair_names

LimbPairs = tuple[tuple[int, int], ...]
"""The (left, right) points of two parts that look alike, from the far end inwards."""


FEWEST_KNOWN = 4
"""Any three points make a plausible view of any three others, so fewer tie nothing to a body."""


FEW_POSES = 5
"""So few stills teach a prior nothing, and it is used as it is."""


REMEMBERED = 8
"""How many bodies' states stay ready between calls, for those who refine clip by clip."""


def swappable(body: Body) -> list[LimbPairs]:
    """Return what a detector may exchange: each of ``body.legs``, then each other mirror pair.

    Two legs are swapped from their far end up to some joint.
    """
    legs = [tuple(zip(leg.left[::-1], leg.right[::-1], strict=True)) for leg in body.legs]
    in_legs = {point for leg in body.legs for point in leg.left + leg.right}
    right = body.weight_on("right")
    others: list[LimbPairs] = [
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


def inherit(start: Prior, body: Body) -> BodyPrior | None:
    """Return what ``start`` knows about ``body``, or None if they have too little in common.

    A body with the same points inherits everything, and keeps the prior's order of them. Any
    other inherits the 3D poses, with each point that they lack placed among theirs as on the rig.
    """
    matches = [(pair_names(part.body.names, body.names), part) for part in start.bodies]
    if not matches:
        return None
    pairs, part = max(matches, key=lambda match: (len(match[0]), match[1].body.name == body.name))
    if len(pairs) == len(body.names) == len(part.body.names):
        order = [pairs[point] for point in range(len(pairs))]
        names = tuple(body.names[point] for point in order)
        same = replace(part.body, name=body.name, columns=body.columns[order], names=names)
        return replace(part, body=same)
    if part.poses is None:
        return None
    poses = _placed(part.poses, part.body, body, start.species)
    for theirs, ours in pairs.items():
        if not part.body.known[theirs] or not body.known[ours]:
            poses[:, ours] = part.poses[:, theirs]
    enough = np.isfinite(poses[0, :, 0]).sum() >= FEWEST_KNOWN
    return BodyPrior(body, poses=poses) if enough else None


def _placed(poses: FloatArray, theirs: Body, ours: Body, species: str) -> FloatArray:
    """Write each of our known points as the blend of theirs that best matches it on the rig."""
    placed = np.full((len(poses), len(ours.names), 3), np.nan)
    given = theirs.known & np.isfinite(poses[0, :, 0])
    if given.sum() >= FEWEST_KNOWN:
        landmarks = rig.sample_poses(300, species).transpose(0, 2, 1).reshape(900, -1)
        source, target = landmarks @ theirs.anatomy[given].T, landmarks @ ours.anatomy[ours.known].T
        middle = source.mean(axis=1, keepdims=True)
        blend = np.linalg.lstsq(source - middle, target - middle, rcond=1e-3)[0]
        placed[:, ours.known] = (blend + (1 - blend.sum(axis=0)) / given.sum()).T @ poses[:, given]
    return placed
