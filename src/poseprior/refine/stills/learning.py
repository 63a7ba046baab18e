"""Learning the mixture and the detector's noise together, by cross-validated EM.

The mixture that predicts a pose has never learnt from it. So predicting each confident point from
the rest of its pose is a self-check that needs no labels, and cannot be passed by memory.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from math import log10

import numpy as np

from poseprior import progress
from poseprior.arrays import BoolArray, Float32Array, FloatArray, IntArray, quantile
from poseprior.kernels.posterior import layout, passes
from poseprior.kernels.posterior.hypotheses import allocate
from poseprior.kernels.runtime import in_parallel
from poseprior.poses import HIT_DISTANCE
from poseprior.prior.membership import absent
from poseprior.prior.mixture import Mixture
from poseprior.prior.prior import FEWEST_KNOWN
from poseprior.refine.refiner import Clip
from poseprior.refine.stills import mixture as mixtures
from poseprior.refine.stills.noise import Noise, Observations, swap_patterns
from poseprior.rowwise import joined
from poseprior.schemes.body import Body
from poseprior.scores import sure_score

FEWEST_POSES = 20
"""With fewer, nothing can be learnt about a body from the data alone."""

_MOST_POSES = 4000
_TRIAL_POSES = 200
_FALLBACK_TRUST = 0.5  # when the rig was expected to fit and did not, something else may be amiss


_ROUNDS = 8

_PIECES = 4
_FIRST_DEVIATION = 0.03  # noise that starts too low stays there: the covariances take up the rest
_CONVENTION = 0.3  # a swap found in this share of poses is how the file names its sides


_PRIOR_INFORMATION = 5  # what a file must outweigh to depart from the rest: that of a few poses
_LONGEST_STEP = 1.5
_STEPS = 5
# Departures in the log of a file's variance that count for nothing, as faults and the animal itself
# can cause them, and that count in full.
_TOLERATED = 0.7, 1.4
_MOST_STRAIN = 30


_CONFIDENT_DOUBT = 0.5  # the doubt of a score at ``scores.CONFIDENT``

# As shares of body size. Heavy noise alone brings the median miss to about a tenth.
_GOOD_MISS, _USELESS_MISS = 0.14, 0.24
_MISPLACED = 0.25
_SURPRISING = 6.0  # the strain at the edge of a 95% region
_ENOUGH_POSES = 5
_FAINTEST = 20  # detections


@dataclass(frozen=True, eq=False)
class StillModel:
    """How one body looks in a single image, and how one detector gets it wrong.

    Attributes:
        mixture: The distribution of true poses.
        noise: The detector's errors.
        patterns: (patterns, points) the swaps that it makes: whose detection each point takes.
        misfits: Quantiles of the misfit of the poses that were learnt from, for plausibility.
        misplaced: (points,) which were not where the 3D poses have them, and so owe them nothing.
        most_trust: The most that any file's self-check can earn it.
    """

    mixture: Mixture
    noise: Noise
    patterns: IntArray
    misfits: FloatArray
    misplaced: BoolArray
    most_trust: float


@dataclass(frozen=True, eq=False)
class Round:
    """The model after some rounds, and what the last of them found of each detection."""

    mixture: Mixture
    noise: Noise
    patterns: IntArray
    findings: Float32Array


def fit_model(
    files: Sequence[Clip], body: Body, views: FloatArray | None, earlier: Mixture | None, seed: int
) -> StillModel | None:
    """Learn from each file's stills; None if there is too little to go on.

    Args:
        views: (views, points, 3) from ``sample_views``, or None for a body with no 3D poses.
        earlier: A mixture over other poses of this body, to start from in place of the views.
    """
    clip = joined(files)
    noise = Noise.usual(_informative_score(clip))
    sources = np.repeat(np.arange(len(files)), [len(each) for each in files])
    rows = np.flatnonzero(~absent(clip.xy, clip.scores, noise.sure_score))
    size = mixtures.MixtureSize.of(len(rows), len(body.names))
    rows = rows[np.random.default_rng(seed).permutation(len(rows))[:_MOST_POSES]]
    if not len(rows):
        return None
    seen, sources = Observations.of(clip.take(rows), noise), sources[rows]
    patterns = swap_patterns(body)

    def first_round(start: mixtures.Start) -> Round:
        mixture = mixtures.loosened(start)
        return Round(mixture, noise.at_deviation(_FIRST_DEVIATION), patterns, np.empty(0, "f4"))

    def trial(start: mixtures.Start) -> tuple[BoolArray, bool]:
        """Return which points the unadapted start misplaces, and whether the rest is of use."""
        few, first = seen.take(slice(_TRIAL_POSES)), first_round(start)
        components = first.mixture.components(body.mirror)
        findings = e_step(components, first.noise, patterns, few, body.mirror).findings
        missed = misses(findings, few)
        wrong = _misplaced(missed, findings)
        return wrong, wrong.mean() < 1 / 3 and trust(missed) > 0.7

    start, most_trust = None, 1.0
    misplaced = np.zeros(len(body.names), bool)
    if earlier is not None:
        start = mixtures.from_mixture(earlier)
        misplaced, useful = trial(start)
        start = start if useful and not misplaced.any() else None
    if start is None and views is not None:
        tied = np.isfinite(views[0, :, 0])
        start = mixtures.from_views(views[..., :2], tied, body, seen, size, seed)
        misplaced, useful = trial(start)
        misplaced &= tied
        if not useful or (tied & ~misplaced).sum() < FEWEST_KNOWN:
            start, misplaced, most_trust = None, tied, _FALLBACK_TRUST
        elif misplaced.any():
            start = mixtures.from_views(views[..., :2], tied & ~misplaced, body, seen, size, seed)
    if start is None:
        if len(rows) < FEWEST_POSES:
            return None
        start = mixtures.from_data(body, seen, size, seed)
        most_trust = min(most_trust, len(rows) / (FEWEST_POSES + 4 * len(body.names)))

    last = first_round(start)
    with progress.task("Learning the animal and the detector", _ROUNDS) as advance:
        for _ in range(_ROUNDS):
            last = _next_round(last, start, seen, body.mirror)
            seen = _update_offsets(seen, sources, last)
            advance(1)
    # A file with no such body in it would spoil what the others share.
    missed, numbers = misses(last.findings, seen), np.unique(sources)
    sound = [files[number] for number in numbers if trust(missed[sources == number])]
    if 0 < len(sound) < len(numbers):
        return fit_model(sound, body, views, earlier, seed)
    misfits = np.quantile(mean_strain(last.findings), np.linspace(0, 1, 201))
    return StillModel(last.mixture, last.noise, last.patterns, misfits, misplaced, most_trust)


def untaught(views: FloatArray, body: Body, seed: int) -> StillModel:
    """Return the model of ``views`` that have every point, before any pose is seen."""
    tied, size = np.ones(len(body.names), bool), mixtures.MixtureSize.of(1, len(body.names))
    mixture = mixtures.loosened(mixtures.from_views(views[..., :2], tied, body, None, size, seed))
    return StillModel(mixture, Noise.usual(0.0), swap_patterns(body), np.empty(0), ~tied, 1.0)


def reads_scores(noise: Noise, clip: Clip) -> bool:
    """Say whether ``noise`` was learnt from scores on this scale. Faint ones are a hard frame's."""
    sure = noise.sure_score, _informative_score(clip)
    return min(sure) > 0 and len({max(round(log10(each)), 0) for each in sure}) == 1


