"""Tracks the holons that have marked earlier seats as stolen. The mark spreads with their receipts."""

from collections.abc import Iterable

from holon_node.core.steps import Scope, Step
from holon_node.core.tables import bytes_table
from holon_node.peering.channels import routes
from holon_protocol.seats import Seat, open_seat
from holon_trust.receipts import Receipt

THEFTS = bytes_table("thefts")  # by holon: the seat with its highest mark


def marking_seat(scope: Scope, holon_id: str) -> Seat | None:
    signed, route = scope.get(THEFTS, holon_id.encode()), routes.route_to(scope, holon_id)
    seats = [signed and open_seat(signed), route and route.seat, holon_id == scope.id and scope.holon.seat]
    return max(
        (each for each in seats if isinstance(each, Seat) and each.stolen),
        key=lambda e: e.stolen,
        default=None,
    )


def is_by_thief(scope: Scope, receipt: Receipt) -> bool:
    seat = marking_seat(scope, receipt.witness)
    return seat is not None and receipt.epoch <= seat.stolen


def note(step: Step, seats: Iterable[Seat]) -> set[str]:
    """Returns the holons of which this is news."""
    news = set()
    for seat in seats:
        known = step.get(THEFTS, seat.holon.encode())
        if seat.stolen > (0 if known is None else open_seat(known).stolen):
            step.put(THEFTS, seat.holon.encode(), seat.signed)
            follow(step, seat.holon)
            news.add(seat.holon)
    return news


def follow(step: Step, holon_id: str) -> None:
    """A thief may have met us before its victim could, so evidence also ends its channel here."""
    if (signed := step.get(THEFTS, holon_id.encode())) is not None:
        routes.follow_seat(step, open_seat(signed))


def forget(step: Step, holons: Iterable[str]) -> None:
    for holon_id in holons:
        step.put(THEFTS, holon_id.encode(), None)
