"""The networks that turn a crop into pyramids of feature maps, and their ImageNet weights."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import timm
from huggingface_hub import hf_hub_download
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from poseprior.errors import PosepriorError
from poseprior.wording import option

FROZEN = "dinov2"
"""The backbone of the shipped detector and of those adapted from it, which is never trained."""

_WIDTH = 128  # of the hourglass
_STACKS = 2
_SCALES = 4  # strides 4, 8, 16 and 32

# These layers see only edges and textures, and keep their pretrained weights.
_EARLY = ("conv1", "bn1", "conv2", "bn2", "layer1")


def convolution(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Sequential:
    """Return a convolution with batch normalisation."""
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs)
    )


def activated(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Sequential:
    """Return a convolution with batch normalisation and a rectifier."""
    return convolution(inputs, outputs, size, stride).append(nn.ReLU(inplace=True))


def merged(fine: Tensor, coarse: Tensor) -> Tensor:
    """Add a coarse feature map to a fine one."""
    return fine + functional.interpolate(coarse, size=fine.shape[2:])


class _Residual(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        narrow = _WIDTH // 2
        self.branch = nn.Sequential(
            activated(_WIDTH, narrow, 1),
            activated(narrow, narrow, 3),
            convolution(narrow, _WIDTH, 1),
        )

    def forward(self, features: Tensor) -> Tensor:
        return functional.relu(features + self.branch(features))


class _Hourglass(nn.Module):
    """Pool down to the coarsest scale, then climb back, adding what was seen at each scale."""

    def __init__(self) -> None:
        super().__init__()
        self.down, self.across, self.up = (
            nn.ModuleList(_Residual() for _ in range(count))
            for count in (_SCALES - 1, _SCALES, _SCALES - 1)
        )

    def forward(self, features: Tensor) -> list[Tensor]:
        descent = [features]
        for block in self.down:
            descent.append(block(functional.max_pool2d(descent[-1], 2)))
        *skips, bottom = (block(each) for block, each in zip(self.across, descent, strict=True))
        ascent = [bottom]
        for block, skip in zip(self.up, reversed(skips), strict=True):
            ascent.append(merged(skip, block(ascent[-1])))
        return ascent[::-1]


class _StackedHourglass(nn.Module):
    """Newell, Yang and Deng's (ECCV 2016), which timm lacks. Every stack's maps come out."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(
            activated(3, _WIDTH // 4, 7, stride=2),
            activated(_WIDTH // 4, _WIDTH, 3, stride=2),
            _Residual(),
            _Residual(),
        )
        self.stacks = nn.ModuleList(_Hourglass() for _ in range(_STACKS))
        self.links = nn.ModuleList(convolution(_WIDTH, _WIDTH, 1) for _ in range(_STACKS - 1))

    def forward(self, crops: Tensor) -> list[list[Tensor]]:
        features = self.stem(crops)
        pyramids = [self.stacks[0](features)]
        for link, stack in zip(self.links, list(self.stacks)[1:], strict=True):
            features = features + link(pyramids[-1][0])
            pyramids.append(stack(features))
        return pyramids


class _ResNet(nn.Module):
    def __init__(self, name: str) -> None:
        super().__init__()
        net: Any = timm.create_model(name, num_classes=0)
        # The later blocks of the last stage tell ImageNet's classes apart; they add only time.
        net.layer4 = net.layer4[:1]
        self.timm = net

    def forward(self, crops: Tensor) -> list[list[Tensor]]:
        net = self.timm
        fine = net.layer2(net.layer1(net.maxpool(net.act1(net.bn1(net.conv1(crops))))))
        middle = net.layer3(fine)
        return [[fine, middle, net.layer4(middle)]]


class _HRNet(nn.Module):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.timm: Any = timm.create_model(name, head="none")

    def forward(self, crops: Tensor) -> list[list[Tensor]]:
        return [self.timm.forward_features(crops)]


@dataclass(frozen=True)
class Backbone:
    """One kind of backbone.

    Attributes:
        pretrained: timm's name for its weights, or None where there are none.
        build: Makes it from that name, with random weights. It maps crops to ``stacks`` pyramids.
        channels: Of each map in a pyramid, from fine to coarse. The last has stride 32.
        learning_rate: AdamW's peak rate, which has to suit the size of the first weights.
        stacks: How many pyramids it gives. The last is the answer, and all are supervised.
    """

    pretrained: str | None
    build: Callable[[Any], nn.Module]
    channels: tuple[int, ...]
    learning_rate: float
    stacks: int = 1


BACKBONES = {
    "resnet": Backbone("resnet18.a1_in1k", _ResNet, (128, 256, 512), 6e-3),
    "resnet50": Backbone("resnet50.a1_in1k", _ResNet, (512, 1024, 2048), 4e-3),
    "hrnet": Backbone("hrnet_w18.ms_aug_in1k", _HRNet, (18, 36, 72, 144), 2e-3),
    "hourglass": Backbone(None, lambda _: _StackedHourglass(), (_WIDTH,) * _SCALES, 3e-3, _STACKS),
}


def backbone_named(name: str) -> Backbone:
    """Return the backbone called ``name``, in any case."""
    if name.lower() not in BACKBONES:
        known = f"{', '.join(BACKBONES)} or {FROZEN}"
        raise PosepriorError(f"there is no backbone {name!r}: use {known}")
    return BACKBONES[name.lower()]


def load_pretrained(module: nn.Module, backbone: Backbone, file: Path | None) -> None:
    """Give ``module`` its ImageNet weights, from ``file`` or a download, and fix the early ones."""
    name = backbone.pretrained
    if name is None:
        if file:
            raise PosepriorError(
                f"{file}: this backbone takes no pretrained weights: leave them out"
            )
        return
    net = module.get_submodule("timm")
    load_weights(net, name, file)
    for layer_name, layer in net.named_children():
        layer.requires_grad_(layer_name not in _EARLY)


def load_weights(net: nn.Module, name: str, file: Path | None) -> None:
    """Give timm's network ``name`` its weights, from ``file`` or a download."""
    file = file or _download(name)
    expected = f"{file}: expected the model.safetensors of timm/{name}"
    if not file.is_file():
        raise PosepriorError(f"{expected}, found no such file")
    try:
        missing = net.load_state_dict(load_file(file), strict=False).missing_keys
    except (OSError, SafetensorError, RuntimeError) as error:
        raise PosepriorError(f"{expected}, found another file or a damaged one") from error
    if missing:
        raise PosepriorError(f"{expected}, found weights without {missing[0]}")


def _download(name: str) -> Path:
    try:
        return Path(hf_hub_download(f"timm/{name}", "model.safetensors"))
    # The hub's client passes on the errors of whichever HTTP library its version uses.
    except Exception as error:
        raise PosepriorError(
            f"cannot download the pretrained weights timm/{name} from Hugging Face "
            f"({type(error).__name__}): set {option('weights')} to their model.safetensors or, "
            "with labels alone, train with --no-pretrained (pretrained=False in Python)"
        ) from error
