"""Refinements whose every change is known, nearly all made without a refiner."""

from dataclasses import fields, replace
from fractions import Fraction

import av
import numpy as np

import poseprior
from poseprior import demo
from poseprior.poses import Estimate, Poses, Reason, SelfCheck
from poseprior.refine import outcome

PASSED = SelfCheck("", 0.02, 1.0, "The self-check found hidden points again.")


def walk(frames=120, seed=0):
    """The true poses of a walking dog."""
    return demo.generate(frames, seed)[1]


def film(path, frames=12, size=(1024, 720)):
    """Each frame is a shade of grey that gives its number."""
    with av.open(path, "w") as video:
        stream = video.add_stream("libx264", Fraction(30000, 1001), {"preset": "ultrafast"})
        stream.width, stream.height, stream.pix_fmt = *size, "yuv444p"
        for frame in range(frames):
            picture = np.full((*size[::-1], 3), 8 * frame % 256, np.uint8)
            video.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        video.mux(stream.encode())
    return path


def refinement(truth, faults=(), jitter=0.0, plausibility=None, checks=(PASSED,), **settings):
    """Spoil `truth` by (row, keypoint, reason, shift) `faults`, and refine it back exactly."""
    rng = np.random.default_rng(0)
    shape = truth.xy.shape[:2]
    xy = truth.xy + jitter * rng.standard_normal(truth.xy.shape)
    reasons = np.zeros(shape, np.uint8)
    for row, keypoint, reason, shift in faults:
        xy[row, keypoint] += np.nan if reason == Reason.FILLED else shift
        reasons[row, keypoint] = reason
    estimate = Estimate(
        xy=truth.xy,
        covariance=np.array([16.0, 4, 9]) * rng.uniform(0.5, 2, (*shape, 1)),
        confidence=np.full(shape, 0.8),
        reasons=reasons,
        depth=np.linspace(-40, 40, shape[1]) + jitter * rng.standard_normal(shape),
        plausibility=rng.random(len(xy)) if plausibility is None else plausibility,
    )
    result = outcome.untouched(replace(truth, xy=xy))
    outcome.enter(result, estimate, *map(np.arange, shape), np.ones(shape, bool))
    used = {"method": "bayes", "species": "dog", "seed": 0, "video": truth.frames is not None}
    return replace(result, checks=checks, settings=used | settings)


def left_undecided(refined, rows, keypoint, rejected=False):
    """Doubt a point without moving it: with a low score, or with only a flag."""
    at = rows, keypoint
    refined.poses.xy[at] = refined.original.xy[at]
    refined.reasons[at], refined.repaired[at] = Reason.OUTLIER, rejected
    if rejected:
        refined.poses.scores[at] = refined.confidence[at] = 0.05


def switched_back(slots):
    """Rex and Fido, refined after a tracker exchanged them in frames 20 to 29.

    In frame 25, Rex's nose (row 51) is also astray.
    """
    fido = walk(60, seed=1)
    pair = together({"Rex": walk(60), "Fido": replace(fido, xy=fido.xy + np.array([0, 900]))})
    pair.xy[40:60] = pair.xy[np.arange(40, 60) ^ 1]
    pair.xy[51, 0] += (0, 150)
    return poseprior.refine(replace(pair, slots=slots), species="dog")


def as_stills(poses, images):
    return replace(poses, frames=None, images=np.array(images))


def together(animals):
    """One file of several animals, given by name, frame by frame."""
    first = next(iter(animals.values()))
    arrays = [item.name for item in fields(Poses) if item.name in ("xy", "scores", "frames")]
    woven = {
        name: np.stack([getattr(poses, name) for poses in animals.values()], axis=1).reshape(
            -1, *getattr(first, name).shape[1:]
        )
        for name in arrays
    }
    tracks = np.tile(np.arange(len(animals)), len(first))
    return replace(first, **woven, tracks=tracks, track_names=tuple(animals))
