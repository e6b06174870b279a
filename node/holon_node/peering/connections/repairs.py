"""After `repair`: derives the indexes and the routes from the peers' records. A lost peer must join again."""

from collections.abc import Set

from holon_node.core.steps import Step
from holon_node.peering.channels import routes
from holon_node.peering.connections import peers
from holon_protocol.connections import State


def repair(step: Step, lost: Set[str]) -> None:
    step.clear(peers.NAMES)
    step.clear(peers.SHORT_IDS)
    step.clear(peers.ASKING)
    for peer in peers.all_peers(step):
        step.put(peers.PEERS, peer.id.encode(), None)
        peers.save(step, peer)
        if peer.state is State.CONNECTED and peer.card and routes.route_to(step, peer.id) is None:
            routes.open_route(step, peer.id, peer.card.seat.node, peer.card.seat)
