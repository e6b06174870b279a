"""Requests and answers: the way from stranger to peer."""

from collections.abc import Sequence

from holon_node.core import approvals
from holon_node.core.envelope_kinds import Arrival, EnvelopeKind
from holon_node.core.errors import HolonError
from holon_node.core.features import objection_to, references_for, take_references
from holon_node.core.hooks import Audience, Proposal
from holon_node.core.steps import Scope, Step
from holon_node.peering.channels import links, outbox, routes
from holon_node.peering.connections import known_cards, peers, tickets
from holon_node.peering.connections.peers import Asking, PeerRecord
from holon_node.peering.connections.settings import POLICY, Ruling
from holon_protocol import connections
from holon_protocol.cards import Card, open_card
from holon_protocol.connections import (
    AllowedContent,
    Answer,
    AnswerContent,
    Handling,
    RequestContent,
    Round,
    State,
)
from holon_protocol.envelopes import Envelope
from holon_protocol.errors import Invalid
from holon_protocol.values import Value

CONNECTIONS = 1000  # for each holon
REQUEST = "connection"  # the kind of approval

_ROUNDS = 2**32  # far more than honest use needs, and far below what would overflow


def has_room(scope: Scope) -> bool:
    return sum(route.kept for _, route in scope.scan(routes.ROUTES)) < CONNECTIONS


def check_room(scope: Scope, peer: PeerRecord) -> None:
    if peer.state not in (State.CONNECTED, State.REQUESTED) and not has_room(scope):
        raise HolonError(
            "refused",
            f"{scope.holon.name} has {CONNECTIONS:,} peers, which is the limit.",
            "Disconnect one first.",
        )


def rule(scope: Scope, peer: PeerRecord, *, introduced: bool) -> Ruling:
    """Accept, decline or ask the owner. The policy never lets back in a holon that the owner turned away."""
    assert peer.card is not None
    if objection_to(scope, Proposal("connection", peer.id)) is not None:
        return "decline"
    ruling = POLICY.of(scope).rule(peer.card, introduced=introduced)
    return "ask" if ruling == "accept" and peer.turned_away else ruling


def ask(step: Step, peer: PeerRecord, node: str, addresses: Sequence[str], asking: Asking) -> PeerRecord:
    """Starts a new round. `request_retries.py` sends the request, and repeats it until it is answered."""
    state = State.CONNECTED if peer.state is State.CONNECTED else State.REQUESTED
    peer = peer.changed(state=state, asking=asking, asked_round=peer.latest_round + 1, declined=None)
    routes.open_route(step, peer.id, node, None)
    routes.remember_addresses(step.transaction, node, addresses)
    approvals.settle(step, REQUEST, peer.id)
    approvals.settle(step, known_cards.INTRODUCTION, peer.id)
    peers.record(step, peers.save(step, peer), "asked", allowed=list(asking.allowed))
    outbox.wake_courier(step, peer.id)
    return peer


def accept(
    step: Step, peer: PeerRecord, allowed: Sequence[str], how: str, envelope: Envelope | None = None
) -> PeerRecord:
    """Accepts their request, and tells them."""
    peer = _connect(step, peer, allowed, how, envelope)
    assert peer.card is not None
    links.send_unnumbered(step, peer.card.seat.node, acceptance(step, peer))
    return peer


def acceptance(scope: Scope, peer: PeerRecord) -> Envelope:
    references = references_for(scope, Audience(peer.id))
    content = AnswerContent(card=scope.holon.signed_card, allowed=peer.allowed, references=references)
    answer = Answer(round=peer.round, outcome="accepted")
    return outbox.unnumbered(scope, peer.id, connections.ANSWER, content, answer)


def adopt(step: Step, card: Card, allowed: Sequence[str], granted: Sequence[str]) -> None:
    """One side of a connection with a holon on this node, whose other side is made in the same step."""
    peer = peers.peer_or_new(step, card.holon).with_card(card)
    check_room(step, peer)
    _connect(step, peer.changed(round=peer.latest_round + 1, granted=tuple(granted)), allowed, "making", None)


