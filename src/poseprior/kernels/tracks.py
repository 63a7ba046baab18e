"""Kalman smoothing of points' paths, and other passes along a track, for sixteen points at a time.

Each coordinate follows a critically damped second-order process,

    z[t] = 2 a z[t-1] - a^2 z[t-2] + w[t],    a = 1 - damping,    w ~ N(0, process variance),

whose state is its position and its last step. Both coordinates share one covariance. A detection
``y`` has the error ``e = y - z``, which may be correlated with the one before; so what is measured
is ``e[t] - ar * e[t-1]``.

Arrays end in (frames, groups, lanes). ``starts`` (frames,) is true where a run of frames begins,
and nothing passes from one run to the next.
"""

import numpy as np

from poseprior.arrays import BoolArray, Float32Array
from poseprior.kernels.lanes import WIDTH, greater, if_less, load, spread, store
from poseprior.kernels.runtime import kernel

NEVER = 1e6
"""The number of frames to a sighting, where the run has none."""


@kernel
def smooth(
    xy: Float32Array,
    precision: Float32Array,
    ar: Float32Array,
    process_variance: Float32Array,
    damping: Float32Array,
    starts: BoolArray,
    mean: Float32Array,
    moments: Float32Array,
) -> None:
    """Find the posterior of each path, by the Bryson-Frazier form of the Kalman smoother.

    Args:
        xy: (2, ...) detections.
        precision: Of each measurement; 0 in a gap.
        ar: 0 where a run starts.
        mean: Receives the paths, shaped like ``xy``.
        moments: (3, ...) receives the variance of each coordinate, the square of the mean process
            noise on each, and the share of the process variance that the data explain.
    """
    frames, groups, _ = precision.shape
    kept = np.empty((frames, 9, WIDTH), np.float32)
    zero = spread(0)
    for g in range(groups):
        x = y = dx = dy = position = shared = step = last_x = last_y = zero
        for t in range(frames):
            noise, drag = load(process_variance, (t, g)), load(damping, (t, g))
            inertia, spring = (1 - drag) * (1 - drag), drag * drag
            if starts[t]:  # from the stationary distribution
                x = y = dx = dy = zero
                lost = drag * (2 - drag)
                position = noise * (1 + inertia) / (lost * lost * lost)
                shared = position * spring / (1 + inertia)
                step = 2 * shared
            else:
                dx, dy = inertia * dx - spring * x, inertia * dy - spring * y
                x, y = x + dx, y + dy
                with_old = inertia * shared - spring * position
                step = inertia * (inertia * step - spring * shared) - spring * with_old + noise
                position, shared = position + 2 * with_old + step, with_old + step
            old = load(ar, (t, g))
            new = 1 - old
            on_position, on_step = new * position + old * shared, new * shared + old * step
            weight = load(precision, (t, g))
            weight /= 1 + weight * (new * on_position + old * on_step)
            gain, step_gain = on_position * weight, on_step * weight
            x_seen, y_seen = load(xy, (0, t, g)), load(xy, (1, t, g))
            x_off = x_seen - old * last_x - new * x - old * dx
            y_off = y_seen - old * last_y - new * y - old * dy
            state = x, y, position, shared, x_off, y_off, weight, gain, step_gain
            for index, value in enumerate(state):
                store(kept, (t, index), value)
            x, y = x + gain * x_off, y + gain * y_off
            dx, dy = dx + step_gain * x_off, dy + step_gain * y_off
            # The share left over keeps a variance positive when float32 cancels all its digits.
            position = 1.000001 * position - gain * on_position
            shared, step = shared - gain * on_step, 1.000001 * step - step_gain * on_step
            last_x, last_y = x_seen, y_seen

        # The gradient and curvature of the later data's log likelihood, by position and step.
        gx = gy = gdx = gdy = pp = ps = ss = zero
        for t in range(frames - 1, -1, -1):
            old, weight = load(ar, (t, g)), load(kept, (t, 6))
            new, gain, step_gain = 1 - old, load(kept, (t, 7)), load(kept, (t, 8))
            # The constant keeps a fading gradient clear of subnormal numbers, which are slow.
            ux = weight * load(kept, (t, 4)) - gain * gx - step_gain * gdx + 1e-12
            uy = weight * load(kept, (t, 5)) - gain * gy - step_gain * gdy + 1e-12
            gx, gy, gdx, gdy = gx + new * ux, gy + new * uy, gdx + old * ux, gdy + old * uy
            p, s = pp * gain + ps * step_gain, ps * gain + ss * step_gain
            curvature = weight + gain * p + step_gain * s + 1e-12
            pp += new * (new * curvature - 2 * p)
            ps += new * old * curvature - new * s - old * p
            ss += old * (old * curvature - 2 * s)
            position, shared = load(kept, (t, 2)), load(kept, (t, 3))
            store(mean, (0, t, g), load(kept, (t, 0)) + position * gx + shared * gdx)
            store(mean, (1, t, g), load(kept, (t, 1)) + position * gy + shared * gdy)
            p, s = pp * position + ps * shared, ps * position + ss * shared
            variance = position - position * p - shared * s
            store(moments, (0, t, g), greater(variance, 1e-6 * position))
            if starts[t]:
                gx = gy = gdx = gdy = pp = ps = ss = zero
            ux, uy, curvature = gx + gdx, gy + gdy, pp + 2 * ps + ss
            noise, drag = load(process_variance, (t, g)), load(damping, (t, g))
            store(moments, (1, t, g), noise * noise * (ux * ux + uy * uy + 1e-12) / 2)
            store(moments, (2, t, g), greater(noise * curvature, 0))
            inertia, spring = (1 - drag) * (1 - drag), drag * drag
            gx, gy, gdx, gdy = gx - spring * ux, gy - spring * uy, inertia * ux, inertia * uy
            pp, ps, ss = (
                pp - spring * (2 * (pp + ps) - spring * curvature),
                inertia * (pp + ps - spring * curvature),
                inertia * inertia * curvature,
            )


