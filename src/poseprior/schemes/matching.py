"""Matching a file's names with a scheme, to give a skeleton, or with another file's names."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from poseprior.errors import PosepriorError
from poseprior.schemes.anatomy import (
    find_legs_and_bones,
    find_mirror,
    infer_places,
    settle_ends,
    why_no_quadruped,
)
from poseprior.schemes.body import Body, Skeleton
from poseprior.schemes.landmarks import LANDMARKS, LOOSE, Place
from poseprior.schemes.naming import (
    BodyNames,
    read_name,
    read_names,
    split_bodies,
    without_label,
    without_objects,
)
from poseprior.schemes.scheme import Pairs, Scheme, built_in_schemes, load_scheme
from poseprior.wording import option, some

_NO_SCHEME = Scheme("", ())


def resolve(
    names: Sequence[str] | None, count: int, scheme: str | None = None, implied: str | None = None
) -> Skeleton:
    """Work out what a file's keypoints are.

    Args:
        names: The keypoints' names, or None where the file has none.
        count: How many keypoints each pose has.
        scheme: The user's choice: a built-in scheme's name or a TOML file.
        implied: The scheme that the file's format implies, used only if there are no names.
    """
    if names is not None and len(names) != count:
        raise PosepriorError(f"expected a name for each of {count} keypoints, found {len(names)}")
    choice = scheme or (implied if names is None else None)
    if choice:
        chosen = load_scheme(choice)
        points = match_scheme(names, count, chosen)
        return _with_scheme(tuple(chosen.keypoints if names is None else names), points, chosen)
    if names is None:
        raise PosepriorError(_ask_for_scheme(count))
    bodies, used = [], set()
    for group in split_bodies(without_objects(names)):
        known, points = recognise(group.stems) or (_NO_SCHEME, {})
        bodies.append(_build_body(group, tuple(names), points, known))
        used.add(known.name or None)
    return Skeleton(tuple(names), used.pop() if len(used) == 1 else None, tuple(bodies))


def _ask_for_scheme(count: int) -> str:
    schemes = built_in_schemes()
    fitting = [name for name, scheme in schemes.items() if len(scheme.keypoints) == count]
    own = 'a TOML file that lists them, as in keypoints = ["nose", ...]'
    if fitting:
        return (
            f"the {count} keypoints have no names: set {option('scheme')} to "
            f"{' or '.join(fitting)} if they are those, or to {own}"
        )
    sizes = ", ".join(f"{name} {len(scheme.keypoints)}" for name, scheme in schemes.items())
    return (
        f"the {count} keypoints have no names, and no built-in scheme has {count} ({sizes}): "
        f"set {option('scheme')} to {own}"
    )


def _with_scheme(names: tuple[str, ...], points: Mapping[int, str], scheme: Scheme) -> Skeleton:
    """Build the skeleton, given the scheme's name for the point in each column that it has."""
    spelt = [points.get(column, name) for column, name in enumerate(names)]
    living = without_objects(spelt)
    claimed = {*scheme.anatomy, *chain(*scheme.bodies.values())}
    # The file's own tags tell repeated points apart.
    tagged = names if len(set(points.values())) < len(points) else spelt
    left = {
        column: tagged[column]
        for column, point in enumerate(spelt)
        if point not in scheme.objects and (column in living or point in claimed)
    }
    groups = []
    for tag, members in scheme.bodies.items():
        own = {column: left.pop(column) for column in list(left) if spelt[column] in members}
        groups += [BodyNames(tag, without_label(own))] if own else []
    groups += split_bodies(left)
    return Skeleton(
        names, scheme.name, tuple(_build_body(g, names, points, scheme) for g in groups)
    )


def _build_body(
    group: BodyNames, names: tuple[str, ...], points: Mapping[int, str], scheme: Scheme
) -> Body:
    """Build one body from its names, and from what a scheme says about some of its columns."""
    columns = list(group.stems)
    index = {points[column]: i for i, column in enumerate(columns) if column in points}
    stated = {index[point]: place for point, place in scheme.anatomy.items() if point in index}
    meanings = read_names(list(group.stems.values()))
    oddity = why_no_quadruped(meanings)
    pairs = _indexed(scheme.mirror or (), index)
    for pair in pairs:
        if not any(meanings[point].side for point in pair):
            for point, side in zip(pair, ("left", "right"), strict=True):
                meanings[point] = replace(meanings[point], side=side)
    meanings = settle_ends(meanings)
    likely = infer_places(meanings)
    stated = {
        point: place and place.on_side(meanings[point].side) for point, place in stated.items()
    }
    mirror = find_mirror(meanings, [stated.get(i) or p for i, p in enumerate(likely)], pairs)
    stated = {mirror[point]: place and place.mirrored() for point, place in stated.items()} | stated
    # Where a point would be on a quadruped says how to join it, even on an animal that is none.
    drawn = [stated.get(point) or place for point, place in enumerate(likely)]
    legs, bones = find_legs_and_bones(meanings, drawn, mirror)
    if scheme.mirror == ():
        mirror, legs = list(range(len(columns))), ()
    places = [stated.get(point, None if oddity else place) for point, place in enumerate(likely)]
    return Body(
        name=group.tag,
        columns=np.array(columns),
        names=tuple(names[column] for column in columns),
        anatomy=np.array([_weights(place) for place in places]),
        placement=np.array([place.placement if place else LOOSE for place in places]),
        mirror=np.array(mirror),
        legs=legs,
        bones=bones if scheme.bones is None else _indexed(scheme.bones, index),
        oddity="" if any(places) else oddity,
    )


