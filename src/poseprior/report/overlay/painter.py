"""What is drawn on each picture: trails, both skeletons, the repairs and a key."""

from collections import deque
from functools import lru_cache
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageColor, ImageDraw, ImageFont

from poseprior.arrays import FloatArray, IntArray
from poseprior.kernels.strokes import paint_strokes
from poseprior.media import Picture
from poseprior.poses import Poses, Reason, body_size
from poseprior.report.overlay.comparison import MOVED, Comparison
from poseprior.report.overlay.footage import Shot
from poseprior.report.style import BEFORE, FAINT_SCORE, MARKS, SIDE_COLOURS, all_bones, all_sides
from poseprior.scores import full_score

_WHITE = (255, 255, 255)
_GREY = ImageColor.getrgb(BEFORE)
_CAPTION = "#1f2830"
_FAINT_OPACITY = 0.25
_FAR = 1e6  # pixels; a point beyond this is no position
_font = lru_cache(maxsize=16)(ImageFont.load_default)
_UNSPOKEN = (MARKS[Reason.NOISE], MOVED)  # too common to spell out: their colour says it


class Painter:
    """Paints the shots of one overlay, in order: it remembers recent ones for the trails."""

    def __init__(self, compared: Comparison, trail: int) -> None:
        self._compared = compared
        self._faint = FAINT_SCORE * full_score(compared.after.xy, compared.after.scores)
        self._bones = all_bones(compared.skeleton)
        side = all_sides(compared.skeleton)
        palette = np.array([ImageColor.getrgb(colour) for colour in SIDE_COLOURS])
        self._point_colours = palette[side]
        self._bone_colours = palette[side[self._bones].max(axis=1)]
        self._mark_colours = np.array([ImageColor.getrgb(kind.colour) for kind in compared.kinds])
        self._ends = np.flatnonzero(np.bincount(self._bones.ravel(), minlength=len(side)) < 2)
        self._recent: deque[dict[int, int]] = deque(maxlen=trail + 1)  # each track's row

    def paint(self, shot: Shot) -> None:
        """Draw on ``shot.picture``."""
        after, before, rows = self._compared.after, self._compared.before, shot.rows
        tracks = np.zeros(len(rows), int) if after.tracks is None else after.tracks[rows]
        self._recent.append(
            {track: row for track, row in zip(tracks, rows, strict=True) if track >= 0}
        )
        side = max(shot.picture.shape[:2])
        letters = max(10, side // 90)
        size = np.fmax.reduce(body_size(after.xy[rows]), initial=0)
        radius = float(np.clip(size / 300, 1, max(1, side / 800)))

        strokes = []
        if before is not None:
            strokes += self._trails(before, _GREY, 0.6 * radius)
            strokes += self._skeletons(before, rows, _GREY, _GREY, 0.6 * radius)
        strokes += self._trails(after, self._point_colours[self._ends], radius)
        strokes += self._skeletons(after, rows, _WHITE, _WHITE, radius + 0.6)
        strokes += self._skeletons(after, rows, self._bone_colours, self._point_colours, radius)
        if before is not None:
            strokes += self._repairs(before, rows, radius)
        paint_strokes(shot.picture, np.concatenate(strokes))
        self._write_reasons(shot, letters, radius)
        self._write_key(shot, letters)

    def _opacity(self, poses: Poses, rows: IntArray) -> FloatArray:
        if poses.scores is None:
            return np.ones((len(rows), poses.xy.shape[1]))
        return np.where(poses.scores[rows] < self._faint, _FAINT_OPACITY, 1.0)

    def _skeletons(
        self, poses: Poses, rows: IntArray, bones: ArrayLike, points: ArrayLike, radius: float
    ) -> list[FloatArray]:
        xy, opacity = poses.xy[rows], self._opacity(poses, rows)
        start, end = self._bones.T
        faintest = np.minimum(opacity[:, start], opacity[:, end])
        return [
            _strokes(xy[:, start], xy[:, end], radius, bones, faintest),
            _strokes(xy, xy, 1.7 * radius, points, opacity),
        ]

    def _trails(self, poses: Poses, colours: ArrayLike, radius: float) -> list[FloatArray]:
        links = [
            (earlier[track], row, age)
            for age, (earlier, later) in enumerate(pairwise(self._recent), start=1)
            for track, row in later.items()
            if track in earlier
        ]
        start, end, age = np.array(links, int).reshape(-1, 3).T
        sure = (
            np.minimum(self._opacity(poses, start), self._opacity(poses, end))[:, self._ends] == 1
        )
        opacity = sure * (age / len(self._recent))[:, None]
        ends = [poses.xy[rows][:, self._ends] for rows in (start, end)]
        return [_strokes(ends[0], ends[1], radius, colours, opacity)]

    def _repairs(self, before: Poses, rows: IntArray, radius: float) -> list[FloatArray]:
        marks = self._compared.marks[rows]
        repaired = marks >= 0
        old, new = before.xy[rows][repaired], self._compared.after.xy[rows][repaired]
        colours = self._mark_colours[marks[repaired]]
        opacity = np.sqrt(self._opacity(self._compared.after, rows)[repaired])
        return [
            _strokes(old, new, 0.6 * radius, colours, opacity),
            _strokes(old, old, 1.5 * radius, colours, opacity),
            _strokes(new, new, 3 * radius, colours, opacity),
        ]

    def _write_reasons(self, shot: Shot, letters: int, radius: float) -> None:
        marks, xy = self._compared.marks[shot.rows], self._compared.after.xy[shot.rows]
        inside = ((xy >= 0) & (xy < shot.picture.shape[1::-1])).all(axis=-1)
        chosen = (marks >= 0) & inside
        for mark, (x, y) in zip(marks[chosen], xy[chosen], strict=True):
            if (kind := self._compared.kinds[mark]) not in _UNSPOKEN:
                patch = _text_patch(kind.word, kind.colour, max(9, letters * 3 // 4))
                _paste(shot.picture, patch, int(x + 4 * radius), int(y) - len(patch) // 2)

    def _write_key(self, shot: Shot, letters: int) -> None:
        entries = [("left", SIDE_COLOURS[1]), ("right", SIDE_COLOURS[2])]
        if self._compared.before is not None:
            entries = [
                ("before", BEFORE),
                *((f"after: {side}", colour) for side, colour in entries),
            ]
        # The other kinds are named where they lie, and a longer key would cover a small image.
        entries += [(kind.word, kind.colour) for kind in self._compared.kinds if kind in _UNSPOKEN]
        entries.append((shot.caption, _CAPTION))
        _paste_in_lines(
            shot.picture, [_text_patch(words, colour, letters) for words, colour in entries]
        )


def _strokes(
    start: FloatArray, end: FloatArray, radius: float, colours: ArrayLike, opacity: FloatArray
) -> FloatArray:
    """Return (strokes, 9) for ``paint_strokes``, without those that have an end missing."""
    strokes = np.empty((*opacity.shape, 9))
    strokes[..., :2], strokes[..., 2:4], strokes[..., 4] = start, end, radius
    strokes[..., 5:8], strokes[..., 8] = colours, opacity
    return np.asarray(strokes[(np.abs(strokes) < _FAR).all(axis=-1) & (opacity > 0)])


@lru_cache(maxsize=256)
def _text_patch(words: str, colour: str, size: int) -> Picture:
    """Return white ``words``, ``size`` pixels high, on a patch of ``colour``."""
    font = _font(size)
    image = Image.new("RGB", (int(font.getlength(words)) + size // 2, size * 4 // 3), colour)
    middle = image.width / 2, image.height / 2
    ImageDraw.Draw(image).text(middle, words, "white", font, anchor="mm")
    return np.asarray(image)


def _paste(picture: Picture, patch: Picture, x: int, y: int) -> None:
    """Put ``patch`` on ``picture`` with its top left at (x, y), or as near there as it fits."""
    height, width = np.minimum(patch.shape[:2], picture.shape[:2])
    left = min(max(x, 0), picture.shape[1] - width)
    top = min(max(y, 0), picture.shape[0] - height)
    picture[top : top + height, left : left + width] = patch[:height, :width]


def _paste_in_lines(picture: Picture, patches: list[Picture]) -> None:
    """Put ``patches`` along the top of ``picture``, as words in a paragraph."""
    x = y = 0
    for patch in patches:
        if x and x + patch.shape[1] > picture.shape[1]:
            x, y = 0, y + patch.shape[0]
        _paste(picture, patch, x, y)
        x += patch.shape[1]
