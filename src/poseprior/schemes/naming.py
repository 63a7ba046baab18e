"""Reading keypoints' names: what each says however it is spelt, and which body it belongs to."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import lru_cache

from poseprior.schemes import vocabulary as words

_TOKEN = re.compile(r"[A-Z]+(?![a-z])|[A-Z][a-z]+|[^\W\d_A-Z]+|\d{1,9}")
_INITIALS = re.compile(r"[lrfhbm]|[lr][fhbmr]p?|[fhbmr][lr]p?")
_INITIAL_WORDS = {"l": "left", "f": "front", "h": "hind", "b": "back", "m": "middle", "p": "paw"}
_VAGUE_PARTS = ("leg", "arm", "body", "flank", "head")  # these yield to a more exact part
_LONGEST_WORD = 40

_AFFIXES = [(length, leading) for length in (1, 2, 3, 4) for leading in (True, False)]


@dataclass(frozen=True)
class Meaning:
    """What a name says. Names that are spellings of one another have equal meanings.

    Attributes:
        side: "left", "right" or empty.
        end: "front", "back", an insect's "middle", or empty.
        part: The part of the body, or empty.
        position: Where on that part: "base", "middle", "tip" and so on.
        numbers: The numbers in the name.
        rest: The other words.
        words: Every word, as it was spelt.
    """

    side: str = ""
    end: str = ""
    part: str = ""
    position: str = ""
    numbers: tuple[int, ...] = ()
    rest: tuple[str, ...] = ()
    words: tuple[str, ...] = field(default=(), compare=False)

    @property
    def is_limb(self) -> bool:
        """Whether the part is on a leg, or is the girdle that carries one."""
        return self.part in words.LEG_PARTS

    @property
    def is_object(self) -> bool:
        """Whether the name clearly belongs to the apparatus and not to an animal."""
        if any(word in words.OBJECTS for word in self.rest):
            is_port = bool({"poke", "port"} & set(self.rest))
            return is_port or self.part in ("", "flank", "arm", "body")
        if self.part:
            return False
        is_corner = bool(self.side) and self.position in ("top", "bottom") and not self.rest
        return is_corner or any(word in words.EDGES for word in self.rest)


def tokens(name: str) -> list[str]:
    """Split a name at separators, capitals and digits: ``paw1LH_top`` is paw, 1, LH and top."""
    return _TOKEN.findall(name)


def without_objects(names: Sequence[str]) -> dict[int, str]:
    """Return, by column, the names that are not clearly those of objects."""
    corners = ("bl", "br") if "tl" in map(str.lower, names) else ()
    return {
        column: name
        for column, name in enumerate(names)
        if not read_name(name).is_object and name.lower() not in corners
    }


def read_names(names: Sequence[str]) -> list[Meaning]:
    """Return the meaning of each of one body's names, where the others settle it."""
    beside_lear = "lear" in map(str.lower, names)
    meanings = [read_name("r_ear" if beside_lear and n.lower() == "rear" else n) for n in names]
    return _with_middle_legs(_with_bare_paws(names, meanings))


def _with_bare_paws(names: Sequence[str], meanings: Sequence[Meaning]) -> list[Meaning]:
    """Settle the names that give a side and no part, which could be corners of the arena.

    "Left hind" is a paw, and then so is "left front". Two letters say nothing (lt, rb, lh), unless
    they are among the names of front and back legs.
    """
    bare = {
        point: meaning
        for point, meaning in enumerate(meanings)
        if meaning.side and meaning.end and not (meaning.part or meaning.position or meaning.rest)
    }
    short = {point for point, name in enumerate(names) if len(name) <= 2 and name.isalpha()}
    if any("hind" in meaning.words for meaning in bare.values()):
        bare = {p: m for p, m in bare.items() if not (p in short and "back" in m.words)}
    if {meaning.end for meaning in bare.values()} != {"front", "back"}:
        bare = {point: meaning for point, meaning in bare.items() if point not in short}
    are_paws = any({"hind", "fore"} & set(meaning.words) for meaning in bare.values())
    settled = list(meanings)
    for point in short - set(bare):
        settled[point] = Meaning(rest=(names[point],))
    for point in bare if are_paws else ():
        settled[point] = replace(bare[point], part="paw")
    return settled


