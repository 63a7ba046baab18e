"""Scoring predictions against labels."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from poseprior.arrays import BoolArray, FloatArray, IntArray
from poseprior.errors import PosepriorError
from poseprior.evaluate.metrics import Score, pck_curve, score
from poseprior.evaluate.pairing import Pairing, names_of, pair
from poseprior.poses import HIT_DISTANCE, Poses, body_size
from poseprior.schemes import Skeleton, resolve
from poseprior.wording import option

BANDS = ((0, 45), (45, 65), (65, 100))
"""The paper's ranges of a pose's initial PCK. Each leaves out its lower end."""

_BLOCK = 15  # frames: neighbours in a video share their errors, so they are resampled together
_FEWEST_BLOCKS = 20


@dataclass(frozen=True)
class MeanError:
    """The mean distance to the labels, over the points that every compared file predicts.

    Attributes:
        percent: In per cent of the animal's size; None with no such point.
        pixels: In pixels; None with no such point.
        missing: How many labelled points this file does not predict.
    """

    percent: float | None
    pixels: float | None
    missing: int


@dataclass(frozen=True, eq=False)
class Evaluation:
    """How close predictions are to labels.

    Attributes:
        threshold: A point within this share of the animal's size is correct.
        overall: The score of all labelled points.
        keypoints: The score of each keypoint, by name.
        bands: The score of the poses whose initial PCK is in each of ``BANDS``.
        mean_error: Of the predictions.
        mean_error_before: Of the earlier predictions, if there are any.
        errors: (poses, keypoints) distance over size; NaN unlabelled, infinite if not predicted.
        errors_before: The same for the earlier predictions.
        notes: Sentences on what was left out or could not be paired.
    """

    threshold: float
    overall: Score
    keypoints: Mapping[str, Score]
    bands: Mapping[tuple[int, int], Score]
    mean_error: MeanError
    mean_error_before: MeanError | None
    errors: FloatArray
    errors_before: FloatArray | None
    notes: tuple[str, ...]

    @property
    def pck(self) -> float:
        """The overall percentage of correct keypoints."""
        return self.overall.pck or 0.0

    def curves(self) -> tuple[FloatArray, dict[str, FloatArray]]:
        """Return thresholds from 0 to four times ours, and each run's PCK at them."""
        thresholds = np.linspace(0, 4 * self.threshold, 101)
        return thresholds, {run: pck_curve(e, thresholds) for run, e in self._runs().items()}

    def keypoint_pcks(self) -> dict[str, FloatArray]:
        """Return each run's PCK by keypoint, NaN for one that is never labelled."""
        after = np.array([each.pck for each in self.keypoints.values()], float)
        before = np.array([each.before for each in self.keypoints.values()], float)
        return {run: before if run == "before" else after for run in self._runs()}

    def _runs(self) -> dict[str, FloatArray]:
        if self.errors_before is None:
            return {"predictions": self.errors}
        return {"before": self.errors_before, "after": self.errors}

    def as_dict(self) -> dict[str, Any]:
        """Return every figure as JSON values."""
        return {
            "threshold": self.threshold,
            **asdict(self.overall),
            "mean_error": asdict(self.mean_error),
            "mean_error_before": self.mean_error_before and asdict(self.mean_error_before),
            "bands": [{"above": a, "up_to": b, **asdict(s)} for (a, b), s in self.bands.items()],
            "keypoints": {name: asdict(each) for name, each in self.keypoints.items()},
            "notes": list(self.notes),
        }


