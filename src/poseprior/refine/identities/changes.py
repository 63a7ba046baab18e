"""What links do to a refinement: the tracks refined along, the points refused, the poses moved."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from poseprior.arrays import BoolArray
from poseprior.poses import Poses, Reason, Refinement, body_size
from poseprior.refine.settings import Settings
from poseprior.rowwise import joined

if TYPE_CHECKING:
    from poseprior.refine.identities.links import Links

_FAR = 0.25  # of body size
_REFUSED = 0.01  # of its score, for a neighbour's point: the odds against it were 100 to 1


def refined_along(
    poses: Poses,
    links: Links,
    refine: Callable[[Poses], Refinement],
    settings: Settings,
    kept: BoolArray,
) -> Refinement:
    """Refine each animal's own points as one track. Every pose stays in its row.

    ``kept`` (keypoints,) never change.
    """
    foreign = np.unpackbits(links.foreign, axis=1, count=len(kept)).astype(bool)
    hidden = foreign & ~kept & (Reason.IDENTITY in settings.repair)
    own = np.where(hidden[..., None], np.nan, poses.xy)
    result = refine(replace(poses, xy=own, tracks=links.linked))
    after, unplaced = result.poses, hidden & ~result.poses.present
    result.reasons[hidden | (foreign & (result.reasons <= Reason.NOISE))] = Reason.IDENTITY
    # A pose that would mostly go elsewhere may be some other animal's, which must not be lost.
    far = np.linalg.norm(after.xy - poses.xy, axis=-1) > _FAR * body_size(after.xy)[:, None]
    lost = (2 * far.sum(axis=1) >= poses.present.sum(axis=1)) & far.any(axis=1)
    unplaced |= far & lost[:, None]
    back = unplaced | lost[:, None]
    after.xy[back], result.repaired[back] = poses.xy[back], False
    result.reasons[back & ~unplaced] = Reason.KEPT
    for unknown in (result.covariance, result.confidence, result.depth):
        unknown[back] = np.nan
    if after.scores is not None and poses.scores is not None and not settings.keep_scores:
        after.scores[back] = poses.scores[back]
        after.scores[unplaced] *= _REFUSED
        result.repaired[unplaced] = True
    return replace(result, original=poses, poses=replace(after, tracks=poses.tracks))


def corrected(
    parts: Iterable[Refinement], links: Links, settings: Settings
) -> Iterator[Refinement]:
    """Give the poses in the consecutive ``parts`` of one input their right tracks."""
    start, switched = 0, bool((links.corrected != links.given).any())
    for part in _whole_frames(parts) if switched else parts:
        own = links.take(slice(start, start + len(part.poses)))
        start += len(part.poses)
        yield replace(_moved(part, own, settings) if switched else part, crossings=links.crossings)


def _whole_frames(parts: Iterable[Refinement]) -> Iterator[Refinement]:
    held: list[Refinement] = []
    for part in parts:
        whole = joined([*held, part])
        frames = whole.poses.frames
        assert frames is not None
        cut = int(np.flatnonzero(frames != frames[-1]).max(initial=-1)) + 1
        held = [whole.take(slice(cut, None))]
        if cut:
            yield whole.take(slice(cut))
    yield from held


def _moved(part: Refinement, links: Links, settings: Settings) -> Refinement:
    """Change the ids of whole frames' poses, or move the poses to the rows of their slots."""
    given = part.original
    switched = (links.corrected != links.given) & part.poses.present.any(axis=1)
    plain = (part.reasons <= Reason.NOISE) & ~part.repaired & given.present
    part.reasons[plain & switched[:, None]] = Reason.IDENTITY
    if Reason.IDENTITY not in settings.repair:
        return part
    rows = np.arange(len(given))
    poses = replace(part.poses, tracks=links.corrected, id_rows=links.id_rows)
    part = replace(part, poses=poses, switched=switched)
    if not given.slots:
        return part
    assert given.frames is not None
    order = np.empty_like(rows)
    order[np.lexsort((links.given, given.frames))] = np.lexsort((links.corrected, given.frames))
    part = part.take(order)
    # A slot now holds other points, or none, so all that it had or has counts as repaired.
    touched = (order != rows)[:, None] & (given.present | part.poses.present)
    part.reasons[touched & ~part.repaired] = Reason.IDENTITY
    origins = order - rows + (0 if given.origins is None else given.origins[order])
    poses = replace(part.poses, origins=origins)
    return replace(part, original=given, poses=poses, repaired=part.repaired | touched)
