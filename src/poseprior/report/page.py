"""The HTML report: one page, with no network, whose room the files of a batch share."""

import json
import math
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from enum import Enum
from functools import cache
from importlib.resources import files
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from poseprior import __version__, progress, schemes
from poseprior.arrays import BoolArray
from poseprior.errors import PosepriorError
from poseprior.files import written_whole
from poseprior.io.output import claimed
from poseprior.poses import GOOD_TRUST, HIT_DISTANCE, REPAIR_DISTANCE, Reason, SelfCheck
from poseprior.refine.settings import REPAIRS
from poseprior.refine.summary import Tally, verdict
from poseprior.report import style
from poseprior.report.section import build_section, changed_frames, squeezed
from poseprior.report.survey import Source, survey
from poseprior.schemes import Skeleton
from poseprior.wording import counted, some

if TYPE_CHECKING:
    from poseprior.io.pictures import Pictures

PathLike = str | os.PathLike[str]

_SOME_TRUST = 0.25

_METHODS = {
    "bayes": "Bayesian inference under a model of the animal's body (the prior)",
    "admm": "fitting a sparse combination of three-dimensional basis poses, solved by ADMM",
    "network": "a neural network that combines three-dimensional basis poses",
}

_REPAIR_WORDS = {Reason.SWAP: "limb swaps", Reason.OUTLIER: "outliers", Reason.FILLED: "gaps"}

_MOST_LISTED = 2000  # files in the page's table
_MOST_SECTIONS = 400
_BYTES_AROUND_A_SECTION = 200

LARGEST_PAGE = 9_800_000  # bytes
_BYTES_OF_TEXT = 600_000  # set aside for the page's own words, tables and scripts
_MOST_VARIANTS = 20  # of name mappings, settings and notes, in a batch of unlike files


class Grade(Enum):
    """How well the prior fits, from worst to best. The values head the report."""

    POOR = "Self-check: the body model does not fit these poses"
    PARTIAL = "Self-check: the body model fits these poses only in part"
    UNCHECKED = "No self-check was made"
    GOOD = "Self-check passed: the body model finds hidden points again"


def _grade(check: SelfCheck) -> Grade:
    if not math.isfinite(check.error):
        return Grade.UNCHECKED
    if check.trust >= GOOD_TRUST:
        return Grade.GOOD
    return Grade.PARTIAL if check.trust >= _SOME_TRUST else Grade.POOR


class MappedName(NamedTuple):
    """One row of the name mapping."""

    name: str
    body: str
    anatomy: str
    mirror: str


def _name_mapping(skeleton: Skeleton, refined: BoolArray) -> tuple[MappedName, ...]:
    """Return what each keypoint was taken to be. ``refined`` says which ever got an estimate."""
    rows = [MappedName(name, "", "not on the animal: never moved", "") for name in skeleton.names]
    for body in skeleton.bodies:
        for point, (column, other) in enumerate(zip(body.columns, body.mirror, strict=True)):
            anatomy = body.blend_in_words(point).replace("_", " ")
            if not refined[column] and refined.any():
                anatomy += " (left as it was: never seen clearly, or not modelled)"
            elif refined[column] and not body.known[point]:
                anatomy += " (its place was learnt from your data)"
            mirror = "" if other == point else body.names[other]
            rows[column] = MappedName(body.names[point], body.name, anatomy, mirror)
    return tuple(rows)


def _settings_table(settings: Mapping[str, Any], skeleton: Skeleton) -> tuple[tuple[str, str], ...]:
    """Return the version and each setting that has a value, as text."""
    scheme = skeleton.scheme or "names matched one by one"
    values = {"poseprior version": __version__, **settings, "scheme": scheme}
    return tuple(
        (name, value if isinstance(value, str) else json.dumps(value, default=str))
        for name, value in values.items()
        if value is not None
    )


