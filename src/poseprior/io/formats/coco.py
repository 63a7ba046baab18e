"""COCO keypoints: a list of results, or annotations with their images and categories."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from poseprior.arrays import FloatArray
from poseprior.io.document import (
    Document,
    FormatError,
    RefinedRows,
    check_size,
    could_be_scores,
    points,
    with_labels,
)
from poseprior.io.patching.json_text import JsonText, boxes, integer
from poseprior.poses import Poses


def _entries(root: Any) -> list[dict[str, Any]]:
    entries = root.get("annotations") if isinstance(root, dict) else root
    if not isinstance(entries, list):
        return []
    return [entry for entry in entries if isinstance(entry, dict) and "keypoints" in entry]


def matches(text: JsonText) -> bool:
    """Say whether a JSON file is in this format."""
    return bool(_entries(text.root))


class Coco(Document):
    """A row for each entry that has ``keypoints``, in the file's order."""

    def __init__(self, text: JsonText) -> None:
        self._text = text
        self._entries = _entries(text.root)
        references = text.references(self._entries, "keypoints")
        self._filled = np.array([not text.is_empty(each) for each in references])
        self._references = [r for r, f in zip(references, self._filled, strict=True) if f]
        if not self._references:
            raise FormatError("expected keypoints, found only empty lists")
        values = text.numbers(self._references, "keypoints")
        self._stored = values
        self._names = self._keypoint_names()
        if values.ndim == 2 and (depth := self._depth(values)):
            values = values.reshape(len(values), -1, depth)
        if values.ndim != 3 or values.shape[2] not in (2, 3):
            raise FormatError(
                "expected x, y and a score or flag for each keypoint, "
                f"found {values[0].size} numbers in each entry"
            )
        if self._names and len(self._names) != values.shape[1]:
            raise FormatError(
                f"expected the {len(self._names)} keypoints that the categories name, "
                f"found {values.shape[1]} in each entry"
            )
        check_size(len(references), values.shape[1])
        self._values = np.full((len(references), *values.shape[1:]), np.nan)
        self._values[self._filled] = values

    def read(self) -> Iterator[Poses]:
        yield replace(
            self._poses(),
            names=self._names,
            images=self._images(),
            boxes=boxes([entry.get("bbox") for entry in self._entries]),
        )

    def write(self, refined: RefinedRows, target: Path) -> None:
        new = refined.patched(self._values, self._poses(), gone=0)
        self._text.patch(self._references, self._stored, new[self._filled])
        self._text.write(target)

    def _depth(self, flat: FloatArray) -> int | None:
        """Return how many numbers a point has: Ultralytics writes two for a model that has two."""
        count = flat.shape[1]
        depths = [depth for depth in (3, 2) if count % depth == 0]
        if len(depths) < 2:
            return depths[0] if depths else None
        if self._names:
            return 2 if count == 2 * len(self._names) else 3
        sizes = np.abs(np.nan_to_num(flat))
        coordinates = sizes[:, 2::3].mean() > sizes.mean() / 2
        return 2 if coordinates and not could_be_scores(flat[:, 2::3]) else 3

    def _poses(self) -> Poses:
        """Read the third values as scores, or as COCO's flags: 0 unlabelled, 1 hidden, 2 seen."""
        annotations = isinstance(self._text.root, dict)
        has_score = np.array(["score" in entry for entry in self._entries])
        predicted = not annotations or has_score.any()
        third = np.nan_to_num(self._values[..., 2:])
        # Detectors with no scores write 1 for every point, so among results only a 2 shows flags.
        flags = (third == np.rint(third)).all() and (not predicted or third.max(initial=0) == 2)
        poses = points(self._values, scored=bool(third.size and not flags))
        if flags and third.size:
            poses.xy[:] = np.where(third > 0, self._values[..., :2], np.nan)
        locked = ~self._filled | (~has_score & (annotations and predicted))
        poses = with_labels(poses, locked) if locked.any() else poses
        return replace(poses, labels=bool(flags and not predicted))

    def _images(self) -> NDArray[Any]:
        ids = [entry.get("image_id", row) for row, entry in enumerate(self._entries)]
        numbers = [integer(each) for each in ids]
        return np.array([str(each) for each in ids] if None in numbers else numbers)

    def _keypoint_names(self) -> tuple[str, ...] | None:
        root = self._text.root
        categories = root.get("categories") if isinstance(root, dict) else None
        used = {
            str(entry.get("category_id"))
            for entry, filled in zip(self._entries, self._filled, strict=True)
            if filled
        }
        named = [
            (str(category.get("id")), tuple(map(str, category["keypoints"])))
            for category in (categories if isinstance(categories, list) else [])
            if isinstance(category, dict) and isinstance(category.get("keypoints"), list)
        ]
        choices = {names for key, names in named if key in used} or {names for _, names in named}
        if len(choices) > 1:
            raise FormatError(
                f"expected one set of keypoints, found categories with {len(choices)} different "
                "ones: put each in a file of its own"
            )
        return choices.pop() if choices else None


def image_names(root: Any) -> dict[Any, str]:
    """Return the file name of each image that a document of annotations lists, by its id."""
    images = root.get("images") if isinstance(root, dict) else None
    return {
        image["id"]: str(name)
        for image in (images if isinstance(images, list) else [])
        if isinstance(image, dict) and isinstance(image.get("id"), int | str)
        if (name := image.get("file_name", image.get("filename")))
    }


def create(poses: Poses, target: Path) -> None:
    """Write ``poses`` as a new file of results. A missing point is 0, 0, 0."""
    scores = np.ones(poses.xy.shape[:2]) if poses.scores is None else np.nan_to_num(poses.scores)
    values = np.where(poses.present[..., None], np.dstack([poses.xy, scores]), 0.0)
    overall = values[..., 2].sum(axis=1) / np.maximum(poses.present.sum(axis=1), 1)
    ids = poses.images if poses.images is not None else poses.frames
    keys = range(len(poses)) if ids is None else ids.tolist()
    flat = np.ascontiguousarray(values.reshape(len(poses), 3 * values.shape[1]))
    results = [
        {"image_id": key, "category_id": 1, "keypoints": row, "score": score}
        for key, row, score in zip(keys, flat, overall.tolist(), strict=True)
    ]
    if poses.boxes is not None:
        for row in np.flatnonzero(np.isfinite(poses.boxes).all(axis=1)):
            results[row]["bbox"] = poses.boxes[row].tolist()
    target.write_bytes(orjson.dumps(results, option=orjson.OPT_SERIALIZE_NUMPY))
