"""How one detector errs in single images, as a function of its scores.

A detection is *sound* (Gaussian), *wide* (the same, but broader), *lost* (anywhere near the
animal) or *doubled* (on top of its mirror point). Groups of points may also be *swapped* with
their mirror points. The log variance and the log odds of each fault are linear in a few cues.
"""

from dataclasses import dataclass, replace

import numpy as np

from poseprior.arrays import BoolArray, Float32Array, FloatArray, IntArray
from poseprior.kernels.lanes import WIDTH
from poseprior.kernels.posterior import layout
from poseprior.poses import body_size
from poseprior.prior.mixture import FOLDS
from poseprior.prior.prior import swappable
from poseprior.refine.refiner import Clip
from poseprior.rowwise import RowWise
from poseprior.schemes.body import Body

_LEAST_DEVIATION, _MOST_DEVIATION = 0.003, 0.2  # of body size
_MOST_SWAP_ODDS = -1.5

# The precision of the prior on each cue's coefficient.
_VARIANCE_PRECISION, _ODDS_PRECISION = np.array([3, 100, 100]), np.array([2, 4, 4])

# Variance that every point shares predicts equally well as noise or as variety of pose, so the
# data cannot settle which it is. Much of it is more likely noise; a little is left to the animal.
# These are deviations, and the lean on the log variance at each.
_LEANING = (0.015, 0.023), (-0.08, 0.14)

_FAULTS = [layout.FOUND_WIDE, layout.FOUND_LOST, layout.FOUND_DOUBLED]


@dataclass(frozen=True, eq=False)
class Noise:
    """Coefficients of the cues: 1, the point's doubt, and the mean doubt of its pose.

    Attributes:
        sure_score: The score at which doubt is 0. Zero means that scores are not used.
        variance: (cues,) for the log of the variance, in body sizes squared.
        faults: (3, cues) for the log odds of wide, lost and doubled against sound.
        swaps: (cues,) for the log odds of a swap, from the mean cues of its points.
    """

    sure_score: float
    variance: FloatArray
    faults: FloatArray
    swaps: FloatArray

    @classmethod
    def usual(cls, sure_score: float) -> "Noise":
        """Return what is expected of a detector that has not been seen yet."""
        faults = np.array([[-3.0, 0.5, 0], [-6.5, 1.5, 0], [-6.0, 1.5, 0]])
        variance, swaps = np.array([np.log(0.015**2), 1.4, 0]), np.array([-6, 1.4, 0])
        return cls(sure_score, variance, faults, swaps)

    def at_deviation(self, deviation: float) -> "Noise":
        """Return the same model with this standard deviation for a sure detection."""
        return replace(self, variance=np.r_[2 * np.log(deviation), self.variance[1:]])

    def cues(self, scores: FloatArray | None, seen: BoolArray) -> Float32Array:
        """Return (poses, points, cues). Doubt rises from 0 for a sure score to 3 for none."""
        cues = np.zeros((*seen.shape, 3), np.float32)
        cues[..., 0] = 1
        if scores is not None and self.sure_score > 0:
            relative = np.where(np.isnan(scores), 1, scores.astype(np.float32) / self.sure_score)
            cues[..., 1] = doubt = np.log(1.05 / (relative.clip(0, 1.1) + 0.05)) * seen
            cues[..., 2] = (doubt.sum(axis=1) / np.maximum(seen.sum(axis=1), 1))[:, None]
        return cues

    def variances(self, cues: Float32Array, noise_offset: Float32Array) -> Float32Array:
        """Return a sound detection's variance, given its cues and its file's offset in the log."""
        variances = np.exp(_linear(cues, self.variance) + noise_offset)
        return np.asarray(variances.clip(_LEAST_DEVIATION**2, _MOST_DEVIATION**2))

    def chances(self, cues: Float32Array, paired: BoolArray) -> Float32Array:
        """Return (3, ...): the chances of wide, lost and doubled. Only ``paired`` points double."""
        odds = np.exp(np.minimum([_linear(cues, row) for row in self.faults], 2))
        odds[2] *= paired
        return np.asarray(odds / (1 + odds.sum(axis=0)))

    def swap_odds(self, cues: Float32Array) -> Float32Array:
        """Return the log odds of swapping points whose mean cues are these."""
        return np.minimum(_linear(cues, self.swaps), _MOST_SWAP_ODDS)

    def slopes(self, findings: Float32Array, noise_offset: Float32Array) -> FloatArray:
        """Return how much each detection asks for a higher log variance."""
        lean = np.interp(np.exp((self.variance[0] + noise_offset) / 2), *_LEANING)
        return np.asarray(findings[..., layout.SLOPE] + lean * findings[..., layout.CURVATURE])

    def revised(
        self,
        cues: Float32Array,
        noise_offset: Float32Array,
        paired: BoolArray,
        findings: Float32Array,
    ) -> "Noise":
        """Take a scoring step towards the noise that best predicts each point from the others.

        Arguments have one row for each detection.
        """
        usual, curvature = self.usual(self.sure_score), findings[:, layout.CURVATURE]
        slope = self.slopes(findings, noise_offset)
        variance = _newton_step(
            self.variance, usual.variance, _VARIANCE_PRECISION, cues, slope, curvature
        )
        variance[0] = np.clip(variance[0], *2 * np.log([_LEAST_DEVIATION, _MOST_DEVIATION]))
        faults = self.faults.copy()
        for fault, chance in enumerate(self.chances(cues, paired)):
            expected = findings[:, layout.TOTAL] * chance
            excess, spread = findings[:, _FAULTS[fault]] - expected, expected * (1 - chance)
            faults[fault] = _newton_step(
                faults[fault], usual.faults[fault], _ODDS_PRECISION, cues, excess, spread
            )
        return replace(self, variance=variance, faults=faults)

    def revised_swaps(self, cues: Float32Array, found: Float32Array) -> "Noise":
        """Take a scoring step on the odds of a swap, given each candidate's probability."""
        chance, usual = 1 / (1 + np.exp(-self.swap_odds(cues))), self.usual(self.sure_score)
        excess, spread = found - chance, chance * (1 - chance)
        return replace(
            self, swaps=_newton_step(self.swaps, usual.swaps, _ODDS_PRECISION, cues, excess, spread)
        )


