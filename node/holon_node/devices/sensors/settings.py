"""The keys of a `[sensors.NAME]` table that every dialect has."""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import Annotated, Any, ClassVar, Self

from pydantic import AfterValidator, Field, ValidationInfo, field_validator, model_validator

from holon_node.core.config import WrittenDuration
from holon_node.core.durations import duration_ms
from holon_node.core.problems import Problem
from holon_node.core.strict_settings import Strict, refuse
from holon_node.core.typed import units
from holon_node.devices.hubs.broker import Broker
from holon_node.devices.hubs.fields import Number, Trimmed, in_unit
from holon_node.devices.hubs.interface import Hub, Reader, Site, Tables

# What a DS18B20 gives when it has lost power, and what its drivers give when it is gone, in °C.
DS18B20_ERRORS = (85.0, -127.0)

_TIMING = {"stale_after", "stuck_after", "every", "sleeps", "reports"}

Unit = Annotated[str, Field(max_length=units.LONGEST), Trimmed]


class SensorSettings(Strict):
    """A dialect's subclass adds the keys that say which device it is, and makes its reader."""

    names_its_hub: ClassVar[bool] = False  # this very table says which host or port the node contacts
    fix: ClassVar[str] = "`holon-node sensors --scan` shows what is being sent."  # if it has no value

    unit: Unit | None = None
    device_unit: Annotated[Unit, AfterValidator(units.check_known)] | None = None
    binary: bool = False
    meter: bool = False
    scale: Number = 1.0
    offset: Number = 0.0
    calibrate: Annotated[tuple[tuple[Number, Number], ...], Field(min_length=2, max_length=32)] | None = None
    range: tuple[Number, Number] | None = None
    error_values: Annotated[tuple[Number, ...], Field(max_length=16)] | None = None
    stale_after: WrittenDuration | None = None
    stuck_after: WrittenDuration | None = None

    @field_validator("offset", "calibrate", "range", mode="before")
    @classmethod
    def _may_have_units(cls, given: Any, info: ValidationInfo) -> Any:
        """A calibration gives the device's unit, and the range is in the sensor's."""
        unit = (info.field_name != "range" and info.data.get("device_unit")) or info.data.get("unit")
        if not isinstance(given, list):
            return in_unit(given, unit, difference=True)
        return [
            [each[0], in_unit(each[1], unit)]
            if isinstance(each, list) and len(each) == 2
            else in_unit(each, unit)
            for each in given
        ]

    @model_validator(mode="after")
    def _is_sound(self) -> Self:
        refuse(self.problems())
        return self

    def problems(self) -> Iterator[Problem]:
        if self.range and self.range[0] >= self.range[1]:
            yield Problem(("range",), "give the lowest value first, like [0, 100]")
        if self.meter and any(units.conversion(self.unit or "", flow) for flow in ("L/s", "W", "mm/s")):
            fix = 'to total a flow, add a sensor with derived = "daily_integral"'
            yield Problem(("meter",), f"this is for a counter, and {self.unit} is a flow; {fix}")
        if self.calibrate and self.model_fields_set & {"scale", "offset"}:
            yield Problem(("calibrate",), "give this, or `scale` and `offset`, not both")
        if self.calibrate and len({raw for raw, _ in self.calibrate}) < len(self.calibrate):
            yield Problem(("calibrate",), "each pair is [raw, true], and no raw value may come twice")
        if self.device_unit and self.unit and units.conversion(self.device_unit, self.unit) is None:
            yield Problem(
                ("unit",), f"{self.device_unit} converts only to {units.relatives(self.device_unit)}"
            )

    @cached_property
    def stale_ms(self) -> int | None:
        return duration_ms(self.stale_after) if self.stale_after else 3_600_000

    @cached_property
    def is_ds18b20(self) -> bool:
        return "ds18" in self.model_dump_json(exclude=set(SensorSettings.model_fields)).lower()

    @property
    def usual_unit(self) -> str:
        """What the dialect reads in, if that is known before the first reading."""
        return ""

    @property
    def meaning(self) -> str:
        """Equal for two tables whose readings mean the same."""
        return self.model_dump_json(exclude=_TIMING | {"meter"})

    @property
    def is_meter(self) -> bool:
        """Its readings count up, and `usage` has its totals."""
        return self.meter

    @property
    def is_calibrated(self) -> bool:
        return bool(self.calibrate or self.offset or self.scale != 1)

    @property
    def slope(self) -> float:
        """By about how much `calibrated` multiplies."""
        if self.calibrate is None:
            return self.scale
        (x0, y0), (x1, y1) = min(self.calibrate), max(self.calibrate)
        return (y1 - y0) / (x1 - x0)

    def calibrated(self, raw: float) -> float:
        if self.calibrate is None:
            return raw * self.scale + self.offset
        segments = list(pairwise(sorted(self.calibrate)))
        (x0, y0), (x1, y1) = next((each for each in segments if raw <= each[1][0]), segments[-1])
        return y0 + (raw - x0) * (y1 - y0) / (x1 - x0)

    def hub(self, tables: Tables) -> Hub | None:
        return Broker.of(tables)

    def reader(self, site: Site) -> Reader:
        raise NotImplementedError


class PolledSettings(SensorSettings):
    """The keys of a sensor that has to be polled."""

    every: WrittenDuration = "30s"

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        if not 1000 <= self.every_ms < (self.stale_ms or 0):
            yield Problem(("every",), "this must be at least 1s, and less than `stale_after`")

    @property
    def every_ms(self) -> int:
        return duration_ms(self.every)


NEEDS_FIELD = Problem((), "say which value with `field`; `holon-node sensors --scan` lists them")
