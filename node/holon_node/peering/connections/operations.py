"""The operations that start, answer, change, list and end connections."""

from datetime import datetime
from typing import Annotated

from pydantic import Field

from holon_node.core.addresses import typed_route
from holon_node.core.durations import duration_ms
from holon_node.core.errors import HolonError, quoted
from holon_node.core.grants import Permissions, permits
from holon_node.core.operations import Call, Exposure, command, procedure, query
from holon_node.core.reports import Duration, Reference, Report, TypedDomain, TypedName, as_time
from holon_node.core.steps import OWNER, Scope, Step
from holon_node.core.typed import tickets as pasted
from holon_node.peering.channels import Directory, Links, check_not_held, outbox, routes
from holon_node.peering.connections import (
    disconnection,
    handshake,
    known_cards,
    outgoing,
    peer_list,
    peers,
    tickets,
)
from holon_node.peering.connections.discovery import search
from holon_node.peering.connections.peers import Asking, PeerRecord
from holon_node.peering.connections.settings import POLICY
from holon_protocol import connections, limits
from holon_protocol.charters import Accountabilities, Charter, Purpose
from holon_protocol.connections import SECRET_BYTES, AllowedContent, IntroductionContent, Note, State
from holon_protocol.identity import key_of
from holon_protocol.tickets import Drop, Ticket, read_ticket, write_ticket


@command("approve", role="operate", code=Exposure("once"))
def approve(step: Step, peer: Reference, *, allow: Permissions | None = None) -> peer_list.Peer:
    """Accepts a request, or takes up an introduction. `allow` is what the peer may do here."""
    check_not_held(step)
    waiting = _waiting(step, peer)
    handshake.check_room(step, waiting)
    allowed = tuple(POLICY.of(step).allow if allow is None else allow)
    by_policy = step.source != OWNER
    if by_policy and (extra := _beyond_policy(step, allowed)):
        fix = "The owner can add it to `allow` under [connections]."
        raise HolonError("refused", f"Code may not give a peer the permission {extra}.", fix)
    if waiting.state is State.PENDING:
        return peer_list.report(
            step, handshake.accept(step, waiting, allowed, "policy" if by_policy else "owner")
        )
    acquaintance = known_cards.get(step, waiting.id)
    assert acquaintance is not None
    node, addresses = acquaintance.card.seat.node, acquaintance.addresses
    return peer_list.report(
        step, handshake.ask(step, waiting, node, addresses, Asking(allowed=allowed, by_policy=by_policy))
    )


@command("decline", role="operate", code=Exposure("once"))
def decline(step: Step, peer: Reference, *, block: bool = False) -> peer_list.Peer:
    """Turns down a request or an introduction. With `block`, it cannot ask again."""
    return peer_list.report(step, disconnection.turn_away(step, _waiting(step, peer), block=block))


def _beyond_policy(scope: Scope, allowed: tuple[str, ...]) -> str | None:
    usual = POLICY.of(scope).allow
    return next((each for each in allowed if not permits(usual, *each.split(":", 1))), None)


def _waiting(scope: Scope, reference: str) -> PeerRecord:
    requests = peer_list.waiting_requests(scope)
    ids = [each.id for each in requests if peers.abbreviates(reference, each.id)]
    ids = ids or [each.id for each in requests if each.name.casefold() == reference.casefold()]
    peers.choose(reference, ids)
    if not ids:
        raise HolonError(
            "unknown", f"No request from {quoted(reference)} is waiting.", "`holon-node requests` lists them."
        )
    peer, acquaintance = peers.peer_or_new(scope, ids[0]), known_cards.get(scope, ids[0])
    return peer if acquaintance is None else peer.with_card(acquaintance.card)


class Invitation(Report):
    ticket: str
    allowed: tuple[str, ...]
    addresses: tuple[str, ...]
    expires: datetime


@command("invite")
def invite(
    step: Step,
    *,
    allow: Permissions = ("message",),
    expires: Duration | None = None,
    at: Reference | None = None,
) -> Invitation:
    """Makes a one-time ticket. `allow` is what the guest may do here, and `at` an address to try first."""
    lifetime_ms = duration_ms(expires or POLICY.of(step).ticket_expires)
    secret = step.runtime.random(SECRET_BYTES)
    tickets.issue(step, secret, lifetime_ms, allowed=tuple(allow))
    expires_ms = step.time_ms + lifetime_ms
    addresses, mailbox = tickets.addresses_for(step.runtime, at), step.holon.card.profile.mailbox
    ticket = Ticket(
        key=key_of(step.id),
        node=step.runtime.node,
        addresses=addresses,
        secret=secret,
        mailbox=None if mailbox is None else Drop(**mailbox.plain(), key=step.holon.seat.key),
    )
    return Invitation(
        ticket=write_ticket(ticket), allowed=tuple(allow), addresses=addresses, expires=as_time(expires_ms)
    )


