"""Merging several detectors' predictions for the same pictures."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from poseprior.arrays import BoolArray, FloatArray
from poseprior.errors import PosepriorError, concerning
from poseprior.evaluate.pairing import answers
from poseprior.poses import Candidates, Poses, Refinement
from poseprior.refine import together
from poseprior.refine.observations import reliability
from poseprior.refine.observations.candidates import body_sizes, claims_of
from poseprior.refine.observations.choosing import consensus
from poseprior.refine.rows import numbered, split
from poseprior.refine.settings import Settings
from poseprior.scores import sure_score
from poseprior.wording import option, some

_USUAL_NOISE = 0.01**2
_LEAST_AGREEMENT = 0.3  # of a member's claims; under this it is of something else
_MOST_FRAMES = 5000  # from which jitter is measured


def refine_ensemble(
    members: Sequence[Poses], labels: Sequence[str], settings: Settings
) -> Refinement:
    """Return one refinement in the first member's form, whose input is the members' consensus."""
    first = members[0]
    if len(members) < 2:
        raise PosepriorError(f"{option('ensemble')} needs the predictions of two detectors or more")
    aligned = [first]
    for label, member in zip(labels, members, strict=True):
        if member.labels:
            raise PosepriorError(f"{label}: expected predictions to merge, found people's labels")
        if member is not first:
            with concerning(f"{label} does not pair with {labels[0]}"):
                aligned.append(answers(member, first, settings.scheme))
    aligned, labels, notes = _distinct(aligned, labels)
    candidates, learnt = _weighed(aligned, settings)
    agreeing = learnt.agreement >= _LEAST_AGREEMENT
    if agreeing.sum() < 2:
        raise PosepriorError(
            f"{some(labels)}: expected predictions for the same pictures at the same size, found "
            f"that at most {learnt.agreement.max():.0%} of any one's points agree with another's"
        )
    for label, share, kept in zip(labels, learnt.agreement, agreeing, strict=True):
        fate = "" if kept else ", so it was left out"
        notes.append(f"Another member bore out {share:.1%} of the points of {label}{fate}.")
    if not agreeing.all():
        candidates, _ = _weighed(aligned, settings, agreeing)

    xy, claims = consensus(candidates)
    sure = sure_score(first.xy, first.scores)
    # People's corrections stay, and a gap is filled only where a score can mark it.
    own = (
        ~first.unlocked[:, None] | (~first.present & (first.scores is None)) | np.isnan(xy[..., 0])
    )
    merged = replace(first, xy=np.where(own[..., None], first.xy, xy), candidates=candidates)
    if first.scores is not None and sure:
        merged = replace(merged, scores=np.where(own, first.scores, claims * sure))
    # Where members agree, a point is known better than another view's line could tell.
    [result] = together.refine_each([merged], replace(settings, views=False))
    return replace(
        result, notes=(*notes, *result.notes), settings={**result.settings, "ensemble": [*labels]}
    )


def _distinct(
    members: Sequence[Poses], labels: Sequence[str]
) -> tuple[list[Poses], list[str], list[str]]:
    """Leave out copies, such as an h5's csv, which would vouch for each other's faults."""
    kept, notes = dict[str, Poses](), []
    for label, member in zip(labels, members, strict=True):
        rows = slice(None, None, 1 + len(member) // _MOST_FRAMES)
        for name, other in kept.items():
            if np.allclose(member.xy[rows], other.xy[rows], rtol=0, atol=0.01, equal_nan=True):
                notes.append(f"Left out {label}, which has the same points as {name}.")
                break
        else:
            kept[label] = member
    if len(kept) < 2:
        raise PosepriorError(f"{some(labels)}: expected different predictions, found the same")
    return list(kept.values()), list(kept), notes


def _weighed(
    members: Sequence[Poses], settings: Settings, used: BoolArray | None = None
) -> tuple[Candidates, reliability.Reliability]:
    first = numbered(members[0], settings)
    members = [each for at, each in enumerate(members) if used is None or used[at]]
    claims = np.stack([claims_of(each) for each in members], axis=2)
    sizes = np.nanmedian(
        [body_sizes(replace(first, xy=m.xy, scores=m.scores), settings) for m in members], axis=0
    )
    xy = np.stack([each.xy for each in members], axis=2, dtype=np.float32)
    unseen = np.full(claims.shape[:2], np.nan, np.float32)
    given = Candidates(xy, claims, claims, claims, unseen, sizes, tuple(range(len(members))), False)
    learnt = reliability.learn(given, _noise(given, first, settings), independent=True)
    return learnt.of(given), learnt


def _noise(candidates: Candidates, first: Poses, settings: Settings) -> FloatArray:
    """Return a guess at each member's variance: in video, in proportion to its jitter."""
    tracks = split(first, settings)[1]
    rows = max(tracks, key=len, default=np.empty(0, int))[:_MOST_FRAMES]
    jerks = np.square(np.diff(candidates.xy[rows], 3, axis=0)).sum(axis=-1)
    jerks = jerks[np.isfinite(jerks).all(axis=-1)]
    jitter = np.median(jerks, axis=0) if len(jerks) else np.zeros(len(candidates.sources))
    return np.asarray(_USUAL_NOISE * (jitter + 1e-6) / np.median(jitter + 1e-6))
