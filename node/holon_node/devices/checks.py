"""What `doctor` says about devices."""

from collections.abc import Iterator

from holon_node.core.hooks import Finding
from holon_node.core.runtime import Runtime
from holon_node.devices.dialects.manual import ManualSensor
from holon_node.devices.outputs import limits
from holon_node.devices.outputs.guard import Guard
from holon_node.devices.station import Station
from holon_node.devices.stations import Stations
from holon_node.devices.wording import state_in_words

_REFUSALS = 10


def check_devices(runtime: Runtime) -> Iterator[Finding]:
    for holon in runtime.part(Stations).unreadable.values():
        text = f"{holon.name}: the store's rows about its outputs are damaged, so they can only be made safe."
        yield Finding(level="problem", text=text, fix="Put the store back from a backup.")
    for station in runtime.part(Stations).of.values():
        findings = [*_of_hubs(station), *_of_sensors(station)]
        findings += [each for guard in station.guards.values() for each in _of_output(station, guard)]
        if not findings and (station.sensors or station.guards):
            text = f"its sensors ({len(station.sensors)}) and outputs ({len(station.guards)}) are well."
            findings.append(Finding(level="ok", text=text))
        yield from (each.model_copy(update={"text": f"{station.name}: {each.text}"}) for each in findings)


def _of_hubs(station: Station) -> Iterator[Finding]:
    spare = {topic for each in station.sensors.values() for topic in each.spare_topics}
    spare |= {topic for each in station.guards.values() for topic in each.drive.spare_topics}
    for hub, connection in station.board.connections.items():
        if not connection.is_up:
            text = f"{hub.name} {hub.place} is out of reach: {connection.failure or 'it is being dialled'}."
            yield Finding(level="problem", text=text, fix=hub.fix)
        refusals = {why for topic, why in connection.refused_subscriptions.items() if topic not in spare}
        refusals.update(connection.refused_publishes.values())
        for why in sorted(refusals)[:_REFUSALS]:
            yield Finding(level="problem", text=f"{why}.", fix=f"Have {hub.name} {hub.place} allow that.")


def _of_sensors(station: Station) -> Iterator[Finding]:
    for name, sensor in station.sensors.items():
        if sensor.value is None and (sensor.has_failed or not isinstance(sensor.settings, ManualSensor)):
            yield Finding(
                level="problem" if sensor.has_failed else "warning",
                text=f"the sensor {name} {sensor.trouble}.",
                fix=sensor.settings.fix,
            )


def _of_output(station: Station, guard: Guard) -> Iterator[Finding]:
    name, drive, safe = guard.name, guard.drive, state_in_words(guard.settings.safe_state)
    if guard.returning is not None and guard.returning.is_overdue:
        why = drive.shortfall
        fix = "Go and look. The command is repeated until it does."
        yield Finding(level="problem", text=f"{name} has not confirmed that it is {safe}: {why}.", fix=fix)
    elif drive.obstacle not in (None, drive.connection and drive.connection.obstacle):
        text = f"{name} cannot be switched: {drive.obstacle}."
        yield Finding(level="problem" if guard.is_armed else "warning", text=text, fix="Check the device.")
    elif drive.fault:
        yield Finding(
            level="problem", text=f"the state of {name} is unknown: {drive.fault}.", fix="Check the device."
        )
    if not guard.is_armed:
        yield Finding(level="warning", text=f"{name} only watches.", fix="`holon-node arm` lets it switch.")
    elif failed := limits.failed_sensors(station, guard):
        text = f"{name} is on its fallback, because the sensor {failed[0]} has failed."
        yield Finding(level="problem", text=text, fix="Mend the sensor.")
    if guard.is_armed and not drive.can_confirm:
        text = f"nothing confirms what {name} does."
        yield Finding(level="warning", text=text, fix=" ".join(drive.doubts(name)))
    elif drive.is_presumed and not drive.reached and guard.lease is None:
        text = f"{name} has not confirmed that it is {safe}: {drive.shortfall}."
        yield Finding(level="warning", text=text, fix=" ".join(drive.doubts(name)) or "Go and look.")