def _methods_paragraph(
    table: tuple[tuple[str, str], ...], tally: Tally, files: int, notes: tuple[str, ...]
) -> str:
    """Describe the work on ``files`` files that share a ``_settings_table`` and ``notes``."""
    settings = dict(table)
    method = settings.get("method", "bayes")
    time = "using neighbouring frames" if settings.get("video") == "true" else "one pose at a time"
    if "footage" in settings:
        time += ", and with a network that learnt the keypoints' look from the footage"
    if members := json.loads(settings.get("ensemble", "[]")):
        time += f", starting from the consensus of {counted(len(members), 'detector')}"
    if "joined_views" in settings:
        time += f", as one of {settings['joined_views']} cameras' views that were refined together"
    named = [
        f"{name} {settings[name]}"
        for name in ("method", "species", "prior", "model", "seed")
        if name in settings
    ]
    if (allowed := json.loads(settings.get("repair", "null"))) not in (None, list(REPAIRS)):
        named.append(f"repairing {' and '.join(allowed) or 'nothing'}")
    if kept := json.loads(settings.get("keep", "[]")):
        named.append(f"never changing {' or '.join(kept)}")
    repaired = int(tally.repairs.sum())
    counts = ", ".join(
        f"{_REPAIR_WORDS.get(reason, mark.word)} {tally.repairs[reason]:,}"
        for reason, mark in style.MARKS.items()
    )
    paragraph = (
        f"Keypoint estimates ({counted(tally.poses, 'pose')} in {counted(files, 'file')}) were "
        f"refined with poseprior {__version__} ({', '.join(named) or 'default settings'}), by "
        f"{_METHODS.get(method, method)}, {time}. A point counted as repaired if it was filled in "
        f"or moved by more than {REPAIR_DISTANCE:.0%} of body size (the longer side of the pose's "
        f"bounding box). This applied to {repaired:,} of {counted(tally.points, 'point')} "
        f"({repaired / max(tally.points, 1):.1%}; {counts}); the others moved by a median of "
        f"{tally.median_move:.2%} of body size."
    )
    if tally.switched:
        paragraph += f" {counted(tally.switched, 'pose')} went back to the right animal's track."
    scores = (
        "Where predictions had scores, a repaired point's was replaced by the estimated "
        f"probability that it lies within {HIT_DISTANCE:.0%} of body size of its true position, on "
        "the detector's own scale, and rose only as far as a self-check on the file bore out. "
        "Confident points that were only smoothed kept theirs."
    )
    if tally.rejected:
        scores += (
            f" {counted(tally.rejected, 'point')} that seemed wrong but could not be placed "
            "stayed in position, with a low score."
        )
    if settings.get("keep_scores") == "true":
        scores = "All points kept the detector's scores."
    return " ".join([paragraph, scores, *notes])


@dataclass
class Entry:
    """What the page says about one file. ``supported`` is None with no footage or ensemble."""

    number: int
    name: str
    tally: Tally
    guesses: int
    supported: int | None
    undecided: int
    fit: Grade
    findings: tuple[str, ...]
    notes: tuple[str, ...]
    mapping: tuple[MappedName, ...]
    settings: tuple[tuple[str, str], ...]
    relabel: list[Any]
    packed: str

    @property
    def repairs(self) -> int:
        """How many of its points were repaired."""
        return int(self.tally.repairs.sum())

    @property
    def repaired(self) -> float:
        """The share of its points that were repaired."""
        return self.repairs / max(self.tally.points, 1)

    @property
    def urgency(self) -> tuple[int, float]:
        """Sorts first the files that most need a look."""
        return {Grade.POOR: 0, Grade.PARTIAL: 1}.get(self.fit, 2), -self.repaired


def _pictures(
    names: Iterable[str], images: PathLike | None, footage: Mapping[str, PathLike]
) -> dict[str, "Pictures"]:
    """Return where each file's pictures are. Files that share a folder search it once."""
    if images is None and not footage:
        return {}
    from poseprior.io.pictures import Pictures  # Pillow is an extra

    at, found = cache(Pictures), {}
    if images is not None:
        found = dict.fromkeys(names, shared := at(Path(images), False))
        shared.folder  # noqa: B018 - refuses what is no folder of images
    return found | {name: at(Path(path), True) for name, path in footage.items()}


def _read(
    refinements: Mapping[str, Source],
    room: int,
    pictures: Mapping[str, "Pictures"],
    recordings: Sequence[Sequence[str]],
) -> list[Entry]:
    """Read the files, and return first those that most need a look.

    They share ``room`` bytes, and what one leaves goes to the rest.
    """
    least, left, resolve = room / _MOST_SECTIONS, room, cache(schemes.resolve)
    entries: list[Entry] = []
    shared: dict[Any, Any] = {}  # so that thousands of files hold one copy of one mapping
    views: dict[str, dict[str, list[int]]] = {}
    with progress.task("Writing the report", len(refinements)) as advance:
        for names in recordings:
            frames = {name: changed_frames(survey(refinements[name], resolve)) for name in names}
            views |= dict.fromkeys(names, frames)
        for number, (name, source) in enumerate(refinements.items()):
            surveyed = survey(source, resolve)
            header, skeleton = surveyed.header, surveyed.skeleton
            share = max(least, left / (len(refinements) - number))
            packed, relabel = build_section(
                str(name), source, surveyed, share, pictures.get(name), views.get(name, {})
            )
            left -= len(packed) + _BYTES_AROUND_A_SECTION
            mapping = _name_mapping(skeleton, surveyed.counts.estimated > 0)
            grades = map(_grade, header.checks)
            entries.append(
                Entry(
                    number=number,
                    name=str(name),
                    tally=surveyed.tally,
                    guesses=int(surveyed.guesses.sum()),
                    supported=None if header.supported is None else int(surveyed.supported.sum()),
                    undecided=int(surveyed.counts.marked[:, -1].sum()),
                    fit=min(grades, key=list(Grade).index, default=Grade.UNCHECKED),
                    findings=tuple(map(verdict, header.checks)),
                    notes=header.notes,
                    mapping=shared.setdefault(mapping, mapping),
                    settings=_settings_table(header.settings, skeleton),
                    relabel=relabel,
                    packed=packed,
                )
            )
            if len(entries) % (2 * _MOST_SECTIONS) == 0:
                _forget_surplus(entries, room)
            advance(1)
    return sorted(entries, key=lambda entry: entry.urgency)


def _forget_surplus(entries: list[Entry], room: int) -> None:
    """Free the poses of files that can no longer get into the page."""
    ordered = sorted(entries, key=lambda entry: entry.urgency)
    kept = {entry.number for entry in _fitting(ordered, room)}
    for entry in entries:
        if entry.number not in kept:
            entry.packed = ""


def _fitting(entries: list[Entry], room: int) -> list[Entry]:
    """Return the first of ``entries`` whose poses fit in ``room`` bytes."""
    held = []
    for entry in entries[:_MOST_LISTED]:
        room -= len(entry.packed) + _BYTES_AROUND_A_SECTION
        if entry.packed and room >= 0:
            held.append(entry)
    return held


def write_report(
    refinements: Mapping[str, Source],
    target: PathLike,
    *,
    images: PathLike | None = None,
    footage: Mapping[str, PathLike] | None = None,
    views: Sequence[Sequence[str]] = (),
    failures: Sequence[str] = (),
    passed_over: Sequence[str] = (),
    force: bool = False,
) -> None:
    """Write one HTML page, of under 10 MB, that shows what refining did.

    Args:
        refinements: By name, each file's ``Refinement``. For one that is too large for memory,
            give a function that yields its consecutive pieces; it is called more than once.
        target: The page.
        images: A folder with the stills' images, which the gallery draws over.
        footage: By a file's name, its video or its folder of images, in place of ``images``.
        views: For each recording from several cameras, the names of its files.
        failures: A line for each input of the batch that could not be refined.
        passed_over: A line for each file in its folders that was no input.
        force: Replace a file that poseprior did not write.
    """
    if not refinements:
        raise PosepriorError(f"{target}: expected at least one refined file to report on")
    if unknown := [name for name in chain(footage or (), *views) if name not in refinements]:
        raise PosepriorError(
            "expected footage and views to name files of the report "
            f"({some(list(refinements), 3)}), found {unknown[0]!r}"
        )
    with claimed(Path(target), force=force):
        pictures = _pictures(refinements, images, footage or {})
        entries = _read(refinements, LARGEST_PAGE - _BYTES_OF_TEXT, pictures, views)
        page = _page(entries, {"failures": failures, "passed_over": passed_over, "views": views})
        with written_whole(Path(target)) as draft:
            draft.write_bytes(page)


