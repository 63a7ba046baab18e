"""One input beside its pictures: what they can be taught, where to look, and what to check by."""

from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from PIL import Image
from scipy.ndimage import maximum_filter1d

from poseprior.arrays import BoolArray, FloatArray, IntArray
from poseprior.detect.crops import Patch, boxes_around
from poseprior.detect.examples import CONTEXT, Example
from poseprior.detect.tokens import SIZE
from poseprior.errors import PosepriorError
from poseprior.io.images import fits
from poseprior.io.pictures import Key, Pictures
from poseprior.poses import Poses, Reason, Refinement
from poseprior.prior.prior import Prior
from poseprior.refine import pipeline, windows
from poseprior.refine.observations.candidates import body_sizes, check_source, claims_of
from poseprior.refine.rows import numbered, split
from poseprior.refine.sampling import Contents
from poseprior.refine.settings import Settings
from poseprior.scores import CONFIDENT, FAINT, UNSEEN
from poseprior.sources import synchrony
from poseprior.wording import counted

_PADDING = 0.1  # of a box around its points, as a share of their extent
_DOUBTFUL = 0.02
_RANKS = (0.7, 0.9, 0.97, 1), (1, 0.9, 0.75, CONFIDENT)  # of doubt, and the highest claim at each
_HARD = 0.7  # the share of lessons that are in doubt
_AROUND = 2  # frames on each side of a doubtful one, in which a sure point may be wrong too
_LOOKS, _LOOKED_SHARE = (400, 3000), 0.3  # the fewest and most that a video is allowed
_CHECKED_POSES, _CHECKED_SHARE, _BLOCKS = 40, 0.07, 5
_OUTSIDE = "the points fall outside the picture, so it is another picture or size"


