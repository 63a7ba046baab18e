"""The verbs that need no PyTorch. The command goes from file to file; Python works in memory."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from common import best_time, print_table

import poseprior
from poseprior import demo, schemes
from poseprior.poses import Poses
from poseprior.report import write_report
from timing import peers, scenes, writers
from timing.meter import Job, Task, print_jobs
from timing.scenes import HOUR

MEDIAN = "median filter"


def refine(
    scene: Callable[..., Poses], folder: Path, count: int, *, method: str = "bayes", **kind: int
) -> Task:
    poses = scene(count, **kind)
    source = writers.created(poses, folder / "poses.csv")
    median = partial(peers.median_filtered, source, folder / "median.csv")
    return Task(
        ["refine", source, "--method", method],
        partial(poseprior.refine, poses, method=method),
        median,
    )


def refine_h5(folder: Path, count: int) -> Task:
    writers.dlc_h5(poses := scenes.video(count), source := folder / "poses.h5")
    median = partial(peers.median_filtered, source, folder / "median.h5")
    return Task(["refine", source], partial(poseprior.refine, poses), median)


def refining(folder: Path) -> None:
    """Print the main job's table. Sizes are poses, of one animal with 15 keypoints unless said."""
    video, stills = partial(refine, scenes.video), partial(refine, scenes.stills)
    jobs = [
        Job("Video", video, (300, HOUR), MEDIAN),
        Job("Video, h5", refine_h5, (300, HOUR), MEDIAN),
        Job("Video, 4 keypoints", partial(video, keypoints=4), (1, 1_000_000)),
        Job("Video, 39 keypoints", partial(video, keypoints=39), (300, 10_000), MEDIAN),
        Job("Video, 5 animals", partial(video, animals=5), (300, 20_000)),
        Job("Stills", stills, (1, 300, 20_000)),
        Job("Stills, 4 keypoints", partial(stills, keypoints=4), (300, 10_000)),
        Job("Stills, 39 keypoints", partial(stills, keypoints=39), (300, 1000)),
        Job("Stills, `admm`", partial(stills, method="admm"), (300, 30_000)),
    ]
    print_jobs(jobs, folder)


def frames(folder: Path) -> None:
    """Print the time for one frame after another, a call for each, under a saved prior."""
    poses = scenes.video(500)
    taught, later = poses.take(slice(300)), [poses.take(slice(n, n + 1)) for n in range(300, 500)]

    def row(title: str, video: bool) -> list[object]:
        prior = poseprior.save(poseprior.fit(taught, video=video), folder / f"{video}.npz")
        calls = (partial(poseprior.refine, frame, prior=prior) for frame in later)
        first, *rest = (1000 * best_time(call, 1, warm_up=False) for call in calls)
        return [title, first, *np.quantile(rest, [0.5, 0.95])]

    header = ["Prior fitted to", "First frame, ms", "Median of the rest", "95th percentile"]
    print_table(header, (row(*each) for each in (("Stills", False), ("Video", True))))


def evaluate(folder: Path, count: int) -> Task:
    truth, ids = scenes.labels(count), np.arange(count)
    found = replace(scenes.stills(count), images=ids)
    paths = writers.created(found, folder / "found.json"), folder / "labels.json"
    writers.coco_labels(truth, paths[1])
    return Task(
        ["evaluate", *paths],
        partial(poseprior.evaluate, found, replace(truth, images=ids)),
        partial(peers.coco_scored, *paths, len(truth.names)),
    )


def fit(scene: Callable[[int], Poses], folder: Path, count: int) -> Task:
    poses = scene(count)
    source = writers.created(poses, folder / "poses.csv")
    return Task(["fit", source, "-o", folder / "prior.npz"], partial(poseprior.fit, poses))


def map_names(folder: Path, count: int) -> Task:
    poses = scenes.video(count, keypoints=39)
    source = writers.created(poses, folder / "poses.csv")
    return Task(["schemes", source], partial(schemes.resolve, poses.names, len(poses.names)))


def demonstrate(folder: Path, count: int) -> Task:
    return Task(["demo", "-o", folder], partial(demo.run, folder))


def report(folder: Path, count: int) -> Task:
    poses = scenes.video(count)
    source = writers.created(poses, folder / "poses.csv")
    return Task(
        ["refine", source, "--report", folder / "command.html"],
        lambda: write_report({"poses": poseprior.refine(poses)}, folder / "python.html"),
    )


def overlay(folder: Path, count: int) -> Task:
    from poseprior.report.overlay import write_overlay

    refined = poseprior.save(poseprior.refine(scenes.video(count)), folder / "poses.csv")
    inputs, target = (scenes.film(folder / "in.mp4", count), refined), folder / "out.mp4"
    return Task(["overlay", *inputs, "-o", target], partial(write_overlay, *inputs, target))


def others(folder: Path) -> None:
    """Print the other verbs' table. Sizes are poses or frames."""
    jobs = [
        Job("`evaluate`, COCO", evaluate, (300, 10_000), "pycocotools"),
        Job("`fit`, labels", partial(fit, scenes.labels), (100, 1000)),
        Job("`schemes`, 39 keypoints", map_names, (300, 20_000)),
        Job("`demo`", demonstrate, (demo.FRAMES,), grows=False),
        Job("`refine --report`", report, (300, 30_000)),
        Job("`overlay`, 1080p at 30 fps", overlay, (30, 300)),
    ]
    print_jobs(jobs, folder)
