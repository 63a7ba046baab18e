"""Finding each sighting's animal: in its box, in a whole picture, or where it was a frame ago."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
from PIL import Image

from poseprior.arrays import FloatArray
from poseprior.detect.crops import Patch, is_small, whole
from poseprior.detect.footage import Sighting
from poseprior.detect.model import BATCH, Detector
from poseprior.schemes import LANDMARKS

_TILES = np.array([[x / 4, y / 4, 0.5, 0.5] for y in range(3) for x in range(3)])
_ZOOMS = 2
_CREDIBLE = 0.25  # of the best score: weaker points do not widen a box
_KEPT = 0.5  # of the wider view's mean score, which is the more lenient, for a closer one to win
_SHRINKING = 0.95  # the least share of its sides that a box keeps from one frame to the next
_PATIENCE = 15  # frames between thorough searches of a video that shows no animal


class Look(NamedTuple):
    """The network's points (channels, 2) in one box, and their scores; NaN points for no animal."""

    box: FloatArray
    xy: FloatArray
    scores: FloatArray


def looks(
    detector: Detector,
    sightings: Iterator[Sighting],
    *,
    video: bool,
    last: tuple[int, Look] | None = None,
) -> Iterator[tuple[Sighting, Look]]:
    """Yield each sighting with what was found in it, keeping few pictures in memory at once.

    ``last`` is the frame before these and its look, from which to follow the animal.
    """
    search = _Search.of(detector)
    while batch := list(islice(sightings, BATCH)):
        pictures = [each.picture for each in batch]
        if boxes := [r.box_in(picture, detector.framing) for _, picture, r in batch if r]:
            yield from zip(batch, search.in_boxes(pictures, boxes), strict=True)
        elif not (video and detector.from_renders):
            yield from zip(batch, search.in_frames(pictures), strict=True)
        else:
            for each in batch:
                frame = int(each.key)
                before = last[1] if last and last[0] == frame - 1 else None
                last = frame, search.after(before, each.picture, frame)
                yield each, last[1]


@dataclass(frozen=True, eq=False)
class _Search:
    """A detector, and how to read its scores.

    Attributes:
        guides: The channels that say whether and where there is an animal.
        absent: A picture in which none of them scores this much has no animal.
        found: Their mean score in a pose that needs no further search.
    """

    detector: Detector
    guides: slice
    absent: float
    found: float

    @classmethod
    def of(cls, detector: Detector) -> "_Search":
        # The landmarks have learnt what empty scenes look like, and many are always hidden.
        if detector.from_renders:
            return cls(detector, slice(len(LANDMARKS)), absent=0.3, found=0.25)
        return cls(detector, slice(None), absent=0.1, found=0.4)

    def in_boxes(self, pictures: Sequence[Image.Image], boxes: Sequence[FloatArray]) -> list[Look]:
        size = self.detector.framing.size
        patches = [Patch.of(each, box, size) for each, box in zip(pictures, boxes, strict=True)]
        return list(map(Look, boxes, *self.detector.locate(patches, boxes)))

    def in_frames(self, pictures: Sequence[Image.Image], *, thorough: bool = True) -> list[Look]:
        """Start from the whole of each picture or, where that shows little, from its best part."""
        found = self._closing_in(pictures, [whole(picture) for picture in pictures])
        rows = [row for row, look in enumerate(found) if thorough and self._mean(look) < self.found]
        unsure = [pictures[row] for row in rows]
        closer = self._closing_in(unsure, [self._best_tile(picture) for picture in unsure])
        for row, look in zip(rows, closer, strict=True):
            if self._mean(look) >= self.found:
                found[row] = look
        return [
            each
            if each.scores[self.guides].max() >= self.absent
            else each._replace(xy=each.xy * np.nan)
            for each in found
        ]

    def after(self, before: Look | None, picture: Image.Image, frame: int) -> Look:
        """Find the animal in a video, given the look at the frame before, if there was one."""
        absent = before is not None and np.isnan(before.xy).all()
        look = None if before is None or absent else self._near(picture, before)
        return look or self.in_frames([picture], thorough=not absent or frame % _PATIENCE == 0)[0]

    def _near(self, picture: Image.Image, last: Look) -> Look | None:
        """Look where the animal was in the last frame; None if it is lost."""
        box = self._around(last, picture)
        # A box that closed in on the surest part would soon see nothing else.
        sides = np.maximum(box[2:], _SHRINKING * last.box[2:])
        [look] = self.in_boxes([picture], [np.append(box[:2] + (box[2:] - sides) / 2, sides)])
        return look if self._mean(look) >= self.found else None

    def _mean(self, look: Look) -> float:
        return float(look.scores[self.guides].mean())

    def _around(self, look: Look, picture: Image.Image) -> FloatArray:
        xy, scores = look.xy[self.guides], look.scores[self.guides]
        return self.detector.framing.boxes(xy[scores >= _CREDIBLE * scores.max()], picture)

    def _best_tile(self, picture: Image.Image) -> FloatArray:
        """Return the one of nine overlapping quarters of ``picture`` that scores highest."""
        tiles = list(_TILES * np.tile(picture.size, 2))
        return max(self.in_boxes([picture] * len(tiles), tiles), key=self._mean).box

    def _closing_in(self, pictures: Sequence[Image.Image], boxes: list[FloatArray]) -> list[Look]:
        """Look in each box and then, while the points fill little of it, in the box around them."""
        found, size = self.in_boxes(pictures, boxes), self.detector.framing.size
        rows = list(range(len(pictures)))
        for _ in range(_ZOOMS):
            closer = {row: self._around(found[row], pictures[row]) for row in rows}
            rows = [row for row in rows if is_small(closer[row], found[row].box, size)]
            again = self.in_boxes([pictures[row] for row in rows], [closer[row] for row in rows])
            for row, look in zip(list(rows), again, strict=True):
                if self._mean(look) >= _KEPT * self._mean(found[row]):
                    found[row] = look
                else:
                    rows.remove(row)
        return found