@dataclass(frozen=True, eq=False)
class Recording:
    """One whole input, and the model that is to refine it.

    Attributes:
        key: Tells it from the other inputs.
        alone: Its points refined by themselves, with every kind of repair and each in its row.
        problems: Why each row that was asked for had no picture.
    """

    key: Hashable
    given: Poses
    model: pipeline.FileModel
    alone: Refinement
    pictures: Pictures
    problems: dict[int, str] = field(default_factory=dict)

    @classmethod
    def of(
        cls, key: Hashable, contents: Contents, prior: Prior, settings: Settings, pictures: Pictures
    ) -> Self:
        """Refine the points alone, and refuse footage that plainly is not theirs."""
        check_source(contents.poses, "footage")
        model = pipeline.adapt(contents, prior, settings)
        freely = replace(settings, repair=Settings().repair, keep=(), keep_scores=False)
        free = model if freely == settings else pipeline.adapt(contents, prior, freely)
        in_place = replace(freely, repair=freely.repair - {Reason.IDENTITY})
        alone = windows.refined_whole(contents.poses, replace(free, settings=in_place))
        recording = cls(key, contents.poses, model, alone, pictures)
        deque(recording.examples(recording.checked), maxlen=0)  # finds their problems
        recording.check_pictures(recording.checked)
        recording.check_synchrony()
        return recording

    @property
    def settings(self) -> Settings:
        return self.model.settings

    @cached_property
    def poses(self) -> Poses:
        """The input, with frame numbers if it is video, and each animal as one track."""
        poses = numbered(self.given, self.settings)
        return poses if poses.linked is None else replace(poses, tracks=poses.linked)

    @cached_property
    def judged(self) -> BoolArray:
        """(keypoints,): which belong to a body that passed its self-check."""
        return np.asarray(np.isfinite(self.alone.confidence).any(axis=0))

    @cached_property
    def tracks(self) -> list[IntArray]:
        return split(self.poses, self.settings)[1]

    @cached_property
    def sizes(self) -> FloatArray:
        return body_sizes(replace(self.poses, xy=self.alone.xy), self.settings)

    @cached_property
    def claims(self) -> FloatArray:
        """(rows, keypoints): the detector's own."""
        return claims_of(self.poses)

    @cached_property
    def sureness(self) -> FloatArray:
        """(rows, keypoints): how far the detector and the refiner both vouch for a point."""
        claims = np.nan_to_num(claims_of(self.alone.poses))
        return np.asarray(claims * np.nan_to_num(self.alone.confidence))

    @cached_property
    def sure(self) -> BoolArray:
        """(rows, keypoints): confident points of an animal, in which no fault was found."""
        sound = self.alone.reasons <= Reason.NOISE
        return np.asarray((self.claims >= CONFIDENT) & sound & self.judged)

    @cached_property
    def usable(self) -> IntArray:
        """The rows that show an animal, may change, and seem to have a picture."""
        rows = np.flatnonzero(~self.alone.skipped & (self.sureness >= UNSEEN).any(axis=1))
        if not self._named and self.pictures.videos:
            self.problems.update(dict.fromkeys(rows.tolist(), "no video is named as the file is"))
            return rows[:0]
        causes = zip(rows.tolist(), map(self.pictures.lacking, self._keys(rows)), strict=True)
        self.problems.update({row: cause for row, cause in causes if cause})
        self.check_pictures(rows)
        return np.setdiff1d(rows, list(self.problems)).astype(int)

    @cached_property
    def held_out(self) -> IntArray:
        """Rows that are never learnt from, in blocks since neighbours are alike."""
        rows = self._in_time(self.usable)
        length = max(int(_CHECKED_SHARE * len(rows) / _BLOCKS), 1)
        starts = (np.arange(_BLOCKS) + 0.5) / _BLOCKS * (len(rows) - length)
        return (
            np.unique(rows[starts.astype(int)[:, None] + np.arange(length)]) if len(rows) else rows
        )

    @property
    def checked(self) -> IntArray:
        """Those of them that the self-check looks at."""
        return evenly(self.held_out, _CHECKED_POSES)

    def lessons(self, count: int) -> IntArray:
        """Return up to so many rows to learn from.

        Most are in doubt: they must be read anyway, and their sure points are the hard ones.
        """
        hard = np.setdiff1d(self.in_doubt, self.held_out)
        easy = np.setdiff1d(self.usable, np.r_[hard, self.held_out])
        hard = evenly(self._in_time(hard), max(int(_HARD * count), count - len(easy)))
        return np.union1d(hard, evenly(self._in_time(easy), count - len(hard)))

    @cached_property
    def doubts(self) -> FloatArray:
        """(rows, keypoints): what is lacking in ``sureness``, and along a track any jerk nearby."""
        faults = self.alone.repaired | (self.alone.reasons > Reason.NOISE)
        doubts = np.maximum(1 - self.sureness, faults / 2)
        for rows in self.tracks:
            jerks = np.linalg.norm(np.diff(self.poses.xy[rows], 2, axis=0), axis=-1)
            doubts[rows[1:-1]] += np.nan_to_num(jerks / self.sizes[rows[0]]) / 2
            around = maximum_filter1d(doubts[rows], 2 * _AROUND + 1, axis=0)
            doubts[rows] = np.maximum(doubts[rows], around / 2)
        return np.asarray(doubts)

    @property
    def ranked_claims(self) -> FloatArray:
        """(rows, keypoints): ``claims``, lowered for the most doubtful of the confident points.

        Many detectors score nearly every point nearly 1, and only the order tells.
        """
        confident = self.doubts[self.claims >= CONFIDENT]
        doubts = np.quantile(confident, _RANKS[0]) if confident.size else _RANKS[0]
        return np.asarray(np.minimum(self.claims, np.interp(self.doubts, doubts, _RANKS[1])))

    @cached_property
    def in_doubt(self) -> IntArray:
        """The rows to look at: every still, and a bounded number of the worst frames."""
        doubt = (self.doubts * self._shares_seen).max(axis=1)
        tracked = self.usable[: 0 if self.poses.frames is None else None]
        most = int(np.clip(_LOOKED_SHARE * len(tracked), *_LOOKS))
        worst = tracked[np.argsort(-doubt[tracked], kind="stable")[:most]]
        return np.union1d(np.setdiff1d(self.usable, tracked), worst[doubt[worst] > _DOUBTFUL])

    def check_synchrony(self) -> None:
        """Refuse a video that does not move with the longest track."""
        tracks = split(self.poses, Settings())[1]  # whether or not the method uses time
        rows = max((t[np.isin(t, self.usable)] for t in tracks), key=len, default=self.usable[:0])
        if len(rows) and self.poses.frames is not None and not self._named:
            sure = self.sure[rows, :, None]
            xy, size = (
                np.where(sure, self.alone.xy[rows], np.nan),
                float(np.median(self.sizes[rows])),
            )
            synchrony.check(self.pictures, np.array(self._keys(rows)), xy, size)

    def examples(self, rows: IntArray) -> Iterator[Example]:
        """Cut the animals in these rows out of their pictures, in the pictures' order."""
        wanted = defaultdict(list)
        for row, key in zip(rows.tolist(), self._keys(rows), strict=True):
            wanted[key].append(row)
        for key, picture in self.pictures.read(sorted(wanted)):
            if isinstance(picture, str):
                self.problems.update(dict.fromkeys(wanted[key], picture))
                continue
            image = Image.fromarray(picture)
            for row in wanted[key]:
                xy, box = self._framed(row)
                if fits(xy, image.size):
                    yield Example(Patch.of(image, box, SIZE, CONTEXT), box, xy, row, row)
                else:
                    self.problems[row] = _OUTSIDE

    def check_pictures(self, rows: IntArray) -> None:
        """Refuse footage that gave no picture for these rows, or many that are too small."""
        causes = Counter(self.problems[row] for row in rows.tolist() if row in self.problems)
        if causes and (causes.total() == len(rows) or causes[_OUTSIDE] > len(rows) / 4):
            cause = _OUTSIDE if causes[_OUTSIDE] else causes.most_common(1)[0][0]
            raise PosepriorError(
                f"{self.pictures.path}: expected the poses' pictures, found that for "
                f"{causes[cause]:,} of {counted(len(rows), 'pose')} {cause}"
            )

    def notes(self) -> list[str]:
        return [
            f"{counted(count, 'pose')} had to go by the points alone: {cause}."
            for cause, count in Counter(self.problems.values()).items()
        ]

    @property
    def _named(self) -> bool:
        return self.poses.images is not None and self.pictures.path.is_dir()

    def _keys(self, rows: IntArray) -> list[Key]:
        poses = self.poses.take(rows)
        frames = poses.frames
        if frames is None and (poses.images is None or poses.images.dtype.kind in "iu"):
            frames = rows if poses.images is None else poses.images
        if (keys := self.pictures.keys(poses, frames)) is None:
            raise PosepriorError(
                f"{self.pictures.path}: expected a folder, since the poses name their images"
            )
        return keys

    def _framed(self, row: int) -> tuple[FloatArray, FloatArray]:
        """Return the points that a row's crop must hold, and its box.

        In video a point that was neither seen nor placed may be anywhere, so it is left out. The
        box is wider for the lack of any that is usually there.
        """
        seen = (self.claims[row] >= FAINT) & self.judged
        usual = self._shares_seen > 0.5
        known = seen | (usual & np.isfinite(self.alone.covariance[row, :, 0]))
        known = known if known.sum() > 1 and self.tracks else self.judged
        xy = np.where(known[:, None], self.alone.xy[row], np.nan)
        lacking = bool(self.tracks) and (usual & ~seen).any()
        return xy, boxes_around(xy, _PADDING * (1 + lacking), self.sizes[row])

    @cached_property
    def _shares_seen(self) -> FloatArray:
        """(keypoints,): the share of the poses in which the detector vouches for each."""
        vouched = (self.claims >= CONFIDENT) & self.judged
        return np.asarray(vouched.sum(axis=0) / max(vouched.any(axis=1).sum(), 1))

    def _in_time(self, rows: IntArray) -> IntArray:
        frames = self.poses.frames
        return rows if frames is None else rows[np.argsort(frames[rows], kind="stable")]


def evenly(rows: IntArray, count: int) -> IntArray:
    """Return at most so many of ``rows``, evenly spaced."""
    return rows.take(np.linspace(0, len(rows), min(count, len(rows)), endpoint=False).astype(int))
