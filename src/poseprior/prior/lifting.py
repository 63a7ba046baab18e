"""3D poses from 2D labels, by deforming the rig to each (the paper's section 3.1)."""

from dataclasses import dataclass

import numpy as np

from poseprior import progress
from poseprior.arrays import BoolArray, FloatArray, IntArray
from poseprior.kernels.runtime import in_parallel
from poseprior.poses import body_size
from poseprior.prior.template import (
    ANGLES,
    SHIFT,
    VIEW,
    ZOOM,
    Collection,
    Deformation,
    Guess,
    Step,
    Template,
    figure_of,
)
from poseprior.rig import camera_at, to_camera
from poseprior.rowwise import joined
from poseprior.schemes.body import Body
from poseprior.schemes.landmarks import LANDMARKS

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
