"""``--method admm``: the solver's fit, and how far to believe it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from poseprior.arrays import FloatArray, IntArray
from poseprior.errors import PosepriorError
from poseprior.poses import Estimate
from poseprior.prior import dictionary
from poseprior.prior.membership import FEWEST_POINTS, absent
from poseprior.prior.prior import FEWEST_KNOWN, BodyPrior
from poseprior.refine.admm.calibration import (
    Calibration,
    calibrate,
    misfit,
    scarcity,
    score_weights,
    square_errors,
)
from poseprior.refine.admm.solver import solve
from poseprior.refine.refiner import Adapted, Clip
from poseprior.refine.summary import off_the_rig, self_check
from poseprior.refine.uncertainty import assemble, beats_chance, hidden_misses, hit_rates, in_pieces
from poseprior.rowwise import joined
from poseprior.wording import option

_DOUBTFUL = 0.1  # the weight below which a point starts to count as missing
_LEAST_SHARE = 0.1  # so that it does even in a file with no noise
_LEAST_NOISE = 0.036**2  # labels themselves differ by about 1% of body size


@dataclass(frozen=True, eq=False)
class AdmmState:
    """The dictionary (atoms, covered points, 3), and how to run the optimiser on these files."""

    atoms: FloatArray
    calibration: Calibration


@dataclass(frozen=True)
class AdmmRefiner:
    """Moves each pose towards the projection of its nearest 3D pose in the dictionary."""

    species: str
    seed: int
    alpha: float | None

    context: ClassVar[int] = 0
    state_type: ClassVar[type] = AdmmState
    version: ClassVar[int] = 2

    def fit(
        self, files: Sequence[Sequence[Clip]], part: BodyPrior, earlier: AdmmState | None
    ) -> AdmmState:
        if part.covered.sum() < FEWEST_KNOWN:
            raise PosepriorError(
                f"the method admm needs {FEWEST_KNOWN} keypoints of a quadruped or a prior from 3D "
                f"poses, and found {part.covered.sum()}: use the default method, which learns any "
                "body"
            )
        atoms = dictionary.atoms_for(part, self.species, self.seed)
        clip = joined([clip for clips in files for clip in clips]).at(np.flatnonzero(part.covered))
        return AdmmState(atoms, calibrate(clip.xy, clip.scores, atoms, self.alpha))

    def adapt(
        self, clips: Sequence[Clip], part: BodyPrior, shared: AdmmState
    ) -> Adapted[tuple[IntArray, AdmmState]]:
        state, calibration = (np.flatnonzero(part.covered), shared), shared.calibration
        misses = hidden_misses(lambda clip: self.predict([clip], state), joined(clips))
        notes = off_the_rig(part, "left in place")
        if calibration.noise == 0 and min(calibration.shares) < 1:
            notes += (
                f"No noise was found, so little changes: {option('alpha')} applies the whole fit.",
            )
        check = self_check(part.body, misses, beats_chance(misses))
        return Adapted(state, (check,), notes, hit_rates(misses), {"alpha": calibration.alpha})

    def predict(self, clips: Sequence[Clip], state: tuple[IntArray, AdmmState]) -> Estimate:
        (points, shared), clip = state, joined(clips)
        known = clip.at(points)

        def piece(rows: IntArray) -> Estimate:
            some = known.take(rows)
            return estimate(some.xy, some.scores, shared.atoms, shared.calibration)

        return in_pieces(piece, np.arange(len(clip)), points, clip)

    def upgrade(self, values: dict[str, Any], version: int) -> dict[str, Any]:
        return {name: values[name] for name in ("atoms", "calibration")}


def estimate(
    xy: FloatArray, scores: FloatArray | None, atoms: FloatArray, calibration: Calibration
) -> Estimate:
    """Refine poses (poses, points, 2), each on its own. Under 3 points or no animal gives NaN."""
    weights = score_weights(xy, scores, calibration.sure)
    weights[absent(xy, scores, calibration.sure)] = 0
    weights[np.count_nonzero(weights, axis=1) < FEWEST_POINTS] = 0
    solution = solve(xy, weights, atoms, calibration.alpha)
    seen = weights > 0
    doubt = 1 / np.where(seen, weights, 1)

    # What the fit leaves over is part noise and part real: give the real part back.
    shares = np.array(calibration.shares)
    guessed = np.maximum(shares, _LEAST_SHARE) * np.maximum((_DOUBTFUL * doubt) ** 2 - 1, 0)
    real = (1 - shares) / (1 + guessed)
    xyz = solution.xyz.copy()
    xyz[..., :2] += real[..., None] * np.where(seen[..., None], xy - xyz[..., :2], 0)

    fill = np.array(calibration.spreads) * scarcity(weights)[:, None]
    own = (calibration.noise + _LEAST_NOISE) * doubt**2 + real * square_errors(xy, solution) / 2
    variance = np.where(seen, np.minimum(own - (1 - real) * own**2 / (own + fill), 2 * fill), fill)
    pixels = solution.scale[:, None] ** 2 / xy.shape[1]
    return assemble(xy, xyz, variance * pixels, misfit(xy, weights, solution), calibration.misfits)
