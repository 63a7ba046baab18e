"""What a detector's scores mean, whatever their scale: 0 to 1, 0 to 100 or 0 to 0.05."""

import numpy as np

from poseprior.arrays import BoolArray, FloatArray, quantile

# Shares of the sure score.
CONFIDENT = 0.6
"""From here on, the detector vouches for a point."""

FAINT = 0.35
"""Below this, it is guessing."""

UNSEEN = 0.1
"""Below this, it saw nothing."""

_MOST_SCORES = 200_000
_TOP = 0.999  # a quantile, since one stray number must not set the scale
_OVERSHOOT = 2  # the peak of a heatmap that was trained towards 1 may lie somewhat over it


def sure_score(xy: FloatArray, scores: FloatArray | None, level: float = 0.95) -> float:
    """Return what the detector scores a point that it sees well: a high quantile of its scores.

    It is 0 where there are no scores or none is positive, as when a tool writes 0 or -1 for want
    of any. Where the animal is seldom there, it is still half of the top score.
    """
    usual, top = quantile(_given(xy, scores), [level, _TOP])
    return float(max(usual, top / 2, 0))


def full_score(xy: FloatArray, scores: FloatArray | None) -> float:
    """Return the score that stands for certainty, by which a chance is put on the file's scale."""
    top = float(quantile(_given(xy, scores), _TOP))
    return top if 0 < top < 1 or top > _OVERSHOOT else 1.0


def reaching(xy: FloatArray, scores: FloatArray | None, sure: float, share: float) -> BoolArray:
    """Return (poses, points): which are there, and not scored under ``share`` of ``sure``."""
    present = np.isfinite(xy[..., 0])
    if scores is None or not sure > 0:
        return np.asarray(present)
    return np.asarray(present & ~(scores < share * sure))


def _given(xy: FloatArray, scores: FloatArray | None) -> FloatArray:
    """Return the scores of the points that are there, or a single 0."""
    if scores is None:
        return np.zeros(1)
    rows = slice(None, None, 1 + scores.size // _MOST_SCORES)
    given = scores[rows][np.isfinite(xy[rows, :, 0] + scores[rows])]
    return given if given.size else np.zeros(1)
