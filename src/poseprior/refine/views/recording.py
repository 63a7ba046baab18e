"""From each view refined alone to all of them refined together, and their 3D track."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from poseprior.arrays import BoolArray, FloatArray, IntArray
from poseprior.cameras import Camera, Track3d
from poseprior.errors import PosepriorError
from poseprior.kernels.blas import one_blas_thread
from poseprior.poses import Poses, Reason, Refinement
from poseprior.refine.rows import points_of
from poseprior.refine.settings import Settings
from poseprior.refine.views import geometry, relation, tracking, verdicts
from poseprior.refine.views.inference import Evidence, Posterior
from poseprior.schemes import resolve
from poseprior.scores import CONFIDENT, FAINT, UNSEEN, sure_score

_AT_ONCE = 2000  # frames that are triangulated together
_OVERRULED = (Reason.OUTLIER, Reason.SWAP)


@dataclass(frozen=True, eq=False)
class Layout:
    """Where each view's rows and columns are among the recording's frames and points."""

    frames: Sequence[IntArray]
    points: Sequence[IntArray]
    shape: tuple[int, int]

    def stacked(self, values: Sequence[FloatArray | BoolArray], blank: float) -> FloatArray:
        """Return (views, frames, points, ...) from each view's (rows, columns, ...)."""
        whole = np.full((len(values), *self.shape, *values[0].shape[2:]), blank)
        for view, own, rows, columns in zip(whole, values, self.frames, self.points, strict=True):
            view[np.ix_(rows[rows >= 0], columns)] = own[rows >= 0]
        return whole


def check_view(label: str, poses: Poses) -> None:
    """Refuse an input that is not one animal's track."""
    if poses.frames is None or poses.labels:
        raise PosepriorError(f"{label}: expected predictions for a video's frames, found stills")
    frames = poses.frames[poses.present.any(axis=1)]
    if len(np.unique(frames)) < len(frames):
        raise PosepriorError(
            f"{label}: expected one animal in each view, found several in a frame: "
            "give each animal files of its own"
        )
    if not len(frames):
        raise PosepriorError(f"{label}: expected an animal, found none: leave this view out")
    if poses.names and len(set(poses.names)) < len(poses.names):
        raise PosepriorError(f"{label}: expected each keypoint to have a name of its own")


@one_blas_thread
def refine_views(
    labels: Sequence[str],
    alone: Sequence[Refinement],
    cameras: Sequence[Camera] | None,
    settings: Settings,
) -> tuple[list[Refinement], Track3d]:
    """Join views that have each been refined ``alone``, with every kind of repair.

    With no ``cameras``, the track's coordinates are only right up to a change of perspective.
    """
    inputs = [each.original for each in alone]
    own_names = [each.names or tuple(map(str, range(each.xy.shape[1]))) for each in inputs]
    names = tuple(dict.fromkeys(name for each in own_names for name in each))
    columns = [np.array([names.index(name) for name in each]) for each in own_names]
    detections, scores = zip(*map(_on_one_scale, inputs), strict=True)
    trusted = [_trusted(each, own) for each, own in zip(alone, scores, strict=True)]
    shown = [(own >= UNSEEN).any(axis=1) for own in scores]
    sizes = np.array([relation.usual_size(xy) if np.isfinite(xy).any() else 1 for xy in trusted])

    def laid_out(lags: IntArray) -> tuple[IntArray, Layout]:
        own = [np.asarray(poses.frames) + lag for poses, lag in zip(inputs, lags, strict=True)]
        times = np.unique(np.concatenate(own)[np.concatenate(shown)])
        rows = [np.where(s, np.searchsorted(times, t), -1) for t, s in zip(own, shown, strict=True)]
        return times, Layout(rows, columns, (len(times), len(names)))

    unshifted = laid_out(np.zeros(len(inputs), int))[1].stacked(trusted, np.nan)
    related = relation.relate(labels, cameras, unshifted, sizes)
    whole_lags = np.rint(related.lags).astype(int)
    times, layout = laid_out(whole_lags)
    lags, given = related.lags - whole_lags, layout.stacked(scores, 0.0)
    first, xyz = _first_answers(related.cameras, layout.stacked(trusted, np.nan), sizes)
    mirror = _mirror(names if inputs[0].names else None, len(names), inputs[0], settings)
    units = sizes[:, None, None, None]
    evidence = Evidence(
        projections=[_projection(*each) for each in zip(related.cameras, sizes, strict=True)],
        lags=lags,
        detections=np.nan_to_num(layout.stacked(detections, 0.0)) / units,
        scores=given,
        doubted=layout.stacked([np.isin(each.reasons, _OVERRULED) for each in alone], False) > 0,
        first=first / units,
        guess=tracking.first_guess(xyz, times, mirror),
        starts=np.diff(times, prepend=times[0] - 2) != 1,
        mirror=mirror,
    )
    posterior, trial = tracking.follow(evidence, settings.seed)
    results = []
    for view, (camera, size) in enumerate(zip(related.cameras, sizes, strict=True)):
        found = verdicts.in_view(view, evidence, posterior, trial, camera, size)
        result = verdicts.entered(alone[view], found, layout.frames[view], columns[view], settings)
        results.append(_with_account(result, view, related, found.check, cameras is not None))
    last = max(int(np.asarray(poses.frames).max()) for poses in inputs)
    start = min(int(np.asarray(poses.frames).min()) for poses in inputs)
    track = _track(names, evidence, posterior, related, sizes)
    return results, _every_frame(track, times, np.arange(start, last + 1))


