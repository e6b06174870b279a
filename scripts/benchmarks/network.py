"""Runs 30 real nodes from one bootstrap node, has each find a holon by its id, and measures the costs.

    uv run python -m scripts.benchmarks.network [--nodes 30]

It needs Linux, `unshare` and `ip`, and about 100 MB for each node. All of it runs in a network namespace of
its own, which has nothing but loopback. It exits 1 if any node fails to find its holon.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, ExitStack
from functools import partial
from pathlib import Path

import trio

from holon_node.adapters.network import dht
from holon_node.core.addresses import typed_address
from holon_protocol import records
from holon_protocol.cards import Profile, issue_card
from holon_protocol.charters import Charter
from holon_protocol.identity import Key, id_of, node_id_of
from holon_protocol.seats import open_seat, take_seat
from scripts.benchmarks.support.processes import cpu_s, memory_mb
from tests.end_to_end.processes import Node, wait_until
from tests.node.adapters.network.hosts import link, read, running_host

GUESTS = 100
RELAYED_MB = 20


def say(what: str, figure: str) -> None:
    print(f"{what:<66}{figure}", flush=True)


def loopback_bytes() -> int:
    """With TCP and IP headers."""
    lines = Path("/proc/self/net/dev").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.split()[0] == "lo:")


def cpu_of(nodes: Sequence[Node]) -> float:
    return sum(cpu_s(node.process.pid) for node in nodes)


def start(stack: ExitStack, folder: Path, count: int) -> list[Node]:
    nodes = [stack.enter_context(_Quiet(folder / f"node{n}")) for n in range(count)]
    for at in range(0, count, 2):  # all at once, none would be ready in time on a busy machine
        for node in [each.start(wait=False) for each in nodes[at : at + 2]]:
            node.ready()
    return nodes


class _Quiet(Node):
    forks = False  # a forked node shares its memory, and would look small

    def __exit__(self, *_: object) -> None:
        if self.process is not None and self.process.poll() is None:
            self.stop()


def copies_of(node: Node) -> int:
    return min(node.call("network.show")["copies"].values(), default=0)


def find_each(members: Sequence[Node], ids: Sequence[str], step: int, what: str) -> bool:
    """Nothing but the DHT can tell a node where that holon is."""
    times, found = [], 0
    for n, node in enumerate(members):
        wanted, began = ids[(n + step) % len(ids)], time.monotonic()
        try:
            found += node.call("connect", peer=wanted)["id"] == wanted
        except AssertionError as error:
            print(f"{node.home.name}: {error}")
        times.append(time.monotonic() - began)
    say(what, f"{found} of {len(members)}; median {statistics.median(times):.2f} s, most {max(times):.2f} s")
    return found == len(members)


def measure(what: str, everyone: Sequence[Node], idle: float, acts: Sequence[Callable[[], object]]) -> None:
    """`idle` is the share of a core that all the nodes take anyway."""
    cpu, sent, began = cpu_of(everyone), loopback_bytes(), time.monotonic()
    for act in acts:
        act()
    cpu = cpu_of(everyone) - cpu - idle * (time.monotonic() - began)
    sent = loopback_bytes() - sent
    say(what, f"{cpu * 1000 / len(acts):.0f} ms of CPU on all nodes, {sent / 1000 / len(acts):.0f} kB")


def measure_records(addresses: Sequence[str], count: int = 5000) -> None:
    key, values = Key(os.urandom(32)), {}
    profile = Profile(name="holon", kind="software", charter=Charter())
    for _ in range(count):
        seat = take_seat(Key(os.urandom(32)), 1, key.public, node_id_of(key.public))
        record = records.issue_record(key, issue_card(key, seat, profile, 1), addresses, 0)
        values[record.keys[0]] = records.write_value([record])
    open_seat.cache_clear()
    shelf = records.Shelf()
    tracemalloc.start()
    for name, value in values.items():
        shelf.put(name, value, 0)
    open_seat.cache_clear()
    memory_bytes = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    say(
        "one record with no card",
        f"{shelf.size_bytes // count} B signed, {memory_bytes // count} B in memory",
    )


def look_up_nobody(node: Node) -> None:
    try:
        node.call("connect", peer=id_of(Key(os.urandom(32)).public))
    except AssertionError as error:
        if "no current record" not in str(error):
            raise


def publish_again(node: Node) -> None:
    """A record goes out in the background, so this waits until the nodes fall quiet."""
    node.call("apply", text='[charter]\npurpose = "Something new"')
    sent = 0
    while loopback_bytes() - sent > 10_000:
        sent = loopback_bytes()
        time.sleep(1)


async def measure_relay(hub: Node, address: str) -> None:
    at, pid = typed_address(address), hub.process.pid
    async with AsyncExitStack() as stack:
        guests = [await stack.enter_async_context(running_host()) for _ in range(GUESTS)]
        memory, visits = memory_mb(pid, "RssAnon"), []
        for guest in guests:
            visits.append(await guest.overlay().visit(at.node, str(at)))
            await visits[-1].reserve()
        say(
            "memory at the relay, for each reservation",
            f"{(memory_mb(pid, 'RssAnon') - memory) * 1000 / GUESTS:.0f} kB",
        )
        cpu, sent = cpu_s(pid), loopback_bytes()
        for visit in visits:
            await visit.probe(None)
            await visit.reserve()
        cpu, sent = (cpu_s(pid) - cpu) / GUESTS, (loopback_bytes() - sent) / GUESTS
        say("one renewal", f"{cpu * 1000:.1f} ms of CPU at the relay, {sent / 1000:.1f} kB")
        near, far = await link(guests[0], guests[1], f"{address}/p2p-circuit")
        cpu = cpu_s(pid)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(near.send, bytes(RELAYED_MB * 10**6))
            await read(far, RELAYED_MB * 10**6)
        say("relaying 1 MB", f"{(cpu_s(pid) - cpu) * 1000 / RELAYED_MB:.0f} ms of CPU at the relay")


def run(folder: Path, count: int) -> bool:
    with ExitStack() as stack:
        hub, *members = everyone = start(stack, folder, count + 1)
        before_mb = statistics.median(memory_mb(node.process.pid, "RssAnon") for node in members)
        address = hub.call("network.serve", allow=["anyone"], reservations=512)["serves"]["addresses"][0]
        for node in members:
            node.call("network.serve", relay=False, allow=["anyone"])
            node.call("network.use", address=address)
        ids, copies = [], []
        for n, node in enumerate(members):
            ids.append(node.call("new", name=f"holon{n}")["id"])
            copies.append(wait_until(partial(copies_of, node), "it is listed", every_s=0.3))
        say("copies of a record", f"{min(copies)} to {max(copies)}")
        known = [node.call("network.show")["dht_nodes"] for node in members]
        say("nodes in a routing table", f"{min(known)} to {max(known)}")
        found = find_each(members, ids, 1, "`connect ID` reached its holon")
        time.sleep(2 * dht.IDLE_S + 5)  # in a large network hardly any connection is used twice
        cpu = cpu_of(everyone)
        time.sleep(30)
        idle, half = (cpu_of(everyone) - cpu) / 30, min(count // 2, 8)
        say(
            "an idle node with a relay and two links, keeping records",
            f"{100 * idle / len(everyone):.2f} % of a core",
        )
        lookups = [partial(look_up_nobody, node) for node in members[:half]]
        measure("one lookup, on new connections", everyone, idle, lookups)
        publishings = [partial(publish_again, node) for node in members[-half:]]
        measure("one record published, likewise", everyone, idle, publishings)
        measure_records(members[0].call("network.show")["addresses"])
        after_mb = statistics.median(memory_mb(node.process.pid, "RssAnon") for node in members)
        say("RssAnon of a node, before and after", f"{before_mb:.0f} MB, {after_mb:.0f} MB")
        trio.run(measure_relay, hub, address)
        hub.kill()
        found &= find_each(members, ids, 2, "and another, with the bootstrap node killed")
        say("load average", f"{os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")
        return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--nodes", type=int, default=30, help="beside the bootstrap node; at least 5")
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.nodes < 5:
        parser.error("--nodes must be at least 5")
    if not arguments.inside:
        as_root = ["--map-root-user"] if os.geteuid() else []
        inside = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh", sys.executable, "-m", __spec__.name]
        inside += [*sys.argv[1:], "--inside"]
        sys.exit(subprocess.run(["unshare", "--net", *as_root, *inside]).returncode)
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(0 if run(Path(folder), arguments.nodes) else 1)


if __name__ == "__main__":
    main()