def _linear(cues: Float32Array, coefficients: FloatArray) -> Float32Array:
    first, second, third = coefficients.astype(np.float32)
    return np.asarray(first + second * cues[..., 1] + third * cues[..., 2])


def _newton_step(
    now: FloatArray,
    usual: FloatArray,
    precision: FloatArray,
    cues: Float32Array,
    slope: FloatArray,
    curvature: FloatArray,
) -> FloatArray:
    """Take a bounded Newton step, under a Gaussian prior at ``usual`` with this ``precision``."""
    information = (cues.T * curvature) @ cues + np.diag(precision)
    step = np.linalg.solve(information, slope @ cues - precision * (now - usual))
    return np.asarray(now + step / max(np.abs(step).max(), 1))


def swap_patterns(body: Body) -> IntArray:
    """Return (patterns, points): whose detection each point takes. The first swaps nothing.

    A pair of legs may be swapped from any joint down, and the other pairs together. Never all
    pairs at once: that is just how the animal looks from its other side.
    """
    points = np.arange(len(body.mirror))
    limbs = swappable(body)[: len(body.legs)]
    legs = [np.ravel(limb[:joints]) for limb in limbs for joints in range(len(limb), 0, -1)]
    others = np.setdiff1d(points, [point for leg in legs for point in leg])
    groups = [points[:0], others, *sorted(legs, key=len, reverse=True)]
    none, *some = (tuple(np.where(np.isin(points, group), body.mirror, points)) for group in groups)
    partial = [pattern for pattern in some if pattern != tuple(body.mirror)]
    return np.array(list(dict.fromkeys([none, *partial]))[: WIDTH + 1])


@dataclass(frozen=True, eq=False)
class Observations(RowWise):
    """Poses of one body, each centred and scaled to body size 1.

    Attributes:
        xy: (poses, points, 2), 0 where missing.
        seen: (poses, points).
        cues: (poses, points, cues) as ``Noise.cues`` gives them.
        centres: (poses, 1, 2) in pixels.
        sizes: (poses, 1, 1) in pixels.
        roundness: (poses,) a number that depends on the shape alone.
        noise_offset: (poses, 1) what its file adds to the log of the noise's variance.
    """

    xy: Float32Array
    seen: BoolArray
    cues: Float32Array
    centres: FloatArray
    sizes: FloatArray
    roundness: FloatArray
    noise_offset: Float32Array

    @classmethod
    def of(cls, clip: Clip, noise: Noise) -> "Observations":
        """Normalise stills."""
        xy, scores = clip.xy, clip.scores
        seen = np.isfinite(xy[..., 0])
        counts, sizes = seen.sum(axis=1), body_size(xy)[:, None, None]
        filled = np.where(seen[..., None], xy, 0)
        centres = (np.einsum("npc->nc", filled) / counts[:, None])[:, None]
        unit = (filled - centres) / sizes * seen[..., None]
        squares = np.einsum("npc,npc->np", unit, unit)
        roundness = np.sqrt(squares).sum(axis=1) / np.sqrt(squares.sum(axis=1) * counts)
        cues = noise.cues(scores, seen)
        noise_offset = np.zeros((len(xy), 1), np.float32)
        return cls(unit.astype(np.float32), seen, cues, centres, sizes, roundness, noise_offset)

    def swap_cues(self, patterns: IntArray) -> Float32Array:
        """Return (poses, patterns, cues): the mean cues of the seen points that each one swaps."""
        swapped = (patterns != patterns[0]).astype(np.float32)
        sums = swapped @ (self.cues * self.seen[..., None])
        return np.asarray(sums / np.maximum(sums[..., :1], 1))

    def detections(
        self, noise: Noise, patterns: IntArray, mirror: IntArray, members: int
    ) -> layout.PackedPoses:
        """Return the kernels' input, for a mixture with this many members."""
        points = np.empty((*self.seen.shape, layout.DETECTION), np.float32)
        points[..., : layout.SEEN], points[..., layout.SEEN] = self.xy, self.seen
        points[..., layout.VARIANCE] = noise.variances(self.cues, self.noise_offset)
        chances = noise.chances(self.cues, mirror != patterns[0])
        points[..., layout.P_WIDE :] = chances.transpose(1, 2, 0)
        # Of two detections in one place, the one with the better score is seldom the copy.
        surer = self.cues[:, mirror, 1] - self.cues[..., 1]
        points[..., layout.P_DOUBLED] *= np.exp(-3 * surer.clip(0, 1))
        odds = noise.swap_odds(self.swap_cues(patterns))
        odds[:, 0] = 0
        # Folds come from the shape itself, so they are the same wherever and however often a pose
        # turns up: in the sample, in its file, shifted, scaled or mirrored.
        folds = np.outer(self.roundness, 997.3 * 1.13 ** np.arange(members)).astype(np.intp) % FOLDS
        return layout.PackedPoses(points, odds, folds, patterns, mirror.astype(np.intp))
