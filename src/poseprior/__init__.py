"""Correct animal pose estimates with knowledge of the animal's 3D body."""

import sys
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

if TYPE_CHECKING:
    from poseprior.api import (
        Result,
        evaluate,
        fit,
        load,
        load_refinement,
        refine,
        refine_files,
        save,
        train,
    )
    from poseprior.errors import PosepriorError
    from poseprior.poses import Poses, Reason, Refinement
    from poseprior.prior.prior import Prior

__all__ = [
    "PosepriorError",
    "Poses",
    "Prior",
    "Reason",
    "Refinement",
    "Result",
    "evaluate",
    "fit",
    "load",
    "load_refinement",
    "refine",
    "refine_files",
    "save",
    "train",
]

_HOMES = {
    "PosepriorError": "errors",
    "Poses": "poses",
    "Prior": "prior.prior",
    "Reason": "poses",
    "Refinement": "poses",
}


class _Verb:
    """A function of ``api`` that shares its name with a subpackage, and stands for both."""

    def __init__(self, name: str) -> None:
        self.__name__ = self.__qualname__ = name

    @property
    def __wrapped__(self) -> Any:
        return getattr(import_module("poseprior.api"), self.__name__)

    __doc__ = property(lambda self: self.__wrapped__.__doc__)

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return self.__wrapped__(*arguments, **options)

    def __get__(self, instance: object, owner: type | None = None) -> "_Verb":
        return self  # With this method, help() shows a function and its signature.

    def __reduce__(self) -> str:
        return self.__name__

    def __getattr__(self, name: str) -> Any:
        # The import statement's own way to find a name in a package, be it a module not yet loaded.
        return getattr(__import__(f"poseprior.{self.__name__}", fromlist=[name]), name)


class _Package(ModuleType):
    """Loads each public name on first use."""

    def __getattr__(self, name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module 'poseprior' has no attribute {name!r}")
        return getattr(import_module(f"poseprior.{_HOMES.get(name, 'api')}"), name)

    def __setattr__(self, name: str, value: Any) -> None:
        # Importing a subpackage would put it in the place of its verb.
        if not (name in __all__ and isinstance(value, ModuleType)):
            super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        return list({*super().__dir__(), *__all__})


globals().update(evaluate=_Verb("evaluate"), refine=_Verb("refine"))
sys.modules[__name__].__class__ = _Package
