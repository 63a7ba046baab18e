"""Which video a file of poses came from, going by the names that DeepLabCut and SLEAP give."""

import re
from collections.abc import Iterable
from pathlib import Path

from poseprior.errors import PosepriorError
from poseprior.wording import some

_AFTER_THE_VIDEO = r"(\.|DLC|DeepCut|_superanimal)"
_SLEAP_PROJECT = r"(.+\.\d{3}_)?"


def video_of(poses: Path, videos: Iterable[Path]) -> Path | None:
    """Return which of ``videos`` the file ``poses`` is named after; None if it is none.

    Poses of walk.mp4 are walk.csv, walkDLC_resnet50_....h5, walk.mp4.predictions.slp or
    labels.000_walk.analysis.h5, but not walk2.csv or walk_2.csv. The longest name wins, and
    among namesakes the one that shares the most folders' names with ``poses``.
    """
    folders = set(poses.absolute().parent.parts)

    def fit(video: Path) -> tuple[int, bool, int]:
        shared = folders.intersection(video.absolute().parent.parts)
        return len(video.stem), video.name in poses.name, len(shared)

    fits = {
        video: fit(video)
        for video in videos
        if video.stem in poses.name
        and re.match(_SLEAP_PROJECT + re.escape(video.stem) + _AFTER_THE_VIDEO, poses.name)
    }
    best = sorted(video for video in fits if fits[video] == max(fits.values()))
    if best[1:]:
        raise PosepriorError(
            f"{poses}: expected one video of this name, found {some(list(map(str, best)))}"
        )
    return best[0] if best else None
