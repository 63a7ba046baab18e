"""The telling poses of a file: those that go into a page, and those to relabel.

A detector has most to learn from frames that are implausible and unlike each other.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from poseprior.arrays import FloatArray, IntArray
from poseprior.poses import Refinement, body_size
from poseprior.report.survey import EVENT_GAP, Source, Survey, pieces, spaced, survey
from poseprior.rowwise import RowWise, joined

_REACH = 30  # frames kept on each side of a listed change
_FAVOURED = 8  # changes, after which one gets pictures of half as many frames as the largest
_STRETCH = 120  # frames in each of the stretches that are kept from all along a video
_RELABELLED = 20  # as many frames as DeepLabCut extracts from a video by default
_CANDIDATES_EACH = 3
_PLAUSIBLE = 0.2  # a pose that fits the prior better than this share of poses is no suspect
_STEPS_EACH = 10
_SAME_SCENE = 30  # frames, within which pictures look alike whatever the detector made of them


@dataclass(frozen=True, eq=False)
class Excerpt(RowWise):
    """Some poses of a refinement, in the file's order.

    Attributes:
        rows: (poses,) their rows in the whole file.
        labels: (poses,) the frame number, or the image's name or id.
        refinement: The poses.
    """

    rows: IntArray
    labels: NDArray[Any]
    refinement: Refinement

    def positions(self, rows: IntArray) -> IntArray:
        """Return where these rows of the file are in the excerpt."""
        return np.searchsorted(self.rows, rows)

    def labels_of(self, rows: IntArray) -> list[Any]:
        """Return what the user's other tools call these rows' frames or images."""
        return list(self.labels[self.positions(rows)].tolist())


def gather(source: Source, survey: Survey, rows: IntArray) -> Excerpt:
    """Read these rows of ``source``."""
    rows = np.unique(rows)
    parts, start = [], 0
    for piece in pieces(source):
        stop = start + len(piece.poses)
        here = rows[np.searchsorted(rows, start) : np.searchsorted(rows, stop)]
        parts.append(piece.take(here - start))
        start = stop
    kept = joined(parts)
    named = [kept.original.images, kept.original.frames, survey.steps[rows]]
    return Excerpt(rows, next(labels for labels in named if labels is not None), kept)


def ranks(
    survey: Survey, changes: Sequence[int], others: Sequence[int], elsewhere: Sequence[int]
) -> FloatArray:
    """Return (rows,) each pose's turn for a place in the page. Poses of one frame share theirs.

    First come the rows ``changes`` and ``others``, in their order; then the frames around
    ``changes`` and around the frames ``elsewhere``, where other views changed, nearest first; then
    stretches that are evenly spread however many are kept.
    """
    steps = survey.distinct_steps
    stretches = steps // (_STRETCH if survey.video else 1)
    golden = (np.sqrt(5) - 1) / 2
    turns = _REACH + 1 + stretches * golden % 1
    if survey.video:
        for step in [*survey.steps[list(changes)], *elsewhere]:
            near = slice(*np.searchsorted(steps, [step - _REACH, step + _REACH + 1]))
            turns[near] = np.minimum(turns[near], np.abs(steps[near] - step))
    listed = np.searchsorted(steps, survey.steps[[*changes, *others]])
    np.minimum.at(turns, listed, np.arange(-len(listed), 0, dtype=float))
    return np.asarray(turns[np.searchsorted(steps, survey.steps)])


def picture_order(
    survey: Survey, rows: IntArray, turns: FloatArray, changes: Sequence[int], others: Sequence[int]
) -> IntArray:
    """Return the positions in ``rows``, whose turns these are, by their claim to a picture.

    In a video, the rows ``changes`` and ``others`` come first. Each change then shows its own
    animal, and the larger ones for more frames.
    """
    if not survey.video:
        return np.argsort(turns, kind="stable")
    distances = np.where(np.isin(rows, others), 0, np.inf)
    steps, tracks = survey.steps[rows], survey.tracks[rows]
    for place, row in enumerate(changes):
        own = tracks == survey.tracks[row]
        away = np.abs(steps[own] - survey.steps[row]) * (place + _FAVOURED)
        distances[own] = np.minimum(distances[own], away)
    return np.lexsort((turns, distances))


def first_in_turn(turns: FloatArray, count: int) -> IntArray:
    """Return up to ``count`` positions with the lowest turns. Equal turns go in or out together."""
    if count >= len(turns):
        return np.arange(len(turns))
    return np.flatnonzero(turns < np.partition(turns, count)[count])


def frames_to_relabel(source: Source, count: int = _RELABELLED) -> list[int] | list[str]:
    """Return up to ``count`` frame numbers, or images' names for stills, the most useful first.

    It lists at most a tenth of a file, and no pose that is plausible enough.
    """
    surveyed = survey(source)
    suspects = least_plausible(surveyed, count)
    excerpt = gather(source, surveyed, suspects)
    return excerpt.labels_of(most_varied(suspects, excerpt, surveyed, count))


def least_plausible(surveyed: Survey, count: int = _RELABELLED) -> IntArray:
    """Return the rows of the least plausible poses, worst first and apart in time.

    Where the method gives no plausibility, or the same for several, larger repairs come first.
    """
    wanted = _CANDIDATES_EACH * _affordable(surveyed, count)
    unranked = np.isnan(surveyed.plausibility) & surveyed.repairs.any(axis=1)
    usable = (surveyed.plausibility <= _PLAUSIBLE) | unranked
    usable &= ~surveyed.skipped & (surveyed.shown > 0)
    if surveyed.video:
        usable &= surveyed.steps > 0  # DeepLabCut's extraction drops frame 0 from a list.
    rows = np.flatnonzero(usable)
    plausibility = np.nan_to_num(surveyed.plausibility[rows], nan=1)
    order = np.lexsort((-surveyed.largest[rows].sum(axis=1), plausibility))
    # At most half of the file is ruled out, so that spacing does not bring in plausible poses.
    gap = np.clip(len(surveyed.distinct_steps) // (4 * max(wanted, 1)), 2, EVENT_GAP)
    return spaced(rows[order], surveyed.steps, int(gap) if surveyed.video else 1, wanted)


def most_varied(
    suspects: IntArray, excerpt: Excerpt, surveyed: Survey, count: int = _RELABELLED
) -> IntArray:
    """Return the rows to relabel, out of ``suspects``.

    Each next one is the furthest in shape from those already chosen, weighted by how suspect it is.
    """
    if not len(suspects):
        return suspects
    distances = _shape_distances(excerpt.refinement.xy[excerpt.positions(suspects)])
    if surveyed.video:
        steps = surveyed.steps[suspects]
        distances *= np.minimum(np.abs(steps[:, None] - steps) / _SAME_SCENE, 1)
    labels = np.array(excerpt.labels_of(suspects))
    weights = np.linspace(1, 0.3, len(suspects))
    nearest = np.ones(len(suspects))
    chosen: list[int] = []
    while weights.any() and len(chosen) < _affordable(surveyed, count):
        chosen.append(int(np.argmax(weights * (nearest + 1e-6))))
        nearest = distances[chosen].min(axis=0)
        weights[labels == labels[chosen[-1]]] = 0  # An image is labelled once, for all its animals.
    return np.asarray(suspects[chosen])


def _affordable(surveyed: Survey, count: int) -> int:
    return min(count, -(-len(surveyed.distinct_steps) // _STEPS_EACH))


def _shape_distances(xy: FloatArray) -> FloatArray:
    """Return (poses, poses) mean distances between shared points, position and size aside."""
    sizes = np.fmax(body_size(xy), 1e-9)[:, None, None]
    shapes = (xy - np.nanmean(xy, axis=1, keepdims=True)) / sizes
    apart = np.linalg.norm(shapes[:, None] - shapes[None], axis=-1)
    shared = np.isfinite(apart).sum(axis=-1)
    return np.where(shared > 0, np.nansum(apart, axis=-1) / np.maximum(shared, 1), 1)
