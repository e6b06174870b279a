"""The addresses by which code could go around the guard: each hub, and each guarded device."""

from collections.abc import Iterator

from holon_node.core.hooks import Reserved
from holon_node.core.steps import Scope
from holon_node.devices.hubs.broker import MQTT, Broker
from holon_node.devices.outputs.usage import LEDGERS
from holon_node.devices.sections import OUTPUTS, SENSORS, tables_of
from holon_node.devices.stations import Stations, station_of


def reserved(asking: Scope) -> Iterator[Reserved]:
    """The addresses of every holon on this node, since one holon's code could reach another's valve."""
    for holon_id in {asking.id, *asking.runtime.part(Stations).of}:
        scope = Scope(asking.runtime, asking.view, holon_id)
        holon, tables = scope.holon, tables_of(scope)
        if not tables.values:
            continue
        outputs, station = OUTPUTS.of(scope).named, station_of(scope)
        hubs = [each.hub(tables) for each in outputs.values()]
        hubs += [each.hub(tables) for each in SENSORS.of(scope).named.values()]
        hubs += [Broker.of(tables)] if MQTT.name in tables.values else []
        for hub in dict.fromkeys(hubs):
            yield from hub.reserved(holon.name) if hub else ()
        for name, output in outputs.items():
            ledger, guard = scope.get(LEDGERS, name.encode()), station.guards.get(name) if station else None
            told = (output.address, ledger and ledger.address, guard and guard.drive.address)
            for host in {host for hosts in told if hosts for host in hosts.split()}:
                # A device gives 0.0.0.0 for an interface that is down, and a store may hold that.
                if host != "0.0.0.0":
                    yield Reserved(host, None, f"the device behind the output {name} of {holon.name}")
