"""Tells peers of our new card or permissions, and takes in theirs."""

from holon_node.core.envelope_kinds import Arrival, EnvelopeKind, Postpone
from holon_node.core.steps import Entry, Step
from holon_node.peering.channels import outbox, routes
from holon_node.peering.connections import peers
from holon_node.peering.connections.peers import PeerRecord
from holon_protocol import connections
from holon_protocol.cards import open_card
from holon_protocol.connections import AllowedContent, CardContent, State
from holon_protocol.errors import Invalid
from holon_protocol.values import Value


def send_card(step: Step, entry: Entry | None = None) -> None:
    for peer in peers.all_peers(step):
        if peer.state is State.CONNECTED:
            outbox.post(step, peer.id, connections.CARD, CardContent(card=step.holon.signed_card))


def probe_channels(step: Step) -> None:
    """Sends on each idle channel before a seat is left. Only that can reveal this copy as a stale one."""
    for peer in peers.all_peers(step):
        if peer.outside:
            continue  # a stand-in is copied with its host, so it could reveal nothing
        if peer.card and peer.card.profile.mailbox:
            continue  # all that follows would wait for a round trip by mail, which can take days
        if peer.state is State.CONNECTED and not outbox.sending(step, peer.id).undelivered:
            outbox.post(step, peer.id, connections.CARD, CardContent(card=step.holon.signed_card))


def send_allowed(step: Step, entry: Entry) -> None:
    """An old copy may allow other things than its peers last heard."""
    for peer in peers.all_peers(step):
        if peer.state is State.CONNECTED:
            outbox.post(step, peer.id, connections.ALLOWED, AllowedContent(allowed=peer.allowed))


def _still_connected(step: Step, sender: str) -> PeerRecord | None:
    peer = peers.peer_or_new(step, sender)
    if peer.state is State.REQUESTED:
        raise Postpone
    return peer if peer.state is State.CONNECTED else None


def _card_changed(step: Step, arrival: Arrival[Value, CardContent]) -> None:
    card = open_card(arrival.content.card)
    if card.holon != arrival.sender:
        raise Invalid("forged", "a card that is not its sender's")
    peer = _still_connected(step, arrival.sender)
    if peer is not None and peer.with_card(card) != peer:
        routes.follow_seat(step, card.seat)
        charter = card.profile.charter.model_dump(mode="json")
        data = {"charter": charter, "revision": card.revision, "epoch": card.seat.epoch}
        peers.record(step, peers.save(step, peer.with_card(card)), "card_changed", arrival.envelope, **data)
        if peer.card is not None and peer.card.seat.hash != card.seat.hash:  # it may have been restored
            outbox.post(step, peer.id, connections.CARD, CardContent(card=step.holon.signed_card))
            outbox.post(step, peer.id, connections.ALLOWED, AllowedContent(allowed=peer.allowed))


def _granted(step: Step, arrival: Arrival[Value, AllowedContent]) -> None:
    peer = _still_connected(step, arrival.sender)
    if peer is not None and peer.granted != arrival.content.allowed:
        peer = peers.save(step, peer.changed(granted=arrival.content.allowed))
        peers.record(step, peer, "granted", arrival.envelope, granted=list(peer.granted))


KINDS = (
    EnvelopeKind(connections.CARD, Value, CardContent, _card_changed),
    EnvelopeKind(connections.ALLOWED, Value, AllowedContent, _granted),
)