@procedure("join")
async def join(call: Call, ticket: str, *, allow: Permissions | None = None) -> peer_list.Peer:
    """Connects with the holon that made the ticket. `allow` is what the inviter may do here."""
    read = pasted.read_pasted(ticket, pasted.HOLON, read_ticket, "a valid ticket", "Copy it again, whole.")
    if read.holon == call.holon_id:
        raise HolonError(
            "refused", "That is this holon's own ticket.", "Join on the other machine, or --as another holon."
        )
    return await outgoing.with_ticket(call, read, allow)


@procedure("connect", code=Exposure("once", "configure:connections"))
async def connect(
    call: Call,
    peer: Reference,
    *,
    at: Reference | None = None,
    allow: Permissions | None = None,
    note: Note = "",
) -> peer_list.Peer:
    """Asks a holon to connect, or with `at` says where a peer is now. `requested` means approval is due."""
    address = None if at is None else typed_route(at)
    target = outgoing.look_up(call.scope(), peer, address)
    if target is None and not peer.startswith("did:"):
        await search(call, None, address)
        target = outgoing.look_up(call.scope(), peer, address)
    directory = call.runtime.part(Directory)
    in_dht = directory.named or directory.joined
    if in_dht and address is None and (target is not None or peer.startswith("did:")):
        target = await outgoing.locate(call, peers.check_id(peer) if target is None else target.id, target)
    if target is None:
        raise HolonError(
            "unknown",
            f"No holon called {quoted(peer)} was introduced to us or publishes its card in reach.",
            "Use a ticket, or give its id and --at with a whole address from its `holon-node status`. "
            "An id alone is enough after `holon-node network use`.",
        )
    return await outgoing.request(
        call, target, Asking(allowed=outgoing.permissions_for(call, target, allow), note=note)
    )


class Introduced(Report):
    first: str
    second: str


@command("introduce")
def introduce(step: Step, first: Reference, second: Reference, *, note: Note = "") -> Introduced:
    """Sends each of two peers the other's card. Both must have allowed this holon to `introduce`."""
    pair = peers.connected_peer(step, first), peers.connected_peer(step, second)
    if pair[0].id == pair[1].id:
        raise HolonError("invalid", "That is the same peer twice.", "Name two different peers.")
    if outside := next((each for each in pair if each.outside), None):
        problem = f"{quoted(outside.name)} is an outside peer, which only this holon can reach."
        raise HolonError("refused", problem, "Another holon can add it for itself.")
    for to, other in (pair, pair[::-1]):
        if not permits(to.granted, "introduce"):
            raise HolonError(
                "refused",
                f"{quoted(to.name)} does not take introductions from {step.holon.name}.",
                "Its owner can change that with `holon-node allow PEER --add introduce`.",
            )
        assert other.signed_card is not None
        content = IntroductionContent(card=other.signed_card, addresses=_addresses_of(step, other), note=note)
        envelope = outbox.post(step, to.id, connections.INTRODUCTION, content, recorded=True)
        peers.record(step, to, "introducing", envelope, other=other.id, other_name=other.name, note=note)
    return Introduced(first=pair[0].id, second=pair[1].id)


def _addresses_of(step: Step, peer: PeerRecord) -> tuple[str, ...]:
    links, route = step.runtime.part(Links), routes.route_to(step, peer.id)
    assert route is not None
    return tuple(dict.fromkeys(links.addresses_of(step.view, route.node)))[: limits.ADDRESSES]


@query("peers", code=Exposure("read"))
def list_peers(scope: Scope, *, all: bool = False) -> list[peer_list.Peer]:
    """The connected peers. With `all`, also those that are asked, asking, disconnected or blocked."""
    chosen = [peer for peer in peers.all_peers(scope) if all or peer.state is State.CONNECTED]
    return [
        peer_list.report(scope, peer)
        for peer in sorted(chosen, key=lambda peer: (peer.name.casefold(), peer.id))
    ]


@query("requests", code=Exposure("read"))
def list_requests(scope: Scope) -> list[peer_list.Request]:
    """The connection requests and introductions that wait for the owner."""
    return peer_list.waiting_requests(scope)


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


@command("disconnect", role="operate", code=Exposure("once", "configure:connections"))
def disconnect(step: Step, peer: Reference, *, block: bool = False) -> peer_list.Peer:
    """Ends a connection, or withdraws a request. With `block`, the peer cannot ask again."""
    return peer_list.report(step, disconnection.turn_away(step, peers.find_peer(step, peer), block=block))


@command("unblock", role="operate")
def unblock(step: Step, peer: Reference) -> peer_list.Peer:
    """Lets a blocked holon ask to connect again."""
    blocked = [each for each in peers.matching(step, peer) if each.state is State.BLOCKED]
    peers.choose(peer, [each.id for each in blocked])
    if not blocked:
        raise HolonError(
            "unknown", f"No blocked holon is called {quoted(peer)}.", "`holon-node peers --all` lists them."
        )
    freed = peers.save(step, blocked[0].changed(state=State.DISCONNECTED))
    peers.record(step, freed, "unblocked")
    return peer_list.report(step, freed)
