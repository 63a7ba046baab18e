"""One 3D track under every view's detections, the body and time.

Places are in body sizes. Given which detections are inliers, the linearised model is Gaussian, and
all points in all frames are solved for at once. The inliers and the parameters are then revised.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import gaussian_filter1d

from poseprior.arrays import BoolArray, FloatArray, IntArray
from poseprior.refine.views import banded
from poseprior.refine.views.geometry import length, linearised
from poseprior.refine.views.posture import Posture
from poseprior.scores import CONFIDENT, UNSEEN

_LEARNING_ROUNDS, _ROUNDS = 6, 3

_FREEDOM, _INLIER_FREEDOM = 5, 20  # of Student's t: for bones and jumps in an error; for inliers
_FAULT = 0.25  # body sizes: the scale of an outlier's error
_OUTLIERS, _SWAPS = 0.05, 0.03  # their prior shares among sure detections
_DOUBTED = 10  # the factor on an outlier's odds, if its own view has overruled it
_GUESSED_NOISE = 10  # times a sure point's variance, at a score of 0
_UNANIMOUS = 6  # times the noise: the most squared miss for each further view, if they all agree
_CLOSE = (
    0.025**2
)  # the most noise that is allowed for in that, lest a poor view agree with anything
_MOST_AR = 0.95
_PARTNERS = 4  # to which each point keeps its distance
_PERSISTENCE = (
    16  # the factor on a bone's variance: its changes last, so frames are not independent
)
_LEAST_STRETCH, _LEAST_NOISE, _LEAST_ACCELERATION = 0.003**2, 0.0005**2, 0.0001**2
_FIRST_NOISE, _FIRST_ACCELERATION = 0.015**2, 0.01**2
_FEWEST_LENGTHS = 10
_FACTORS = 16
_STEADY = 0.2  # the degrees of freedom that the usual process variance counts for, near a frame
_LOOSE = 2.0**2  # the variance of a point about the first guess at it
_NEAR, _WIDE = 1.5, 30  # frames
_BY_VIEW = ("detections", "scores", "doubted", "first")


@dataclass(frozen=True, eq=False)
class Evidence:
    """What the views say, on one clock. Arrays begin (views, frames, points).

    Attributes:
        projections: For each view, from places to its d coordinates, in its usual body size.
        lags: (views,) the fraction of a frame by which each shows a later moment.
        detections: (..., d), with 0 where the score is 0.
        scores: From 0 to 1.
        doubted: Which detections their own view has overruled.
        first: (..., d) what each view says by itself, where the others agree; else NaN.
        guess: (frames, points, 3) a first place for every point.
        starts: (frames,) true where a run of consecutive frames begins.
        mirror: (points,) each point's counterpart on the other side.
    """

    projections: Sequence[Callable[[FloatArray], FloatArray]]
    lags: FloatArray
    detections: FloatArray
    scores: FloatArray
    doubted: BoolArray
    first: FloatArray
    guess: FloatArray
    starts: BoolArray
    mirror: IntArray

    def take(self, frames: IntArray) -> "Evidence":
        """Return these frames."""
        chosen = {name: getattr(self, name)[:, frames] for name in _BY_VIEW}
        starts = self.starts[frames] | (np.diff(frames, prepend=-2) != 1)
        return replace(self, **chosen, guess=self.guess[frames], starts=starts)

    def only(self, points: IntArray) -> "Evidence":
        """Return these points, which rise and include each other's mirror images."""
        chosen = {name: getattr(self, name).take(points, axis=2) for name in _BY_VIEW}
        mirror = np.searchsorted(points, self.mirror[points])
        return replace(self, **chosen, guess=self.guess.take(points, axis=1), mirror=mirror)

    @property
    def inner(self) -> BoolArray:
        """(frames,): which have a frame on each side in their run."""
        return np.asarray(~self.starts & ~np.r_[self.starts[1:], True])


