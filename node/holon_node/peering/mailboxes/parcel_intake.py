"""Takes a parcel's envelopes through the same gate as a link's."""

from collections.abc import Callable, Hashable
from functools import partial

from holon_node.core.operations import Call
from holon_node.core.runtime import Runtime
from holon_node.core.steps import NODE, Scope, Step
from holon_node.peering.channels import EnvelopeDispatcher, outbox, routes
from holon_node.peering.connections import peers
from holon_node.peering.mailboxes.parcel_contents import CHANNELS, OWED, owed_to
from holon_protocol import channels, connections
from holon_protocol.connections import State
from holon_protocol.envelopes import Envelope, Header
from holon_protocol.errors import Invalid
from holon_protocol.expiry import Sighting
from holon_protocol.parcels import Parcel

# A keeper could hand a parcel over twice, or late. These unnumbered kinds come to no harm by that.
_BY_MAIL = (channels.RESUME, channels.ACK, connections.REQUEST, connections.ANSWER)


class _Mail:
    """A parcel, as the gate sees a link: from the node of the seat that signed it."""

    ip = ""
    addresses: tuple[str, ...] = ()

    def __init__(self, runtime: Runtime, parcel: Parcel, age_ms: int) -> None:
        self._runtime = runtime
        self._parcel = parcel
        self.node = parcel.card.seat.node
        self.clock_ms = age_ms
        self.sighting: Sighting | None = Sighting(lead_ms=0, skew_ms=0, round_trip_ms=0)
        self.headers: list[Header] = []

    def check(self, envelope: Envelope) -> None:
        header = envelope.header
        if (envelope.sender, header.to) != (self._parcel.card.holon, self._parcel.to):
            raise Invalid("misaddressed", "an envelope in a parcel between two other holons")
        if header.n is None and header.kind not in _BY_MAIL:
            raise Invalid("replayed", "an unnumbered envelope that may not come by mail")
        self.headers.append(header)

    def refuse(self, error: Invalid) -> None:
        self._runtime.refused[error.reason] += 1

    def post_unnumbered(self, envelope: Envelope, *, with_seat: bool = True) -> None:
        """The next parcel that goes back is made from what is stored by then."""

    def post_soon(self, name: Hashable, post: Callable[[], None]) -> None:
        """Does nothing either, for the same reason."""


async def unpack(runtime: Runtime, parcel: Parcel, age_ms: int | None) -> bool:
    """Stores a parcel's envelopes. Returns False if that failed, so that the keeper keeps the parcel."""
    route = routes.route_to(Scope(runtime, runtime.view, parcel.to), parcel.card.holon)
    if route is not None and route.seat is not None and parcel.card.seat.rank < route.seat.rank:
        runtime.refused["superseded"] += 1  # no link vouches for it, and an old key may have been found
        return True
    mail = _Mail(runtime, parcel, age_ms or 0)
    envelopes = [each.changed(at=None) if age_ms is None else each for each in parcel.envelopes]
    if not await EnvelopeDispatcher(runtime, mail, None, mail.check).dispatch(envelopes):
        return False
    await Call(runtime, parcel.to, NODE).decide(partial(_note_what_is_owed, parcel.card.holon, mail.headers))
    return True


def _note_what_is_owed(peer: str, headers: list[Header], step: Step) -> None:
    if (route := routes.route_to(step, peer)) is None or route.seat is None:
        return
    old, kinds = owed_to(step, peer), {each.kind for each in headers}
    seats = [each.seat for each in headers if each.n is not None]
    asked = connections.REQUEST in kinds and peers.peer_or_new(step, peer).state is State.CONNECTED
    owed = old.changed(
        news=old.news + bool(seats or asked),
        acceptance=asked or (old.acceptance and channels.RESUME not in kinds),
        channels=tuple(dict.fromkeys((*seats, *old.channels)))[:CHANNELS],
    )
    if owed != old:
        step.put(OWED, peer.encode(), owed)
    outbox.wake_courier(step, peer)
