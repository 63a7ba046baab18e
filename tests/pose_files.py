"""Small files of poses for the tests of formats, written without poseprior."""

import json
from dataclasses import replace

import numpy as np
import pytest

from poseprior import io
from poseprior.errors import PosepriorError
from poseprior.poses import Refinement

NAMES = ("nose", "left ear", "tail")


def random_values(frames=6, animals=1, seed=0):
    """(frames, animals, keypoints, x y score), with the tail missing from frame 1."""
    rng = np.random.default_rng(seed)
    values = rng.uniform(5, 400, (frames, animals, len(NAMES), 3))
    values[..., 2] = rng.uniform(0.1, 1, values.shape[:3])
    values[1, :, 2] = np.nan
    return values


def two_walkers(frames=120, shuffled=False):
    """As `random_values`, but two animals side by side, or in any order in each frame."""
    rng = np.random.default_rng(0)
    values = np.empty((frames, 2, len(NAMES), 3))
    values[..., 0] = np.add.outer(2.0 * np.arange(frames), [90, 70, 10])[:, None]
    values[..., 1] = np.add.outer([50, 200], [0, 10, 5])
    values[..., :2] += rng.normal(0, 1, (frames, 2, len(NAMES), 2))
    values[..., 2] = rng.uniform(0.8, 1, values.shape[:3])
    exchanged = shuffled & (rng.random(frames) < 0.3)
    values[exchanged] = values[exchanged, ::-1]
    return values


def dlc_text(values, index=None):
    """DeepLabCut's csv for `random_values`."""
    frames, animals, _, depth = values.shape
    columns = [
        ("net", f"animal{animal}", name, coordinate)
        for animal in range(animals)
        for name in NAMES
        for coordinate in ("x", "y", "likelihood")[:depth]
    ]
    rows = list(zip(("scorer", "individuals", "bodyparts", "coords"), *columns, strict=True))
    if animals == 1:
        del rows[1]
    for key, row in zip(index or range(frames), values.reshape(frames, -1).tolist(), strict=True):
        rows.append([str(key), *("" if np.isnan(value) else repr(value) for value in row)])
    return "".join(",".join(row) + "\n" for row in rows)


def dlc_frame(values, index=None):
    """The data frame that DeepLabCut would hold for `random_values`."""
    import pandas as pd

    frames, animals, _, depth = values.shape
    levels = {
        "scorer": ["net"],
        "individuals": [f"animal{animal}" for animal in range(animals)],
        "bodyparts": NAMES,
        "coords": ("x", "y", "likelihood")[:depth],
    }
    if animals == 1:
        del levels["individuals"]
    columns = pd.MultiIndex.from_product(list(levels.values()), names=list(levels))
    return pd.DataFrame(values.reshape(frames, -1).copy(), index, columns)


def written(path, content):
    """Write text, bytes or JSON to `path`, and return it."""
    if not isinstance(content, str | bytes):
        content = json.dumps(content)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def repaired(poses, shift=1.5):
    """Move every point, and fill each gap at (77, 88) with score 0.25."""
    gaps = ~poses.present
    xy = np.where(gaps[..., None], (77.0, 88.0), poses.xy + shift)
    scores = None if poses.scores is None else np.where(gaps, 0.25, poses.scores)
    return replace(poses, xy=xy, scores=scores)


def unchanged(poses):
    """A refinement that changed nothing."""
    none = np.zeros(poses.xy.shape[:2])
    return Refinement(
        original=poses,
        poses=poses,
        covariance=np.zeros((*none.shape, 3)),
        confidence=none,
        reasons=none.astype(np.uint8),
        depth=none,
        plausibility=none[:, 0],
        repaired=none > 0,
        skipped=none[:, 0] > 0,
    )


def expected(values, shift=1.5):
    """What `repaired` makes of an array of x, y and score."""
    return np.where(np.isnan(values[..., :1]), (77, 88, 0.25), np.add(values, (shift, shift, 0)))


def saved(poses, **options):
    """Save beside the source, and return the new path."""
    target = poses.source.parent / "out" / poses.source.name
    io.save(poses, target, **options)
    return target


def stacked(poses):
    return np.dstack([poses.xy, poses.scores])


def refusal(path, **options):
    """Return the error that loading gives, which must be one line that names the file."""
    with pytest.raises(PosepriorError) as caught:
        io.load(path, **options)
    message = str(caught.value)
    assert message.startswith(str(path))
    assert "\n" not in message
    return message.removeprefix(str(path))
