"""The demo: a generated animal, seen by a faulty detector, refined and scored against the truth."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from poseprior import api, io, rig, schemes
from poseprior.arrays import FloatArray
from poseprior.errors import PosepriorError
from poseprior.evaluate.corruptions import FaultyDetector
from poseprior.io.output import check_target, claimed
from poseprior.poses import Poses

FRAMES = 300
SCHEME = "superanimal-quadruped"

_PIXELS_A_TRUNK = 220
_MIDDLE = (640, 360)
_PANNING_FRAMES = 45
_BEARING, _ELEVATION = np.radians([-72]), np.radians([10])  # from the dog's course


def generate(frames: int = FRAMES, seed: int = 0) -> tuple[Poses, Poses]:
    """Return what a faulty detector sees of a walking dog at 30 frames a second, and the truth."""
    names = [name for name in schemes.load_scheme(SCHEME).keypoints if "antler" not in name]
    [body] = schemes.resolve(names, len(names)).bodies
    xyz = body.anatomy @ rig.sample_motion(frames, 30, "dog", "walk", seed)
    forward, left, _ = xyz[-1].mean(axis=0) - xyz[0].mean(axis=0)
    [camera] = rig.camera_at(np.arctan2(left, forward) + _BEARING, _ELEVATION, np.zeros(1))
    xy = rig.project(xyz, camera)
    xy = _MIDDLE + _PIXELS_A_TRUNK * (xy - _panning(xy.mean(axis=1))[:, None])
    truth = Poses(xy.round(2), np.ones(xy.shape[:2]), tuple(names), np.arange(frames))
    seen = FaultyDetector().watch(truth.xy, body.legs, seed)
    return replace(truth, xy=seen.xy.round(2), scores=seen.scores.round(4)), truth


def _panning(centres: FloatArray) -> FloatArray:
    """Return where a camera looks that follows ``centres`` (frames, 2) smoothly."""
    padded = np.pad(centres, ((_PANNING_FRAMES,), (0,)), "reflect", reflect_type="odd")
    windows = np.lib.stride_tricks.sliding_window_view(padded, 2 * _PANNING_FRAMES + 1, axis=0)
    return np.asarray(windows.mean(axis=-1))


def run(folder: Path, seed: int = 0, force: bool = False) -> list[str]:
    """Write the demo's files in ``folder``, and return sentences on what happened."""
    predictions, labels, report = (
        folder / name for name in ("predictions.csv", "truth.csv", "report.html")
    )
    for target in (predictions, labels, report, folder / "refined" / predictions.name):
        check_target(target, force=force)
    for poses, target in zip(generate(seed=seed), (predictions, labels), strict=True):
        with claimed(target, force=force):
            io.create(poses, target)
    batch = api.refine_files(predictions, report=report, force=force, afresh=True)
    if batch.failed:
        raise PosepriorError(batch.failed[predictions])
    [refined] = batch.outputs.values()
    score = api.evaluate(refined, labels, before=predictions)
    return [
        f"Generated {FRAMES} frames of a walking dog: {labels}",
        f"A simulated detector added jitter, jumps, swapped legs and gaps: {predictions}",
        "",
        *(sentence for sentence in batch.sentences() if str(report) not in sentence),
        "",
        f"Points within {score.threshold:.0%} of body size of the truth: "
        f"{score.overall.before:.1f}% before, {score.pck:.1f}% after.",
        "This dog comes from poseprior's own rig, so expect a smaller gain on a real animal.",
        "",
        f"Open the report in a browser: {report}",
        "Then try a file of your own: poseprior refine FILE --report report.html",
    ]
