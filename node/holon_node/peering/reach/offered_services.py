"""Turns the settings into what this node offers others."""

from holon_node.core.durations import duration_ms
from holon_node.core.overlay import RelayLimits, ServiceOffer
from holon_node.core.runtime import Runtime
from holon_node.core.setting_types import size_bytes
from holon_node.peering.channels import Directory, routes
from holon_node.peering.reach.settings import ANYONE, PEERS, NetworkSettings
from holon_protocol.records import Shelf


class KeptRecords:
    """Others' DHT records, in memory only: their holons publish them again when this node comes back."""

    def __init__(self, runtime: Runtime) -> None:
        self._time_ms = runtime.part(Directory).time_ms
        self.shelf = Shelf()

    def put(self, key: str, value: bytes) -> bool:
        return self.shelf.put(key, value, self._time_ms())

    def get(self, key: str) -> bytes | None:
        return self.shelf.get(key, self._time_ms())


def offer_for(runtime: Runtime, settings: NetworkSettings) -> ServiceOffer | None:
    serving = settings.serving
    if not (serving.relay or serving.dht):
        return None
    allowed = {*serving.allow, *(each.node for each in settings.named)}

    def admits(node: str) -> bool:
        if ANYONE in allowed or node in allowed:
            return True
        return PEERS in allowed and any(
            route.kept and route.signed_seat for route in routes.routes_at(runtime.view, node)
        )

    limits = RelayLimits(
        reservations=serving.reservations,
        circuits=serving.circuits,
        circuits_per_node=serving.circuits_per_node,
        circuit_s=duration_ms(serving.circuit_time) // 1000,
        circuit_bytes=size_bytes(serving.circuit_size),
    )
    return ServiceOffer(
        admits=admits,
        time_ms=runtime.part(Directory).time_ms,
        addresses=serving.addresses,
        relay=limits if serving.relay else None,
        records=runtime.part(KeptRecords) if serving.dht else None,
    )
