"""Which video, and which of its frames, poses came from, by the names that detectors give."""

import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from poseprior.arrays import IntArray
from poseprior.errors import PosepriorError
from poseprior.io.formats import container
from poseprior.poses import Poses
from poseprior.wording import some

_AFTER_THE_VIDEO = r"(\.|DLC|DeepCut|_superanimal)"
_SLEAP_PROJECT = r"(.+\.\d{3}_)?"
_YOLO_FRAME = re.compile(r"(.+)_([1-9]\d{0,11})")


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


def yolo_frames(poses: Poses) -> IntArray | None:
    """Return the frames, from 0, of YOLO predictions that Ultralytics named walk_1, walk_2...

    Without ids or their video they are read as photographs, which may be named so too.
    """
    if poses.images is None or poses.labels or not poses.source:
        return None
    found = [match for name in poses.images if (match := _YOLO_FRAME.fullmatch(str(name)))]
    filmed = len(found) == len(poses) and len({match[1] for match in found}) <= 1
    numbers = np.array([int(match[2]) - 1 for match in found], int)
    return numbers if filmed and container(poses.source) == "yolo" else None
