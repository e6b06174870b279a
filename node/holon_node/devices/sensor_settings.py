"""The `[sensors.NAME]` tables."""

import re
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import Annotated, Self

from pydantic import AfterValidator, ConfigDict, Field, model_validator

from holon_node.core.config import Section, Settings, WrittenDuration
from holon_node.core.durations import duration_ms
from holon_node.core.problems import Problem
from holon_node.devices.fields import Entity, FieldPath, Number, Topic, Trimmed, misplaced, name_problems
from holon_node.workflows.strictness import Strict, refuse
from holon_protocol.devices import SENSORS as MOST

OVER_MQTT = ("zigbee2mqtt", "tasmota", "esphome", "topic")
POLLED = ("onewire", "iio")

# What a DS18B20 gives when it has lost power, and what its drivers give when it is gone.
_DS18B20_ERRORS = (85.0, -127.0)
_BELONGS = {"field": ("zigbee2mqtt", "tasmota", "topic", "iio"), "every": POLLED, "sleeps": OVER_MQTT[:3]}


def _check_probe(probe: str) -> str:
    if not re.fullmatch(r"[0-9a-f]{2}-[0-9a-f]{12}", probe.lower()):
        raise ValueError('give the id, like "28-0316a2793cff"; `holon-node sensors --scan` lists them')
    return probe.lower()


class SensorSettings(Strict):
    zigbee2mqtt: Topic | None = None
    tasmota: Topic | None = None
    esphome: Entity | None = None
    topic: Topic | None = None
    onewire: Annotated[str, Trimmed, AfterValidator(_check_probe)] | None = None
    iio: FieldPath | None = None
    manual: bool | None = None
    field: FieldPath | None = None
    unit: Annotated[str, Field(max_length=16), Trimmed] | None = None
    binary: bool = False
    scale: Number = 1.0
    offset: Number = 0.0
    calibrate: Annotated[tuple[tuple[Number, Number], ...], Field(min_length=2, max_length=32)] | None = None
    range: tuple[Number, Number] | None = None
    error_values: Annotated[tuple[Number, ...], Field(max_length=16)] | None = None
    stale_after: WrittenDuration | None = None
    stuck_after: WrittenDuration | None = None
    every: WrittenDuration = "30s"
    sleeps: bool = False

    @model_validator(mode="after")
    def _is_sound(self) -> Self:
        refuse([*misplaced(self, self.source, _BELONGS), *self._problems()])
        return self

    def _problems(self) -> Iterator[Problem]:
        if self.manual is False:
            yield Problem(("manual",), "leave this out, and name the device")
        if self.field is None and self.source in ("zigbee2mqtt", "tasmota", "iio"):
            yield Problem((), "say which value with `field`; `holon-node sensors --scan` lists them")
        if self.iio and self.field and not re.fullmatch(r"[a-z0-9_-]+", self.field):
            yield Problem(("field",), 'give the channel, like "temp" or "voltage0"')
        if self.range and self.range[0] >= self.range[1]:
            yield Problem(("range",), "give the lowest value first, like [0, 100]")
        if self.calibrate and self.model_fields_set & {"scale", "offset"}:
            yield Problem(("calibrate",), "give this, or `scale` and `offset`, not both")
        if self.calibrate and len({raw for raw, _ in self.calibrate}) < len(self.calibrate):
            yield Problem(("calibrate",), "each pair is [raw, true], and no raw value may come twice")
        if self.source in POLLED and not 1000 <= duration_ms(self.every) < (self.stale_ms or 0):
            yield Problem(("every",), "this must be at least 1s, and less than `stale_after`")

    @cached_property
    def source(self) -> str:
        return self.exactly_one(*OVER_MQTT, *POLLED, "manual")

    @cached_property
    def stale_ms(self) -> int | None:
        return duration_ms(self.stale_after) if self.stale_after else None if self.manual else 3_600_000

    @cached_property
    def errors(self) -> tuple[float, ...]:
        if self.error_values is not None:
            return self.error_values
        named = f"{getattr(self, self.source)} {self.field}".lower()
        return _DS18B20_ERRORS if self.onewire or "ds18" in named else ()

    @property
    def shown_unit(self) -> str:
        return self.unit if self.unit is not None else "°C" if self.onewire else ""

    @property
    def meaning(self) -> str:
        """Equal for two tables whose readings mean the same."""
        return self.model_dump_json(exclude={"stale_after", "stuck_after", "every", "sleeps"})

    def calibrated(self, raw: float) -> float:
        if self.calibrate is None:
            return raw * self.scale + self.offset
        segments = list(pairwise(sorted(self.calibrate)))
        (x0, y0), (x1, y1) = next((each for each in segments if raw <= each[1][0]), segments[-1])
        return y0 + (raw - x0) * (y1 - y0) / (x1 - x0)


class Sensors(Settings):
    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, SensorSettings] = Field(init=False)

    @model_validator(mode="after")
    def _has_good_names(self) -> Self:
        refuse(name_problems(self.tables, MOST))
        return self

    @property
    def tables(self) -> dict[str, SensorSettings]:
        return self.__pydantic_extra__


SENSORS = Section("sensors", Sensors)
