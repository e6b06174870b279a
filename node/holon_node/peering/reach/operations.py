"""The owner's commands: which nodes this one uses, and whom it serves."""

from collections.abc import Sequence
from typing import Annotated

import base58
import trio
from pydantic import Field

from holon_node.core.addresses import Address, typed_address
from holon_node.core.config import WrittenDuration
from holon_node.core.durations import duration_ms
from holon_node.core.errors import HolonError, quoted
from holon_node.core.operations import Call, procedure
from holon_node.core.reports import Reference
from holon_node.core.runtime import Runtime
from holon_node.core.setting_types import WrittenSize
from holon_node.peering.channels import presence
from holon_node.peering.reach import network_report, settings
from holon_node.peering.reach.named_nodes import NamedNodes
from holon_node.peering.reach.network_report import NetworkReport, report
from holon_node.peering.reach.settings import (
    ALLOWED_NODES,
    ANYONE,
    NAMED_NODES,
    PEERS,
    Named,
    NetworkSettings,
)
from holon_protocol.identity import node_id_of

ANSWER_S = 20.0

_COPY = "Copy it whole from `holon-node network show` on that node."

References = Annotated[list[Reference] | tuple[Reference, ...], Field(max_length=ALLOWED_NODES)]


@procedure("network.use", on_node=True, offline=True, creates_home=True)
async def use(call: Call, address: Reference, *, relay: bool = True, dht: bool = True) -> NetworkReport:
    """Names a node as this one's relay and its way into the DHT. It stays named if it does not answer."""
    runtime, at = call.runtime, _fixed(address)
    if at.node is None:
        raise HolonError("invalid", "That address lacks its node's id.", _COPY)
    if at.node == runtime.node:
        raise HolonError("refused", "That is this node's own address.", "Run this on the other machines.")
    if not (relay or dht):
        raise HolonError("invalid", "That leaves nothing to use it for.", "Use `holon-node network leave`.")
    named = Named(node=_node_id(at.node), address=str(at), relay=relay, dht=dht)

    def add(old: NetworkSettings) -> NetworkSettings:
        every = {each.node: each for each in (*old.named, named)}
        if len(every) > NAMED_NODES:
            problem = f"{NAMED_NODES} nodes are named, which is the limit."
            raise HolonError("refused", problem, "Drop one with `holon-node network leave`.")
        return old.changed(named=tuple(every.values()))

    await settings.change(runtime, add)
    await _applied(runtime)
    if (standing := runtime.part(NamedNodes).nodes.get(named.node)) is not None:
        tries = standing.tries
        standing.hurried.set()
        with trio.move_on_after(ANSWER_S):
            while standing.tries == tries:
                await runtime.signals.wait(presence.CHANGED)
    return report(runtime)


@procedure("network.leave", on_node=True, offline=True)
async def leave(call: Call, node: Reference) -> NetworkReport:
    """Stops using a node. It is given by its address, its id or the id's last 8 characters."""

    def drop(old: NetworkSettings) -> NetworkSettings:
        kept = tuple(each for each in old.named if not _is_meant(each, node))
        if kept == old.named:
            problem = f"This node does not use {quoted(node)}."
            raise HolonError("unknown", problem, "`holon-node network show` lists those that it does.")
        return old.changed(named=kept)

    await settings.change(call.runtime, drop)
    return await _applied(call.runtime)


@procedure("network.serve", on_node=True, offline=True, creates_home=True)
async def serve(
    call: Call,
    *,
    relay: bool | None = None,
    dht: bool | None = None,
    allow: References = (),
    deny: References = (),
    at: Annotated[list[Reference], Field(max_length=4)] | None = None,
    reservations: Annotated[int, Field(ge=1, le=512)] | None = None,
    circuits: Annotated[int, Field(ge=1, le=4096)] | None = None,
    circuits_per_node: Annotated[int, Field(ge=1, le=256)] | None = None,
    circuit_time: WrittenDuration | None = None,
    circuit_size: WrittenSize | None = None,
) -> NetworkReport:
    """Serves other nodes as a relay and as part of the DHT. What is not given stays as it was.

    `allow` and `deny` add to and take from the allow-list: node ids, `peers` or `anyone`.
    """
    added, removed = _entries(allow), _entries(deny)
    if circuit_time is not None and not 10_000 <= duration_ms(circuit_time) <= 30 * 86_400_000:
        raise HolonError("invalid", "A circuit may last from 10 seconds to 30 days.", "Give a time like 1h.")
    given = {
        "addresses": None if at is None else tuple(str(_fixed(each)) for each in at if each != "none"),
        "reservations": reservations,
        "circuits": circuits,
        "circuits_per_node": circuits_per_node,
        "circuit_time": circuit_time,
        "circuit_size": circuit_size,
    }

    def start(old: NetworkSettings) -> NetworkSettings:
        was = old.serving
        if absent := [each for each in removed if each not in was.allow]:
            problem = f"{absent[0]} is not on the allow-list."
            raise HolonError("unknown", problem, "`holon-node network show` prints the list.")
        allowed = tuple(each for each in dict.fromkeys((*was.allow, *added)) if each not in removed)
        if len(allowed) > ALLOWED_NODES:
            raise HolonError("refused", f"The allow-list holds {ALLOWED_NODES:,} nodes.", "Allow `anyone`.")
        starting = not (was.relay or was.dht)
        serving = was.changed(
            relay=(starting or was.relay) if relay is None else relay,
            dht=(starting or was.dht) if dht is None else dht,
            allow=allowed,
            **{name: value for name, value in given.items() if value is not None},
        )
        return old.changed(serving=serving)

    await settings.change(call.runtime, start)
    return await _applied(call.runtime)


async def _applied(runtime: Runtime) -> NetworkReport:
    while runtime.network is not None and runtime.part(NamedNodes).applied != settings.settings_of(
        runtime.view
    ):
        await runtime.signals.wait(presence.CHANGED)
    return report(runtime)


def _fixed(text: str) -> Address:
    address = typed_address(text)
    if not address.port or (address.ip is not None and address.ip.is_unspecified):
        raise HolonError(
            "invalid", f"Nobody can dial {address}.", "Give the machine's own address, and its port."
        )
    return address


def _is_meant(named: Named, reference: str) -> bool:
    if len(reference) >= 8 and (named.node.endswith(reference) or f"/p2p/{named.node}" in reference):
        return True
    try:
        return str(typed_address(reference)) == named.address
    except HolonError:
        return False


def _entries(typed: Sequence[str]) -> list[str]:
    words = [word for each in typed for word in each.replace(",", " ").split()]
    return [
        word.lower() if word.lower() in (ANYONE, PEERS) else _node_id(word.rstrip("/").rpartition("/")[2])
        for word in words
    ]


def _node_id(text: str) -> str:
    try:
        raw = base58.b58decode(text)
    except ValueError:
        raw = b""
    if len(raw) != 38 or node_id_of(raw[6:]) != text:
        kind = "a holon's id, and not a node's" if text.startswith("did:") else "not a node's id"
        raise HolonError("invalid", f"{quoted(text)} is {kind}.", _COPY)
    return text


@procedure("network.show", on_node=True, offline=True)
async def show(call: Call) -> NetworkReport:
    """The relays and DHT that this node uses, what it serves, and the addresses that it gives out."""
    return network_report.report(call.runtime)
