"""Finds the holon that `join` or `connect` means, sends it a request, and waits for the answer."""

from collections.abc import Sequence
from dataclasses import dataclass

import trio

from holon_node.core.addresses import Address, Circuit
from holon_node.core.errors import HolonError, quoted
from holon_node.core.holons import all_holons
from holon_node.core.operations import Call
from holon_node.core.ports import Unreachable
from holon_node.core.steps import Scope, Step
from holon_node.peering.channels import Directory, Links, Redialler, check_not_held, routes
from holon_node.peering.connections import handshake, known_cards, peer_list, peers
from holon_node.peering.connections.peers import Asking
from holon_protocol.cards import Card
from holon_protocol.connections import State
from holon_protocol.seats import Seat
from holon_protocol.tickets import Ticket

ANSWER_S = 15.0

_NEW_TICKET = "Ask for a new one: `holon-node invite` on the other machine."
_DECLINED = {
    "ticket-used": ("That ticket has already been used.", _NEW_TICKET),
    "ticket-expired": ("That ticket has expired.", _NEW_TICKET),
    "ticket-unknown": ("The inviter does not know that ticket.", _NEW_TICKET),
    "busy": ("It has too many peers or waiting requests.", "Ask its owner to make room, or for a ticket."),
    "policy": ("Its policy declines the request.", "Ask its owner for a ticket."),
}


@dataclass(frozen=True)
class _Target:
    id: str
    node: str
    addresses: Sequence[str]
    card: Card | None = None
    seat: Seat | None = None  # from the DHT


async def with_ticket(call: Call, ticket: Ticket, allow: Sequence[str] | None) -> peer_list.Peer:
    target = _Target(ticket.holon, ticket.node, ticket.addresses)
    return await request(
        call,
        target,
        Asking(allowed=permissions_for(call, target, allow), secret=ticket.secret, mailbox=ticket.mailbox),
    )


async def locate(call: Call, holon: str, known: _Target | None) -> _Target:
    """The DHT has the last word, unless its record is under a lower seat than the one that we know."""
    if known is not None and (known.node in call.runtime.part(Links).up or known.node == call.runtime.node):
        return known
    record = await call.runtime.part(Directory).locate(holon)
    route = routes.route_to(call.scope(), holon)
    seat = (route and route.seat) or (known.card.seat if known and known.card else None)
    if record is not None and (seat is None or record.seat.rank >= seat.rank):
        same = known.addresses if known and known.node == record.seat.node else ()
        card = record.card or (known.card if known else None)
        return _Target(holon, record.seat.node, [*record.addresses, *same], card, record.seat)
    if known is None:
        raise HolonError(
            "unknown",
            "The DHT has no current record of that holon.",
            "Its node must be in this DHT and have run in the last 2 hours, and `holon-node doctor` must "
            "show this one in it too. Otherwise, ask for a ticket.",
        )
    return known


def permissions_for(call: Call, target: _Target, allow: Sequence[str] | None) -> tuple[str, ...]:
    """Unless the owner says otherwise, a peer keeps its permissions, and a new one may send messages."""
    known = peers.peer_or_new(call.scope(), target.id)
    return (
        tuple(allow)
        if allow is not None
        else known.allowed
        if known.state is State.CONNECTED
        else ("message",)
    )


def look_up(scope: Scope, reference: str, at: Address | Circuit | None) -> _Target | None:
    named = [] if at is None else [str(at)]
    if found := [peer for peer in peers.matching(scope, reference) if peer.card]:
        peers.choose(reference, [peer.id for peer in found])
        route, card = routes.route_to(scope, found[0].id), found[0].card
        assert card is not None
        return _Target(
            card.holon, route.node if route else card.seat.node, [*named, *found[0].addresses], card
        )
    cards = {each.id: (each.card, each.addresses) for each in known_cards.matching(scope, reference)}
    for holon in all_holons(scope.view):
        if reference.casefold() == holon.name.casefold() or peers.abbreviates(reference, holon.id):
            cards[holon.id] = holon.card, ()
    if len(cards) > 1:
        cards.pop(scope.id, None)
    peers.choose(reference, list(cards))
    for card, addresses in cards.values():
        return _Target(card.holon, card.seat.node, [*named, *addresses], card)
    if reference.startswith("did:") and at is not None and at.node is not None:
        return _Target(peers.check_id(reference), at.node, named)
    return None


async def request(call: Call, target: _Target, asking: Asking) -> peer_list.Peer:
    runtime = call.runtime
    _check(call.scope(), target)
    by_mail = False
    try:
        await runtime.part(Links).reach(
            target.node, [*target.addresses, *runtime.part(Redialler).addresses(target.node)]
        )
    except Unreachable as error:
        theirs = asking.mailbox or (target.card and target.card.profile.mailbox)
        by_mail = bool(theirs and call.scope().holon.card.profile.mailbox)
        if not by_mail:
            fix = "Check that `holon-node run` is running there and that a firewall lets its port through; "
            fix += (
                "or name a mailbox for this holon, so that they can meet by mail."
                if theirs
                else "then try again."
            )
            raise HolonError("unreachable", f"Could not reach its node: {error}.", fix) from None

    def ask(step: Step) -> None:
        peer = _check(step, target)
        peer = peer if target.card is None else peer.with_card(target.card)
        if target.seat is not None and (route := routes.route_to(step, target.id)) and route.seat:
            routes.follow_seat(step, target.seat)
        handshake.ask(step, peer, target.node, target.addresses, asking)

    await call.decide(ask)
    if by_mail:
        return peer_list.report(call.scope(), peers.peer_or_new(call.scope(), target.id))
    return await _answer(call, target.id)


def _check(scope: Scope, target: _Target) -> peers.PeerRecord:
    check_not_held(scope)
    peer = peers.peer_or_new(scope, target.id)
    if target.id == scope.id:
        raise HolonError("refused", "A holon cannot connect with itself.", "Name another holon.")
    if peer.state is State.BLOCKED:
        raise HolonError(
            "refused", f"{quoted(peer.name)} is blocked here.", "Run `holon-node unblock` first."
        )
    handshake.check_room(scope, peer)
    return peer


async def _answer(call: Call, peer_id: str) -> peer_list.Peer:
    with trio.move_on_after(ANSWER_S):
        while True:
            peer = peers.peer_or_new(call.scope(), peer_id)
            if peer.declined is not None:
                problem, fix = _DECLINED.get(peer.declined, ("It declined.", "Ask its owner why."))
                raise HolonError("refused", problem, fix)
            if peer.asking is None or peer.asking.pending:
                return peer_list.report(call.scope(), peer)
            await call.runtime.signals.wait((peers.PEERS, call.holon_id, peer_id))
    raise HolonError(
        "timeout",
        "Its node answers, but the holon does not: it may be held, or gone, or its disk full.",
        "Run `holon-node doctor` there. This node goes on asking until you run `holon-node disconnect`.",
    )
