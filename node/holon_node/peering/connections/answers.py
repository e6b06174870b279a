"""The owner's answer to a request or an introduction."""

from holon_node.core.errors import HolonError, quoted
from holon_node.core.grants import Permissions, permits
from holon_node.core.operations import Exposure, command
from holon_node.core.reports import Reference
from holon_node.core.steps import OWNER, Scope, Step
from holon_node.peering.channels import check_not_held
from holon_node.peering.connections import disconnection, handshake, known_cards, peer_list, peers
from holon_node.peering.connections.peers import Asking, Peer
from holon_node.peering.connections.settings import POLICY
from holon_protocol.connections import State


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


def _waiting(scope: Scope, reference: str) -> Peer:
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
