"""How a file was refined: the anatomy given to its names, and words for a methods section."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from poseprior import __version__
from poseprior.arrays import BoolArray
from poseprior.poses import HIT_DISTANCE, REPAIR_DISTANCE, Reason
from poseprior.refine.summary import Tally
from poseprior.schemes import Skeleton
from poseprior.wording import counted

_METHODS = {
    "bayes": "Bayesian inference under a model of the animal's body (the prior)",
    "admm": "fitting a sparse combination of three-dimensional basis poses, solved by ADMM",
    "network": "a neural network that combines three-dimensional basis poses",
}


class Placing(NamedTuple):
    """One row of the name mapping."""

    name: str
    body: str
    anatomy: str
    mirror: str


def name_mapping(skeleton: Skeleton, refined: BoolArray) -> tuple[Placing, ...]:
    """Return what each keypoint was taken to be. ``refined`` says which ever got an estimate."""
    rows = [Placing(name, "", "not on the animal: never moved", "") for name in skeleton.names]
    for body in skeleton.bodies:
        for point, (column, other) in enumerate(zip(body.columns, body.mirror, strict=True)):
            anatomy = body.blend_in_words(point).replace("_", " ")
            if not refined[column] and refined.any():
                anatomy += " (left as it was: never seen clearly, or not modelled)"
            elif refined[column] and not body.known[point]:
                anatomy += " (its place was learnt from your data)"
            mirror = "" if other == point else body.names[other]
            rows[column] = Placing(body.names[point], body.name, anatomy, mirror)
    return tuple(rows)


def settings_table(settings: Mapping[str, Any], skeleton: Skeleton) -> tuple[tuple[str, str], ...]:
    """Return the version and each setting that has a value, as text."""
    scheme = skeleton.scheme or "names matched one by one"
    values = {"poseprior version": __version__, **settings, "scheme": scheme}
    return tuple(
        (name, value if isinstance(value, str) else json.dumps(value, default=str))
        for name, value in values.items()
        if value is not None
    )


def methods_paragraph(
    table: tuple[tuple[str, str], ...], tally: Tally, files: int, notes: tuple[str, ...]
) -> str:
    """Describe the work on ``files`` files that share a ``settings_table`` and ``notes``."""
    settings = dict(table)
    method = settings.get("method", "bayes")
    time = "using neighbouring frames" if settings.get("video") == "true" else "one pose at a time"
    named = [
        f"{name} {settings[name]}"
        for name in ("method", "species", "prior", "model", "seed")
        if name in settings
    ]
    repaired = int(tally.repairs.sum())
    kinds = {
        "limb swaps": Reason.SWAP,
        "outliers": Reason.OUTLIER,
        "gaps": Reason.FILLED,
        "noise": Reason.NOISE,
    }
    counts = ", ".join(f"{word} {tally.repairs[reason]:,}" for word, reason in kinds.items())
    paragraph = (
        f"Keypoint estimates ({counted(tally.poses, 'pose')} in {counted(files, 'file')}) were "
        f"refined with poseprior {__version__} ({', '.join(named) or 'default settings'}), by "
        f"{_METHODS.get(method, method)}, {time}. A point counted as repaired if it was filled in "
        f"or moved by more than {REPAIR_DISTANCE:.0%} of body size (the longer side of the pose's "
        f"bounding box). This applied to {repaired:,} of {counted(tally.points, 'point')} "
        f"({repaired / max(tally.points, 1):.1%}; {counts}); the others moved by a median of "
        f"{tally.median_move:.2%} of body size. Where predictions had scores, a repaired point's "
        f"score was replaced by the estimated probability that it lies within "
        f"{HIT_DISTANCE:.0%} of body size of its true position."
    )
    return " ".join([paragraph, *notes])
