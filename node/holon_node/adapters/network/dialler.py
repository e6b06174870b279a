"""Opens TCP connections, and says in the owner's words why one failed."""

import errno
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any
from weakref import WeakValueDictionary

import trio
from libp2p.peer.id import ID
from libp2p.security.noise.exceptions import PeerIDMismatchesPubkey
from multiaddr import Multiaddr

from holon_node.adapters.network.repairs import RepairedSwarm
from holon_node.core.addresses import Address, read_address
from holon_node.core.ports import Unreachable

Source = tuple[str, int]


@contextmanager
def explained(limit_s: float) -> Iterator[None]:
    """Whatever goes wrong inside, or takes too long, leaves as Unreachable."""
    try:
        with trio.fail_after(limit_s):
            yield
    except Unreachable:
        raise
    except Exception as error:
        raise Unreachable(_why(error)) from None


class DialLocks:
    """Lets one task at a time dial a node, so that the others can share its connection."""

    def __init__(self) -> None:
        self._locks: WeakValueDictionary[Hashable, trio.Lock] = WeakValueDictionary()

    def at(self, *place: Hashable) -> trio.Lock:
        return self._locks.setdefault(place, trio.Lock())


def source_for(listening: Sequence[Address], address: str) -> Source | None:
    """The listening port to dial from. A NAT maps all connections from one port to one outside port."""
    read = read_address(address)
    family = "ip6" if read and read.family.endswith("6") else "ip4"
    return next(((each.host, each.port) for each in listening if each.family == family), None)


async def connect(swarm: RepairedSwarm, node: str, address: str, source: Source | None = None) -> Any:
    if source is not None:
        # It fails while an earlier connection between the same two ports lingers. Any port will then do.
        with suppress(Exception):
            return await swarm.dial_addr(Multiaddr(address), ID.from_base58(node), source)
    return await swarm.dial_addr(Multiaddr(address), ID.from_base58(node))


def host_of(muxed: Any) -> str:
    """An IP address, or for a relayed connection the circuit's address."""
    return str((muxed.get_remote_address() or ("",))[0])


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        for member in getattr(error, "exceptions", ()):
            yield from _causes(member)
        error = error.__cause__ or error.__context__


def _why(error: Exception) -> str:
    causes = list(_causes(error))
    numbers = {cause.errno for cause in causes if isinstance(cause, OSError)}
    text = " ".join(map(str, causes)).lower()
    if isinstance(error, trio.TooSlowError):
        return "no answer (the machine is off, or a firewall drops the connection)"
    if errno.ECONNREFUSED in numbers:
        return "the port is closed (no node listens there)"
    if numbers & {errno.ENETUNREACH, errno.EHOSTUNREACH}:
        return "no route to it (the machine is off, or on another network)"
    if any(isinstance(cause, PeerIDMismatchesPubkey) for cause in causes):
        return "a different node answers there"
    if "resolve" in text:
        return "the name does not resolve"
    return "something answers there, but not as a holon node"
