"""The `[outputs.NAME]` tables."""

from collections.abc import Collection, Iterator
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, ValidationInfo, model_validator

from holon_node.core.config import Section, Settings, WrittenDuration
from holon_node.core.durations import duration_ms
from holon_node.core.problems import Problem
from holon_node.devices.broker_settings import Host
from holon_node.devices.fields import Entity, FieldPath, Number, Topic, Whole, misplaced, name_problems
from holon_node.workflows.strictness import OneOrMany, Strict, refuse, suggest
from holon_protocol.devices import OUTPUTS as MOST
from holon_protocol.devices import State

DAY_MS = 86_400_000

_OVER_MQTT = ("zigbee2mqtt", "tasmota", "esphome", "topic")
_PAYLOADS = ("payload_on", "payload_off", "payload_position", "state_on", "state_off")
_BELONGS = {
    "relay": ("tasmota",),
    "field": ("zigbee2mqtt", "topic"),
    "timer": ("zigbee2mqtt",),
    "active_low": ("gpio",),
    "chip": ("gpio",),
    "position": _OVER_MQTT,
    "address": _OVER_MQTT,
    **dict.fromkeys(("state_topic", "reports", *_PAYLOADS), ("topic",)),
}
_WIRING = {*_OVER_MQTT, "gpio", "safe", *_BELONGS} - {"address"}

Payload = Annotated[str, Field(max_length=1000)]
Names = Annotated[tuple[str, ...], Field(max_length=32), OneOrMany]


def read_state(given: Any, also: str = "") -> Any:
    word = given.strip().lower() if isinstance(given, str) else given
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
    zigbee2mqtt: Topic | None = None
    tasmota: Topic | None = None
    esphome: Entity | None = None
    topic: Topic | None = None
    gpio: Annotated[Whole, Field(ge=0, le=1023)] | None = None
    relay: Annotated[Whole, Field(ge=1, le=8)] | None = None
    field: FieldPath | None = None
    timer: bool = True
    active_low: bool = False
    chip: FieldPath | None = None
    state_topic: Topic | None = None
    reports: Literal["always", "changes"] = "always"
    payload_on: Payload = "ON"
    payload_off: Payload = "OFF"
    payload_position: Payload = "{position}"
    state_on: Payload = "ON"
    state_off: Payload = "OFF"
    address: Host | None = None
    position: bool = False
    safe: Annotated[State, BeforeValidator(read_state)] | None = None
    max_on: WrittenDuration = "10m"
    max_per_day: WrittenDuration | None = None
    rest: WrittenDuration | None = None
    confirm_within: WrittenDuration | None = None
    interlock: Names = ()
    only_while: Annotated[dict[str, Bounds], Field(max_length=8, default_factory=dict)]
    needs: Names = ()
    fallback: Annotated[Literal["safe"] | State | Cycle, BeforeValidator(_read_fallback)] = "safe"

    @model_validator(mode="after")
    def _is_sound(self) -> Self:
        refuse([*misplaced(self, self.source, _BELONGS), *self._problems()])
        return self

    def _problems(self) -> Iterator[Problem]:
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
        if self.position and "{position}" not in self.payload_position:
            yield Problem(("payload_position",), "put {position} where the number goes")
        if self.topic and self.topic == self.state_topic:
            yield Problem(("state_topic",), "our own command would pass for the device's answer there")
        if self.topic and not self.state_topic:
            for key in sorted(self.model_fields_set & {"field", "reports", "state_on", "state_off"}):
                yield Problem((key,), "this needs a `state_topic`")

    @cached_property
    def source(self) -> str:
        return self.exactly_one(*_OVER_MQTT, "gpio")

    @property
    def safe_state(self) -> State:
        return self.safe if self.safe is not None else 0 if self.position else "off"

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
        return self.model_copy(update={"safe": self.safe_state}).model_dump_json(include=_WIRING)

    @property
    def device(self) -> tuple[object, ...]:
        """Equal for two tables that name one relay, each of which would go around the other's limits."""
        relay = {"tasmota": self.relay or 1, "zigbee2mqtt": self.field or "state", "topic": self.payload_off}
        return self.source, getattr(self, self.source), self.chip, relay.get(self.source)


class Outputs(Settings):
    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, OutputSettings] = Field(init=False)

    @model_validator(mode="after")
    def _agree(self, info: ValidationInfo) -> Self:
        if info.context is not None:  # what is read back from the store has been through this
            sensors = info.context["document"].get("sensors")
            named = sensors if isinstance(sensors, dict) else {}
            refuse([*name_problems(self.tables, MOST), *self._problems(named)])
        return self

    def _problems(self, sensors: Collection[str]) -> Iterator[Problem]:
        devices: dict[tuple[object, ...], str] = {}
        for name, output in self.tables.items():
            if (first := devices.setdefault(output.device, name)) != name:
                yield Problem(
                    (name,), f"{first} is the same device; keep one, so that it has one set of limits"
                )
            others = [each for each in self.tables if each != name]
            for key, known, what in (
                ("interlock", others, "other outputs"),
                ("needs", sensors, "sensors"),
                ("only_while", sensors, "sensors"),
            ):
                for missing in (each for each in getattr(output, key) if each not in known):
                    yield Problem((name, key), f"there is no {missing[:40]}. {suggest(missing, known, what)}")

    @property
    def tables(self) -> dict[str, OutputSettings]:
        return self.__pydantic_extra__


OUTPUTS = Section("outputs", Outputs)