def decline(step: Step, peer: PeerRecord, their_round: int, reason: str) -> None:
    latest = peer.round if peer.round > their_round and peer.state is not State.BLOCKED else None
    _answer(step, peer, Answer(round=their_round, outcome="declined", reason=reason, latest=latest))


def say_goodbye(step: Step, peer: PeerRecord) -> None:
    outbox.post(step, peer.id, connections.CLOSED, Value(), fields=Round(round=peer.latest_round))


def _connect(
    step: Step, peer: PeerRecord, allowed: Sequence[str], how: str, envelope: Envelope | None
) -> PeerRecord:
    card = peer.card
    assert card is not None
    routes.open_route(step, peer.id, card.seat.node, card.seat)
    routes.remember_addresses(step.transaction, card.seat.node, peer.addresses)
    approvals.settle(step, REQUEST, peer.id)
    known_cards.forget(step, peer.id)
    peer = peer.changed(outside=peers.is_outside(step, peer.id))
    if peer.state is not State.CONNECTED:
        peer = peer.changed(by_policy=peer.asking.by_policy if peer.asking else how == "policy")
    is_news = peer.state is not State.CONNECTED or tuple(allowed) != peer.allowed
    if is_news and _may_hear_otherwise(step, peer, tuple(allowed)):
        outbox.post(step, peer.id, connections.ALLOWED, AllowedContent(allowed=tuple(allowed)))
    peer = peers.save(
        step,
        peer.changed(
            state=State.CONNECTED, allowed=tuple(allowed), asking=None, addresses=(), turned_away=False
        ),
    )
    if is_news:
        charter = card.profile.charter.model_dump(mode="json")
        peers.record(step, peer, "established", envelope, how=how, allowed=list(allowed), charter=charter)
    outbox.wake_courier(step, peer.id)
    return peer


def _may_hear_otherwise(scope: Scope, peer: PeerRecord, allowed: tuple[str, ...]) -> bool:
    """Whether the peer may end up with a wrong list of permissions: handshakes can be lost or overtake."""
    is_unstated = peer.asking is not None and peer.asking.allowed != allowed
    return peer.state is State.CONNECTED or is_unstated or outbox.sending(scope, peer.id).undelivered > 0


def _answer(step: Step, peer: PeerRecord, answer: Answer) -> None:
    assert peer.card is not None
    envelope = outbox.unnumbered(step, peer.id, connections.ANSWER, AnswerContent(), answer)
    links.send_unnumbered(step, peer.card.seat.node, envelope)


def _senders_card(signed: bytes | None, envelope: Envelope) -> Card:
    card = open_card(signed or b"")
    if card.seat.hash != envelope.seat.hash:
        raise Invalid("forged", "a card that is not its sender's")
    return card


def _requested(step: Step, arrival: Arrival[Round, RequestContent]) -> None:
    request, their_round = arrival.content, arrival.fields.round
    if their_round > _ROUNDS:
        raise Invalid("malformed", "a round that is far too high")
    card = _senders_card(request.card, arrival.envelope)
    known = peers.peer_or_new(step, arrival.sender).with_card(card)
    handling = connections.handle_request(known.state, known.round, their_round)
    peer = known.changed(
        round=max(known.round, their_round), granted=request.allowed, addresses=arrival.origin.addresses
    )
    if handling is not Handling.DECLINE and their_round > known.round:  # not again with each repeat
        take_references(step, peer.id, request.references)
    if handling is Handling.DECLINE:
        decline(step, known, their_round, "declined")
    elif handling is Handling.ACCEPT:
        _accept_again(step, peer, card, arrival)
    elif known.state is State.DISCONNECTED and known.round < their_round <= known.asked_round:
        # It crossed a request that we withdrew, and our goodbye would end what it began on one side only.
        again = Answer(round=their_round, outcome="declined", reason="declined", latest=known.asked_round + 1)
        _answer(step, known, again)
    elif not has_room(step):
        decline(step, known, their_round, "busy")
    elif request.secret is not None:
        ticket = tickets.redeem(step, request.secret, card)
        if isinstance(ticket, str):
            decline(step, known, their_round, ticket)
        else:
            accept(step, peer, ticket.allowed, "ticket", arrival.envelope)
    elif handling is Handling.STALE:
        decline(step, known, their_round, "declined")
    else:
        _judge(step, peer, arrival)


