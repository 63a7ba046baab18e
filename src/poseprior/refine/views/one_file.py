"""Views within one file, such as a mirror's: bodies that the tracks show to be one animal."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from poseprior.arrays import FloatArray, IntArray
from poseprior.poses import Estimate, Poses, Reason
from poseprior.refine.rows import points_of
from poseprior.refine.video.refiner import FileVideo
from poseprior.refine.video.witnesses import Lines
from poseprior.refine.views.epipolar import Epipolar
from poseprior.schemes import Body
from poseprior.schemes.matching import match_names
from poseprior.schemes.naming import tokens, without_label
from poseprior.scores import CONFIDENT


@dataclass(frozen=True, eq=False)
class View:
    """A body that is refined as video, whose points are at the input's ``columns``."""

    body: Body
    columns: IntArray
    state: FileVideo


@dataclass(frozen=True, eq=False)
class Pairing:
    """What one view says of another.

    Attributes:
        views: The one that listens, and the one that speaks.
        points: (2, pairs) each shared point's place in their bodies.
        origins: (2, 2) in pixels, from which the ``relation`` counts in each.
    """

    views: tuple[View, View]
    points: IntArray
    origins: FloatArray
    relation: Epipolar

    def lines(self, poses: Poses, rows: IntArray, heard: IntArray, estimate: Estimate) -> Lines:
        """Return the lines at ``rows``, from the other's ``estimate`` of the rows ``heard``."""
        (own, other), (wanted, given), relation = self.views, self.points, self.relation
        size, other_size = own.state.size, other.state.size
        # Smoothing by itself may have taken from a view what both show.
        xy, doubts = _sightings(poses, heard, other, given)
        sound = (estimate.reasons[:, given] == Reason.NOISE) & np.isfinite(xy[..., 0])
        xy = np.where(sound[..., None], xy, estimate.xy[:, given])
        xy = (xy - self.origins[1]) / other_size
        lines = relation.lines(xy)
        lines[..., 2] = lines[..., 2] * size - lines[..., :2] @ self.origins[0]
        variance = relation.spread(xy, estimate.covariance[:, given, 0] / other_size**2, doubts)

        def laid_out(values: FloatArray) -> FloatArray:
            whole = np.zeros((len(poses), len(own.columns), *values.shape[2:]))
            whole[np.ix_(heard, wanted)] = np.nan_to_num(values)
            return whole[rows]

        trust = estimate.confidence[:, given] * np.isfinite(estimate.xy[:, given, 0])
        unsure = float(relation.unsure[0] * size**2)
        return Lines(laid_out(lines), laid_out(variance * size**2), laid_out(trust), unsure)


def pairings(
    views: Mapping[int, View], poses: Poses, tracks: Sequence[IntArray]
) -> dict[tuple[int, int], Pairing]:
    """Find the ``views`` of one animal along ``tracks``, by listener's and speaker's key."""
    rows, found = np.concatenate(tracks), dict[tuple[int, int], Pairing]()
    stems = {key: _stems(view.body) for key, view in views.items()}
    seen = {
        key: _sightings(poses, rows, view, np.arange(len(view.columns)))
        for key, view in views.items()
    }

    def pairing(keys: tuple[int, int], points: IntArray) -> Pairing | None:
        xy, doubts = (
            np.stack([seen[key][part][:, own] for key, own in zip(keys, points, strict=True)])
            for part in (0, 1)
        )
        if not (both := np.isfinite(xy[..., 0]).all(axis=0)).any():
            return None
        pair, origins = (views[keys[0]], views[keys[1]]), xy[:, both].mean(axis=1)
        sizes = np.reshape([view.state.size for view in pair], (2, 1, 1, 1))
        relation = Epipolar.fit((xy - origins[:, None, None]) / sizes, doubts)
        return Pairing(pair, points, origins, relation) if relation else None

    for one, other in combinations(views, 2):
        names = list(stems[other].values())
        shared = [(at, names.index(name)) for at, name in match_names(stems[one], names).items()]
        points = np.array(sorted(shared), np.intp).reshape(-1, 2).T
        there = pairing((one, other), points)
        if there and (back := pairing((other, one), points[::-1])):
            found |= {(one, other): there, (other, one): back}
    return found


def notes(found: Mapping[tuple[int, int], Pairing]) -> Iterator[str]:
    """Yield a sentence for each two views that are joined."""
    for (one, other), pairing in found.items():
        if one < other:
            names = " and ".join(view.body.name or "the rest" for view in pairing.views)
            yield (
                f"Joined as views of one animal: {names}, whose sure points agree to "
                f"{np.sqrt(np.median(pairing.relation.variance)):.1%} of body size."
            )


def _stems(body: Body) -> dict[int, str]:
    """Return the points' names without what sets this body apart."""
    names = ["_".join(tokens(name)) for name in body.names]
    for tag in ("_".join(tokens(word)) for word in body.name.split()):
        names = [
            re.sub(f"(?i)^{re.escape(tag)}_|_{re.escape(tag)}$", "", n, count=1) for n in names
        ]
    return without_label(dict(enumerate(names)))


def _sightings(
    poses: Poses, rows: IntArray, view: View, points: IntArray
) -> tuple[FloatArray, FloatArray]:
    """Return the confident points, or NaN, and how far each score falls short of a sure one."""
    xy, scores = points_of(poses, rows, view.columns[points])
    if scores is None or not view.state.sure_score:
        return xy, np.zeros(xy.shape[:2])
    shares = np.fmin(scores / view.state.sure_score, 1).clip(0)
    return np.where(shares[..., None] >= CONFIDENT, xy, np.nan), 1 - shares
