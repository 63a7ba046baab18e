"""Round cones through a depth buffer, blended where they meet."""

import math

import numpy as np

from poseprior.arrays import Float32Array, IntArray
from poseprior.kernels.runtime import kernel, subroutine

FAR = 1e9
"""The depth of a pixel that no cone covers."""

_UNSEEN = 5.0  # blending distances behind the front surface, beyond which a cone has no say


@subroutine
def _front(x: float, y: float, radius: float, step: Float32Array) -> tuple[float, float]:
    """Return which of a cone's spheres (0 to 1) is foremost at a pixel, and its height squared.

    The pixel is relative to the first sphere, and ``step`` leads from that one to the last.
    """
    bend = max(step[0] ** 2 + step[1] ** 2 - step[3] ** 2, 1e-3)
    slope = x * step[0] + y * step[1] + radius * step[3]
    summit = radius**2 - x * x - y * y + slope * slope / bend
    if summit <= 0:
        return 0.0, 0.0
    along = slope / bend - step[2] * math.sqrt(summit / (bend * (bend + step[2] ** 2)))
    along = min(max(along, 0.0), 1.0)
    across = (x - along * step[0]) ** 2 + (y - along * step[1]) ** 2
    return along, (radius + along * step[3]) ** 2 - across


@kernel
def draw_cones(
    cones: Float32Array, grain: Float32Array, wobble: Float32Array, blend: float
) -> tuple[Float32Array, IntArray, Float32Array]:
    """Draw the hulls of pairs of spheres, as seen along z.

    Args:
        cones: (cones, 2, 5) each end's x, y, z and radius in pixels, and a value to interpolate.
        grain: (cones, 3) the wave vector of each one's stripes, in radians a pixel.
        wobble: (height, width) added to the stripes' phase.
        blend: Surfaces about this close in depth run into each other.

    Returns:
        The depth (height, width); the foremost cone, or -1; and (height, width, 6) weighted sums
        of the normal, the stripes' sine, the interpolated value and 1.
    """
    height, width = wobble.shape
    depth = np.full((height, width), FAR, np.float32)
    foremost = np.full((height, width), -1, np.int64)
    sums = np.zeros((height, width, 6), np.float32)
    for index in range(len(cones)):
        first, last = cones[index, 0], cones[index, 1]
        step = last - first
        left = max(int(min(first[0] - first[3], last[0] - last[3])), 0)
        right = min(int(max(first[0] + first[3], last[0] + last[3])) + 1, width)
        top = max(int(min(first[1] - first[3], last[1] - last[3])), 0)
        bottom = min(int(max(first[1] + first[3], last[1] + last[3])) + 1, height)
        for row in range(top, bottom):
            for column in range(left, right):
                x, y = column + 0.5 - first[0], row + 0.5 - first[1]
                along, square = _front(x, y, first[3], step)
                if square <= 0:
                    continue
                rise, radius = math.sqrt(square), first[3] + along * step[3]
                z = first[2] + along * step[2] - rise
                behind = (z - depth[row, column]) / blend
                if behind > _UNSEEN:
                    continue
                # A rim has no weight, so that one cone leaves no crease on another.
                weight = rise / radius
                if behind < 0:
                    fade = math.exp(behind) if behind > -_UNSEEN else 0.0
                    for channel in range(6):
                        sums[row, column, channel] *= fade
                    depth[row, column], foremost[row, column] = z, index
                else:
                    weight *= math.exp(-behind)
                phase = grain[index, 0] * column + grain[index, 1] * row + grain[index, 2] * z
                sums[row, column, 0] += weight * (x - along * step[0]) / radius
                sums[row, column, 1] += weight * (y - along * step[1]) / radius
                sums[row, column, 2] -= weight * rise / radius
                sums[row, column, 3] += weight * math.sin(phase + wobble[row, column])
                sums[row, column, 4] += weight * (first[4] + along * step[4])
                sums[row, column, 5] += weight
    return depth, foremost, sums