@dataclass(frozen=True, eq=False)
class Model:
    """What is learnt of one recording.

    Attributes:
        noise: (views, points) the squared scale of a sure inlier's error.
        ar: (views,) the correlation of that error from frame to frame.
        loadings: (points, factors) the accelerations that points share, along any axis.
        acceleration: (points,) the usual variance of each one's own.
        bones: (2, bones) the pairs of points whose distance is steadiest.
        lengths, stretch: (bones,) that distance, and its variance.
    """

    noise: FloatArray
    ar: FloatArray
    loadings: FloatArray
    acceleration: FloatArray
    bones: IntArray
    lengths: FloatArray
    stretch: FloatArray
    posture: Posture | None = None


@dataclass(frozen=True, eq=False)
class Verdicts:
    """What is believed of each detection. Arrays begin (views, frames, points).

    Attributes:
        detections: With the swaps undone.
        inliers: The probability that it is an inlier.
        swapped: The probability that it had been exchanged with its mirror image.
        precision: What it counts for if it is an inlier, relative to a sure one's ``noise``.
    """

    detections: FloatArray
    inliers: FloatArray
    swapped: FloatArray
    precision: FloatArray

    @property
    def fixed(self) -> BoolArray:
        """(frames, points): which have inliers in two views or more."""
        return np.asarray(self.inliers.sum(axis=0) > 1.5)


@dataclass(frozen=True, eq=False)
class Posterior:
    """The track.

    Attributes:
        xyz, covariance: (frames, points, 3) and (frames, points, 3, 3).
        images: (views, frames, points, d) the track as each view should see it.
        variance: (views, frames, points) of each coordinate of those.
        inliers, swapped: As in ``Verdicts``.
    """

    xyz: FloatArray
    covariance: FloatArray
    images: FloatArray
    variance: FloatArray
    inliers: FloatArray
    swapped: FloatArray


def infer(evidence: Evidence, model: Model | None = None) -> tuple[Posterior, Model]:
    """Find the track. With no ``model``, one is learnt on the way."""
    learning, known = model is None, np.isfinite(evidence.first[..., 0])
    model = model or _first_model(evidence)
    verdicts = Verdicts(np.nan_to_num(evidence.first), known * 1.0, known * 0.0, known * 1.0)
    xyz, inner = evidence.guess, evidence.inner
    activity: FloatArray = np.ones(len(xyz))
    own = np.tile(model.acceleration, (len(xyz), 1))
    images, slopes = _views_of(xyz, evidence)
    for round_ in range(_LEARNING_ROUNDS if learning else _ROUNDS):
        process = activity[:, None, None] * (model.loadings @ model.loadings.T)
        process += own[..., None] * np.eye(own.shape[1])
        stiffness = np.linalg.inv(process) * inner[:, None, None]
        bands, gradient = _motion_terms(xyz, stiffness)
        gradient += (evidence.guess - xyz) / _LOOSE
        _add_view_terms(bands, gradient, verdicts, images, slopes, evidence.starts, model)
        if round_:  # A bone's direction is not known from the guess.
            _add_bone_terms(bands, gradient, xyz, verdicts.fixed, model)
        if model.posture:
            precision, pull = model.posture.terms(xyz)
            bands[:, 0] += precision
            gradient += pull
        flat = bands.reshape(len(xyz), 3, xyz[0].size, xyz[0].size)
        xyz = xyz + banded.solve(flat, gradient.reshape(len(xyz), -1)).reshape(xyz.shape)

        images, slopes = _views_of(xyz, evidence)
        blocks = np.einsum("tlkikj->ltkij", bands[:, :2])
        spread = slopes @ blocks[0] @ slopes.swapaxes(-1, -2)
        verdicts = _judged(evidence, verdicts, images, spread, model)
        verdicts = _with_unanimous(verdicts, evidence, images, slopes, model)
        pull, freedom = _process_moments(xyz, bands, stiffness)
        if learning:
            model = _with_noise(model, evidence, verdicts, images, slopes, blocks)
            model = _with_bones(model, xyz, bands[:, 0], verdicts.fixed, evidence.mirror)
            model = replace(model, posture=Posture.fit(xyz, verdicts.fixed))
        activity, own, loadings = _revised_process(activity, own, model.loadings, pull, freedom)
        if learning:
            model = replace(model, loadings=loadings, acceleration=own.mean(axis=0))
    variance = np.einsum("...ii", spread) / spread.shape[-1]
    found = xyz, blocks[0].copy(), images, variance, verdicts.inliers, verdicts.swapped
    return Posterior(*found), model


