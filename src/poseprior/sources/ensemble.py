"""Merging several detectors' predictions for the same pictures."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Self

import numpy as np

from poseprior.arrays import FloatArray
from poseprior.errors import PosepriorError, concerning
from poseprior.evaluate.pairing import answers
from poseprior.poses import Candidates, Poses, Refinement
from poseprior.refine import together
from poseprior.refine.observations import reliability
from poseprior.refine.observations.candidates import body_sizes, check_source, claims_of
from poseprior.refine.observations.choosing import consensus
from poseprior.refine.rows import numbered, split
from poseprior.refine.settings import Settings
from poseprior.scores import UNSEEN, sure_score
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
    aligned = []
    for label, member in zip(labels, members, strict=True):
        with concerning(label):
            check_source(member, "ensemble")
        with concerning(f"{label} does not pair with {labels[0]}"):
            aligned.append(_Member.of(label, member, first, settings))
    aligned, notes = _distinct(aligned)
    candidates, learnt = _weighed(aligned, first, settings)
    agreeing = learnt.agreement >= _LEAST_AGREEMENT
    if agreeing.sum() < 2:
        raise PosepriorError(
            f"{some(labels)}: expected predictions for the same pictures at the same size, found "
            f"that at most {learnt.agreement.max():.0%} of any one's points agree with another's"
        )
    for each, share, kept in zip(aligned, learnt.agreement, agreeing, strict=True):
        fate = "" if kept else ", so it was left out"
        notes.append(f"Another member bore out {share:.1%} of the points of {each.label}{fate}.")
    if not agreeing.all():
        candidates, _ = _weighed(list(compress(aligned, agreeing)), first, settings)
    merged = _merged(first, candidates, settings, believed=bool(agreeing[0]))
    # Where members agree, a point is known better than another view's line could tell.
    [result] = together.refine_each([merged], replace(settings, views=False))
    used = {**result.settings, "ensemble": [each.label for each in aligned]}
    return replace(result, notes=(*notes, *result.notes), settings=used)


@dataclass(frozen=True, eq=False)
class _Member:
    """One member's ``poses`` and ``claims``, in the rows and columns of the first."""

    label: str
    poses: Poses
    claims: FloatArray

    @classmethod
    def of(cls, label: str, own: Poses, first: Poses, settings: Settings) -> Self:
        poses = own if own is first else answers(own, first, settings.scheme)
        claims = claims_of(poses)
        if own.frames is not None and first.frames is not None and len(own):
            # Within the frames that it covers, a member that has no pose found no animal.
            claims[(first.frames < own.frames.min()) | (first.frames > own.frames.max())] = np.nan
        return cls(label, poses, claims)


def _distinct(members: Sequence[_Member]) -> tuple[list[_Member], list[str]]:
    """Leave out copies, such as an h5's csv, which would vouch for each other's faults."""
    kept, notes = list[_Member](), []
    rows = slice(None, None, 1 + len(members[0].poses) // _MOST_FRAMES)
    for member in members:
        xy = member.poses.xy[rows]
        same = [e for e in kept if np.allclose(xy, e.poses.xy[rows], 0, 0.01, equal_nan=True)]
        if same:
            notes.append(f"Left out {member.label}, which has the same points as {same[0].label}.")
        else:
            kept.append(member)
    if len(kept) < 2:
        labels = some([each.label for each in members])
        raise PosepriorError(f"{labels}: expected different predictions, found the same")
    return kept, notes


def _weighed(
    members: Sequence[_Member], first: Poses, settings: Settings
) -> tuple[Candidates, reliability.Reliability]:
    first, each = numbered(first, settings), [member.poses for member in members]
    claims = np.stack([member.claims for member in members], axis=2)
    scored = np.array([sure_score(poses.xy, poses.scores) > 0 for poses in each])
    if scored.any() and not scored.all():  # A member without scores is as sure as the others.
        claims[..., ~scored] *= np.fmax.reduce(claims[..., scored], -1, keepdims=True, initial=0)
    sizes = [body_sizes(replace(first, xy=p.xy, scores=p.scores), settings) for p in each]
    xy = np.stack([poses.xy for poses in each], axis=2, dtype=np.float32)
    unknown, sources = np.full(claims.shape[:2], np.nan, np.float32), tuple(range(len(members)))
    given = Candidates(xy, claims, claims, claims, unknown, np.median(sizes, 0), sources, own=False)
    learnt = reliability.learn(given, _noise(given, first, settings), independent=True)
    return learnt.of(given), learnt


def _merged(first: Poses, candidates: Candidates, settings: Settings, *, believed: bool) -> Poses:
    """Return the first member with the consensus as its points. ``believed`` says it took part."""
    xy, claims = consensus(candidates)
    kept = np.isin(first.names or np.full(xy.shape[1], ""), settings.keep)
    # A gap is filled only with what most members see, and where a score can mark it.
    unmarked = first.scores is None or settings.keep_scores
    own = ~first.unlocked[:, None] | kept | (~first.present & (unmarked | (claims < UNSEEN)))
    own |= np.isnan(xy[..., 0]) & believed
    scores, sure = first.scores, sure_score(first.xy, first.scores)
    if scores is not None and sure and not settings.keep_scores:
        scores = np.where(own, scores, claims * sure)
    xy = np.where(own[..., None], first.xy, xy)
    return replace(first, xy=xy, scores=scores, candidates=candidates)


def _noise(candidates: Candidates, first: Poses, settings: Settings) -> FloatArray:
    """Return a guess at each member's variance: in video, in proportion to its jitter."""
    tracks = split(first, settings)[1]
    rows = max(tracks, key=len, default=np.empty(0, int))[:_MOST_FRAMES]
    jerks = np.square(np.diff(candidates.xy[rows], 3, axis=0)).sum(axis=-1)
    jerks = jerks[np.isfinite(jerks).all(axis=-1)]
    jitter = np.median(jerks, axis=0) if len(jerks) else np.zeros(len(candidates.sources))
    return np.asarray(_USUAL_NOISE * (jitter + 1e-6) / np.median(jitter + 1e-6))
