"""The proportions, stance and habits of each species, and individuals drawn from them."""

import numpy as np

from poseprior.arrays import FloatArray
from poseprior.errors import PosepriorError

Build = dict[str, FloatArray]
"""One value of every trait for each individual. Lengths are in trunks, angles in degrees."""

# fmt: off
_COLUMNS = (
    "cat", "tiger", "dog", "bear", "horse", "cattle", "sheep", "deer", "elephant", "rabbit",
    "rodent",
)

# A typical adult, in centimetres; the last column is how much individuals differ, as a share.
# The trunk runs from withers to hip, the skull from poll to eye, and the muzzle on to the nose.
# Depth and width are the chest's, and the jaw is the head's depth.
_LENGTHS = {
    #                cat tiger   dog  bear horse   cow sheep  deer eleph  rabb   rod
    "trunk":      (   28,  106,   51,  100,  108,  112,   55,   78,  200,   18,  4.3,    0),
    "depth":      ( 13.5,   49, 27.5,   62,   73,   78,   38,   46,  175,   12,  2.2, 0.08),
    "width":      (   11,   36,   20,   52,   55,   60,   32,   32,  140,   11,  2.6,  0.1),
    "neck":       (    8,   33,   21,   42,   74,   50,   27,   48,   60,  4.5,    1, 0.11),
    "skull":      (  6.3,   21, 12.5,   23,   21,   19,   11,   14,   62,  4.6, 1.35, 0.06),
    "muzzle":     (  2.8,   14,   11,   17,   38,   32,   14,   20,   62,    4, 1.05, 0.13),
    "jaw":        (  5.2,   21, 10.5,   21,   26,   27,   13,   15,   95,  4.8,    1, 0.08),
    "eye_span":   (  3.6, 11.5,  6.5, 11.5,   20,   22, 10.5, 12.5,   66,  3.8, 0.85, 0.06),
    "ear_span":   (    6,   22,   11,   26,   15,   26,   12,   12,   80,  2.8,  1.1, 0.08),
    "ear":        (  4.6,   10,   11,    9,   16,   20,   11,   17,   75,    9,  1.1, 0.17),
    "antler":     (    3,    9,    6,    9,   14,   22,   14,   50,   30,    2,  0.6, 0.35),
    "tail":       (   25,   90,   38,   12,   90,   95,   20,   20,  120,    5,    8, 0.18),
    "scapula":    (    7,   25,   15,   27,   44,   42,   18,   27,   72,  5.8,  1.1, 0.04),
    "humerus":    (  9.8,   32,   18,   36,   32,   31, 15.5,   25,   88,  6.4,  1.2, 0.04),
    "forearm":    (  9.5,   29,   20,   33,   43,   33,   18,   30,   74,  6.2, 1.35, 0.04),
    "metacarpus": (  3.8,   13,  8.5,   11,   29,   23,   14,   26,   28,  2.1, 0.35, 0.05),
    "fingers":    (  2.6,   10,  5.5,   10,   18,   14,    8,   12,   16,  1.5, 0.35, 0.05),
    "femur":      ( 10.5,   37,   20,   43,   42,   41,   19,   30,  104,  8.2,  1.5, 0.04),
    "tibia":      ( 11.2,   33,   21,   32,   42,   39,   23,   35,   64,  9.2,  1.8, 0.04),
    "metatarsus": (  6.4,   20,   12,   17,   38,   33,   18,   35,   26,  5.6,  1.2, 0.05),
    "toes":       (    3,   10,  5.5,    9,   19,   14,    8,   12,   15,    3, 0.55, 0.05),
}

# Standing at ease, in degrees, and how much individuals differ. A limb bone slopes from the
# vertical, positive with its lower end forward; the neck, head and tail from the horizontal,
# positive upwards; and the ear outwards from upright. The back arches and the tail curls upwards.
_SLOPES = {
    #                cat tiger   dog  bear horse   cow sheep  deer eleph  rabb   rod
    "scapula":    (   35,   28,   30,   25,   30,   28,   30,   30,   15,   42,   45,    3),
    "humerus":    (  -45,  -33,  -42,  -22,  -45,  -45,  -45,  -45,  -18,  -52,  -55,    4),
    "forearm":    (    5,    3,    0,    4,    0,    0,    0,    0,    2,   15,   32,    1),
    "metacarpus": (   18,   14,   12,   48,    0,    0,    0,    0,    4,   40,   50,    2),
    "fingers":    (   70,   68,   65,   84,   38,   38,   35,   35,   42,   78,   85,    3),
    "femur":      (   32,   23,   27,   14,   22,   24,   28,   30,   12,   64,   58,    3),
    "tibia":      (  -50,  -40,  -45,  -20,  -30,  -34,  -38,  -42,  -14,  -58,  -55,    4),
    "metatarsus": (   12,   10,    5,   68,    2,    6,    5,    4,   18,   62,   45,    3),
    "toes":       (   70,   68,   65,   87,   35,   38,   35,   35,   52,   80,   78,    3),
    "arch":       (   12,    4,    6,   26,   -4,    0,    6,    8,   30,   62,   42,    5),
    "neck":       (   36,   24,   42,    8,   44,   24,   42,   52,   28,   48,   12,    5),
    "head":       (  -22,  -28,  -16,  -28,  -50,  -46,  -40,  -28,  -52,  -30,  -22,    4),
    "ear":        (   25,   35,   55,   42,   18,   85,   75,   45,  125,   18,   45,   16),
    "tail":       (  -22,  -52,  -24,  -60,  -54,  -68,  -64,  -56,  -68,    5,  -18,    8),
    "curl":       (   15,   22,   16,   -8,  -16,  -10,  -10,  -10,  -10,   20,    8,    5),
}

