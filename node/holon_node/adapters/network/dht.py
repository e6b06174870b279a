"""libp2p's Kademlia, under a protocol id of our own so that it can never join another network."""

from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import trio
from libp2p.crypto.keys import KeyPair
from libp2p.kad_dht.kad_dht import DHTMode, KadDHT
from libp2p.kad_dht.pb.kademlia_pb2 import Record
from libp2p.peer.id import ID
from libp2p.records.validator import BlankValidator
from multiaddr import Multiaddr

from holon_node.adapters.network.contacts import Contacts
from holon_node.adapters.network.dialler import DialLocks, connect, explained
from holon_node.adapters.network.minimal_host import MinimalHost
from holon_node.adapters.network.repairs import RepairedSwarm
from holon_node.adapters.network.streams import EXCHANGE_S, Stream, open_stream
from holon_node.adapters.network.wires import hang_up
from holon_node.core.overlay import Records
from holon_node.core.ports import Unreachable

PROTOCOL_ID = "/holon/kad/1.0.0"

DIAL_S = 8.0  # a busy Pi must not pass for dead; libp2p gives a whole question 10 s
SHUN_S = 60.0  # how long a node that failed is left alone
IDLE_S = 20.0
AT_ONCE = 4  # lookups by this node, which keeps its streams on one connection well below the limit
ANSWERS_AT_ONCE = 128
# libp2p would read 4 MiB for each.
QUESTION_BYTES = 64 * 1024
ANSWER_BYTES = 1024 * 1024