def evaluate(
    predictions: Poses,
    labels: Poses,
    before: Poses | None = None,
    *,
    threshold: float = HIT_DISTANCE,
    scheme: str | None = None,
    predicted_only: bool = False,
) -> Evaluation:
    """Score predictions against labels, and against earlier predictions if there are any.

    An animal's size is the longer side of its labelled box or, with no box, of its labelled
    points. A labelled point with no prediction is a miss.

    Args:
        predictions: The poses to score.
        labels: The true poses.
        before: The predictions before refining, which the bands are then cut by.
        threshold: A point within this share of the animal's size is correct.
        scheme: Names the keypoints of whichever poses have no names.
        predicted_only: Leave out the labelled poses for which a file has no animal at all.
    """
    if not 0 < threshold < 1:
        raise PosepriorError(f"the threshold is a share of size, such as 0.05; found {threshold:g}")
    runs = [predictions] if before is None else [predictions, before]
    runs = [_only(run, labelled=False) for run in runs]
    labels = _only(labels, labelled=True)
    skeleton = _skeleton(labels, scheme)
    sizes = _sizes(labels, skeleton)
    if not (sizes > 0).any():
        raise PosepriorError("the labels have no pose to score: expected two points or a box")
    pairings = [pair(run, labels, sizes, scheme) for run in runs]
    rows = np.all([pairing.rows for pairing in pairings], axis=0)
    columns = np.all([pairing.columns for pairing in pairings], axis=0)
    names = np.array(_names([labels, *runs], scheme), object)
    on_object = np.isin(names, skeleton.objects if skeleton else [])
    left_out = {"Objects": on_object, "Keypoints that only the labels have": ~columns & ~on_object}
    columns &= ~on_object
    rows &= (sizes[:, columns] > 0).any(axis=1)
    notes = list(_notes(pairings, labels, sizes, rows, predicted_only))
    notes += [
        f"{what}, left out: {', '.join(names[on])}." for what, on in left_out.items() if on.any()
    ]
    if predicted_only:
        rows &= ~np.any([pairing.unanswered for pairing in pairings], axis=0)
    if not rows.any():
        raise PosepriorError("no point is both predicted and labelled: check that the files match")
    errors = [pairing.errors[rows][:, columns] for pairing in pairings]
    units = _units(labels.take(rows))

    def scored(part: Any, poses: BoolArray | slice = slice(None)) -> Score:
        earlier = None if before is None else errors[1][poses, part]
        return score(errors[0][poses, part], earlier, threshold, units[poses])

    everything = slice(None)
    initial = 100 * (errors[-1] <= threshold).sum(axis=1) / (~np.isnan(errors[-1])).sum(axis=1)
    if not initial.all():
        notes.append(f"Poses with an initial PCK of 0, in no band: {(initial == 0).sum():,}.")
    means = _mean_errors(errors, sizes[rows][:, columns])
    return Evaluation(
        threshold=threshold,
        overall=scored(everything),
        keypoints={name: scored([column]) for column, name in enumerate(names[columns])},
        bands={(a, b): scored(everything, (initial > a) & (initial <= b)) for a, b in BANDS},
        mean_error=means[0],
        mean_error_before=None if before is None else means[1],
        errors=errors[0],
        errors_before=None if before is None else errors[1],
        notes=tuple(notes),
    )


def _only(poses: Poses, labelled: bool) -> Poses:
    """Keep people's labels, or the predictions, of a file that holds both."""
    if poses.locked is None or poses.locked.all() or not poses.locked.any():
        return poses
    return poses.take(poses.locked == labelled)


def _skeleton(labels: Poses, scheme: str | None) -> Skeleton | None:
    count = labels.xy.shape[1]
    if labels.names is not None:
        return resolve(labels.names, count)
    return resolve(None, count, scheme, labels.scheme) if scheme or labels.scheme else None


def _sizes(labels: Poses, skeleton: Skeleton | None) -> FloatArray:
    """Return (rows, keypoints) the size of each labelled point's own animal, or NaN."""
    sizes = np.full_like(labels.xy[..., 0], np.nan)
    bodies = [b.columns for b in skeleton.bodies] if skeleton else [np.arange(sizes.shape[1])]
    for columns in bodies:
        size = body_size(labels.xy[:, columns])
        if labels.boxes is not None and len(bodies) == 1:
            side = labels.boxes[:, 2:].max(axis=1)
            size = np.where(side > 0, side, size)
        sizes[:, columns] = size[:, None]
    return np.where((sizes > 0) & labels.present, sizes, np.nan)


def _names(files: Sequence[Poses], scheme: str | None) -> Sequence[str]:
    """Return the first names that any file has, or numbers; a repeated name gets its number."""
    numbers = [str(column) for column in range(files[0].xy.shape[1])]
    names = next(filter(None, (names_of(poses, scheme) for poses in files)), numbers)
    return [f"{name} {i}" if names.count(name) > 1 else name for i, name in enumerate(names)]


def _units(labels: Poses) -> IntArray:
    """Return what the bootstrap resamples: poses, or short runs of frames for video."""
    if labels.frames is None:
        return np.arange(len(labels))
    block = int(np.clip(len(np.unique(labels.frames)) // _FEWEST_BLOCKS, 1, _BLOCK))
    return np.unique(labels.frames // block, return_inverse=True)[1]


def _mean_errors(errors: Sequence[FloatArray], sizes: FloatArray) -> list[MeanError]:
    common = np.isfinite(errors).all(axis=0)

    def mean(values: FloatArray) -> float | None:
        return float(values[common].mean()) if common.any() else None

    return [MeanError(mean(100 * e), mean(sizes * e), int(np.isinf(e).sum())) for e in errors]


def _notes(
    pairings: Sequence[Pairing], labels: Poses, sizes: FloatArray, rows: BoolArray, skipped: bool
) -> Iterator[str]:
    fate = "left out" if skipped else f"counted as misses unless you set {option('predicted_only')}"
    counts = {
        f"Labelled poses with no {what}, {fate}": pairing.unanswered[rows].sum()
        for what, pairing in zip(("prediction", "earlier prediction"), pairings, strict=False)
    }
    sizeless = labels.present.any(axis=1) & np.isnan(sizes).all(axis=1)
    counts |= {
        "Further predicted animals in the labelled pictures, not scored": pairings[0].surplus,
        "Labelled poses of other videos, left out": (~pairings[0].rows).sum(),
        "Labelled poses with no size (one point and no box), left out": sizeless.sum(),
    }
    return (f"{what}: {count:,}." for what, count in counts.items() if count)