def _with_middle_legs(meanings: Sequence[Meaning]) -> list[Meaning]:
    """Put a "mid foot" beside a fore and a hind foot on an insect's middle leg."""

    def is_between(limb: Meaning) -> bool:
        ends = {other.end for other in meanings if other.part == limb.part and other.side}
        return limb.position == "middle" and not limb.end and {"front", "back"} <= ends

    return [
        replace(each, end="middle", position="") if each.is_limb and is_between(each) else each
        for each in meanings
    ]


@lru_cache(maxsize=4096)
def read_name(name: str) -> Meaning:
    """Return what one name says."""
    spelt = [word for token in tokens(name) for word in _words_in(token.lower())]
    found = _expand_initials(spelt)
    parts = [words.PARTS[word] for word in found if word in words.PARTS]
    ends = [words.ENDS[word] for word in found if word in words.ENDS]
    positions = [words.POSITIONS[word] for word in found if word in words.POSITIONS]
    sides = [words.SIDES[word] for word in found if word in words.SIDES]
    if not parts and not sides and "back" in spelt:
        parts = ["spine"]
        ends.remove("back")
    if not parts and not ends and {"center", "centre"} & set(spelt):
        parts = ["body"]
    exact = [part for part in parts if part not in _VAGUE_PARTS] or parts
    if "leg" in parts and not ends and positions[:1] == ["middle"]:
        ends.append(positions.pop(0))
    understood = words.PARTS, words.ENDS, words.POSITIONS, words.SIDES, words.FILLERS
    rest = [w for w in found if not w.isdecimal() and not any(w in kind for kind in understood)]
    return Meaning(
        side=sides[0] if sides else "",
        end=ends[0] if ends else "",
        part=exact[-1] if exact else "",
        position=min(positions, key="middle".__eq__, default=""),
        numbers=tuple(int(word) for word in found if word.isdecimal()),
        rest=tuple(rest if spelt else [name]),
        words=tuple(found),
    )


def _words_in(token: str) -> tuple[str, ...]:
    """Return a token's words: itself, those glued together in it, or the one that it misspells."""
    if token == "tti":  # the "tail-torso interface" of SLEAP's mice
        return ("tail", "base")
    if token in words.WORDS or len(token) > _LONGEST_WORD or _INITIALS.fullmatch(token):
        return (token,)
    if glued := _unglue(token):
        return glued
    for cut in (1, 2):
        for initials, stem in ((token[:cut], token[cut:]), (token[-cut:], token[:-cut])):
            glued = _unglue(stem)
            if _INITIALS.fullmatch(initials) and any(word in words.PARTS for word in glued):
                return (initials, *glued)
    return _unglue_with_slip(token) or (_respelt(token),)


@lru_cache(maxsize=4096)
def _unglue(text: str) -> tuple[str, ...]:
    """Return known words that spell all of ``text``, longest first; none if there are none."""
    if text in words.WORDS:
        return (text,)
    for cut in range(len(text) - 2, 1, -1):
        if text[:cut] in words.WORDS and (tail := _unglue(text[cut:])):
            return (text[:cut], *tail)
    return ()


def _unglue_with_slip(token: str) -> tuple[str, ...]:
    """Return several words that name a part, glued with a stray letter or two exchanged ones."""
    strays = {token[:i] + token[i + 1 :] for i in range(1, len(token) - 1)}
    for glued in map(_unglue, sorted(strays | _exchanged(token))):
        if len(token) >= 8 and len(glued) > 1 and any(word in words.PARTS for word in glued):
            return glued
    return ()


def _exchanged(token: str) -> set[str]:
    return {token[:i] + token[i + 1] + token[i] + token[i + 2 :] for i in range(len(token) - 1)}


def _respelt(token: str) -> str:
    """Mend two exchanged letters in a known word, or a slip of one letter in a part's."""
    if len(token) < 4:
        return token
    parts = [word for word in words.PARTS if word[0] == token[0] and len(word) > 3]
    close = sorted(_exchanged(token) & words.WORDS) or get_close_matches(token, parts, 1, 0.87)
    return close[0] if close else token


