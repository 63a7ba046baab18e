"""The public verbs. Each imports what it needs when called, so ``import poseprior`` is instant."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from poseprior import io
from poseprior.errors import PosepriorError
from poseprior.poses import HIT_DISTANCE, Poses, Refinement
from poseprior.refine.settings import Settings
from poseprior.result import Result as Result
from poseprior.result import unchanged

if TYPE_CHECKING:
    from poseprior.batch.run import Batch
    from poseprior.cameras import Track3d
    from poseprior.evaluate.evaluation import Evaluation
    from poseprior.io.memory import Third
    from poseprior.prior.prior import Prior
    from poseprior.refine.network.training import Training

PathLike = str | os.PathLike[str]
ImageSize = tuple[int, int] | None


def load(path: PathLike, *, image_size: ImageSize = None) -> Poses:
    """Read a file of poses in any supported format, or a folder of YOLO labels.

    ``image_size`` (width, height) is for YOLO labels whose images are not at hand.
    """
    return io.load(Path(path), image_size=image_size)


def load_refinement(path: PathLike) -> Result:
    """Read a refined file together with its side file's account of every change."""
    from poseprior.io import sidefile

    return Result(**vars(sidefile.read(Path(path))))


class Views(list[Result]):
    """Each view's ``Result``, and with a calibration their 3D ``track``."""

    track: Track3d | None = None


def refine(
    poses: object,
    *,
    names: Sequence[str] | None = None,
    third: Third = None,
    views: bool | None = None,
    calibration: PathLike | None = None,
    ensemble: bool = False,
    footage: PathLike | None = None,
    weights: PathLike | None = None,
    **options: Any,
) -> Any:
    """Correct poses with knowledge of the animal's 3D body. Nothing is written or modified.

    Args:
        poses: A path, ``Poses``, an array (..., keypoints, x y or x y score), a DeepLabCut data
            frame or a movement dataset. A list of these gives a list of results, and those with
            the same keypoints share what is learnt.
        names: The keypoints' names, for an array or in place of an input's own.
        third: Whether an array's third value is a "score" or a "z", where that is not plain.
        views: Whether the list is of one recording from several cameras. A dict names each
            one's camera, which otherwise its file's name does. False keeps the views within a file
            apart too.
        calibration: Anipose's ``calibration.toml`` for those cameras.
        ensemble: Whether the list is of several detectors' predictions for the same pictures.
            They give one result, in the form of the first.
        footage: The poses' video, or a folder of images or videos, to look at too.
        weights: The model.safetensors of its backbone, in place of a download.
        options: Those of ``poseprior refine --help``, as ``refine.settings.Settings`` lists them.

    Returns:
        A ``Result``, or a list of them for a list. For views, that list has their 3D ``track``.
    """
    from poseprior.refine import together

    settings = Settings.of(views=views, **options)
    named = poses if views and isinstance(poses, dict) else {}
    items = _each(list(named.values()) or poses)
    together.check_options(views, len(items), _path(calibration))
    together.check_sources(views, ensemble, _path(footage), _path(weights))
    adapted = [_adapted(item, names, settings.image_size, third) for item in items]
    inputs, results = [given for given, _ in adapted], Views() if views else []
    if isinstance(results, Views):
        labels = named or [each.source or f"view {n}" for n, each in enumerate(inputs, 1)]
        refined, results.track = together.refine_views(
            inputs, list(map(str, labels)), _path(calibration), settings
        )
    elif ensemble:
        from poseprior.sources.ensemble import refine_ensemble

        members = [str(each.source or f"member {n}") for n, each in enumerate(inputs, 1)]
        return Result(**vars(refine_ensemble(inputs, members, settings)), restore=adapted[0][1])
    elif footage is not None:
        from poseprior.sources.footage import refine_each

        refined = refine_each(inputs, settings, Path(footage), _path(weights))
    else:
        refined = together.refine_each(inputs, settings)
    for refinement, (_, restore) in zip(refined, adapted, strict=True):
        results.append(Result(**vars(refinement), restore=restore))
    return results if views or _several(poses) else results[0]


