"""From images to first poses: heatmap detectors, taught by renders, pictures and labels."""

from poseprior.errors import needs_extra

with needs_extra("detect", "Looking at pictures"):
    from poseprior.detect.detection import Detection, check_output, detect
    from poseprior.detect.model import Detector, load_detector
    from poseprior.detect.recipe import Recipe
    from poseprior.detect.training import train_detector

__all__ = [
    "Detection",
    "Detector",
    "Recipe",
    "check_output",
    "detect",
    "load_detector",
    "train_detector",
]
