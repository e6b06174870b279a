"""The holarchy, and one holon's view of one peer."""

from typing import Literal

from holon_node.connections import listing, peers
from holon_node.core.reports import Reference, Report
from holon_node.core.steps import Scope
from holon_node.dashboard.visits import Visit, view
from holon_node.reputation import assessing
from holon_protocol.charters import Charter
from holon_protocol.connections import State

PEERS = 100  # of each holon


class Unit(Report):
    id: str
    name: str
    kind: str | None
    charter: Charter | None
    local: bool
    online: bool


class Tie(Report):
    holon: str
    peer: str
    # What the peer is to the holon. A part lets it observe; a whole is let.
    relation: Literal["peer", "part", "whole"]


class Network(Report):
    units: tuple[Unit, ...]
    ties: tuple[Tie, ...]


class Relationship(Report):
    peer: listing.Peer
    trust: tuple[assessing.Trust, ...]  # in all domains together, then in each of the peer's


def connected(scope: Scope) -> list[listing.Peer]:
    found = [each for each in peers.all_peers(scope) if each.state is State.CONNECTED]
    return [listing.report(scope, each) for each in found[:PEERS]]


def _relation(peer: listing.Peer) -> Literal["peer", "part", "whole"]:
    looks, is_seen = "observe" in peer.granted, "observe" in peer.allowed
    return "peer" if looks == is_seen else "part" if looks else "whole"


@view("network")
async def network(visit: Visit) -> Network:
    scopes, units, ties = visit.scopes(), dict[str, Unit](), []
    for scope in scopes:
        name, profile = scope.holon.name, scope.holon.card.profile
        units[scope.id] = Unit(
            id=scope.id, name=name, kind=profile.kind, charter=profile.charter, local=True, online=True
        )
    for scope in scopes:
        for each in connected(scope):
            shown = {key: getattr(each, key) for key in ("id", "name", "kind", "charter", "online")}
            units.setdefault(each.id, Unit(**shown, local=False))
            ties.append(Tie(holon=scope.id, peer=each.id, relation=_relation(each)))
    return Network(units=tuple(units.values()), ties=tuple(ties))


@view("peer")
async def peer(visit: Visit, peer: Reference) -> Relationship:
    found = listing.report(scope := visit.scope(), peers.find_peer(scope, peer))
    domains = (None, *(found.charter.domains[:6] if found.charter else ()))
    trust = [await assessing.trust.run(visit, {"peer": found.id, "domain": each}) for each in domains]
    return Relationship(peer=found, trust=tuple(trust))
