"""An envelope: a small signed header, and beside it a body that the header binds by hash.

A third party can check a header without learning anything that the body says.
"""

from collections.abc import Callable, Sequence
from itertools import repeat
from typing import Annotated, Any, Self

import cbor2
from pydantic import Field

from holon_protocol import limits
from holon_protocol.encoding import decode, digest, encode
from holon_protocol.errors import Invalid, NotAllowed
from holon_protocol.identity import HolonId, Key
from holon_protocol.seats import Seat
from holon_protocol.signing import Purpose, Unverified, sign, unwrap
from holon_protocol.values import Hash, Ordinal, TimeMs, Trusted, Value, Word

SALT_BYTES = 16
CHAIN_BYTES = 8


class Header(Value):
    # In the order of their encoding, which `encode` then need not sort.
    n: Ordinal | None = None
    v: int
    to: HolonId
    body: Hash
    kind: Word
    prev: Hash | None = None
    seat: Hash
    time: TimeMs
    fields: dict[str, Any] | None = None
    expires: TimeMs | None = None


class Body(Value):
    salt: Annotated[bytes, Field(min_length=SALT_BYTES, max_length=SALT_BYTES)]
    cause: Ordinal | None = None  # the event in the sender's history that sent this
    chain: Annotated[bytes, Field(min_length=CHAIN_BYTES, max_length=CHAIN_BYTES)] | None = None
    depth: Ordinal | None = None  # the automatic runs, in any holon, that led to this one after another
    content: dict[str, Any]


class Envelope(Trusted, frozen=True):
    header: Header
    hash: bytes
    seat: Seat
    signed: bytes  # empty if it has `bundled`
    body: bytes | None  # None when it was withheld or pruned
    sender: str
    bundled: dict[str, bytes] | None = None  # the proof of a message that came with no signature of its own


def seal(
    key: Key,
    seat: Seat,
    *,
    kind: str,
    to: str,
    time_ms: int,
    body: Body,
    fields: Value | None = None,
    n: int | None = None,
    prev: bytes | None = None,
    expires_ms: int | None = None,
) -> Envelope:
    bodies = [encode_body(_present(body))]
    return seal_series(
        key,
        seat,
        kind=kind,
        to=to,
        time_ms=time_ms,
        bodies=bodies,
        fields=fields,
        n=n,
        prev=prev,
        expires_ms=expires_ms,
    )[0]


def encode_body(body: dict[str, Any]) -> bytes:
    encoded = encode(body)
    if len(encoded) > limits.BODY_BYTES:
        raise NotAllowed(f"it takes {len(encoded):,} bytes, and {limits.BODY_BYTES:,} is the limit")
    return encoded


def seal_series(
    key: Key,
    seat: Seat,
    *,
    kind: str,
    to: str,
    time_ms: int,
    bodies: Sequence[bytes],
    fields: Value | None = None,
    n: int | None = None,
    prev: bytes | None = None,
    expires_ms: int | None = None,
) -> list[Envelope]:
    """Consecutive envelopes of a channel, from the number `n` on, that differ only in their bodies."""
    header = Header(
        v=limits.VERSION,
        kind=kind,
        seat=seat.hash,
        to=to,
        time=time_ms,
        body=digest(bodies[0]),
        n=n,
        prev=prev,
        expires=expires_ms,
        fields=None if fields is None else fields.plain(),
    )
    write = cbor2.dumps if fields is None else encode  # only the fields can be out of order
    headers, payloads = [header], [write(_present(header))]
    hashes = [digest(payloads[0])]
    for number, body in enumerate(bodies[1:], (n or 0) + 1):
        headers.append(header := header.changed(n=number, body=digest(body), prev=hashes[-1]))
        payloads.append(write(_present(header)))
        hashes.append(digest(payloads[-1]))
    # In a loop of its own: signing empties the CPU's caches, and costs half as much again amid other work.
    signed = [sign(key, Purpose.ENVELOPE, payload) for payload in payloads]
    if (size := len(signed[-1])) > limits.HEADER_BYTES:
        raise NotAllowed(f"its header takes {size:,} bytes, and {limits.HEADER_BYTES:,} is the limit")
    return list(map(Envelope, headers, hashes, repeat(seat), signed, bodies, repeat(seat.holon)))


def _present(flat: Header | Body) -> dict[str, Any]:
    """As `plain`, but it does not copy the content."""
    return {name: value for name, value in vars(flat).items() if value is not None}


def open_envelope(signed: bytes, body: bytes | None, find_seat: Callable[[bytes], Seat | None]) -> Envelope:
    """Checks the signature over the bytes received, and the body against its hash."""
    unopened = Unopened.of(signed, body, find_seat)
    unopened.check_signature()
    return unopened.with_body_checked()


class Unopened(Trusted, frozen=True):
    """The three steps of `open_envelope`, for a reader that takes many envelopes through each in turn."""

    unverified: Unverified
    header: Header
    seat: Seat
    signed: bytes
    body: bytes | None

    @classmethod
    def of(cls, signed: bytes, body: bytes | None, find_seat: Callable[[bytes], Seat | None]) -> Self:
        unverified = unwrap(signed, limits.HEADER_BYTES)
        header, seat = read_header(unverified.payload, find_seat)
        return cls(unverified, header, seat, signed, body)

    def check_signature(self) -> None:
        self.unverified.verify(self.seat.key, Purpose.ENVELOPE)

    def with_body_checked(self) -> Envelope:
        header, body, seat = self.header, self.body, self.seat
        if body is not None:
            if len(body) > limits.BODY_BYTES:
                raise Invalid("oversized", f"a body of {len(body)} bytes")
            if digest(body) != header.body:
                raise Invalid("forged", "the body is not the one that was signed")
        return Envelope(header, digest(self.unverified.payload), seat, self.signed, body, seat.holon)


def read_header(payload: bytes, find_seat: Callable[[bytes], Seat | None]) -> tuple[Header, Seat]:
    """With the seat that it names. No signature has been checked."""
    decoded = decode(payload)
    # Ahead of the shape, which another version may change without being malformed.
    if type(decoded) is dict and type(version := decoded.get("v")) is int and version != limits.VERSION:
        raise Invalid("version", f"an envelope of version {version}")
    header = Header.parse(decoded)
    if (header.prev is None) != (header.n in (None, 1)):
        raise Invalid("malformed", "`prev` belongs on exactly the envelopes numbered 2 and up")
    seat = find_seat(header.seat)
    if seat is None or seat.hash != header.seat:
        raise Invalid("stranger", "an envelope from an unknown seat")
    return header, seat


def read_body(body: bytes) -> Body:
    return Body.parse(decode(body))
