"""Writes a merged configuration as text, with the template's layout and both sides' comments."""

import re
import tomllib
from collections import Counter
from collections.abc import Iterator
from typing import Any

from holon_node.automation.templates import blanks

_HEADING = "# Comments from before the upgrade, whose lines are gone:"


def rewritten(wanted: dict[str, Any], base: str, owners: str, templates: str) -> str:
    import tomlkit

    document = tomlkit.parse(templates)
    _bring_to(document, wanted, tomlkit.parse(owners))
    text = tomlkit.dumps(document)
    if tomllib.loads(text) != wanted:  # tomlkit misplaces a new key among some dotted ones
        text = tomlkit.dumps(wanted)
    return _with_comments(text, base, owners)


def _bring_to(table: Any, wanted: dict[str, Any], owners: Any) -> None:
    """What is new to the table comes from the owner's text where it can, and so keeps its layout."""
    from tomlkit.items import AoT, InlineTable

    for key in [each for each in table if each not in wanted]:
        del table[key]
    for key, value in wanted.items():
        present, written = table.get(key), owners.get(key) if isinstance(owners, dict) else None
        if present is not None and _unwrapped(present) == value:
            continue
        if isinstance(present, dict) and isinstance(value, dict):
            _bring_to(present, value, written)
        elif isinstance(present, AoT) and isinstance(value, list) and _names(present) == _names(value):
            by_name = dict(zip(_names(written or ()), written or (), strict=True))
            for each, entry in zip(present, value, strict=True):
                _bring_to(each, entry, by_name.get(entry.get("name")))
        elif _unwrapped(written) == value and not isinstance(table, InlineTable):
            table[key] = written
        else:
            table[key] = value


def _unwrapped(item: Any) -> Any:
    return item.unwrap() if hasattr(item, "unwrap") else item


def _names(tables: Any) -> list[Any]:
    return [each.get("name") if isinstance(each, dict) else None for each in tables]


def _with_comments(text: str, base: str, owners: str) -> str:
    """Puts each of the owner's comments that is missing above the line that it was about."""
    known = Counter(comment for comment, _ in _comments(base)) | Counter(each for each, _ in _comments(text))
    lines, homeless = text.split("\n"), list[str]()
    numbers = {place: number for number, place in reversed(list(_places(text)))}
    above: dict[int, list[str]] = {}
    places = list(_places(owners))
    for comment, line in _comments(owners):
        known[comment] -= 1
        if known[comment] < 0:
            place = next((place for number, place in places if number >= line), None)
            (above.setdefault(numbers[place], []) if place in numbers else homeless).append(comment)
    text = "\n".join(each for number, line in enumerate(lines) for each in (*above.get(number, ()), line))
    return (
        "\n".join([text, _HEADING, *(each for each in homeless if each != _HEADING), ""])
        if homeless
        else text
    )


def _comments(text: str) -> Iterator[tuple[str, int]]:
    for found in blanks.TOKEN.finditer(text):
        if found[0].startswith("#"):
            yield found[0].rstrip(), text.count("\n", 0, found.start())


def _places(text: str) -> Iterator[tuple[int, tuple[str, int, str]]]:
    """Each line that opens a table or sets a key: the table, which one of that name it is, and the key."""
    # Without the strings' lines, since code in them may look like either.
    bare = blanks.TOKEN.sub(lambda found: "\n" * found[0].count("\n") or found[0], text)
    table, seen = "", Counter[str]()
    for number, line in enumerate(bare.split("\n")):
        if header := re.match(r"\[+[^]]+]", line):
            seen[table := header[0]] += 1
            yield number, (table, seen[table], "")
        elif assignment := re.match(r"([\w.\"-]+) *=", line):
            yield number, (table, seen[table], assignment[1])
