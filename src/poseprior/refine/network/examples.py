"""What a network learns from: true poses, and the faulty ones that it is shown."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from poseprior import rig
from poseprior.arrays import Float32Array, FloatArray, IntArray
from poseprior.errors import PosepriorError
from poseprior.poses import Poses, body_size
from poseprior.prior import dictionary, membership
from poseprior.prior.membership import FEWEST_POINTS
from poseprior.prior.prior import FEWEST_KNOWN, BodyPrior, Prior, inherit
from poseprior.refine.admm.calibration import noise_floor, score_weights
from poseprior.refine.admm.solver import normalise
from poseprior.refine.network.options import TrainingOptions
from poseprior.refine.rows import points_of
from poseprior.rowwise import RowWise, joined
from poseprior.schemes import Body

_ROLL = 0.08  # radians
_STRETCH = 0.04
_BLEND = 0.3
_NEIGHBOURS = 40
_MOST_BLENDED = 4000  # with more poses than this, blends add nothing
_MASKING = (0.0, 0.0, 0.03, 0.03, 0.1, 0.3)  # each example masks points at one of these rates

FEWEST_POSES = 20

_RIG_POSES = 20_000
_MOST_POSES = 50_000
_MOST_HELD_OUT = 500
_LEAST_NOISE = 0.5  # per cent


@dataclass(frozen=True, eq=False)
class PosePairs(RowWise):
    """Examples for one body, with NaN for missing points.

    Attributes:
        truth: (poses, points, 2).
        given: (poses, points, 2) what the network is shown.
        weights: (poses, points) the given points' scores from 0 to 1, and 0 for missing.
    """

    truth: FloatArray
    given: FloatArray
    weights: FloatArray

    def __len__(self) -> int:
        return len(self.truth)

    def mirrored(self, mirror: IntArray) -> Self:
        flip = np.array([-1.0, 1.0])
        truth, given = self.truth[:, mirror] * flip, self.given[:, mirror] * flip
        return type(self)(truth, given, self.weights[:, mirror])

    def normalised(self) -> Self:
        """Return them in the network's frame, where the given pose has unit variance."""
        centre, scale = centre_and_scale(self.given, self.weights)
        return replace(
            self, truth=(self.truth - centre) / scale, given=(self.given - centre) / scale
        )

    def noisy(self, noise: float, rng: np.random.Generator) -> Self:
        """Add the paper's noise, of ``noise`` per cent of body size, to the given points."""
        deviation = body_size(self.truth)[:, None, None] * noise / 100
        return replace(self, given=self.given + deviation * rng.standard_normal(self.given.shape))

    def masked(self, rng: np.random.Generator) -> Self:
        """Mask some points, so that filling them in is learnt. The given points are kept."""
        rates = rng.choice(_MASKING, (len(self), 1))
        weights = self.weights * (rng.random(self.weights.shape) >= rates)
        rest = np.where(weights[..., None] > 0, self.given, np.nan)
        enough = (np.count_nonzero(weights, axis=1) >= FEWEST_POINTS) & (body_size(rest) > 0)
        return replace(self, weights=np.where(enough[:, None], weights, self.weights))


def exact_pairs(xy: FloatArray) -> PosePairs:
    """Return examples whose given poses are the true ones."""
    return PosePairs(xy, xy, np.isfinite(xy[..., 0]).astype(float))


