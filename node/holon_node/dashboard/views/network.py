"""The holarchy, the list of all peers, and one holon's view of one peer."""

import heapq
from collections.abc import Iterator
from itertools import islice
from typing import Annotated

from pydantic import Field

from holon_node.accountabilities import operations as accountabilities
from holon_node.automation.teams import holarchy
from holon_node.core.holons import name_key
from holon_node.core.reports import Reference, Report
from holon_node.core.steps import Scope
from holon_node.dashboard.page_calls import PageCall, view
from holon_node.peering.connections import peer_list, peers
from holon_node.work.tasks import records
from holon_protocol.charters import Charter
from holon_protocol.connections import State
from holon_protocol.tasks import Side
from holon_protocol.values import Text

PEERS = 100  # of each holon, for the picture. The list reaches all
LISTED = 50
EXAMINED = 2000  # for one page of the list

_PRESENT = (State.CONNECTED, State.REQUESTED)  # one that asks to connect is in the Inbox
_FORMER = (State.DISCONNECTED, State.BLOCKED)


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
    our_tasks: int  # open ones that it does for us
    their_tasks: int


class Listed(Report):
    holon: str  # whose peer it is
    id: str
    name: str
    state: State


class PeerList(Report):
    peers: tuple[Listed, ...]
    after: str | None  # where to go on, if more may match


def connected(scope: Scope) -> list[peer_list.Peer]:
    found = (each for _, each in scope.scan(peers.PEERS) if each.state is State.CONNECTED)
    return [peer_list.report(scope, each) for each in islice(found, PEERS)]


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


@view("peer_list", role="view", holons="any")
async def listed_peers(
    call: PageCall,
    words: Annotated[Text, Field(max_length=200)] = "",
    former: bool = False,
    after: Annotated[str, Field(pattern=r"^(\S+ ([0-9a-f]{2}){1,400})?$")] = "",
) -> PeerList:
    """The peers of every holon that the person may see, by name. `words` is part of a name or of an id."""
    last_holon, _, last_key = after.partition(" ")
    last, wanted = (bytes.fromhex(last_key), last_holon), name_key(words.strip())
    scopes, found = {each.id: each for each in call.scopes()}, list[Listed]()

    def names(scope: Scope) -> Iterator[tuple[bytes, str]]:
        # From just before the last key, since two holons can have the same peer.
        return ((key, scope.id) for key, _ in scope.scan(peers.NAMES, after=last[0][:-1] or None))

    later = (each for each in heapq.merge(*map(names, scopes.values())) if each > last)
    for count, (key, holon) in enumerate(later):
        if len(found) == LISTED or count == EXAMINED:
            return PeerList(peers=tuple(found), after=f"{last[1]} {last[0].hex()}")
        last, (name, _, peer_id) = (key, holon), key.rpartition(b"\0")
        if wanted in name or (len(wanted) >= peers.SHORT_ID and wanted in peer_id.lower()):
            record = peers.peer_or_new(scopes[holon], peer_id.decode())
            if record.state in (_FORMER if former else _PRESENT):
                found.append(Listed(holon=holon, id=record.id, name=record.name, state=record.state))
    return PeerList(peers=tuple(found), after=None)


@view("peer", role="view", holons="shared")
async def peer(call: PageCall, peer: Reference) -> Relationship:
    found = peers.find_peer(scope := call.scope(), peer)
    return Relationship(
        peer=peer_list.report(scope, found),
        our_tasks=records.open_count(scope, found.id, Side.REQUESTER),
        their_tasks=records.open_count(scope, found.id, Side.WORKER),
        claims=await accountabilities.claims_of(call, found),
    )
