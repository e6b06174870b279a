"""Checks a call's arguments, and completes its result, as the node's declarations say."""

import copy
import inspect
import re
from typing import Any

from holon._declarations import declared
from holon._host import HolonError
from holon.testing._catalogue import FUNCTIONS, RESULTS

_CHANGING = ("saved.change", "files.write", "files.remove")
_UNIT_S = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def bind(name: str, arguments: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """The function's declared name, and its arguments by name. `outputs.valve.on` is `outputs.on`."""
    parts = name.split(".")
    if len(parts) == 3 and FUNCTIONS.get(short := f"{parts[0]}.{parts[2]}", {}).get("by_name"):
        name, arguments = short, {**arguments, "*": [parts[1], *arguments.get("*", ())]}
    if name not in FUNCTIONS:
        if parts[0] != "plugins" and any(each.partition(".")[0] == parts[0] for each in FUNCTIONS):
            raise HolonError(f"There is no function {name}.", "unknown")
        return name, arguments
    function, given = FUNCTIONS[name], dict(arguments)
    positional = given.pop("*", ())
    named = dict(zip(function["positional"], positional, strict=False))
    problems = [
        *(["it is given too many positional arguments"] if len(named) < len(positional) else []),
        *(f"{each} is given twice" for each in named if each in given),
        *(
            f"it has no parameter {e}"
            for e in given
            if e not in (*function["required"], *function["defaults"])
        ),
        *(f"{each} must be given" for each in function["required"] if each not in named | given),
    ]
    if problems:
        raise HolonError(f"{name}: {problems[0]}.", "invalid")
    return name, named | given


def check_effect(name: str, arguments: dict[str, Any]) -> None:
    """Holds a function with effect="read" to its word, as the node does."""
    is_post = name == "http.request" and arguments["method"] not in ("GET", "HEAD")
    if not (is_post or name in _CHANGING or FUNCTIONS.get(name, {}).get("effect", "read") != "read"):
        return
    effects = {
        getattr(inspect.unwrap(f), "__code__", None): mark.get("effect") for f, mark in declared.marked
    }
    frame, outermost = inspect.currentframe(), None
    while frame is not None:
        if frame.f_code in effects and not frame.f_globals["__name__"].startswith("holon."):
            outermost = effects[frame.f_code]
        frame = frame.f_back
    if outermost == "read":
        raise HolonError(f'A function with effect="read" may not call {name}.', "denied")


def result(kind: str, /, **fields: Any) -> dict[str, Any]:
    """A result with all the fields that the node's has. Those that are not given are empty."""
    if unknown := sorted(fields.keys() - RESULTS[kind].keys()):
        raise TypeError(f"{kind} has no field {unknown[0]}; its fields are {', '.join(RESULTS[kind])}")
    blank = {
        name: result(*each) if isinstance(each, tuple) else copy.deepcopy(each)
        for name, each in RESULTS[kind].items()
        if name not in fields
    }
    return blank | fields


def completed(name: str, value: Any) -> Any:
    if (kind := FUNCTIONS.get(name, {}).get("gives")) is None:
        return value
    return [result(kind, **each) for each in value] if isinstance(value, list) else result(kind, **value)


def seconds_of(duration: float | str) -> float:
    """A number of seconds, or text like "90s", "1h30m" or "2 hours"."""
    if not isinstance(duration, str):
        return duration
    part = r"\s*(\d+(?:\.\d+)?)\s*(ms|[smhdw])[a-z]*"
    if not re.fullmatch(f"(?:{part})+", text := duration.strip().lower()):
        raise HolonError(f'{duration!r} is not a duration, like "90s" or "1h30m".', "invalid")
    return sum(float(number) * _UNIT_S[unit] for number, unit in re.findall(part, text))
