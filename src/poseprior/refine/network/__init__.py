"""The paper's network refiner (Section 4.3.2). Importing it loads PyTorch, which is an extra."""

from poseprior.errors import needs_extra

with needs_extra("network", "The network refiner"):
    import poseprior.neural.runtime  # noqa: F401
