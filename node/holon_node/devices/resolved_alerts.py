"""Which alerts about devices have lost their cause, so that `doctor` need no longer list them.

A running station knows. With the node stopped, or the holon held, the stored rows say how things were left.
"""

from collections.abc import Callable, Iterator, Mapping
from itertools import islice, takewhile

from holon_node.core.events import Filter, newest
from holon_node.core.steps import Event, Scope
from holon_node.devices.outputs.guard import Guard
from holon_node.devices.outputs.usage import LEDGERS
from holon_node.devices.sections import OUTPUTS, SENSORS
from holon_node.devices.sensors.sensor import LATEST
from holon_node.devices.stations import station_of

_EVENTS_READ = 200


def _since(scope: Scope, alert: Event, event_type: str) -> Iterator[Event]:
    latest = islice(newest(scope, Filter(type=event_type)), _EVENTS_READ)
    return takewhile(lambda each: each.seq > alert.seq, latest)


def _guard(scope: Scope, name: str) -> Guard | None:
    station = station_of(scope)
    return station.guards.get(name) if station else None


def _sensor_works(scope: Scope, alert: Event) -> bool:
    name, station = alert.data["sensor"], station_of(scope)
    if station and name in station.sensors:
        return not station.sensors[name].has_failed
    latest = scope.get(LATEST, name.encode())
    return name not in SENSORS.of(scope).named or latest is None or latest.fault is None


def _hub_is_back(scope: Scope, alert: Event) -> bool:
    if station := station_of(scope):
        place = alert.data.get("broker") or alert.data["hub"]
        return all(each.is_up for hub, each in station.board.connections.items() if hub.place == place)
    has_devices = SENSORS.of(scope).named or OUTPUTS.of(scope).named
    return not has_devices or any(_since(scope, alert, alert.type.replace("lost", "restored")))


def _is_safe_again(scope: Scope, alert: Event) -> bool:
    if guard := _guard(scope, name := alert.data["output"]):
        return guard.returning is None
    return _is_removed(scope, name) or any(
        each.data["output"] == name
        for ending in ("output.confirmed", "output.sent")
        for each in _since(scope, alert, ending)
    )


def _was_made_safe(scope: Scope, alert: Event) -> bool:
    if guard := _guard(scope, name := alert.data["output"]):
        return not guard.is_owed
    return (ledger := scope.get(LEDGERS, name.encode())) is None or not ledger.is_owed


def _is_removed(scope: Scope, name: str) -> bool:
    return name not in OUTPUTS.of(scope).named


def _has_run_since(scope: Scope, alert: Event) -> bool:
    """Nothing else shows that a device which misbehaved once is well."""
    name, ends = alert.data["output"], _since(scope, alert, "output.off")
    return _is_removed(scope, name) or any(
        each.data["output"] == name and each.data.get("reason") != "unconfirmed" for each in ends
    )


def _has_confirmed(scope: Scope, alert: Event) -> bool:
    return (_has_run_since if alert.data.get("reason") == "lease" else _is_safe_again)(scope, alert)


def _can_switch(scope: Scope, alert: Event) -> bool:
    if alert.data["reason"] == "storage":
        return scope.runtime.writer.failure is None
    if alert.data["reason"] == "unreachable" and (guard := _guard(scope, alert.data["output"])):
        return guard.drive.obstacle is None
    return _has_run_since(scope, alert)


def _is_armed_again(scope: Scope, alert: Event) -> bool:
    def is_armed(name: str) -> bool:
        if guard := _guard(scope, name):
            return guard.is_armed
        return (ledger := scope.get(LEDGERS, name.encode())) is not None and ledger.armed_at is not None

    return all(_is_removed(scope, name) or is_armed(name) for name in alert.data["outputs"])


# `output.abandoned` is not here: the node can no longer see that device.
SETTLED: Mapping[str, Callable[[Scope, Event], bool]] = {
    "sensor.fault": _sensor_works,
    "output.fallback": _sensor_works,
    "mqtt.lost": _hub_is_back,
    "sensor.hub_lost": _hub_is_back,
    "output.interrupted": _was_made_safe,
    "output.unconfirmed": _has_confirmed,
    "output.confirmed": lambda scope, alert: True,  # good news, which a phone should hear
    "output.sent": lambda scope, alert: True,
    "output.unexpected": _has_run_since,
    "output.refused": _can_switch,
    "output.stopped": _is_armed_again,
}
