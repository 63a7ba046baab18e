"""Training a detector, and what a user can choose about it."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from poseprior import io, schemes
from poseprior.detect.backbones import backbone_named, load_pretrained
from poseprior.detect.crops import crop_size
from poseprior.detect.examples import Example, augmented, counterparts, read_examples
from poseprior.detect.model import Detector, placed, save_detector
from poseprior.detect.network import HeatmapNetwork, heatmap_loss
from poseprior.errors import PosepriorError, concerning
from poseprior.evaluate import evaluate
from poseprior.io.output import claimed
from poseprior.neural.runtime import choose_device, has_bf16, mixed_precision, seeded
from poseprior.neural.training import Checkpoint, Schedule, digest, optimise
from poseprior.poses import Poses, body_size
from poseprior.wording import option

_SMALLEST_SIZE = 64

Log = Callable[[str], None]

_WARM_UP = 0.08  # the share of the steps over which the learning rate rises, before it falls
_SMALL_UNTIL, _SMALL = 0.6, 0.7  # the first steps see smaller crops, at half the cost
_WEIGHT_DECAY = 0.05
_ROUNDS, _LONGEST_ROUND = 10, 1000  # a round of steps ends with a score and a checkpoint


@dataclass(frozen=True)
class Recipe:
    """How to train a detector.

    Attributes:
        backbone: "resnet", "resnet50", "hrnet" or "hourglass".
        pretrained: Whether to start from timm's ImageNet weights, where it has them.
        weights: A copy of those weights, as a safetensors file, in place of a download.
        steps: How many batches to train on, however many labels there are.
        batch_size: Crops in a batch.
        learning_rate: AdamW's rate at its peak; None takes the backbone's own.
        size: Crops have about ``size`` x ``size`` pixels, in the shape of the labelled animals.
        rotation: The usual turn of a crop, in degrees.
        mirror: Whether to mirror crops; None does so if every name's side is understood.
        scheme: A built-in scheme's name or a TOML file; None goes by the keypoints' names.
        hold_out: The share of images that is scored and never trained on.
        seed: For the first weights, the split and the augmentation.
    """

    backbone: str = "resnet"
    pretrained: bool = True
    weights: Path | None = None
    steps: int = 2400
    batch_size: int = 32
    learning_rate: float | None = None
    size: int = 160
    rotation: float = 10.0
    mirror: bool | None = None
    scheme: str | None = None
    hold_out: float = 0.05
    seed: int = 0

    def __post_init__(self) -> None:
        rate = self.learning_rate
        for name, allowed, expected in (
            ("steps", self.steps >= 1, "at least 1"),
            ("batch_size", self.batch_size >= 2, "at least 2"),
            ("learning_rate", rate is None or 0 < rate < 1, "between 0 and 1"),
            ("size", self.size >= _SMALLEST_SIZE, f"at least {_SMALLEST_SIZE}"),
            ("rotation", 0 <= self.rotation <= 180, "from 0 to 180"),
            ("hold_out", 0 <= self.hold_out <= 0.5, "from 0 to 0.5"),
            ("seed", self.seed >= 0, "at least 0"),
        ):
            if not allowed:
                found = getattr(self, name)
                raise PosepriorError(f"{option(name)} must be {expected}, found {found}")
        if self.weights and not self.pretrained:
            raise PosepriorError(
                "expected a file of pretrained weights or no pretraining, found both"
            )


def train_detector(
    labels: str | Path,
    images: str | Path,
    target: str | Path,
    recipe: Recipe | None = None,
    *,
    device: str | None = None,
    resume: bool = False,
    force: bool = False,
    log: Log = lambda line: None,
) -> Detector:
    """Fit a heatmap detector to labelled images, write it to ``target`` and return it.

    Args:
        labels: A COCO or DeepLabCut file of labels.
        images: A folder with the images in it or under it.
        target: The model file. A checkpoint lies beside it until the training ends.
        recipe: How to train.
        device: Where to train: by default a CUDA GPU if there is one.
        resume: Whether to carry on from the checkpoint.
        force: Whether to replace a checkpoint, or a file that poseprior did not write.
        log: Is told, a line at a time, what was skipped and how the training goes.
    """
    recipe, target = recipe or Recipe(), Path(target)
    where = choose_device(device)
    backbone = backbone_named(recipe.backbone)
    with claimed(target, [Path(labels), recipe.weights], force=force):
        poses = _read_labels(Path(labels))
        names, mirror = _keypoints(poses, recipe, log)
        with seeded(recipe.seed):
            network = HeatmapNetwork(backbone, len(names))
        if recipe.pretrained:
            load_pretrained(network.backbone, backbone, recipe.weights)
        examples, framing, skipped = read_examples(poses, Path(images), recipe.size)
        for cause in skipped:
            log(f"Skipped {cause}")
        options = asdict(replace(recipe, weights=None, backbone=recipe.backbone.lower()))
        detector = Detector(
            network=placed(network, where),
            backbone=options["backbone"],
            names=names,
            scheme=recipe.scheme if recipe.scheme in schemes.built_in_schemes() else None,
            mirror=mirror,
            framing=framing,
            history={},
        )
        del options["weights"], options["scheme"]
        optimiser = torch.optim.AdamW(
            [weights for weights in network.parameters() if weights.requires_grad],
            lr=recipe.learning_rate or backbone.learning_rate,
            betas=(0.9, 0.99),
            weight_decay=_WEIGHT_DECAY,
            fused=True,
        )
        data = digest(np.append(each.box, each.xy) for each in examples)
        identity = options | {"mirror": mirror, "labels": data}
        checkpoint = Checkpoint(target, identity, network, optimiser)
        start = checkpoint.start(resume=resume, force=force)
        pck = _train(detector, poses, examples, recipe, checkpoint, start, log)
        detector = replace(detector, history=options | {"held_out_pck": pck})
        save_detector(detector, target)
        checkpoint.discard()
    return detector


def _read_labels(path: Path) -> Poses:
    poses = io.load(path)
    if poses.images is None:
        raise PosepriorError(
            f"{path}: expected labels that name their images, such as COCO annotations or "
            "DeepLabCut's CollectedData, found frame numbers"
        )
    if poses.scores is not None and not poses.labels:
        raise PosepriorError(f"{path}: expected labels, found predictions with scores")
    if not poses.present.any():
        raise PosepriorError(f"{path}: expected labelled points, found none")
    return poses.take(np.flatnonzero(poses.present.any(axis=1)))


def _keypoints(
    labels: Poses, recipe: Recipe, log: Log
) -> tuple[tuple[str, ...], tuple[int, ...] | None]:
    """Return the keypoints' names, and their counterparts if crops are to be mirrored."""
    with concerning(labels.source):
        skeleton = schemes.resolve(labels.names, labels.xy.shape[1], recipe.scheme, labels.scheme)
    mirror, doubtful = counterparts(skeleton)
    if doubtful and recipe.mirror is None:
        log(
            f"Crops are not mirrored, since {', '.join(doubtful)} may lie on one side only. "
            f"If they look the same in a mirror, set {option('mirror')}."
        )
    wanted = not doubtful if recipe.mirror is None else recipe.mirror
    return skeleton.names, mirror if wanted else None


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
        log(f"Step {step:,} of {recipe.steps:,}: loss {loss:.3f}{score}, {seconds:,.0f} s")

    length = min(math.ceil(recipe.steps / _ROUNDS), _LONGEST_ROUND)
    schedule = Schedule(recipe.steps, _WARM_UP * recipe.steps, 1 - _WARM_UP, length)
    backpropagate = partial(_backpropagate, detector, training, recipe)
    optimise(checkpoint, schedule, start, backpropagate, report)
    return pck