def _first_model(evidence: Evidence) -> Model:
    views, _, points = evidence.scores.shape
    steps = _accelerations(gaussian_filter1d(evidence.guess, 1, axis=0))[evidence.inner]
    rows = steps.clip(-0.05, 0.05).swapaxes(1, 2).reshape(-1, points)
    values, vectors = np.linalg.eigh(rows.T @ rows / (len(rows) + 1) + _FIRST_ACCELERATION / points)
    loadings = (vectors * np.sqrt(np.abs(values)))[:, -_FACTORS:]
    own = np.full(points, _FIRST_ACCELERATION / 4)

    # EM is slow, so the noise starts from what triangulation leaves, with three coordinates fitted.
    known = np.isfinite(evidence.first[..., 0])
    votes = known.sum(axis=0)
    errors = evidence.detections - _views_of(evidence.guess, evidence)[0]
    squares = np.square(length(errors)) * votes / np.maximum(2 * votes - 3, 1)
    shared = known & (votes > 1)
    usual = [np.median(np.r_[_FIRST_NOISE, s[at]]) for s, at in zip(squares, shared, strict=True)]
    noise = np.outer(np.maximum(usual, _LEAST_NOISE), np.ones(points))
    return Model(noise, np.zeros(views), loadings, own, np.empty((2, 0), int), *np.empty((2, 0)))


def _accelerations(xyz: FloatArray) -> FloatArray:
    return np.asarray(np.roll(xyz, 1, axis=0) - 2 * xyz + np.roll(xyz, -1, axis=0))


def _views_of(xyz: FloatArray, evidence: Evidence) -> tuple[FloatArray, FloatArray]:
    """Return the track's image in each view, at that view's moments, and the derivatives."""
    inner = evidence.inner[:, None, None]
    steps = np.diff(xyz, axis=0, prepend=xyz[:1]) * ~evidence.starts[:, None, None]
    speed = (steps + np.roll(steps, -1, axis=0)) / (1 + inner)
    bend = _accelerations(xyz) * inner / 2
    found = [
        linearised(project, xyz + lag * speed + lag**2 * bend)
        for project, lag in zip(evidence.projections, evidence.lags, strict=True)
    ]
    return np.stack([image for image, _ in found]), np.stack([slope for _, slope in found])


