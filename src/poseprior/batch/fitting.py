"""Fitting one prior to many inputs: 3D poses, 2D labels or predictions."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from poseprior import io, progress
from poseprior.batch import resume
from poseprior.batch.plan import Walk
from poseprior.errors import PosepriorError, concerning, needs_extra
from poseprior.files import written_whole
from poseprior.io.formats.poses_3d import Poses3D
from poseprior.io.output import claimed, content_digest
from poseprior.poses import Poses
from poseprior.prior import storage
from poseprior.prior.prior import Prior
from poseprior.refine import pipeline, sampling
from poseprior.refine.rows import canonical, columns_of
from poseprior.refine.settings import Settings
from poseprior.schemes import load_scheme


def sources(inputs: Sequence[Path]) -> list[Path]:
    """Return the files among and under ``inputs``, people's labels included."""
    files = []
    for path in inputs:
        walk = Walk(wanted=_holds_poses, labels=True)
        found = walk.inputs(path) if path.is_dir() else [path]
        if walk.unreadable or not found:
            raise walk.failure([path])
        files += found
    return list(dict.fromkeys(files))


def _holds_poses(path: Path) -> bool:
    if path.suffix.lower() != ".npz":
        return io.recognised(path)
    try:
        return bool(io.read_3d(path))
    except PosepriorError:  # Some other archive, such as a prior.
        return False


def read(files: Sequence[Path], settings: Settings) -> list[tuple[str, Poses | Poses3D]]:
    """Return a bounded part of each file that says something new, under the file's name."""
    parts: list[Poses | Poses3D] = []
    facts = []
    with progress.task("Reading", len(files)) as advance:
        for file in files:
            if found := io.read_3d(file):
                parts.append(found)
                rows = len(found[0])
            else:
                contents = resume.scan_file(file, settings)
                parts.append(sampling.sample(contents.poses, settings, sampling.share(len(files))))
                rows = contents.inventory.rows
            facts.append((file, content_digest(file), rows))
            advance(1)
    return [(str(files[at]), parts[at]) for at in resume.without_copies(facts)]


def fit(inputs: Sequence[tuple[str, Poses | Poses3D]], settings: Settings) -> Prior:
    """Fit a prior to named inputs of one kind, with the same keypoints."""
    first, expected = inputs[0][0], _kind(inputs[0][1])
    for name, part in inputs:
        for what, found, wanted in zip(("kind", "keypoints"), _kind(part), expected, strict=True):
            if found != wanted:
                raise PosepriorError(
                    f"{name}: expected the {what} of {first} ({wanted}), found {found}: "
                    "fit a prior to each"
                )
    with concerning(first):
        if flat := [sampling.scan([p], settings) for _, p in inputs if isinstance(p, Poses)]:
            return pipeline.fit(sampling.samples(flat, settings), settings)
        in_3d = [part for _, part in inputs if not isinstance(part, Poses)]
        names = in_3d[0][1]
        xyz = [points[:, columns_of(names, own)] if names else points for points, own in in_3d]
        return pipeline.fit_3d(np.concatenate(xyz), names, settings)


def _kind(part: Poses | Poses3D) -> tuple[str, str]:
    if isinstance(part, Poses):
        kind, points, names = "labels" if part.labels else "predictions", part.xy, part.names
    else:
        kind, (points, names) = "3D poses", part
    return kind, ", ".join(canonical(names)) if names else f"{points.shape[1]} with no names"


def fit_files(
    inputs: Sequence[Path],
    output: Path,
    settings: Settings,
    draw: Path | None,
    export: Path | None,
    force: bool,
) -> Prior:
    """Fit a prior and save it, with a drawing of its atoms and its 3D poses if asked for."""
    if settings.scheme is not None:
        load_scheme(settings.scheme)
    for archive in filter(None, (output, export)):
        if archive.suffix != ".npz":
            raise PosepriorError(f"{archive}: expected a name ending in .npz")
    if export and export.resolve() == output.resolve():
        raise PosepriorError(f"{output}: the prior and the 3D poses need different names")
    if draw:
        with needs_extra("plot", "--draw"):
            from poseprior.report import plots
        plots.check_target(draw)
    files = sources(inputs)
    with ExitStack() as claims:
        for target in (output, draw, export):
            reads = [*files, *resume.files_in(settings).values()]
            claims.enter_context(claimed(target, reads, force=force))
        prior = fit(read(files, settings), settings)
        storage.save_prior(prior, output)
        if export:
            _export(prior, export)
        if draw:
            atoms = {part.body: part.atoms for part in prior.bodies if part.atoms is not None}
            if not atoms:
                raise _not_in_3d(draw)
            plots.plot_atoms(list(atoms), list(atoms.values()), draw)
    return prior


def _export(prior: Prior, target: Path) -> None:
    """Write the 3D poses as ``fit`` reads them. Further bodies get numbered entries."""
    arrays: dict[str, Any] = {}
    for number, part in enumerate(part for part in prior.bodies if part.poses is not None):
        suffix = f"_{number + 1}" if number else ""
        arrays |= {f"xyz{suffix}": part.poses, f"names{suffix}": np.array(part.body.names)}
    if not arrays:
        raise _not_in_3d(target)
    with written_whole(target) as draft, draft.open("wb") as file:
        np.savez(file, **arrays)


def _not_in_3d(target: Path) -> PosepriorError:
    return PosepriorError(
        f"{target}: not written: the prior was saved, but these poses could not be lifted to 3D; "
        "poseprior schemes FILE shows which keypoints the rig knows"
    )
