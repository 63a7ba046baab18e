"""Schemes: named lists of keypoints with their anatomy, and the TOML files that hold them."""

import json
import re
import tomllib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

from poseprior.errors import PosepriorError, cannot
from poseprior.schemes.body import Body, Skeleton
from poseprior.schemes.landmarks import LANDMARKS, PAIRED, USUAL, Place, at

_BUILT_IN = Path(__file__).with_name("builtin")
_KEYS = ("description", "keypoints", "objects", "mirror", "bones", "bodies", "anatomy", "spellings")

Pairs = tuple[tuple[str, str], ...]


@dataclass(frozen=True, eq=False)
class Scheme:
    """A list of keypoints, and whatever their names do not say about them.

    Attributes:
        name: A built-in scheme's name, or the path of a user's file.
        keypoints: The names, in the order that files without names have them.
        description: One line for people.
        objects: Keypoints that are not on an animal.
        mirror: Pairs of a left and a right keypoint, besides those that the names give. If empty,
            there are none at all; None leaves it to the names.
        bones: Pairs of keypoints to join when drawing; None works them out.
        bodies: The keypoints of each animal or view; if empty, the names tell.
        anatomy: Where keypoints are; None for one that the rig does not know.
        spellings: Other names that files give a keypoint.
    """

    name: str
    keypoints: tuple[str, ...]
    description: str = ""
    objects: tuple[str, ...] = ()
    mirror: Pairs | None = None
    bones: Pairs | None = None
    bodies: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    anatomy: Mapping[str, Place | None] = field(default_factory=dict)
    spellings: Mapping[str, tuple[str, ...]] = field(default_factory=dict)


@cache
def built_in_schemes() -> Mapping[str, Scheme]:
    """Return the schemes that come with poseprior, by name."""
    return {path.stem: _read(path, path.stem) for path in sorted(_BUILT_IN.glob("*.toml"))}


def load_scheme(name_or_path: str | Path) -> Scheme:
    """Return a built-in scheme by its name, or read a user's TOML file."""
    text = str(name_or_path)
    for name, scheme in built_in_schemes().items():
        if _plain(text) == _plain(name):
            return scheme
    path = Path(text)
    if path.suffix or len(path.parts) > 1 or path.is_file():
        return _read(path, text)
    known = ", ".join(built_in_schemes())
    raise PosepriorError(f'no scheme is called "{text}": choose a TOML file or one of {known}')


def _plain(name: str) -> str:
    return name.lower().replace("-", "").replace("_", "")


def _read(path: Path, name: str) -> Scheme:
    try:
        text = path.read_text(encoding="utf-8-sig")
        return _parse(tomllib.loads(text), name)
    except OSError as error:
        raise cannot("read the scheme", path, error) from error
    except UnicodeDecodeError as error:
        raise PosepriorError(f"{path}: a scheme is a TOML file: save it as UTF-8 text") from error
    except tomllib.TOMLDecodeError as error:
        line = re.search(r"line (\d+)", str(error))
        # In ASCII, so that a pasted curly quote or no-break space shows.
        shown = ": " + ascii(text.split("\n")[int(line[1]) - 1][:80]) if line else ""
        raise PosepriorError(f"{path}: not valid TOML: {error}{shown}") from error
    except PosepriorError as error:
        raise PosepriorError(f"{path}: {error}") from error


def _parse(document: dict[str, Any], name: str) -> Scheme:
    _check_among(document, _KEYS, "key")
    keypoints = _names(document.get("keypoints", []), "keypoints")
    if not keypoints:
        raise PosepriorError('expected the names in order, as keypoints = ["nose", ...]')
    _check_once(keypoints, "keypoints")
    objects = _names(document.get("objects", []), "objects")
    bodies = {tag: _names(v, f"bodies.{tag}") for tag, v in _table(document, "bodies").items()}
    owned = [*objects, *chain(*bodies.values())]
    _check_once(owned, "objects or bodies")
    mirror = _pairs(document.get("mirror", []), "mirror", keypoints)
    _check_once(list(chain(*mirror)), "mirror")
    anatomy, spellings = _table(document, "anatomy"), _table(document, "spellings")
    _check_among([*owned, *anatomy, *spellings], keypoints, "keypoint")
    return Scheme(
        name=name,
        keypoints=keypoints,
        description=str(document.get("description", "")),
        objects=objects,
        mirror=mirror if "mirror" in document else None,
        bodies=bodies,
        bones=_pairs(document["bones"], "bones", keypoints) if "bones" in document else None,
        anatomy={point: _place(entry, point) for point, entry in anatomy.items()},
        spellings={point: _names(v, f"spellings.{point}") for point, v in spellings.items()},
    )


