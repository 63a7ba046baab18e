"""Files of several detectors' predictions, merged into one."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from poseprior import io
from poseprior.batch import publish
from poseprior.batch.plan import Job, Walk, target_of
from poseprior.batch.resume import Request
from poseprior.errors import PosepriorError
from poseprior.filenames import short_names
from poseprior.io.output import file_state, refuse_inputs
from poseprior.poses import Refinement
from poseprior.wording import option


def plan(inputs: Sequence[Path], output: str | os.PathLike[str] | None) -> tuple[list[Job], Walk]:
    """Return a job for each member. All have the target of the first."""
    members = list(dict.fromkeys(inputs))
    if folders := [path for path in members if path.is_dir() and not io.recognised(path)]:
        raise PosepriorError(
            f"{folders[0]}: {option('ensemble')} takes the members' files, by name"
        )
    target = target_of(members[0], output)
    refuse_inputs(target, members)
    return [Job(member, target, target.parent) for member in members], Walk()


def refine(jobs: Sequence[Job], request: Request) -> Refinement:
    """Write the members' merged and refined poses as a copy of the first."""
    from poseprior.sources.ensemble import refine_ensemble

    first, size = jobs[0], request.settings.image_size
    state = file_state(first.source)
    members = [io.load(job.source, size) for job in jobs]
    approve = partial(publish.approve, first, state, force=request.force)
    approve()
    labels = short_names([job.source for job in jobs])
    result = refine_ensemble(members, labels, request.settings)
    publish.publish(
        [result], first.source, first.target, about={}, image_size=size, approve=approve
    )
    return result
