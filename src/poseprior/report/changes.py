"""A refinement as a table, for notebooks."""

import numpy as np
import polars as pl

from poseprior.arrays import IntArray
from poseprior.poses import Reason, Refinement
from poseprior.report.survey import animal_name, skeleton_of, undecided


def changes(refinement: Refinement) -> pl.DataFrame:
    """Return one row for each point that was repaired or left undecided, in the file's order."""
    before, after = refinement.original, refinement.poses
    doubted = undecided(refinement)
    at = rows, keypoints = np.nonzero(refinement.repaired | doubted)
    columns: dict[str, object] = {"row": rows}
    for name, index in {"frame": after.frames, "image": after.images}.items():
        if index is not None:
            columns[name] = index[rows]
    if after.tracks is not None:
        tracks, places = np.unique(after.tracks, return_inverse=True)
        columns["animal"] = _words([animal_name(after, track) for track in tracks], places[rows])
    actions = np.select([~doubted[at], refinement.repaired[at]], [0, 1], 2)
    columns |= {
        "keypoint": _words(list(skeleton_of(after, refinement.settings).names), keypoints),
        "reason": _words([reason.name.lower() for reason in Reason], refinement.reasons[at]),
        "action": _words(["repaired", "rejected", "flagged"], actions),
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
