"""The video refiner beside the filters that labs use: error, gait measures and time.

The peers are not dependencies. Give them an environment of their own:

    python -m venv peers
    peers/bin/pip install movement anipose ensemble-kalman-smoother bottleneck
    python benchmarks/video.py --peers peers/bin/python

Every tool reads and writes DeepLabCut csv. Where a peer has several settings in
`video_peers.py`, each scene gets the one that the truth shows to be best; poseprior has none.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from unittest.mock import patch

import numpy as np
import video_scenes
from common import data_folder, print_table
from video_scenes import PAWS, Scene

import poseprior
from poseprior import io
from poseprior.arrays import FloatArray
from poseprior.poses import body_size

PEERS = ("movement", "anipose-median", "anipose-viterbi", "eks")
SLOW_FRAMES = 3600  # Anipose's Viterbi filter gets this much of the hour

Answers = dict[str, list[FloatArray]]


def run(tool: str, peers: str, source: Path, target: Path, *options: str) -> tuple[float, float]:
    """Write ``target``/SETTING/NAME.csv, and return the wall and processor seconds that it took."""
    if tool == "poseprior":
        place = target / "0" if source.is_dir() else target / "0" / source.name
        line = [sys.executable, "-m", "poseprior", "refine", source, "-o", place]
    else:
        line = [peers, Path(__file__).with_name("video_peers.py"), tool, source, target, *options]
    start, before = time.perf_counter(), os.times()
    done = subprocess.run(line, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{tool} failed:\n{done.stderr[-2000:]}")
    after = os.times()
    return time.perf_counter() - start, sum(after[2:4]) - sum(before[2:4])


def bridged(xy: FloatArray) -> FloatArray:
    """Fill gaps linearly, so that no tool is charged for a point that it leaves out."""
    frames, columns = np.arange(len(xy)), xy.reshape(len(xy), -1).T
    filled = [np.interp(frames, frames[np.isfinite(c)], c[np.isfinite(c)]) for c in columns]
    return np.transpose(filled).reshape(xy.shape)


def error(answers: list[FloatArray], truths: list[FloatArray]) -> float:
    """Return the mean distance from the truth, in per cent of body size."""
    misses = [
        np.linalg.norm(xy - truth[: len(xy)], axis=-1) / np.median(body_size(truth))
        for xy, truth in zip(answers, truths, strict=True)
    ]
    return 100 * float(np.concatenate(misses).mean())


def answer(scenes: dict[str, Scene], peers: str | None, scratch: Path) -> dict[str, Answers]:
    """Return, for each scene, the input and each tool's best answer."""
    pooled, files = scratch / "all", {}
    pooled.mkdir()
    for number, (title, scene) in enumerate(scenes.items()):
        (scratch / f"in{number}").mkdir()
        files[title] = [f"{number}-{clip}.csv" for clip in range(len(scene.seen))]
        for name, poses in zip(files[title], scene.seen, strict=True):
            io.create(poses, pooled / name)
            io.create(poses, scratch / f"in{number}" / name)
        run("poseprior", "", scratch / f"in{number}", scratch / "poseprior")
    tools = [*(PEERS if peers else ()), "poseprior"]
    for tool in tools[:-1]:
        run(tool, str(peers), pooled, scratch / tool, "--grid")

    given = {path.name: io.load(path).xy for path in pooled.glob("*.csv")}

    def read(setting: Path, name: str) -> FloatArray:
        """A point that a tool has deleted from every frame is taken from the input."""
        xy = io.load(setting / name).xy
        return bridged(np.where(np.isnan(xy).all(axis=0), given[name], xy))

    def best(tool: str, title: str) -> list[FloatArray]:
        settings = sorted((scratch / tool).iterdir())
        tried = [[read(path, name) for name in files[title]] for path in settings]
        return min(tried, key=lambda answers: error(answers, scenes[title].truths))

    return {
        title: {"input": [bridged(poses.xy) for poses in scene.seen]}
        | {tool: best(tool, title) for tool in tools}
        for title, scene in scenes.items()
    }


def swings(answers: list[FloatArray], scene: Scene) -> Iterator[tuple[float, float]]:
    """Yield each swing's peak speed over the true one, and how late its footfall is, in ms.

    A swing is a stretch in which a paw really moves at over a quarter of its top speed. It ends
    in a footfall when nine tenths of the step have been covered.
    """
    for xy, truth in zip(answers, scene.truths, strict=True):
        for paw in PAWS:
            true_speed, speed = (np.hypot(*np.diff(p[:, paw], axis=0).T) for p in (truth, xy))
            moving = true_speed > np.quantile(true_speed, 0.99) / 4
            edges = np.flatnonzero(np.diff(moving, prepend=False, append=False)).reshape(-1, 2)
            for first, last in edges:
                step, margin = truth[last, paw] - truth[first, paw], (last - first) // 2
                if np.hypot(*step) < 0.2 * video_scenes.PIXELS or last + margin >= len(truth):
                    continue
                falls = []
                for path in (truth, xy):
                    covered = (path[first : last + margin, paw] - truth[first, paw]) @ step
                    reached = np.maximum.accumulate(covered / (step @ step))
                    falls.append(np.interp(0.9, reached, np.arange(len(reached))))
                peak = speed[first:last].max() / true_speed[first:last].max()
                yield peak, 1000 * (falls[1] - falls[0]) / scene.fps