def with_noise_of(
    clip: Clip, model: StillModel, components: layout.Components, mirror: IntArray
) -> StillModel:
    """Learn the noise of a few poses afresh, under the model's own shapes."""
    noise = Noise.usual(_informative_score(clip)).at_deviation(_FIRST_DEVIATION)
    seen = Observations.of(clip.take(~absent(clip.xy, clip.scores, noise.sure_score)), noise)
    for _ in range(_ROUNDS if len(seen.xy) else 0):
        statistics = e_step(components, noise, model.patterns, seen, mirror)
        noise = _revised(noise, statistics, model.patterns, seen, mirror)
    return replace(model, noise=noise)


def _informative_score(clip: Clip) -> float:
    """Return the sure score, or 0 if all scores are the same and so say nothing."""
    given = np.empty(0) if clip.scores is None else clip.scores[np.isfinite(clip.xy[..., 0])]
    varied = np.fmax.reduce(given, initial=-np.inf) > np.fmin.reduce(given, initial=np.inf)
    return sure_score(clip.xy, clip.scores) if varied else 0.0


def _next_round(last: Round, start: mixtures.Start, seen: Observations, mirror: IntArray) -> Round:
    """Weigh every pose under the last round's model, and revise that model."""
    noise, patterns = last.noise, last.patterns
    statistics = e_step(last.mixture.components(mirror), noise, patterns, seen, mirror)
    usual = float(np.quantile(noise.variances(seen.cues, seen.noise_offset)[seen.seen], 0.3))
    mixture = mixtures.m_step(start, last.mixture, statistics, mirror, usual)
    noise = _revised(noise, statistics, patterns, seen, mirror)
    faults = statistics.swaps.sum(axis=0) < _CONVENTION * (len(seen.xy) + 10)
    faults[0] = True
    return Round(mixture, noise, patterns[faults], statistics.findings)


