"""What an input holds, which inputs learn together, and a bounded sample of them to learn from."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import chain, islice
from math import ceil, log10
from operator import add
from typing import TYPE_CHECKING

import numpy as np

from poseprior.arrays import BoolArray
from poseprior.poses import Poses
from poseprior.prior import membership
from poseprior.refine.rows import canonical, may_be_confused, numbered, numbered_on, split
from poseprior.refine.settings import Settings
from poseprior.rowwise import joined
from poseprior.scores import CONFIDENT, sure_score

if TYPE_CHECKING:
    from poseprior.refine.identities.links import Linker, Links

SAMPLE_ROWS = 8000
"""About how many rows of one input are learnt from."""

TOTAL_ROWS = 2 * SAMPLE_ROWS
"""And of all the inputs together."""

LEAST_SHARE = 1000
"""An input that is learnt from gives at least this many rows: short scraps show no gait."""

KEPT_PIECES = 16
_RUN = 500  # frames; long enough to hold many strides


@dataclass(frozen=True)
class Inventory:
    """What a whole input holds, as JSON values. Inventories of one group add up with ``+``.

    Attributes:
        group: Inputs learn together if this is equal.
        rows: How many poses it has.
        stills: Whether some of them are stills.
        tracks: Whether some of them follow an animal through time.
        shown: Whether it ever shows each keypoint, by name or number, in the input's order.
        by_animal: The same for each of several animals, by track number.
    """

    group: str
    rows: int
    stills: bool
    tracks: bool
    shown: dict[str, bool]
    by_animal: dict[str, list[bool]] = field(default_factory=dict)

    @classmethod
    def of(cls, poses: Poses, settings: Settings) -> "Inventory":
        """Take stock of ``poses``."""
        names, count = poses.names or (), poses.xy.shape[1]
        keypoints = canonical(names) or (count, poses.scheme)
        stills, tracks = split(numbered(poses, settings), settings)
        # Stills share what their scores mean, so only those on one scale learn together. A track's
        # scores are read on its own scale, and faint ones are just a hard video.
        power = round(log10(sure_score(poses.xy, poses.scores) or 1))
        scale = max(power, 0) if tracks else power
        group = repr((keypoints, poses.labels, poses.scores is None, scale))
        ids = names if len(set(names)) == count else map(str, range(count))
        shown = dict(zip(ids, membership.shown(poses).tolist(), strict=True))
        by_animal = membership.shown_by_animal(poses)
        return cls(group, len(poses), bool(len(stills)), bool(tracks), shown, by_animal)

    @property
    def mask(self) -> BoolArray:
        """(keypoints,): ``shown`` as an array."""
        return np.array(list(self.shown.values()), bool)

    def shown_in_rows(self, poses: Poses) -> BoolArray:
        """Return (rows, keypoints): which points both the input and each row's animal ever show."""
        overall = self.mask
        if poses.tracks is None or not self.by_animal:
            return np.broadcast_to(overall, poses.xy.shape[:2])
        tracks, animal = np.unique(poses.tracks, return_inverse=True)
        masks = np.array([self.by_animal.get(str(track), overall) for track in tracks], bool)
        return np.asarray(masks.reshape(-1, len(overall))[animal] & overall)

    def __add__(self, other: "Inventory") -> "Inventory":
        stills, tracks = self.stills or other.stills, self.tracks or other.tracks
        shown = {name: seen or other.shown[name] for name, seen in self.shown.items()}
        by_animal = self.by_animal | {
            track: np.logical_or(seen, self.by_animal.get(track, False)).tolist()
            for track, seen in other.by_animal.items()
        }
        return Inventory(self.group, self.rows + other.rows, stills, tracks, shown, by_animal)

    def covers(self, other: "Inventory") -> bool:
        """Say whether what is learnt from this input is enough to refine the ``other``."""
        points = all(self.shown[name] >= seen for name, seen in other.shown.items())
        return points and self.stills >= other.stills and self.tracks >= other.tracks


@dataclass(frozen=True)
class Contents:
    """What one pass over an input keeps: all its ``poses`` if ``whole``, or else a sample.

    ``links`` are of all its rows, and None where it has no animals that could be confused.
    """

    inventory: Inventory
    poses: Poses
    whole: bool
    links: "Links | None" = None


