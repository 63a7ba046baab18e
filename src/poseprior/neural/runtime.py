"""What running a network takes: its file, a device, a precision and random numbers."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import torch
from llvmlite.binding import get_host_cpu_features
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from poseprior.errors import PosepriorError, cannot
from poseprior.files import written_whole

_KEY = "poseprior"


@dataclass(frozen=True)
class TensorFormat:
    """One kind of versioned safetensors file: tensors and JSON, so opening one runs no code.

    Attributes:
        kind: What the file holds, as messages name it.
        version: Raised whenever older files can no longer be read.
        remedy: How to make such a file, such as "train one with `poseprior train`".
    """

    kind: str
    version: int
    remedy: str

    def save(
        self, path: Path, tensors: Mapping[str, torch.Tensor], description: Mapping[str, Any]
    ) -> None:
        """Write ``tensors`` from any device, with a ``description`` made of JSON values."""
        header = {"kind": self.kind, "version": self.version, "description": description}
        plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
        with written_whole(path) as draft:
            draft.write_bytes(save(plain, {_KEY: json.dumps(header)}))

    def load(self, path: Path) -> tuple[dict[str, torch.Tensor], dict[str, Any]]:
        """Return the tensors, on the CPU, and the description."""
        if not path.is_file():
            raise PosepriorError(f"{path}: no such file: {self.remedy}")
        header = _read_header(path)
        if header.get("kind") != self.kind:
            found = f"a {header['kind']}" if header else "another kind of file, or a damaged one"
            raise PosepriorError(f"{path}: expected a {self.kind}, found {found}: {self.remedy}")
        if header["version"] != self.version:
            raise PosepriorError(
                f"{path}: expected a {self.kind} of format version {self.version}, "
                f"found version {header['version']}: {self.remedy}"
            )
        with safe_open(path, "pt") as file:
            names = file.keys()
            return {name: file.get_tensor(name) for name in names}, header["description"]


def _read_header(path: Path) -> dict[str, Any]:
    """Return poseprior's header, or nothing for any other file."""
    try:
        with safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {})[_KEY])
        return {key: header[key] for key in ("kind", "version", "description")}
    except (SafetensorError, KeyError, TypeError, ValueError):
        return {}
    except OSError as error:
        raise cannot("read", path, error) from error


def choose_device(name: str | None = None) -> torch.device:
    """Return the device called ``name``; without a name, a CUDA GPU if there is one."""
    available = ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    if torch.cuda.is_available():
        available.insert(1, "cuda")
    if torch.backends.mps.is_available():
        available.append("mps")
    if name is None:
        name = "cuda" if "cuda" in available else "cpu"
    if name not in available:
        raise PosepriorError(f"there is no device {name!r} here: use {' or '.join(available)}")
    return torch.device(name)


@cache
def has_bf16(device: torch.device) -> bool:
    """Say whether the hardware multiplies bfloat16 itself; emulation is slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    uses_avx512 = device.type == "cpu" and torch.backends.cpu.get_cpu_capability() == "AVX512"
    return uses_avx512 and bool(get_host_cpu_features().get("avx512bf16"))


def mixed_precision(device: torch.device) -> torch.autocast:
    """Return a context that runs layers in bfloat16 where that is fast, else in float32."""
    kind = "cuda" if device.type == "cuda" else "cpu"
    return torch.autocast(kind, torch.bfloat16, enabled=has_bf16(device))


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch's CPU generator inside the block, and leave the caller's as it was.

    Build a network in it, on the CPU, and its first weights are the same on every device.
    """
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield
