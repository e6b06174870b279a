"""What changes while a connection lasts: permissions, roles, labels and cards."""

from typing import Annotated

from pydantic import Field

from holon_node.core.envelope_kinds import Arrival, EnvelopeKind, Postpone
from holon_node.core.errors import HolonError
from holon_node.core.grants import Permissions
from holon_node.core.operations import Exposure, command
from holon_node.core.reports import Reference, TypedDomain, TypedName
from holon_node.core.steps import Entry, Step
from holon_node.peering.channels import outbox, routes
from holon_node.peering.connections import peer_list, peers
from holon_node.peering.connections.peers import Peer
from holon_protocol import connections, limits
from holon_protocol.cards import open_card
from holon_protocol.charters import Accountabilities, Charter, Purpose
from holon_protocol.connections import AllowedContent, CardContent, State
from holon_protocol.errors import Invalid
from holon_protocol.values import Value


@command("allow", role="operate")
def allow(
    step: Step,
    peer: Reference,
    permissions: Permissions | None = None,
    *,
    add: Permissions = (),
    remove: Permissions = (),
) -> peer_list.Peer:
    """Sets what a peer may do here, or adds to it and removes from it."""
    found = peers.connected_peer(step, peer)
    kept = found.allowed if permissions is None else permissions
    # Removing `task` also removes each `task:DOMAIN`.
    allowed = tuple(
        each for each in dict.fromkeys((*kept, *add)) if not {each, each.split(":")[0]} & {*remove}
    )
    if "task" in allowed and any(each.startswith("task:") for each in remove):
        raise HolonError(
            "refused", "`task` covers every domain.", "Remove `task`, and add task:DOMAIN for each to keep."
        )
    if len(allowed) > limits.PERMISSIONS:
        raise HolonError(
            "invalid", f"A peer can have {limits.PERMISSIONS} permissions.", "Remove some first."
        )
    if allowed != found.allowed:
        found = peers.save(step, found.changed(allowed=allowed))
        envelope = outbox.post(
            step, found.id, connections.ALLOWED, AllowedContent(allowed=allowed), recorded=True
        )
        peers.record(step, found, "allowed", envelope, allowed=list(allowed))
    return peer_list.report(step, found)


@command("role", role="operate", code=Exposure("idempotent", "configure:roles"))
def role(
    step: Step,
    peer: Reference,
    *,
    purpose: Purpose | None = None,
    domains: Annotated[list[TypedDomain], Field(max_length=32)] | None = None,
    accountabilities: Accountabilities | None = None,
    clear: bool = False,
) -> peer_list.Peer:
    """Sets what this holon expects of a peer. It is never sent, and confers no permission."""
    found = peers.find_peer(step, peer)
    given = {"purpose": purpose, "domains": domains, "accountabilities": accountabilities}
    given = {key: value for key, value in given.items() if value is not None}
    charter = None if clear else found.role
    if given:
        charter = Charter.model_validate({**(charter or Charter()).plain(), **given})
    if charter != found.role:
        found = peers.save(step, found.changed(role=charter))
        peers.record(step, found, "role_changed", role=charter and charter.model_dump(mode="json"))
    return peer_list.report(step, found)


@command("rename")
def rename(step: Step, peer: Reference, name: TypedName) -> peer_list.Peer:
    """Changes this holon's own label for a peer."""
    found = peers.find_peer(step, peer)
    renamed = peers.save(step, found.changed(name=name))
    peers.record(step, renamed, "renamed", was=found.name)
    return peer_list.report(step, renamed)


def send_card(step: Step, entry: Entry | None = None) -> None:
    for peer in peers.all_peers(step):
        if peer.state is State.CONNECTED:
            outbox.post(step, peer.id, connections.CARD, CardContent(card=step.holon.signed_card))


def probe_channels(step: Step) -> None:
    """Before a seat is left. Only a resume of its channels can show that this copy is an old one."""
    for peer in peers.all_peers(step):
        if peer.card and peer.card.profile.mailbox:
            continue  # all that follows would wait for a round trip by mail, which can take days
        if peer.state is State.CONNECTED and not outbox.sending(step, peer.id).undelivered:
            outbox.post(step, peer.id, connections.CARD, CardContent(card=step.holon.signed_card))


def send_allowed(step: Step, entry: Entry) -> None:
    """An old copy may allow other things than its peers last heard."""
    for peer in peers.all_peers(step):
        if peer.state is State.CONNECTED:
            outbox.post(step, peer.id, connections.ALLOWED, AllowedContent(allowed=peer.allowed))


def _still_connected(step: Step, sender: str) -> Peer | None:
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
