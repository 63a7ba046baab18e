"""The options of ``refine`` that change its work, and what a notebook does with the result."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from common import print_table, write_views

import poseprior
from poseprior.evaluate.corruptions import FaultyDetector
from poseprior.poses import Poses
from timing import scenes, writers
from timing.meter import Job, Task, call, print_jobs, series

SIZES = 300, 20_000
MEMBERS, FILES = 3, 10


def flagged(folder: Path, count: int) -> Task:
    source = writers.created(poses := scenes.video(count), folder / "poses.csv")
    return Task(
        ["refine", source, "--repair", "none"], partial(poseprior.refine, poses, repair="none")
    )


def under_prior(folder: Path, count: int) -> Task:
    prior = poseprior.save(poseprior.fit(scenes.video(300)), folder / "prior.npz")
    source = writers.created(poses := scenes.video(count), folder / "poses.csv")
    return Task(["refine", source, "--prior", prior], partial(poseprior.refine, poses, prior=prior))


def separately(folder: Path, count: int) -> Task:
    clips = [scenes.video(count).take(rows) for rows in np.array_split(np.arange(count), FILES)]
    sources = [writers.created(clip, folder / f"{at}.csv") for at, clip in enumerate(clips)]
    return Task(
        ["refine", *sources, "--separately"], partial(poseprior.refine, clips, separately=True)
    )


def ensemble(folder: Path, count: int) -> Task:
    xyz, body = scenes.motion()
    seen = [FaultyDetector().watch(200 * xyz[:count, :, ::2], body.legs, n) for n in range(MEMBERS)]
    members = [Poses(each.xy, each.scores, body.names, np.arange(count)) for each in seen]
    sources = [writers.created(each, folder / f"{at}.csv") for at, each in enumerate(members)]
    return Task(
        ["refine", *sources, "--ensemble", "-o", folder / "merged.csv"],
        partial(poseprior.refine, members, ensemble=True),
    )


def cameras(folder: Path, count: int, *, calibrated: bool) -> Task:
    xyz, body = scenes.motion()
    sources = write_views(xyz[:count], body, folder)
    calibration = folder / "calibration.toml" if calibrated else None
    flags = ["--calibration", calibration, "--xyz", folder / "xyz.csv"] if calibrated else []
    views = list(map(poseprior.load, sources))
    return Task(
        ["refine", *sources, "--views", *flags],
        partial(poseprior.refine, views, views=True, calibration=calibration),
    )


def mirror(folder: Path, count: int) -> Task:
    xyz, body = scenes.motion()
    top, side = map(poseprior.load, write_views(xyz[:count], body, folder)[:2])
    names = tuple(f"{name}_{view}" for view in ("top", "side") for name in body.names)
    xy, scores = np.hstack([top.xy, side.xy]), np.hstack([top.scores, side.scores])
    poses = replace(top, xy=xy, scores=scores, names=names, source=None)
    source = writers.created(poses, folder / "mirror.csv")
    return Task(["refine", source], partial(poseprior.refine, poses))


def options(folder: Path) -> None:
    """Print a table of the options, and one of a ``Result``'s methods. Sizes are frames."""
    jobs = [
        Job("`--repair none`", flagged, SIZES),
        Job("`--prior`", under_prior, SIZES),
        Job(f"`--separately`, {FILES} files", separately, SIZES),
        Job(f"`--ensemble`, {MEMBERS} members", ensemble, SIZES),
        Job("`--views`, 3 cameras", partial(cameras, calibrated=False), SIZES),
        Job("`--views --calibration --xyz`", partial(cameras, calibrated=True), SIZES),
        Job("Two views in one file", mirror, SIZES),
    ]
    print_jobs(jobs, folder)
    results = [poseprior.refine(scenes.video(count)) for count in (SIZES[0], scenes.HOUR)]
    rows = (
        [f"`{method}()`", series(call(getattr(result, method)) for result in results)]
        for method in ("summary", "changes", "plot")
    )
    print_table(["A `Result`'s", f"Seconds for {SIZES[0]} / {scenes.HOUR:,} frames"], rows)