def _revised(
    noise: Noise,
    statistics: layout.Statistics,
    patterns: IntArray,
    seen: Observations,
    mirror: IntArray,
) -> Noise:
    rows, points = found = np.nonzero(seen.seen)
    noise_offset, paired = seen.noise_offset[rows, 0], (mirror != patterns[0])[points]
    noise = noise.revised(seen.cues[found], noise_offset, paired, statistics.findings[found])
    swap_cues = seen.swap_cues(patterns)
    possible = swap_cues[..., 0] > 0
    return noise.revised_swaps(swap_cues[possible], statistics.swaps[possible])


def e_step(
    components: layout.Components,
    noise: Noise,
    patterns: IntArray,
    seen: Observations,
    mirror: IntArray,
) -> layout.Statistics:
    """Return the sufficient statistics of the poses, and what was found of each detection."""
    detections = seen.detections(noise, patterns, mirror, len(components.means))
    findings = np.zeros((*detections.points.shape[:2], layout.FINDING), np.float32)
    swaps = np.zeros(detections.swap_odds.shape, np.float32)

    def gather_piece(rows: slice) -> layout.Statistics:
        points, swap_odds, folds, *shared = detections
        piece = layout.PackedPoses(points[rows], swap_odds[rows], folds[rows], *shared)
        statistics = layout.Statistics(
            counts=np.zeros((*components.means.shape[:3], 2), np.float32),
            shifts=np.zeros_like(components.means),
            scatters=np.zeros_like(components.covariances),
            findings=findings[rows],
            swaps=swaps[rows],
        )
        passes.gather(components, piece, *allocate(components, piece), statistics)
        return statistics

    pieces = in_parallel(gather_piece, len(swaps), max(-(-len(swaps) // _PIECES), 64))
    return layout.Statistics(
        counts=reduce(np.add, [piece.counts for piece in pieces]),
        shifts=reduce(np.add, [piece.shifts for piece in pieces]),
        scatters=reduce(np.add, [piece.scatters for piece in pieces]),
        findings=findings,
        swaps=swaps,
    )


def _update_offsets(seen: Observations, files: IntArray, last: Round) -> Observations:
    """Revise the noise level of each pose's file against the others, by what a round found."""
    by_pose = _slope_and_curvature(seen, last.noise, last.findings)
    slopes, curvatures = (np.bincount(files, each).astype(float) for each in by_pose)
    steps = _offset_step(slopes, curvatures) - _offset_step(slopes.sum(), curvatures.sum())
    return _shift_offsets(seen, steps[files, None])


def measure(
    clip: Clip, model: StillModel, components: layout.Components, mirror: IntArray
) -> tuple[Noise, Float32Array, float]:
    """Return the shared noise at one file's own level, its points' ``misses`` and its fill rate.

    Under one level for all, a noisy file's errors would be kept and a clean file's detail lost.
    """
    noise = model.noise
    seen = Observations.of(clip, noise)
    for _ in range(_STEPS):
        findings = e_step(components, noise, model.patterns, seen, mirror).findings
        slopes, curvatures = _slope_and_curvature(seen, noise, findings)
        seen = _shift_offsets(seen, _offset_step(slopes.sum(), curvatures.sum()))
        if not seen.noise_offset.any():
            break
    else:
        noise = noise.at_deviation(np.exp((noise.variance[0] + seen.noise_offset[0, 0]) / 2))
    return noise, misses(findings, seen), _fill_rate(findings, seen) if noise.sure_score else 1.0


def _fill_rate(findings: Float32Array, seen: Observations) -> float:
    """Return how often the detections that were most nearly missed are where they were expected.

    A detector loses a point when it is somewhere unusual, so hidden sure points flatter a fill.
    """
    faintest = findings[seen.seen][np.argsort(-seen.cues[seen.seen, 1])[:_FAINTEST]]
    hits = faintest[:, layout.MISS] <= HIT_DISTANCE * faintest[:, layout.TOTAL]
    return np.count_nonzero(hits) / len(hits)


def _slope_and_curvature(
    seen: Observations, noise: Noise, findings: Float32Array
) -> tuple[FloatArray, Float32Array]:
    """Return (poses,) the slope and the curvature of the likelihood in the log variance."""
    slopes = noise.slopes(findings, seen.noise_offset)
    return slopes.sum(axis=1), findings[..., layout.CURVATURE].sum(axis=1)


def _offset_step(slope: FloatArray, curvature: FloatArray) -> FloatArray:
    # Slope over curvature estimates the ratio of the true variance to the assumed one, less one.
    ratio = 1 + slope / (curvature + _PRIOR_INFORMATION)
    return np.asarray(np.log(np.clip(ratio, *np.exp([-_LONGEST_STEP, _LONGEST_STEP]))))


def _shift_offsets(seen: Observations, steps: FloatArray) -> Observations:
    excess = seen.noise_offset + steps
    real = excess * np.interp(np.abs(excess), _TOLERATED, (0, 1))
    return replace(seen, noise_offset=real.astype(np.float32))


def misses(findings: Float32Array, seen: Observations) -> Float32Array:
    """Return (poses, points): each prediction's miss in body sizes; NaN unless it is confident."""
    doubt, weights = seen.cues[..., 1], findings[..., layout.TOTAL]
    confident = seen.seen & (doubt <= max(_CONFIDENT_DOUBT, float(quantile(doubt[seen.seen], 0.5))))
    return np.where(confident, findings[..., layout.MISS] / np.maximum(weights, 1e-30), np.nan)


def trust(misses: Float32Array) -> float:
    """Return the share of each correction that a model with these misses has earned."""
    known = misses[np.isfinite(misses)]
    error = quantile(known, 0.5) if known.size else 0
    return float(np.interp(error, [_GOOD_MISS, _USELESS_MISS], [1, 0]))


def _misplaced(misses: Float32Array, findings: Float32Array) -> BoolArray:
    """Return (points,): which are usually nowhere near where the model expects them.

    The tip of a tail is always hard to predict, so a miss must also be a surprise. In a handful of
    poses one such point may be the detector's fault, but a wrong mapping misplaces at least two.
    """
    tested = np.isfinite(misses).sum(axis=0)
    surprising = findings[..., layout.STRAIN] > _SURPRISING * findings[..., layout.TOTAL]
    found = (surprising & (misses > _MISPLACED)).sum(axis=0) > tested / 2
    if len(misses) < _ENOUGH_POSES:
        return np.asarray(found & (found.sum() > 1))
    return np.asarray(found & (tested >= _ENOUGH_POSES / 2))


def mean_strain(findings: Float32Array) -> Float32Array:
    """Return (poses,): the mean squared Mahalanobis distance of each pose's detections."""
    weights = findings[..., layout.TOTAL]
    seen = np.maximum((weights > 0).sum(axis=1), 1)
    strain = findings[..., layout.STRAIN] / np.maximum(weights, 1e-30)
    return np.asarray(np.minimum(strain, _MOST_STRAIN).sum(axis=1) / seen)
