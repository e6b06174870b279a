"""What can be wrong with a holon's hubs, sensors and outputs. It is all read from memory."""

from collections.abc import Iterator
from hashlib import sha256
from itertools import islice

from holon_node.automation.workflows import conditions, groups
from holon_node.core import history
from holon_node.core.concerns import Concern, Level, Watch
from holon_node.core.events import Filter, newest
from holon_node.core.hooks import Finding
from holon_node.core.runtime import Runtime
from holon_node.core.steps import Event, Scope
from holon_node.devices import events
from holon_node.devices.dialects.manual import ManualSensor
from holon_node.devices.outputs import last_stop, limits
from holon_node.devices.outputs.guard import Guard
from holon_node.devices.station import Station
from holon_node.devices.stations import Stations, station_of
from holon_node.devices.wording import state_in_words

_REFUSALS = 10
_EVENTS_READ = 100


def check_devices(runtime: Runtime) -> Iterator[Finding]:
    for station in runtime.part(Stations).of.values():
        if (station.sensors or station.guards) and not any(_of_station(station)):
            text = f"its sensors ({len(station.sensors)}) and outputs ({len(station.guards)}) are well."
            yield Finding(level="ok", text=f"{station.name}: {text}")


def _find(scope: Scope) -> Iterator[Concern]:
    if scope.id in scope.runtime.part(Stations).unreadable:
        text = "the store's rows about its outputs are damaged, so they can only be made safe."
        yield Concern("outputs", "problem", text, "Put the store back from a backup.")
    if station := station_of(scope):
        yield from _of_station(station)
        yield from _alerts_that_stand(scope, station)


def _of_station(station: Station) -> Iterator[Concern]:
    yield from _of_hubs(station)
    yield from _of_sensors(station)
    unarmed = [name for name, guard in station.guards.items() if not guard.is_armed]
    if station.is_stopped and unarmed:
        yield last_stop.concern(station.last_stop, unarmed)
    for guard in station.guards.values():
        yield from _of_output(station, guard)


def _of_hubs(station: Station) -> Iterator[Concern]:
    spare = {topic for each in station.sensors.values() for topic in each.spare_topics}
    spare |= {topic for each in station.guards.values() for topic in each.drive.spare_topics}
    for hub, connection in station.board.connections.items():
        if not connection.is_up:
            text = f"{hub.name} {hub.place} is out of reach: {connection.failure or 'it is being dialled'}."
            yield Concern(f"hub:{hub.place}", "problem", text, hub.fix, has_own_alert=True)
        refusals = {why for topic, why in connection.refused_subscriptions.items() if topic not in spare}
        refusals.update(connection.refused_publishes.values())
        for why in sorted(refusals)[:_REFUSALS]:
            # An acknowledgement goes by the key, so each refusal keeps its own.
            key = sha256(f"{hub.place} {why}".encode()).hexdigest()[:8]
            fix = f"Have {hub.name} {hub.place} allow that."
            yield Concern(f"refusal:{key}", "problem", f"{why}.", fix)


def _of_sensors(station: Station) -> Iterator[Concern]:
    for name, sensor in station.sensors.items():
        if sensor.value is not None:
            continue
        text, fix = f"the sensor {name} {sensor.trouble}.", sensor.settings.fix
        if sensor.has_failed:
            yield Concern(
                f"sensor:{name}",
                "problem",
                text,
                fix,
                has_own_alert=True,
                has_own_all_clear=sensor.has_failed_input,
            )
        elif not isinstance(sensor.settings, ManualSensor):  # `sensor.fault` tells if it stays silent
            yield Concern(
                f"no-reading:{name}", "unknown", text, fix, has_own_alert=True, has_own_all_clear=True
            )


