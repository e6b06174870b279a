"""Cards of holons that we were introduced to or have found, and are not connected with."""

from holon_node.core import approvals
from holon_node.core.steps import Scope, Step
from holon_node.core.tables import table_of
from holon_node.peering.connections.peers import abbreviates
from holon_protocol.cards import Card, open_card
from holon_protocol.values import Items, Value

KEPT = 500
INTRODUCTION = "introduction"  # the kind of approval


class Acquaintance(Value):
    id: str
    name: str
    signed_card: bytes
    addresses: Items[str]
    introducer: str | None = None
    time_ms: int

    @property
    def card(self) -> Card:
        return open_card(self.signed_card)


ACQUAINTANCES = table_of("acquaintances", Acquaintance)


def get(scope: Scope, holon_id: str) -> Acquaintance | None:
    return scope.get(ACQUAINTANCES, holon_id.encode())


def matching(scope: Scope, reference: str) -> list[Acquaintance]:
    everyone = [each for _, each in scope.scan(ACQUAINTANCES)]
    by_id = [each for each in everyone if abbreviates(reference, each.id)]
    return by_id or [each for each in everyone if each.name.casefold() == reference.casefold()]


def remember(step: Step, card: Card, addresses: tuple[str, ...], introducer: str | None = None) -> None:
    if old := get(step, card.holon):
        card = card if card.supersedes(old.card) else old.card
        addresses, introducer = addresses or old.addresses, introducer or old.introducer
    fresh = Acquaintance(
        id=card.holon,
        name=card.profile.name,
        signed_card=card.signed,
        addresses=addresses,
        introducer=introducer,
        time_ms=step.time_ms,
    )
    step.put(ACQUAINTANCES, card.holon.encode(), fresh)


def trim(step: Step) -> None:
    """Drops the oldest cards, found ones first, so that a flood of them cannot undo an introduction."""
    everyone = sorted(
        (each for _, each in step.scan(ACQUAINTANCES)),
        key=lambda each: (each.introducer is not None, each.time_ms),
    )
    for each in everyone[:-KEPT]:
        forget(step, each.id)


def forget(step: Step, holon_id: str) -> None:
    if get(step, holon_id) is not None:
        step.put(ACQUAINTANCES, holon_id.encode(), None)
        approvals.settle(step, INTRODUCTION, holon_id)