def _page(entries: list[Entry], given: Mapping[str, Sequence[Any]]) -> bytes:
    context = {**_context(entries), **given}
    template = _templates().get_template("page.html")

    def render(held: list[Entry]) -> bytes:
        page = template.render(context, held={entry.number: entry.packed for entry in held})
        return page.encode("utf-8", "backslashreplace")

    return render(_fitting(entries, LARGEST_PAGE - len(render([]))))


def _shared(
    entries: list[Entry], values_of: Callable[[Entry], Iterable[Hashable]]
) -> list[tuple[Any, list[Entry]]]:
    """Return each value with the files that have it, the commonest first."""
    groups = defaultdict(list)
    for entry in entries:
        for value in dict.fromkeys(values_of(entry)):
            groups[value].append(entry)
    return sorted(groups.items(), key=lambda item: -len(item[1]))


def _total(entries: list[Entry]) -> Tally:
    return sum((entry.tally for entry in entries), Tally())


def _context(entries: list[Entry]) -> dict[str, Any]:
    tally = _total(entries)
    ways = _shared(entries, lambda entry: [(entry.settings, entry.notes)])
    methods = [
        (_methods_paragraph(table, _total(group), len(group), notes), table, group)
        for (table, notes), group in ways[:_MOST_VARIANTS]
    ]
    mappings = _shared(entries, lambda entry: [entry.mapping])
    fits = Counter(entry.fit for entry in entries)
    lists = {entry.name: entry.relabel for entry in sorted(entries, key=lambda e: e.number)}
    marked = [*(int(tally.repairs[r]) for r in style.MARKS), sum(e.undecided for e in entries)]
    return {
        "version": __version__,
        "count": len(entries),
        "entries": entries[:_MOST_LISTED],
        "tally": tally,
        "guesses": sum(entry.guesses for entry in entries),
        "compared": [entry for entry in entries if entry.supported is not None],
        "fits": [(fit, fits[fit]) for fit in Grade if fits[fit]],
        "findings": _shared(entries, lambda entry: entry.findings),
        "notes": _shared(entries, lambda entry: entry.notes)[:_MOST_VARIANTS],
        "mappings": mappings[:_MOST_VARIANTS],
        "mapping_count": len(mappings),
        "methods": methods,
        "method_count": len(ways),
        "marked": list(zip(style.ALL_MARKS, marked, strict=True)),
        "table_marks": {r: mark for r, mark in style.MARKS.items() if r != Reason.NOISE},
        "repair_distance": f"{REPAIR_DISTANCE:.0%}",
        "hit_distance": f"{HIT_DISTANCE:.0%}",
        "style": {
            "marks": list(map(asdict, style.ALL_MARKS)),
            "layers": list(map(style.ALL_MARKS.index, style.LAYERS)),
            "before": style.BEFORE,
            "after": style.AFTER,
            "sides": style.SIDE_COLOURS,
            "faintScore": style.FAINT_SCORE,
        },
        "relabel_lists": squeezed(json.dumps(lists).encode()),
    }


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("poseprior.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    assets = files("poseprior.report") / "assets"
    environment.globals.update(
        asset=lambda name: (assets / name).read_text("utf-8"),
        counted=counted,
        IDENTITY=style.MARKS[Reason.IDENTITY],
        some=some,
        named=lambda entries, most=3: some([entry.name for entry in entries], most),
    )
    return environment
