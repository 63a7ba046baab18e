"""Lining predictions up with labels: picture, keypoint and animal, each with its own."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np

from poseprior import io
from poseprior.arrays import BoolArray, FloatArray, IntArray
from poseprior.errors import PosepriorError
from poseprior.filenames import IMAGE_SUFFIXES
from poseprior.io.videos import yolo_frames
from poseprior.poses import Poses, body_size
from poseprior.schemes import resolve
from poseprior.schemes.matching import pair_names
from poseprior.wording import option

_FAR = 0.5  # of body size: when pairing animals, a point any further off costs no more

_SAME = 0.25  # of body size: most of two answers for one animal are this close

ELSEWHERE = -1
"""The picture of a label that belongs to another video than the predictions."""

_SUFFIXES = (*IMAGE_SUFFIXES, ".txt")  # YOLO names an image's labels after it

Parts = tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Pairing:
    """A file's predictions, in the rows and columns of the labels.

    Attributes:
        errors: (labels, keypoints) distance over the label's size; NaN where there is no label,
            and infinite where there is a label but no prediction.
        rows: (labels,) which labels are of the predictions' video or images.
        answers: (labels,) the predictions' row for each label, or -1.
        sources: (keypoints,) the predictions' column for each labelled keypoint, or -1.
        surplus: How many predicted animals in labelled pictures were left over.
    """

    errors: FloatArray
    rows: BoolArray
    answers: IntArray
    sources: IntArray
    surplus: int

    @property
    def columns(self) -> BoolArray:
        """(keypoints,): which labelled keypoints the predictions have too."""
        return self.sources >= 0

    @property
    def unanswered(self) -> BoolArray:
        """(labels,): which labels have no predicted animal."""
        return self.answers < 0


def names_of(poses: Poses, scheme: str | None) -> tuple[str, ...] | None:
    """Return the keypoints' own names, or else those of the chosen or implied scheme."""
    if poses.names is None and (scheme or poses.scheme):
        return resolve(None, poses.xy.shape[1], scheme, poses.scheme).names
    return poses.names


def pair(predictions: Poses, labels: Poses, sizes: FloatArray, scheme: str | None) -> Pairing:
    """Measure each label against the prediction that answers it.

    ``sizes`` (labels, keypoints) is the size of each point's animal; NaN leaves the point out.
    """
    labelled = sizes > 0
    scored = labelled.any(axis=1)
    columns = _pair_keypoints(predictions, labels, scheme)
    predicted_in, labelled_in = number_pictures(predictions, labels)
    rows = labelled_in != ELSEWHERE
    shared = np.isin(predicted_in, labelled_in[rows & scored])
    _check_overlap(predictions, labels, shared)
    rivals = np.flatnonzero(shared & predictions.present.any(axis=1))
    rivals = rivals[np.argsort(predicted_in[rivals], kind="stable")]
    xy = np.where(columns[:, None] >= 0, predictions.xy[rivals][:, columns], np.nan)

    # Every label against every prediction in its picture.
    first, last = (np.searchsorted(predicted_in[rivals], labelled_in, s) for s in ("left", "right"))
    counts = np.where(scored, last - first, 0)
    label = np.repeat(np.arange(len(labels)), counts)
    rival = np.arange(len(label)) + np.repeat(first + counts - np.cumsum(counts), counts)
    offsets = xy[rival] - labels.xy[label]
    distances = np.hypot(offsets[..., 0], offsets[..., 1]) / sizes[label]
    costs = np.fmin(distances, _FAR).mean(axis=1, where=labelled[label])
    chosen = _assign(label, rival, costs, labelled_in[label])

    errors = np.full(labelled.shape, np.inf)
    errors[label[chosen]] = np.fmin(distances[chosen], np.inf)
    errors[~labelled] = np.nan
    answers = np.full(len(labels), -1)
    answers[label[chosen]] = rivals[rival[chosen]]
    return Pairing(errors, rows, answers, columns, len(rivals) - len(chosen))


