"""How many switches between animals are undone, how many are put in, and how long it takes.

    python benchmarks/identities.py

Generated dogs roam an arena, seen from above, and pass straight through each other. Where they
touch, one may be hidden or get the other's head. With POSEPRIOR_DATA, real tracks follow.
"""

import os
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from common import best_time, data_folder, print_table
from scipy.ndimage import gaussian_filter1d
from scipy.optimize import linear_sum_assignment

from poseprior import io, rig, schemes
from poseprior.arrays import FloatArray, IntArray
from poseprior.evaluate.corruptions import FaultyDetector
from poseprior.poses import Poses, body_size
from poseprior.refine.identities.links import Linker, Links

LEGS = [f"{side}_{end}_paw" for side in ("left", "right") for end in ("front", "back")]
NAMES = ("nose", "left_ear", "right_ear", "neck", "tail_base", "tail_tip", *LEGS)
HEAD = slice(4)
SIZE = 100

Scene = tuple[Poses, IntArray]
"""Detections in their true tracks, and the same tracks with -1 for a pose of two animals."""


def arena(animals: int, frames: int, speed: float, spread: float = 0.0, seed: int = 0) -> Scene:
    """Film dogs at ``speed`` body sizes a frame, whose sizes lie within ``spread``."""
    rng = np.random.default_rng(seed)
    [body] = schemes.resolve(NAMES, len(NAMES)).bodies
    gait = (body.anatomy @ rig.sample_motion(300, 30, "dog", "walk", seed))[..., :2]
    gait = (gait - gait.mean(axis=1, keepdims=True)) @ [1, 1j] / np.median(body_size(gait))
    gait *= np.exp(-1j * np.angle(gait[:, :1] - gait[:, 4:5]))
    width = 0.8 * np.sqrt(animals)
    paths = gaussian_filter1d(rng.normal(size=(frames, animals, 2)), width / speed, 0, mode="wrap")
    paths = (paths - paths.mean(axis=0)) @ [1, 1j] * width / paths.std()
    turns = gaussian_filter1d(np.unwrap(np.angle(np.gradient(paths, axis=0)), axis=0), 3, 0)
    steps = (np.arange(frames)[:, None] + rng.integers(300, size=animals)) % 300
    sizes = 1 + spread * np.linspace(-0.5, 0.5, animals)
    truth = SIZE * (paths[..., None] + gait[steps] * (sizes * np.exp(1j * turns))[..., None])
    truth = np.stack([truth.real, truth.imag], axis=-1)
    seen = [FaultyDetector().watch(truth[:, at], seed=rng) for at in range(animals)]
    xy, scores = (np.stack([getattr(s, name) for s in seen], axis=1) for name in ("xy", "scores"))
    whose = np.tile(np.arange(animals), (frames, 1))
    apart = np.abs(paths[:, :, None] - paths[:, None]) + np.tri(animals) * 99
    for frame, one, other in np.argwhere(apart < 0.6):
        if (luck := rng.random()) < 0.1:
            xy[frame, one] = np.nan
        elif luck < 0.2:
            xy[frame, [one, other], HEAD] = xy[frame, [other, one], HEAD]
            whose[frame, [one, other]] = -1
    frame, track = np.divmod(np.arange(frames * animals), animals)
    poses = Poses(
        xy.reshape(-1, len(NAMES), 2), scores.reshape(len(frame), -1), NAMES, frame, track
    )
    shown = poses.present.any(axis=1)
    return poses.take(shown), whose.ravel()[shown]


def link(poses: Poses) -> Links:
    """Return which animal each pose shows."""
    linker = Linker()
    linker.add(poses)
    return linker.finish()


def nearest_centre(poses: Poses) -> IntArray:
    """Return the tracks of a simple tracker."""
    centres: FloatArray = np.nanmean(poses.xy, axis=1)
    tracks = poses.tracks.copy()
    last = centres[np.unique(tracks, return_index=True)[1]]
    for rows in np.split(np.arange(len(poses)), np.flatnonzero(np.diff(poses.frames)) + 1):
        tracks[rows] = linear_sum_assignment(np.linalg.norm(centres[rows, None] - last, axis=-1))[1]
        last[tracks[rows]] = centres[rows]
    return tracks


def exchanged(poses: Poses, rate: float, seed: int = 0) -> IntArray:
    """Return the tracks with two of them exchanged for good in this share of the frames."""
    rng, count = np.random.default_rng(seed), poses.tracks.max() + 1
    order, orders = np.arange(count), []
    for _ in range(poses.frames.max() + 1):
        if rng.random() < rate:
            pair = rng.choice(count, 2, replace=False)
            order[pair] = order[pair[::-1]]
        orders.append(order.copy())
    return np.array(orders)[poses.frames, poses.tracks]


def switches(tracks: IntArray, truth: IntArray) -> int:
    """Count the changes of track along the true tracks."""
    return sum(np.count_nonzero(np.diff(tracks[truth == each])) for each in range(truth.max() + 1))


def scenes() -> Iterator[tuple[str, Scene]]:
    """Yield each scene with its name."""
    yield "2 dogs, slow", arena(2, 6000, 0.02)
    yield "2 dogs, slow, sizes 20% apart", arena(2, 6000, 0.02, 0.2)
    yield "2 dogs, fast", arena(2, 3000, 0.2)
    yield "5 dogs", arena(5, 3000, 0.05)
    yield "20 dogs", arena(20, 3000, 0.05)
    if "POSEPRIOR_DATA" in os.environ:
        for name, path in {
            "2 flies, 13 points": "sleap-analysis/predictions.analysis.h5",
            "2 flies, 2 points": "sleap-slp/clip.predictions.slp",
            "2 mice": "dlc-multi/testDLC_h5_table_madlc.h5",
            "3 birds": "dlc-multi/montblanc_tracks.h5",
        }.items():
            poses = io.load(data_folder() / "formats" / path)
            poses = poses.take(poses.present.any(axis=1))
            yield name, (poses, poses.tracks)


def row(name: str, scene: Scene) -> list[object]:
    """Return the switches before and after, for each kind of tracks."""
    poses, truth = scene
    cells: list[object] = [name]
    for tracks in (
        poses.tracks,
        nearest_centre(poses),
        *(exchanged(poses, r) for r in (0.003, 0.05)),
    ):
        corrected = link(replace(poses, tracks=tracks)).corrected
        cells.append(f"{switches(tracks, truth)} → {switches(corrected, truth)}")
    seconds = best_time(lambda: link(poses), 1, warm_up=False)
    return [*cells, len(link(poses).crossings), 1e6 * seconds / len(poses)]


if __name__ == "__main__":
    tracks = ["True tracks", "A simple tracker", "Rare exchanges", "Frequent exchanges"]
    header = ["Switches", *tracks, "Listed", "µs a pose"]
    print_table(header, (row(*scene) for scene in scenes()))
