"""Refining any number of rows in bounded memory, in windows that overlap so that no seam shows."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import TypeVar

import numpy as np

from poseprior import progress
from poseprior.kernels.runtime import cores
from poseprior.poses import Poses, Refinement
from poseprior.refine import pipeline
from poseprior.refine.identities import changes
from poseprior.refine.rows import numbered_on
from poseprior.rowwise import joined

Window = tuple[Poses, slice]
"""Consecutive rows, and which of them have their full context on both sides."""

Item = TypeVar("Item")

WINDOW_POINTS = 1 << 17
"""About how many points a window has. More would not stay in the caches; fewer repeat context."""

MOST_AT_ONCE = 4
"""How many windows are refined side by side, if there are the cores. This bounds the memory."""


def refined(pieces: Iterable[Poses], model: pipeline.FileModel) -> Iterator[Refinement]:
    """Refine the consecutive ``pieces`` of one input, and yield its rows in order."""
    rest = (replace(piece, linked=None) for piece in pieces)
    first, links, settings = next(rest), model.links, model.settings
    apply = partial(_by_animals, model=model)

    def refine(placed: tuple[int, Window]) -> Refinement:
        start, (poses, wanted) = placed
        if links is None:
            return apply(poses).take(wanted)
        own = links.take(slice(start, start + len(poses)))
        return changes.refined_along(poses, own, apply, settings, model.kept).take(wanted)

    queue = _placed(windows(numbered_on(chain([first], rest), settings), model.context))
    parts = _side_by_side(refine, queue, min(cores(), MOST_AT_ONCE))
    if links is not None:
        parts = changes.corrected(parts, links, settings)
    return parts if first.frames is not None else map(_unnumbered, parts)


def _placed(queue: Iterable[Window]) -> Iterator[tuple[int, Window]]:
    """Yield each window with the place of its first row in the input."""
    done = 0
    for poses, wanted in queue:
        yield done - wanted.start, (poses, wanted)
        done += len(range(len(poses))[wanted])


def _unnumbered(result: Refinement) -> Refinement:
    original, poses = (replace(each, frames=None) for each in (result.original, result.poses))
    return replace(result, original=original, poses=poses)


def refined_whole(poses: Poses, model: pipeline.FileModel) -> Refinement:
    """Refine poses that are all in memory, exactly as if they were a file."""
    parts = []
    with progress.task("Refining", len(poses)) as advance:
        for part in refined([poses], model):
            parts.append(part)
            advance(len(part.poses))
    return replace(joined(parts), original=replace(poses, linked=None))


def windows(pieces: Iterable[Poses], context: int) -> Iterator[Window]:
    """Cut the rows into windows whose wanted parts follow on, with ``context`` frames to spare."""
    held, start = None, 0
    for piece in pieces:
        frames = piece.frames if context else None
        if held is None and frames is not None and np.any(frames[1:] < frames[:-1]):
            held = piece  # A row's neighbours could be anywhere, so this piece is not cut.
            continue
        held = piece if held is None else joined([held, piece])
        margin = context * _most_animals(held)
        size = max(WINDOW_POINTS // held.xy.shape[1], 4 * margin, 1)
        while len(held) > start + size + margin:
            stop = start + size
            yield held.take(slice(stop + margin)), slice(start, stop)
            held, start = held.take(slice(stop - margin, None)), margin
    if held is not None:
        yield held, slice(start, None)


def _most_animals(poses: Poses) -> int:
    if poses.frames is None:
        return 0
    changes = np.flatnonzero(poses.frames[1:] != poses.frames[:-1]) + 1
    return int(np.diff(changes, prepend=0, append=len(poses)).max())


def _by_animals(poses: Poses, model: pipeline.FileModel) -> Refinement:
    """Refine a crowd a few animals at a time: its window is large, to give each one context."""
    count = poses.xy.size // 2 // WINDOW_POINTS
    if count < 2 or poses.tracks is None or poses.frames is None:
        return pipeline.apply(poses, model)
    groups = poses.tracks % count
    rows = [np.flatnonzero(groups == group) for group in np.unique(groups)]
    whole = joined([pipeline.apply(poses.take(group), model) for group in rows])
    return whole.take(np.argsort(np.concatenate(rows)))


def _side_by_side(
    work: Callable[[Item], Refinement], queue: Iterator[Item], threads: int
) -> Iterator[Refinement]:
    """Yield the result for each window in order, while other threads work on the next few."""
    start = list(islice(queue, 2))
    if len(start) < 2:
        yield from map(work, start)
        return
    pool = ThreadPoolExecutor(threads)
    try:
        running: deque[Future[Refinement]] = deque()
        for window in chain(start, queue):
            running.append(pool.submit(work, window))
            if len(running) > threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
