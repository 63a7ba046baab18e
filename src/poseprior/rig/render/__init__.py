"""Pictures of the rig: flesh on its bones, a coat on the flesh, and a scene around it."""

from poseprior.rig.render.scenes import Render, render

__all__ = ["Render", "render"]
