"""What every refiner does, and the table of them. docs/architecture.md shows how to add one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Protocol, TypeVar

import numpy as np

from poseprior.arrays import FloatArray, IntArray
from poseprior.poses import Candidates, Estimate, SelfCheck
from poseprior.rowwise import RowWise

if TYPE_CHECKING:
    from poseprior.prior.prior import BodyPrior
    from poseprior.refine.settings import Settings

Shared = TypeVar("Shared")
Own = TypeVar("Own")


@dataclass(frozen=True, eq=False)
class Clip(RowWise):
    """One body's points along one animal's track, or in unrelated stills.

    Attributes:
        xy: (rows, points, 2) pixels, NaN where a point is missing. A still has three or more.
        scores: (rows, points) on the file's own scale, or None.
        frames: (rows,) the file's own frame numbers, rising, perhaps with gaps. None for stills.
        candidates: Other observations of the points. ``observations.choosing`` deals with them.
    """

    xy: FloatArray
    scores: FloatArray | None
    frames: IntArray | None = None
    candidates: Candidates | None = None

    def __len__(self) -> int:
        return len(self.xy)

    def at(self, points: IntArray) -> Clip:
        """Return the clip with these points. A point of -1 is missing throughout."""
        xy = np.take(self.xy, points, axis=1)
        xy[:, points < 0] = np.nan
        scores = None if self.scores is None else self.scores.take(points, axis=1)
        return Clip(xy, scores, self.frames)


@dataclass(frozen=True, eq=False)
class Adapted(Generic[Own]):
    """What a refiner makes of one body in one file.

    Attributes:
        state: All that ``predict`` needs. It is never saved.
        checks: What was measured on this file. With a trust of 0, the body is left alone.
        notes: Sentences for the user's summary.
        hit_rates: (points,) how often each came back right when it was hidden, which limits how
            far a repair may raise a score. None if ``Estimate.confidence`` allows for that.
        parameters: What it chose for itself, as JSON values for the side file's settings.
        fill_rate: A further limit, for a point that the detector left out.
    """

    state: Own
    checks: tuple[SelfCheck, ...] = ()
    notes: tuple[str, ...] = ()
    hit_rates: FloatArray | None = None
    parameters: Mapping[str, Any] = field(default_factory=dict)
    fill_rate: float = 1.0


class NothingToLearnError(Exception):
    """``fit`` has too little to go on, so the body is left as it is. The message says why."""


class Refiner(Protocol[Shared, Own]):
    """A frozen dataclass of parameters. A field with the name of a setting gets its value.

    A refiner reports every fault that it finds. The pipeline withholds the repairs that the user
    has switched off, so one needs the field ``repair`` only if that changes its other answers.

    Attributes:
        context: How many frames on each side of a frame can affect its estimate.
        state_type: The type of what ``fit`` returns: dataclasses of arrays and JSON values.
        version: Of that type's fields.
    """

    __dataclass_fields__: ClassVar[dict[str, Any]]
    context: ClassVar[int]
    state_type: ClassVar[type]
    version: ClassVar[int]

    def fit(
        self, files: Sequence[Sequence[Clip]], part: BodyPrior, earlier: Shared | None
    ) -> Shared:
        """Learn what the files share from a sample of each, and any state of a given prior."""

    def adapt(self, clips: Sequence[Clip], part: BodyPrior, shared: Shared) -> Adapted[Own]:
        """Measure and check one file, given a sample of it in runs of consecutive frames."""

    def predict(self, clips: Sequence[Clip], state: Own) -> Estimate:
        """Refine one window of that file, and return the clips' rows end to end."""

    def upgrade(self, values: dict[str, Any], version: int) -> dict[str, Any] | None:
        """Turn a saved state of an earlier version into today's; None if none of it is of use.

        Version 1 is a body's whole entry in a prior of format 1.
        """


@dataclass(frozen=True)
class Entry:
    """One line of the table.

    Attributes:
        name: Its states' key in a prior.
        home: Its class, under this package. It is imported only when there is work for it.
        method: The value of ``--method`` that uses it.
        video: Whether it takes tracks. The method's other refiner takes all other rows.
        option: A setting that is for this refiner alone.
        required: Whether that setting must be given.
        keypoints: A function of the settings that names the keypoints of a file that does not.
    """

    name: str
    home: str
    method: str
    video: bool = False
    option: str = ""
    required: bool = False
    keypoints: str = ""

    def build(self, settings: Settings) -> Refiner[Any, Any]:
        """Return the refiner, with its parameters taken from ``settings``."""
        kind = resolve_name(f"{__package__}.{self.home}")
        given = [item.name for item in fields(kind) if hasattr(settings, item.name)]
        refiner: Refiner[Any, Any] = kind(**{name: getattr(settings, name) for name in given})
        return refiner

    def names(self, settings: Settings) -> tuple[str, ...]:
        """Return the keypoints that the refiner was made for; none if it takes any."""
        return resolve_name(f"{__package__}.{self.keypoints}")(settings) if self.keypoints else ()


REFINERS = [
    Entry("stills", "stills.refiner:StillsRefiner", "bayes"),
    Entry("video", "video.refiner:VideoRefiner", "bayes", video=True),
    Entry("admm", "admm.refiner:AdmmRefiner", "admm", option="alpha"),
    Entry(
        "network",
        "network.refiner:NetworkRefiner",
        "network",
        option="model",
        required=True,
        keypoints="network.refiner:trained_names",
    ),
]
