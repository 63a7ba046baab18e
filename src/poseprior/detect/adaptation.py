"""Adapting the shipped detector to the user's keypoints and footage, with few labels or none."""

import copy
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, compress
from pathlib import Path

import numpy as np

from poseprior import schemes
from poseprior.arrays import FloatArray
from poseprior.detect.crops import Patch, blend, shares_of
from poseprior.detect.examples import CONTEXT, Example, counterparts, mirroring
from poseprior.detect.footage import Footage
from poseprior.detect.head import TokenNetwork
from poseprior.detect.model import Detector, load_detector
from poseprior.detect.placement import constructed, fitted_anatomy
from poseprior.detect.recipe import Recipe
from poseprior.detect.search import looks
from poseprior.detect.self_training import METHODS, Material, self_train
from poseprior.detect.synthetic import rendered
from poseprior.detect.targets import Targets
from poseprior.detect.tokens import SIZE
from poseprior.detect.views import Consensus, Views
from poseprior.errors import PosepriorError
from poseprior.neural.muon import Muon
from poseprior.neural.runtime import seeded
from poseprior.neural.training import Checkpoint, digest
from poseprior.poses import Poses
from poseprior.refine.settings import Settings
from poseprior.schemes import LANDMARKS, Skeleton
from poseprior.wording import counted, option, some

SHIPPED = Path(__file__).with_name("landmarks.safetensors")
USUAL_SCHEME = "ap10k"

_WEIGHT_DECAY = 0.05
# What is encoded for each step of the training, so that a short one is short in all.
_ANIMALS, _RENDERS, _LABELLED_CROPS = 0.704, 0.384, 0.24
_FEWEST_VIEWS, _MOST_VIEWS = 3, 6
_MOST_ANIMALS = 2000  # whose pictures are in memory at once


def shipped_detector(device: str | None = None, weights: str | Path | None = None) -> Detector:
    """Return the detector of the rig's landmarks, which has seen only renders."""
    return load_detector(SHIPPED, device, weights)


def skeleton_of(scheme: str | None) -> Skeleton:
    """Return the keypoints of a scheme, or the usual ones, for when there are no labels."""
    keypoints = schemes.load_scheme(scheme or USUAL_SCHEME).keypoints
    return schemes.resolve(keypoints, len(keypoints), scheme or USUAL_SCHEME)


def anatomy_of(skeleton: Skeleton) -> FloatArray:
    """Return (keypoints, landmarks): each one's blend, or zeros if the rig lacks it."""
    if len(skeleton.bodies) != 1 or not skeleton.bodies[0].known.any():
        raise PosepriorError(
            f"expected the keypoints of one four-legged animal, found {some(skeleton.names)}: "
            f"say where they are with {option('scheme')}, or train on labels with no "
            f"{option('adapt')}"
        )
    return blends_of(skeleton)


def blends_of(skeleton: Skeleton) -> FloatArray:
    """Return the same for any number of bodies, whether or not the rig knows them."""
    anatomy = np.zeros((len(skeleton.names), len(LANDMARKS)))
    for body in skeleton.bodies:
        anatomy[body.columns] = body.anatomy
    return anatomy


def for_keypoints(shipped: Detector, skeleton: Skeleton) -> Detector:
    """Return the shipped detector as it is, giving these keypoints as blends of its landmarks."""
    scheme = skeleton.scheme if skeleton.scheme in schemes.built_in_schemes() else None
    return replace(shipped, names=skeleton.names, scheme=scheme, blend=anatomy_of(skeleton))


@dataclass(frozen=True, eq=False)
class Sample:
    """Unlabelled animals, and an empty pose for each that carries its frame and track."""

    examples: list[Example]
    rows: Poses


def sample_size(recipe: Recipe) -> int:
    """Return how many unlabelled animals a training of this length can use."""
    return min(math.ceil(_ANIMALS * recipe.budget.steps), _MOST_ANIMALS)


def sample_of(footage: Footage, shipped: Detector, recipe: Recipe) -> Sample:
    """Find that many animals, or as many as there are."""
    most = sample_size(recipe)
    sightings = footage.sample("Finding animals", most, recipe.seed)
    examples, frames, tracks = list[Example](), [], []
    found = looks(replace(shipped, mirror=None), sightings, video=footage.video is not None)
    for (key, picture, region), look in found:
        if np.isfinite(look.xy).any() and len(examples) < most:
            patch = Patch.of(picture, look.box, SIZE, CONTEXT)
            examples.append(Example(patch, look.box, look.xy, len(examples), len(examples)))
            frames.append(key)
            tracks.append("" if region is None else region.track)
    rows = Poses(np.empty((len(examples), 0, 2)))
    if footage.video and None not in tracks:
        numbers = np.unique(np.array(tracks, str), return_inverse=True)[1]
        rows = replace(rows, frames=np.array(frames, int), tracks=numbers)
    return Sample(examples, rows)


