"""What `doctor` says about devices."""

from collections.abc import Iterator

from holon_node.core.findings import Finding
from holon_node.core.runtime import Runtime
from holon_node.core.steps import Scope
from holon_node.devices import limits
from holon_node.devices.guard import Guard
from holon_node.devices.station import Station
from holon_node.devices.stations import Stations
from holon_node.devices.wording import state_in_words


def check_devices(runtime: Runtime) -> Iterator[Finding]:
    for station in runtime.part(Stations).of.values():
        name = Scope(runtime, runtime.view, station.holon).holon.name
        findings = [*_of_broker(station), *_of_sensors(station)]
        findings += [each for guard in station.guards.values() for each in _of_output(station, guard)]
        if not findings and (station.sensors or station.guards):
            text = f"its sensors ({len(station.sensors)}) and outputs ({len(station.guards)}) are well."
            findings.append(Finding(level="ok", text=text))
        yield from (each.model_copy(update={"text": f"{name}: {each.text}"}) for each in findings)


def _of_broker(station: Station) -> Iterator[Finding]:
    if station.uses_broker and not station.broker.is_up:
        host, port = station.mqtt.place
        text = f"the broker {host}:{port} is out of reach: {station.broker.failure or 'it is being dialled'}."
        yield Finding(level="problem", text=text, fix="Start it, or correct [mqtt] in holon.toml.")


def _of_sensors(station: Station) -> Iterator[Finding]:
    for name, sensor in station.sensors.items():
        if sensor.value is None and (sensor.has_failed or not sensor.settings.manual):
            yield Finding(
                level="problem" if sensor.has_failed else "warning",
                text=f"the sensor {name} {sensor.trouble}.",
                fix="`holon-node sensors --scan` shows what is being sent.",
            )


def _of_output(station: Station, guard: Guard) -> Iterator[Finding]:
    name, safe = guard.name, state_in_words(guard.settings.safe_state)
    if guard.returning is not None and guard.returning.is_overdue:
        why = guard.drive.obstacle or "its device does not answer"
        fix = "Go and look. The command is repeated until it does."
        yield Finding(level="problem", text=f"{name} has not confirmed that it is {safe}: {why}.", fix=fix)
    elif guard.drive.obstacle not in (None, station.broker.obstacle):
        text = f"{name} cannot be switched: {guard.drive.obstacle}."
        yield Finding(level="problem" if guard.is_armed else "warning", text=text, fix="Check the device.")
    if not guard.is_armed:
        yield Finding(level="warning", text=f"{name} only watches.", fix="`holon-node arm` lets it switch.")
    elif failed := limits.failed_sensors(station, guard):
        text = f"{name} is on its fallback, because the sensor {failed[0]} has failed."
        yield Finding(level="problem", text=text, fix="Mend the sensor.")
    if guard.is_armed and guard.drive.is_blind:
        fix = "Give it a `state_topic`."
        yield Finding(level="warning", text=f"nothing confirms what {name} does.", fix=fix)
