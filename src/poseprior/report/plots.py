"""Figures: traces before and after, how accurate predictions are, and a dictionary's atoms."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from poseprior.arrays import FloatArray, IntArray
from poseprior.errors import PosepriorError, needs_extra
from poseprior.files import written_whole
from poseprior.poses import HIT_DISTANCE, Reason, Refinement
from poseprior.report.style import AFTER, ALL_MARKS, BEFORE, LAYERS, MARKS, SIDE_COLOURS, sides
from poseprior.report.survey import (
    animal_name,
    frame_numbers,
    is_video,
    point_marks,
    pose_by_pose,
    skeleton_of,
    tracks_of,
)
from poseprior.schemes.body import Body
from poseprior.wording import some

with needs_extra("plot", "Drawing a figure"):
    import matplotlib
    from matplotlib.axes import Axes
    from matplotlib.collections import LineCollection
    from matplotlib.figure import Figure

SUFFIXES = (".png", ".svg", ".pdf")

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # Names come from users' files, and may hold dollar signs.
    "text.usetex": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 9,
    "legend.frameon": False,
}
_TRACED = 3  # keypoints, where the user names none
_LOSS = "#e03131"
_ATOMS_ACROSS = 8
_TURN, _TILT = np.radians(30), np.radians(15)
_ATOM_VIEW = np.array(
    [
        [np.cos(_TURN), np.sin(_TURN), 0],
        [np.sin(_TURN) * np.sin(_TILT), -np.cos(_TURN) * np.sin(_TILT), np.cos(_TILT)],
    ]
)


def check_target(target: Path) -> None:
    """Refuse a name that is not a figure's. Call it before long work."""
    if target.suffix.lower() not in SUFFIXES:
        raise PosepriorError(f"{target}: expected a figure's name to end in .png, .svg or .pdf")


@contextmanager
def figure(target: Path, width: float, height: float, dpi: int = 150) -> Iterator[Figure]:
    """Yield a figure of this many inches, and save it when the block ends."""
    check_target(target)
    with matplotlib.rc_context(_STYLE):
        drawn = Figure(figsize=(width, height), dpi=dpi, layout="constrained")
        yield drawn
        with written_whole(target) as draft:
            drawn.savefig(draft)


def plot_traces(
    refinement: Refinement,
    keypoints: str | Sequence[str] | None = None,
    animal: str | int | None = None,
    frames: tuple[int, int] | None = None,
) -> Figure:
    """Draw keypoints' x and y before and after; for stills, how far they moved.

    By default these are the keypoints with the most repairs, on the animal with the most.
    """
    from matplotlib import pyplot as plt  # so that notebooks and plt.show() find the figure

    refinement = pose_by_pose(refinement)
    poses, marks = refinement.poses, point_marks(refinement)
    names = skeleton_of(poses, refinement.settings).names
    video = is_video(poses, refinement.settings)
    steps = frame_numbers(poses) if video else np.arange(len(poses))
    rows: IntArray = np.argsort(steps, kind="stable")
    if frames is not None:
        rows = rows[(steps[rows] >= frames[0]) & (steps[rows] <= frames[1])]
    if not len(rows):
        where = f" in frames {frames[0]:,} to {frames[1]:,}" if frames else ""
        raise PosepriorError(f"expected poses to draw, found none{where}")
    track, given = 0, rows
    if video:
        track = _track(refinement, rows, animal)
        given, rows = (
            rows[tracks_of(each)[rows] == track] for each in (refinement.original, poses)
        )
    if keypoints is None:
        columns = np.argsort(-(marks[rows] >= 0).sum(axis=0), kind="stable")[:_TRACED].tolist()
    else:
        wanted = [keypoints] if isinstance(keypoints, str) else keypoints
        columns = [_place(name, names, "keypoint") for name in wanted]

    line = "-" if track >= 0 else "."  # Without an identity, the next pose may be another's.
    traces = [("before", refinement.original, given, BEFORE), ("after", poses, rows, AFTER)]
    shown, marks = refinement.take(rows), marks[rows]
    with matplotlib.rc_context(_STYLE):
        drawn = plt.figure(figsize=(11, 0.8 + 1.8 * len(columns)), layout="constrained")
        grid = drawn.subplots(len(columns), 2 if video else 1, sharex=True, squeeze=False)
        for panels, column in zip(grid, columns, strict=True):
            if video:
                for axis, axes in enumerate(panels):
                    for label, each, own, colour in traces:
                        x, y = _broken(steps[own], each.xy[own, column, axis])
                        axes.plot(x, y, line, color=colour, lw=1, ms=2, label=label)
                    before, after = shown.original.xy[:, column, axis], shown.xy[:, column, axis]
                    at = np.where(np.isnan(before), after, before)
                    _plot_marks(axes, steps[rows], at, marks[:, column])
                    axes.set(ylabel=f"{'xy'[axis]} (px)", title=names[column])
                panels[1].invert_yaxis()
            else:
                moved = np.nan_to_num(shown.moved[:, column])
                panels[0].plot(steps[rows], moved, ".", color=BEFORE, ms=3, label="not repaired")
                _plot_marks(panels[0], steps[rows], moved, marks[:, column])
                panels[0].set(ylabel="Distance moved (px)", title=names[column])
        for axes in grid[-1]:
            axes.set_xlabel("Frame" if video else "Pose, in the file's order")
        keys = {line.get_label(): line for axes in grid.flat for line in axes.lines}
        drawn.legend(handles=list(keys.values()), loc="outside lower center", ncols=len(keys))
        if video and poses.tracks is not None and np.ptp(poses.tracks):
            drawn.suptitle(animal_name(poses, track))
    return drawn


