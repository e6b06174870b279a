"""One holon passes two of its peers each other's signed cards. Each then decides for itself."""

from holon_node.core import approvals
from holon_node.core.addresses import dialable
from holon_node.core.envelope_kinds import Arrival, EnvelopeKind, Refuse
from holon_node.core.steps import Step
from holon_node.peering.connections import handshake, known_cards, peers
from holon_node.peering.connections.peers import Asking
from holon_node.peering.connections.settings import POLICY
from holon_protocol import connections
from holon_protocol.cards import open_card
from holon_protocol.connections import IntroductionContent, State
from holon_protocol.values import Value


def _introduced(step: Step, arrival: Arrival[Value, IntroductionContent]) -> None:
    introducer = peers.require(step, arrival.sender, "introduce")
    card = open_card(arrival.content.card)
    peer = peers.peer_or_new(step, card.holon).with_card(card)
    if card.holon == step.id or peer.state in (State.CONNECTED, State.REQUESTED, State.BLOCKED):
        return
    policy = POLICY.of(step)
    ruling = handshake.rule(step, peer, introduced=True)
    if ruling == "decline":
        raise Refuse("policy", "this holon's policy declines the introduction")
    addresses = dialable(arrival.content.addresses, told_by=arrival.origin.ip)
    known_cards.remember(step, card, addresses, introducer.id)
    known_cards.trim(step)
    charter = card.profile.charter.model_dump(mode="json")
    data = {"introducer": introducer.id, "note": arrival.content.note, "charter": charter}
    step = step.because_of(peers.record(step, peer, "introduced", arrival.envelope, **data))
    if ruling == "accept" and handshake.has_room(step):
        if peer.state is State.PENDING:  # its request overtook the introduction
            handshake.accept(step, peer, policy.allow, "policy")
        else:
            handshake.ask(
                step, peer, card.seat.node, addresses, Asking(allowed=tuple(policy.allow), by_policy=True)
            )
    elif peer.state is not State.PENDING and not approvals.ask_owner(
        step, known_cards.INTRODUCTION, peer.id, arrival.content.note
    ):
        raise Refuse("busy", "too many introductions wait for this holon's owner")


KIND = EnvelopeKind(connections.INTRODUCTION, Value, IntroductionContent, _introduced)
