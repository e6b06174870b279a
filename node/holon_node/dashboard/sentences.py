"""Fills in the templates that event types declare. `core/event_types.py` gives their syntax."""

import math
import re
from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Any

_OPTIONAL = re.compile(r"\[(.*?\{(\w+).*?)\]")
_FIELD = re.compile(r"\{(\w+):?(\w*)\}")
_UNITS_S = ((86_400, "d"), (3600, "h"), (60, "min"), (1, "s"))
_LISTED = 8
_VALUE_CHARACTERS = 40

# Why a run of an output ended, or why it was disarmed. The usual reasons need no words.
_ENDINGS = {
    "stop-all": "Because of Stop all",
    "make-safe": "The node was told to make it safe",
    "shutdown": "The node was stopping",
    "held": "The holon was put on hold",
    "device": "The device ended the run by itself",
    "unconfirmed": "The device did not confirm the run",
    "overtaken": "It was made safe before the run began",
    "interlock": "An output that it is interlocked with may be running",
    "while_open": "No valve was known to be open",
    "only_while": "A reading left the range in which it may run",
    "sensor": "A sensor that it needs has failed",
}


def words(name: object) -> str:
    return re.sub("[_.]", " ", str(name))


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def _number(value: float) -> str:
    if 0 < abs(value) < 0.01:
        return f"{value:.2g}"
    return f"{value:.{2 if abs(value) < 10 else 1}f}".rstrip("0").removesuffix(".")


def _span(seconds: float) -> str:
    if 0 < seconds < 1:
        return f"{math.ceil(seconds * 1000)} ms"
    whole = round(seconds)
    for (size, unit), (smaller, next_unit) in pairwise(_UNITS_S):
        if whole >= size:
            rest = whole % size // smaller if whole < 10 * size else 0
            return f"{whole // size} {unit}" + (f" {rest} {next_unit}" if rest else "")
    return f"{whole} s"


def _list(items: list[Any]) -> str:
    more = f" and {len(items) - _LISTED} more" if len(items) > _LISTED else ""
    return (", ".join(map(str, items[:_LISTED])) or "nothing") + more


def _change(change: Mapping[str, Any]) -> str:
    key, old, new = change["key"], change["old"], change["new"]
    if not all(isinstance(each, str | int | float) for each in (old, new)):
        return str(key)
    return f"{key} from {old} to {new}" if len(f"{old}{new}") <= _VALUE_CHARACTERS else str(key)


def _changes(changes: list[Mapping[str, Any]]) -> str:
    """Many are told by their tables."""
    if len(changes) > _LISTED:
        return _list(list(dict.fromkeys(each["key"].partition(".")[0] for each in changes)))
    return ", ".join(map(_change, changes))


FORMATS: dict[str, Callable[[Any], str]] = {
    "": str,
    "at": lambda state: state if isinstance(state, str) else f"at {state} %",
    "changes": _changes,
    "ending": lambda reason: _ENDINGS.get(reason, ""),
    "holder": lambda holder: "the " + holder.replace(":", " ") if ":" in holder else holder,
    "list": _list,
    "number": _number,
    "span": _span,
    "state": lambda state: state if isinstance(state, str) else f"to {state} %",
    "title": lambda name: capital(words(name)),
    "words": words,
}


def fill(template: str, data: Mapping[str, Any], formats: Mapping[str, Callable[[Any], str]]) -> str | None:
    """None if a field is missing, or is not what the template expects, as in an open family it may be.

    Values are put in last and in one pass, so nothing that somebody wrote is ever read as a template.
    """

    def value(field: re.Match[str]) -> str:
        if data[field[1]] is None:
            raise KeyError(field[1])
        return formats[field[2]](data[field[1]])

    try:
        return _FIELD.sub(value, _OPTIONAL.sub(lambda part: part[1] if data.get(part[2]) else "", template))
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError):
        return None
