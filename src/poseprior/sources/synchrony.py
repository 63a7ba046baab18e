"""Whether a video is the one that some tracks came from, and in step with them.

A patch of the picture changes less when it follows a moving point than when it stays put. That
gain is highest at the video's true lag, and is gone for another recording or another size.
"""

from collections.abc import Iterator

import numpy as np
from PIL import Image
from scipy.ndimage import map_coordinates

from poseprior.arrays import FloatArray, IntArray
from poseprior.errors import PosepriorError
from poseprior.io.pictures import Pictures
from poseprior.media import Picture
from poseprior.wording import counted

LAGS = np.arange(-30, 31)

_RUNS, _RUN, _STEP = 6, 20, 2  # frames in a run, and between two that are compared
_BODY = 100  # pixels across the animal, once its picture is reduced
_MOVING = 0.7  # of those pixels in a frame
_PATCH = np.stack(np.meshgrid(*[np.arange(-3, 4, 1.5)] * 2), -1).reshape(-1, 2)
_FEWEST_MOVES = 100
_PLAIN, _BETTER = 0.12, 0.04  # a gain that chance does not give, and a lead over the gain at no lag


def check(pictures: Pictures, frames: IntArray, xy: FloatArray, size: float) -> None:
    """Refuse a video that is plainly out of step with a track, or does not move with it."""
    if (found := gains(pictures, frames, xy, size)) is None:
        return
    [in_step], best = found[LAGS == 0], np.nanargmax(found)
    if found[best] > max(_PLAIN, in_step + _BETTER):
        lag = f"{counted(abs(LAGS[best]), 'frame')} {'later' if LAGS[best] > 0 else 'earlier'}"
        raise PosepriorError(
            f"{pictures.path}: expected the poses' video from frame 0, found that it matches them "
            f"best {lag}: give the video that the detector saw, uncut and at its size"
        )
    if in_step < 0:
        raise PosepriorError(
            f"{pictures.path}: expected the poses' video, found that the picture does not move "
            "where the points do: it is another recording, or cut, cropped or resized"
        )


def gains(pictures: Pictures, frames: IntArray, xy: FloatArray, size: float) -> FloatArray | None:
    """Return the gain at each of ``LAGS``, from -1 to 1; None if too little moves.

    ``xy`` (frames, points, 2) is one animal's sure points, NaN for the others. At a positive lag,
    the video shows each pose later than the track does.
    """
    scale = min(_BODY / size, 1)
    # Both halves of a move go the same way, as those of jitter and jumps do not.
    steps = np.diff(xy, axis=0) * _BODY / size
    moves = (steps[1:] * steps[:-1]).sum(axis=-1) > _MOVING**2
    moves &= (frames[_STEP:] - frames[:-_STEP] == _STEP)[:, None]
    changes, counts = np.zeros((2, len(LAGS))), np.zeros(len(LAGS))
    for run in _liveliest(moves.sum(axis=1)):
        rows, points = np.nonzero(moves[run])
        rows += run.start
        ends = np.stack([xy[rows, points], xy[rows + _STEP, points]])
        corner = np.maximum(ends.min(axis=(0, 1)) - size / 10, 0).astype(int)
        box = np.r_[corner, (ends.max(axis=(0, 1)) + size / 10).clip(corner + 1).astype(int)]
        wanted = np.unique(frames[rows, None] + np.r_[LAGS, LAGS[-1] + 1, LAGS[-1] + _STEP])
        grey = {
            number: _reduced(picture, box, scale)
            for number, picture in pictures.read(wanted[wanted >= 0].tolist())
            if not isinstance(picture, str)
        }
        if not grey:
            continue
        numbers, film = np.array(list(grey)), np.stack(list(grey.values()))
        before, after = (((each - corner) * scale - 0.5)[:, None] + _PATCH for each in ends)
        for at, lag in enumerate(LAGS):
            times = frames[rows] + lag + np.array([[0], [_STEP]])
            shown = np.isin(times, numbers).all(axis=0)
            first, second = np.searchsorted(numbers, times[:, shown])
            (start, ahead), (behind, end) = (
                [_patches(film, time, places[shown]) for places in (before, after)]
                for time in (first, second)
            )
            staying = (np.abs(behind - start) + np.abs(end - ahead)).sum() / 2
            changes[:, at] += staying, np.abs(end - start).sum()
            counts[at] += shown.sum()
    if counts[LAGS == 0] < _FEWEST_MOVES:
        return None
    staying, following = changes / np.maximum(counts, 1)
    gain = (staying - following) / (staying + following + 1e-9)
    return np.where(counts >= counts.max() / 2, gain, np.nan)


def _liveliest(moves: IntArray) -> Iterator[slice]:
    """Yield the run of frames with the most moves, from each of several parts of a track."""
    totals = np.add.reduceat(moves, np.arange(0, len(moves), _RUN)) if len(moves) else moves
    for part in filter(len, np.array_split(np.arange(len(totals)), _RUNS)):
        if totals[best := part[totals[part].argmax()]]:
            yield slice(best * _RUN, (best + 1) * _RUN)


def _reduced(picture: Picture, box: IntArray, scale: float) -> FloatArray:
    part = Image.fromarray(picture).crop(tuple(box.tolist())).convert("L")
    width, height = (max(int(side * scale), 1) for side in part.size)
    within = (0, 0, min(width / scale, part.width), min(height / scale, part.height))
    return np.asarray(part.resize((width, height), Image.Resampling.BILINEAR, within), np.float32)


def _patches(film: FloatArray, frames: IntArray, places: FloatArray) -> FloatArray:
    where = np.broadcast_arrays(frames[:, None], places[..., 1], places[..., 0])
    return np.asarray(map_coordinates(film, where, order=1, mode="nearest"))