def _of_output(station: Station, guard: Guard) -> Iterator[Concern]:
    name, drive, safe = guard.name, guard.drive, state_in_words(guard.settings.safe_state)
    if guard.returning is not None and guard.returning.is_overdue:
        text = f"{name} has not confirmed that it is {safe}: {drive.shortfall}."
        fix = "Go and look. The command is repeated until it does."
        yield Concern(f"unconfirmed:{name}", "problem", text, fix, has_own_alert=True, has_own_all_clear=True)
    elif drive.obstacle not in (None, drive.connection and drive.connection.obstacle):
        text = f"{name} cannot be switched: {drive.obstacle}."
        yield Concern(f"output:{name}", "problem" if guard.is_armed else "notice", text, "Check the device.")
    elif drive.fault:
        text = f"the state of {name} is unknown: {drive.fault}."
        yield Concern(f"output:{name}", "problem", text, "Check the device.")
    if tie := station.ties.trouble(guard):
        yield Concern(
            f"tie:{name}", "problem" if guard.is_armed else "notice", f"{name} {tie.text}.", tie.fix
        )
    if not guard.is_armed:
        if not station.is_stopped:
            fix = "`holon-node arm` lets it switch."
            yield Concern(f"unarmed:{name}", "notice", f"{name} only watches.", fix)
    elif failed := limits.failed_sensors(station, guard):
        text = f"{name} is on its fallback, because the sensor {failed[0]} has failed."
        fix = "Mend the sensor."
        yield Concern(f"fallback:{name}", "problem", text, fix, has_own_alert=True, has_own_all_clear=True)
    if guard.is_armed and not drive.can_confirm:
        text = f"nothing confirms what {name} does."
        yield Concern(f"presumed:{name}", "notice", text, " ".join(drive.doubts(name)))
    elif drive.is_presumed and not drive.reached and guard.lease is None:
        text = f"{name} has not confirmed that it is {safe}: {drive.shortfall}."
        level: Level = "warning" if drive.can_confirm else "notice"
        yield Concern(f"presumed:{name}", level, text, " ".join(drive.doubts(name)) or "Go and look.")


def _alerts_that_stand(scope: Scope, station: Station) -> Iterator[Concern]:
    """A group that a reading wakes may raise an alert. That stands until a reading would not wake it."""
    for row in groups.every(scope):
        group = groups.definition(scope, row.definition)
        for trigger in group.on if history.ALERTS in group.writes else ():
            if trigger.type != events.READING or "value" not in trigger.where:
                continue
            for name, sensor in station.sensors.items():
                reading = {"sensor": name, "value": sensor.last_value, "unit": sensor.unit}
                if sensor.last_value is None or not conditions.holds(trigger.where, reading):
                    continue
                if alert := _alert_of_latest_run(scope, row.name):
                    amount = f"{sensor.last_value:g} {sensor.unit}".strip()
                    is_known = sensor.value is not None
                    state = f"stands: {name} reads" if is_known else f"may still stand: {name} last read"
                    yield Concern(
                        f"alert:{row.name}",
                        "problem" if is_known else "unknown",
                        f"the alert {alert.type} {state} {amount}.",
                        f"See `holon-node why {alert.seq}`.",
                        has_own_alert=True,
                    )


def _alert_of_latest_run(scope: Scope, group: str) -> Event | None:
    alerts = islice(newest(scope, Filter(stream=history.ALERTS)), _EVENTS_READ)
    own = (each for each in alerts if each.source == f"group:{group}" and not each.type.startswith("run."))
    if (alert := next(own, None)) is None:
        return None
    ends = islice(newest(scope, Filter(type="run.completed")), _EVENTS_READ)
    # The first run to end after the alert is the one that raised it.
    return alert if sum(e.seq > alert.seq and e.data["group"] == group for e in ends) <= 1 else None


DEVICES = Watch(
    _find,
    after=(
        *("sensor.fault", "sensor.recovered", "sensor.hub_restored", "mqtt.restored"),
        *("output.armed", "output.disarmed", "output.ready", "output.unconfirmed", "output.resumed"),
    ),
)
