"""The DHT's address book, in place of libp2p's peerstore, which is unbounded and believes any address."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any

from libp2p.kad_dht.routing_table import peer_id_to_key
from libp2p.kad_dht.utils import shared_prefix_len
from libp2p.peer.id import ID
from multiaddr import Multiaddr

from holon_node.adapters.network.dialler import host_of
from holon_node.core.addresses import as_ip, dialable, is_loopback, read_address

NODES = 512
ADDRESSES = 3

_parsed = lru_cache(maxsize=NODES)(Multiaddr)  # each answer lists twenty nodes


class Contacts:
    def __init__(self, own: ID, on_forgetting: Callable[[ID], None]) -> None:
        self._own_key = peer_id_to_key(own)
        self._buckets: dict[ID, int] = {}
        self._on_forgetting = on_forgetting
        self.named: dict[ID, str] = {}
        self._known: dict[ID, tuple[str, ...]] = {}  # the longest unheard of comes first
        self._callers: dict[ID, str] = {}  # the IP address that each last called from
        self._local_record: Any = None

    def name(self, nodes: Mapping[ID, str]) -> None:
        """Sets the bootstrap nodes. Dropping one drops all contacts, since it may have supplied them."""
        if gone := self.named.keys() - nodes.keys():
            for peer in [*gone, *self._known]:
                self.forget(peer)
        self.named = dict(nodes)

    def heard_from(self, connection: Any) -> None:
        self._callers.pop(connection.peer_id, None)
        self._callers[connection.peer_id] = host_of(connection)
        if len(self._callers) > NODES:
            del self._callers[next(iter(self._callers))]

    def reached(self, peer: ID, address: str) -> None:
        self._keep(peer, [address])

    def forget(self, peer: ID) -> None:
        self._known.pop(peer, None)
        self._buckets.pop(peer, None)
        self._on_forgetting(peer)

    def _keep(self, peer: ID, addresses: Iterable[str]) -> None:
        if kept := tuple(addresses)[:ADDRESSES]:
            self._known.pop(peer, None)
            self._known[peer] = kept
            self._buckets[peer] = shared_prefix_len(self._own_key, peer_id_to_key(peer))
            if len(self._known) > NODES:
                # libp2p splits every full bucket, so its table has no bound. This keeps Kademlia's shape.
                ((fullest, _),) = Counter(self._buckets.values()).most_common(1)
                self.forget(next(each for each in self._known if self._buckets[each] == fullest))

    # The rest is what Kademlia asks of a peerstore.

    def peer_ids(self) -> list[ID]:
        return list(self.named)

    def addrs(self, peer: ID) -> list[Multiaddr]:
        addresses = (self.named[peer],) if peer in self.named else self._known.get(peer, ())
        return [_parsed(each) for each in addresses]

    def add_addrs(self, peer: ID, addresses: list[Multiaddr], ttl: int) -> None:
        """Takes third-party addresses. They replace none, and are private only if a bootstrap node's is."""
        if peer in self._known:
            return
        ways_in = [read.ip for each in self.named.values() if (read := read_address(each)) and read.ip]
        told_by = next((str(ip) for ip in ways_in if is_loopback(str(ip))), "")
        inside = any(not ip.is_global for ip in ways_in)
        direct = filter(None, map(read_address, dialable(map(str, addresses), told_by=told_by)))
        self._keep(peer, (str(each) for each in direct if inside or (each.ip and each.ip.is_global)))

    def consume_peer_record(self, envelope: Any, ttl: int) -> bool:
        """A caller's own word counts for the IP address that it calls from: any other may be a bystander's.

        Always true: the original refuses a node whose clock has gone back, and Kademlia then hangs up.
        """
        record = envelope.record()
        if ID.from_pubkey(envelope.public_key) == record.peer_id and (
            ip := self._callers.get(record.peer_id)
        ):
            claimed = filter(None, map(read_address, dialable(map(str, record.addrs), told_by=ip)))
            self._keep(record.peer_id, (str(each) for each in claimed if each.ip == as_ip(ip)))
        return True

    def get_peer_record(self, peer: ID) -> None:
        """Passing them on would cost each asker twenty signature checks for each answer."""

    def get_protocols(self, peer: ID) -> list[str]:
        return []

    def get_local_record(self) -> Any:
        return self._local_record

    def set_local_record(self, envelope: Any) -> None:
        self._local_record = envelope
