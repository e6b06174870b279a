"""Peers and waiting requests, as the owner sees them."""

from datetime import datetime
from typing import Literal

from holon_node.core import approvals
from holon_node.core.reports import Report, as_time
from holon_node.core.steps import Scope
from holon_node.peering.channels import Links, outbox, routes
from holon_node.peering.connections import handshake, known_cards, peers
from holon_protocol.charters import Charter
from holon_protocol.connections import State
from holon_protocol.skills import SkillSummary


class Peer(Report):
    name: str
    id: str
    state: State
    online: bool
    kind: str | None
    charter: Charter | None  # what it says of itself
    role: Charter | None  # what we expect of it
    allowed: tuple[str, ...]  # what it may do here
    granted: tuple[str, ...]  # what we may do there
    undelivered: int
    by_mail: bool = False  # our request waits for its node, and goes to its mailbox meanwhile
    skills: tuple[SkillSummary, ...] = ()  # `skill.list` has them in full


class Request(Report):
    kind: Literal["connection", "introduction"]
    name: str
    id: str
    charter: Charter
    introducer: str | None
    note: str
    time: datetime


def report(scope: Scope, peer: peers.PeerRecord) -> Peer:
    route, card = routes.route_to(scope, peer.id), peer.card
    connected = peer.state is State.CONNECTED
    is_linked = connected and route is not None and route.node in scope.runtime.part(Links).up
    return Peer(
        name=peer.name,
        id=peer.id,
        state=peer.state,
        online=is_linked and peers.why_silent(scope, peer) is None,
        kind=card.profile.kind if card else None,
        charter=card.profile.charter if card else None,
        role=peer.role,
        allowed=peer.allowed if connected else (),
        granted=peer.granted if connected else (),
        undelivered=outbox.sending(scope, peer.id).undelivered,
        by_mail=_goes_by_mail(scope, peer, route),
        skills=card.profile.skill_summaries if card else (),
    )


def _goes_by_mail(scope: Scope, peer: peers.PeerRecord, route: routes.Route | None) -> bool:
    if peer.asking is None or route is None or route.node in scope.runtime.part(Links).up:
        return False
    theirs = peer.asking.mailbox or (peer.card and peer.card.profile.mailbox)
    return bool(theirs and scope.holon.card.profile.mailbox)


def waiting_requests(scope: Scope) -> list[Request]:
    found = []
    for approval in approvals.waiting(scope, handshake.REQUEST) + approvals.waiting(
        scope, known_cards.INTRODUCTION
    ):
        acquaintance = known_cards.get(scope, approval.subject)
        peer = peers.get_peer(scope, approval.subject)
        card = peer.card if peer and peer.card else acquaintance.card if acquaintance else None
        assert card is not None
        introducer = acquaintance.introducer if acquaintance else None
        found.append(
            Request(
                kind="connection" if approval.kind == handshake.REQUEST else "introduction",
                name=peer.name if peer and peer.card else card.profile.name,
                id=approval.subject,
                charter=card.profile.charter,
                introducer=introducer and peers.name_of(scope, introducer),
                note=approval.note,
                time=as_time(approval.time_ms),
            )
        )
    return found
