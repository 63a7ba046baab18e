"""A generated dog before several cameras, for tests of joined views."""

from dataclasses import replace
from functools import cache

import numpy as np
from scipy.spatial.transform import Rotation
from tracks import BODY, jittered, track

from poseprior import rig
from poseprior.cameras import Camera
from poseprior.poses import body_size

FRAMES = 120


@cache
def dog_3d(frames=FRAMES, gait="walk", seed=0):
    """About one unit long, and around the origin."""
    xyz = BODY.anatomy @ rig.sample_motion(frames, 30, "dog", gait, seed, 0.0)
    xyz = xyz - xyz.mean(axis=1, keepdims=True)
    return xyz / np.median(body_size(xyz))


def camera(number, fisheye=False):
    turn = Rotation.from_euler("zx", [20 + 65 * number, 100 + 8 * number], degrees=True)
    distortions = [0.05, -0.02, 0, 0] if fisheye else [-0.2, 0.05, 0.002, -0.001]
    placement = np.c_[turn.as_matrix(), [0.3, -0.2, 4]]
    lens = np.array([900.0, 905]), np.array([640.0, 360]), np.r_[distortions, np.zeros(4)]
    return Camera(f"cam{number + 1}", placement, *lens, fisheye, (1280, 720))


CAMERAS = [camera(0), camera(1, fisheye=True), camera(2)]


def panned(camera, pixels):
    turn = Rotation.from_euler("x", pixels / camera.focal[1]).as_matrix()
    return replace(camera, placement=turn @ camera.placement)


def write_calibration(path, cameras=CAMERAS):
    tables = []
    for number, each in enumerate(cameras):
        (fx, fy), (x, y) = each.focal.tolist(), each.centre.tolist()
        tables.append(
            f'[cam_{number}]\nname = "{each.name}"\nsize = {list(each.size)}\n'
            f"matrix = {[[fx, 0, x], [0, fy, y], [0, 0, 1]]}\n"
            f"distortions = {each.distortions[: 5 - each.fisheye].tolist()}\n"
            f"rotation = {Rotation.from_matrix(each.placement[:, :3]).as_rotvec().tolist()}\n"
            f"translation = {each.placement[:, 3].tolist()}\n" + "fisheye = true\n" * each.fisheye
        )
    path.write_text("\n".join([*tables, "[metadata]\nerror = 0.4\n"]))
    return path


def filmed(xyz, cameras=CAMERAS):
    """Return each camera's detections, by its name."""
    return {
        each.name: track(jittered(each.project(xyz), 0.006, seed))
        for seed, each in enumerate(cameras)
    }
