"""Cameras as OpenCV and Anipose describe them, and the 3D track that several of them see."""

from dataclasses import dataclass, field, replace

import numpy as np

from poseprior.arrays import BoolArray, FloatArray, IntArray
from poseprior.rowwise import RowWise

_WIDEST = 1.5  # radians from the axis; a ray beyond this hardly meets the image plane
_UNDISTORTING_STEPS = 20


@dataclass(frozen=True, eq=False)
class Camera:
    """Takes points in the world to pixels.

    Attributes:
        placement: (3, 4) from the world to the camera's frame, in which it looks along z.
        focal, centre: (2,) in pixels.
        distortions: (8,) k1, k2, p1, p2, k3, k4, k5, k6; a fisheye's first four are k1 to k4.
        size: The picture's width and height, if they are known.
    """

    name: str
    placement: FloatArray
    focal: FloatArray
    centre: FloatArray
    distortions: FloatArray = field(default_factory=lambda: np.zeros(8))
    fisheye: bool = False
    size: tuple[float, float] | None = None

    def project(self, xyz: FloatArray) -> FloatArray:
        """Return the pixels (..., 2) of ``xyz`` (..., 3)."""
        x, y, z = self._local(xyz)
        if self.fisheye:
            radius = np.sqrt(x * x + y * y) + 1e-30
            scale = self._bent(np.arctan2(radius, z)) / radius
            x, y = x * scale, y * scale
        else:
            z = np.where(z == 0, 1e-9, z)
            x, y = self._distorted(x / z, y / z)
        return np.asarray(np.stack([x, y], axis=-1) * self.focal + self.centre)

    def planes(self, xy: FloatArray) -> FloatArray:
        """Return (..., 2, 4): two planes in the world that meet in the ray through each pixel."""
        seen = flat = (xy - self.centre) / self.focal
        if self.fisheye:
            angles = np.linspace(0, _WIDEST, 4096)
            radius = np.linalg.norm(seen, axis=-1, keepdims=True) + 1e-30
            angle = np.interp(radius, np.maximum.accumulate(self._bent(angles)), angles)
            flat = seen / radius * np.tan(angle)
        elif self.distortions.any():
            for _ in range(_UNDISTORTING_STEPS):
                bent = np.stack(self._distorted(flat[..., 0], flat[..., 1]), axis=-1)
                flat = np.clip(flat + seen - bent, -2 * np.abs(seen), 2 * np.abs(seen))
        return np.asarray(flat[..., None] * self.placement[2] - self.placement[:2])

    def faces(self, xyz: FloatArray) -> BoolArray:
        """Return which points are in front of the camera."""
        return np.asarray(self._local(xyz)[2] > 0)

    def in_units(self, origin: FloatArray, unit: float) -> "Camera":
        """Return the same camera for coordinates that count in ``unit`` from ``origin``."""
        turn, shift = self.placement[:, :3], self.placement[:, 3]
        return replace(self, placement=np.c_[turn, (turn @ origin + shift) / unit])

    def _local(self, xyz: FloatArray) -> FloatArray:
        local = self.placement[:, :3] @ xyz.reshape(-1, 3).T + self.placement[:, 3:]
        return np.asarray(local.reshape(3, *xyz.shape[:-1]))

    def _bent(self, angle: FloatArray) -> FloatArray:
        return np.asarray(angle * np.polyval([*self.distortions[3::-1], 1], angle * angle))

    def _distorted(self, x: FloatArray, y: FloatArray) -> tuple[FloatArray, FloatArray]:
        if not self.distortions.any():
            return x, y
        k1, k2, p1, p2, k3, k4, k5, k6 = self.distortions
        r2 = x * x + y * y
        radial = (1 + r2 * (k1 + r2 * (k2 + r2 * k3))) / (1 + r2 * (k4 + r2 * (k5 + r2 * k6)))
        shared = radial + 2 * (p1 * y + p2 * x)
        return x * shared + p2 * r2, y * shared + p1 * r2


@dataclass(frozen=True, eq=False)
class Track3d(RowWise):
    """One animal in the calibration's coordinates, with a row for every frame.

    Attributes:
        frames: (rows,) frame numbers.
        xyz: (rows, keypoints, 3); NaN where the animal is absent, or no view ever shows the point.
        scores: (rows, keypoints) the chance that a point is there, within 5% of body size.
        errors: (rows, keypoints) the mean distance in pixels to the detections that were believed.
        cameras: (rows, keypoints) how many those were.
    """

    names: tuple[str, ...]
    frames: IntArray
    xyz: FloatArray
    scores: FloatArray
    errors: FloatArray
    cameras: IntArray