def _split(examples: Sequence[Example], recipe: Recipe) -> tuple[list[Example], list[Example]]:
    """Hold out whole images, so that no held-out animal is in a training crop."""
    images = np.unique([each.image for each in examples])
    shuffled = np.random.default_rng(recipe.seed).permutation(images)
    aside = set(shuffled[: round(recipe.hold_out * len(images))].tolist())
    training = [each for each in examples if each.image not in aside]
    close = [each for each in training if not each.distant]
    # Finding an animal roughly is the easier task, so it gets a third of the crops at most.
    return training + close, [each for each in examples if each.image in aside and not each.distant]


def _backpropagate(
    detector: Detector, examples: Sequence[Example], recipe: Recipe, step: int
) -> torch.Tensor:
    """Return the loss of one batch, which depends on the step and the seed alone."""
    size = width, height = detector.framing.size
    if step / recipe.steps < _SMALL_UNTIL:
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
    epochs, places = np.divmod(step * recipe.batch_size + np.arange(recipe.batch_size), count)
    shuffles = {
        epoch: np.random.default_rng([recipe.seed, 0, epoch]).permutation(count)
        for epoch in set(epochs.tolist())
    }
    return [int(shuffles[epoch][place]) for epoch, place in zip(epochs, places, strict=True)]


def _pck(detector: Detector, labels: Poses, examples: Sequence[Example]) -> float | None:
    truth = labels.take(np.array([each.row for each in examples], int))
    if not examples or (truth.boxes is None and not body_size(truth.xy).any()):
        return None
    xy, _ = detector.locate([each.patch for each in examples], [each.box for each in examples])
    return evaluate(Poses(xy), Poses(truth.xy, boxes=truth.boxes)).pck
