"""Generated inputs of any size: poses with their truth, and footage."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from poseprior import rig, schemes
from poseprior.evaluate.corruptions import FaultyDetector, add_noise
from poseprior.poses import Poses

FPS = 30
HOUR = 3600 * FPS
WIDTH, HEIGHT = 1920, 1080
SCHEME = "atrw"
NAMES = {
    4: ("nose", "tail_base", "left_front_paw", "left_back_paw"),
    15: tuple(schemes.load_scheme(SCHEME).keypoints),
    39: tuple(schemes.load_scheme("superanimal-quadruped").keypoints),
}

_DISTINCT = 20_000  # poses; a longer input repeats them
_BITS_A_PIXEL = 0.25  # 16 Mbit/s at 1080p, as a camcorder writes


def video(count: int, keypoints: int = 15, animals: int = 1) -> Poses:
    """Return what a faulty detector makes of dogs that do a little of everything."""
    frames, tracks = np.divmod(np.arange(count), animals)
    poses = _filmed(keypoints).take((frames + tracks * (_DISTINCT // animals)) % _DISTINCT)
    return replace(poses, frames=frames, tracks=tracks if animals > 1 else None)


def labels(count: int, keypoints: int = 15) -> Poses:
    """Return true poses of many animals from many sides, one to an image."""
    poses = _photographed(keypoints).take(np.arange(count) % _DISTINCT)
    return replace(poses, images=np.char.add(np.arange(count).astype(str), ".jpg"))


def stills(count: int, keypoints: int = 15) -> Poses:
    """Return those poses with noise of 4% of body size, and scores."""
    truth = labels(count, keypoints)
    scores = np.random.default_rng(11).uniform(0.5, 1, truth.xy.shape[:2])
    return replace(truth, xy=add_noise(truth.xy, 4, 11), scores=scores, labels=False)


@cache
def motion(keypoints: int = 15) -> tuple[np.ndarray, schemes.Body]:
    """Return that dog in 3D, kept in one place, and its body."""
    [body] = schemes.resolve(NAMES[keypoints], keypoints).bodies
    xyz = body.anatomy @ rig.sample_motion(_DISTINCT, FPS, "dog", seed=11)
    return xyz - xyz.mean(axis=1, keepdims=True), body


@cache
def _filmed(keypoints: int) -> Poses:
    xyz, body = motion(keypoints)
    xy = _in_pixels(xyz, rig.sample_cameras(1, 11, views="side")[0])
    seen = FaultyDetector().watch(xy, body.legs, seed=11)
    return Poses(seen.xy, seen.scores, body.names)


@cache
def _photographed(keypoints: int) -> Poses:
    [body] = schemes.resolve(NAMES[keypoints], keypoints).bodies
    xyz = body.anatomy @ rig.sample_poses(_DISTINCT, seed=11)
    return Poses(_in_pixels(xyz, rig.sample_cameras(_DISTINCT, 11)), None, body.names, labels=True)


def _in_pixels(xyz: np.ndarray, cameras: np.ndarray) -> np.ndarray:
    centred = xyz - xyz.mean(axis=1, keepdims=True)
    return 200 * rig.project(centred, cameras) + (WIDTH / 2, HEIGHT / 2)


def film(path: Path, frames: int) -> Path:
    """Write a textured scene that pans, with sensor noise, as H.264 at 1080p."""
    import av
    from PIL import Image

    rng = np.random.default_rng(0)
    coarse = rng.integers(40, 200, (HEIGHT // 12, (WIDTH + 4 * frames) // 12, 3), np.uint8)
    scene = np.asarray(Image.fromarray(coarse).resize((WIDTH + 4 * frames, HEIGHT)))
    grain = rng.integers(0, 24, (HEIGHT + frames, WIDTH, 3), np.uint8)
    with av.open(path, "w") as file:
        stream = file.add_stream("libx264", FPS, {"preset": "superfast"})
        stream.width, stream.height = WIDTH, HEIGHT
        stream.bit_rate = int(_BITS_A_PIXEL * WIDTH * HEIGHT * FPS)
        for frame in range(frames):
            picture = scene[:, 4 * frame :][:, :WIDTH] + grain[frame:][:HEIGHT]
            file.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        file.mux(stream.encode())
    return path