def gait_measures(answers: Answers, scene: Scene) -> dict[str, list[float]]:
    """Return the median peak speed in per cent, and the median delay and error of a footfall."""
    measures = {}
    for tool, clips in answers.items():
        peaks, delays = np.transpose(list(swings(clips, scene)))
        measures[tool] = [100 * np.median(peaks), np.median(delays), np.median(np.abs(delays))]
    return measures


def asymmetry_kept(xy: FloatArray, truth: FloatArray) -> float:
    """Return the per cent that survives of how the front paws differ, half a stride apart."""
    left, right = PAWS[0], PAWS[2]

    def asymmetry(path: FloatArray, lag: int) -> FloatArray:
        own = path - truth[:, 1:3].mean(axis=1, keepdims=True)
        difference = own[:-lag, left] - own[lag:, right]
        return (difference - difference.mean(axis=0)).ravel()

    lag = min(range(4, 30), key=lambda lag: np.square(asymmetry(truth, lag)).mean())
    true = asymmetry(truth, lag)
    return 100 * float(asymmetry(xy, lag) @ true / (true @ true))


def accuracy(peers: str | None, scratch: Path) -> None:
    scenes = video_scenes.scenes() | {"rig with a limp": video_scenes.limping()}
    answers = answer(scenes, peers, scratch)
    tools = list(answers["dog"])
    print("Mean error, % of body size")
    rows = [[t, *(error(answers[t][tool], s.truths) for tool in tools)] for t, s in scenes.items()]
    print_table(["scene", *tools], rows, digits=2)

    rows = []
    for title in ("dog", "rig at 120 fps"):
        measures = gait_measures(answers[title], scenes[title])
        kinds = ("paw's peak speed, % of true", "footfall's delay, ms", "footfall's error, ms")
        rows += [[f"{title}: {k}", *(measures[t][n] for t in tools)] for n, k in enumerate(kinds)]
    lame, truth = answers["rig with a limp"], scenes["rig with a limp"].truths[0]
    rows.append(["limp's asymmetry kept, %", *(asymmetry_kept(lame[t][0], truth) for t in tools)])
    print_table(["measure", *tools], rows)


def without_rig(files: list[poseprior.Poses]) -> list[poseprior.Result]:
    """Refine with the same model and the same names, but no 3D poses."""
    with patch("poseprior.refine.video.refiner.sample_views", return_value=None):
        return poseprior.refine(files)


def labelled(peers: str | None, scratch: Path) -> None:
    """Other labs' tracks, in the frames that people labelled or other networks agree on."""
    tools, rows = PEERS[:2] if peers else (), []
    for folder in sorted((data_folder() / "video").iterdir()):
        paths = sorted(folder.glob("*.csv"))
        files, truths = list(map(io.load, paths)), [np.load(p.with_suffix(".npz")) for p in paths]

        def misses(answers: list[FloatArray], truths=truths) -> FloatArray:
            found = []
            for xy, truth in zip(answers, truths, strict=True):
                distance = np.linalg.norm(xy[truth["rows"]] - truth["xy"], axis=-1)
                share = np.nan_to_num(distance / truth["size"][:, None], nan=1)
                found.append(share[np.isfinite(truth["xy"][..., 0])])
            return np.concatenate(found)

        def capped(answers: list[FloatArray]) -> float:
            return 100 * float(np.minimum(misses(answers), 0.25).mean())

        best = []
        for tool in tools:
            run(tool, str(peers), folder, scratch / tool / folder.name, "--grid")
            settings = (scratch / tool / folder.name).iterdir()
            best.append(min(capped([io.load(s / p.name).xy for p in paths]) for s in settings))
        given, ours = [poses.xy for poses in files], [poseprior.refine(p).xy for p in files]
        old, new = misses(given), misses(ours)
        fixed, broken = (int(((a > 0.1) & (b <= 0.05)).sum()) for a, b in ((old, new), (new, old)))
        rows.append(
            [folder.name, f"{len(old):,}", capped(given), *best, capped(ours), fixed, broken]
        )
    print("Real tracks with a truth: mean error, % of body size, each capped at 25")
    print_table(["set", "points", "input", *tools, "poseprior", "fixed", "broken"], rows, digits=2)


