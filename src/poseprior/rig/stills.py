"""Independent poses of many individuals."""

import numpy as np

from poseprior.arrays import FloatArray
from poseprior.rig import motion, postures
from poseprior.rig.bones import Figure
from poseprior.rig.species import ACTIVITIES, Build, activity_index, habits, sample_builds


def sample_poses(
    count: int, species: str = "generic", seed: int = 0, activity: str | None = None
) -> FloatArray:
    """Draw (count, landmarks, 3) poses, each of another individual.

    Each faces +x, with the middle of its back above the origin and the ground at z = 0. The unit
    is the trunk, from withers to hip. Without an ``activity``, they follow the species' habits.
    """
    rng = np.random.default_rng(seed)
    return sample_figures(sample_builds(count, species, rng), rng, activity).landmarks()


def sample_figures(build: Build, rng: np.random.Generator, activity: str | None = None) -> Figure:
    """Catch each individual at a random moment."""
    count = len(build["trunk"])
    if activity is None:
        chosen = (habits(build).cumsum(axis=0)[:-1] < rng.random(count)).sum(axis=0)
    else:
        chosen = np.full(count, activity_index(activity))
    doing = {name: (chosen == index).astype(float) for index, name in enumerate(ACTIVITIES)}

    def noise(rows: int, seconds: float) -> FloatArray:
        return rng.standard_normal((rows, count), dtype=np.float32).clip(-2.8, 2.8)

    side, phase = rng.choice([-1.0, 1.0], count), rng.random(count)
    aims = postures.aim(build, doing, side, noise)
    rhythm = motion.choose_rhythm(build, doing, side, np.zeros((2, 2, 1)), noise)
    curvature = motion.curvature(aims, doing)
    motion.add_stride(aims, build, rhythm, phase)

    # A footprint lies where the body will be, or was, at that foot's mid-stance.
    cycle = (phase - rhythm.delays) % 1
    travel = rhythm.gait["stride"] * (motion.swing_progress(rhythm, cycle) - cycle)
    swerve = travel * curvature
    trunk = postures.place_trunk(build, aims)
    spots = postures.footing(trunk, aims) * np.exp(1j * swerve) + travel * np.exp(0.5j * swerve)
    return postures.complete(trunk, build, aims, spots)