# From 0 to 1: whether it has hooves, how freely its spine bends and its tail moves, and how far
# it crouches with its feet set wide.
_MANNER = {
    #                cat tiger   dog  bear horse   cow sheep  deer eleph  rabb   rod
    "hoofed":     (    0,    0,    0,    0,    1,    1,    1,    1,  0.7,    0,    0),
    "supple":     (    1,  0.8, 0.75,  0.6,  0.3, 0.25, 0.35, 0.45, 0.15,  0.8,    1),
    "wagging":    (    1, 0.55,    1,  0.2, 0.35,  0.3,  0.4,  0.6, 0.25,  0.3,  0.5),
    "sprawl":     (  0.1, 0.05,  0.1,  0.2,    0, 0.05, 0.05,    0, 0.05,  0.5,    1),
}

# How often it is seen at each activity, in per cent.
_HABITS = {
    #                cat tiger   dog  bear horse   cow sheep  deer eleph  rabb   rod
    "stand":      (   14,   16,   22,   20,   27,   32,   32,   32,   36,   40,   26),
    "walk":       (   27,   42,   20,   38,   24,   22,   20,   22,   38,    4,   24),
    "trot":       (    6,    5,   11,    0,   13,    3,    4,    6,    0,    0,   12),
    "pace":       (    2,    3,    3,    6,    2,    1,    1,    1,    6,    0,    0),
    "gallop":     (    6,    5,    9,    4,   10,    3,    4,    8,    0,   12,    4),
    "turn":       (    7,    9,    6,    7,    5,    6,    6,    6,   10,    2,   12),
    "graze":      (    5,    4,    5,    8,   12,   19,   21,   15,    6,   12,    7),
    "sit":        (   16,    5,   13,    6,    0,    0,    0,    0,    0,   18,    6),
    "lie":        (   10,    7,    7,    6,    3,   12,   10,    8,    2,    7,    2),
    "loll":       (    5,    3,    3,    2,    2,    2,    1,    1,    2,    1,    0),
    "rear":       (    2,    1,    1,    3,    2,    0,    1,    1,    0,    4,    7),
}

# Its share of the generic animal.
GENERIC_SHARES = (0.11, 0.18, 0.17, 0.06, 0.12, 0.09, 0.06, 0.09, 0.03, 0.03, 0.06)
# fmt: on

SPECIES = ("generic", *_COLUMNS)
DIMENSIONS = tuple(_LENGTHS)
ACTIVITIES = tuple(_HABITS)

_LEG_BONES = DIMENSIONS[DIMENSIONS.index("scapula") :]
_HEAD_PARTS = ("skull", "muzzle", "jaw", "eye_span", "ear_span", "ear")


def check_species(species: str) -> None:
    """Refuse a name that is not among ``SPECIES``."""
    if species not in SPECIES:
        raise PosepriorError(f"unknown species {species!r}: choose one of {', '.join(SPECIES)}")


def sample_builds(count: int, species: str, rng: np.random.Generator) -> Build:
    """Draw ``count`` individuals.

    The traits are the dimensions, NAME_slope, the manners, ACTIVITY_share, and "metres" for the
    trunk's real length.
    """
    ancestry = _ancestry(count, species, rng)

    table = np.array(list(_LENGTHS.values()))
    typical = (table[:, :-1] / table[0, :-1]) @ ancestry
    lengths = typical * np.exp(table[:, -1:] * rng.standard_normal(typical.shape))
    build = dict(zip(DIMENSIONS, lengths, strict=True))
    # Breed, age and condition scale whole parts together.
    variety = 1.5 if species in ("generic", "dog") else 1.0
    for part, spread in ((_LEG_BONES, 0.06), (_HEAD_PARTS, 0.07), (("depth", "width"), 0.04)):
        scale = np.exp(variety * spread * rng.standard_normal(count))
        for name in part:
            build[name] *= scale
    # The young have large, short faces.
    youth = np.maximum(rng.standard_normal(count) - 0.6, 0)
    for name in _HEAD_PARTS:
        build[name] *= 1 + (0.05 if name == "muzzle" else 0.2) * youth
    build["metres"] = np.exp(np.log(table[0, :-1] / 100) @ ancestry)

    table = np.array(list(_SLOPES.values()), float)
    stance = table[:, :-1] @ ancestry + table[:, -1:] * rng.standard_normal((len(table), count))
    build.update(zip((f"{name}_slope" for name in _SLOPES), stance, strict=True))
    build.update(zip(_MANNER, np.array(list(_MANNER.values())) @ ancestry, strict=True))
    shares = np.array(list(_HABITS.values())) / 100 @ ancestry
    build.update(zip((f"{name}_share" for name in ACTIVITIES), shares, strict=True))
    return build


def habits(build: Build) -> FloatArray:
    """Return (activities, individuals): the share of its time that each spends on each."""
    return np.stack([build[f"{name}_share"] for name in ACTIVITIES])


def _ancestry(count: int, species: str, rng: np.random.Generator) -> FloatArray:
    """Return (species, count) weights. A generic animal lies between two species, nearer one."""
    check_species(species)
    pure = np.eye(len(_COLUMNS))
    if species != "generic":
        return pure[:, np.full(count, _COLUMNS.index(species))]
    first, second = rng.choice(len(_COLUMNS), (2, count), p=GENERIC_SHARES)
    share = 0.5 * rng.random(count) ** 2
    return np.asarray((1 - share) * pure[:, first] + share * pure[:, second])


def activity_index(activity: str) -> int:
    """Return the activity's place in ``ACTIVITIES``."""
    if activity not in ACTIVITIES:
        raise PosepriorError(
            f"unknown activity {activity!r}: choose one of {', '.join(ACTIVITIES)}"
        )
    return ACTIVITIES.index(activity)
