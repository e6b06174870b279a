"""Disconnecting and blocking. The channels' cursors stay, and open tasks can still end."""

from holon_node.core import approvals
from holon_node.core.envelope_kinds import Arrival, EnvelopeKind
from holon_node.core.steps import Entry, Step
from holon_node.peering.channels import routes
from holon_node.peering.connections import handshake, known_cards, peers
from holon_node.peering.connections.peers import PeerRecord
from holon_protocol import connections
from holon_protocol.connections import Round, State
from holon_protocol.values import Value


def turn_away(step: Step, peer: PeerRecord, *, block: bool) -> PeerRecord:
    was = peer.state
    state = State.BLOCKED if block or was is State.BLOCKED else State.DISCONNECTED
    introduced = approvals.is_waiting(step, known_cards.INTRODUCTION, peer.id)
    if state is was and not introduced:
        return peer
    peer = peers.save(step, peer.changed(state=state, asking=None, turned_away=True))
    what = "declined" if was is State.PENDING or introduced else "closed"
    peers.record(step, peer, "blocked" if block else what)
    approvals.settle(step, handshake.REQUEST, peer.id)
    known_cards.forget(step, peer.id)
    routes.release_route(step, peer.id)
    route = routes.route_to(step, peer.id)
    # With no seat there is no channel yet. If it accepts our withdrawn request, `opened_late` tells it.
    if was in (State.CONNECTED, State.REQUESTED) and route is not None and route.seat is not None:
        handshake.say_goodbye(step, peer)
    elif was is State.PENDING:
        handshake.decline(step, peer, peer.round, "declined")
    return peer


def close_silently(step: Step, peer_id: str) -> None:
    """Ends a connection with no goodbye, since the other side is closed in the same step, or is gone."""
    if (peer := peers.peer_or_new(step, peer_id)).state in (State.CONNECTED, State.REQUESTED):
        routes.release_route(step, peer_id)
        peers.record(step, peers.save(step, peer.changed(state=State.DISCONNECTED, asking=None)), "closed")


def opened_late(step: Step, entry: Entry) -> None:
    handshake.say_goodbye(step, peers.peer_or_new(step, entry.data["peer"]))


def _closed(step: Step, arrival: Arrival[Round, Value]) -> None:
    peer = peers.peer_or_new(step, arrival.sender)
    if not connections.closing_applies(peer.state, peer.round, arrival.fields.round):
        return
    if peer.state is State.PENDING:
        routes.charge(step, peer.id)  # or asking and withdrawing could fill our history
        approvals.settle(step, handshake.REQUEST, peer.id)
    if peer.asking is None:
        routes.release_route(step, peer.id)
    peer = peer.changed(state=State.DISCONNECTED if peer.asking is None else State.REQUESTED)
    peers.record(step, peers.save(step, peer), "closed", arrival.envelope)


KIND = EnvelopeKind(connections.CLOSED, Round, Value, _closed)
