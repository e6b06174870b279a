"""The one gate: it decodes, bounds and verifies each envelope before any handler sees it."""

from holon_node.channels.paths import Path
from holon_node.core.holons import HOLONS, find_seat
from holon_node.core.kinds import Origin
from holon_node.core.runtime import Runtime
from holon_protocol import expiry
from holon_protocol.envelopes import Body, Envelope, open_envelope, read_body
from holon_protocol.errors import Invalid
from holon_protocol.frames import Carried
from holon_protocol.seats import Seat, open_seat
from holon_protocol.values import Trusted

# Clocks this close are taken to agree, so that both sides show the very same deadline.
_AGREEING_MS = 2000


class Verified(Trusted, frozen=True):
    envelope: Envelope
    body: Body | None
    expired: bool
    origin: Origin


class Gate:
    """For one read from one link. It remembers what it looked up, which a burst needs a thousand times."""

    def __init__(self, runtime: Runtime, link: Path) -> None:
        self._runtime = runtime
        self._link = link
        self._addresses = link.addresses
        self._seats: dict[bytes, Seat | None] = {}
        self._holons: set[str] = set()

    def verify(self, frame: Carried) -> Verified:
        if frame.seat is not None:
            seat = open_seat(frame.seat)
            self._seats[seat.hash] = seat
        envelope = open_envelope(frame.signed, frame.body, self._find_seat)
        header = envelope.header
        if header.to not in self._holons:
            if self._runtime.view.get(HOLONS, header.to.encode()) is None:
                raise Invalid("misaddressed", "an envelope for a holon that does not live here")
            self._holons.add(header.to)
        if envelope.sender == header.to:
            raise Invalid("misaddressed", "an envelope from a holon to itself")
        if frame.body is None and (header.n is None or header.expires is None):
            raise Invalid("malformed", "only a numbered envelope that can expire may come without its body")
        body = None if frame.body is None else read_body(frame.body)
        assert self._link.sighting is not None
        age_ms = self._link.sighting.age_ms(frame.at, self._link.clock_ms)
        expired = body is None or expiry.has_expired(expiry.lifetime_ms(header), age_ms)
        return Verified(envelope, body, expired, self._origin(header.time, age_ms))

    def _origin(self, signed_ms: int, age_ms: int | None) -> Origin:
        assert self._link.sighting is not None
        if age_ms is None:
            shift_ms = -self._link.sighting.skew_ms
        else:
            shift_ms = self._runtime.clock.time_ms() - age_ms - signed_ms
        return Origin(
            self._link.node, self._link.ip, self._addresses, 0 if abs(shift_ms) < _AGREEING_MS else shift_ms
        )

    def _find_seat(self, seat_hash: bytes) -> Seat | None:
        if seat_hash not in self._seats:
            self._seats[seat_hash] = find_seat(self._runtime.view, seat_hash)
        return self._seats[seat_hash]
