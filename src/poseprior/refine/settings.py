"""What a user can choose about a refinement."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from poseprior.errors import PosepriorError
from poseprior.poses import Reason
from poseprior.refine.refiner import REFINERS, Entry
from poseprior.wording import option

if TYPE_CHECKING:
    from poseprior.prior.prior import Prior

REPAIRS = {
    "noise": Reason.NOISE,
    "outliers": Reason.OUTLIER,
    "swaps": Reason.SWAP,
    "gaps": Reason.FILLED,
    "identities": Reason.IDENTITY,
}


@dataclass(frozen=True)
class Settings:
    """The options of ``refine`` and ``refine_files``.

    Attributes:
        method: "bayes", "admm" or "network".
        scheme: A built-in scheme's name or a TOML file, where names are missing or not enough.
        species: Whose proportions the rig starts from.
        video: Whether rows are consecutive frames; None goes by how they are indexed.
        views: Whether bodies in one file that turn out to be views of one animal are joined.
        alpha: The weight of ``admm``'s penalty; None chooses it from the noise.
        model: The trained network, for ``method="network"``.
        seed: For sampling the rig and long inputs.
        repair: The kinds to make, of "noise", "outliers", "swaps", "gaps" and "identities"; or
            "none". The others are only flagged.
        keep: Keypoints that never change.
        keep_scores: Whether repaired points keep the detector's scores.
        prior: What ``fit`` returned or saved, to start from in place of the rig.
        separately: Whether each of several inputs learns from itself alone.
        image_size: Width and height, for YOLO labels whose images are not at hand.
    """

    method: str = "bayes"
    scheme: str | None = None
    species: str = "generic"
    video: bool | None = None
    alpha: float | None = None
    model: Path | None = None
    seed: int = 0
    repair: frozenset[Reason] = frozenset(REPAIRS.values())
    keep: tuple[str, ...] = ()
    keep_scores: bool = False
    prior: Prior | Path | None = None
    separately: bool = False
    image_size: tuple[int, int] | None = None
    views: bool = True

    @classmethod
    def of(cls, **options: Any) -> Settings:
        """Take options as a user gives them: paths of any type, and lists as text with commas."""
        readers: dict[str, Any] = {
            "scheme": os.fspath,
            "model": Path,
            "prior": lambda prior: Path(prior) if isinstance(prior, str | os.PathLike) else prior,
            "repair": _kinds,
            "keep": lambda names: tuple(sorted(set(_listed(names)))),
        }
        given = {name: value for name, value in options.items() if value is not None}
        read = {name: readers[name](given[name]) for name in given.keys() & readers}
        return cls(**given | read)

    def __post_init__(self) -> None:
        if not self.refiners:
            methods = ", ".join(dict.fromkeys(entry.method for entry in REFINERS))
            raise PosepriorError(f"expected a method of {methods}, found {self.method}")
        for entry in REFINERS:
            given = getattr(self, entry.option, None) is not None
            if entry.required and not given and entry.method == self.method:
                raise PosepriorError(f"the method {entry.method} needs {option(entry.option)}")
            if given and entry.method != self.method:
                raise PosepriorError(
                    f"{option(entry.option)} is for the method {entry.method}, "
                    f"but the method is {self.method}"
                )
        if self.alpha is not None and not 0 < self.alpha < float("inf"):
            raise PosepriorError(f"expected a positive alpha, found {self.alpha}")
        if self.seed < 0:
            raise PosepriorError(f"expected a seed of 0 or more, found {self.seed}")
        if self.image_size is not None and min(self.image_size) <= 0:
            raise PosepriorError(f"expected a positive image size, found {self.image_size}")

    @property
    def refiners(self) -> list[Entry]:
        """The method's refiners."""
        return [entry for entry in REFINERS if entry.method == self.method]

    @property
    def uses_time(self) -> bool:
        """Whether the method has a refiner for tracks."""
        return any(entry.video for entry in self.refiners)

    def start(self) -> Prior | None:
        """Return the prior to start from, read from its file if need be."""
        from poseprior.prior.prior import Prior
        from poseprior.prior.storage import load_prior

        start = load_prior(self.prior) if isinstance(self.prior, Path) else self.prior
        if not isinstance(start, Prior | None):
            raise PosepriorError(f"expected a prior or its file, found {type(start).__name__}")
        return start

    def record(self) -> dict[str, Any]:
        """Return the settings that shape an output, as JSON values."""
        plain = ("method", "scheme", "species", "video", "views", "alpha", "seed", "keep_scores")
        return {name: getattr(self, name) for name in plain} | {
            "model": self.model and str(self.model),
            "repair": [kind for kind, reason in REPAIRS.items() if reason in self.repair],
            "keep": list(self.keep),
            **({"prior": self.prior.name} if isinstance(self.prior, Path) else {}),
        }


def _listed(items: str | Iterable[str]) -> list[str]:
    return [item.strip() for item in items.split(",")] if isinstance(items, str) else list(items)


def _kinds(given: str | Iterable[str]) -> frozenset[Reason]:
    kinds = _listed(given)
    if kinds == ["none"]:
        return frozenset()
    if unknown := [kind for kind in kinds if kind not in REPAIRS]:
        raise PosepriorError(
            f"expected kinds of repair from {', '.join(REPAIRS)}, or none by itself, "
            f"found {unknown[0]!r}"
        )
    return frozenset(REPAIRS[kind] for kind in kinds)