def _on_one_scale(poses: Poses) -> tuple[FloatArray, FloatArray]:
    """Return the detections, and their scores as shares of a sure one; 0 where there is none."""
    xy, scores = points_of(poses, np.arange(len(poses)), np.arange(poses.xy.shape[1]))
    present, sure = np.isfinite(xy[..., 0]), sure_score(xy, scores)
    return xy, present * (np.fmin(scores / sure, 1).clip(0) if scores is not None and sure else 1.0)


def _trusted(alone: Refinement, scores: FloatArray) -> FloatArray:
    """Return the points that a view vouches for, and detected itself; NaN for the others."""
    good = (scores >= CONFIDENT) & (alone.reasons != Reason.OUTLIER)
    return np.where(good[..., None], alone.xy, np.nan)


def _projection(camera: Camera, size: float) -> Callable[[FloatArray], FloatArray]:
    return lambda xyz: camera.project(xyz) / size


def _mirror(
    names: tuple[str, ...] | None, count: int, poses: Poses, settings: Settings
) -> IntArray:
    mirror = np.arange(count)
    for body in resolve(names, count, settings.scheme, poses.scheme).bodies:
        mirror[body.columns] = body.columns[body.mirror]
    return mirror


def _first_answers(
    cameras: Sequence[Camera], xy: FloatArray, sizes: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the sightings that agree or stand alone, and where those that agree put each point."""
    pieces = [xy[:, start : start + _AT_ONCE] for start in range(0, xy.shape[1], _AT_ONCE)]
    found = [geometry.consensus(cameras, piece, sizes) for piece in pieces]
    xyz = np.concatenate([each for each, _ in found])
    agreeing = np.concatenate([each for _, each in found], axis=1)
    agreeing |= np.isfinite(xy[..., 0]).sum(axis=0) == 1
    return np.where(agreeing[..., None], xy, np.nan), xyz


def _with_account(
    result: Refinement, view: int, related: relation.Relation, check: str, calibrated: bool
) -> Refinement:
    """Add what was learnt of one view to its notes and its settings."""
    lag, turn = float(related.lags[view]), float(related.turns[view])
    learnt: dict[str, object] = {"joined_views": len(related.lags), "lag": lag}
    note = f"It runs {abs(lag):.1f} frames {'ahead of' if lag > 0 else 'behind'} the median view"
    if calibrated:
        learnt |= {"camera": related.cameras[view].name, "aim": turn}
        note += f", and its camera's aim was corrected by {turn:.1f} px"
    notes = (*result.notes, f"{note}. {check}")
    return replace(result, notes=notes, settings={**result.settings, **learnt})


def _track(
    names: tuple[str, ...],
    evidence: Evidence,
    posterior: Posterior,
    related: relation.Relation,
    sizes: FloatArray,
) -> Track3d:
    detections, given = verdicts.unswapped(evidence, posterior)
    used = (posterior.inliers > 0.5) & (given >= FAINT)
    misses = geometry.length(detections - posterior.images)
    counts = used.sum(axis=0)
    errors = (used * misses * sizes[:, None, None]).sum(axis=0) / np.where(counts, counts, np.nan)
    xyz = np.where(counts.sum(axis=0)[:, None] > 0, posterior.xyz, np.nan)
    scores = verdicts.chances_3d(evidence, posterior) + 0 * xyz[..., 0]
    frames = np.arange(len(xyz))
    return Track3d(names, frames, xyz * related.unit + related.origin, scores, errors, counts)


def _every_frame(track: Track3d, times: IntArray, frames: IntArray) -> Track3d:
    """Return the track with a row for each of ``frames``, empty where no view shows the animal."""
    rows = np.searchsorted(times, frames).clip(max=len(times) - 1)
    track, absent = replace(track.take(rows), frames=frames), times[rows] != frames
    track.xyz[absent] = track.scores[absent] = track.errors[absent] = np.nan
    track.cameras[absent] = 0
    return track