def centre_and_scale(xy: FloatArray, weights: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return each pose's centre (poses, 1, 2) and standard deviation about it (poses, 1, 1)."""
    _, centre, norm = normalise(xy, weights)
    return centre, norm[:, None, None] / np.sqrt(xy.shape[1])


class Sampler:
    """Draws batches that never repeat, from a few hundred or thousand examples.

    Each is mirrored at random, blended with a similar pose, rolled and stretched. Its error goes
    along with it, or is exchanged for another example's.
    """

    def __init__(self, examples: PosePairs, mirror: IntArray) -> None:
        self.examples = joined([examples, examples.mirrored(mirror)]).normalised()
        self.neighbours = (
            _neighbours(self.examples.truth) if len(examples) < _MOST_BLENDED else None
        )

    def draw(self, count: int, rng: np.random.Generator) -> PosePairs:
        rows = rng.integers(len(self.examples), size=count)
        batch = self.examples.take(rows)
        donors = self.examples.take(np.where(rng.random(count) < 0.5, rng.permutation(rows), rows))
        borrowed = batch.truth + donors.given - donors.truth
        usable = np.isfinite(borrowed[..., :1]) & (batch.weights[..., None] > 0)
        truth, given = batch.truth, np.where(usable, borrowed, batch.given)
        weights = np.where(usable[..., 0], donors.weights, batch.weights)
        if self.neighbours is not None:
            others = self.neighbours[rows, rng.integers(self.neighbours.shape[1], size=count)]
            towards = np.nan_to_num(self.examples.truth[others] - truth)
            change = towards * rng.normal(0, _BLEND, (count, 1, 1))
            truth, given = truth + change, given + change
        angle = rng.normal(0, _ROLL, count)
        cos, sin = np.cos(angle), np.sin(angle)
        warp = np.stack([cos, sin, -sin, cos], axis=1) + rng.normal(0, _STRETCH, (count, 4))
        return PosePairs(truth @ warp.reshape(-1, 2, 2), given @ warp.reshape(-1, 2, 2), weights)


def _neighbours(xy: FloatArray) -> IntArray:
    """Return the poses nearest to each, over the points that both have."""
    flat = xy.reshape(len(xy), -1).astype(np.float32)
    seen, flat = np.isfinite(flat).astype(np.float32), np.nan_to_num(flat)
    squares, count = flat**2, min(_NEIGHBOURS, max(len(xy) // 8, 1))
    nearest = []
    for rows in np.array_split(np.arange(len(xy)), 1 + len(xy) // 500):
        sums = squares[rows] @ seen.T + seen[rows] @ squares.T - 2 * flat[rows] @ flat.T
        # A small cost spread over the shared points puts poses that share few of them last.
        distances = (sums + 1) / (seen[rows] @ seen.T + 1e-3)
        nearest.append(np.argpartition(distances, count, axis=1)[:, :count].copy())
    return np.concatenate(nearest)


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """What one body's network is trained on: labels, pairs, predictions or the rig.

    Attributes:
        body: The points that are learnt.
        atoms: (atoms, points, 3) their dictionary.
        sampler: The source of batches.
        held_out: Examples that the sampler lacks.
        noise: Added to every example, in per cent of body size.
        floor: The noise floor of the poses that the network is meant for.
        sure: The score of full weight, where the examples have scores.
    """

    body: Body
    atoms: Float32Array
    sampler: Sampler
    held_out: PosePairs
    noise: float
    floor: float
    sure: float | None

    def corrupt(self, examples: PosePairs, rng: np.random.Generator) -> PosePairs:
        """Add the noise, mask some points, and move to the network's frame."""
        return examples.noisy(self.noise, rng).masked(rng).normalised()


def build_training_set(
    body: Body,
    labels: Poses | None,
    predictions: Poses | None,
    prior: Prior | None,
    options: TrainingOptions,
) -> TrainingSet | None:
    """Return None for a body with too few points that a dictionary knows.

    ``predictions`` are in the rows and columns of ``labels``. With no labels, the rig is projected.
    """
    rng = np.random.default_rng(options.seed)
    for poses in filter(None, (labels, predictions)):
        body = body.only(membership.shown(poses)[body.columns])
    part = BodyPrior(body) if prior is None else inherit(prior, body)
    if part is None or (covered := part.covered).sum() < FEWEST_KNOWN:
        return None
    body, poses_3d = part.body.only(covered), None if part.poses is None else part.poses[:, covered]
    atoms = dictionary.atoms_for(part, options.species, options.seed)

    sure, noise = None, options.noise_for(labels, predictions)
    if labels is None:
        examples = exact_pairs(_projected(body, poses_3d, options, rng))
    else:
        examples, sure = _examples(body, labels, predictions, rng)
    target = examples.noisy(noise, rng)
    floor = noise_floor(target.given[:1500], target.weights[:1500], atoms)
    if options.self_supervised:
        # From here on only the faulty poses are known. Shown them as they are, the network would
        # learn to copy, so they are disturbed once more by as much noise as they seem to have.
        examples = exact_pairs(target.given)
        deviations = centre_and_scale(examples.given, examples.weights)[1].ravel()
        ratio = deviations / body_size(examples.given)
        noise = max(100 * floor**0.5 * float(np.median(ratio)), _LEAST_NOISE)
    held = min(max(len(examples) // (20 if predictions is None else 5), 5), _MOST_HELD_OUT)
    held_out, kept = map(examples.take, np.split(np.arange(len(examples)), [held]))
    return TrainingSet(body, atoms, Sampler(kept, body.mirror), held_out, noise, floor, sure)


def _examples(
    body: Body, labels: Poses, predictions: Poses | None, rng: np.random.Generator
) -> tuple[PosePairs, float | None]:
    """Return the usable poses in random order, and the predictions' score of full weight."""
    rows = rng.permutation(len(labels))[:_MOST_POSES]
    truth, scores = points_of(labels, rows, body.columns)
    if not labels.labels:  # a detector's guesses are no better than gaps
        truth[score_weights(truth, scores, _full_weight_score(truth, scores)) < 0.25] = np.nan
    examples, sure = exact_pairs(truth), None
    if predictions is not None:
        given, scores = points_of(predictions, rows, body.columns)
        sure = None if scores is None else _full_weight_score(given, scores)
        examples = PosePairs(truth, given, score_weights(given, scores, sure or 0.0))
    usable = np.flatnonzero(membership.refinable(truth) & membership.refinable(examples.given))
    if len(usable) < FEWEST_POSES:
        kind = "poses" if predictions is None else "pairs of a label and a prediction"
        raise PosepriorError(
            f"expected {FEWEST_POSES} {kind} or more, each with {FEWEST_POINTS} points, "
            f"found {len(usable)}: add some, or give only a scheme, to train on the rig"
        )
    return examples.take(usable), sure


def _full_weight_score(xy: FloatArray, scores: FloatArray | None) -> float:
    """Return the upper quartile of the positive scores, by which a network's input is scaled.

    The data digests in checkpoints depend on it.
    """
    if scores is None:
        return 0.0
    given = scores[np.isfinite(xy[..., 0] + scores) & (scores > 0)]
    return float(np.quantile(given, 0.75)) if len(given) else 0.0


def _projected(
    body: Body, poses_3d: FloatArray | None, options: TrainingOptions, rng: np.random.Generator
) -> FloatArray:
    """Project a prior's 3D poses, or else the rig's with its points placed as people might."""
    xyz: FloatArray
    if poses_3d is None:
        xyz = body.anatomy @ rig.sample_poses(_RIG_POSES, options.species, options.seed)
        xyz += (
            rng.standard_normal(xyz.shape) * body.placement[:, None] * body_size(xyz)[:, None, None]
        )
    else:
        xyz = poses_3d[rng.integers(len(poses_3d), size=_RIG_POSES)]
    distances = body_size(xyz) * rng.uniform(2, 10, len(xyz))
    return rig.project(xyz, rig.sample_cameras(len(xyz), options.seed), distances)
