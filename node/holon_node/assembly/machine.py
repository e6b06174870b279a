"""A node on this machine: its home on disk, the system's clock, and libp2p."""

import os
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, suppress
from dataclasses import dataclass

import trio

from holon_node.adapters.providers.sdks import Sdks
from holon_node.adapters.store import data_file, replacement, worker
from holon_node.adapters.store.claim import HomeInUse, claim
from holon_node.adapters.store.database import Database
from holon_node.adapters.store.keyfiles import KeyFiles, has_holons
from holon_node.adapters.system.clock import SystemClock
from holon_node.assembly import heap
from holon_node.assembly.equipment import RealEquipment
from holon_node.assembly.features import FEATURES
from holon_node.assembly.lifetime import running
from holon_node.core.addresses import Address, typed_address
from holon_node.core.damage import Damaged
from holon_node.core.equipment import Equipment
from holon_node.core.features import Features
from holon_node.core.home import Home
from holon_node.core.ports import Clock, Network
from holon_node.core.runtime import Runtime
from holon_protocol.identity import Key

__all__ = ["HomeInUse", "Listening", "lan_addresses", "open_node"]

USUAL_PORT = 7654

_WAIT_FOR_HOME_S = 2.0  # a command on a stopped node holds the home for a moment


@dataclass(frozen=True)
class Listening:
    addresses: Sequence[str] = ()  # none means every interface
    mdns: bool = True


@asynccontextmanager
async def open_node(
    home: Home, listening: Listening | None, *, equipment: Equipment | None = None, clock: Clock | None = None
) -> AsyncIterator[Runtime]:
    """With no `listening` it only opens the home, and never imports libp2p."""
    wanted = [typed_address(each) for each in listening.addresses] if listening else []
    async with AsyncExitStack() as stack:
        await _claim(stack, home, _WAIT_FOR_HOME_S if listening else 0)
        keys = await worker.run(_keys_of, home)
        store = await worker.run(Database, home.store, Features(FEATURES).tables)
        stack.push_async_callback(worker.run, store.close)
        network = await _listen(stack, home, keys.node_key(), wanted, listening.mdns) if listening else None
        runtime = runtime_on(home, store, keys, network, equipment, clock)
        yield await stack.enter_async_context(running(runtime, heap.trim_after_bursts))


def runtime_on(
    home: Home,
    store: Database,
    keys: KeyFiles,
    network: Network | None = None,
    equipment: Equipment | None = None,
    clock: Clock | None = None,
) -> Runtime:
    return Runtime(
        FEATURES,
        store=store,
        disk=store,
        keys=keys,
        clock=clock or SystemClock(),
        random=os.urandom,
        network=network,
        models=Sdks(),
        equipment=equipment or RealEquipment(),
        home=home,
    )


def _keys_of(home: Home) -> KeyFiles:
    replacement.settle(home)
    check_not_lost(home)
    return KeyFiles(home.keys, first_use=not any(home.store.iterdir()))


def check_not_lost(home: Home) -> None:
    """Without this, a node whose store has gone would start as a new one, and back that up as all it has."""
    path = home.store / data_file.FILE
    if has_holons(home.keys) and not (path.exists() and path.stat().st_size):
        raise Damaged(
            "storage",
            f"The store in {home.store} is damaged: {path.name} is empty or missing, "
            f"although {home.keys} holds the keys of holons.",
            "Nothing was changed. If the store is on a disk that is not mounted, mount it. Otherwise run "
            "`holon-node repair`, or `holon-node restore` a backup into a new --home.",
        )


def lan_addresses() -> list[str]:
    """This machine's IPv4 addresses, a home network's before those of containers and tunnels."""
    from holon_node.adapters.network.interfaces import interfaces

    found = [str(each.ip) for each in interfaces() if each.version == 4 and not each.ip.is_loopback]
    return sorted(found, key=lambda ip: (not ip.startswith("192.168."), not ip.startswith("10.")))


async def _claim(stack: AsyncExitStack, home: Home, patience_s: float) -> None:
    deadline = trio.current_time() + patience_s
    while True:
        try:
            return stack.enter_context(claim(home))
        except HomeInUse:
            if trio.current_time() >= deadline:
                raise
        await trio.sleep(0.05)


async def _listen(
    stack: AsyncExitStack, home: Home, key: Key, wanted: Sequence[Address], mdns: bool
) -> Network:
    from holon_node.adapters.network.host import Host
    from holon_node.adapters.network.interfaces import reserve_port

    # Peers remember addresses, so a node that may choose its port takes the one that it had.
    earlier: list[int] = []
    with suppress(OSError, ValueError):
        earlier = [port for port in map(int, home.ports.read_text().split()) if 0 < port < 65536]
    addresses: list[Address] = []
    with ExitStack() as held:
        for address in wanted or [Address.of("0.0.0.0", 0)]:
            taken = [each.port for each in addresses]
            preferred = [port for port in earlier if port not in taken] + ([] if wanted else [USUAL_PORT])
            addresses.append(reserve_port(held, address, preferred))
        host = Host(key, addresses, mdns)
        await stack.enter_async_context(host.running())
    if [each.port for each in addresses] != earlier:
        with suppress(OSError):
            await worker.run(home.ports.write_text, "".join(f"{each.port}\n" for each in addresses))
    return host
