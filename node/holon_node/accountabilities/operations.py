"""Reports on this holon's accountabilities, and on those that its peers claim."""

from itertools import islice
from typing import Literal

import trio

from holon_node.accountabilities import statuses
from holon_node.core.durations import duration_ms
from holon_node.core.errors import HolonError
from holon_node.core.grants import permits
from holon_node.core.operations import Call, Exposure, procedure, query
from holon_node.core.reports import Duration, Reference, Report
from holon_node.core.steps import Scope
from holon_node.devices import remote
from holon_node.peering.connections import peer_list, peers
from holon_protocol.connections import State
from holon_protocol.devices import AccountabilityStatus

PEERS_ASKED = 64

_TIMEOUT_S = 2


class Claims(Report):
    """What a peer says of its own accountabilities. Nothing here has been verified."""

    peer: str
    name: str
    # `not-supported` is a node of a version that checks none.
    answer: Literal["given", "not-allowed", "no-answer", "not-supported"]
    accountabilities: tuple[AccountabilityStatus, ...] = ()


@query("accountabilities.list", offline=True, code=Exposure("read"))
def list_own(scope: Scope, *, last: Duration = "7d") -> list[AccountabilityStatus]:
    """Each checked accountability: kept, broken or unknown now, and its shares of the `last` span."""
    return list(statuses.statuses(scope, duration_ms(last)))


@procedure("accountabilities.claims")
async def claims(call: Call, peer: Reference | None = None) -> list[Claims]:
    """Asks a peer how it keeps its accountabilities, or with no `peer` all that allow `observe`."""
    scope = call.scope()
    if peer is not None:
        return [await claims_of(call, peers.connected_peer(scope, peer))]
    asked = (each for each in peers.all_peers(scope) if _may_observe(each))
    found: list[Claims] = []

    async def ask(peer: peers.PeerRecord) -> None:
        found.append(await claims_of(call, peer))

    async with trio.open_nursery() as nursery:
        for each in islice(asked, PEERS_ASKED):
            nursery.start_soon(ask, each)
    return sorted(found, key=lambda each: (each.name, each.peer))


def _may_observe(peer: peers.PeerRecord) -> bool:
    return peer.state is State.CONNECTED and permits(peer.granted, "observe")


async def claims_of(call: Call, peer: peers.PeerRecord) -> Claims:
    scope, unanswered = call.scope(), Claims(peer=peer.id, name=peer.name, answer="no-answer")
    if not _may_observe(peer):
        return unanswered.model_copy(update={"answer": "not-allowed"})
    if not peer_list.report(scope, peer).online:
        return unanswered
    try:
        sight = await remote.observe.run(
            call, {"peer": peer.id, "accountabilities": True, "timeout": _TIMEOUT_S}
        )
    except HolonError:
        return unanswered
    if sight.accountabilities is None:
        return unanswered.model_copy(update={"answer": "not-supported"})
    known = tuple(
        each if each.state in ("kept", "broken") else each.changed(state="unknown")
        for each in sight.accountabilities
    )
    return Claims(peer=peer.id, name=peer.name, answer="given", accountabilities=known)
