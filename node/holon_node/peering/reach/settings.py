"""The node's own network settings. They outlast a restart, and stay behind when a holon moves."""

from collections.abc import Callable
from functools import partial

from holon_node.core.runtime import Runtime
from holon_node.core.tables import View, of_node, table_of
from holon_node.core.transaction import Transaction
from holon_protocol.values import Items, Value

ANYONE = "anyone"
PEERS = "peers"
NAMED_NODES = 8
ALLOWED_NODES = 10_000


class Named(Value):
    """A node that the owner has named, and what for."""

    node: str
    address: str
    relay: bool
    dht: bool


class Serving(Value):
    relay: bool = False
    dht: bool = False
    allow: Items[str] = (PEERS,)
    addresses: Items[str] = ()
    reservations: int = 128
    circuits: int = 256
    circuits_per_node: int = 32
    circuit_time: str = "1h"
    circuit_size: str = "1GiB"


class NetworkSettings(Value):
    named: Items[Named] = ()
    serving: Serving = Serving.model_construct()


SETTINGS = of_node(table_of("network_settings", NetworkSettings))
_KEY = b"network"


def settings_of(view: View) -> NetworkSettings:
    return view.get(SETTINGS, _KEY) or NetworkSettings()


async def change(runtime: Runtime, to: Callable[[NetworkSettings], NetworkSettings]) -> None:
    def decide(transaction: Transaction) -> None:
        transaction.put(SETTINGS, _KEY, to(settings_of(transaction)))
        transaction.after_commit(SETTINGS, partial(runtime.signals.fire, SETTINGS))

    await runtime.writer.decide(decide)
