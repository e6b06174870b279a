"""The `[accountabilities]` table."""

import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from holon_node.core.config import Config, Section, WrittenDuration
from holon_node.core.errors import quoted
from holon_node.core.problems import Problem
from holon_node.core.reports import TypedDomain, clean_lower, clean_text
from holon_node.core.strict_settings import NamedTables, Strict, refuse, suggest
from holon_node.core.typed import units
from holon_node.core.typed.amounts import read_number
from holon_node.devices import in_unit, unit_of_sensor
from holon_protocol import devices
from holon_protocol.values import Text

ANY_DOMAIN = "*"

# The key that chooses a kind of check, and the keys that go with it.
_KEYS = {
    "sensor": ("above", "below", "grace"),
    "group": ("succeeds", "over", "every"),
    "tasks": ("within", "until", "succeeds", "over"),
}

_Name = Annotated[str, Field(min_length=1, max_length=100), BeforeValidator(clean_lower)]


def _read_share(given: Any) -> float:
    percent = read_number(given, "%", (0, 100))
    if percent <= 1 and "%" not in str(given):
        both = f'"{percent * 100:g} %" or "{percent:g} %"'
        raise ValueError(f"{percent:g} could be {both}; write the one that you mean")
    if percent <= 1:
        raise ValueError("it must be more than 1 %")
    return percent


class Accountability(Strict):
    says: Annotated[Text, Field(max_length=devices.SAYS), BeforeValidator(clean_text)] = ""
    sensor: _Name | None = None
    above: float | None = None
    below: float | None = None
    grace: WrittenDuration | None = None
    group: _Name | None = None
    every: WrittenDuration | None = None
    tasks: Literal["*"] | TypedDomain | None = None
    within: WrittenDuration | None = None
    until: Annotated[Literal["answered", "completed"], BeforeValidator(clean_lower)] = "answered"
    succeeds: Annotated[float, BeforeValidator(_read_share)] | None = None
    over: WrittenDuration = "1d"

    @field_validator("above", "below", mode="before")
    @classmethod
    def _in_the_sensors_unit(cls, given: Any, info: ValidationInfo) -> float:
        return read_number(in_unit(given, unit_of_sensor(info.context, info.data.get("sensor"))))

    @model_validator(mode="after")
    def _is_one_check(self, info: ValidationInfo) -> Self:
        self.exactly_one(*_KEYS)
        if info.context is not None:  # later, two bounds that follow the day may cross, and then it is broken
            refuse(self._problems(info.context["document"]))
        return self

    def _problems(self, document: Mapping[str, Any]) -> Iterator[Problem]:
        kind = self.exactly_one(*_KEYS)
        for key in sorted(self.model_fields_set - {"says", kind, *_KEYS[kind]}):
            owners = " or ".join(each for each, keys in _KEYS.items() if key in keys)
            yield Problem((key,), f"this goes only with {owners}, not with {kind}")
        if name := self.sensor or self.group:
            known = table if isinstance(table := document.get(f"{kind}s"), dict) else {}
            if name not in known:
                yield Problem(
                    (kind,), f"there is no {kind} {quoted(name)}. {suggest(name, known, f'{kind}s')}"
                )
        if self.sensor and self.above is None and self.below is None:
            yield Problem((), "give `above` or `below`, or both, like above = 20")
        if self.above is not None and self.below is not None and self.above >= self.below:
            yield Problem(("below",), f"no value is above {self.above:g} and below {self.below:g}")
        if self.group and self.succeeds is None and self.every is None:
            yield Problem((), 'say how often it must succeed, like succeeds = "90 %" or every = "1d"')
        if self.tasks and self.within is None:
            yield Problem((), 'say how long a task may wait, like within = "5m"')

    @property
    def subject(self) -> str:
        """What it checks. What is remembered of one subject says nothing about another."""
        if self.tasks:
            return f"tasks {self.tasks} {self.until}"
        return f"sensor {self.sensor}" if self.sensor else f"group {self.group}"

    def covers(self, domain: str) -> bool:
        return self.tasks in (ANY_DOMAIN, domain)


class Accountabilities(NamedTables[Accountability]):
    def _problems(self) -> Iterator[Problem]:
        if len(self.named) > devices.ACCOUNTABILITIES:
            raise ValueError(f"a holon may have {devices.ACCOUNTABILITIES} of these")
        for name in self.named:
            if not re.fullmatch(r"[a-z][a-z0-9_-]{0,39}", name):
                yield Problem(
                    (name,), "a name is up to 40 of a to z, digits, _ and -, and starts with a letter"
                )


def _faults(config: Config) -> Iterator[Problem]:
    """A setting arrives as a bare number, which must not be compared with a reading in another unit."""
    for each in config.references:
        if each.path[0] == "accountabilities" and each.path[-1] in ("above", "below"):
            sensor = config.values["accountabilities"][each.path[1]]["sensor"]
            theirs = unit_of_sensor({"document": config.values}, sensor)
            ours = config.values.get("controls", {}).get(each.setting, {}).get("unit")
            if ours and isinstance(theirs, str) and units.conversion(ours, theirs) != units.Conversion(1):
                text = f"{each.setting} is in {ours}, but {sensor} in {theirs}; give both the same unit"
                yield Problem(tuple(each.path), text)


SECTION = Section(
    "accountabilities",
    Accountabilities,
    settable=tuple(f"*.{key}" for key in ("above", "below", "grace", "every", "within", "succeeds", "over")),
    worded=("*.says",),
    faults=_faults,
)