def _expand_initials(spelt: list[str]) -> list[str]:
    """Write out L, R, F, H, B, M and P. R is "rear" once the side is known, and else "right"."""
    has_side = any(w in words.SIDES or ("l" in w and _INITIALS.fullmatch(w)) for w in spelt)
    found = []
    for word in spelt:
        if not _INITIALS.fullmatch(word):
            found.append(word)
            continue
        for letter in word:
            found.append(_INITIAL_WORDS.get(letter, "rear" if has_side else "right"))
            has_side = has_side or letter == "r"
    return found


@dataclass(frozen=True)
class BodyNames:
    """One body's tag, and the name without that tag in each of its columns."""

    tag: str
    stems: dict[int, str]


def split_bodies(names: Mapping[int, str]) -> list[BodyNames]:
    """Group names, given by column, into bodies by the prefix or suffix that sets them apart."""
    for length, leading in _AFFIXES:
        if bodies := _as_bodies(_by_affix(names, length, leading), names):
            return [
                BodyNames(f"{body.tag} {inner.tag}".strip(), inner.stems)
                for body in bodies
                for inner in split_bodies(body.stems)
            ]
    return [BodyNames("", without_label(names))] if names else []


def without_label(names: Mapping[int, str]) -> dict[int, str]:
    """Strip a prefix or suffix that all of one body's names carry and that is not anatomy."""
    for length, leading in _AFFIXES:
        for group in _by_affix(names, length, leading):
            is_common = len(group.stems) == len(names) > 1
            if is_common and _tells_bodies_apart(read_name(group.tag), _meanings(group)):
                return without_label(group.stems)
    return dict(names)


def _by_affix(names: Mapping[int, str], length: int, leading: bool) -> list[BodyNames]:
    groups: dict[str, BodyNames] = {}
    for column, name in names.items():
        pieces = tokens(name)
        if len(pieces) > length:
            affix = pieces[:length] if leading else pieces[-length:]
            stem = pieces[length:] if leading else pieces[:-length]
            tag = "".join(affix)
            groups.setdefault(tag.lower(), BodyNames(tag, {})).stems[column] = "_".join(stem)
    return list(groups.values())


def _meanings(group: BodyNames) -> set[Meaning]:
    return {read_name(stem) for stem in group.stems.values()}


def _as_bodies(groups: list[BodyNames], names: Mapping[int, str]) -> list[BodyNames]:
    """Return the groups that repeat one another's points, then the rest; none unless clear."""
    stems = [_meanings(group) for group in groups]
    whole = {read_name(name) for name in names.values()}
    bodies = []
    for group, own in zip(groups, stems, strict=True):
        shared = own & whole.union(*(other for other in stems if other is not own))
        repeats = len(shared) >= max(2, len(own) / 2)
        if repeats and _tells_bodies_apart(read_name(group.tag), shared):
            bodies.append(group)
    tagged = {column for body in bodies for column in body.stems}
    rest = BodyNames("", {column: name for column, name in names.items() if column not in tagged})
    parts = {meaning for meaning in _meanings(rest) if meaning.part}
    repeated = parts & set().union(*map(_meanings, bodies))
    if len(repeated) < len(parts) * 0.75 or len(bodies) + bool(repeated) < 2:
        return []
    return [*bodies, rest] if rest.stems else bodies


def _tells_bodies_apart(tag: Meaning, stems: set[Meaning]) -> bool:
    """Whether a tag names an animal or a view, rather than a place on one animal."""
    if any(word in words.OWNERS for word in tag.rest):
        return tag.part in ("", "flank")
    if tag.part not in ("", "flank") or tag.position in ("base", "tip", "inner", "outer"):
        return False
    if tag.rest:
        return any(stem.part for stem in stems)
    # "left", "top" or "2" is a body's tag only on points that one animal has just once.
    if tag.side:
        parts = {stem.part for stem in stems}
        return {"nose", "tail"} <= parts or any(stem.side and stem.part for stem in stems)
    return any(map(_is_single, stems))


def _is_single(stem: Meaning) -> bool:
    is_one_paw = stem.part == "paw" and bool(stem.side and stem.end)
    is_tail_base = (stem.part, stem.position) == ("tail", "base")
    return is_one_paw or is_tail_base or stem.part in ("nose", "beak", "thorax")
