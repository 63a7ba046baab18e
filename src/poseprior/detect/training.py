"""Training a detector."""

import math
import re
import shutil
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from poseprior import io, schemes
from poseprior.arrays import IntArray
from poseprior.detect import adaptation
from poseprior.detect.backbones import backbone_named, load_pretrained
from poseprior.detect.crops import Framing, crop_size
from poseprior.detect.examples import Example, augmented, mirroring, read_examples
from poseprior.detect.footage import Footage
from poseprior.detect.model import Detector, placed, save_detector
from poseprior.detect.network import HeatmapNetwork, heatmap_loss
from poseprior.detect.recipe import Recipe
from poseprior.errors import PosepriorError, concerning
from poseprior.evaluate import evaluate
from poseprior.io.output import claimed
from poseprior.neural.runtime import choose_device, has_bf16, mixed_precision, seeded
from poseprior.neural.training import (
    Checkpoint,
    Schedule,
    check_finished,
    checkpoint_of,
    digest,
    optimise,
)
from poseprior.poses import Poses, body_size
from poseprior.refine.observations.candidates import check_one_video
from poseprior.wording import option

Log = Callable[[str], None]

_WARM_UP = 0.08  # the share of the steps over which the learning rate rises, before it falls
_SMALL_UNTIL, _SMALL = 0.6, 0.7  # the first steps see smaller crops, at half the cost
_WEIGHT_DECAY = 0.05
_ROUNDS, _LONGEST_ROUND = 10, 1000  # a round of steps ends with a score and a checkpoint


def train_detector(
    labels: str | Path | None,
    images: str | Path,
    target: str | Path,
    recipe: Recipe | None = None,
    *,
    boxes: str | Path | None = None,
    device: str | None = None,
    resume: bool = False,
    force: bool = False,
    log: Log = lambda line: None,
) -> Detector:
    """Fit a detector to pictures, labelled or not, write it to ``target`` and return it.

    Args:
        labels: A COCO or DeepLabCut file of labels, or None to learn from the pictures alone.
        images: A folder with the images in it or under it, or a video.
        target: The model file. A checkpoint lies beside it until the training ends.
        recipe: How to train.
        boxes: Where the unlabelled animals are, as for ``detect``.
        device: Where to train: by default a CUDA GPU if there is one.
        resume: Whether to carry on from the checkpoint.
        force: Whether to replace a checkpoint, or a file that poseprior did not write.
        log: Is told, a line at a time, what was skipped and how the training goes.
    """
    recipe = (recipe or Recipe()).completed(labelled=labels is not None)
    images, target, where = Path(images), Path(target), choose_device(device)
    label_file, box_file = (None if path is None else Path(path) for path in (labels, boxes))
    if box_file and not recipe.adapt:
        raise PosepriorError(
            f"{box_file}: boxes are for unlabelled pictures: set {option('adapt')}"
        )
    inputs = [label_file, box_file, recipe.weights, images if images.is_file() else None]
    with claimed(target, inputs, force=force):
        check_finished(target, allowed=resume or force)
        poses = None if label_file is None else _read_labels(label_file, images)
        if poses is None or recipe.adapt:
            footage = Footage(images, box_file)
            detector = _adapted(poses, footage, target, recipe, device, resume, log)
        else:
            detector = _from_labels(poses, images, target, recipe, where, resume, log)
        save_detector(detector, target)
        checkpoint_of(target).unlink(missing_ok=True)
        if recipe.adapt:
            shutil.rmtree(adaptation.tokens_of(target))
    return detector