def _check_among(found: Iterable[str], known: tuple[str, ...], kind: str) -> None:
    for word in found:
        if word not in known:
            close = get_close_matches(word, known, 1)
            advice = f"did you mean {close[0]!r}?" if close else f"expected {', '.join(known)}"
            raise PosepriorError(f"no {kind} is called {word!r}: {advice}")


def _check_once(names: Sequence[str], key: str) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise PosepriorError(f"{repeated[0]!r} is listed twice in {key}: expected it once")


def _names(value: object, key: str) -> tuple[str, ...]:
    if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
        raise PosepriorError(f"{key}: expected a list of names in quotes, found {value!r}")
    return tuple(value)


def _pairs(value: object, key: str, keypoints: tuple[str, ...]) -> Pairs:
    pairs = []
    for item in value if isinstance(value, list) else [value]:
        if not isinstance(item, list) or len(item) != 2:
            raise PosepriorError(f'{key}: expected pairs, as in [["a", "b"]], found {item!r}')
        first, second = _names(item, key)
        _check_among(item, keypoints, "keypoint")
        pairs.append((first, second))
    return tuple(pairs)


def _table(document: dict[str, Any], key: str) -> dict[str, Any]:
    table = document.get(key, {})
    if not isinstance(table, dict):
        raise PosepriorError(f"{key}: expected a table under [{key}], found {table!r}")
    if misplaced := [word for word in table if word in _KEYS and word not in document["keypoints"]]:
        raise PosepriorError(f"{misplaced[0]} stands under [{key}]: move it above that line")
    return table


def _place(entry: object, point: str) -> Place | None:
    if entry == "unknown":
        return None
    numbers = {entry: 1} if isinstance(entry, str) else entry
    if not isinstance(numbers, dict) or not set(numbers) - {"placement"}:
        raise PosepriorError(
            f'anatomy.{point}: expected a landmark, weights of some, or "unknown", found {entry!r}'
        )
    for key, number in numbers.items():
        if type(number) not in (int, float) or not 0 < number <= (1 if key == "placement" else 1e6):
            wanted = "a share of body size, 0 to 1" if key == "placement" else "a positive weight"
            raise PosepriorError(f"anatomy.{point}.{key}: expected {wanted}, found {number!r}")
    weights = {key: number for key, number in numbers.items() if key != "placement"}
    _check_among(weights, LANDMARKS + PAIRED, "landmark")
    return at(numbers.get("placement", USUAL), **weights)


def as_toml(skeleton: Skeleton) -> str:
    """Return a scheme file that gives this skeleton."""
    mirror, anatomy = [], []
    for body in skeleton.bodies:
        on_left = body.weight_on("left")
        pairs = [(b, a) if on_left[b] else (a, b) for a, b in enumerate(body.mirror) if a < b]
        mirror += [_listed(body.names[point] for point in pair) for pair in pairs]
        anatomy += [f"{_key(name)} = {_entry(body, i)}" for i, name in enumerate(body.names)]
    lists = {
        "keypoints": list(map(_quoted, skeleton.names)),
        "objects": list(map(_quoted, skeleton.objects)),
        "mirror": mirror,
    }
    lines = []
    for key, items in lists.items():
        lines += (
            [f"{key} = [", *(f"    {item}," for item in items), "]"] if items else [f"{key} = []"]
        )
    if len(skeleton.bodies) > 1:
        members = [f"{_key(body.name)} = {_listed(body.names)}" for body in skeleton.bodies]
        lines += ["", "[bodies]", *members]
    return "\n".join([*lines, "", "[anatomy]", *anatomy])


def _entry(body: Body, point: int) -> str:
    if not body.known[point]:
        return '"unknown"'
    numbers = body.blend(point) | {"placement": body.placement[point]}
    return "{ " + ", ".join(f"{key} = {number:.3g}" for key, number in numbers.items()) + " }"


def _quoted(name: str) -> str:
    return json.dumps(name, ensure_ascii=False)


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _quoted(name)


def _listed(names: Iterable[str]) -> str:
    return f"[{', '.join(map(_quoted, names))}]"
