"""Changes one group in the text of a holon.toml, and keeps every comment and the layout.

tomlkit counts the comment above a header as the end of the table before it, so removing or moving a table
would take the wrong comments along. The text is therefore cut into blocks, one for each header with the
comment above it. Blocks are moved whole, and tomlkit sets and removes the keys inside those that change.
"""

import json
import re
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from holon_node.automation.templates import merge, toml_value
from holon_node.core.errors import HolonError
from holon_node.upkeep.holons import Places

Path = tuple[str | int, ...]

_COLUMNS = 100  # a longer list gets a line for each item
_LINE = re.compile(r"[^\n]*\n")
_NOT_LITERAL = r"'''|[\x00-\x08\x0b-\x1f\x7f]"  # what a string without escapes cannot hold


class Entry(dict[str, Any]):
    """A table in a list, which knows its position there before the change. A new one has none."""

    def __init__(self, table: Mapping[str, Any], origin: int | None) -> None:
        super().__init__(table)
        self.origin = origin


@dataclass(frozen=True)
class _Block:
    path: Path | None  # None for comments that stand apart
    head: str  # the header, with the comment and the blank lines above it
    body: str = ""

    def is_in(self, path: Path) -> bool:
        return self.path is not None and self.path[: len(path)] == path


def with_group(text: str, name: str, group: dict[str, Any] | None) -> str:
    """None removes the group."""
    wanted, path = tomllib.loads(text), ("groups", name)
    old = wanted.get("groups", {}).get(name)
    if _same(old, group):
        return text
    blocks = list(_blocks(text if text.endswith("\n") or not text else text + "\n"))
    if group is None:
        del wanted["groups"][name]
        if not wanted["groups"]:
            del wanted["groups"]
    else:
        wanted.setdefault("groups", {})[name] = group
        blocks = _with_headers(blocks, path, is_new=old is None)
        for key in ("on", "tracks"):
            blocks = _in_order(blocks, (*path, key), group.get(key) or [])
    blocks = [each for each in blocks if each.path is None or isinstance(merge.at(wanted, each.path), dict)]
    headers = {each.path for each in blocks if each.path}
    changed = "".join(each.head + _body(each, path, wanted, headers) for each in blocks)
    if not _says(changed, wanted):
        problem = "The group is laid out in a way that this form cannot change."
        raise HolonError("refused", problem, "Use Edit configuration.")
    return changed if text.startswith("\n") else changed.lstrip("\n")


def _says(text: str, wanted: dict[str, Any]) -> bool:
    try:
        return _same(tomllib.loads(text), wanted)
    except tomllib.TOMLDecodeError:
        return False


def _same(one: Any, other: Any) -> bool:
    """Unlike `==`, this tells true from 1."""
    return json.dumps(one, sort_keys=True, default=str) == json.dumps(other, sort_keys=True, default=str)


def _blocks(text: str) -> Iterator[_Block]:
    def line_end(offset: int) -> int:
        return offset and text.index("\n", offset) + 1

    done = 0
    for path, start, header_end, end in Places(text).tables:
        above = _LINE.findall(text, done, text.rfind("\n", 0, start) + 1)
        while above and above[-1].strip():
            above.pop()
        while above and not above[-1].strip():
            above.pop()
        yield _Block(None, apart := "".join(above))
        head, done = text[done + len(apart) : line_end(header_end)], line_end(end)
        yield _Block(path, head, text[line_end(header_end) : done])
    yield _Block(None, text[done:])


def _with_headers(blocks: list[_Block], path: Path, *, is_new: bool) -> list[_Block]:
    """Adds the header of a new group and its first track, or of a group that has only tables inside it."""
    own = _Block(path, f"\n[{_dotted(path)}]\n")
    if is_new:
        last = max((at for at, each in enumerate(blocks) if each.is_in(path[:1])), default=len(blocks))
        return [*blocks[: last + 1], own, _new_entry((*path, "tracks", 0)), *blocks[last + 1 :]]
    holders = (each for each in blocks if each.path in ((), path[:1]))
    is_inline = any(
        merge.at(tomllib.loads(each.body), path[len(each.path or ()) :]) is not merge.ABSENT
        for each in holders
    )
    if is_inline or any(each.path == path for each in blocks):
        return blocks
    first = next(at for at, each in enumerate(blocks) if each.is_in(path))
    return [*blocks[:first], own, *blocks[first:]]


def _new_entry(path: Path) -> _Block:
    return _Block(path, f"\n[[{_dotted(path[:-1])}]]\n")


def _dotted(path: Path) -> str:
    return ".".join(map(_key, map(str, path)))


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else toml_value(name)


def _in_order(blocks: list[_Block], path: Path, entries: Any) -> list[_Block]:
    """For a list whose tables have headers: puts the entries, in order, where the old ones stood."""
    depth, old = len(path), dict[Any, list[_Block]]()
    for block in blocks:
        if block.is_in(path) and block.path and len(block.path) > depth and type(block.path[depth]) is int:
            old.setdefault(block.path[depth], []).append(block)
    origins = [getattr(each, "origin", at) for at, each in enumerate(entries)] if old else []
    if origins == list(old):
        return blocks
    new = [
        [replace(each, path=(*path, at, *(each.path or ())[depth + 1 :])) for each in old.get(origin, ())]
        or [_new_entry((*path, at))]
        for at, origin in enumerate(origins)
    ]
    stand_ins = {id(each): list[_Block]() for entry in old.values() for each in entry}
    for at, entry in enumerate(new):
        stand_ins[id(old[min(at, len(old) - 1)][0])] += entry
    return [each for block in blocks for each in stand_ins.get(id(block), [block])]


