"""Asks the DHT where a peer has gone, while its node is out of reach."""

from contextlib import suppress
from functools import partial

import trio

from holon_node.core.errors import HolonError
from holon_node.core.operations import Call
from holon_node.core.runtime import Runtime
from holon_node.core.steps import NODE, Step
from holon_node.peering.channels import Directory, Redialler, presence, redial, routes
from holon_protocol.errors import Invalid
from holon_protocol.records import Record

FIRST_WAIT_S = 2.0
LONGEST_WAIT_S = 300.0
AT_ONCE = 2  # which leaves room for the owner's own lookups


async def run_following(runtime: Runtime) -> None:
    sought: set[str] = set()
    turns = trio.Semaphore(AT_ONCE)

    async def seek(node: str) -> None:
        wait_s = FIRST_WAIT_S
        while _is_lost(runtime, node):
            async with turns:
                await _ask_after(runtime, node)
            await trio.sleep(wait_s)
            wait_s = min(2 * wait_s, LONGEST_WAIT_S)
        sought.remove(node)

    async with trio.open_nursery() as nursery:
        while True:
            for node in runtime.part(Redialler).failures:
                if node not in sought and _is_lost(runtime, node):
                    sought.add(node)
                    nursery.start_soon(seek, node)
            await runtime.signals.wait(redial.FAILED, presence.CHANGED)


def _is_lost(runtime: Runtime, node: str) -> bool:
    return runtime.part(Directory).joined and node in runtime.part(Redialler).failures


async def _ask_after(runtime: Runtime, node: str) -> None:
    lost = routes.routes_at(runtime.view, node)
    for peer in dict.fromkeys(route.peer for route in lost):
        if _is_lost(runtime, node) and (record := await runtime.part(Directory).locate(peer)):
            known = set(routes.addresses_of(runtime.view, record.seat.node))
            for route in (each for each in lost if each.peer == peer):
                with suppress(HolonError, Invalid):
                    await Call(runtime, route.holon, NODE).decide(partial(_follow, record))
            if not known.issuperset(record.addresses):
                runtime.part(Redialler).hurry(record.seat.node)


def _follow(record: Record, step: Step) -> None:
    """A record under a seat below the one that we know is stale, whatever its date."""
    seat, route = record.seat, routes.route_to(step, record.seat.holon)
    if route is None or (route.seat is not None and seat.rank < route.seat.rank):
        return
    if route.seat is not None:
        routes.follow_seat(step, seat)
    elif route.kept:  # it has not answered our request yet, so it has no channel
        routes.open_route(step, seat.holon, seat.node, None)
    if not set(routes.addresses_of(step.view, seat.node)).issuperset(record.addresses):
        routes.remember_addresses(step.transaction, seat.node, record.addresses)
