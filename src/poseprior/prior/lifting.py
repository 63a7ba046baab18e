"""3D poses from 2D labels, by deforming the rig to each (the paper's section 3.1)."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from poseprior import progress
from poseprior.arrays import BoolArray, FloatArray, IntArray
from poseprior.kernels.runtime import in_parallel
from poseprior.poses import body_size
from poseprior.rig import camera_at, project, to_camera
from poseprior.rig.bones import GROUND, HINGES, Derivatives, Figure, posed
from poseprior.rig.cameras import VIEW_ANGLES
from poseprior.rig.species import DIMENSIONS, sample_builds
from poseprior.rig.stills import sample_figures
from poseprior.rowwise import RowWise, joined
from poseprior.schemes.body import Body
from poseprior.schemes.landmarks import LANDMARKS

# A fit's parameters, in order: hinge angles, the logarithms of the dimensions, then the camera.
ANGLES = slice(0, len(HINGES))
SHAPE = slice(ANGLES.stop, ANGLES.stop + len(DIMENSIONS))
FIGURE = slice(0, SHAPE.stop)
VIEW = slice(SHAPE.stop, SHAPE.stop + 3)  # bearing, elevation and tilt
TILT = VIEW.stop - 1
ZOOM = VIEW.stop  # the logarithm of the scale
SHIFT = slice(ZOOM + 1, ZOOM + 3)
CAMERA = slice(VIEW.start, SHIFT.stop)

_SAMPLES = 12_000
_FAMILIES = 40
_EXAMPLES = 20  # of each family from each viewpoint
_ANGLE_SLACK = np.radians(4)  # real animals do more than the rig's own postures
_SHAPE_SLACK = 0.05
_WIDEST_SPREAD = np.sqrt(2 * np.pi)  # as dense at its peak as a uniform angle
_EXAMPLE_MISFIT = 0.05  # how far the nearest example's points are from a pose's, in body sizes


_LIMITS = np.radians([hinge.limits for hinge in HINGES.values()]).T
_LONGEST_STEP = 0.6  # radians, or a logarithm: the linear model holds no further
_STRAY = 3.0  # standard deviations, beyond which a label's pull stops growing


LEAST_POINTS = 5
"""A pose with fewer labelled points that the rig knows is not lifted."""

_LABEL_JITTER = 0.008  # in body sizes
_PLACEMENT_SHARE = 0.5  # the rest of a point's placement is the same in every label of a file
_GOOD_ERROR = 0.04  # the mean, in body sizes
_GOOD_MISS = 0.06  # any one point's, beyond three times its placement
_GOOD_STRAIN = 4.0  # for each coordinate; 1 is expected
_GOOD_SPAN = 0.5  # of the whole animal, by its labels: a portrait says nothing of the legs


# How many guesses each pose keeps, and how loosely it is fitted at each step that they take.
_ROUNDS = ((10, (3.0, 1.5)), (3, (1.0, 1.0, 1.0)), (1, (1.0, 1.0)))
_TRIAL_POSES = 96  # fitted first, to learn what the collection shares
_INDEPENDENT_POSES = 20  # labels share their makers' habits, so more count for no more than this
_TYPICAL_VIEWS = 10  # the weight of the usual viewpoints, in poses
_SHAPE_SPREAD = 0.25  # of a new species' dimensions about the rig's, as a logarithm
_STANCE_SPREAD = np.radians(8)  # and of its joints' mean angles
_PIECE = 32


@dataclass(frozen=True)
class Guess(RowWise):
    """Parameters to fit from, with the Gaussian prior that holds around them.

    Attributes:
        parameters: (guesses, parameters).
        mean: (guesses, parameters) of the prior.
        family: (guesses,) which of the template's covariances the figure has.
        viewpoint: (guesses,) which of the template's viewpoints the camera has.
        camera_variance: (guesses, 6) for the camera's parameters.
        log_share: (guesses,) how likely this family and viewpoint are.
    """

    parameters: FloatArray
    mean: FloatArray
    family: IntArray
    viewpoint: IntArray
    camera_variance: FloatArray
    log_share: FloatArray


@dataclass(frozen=True)
class Collection:
    """What the photographs of one collection share.

    Attributes:
        bias: (parameters of a figure,) how its build and stance differ from the species'.
        view_shares: (viewpoints,) how often each is used.
    """

    bias: FloatArray
    view_shares: FloatArray


class Template:
    """A species' poses, in families that are each about Gaussian in the rig's parameters.

    Attributes:
        covariances: (families, parameters of a figure, the same).
        typical: What to expect of a collection before seeing it.
    """

    def __init__(self, anatomy: FloatArray, species: str, seed: int) -> None:
        """``anatomy`` is (points, landmarks) for the points that will be fitted."""
        rng = np.random.default_rng(seed)
        build = sample_builds(_SAMPLES, species, rng)
        figure = sample_figures(build, rng)
        columns = [figure.angles[name] for name in HINGES]
        samples = np.stack(columns + [np.log(build[name]) for name in DIMENSIONS], axis=1)
        landmarks = figure.landmarks()
        families = _families(landmarks, rng)
        slack = np.full(FIGURE.stop, _SHAPE_SLACK)
        slack[ANGLES] = _ANGLE_SLACK
        self.covariances = np.array(
            [np.cov(samples[rows].T) + np.diag(slack**2) for rows in families], np.float32
        )

        views = _viewpoints()
        family, view = np.indices((len(families), len(views))).reshape(2, -1)
        examples = np.array([rng.choice(families[index], _EXAMPLES) for index in family])
        centre, spread = views[view, None, :3], views[view, None, 3:6]
        self._any_way = spread[:, 0] >= _WIDEST_SPREAD
        angles = rng.normal(centre, spread * [1, 1, 0], (*examples.shape, 3))
        self._examples = np.concatenate([samples[examples], angles], axis=-1)
        means = np.array([samples[rows].mean(axis=0) for rows in families])
        self._means = np.hstack([means[family], centre[:, 0]])
        self._family, self._viewpoint, self._view_variance = family, view, spread[:, 0] ** 2
        self._family_shares = np.array([len(rows) / _SAMPLES for rows in families])
        self.typical = Collection(np.zeros(FIGURE.stop), views[:, 6])

        xyz = anatomy @ landmarks - figure.frames[GROUND].origin.T[:, None]
        images = project(xyz[examples.ravel()], camera_at(*angles.reshape(-1, 3).T))
        self._images = (images[..., 0] + 1j * images[..., 1]).T.astype(np.complex64)

    def guess(self, xy: FloatArray, seen: FloatArray, count: int, collection: Collection) -> Guess:
        """Return ``count`` starts for each pose, pose by pose: the examples that look most like it.

        ``xy`` is (poses, points, 2), about its middle and in body sizes; ``seen`` is 1 or 0.
        """
        seen = seen.astype(np.float32)
        points = (seen * (xy[..., 0] + 1j * xy[..., 1])).astype(np.complex64)
        number = seen.sum(axis=1, keepdims=True)
        # Each example is shifted, scaled and turned onto each pose by least squares.
        middle = seen / number @ self._images
        spread = seen @ np.abs(self._images) ** 2 - number * np.abs(middle) ** 2 + 1e-6
        overlap = points @ self._images.conj()
        misfit = (np.abs(points) ** 2).sum(axis=1, keepdims=True) - np.abs(overlap) ** 2 / spread
        tilt = -np.angle(overlap)
        tilt_cost = np.where(self._any_way[:, 2], 0, 1 / self._view_variance[:, 2])
        cost = misfit / _EXAMPLE_MISFIT**2 + tilt**2 * tilt_cost.repeat(_EXAMPLES).astype("f4")
        cost = cost.reshape(len(xy), -1, _EXAMPLES)
        log_share = np.log(np.outer(self._family_shares, collection.view_shares)).ravel()
        ranking = cost.min(axis=2) - 2 * log_share + np.log(self._view_variance[:, 2])
        group = np.argsort(ranking, axis=1)[:, :count].ravel()
        pose = np.arange(len(xy)).repeat(count)
        example = cost[pose, group].argmin(axis=1)

        chosen = pose, group * _EXAMPLES + example
        factor = overlap[chosen] / spread[chosen]
        shift = -factor * middle[chosen]
        placing = np.stack([np.log(np.abs(factor) + 1e-6), shift.real, shift.imag], axis=1)
        parameters = np.hstack([self._examples[group, example], placing])
        parameters[:, TILT] = tilt[chosen]
        mean = np.hstack([self._means[group], placing])
        mean[:, VIEW] = np.where(self._any_way[group], parameters[:, VIEW], mean[:, VIEW])
        variance = np.hstack([self._view_variance[group], np.full((len(group), 3), 0.25)])
        parameters[:, FIGURE] += collection.bias
        mean[:, FIGURE] += collection.bias
        family, viewpoint = self._family[group], self._viewpoint[group]
        return Guess(parameters, mean, family, viewpoint, variance, log_share[group])


def figure_of(parameters: FloatArray) -> Figure:
    """Pose the rig, with the middle of its back at the origin."""
    build = dict(zip(DIMENSIONS, np.exp(parameters[:, SHAPE].T), strict=True))
    angles = dict(zip(HINGES, parameters[:, ANGLES].T, strict=True))
    return posed(build, angles, np.zeros((3, len(parameters))))


def _families(landmarks: FloatArray, rng: np.random.Generator) -> list[IntArray]:
    """Group like poses by k-means, leaving out groups too small to have a covariance."""
    flat = landmarks.reshape(len(landmarks), -1).astype(np.float32)
    centres = flat[rng.choice(len(flat), _FAMILIES, replace=False)]
    for _ in range(8):
        nearest = ((centres**2).sum(axis=1) - 2 * flat @ centres.T).argmin(axis=1)
        members = (nearest == np.arange(_FAMILIES)[:, None]).astype(np.float32)
        centres = members @ flat / members.sum(axis=1, keepdims=True).clip(1)
    return [np.flatnonzero(row) for row in members if row.sum() >= 20]


def _viewpoints() -> FloatArray:
    """Return (viewpoints, 7): three mean angles, their spreads and a share; each side apart."""
    rows = []
    for view in VIEW_ANGLES.values():
        spreads = np.radians([view.bearing_spread, view.elevation_spread, view.tilt_spread])
        sides = (-1, 1) if view.bearing else (0,)
        for side in sides:
            centre = np.radians([side * view.bearing, view.elevation, 0])
            rows.append([*centre, *spreads.clip(max=_WIDEST_SPREAD), view.share / len(sides)])
    return np.array(rows)


@dataclass(frozen=True)
class Step(RowWise):
    """One Gauss-Newton step, and what it showed about the fit.

    Attributes:
        guess: With the new parameters.
        strain: (guesses,) the squared Mahalanobis distance of the labels from the prior.
        log_evidence: (guesses,) of the labels with this family and viewpoint, by Laplace's method.
    """

    guess: Guess
    strain: FloatArray
    log_evidence: FloatArray


class _Linear(NamedTuple):
    """The problem near a guess, with each coordinate in units of its noise.

    There are fewer coordinates than parameters, so it is solved among the coordinates.
    """

    jacobian: FloatArray  # (guesses, coordinates, parameters)
    gain: FloatArray  # that, times the prior's covariance
    surprise: FloatArray  # (guesses, coordinates, 1): the labels less the prior mean's image
    covariance: FloatArray  # (guesses, coordinates, coordinates) of the surprise
    log_noise: FloatArray  # (guesses,) summed over coordinates


class Deformation:
    """Finds the most probable joint angles, proportions and weak-perspective camera.

    It minimises the sum over labelled points of |label - image of the rig|^2 / noise^2, plus the
    squared Mahalanobis distance of the parameters from the guess's prior, within the joint limits.
    """

    def __init__(self, template: Template, anatomy: FloatArray, noise: FloatArray) -> None:
        """``noise`` is (points,): each label's standard deviation, in body sizes."""
        self._covariances, self._anatomy, self._noise = template.covariances, anatomy, noise
        self._derivatives = Derivatives(anatomy)

    def step(self, guess: Guess, xy: FloatArray, seen: FloatArray, loosen: float = 1.0) -> Step:
        """Move each guess towards its ``xy``, (guesses, points, 2), where ``seen`` is 1.

        ``loosen`` multiplies the noise, which keeps early steps short.
        """
        linear = self._linear(guess, xy, seen, loosen)
        solved = np.linalg.solve(linear.covariance, linear.surprise)
        move = guess.mean + (solved.transpose(0, 2, 1) @ linear.gain)[:, 0] - guess.parameters
        move /= np.maximum(np.abs(move).max(axis=1, keepdims=True) / _LONGEST_STEP, 1)
        parameters = guess.parameters + move
        parameters[:, ANGLES] = parameters[:, ANGLES].clip(*_LIMITS)

        strain = (linear.surprise * solved).sum(axis=(1, 2))
        volume = np.linalg.slogdet(linear.covariance)[1] / 2 + linear.log_noise
        evidence = guess.log_share - strain / 2 - volume
        return Step(replace(guess, parameters=parameters), strain, evidence)

    def shared_pull(
        self, guess: Guess, xy: FloatArray, seen: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return the log evidence's gradient, and minus its Hessian, in the prior's mean figure."""
        linear = self._linear(guess, xy, seen, 1.0)
        by_figure = linear.jacobian[..., FIGURE]
        solved = np.linalg.solve(linear.covariance, by_figure)
        pull = (solved * linear.surprise).sum(axis=(0, 1))
        return pull, np.tensordot(solved, by_figure, ((0, 1), (0, 1)))

    def _linear(self, guess: Guess, xy: FloatArray, seen: FloatArray, loosen: float) -> _Linear:
        image, jacobian = self.image(guess.parameters)
        residual = xy.transpose(0, 2, 1) - image
        stray = np.linalg.norm(residual, axis=1) / (loosen * self._noise * _STRAY)
        noise = loosen * self._noise * np.sqrt(np.maximum(stray, 1))
        weight = (seen / noise)[:, None].astype(np.float32)
        jacobian = (jacobian * weight[..., None]).reshape(len(xy), -1, jacobian.shape[-1])
        departure = (guess.parameters - guess.mean)[..., None].astype(np.float32)
        surprise = (residual * weight).reshape(len(xy), -1, 1) + jacobian @ departure
        gain = np.empty_like(jacobian)
        gain[..., FIGURE] = jacobian[..., FIGURE] @ self._covariances[guess.family]
        gain[..., CAMERA] = jacobian[..., CAMERA] * guess.camera_variance[:, None]
        covariance = gain @ jacobian.transpose(0, 2, 1) + np.eye(surprise.shape[1])
        return _Linear(jacobian, gain, surprise, covariance, 2 * (seen * np.log(noise)).sum(axis=1))

    def image(self, parameters: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the image, (guesses, 2, points), and its derivatives along one more axis."""
        figure = figure_of(parameters)
        landmarks = figure.landmarks()
        cameras = camera_at(*parameters[:, VIEW].T)
        zoom = np.exp(parameters[:, ZOOM])[:, None, None]
        by_angle, by_length = self._derivatives.at(figure, landmarks, zoom * cameras[:, :2])
        xyz = zoom * to_camera(self._anatomy @ landmarks, cameras)
        image = xyz[..., :2].transpose(0, 2, 1)

        # Moving the camera turns the scene about the vertical, the horizon or the line of sight.
        tilt = parameters[:, TILT]
        zero = np.zeros_like(tilt)
        spins = [
            -cameras[:, :, 2],
            np.stack([np.cos(tilt), -np.sin(tilt), zero], axis=1),
            np.stack([zero, zero, zero - 1], axis=1),
        ]
        jacobian = np.zeros((*image.shape, parameters.shape[1]), np.float32)
        jacobian[..., ANGLES] = by_angle
        jacobian[..., SHAPE] = by_length * np.exp(parameters[:, None, None, SHAPE], dtype="f4")
        for column, spin in enumerate(spins, VIEW.start):
            jacobian[..., column] = np.cross(spin[:, None], xyz)[..., :2].transpose(0, 2, 1)
        jacobian[..., ZOOM] = image
        jacobian[..., SHIFT] = np.eye(2)[:, None]
        return image + parameters[:, SHIFT, None], jacobian


@dataclass(frozen=True, eq=False)
class Lifted:
    """The rig's fit to each 2D pose. Everything is NaN for a pose that could not be lifted.

    Attributes:
        landmarks: (poses, landmarks, 3) the fitted rig, facing +x with z up and the middle of its
            back at the origin, in trunks.
        points: (poses, points, 3) the body's points in that frame. Labelled ones are moved across
            the line of sight to meet their labels. NaN for points that the rig does not know.
        xyz: (poses, points, 3) those points as the camera sees them: right, down and depth from
            the middle of the back, in pixels.
        errors: (poses,) the mean distance of the rig's image from the labels, in body sizes.
        good: (poses,) whether the labels cover the animal and a plausible body meets them all.
    """

    landmarks: FloatArray
    points: FloatArray
    xyz: FloatArray
    errors: FloatArray
    good: BoolArray


def lift(xy: FloatArray, body: Body, species: str = "generic", seed: int = 0) -> Lifted:
    """Fit the rig to each of (poses, the body's points, 2), in pixels with NaN for missing.

    The poses are taken to be of one kind of animal: its mean build, stance and viewpoints are
    estimated first, so that a long neck in every photograph is not explained away pose by pose.
    """
    known = body.known
    seen = np.asarray(np.isfinite(xy[:, known]).all(axis=-1))
    labels = np.where(seen[..., None], xy[:, known], np.nan).astype(float)
    rows = np.flatnonzero(seen.sum(axis=1) >= LEAST_POINTS)
    if len(rows):
        rows = rows[body_size(labels[rows]) > 0]
    lifted = Lifted(
        landmarks=np.full((len(xy), len(LANDMARKS), 3), np.nan),
        points=np.full((*xy.shape[:2], 3), np.nan),
        xyz=np.full((*xy.shape[:2], 3), np.nan),
        errors=np.full(len(xy), np.nan),
        good=np.zeros(len(xy), bool),
    )
    if not len(rows):
        return lifted

    labels, seen, anatomy = labels[rows], seen[rows], body.anatomy[known]
    middle, size = np.nanmean(labels, axis=1, keepdims=True), body_size(labels)[:, None, None]
    labels = np.nan_to_num((labels - middle) / size)
    noise = np.hypot(_LABEL_JITTER, _PLACEMENT_SHARE * body.placement[known])
    fit = _fit_collection(labels, seen.astype(float), anatomy, noise, species, seed)
    parameters = fit.guess.parameters

    landmarks = figure_of(parameters).landmarks()
    cameras = camera_at(*parameters[:, VIEW].T)
    zoom, shift = np.exp(parameters[:, ZOOM])[:, None, None], parameters[:, None, SHIFT]
    xyz = zoom * to_camera(anatomy @ landmarks, cameras)
    misses = (labels - shift - xyz[..., :2]) * seen[..., None]
    xyz[..., :2] += misses
    lifted.landmarks[rows] = landmarks
    lifted.points[np.ix_(rows, known)] = xyz @ cameras / zoom
    xyz[..., :2] += shift + middle / size
    lifted.xyz[np.ix_(rows, known)] = xyz * size
    distances = np.linalg.norm(misses, axis=-1)
    lifted.errors[rows] = distances.sum(axis=1) / seen.sum(axis=1)
    lifted.good[rows] = (
        (lifted.errors[rows] <= _GOOD_ERROR)
        & (distances <= _GOOD_MISS + 3 * body.placement[known]).all(axis=1)
        # The camera's shift and zoom take up three of a pose's coordinates.
        & (fit.strain <= _GOOD_STRAIN * (2 * seen.sum(axis=1) - 3))
        & (body_size(xyz[..., :2]) <= 1 / _GOOD_SPAN)
    )
    return lifted


def _fit_collection(
    xy: FloatArray,
    seen: FloatArray,
    anatomy: FloatArray,
    noise: FloatArray,
    species: str,
    seed: int,
) -> Step:
    """Learn what the collection shares from a sample of it, and then fit every pose.

    The arguments are as ``Template`` and ``Deformation`` take them.
    """
    template = Template(anatomy, species, seed)
    deformation = Deformation(template, anatomy, noise)
    sample = np.random.default_rng(seed).permutation(len(xy))[:_TRIAL_POSES]

    def fit_rows(rows: IntArray, collection: Collection) -> Step:
        def fit_piece(piece: slice) -> Step:
            poses = xy[rows[piece]], seen[rows[piece]]
            step = _descend(deformation, template.guess(*poses, _ROUNDS[0][0], collection), *poses)
            advance(len(step.strain))
            return step

        return joined(in_parallel(fit_piece, len(rows), _PIECE))

    with progress.task("Lifting to 3D", len(sample) + len(xy)) as advance:
        trial = fit_rows(sample, template.typical)
        trusted = np.flatnonzero(trial.strain <= 2 * np.median(trial.strain))
        guess, rows = trial.guess.take(trusted), sample[trusted]
        bias = _bias(*deformation.shared_pull(guess, xy[rows], seen[rows]), len(rows))
        return fit_rows(np.arange(len(xy)), Collection(bias, _view_shares(guess, template.typical)))


def _descend(deformation: Deformation, guess: Guess, xy: FloatArray, seen: FloatArray) -> Step:
    """Improve all the guesses, keeping fewer of each pose's in each round."""
    evidence: FloatArray = np.zeros(len(guess.family))
    for count, looseness in _ROUNDS:
        ranked = np.argsort(-evidence.reshape(len(xy), -1), axis=1, kind="stable")
        guess = guess.take((ranked[:, :count] + ranked.shape[1] * np.c_[: len(xy)]).ravel())
        targets = xy.repeat(count, axis=0), seen.repeat(count, axis=0)
        for loosen in looseness:
            step = deformation.step(guess, *targets, loosen)
            guess, evidence = step.guess, step.log_evidence
    return step


def _bias(pull: FloatArray, precision: FloatArray, poses: int) -> FloatArray:
    """Return the most probable change to the mean figure, given ``Deformation.shared_pull``."""
    spread = np.full(len(pull), _SHAPE_SPREAD)
    spread[ANGLES] = _STANCE_SPREAD
    weight = min(1.0, _INDEPENDENT_POSES / poses)
    return np.linalg.solve(weight * precision + np.diag(spread**-2), weight * pull)


def _view_shares(guess: Guess, typical: Collection) -> FloatArray:
    uses = np.bincount(guess.viewpoint, minlength=len(typical.view_shares))
    shares = uses + _TYPICAL_VIEWS * typical.view_shares
    return np.asarray(shares / shares.sum())
