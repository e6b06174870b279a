"""The ports to the clock, the store, the keys and the network. A simulation passes in its own."""

from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

from holon_node.core.overlay import Overlay
from holon_protocol.expiry import Stamp
from holon_protocol.identity import Key

# Table by table; None deletes.
Changes = Mapping[str, Mapping[bytes, bytes | None]]


class Clock(Protocol):
    def time_ms(self) -> int:
        """The wall clock, which may be wrong and may jump."""

    def steady_ms(self) -> int:
        """Never jumps, and goes on while the machine sleeps."""

    def stamp(self) -> Stamp: ...


class Snapshot(Protocol):
    def scan(self, table: str, start: bytes, stop: bytes, reverse: bool) -> Iterator[tuple[bytes, bytes]]: ...


class Store(Protocol):
    """Reads see the last finished commit, and nothing of one in progress."""

    def get(self, table: str, key: bytes) -> bytes | None: ...

    def scan(self, table: str, start: bytes, stop: bytes, reverse: bool) -> Iterator[tuple[bytes, bytes]]:
        """Keys from `start` up to but not including `stop`. Use it up before the next await."""

    async def commit(self, changes: Changes) -> None:
        """All of it is on disk, or none is and a `storage` HolonError says why."""

    def snapshot(self) -> AbstractContextManager[Snapshot]:
        """The last commit, for as long as it is open. Open it inside a decision, when none is in progress."""

    def free_bytes(self) -> int: ...


class Row(NamedTuple):
    table: str
    key: bytes


class Disk(Protocol):
    """The files behind a store. One that lives in memory has none."""

    def damage(self) -> Sequence[str]:
        """All that has been found so far, each as a clause."""

    async def inspect(self, *, is_gentle: bool) -> Sequence[Row]:
        """Reads all that is in use, and adds to `damage`. Returns the damaged rows that could be recovered.

        A gentle inspection leaves the disk free most of the time, and bypasses the system's cache.
        """


class Keyring(Protocol):
    def node_key(self) -> Key: ...

    def load(self, public: bytes) -> Key: ...

    def find(self, public: bytes) -> Key | None: ...

    async def save(self, key: Key) -> None: ...

    def stage(self, key: Key) -> Callable[[], Awaitable[None]]:
        """Makes a key loadable at once, since a decision cannot await. Pass the result to `before_store`."""

    async def forget(self, public: bytes) -> None:
        """Deletes the key, if it is here."""

    def secrets(self, holon_id: str) -> Mapping[str, str]:
        """A holon's secrets, by name. They are kept with the keys, so that none is ever in the store."""

    async def save_secrets(self, holon_id: str, secrets: Mapping[str, str]) -> None: ...

    def stage_secrets(self, holon_id: str, secrets: Mapping[str, str]) -> Callable[[], Awaitable[None]]:
        """Like `stage`, for a holon that the decision makes."""


class Unreachable(Exception):
    """A connection failed or broke. The text says why, in words for the owner."""


class Wire(Protocol):
    """An encrypted byte stream to a node that has proved its id."""

    @property
    def node(self) -> str: ...

    @property
    def remote_ip(self) -> str:
        """Empty if it is relayed."""

    @property
    def relay(self) -> str | None:
        """The circuit address that it runs through, unless it is direct."""

    async def send(self, data: bytes) -> None:
        """One task at a time. Raises Unreachable once the wire is broken."""

    async def receive(self) -> bytes:
        """Empty once the wire has ended."""

    def widen(self) -> None:
        """Enlarges the receive window, so that the other end may send further ahead."""

    async def aclose(self) -> None: ...


class Network(Protocol):
    def addresses(self) -> Sequence[str]:
        """Where this node listens now, as multiaddresses without its id."""

    async def dial(self, node: str, address: str) -> Wire:
        """The address may be a relay's circuit. Raises Unreachable."""

    async def accept(self) -> Wire: ...

    async def go_direct(self, wire: Wire) -> Wire | None:
        """Tries once to replace a relayed wire with a direct one.

        The end that dialled waits for the other's try. Returns None if it failed, or if the other end opened
        the new wire, which then comes from `accept`.
        """

    def overlay(self) -> Overlay: ...

    def announced(self) -> Mapping[str, Sequence[str]] | None:
        """The nodes that the LAN announces, with their addresses. None when mDNS is off."""

    async def announcement(self) -> str:
        """Waits until the LAN announces a node, and returns its id."""
