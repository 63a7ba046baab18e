"""Tracks with a known truth for `video.py`: captured and generated animals, badly detected."""

from dataclasses import dataclass

import numpy as np
from common import data_folder

from poseprior import rig, schemes
from poseprior.arrays import FloatArray
from poseprior.evaluate.corruptions import FaultyDetector
from poseprior.poses import Poses, body_size

JOINTS = ("shoulder", "elbow", "front_paw", "hip", "knee", "back_paw")
NAMES = ("nose", "neck", "tail_base", *(f"{s}_{j}" for s in ("left", "right") for j in JOINTS))
PAWS = [index for index, name in enumerate(NAMES) if name.endswith("paw")]
FRAMES = 450
PIXELS = 300  # body size
FAULTLESS = FaultyDetector(0, 0, 0, 0, 0, 0, 0, 0, 0, scores="constant")


@dataclass(frozen=True)
class Scene:
    """Clips that are refined together, and where their points really were."""

    truths: list[FloatArray]
    seen: list[Poses]
    fps: float


def captured(file: str, clips: list[int], names: tuple[str, ...] = NAMES) -> list[FloatArray]:
    """Return the last frames of some motion-capture clips, as (frames, points, 3)."""
    data = np.load(data_folder() / "mocap" / f"{file}.npz")
    xyz = data["xyz"][:, [list(data["names"]).index(name) for name in names]].astype(float)
    return [xyz[data["clip"] == clip][-FRAMES:] for clip in np.unique(data["clip"])[clips]]


def generated(
    gait: str,
    fps: float,
    seed: int,
    limp: float = 0,
    species: str = "dog",
    names: tuple[str, ...] = NAMES,
) -> FloatArray:
    """Return an animal from the rig. The refiner knows its shapes, but not its gaits."""
    [body] = schemes.resolve(names, len(names)).bodies
    return body.anatomy @ rig.sample_motion(FRAMES, fps, species, gait, seed, limp)


def film(xyz: FloatArray, elevation: float, bearing: float = 90) -> FloatArray:
    """Return what a fixed, distant camera sees, in pixels. Angles are in degrees."""
    camera = rig.camera_at(*np.radians([[bearing], [elevation], [0]]))[0]
    xy = rig.project(xyz, camera)
    xy *= PIXELS / np.median(body_size(xy))
    return xy - xy.min(axis=(0, 1)) + PIXELS


def watch(
    truths: list[FloatArray],
    detector: FaultyDetector,
    fps: float = 30,
    names: tuple[str, ...] = NAMES,
) -> Scene:
    [body] = schemes.resolve(names, len(names)).bodies
    seen = [detector.watch(truth, body.legs, seed) for seed, truth in enumerate(truths)]
    return Scene(truths, [Poses(s.xy, s.scores, names, np.arange(len(s.xy))) for s in seen], fps)


def scenes() -> dict[str, Scene]:
    dogs = captured("dog_mann", [2, 6, 8])
    beside = [film(dog, 12, bearing) for dog, bearing in zip(dogs, (90, 40, 200), strict=True)]
    markers = ("head", "withers", "pelvis", *(NAMES[paw] for paw in PAWS))
    horses = [film(horse, 8) for horse in captured("horse", [1, 7, 13], markers)]
    fast = [film(generated(gait, 120, 1), 5) for gait in ("walk", "trot", "gallop")]
    return {
        "dog": watch(beside, FaultyDetector()),
        "dog from above": watch([film(dog, 90) for dog in dogs], FaultyDetector()),
        "dog, scores all 1": watch(beside, FaultyDetector(scores="constant")),
        "dog, faults of 30 frames": watch(beside, FaultyDetector(episode=30)),
        "dog, little jitter": watch(beside, FaultyDetector(jitter=0.004, scores="saturated")),
        "dog, no errors": watch(beside, FAULTLESS),
        "horse, 7 points": watch(horses, FaultyDetector(), names=markers),
        "rig at 120 fps": watch(fast, FaultyDetector(episode=10), 120),
        "rig's mouse at 60 fps": mouse(60),
        "rig's mouse at 30 fps": mouse(30),
    }


def mouse(fps: float) -> Scene:
    """Return six points of mice from below. At 30 fps a stride takes three or four frames."""
    names = ("nose", "tail_base", *(NAMES[paw] for paw in PAWS))
    gaits = enumerate(("walk", "trot", "gallop"))
    mice = [generated(gait, fps, seed, species="rodent", names=names) for seed, gait in gaits]
    return watch([film(xyz, -90) for xyz in mice], FaultyDetector(), fps, names)


def limping() -> Scene:
    """Return one lame trotting dog, first, and two sound ones."""
    dogs = [generated("trot", 60, seed, limp) for seed, limp in enumerate((0.5, 0, 0))]
    return watch([film(dog, 5) for dog in dogs], FaultyDetector(), 60)


def hour() -> Scene:
    """Return an hour at 30 fps: the captured dog's clips from ever new sides, cut together."""
    dogs, rng = captured("dog_mann", list(range(20))), np.random.default_rng(0)
    views = [film(dog, rng.uniform(0, 30), rng.uniform(0, 360)) for dog in dogs * 15]
    return watch([np.concatenate(views)[:108_000]], FaultyDetector())
