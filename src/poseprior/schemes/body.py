"""A file's keypoints, grouped into bodies and tied to anatomy."""

from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from poseprior.arrays import BoolArray, FloatArray, IntArray
from poseprior.schemes.landmarks import LANDMARKS


@dataclass(frozen=True)
class Leg:
    """The points of one leg that are matched by the other side's, from the body down."""

    end: str  # "front" or "back", or another name for an animal with more legs
    left: tuple[int, ...]
    right: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Body:
    """The keypoints of one animal in one view.

    Attributes:
        name: The prefix or suffix that sets this body apart; empty where there is only one.
        columns: (points,) where these points are among the file's keypoints. Every other index
            here counts within the body.
        names: The points' names, as the file spells them.
        anatomy: (points, landmarks) each point as a blend of ``LANDMARKS``. A row sums to 1, or
            is all zero for a point that the rig does not know.
        placement: (points,) how far labellers may put the point from that blend: a standard
            deviation, as a share of body size.
        mirror: (points,) each point's counterpart on the other side; its own index if it has none.
        legs: The pairs of legs, which detectors confuse.
        bones: Pairs of points to join when drawing.
        oddity: What shows that this is no quadruped, so that it has no anatomy; else empty.
    """

    name: str
    columns: IntArray
    names: tuple[str, ...]
    anatomy: FloatArray
    placement: FloatArray
    mirror: IntArray
    legs: tuple[Leg, ...]
    bones: tuple[tuple[int, int], ...]
    oddity: str = ""

    @property
    def known(self) -> BoolArray:
        """(points,): which points the rig knows."""
        return np.asarray(self.anatomy.any(axis=1))

    def weight_on(self, side: str) -> FloatArray:
        """Return (points,): the share of each blend that is on the "left" or the "right"."""
        return np.asarray(self.anatomy @ [name.startswith(f"{side}_") for name in LANDMARKS])

    def blend(self, point: int) -> dict[str, float]:
        """Return the weight of each landmark that has one in a point."""
        return {name: w for name, w in zip(LANDMARKS, self.anatomy[point], strict=True) if w}

    def blend_in_words(self, point: int) -> str:
        """Say where a point is: "left_elbow", "50% nose, 50% tail_base" or "unknown"."""
        weights = self.blend(point)
        if len(weights) == 1:
            return next(iter(weights))
        return ", ".join(f"{weight:.0%} {name}" for name, weight in weights.items()) or "unknown"

    def only(self, keep: BoolArray) -> "Body":
        """Return the body with just the points where ``keep`` (points,) is True."""
        index = np.cumsum(keep) - 1
        legs = []
        for leg in self.legs:
            pairs = np.array([leg.left, leg.right])
            left, right = index[pairs[:, keep[pairs].all(axis=0)]].tolist()
            legs.append(Leg(leg.end, tuple(left), tuple(right)))
        return replace(
            self,
            columns=self.columns[keep],
            names=tuple(compress(self.names, keep)),
            anatomy=self.anatomy[keep],
            placement=self.placement[keep],
            mirror=np.where(keep[self.mirror], index[self.mirror], index)[keep],
            legs=tuple(leg for leg in legs if leg.left),
            bones=tuple((int(index[a]), int(index[b])) for a, b in self.bones if keep[a] & keep[b]),
        )


@dataclass(frozen=True, eq=False)
class Skeleton:
    """What a file's keypoints are.

    Attributes:
        names: Every keypoint's name, in the file's order.
        scheme: The scheme that was used, or None where names were matched one by one.
        bodies: The animals or views. A keypoint in none of them is an object, and never moves.
    """

    names: tuple[str, ...]
    scheme: str | None
    bodies: tuple[Body, ...]

    @property
    def objects(self) -> list[str]:
        """The names of the keypoints that belong to no body."""
        owned = {column for body in self.bodies for column in body.columns}
        return [name for column, name in enumerate(self.names) if column not in owned]
