"""The old node tells a moved holon's peers where it went. Some can only dial, and not be dialled."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from holon_node.core.addresses import dialable
from holon_node.core.errors import HolonError
from holon_node.core.runtime import Runtime
from holon_node.core.steps import NODE, Step
from holon_node.core.tables import of_node, table_of
from holon_node.core.transaction import Transaction
from holon_node.peering.channels import Link, links, outbox, routes
from holon_node.peering.connections import peers
from holon_node.work.tasks import records
from holon_protocol.connections import State
from holon_protocol.errors import Invalid
from holon_protocol.frames import MoveNotice
from holon_protocol.seats import Seat, open_seat

FORWARDS = of_node(table_of("forwards", MoveNotice))  # by the peer's node, then the holon


def leave_address(step: Step, seat: Seat, addresses: Sequence[str]) -> None:
    nodes = [route.node for _, route in list(step.scan(routes.ROUTES)) if _may_follow(step, route)]
    nodes += [
        each.card.seat.node for each in peers.all_peers(step) if each.card and each.state is State.PENDING
    ]
    notice = MoveNotice(seat=seat.signed, addresses=tuple(addresses))
    for node in set(nodes) - {step.runtime.node}:
        step.transaction.put(FORWARDS, routes.node_key(node) + step.id.encode(), notice)
    _follow(step.runtime, step.runtime.node, seat, addresses, step.transaction)
    step.signal(FORWARDS)


def _may_follow(step: Step, route: routes.Route) -> bool:
    """A former peer may still owe a result or a verdict. A blocked one is told only while a task is open."""
    if peers.peer_or_new(step, route.peer).state is State.BLOCKED:
        return records.has_open(step, route.peer)
    return route.kept or route.seat is not None


def withdraw(step: Step) -> None:
    for key, _ in list(step.transaction.scan(FORWARDS)):
        if key.endswith(step.id.encode()):
            step.transaction.put(FORWARDS, key, None)


async def run_forwarding(runtime: Runtime) -> None:
    """Sends the notices on every new link, since a peer that was restored needs telling again."""
    told: set[tuple[Link, MoveNotice]] = set()
    while True:
        if next(runtime.view.scan(FORWARDS), None) is None:
            await runtime.signals.wait(FORWARDS)
            continue
        up = runtime.part(links.Links).up
        due = [
            (line.link, e)
            for node, line in up.items()
            for _, e in runtime.view.scan(FORWARDS, routes.node_key(node))
        ]
        for link, notice in due:
            if (link, notice) not in told:
                link.post(notice)
        told = set(due)
        await runtime.signals.wait(FORWARDS, links.CHANGED)


async def noticed(runtime: Runtime, link: Link, notice: MoveNotice) -> None:
    if not link.known:
        return
    try:
        seat = open_seat(notice.seat)
    except Invalid as error:
        link.refuse(error)
        return
    addresses = dialable(notice.addresses, told_by=link.ip)
    with suppress(HolonError):
        await runtime.writer.decide(partial(_follow, runtime, link.node, seat, addresses))


def _follow(
    runtime: Runtime, told_by: str, seat: Seat, addresses: Sequence[str], transaction: Transaction
) -> None:
    """The seat is proof, but the addresses are only a claim, so only the node that it left is believed."""
    for route in routes.routes_at(transaction, told_by):
        if route.peer == seat.holon and (seat.rank > route.seat.rank if route.seat else route.kept):
            step = Step(runtime, transaction, route.holon, NODE)
            with suppress(Invalid):  # a former peer that has taken too many seats
                transaction.attempt(routes.follow_seat, step, seat)
                routes.remember_addresses(transaction, seat.node, addresses)
                outbox.wake_courier(step, route.peer)