def refine_files(
    inputs: PathLike | Sequence[PathLike],
    output: PathLike | None = None,
    *,
    force: bool = False,
    afresh: bool = False,
    workers: int | None = 1,
    scheduler: str | None = None,
    report: PathLike | None = None,
    images: PathLike | None = None,
    views: bool | None = None,
    calibration: PathLike | None = None,
    xyz: PathLike | None = None,
    ensemble: bool = False,
    footage: PathLike | None = None,
    weights: PathLike | None = None,
    **options: Any,
) -> Batch:
    """Refine files and folders on disk, as ``poseprior refine`` does, in bounded memory.

    ``options`` are those of ``refine``. One bad file does not stop the rest, and raises nothing:
    look in the result's ``failed``. ``workers`` is the number of processes for many small files;
    None means one for each core. With more than one, a script needs ``if __name__ == "__main__":``.
    """
    from poseprior.batch import resume, run

    settings = Settings.of(views=views, **options)
    if not isinstance(settings.prior, Path | None):
        raise PosepriorError("expected the prior as a file, for reruns to go by: save it first")
    paths = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    return run.refine_files(
        list(map(Path, paths)),
        output,
        resume.Request.of(settings, afresh=afresh, force=force),
        workers=workers,
        scheduler=scheduler,
        report=_path(report),
        images=_path(images),
        views=views,
        calibration=_path(calibration),
        xyz=_path(xyz),
        ensemble=ensemble,
        footage=_path(footage),
        weights=_path(weights),
    )


def evaluate(
    predictions: object,
    labels: object,
    before: object = None,
    *,
    names: Sequence[str] | None = None,
    third: Third = None,
    scheme: PathLike | None = None,
    threshold: float = HIT_DISTANCE,
    predicted_only: bool = False,
    image_size: ImageSize = None,
) -> Evaluation:
    """Score ``predictions`` against ``labels``, and against earlier predictions if given.

    Each is anything that ``refine`` takes or returns. A refinement is compared with its own
    input, unless ``before`` says otherwise. ``predicted_only`` leaves out labelled poses that have
    no prediction, which otherwise count as misses.
    """
    from poseprior.evaluate import evaluation

    if before is None and isinstance(predictions, Refinement):
        before = predictions.original
    return evaluation.evaluate(
        _adapted(predictions, names, image_size, third)[0],
        _adapted(labels, names, image_size, third)[0],
        None if before is None else _adapted(before, names, image_size, third)[0],
        threshold=threshold,
        predicted_only=predicted_only,
        scheme=None if scheme is None else os.fspath(scheme),
    )


def fit(
    poses: object = None,
    *,
    xyz: Any = None,
    names: Sequence[str] | None = None,
    third: Third = None,
    scheme: PathLike | None = None,
    species: str = "generic",
    labels: bool | None = None,
    video: bool | None = None,
    seed: int = 0,
    image_size: ImageSize = None,
) -> Prior:
    """Learn a prior for ``refine(prior=...)``. ``save`` keeps it.

    Args:
        poses: Labels or predictions, as anything that ``refine`` takes; or folders of them; or
            files of 3D poses.
        xyz: In place of ``poses``, an array (..., keypoints, 3) of 3D poses with z up.
        labels: Whether poses in memory are true labels; None leaves them as they are marked.

    The other options are those of ``refine``.
    """
    from poseprior.batch import fitting

    settings = Settings.of(
        scheme=scheme, species=species, video=video, seed=seed, image_size=image_size
    )
    if (poses is None) == (xyz is None):
        raise PosepriorError("expected either poses or xyz")
    if xyz is not None:
        points = np.asarray(xyz, float)
        if points.ndim < 2 or points.shape[-1] != 3:
            raise PosepriorError(f"expected xyz of shape (..., keypoints, 3), found {points.shape}")
        in_3d = points.reshape(-1, *points.shape[-2:]), None if names is None else tuple(names)
        return fitting.fit([("xyz", in_3d)], settings)
    items = _each(poses)
    paths = [Path(item) for item in items if isinstance(item, str | os.PathLike)]
    parts = fitting.read(fitting.sources(paths), settings)
    for number, item in enumerate(items, 1):
        if not isinstance(item, str | os.PathLike):
            given = _adapted(item, names, image_size, third)[0]
            marked = given if labels is None else replace(given, labels=labels)
            parts.append((f"input {number}", marked))
    return fitting.fit(parts, settings)


