"""Whole pictures: an animal before a camera, among props, on the ground."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter

from poseprior.arrays import BoolArray, Float32Array, FloatArray, IntArray
from poseprior.kernels.cones import draw_cones
from poseprior.kernels.runtime import in_parallel
from poseprior.rig.cameras import VIEWS, sample_cameras
from poseprior.rig.render import paint
from poseprior.rig.render.flesh import PARTS, Part, sample_flesh
from poseprior.rig.species import GENERIC_SHARES, SPECIES, check_species, sample_builds
from poseprior.rig.stills import sample_figures
from poseprior.schemes.landmarks import LANDMARKS

_BATCH = 64  # animals posed together
_CUT = 0.1  # the share of animals that stand partly outside the frame
_OCCLUDED, _LADEN = 0.2, 0.3  # the shares behind a prop, and of horses that carry something
_BLEND = 0.035  # trunks, over which flesh runs together
_ANTLERS = np.array(["antler" in name for name in LANDMARKS])
_WITHERS, _BACK, _CROUP, _BELLY = map(LANDMARKS.index, ("withers", "back_middle", "croup", "belly"))


@dataclass(frozen=True, eq=False)
class Render:
    """One picture.

    Attributes:
        picture: (size, size, 3) RGB.
        xy: (landmarks, 2) pixels, inside the picture or not; NaN for what the animal lacks.
        visible: (landmarks,) whether each is in the picture, with nothing in front of its flesh.
        box: Left, top, width and height of the whole animal.
        species: Which it is.
    """

    picture: NDArray[np.uint8]
    xy: FloatArray
    visible: BoolArray
    box: FloatArray
    species: str


@dataclass(frozen=True, eq=False)
class _Shot:
    """An animal's flesh (cones, 2, 5) and landmarks, in the world, and the camera's rotation."""

    species: str
    flesh: FloatArray
    xyz: FloatArray
    camera: FloatArray


def render(
    count: int,
    species: str = "generic",
    seed: int = 0,
    *,
    size: int = 252,
    views: str | Sequence[str] | Mapping[str, float] = VIEWS,
    fill: tuple[float, float] = (0.7, 0.95),
    empty: float = 0.0,
) -> Iterator[Render]:
    """Yield pictures of ``count`` individuals, each in a scene of its own.

    Args:
        count: How many.
        species: One of ``SPECIES``; "generic" mixes them all.
        seed: The same one gives the same pictures.
        size: Their width and height in pixels.
        views: As for ``sample_cameras``.
        fill: The least and the most of a picture that the animal spans.
        empty: The share of scenes from which the animal is left out. Their landmarks are NaN.
    """
    check_species(species)
    cameras = sample_cameras(count, seed, views)
    for start in range(0, count, _BATCH):
        shots = _shots(species, cameras[start : start + _BATCH], [seed, 2, start])

        def draw(part: slice, shots: list[_Shot] = shots, start: int = start) -> Render:
            rng = np.random.default_rng([seed, 3, start + part.start])
            return _draw(shots[part.start], size, rng.uniform(*fill), rng.random() < empty, rng)

        yield from in_parallel(draw, len(shots), 1)


def _shots(species: str, cameras: FloatArray, seed: list[int]) -> list[_Shot]:
    rng = np.random.default_rng(seed)
    kinds = np.full(len(cameras), species)
    if species == "generic":
        kinds = rng.choice(SPECIES[1:], len(cameras), p=GENERIC_SHARES)
    shots: dict[int, _Shot] = {}
    for kind in np.unique(kinds).tolist():
        rows = np.flatnonzero(kinds == kind)
        build = sample_builds(len(rows), kind, rng)
        figure = sample_figures(build, rng)
        bodies = zip(rows, sample_flesh(figure, build, kind, rng), figure.landmarks(), strict=True)
        shots |= {int(row): _Shot(kind, flesh, xyz, cameras[row]) for row, flesh, xyz in bodies}
    return [shots[row] for row in range(len(cameras))]


@dataclass(frozen=True, eq=False)
class _Lens:
    """A perspective camera, ``distance`` from ``middle``, which it shows at pixel ``centre``."""

    rotation: FloatArray
    middle: FloatArray
    distance: float
    scale: float = 1.0
    centre: FloatArray | float = 0.0

    def __call__(self, spheres: FloatArray) -> FloatArray:
        """Take (..., 3 or more) from the world to pixels. The fourth number is a radius."""
        seen = spheres.copy()
        seen[..., :3] = (spheres[..., :3] - self.middle) @ self.rotation.T
        seen[..., :4] *= self.scale / np.maximum(1 + seen[..., 2:3] / self.distance, 0.3)
        seen[..., :2] += self.centre
        return seen


def _bounds(cones: FloatArray) -> tuple[FloatArray, FloatArray]:
    centres, radii = cones[..., :2], cones[..., 3:4]
    return (centres - radii).min(axis=(0, 1)), (centres + radii).max(axis=(0, 1))


def _aim(shot: _Shot, flesh: FloatArray, size: int, fill: float, rng: np.random.Generator) -> _Lens:
    lens = _Lens(shot.camera, shot.xyz.mean(axis=0), 3.5 / rng.uniform(0.1, 1))
    low, high = _bounds(lens(flesh))
    scale = fill * size / (high - low).max()
    slack = (size - scale * (high - low)) * rng.uniform(-0.35, 0.35, 2)
    if rng.random() < _CUT:
        axis = int(rng.random() < 0.3)
        beyond = rng.uniform(-0.4, -0.1) * scale * (high - low)[axis]
        slack[axis] = rng.choice([-1, 1]) * (size / 2 - scale * (high - low)[axis] / 2 - beyond)
    return replace(lens, scale=scale, centre=size / 2 + slack - scale * (low + high) / 2)


def _load(xyz: FloatArray, rng: np.random.Generator) -> FloatArray:
    """Return the cones of a saddle and of someone astride it, in the world."""
    seat = 0.6 * xyz[_BACK] + 0.4 * xyz[_WITHERS]
    lean, knee = rng.normal(0.03, 0.06), rng.uniform(0.1, 0.25)
    links: list[tuple[tuple[float, ...], ...]] = [
        ((-0.12, 0, -0.2, 0.27), (0.08, 0, -0.2, 0.27)),
        ((0, 0, 0.12, 0.14), (lean, 0, 0.48, 0.14)),
        ((lean, 0, 0.72, 0.09), (lean, 0, 0.77, 0.09)),
    ]
    for side in (-1, 1):
        links += [
            ((0, 0.1 * side, 0.08, 0.1), (knee, 0.28 * side, -0.22, 0.06)),
            ((knee, 0.28 * side, -0.22, 0.06), (0.08, 0.32 * side, -0.62, 0.045)),
            ((lean, 0.18 * side, 0.5, 0.05), (0.25, 0.12 * side, 0.2, 0.035)),
        ]
    return np.asarray(np.pad(np.array(links), ((0, 0), (0, 0), (0, 1))) + np.append(seat, (0, 0)))


def _props(
    count: int, size: int, depth: float, widest: float, rng: np.random.Generator
) -> FloatArray:
    """Return posts, rails, branches and boulders (props, 2, 5) in pixels."""
    angle = rng.choice([0, np.pi / 2], count) + rng.normal(0, 1, count) * rng.random(count) ** 2
    radius = size * np.exp(rng.uniform(np.log(0.003), np.log(widest), count))
    length = size * rng.uniform(0.05, 1, count) * np.minimum(0.02 * size / radius, 1)
    reach = length[:, None] * np.stack([np.cos(angle), np.sin(angle)], axis=1)
    cones = np.zeros((count, 2, 5))
    cones[..., :2] = rng.uniform(0, size, (count, 1, 2)) + reach[:, None] * [[-1], [1]]
    cones[..., 2] = depth
    cones[..., 3] = radius[:, None] * rng.uniform(0.7, 1, (count, 2))
    return cones


def _shadow(flesh: FloatArray, lens: _Lens, sun: FloatArray, size: int) -> Float32Array:
    """Return (size, size): 1 where the flesh keeps the sun off the ground."""
    coarse = 3
    flat = flesh.copy()
    flat[..., :3] -= flesh[..., 2:3] * sun / sun[2]
    flat[..., 3] *= 0.3 + 0.7 * abs(lens.rotation[2, 2])
    blank = np.zeros((size // coarse + 1,) * 2, np.float32)
    cones = (lens(flat) / coarse).astype(np.float32)
    covered = draw_cones(cones, np.zeros((len(flat), 3), np.float32), blank, 1.0)[1] >= 0
    soft = uniform_filter(covered.astype(np.float32), 3)
    return np.asarray(soft.repeat(coarse, axis=0).repeat(coarse, axis=1)[:size, :size])


def _draw(shot: _Shot, size: int, fill: float, empty: bool, rng: np.random.Generator) -> Render:
    grown = shot.flesh[:, 0, 3] > 0
    flesh, parts = shot.flesh[grown], PARTS[grown]
    lens = _aim(shot, flesh, size, fill, rng)
    body, marks = lens(flesh), lens(shot.xyz)
    low, high = _bounds(body)
    sun = np.append(rng.normal(0, 0.6, 2), 1) - 0.6 * shot.camera[2] * (1, 1, 0)
    sun /= np.linalg.norm(sun)

    ground = lens(np.append(lens.middle[:2], 0))[1]
    horizon = ground - rng.uniform(0.1, 1) * size - 3 * size * abs(shot.camera[2, 2]) ** 1.5
    picture = paint.background(size, horizon, rng)
    props = [_props(rng.geometric(0.15 if empty else 0.3) - 1, size, 3 * size, 0.15, rng)]
    if rng.random() < _OCCLUDED:
        props.append(_props(int(rng.integers(1, 4)), size, -3 * size, 0.09 * fill, rng))
    if shot.species == "horse" and rng.random() < _LADEN:
        props.append(lens(_load(shot.xyz, rng)))
    if empty:
        body, parts = body[:0], parts[:0]
    elif shot.camera[2, 2] < 0.1:
        picture *= 1 - rng.uniform(0, 0.6) * _shadow(flesh, lens, sun, size)
    cones = np.concatenate([body, *props])
    parts = np.append(parts, np.full(len(cones) - len(body), Part.PROP))

    depth, surface = _surface(cones, parts, marks, lens.scale, size, rng)
    back = _unit(marks[_BACK] - marks[_BELLY])
    colour = paint.coat(surface, parts, shot.species, lens.scale, back, rng)
    colour = paint.lit(colour, surface, shot.camera @ sun, shot.camera[:, 2], rng)
    # What lies beyond the trunk, as the far legs do, is in its shade.
    beyond = (depth[surface.pixels] - float(marks[_BELLY, 2])) / float(0.15 * lens.scale)
    shade = 1 - rng.uniform(0.05, 0.5) * (beyond + 0.5).clip(0, 1) * (
        parts[surface.cone] != Part.PROP
    )
    rows, columns = surface.pixels
    picture[:, rows, columns] = colour * shade
    pixels = (255 * paint.photographed(picture, rng)).astype(np.uint8).transpose(1, 2, 0)

    lacking = empty | (_ANTLERS & (Part.HORN not in parts))
    xy = np.where(lacking[:, None], np.nan, marks[:, :2])
    visible = ~lacking & _in_sight(marks, lens(flesh), depth)
    return Render(pixels.copy(), xy, visible, np.append(low, high - low), shot.species)


def _unit(vectors: FloatArray) -> FloatArray:
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-9))


def _surface(
    cones: FloatArray,
    parts: IntArray,
    marks: FloatArray,
    trunk: float,
    size: int,
    rng: np.random.Generator,
) -> tuple[Float32Array, paint.Surface]:
    """Return the depth buffer and what it shows. ``trunk`` is that length in pixels."""
    grain = _unit(cones[:, 1, :3] - cones[:, 0, :3])
    grain[parts == Part.TRUNK] = _unit(marks[_WITHERS] - marks[_CROUP])
    grain *= 2 * np.pi / (rng.uniform(0.06, 0.12) * trunk)
    wobble = rng.uniform(0.8, 2) * paint.noise(size, 0.06 * trunk, rng)
    depth, foremost, sums = draw_cones(
        cones.astype(np.float32), grain.astype(np.float32), wobble, _BLEND * trunk
    )
    pixels = np.nonzero(foremost >= 0)
    values = sums[pixels].T.copy()
    normal = values[:3] / (np.linalg.norm(values[:3], axis=0) + 1e-9)
    return depth, paint.Surface(size, pixels, foremost[pixels], normal, *values[3:5] / values[5])


def _in_sight(marks: FloatArray, body: FloatArray, depth: Float32Array) -> BoolArray:
    """Say which landmarks are in the picture, no deeper under its surface than in their flesh."""
    axis = body[:, 1, :4] - body[:, 0, :4]
    offset = marks[:, None] - body[:, 0, :3]
    along = ((offset * axis[:, :3]).sum(-1) / ((axis[:, :3] ** 2).sum(-1) + 1e-9)).clip(0, 1)
    radius = body[:, 0, 3] + along * axis[:, 3]
    apart = np.linalg.norm(offset - along[..., None] * axis[:, :3], axis=-1) / radius
    near = apart <= np.maximum(apart.min(axis=1, keepdims=True), 1)
    inside = ((marks[:, :2] >= 0) & (marks[:, :2] < len(depth))).all(axis=1)
    column, row = marks[:, :2].astype(int).clip(0, len(depth) - 1).T
    return np.asarray(
        inside & (marks[:, 2] - depth[row, column] < 1.3 * (radius * near).max(axis=1))
    )
