"""Fills the `{{ blanks }}` of a holon.toml, so that an answer is only ever a value: never TOML or code."""

import json
import re
import tomllib
from collections.abc import Iterator, Mapping
from typing import Any

from holon_node.automation.templates.questions import is_yes
from holon_node.core.errors import HolonError

BLANK = re.compile(r"\{\{ *([a-z][a-z0-9_]*) *\}\}")

TOKEN = re.compile(
    r'''(?P<basic>"""(?:\\.|[^\\])*?"{3,5}|"(?:\\.|[^"\\\n])*")'''
    r"""|'''.*?'{3,5}|'[^'\n]*'|#[^\n]*|""" + BLANK.pattern,
    re.DOTALL,
)
_BRANCH = re.compile(r"[ \t]*\{\{ *(?:if +(?P<key>\w+)|(?P<word>else|end)) *\}\}[ \t]*(?:#.*)?$")
_GONE = "\0"  # no TOML holds one, and no answer's spelling does
_MARKER = "\u2026answer\u2026"
_RUN = ("code", "file", "check")


def toml_value(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(_assignments(value))} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(toml_value, value))}]"
    # JSON's escapes are TOML's too, but JSON leaves DEL bare.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _assignments(table: dict[str, Any]) -> Iterator[str]:
    for key, value in table.items():
        yield f"{key if re.fullmatch(r'[A-Za-z0-9_-]+', key) else toml_value(key)} = {toml_value(value)}"


def in_words(value: Any) -> str:
    return (
        value
        if isinstance(value, str)
        else ", ".join(value)
        if isinstance(value, list)
        else toml_value(value)
    )


def origin_of(url: str) -> str:
    """Calendar programs hand out webcal:// for https://."""
    return re.sub(r"(?<=://)([^/?#]*).*", r"\1", re.sub(r"(?i)^webcals?://", "https://", url), count=1)


def fill(text: str, file: str, values: Mapping[str, Any]) -> str:
    """A blank whose value is None takes its line with it. A table alone on a line becomes its keys."""
    if _GONE in text:
        raise HolonError("invalid", f"{file} holds a NUL character.", "Save it again, as UTF-8 text.")
    text = _chosen_branches(text, file, values)
    # A marker goes in first, to see where the answers would land.
    markers = {key: value if isinstance(value, dict | None) else _MARKER for key, value in values.items()}
    marked = _substituted(text, file, markers)
    try:
        document = tomllib.loads(marked)
    except (ValueError, RecursionError):
        return marked  # which validation refuses, with its line. No answer gets a chance to make it TOML
    for key, value in walk(document):
        if _MARKER in key or (key in _RUN and _MARKER in str(value)):
            fix = "Put it under [settings], which code reads as `settings`."
            raise HolonError("invalid", f"{file}: a blank may not stand in a key, in code or in a file.", fix)
    return _substituted(text, file, values)


def keys_in(text: str) -> set[str]:
    """The questions that it may refer to."""
    branches = (_BRANCH.match(line) for line in text.split("\n"))
    return {*BLANK.findall(text), *(each["key"] for each in branches if each and each["key"])}


def _chosen_branches(text: str, file: str, values: Mapping[str, Any]) -> str:
    """Marks the lines that `{{ if }}` leaves out. They stay for now, so that errors count lines right."""
    strings = [found.span() for found in TOKEN.finditer(text) if "\n" in found[0]]
    taken: list[bool] = []  # for each open `if`, whether its present branch is the chosen one
    lines, offset = [], 0
    for number, line in enumerate(text.split("\n"), start=1):
        branch = _BRANCH.match(line)
        if branch and any(start < offset < end for start, end in strings):
            branch = None
        offset += len(line) + 1
        if branch and branch["key"]:
            if branch["key"] not in values:
                raise _no_question(branch["key"], file, number)
            taken.append(is_yes(values[branch["key"]]))
        elif branch and taken:
            taken[-1:] = [not taken[-1]] if branch["word"] == "else" else []
        elif all(taken):
            lines.append(line)
            continue
        lines.append(_GONE)
    if taken:
        raise HolonError("invalid", f"{file}: an {{{{ if }}}} is never closed.", "Add a line {{ end }}.")
    return "\n".join(lines)


def _no_question(key: str, file: str, line: int) -> HolonError:
    problem = f"{file}:{line}: no question is called {key}."
    return HolonError("invalid", problem, f"Add [questions.{key}] to template.toml.")


def _substituted(text: str, file: str, values: Mapping[str, Any]) -> str:
    def inside(blank: re.Match[str]) -> str:
        if blank[1] not in values:
            return blank[0]
        return "" if values[blank[1]] is None else toml_value(in_words(values[blank[1]]))[1:-1]

    def token(found: re.Match[str]) -> str:
        if found["basic"]:
            return BLANK.sub(inside, found[0])
        if (key := found[2]) is None:
            return found[0]
        before = text[: found.start()].split("\n")
        if key not in values:
            raise _no_question(key, file, len(before))
        if isinstance(value := values[key], dict) and not before[-1].strip():
            return "\n".join(_assignments(value))
        return _GONE if value is None else toml_value(value)

    return "".join(line for line in re.split("(?<=\n)", TOKEN.sub(token, text)) if _GONE not in line)


def walk(value: Any) -> Iterator[tuple[str, Any]]:
    """Each key at any depth, with its value."""
    if isinstance(value, dict):
        for key, each in value.items():
            yield key, each
            yield from walk(each)
    elif isinstance(value, list):
        for each in value:
            yield from walk(each)
