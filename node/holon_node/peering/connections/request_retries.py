"""Sends each open connection request when its link comes up, and again until it is answered."""

import math

import trio

from holon_node.core.features import references_for
from holon_node.core.hooks import Audience
from holon_node.core.runtime import Runtime
from holon_node.core.steps import Scope
from holon_node.peering.channels import Link, links, outbox, routes
from holon_node.peering.connections import peers
from holon_protocol import connections
from holon_protocol.connections import RequestContent, Round
from holon_protocol.envelopes import Envelope

AGAIN_S = 5.0
AGAIN_WHILE_PENDING_S = 60.0

_Attempt = tuple[Link, str, str, int]


async def run_asking(runtime: Runtime) -> None:
    due: dict[_Attempt, float] = {}
    while True:
        due = _ask_all(runtime, due)
        with trio.move_on_at(min(due.values(), default=math.inf)):
            # The routes change when a holon arrives or its hold ends, and its link may be up already.
            await runtime.signals.wait(peers.ASKING, links.CHANGED, routes.CHANGED)


def _ask_all(runtime: Runtime, earlier: dict[_Attempt, float]) -> dict[_Attempt, float]:
    due = {}
    for key, holon_id in list(runtime.view.scan(peers.ASKING)):
        scope = Scope(runtime, runtime.view, holon_id)
        peer = peers.peer_or_new(scope, key.removeprefix(scope.prefix).decode())
        route = routes.route_to(scope, peer.id)
        line = route and runtime.part(links.Links).up.get(route.node)
        if not line or peer.asking is None or scope.holon.hold is not None:
            continue
        attempt = (line.link, holon_id, peer.id, peer.asked_round)
        due[attempt] = earlier.get(attempt, -math.inf)
        if due[attempt] <= trio.current_time():
            line.link.post_unnumbered(request_to(scope, peer))
            due[attempt] = trio.current_time() + (AGAIN_WHILE_PENDING_S if peer.asking.pending else AGAIN_S)
    return due


def request_to(scope: Scope, peer: peers.PeerRecord) -> Envelope:
    asking = peer.asking
    assert asking is not None
    content = RequestContent(
        card=scope.holon.signed_card,
        allowed=asking.allowed,
        secret=asking.secret,
        note=asking.note,
        references=references_for(scope, Audience(peer.id)),
    )
    return outbox.unnumbered(scope, peer.id, connections.REQUEST, content, Round(round=peer.asked_round))