def _track(refinement: Refinement, rows: IntArray, animal: str | int | None) -> int:
    """Return the track among ``rows`` that is named or numbered, or else the most changed."""
    poses = refinement.poses
    found, places = np.unique(tracks_of(poses)[rows], return_inverse=True)
    if animal is None:
        changed = refinement.repaired | refinement.retracked
        place = int(np.bincount(places, changed[rows].sum(axis=1)).argmax())
    else:
        name = animal if isinstance(animal, str) else animal_name(poses, animal)
        place = _place(name, [animal_name(poses, track) for track in found], "animal")
    return int(found[place])


def _place(name: str, names: Sequence[str], kind: str) -> int:
    if name not in names:
        raise PosepriorError(f"expected the {kind} to be one of {some(names, 40)}, found {name!r}")
    return names.index(name)


def _broken(steps: IntArray, values: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the x and y of a line that breaks where frames have no row."""
    breaks = np.flatnonzero(np.diff(steps) > 1) + 1
    return np.insert(steps.astype(float), breaks, np.nan), np.insert(values, breaks, np.nan)


def _plot_marks(axes: Axes, steps: IntArray, values: FloatArray, marks: IntArray) -> None:
    for mark in LAYERS:
        if (at := marks == ALL_MARKS.index(mark)).any():
            size = 1.5 if mark is MARKS[Reason.NOISE] else 3  # Noise would hide the lines.
            axes.plot(steps[at], values[at], "o", color=mark.colour, ms=size, label=mark.word)


def plot_evaluation(
    thresholds: FloatArray,
    curves: Mapping[str, FloatArray],
    names: Sequence[str],
    per_keypoint: Mapping[str, FloatArray],
    target: Path,
) -> None:
    """Draw PCK against the threshold, and each keypoint's PCK or its gain.

    Args:
        thresholds: Distances, as shares of body size.
        curves: PCK in percent at each threshold, by label. With two labels, the first is what
            the second is compared with.
        names: The keypoints' names.
        per_keypoint: Each keypoint's PCK in percent, by the same labels; NaN if never labelled.
        target: A .png, .svg or .pdf file.
    """
    with figure(target, 10, max(4.0, 1 + 0.17 * len(names))) as drawn:
        left, right = drawn.subplots(1, 2)
        for (label, curve), colour in zip(
            curves.items(), (BEFORE, AFTER)[-len(curves) :], strict=True
        ):
            left.plot(100 * np.asarray(thresholds), curve, color=colour, label=label, linewidth=2)
        left.axvline(100 * HIT_DISTANCE, color=BEFORE, linewidth=0.8, linestyle=":")
        left.set(xlabel="Distance allowed (% of body size)", ylabel="Correct points (PCK, %)")
        left.set(ylim=(0, 100.5), title="Accuracy at each distance")
        left.margins(x=0)
        left.legend(loc="lower right")
        _plot_keypoints(right, names, [np.asarray(pck, float) for pck in per_keypoint.values()])


def _plot_keypoints(axes: Axes, names: Sequence[str], pcks: Sequence[FloatArray]) -> None:
    compared = len(pcks) > 1
    values = pcks[-1] - pcks[0] if compared else pcks[0]
    order = [index for index in np.argsort(values) if np.isfinite(values[index])]
    bars = axes.barh(
        range(len(order)), values[order], color=np.where(values < 0, _LOSS, AFTER)[order]
    )
    labels = [" → ".join(f"{pck[index]:.1f}" for pck in pcks) for index in order]
    axes.bar_label(bars, labels, padding=3, fontsize=7)
    axes.set_yticks(range(len(order)), [names[index] for index in order], fontsize=8)
    axes.axvline(0, color="black", linewidth=0.8)
    axes.use_sticky_edges = not (values < 0).any()
    axes.margins(x=0.35, y=0.01)
    if compared:
        axes.set(title="Gain for each keypoint", xlabel="Change in PCK (percentage points)")
    else:
        axes.set(title="Accuracy for each keypoint", xlabel="Correct points (PCK, %)")


def plot_atoms(bodies: Sequence[Body], atoms: Sequence[FloatArray], target: Path) -> None:
    """Draw each body's atoms (atoms, known points, 3) as skeletons, seen from one angle."""
    lines = [-(-len(shapes) // _ATOMS_ACROSS) for shapes in atoms]
    with figure(target, 12, 1.2 * sum(lines) + 0.4 * len(lines)) as drawn:
        panels = drawn.subplots(len(bodies), squeeze=False, height_ratios=lines)[:, 0]
        for axes, body, shapes in zip(panels, bodies, atoms, strict=True):
            _plot_body_atoms(axes, body, shapes)


def _plot_body_atoms(axes: Axes, body: Body, atoms: FloatArray) -> None:
    xy = np.full((len(atoms), len(body.names), 2), np.nan)
    xy[:, body.known] = atoms @ _ATOM_VIEW.T
    low, high = np.nanmin(xy, axis=1, keepdims=True), np.nanmax(xy, axis=1, keepdims=True)
    cell = np.array([1.0, 0.8])
    fit = np.maximum(((high - low) / cell).max(axis=-1, keepdims=True), 1e-12)
    line, place = np.divmod(np.arange(len(atoms)), _ATOMS_ACROSS)
    centres = np.stack([place, -line], axis=-1) * cell
    placed = 0.8 * (xy - (low + high) / 2) / fit + centres[:, None]
    for number, (centre, pose) in enumerate(zip(centres, placed, strict=True), start=1):
        draw_skeleton(axes, body, pose)
        x, y = centre + cell * (-0.47, 0.38)
        axes.text(x, y, str(number), color=BEFORE, fontsize=7)
    title = f"{len(atoms)} atoms. Dark blue is the animal's left, light blue its right."
    axes.set(aspect="equal", title=f"{body.name}: {title}" if body.name else title)
    axes.set_axis_off()


def draw_skeleton(axes: Axes, body: Body, xy: FloatArray, width: float = 1.2) -> None:
    """Draw one pose (points, 2) in the colours of its sides."""
    side = sides(body)
    bones = np.array(body.bones, int).reshape(-1, 2)
    colours = np.array(SIDE_COLOURS)
    axes.add_collection(
        LineCollection(list(xy[bones]), colors=colours[side[bones].max(axis=1)], linewidths=width)
    )
    axes.scatter(xy[:, 0], xy[:, 1], s=3 * width**2, c=colours[side], linewidths=0, zorder=3)
