"""The keys of an `[outputs.NAME]` table that every dialect has."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from holon_node.core.config import WrittenDuration
from holon_node.core.durations import duration_ms
from holon_node.core.problems import Problem
from holon_node.core.reports import clean_lower, clean_text
from holon_node.core.strict_settings import OneOrMany, Strict, refuse
from holon_node.core.typed.amounts import read_whole
from holon_node.devices.hubs.broker import Broker, Host
from holon_node.devices.hubs.fields import Number, in_unit, unit_of_sensor
from holon_node.devices.hubs.interface import Hub, Site, Switch, Tables
from holon_node.devices.hubs.switchboard import Switchboard
from holon_node.devices.outputs.drives import Drive, HubDrive
from holon_protocol.devices import INTERLOCK, VALVES, WHILE_OPEN, State

DAY_MS = 86_400_000

Names = Annotated[tuple[str, ...], Field(max_length=32), OneOrMany]


def _read_output(given: str) -> str:
    holon, dot, output = given.rpartition(".")
    return f"{clean_text(holon)}{dot}{clean_lower(output)}"


# Each is OUTPUT or HOLON.OUTPUT.
OutputNames = Annotated[
    tuple[Annotated[str, Field(max_length=200), AfterValidator(_read_output)], ...],
    Field(max_length=VALVES),
    OneOrMany,
]


def read_state(given: Any, also: str = "") -> Any:
    word = given.strip().lower() if isinstance(given, str) else given
    with suppress(ValueError):
        word = read_whole(word, "%") if isinstance(word, str) else word
    if word in ("on", "off", also or None) or (type(word) is int and 0 <= word <= 100):
        return word
    choices = f'"{also}", ' if also else ""
    raise ValueError(f'write {choices}"on", "off", or for a vent a position from 0 to 100')


class Cycle(Strict):
    """On for a while in every period, as a heater runs with no thermometer."""

    on: WrittenDuration
    every: WrittenDuration


class Bounds(Strict):
    above: Number | None = None
    below: Number | None = None

    @model_validator(mode="after")
    def _bounds_something(self) -> Self:
        if self.above is None and self.below is None:
            raise ValueError("give `above` or `below`, like { above = 10 }")
        return self

    def allow(self, value: float) -> bool:
        return (self.above is None or value > self.above) and (self.below is None or value < self.below)


def _read_fallback(given: Any) -> Any:
    if not isinstance(given, dict):
        return read_state(given, also="safe")
    cycle = Cycle.model_validate(given)
    if duration_ms(cycle.on) >= duration_ms(cycle.every):
        raise ValueError('`on` must be shorter than `every`; to stay on, write fallback = "on"')
    return cycle


class OutputSettings(Strict):
    """A dialect's subclass adds the keys that say which device it is, and makes its switch."""

    address: Host | None = None
    position: bool = False
    safe: Annotated[State, BeforeValidator(read_state)] | None = None
    max_on: WrittenDuration = "10m"
    max_per_day: WrittenDuration | None = None
    rest: WrittenDuration | None = None
    confirm_within: WrittenDuration | None = None
    interlock: OutputNames = ()
    while_open: OutputNames = ()
    only_while: Annotated[dict[str, Bounds], Field(max_length=8, default_factory=dict)]
    needs: Names = ()
    fallback: Annotated[Literal["safe"] | State | Cycle, BeforeValidator(_read_fallback)] = "safe"

    @field_validator("only_while", mode="before")
    @classmethod
    def _in_each_sensors_unit(cls, given: Any, info: ValidationInfo) -> Any:
        if not isinstance(given, dict) or not all(isinstance(each, dict) for each in given.values()):
            return given
        return {
            sensor: {key: in_unit(each, unit_of_sensor(info.context, sensor)) for key, each in bounds.items()}
            for sensor, bounds in given.items()
        }

    @model_validator(mode="after")
    def _is_sound(self) -> Self:
        refuse(self.problems())
        return self

    def problems(self) -> Iterator[Problem]:
        suits = "with `position = true` give a number" if self.position else 'give "on" or "off"'
        if isinstance(self.safe_state, int) != self.position:
            yield Problem(("safe",), suits)
        if self.fallback != "safe" and isinstance(self.fallback, int) != self.position:
            yield Problem(("fallback",), suits)
        elif isinstance(self.fallback, Cycle) and duration_ms(self.fallback.on) > self.max_on_ms:
            yield Problem(("fallback",), "`on` is longer than `max_on`, so it would never run")
        if self.fallback != "safe" and not self.needs:
            yield Problem(("fallback",), 'say which sensor it stands in for, like needs = ["air"]')
        if (self.day_ms or 0) > DAY_MS:
            yield Problem(("max_per_day",), "a day has 24 hours; for no limit, leave this out")
        if self.while_open and not self.is_safe_when_off:
            yield Problem(("while_open",), "a pump must be safe when it is off, so leave `safe` out")
        for both in (each for each in self.while_open if each in self.interlock):
            yield Problem(("while_open",), f"{both} is in `interlock` too, so it would never run for that")

    @property
    def safe_state(self) -> State:
        return self.safe if self.safe is not None else 0 if self.position else "off"

    @property
    def is_safe_when_off(self) -> bool:
        return self.safe_state in ("off", 0)

    @property
    def ties(self) -> list[tuple[str, str]]:
        """The entries that `ties/` serves, each with its rule. `limits.py` has the other interlocks."""
        interlocks = ((INTERLOCK, each) for each in self.interlock if "." in each)
        return list(dict.fromkeys([*((WHILE_OPEN, each) for each in self.while_open), *interlocks]))

    @cached_property
    def max_on_ms(self) -> int:
        return duration_ms(self.max_on)

    @cached_property
    def day_ms(self) -> int | None:
        return duration_ms(self.max_per_day) if self.max_per_day else None

    @cached_property
    def rest_ms(self) -> int:
        return duration_ms(self.rest) if self.rest else 0

    @cached_property
    def patience_ms(self) -> int:
        return duration_ms(self.confirm_within or ("2m" if self.position else "10s"))

    @property
    def wiring(self) -> str:
        """Equal for two tables that move the same device in the same way."""
        limits = OutputSettings.model_fields.keys() - {"safe", "position"}
        return self.model_copy(update={"safe": self.safe_state}).model_dump_json(exclude=limits)

    @property
    def device(self) -> tuple[object, ...]:
        """Equal for two tables that name one relay, each of which would go around the other's limits."""
        raise NotImplementedError

    def hub(self, tables: Tables) -> Hub | None:
        return Broker.of(tables)

    def switch(self, site: Site) -> Switch:
        raise NotImplementedError

    def drive(self, board: Switchboard) -> Drive:
        """An output on this machine has no hub and no switch, and overrides this."""
        hub = self.hub(board.site.tables)
        assert hub is not None
        switch = self.switch(board.site)
        return HubDrive(switch, board.connection(hub), board.site.clock, self.safe_state, self.patience_ms)
