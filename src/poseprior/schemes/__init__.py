"""Keypoint names and the anatomy behind them."""

from poseprior.schemes.body import Body, Leg, Skeleton
from poseprior.schemes.landmarks import LANDMARKS
from poseprior.schemes.matching import resolve
from poseprior.schemes.scheme import Scheme, built_in_schemes, load_scheme

__all__ = [
    "LANDMARKS",
    "Body",
    "Leg",
    "Scheme",
    "Skeleton",
    "built_in_schemes",
    "load_scheme",
    "resolve",
]
