"""The report of `network show`: the settings, and how they are working out."""

from typing import Literal

from holon_node.core.overlay import Load
from holon_node.core.reports import Report
from holon_node.core.runtime import Runtime
from holon_node.peering.channels import Directory, Links, Presence
from holon_node.peering.reach.dht_records import Publisher
from holon_node.peering.reach.named_nodes import NamedNodes, NamedNodeState
from holon_node.peering.reach.offered_services import KeptRecords
from holon_node.peering.reach.settings import Named, Serving, settings_of


class UsedNode(Report):
    node: str
    address: str
    relay: bool  # what it was named for
    dht: bool
    state: Literal["ok", "trying", "failing", "stopped"]
    problem: str | None = None
    reserved: bool = False
    in_dht: bool = False
    sees_us_at: str | None = None
    can_dial_us: bool | None = None  # None until it has tried


class Served(Report):
    relay: bool
    dht: bool
    allow: tuple[str, ...]
    addresses: tuple[str, ...]  # what others give to `network use`
    reservations: int
    max_reservations: int
    circuits: int
    max_circuits: int
    max_circuits_per_node: int
    circuit_time: str
    circuit_size: str
    relayed_bytes: int
    records: int


class NetworkReport(Report):
    node: str
    running: bool
    addresses: tuple[str, ...]  # those that go into tickets
    uses: tuple[UsedNode, ...]
    serves: Served | None
    dht_nodes: int | None  # in the routing table; None outside any DHT
    copies: dict[str, int]  # of each holon's record, by its id


def report(runtime: Runtime) -> NetworkReport:
    settings, running = settings_of(runtime.view), runtime.network is not None
    serving = settings.serving
    in_use = running and bool(settings.named or serving.relay or serving.dht)
    load = runtime.part(Links).network.overlay().load() if in_use else Load()
    nodes = runtime.part(NamedNodes).nodes
    return NetworkReport(
        node=runtime.node,
        running=running,
        addresses=runtime.part(Presence).addresses() if running else (),
        uses=tuple(_used(each, nodes.get(each.node), running) for each in settings.named),
        serves=_served(runtime, serving, load) if serving.relay or serving.dht else None,
        dht_nodes=load.dht_nodes if runtime.part(Directory).joined else None,
        copies={holon: each.copies for holon, each in runtime.part(Publisher).published.items()},
    )


def _used(named: Named, standing: NamedNodeState | None, running: bool) -> UsedNode:
    if standing is None or not standing.tries:
        return UsedNode(**named.plain(), state="trying" if running else "stopped")
    return UsedNode(
        **named.plain(),
        state="failing" if standing.problem else "ok",
        problem=standing.problem,
        reserved=standing.reserved,
        in_dht=standing.in_dht,
        sees_us_at=standing.seen.address if standing.seen else None,
        can_dial_us=standing.outside is not None if standing.seen and standing.dialled_back else None,
    )


def _served(runtime: Runtime, serving: Serving, load: Load) -> Served:
    own = (*serving.addresses, *(runtime.network.addresses() if runtime.network else ()))
    return Served(
        relay=serving.relay,
        dht=serving.dht,
        allow=serving.allow,
        addresses=tuple(f"{each}/p2p/{runtime.node}" for each in dict.fromkeys(own)),
        reservations=load.reservations,
        max_reservations=serving.reservations,
        circuits=load.circuits,
        max_circuits=serving.circuits,
        max_circuits_per_node=serving.circuits_per_node,
        circuit_time=serving.circuit_time,
        circuit_size=serving.circuit_size,
        relayed_bytes=load.relayed_bytes,
        records=len(runtime.part(KeptRecords).shelf),
    )