def _body(block: _Block, group: Path, wanted: dict[str, Any], headers: set[Path]) -> str:
    if block.path is None or not (block.is_in(group) or block.path in ((), group[:1])):
        return block.body
    own, body = _without_headers(merge.at(wanted, block.path), block.path, headers), block.body
    for path, spelled in _changes(tomllib.loads(body), own, (), _Speller(body)):
        body = _with_key(body, path, spelled)
    return body


def _with_key(body: str, path: Path, spelled: str | None) -> str:
    """Parses anew for each key, since tomlkit loses track of dotted keys after a first change."""
    import tomlkit

    table: Any = (document := tomlkit.parse(body))
    for key in path[:-1]:
        table = table[key]
    if spelled is None:
        del table[path[-1]]
    else:
        table[path[-1]] = tomlkit.value(spelled)
    return tomlkit.dumps(document)


def _without_headers(table: dict[str, Any], path: Path, headers: set[Path]) -> dict[str, Any]:
    """The keys that no block of its own sets."""
    own = {}
    for key, value in table.items():
        inner = (*path, key)
        if not any(each[: len(inner)] == inner for each in headers):
            own[key] = value
        elif isinstance(value, dict) and inner not in headers:
            own |= {key: rest} if (rest := _without_headers(value, inner, headers)) else {}
    return own


def _changes(
    old: dict[str, Any], wanted: dict[str, Any], path: Path, speller: "_Speller"
) -> Iterator[tuple[Path, str | None]]:
    """Each key to set, with its value as TOML, and then each to remove."""
    for key, value in wanted.items():
        inner, was = (*path, key), old.get(key)
        is_dotted = isinstance(was, dict) and inner not in speller.places.values
        if is_dotted and isinstance(value, dict):
            yield from _changes(old[key], value, inner, speller)
        elif not _same(was, value):
            if is_dotted:
                yield inner, None
            yield inner, speller.spell(value, was, inner)
    yield from (((*path, key), None) for key in old if key not in wanted)


class _Speller:
    """Writes a value as TOML. Whatever part of it has not changed keeps its spelling and its comments."""

    def __init__(self, text: str) -> None:
        self._text = text
        self.places = Places(text)

    def spell(self, value: Any, old: Any, path: Path) -> str:
        if path in self.places.values and _same(value, old):
            return self._text[self.places.values[path]]
        if isinstance(value, dict):
            pairs = (
                f"{_key(key)} = {self.spell(each, merge.at(old, (key,)), (*path, key))}"
                for key, each in value.items()
            )
            return f"{{ {', '.join(pairs)} }}" if value else "{}"
        if isinstance(value, list):
            return self._list(value, old if isinstance(old, list) else [], path)
        if isinstance(value, str) and re.search(r"[\n\"\\]", value) and not re.search(_NOT_LITERAL, value):
            return f"'''\n{value}'''" if re.search("[\n']", value) else f"'{value}'"
        return f'"{value}"' if hasattr(value, "isoformat") else toml_value(value)

    def _list(self, items: list[Any], old: list[Any], path: Path) -> str:
        origins = [
            each.origin if isinstance(each, Entry) else old.index(each) if each in old else None
            for each in items
        ]
        known = [each if each is not None and each < len(old) else None for each in origins]
        spelled = [
            self.spell(each, None if at is None else old[at], (*path, -1 if at is None else at))
            for each, at in zip(items, known, strict=True)
        ]
        gaps = self._gaps(path, len(old))
        if not any("\n" in each for each in gaps):
            if len(short := f"[{', '.join(spelled)}]") <= _COLUMNS or (old and len(items) <= len(old)):
                return short
            gaps = ["\n"] * (len(old) + 1)
        indent = next((found[1] for each in gaps[:-1] if (found := re.search(r"\n([ \t]+)\Z", each))), "    ")
        text = "[" + _comment_beside(gaps[0])
        for place, (item, at) in enumerate(zip(spelled, known, strict=True)):
            before, after = ("\n", "") if at is None else gaps[at : at + 2]
            shares_line = "\n" not in before and place > 0 and "#" not in text.rpartition("\n")[2]
            text += " " if shares_line else f"\n{_lines_between(before)}{indent}"
            text += f"{item},{_comment_beside(after)}"
        return f"{text}\n{_lines_between(gaps[-1])}]"

    def _gaps(self, path: Path, length: int) -> list[str]:
        """What stands before, between and after a list's items: spaces, commas and comments."""
        if (whole := self.places.values.get(path)) is None or self._text[whole.start] != "[":
            return [""] * (length + 1)
        items = [self.places.values[(*path, at)] for at in range(length)]
        starts = [whole.start + 1, *(each.stop for each in items)]
        ends = [*(each.start for each in items), whole.stop - 1]
        return [self._text[start:end] for start, end in zip(starts, ends, strict=True)]


def _comment_beside(gap: str) -> str:
    found = re.match(r"[ \t]*,?([ \t]*#.*)", gap)
    return found[1] if found else ""


def _lines_between(gap: str) -> str:
    return "".join(re.sub(r"^\s*,", "", line) + "\n" for line in gap.split("\n")[1:-1])