def scan(pieces: Iterable[Poses], settings: Settings) -> Contents:
    """Pass once over an input's consecutive pieces, in bounded memory.

    Evenly spaced pieces are sampled, though their number is not known, and any that are unusual.
    """
    rest = iter(pieces)
    start = list(islice(rest, 2))
    if len(start) == 1:
        return _whole(start[0], settings)
    stream, limit = numbered_on(chain(start, rest), settings), SAMPLE_ROWS // 2
    first = next(stream)
    linker = _linker(first, settings)

    def part_of(piece: Poses, start: int) -> Poses:
        if linker is None:
            return sample(piece, settings, limit)
        # Who is who is known only at the end, so whole frames are kept, with their row numbers.
        rows = np.arange(min(limit, len(piece)))
        return replace(piece.take(rows), linked=start + rows)

    inventory, kept = Inventory.of(first, settings), {0: part_of(first, 0)}
    unusual, stride = set(), 1
    for number, piece in enumerate(stream, 1):
        own = Inventory.of(piece, settings)
        if linker:
            linker.add(piece)
        if not inventory.covers(own):
            unusual.add(number)
        if number % stride == 0 or number in unusual:
            kept[number] = part_of(piece, inventory.rows)
        if number >= KEPT_PIECES * stride:
            stride *= 2
            kept = {at: part for at, part in kept.items() if at % stride == 0 or at in unusual}
        inventory += own
    poses, links = joined(list(kept.values())), linker.finish() if linker else None
    if links is not None:
        poses = replace(poses, tracks=links.linked[poses.linked], linked=None)
        own = Inventory.of(poses, settings)
        inventory = replace(inventory + replace(own, rows=0), by_animal=own.by_animal)
    # A piece without the animal cannot tell the detector's guesses from what it sees.
    shown = inventory.mask & (membership.shown(poses) | ~np.any(poses.present, axis=0))
    inventory = replace(inventory, shown=dict(zip(inventory.shown, shown.tolist(), strict=True)))
    return Contents(inventory, sample(poses, settings), whole=False, links=links)


def _linker(first: Poses, settings: Settings) -> "Linker | None":
    """Return one that has taken an input's first piece, if it has animals to link."""
    if not may_be_confused(first, settings):
        return None
    from poseprior.refine.identities.links import Linker  # One animal's file starts sooner.

    (linker := Linker()).add(first)
    return linker


def _whole(poses: Poses, settings: Settings) -> Contents:
    timed = numbered(poses, settings)
    if (linker := _linker(timed, settings)) is None:
        return Contents(Inventory.of(poses, settings), poses, whole=True)
    links = linker.finish()
    inventory = Inventory.of(replace(timed, tracks=links.linked), settings)
    return Contents(inventory, replace(poses, linked=links.linked), whole=True, links=links)


def sample(poses: Poses, settings: Settings, limit: int = SAMPLE_ROWS) -> Poses:
    """Return about ``limit`` rows, with frame numbers: stills at random, and video in runs.

    A keypoint that those would miss brings in some rows that show it.
    """
    poses = numbered(poses, settings)
    if poses.linked is not None:
        poses = replace(poses, tracks=poses.linked, linked=None)
    if len(poses) <= limit:
        return poses
    stills, tracks = split(poses, settings)
    occupied = np.asarray(poses.present.any(axis=1))
    fraction, length = limit / max(occupied.sum(), limit), min(_RUN, limit)
    stills = stills[occupied[stills]]
    runs = [
        rows[start : start + length]
        for rows in (track[occupied[track]] for track in tracks)
        for start in range(0, len(rows), length)
    ]
    rng = np.random.default_rng(settings.seed)
    chosen = np.zeros(len(poses), bool)
    chosen[rng.choice(stills, ceil(fraction * len(stills)), replace=False)] = True
    for position in _spread(len(runs), fraction):
        chosen[runs[position]] = True
    missed = ~membership.shown(poses.take(chosen))
    if not missed.any():
        return poses.take(chosen)
    seen = membership.sightings(poses, CONFIDENT)
    for point in np.flatnonzero(missed & membership.shown(poses)):
        groups = [stills[seen[stills, point]][:length], *runs]
        chosen[max(groups, key=lambda rows: seen[rows, point].sum())] = True
    return poses.take(chosen)


def share(inputs: int) -> int:
    """Return the most rows that one of so many inputs gives."""
    return min(max(TOTAL_ROWS // inputs, LEAST_SHARE), SAMPLE_ROWS)


def shares(inventories: Sequence[Inventory]) -> dict[int, int]:
    """Return the positions of the inputs to learn from, each with how many rows it gives.

    They are spread evenly over the inputs, with any other that shows what none of them does.
    """
    limit = share(len(inventories))
    offered = sum(min(inventory.rows, limit) for inventory in inventories)
    chosen = _spread(len(inventories), min(TOTAL_ROWS / max(offered, 1), 1))
    covered = reduce(add, (inventories[position] for position in chosen))
    for position, inventory in enumerate(inventories):
        if not covered.covers(inventory):
            chosen.append(position)
            covered += inventory
    return dict.fromkeys(sorted(chosen), limit)


def samples(inputs: Sequence[Contents], settings: Settings) -> list[Poses]:
    """Return what to learn from, of inputs that are all in memory."""
    chosen = shares([contents.inventory for contents in inputs])
    return [sample(inputs[at].poses, settings, limit) for at, limit in chosen.items()]


def _spread(count: int, fraction: float) -> list[int]:
    return [int(at) for at in np.linspace(0, count, ceil(fraction * count), endpoint=False)]