def rig(peers: str | None, scratch: Path) -> None:
    """What the 3D rig buys, on captured dogs and real horses."""
    dogs = video_scenes.captured("dog_mann", list(range(16)))
    views = [video_scenes.film(dog, 15, 47 * n) for n, dog in enumerate(dogs)]
    rows = []
    for title, frames, faults in (
        ("clips of 450 frames", 450, {}),
        ("clips of 450 frames, faults of 30", 450, {"episode": 30}),
        ("clips of 40 frames", 40, {}),
        ("clips of 40 frames, gaps of 20", 40, {"episode": 20, "gaps": 0.2}),
    ):
        truths = [view[-frames:] for view in views]
        seen = video_scenes.watch(truths, video_scenes.FaultyDetector(**faults)).seen
        answers = seen, [without_rig([p])[0] for p in seen], list(map(poseprior.refine, seen))
        everywhere = [np.isfinite(each.xy[..., 0]).any(axis=0) for each in seen]
        kept = [truth[:, shown] for truth, shown in zip(truths, everywhere, strict=True)]
        filled = [
            [bridged(each.xy[:, shown]) for each, shown in zip(files, everywhere, strict=True)]
            for files in answers
        ]
        rows.append([f"dog: {title}; mean error, %", *(error(each, kept) for each in filled)])
    horses = [io.load(path) for path in sorted((data_folder() / "horses").glob("*.csv"))]
    refined = (
        [r.poses for r in results] for results in (without_rig(horses), poseprior.refine(horses))
    )
    counts = [sum(map(stretched, horses, files)) for files in (horses, *refined)]
    rows.append(["horses: overlong cannon bones that pass 0.6", *counts])
    print_table(["measure", "input", "without the rig", "poseprior"], rows, digits=2)


def stretched(given: poseprior.Poses, poses: poseprior.Poses) -> int:
    """Count the cannon bones in ``poses`` that are 1.4 times as long as they were given nearby."""
    count = 0
    for side, (top, end) in product(("Left", "Right"), (("Knee", "Front"), ("Hock", "Hind"))):
        ends = [given.names.index(side + name) for name in (top, f"{end}Fetlock")]
        old, new = (
            np.where(
                p.scores[:, ends].min(1) > 0.6,
                np.hypot(*np.diff(p.xy[:, ends], axis=1).T[:, 0]),
                np.nan,
            )
            for p in (given, poses)
        )
        for frame in np.flatnonzero(np.isfinite(old + new)):
            count += int(new[frame] > 1.4 * np.nanmedian(old[max(frame - 12, 0) : frame + 13]))
    return count


def real_tracks(peers: str | None, scratch: Path) -> None:
    """Real detectors' tracks have no truth, so hide their confident points and compare fills."""
    rows = []
    for path in sorted((data_folder() / "tracks").glob("*.csv")):
        poses, misses = io.load(path), []
        assert poses.scores is not None
        size, sure = np.nanmedian(body_size(poses.xy)), poses.scores > 0.8
        gaps = video_scenes.FaultyDetector(0, 0, 0, 0, 0, 0.05, 0, 0, 0, episode=5)
        for seed in range(10):
            holed = gaps.watch(poses.xy, seed=seed).xy
            filled = poseprior.refine(
                poseprior.Poses(holed, poses.scores, poses.names, poses.frames)
            )
            hidden = sure & np.isnan(holed[..., 0]) & filled.poses.present
            misses.append(
                [np.hypot(*(xy - poses.xy)[hidden].T) for xy in (bridged(holed), filled.xy)]
            )
        linear, ours = 100 * np.concatenate(misses, axis=1).mean(axis=1) / size
        moved = poseprior.refine(poses).moved[poses.scores > 0.9] > 0.02 * size
        rows.append([path.stem, linear, ours, 100 * moved.mean()])
    print("Real tracks: mean error of hidden confident points, % of body size")
    print_table(
        ["track", "linear fill", "poseprior", "% of confident points moved"], rows, digits=2
    )


def speed(peers: str | None, scratch: Path) -> None:
    scene = video_scenes.hour()
    [poses] = scene.seen
    io.create(poses, scratch / "hour.csv")
    io.create(poses.take(slice(SLOW_FRAMES)), scratch / "part.csv")
    run("poseprior", "", scratch / "part.csv", scratch / "compiled")

    def row(tool: str) -> list[object]:
        name = "part.csv" if tool == "anipose-viterbi" else "hour.csv"
        wall, processor = run(tool, str(peers), scratch / name, scratch / tool)
        xy = bridged(io.load(scratch / tool / "0" / name).xy)
        return [tool, f"{len(xy):,}", wall, processor, f"{error([xy], scene.truths):.2f}"]

    print("An hour of 15 points, csv to csv")
    header = ["tool", "frames", "wall s", "processor s", "error, % of body size"]
    print_table(header, map(row, ["poseprior", *(PEERS if peers else ())]))


def main() -> None:
    parts = {part.__name__: part for part in (labelled, real_tracks, rig, accuracy, speed)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--peers", metavar="PYTHON", help="the peers' interpreter")
    parser.add_argument("--only", choices=parts)
    arguments = parser.parse_args()
    for name in [arguments.only] if arguments.only else parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](arguments.peers, Path(scratch))


if __name__ == "__main__":
    main()
