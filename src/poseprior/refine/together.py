"""Refining inputs that are whole in memory: each by itself, or as views of one recording."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from poseprior.cameras import Track3d
from poseprior.errors import PosepriorError, concerning
from poseprior.kernels.blas import one_blas_thread
from poseprior.poses import Poses, Reason, Refinement
from poseprior.prior.prior import Prior
from poseprior.refine import pipeline, sampling, windows
from poseprior.refine.settings import Settings
from poseprior.wording import option


@one_blas_thread
def refine_each(inputs: Sequence[Poses], settings: Settings) -> list[Refinement]:
    """Refine each input. Those with the same keypoints share what is learnt."""
    results = {
        at: refined(contents.poses, pipeline.adapt(contents, prior, settings))
        for prior, group in learnt(inputs, settings)
        for at, contents in group.items()
    }
    return [results[at] for at in sorted(results)]


def learnt(
    inputs: Sequence[Poses], settings: Settings
) -> Iterator[tuple[Prior, dict[int, sampling.Contents]]]:
    """Yield each prior, with the inputs that share it by their positions."""
    start, groups = settings.start(), defaultdict[object, dict[int, sampling.Contents]](dict)
    for at, given in enumerate(inputs):
        contents = sampling.scan([given], settings)
        groups[at if settings.separately else contents.inventory.group][at] = contents
    for group in groups.values():
        samples = sampling.samples(list(group.values()), settings)
        yield pipeline.learn(samples, settings, start), group


def refined(poses: Poses, model: pipeline.FileModel) -> Refinement:
    """Refine one input, among its candidates if it has any. The result has none."""
    result = windows.refined_whole(poses, model)
    if poses.candidates is None:
        return result
    before, after = (replace(each, candidates=None) for each in (result.original, result.poses))
    return replace(result, original=before, poses=after)


def refine_in_place(inputs: Sequence[Poses], settings: Settings) -> list[Refinement]:
    """Refine each view with every pose left in its row, so that the results still pair up."""
    return refine_each(inputs, replace(settings, repair=settings.repair - {Reason.IDENTITY}))


def refine_views(
    inputs: Sequence[Poses], labels: Sequence[str], calibration: Path | None, settings: Settings
) -> tuple[list[Refinement], Track3d | None]:
    """Refine views together. Their ``labels`` name the cameras of a ``calibration``, if any."""
    from poseprior.io.anipose import read_calibration
    from poseprior.refine.rows import numbered
    from poseprior.refine.views import recording, relation

    if not settings.uses_time or settings.video is False:
        raise PosepriorError(f"{option('views')} is for video, with the default method")
    cameras = None
    if calibration:
        listed = read_calibration(calibration)
        with concerning(calibration):
            cameras = relation.paired(labels, listed)
    inputs = [numbered(poses, settings) for poses in inputs]
    for label, poses in zip(labels, inputs, strict=True):
        recording.check_view(label, poses)
    freely = replace(settings, repair=Settings().repair, keep_scores=False)
    alone = refine_in_place(inputs, freely)
    results, track = recording.refine_views(labels, alone, cameras, settings)
    return results, track if calibration else None


def check_sources(
    views: bool | None, ensemble: bool, footage: Path | None, weights: Path | None
) -> None:
    """Refuse more than one source of further observations."""
    given = {"views": views, "ensemble": ensemble, "footage": footage}
    if len(chosen := [name for name, value in given.items() if value]) > 1:
        raise PosepriorError(f"expected {option(chosen[0])} or {option(chosen[1])}, found both")
    if weights and not footage:
        raise PosepriorError(f"{option('weights')} needs {option('footage')}")


def check_options(
    views: bool | None, inputs: int, calibration: Path | None, xyz: Path | None = None
) -> None:
    """Refuse views that cannot be joined, and a 3D track without a calibration."""
    if calibration and not views:
        raise PosepriorError(f"{option('calibration')} needs {option('views')}")
    if views and inputs < 2:
        raise PosepriorError(f"{option('views')} needs an input from each of two cameras or more")
    if xyz and not calibration:
        raise PosepriorError(
            f"{option('xyz')} needs {option('calibration')}: tracks alone do not fix true 3D"
        )
