"""The addresses by which code could go around the guard: each broker, and each guarded device."""

from collections.abc import Iterator

from holon_node.core.config import CONFIGS
from holon_node.core.reserved import Reserved
from holon_node.core.steps import Scope
from holon_node.devices.broker_settings import MQTT
from holon_node.devices.output_settings import OUTPUTS
from holon_node.devices.sensor_settings import OVER_MQTT, SENSORS
from holon_node.devices.stations import Stations, station_of
from holon_node.devices.usage import LEDGERS

# A broker's other listeners lead to the same devices: plain, TLS, and the usual one for WebSockets.
_USUAL_PORTS = (1883, 8883, 9001)


def reserved(asking: Scope) -> Iterator[Reserved]:
    """Those of every holon here, since one's code could reach another's valve."""
    for holon_id in {asking.id, *asking.runtime.part(Stations).of}:
        scope = Scope(asking.runtime, asking.view, holon_id)
        holon = scope.holon
        config = scope.get(CONFIGS)
        if config is None or config.values.keys().isdisjoint(("mqtt", "sensors", "outputs")):
            continue
        mqtt, outputs, station = MQTT.of(scope), OUTPUTS.of(scope).tables, station_of(scope)
        sources = [each.source for each in outputs.values()] + [
            s.source for s in SENSORS.of(scope).tables.values()
        ]
        if "mqtt" in config.values or any(source in OVER_MQTT for source in sources):
            ports = frozenset({mqtt.place[1], *_USUAL_PORTS, *mqtt.other_ports})
            yield Reserved(mqtt.host, ports, f"the MQTT broker of {holon.name}")
        for name, output in outputs.items():
            ledger, guard = scope.get(LEDGERS, name.encode()), station.guards.get(name) if station else None
            for host in {output.address, ledger and ledger.address, guard and guard.drive.address}:
                if host:
                    yield Reserved(host, None, f"the device behind the output {name} of {holon.name}")
