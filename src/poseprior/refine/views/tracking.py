"""Any length of recording and any number of points, in pieces that ``inference`` can solve."""

from dataclasses import dataclass, fields, replace

import numpy as np

from poseprior import progress
from poseprior.arrays import BoolArray, FloatArray, IntArray
from poseprior.kernels.runtime import in_parallel
from poseprior.refine.views.inference import Evidence, Model, Posterior, infer

_MOST_POINTS = 32  # solved for together; the work grows with the cube of their number
_SAMPLE, _STRETCH = 1000, 125  # frames that the model is learnt from, and how many at a time
_WINDOW, _CONTEXT = 600, 40
_HIDDEN, _LONGEST = 0.2, 12  # the share of a track in which one view is hidden; frames at a time
_BY_VIEW = ("images", "variance", "inliers", "swapped")


@dataclass(frozen=True, eq=False)
class Trial:
    """A self-check: some frames, the detections hidden in them, and the track without those."""

    frames: IntArray
    hidden: BoolArray
    without: Posterior


def follow(evidence: Evidence, seed: int) -> tuple[Posterior, Trial]:
    """Learn the model from a sample, and return the whole track and the self-check."""
    views, frames, points = evidence.scores.shape
    sample = _sample(evidence)
    rng = np.random.default_rng(seed)
    spells = (np.arange(len(sample))[:, None] + rng.integers(_LONGEST, size=points)) // _LONGEST
    turns = rng.integers(round(max(views, 2) / _HIDDEN), size=(spells.max() + 1, points))
    hidden = np.take_along_axis(turns, spells, axis=0) == np.arange(views)[:, None, None]

    groups, whole, tested = _groups(evidence.mirror), [], []
    with progress.task("Joining the views", frames * len(groups)) as advance:
        for group in groups:
            part = evidence.only(group)
            learnt, model = infer(given := part.take(sample))
            without = replace(
                given,
                scores=given.scores * ~hidden[..., group],
                first=np.where(hidden[..., group, None], np.nan, given.first),
                guess=learnt.xyz,
            )
            tested.append(infer(without, model)[0])
            whole.append(learnt if len(sample) == frames else _in_windows(part, model))
            advance(frames)
    order = np.argsort(np.concatenate(groups))
    return _joined(whole, 1, order), Trial(sample, hidden, _joined(tested, 1, order))


def _sample(evidence: Evidence) -> IntArray:
    """Return evenly spaced stretches of frames, from among those that most views show."""
    frames = len(evidence.starts)
    if frames <= _SAMPLE:
        return np.arange(frames)
    stretches = np.array_split(np.arange(frames), frames // _STRETCH)
    votes = np.isfinite(evidence.first[..., 0]).sum(axis=0)
    shared = np.array([(votes[each] >= 2).mean() for each in stretches])
    useful = np.flatnonzero(shared >= shared.max() / 4)
    chosen = np.unique(useful[np.linspace(0, len(useful) - 1, _SAMPLE // _STRETCH).astype(int)])
    return np.concatenate([stretches[at] for at in chosen])


def _groups(mirror: IntArray) -> list[IntArray]:
    """Split the points in the file's order, each with its mirror image."""
    pairs = np.minimum(np.arange(len(mirror)), mirror)
    place = np.searchsorted(np.sort(pairs), pairs)
    group = place * -(-len(mirror) // _MOST_POINTS) // len(mirror)
    return [np.flatnonzero(group == each) for each in np.unique(group)]


def _in_windows(evidence: Evidence, model: Model) -> Posterior:
    frames = len(evidence.starts)

    def work(wanted: slice) -> Posterior:
        first = max(wanted.start - _CONTEXT, 0)
        window = evidence.take(np.arange(first, min(wanted.stop + _CONTEXT, frames)))
        return _joined([infer(window, model)[0]], 0, np.arange(wanted.start, wanted.stop) - first)

    return _joined(in_parallel(work, frames, _WINDOW), 0, np.arange(frames))


def _joined(parts: list[Posterior], axis: int, chosen: IntArray) -> Posterior:
    """Join posteriors along their frames (0) or points (1), and keep the ``chosen`` of those."""

    def whole(name: str) -> FloatArray:
        along = axis + (name in _BY_VIEW)
        return np.concatenate([getattr(part, name) for part in parts], along).take(chosen, along)

    return Posterior(*(whole(item.name) for item in fields(Posterior)))


def first_guess(xyz: FloatArray, times: IntArray, mirror: IntArray) -> FloatArray:
    """Fill the gaps in ``xyz`` (frames, points, 3): points keep their places about the centre."""
    known = np.isfinite(xyz[..., 0])
    shown = known.sum(axis=1) > 0

    def filled(values: FloatArray, given: BoolArray) -> FloatArray:
        if not given.any():
            return np.zeros_like(values)
        return np.stack([np.interp(times, times[given], axis[given]) for axis in values.T], axis=1)

    offsets = np.zeros_like(xyz)
    for _ in range(2):
        total = np.nansum(xyz - offsets, axis=1) / np.maximum(known.sum(axis=1), 1)[:, None]
        centre = filled(total, shown)
        columns = zip(xyz.swapaxes(0, 1), known.T, strict=True)
        offsets = np.stack([filled(each - centre, given) for each, given in columns], axis=1)
    never = ~known.any(axis=0)
    offsets[:, never] = offsets[:, mirror[never]]
    return np.asarray(centre[:, None] + offsets)
