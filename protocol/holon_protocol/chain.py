"""The hash chain through a holon's history, and the signed head that fixes its end."""

from holon_protocol import limits
from holon_protocol.encoding import decode, digest, encode
from holon_protocol.errors import Invalid
from holon_protocol.identity import Key
from holon_protocol.seats import Seat
from holon_protocol.signing import Purpose, sign, unwrap
from holon_protocol.values import Hash, Ordinal, Value


class Head(Value):
    seat: Hash
    seq: Ordinal
    hash: Hash


def origin(holon: str) -> bytes:
    """Where a chain starts. It names the holon, so that no history can pass for another's."""
    return digest(b"holon/1 history " + holon.encode())


def extend(previous: bytes, event: bytes) -> bytes:
    # The event is hashed apart, so that a pruned event's hash can stand in for it.
    return digest(previous + digest(event))


def sign_head(key: Key, seat: Seat, seq: int, chain_hash: bytes) -> bytes:
    return sign(key, Purpose.HEAD, encode({"seq": seq, "hash": chain_hash, "seat": seat.hash}))


def open_head(signed: bytes, seat: Seat) -> Head:
    unverified = unwrap(signed, limits.HEADER_BYTES)
    head = Head.parse(decode(unverified.payload))
    if head.seat != seat.hash:
        raise Invalid("forged", "the head was signed under another seat")
    unverified.verify(seat.key, Purpose.HEAD)
    return head