def adapted(
    shipped: Detector,
    skeleton: Skeleton,
    sample: Sample,
    labelled: Sequence[Example],
    recipe: Recipe,
    target: Path,
    *,
    resume: bool = False,
    log: Callable[[str], None] = lambda line: None,
) -> Detector:
    """Train a head for the keypoints by ``recipe``.

    Its tokens and checkpoint lie beside ``target``, for the caller to remove.
    """
    assert recipe.adapt
    assert isinstance(shipped.network, TokenNetwork)
    encoder, landmarks = shipped.network.encoder, shipped.network.landmarks
    mirror = mirroring(skeleton, recipe.mirror, log)
    material = _material(
        shipped, skeleton, sample, labelled, recipe, mirror is not None, tokens_of(target)
    )
    anatomy = material.anatomy
    with seeded(recipe.seed):
        head = copy.deepcopy(landmarks)
        head.readout = landmarks.readout.blended(shares_of(anatomy))
        method = METHODS[recipe.adapt](head, material).to(shipped.device)
    learnt = [weights for weights in method.parameters() if weights.requires_grad]
    optimiser = Muon(learnt, recipe.learning_rate or method.regime.learning_rate, _WEIGHT_DECAY)
    data = digest([anatomy, material.pool.store.notes, *(each.xy for each in labelled)])
    checkpoint = Checkpoint(target, recipe.record() | {"pictures": data}, method, optimiser)
    start = checkpoint.restore() if resume and checkpoint.path.exists() else 0
    log(
        f"Adapting by {recipe.adapt} to {counted(len(sample.examples), 'animal')} and "
        f"{counted(len(labelled), 'label')} on {shipped.device}."
    )
    began, (steps, batch_size, _) = time.monotonic(), recipe.budget

    def report(step: int, loss: float) -> None:
        log(f"Step {step:,} of {steps:,}: loss {loss:.3f}, {time.monotonic() - began:,.0f} s")

    self_train(method, checkpoint, start, steps, batch_size, report)
    assert shipped.mirror is not None
    blended = material.constructed
    return replace(
        for_keypoints(shipped, skeleton),
        network=TokenNetwork(encoder, [landmarks, head]).eval(),
        blend=np.hstack([anatomy * blended[:, None], np.diag(anatomy.any(axis=1) & ~blended)]),
        mirror=mirror and (*shipped.mirror, *(len(LANDMARKS) + each for each in mirror)),
        history=recipe.record(),
    )


def tokens_of(target: Path) -> Path:
    """Return the folder in which adapting for the model ``target`` keeps its tokens."""
    return target.with_name(f"{target.name}.tokens")


def few_enough(labels: Poses, recipe: Recipe) -> Poses:
    """Return as many of the labels as fit in memory."""
    return labels.take(
        np.sort(np.random.default_rng(recipe.seed).permutation(len(labels))[:_MOST_ANIMALS])
    )


def left_blank(detector: Detector) -> list[str]:
    """Return a sentence on the keypoints that a detector cannot place, if there are any."""
    assert detector.blend is not None
    names = list(compress(detector.names, np.asarray(~detector.blend.any(axis=1))))
    return (
        [f"Left blank, since neither the rig nor a label places them: {some(names)}."]
        if names
        else []
    )


def _material(
    shipped: Detector,
    skeleton: Skeleton,
    sample: Sample,
    labelled: Sequence[Example],
    recipe: Recipe,
    mirrored: bool,
    work: Path,
) -> Material:
    assert isinstance(shipped.network, TokenNetwork)
    encoder, steps = shipped.network.encoder, recipe.budget.steps

    def views(examples: Sequence[Example], each: int) -> Views:
        # The folder is named for what it holds, so a rerun never takes other pictures' tokens.
        pictures = (np.asarray(example.patch.pixels) for example in examples)
        options = np.array([each, recipe.rotation, mirrored, recipe.seed])
        name = digest(chain(pictures, (example.box for example in examples), [options]))
        return Views.of(
            examples, each, encoder, work / name, recipe.rotation, mirrored, recipe.seed
        )

    anatomy, mirror = anatomy_of(skeleton), np.array(counterparts(skeleton)[0])
    head, opposite = shipped.network.landmarks, np.array(shipped.mirror)
    folder = work / f"{recipe.species}-{recipe.seed}"
    renders = rendered(
        encoder, folder, math.ceil(_RENDERS * steps), recipe.species, recipe.seed + 1
    )
    each = min(_FEWEST_VIEWS * sample_size(recipe) // len(sample.examples), _MOST_VIEWS)
    pool, true = views(sample.examples, max(each, _FEWEST_VIEWS)), None
    if labelled:
        crops = views(labelled, max(round(_LABELLED_CROPS * steps / len(labelled)), 2))
        xy = np.array([example.xy for example in labelled])
        true = Targets.of(crops.store, crops.in_crops(xy, mirror))
        anatomy = fitted_anatomy(anatomy, xy, crops.consensus(head, opposite), (mirror, opposite))
    found, shares = pool.consensus(head, opposite), shares_of(anatomy).T
    first = Consensus(blend(anatomy, found.xy), found.scores @ shares, found.in_view @ shares)
    rows = replace(sample.rows, xy=first.xy, names=skeleton.names)
    settings = Settings(
        scheme=recipe.scheme or skeleton.scheme, species=recipe.species, seed=recipe.seed
    )
    drawn = Targets.of_renders(renders, anatomy)
    blended = constructed(anatomy_of(skeleton), found.xy)
    return Material(anatomy, blended, drawn, true, pool, rows, first, mirror, settings)