def answers(predictions: Poses, labels: Poses, scheme: str | None) -> Poses:
    """Return the predictions in the rows and columns of the labels, NaN where there are none.

    Where there are several animals, one whose points are mostly far off is another animal: it
    should neither vote in an ensemble nor be learnt from as a detector's error.
    """
    predicted_in, labelled_in = number_pictures(predictions, labels)
    lone = all(len(np.unique(each)) == len(each) for each in (predicted_in, labelled_in))
    if lone and all(len(np.unique(each.animals)) == 1 for each in (predictions, labels)):
        rows, columns = np.full(len(labels), -1), _pair_keypoints(predictions, labels, scheme)
        _, theirs, ours = np.intersect1d(predicted_in, labelled_in, True, return_indices=True)
        rows[ours] = theirs
    else:
        sizes = np.where(labels.present, body_size(labels.xy)[:, None], np.nan)
        pairing = pair(predictions, labels, sizes, scheme)
        near, both = (np.less(pairing.errors, limit).sum(axis=1) for limit in (_SAME, np.inf))
        rows, columns = np.where(2 * near >= both, pairing.answers, -1), pairing.sources
    _check_overlap(predictions, labels, rows >= 0)
    found, cells = (rows[:, None] >= 0) & (columns >= 0), np.ix_(rows, columns)
    scores = predictions.scores
    return Poses(
        np.where(found[..., None], predictions.xy[cells], np.nan),
        None if scores is None else np.where(found, scores[cells], np.nan),
    )


def _check_overlap(predictions: Poses, labels: Poses, shared: BoolArray) -> None:
    if not shared.any():
        raise PosepriorError(
            f"no image or frame is both predicted ({_first_picture(predictions)}, ...) and "
            f"labelled ({_first_picture(labels)}, ...): give the labels of the same pictures"
        )


def _first_picture(poses: Poses) -> str:
    pictures = poses.frames if poses.images is None else poses.images
    return "none" if pictures is None or not len(pictures) else str(pictures[0])


def _pair_keypoints(predictions: Poses, labels: Poses, scheme: str | None) -> IntArray:
    """Return the predictions' column for each labelled keypoint, or -1."""
    predicted, labelled = names_of(predictions, scheme), names_of(labels, scheme)
    counts = predictions.xy.shape[1], labels.xy.shape[1]
    if predicted is None or labelled is None or predicted == labelled:
        if counts[0] != counts[1]:
            raise PosepriorError(
                f"the predictions have {counts[0]} keypoints and the labels {counts[1]}: "
                f"name the nameless ones with {option('scheme')}, so that they can be paired"
            )
        return np.arange(counts[1])
    columns = pair_names(labelled, predicted)
    if not columns:
        raise PosepriorError(
            f"the predicted keypoints ({predicted[0]}, ...) and the labelled ones "
            f"({labelled[0]}, ...) have no name in common: give them the same names"
        )
    return np.array([columns.get(column, -1) for column in range(counts[1])])


def _assign(label: IntArray, rival: IntArray, costs: FloatArray, picture: IntArray) -> IntArray:
    """Choose the cheapest set of candidate pairs that uses no label and no prediction twice."""
    order = np.lexsort((costs, label))
    best = order[np.unique(label[order], return_index=True)[1]]
    contested = np.unique(picture[best][np.bincount(rival[best])[rival[best]] > 1])
    if not len(contested):
        return best
    from scipy.optimize import linear_sum_assignment

    chosen = [best[~np.isin(picture[best], contested)]]
    pairs = np.flatnonzero(np.isin(picture, contested))
    pairs = pairs[np.argsort(picture[pairs], kind="stable")]
    for group in np.split(pairs, np.flatnonzero(np.diff(picture[pairs])) + 1):
        table = group.reshape(-1, np.count_nonzero(label[group] == label[group[0]]))
        chosen.append(table[linear_sum_assignment(costs[table])])
    return np.concatenate(chosen)


def number_pictures(predictions: Poses, labels: Poses) -> tuple[IntArray, IntArray]:
    """Number the rows of both, so that rows of one image or frame get one number."""
    if predictions.frames is not None and labels.frames is not None:
        return predictions.frames, labels.frames
    if predictions.images is not None and labels.images is not None:
        if _has_ids(predictions) and _has_ids(labels):
            ids = np.concatenate([predictions.images, labels.images])
            numbers = np.unique(ids, return_inverse=True)[1]
            return numbers[: len(predictions)], numbers[len(predictions) :]
        return _by_image(predictions, labels)
    if predictions.frames is not None and labels.images is not None:
        return predictions.frames, _frames_of_images(labels, predictions)
    if predictions.images is not None and labels.frames is not None:
        return _frames_of_images(predictions, labels), labels.frames
    if len(predictions) != len(labels):
        raise PosepriorError(
            f"{len(predictions)} predicted poses cannot be paired with {len(labels)} labelled "
            "ones: without image names or frame numbers, give the same poses in the same order"
        )
    return np.arange(len(labels)), np.arange(len(labels))


def _images(poses: Poses) -> list[str]:
    return [] if poses.images is None else [str(image) for image in poses.images.tolist()]


