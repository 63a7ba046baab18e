"""Saving what is in memory under the same rules as a batch."""

import os
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from poseprior import io
from poseprior.batch import plan, publish
from poseprior.errors import PosepriorError
from poseprior.io import guard
from poseprior.poses import Poses, Refinement

if TYPE_CHECKING:
    from poseprior.prior.prior import Prior


def save(
    value: "Refinement | Poses | Prior",
    path: str | os.PathLike[str] | None,
    force: bool,
    image_size: tuple[int, int] | None,
) -> Path:
    """Write ``value`` to ``path``, or to its default place, and return where."""
    poses = value.poses if isinstance(value, Refinement) else value
    source = poses.source if isinstance(poses, Poses) else None
    if source:
        target = plan.target_of(source, path)
    elif path is not None:
        target = Path(path)
    else:
        raise PosepriorError("this did not come from a file, so say where to save it")
    if isinstance(value, Refinement):
        check = partial(publish.check, source, target, force=force)
        check()
        publish.publish([value], source, target, about={}, image_size=image_size, approve=check)
        return target
    if isinstance(value, Poses) and not force:
        publish.refuse_other_origin(source, target)
    with guard.claimed(target, [source], force=force, folder=bool(source and source.is_dir())):
        if isinstance(value, Poses):
            io.save(value, target, image_size=image_size)
        else:
            _save_prior(value, target)
    return target


def _save_prior(value: object, target: Path) -> None:
    from poseprior.prior import storage
    from poseprior.prior.prior import Prior

    if not isinstance(value, Prior):
        raise PosepriorError(
            f"expected a refinement, poses or a prior to save, found {type(value).__name__}"
        )
    storage.save_prior(value, target)
