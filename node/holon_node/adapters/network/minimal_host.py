"""As much of a libp2p host as its relay, DCUtR and Kademlia classes use.

The real one brings identify, ping and a peerstore that grows with every caller, and dials by itself.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from libp2p.crypto.keys import KeyPair, PrivateKey
from libp2p.peer.id import ID
from multiaddr import Multiaddr

from holon_node.adapters.network.repairs import RepairedSwarm
from holon_node.adapters.network.streams import Stream


class NoPeers:
    """A peerstore that keeps nothing."""

    def addrs(self, peer: ID) -> list[Multiaddr]:
        return []

    def add_addrs(self, peer: ID, addresses: list[Multiaddr], ttl: int) -> None:
        pass


@dataclass
class MinimalHost:
    swarm: RepairedSwarm
    key_pair: KeyPair
    open: Callable[[ID], Awaitable[Stream]]
    get_addrs: Callable[[], list[Multiaddr]] = list
    peerstore: Any = NoPeers()  # noqa: RUF009 (it has no state)

    def get_id(self) -> ID:
        return self.swarm.self_id

    def get_private_key(self) -> PrivateKey:
        return self.key_pair.private_key

    def get_network(self) -> RepairedSwarm:
        return self.swarm

    def get_peerstore(self) -> Any:
        return self.peerstore

    def get_connected_peers(self) -> list[ID]:
        return []

    async def new_stream(self, peer: ID, protocols: list[str]) -> Stream:
        """Each class opens streams for one protocol only, which `open` knows."""
        return await self.open(peer)

    def set_stream_handler(self, protocol: str, handler: object) -> None:
        """The overlay hands out streams itself, once it has seen who is calling."""
