"""Decodes, bounds and verifies each envelope before any handler sees it."""

from collections.abc import Callable, Hashable, Iterable
from typing import Protocol, TypeVar

from holon_node.core.envelope_kinds import Origin
from holon_node.core.features import features_of
from holon_node.core.holons import HOLONS, find_seat
from holon_node.core.large_data import in_slices
from holon_node.core.runtime import Runtime
from holon_protocol import channels, expiry
from holon_protocol.bundles import open_earlier
from holon_protocol.cbor_slices import is_light
from holon_protocol.channels import AckContent, ResumeContent, SupersededContent
from holon_protocol.envelopes import Body, Envelope, Unopened, read_body
from holon_protocol.errors import Invalid
from holon_protocol.expiry import Sighting
from holon_protocol.frames import Bundle, Carried, Enveloping
from holon_protocol.payloads import Fields, decode_shaped, fields_of
from holon_protocol.seats import Seat, open_seat
from holon_protocol.slices import SLICE, weight
from holon_protocol.values import Trusted, Value

T = TypeVar("T")
R = TypeVar("R")

_Framed = tuple[Unopened, Enveloping]  # of a bundle, its last message

# Clocks this close are taken to agree, so that both sides show the very same deadline.
_AGREEING_MS = 2000
# The items that one read's small bodies may hold as objects, all of which one transaction checks and stores.
_READ_ITEMS = 16 * SLICE
_OWN_CONTENT: dict[str, type[Value]] = {
    channels.ACK: AckContent,
    channels.RESUME: ResumeContent,
    channels.SUPERSEDED: SupersededContent,
}


class Carrier(Hashable, Protocol):
    """What brought the envelopes, as the gate and the inbox see it: a link, or a parcel from a mailbox."""

    node: str
    ip: str
    sighting: Sighting | None

    @property
    def addresses(self) -> tuple[str, ...]: ...

    @property
    def clock_ms(self) -> int: ...

    def refuse(self, error: Invalid) -> None: ...

    def post_unnumbered(self, envelope: Envelope, *, with_seat: bool = True) -> None: ...

    def post_soon(self, name: Hashable, post: Callable[[], None]) -> None: ...


class VerifiedEnvelope(Trusted, frozen=True):
    envelope: Envelope
    body: Body | None
    expired: bool
    origin: Origin
    is_heavy: bool = False  # `Gate.read_in_slices` has yet to give it, or one of `earlier`, its body
    earlier: tuple["VerifiedEnvelope", ...] = ()  # the messages before it in its bundle


def _check_signature(framed: _Framed) -> _Framed:
    framed[0].check_signature()
    return framed


class Gate:
    """Serves one read from one link. It caches seats and holons, which a burst looks up a thousand times."""

    def __init__(self, runtime: Runtime, link: Carrier) -> None:
        assert link.sighting is not None
        self._runtime = runtime
        self._link = link
        self._sighting, self._clock_ms, self._time_ms = link.sighting, link.clock_ms, runtime.clock.time_ms()
        self._agreeing = Origin(link.node, link.ip, link.addresses, 0)
        self._seats: dict[bytes, Seat | None] = {}
        self._holons: set[str] = set()
        self._body_bytes = self._items = 0

    def verify_all(self, frames: Iterable[Enveloping]) -> list[VerifiedEnvelope]:
        """Returns those that pass. It goes stage by stage, as a signature check empties the CPU's caches."""
        unopened = self._passing(self._read_header, frames)
        signed = self._passing(_check_signature, unopened)
        return self._passing(self._read_body, signed)

    def _passing(self, step: Callable[[T], R], items: Iterable[T]) -> list[R]:
        passed = []
        for item in items:
            try:
                passed.append(step(item))
            except Invalid as error:
                self._link.refuse(error)
        return passed

    def _read_header(self, frame: Enveloping) -> _Framed:
        if type(frame) is Carried and frame.seat is not None:
            seat = open_seat(frame.seat)
            self._seats[seat.hash] = seat
        return Unopened.of(frame.signed, frame.body, self._find_seat), frame

    def _read_body(self, framed: _Framed) -> VerifiedEnvelope:
        unopened, frame = framed
        envelope = unopened.with_body_checked()
        header = envelope.header
        if header.to not in self._holons:
            if self._runtime.view.get(HOLONS, header.to.encode()) is None:
                raise Invalid("misaddressed", "an envelope for a holon that does not live here")
            self._holons.add(header.to)
        if envelope.sender == header.to:
            raise Invalid("misaddressed", "an envelope from a holon to itself")
        if envelope.body is None and (header.n is None or header.expires is None):
            raise Invalid("malformed", "only a numbered envelope that can expire may come without its body")
        if type(frame) is not Bundle:
            return self._verified(envelope, frame.at)
        ats_ms = (each.at for each in frame.earlier)
        earlier = tuple(map(self._verified, open_earlier(frame, envelope), ats_ms))
        last = self._verified(envelope, frame.at)
        return last.changed(earlier=earlier, is_heavy=any(each.is_heavy for each in (*earlier, last)))

    def _verified(self, envelope: Envelope, at_ms: int | None) -> VerifiedEnvelope:
        header = envelope.header
        body = None if envelope.body is None else self._read_if_light(envelope.body)
        age_ms = self._sighting.age_ms(at_ms, self._clock_ms)
        expired = envelope.body is None or expiry.has_expired(expiry.lifetime_ms(header), age_ms)
        is_heavy = body is None and envelope.body is not None
        return VerifiedEnvelope(envelope, body, expired, self._origin(header.time, age_ms), is_heavy)

    def _read_if_light(self, encoded: bytes) -> Body | None:
        if not is_light(encoded):
            return None
        body = read_body(encoded)
        self._body_bytes += len(encoded)
        if self._body_bytes > _READ_ITEMS:  # until then, so few bytes cannot hold more items
            for value in body.content.values():
                if type(value) is dict or type(value) is list:
                    self._items += weight(value)
                    if self._items > _READ_ITEMS:
                        return None
        return body

    async def read_in_slices(self, verified: VerifiedEnvelope) -> VerifiedEnvelope:
        """Gives a heavy envelope its body, with the payloads in it packed. It raises Invalid."""
        earlier = [await self.read_in_slices(each) if each.is_heavy else each for each in verified.earlier]
        body = verified.body or await self._body_in_slices(verified)
        return verified.changed(body=body, is_heavy=False, earlier=tuple(earlier))

    async def _body_in_slices(self, verified: VerifiedEnvelope) -> Body:
        name, encoded = verified.envelope.header.kind, verified.envelope.body
        assert encoded is not None
        kind = features_of(self._runtime).envelopes.get(name)
        content = _OWN_CONTENT.get(name, Value) if kind is None else kind.content
        shape = Fields({**fields_of(Body).shapes, "content": fields_of(content)}, drops_others=True)
        return Body.parse(await in_slices(decode_shaped(encoded, shape)))

    def _origin(self, signed_ms: int, age_ms: int | None) -> Origin:
        shift_ms = -self._sighting.skew_ms if age_ms is None else self._time_ms - age_ms - signed_ms
        return self._agreeing if abs(shift_ms) < _AGREEING_MS else self._agreeing.changed(shift_ms=shift_ms)

    def _find_seat(self, seat_hash: bytes) -> Seat | None:
        if seat_hash not in self._seats:
            self._seats[seat_hash] = find_seat(self._runtime.view, seat_hash)
        return self._seats[seat_hash]
