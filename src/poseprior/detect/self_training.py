"""Three ways for a head to learn from its own answers on unlabelled pictures, in one loop.

They share the renders, the crops, the optimiser and the rounds. Each chooses its pseudo-labels,
and says how to learn from them.
"""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from poseprior.arrays import BoolArray, FloatArray, IntArray
from poseprior.detect.crops import transformed
from poseprior.detect.head import WIDTH, TokenHead
from poseprior.detect.network import decode, point_losses
from poseprior.detect.targets import Batch, Targets, joined, supervised_loss, visibility_loss
from poseprior.detect.tokens import PATCH, SIZE
from poseprior.detect.views import Consensus, Views
from poseprior.neural.runtime import mixed_precision
from poseprior.neural.training import Checkpoint, Schedule, optimise
from poseprior.poses import Poses
from poseprior.refine import together
from poseprior.refine.settings import Settings

Rng = np.random.Generator

_TRUE_SHARE = 0.25  # of a batch, for the renders, and again for the user's labels
_AVERAGING = 0.03  # the teacher is the mean of the student over about this share of the steps
_IN_VIEW, _OUT_OF_VIEW = 0.5, 0.1
_MATCH_TEMPERATURE = 0.05  # of the cosine between two tokens


class Regime(NamedTuple):
    """How hard a student is pushed.

    Attributes:
        learning_rate: At its peak.
        dropout: The shares of its channels and tokens that are hidden.
        mixed: The largest share of another crop in its tokens.
        shares: Of each keypoint, that the prior makes a pseudo-label in each round.
    """

    learning_rate: float
    dropout: tuple[float, float]
    mixed: float
    shares: tuple[float, ...]


# Among many animals, noise stops a student from learning its teacher's mistakes again. The surest
# few of a short clip miss parts of the stride, and a noisy student then forgets which leg is which.
_GENTLE = Regime(1.5e-3, (0.15, 0.1), 0.0, (0.4, 0.6, 0.75, 0.85))
_NOISY = Regime(3e-3, (0.3, 0.2), 0.4, (0.3, 0.45, 0.55, 0.65, 0.7, 0.75))
_MANY_ANIMALS = 300


@dataclass(frozen=True, eq=False)
class Material:
    """What there is to learn from.

    Attributes:
        anatomy: (keypoints, landmarks) where each keypoint is; zeros if nothing says.
        constructed: (keypoints,) those that nothing marks, which stay blends of shipped landmarks.
        renders: Labelled by the rig.
        labelled: The user's labels, if any.
        pool: The unlabelled animals.
        rows: A pose for each of those, which gives the names and, in video, frames and tracks.
        first: What the shipped head makes of them; NaN for keypoints with no anatomy.
        mirror: Each keypoint's counterpart.
        settings: How to refine.
    """

    anatomy: FloatArray
    constructed: BoolArray
    renders: Targets
    labelled: Targets | None
    pool: Views
    rows: Poses
    first: Consensus
    mirror: IntArray
    settings: Settings


