"""Generated clips, as a detector's files, for tests of whole runs."""

from functools import cache

import numpy as np

from poseprior import io, rig, schemes
from poseprior.evaluate.corruptions import FaultyDetector
from poseprior.poses import Poses
from poseprior.refine import pipeline, sampling

PAWS = [f"{side}_{end}_paw" for side in ("left", "right") for end in ("front", "back")]
NAMES = ("nose", "neck", "tail_base", *PAWS)


@cache
def filmed(frames=60, seed=0, names=NAMES):
    """Return a walking dog's true poses, and what a faulty detector makes of them."""
    [body] = schemes.resolve(names, len(names)).bodies
    xyz = body.anatomy @ rig.sample_motion(frames, 30, "dog", "walk", seed=seed)
    xyz -= xyz.mean(axis=1, keepdims=True)
    xy = 150 * rig.project(xyz, rig.sample_cameras(1, seed, views="side")[0]) + (640, 360)
    seen = FaultyDetector().watch(xy, body.legs, seed)
    truth = Poses(xy, names=names, frames=np.arange(frames))
    return truth, Poses(seen.xy, seen.scores, names, truth.frames)


def write_clip(path, seed=0, frames=60):
    io.create(filmed(frames, seed)[1], path)
    return path


def write_clips(folder, *names):
    for seed, name in enumerate(names):
        write_clip(folder / name, seed)
    return folder


def tree(folder):
    """Return every file under the folder, hidden ones too, with its bytes."""
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def names_of(jobs):
    return sorted(job.source.name for job in jobs)


def refined_under(prior, poses, settings):
    """Refine all of the poses at once, under a prior that is already learnt."""
    model = pipeline.adapt(sampling.scan([poses], settings), prior, settings)
    return pipeline.apply(poses, model)
