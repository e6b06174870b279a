"""Paths into data, and the tests of `where`, `when` and `until`. A test runs no code and cannot fail."""

import json
import operator
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from holon_node.core.errors import HolonError
from holon_node.core.large_data import unpacking
from holon_node.core.problems import Problem
from holon_node.core.strict_settings import refuse, suggest
from holon_protocol.packed import Packed, any_is_packed, unpacked
from holon_protocol.slices import at_once
from holon_protocol.values import check_data

ABSENT: Any = object()
SAME_AS = "same_as"
BLANK = re.compile(r"\{([A-Za-z][\w.-]*)\}")  # a path inside a text, like {look.moisture}


def is_number(value: Any) -> bool:
    return isinstance(value, (int, float)) and not isinstance(value, bool)


def _same(value: Any, wanted: Any) -> bool:
    return isinstance(value, bool) == isinstance(wanted, bool) and bool(value == wanted)


def _contains(value: Any, wanted: Any) -> bool:
    if isinstance(value, str):
        return isinstance(wanted, str) and wanted in value
    return isinstance(value, list) and any(_same(each, wanted) for each in value)


def _ordered(compare: Callable[[Any, Any], bool]) -> tuple[Callable[[Any, Any], bool], str]:
    return lambda value, wanted: is_number(value) and compare(value, wanted), "a number"


# Each with what it must be given.
_TESTS: dict[str, tuple[Callable[[Any, Any], bool], str]] = {
    "is": (_same, "anything"),
    "not": (lambda value, wanted: value is not ABSENT and not _same(value, wanted), "anything"),
    "below": _ordered(operator.lt),
    "above": _ordered(operator.gt),
    "at_most": _ordered(operator.le),
    "at_least": _ordered(operator.ge),
    "one_of": (lambda value, wanted: any(_same(value, each) for each in wanted), "a list"),
    "contains": (_contains, "anything"),
    "starts_with": (lambda value, wanted: isinstance(value, str) and value.startswith(wanted), "text"),
    "exists": (lambda value, wanted: (value is not ABSENT and value is not None) == wanted, "true or false"),
    SAME_AS: (_same, "text"),
}
_IS: dict[str, Callable[[Any], bool]] = {
    "anything": lambda _: True,
    "a number": is_number,
    "a list": lambda given: isinstance(given, list),
    "text": lambda given: isinstance(given, str),
    "true or false": lambda given: isinstance(given, bool),
}


def at(data: Any, path: str) -> Any:
    """`a.b.0` goes through tables and lists."""
    if type(data) is dict and "." not in path:
        return _whole(data.get(path, ABSENT))
    for part in path.split("."):
        if type(data) is Packed:
            if not part.isdecimal() and not data.may_have_key(part):
                return ABSENT
            data = data.outline
        if isinstance(data, dict):
            data = data.get(part, ABSENT)
        elif isinstance(data, list) and part.isdecimal() and len(part) < 9 and int(part) < len(data):
            data = data[int(part)]
        else:
            return ABSENT
    return _whole(data)


def value_at(data: Any, path: str) -> Any:
    """As `at`, for a value that a track cannot do without."""
    if (value := at(data, path)) is ABSENT:
        raise HolonError("invalid", f"{path} has no value.", "Look at what the tracks before it gave.")
    return value


def filled(text: str, data: Any) -> str:
    def fill(blank: re.Match[str]) -> str:
        value = value_at(data, blank[1])
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

    return BLANK.sub(fill, text)


def _whole(value: Any) -> Any:
    """A path may end at packed data, or above it, as `event` does."""
    return at_once(unpacking(value, maps=2)) if type(value) is dict and any_is_packed() else unpacked(value)


def _tests(wanted: Any) -> Mapping[str, Any]:
    return wanted if isinstance(wanted, dict) else {"is": wanted}


def _first_miss(conditions: Mapping[str, Any], data: Any) -> tuple[str, str, Any] | None:
    for path, wanted in conditions.items():
        value = at(data, path)
        for name, operand in _tests(wanted).items():
            if not _TESTS[name][0](value, operand):
                return path, name, operand
    return None


def holds(conditions: Mapping[str, Any], data: Any) -> bool:
    return _first_miss(conditions, data) is None


def miss(conditions: Mapping[str, Any], data: Any) -> str | None:
    """In words, the first condition that does not hold."""
    if (found := _first_miss(conditions, data)) is None:
        return None
    path, name, operand = found
    value = at(data, path)
    wanted = _shown(operand) if name == "is" else f"{name.replace('_', ' ')} {_shown(operand)}"
    return f"{path} is {'missing' if value is ABSENT else _shown(value)}, and the condition is {wanted}"


def _shown(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False, default=str)
    return text if len(text) <= 60 else f"{text[:57]}..."


def references(conditions: Mapping[str, Any]) -> list[str]:
    return [each[SAME_AS] for each in map(_tests, conditions.values()) if SAME_AS in each]


def bound(conditions: Mapping[str, Any], values: Any) -> dict[str, Any]:
    """With each `same_as` replaced by the value that it names. Raises KeyError if there is none."""
    made = dict(conditions)
    for path, wanted in conditions.items():
        if SAME_AS in (tests := dict(_tests(wanted))):
            if (value := at(values, reference := tests.pop(SAME_AS))) is ABSENT:
                raise KeyError(reference)
            made[path] = {**tests, "is": value} if tests or isinstance(value, dict | list) else value
    return made


def _problems(conditions: Mapping[str, Any]) -> Iterator[Problem]:
    for path, wanted in conditions.items():
        if isinstance(wanted, list) or wanted == {}:
            yield Problem((path,), "give a value, or a test like { below = 30 } or { one_of = [1, 2] }")
        for name, operand in _tests(wanted).items():
            if name not in _TESTS:
                nested = f'For a field inside another, quote the path: "{path}.{name}" = ...'
                yield Problem((path, name), f"unknown test. {nested} {suggest(name, _TESTS, 'tests')}")
            elif not _IS[_TESTS[name][1]](operand):
                yield Problem((path, name), f"this must be {_TESTS[name][1]}")


def _check(conditions: dict[str, Any]) -> dict[str, Any]:
    refuse(_problems(check_data(conditions)))
    return conditions


Conditions = Annotated[dict[str, Any], Field(max_length=32), AfterValidator(_check)]