class SelfTraining(nn.Module):
    """A student, and a teacher that is its running mean. Subclasses are the methods."""

    shares: tuple[float, ...] = (0.2, 0.4, 0.6, 0.8)
    """How much of each keypoint becomes a pseudo-label, in each round."""

    def __init__(self, head: TokenHead, material: Material) -> None:
        super().__init__()
        self.student, self.teacher = head, copy.deepcopy(head).requires_grad_(False)
        self.regime = _NOISY if len(material.rows) >= _MANY_ANIMALS else _GENTLE
        self.student.dropout, self.material = self.regime.dropout, material

    def judged(self, number: int) -> Consensus:
        """Return where the points are taken to be in a round, and how surely."""
        material = self.material
        if not number:
            return material.first
        found = material.pool.consensus(self.teacher, material.mirror)
        for own, shipped in zip(found, material.first, strict=True):
            own[:, material.constructed] = shipped[:, material.constructed]
        return found

    def pseudo_labels(self, number: int) -> Targets:
        """Keep each keypoint's surest places."""
        pool, mirror, found = self.material.pool, self.material.mirror, self.judged(number)
        sureness = np.where(found.in_view > _IN_VIEW, np.nan_to_num(found.scores), 0)
        rank = (-sureness).argsort(axis=0, kind="stable").argsort(axis=0)
        kept = rank < self.shares[number] * (sureness > 0).sum(axis=0)
        xy = pool.in_crops(np.where(kept[..., None], found.xy, np.nan), mirror)
        targets = Targets.of(pool.store, xy)
        absent = pool.spread(found.in_view, mirror) < _OUT_OF_VIEW
        return replace(targets, in_view=np.where(absent, 0, targets.in_view))

    def loss(self, true: Batch, pseudo: Batch, rows: IntArray, done: float, rng: Rng) -> Tensor:
        """Return a step's loss. ``rows`` are the crops of ``pseudo``; ``done`` runs from 0 to 1."""
        batch = joined([true, pseudo])
        return supervised_loss(self.student(self._mixed(batch.tokens, rng), rng), batch)

    def _mixed(self, tokens: Tensor, rng: Rng) -> Tensor:
        """Fade into each crop's tokens those of another, reversed, whose labels do not count."""
        if not self.regime.mixed:
            return tokens
        shares = tokens.new_tensor(rng.uniform(0, self.regime.mixed, (len(tokens), 1, 1, 1)))
        return tokens.lerp(tokens.roll(len(tokens) // 2, 0).flip(2), shares)


class Prior(SelfTraining):
    """The 3D prior, and time in video, repair the points and say how sure each is."""

    def __init__(self, head: TokenHead, material: Material) -> None:
        super().__init__(head, material)
        self.shares = self.regime.shares

    def pseudo_labels(self, number: int) -> Targets:
        # Labels have the first round to themselves, or the shipped head's mistakes outvote them.
        if self.material.labelled is not None and not number:
            return self.material.labelled
        return super().pseudo_labels(number)

    def judged(self, number: int) -> Consensus:
        found, settings = super().judged(number), self.material.settings
        poses = replace(self.material.rows, xy=found.xy, scores=found.scores)
        (refined,) = together.refine_in_place([poses], settings)
        # A repaired point has its own score by now, and every point has the prior's opinion.
        assert refined.poses.scores is not None
        scores = refined.poses.scores * np.nan_to_num(refined.confidence, nan=1)
        return found._replace(xy=refined.xy, scores=scores)


class Consistency(SelfTraining):
    """CC-SSL (Mu and others, 2020): what several crops agree on, carried along by the flow."""

    _UNSURE, _DECAY = 0.5, 0.9  # the score under which a point is carried, and what that costs

    def judged(self, number: int) -> Consensus:
        found, rows, pool = super().judged(number), self.material.rows, self.material.pool
        if rows.frames is None:
            return found
        xy, scores = found.xy.copy(), found.scores.copy()
        tracks = np.zeros(len(rows), int) if rows.tracks is None else rows.tracks
        seen: dict[tuple[int, int], int] = {}
        for row, (track, frame) in enumerate(zip(tracks, rows.frames, strict=True)):
            seen[track, frame] = row
            if track >= 0 and (last := seen.get((track, frame - 1))) is not None:
                carried = (scores[row] < self._UNSURE) & (self._DECAY * scores[last] > scores[row])
                xy[row, carried] = flowed(pool, last, row, xy[last, carried])
                scores[row, carried] = self._DECAY * scores[last, carried]
        return found._replace(xy=xy, scores=scores)


def flowed(pool: Views, first: int, second: int, xy: FloatArray) -> FloatArray:
    """Carry points (points, 2) from one animal's picture to another's, by matching their tokens."""
    crops = np.array([first, second]) * pool.each
    tokens = pool.store.tokens(crops, torch.device("cpu"))
    before, after = functional.normalize(tokens - tokens.mean((0, 1, 2)), dim=-1).flatten(1, 2)
    centres = (np.indices(tokens.shape[1:3])[::-1].reshape(2, -1).T + 0.5) * PATCH
    start = transformed(xy, np.linalg.inv(pool.store.notes[crops[0]]))
    nearest = np.linalg.norm(start[:, None] - centres, axis=-1).argmin(axis=1)
    matches = (before[nearest] @ after.T / _MATCH_TEMPERATURE).softmax(-1).numpy()
    return transformed(start + matches @ centres - centres[nearest], pool.store.notes[crops[1]])


class DomainAdaptation(SelfTraining):
    """UDA (Li and Lee, 2021): a domain classifier, self-distillation and a mean teacher."""

    shares = (0.8,) * 4
    _ADVERSARY = 0.05  # the strength of the reversed gradient
    _EASIEST = 0.5  # the share of a pose's keypoints that counts by the end
    _HANDOVER = 0.9  # the weight that moves from the fixed labels to the network's own

    def __init__(self, head: TokenHead, material: Material) -> None:
        super().__init__(head, material)
        self.early = copy.deepcopy(head.readout)
        self.classifier = nn.Sequential(
            nn.Linear(len(head.blocks) * WIDTH, WIDTH // 2), nn.ReLU(), nn.Linear(WIDTH // 2, 1)
        )

    def judged(self, number: int) -> Consensus:
        return self.material.first

    def _easiest(self, losses: Tensor, weights: Tensor, done: float) -> Tensor:
        """Return the weights of each pose's pseudo-labels, with none for its hardest."""
        share = 1 - done * (1 - self._EASIEST)
        worst = losses.where(weights > 0, torch.nan).nanquantile(share, 1, keepdim=True)
        return weights * (losses <= worst)

    def loss(self, true: Batch, pseudo: Batch, rows: IntArray, done: float, rng: Rng) -> Tensor:
        batch, real = joined([true, pseudo]), slice(len(true.xy), None)
        stages = self.student.stages(self._mixed(batch.tokens, rng), rng)
        early, late = self.early(stages[-2]), self.student.readout(stages[-1])
        own = self._HANDOVER * (1 - math.cos(math.pi * done)) / 2
        total = self._confusion(stages, len(true.xy)) + visibility_loss(late, batch)
        for output in early, late:
            losses = point_losses(output, batch.xy)
            fixed = (1 - own) * self._easiest(losses[real].detach(), pseudo.weights, done)
            total = total + (losses * torch.cat([true.weights, fixed])).mean()
        refining = late.take(real)
        with torch.no_grad():
            distilled = decode(early.take(real))
        for xy, scores in distilled, self._taught(rows):
            counted = scores * ((xy >= 0) & (xy < xy.new_tensor(SIZE))).all(-1)
            total = (
                total + own * (point_losses(refining, xy) * counted).sum() / batch.weights.numel()
            )
        return total

    def _confusion(self, stages: list[Tensor], first_real: int) -> Tensor:
        """Return the classifier's loss, with a gradient that leads the head to defeat it."""
        features = functional.layer_norm(torch.cat(stages, -1), [len(stages) * WIDTH])
        reversed_ = (1 + self._ADVERSARY) * features.detach() - self._ADVERSARY * features
        logits = self.classifier(reversed_).flatten(1).float()
        renders = first_real // (1 if self.material.labelled is None else 2)
        return (
            functional.softplus(logits[:renders]).mean()
            + functional.softplus(-logits[renders:]).mean()
        )

    @torch.no_grad()
    def _taught(self, rows: IntArray) -> tuple[Tensor, Tensor]:
        """Return the teacher's points in the plain crops, taken into the crops ``rows``."""
        pool, device = self.material.pool, self.teacher.mean.device
        plain = rows - rows % pool.each
        xy, scores = decode(self.teacher(pool.store.tokens(plain, device)))
        across = np.linalg.inv(pool.store.notes[rows]) @ pool.store.notes[plain]
        xy = xy.new_tensor(transformed(xy.cpu().numpy(), across))
        flipped = torch.from_numpy(pool.mirrored[rows])
        for each in xy, scores:
            each[flipped] = each[flipped][:, self.material.mirror]
        return xy, scores


METHODS: dict[str, type[SelfTraining]] = {
    "prior": Prior,
    "cc-ssl": Consistency,
    "uda": DomainAdaptation,
}


def self_train(
    method: SelfTraining,
    checkpoint: Checkpoint,
    start: int,
    steps: int,
    batch_size: int,
    report: Callable[[int, float], None],
) -> None:
    """Train ``method.student`` from step ``start`` on, with new pseudo-labels in each round."""
    material, device = method.material, method.student.mean.device
    sources = [each for each in (material.renders, material.labelled) if each is not None]
    length, each_true = math.ceil(steps / len(method.shares)), math.ceil(_TRUE_SHARE * batch_size)
    each_pseudo = max(batch_size - each_true * len(sources), 1)
    pseudo = material.renders

    def backpropagate(step: int) -> Tensor:
        nonlocal pseudo
        if step % length == 0:
            pseudo = method.pseudo_labels(step // length)
        pace = min(1 / (_AVERAGING * steps), 1)
        for mean, weights in zip(
            method.teacher.parameters(), method.student.parameters(), strict=True
        ):
            mean.lerp_(weights.detach(), pace)
        rng = np.random.default_rng([material.settings.seed, step])
        true = joined([each.batch(each.draw(each_true, rng), device) for each in sources])
        rows = pseudo.draw(each_pseudo, rng)
        with mixed_precision(device):
            loss = method.loss(true, pseudo.batch(rows, device), rows, step / steps, rng)
        torch.autograd.backward(loss)
        return loss

    optimise(checkpoint, Schedule(steps, 0.03 * steps, 0.6, length), start, backpropagate, report)