def _has_ids(poses: Poses) -> bool:
    return poses.images is not None and poses.images.dtype.kind in "iu"


def _file_names(poses: Poses) -> list[str]:
    """Return each row's image as a file name, where the source lists the names of its ids."""
    names = io.file_names(poses)
    return [names.get(image, image) for image in _images(poses)]


def _parts(image: str) -> Parts:
    stem = image.rpartition(".")[0]
    path = stem if stem and image.lower().endswith(_SUFFIXES) else image
    return tuple([part for part in path.replace("\\", "/").split("/") if part not in ("", ".")])


def _by_image(predictions: Poses, labels: Poses) -> tuple[IntArray, IntArray]:
    predicted, labelled = (list(map(_parts, _file_names(p))) for p in (predictions, labels))
    numbers = {path: number for number, path in enumerate(dict.fromkeys(labelled))}
    same = _same_paths(set(predicted), set(labelled))
    found = [numbers[same[path]] if path in same else len(numbers) for path in predicted]
    return np.array(found, int), np.array([numbers[path] for path in labelled], int)


def _same_paths(predicted: set[Parts], labelled: set[Parts]) -> dict[Parts, Parts]:
    """Return the labelled path that each predicted one is, though files name other folders."""
    same = {path: path for path in predicted & labelled}
    predicted, labelled = predicted - same.keys(), labelled - same.keys()
    # One path is the end of the other: a relative path, or a bare file name.
    pairs = [(path, end) for path in predicted for end in _endings(path) if end in labelled]
    pairs += [(end, path) for path in labelled for end in _endings(path) if end in predicted]
    # Failing that, the images were moved: take the longest ending that pairs any of them.
    depth = 0 if same else max(map(len, labelled), default=0)
    while depth and not pairs:
        owners = defaultdict(list)
        for path in labelled:
            owners[path[-depth:]].append(path)
        pairs = [(path, owner) for path in predicted for owner in owners[path[-depth:]][:2]]
        depth -= 1
    for paths in zip(*pairs, strict=True):
        if unclear := [path for path, count in Counter(paths).items() if count > 1]:
            raise PosepriorError(
                f"several images are called {min(unclear)[-1]}: give predictions and labels "
                "the same folders in their image paths"
            )
    return same | dict(pairs)


def _endings(path: Parts) -> list[Parts]:
    return [path[start:] for start in range(1, len(path))]


def _frames_of_images(stills: Poses, video: Poses) -> IntArray:
    """Read frame numbers from names such as DeepLabCut's ``labeled-data/VIDEO/img0042.png``."""
    if (numbers := yolo_frames(stills)) is not None:
        return numbers
    names = _file_names(stills)
    if _has_ids(stills) and names == _images(stills):
        ids = np.array(names, int)
        if video.frames is None or not np.array_equal(np.unique(ids), np.unique(video.frames)):
            raise PosepriorError(
                "one file has frame numbers and the other has image ids that differ from them: "
                "make the ids the frame numbers, or compare files of one kind"
            )
        return ids
    paths = [("", *_parts(name)) for name in names]
    folder = _folder_of_video({path[-2] for path in paths}, video)
    if all(path[-3:-2] == ("labeled-data",) for path in paths):
        _check_same_video(folder, video)
    frames = []
    for name, path in zip(names, paths, strict=True):
        number = re.search(r"\d{1,15}$", path[-1])
        if number is None:
            raise PosepriorError(f"cannot tell which frame {name} is: expected a name like img042")
        frames.append(int(number[0]) if path[-2] == folder else ELSEWHERE)
    return np.array(frames, int)


def _folder_of_video(folders: set[str], video: Poses) -> str:
    if len(folders) == 1:
        return folders.pop()
    name = video.source.name if video.source else ""
    named = [f for f in folders if f and re.match(rf"{re.escape(f)}(DLC|DeepCut|[\W_])", name)]
    if not named:
        raise PosepriorError(
            f"the images come from {len(folders)} videos, such as {max(folders)}, and the "
            "frames from one: begin the name of that one's file with its video's name"
        )
    return max(named, key=len)


def _check_same_video(folder: str, video: Poses) -> None:
    """Refuse where DeepLabCut's names show that the labels and the frames are of two videos."""
    named = re.match(r"(.+?)(DLC|DeepCut)_", video.source.name if video.source else "")
    if named and folder not in named[1] and named[1] not in folder:
        raise PosepriorError(
            f"the images come from the video {folder} and the frames from {named[1]}: give the "
            f"labels of that video or, if the two are one, begin its file's name with {folder}"
        )
