"""From the animals that were followed to tracks: those to refine along, and those to write."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from poseprior.arrays import BoolArray, IntArray
from poseprior.kernels import linking
from poseprior.kernels.linking import DECIDED, MEMORY
from poseprior.poses import Crossing, Poses
from poseprior.refine.identities import crossings
from poseprior.refine.identities.motion import Followed, Follower
from poseprior.rowwise import RowWise, joined
from poseprior.wording import counted

_SAID = 5  # crossings


@dataclass(frozen=True, eq=False)
class Links(RowWise):
    """Which animal each row of one input shows.

    Attributes:
        given: (rows,) the input's tracks.
        corrected: (rows,) the same without their switches: in each frame, a permutation of them.
        linked: (rows,) the tracks to refine along, which also join fragments and untracked poses.
        foreign: (rows, bytes) the points that are a neighbour's, as packed bits.
        id_rows: (rows,) as in ``Poses``.
        crossings: Those that could not be decided.
    """

    given: IntArray
    corrected: IntArray
    linked: IntArray
    foreign: NDArray[np.uint8]
    id_rows: IntArray
    crossings: tuple[Crossing, ...] = ()

    def notes(self) -> list[str]:
        """Return a sentence on the crossings, if there are any."""
        if not self.crossings:
            return []
        places = [
            f"{' and '.join(each.tracks)} at frame {each.first}" for each in self.crossings[:_SAID]
        ]
        rest = " The side file lists them all." * (len(self.crossings) > _SAID)
        return [
            f"Could not tell who is who at {counted(len(self.crossings), 'crossing')}, and left "
            f"the tracks as they were. Look at {'; '.join(places)}.{rest}"
        ]


class Linker:
    """Takes the consecutive pieces of one input, and keeps a few numbers of each row."""

    def __init__(self) -> None:
        self._followers: dict[int, Follower] = {}
        self._rows = 0
        self._id_rows: list[IntArray] = []
        self._names: tuple[str, ...] = ()

    def add(self, poses: Poses) -> None:
        """Take the next rows, which have frames and tracks."""
        pools = np.zeros(len(poses), int) if poses.pools is None else poses.pools
        for pool in np.unique(pools).tolist():
            [rows] = np.nonzero(pools == pool)
            follower = self._followers.setdefault(pool, Follower(poses.xy.shape[1]))
            follower.add(self._rows + rows, poses.take(rows))
        own = self._rows + np.arange(len(poses))
        self._id_rows.append(own if poses.id_rows is None else poses.id_rows)
        self._rows, self._names = self._rows + len(poses), poses.track_names

    def finish(self) -> Links:
        """Return the links of all the rows."""
        pools = [follower.finish() for follower in self._followers.values()]
        unused = max(int(poses.tracks.max()) for poses in pools) + 1
        parts = []
        for poses in pools:
            parts.append(_links(poses, self._names, unused))
            unused = max(unused, int(parts[-1].linked.max()) + 1)
        whole = joined(parts).take(np.argsort(np.concatenate([poses.rows for poses in pools])))
        found = tuple(crossing for part in parts for crossing in part.crossings)
        tracks, first = np.unique(whole.given, return_index=True)
        holders = first[np.searchsorted(tracks, whole.corrected)]
        id_rows = np.where(whole.corrected == whole.given, whole.id_rows, holders)
        return replace(whole, id_rows=np.concatenate(self._id_rows)[id_rows], crossings=found)


def _links(poses: Followed, names: tuple[str, ...], unused: int) -> Links:
    """Link one pool. Animals that have no track are numbered from ``unused``."""
    animals, undecided = crossings.decide(poses)
    corrected, along = poses.tracks.copy(), poses.tracks.copy()
    [tracked] = np.nonzero(poses.tracks >= 0)
    # Once every animal is forgotten, nothing ties what follows to what went before.
    shown = tracked[animals[tracked] >= 0]
    returns = poses.frames[shown[1:][np.diff(poses.frames[shown]) > MEMORY]]
    for rows in filter(len, np.split(tracked, np.searchsorted(poses.frames[tracked], returns))):
        corrected[rows], along[rows] = _untangled(poses.take(rows), animals[rows])
    [loose] = np.nonzero((poses.tracks < 0) & (animals >= 0))
    along[loose] = unused + _sure_runs(poses.take(loose))

    listed = []
    for encounter in undecided:
        pair = sorted({*corrected[[encounter.row, encounter.rival_row]].tolist()} - {-1})
        called = tuple(names[track] if track < len(names) else f"track {track}" for track in pair)
        listed.append(Crossing(encounter.first, encounter.last, called))
    return Links(poses.tracks, corrected, along, poses.foreign, poses.rows, tuple(listed))


def _untangled(poses: Followed, animals: IntArray) -> tuple[IntArray, IntArray]:
    """Return the tracks without their switches, and with their fragments joined too."""
    used, tracks = np.unique(poses.tracks, return_inverse=True)
    order = np.argsort(animals, kind="stable")
    order = order[animals[order] >= 0]
    before, after = order[:-1], order[1:]
    same = animals[before] == animals[after]
    moves = same & (tracks[before] != tracks[after])
    if not moves.any():
        return poses.tracks, poses.tracks
    # Where one track ends for good and a new one begins, nobody was mistaken for another.
    first, last = np.full(len(used), len(tracks)), np.full(len(used), -1)
    np.minimum.at(first, tracks[order], order)
    np.maximum.at(last, tracks[order], order)
    joins = moves & (last[tracks[before]] == before) & (first[tracks[after]] == after)

    def threaded(starts: BoolArray) -> IntArray:
        numbers, threads = np.full(len(tracks), -1), np.empty(len(tracks), np.int64)
        numbers[order] = np.cumsum(np.r_[False, starts])
        linking.thread(poses.frames, tracks, numbers, len(used), threads)
        return _named(threads, tracks, poses.locked * len(tracks) + (animals >= 0))

    apart = threaded(~same | joins)
    corrected = _true_to_labels(apart, tracks, poses)
    overruled = (corrected != apart).any()
    return used[corrected], used[threaded(~same) if joins.any() and not overruled else corrected]


def _named(threads: IntArray, tracks: IntArray, votes: IntArray) -> IntArray:
    """Give the threads the tracks for which their rows vote, so that the fewest poses change."""
    if (threads == tracks).all():
        return tracks
    from scipy.sparse import csgraph, csr_array  # slow to load, and few files have switches

    each = np.arange(tracks.max() + 1)
    weights = np.r_[2 * votes, np.ones_like(each)]  # Keeping its name is always open to a thread.
    table = csr_array((weights, (np.r_[threads, each], np.r_[tracks, each])))
    table.eliminate_zeros()
    return np.asarray(csgraph.min_weight_full_bipartite_matching(table, maximize=True)[1][threads])


def _true_to_labels(corrected: IntArray, tracks: IntArray, poses: Followed) -> IntArray:
    """Take back each run of changes that would alter a pose that a person placed."""
    corrected = corrected.copy()
    for row in np.flatnonzero(poses.locked & (corrected != tracks)):
        if corrected[row] == tracks[row]:
            continue
        kept = poses.frames[(tracks == tracks[row]) & (corrected == tracks)]
        frame, far = poses.frames[row], np.iinfo(np.int64)
        run = poses.frames > kept[kept < frame].max(initial=far.min)
        run &= poses.frames < kept[kept > frame].min(initial=far.max)
        involved = run & (tracks == tracks[row])
        while True:  # Whoever was given one of their tracks, or gave one up to them, goes back too.
            ids = np.union1d(tracks[involved], corrected[involved])
            wider = run & (np.isin(tracks, ids) | np.isin(corrected, ids))
            if (wider == involved).all():
                break
            involved = wider
        corrected[involved] = tracks[involved]
    return corrected


def _sure_runs(poses: Followed) -> IntArray:
    """Number the runs of untracked poses. A link in doubt is cut: it could mix two animals."""
    order = np.argsort(poses.animal, kind="stable")
    starts = np.diff(poses.animal[order], prepend=-1) != 0
    starts |= poses.margin[order] < DECIDED
    runs = np.empty(len(order), np.int64)
    runs[order] = np.cumsum(starts) - 1
    return runs