class Dht:
    def __init__(self, swarm: RepairedSwarm, key_pair: KeyPair, nursery: trio.Nursery) -> None:
        self._swarm = swarm
        self._nursery = nursery
        self._contacts = Contacts(swarm.self_id, self._drop)
        self._own: Callable[[], list[str]] = list
        self._records: Records | None = None
        self._connections: dict[ID, Any] = {}
        self._dial_locks = DialLocks()
        self._used: Counter[ID] = Counter()
        self._retry_at: dict[ID, float] = {}
        self._lookups = trio.Semaphore(AT_ONCE)
        host: Any = MinimalHost(swarm, key_pair, self._open, self._own_addresses, self._contacts)
        kad: Any = KadDHT(host, DHTMode.SERVER)
        kad.validator = _Deferring()
        kad.value_store.get, kad.value_store.put_record = self._get_here, self._put_here
        # Provider records are unsigned, and it would keep any number of them.
        kad.provider_store.add_provider = lambda key, provider: None
        # It turns away the 13th question at once, and the asker then takes us for dead.
        kad._inbound_limiter.total_tokens = ANSWERS_AT_ONCE
        self._kad = kad

    @property
    def nodes(self) -> int:
        return int(self._kad.routing_table.size())

    def serve(self, records: Records | None, addresses: Callable[[], list[str]]) -> None:
        self._records, self._own = records, addresses

    def start_from(self, nodes: Mapping[str, str]) -> None:
        self._contacts.name({ID.from_base58(node): address for node, address in nodes.items()})
        self._retry_at.clear()

    async def handle(self, stream: Stream) -> None:
        stream.allowance_bytes = QUESTION_BYTES
        self._contacts.heard_from(stream.muxed_conn)
        self._retry_at.pop(stream.muxed_conn.peer_id, None)
        with trio.move_on_after(EXCHANGE_S):
            await self._kad.handle_stream(stream)
        # It looks for a caller's addresses before it has read them, so a first visit would leave no trace.
        await self._kad.add_peer(stream.muxed_conn.peer_id)

    async def introduce(self) -> None:
        async with self._lookups:
            await self._nearest(self._swarm.self_id.to_bytes())

    async def put(self, key: str, value: bytes) -> int:
        """libp2p's `put_value` does not say whether anybody took it."""
        record = Record(key=key.encode(), value=value)
        taken = await self._ask_nearest(
            key, lambda peer: self._kad.value_store._store_at_peer(peer, record.key, value, record)
        )
        return len(taken) + (self._records is not None and self._records.put(key, value))

    async def get(self, key: str) -> list[bytes]:
        """libp2p's `get_value` answers from its cache for a day, and so would never see a holon move."""
        found = await self._ask_nearest(
            key, lambda peer: self._kad.value_store._get_from_peer(peer, key.encode())
        )
        here = self._get_here(key.encode())
        return found if here is None else [*found, here.value]

    async def _ask_nearest(self, key: str, question: Callable[[ID], Any]) -> list[Any]:
        answers = []

        async def ask(peer: ID) -> None:
            with trio.move_on_after(EXCHANGE_S):
                if answer := await question(peer):
                    answers.append(answer)

        async with self._lookups, trio.open_nursery() as nursery:
            for peer in await self._nearest(key.encode()):
                nursery.start_soon(ask, peer)
        return answers

    async def _nearest(self, key: bytes) -> list[ID]:
        # Routing tables start empty, and lose a named node for good when one dial fails.
        for peer in self._contacts.named:
            await self._kad.add_peer(peer)
        nearest: list[ID] = await self._kad.peer_routing.find_closest_peers_network(key)
        return nearest

    def _own_addresses(self) -> list[Multiaddr]:
        """A node that only queries advertises none, which keeps it out of others' routing tables."""
        return [] if self._records is None else [Multiaddr(each) for each in self._own()]

    def _drop(self, peer: ID) -> None:
        self._kad.routing_table.remove_peer(peer)

    def _get_here(self, key: bytes) -> Record | None:
        value = None if self._records is None else self._records.get(key.decode(errors="replace"))
        return None if value is None else Record(key=key, value=value)

    def _put_here(self, key: bytes, record: Record) -> None:
        if self._records is None or not self._records.put(key.decode(), record.value):
            raise ValueError("the record was not taken")

    async def _open(self, peer: ID) -> Stream:
        self._retry_at = {
            each: until for each, until in self._retry_at.items() if until > trio.current_time()
        }
        for _ in range(2):  # a connection that we kept may have died meanwhile
            async with self._dial_locks.at(peer):
                connection = self._connections.get(peer) or await self._connect(peer)
            self._used[peer] += 1
            with suppress(Unreachable), explained(DIAL_S):
                stream = await open_stream(connection, PROTOCOL_ID)
                stream.allowance_bytes = ANSWER_BYTES
                return stream
            if self._connections.get(peer) is connection:
                del self._connections[peer]
            await hang_up(connection.muxed_conn)
        raise self._back_off(peer)

    def _back_off(self, peer: ID) -> Unreachable:
        if peer not in self._contacts.named:
            self._retry_at.setdefault(peer, trio.current_time() + SHUN_S)
            self._contacts.forget(peer)
        return Unreachable("it does not answer")

    async def _connect(self, peer: ID) -> Any:
        addresses = [] if peer in self._retry_at else self._contacts.addrs(peer)
        for address in addresses:
            with suppress(Unreachable), explained(DIAL_S / len(addresses)):
                connection = await connect(self._swarm, str(peer), str(address))
                self._contacts.reached(peer, str(address))
                self._connections[peer] = connection
                self._nursery.start_soon(self._close_when_idle, peer, connection)
                return connection
        raise self._back_off(peer)

    async def _close_when_idle(self, peer: ID, connection: Any) -> None:
        used = -1
        while used != self._used[peer] and not connection.is_closed:
            used = self._used[peer]
            with trio.move_on_after(IDLE_S):
                await connection.event_closed.wait()
        if self._connections.get(peer) is connection:
            del self._connections[peer]
        if peer not in self._connections:
            del self._used[peer]
        await hang_up(connection.muxed_conn)


class _Deferring(BlankValidator):
    """Passes every value on to our own records, which check it and merge it with what they hold."""

    def select(self, key: str, values: list[bytes]) -> int:
        return len(values) - 1
