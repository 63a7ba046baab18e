"""What a user can choose about training a detector."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from poseprior import rig
from poseprior.detect.backbones import FROZEN, backbone_named
from poseprior.detect.self_training import METHODS
from poseprior.errors import PosepriorError
from poseprior.wording import option

_SMALLEST_SIZE = 64


class Budget(NamedTuple):
    """The fields of a recipe whose defaults depend on whether it adapts."""

    steps: int
    batch_size: int
    hold_out: float


_FROM_LABELS, _ADAPTING = Budget(2400, 32, 0.05), Budget(1500, 16, 0.0)


@dataclass(frozen=True)
class Recipe:
    """How to train a detector. What is None depends on whether it adapts.

    Attributes:
        backbone: "resnet", "resnet50", "hrnet" or "hourglass", or "dinov2" to adapt.
        pretrained: Whether to start from timm's weights, where it has them.
        weights: A copy of those weights, as a safetensors file, in place of a download.
        steps: How many batches to train on, however many labels there are.
        batch_size: Crops in a batch.
        learning_rate: The rate at its peak; None takes the backbone's own.
        size: Crops have about ``size`` x ``size`` pixels, in the shape of the labelled animals.
        rotation: The usual turn of a crop, in degrees.
        mirror: Whether to mirror crops; None does so if every name's side is understood.
        scheme: A built-in scheme's name or a TOML file; None goes by the keypoints' names.
        hold_out: The share of labelled images that is scored and never trained on.
        seed: For the first weights, the split and the augmentation.
        adapt: How to learn from unlabelled pictures: "prior", "cc-ssl" or "uda". None learns from
            the labels alone or, with none, by "prior".
        species: Whose renders and proportions adapting starts from.
    """

    backbone: str | None = None
    pretrained: bool = True
    weights: Path | None = None
    steps: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    size: int = 160
    rotation: float = 10.0
    mirror: bool | None = None
    scheme: str | None = None
    hold_out: float | None = None
    seed: int = 0
    adapt: str | None = None
    species: str = "generic"

    def __post_init__(self) -> None:
        rate, steps, batch, held = self.learning_rate, self.steps, self.batch_size, self.hold_out
        for name, allowed, expected in (
            ("steps", steps is None or steps >= 1, "at least 1"),
            ("batch_size", batch is None or batch >= 2, "at least 2"),
            ("learning_rate", rate is None or 0 < rate < 1, "between 0 and 1"),
            ("size", self.size >= _SMALLEST_SIZE, f"at least {_SMALLEST_SIZE}"),
            ("rotation", 0 <= self.rotation <= 180, "from 0 to 180"),
            ("hold_out", held is None or 0 <= held <= 0.5, "from 0 to 0.5"),
            ("seed", self.seed >= 0, "at least 0"),
            ("adapt", self.adapt in (None, *METHODS), f"one of {', '.join(METHODS)}"),
        ):
            if not allowed:
                found = getattr(self, name)
                raise PosepriorError(f"{option(name)} must be {expected}, found {found}")
        if self.weights and not self.pretrained:
            raise PosepriorError(
                "expected a file of pretrained weights or no pretraining, found both"
            )
        rig.check_species(self.species)

    @property
    def budget(self) -> Budget:
        given = {name: getattr(self, name) for name in Budget._fields}
        usual = _ADAPTING if self.adapt else _FROM_LABELS
        return usual._replace(**{name: value for name, value in given.items() if value is not None})

    def record(self) -> dict[str, Any]:
        """Return the choices that shape the network, as JSON values."""
        unused = ("weights", "scheme", *(() if self.adapt else ("adapt", "species")))
        chosen = vars(self) | self.budget._asdict()
        return {name: value for name, value in chosen.items() if name not in unused}

    def completed(self, *, labelled: bool) -> "Recipe":
        """Return the recipe with its backbone and method decided."""
        backbone = self.backbone and self.backbone.lower()
        if self.adapt or not labelled or backbone == FROZEN:
            if backbone not in (None, FROZEN) or not self.pretrained or self.size != Recipe.size:
                raise PosepriorError(
                    f"learning from unlabelled pictures takes the pretrained {FROZEN} backbone at "
                    f"its own size: leave out {option('backbone')}, {option('size')} and "
                    "--no-pretrained (pretrained=False in Python), or give labels and no "
                    f"{option('adapt')}"
                )
            return replace(self, backbone=FROZEN, adapt=self.adapt or "prior")
        backbone_named(backbone or "resnet")
        return replace(self, backbone=backbone or "resnet")
