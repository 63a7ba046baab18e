"""Sorting a file's rows into stills and each animal's track."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from poseprior.arrays import FloatArray, IntArray, quantile
from poseprior.poses import Poses, body_size
from poseprior.prior.membership import refinable
from poseprior.refine.refiner import Clip
from poseprior.refine.settings import Settings
from poseprior.scores import CONFIDENT, reaching, sure_score

_OFF_ANY_IMAGE = 1e9  # pixels; such a coordinate is a placeholder, and would overflow float32
_FEWEST_PAIRS, _MOST_PAIRS = 3, 300  # of consecutive rows, for telling whether they are frames
_APART, _AS_FAR = 0.15, 0.75  # shares of body size, and of the distance between any two rows


def treated_as_video(poses: Poses, settings: Settings) -> bool:
    """Return whether the rows are to be treated as frames."""
    if not settings.uses_time:
        return False
    if settings.video is not None:
        return settings.video
    return poses.frames is not None and not poses.labels and not unrelated(poses)


def may_be_confused(poses: Poses, settings: Settings) -> bool:
    """Say whether an input that starts with these poses has animals to link."""
    if poses.tracks is None or not settings.uses_time or settings.video is False:
        return False
    if poses.frames is None or (poses.labels and not settings.video):
        return False
    # A prediction that a person corrected has no track, but is no second animal.
    untracked = (poses.tracks < 0) & ~np.isin(poses.frames, poses.frames[~poses.unlocked])
    if untracked.any() or poses.pools is None or poses.tracks.max(initial=0) == 0:
        return bool(untracked.any() or poses.tracks.max(initial=0) > 0)
    tracked = poses.tracks >= 0
    return len(np.unique(poses.tracks[tracked])) > len(np.unique(poses.pools[tracked]))


def unrelated(poses: Poses) -> bool:
    """Say whether consecutive rows of an animal are far apart, and hardly closer than any two."""
    if poses.frames is None or poses.labels or len(poses) <= _FEWEST_PAIRS:
        return False
    tracks = poses.animals
    order = np.lexsort((poses.frames, tracks))
    steps = np.diff(poses.frames[order])
    [pairs] = np.nonzero((np.diff(tracks[order]) == 0) & (steps == 1) & (tracks[order[1:]] >= 0))
    pairs = pairs[:: 1 + len(pairs) // _MOST_PAIRS]
    before, after = (poses.xy[order[pairs + lag]] for lag in (0, 1))
    if poses.scores is not None:
        scores = poses.scores[order[pairs]]
        before[~reaching(before, scores, sure_score(before, scores), CONFIDENT)] = np.nan
    others = np.roll(after, len(pairs) // 3, axis=0)
    near, far = (np.maximum(*np.abs(each - before).T).T for each in (after, others))
    known = np.isfinite(near + far)
    if known.any(axis=1).sum() < _FEWEST_PAIRS:
        return False
    sizes = body_size(before[known.any(axis=1)])
    size, step, apart = (quantile(each, 0.5) for each in (sizes, near[known], far[known]))
    return bool(step > max(_APART * size, _AS_FAR * apart) > 0)


def numbered(poses: Poses, settings: Settings, start: int = 0) -> Poses:
    """Give frame numbers from ``start`` to stills that the user has declared to be video.

    Each image is a frame, in the order in which it first appears. With no images, each animal's
    rows are its frames.
    """
    if poses.frames is not None or not settings.video:
        return poses
    if poses.images is None:
        tracks = poses.animals
        order = np.argsort(tracks, kind="stable")
        frames = np.empty(len(poses), int)
        frames[order] = np.arange(len(poses)) - np.searchsorted(tracks[order], tracks[order])
        return replace(poses, frames=start + frames)
    if poses.images.dtype.kind in "iu":
        return replace(poses, frames=poses.images)
    _, first, image = np.unique(poses.images, return_index=True, return_inverse=True)
    return replace(poses, frames=start + first.argsort().argsort()[image])


def numbered_on(pieces: Iterable[Poses], settings: Settings) -> Iterator[Poses]:
    """Number the consecutive pieces of one file, each from where the last one ended."""
    start = 0
    for piece in pieces:
        yield (piece := numbered(piece, settings, start))
        if piece.frames is not None:
            start = int(piece.frames.max(initial=start - 1)) + 1


def split(poses: Poses, settings: Settings) -> tuple[IntArray, list[IntArray]]:
    """Return the rows that are stills, and the rows of each track in order of time.

    A track that claims two poses in one frame has no identity there, so both are stills. So is
    a frame with neither neighbour. Locked rows are left out.
    """
    rows = np.flatnonzero(poses.unlocked)
    if poses.frames is None or len(rows) < 2 or not treated_as_video(poses, settings):
        return rows, []
    tracks = poses.animals
    order = rows[np.lexsort((poses.frames[rows], tracks[rows]))]
    steps = np.full(len(order) + 1, -1)  # in frames, on each side of each row; -1 between tracks
    steps[1:-1] = np.where(np.diff(tracks[order]), -1, np.diff(poses.frames[order]))
    before, after = steps[:-1], steps[1:]
    still = (tracks[order] < 0) | (before == 0) | (after == 0) | ((before != 1) & (after != 1))
    tracked = order[~still]
    clips = np.split(tracked, np.flatnonzero(np.diff(tracks[tracked])) + 1)
    return np.sort(order[still]), [clip for clip in clips if len(clip)]


def cells_at(rows: IntArray, columns: IntArray) -> tuple[slice | IntArray, ...]:
    """Return the index of these rows and columns, with slices where it can, which are faster."""
    index = _run_of(rows), _run_of(columns)
    return index if any(isinstance(part, slice) for part in index) else np.ix_(rows, columns)


def _run_of(places: IntArray) -> slice | IntArray:
    consecutive = len(places) == 1 or (len(places) and (places[1:] - places[:-1] == 1).all())
    return slice(places[0], places[-1] + 1) if consecutive else places


def points_of(
    poses: Poses, rows: IntArray, columns: IntArray
) -> tuple[FloatArray, FloatArray | None]:
    """Return the coordinates and scores at these rows and columns."""
    cells = cells_at(rows, columns)
    xy = poses.xy[cells].astype(float)
    xy[~(np.abs(xy[..., 0]) + np.abs(xy[..., 1]) < _OFF_ANY_IMAGE)] = np.nan
    return xy, None if poses.scores is None or poses.labels else poses.scores[cells].copy()


def clips_of(
    poses: Poses, groups: list[IntArray], columns: IntArray, *, video: bool
) -> list[tuple[IntArray, Clip]]:
    """Return one body's clip in each group of rows, with its rows. Empty clips are left out.

    Of stills, only those are taken that have a shape to correct.
    """
    clips = []
    for rows in filter(len, groups):
        frames = poses.frames[rows] if video and poses.frames is not None else None
        candidates = poses.candidates and poses.candidates.at(cells_at(rows, columns))
        clip = Clip(*points_of(poses, rows, columns), frames, candidates)
        if not video:
            usable = refinable(clip.xy)
            rows, clip = rows[usable], clip.take(usable)
        if np.isfinite(clip.xy[..., 0]).any():
            clips.append((rows, clip))
    return clips


def canonical(names: tuple[str, ...]) -> tuple[str, ...]:
    """Return what all orders of ``names`` have in common. Repeated names have only one order."""
    return tuple(sorted(names)) if len(set(names)) == len(names) else names


def columns_of(names: tuple[str, ...], own: tuple[str, ...] | None) -> IntArray:
    """Return where each of ``names`` is among ``own``, if those are the same in another order."""
    if not own or own == names or canonical(own) != canonical(names):
        return np.arange(len(names))
    return np.array([own.index(name) for name in names])