def _adapted(
    labels: Poses | None,
    footage: Footage,
    target: Path,
    recipe: Recipe,
    device: str | None,
    resume: bool,
    log: Log,
) -> Detector:
    skeleton = (
        adaptation.skeleton_of(recipe.scheme) if labels is None else _skeleton(labels, recipe)
    )
    plain = adaptation.for_keypoints(adaptation.shipped_detector(device, recipe.weights), skeleton)
    training, held_out = list[Example](), list[Example]()
    if labels is not None:
        labels = adaptation.few_enough(labels, recipe)
        examples, _ = _examples(
            labels, footage.source, round(math.prod(plain.framing.size) ** 0.5), log
        )
        training, held_out = _split([each for each in examples if not each.distant], recipe)
    sample = adaptation.sample_of(footage, plain, recipe)
    for cause in footage.skipped:
        log(f"Skipped {cause}")
    if not sample.examples:
        nowhere = (
            f"{footage.source}: no animal was found: if they are small, give {option('boxes')}"
        )
        raise footage.unmatched() if footage.boxes else PosepriorError(nowhere)
    detector = adaptation.adapted(
        plain, skeleton, sample, training, recipe, target, resume=resume, log=log
    )
    pck = None if labels is None else _pck(detector, labels, held_out)
    for line in adaptation.left_blank(detector) + (
        [] if pck is None else [f"Held-out PCK {pck:.1f}"]
    ):
        log(line)
    return replace(detector, history=recipe.record() | {"held_out_pck": pck})


def _from_labels(
    labels: Poses,
    images: Path,
    target: Path,
    recipe: Recipe,
    device: torch.device,
    resume: bool,
    log: Log,
) -> Detector:
    assert recipe.backbone
    backbone, skeleton = backbone_named(recipe.backbone), _skeleton(labels, recipe)
    mirror = mirroring(skeleton, recipe.mirror, log)
    with seeded(recipe.seed):
        network = HeatmapNetwork(backbone, len(skeleton.names))
    if recipe.pretrained:
        load_pretrained(network.backbone, backbone, recipe.weights)
    examples, framing = _examples(labels, images, recipe.size, log)
    detector = Detector(
        network=placed(network, device),
        backbone=recipe.backbone,
        names=skeleton.names,
        scheme=recipe.scheme if recipe.scheme in schemes.built_in_schemes() else None,
        mirror=mirror,
        framing=framing,
        history={},
    )
    optimiser = torch.optim.AdamW(
        [weights for weights in network.parameters() if weights.requires_grad],
        lr=recipe.learning_rate or backbone.learning_rate,
        betas=(0.9, 0.99),
        weight_decay=_WEIGHT_DECAY,
        fused=True,
    )
    data = digest(np.append(each.box, each.xy) for each in examples)
    identity = recipe.record() | {"mirror": mirror, "labels": data}
    checkpoint = Checkpoint(target, identity, network, optimiser)
    start = checkpoint.restore() if resume else 0
    pck = _train(detector, labels, examples, recipe, checkpoint, start, log)
    return replace(detector, history=recipe.record() | {"held_out_pck": pck})


def _read_labels(path: Path, images: Path) -> Poses:
    """Return the labelled poses. Those of a video have their frame numbers as ``images``."""
    poses = io.load(path)
    if images.is_file():
        poses = replace(poses, images=_frame_numbers(poses, images))
    elif poses.images is None:
        raise PosepriorError(
            f"{path}: expected labels that name their images, such as COCO annotations or "
            "DeepLabCut's CollectedData, found frame numbers: give their video"
        )
    if poses.scores is not None and not poses.labels:
        raise PosepriorError(f"{path}: expected labels, found predictions with scores")
    if not poses.present.any():
        raise PosepriorError(f"{path}: expected labelled points, found none")
    return poses.take(np.flatnonzero(poses.present.any(axis=1)))


def _frame_numbers(labels: Poses, video: Path) -> IntArray:
    shown = np.flatnonzero(labels.present.any(axis=1))
    with concerning(labels.source):
        check_one_video(labels.take(shown), "training on a video")
    if labels.images is None:
        return np.arange(len(labels)) if labels.frames is None else labels.frames
    # DeepLabCut names a labelled frame for its video and its number.
    pattern = re.compile(rf"(?:.*[/\\])?{re.escape(video.stem)}[/\\]img(\d+)\.\w+")
    numbers = []
    for name in map(str, labels.images):
        if not (match := pattern.fullmatch(name)):
            raise PosepriorError(
                f"{labels.source}: expected labels of the frames of {video}, by number or as "
                f"{video.stem}/img012.png, found {name}: give the folder of the labelled images"
            )
        numbers.append(int(match[1]))
    return np.array(numbers)


def _skeleton(labels: Poses, recipe: Recipe) -> schemes.Skeleton:
    with concerning(labels.source):
        return schemes.resolve(labels.names, labels.xy.shape[1], recipe.scheme, labels.scheme)


