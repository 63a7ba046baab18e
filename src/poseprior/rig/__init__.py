"""An articulated quadruped: the source of 3D poses and motions that priors start from."""

from poseprior.rig.cameras import VIEWS, camera_at, project, sample_cameras, to_camera
from poseprior.rig.motion import GAITS, LEGS, sample_motion
from poseprior.rig.species import ACTIVITIES, SPECIES, check_species
from poseprior.rig.stills import sample_poses

__all__ = [
    "ACTIVITIES",
    "GAITS",
    "LEGS",
    "SPECIES",
    "VIEWS",
    "camera_at",
    "check_species",
    "project",
    "sample_cameras",
    "sample_motion",
    "sample_poses",
    "to_camera",
]
