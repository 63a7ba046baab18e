"""``--method network``: a trained model applied to a file's poses."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from poseprior.arrays import FloatArray, IntArray
from poseprior.errors import PosepriorError
from poseprior.poses import Estimate
from poseprior.prior import membership
from poseprior.prior.prior import BodyPrior
from poseprior.refine import admm
from poseprior.refine.admm.calibration import noise_floor, score_weights
from poseprior.refine.network.examples import centre_and_scale
from poseprior.refine.network.model import BodyModel, load_model
from poseprior.refine.refiner import Adapted, Clip
from poseprior.refine.settings import Settings
from poseprior.refine.summary import self_check
from poseprior.refine.uncertainty import assemble, beats_chance, hidden_misses, hit_rates, in_pieces
from poseprior.rowwise import joined
from poseprior.schemes.matching import pair_names
from poseprior.scores import sure_score

_LEAST_MATCH = 0.75  # with fewer of its points, a network would see what it was never trained on
_FEWEST_POSES = 20  # to measure a file's noise
_MOST_POSES = 1500
_MARGIN = 1.5  # a file with this many times less variance still counts as equally noisy
_FAINT = 0.01**2  # a variance too small to measure
_DEPTH_ALPHA = 0.01


@dataclass(frozen=True, eq=False)
class NetworkState:
    """How one of the model's networks serves a body.

    Attributes:
        network: Its position among the model's bodies.
        points: Where each of its points is in the body, or -1.
        sure: The file's sure score.
        trust: The share of each move that is made in this file.
    """

    network: int
    points: IntArray
    sure: float = 0.0
    trust: float = 1.0


@dataclass(frozen=True)
class NetworkRefiner:
    """Applies the network that ``poseprior train`` saved at ``model``."""

    model: Path

    context: ClassVar[int] = 0
    state_type: ClassVar[type] = NetworkState
    version: ClassVar[int] = 2

    def fit(
        self, files: Sequence[Sequence[Clip]], part: BodyPrior, earlier: NetworkState | None
    ) -> NetworkState:
        model, matches = load_model(self.model), []
        for number, trained in enumerate(model.bodies):
            names = [model.names[column] for column in trained.columns]
            pairs = pair_names(names, part.body.names)
            rank = len(pairs) / len(names), trained.name == part.body.name
            matches.append((rank, number, names, pairs))
        (share, _), number, names, pairs = max(matches, key=lambda match: match[0])
        if share < _LEAST_MATCH:
            lacking = [name for point, name in enumerate(names) if point not in pairs]
            raise PosepriorError(
                f"{self.model}: was trained on {len(names)} keypoints, of which the poses lack "
                f"{len(lacking)}, such as {lacking[0]}: train a network on the poses' own keypoints"
            )
        return NetworkState(number, np.array([pairs.get(point, -1) for point in range(len(names))]))

    def adapt(
        self, clips: Sequence[Clip], part: BodyPrior, shared: NetworkState
    ) -> Adapted[NetworkState]:
        clip = joined(clips)
        sure = sure_score(clip.xy, clip.scores)
        trained = load_model(self.model).bodies[shared.network]
        trust, finding = _noise_against_training(clip.at(shared.points), trained, sure)
        state = replace(shared, sure=sure, trust=trust)
        misses = hidden_misses(lambda hidden: self.predict([hidden], state), clip)
        usable = beats_chance(misses) or _fits_dictionary(clip.at(shared.points), trained)
        found = self_check(part.body, misses, usable)
        if found.trust:
            found = replace(found, trust=trust, verdict=f"{found.verdict} {finding}")
        return Adapted(state, (found,), hit_rates=hit_rates(misses))

    def predict(self, clips: Sequence[Clip], state: NetworkState) -> Estimate:
        clip, trained = joined(clips), load_model(self.model).bodies[state.network]
        own = clip.at(state.points)
        empty = membership.absent(own.xy, own.scores, trained.sure or state.sure)
        weights = score_weights(own.xy, own.scores, trained.sure or 0.0)

        def piece(rows: IntArray) -> Estimate:
            return _estimate(trained, own.xy[rows], weights[rows], state.trust)

        usable = np.flatnonzero(membership.refinable(own.xy) & ~empty)
        return in_pieces(piece, usable, state.points, clip)

    def upgrade(self, values: dict[str, Any], version: int) -> None:
        """No earlier prior holds a network's state."""


def trained_names(settings: Settings) -> tuple[str, ...]:
    """Return the keypoints that the model was trained on."""
    return load_model(settings.model).names if settings.model else ()


def _fits_dictionary(clip: Clip, trained: BodyModel) -> float:
    """Tell a weak network, whose training limits its moves, from a file that shows no body."""

    def predict(hidden: Clip) -> Estimate:
        xyz = admm.solve(hidden.xy, None, trained.network.atoms.numpy(), _DEPTH_ALPHA).xyz
        return replace(Estimate.blank(*xyz.shape[:2]), xy=xyz[..., :2])

    return beats_chance(hidden_misses(predict, clip))


def _noise_against_training(clip: Clip, trained: BodyModel, sure: float) -> tuple[float, str]:
    """Return how far to follow the network in this file, and why.

    It moves points as far as its training noise calls for, which would spoil cleaner poses.
    """
    rows = np.flatnonzero(membership.refinable(clip.xy))
    clip = clip.take(rows[:: 1 + len(rows) // _MOST_POSES])
    if trained.noise is None:
        return 1.0, "The network was trained on one detector's errors, and suits only that one."
    if len(clip) < _FEWEST_POSES:
        return 1.0, "Too few poses to compare their noise with the network's training."
    noise = noise_floor(
        clip.xy, score_weights(clip.xy, clip.scores, sure), trained.network.atoms.numpy()
    )
    ratio = (noise + _FAINT) / (trained.noise + _FAINT)
    trust = min(_MARGIN * ratio, 1.0)
    finding = f"These poses are {ratio**0.5:.1f} times as noisy as the network was trained for"
    return trust, finding + ("." if trust == 1 else f", so points move {trust:.0%} of the way.")


def _estimate(body: BodyModel, xy: FloatArray, weights: FloatArray, trust: float) -> Estimate:
    """Move poses (poses, the network's points, 2) ``trust`` of the way to their fits."""
    centre, scale = centre_and_scale(xy, weights)
    fit, variance, misfits = body.refine((xy - centre) / scale, weights)
    fit = centre + fit * scale
    # A 2D loss leaves the depth of the network's own sum free, so the optimiser supplies it.
    xyz = admm.solve(fit, None, body.network.atoms.numpy(), _DEPTH_ALPHA).xyz
    withheld = np.where(weights[..., None] > 0, (1 - trust) * (fit - xy), 0)
    xyz[..., :2] = fit - withheld
    variance = variance * scale[:, 0] ** 2 + np.square(withheld).sum(axis=2) / 4
    return assemble(xy, xyz, variance, misfits, body.misfits)
