"""Procedural colour: noise, coats, light and backgrounds. Colours run from 0 to 1."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from poseprior.arrays import Float32Array, FloatArray, IntArray
from poseprior.rig.render.flesh import Part

# fmt: off
_COLOURS = {
    "orange": (0.80, 0.48, 0.20), "tawny": (0.72, 0.56, 0.36), "chestnut": (0.48, 0.25, 0.13),
    "brown": (0.30, 0.20, 0.14), "black": (0.10, 0.09, 0.09), "grey": (0.48, 0.46, 0.44),
    "white": (0.88, 0.86, 0.80),
}

# The usual colours, and how often a coat is plain, striped, spotted and patched.
_COATS = {
    "cat":      ("orange tawny grey grey black white brown",          (3, 4, 2, 2)),
    "tiger":    ("orange orange orange tawny tawny white",            (1, 12, 1, 0)),
    "dog":      ("tawny tawny chestnut brown black grey white",       (6, 0.3, 0.5, 4)),
    "bear":     ("brown brown black tawny white",                     (9, 0, 0, 1)),
    "horse":    ("chestnut chestnut brown brown black grey white tawny", (12, 1, 1, 2)),
    "cattle":   ("chestnut brown black white white tawny",            (5, 0, 0.5, 4)),
    "sheep":    ("white white white tawny grey brown",                (9, 0, 0, 1)),
    "deer":     ("tawny tawny chestnut brown grey",                   (7, 0.3, 2, 0)),
    "elephant": ("grey grey brown",                                   (1, 0, 0, 0)),
    "rabbit":   ("tawny grey brown white black",                      (7, 0, 0.5, 2)),
    "rodent":   ("black black brown grey white white",                (8, 0, 0, 1)),
}

_GROUNDS = np.array([
    (0.33, 0.42, 0.20), (0.48, 0.52, 0.28), (0.20, 0.26, 0.15), (0.62, 0.54, 0.42),
    (0.42, 0.35, 0.27), (0.52, 0.52, 0.50), (0.76, 0.72, 0.62), (0.2, 0.2, 0.2), (0.85, 0.86, 0.88),
])
# fmt: on
_SKY = np.array([0.72, 0.79, 0.88])
_ANY_COAT = 0.12  # the share of animals in a coat of any colour and pattern
_OCTAVES = 14  # of noise, half an octave apart, the finest 0.6 pixels wide


@lru_cache(maxsize=2)
def _noise_fields(side: int) -> Float32Array:
    frequency = np.hypot(np.fft.fftfreq(2 * side)[:, None], np.fft.rfftfreq(2 * side))
    rng = np.random.default_rng(0)
    fields = []
    for octave in range(_OCTAVES):
        width = 0.6 * 2 ** (octave / 2)
        spectrum = np.fft.rfft2(rng.standard_normal((2 * side, 2 * side)))
        field = np.fft.irfft2(spectrum * np.exp(-2 * (np.pi * width * frequency) ** 2))
        fields.append((field - field.mean()) / field.std())
    return np.array(fields, np.float32)


def noise(side: int, width: float, rng: np.random.Generator) -> Float32Array:
    """Return (side, side) smooth noise of unit variance, in blobs of about ``width`` pixels."""
    octave = min(max(round(2 * np.log2(width / 0.6)), 0), _OCTAVES - 1)
    top, left = rng.integers(side, size=2)
    return _noise_fields(side)[octave, top : top + side, left : left + side]


def _ramp(values: Float32Array, middle: float, width: float) -> Float32Array:
    return ((values - float(middle)) / float(width) + 0.5).clip(0, 1)


def _mixed(colour: Float32Array, other: FloatArray, share: Float32Array) -> Float32Array:
    """Move (3, ...) towards one other colour."""
    shaped = np.asarray(other, np.float32).reshape(3, *[1] * share.ndim)
    return colour + (shaped - colour) * share


def _varied(colour: FloatArray | tuple[float, ...], rng: np.random.Generator) -> FloatArray:
    return np.asarray(colour * np.exp(rng.normal(0, 0.15) + rng.normal(0, 0.05, 3)))


def background(side: int, horizon: float, rng: np.random.Generator) -> Float32Array:
    """Return (3, side, side): ground, and something else above the row ``horizon``."""

    def terrain() -> Float32Array:
        first, second = (_varied(each, rng) for each in rng.choice(_GROUNDS, 2))
        blotches = noise(side, rng.uniform(6, 40), rng) + 0.4 * noise(side, rng.uniform(1, 5), rng)
        share = _ramp(blotches, rng.normal(0.5, 0.7), rng.uniform(0.5, 5))
        rough = 0.2 * rng.random() ** 1.5
        grain = sum(rough * rng.random() * noise(side, width, rng) for width in (0.6, 1.3, 4))
        return _mixed(first.astype(np.float32)[:, None, None], second, share) * (1 + grain)

    picture = terrain()
    rows = np.arange(side, dtype=np.float32)[:, None]
    for last in (horizon, horizon - rng.uniform(0.05, 0.8) * side):
        if last > 0:
            ragged = rng.exponential(4) * noise(side, rng.uniform(2, 30), rng)
            above = _ramp(last - rows + ragged, 0, rng.uniform(1, 8))
            if last == horizon:
                picture += (terrain() - picture) * above
            else:
                picture = _mixed(picture, _varied(_SKY, rng), above)
    return picture


@dataclass(frozen=True, eq=False)
class Surface:
    """What is foremost at each pixel that something covers.

    Attributes:
        side: The picture's width and height.
        pixels: Those pixels' rows and columns.
        cone: (pixels,) which cone.
        normal: (3, pixels) in the camera's frame.
        stripes: (pixels,) a wave across each part, from -1 to 1.
        extremity: (pixels,) from 0 on the trunk to 1 at the feet and the tips of ears and tail.
    """

    side: int
    pixels: tuple[IntArray, ...]
    cone: IntArray
    normal: Float32Array
    stripes: Float32Array
    extremity: Float32Array

    def noise(self, width: float, rng: np.random.Generator) -> Float32Array:
        return np.asarray(noise(self.side, width, rng)[self.pixels])


def coat(
    surface: Surface,
    parts: IntArray,
    species: str,
    trunk: float,
    back: FloatArray,
    rng: np.random.Generator,
) -> Float32Array:
    """Return the surface's colour (3, pixels) before it is lit.

    ``trunk`` is that length in pixels, and ``back`` points from the belly to the back.
    """
    names, odds = _COATS[species]
    base = _varied(_COLOURS[rng.choice(names.split())], rng)
    if rng.random() < _ANY_COAT:
        base, odds = rng.uniform(0.1, 0.8) * np.exp(rng.normal(0, 0.25, 3)), (1, 1, 1, 1)
    pattern = rng.choice(4, p=np.divide(odds, sum(odds)))
    dark, pale = (_varied(_COLOURS[name], rng) for name in ("black", "white"))
    mottle = surface.noise(0.08 * trunk, rng)
    colour = base.astype(np.float32)[:, None] * (1 + rng.uniform(0.03, 0.15) * mottle)

    underside = 0.12 * mottle - np.float32(back) @ surface.normal
    countershading = rng.uniform(0.5, 1) if pattern == 1 else max(rng.uniform(-0.7, 0.9), 0)
    colour = _mixed(colour, pale, countershading * _ramp(underside, rng.uniform(0.2, 0.6), 0.7))
    points = _ramp(surface.extremity + 0.1 * mottle, rng.uniform(0.4, 0.9), rng.uniform(0.1, 0.8))
    tip = pale if pattern == 1 or rng.random() < 0.5 else dark
    colour = _mixed(colour, tip, max(rng.uniform(-0.6, 1), 0) * points)
    if pattern == 1:
        broken = surface.stripes + 0.35 * surface.noise(0.035 * trunk, rng)
        marks = _ramp(broken - 0.6 * surface.extremity, rng.uniform(0.1, 0.8), 0.5)
        colour = _mixed(colour, dark, rng.uniform(0.65, 1) * marks)
    elif pattern == 2:
        spots = _ramp(
            surface.noise(rng.uniform(0.01, 0.03) * trunk, rng), rng.uniform(0.5, 1.3), 0.5
        )
        colour = _mixed(colour, dark if rng.random() < 0.6 else pale, spots)
    elif pattern == 3:
        patches = surface.noise(rng.uniform(0.08, 0.25) * trunk, rng) + 0.2 * mottle
        colour = _mixed(colour, dark if base.mean() > 0.5 else pale, _ramp(patches, 0.4, 0.15))

    own = {Part.EYE: dark / 3, Part.NOSE: dark + rng.random() * base / 2, Part.HORN: pale * 0.6}
    own[Part.HOOF] = dark + rng.random() * pale / 3
    if species == "horse" and pattern != 1:
        own[Part.HAIR] = dark if rng.random() < 0.6 else _varied(base, rng)
    palette = rng.uniform(0.05, 0.8, (len(parts), 1)) * np.exp(rng.normal(0, 0.1, (len(parts), 3)))
    for part, each in own.items():
        palette[parts == part] = each
    bare = np.isin(parts, [*own, Part.PROP])[surface.cone]
    colour[:, bare] = palette[surface.cone[bare]].T
    return colour * (1 + rng.uniform(0.01, 0.1) * surface.noise(rng.uniform(0.6, 1.2), rng))


def lit(
    colour: Float32Array,
    surface: Surface,
    sun: FloatArray,
    up: FloatArray,
    rng: np.random.Generator,
) -> Float32Array:
    """Light (3, pixels) by the sun and the sky, from those directions, with some gloss."""
    muscles = 0.06 * surface.noise(rng.uniform(3, 8), rng)
    direct = (np.float32(sun) @ surface.normal + muscles).clip(0)
    sky = 0.75 + 0.3 * (np.float32(up) @ surface.normal) + muscles
    sunny = rng.uniform(0.05, 0.7)
    halfway = sun - (0, 0, 1)
    glint = (np.float32(halfway / np.linalg.norm(halfway)) @ surface.normal + muscles / 2).clip(
        0, 1
    )
    gloss = 0.2 * rng.random() ** 2
    return np.asarray(colour * (1.2 * sunny * direct + (1.1 - sunny) * sky) + gloss * glint**12)


def photographed(picture: Float32Array, rng: np.random.Generator) -> Float32Array:
    """Give (3, side, side) a camera's faults: uneven light, a cast, haze, blur and grain."""
    side = picture.shape[1]
    dapple = _ramp(noise(side, rng.uniform(10, 50), rng), 0.3, rng.uniform(0.3, 3))
    picture = picture * (1 - 0.6 * rng.random() ** 3 * dapple)
    picture *= np.float32(np.exp(rng.normal(-0.12, 0.22) + rng.normal(0, 0.04, (3, 1, 1))))
    picture += 0.15 * rng.random() ** 3
    blur = rng.uniform(0.08, 0.3)
    for lines in (picture, picture.swapaxes(1, 2)):
        lines[:, 1:-1] += blur * (lines[:, 2:] + lines[:, :-2] - 2 * lines[:, 1:-1])
    picture += 0.025 * rng.random() ** 2 * noise(side, 0.6, rng)
    return picture.clip(0, 1)
