"""The paper's optimiser: ``solve`` is Algorithm 2, and the rest fits it to a file."""

from poseprior.refine.admm.calibration import Calibration, calibrate
from poseprior.refine.admm.refiner import estimate
from poseprior.refine.admm.solver import Solution, solve

__all__ = ["Calibration", "Solution", "calibrate", "estimate", "solve"]