def _examples(labels: Poses, images: Path, side: int, log: Log) -> tuple[list[Example], Framing]:
    examples, framing, skipped = read_examples(labels, images, side)
    for cause in skipped:
        log(f"Skipped {cause}")
    return examples, framing


def _train(
    detector: Detector,
    labels: Poses,
    examples: Sequence[Example],
    recipe: Recipe,
    checkpoint: Checkpoint,
    start: int,
    log: Log,
) -> float | None:
    """Take the steps from ``start`` on, and return the last held-out PCK if there is one."""
    training, held_out = _split(examples, recipe)
    # Finding an animal roughly is the easier task, so it gets a third of the crops at most.
    training += [each for each in training if not each.distant]
    width, height = detector.framing.size
    log(
        f"Training {detector.backbone} on {len({each.row for each in training}):,} animals, with "
        f"{len(held_out):,} held out, at {width} x {height} on {detector.device} "
        f"in {'bfloat16' if has_bf16(detector.device) else 'float32'}."
    )
    began, pck = time.monotonic(), None

    def report(step: int, loss: float) -> None:
        nonlocal pck
        pck = _pck(detector, labels, held_out)
        score = "" if pck is None else f", held-out PCK {pck:.1f}"
        seconds = time.monotonic() - began
        log(f"Step {step:,} of {recipe.budget.steps:,}: loss {loss:.3f}{score}, {seconds:,.0f} s")

    length = min(math.ceil(recipe.budget.steps / _ROUNDS), _LONGEST_ROUND)
    schedule = Schedule(recipe.budget.steps, _WARM_UP * recipe.budget.steps, 1 - _WARM_UP, length)
    backpropagate = partial(_backpropagate, detector, training, recipe)
    optimise(checkpoint, schedule, start, backpropagate, report)
    return pck


def _split(examples: Sequence[Example], recipe: Recipe) -> tuple[list[Example], list[Example]]:
    """Hold out whole images, so that no held-out animal is in a training crop."""
    images = np.unique([each.image for each in examples])
    shuffled = np.random.default_rng(recipe.seed).permutation(images)
    aside = set(shuffled[: round(recipe.budget.hold_out * len(images))].tolist())
    training = [each for each in examples if each.image not in aside]
    return training, [each for each in examples if each.image in aside and not each.distant]


def _backpropagate(
    detector: Detector, examples: Sequence[Example], recipe: Recipe, step: int
) -> torch.Tensor:
    """Return the loss of one batch, which depends on the step and the seed alone."""
    size = width, height = detector.framing.size
    if step / recipe.budget.steps < _SMALL_UNTIL:
        size = crop_size(_SMALL * math.sqrt(width * height), width / height)
    batch = [examples[each] for each in _batch(len(examples), recipe, step)]
    rng = np.random.default_rng([recipe.seed, 1, step])
    arrays = augmented(batch, size, recipe.rotation, detector.mirror, rng)
    crops, xy = (torch.from_numpy(each).to(detector.device) for each in arrays)
    with mixed_precision(detector.device):
        outputs = detector.network(crops)
    loss = torch.stack([heatmap_loss(output, xy) for output in outputs]).mean()
    torch.autograd.backward(loss)
    return loss


def _batch(count: int, recipe: Recipe, step: int) -> list[int]:
    """Return a step's part of an endless row of shuffles of ``count`` examples."""
    epochs, places = np.divmod(
        step * recipe.budget.batch_size + np.arange(recipe.budget.batch_size), count
    )
    shuffles = {
        epoch: np.random.default_rng([recipe.seed, 0, epoch]).permutation(count)
        for epoch in set(epochs.tolist())
    }
    return [int(shuffles[epoch][place]) for epoch, place in zip(epochs, places, strict=True)]


def _pck(detector: Detector, labels: Poses, examples: Sequence[Example]) -> float | None:
    truth = labels.take(np.array([each.row for each in examples], int))
    if not examples or (truth.boxes is None and not body_size(truth.xy).any()):
        return None
    found = detector.locate([each.patch for each in examples], [each.box for each in examples])
    xy, _ = detector.keypoints(*found)
    return evaluate(Poses(xy), Poses(truth.xy, boxes=truth.boxes)).pck
