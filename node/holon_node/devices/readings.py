"""The operations on sensors."""

from datetime import datetime
from typing import Annotated

from pydantic import Field

from holon_node.core import history
from holon_node.core.durations import duration_ms
from holon_node.core.errors import HolonError
from holon_node.core.operations import Exposure, command, query
from holon_node.core.reports import Duration, Report, as_time
from holon_node.core.steps import Entry, Scope, Step
from holon_node.devices import journal, series
from holon_node.devices.dialects.manual import ManualSensor
from holon_node.devices.hubs.fields import Amount, Named
from holon_node.devices.hubs.payloads import Fault
from holon_node.devices.sensors import calibration
from holon_node.devices.sensors.sensor import STREAM, reading_entry
from holon_node.devices.stations import find_sensor, station_of
from holon_node.devices.wording import length
from holon_protocol.devices import SensorStatus
from holon_protocol.values import Text

Note = Annotated[Text, Field(max_length=2000)]


class Reading(Report):
    sensor: str
    value: float
    unit: str
    age_s: float
    time: datetime


class Point(Report):
    time: datetime  # the start of its five minutes
    count: int
    mean: float
    low: float
    high: float


class Series(Report):
    sensor: str
    unit: str
    points: tuple[Point, ...]


class Observed(Report):
    seq: int


@query("sensors.list", code=Exposure("read"))
def list_sensors(scope: Scope) -> list[SensorStatus]:
    """Each sensor's state (ok, waiting, stale or fault), its age, and its value while it is ok."""
    station = station_of(scope)
    return [sensor.status() for sensor in station.sensors.values()] if station else []


@query("sensors.status", code=Exposure("read", "sensors", by_name=True))
def status(scope: Scope, name: Named) -> SensorStatus:
    """Its state (ok, waiting, stale or fault), its age, and its value while it is ok."""
    return find_sensor(scope, name)[1].status()


@query("sensors.read", code=Exposure("read", "sensors", by_name=True))
def read(scope: Scope, name: Named, max_age: Duration | None = None) -> Reading:
    """Its latest value. It fails if that is stale or older than `max_age`, or if a fault came after it."""
    _, sensor = find_sensor(scope, name)
    value, age_ms = sensor.value, sensor.age_ms
    if value is None or age_ms is None:
        raise HolonError("refused", f"The sensor {name} {sensor.trouble}.", "See `holon-node sensors`.")
    if max_age is not None and age_ms > duration_ms(max_age):
        problem = (
            f"The latest reading of {name} is {length(age_ms)} old, over {length(duration_ms(max_age))}."
        )
        raise HolonError("refused", problem, "Wait for the next.")
    time = as_time(scope.time_ms - age_ms)
    return Reading(sensor=name, value=value, unit=sensor.unit, age_s=age_ms / 1000, time=time)


@query("sensors.series", code=Exposure("read", "sensors", by_name=True))
def series_of(scope: Scope, name: Named, over: Duration = "24h") -> Series:
    """The mean, low and high of each five minutes, for up to 7 days. The last five may be missing."""
    _, sensor = find_sensor(scope, name)
    if (over_ms := duration_ms(over)) > series.BUCKETS * series.BUCKET_MS:
        raise HolonError(
            "invalid", "A series goes back 7 days.", "For more, use `holon-node sensors export`."
        )
    points = tuple(
        Point(time=as_time(start_ms), count=count, mean=total / count, low=low, high=high)
        for start_ms, (count, total, low, high) in series.buckets(scope, name, over_ms)
    )
    return Series(sensor=name, unit=sensor.unit, points=points)


@command("sensors.add")
def add(step: Step, name: Named, value: Amount, *, note: Note = "") -> Observed:
    """Records what a person has measured, as a reading of a sensor with `manual = true`."""
    station, sensor = find_sensor(step, name)
    if not isinstance(sensor.settings, ManualSensor):
        fix = "Give what you measure by hand a sensor of its own, with `manual = true`."
        raise HolonError("refused", f"{name} is read from its device.", fix)
    try:
        raw = calibration.typed_value(sensor.settings, value, sensor.unit)
        value = calibration.value_of(sensor.settings, raw, None, sensor.unit)
    except ValueError as error:
        raise HolonError("invalid", f"Nothing was recorded: {error}.") from None
    except Fault as fault:
        raise HolonError(
            "invalid", f"Nothing was recorded: {name} {fault.text}.", "Check the value."
        ) from None

    def adopt() -> None:
        sensor.adopt(value, at_once=True)
        station.wake()

    step.transaction.after_commit(adopt, adopt)
    return Observed(seq=journal.record(step, reading_entry(name, value, sensor.unit, note)))


@command("sensors.note")
def note(step: Step, text: Annotated[Note, Field(min_length=1)]) -> Observed:
    """Records what a person has seen, in words."""
    return Observed(seq=history.record(step, Entry("sensor.observation", {"text": text}, (STREAM,))))
