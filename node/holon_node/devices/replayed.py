"""Sensors and outputs with no device behind them, for a replay. They keep all of their limits."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from holon_node.core.equipment import MqttMessage
from holon_node.core.steps import Step
from holon_node.devices.derived.settings import DerivedSettings
from holon_node.devices.dialects.recorded import RecordedSensor
from holon_node.devices.hubs.interface import Reader, Sample, Site, Tables
from holon_node.devices.hubs.payloads import Fault
from holon_node.devices.hubs.switchboard import Switchboard
from holon_node.devices.outputs.drives import Drive
from holon_node.devices.outputs.settings import OutputSettings
from holon_node.devices.outputs.usage import LEDGERS, Ledger
from holon_node.devices.sections import OUTPUTS, SENSORS, Outputs, Sensors
from holon_node.devices.sensors.settings import SensorSettings
from holon_node.devices.station import Station
from holon_protocol.devices import State

_ONLINE = MqttMessage("online", b"online")


def sensors_in(values: dict[str, Any]) -> dict[str, SensorSettings]:
    return Tables(values).of(SENSORS).named


def outputs_in(values: dict[str, Any]) -> dict[str, OutputSettings]:
    return Tables(values).of(OUTPUTS).named


def is_derived(sensor: SensorSettings) -> bool:
    return isinstance(sensor, DerivedSettings)


def is_computed(sensor: SensorSettings) -> bool:
    """It may get readings in a replay though none are fed to it."""
    return isinstance(sensor, DerivedSettings | RecordedSensor)


def unit_of(sensor: SensorSettings) -> str:
    """Empty if only its readings can tell."""
    return sensor.unit if sensor.unit is not None else sensor.device_unit or sensor.usual_unit


def of_other_holons(output: OutputSettings) -> list[str]:
    """The conditions that name another holon's output, as HOLON.OUTPUT."""
    return [each for each in (*output.interlock, *output.while_open) if "." in each]


class _Sensor(RecordedSensor):
    """A recorded value has been through the sensor's calibration already, so this one has none."""

    real: SensorSettings

    @property
    def stale_ms(self) -> int | None:
        return self.real.stale_ms

    def reader(self, site: Site) -> Reader:
        reports_only_changes = not is_derived(self.real) and self.real.reader(site).reports_only_changes
        return _ChangesReader() if reports_only_changes else Reader()


class _ChangesReader(Reader):
    """Its device counts as online, so each value holds until the next."""

    @property
    def reports_only_changes(self) -> bool:
        return True

    @property
    def availability(self) -> Sequence[str]:
        return (_ONLINE.topic,)


def without_devices(fed: Sequence[str], sensors: Sensors) -> Sensors:
    """A derived sensor is still computed from its inputs, unless it is `fed` itself."""

    def replayed(real: SensorSettings) -> SensorSettings:
        kept = {key: getattr(real, key) for key in ("binary", "meter", "range", "stuck_after")}
        codes = () if real.is_calibrated else real.error_values or ()
        unit = unit_of(real) or None
        return _Sensor.model_construct(recorded=True, real=real, unit=unit, error_values=codes, **kept)

    tables = sensors.named.items()
    return sensors.model_copy(
        update={name: replayed(each) for name, each in tables if name in fed or not is_derived(each)}
    )


class _Output(OutputSettings):
    name: str

    @property
    def device(self) -> tuple[object, ...]:
        return (self.name,)

    def hub(self, tables: Tables) -> None:
        return None

    def drive(self, board: Switchboard) -> Drive:
        return ObedientDrive()


class ObedientDrive(Drive):
    """Switches nothing, and confirms each command at once."""

    @property
    def obstacle(self) -> None:
        return None

    def aim(self, goal: State | None, until_ms: int | None = None) -> None:
        self.goal, self.state, self.evidence = goal, goal, "confirmed"

    def pursue(self) -> float:
        return math.inf


def without_relays(outputs: Outputs) -> Outputs:
    """A condition on another holon's output counts as met."""

    def replayed(name: str, real: OutputSettings) -> OutputSettings:
        kept = {key: getattr(real, key) for key in OutputSettings.model_fields}
        elsewhere = of_other_holons(real)
        kept["interlock"] = tuple(each for each in real.interlock if each not in elsewhere)
        if any(each in elsewhere for each in real.while_open):  # one open valve is enough
            kept["while_open"] = ()
        return _Output.model_construct(name=name, **kept)

    return outputs.model_copy(update={name: replayed(name, each) for name, each in outputs.named.items()})


def arm_all(step: Step) -> None:
    """Before the station starts, so that the outputs have been armed all along."""
    for name in OUTPUTS.of(step).named:
        step.put(LEDGERS, name.encode(), Ledger(stamp=tuple(step.stamp), armed_at=step.runtime.node))


def feed(station: Station, name: str, value: float, unit: str) -> None:
    sensor = station.sensors[name]
    sensor.receive(Sample(value, unit or None))
    sensor.hear(_ONLINE)
    station.wake()


def recall(station: Station, name: str, value: float, unit: str, age_ms: int) -> None:
    """Gives a sensor the reading that it had before the replay begins, which wakes no group."""
    sensor = station.sensors[name]
    with suppress(Fault):
        sensor.recall(Sample(value, unit or None), age_ms)
    sensor.hear(_ONLINE)
    station.wake()


def recover(station: Station, name: str) -> None:
    """Its device is back, and its last value counts again while that is fresh."""
    sensor = station.sensors[name]
    if sensor.has_failed and sensor.last_value is not None:
        sensor.adopt(sensor.last_value, age_ms=sensor.age_ms or 0, is_new=False)
        station.wake()


def fail(station: Station, fault: dict[str, Any]) -> None:
    """`fault` is the data of a `sensor.fault` event."""
    text = fault["text"].removeprefix(f"The sensor {fault['sensor']} ").removesuffix(".")
    station.sensors[fault["sensor"]].fail(Fault(fault["reason"], text))
    station.wake()