def _accept_again(step: Step, peer: PeerRecord, card: Card, arrival: Arrival[Round, RequestContent]) -> None:
    """Accepts a peer that is connected, or whose request crossed ours. A ticket adds permissions."""
    allowed = peer.allowed if peer.asking is None else peer.asking.allowed
    if arrival.content.secret is not None:
        ticket = tickets.redeem(step, arrival.content.secret, card)
        if not isinstance(ticket, str):
            allowed = tuple(dict.fromkeys((*allowed, *ticket.allowed)))
    connected = accept(step, peer, allowed, "mutual", arrival.envelope)
    if peer.asking is not None and arrival.fields.round < peer.asked_round:
        # Ours is the later request. Their goodbye may follow theirs, and their acceptance of ours after that.
        peers.save(step, connected.changed(asking=peer.asking.changed(allowed=allowed)))


def _judge(step: Step, peer: PeerRecord, arrival: Arrival[Round, RequestContent]) -> None:
    acquaintance = known_cards.get(step, peer.id)
    ruling = rule(step, peer, introduced=acquaintance is not None and acquaintance.introducer is not None)
    if ruling == "accept":
        accept(step, peer, POLICY.of(step).allow, "policy", arrival.envelope)
    elif ruling == "decline":
        decline(step, peer, peer.round, "policy")
    elif not approvals.ask_owner(step, REQUEST, peer.id, arrival.content.note):
        decline(step, peer, peer.round, "busy")
    else:
        approvals.settle(step, known_cards.INTRODUCTION, peer.id)
        if peer.state is not State.PENDING:
            peers.record(step, peer, "requested", note=arrival.content.note)
        peer = peers.save(step, peer.changed(state=State.PENDING))
        _answer(step, peer, Answer(round=arrival.fields.round, outcome="pending"))


def _answered(step: Step, arrival: Arrival[Answer, AnswerContent]) -> None:
    answer = arrival.fields
    peer = peers.get_peer(step, arrival.sender)
    if peer is None or not peer.asked_round:
        raise Invalid("stranger", "an answer to no request")
    if answer.outcome == "accepted":
        _accepted(step, peer, arrival)
    elif peer.asking is None or answer.round != peer.asked_round:
        return
    elif answer.outcome == "pending":
        peers.save(step, peer.changed(asking=peer.asking.changed(pending=True)))
    elif answer.latest is not None and peer.asked_round < answer.latest < _ROUNDS:
        peers.save(
            step, peer.changed(asked_round=answer.latest + 1)
        )  # they remember rounds that we have lost
    else:
        reason = answer.reason or "declined"
        peer = peer.changed(state=State.DISCONNECTED, asking=None, declined=reason)
        routes.release_route(step, peer.id)
        peers.record(step, peers.save(step, peer), "declined", reason=reason)


def _accepted(step: Step, peer: PeerRecord, arrival: Arrival[Answer, AnswerContent]) -> None:
    their_round = arrival.fields.round
    if not peer.asked_round <= their_round <= _ROUNDS:
        return
    card = _senders_card(arrival.content.card, arrival.envelope)
    answered = peer.with_card(card).changed(
        round=max(peer.round, their_round), granted=arrival.content.allowed
    )
    if peer.asking is not None:
        take_references(step, peer.id, arrival.content.references)
        how = "request" if peer.asking.secret is None else "ticket"
        _connect(
            step,
            answered.changed(addresses=arrival.origin.addresses),
            peer.asking.allowed,
            how,
            arrival.envelope,
        )
    elif peer.state is State.CONNECTED:
        peers.save(step, answered)


KINDS = (
    EnvelopeKind(connections.REQUEST, Round, RequestContent, _requested, numbered=False),
    EnvelopeKind(connections.ANSWER, Answer, AnswerContent, _answered, numbered=False),
)