@kernel
def local_ratio(
    top: Float32Array,
    bottom: Float32Array,
    starts: BoolArray,
    decay: float,
    ratio: Float32Array,
) -> None:
    """Divide the sums of ``top`` and ``bottom`` over each run, weighted by ``decay ** lag``."""
    earlier = np.empty((len(top), 2, WIDTH), np.float32)
    for g in range(top.shape[1]):
        above = below = spread(0)
        for t in range(len(top)):
            kept = 0.0 if starts[t] else decay
            # The constants keep fading sums clear of subnormal numbers, which are slow.
            above = load(top, (t, g)) + kept * above + 1e-30
            below = load(bottom, (t, g)) + kept * below + 1e-20
            store(earlier, (t, 0), above)
            store(earlier, (t, 1), below)
        above = below = spread(0)
        for t in range(len(top) - 1, -1, -1):
            store(ratio, (t, g), (load(earlier, (t, 0)) + above) / (load(earlier, (t, 1)) + below))
            kept = 0.0 if starts[t] else decay
            above = kept * (above + load(top, (t, g))) + 1e-30
            below = kept * (below + load(bottom, (t, g))) + 1e-20


@kernel
def interpolate(
    xy: Float32Array,
    seen: Float32Array,
    starts: BoolArray,
    filled: Float32Array,
    lags: Float32Array,
) -> None:
    """Join each point's sightings by straight lines, and hold the first and the last.

    ``lags`` (2, ...) receives the frames since the last sighting, and until the next.
    """
    frames, groups, _ = seen.shape
    for g in range(groups):
        x = y = lag = spread(0)
        for t in range(frames):
            if starts[t]:
                x, y, lag = spread(0), spread(0), spread(NEVER)
            here = load(seen, (t, g))
            x = if_less(0.5, here, load(xy, (0, t, g)), x)
            y = if_less(0.5, here, load(xy, (1, t, g)), y)
            lag = if_less(0.5, here, 0, lag + 1)
            store(filled, (0, t, g), x)
            store(filled, (1, t, g), y)
            store(lags, (0, t, g), lag)
        for t in range(frames - 1, -1, -1):
            if t == frames - 1 or starts[t + 1]:
                lag = spread(NEVER)
            here, since = load(seen, (t, g)), load(lags, (0, t, g))
            x_before, y_before = load(filled, (0, t, g)), load(filled, (1, t, g))
            x, y = if_less(0.5, here, x_before, x), if_less(0.5, here, y_before, y)
            lag = if_less(0.5, here, 0, lag + 1)
            share = if_less(since, NEVER, since / greater(since + lag, 1), 1)
            share = if_less(lag, NEVER, share, 0)
            store(filled, (0, t, g), x_before + share * (x - x_before))
            store(filled, (1, t, g), y_before + share * (y - y_before))
            store(lags, (1, t, g), lag)