def _motion_terms(xyz: FloatArray, stiffness: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the prior's precision (frames, lag, points, 3, points, 3), and its gradient."""
    frames, points, _ = xyz.shape
    before, after = np.roll(stiffness, 1, axis=0), np.roll(stiffness, -1, axis=0)
    same = before + 4 * stiffness + after + np.eye(points) / _LOOSE
    by_lag = np.stack([same, -2 * (stiffness + after), after], axis=1)
    bands = np.zeros((frames, 3, points, 3, points, 3))
    for axis in range(3):
        bands[:, :, :, axis, :, axis] = by_lag
    return bands, -_accelerations(stiffness @ _accelerations(xyz))


def _add_view_terms(
    bands: FloatArray,
    gradient: FloatArray,
    verdicts: Verdicts,
    images: FloatArray,
    slopes: FloatArray,
    starts: BoolArray,
    model: Model,
) -> None:
    """Add each inlier: as an innovation if the one before is an inlier too, else by itself."""
    roots = np.sqrt(verdicts.precision / model.noise[:, None])
    errors = (verdicts.detections - images) * roots[..., None]
    slopes, ar = slopes * roots[..., None, None], model.ar[:, None, None]
    follows = np.roll(verdicts.inliers, 1, axis=1) * ~starts[:, None]
    innovations = errors - ar[..., None] * np.roll(errors, 1, axis=1)
    surprise = np.maximum(np.square(length(innovations)) / (1 - ar**2) / (2 * _FREEDOM), 1)
    alone = verdicts.inliers * (1 - follows)
    linked = verdicts.inliers * follows / (1 - ar**2) / surprise
    onward = np.roll(linked, -1, axis=1)

    pull = alone[..., None] * errors + linked[..., None] * innovations
    pull -= (ar * onward)[..., None] * np.roll(innovations, -1, axis=1)
    gradient += np.einsum("vtkdi,vtkd->tki", slopes, pull)
    blocks = np.einsum("tlkikj->ltkij", bands)
    same = (alone + linked + ar**2 * onward)[..., None, None] * slopes
    blocks[0] += (same.swapaxes(-1, -2) @ slopes).sum(axis=0)
    later = (ar * onward)[..., None, None] * np.roll(slopes, -1, axis=1)
    blocks[1] -= (later.swapaxes(-1, -2) @ slopes).sum(axis=0)


def _add_bone_terms(
    bands: FloatArray, gradient: FloatArray, xyz: FloatArray, fixed: BoolArray, model: Model
) -> None:
    """Add the bones that have a ``fixed`` end. Others could point towards a camera or away."""
    one, other = model.bones
    spans = xyz[:, one] - xyz[:, other]
    lengths = length(spans) + 1e-9
    along, excess = spans / lengths[..., None], lengths - model.lengths
    weights = (_FREEDOM + 1) / (_FREEDOM * model.stretch + excess**2) / _PERSISTENCE
    weights *= fixed[:, one] | fixed[:, other]
    points = np.arange(xyz.shape[1])[:, None]
    incidence = (points == one) * 1.0 - (points == other)
    gradient -= incidence @ ((weights * excess)[..., None] * along)
    outer = weights[..., None, None] * along[..., None] * along[..., None, :]
    own = np.abs(incidence) @ outer.reshape(len(xyz), -1, 9)
    np.einsum("tkikj->tkij", bands[:, 0])[:] += own.reshape(len(xyz), -1, 3, 3)
    for ends in ((one, other), (other, one)):
        bands[:, 0, ends[0], :, ends[1], :] -= outer.swapaxes(0, 1)


def fault_odds(scores: FloatArray, doubted: BoolArray | np.bool_) -> FloatArray:
    """Return the odds that each detection is an outlier, before other views are asked."""
    right = (1 - _OUTLIERS) * np.square(scores) * (3 - 2 * scores) + 1e-9
    return np.asarray((1 - right) / right * np.where(doubted, _DOUBTED, 1))


def _log_student(squares: FloatArray, dimensions: int, freedom: float) -> FloatArray:
    """Return the log density at a squared Mahalanobis distance, up to the normal's constant."""
    return np.asarray(-(freedom + dimensions) / 2 * np.log1p(squares / freedom))


def _judged(
    evidence: Evidence, last: Verdicts, images: FloatArray, spread: FloatArray, model: Model
) -> Verdicts:
    """Judge each detection, and its mirror image's, by where all other evidence puts the point."""
    dimensions, mirror = images.shape[-1], evidence.mirror
    variances, axes = np.linalg.eigh(spread)
    leverage = variances * (last.inliers * last.precision / model.noise[:, None])[..., None]
    growth = 1 / (1 - leverage.clip(0, 0.98))
    own_pull = (growth - 1) * np.einsum("...dc,...d->...c", axes, last.detections - images)
    variances = variances.clip(0) * growth

    accounts = []
    for source, doubted in ((np.arange(len(mirror)), evidence.doubted), (mirror, np.False_)):
        detections, scores = evidence.detections[:, :, source], evidence.scores[:, :, source]
        relative = 1 / (1 + _GUESSED_NOISE * np.square(1 - scores))
        offsets = np.einsum("...dc,...d->...c", axes, detections - images) + own_pull
        total = variances + (model.noise[:, None] / relative)[..., None]
        squares = np.einsum("...c,...c", offsets, offsets / total)
        right = _log_student(squares, dimensions, _INLIER_FREEDOM) - np.log(total.prod(axis=-1)) / 2
        reach = _FAULT**2 + total.mean(axis=-1)
        wrong = _log_student(np.square(length(offsets)) / reach, dimensions, 1)
        wrong -= dimensions / 2 * np.log(reach)
        odds = fault_odds(scores, doubted)
        either = np.logaddexp(right, wrong + np.log(odds))
        seen = scores >= UNSEEN
        precision = relative * (_INLIER_FREEDOM + dimensions) / (_INLIER_FREEDOM + squares)
        accounts.append(
            (detections, np.exp(right - either) * seen, precision, (either - np.log1p(odds)) * seen)
        )

    gain = accounts[1][3] - accounts[0][3]
    odds = _SWAPS * np.exp((gain + gain[..., mirror]).clip(-30, 30))
    swapped = odds / (1 + odds) * (mirror != np.arange(len(mirror)))
    undone = swapped > 0.5
    inliers, precision = (np.where(undone, accounts[1][i], accounts[0][i]) for i in (1, 2))
    detections = np.where(undone[..., None], accounts[1][0], accounts[0][0])
    return Verdicts(detections, inliers, swapped, precision)


def _with_unanimous(
    verdicts: Verdicts, evidence: Evidence, images: FloatArray, slopes: FloatArray, model: Model
) -> Verdicts:
    """Believe what all sure views agree on, however sudden or rare: they do not err together.

    Two can agree by chance, so neither may have doubted it.
    """
    sure = (evidence.scores >= CONFIDENT) & (verdicts.swapped < 0.5)
    enough = (sure.sum(axis=0) > 2) | ((sure & ~evidence.doubted).sum(axis=0) > 1)
    at = enough & (sure & (verdicts.inliers < 0.5)).any(axis=0)
    roots = (sure / np.sqrt(np.minimum(model.noise, _CLOSE)[:, None]))[:, at, None]
    errors, slopes = (evidence.detections - images)[:, at] * roots, slopes[:, at] * roots[..., None]
    normal = (slopes.swapaxes(2, 3) @ slopes).sum(axis=0) + np.eye(3) / _LOOSE
    shift = np.linalg.solve(normal, np.einsum("vndi,vnd->ni", slopes, errors)[..., None])
    at[at] = np.square(errors - (slopes @ shift)[..., 0]).sum(axis=(0, 2)) < _UNANIMOUS * (
        sure[:, at].sum(axis=0) - 1.5
    )
    inliers, precision = (
        np.where(sure & at, 1, each) for each in (verdicts.inliers, verdicts.precision)
    )
    return replace(verdicts, inliers=inliers, precision=precision)


def _with_noise(
    model: Model,
    evidence: Evidence,
    verdicts: Verdicts,
    images: FloatArray,
    slopes: FloatArray,
    blocks: FloatArray,
) -> Model:
    """Take an EM step for each view's noise, with a factor for each point."""
    errors, roots = verdicts.detections - images, np.sqrt(verdicts.precision)
    squares = np.square(length(errors)) + np.einsum("...di,...di", slopes @ blocks[0], slopes)
    squares *= verdicts.precision / errors.shape[-1]
    totals, counts = (verdicts.inliers * squares).sum(axis=1), verdicts.inliers.sum(axis=1)
    by_view = (totals.sum(axis=1) + _FIRST_NOISE) / (counts.sum(axis=1) + 1)
    by_point = ((totals / by_view[:, None]).sum(axis=0) + _WIDE) / (counts.sum(axis=0) + _WIDE)
    noise = np.maximum(np.outer(by_view, by_point), _LEAST_NOISE)

    products = np.einsum("...d,...d", errors[:, 1:], errors[:, :-1])
    products += np.einsum("...di,...di", slopes[:, 1:] @ blocks[1, :-1], slopes[:, :-1])
    products *= roots[:, 1:] * roots[:, :-1] / errors.shape[-1]
    both = verdicts.inliers[:, 1:] * verdicts.inliers[:, :-1] * ~evidence.starts[1:, None]
    both /= noise[:, None]
    power = (both * (squares[:, 1:] + squares[:, :-1])).sum(axis=(1, 2)) / 2
    ar = (both * products).sum(axis=(1, 2)) / (power + 1)
    return replace(model, noise=noise, ar=ar.clip(0, _MOST_AR))


def _with_bones(
    model: Model, xyz: FloatArray, covariance: FloatArray, fixed: BoolArray, mirror: IntArray
) -> Model:
    """Tie each point to those at the steadiest distances, in the frames that fix both ends.

    A distance that two cameras never see together is taken from the other side of the body.
    """
    one, other = np.triu_indices(xyz.shape[1], 1)
    enough = fixed.T.astype(float) @ fixed >= _FEWEST_LENGTHS
    usable = enough[one, other] | enough[mirror[one], mirror[other]]
    if not usable.any():
        return model
    one, other = one[usable], other[usable]
    a, b = (np.where(enough[one, other], end, mirror[end]) for end in (one, other))
    distances = np.where(fixed[:, a] & fixed[:, b], length(xyz[:, a] - xyz[:, b]), np.nan)
    lengths = _medians(distances)
    stretch = np.square(1.48 * _medians(np.abs(distances - lengths)))
    table = np.full((xyz.shape[1],) * 2, np.inf)
    table[one, other] = table[other, one] = stretch
    bound = np.sort(table, axis=1)[:, :_PARTNERS][:, -1]
    chosen = stretch <= np.maximum(bound[one], bound[other])
    one, other, a, b = (each[chosen] for each in (one, other, a, b))

    # What the posterior leaves open is added, lest a bone prove itself rigid.
    along = xyz[:, a] - xyz[:, b]
    along /= length(along)[..., None] + 1e-9
    apart = covariance[:, a, :, a] + covariance[:, b, :, b] - 2 * covariance[:, a, :, b]
    doubt = _medians(np.einsum("tbi,btij,tbj->tb", along, apart, along) + 0 * distances[:, chosen])
    stretch = stretch[chosen] + doubt / _PERSISTENCE + _LEAST_STRETCH
    return replace(model, bones=np.array([one, other]), lengths=lengths[chosen], stretch=stretch)


def _medians(values: FloatArray) -> FloatArray:
    """Return each column's median without its NaN, many times faster than ``nanmedian``."""
    middle = np.isfinite(values).sum(axis=0) // 2
    return np.asarray(np.sort(values, axis=0)[middle, np.arange(values.shape[1])])


def _process_moments(
    xyz: FloatArray, bands: FloatArray, stiffness: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the outer product of the prior's pull in each frame, and what the model expects."""
    same, next_, second = np.einsum("tlkiji->ltkj", bands)
    mixed = np.roll(second - 2 * next_, 1, axis=0) - 2 * next_
    spread = _accelerations(same) + 6 * same + mixed + mixed.swapaxes(1, 2)
    pull = stiffness @ _accelerations(xyz)
    return pull @ pull.swapaxes(1, 2), 3 * stiffness - stiffness @ spread @ stiffness


def _revised_process(
    activity: FloatArray,
    own: FloatArray,
    loadings: FloatArray,
    pull: FloatArray,
    freedom: FloatArray,
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Take MacKay's step for how active the body is, each point's own motion, and the factors."""

    def revised(variance: FloatArray, found: FloatArray, expected: FloatArray) -> FloatArray:
        power, count = variance**2 * found, (variance * expected).clip(0)
        wide = [gaussian_filter1d(each, _WIDE, axis=0) for each in (power, count)]
        usual = (wide[0] + 1e-2 * variance) / (wide[1] + 1e-2)
        near = [gaussian_filter1d(each, _NEAR, axis=0) for each in (power, count)]
        return np.asarray((near[0] + _STEADY * usual) / (near[1] + _STEADY))

    shared = [loadings.T @ each @ loadings for each in (pull, freedom)]
    own = revised(own, *(np.einsum("tkk->tk", each) for each in (pull, freedom)))
    traces = [np.einsum("tff->t", each) for each in shared]
    scale = (activity @ traces[0] + 1) / (activity @ traces[1] + 1)
    found, expected = (
        np.tensordot(activity, each, 1) + len(loadings) * np.eye(loadings.shape[1])
        for each in (shared[0] / scale, shared[1])
    )
    loadings = loadings @ _power(expected, -0.5) @ _power(found, 0.5)
    return revised(activity, *traces), np.maximum(own, _LEAST_ACCELERATION), loadings


def _power(matrix: FloatArray, exponent: float) -> FloatArray:
    values, vectors = np.linalg.eigh(matrix)
    return np.asarray(vectors * values**exponent @ vectors.T)
