"""The kinds of value that `[mqtt]`, `[sensors]` and `[outputs]` share."""

import keyword
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from holon_node.core.errors import quoted
from holon_node.core.problems import Problem
from holon_node.core.reports import clean_lower
from holon_node.core.typed.amounts import read_number, read_whole


def _check_topic(topic: str) -> str:
    if not topic or not topic.isprintable() or re.search("[+#]", topic):
        raise ValueError("name one topic, with no + or # in it")
    return topic


def _not_a_flag(given: Any) -> Any:
    if isinstance(given, bool):
        raise ValueError("this must be a number")
    return given


def _read_with(read: Callable[[str], float]) -> BeforeValidator:
    return BeforeValidator(lambda given: read(given) if isinstance(given, str) else _not_a_flag(given))


def in_unit(given: Any, unit: object, *, difference: bool = False) -> Any:
    """Reads text such as "50 °F" in a unit that another key gives. Anything else is left for its own type."""
    if not isinstance(given, str):
        return given
    if isinstance(unit, str):
        return read_number(given, unit, difference=difference)
    if re.fullmatch(r"[^a-z]*\d ?(?!e\d)[^\d .,%].*", given.strip()):
        raise ValueError(f"{quoted(given)} cannot be converted, since the sensor's table gives no `unit`")
    return read_number(given, "%")  # no other unit converts to it, so the number stands


def unit_of_sensor(context: Mapping[str, Any] | None, name: object) -> object:
    """Its `unit` in the holon.toml that is being checked, or None."""
    sensors = context["document"].get("sensors") if context else None
    sensor = sensors.get(name) if isinstance(sensors, dict) and isinstance(name, str) else None
    return sensor.get("unit", sensor.get("device_unit")) if isinstance(sensor, dict) else None


Trimmed = BeforeValidator(lambda given: given.strip() if isinstance(given, str) else given)
Topic = Annotated[str, Field(max_length=200), Trimmed, AfterValidator(_check_topic)]
FieldPath = Annotated[str, Field(min_length=1, max_length=200), Trimmed]
Number = Annotated[float, _read_with(read_number)]
Amount = Annotated[
    float | Annotated[str, Field(max_length=200)], BeforeValidator(_not_a_flag)
]  # read later, in some unit
Whole = Annotated[int, _read_with(read_whole)]
Named = Annotated[str, Field(min_length=1, max_length=100), BeforeValidator(clean_lower)]


def name_problems(tables: Mapping[str, Any], most: int) -> Iterator[Problem]:
    if len(tables) > most:
        yield Problem((), f"a holon may have {most} of these; move some to another holon")
    for name in tables:
        if not re.fullmatch(r"[a-z][a-z0-9_]{0,39}", name):
            rule = "code says it, so use up to 40 of a to z, digits and _, and start with a letter"
            yield Problem((name,), f"{quoted(name)} cannot be a name: {rule}")
        elif name == "list" or keyword.iskeyword(name):
            yield Problem((name,), f"the name {name} is reserved; choose another")
