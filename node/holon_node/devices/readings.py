"""The operations on sensors."""

from datetime import datetime
from typing import Annotated

from pydantic import Field

from holon_node.core import history
from holon_node.core.durations import duration_ms
from holon_node.core.errors import HolonError
from holon_node.core.operations import Exposure, GrantScope, command, query
from holon_node.core.reports import Duration, Report, as_time
from holon_node.core.steps import Entry, Scope, Step
from holon_node.devices import journal
from holon_node.devices.dialects.manual import ManualSensor
from holon_node.devices.dialects.recorded import RecordedSensor
from holon_node.devices.hubs.fields import Amount, Named, name_problems
from holon_node.devices.hubs.interface import Sample
from holon_node.devices.hubs.payloads import Fault
from holon_node.devices.sensors import calibration
from holon_node.devices.sensors.sensor import STREAM, Sensor, reading_entry
from holon_node.devices.sensors.settings import Unit
from holon_node.devices.station import Station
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


class Observed(Report):
    seq: int


def _parse_name(typed: str) -> str:
    for problem in name_problems({typed.lower(): None}, 1):
        raise ValueError(problem.text)
    return typed.lower()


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
        raise _not_recorded(name, fault) from None
    return _record(step, station, sensor, value, note)


# Not a grant below `sensors`, which only reads: whoever records a sensor can open the guards that rest on it.
@command("sensors.record", code=Exposure("once", "record", scope=GrantScope("sensor", _parse_name, "name")))
def record(
    step: Step, name: Named, value: Amount | bool, *, unit: Unit | None = None, note: Note = ""
) -> Observed:
    """Records a reading of a sensor with `recorded = true`. A value that cannot be one fails the sensor."""
    station, sensor = find_sensor(step, name)
    if not isinstance(sensor.settings, RecordedSensor):
        fix = "Give what code works out a sensor of its own, with `recorded = true`."
        raise HolonError("refused", f"{name} does not take recorded readings.", fix)
    try:
        return _record(step, station, sensor, sensor.checked(Sample(value, unit)), note)
    except Fault as fault:
        sensor.fail(fault)
        station.wake()
        raise _not_recorded(name, fault) from None


def _not_recorded(name: str, fault: Fault) -> HolonError:
    return HolonError("invalid", f"Nothing was recorded: {name} {fault.text}.", "Check the value.")


def _record(step: Step, station: Station, sensor: Sensor, value: float, note: str) -> Observed:
    seq = journal.record(step, reading_entry(sensor.name, value, sensor.unit, note))
    cause = step.because_of(seq).cause

    def adopt() -> None:
        sensor.adopt(value, at_once=True, cause=cause)
        station.wake()

    step.transaction.after_commit(adopt, adopt)
    return Observed(seq=seq)


@command("sensors.note")
def note(step: Step, text: Annotated[Note, Field(min_length=1)]) -> Observed:
    """Records what a person has seen, in words."""
    return Observed(seq=history.record(step, Entry("sensor.observation", {"text": text}, (STREAM,))))