def _indexed(pairs: Pairs, index: Mapping[str, int]) -> tuple[tuple[int, int], ...]:
    return tuple((index[a], index[b]) for a, b in pairs if a in index and b in index)


def _weights(place: Place | None) -> list[float]:
    return [place.weights.get(landmark, 0.0) if place else 0.0 for landmark in LANDMARKS]


def match_names(
    names: Mapping[int, str],
    wanted: Sequence[str],
    spellings: Mapping[str, Sequence[str]] | None = None,
) -> dict[int, str]:
    """Return the wanted name that each column's name spells. No name is used twice.

    Exact names are paired first, and then those that mean the same and nothing else does.
    """
    found: dict[int, str] = {}
    keys: tuple[Callable[[str], Hashable], ...] = (str.strip, read_name)
    for key in keys:
        targets: dict[Hashable, set[str]] = {}
        for point in set(wanted) - set(found.values()):
            for spelling in (point, *(spellings or {}).get(point, ())):
                targets.setdefault(key(spelling), set()).add(point)
        claims: dict[str, list[int]] = {}
        for column, name in names.items():
            if column not in found and len(points := targets.get(key(name), set())) == 1:
                claims.setdefault(min(points), []).append(column)
        found |= {columns[0]: point for point, columns in claims.items() if len(columns) == 1}
    return found


def recognise(names: Mapping[int, str]) -> tuple[Scheme, dict[int, str]] | None:
    """Return the built-in scheme that has exactly these points, and its name for each column."""
    for scheme in built_in_schemes().values():
        if len(scheme.keypoints) == len(names):
            points = match_names(names, scheme.keypoints, scheme.spellings)
            if len(points) == len(names):
                return scheme, points
    return None


def pair_names(first: Sequence[str], second: Sequence[str]) -> dict[int, int]:
    """Return, by position, the keypoint in ``second`` that each one in ``first`` also is."""
    known = [recognise(dict(enumerate(names))) for names in (first, second)]
    if known[0] and known[1] and known[0][0] is known[1][0]:
        first, second = (
            [points[c] for c in range(len(points))] for _, points in filter(None, known)
        )
    matched = match_names(dict(enumerate(first)), second)
    return {column: second.index(name) for column, name in matched.items()}


def match_scheme(names: Sequence[str] | None, count: int, scheme: Scheme) -> dict[int, str]:
    """Return a chosen scheme's name for each of a file's columns that it has.

    Names decide. Order does where there are none, or where none of them speaks against it.
    """
    by_order = dict(enumerate(scheme.keypoints))
    if names is None:
        if count != len(by_order):
            raise PosepriorError(
                f"scheme {scheme.name} has {len(by_order)} keypoints, but the poses have {count}: "
                "choose the scheme that the detector was trained on"
            )
        return by_order
    columns = dict(enumerate(names))
    points = match_names(columns, scheme.keypoints, scheme.spellings)
    by_body: dict[int, str] = {}
    for group in split_bodies(without_objects(names)):
        by_body |= match_names(group.stems, scheme.keypoints, scheme.spellings)
    points = max(points, by_body, key=len)
    in_order = count == len(by_order) and points.items() <= by_order.items()
    if in_order and not any(map(_contradicts, names, scheme.keypoints)):
        return by_order
    strangers = [name for column, name in without_objects(names).items() if column not in points]
    absent = [point for point in scheme.keypoints if point not in points.values()]
    if not points or (strangers and absent):
        raise PosepriorError(
            f"the keypoints are not those of scheme {scheme.name}, which has {_quoted(absent)} "
            f"where the poses have {_quoted(strangers)}: leave out the scheme to go by the names"
        )
    return points


def _contradicts(name: str, point: str) -> bool:
    """Whether two names are of different sides, ends or parts."""
    first, second = read_name(name), read_name(point)
    sayings = (first.side, second.side), (first.end, second.end), (first.part, second.part)
    return bool(first.part or first.rest) and any(a and b and a != b for a, b in sayings)


def _quoted(names: Sequence[str]) -> str:
    return some([repr(name) for name in names], 3) or "nothing"
