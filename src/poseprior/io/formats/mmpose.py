"""MMPose json from its demos or its inferencer: instances of one image, or frame by frame."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from poseprior.arrays import IntArray
from poseprior.io.document import (
    Document,
    FormatError,
    RefinedRows,
    check_size,
    points,
    three_dimensional,
)
from poseprior.io.indexing import kept_apart, with_tracks
from poseprior.io.patching.json_text import JsonText, boxes, integer
from poseprior.poses import Poses

_ID = "track_id"


def _items(root: Any) -> list[dict[str, Any]]:
    items = root.get("instance_info") if isinstance(root, dict) else root
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def matches(text: JsonText) -> bool:
    """Say whether a JSON file is in this format."""
    return any(
        {"frame_id", "instances"} <= set(item)
        or ("keypoint_scores" in item and "image_id" not in item)
        for item in _items(text.root)[:1]
    )


class MmPose(Document):
    """A row for each instance, in the file's order."""

    def __init__(self, text: JsonText, image: str) -> None:
        self._text, self._image = text, image
        self._instances = _items(text.root)
        self._frames = None
        if "instances" in self._instances[0]:
            self._frames, self._instances = _by_frame(self._instances)
            # The demos, which wrap their list in an object, count from 1; the inferencer from 0.
            if isinstance(text.root, dict) and all(each["frame_id"] for each in _items(text.root)):
                self._frames -= 1
        self._keypoints = text.references(self._instances, "keypoints")
        self._scores = text.references(self._instances, "keypoint_scores")
        xy = text.numbers(self._keypoints, "keypoints")
        scores = text.numbers(self._scores, "keypoint_scores")
        if xy.shape[2:] == (3,):
            raise three_dimensional("its keypoints are x, y and z")
        if scores.ndim != 2 or xy.shape != (*scores.shape, 2) or not scores.size:
            raise FormatError(
                f"expected x, y and a score for each keypoint, found keypoints of shape "
                f"{xy.shape[1:]} and scores of shape {scores.shape[1:]}"
            )
        check_size(*scores.shape)
        self._values = np.dstack([xy, scores])

    def read(self) -> Iterator[Poses]:
        corners = boxes([_box(instance) for instance in self._instances])
        if corners is not None:
            corners[:, 2:] -= corners[:, :2]
        poses = replace(points(self._values, scored=True), names=self._names(), boxes=corners)
        if self._frames is None:
            yield replace(poses, images=np.array([self._image] * len(poses)))
        else:
            ids = [instance.get(_ID) for instance in self._instances]
            animals = ["" if each in (None, -1) else str(each) for each in ids]
            poses = with_tracks(replace(poses, frames=self._frames), [""] * len(poses), animals)
            # An id can be rewritten only if nothing else in the file has its key.
            plain = len(set(animals)) < 2 or self._text.count(_ID) == len(self._with_ids())
            yield poses if plain else kept_apart(poses)

    def write(self, refined: RefinedRows, target: Path) -> None:
        if moves := refined.moves():
            rows = self._with_ids()
            self._text.reorder(_ID, np.searchsorted(rows, moves[1][rows]).tolist())
        old = self._values
        new = refined.patched(old, points(old, scored=True), gone=0)
        self._text.patch(self._keypoints, old[..., :2], new[..., :2])
        self._text.patch(self._scores, old[..., 2], new[..., 2])
        self._text.write(target)

    def _with_ids(self) -> IntArray:
        return np.flatnonzero([_ID in instance for instance in self._instances])

    def _names(self) -> tuple[str, ...] | None:
        try:
            known = self._text.root["meta_info"]["keypoint_id2name"]
            return tuple(str(known[str(number)]) for number in range(self._values.shape[1]))
        except (KeyError, TypeError):
            return None


def _by_frame(items: list[dict[str, Any]]) -> tuple[IntArray, list[dict[str, Any]]]:
    """Return each instance's frame, and the instances."""
    frames, instances = [], []
    for item in items:
        frame, found = integer(item.get("frame_id")), item.get("instances")
        if frame is None or not isinstance(found, list):
            raise FormatError("expected a whole frame_id and a list of instances in every frame")
        frames += [frame] * len(found)
        instances += found
    if not instances:
        raise FormatError("expected instances, found none in any frame")
    return np.array(frames), instances


def _box(instance: dict[str, Any]) -> Any:
    """Return the corners, which MMPose wraps in a second list."""
    box = instance.get("bbox")
    return box[0] if isinstance(box, list) and len(box) == 1 else box
