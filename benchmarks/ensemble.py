"""`refine --ensemble` beside ensemble-kalman-smoother (EKS), given the same members.

    python benchmarks/ensemble.py --peers peers/bin/python

`video.py` says how to install the peers. No member took part in any truth.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import video_scenes
from common import data_folder, print_table
from video import bridged
from video_scenes import FaultyDetector

from poseprior import io
from poseprior.poses import Poses, body_size

Truth = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Rows, their points, and their body sizes."""


def imitated(truth: np.ndarray, detectors: list[FaultyDetector], shared: FaultyDetector):
    """Return members that each add their own faults to those that all of them share."""
    [common] = video_scenes.watch([truth], shared).seen
    members = []
    for seed, detector in enumerate(detectors, 1):
        seen = video_scenes.watch([common.xy] * (seed + 1), detector).seen[seed]
        # EKS takes no gaps, so both tools get them bridged, with a low score.
        scores = np.nan_to_num(np.minimum(seen.scores, common.scores), nan=0.01)
        members.append(Poses(bridged(seen.xy), scores, seen.names, seen.frames))
    sizes = np.full(len(truth), np.median(body_size(truth)))
    return members, (np.arange(len(truth)), truth, sizes)


def scenes() -> Iterator[tuple[str, list[Poses], Truth]]:
    folder = data_folder() / "video" / "mirror_mouse"
    truth = np.load(folder / "ensemble.npz")
    mice = [io.load(path) for path in sorted(folder.glob("*.csv"))]
    yield "real mouse, 3 networks", mice, (truth["rows"], truth["xy"], truth["size"])
    clips = video_scenes.captured("dog_mann", list(range(20)))
    dogs = [video_scenes.film(dog, 15, 47 * n) for n, dog in enumerate(clips * 5)]
    dog, usual, none = np.concatenate(dogs[:5]), FaultyDetector(), video_scenes.FAULTLESS
    shared = FaultyDetector(jitter=0.006, jumps=0.01, sticking=0, gaps=0, side_swaps=0.02)
    bad = FaultyDetector(jitter=0.04, jumps=0.3, overconfidence=0.8)
    yield "dog, 3 members", *imitated(dog, [usual] * 3, none)
    yield "dog, 5 members", *imitated(dog, [usual] * 5, none)
    yield "dog, 3 with faults in common", *imitated(dog, [usual] * 3, shared)
    yield "dog, 3 with a bad one first", *imitated(dog, [bad, usual, usual], none)
    yield "dog, 3 members, long", *imitated(np.concatenate(dogs)[:18_000], [usual] * 3, none)


def error(xy: np.ndarray, truth: Truth) -> float:
    rows, points, sizes = truth
    return 100 * float(np.nanmean(np.linalg.norm(xy[rows] - points, axis=-1) / sizes[:, None]))


def processor_seconds(line: list[object]) -> float:
    before = sum(os.times()[2:4])
    subprocess.run(list(map(str, line)), capture_output=True, check=True)
    return sum(os.times()[2:4]) - before


def row(title: str, members: list[Poses], truth: Truth, peers: str, scratch: Path) -> list[object]:
    paths = [scratch / f"{number}.csv" for number in range(len(members))]
    for path, member in zip(paths, members, strict=True):
        io.create(member, path)
    theirs, ours = scratch / "eks.csv", scratch / "ours.csv"
    script = Path(__file__).with_name("ensemble_peer.py")
    slow = processor_seconds([peers, script, theirs, *paths])
    command = [sys.executable, "-m", "poseprior", "refine", *paths, "--ensemble", "-o", ours]
    fast = min(processor_seconds(command) for _ in range(2))  # the first may compile
    answers = np.median([each.xy for each in members], axis=0), io.load(theirs).xy, io.load(ours).xy
    errors = [error(xy, truth) for xy in answers]
    best = min(error(each.xy, truth) for each in members)
    return [title, f"{len(members[0]):,}", best, *errors, errors[2] / errors[1], slow, fast]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", required=True, help="the Python that has EKS")
    peers = parser.parse_args().peers

    def rows() -> Iterator[list[object]]:
        for scene in scenes():
            with tempfile.TemporaryDirectory() as scratch:
                yield row(*scene, peers, Path(scratch))

    errors = ["best member", "median", "EKS", "poseprior", "ratio"]
    print_table(["scene", "frames", *errors, "EKS, s", "poseprior, s"], rows(), digits=2)


if __name__ == "__main__":
    main()
