"""Generated tracks of a dog, for tests of the video refiner."""

from functools import cache

import numpy as np

import poseprior
from poseprior import rig, schemes
from poseprior.evaluate.corruptions import FaultyDetector
from poseprior.poses import Poses, body_size

JOINTS = ("shoulder", "elbow", "front_paw", "hip", "knee", "back_paw")
NAMES = ("nose", "neck", "tail_base", *(f"{s}_{j}" for s in ("left", "right") for j in JOINTS))
[BODY] = schemes.resolve(NAMES, len(NAMES)).bodies
SIZE = 200
NOSE, PAW = NAMES.index("nose"), NAMES.index("left_front_paw")


def points(*names):
    return [NAMES.index(name) for name in names]


@cache
def dog(frames=300, gait="walk", view="side", fps=30, seed=0, limp=0.0):
    xyz = BODY.anatomy @ rig.sample_motion(frames, fps, "dog", gait, seed, limp)
    xy = rig.project(
        xyz, rig.camera_at(*np.array([[1.4], [{"side": 0.2, "top": 1.57}[view]], [0]]))[0]
    )
    xy = xy * SIZE / np.median(body_size(xy)) + 500
    xy.flags.writeable = False
    return xy


def jittered(truth, share=0.008, seed=0):
    return truth + np.random.default_rng(seed).normal(0, share * SIZE, truth.shape)


def track(xy, scores=None, frames=None, names=NAMES):
    scores = np.full(xy.shape[:2], 0.9) if scores is None else scores
    return Poses(xy, scores, names, np.arange(len(xy)) if frames is None else frames)


def refined(xy, *arguments, **options):
    return poseprior.refine(track(xy, *arguments, **options))


def faulty(truth, seed=0, **faults):
    seen = FaultyDetector(**faults).watch(truth, BODY.legs, seed)
    return track(seen.xy, seen.scores)


def misses(xy, truth):
    return np.linalg.norm(xy - truth, axis=-1) / SIZE
