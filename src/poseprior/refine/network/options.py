"""What a user can choose about training the network refiner."""

from dataclasses import dataclass

from poseprior import rig
from poseprior.errors import PosepriorError
from poseprior.poses import Poses

_NOISE = 4.0


@dataclass(frozen=True)
class TrainingOptions:
    """How to train.

    Attributes:
        noise: Added to the poses, in per cent of body size; None is as ``noise_for`` says.
        self_supervised: Whether the loss is Eq. 12, which never sees true poses, or Eq. 11.
        species: Whose dictionary is used, and whose poses the rig makes.
        steps: How many batches to learn from.
        seed: For the first weights, the noise and the batches.
    """

    noise: float | None = None
    self_supervised: bool = False
    species: str = "generic"
    steps: int = 3000
    seed: int = 0

    def __post_init__(self) -> None:
        if self.noise is not None and not 0 <= self.noise <= 50:
            raise PosepriorError(f"expected noise from 0 to 50 per cent, found {self.noise:g}")
        if self.steps < 1:
            raise PosepriorError(f"expected at least 1 step, found {self.steps}")
        if not 0 <= self.seed < 2**63:
            raise PosepriorError(f"expected a seed of 0 or more, found {self.seed}")
        rig.check_species(self.species)

    def check_inputs(self, *, labels: bool, predictions: bool) -> None:
        """Refuse to train so, given which inputs there are."""
        if predictions and self.self_supervised:
            raise PosepriorError(
                "--self-supervised uses no labels: give the predictions in their place, alone"
            )
        if predictions and not labels:
            raise PosepriorError("--predictions needs the labels of the same images")
        if not self.self_supervised and not predictions and self.noise == 0:
            raise PosepriorError(
                "with --noise 0 and no --predictions, there are no errors to learn from"
            )

    def noise_for(self, labels: Poses | None, predictions: Poses | None) -> float:
        """Return the noise to add: by default 4%, or none to poses with errors of their own."""
        if self.noise is not None:
            return self.noise
        detected = self.self_supervised and labels is not None and not labels.labels
        return 0.0 if detected or predictions is not None else _NOISE
