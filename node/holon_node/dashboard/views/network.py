"""The holarchy, and one holon's view of one peer."""

from holon_node.accountabilities import operations as accountabilities
from holon_node.automation.teams import holarchy
from holon_node.core.reports import Reference, Report
from holon_node.core.steps import Scope
from holon_node.dashboard.page_calls import PageCall, view
from holon_node.peering.connections import peer_list, peers
from holon_node.work.reputation import operations as reputation_operations
from holon_node.work.reputation import trust_reports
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


class Network(Report):
    units: tuple[Unit, ...]
    ties: tuple[Tie, ...]
    parts: tuple[tuple[str, str], ...]  # a whole, and a part of it


class Relationship(Report):
    peer: peer_list.Peer
    claims: accountabilities.Claims
    trust: tuple[
        trust_reports.Trust, ...
    ]  # in all domains together, then in each that it claims or is rated in


def connected(scope: Scope) -> list[peer_list.Peer]:
    found = [each for each in peers.all_peers(scope) if each.state is State.CONNECTED]
    return [peer_list.report(scope, each) for each in found[:PEERS]]


def _answers_for(whole: Unit, part: Unit, may_there: tuple[str, ...], may_back: tuple[str, ...]) -> bool:
    """Infers a whole: software that may observe a holon or ask for its report, and does not serve it."""
    watches = not {"observe", "task:report"}.isdisjoint(may_there)
    serves = any(each == "observe" or each.startswith("task") for each in may_back)
    return watches and not serves and "human" not in (whole.kind, part.kind)


@view("network", role="view", holons="any")
async def network(call: PageCall) -> Network:
    scopes, units, ties = call.scopes(), dict[str, Unit](), []
    declared = [each for each in (await holarchy.run(call, {})).ties if each.relation != "founded"]
    parts = [(each.whole, each.part) for each in declared]
    for scope in scopes:
        name, profile = scope.holon.name, scope.holon.card.profile
        units[scope.id] = Unit(
            id=scope.id, name=name, kind=profile.kind, charter=profile.charter, local=True, online=True
        )
    for scope in scopes:
        for each in connected(scope):
            shown = {key: getattr(each, key) for key in ("id", "name", "kind", "charter", "online")}
            units.setdefault(each.id, Unit(**shown, local=False))
            ties.append(Tie(holon=scope.id, peer=each.id))
            if _answers_for(units[scope.id], units[each.id], each.granted, each.allowed):
                parts.append((scope.id, each.id))
            if _answers_for(units[each.id], units[scope.id], each.allowed, each.granted):
                parts.append((each.id, scope.id))
    drawn = (each for each in dict.fromkeys(parts) if units.keys() >= set(each))
    return Network(units=tuple(units.values()), ties=tuple(ties), parts=tuple(drawn))


@view("peer", role="view", holons="shared")
async def peer(call: PageCall, peer: Reference) -> Relationship:
    found = peer_list.report(scope := call.scope(), peers.find_peer(scope, peer))
    overall = await reputation_operations.trust.run(call, {"peer": found.id})
    domains = dict.fromkeys((*overall.domains, *(found.charter.domains[:6] if found.charter else ())))
    trust = [
        await reputation_operations.trust.run(call, {"peer": found.id, "domain": each}) for each in domains
    ]
    claims = await accountabilities.claims_of(call, peers.find_peer(call.scope(), found.id))
    return Relationship(peer=found, trust=(overall, *trust), claims=claims)
