"""One holon passes two of its peers each other's signed cards. Each then decides for itself."""

from holon_node.core import approvals
from holon_node.core.addresses import dialable
from holon_node.core.envelope_kinds import Arrival, EnvelopeKind, Refuse
from holon_node.core.errors import HolonError, quoted
from holon_node.core.grants import permits
from holon_node.core.operations import command
from holon_node.core.reports import Reference, Report
from holon_node.core.steps import Step
from holon_node.peering.channels import Links, outbox, routes
from holon_node.peering.connections import handshake, known_cards, peers
from holon_node.peering.connections.peers import Asking, Peer
from holon_node.peering.connections.settings import POLICY
from holon_protocol import connections, limits
from holon_protocol.cards import open_card
from holon_protocol.connections import IntroductionContent, Note, State
from holon_protocol.values import Value


class Introduced(Report):
    first: str
    second: str


@command("introduce")
def introduce(step: Step, first: Reference, second: Reference, *, note: Note = "") -> Introduced:
    """Sends each of two peers the other's card. Both must have allowed this holon to `introduce`."""
    pair = peers.connected_peer(step, first), peers.connected_peer(step, second)
    if pair[0].id == pair[1].id:
        raise HolonError("invalid", "That is the same peer twice.", "Name two different peers.")
    for to, other in (pair, pair[::-1]):
        if not permits(to.granted, "introduce"):
            raise HolonError(
                "refused",
                f"{quoted(to.name)} does not take introductions from {step.holon.name}.",
                "Its owner can change that with `holon-node allow PEER --add introduce`.",
            )
        assert other.signed_card is not None
        content = IntroductionContent(card=other.signed_card, addresses=_addresses(step, other), note=note)
        envelope = outbox.post(step, to.id, connections.INTRODUCTION, content, recorded=True)
        peers.record(step, to, "introducing", envelope, other=other.id, other_name=other.name, note=note)
    return Introduced(first=pair[0].id, second=pair[1].id)


def _addresses(step: Step, peer: Peer) -> tuple[str, ...]:
    links, route = step.runtime.part(Links), routes.route_to(step, peer.id)
    assert route is not None
    return tuple(dict.fromkeys(links.addresses_of(step.view, route.node)))[: limits.ADDRESSES]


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
