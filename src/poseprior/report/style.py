"""The colours and words that the page, the overlay and the plots share."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import cycle

import numpy as np

from poseprior.arrays import IntArray
from poseprior.poses import Reason
from poseprior.schemes.body import Body, Skeleton
from poseprior.schemes.naming import read_names


@dataclass(frozen=True)
class Mark:
    """How one reason for a repair is shown."""

    word: str
    colour: str
    meaning: str


_DESCRIBED = {
    "IDENTITY": Mark("identity", "#e64fa8", "it was on another animal's track, and was put back"),
    "SWAP": Mark("swap", "#a14fd6", "it was on the wrong leg or side, and was put back"),
    "OUTLIER": Mark("outlier", "#e03131", "it was far from where the body allows"),
    "FILLED": Mark("filled", "#0ca678", "it was missing, and was inferred from the rest"),
    "NOISE": Mark("noise", "#e69500", "it was roughly right, and was adjusted"),
}
_SPARE_COLOURS = ("#7a9a01", "#0b7285")


def marks_for(reasons: Iterable[Reason]) -> dict[Reason, Mark]:
    """Return a mark for each reason for a repair, the gravest first.

    A reason that is not described above goes by its name, in a spare colour.
    """
    by_name = {reason.name: reason for reason in reasons if reason != Reason.KEPT}
    others = [name for name in by_name if name not in _DESCRIBED]
    marks = {
        by_name[name]: Mark(name.lower().replace("_", " "), colour, "it was corrected")
        for name, colour in zip(others, cycle(_SPARE_COLOURS))
    }
    return marks | {by_name[name]: mark for name, mark in _DESCRIBED.items() if name in by_name}


MARKS = marks_for(Reason)

UNDECIDED = Mark("undecided", "#7c4a1e", "it was doubted, but stays where the detector put it")

ALL_MARKS = (*MARKS.values(), UNDECIDED)

_COMMON = (MARKS[Reason.NOISE], MARKS[Reason.FILLED], UNDECIDED)
LAYERS = (*_COMMON, *(mark for mark in reversed(ALL_MARKS) if mark not in _COMMON))
"""The order in which marks are drawn along a trace: the gravest last, on top."""

BEFORE = "#8d96a0"
AFTER = "#17609c"

SIDE_COLOURS = ("#3d4853", "#17609c", "#52b7e8")
"""For the midline, the left and the right. Without them a swap of whole legs would not show."""

FAINT_SCORE = 0.3
"""Points that score less are drawn faintly: detectors put hidden points anywhere."""


def sides(body: Body) -> IntArray:
    """Return (points,) each point's index in ``SIDE_COLOURS``.

    Anatomy says which of a pair is on the left; failing that its name, and then its coming first.
    """
    points = np.arange(len(body.mirror))
    anatomy = body.weight_on("left") - body.weight_on("right")
    named = np.array([(m.side == "left") - (m.side == "right") for m in read_names(body.names)])
    clues = [clue - clue[body.mirror] for clue in (anatomy, named, -points)]
    leftness = np.select([clue != 0 for clue in clues], clues)
    return np.select([leftness > 0, leftness < 0], [1, 2])


def all_sides(skeleton: Skeleton) -> IntArray:
    """Return (keypoints,) what ``sides`` does, for a whole file."""
    side = np.zeros(len(skeleton.names), int)
    for body in skeleton.bodies:
        side[body.columns] = sides(body)
    return side


def all_bones(skeleton: Skeleton) -> IntArray:
    """Return (bones, 2) the keypoints to join, in every body."""
    bones = [body.columns[list(bone)] for body in skeleton.bodies for bone in body.bones]
    return np.array(bones, int).reshape(-1, 2)
