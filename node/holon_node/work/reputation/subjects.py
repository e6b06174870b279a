"""Whom the owner means, where that may be a holon that we have never met."""

from holon_node.core.errors import HolonError, quoted
from holon_node.core.steps import Scope
from holon_node.peering.connections import known_cards, peers


def find_subject(scope: Scope, reference: str) -> str:
    if reference.startswith("did:"):
        subject = peers.check_id(reference)
    else:
        ids = [each.id for each in peers.matching(scope, reference) or known_cards.matching(scope, reference)]
        peers.choose(reference, ids)
        if not ids:
            raise HolonError(
                "unknown",
                f"{scope.holon.name} knows no holon called {quoted(reference)}.",
                "`holon-node peers` and `find` list some. For any other, give its whole id.",
            )
        subject = ids[0]
    if subject == scope.id:
        raise HolonError("refused", "A holon does not judge itself.", "Ask --as another holon.")
    return subject


def label(scope: Scope, holon_id: str) -> str:
    if holon_id == scope.id:
        return scope.holon.name
    known = peers.get_peer(scope, holon_id) or known_cards.get(scope, holon_id)
    return known.name if known else peers.short_id(holon_id)
