"""Files of one recording from several cameras, and files of 3D tracks."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from poseprior import io
from poseprior.batch import publish
from poseprior.batch.plan import Job
from poseprior.batch.resume import Request
from poseprior.errors import PosepriorError, concerning
from poseprior.io import tracks_3d
from poseprior.io.output import claimed, file_state
from poseprior.poses import Refinement
from poseprior.refine import together
from poseprior.refine.views import spatial
from poseprior.wording import counted


def refine_views(
    jobs: Sequence[Job], request: Request, calibration: Path | None, xyz: Path | None
) -> list[Refinement]:
    """Refine the files as views of one recording. Nothing is written unless they all fit."""
    from poseprior.io.anipose import write_xyz

    settings, sources = request.settings, [job.source for job in jobs]
    if xyz and xyz.suffix.lower() != ".csv":
        raise PosepriorError(f"{xyz}: expected the 3D track's name to end in .csv")
    if xyz and xyz.resolve() in [job.target.resolve() for job in jobs]:
        raise PosepriorError(f"{xyz}: a refined view goes here: give the 3D track another name")

    def approve(job: Job) -> None:
        publish.approve(job, states[job], force=request.force)

    with claimed(xyz, [calibration, *sources], force=request.force):
        states = {job: file_state(job.source) for job in jobs}
        inputs = [io.load(source, settings.image_size) for source in sources]
        for job in jobs:
            approve(job)
        results, track = together.refine_views(
            inputs, list(map(str, sources)), calibration, settings
        )
        for job, result in zip(jobs, results, strict=True):
            publish.publish(
                [result],
                job.source,
                job.target,
                about={"views": [source.name for source in sources]},
                image_size=settings.image_size,
                approve=partial(approve, job),
            )
        if xyz and track:
            write_xyz(track, xyz)
    return results


def refine_3d(job: Job, request: Request) -> str | None:
    """Refine a table of 3D tracks, and say what changed. None means that it is no such table."""
    if (poses := tracks_3d.load(job.source)) is None:
        return None
    with claimed(job.target, [job.source], force=request.force):
        xyz = np.dstack([poses.xy, np.asarray(poses.scores)])
        with concerning(job.source):
            views = together.refine_in_place(spatial.projections(poses, xyz), request.settings)
        xyz, repaired = spatial.combined(xyz, views)
        tracks_3d.save(replace(poses, xy=xyz[..., :2], scores=xyz[..., 2]), job.source, job.target)
    return (
        f"Refined the 3D track {job.source} -> {job.target}: repaired {repaired.sum():,} of "
        f"{counted(int(poses.present.sum()), 'point')}. Its gaps and scores are as they were."
    )