def train(
    labels: object,
    output: PathLike,
    *,
    noise: float | None = None,
    predictions: object = None,
    self_supervised: bool = False,
    names: Sequence[str] | None = None,
    third: Third = None,
    scheme: PathLike | None = None,
    species: str = "generic",
    prior: Prior | PathLike | None = None,
    steps: int = 3000,
    device: str | None = None,
    resume: bool = False,
    seed: int = 0,
    image_size: ImageSize = None,
    force: bool = False,
) -> Training:
    """Train the paper's network, for ``refine(method="network", model=output)``.

    Args:
        labels: True poses, as anything that ``refine`` takes. None trains on the rig alone.
        noise: What it learns to remove, in per cent of body size. None means 4, or nothing on top
            of a detector's own errors.
        predictions: A detector's output on the labelled images, whose errors it learns to undo.
        self_supervised: Never compare with true poses (Eq. 12), so ``labels`` may be predictions.
        prior: What ``fit`` returned or saved, for its dictionary and 3D poses.
        steps: How many batches of 256 poses to learn from.
        device: By default a CUDA GPU if there is one.
        resume: Carry on from the checkpoint that an interrupted training left beside ``output``.
    """
    from poseprior.evaluate.pairing import answers
    from poseprior.io.output import claimed
    from poseprior.kernels.blas import one_blas_thread
    from poseprior.refine.network import training
    from poseprior.refine.network.options import TrainingOptions

    # isort: split
    from poseprior.neural.runtime import choose_device  # The above say how to install PyTorch.

    options = TrainingOptions(noise, self_supervised, species, steps, seed)
    options.check_inputs(labels=labels is not None, predictions=predictions is not None)
    settings, where = Settings.of(scheme=scheme, prior=prior), choose_device(device)
    inputs = (labels, predictions, scheme, prior)
    paths = [Path(item) for item in inputs if isinstance(item, str | os.PathLike)]
    with claimed(Path(output), paths, force=force), one_blas_thread:
        truth, given = (
            None if item is None else _adapted(item, names, image_size, third)[0]
            for item in inputs[:2]
        )
        start = settings.start()
        skeleton = training.skeleton_of(truth, settings.scheme, start)
        if truth is not None and given is not None:
            given = answers(given, replace(truth, names=skeleton.names), settings.scheme)
        return training.train(
            skeleton, truth, given, start, options, Path(output), where, resume=resume, force=force
        )


def save(
    value: Refinement | Poses | Prior,
    path: PathLike | None = None,
    *,
    force: bool = False,
    image_size: ImageSize = None,
) -> Path:
    """Write a refinement with its side file, or poses, or a prior, and return where.

    Poses that came from a file are written as that file with other coordinates, by default under
    ``refined/`` beside it. Others become DeepLabCut csv or COCO results, by the name's ending.
    The input is never replaced, and a file that poseprior did not write only with ``force``.
    """
    from poseprior.batch import publish

    return publish.save(value, path, force, image_size)


def _path(path: PathLike | None) -> Path | None:
    return None if path is None else Path(path)


def _several(poses: object) -> bool:
    """Tell a list of inputs from one array written as nested lists."""
    return isinstance(poses, list | tuple) and not (poses and isinstance(poses[0], list | tuple))


def _each(poses: Any) -> list[Any]:
    items = list(poses) if _several(poses) else [poses]
    if not items:
        raise PosepriorError("expected at least one input, found an empty list")
    return items


def _adapted(
    item: object, names: Sequence[str] | None, image_size: ImageSize, third: Third
) -> tuple[Poses, Callable[[Poses], Any]]:
    """Return any input as ``Poses``, with the way back to its own form."""
    from poseprior.io import memory

    if isinstance(item, str | os.PathLike):
        item = load(item, image_size=image_size)
    if isinstance(item, Refinement):
        item = item.poses
    if not isinstance(item, Poses):
        return memory.adapt(item, names, third=third)
    if names is not None:
        if len(names) != item.xy.shape[1]:
            raise PosepriorError(f"expected {item.xy.shape[1]} names, found {len(names)}")
        item = replace(item, names=tuple(names))
    return item, unchanged
