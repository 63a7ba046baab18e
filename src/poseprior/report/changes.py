"""A refinement as a table, for notebooks."""

import numpy as np
import polars as pl

from poseprior.arrays import IntArray
from poseprior.poses import Reason, Refinement
from poseprior.report.survey import animal_name, pose_by_pose, skeleton_of, undecided


def changes(refinement: Refinement) -> pl.DataFrame:
    """Return one row for each point that changed or was left undecided, in the file's order."""
    refinement = pose_by_pose(refinement)
    before, after = refinement.original, refinement.poses
    doubted = undecided(refinement)
    at = rows, keypoints = np.nonzero(refinement.repaired | refinement.retracked | doubted)
    columns: dict[str, object] = {"row": rows}
    for name, index in {"frame": after.frames, "image": after.images}.items():
        if index is not None:
            columns[name] = index[rows]
    if before.tracks is not None and after.tracks is not None:
        tracks = np.union1d(before.tracks, after.tracks)
        animals = [animal_name(before, track) for track in tracks]
        columns["animal"] = _words(animals, np.searchsorted(tracks, after.tracks[rows]))
        if len(tracks) > 1:
            columns["animal_before"] = _words(animals, np.searchsorted(tracks, before.tracks[rows]))
    actions = 2 * doubted[at] + refinement.repaired[at]
    columns |= {
        "keypoint": _words(list(skeleton_of(after, refinement.settings).names), keypoints),
        "reason": _words([reason.name.lower() for reason in Reason], refinement.reasons[at]),
        "action": _words(["retracked", "repaired", "flagged", "rejected"], actions),
        "x_before": before.xy[at][:, 0],
        "y_before": before.xy[at][:, 1],
        "x_after": after.xy[at][:, 0],
        "y_after": after.xy[at][:, 1],
        "distance": refinement.moved[at],
    }
    if before.scores is not None and after.scores is not None:
        columns |= {"score_before": before.scores[at], "score_after": after.scores[at]}
    columns["confidence"] = refinement.confidence[at]
    return pl.DataFrame(columns, nan_to_null=True)


def _words(words: list[str], places: IntArray) -> pl.Series:
    return pl.Series(words, dtype=pl.String).gather(places)
