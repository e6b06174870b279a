"""The port to the overlay network: relays and the DHT. A node that uses neither never opens it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from holon_protocol.looks import Seen


class Records(Protocol):
    """What this node keeps for the DHT."""

    def put(self, key: str, value: bytes) -> bool: ...

    def get(self, key: str) -> bytes | None: ...


@dataclass(frozen=True)
class RelayLimits:
    reservations: int
    circuits: int
    circuits_per_node: int
    circuit_s: int
    circuit_bytes: int


@dataclass(frozen=True)
class ServiceOffer:
    """The services that this node offers to other nodes."""

    admits: Callable[[str], bool]  # by node id
    time_ms: Callable[[], int]
    addresses: Sequence[str]  # where the owner says that it is reached from outside
    relay: RelayLimits | None
    records: Records | None


@dataclass(frozen=True)
class Load:
    reservations: int = 0
    circuits: int = 0
    relayed_bytes: int = 0
    dht_nodes: int = 0


class OverlayConnection(Protocol):
    """A connection to a node that is our relay or our way into the DHT. Its requests raise Unreachable."""

    @property
    def address(self) -> str:
        """Where it was reached, by IP address."""

    async def probe(self, port: int | None) -> Seen: ...

    async def reserve(self) -> None:
        """Has the relay pass callers on over this connection, for the next few minutes."""

    async def ended(self) -> None: ...

    async def aclose(self) -> None: ...


class Overlay(Protocol):
    def serve(self, offer: ServiceOffer | None) -> None:
        """Replaces the earlier offer, and ends what the new one does not admit."""

    def load(self) -> Load: ...

    async def visit(self, node: str, address: str) -> OverlayConnection:
        """Raises Unreachable."""

    def start_from(self, nodes: Mapping[str, str]) -> None:
        """Sets the DHT's bootstrap nodes, as an address for each id. With none, it forgets all contacts."""

    async def introduce(self) -> None:
        """Makes this node known to those nearest its id, so that records come to it."""

    async def put(self, key: str, value: bytes) -> int:
        """Stores a value at the nodes nearest its key, and returns how many accepted it."""

    async def get(self, key: str) -> list[bytes]:
        """What each of the nearest nodes holds. Nothing in it has been checked."""
