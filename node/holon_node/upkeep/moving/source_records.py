"""What the old node keeps about a move. It alone decides the outcome, in one commit."""

from holon_node.core import residence
from holon_node.core.holons import HOLONS, Hold
from holon_node.core.runtime import Runtime
from holon_node.core.steps import Scope, Step
from holon_node.core.tables import of_node, table_of
from holon_node.peering.channels import holds, routes
from holon_protocol.seats import Seat
from holon_protocol.tickets import MoveTicket
from holon_protocol.values import Value


class Departure(Value):
    holon: str
    ticket: MoveTicket
    key: bytes  # the signing key that the new node made, which names this attempt
    seat: bytes | None = None  # once this is stored, the holon is the new node's
    off: bool = False  # it was called off, and the new node has yet to hear


DEPARTURES = of_node(table_of("departures", Departure))  # by `key`


class MovesInProgress:
    def __init__(self, runtime: Runtime) -> None:
        self.in_hand: set[str] = set()  # holons whose `move` command has not returned
        self.failures: dict[str, str] = {}  # by holon, why its move could not be finished


def is_in_hand(scope: Scope) -> bool:
    return scope.id in scope.runtime.part(MovesInProgress).in_hand


def of(scope: Scope) -> Departure | None:
    return next(
        (each for _, each in scope.view.scan(DEPARTURES) if each.holon == scope.id and not each.off), None
    )


def _save(step: Step, departure: Departure) -> None:
    step.transaction.put(DEPARTURES, departure.key, departure)
    step.signal(DEPARTURES)


def begin(departure: Departure, step: Step) -> None:
    _save(step, departure)
    holds.hold(step, Hold(why="moving", reason="it is moving to another node", epoch=step.holon.seat.epoch))


def seal(step: Step) -> None:
    assert step.holon.hold is not None
    residence.seal(step, step.holon.hold)


def hand_over(seat: Seat, step: Step) -> Departure:
    holon, departure = step.holon, of(step)
    assert holon.hold is not None and departure is not None
    hold = holon.hold.changed(reason="it has been handed to another node", epoch=seat.epoch)
    step.transaction.put(HOLONS, holon.id.encode(), holon.changed(hold=hold))
    _save(step, departure := departure.changed(seat=seat.signed))
    return departure


def give_up(step: Step) -> None:
    if (departure := of(step)) is not None:
        _save(step, departure.changed(off=True, seat=None))


def call_off(key: bytes, step: Step) -> None:
    """Cancels a move. It is safe only before the seat is handed over, or if the new node dropped its copy."""
    if (departure := of(step)) is None or departure.key != key:
        return
    give_up(step)
    if not step.holon.is_sealed:  # so that features always hear LEAVING before SETTLED
        seal(step)
    step = residence.unseal(step)
    step.signal(routes.CHANGED)
    residence.settle(step, moved=False)
