"""The gaps that pruning leaves in a history, and the signed checkpoint that covers them all.

A list of the gaps would grow with every event that is kept, and be signed again at every cut. The
checkpoint holds a hash of the set instead (MuHash): a product, which takes a gap in or out in one step.
"""

import hashlib
from collections.abc import Iterable
from typing import Annotated, NamedTuple

from pydantic import Field

from holon_protocol import limits
from holon_protocol.encoding import decode, encode
from holon_protocol.errors import Invalid
from holon_protocol.identity import Key
from holon_protocol.seats import Seat
from holon_protocol.signing import Purpose, sign, unwrap
from holon_protocol.values import Hash, Value

PRIME = 2**3072 - 1103717
NO_GAPS = 1

_PRODUCT_BYTES = 384


class Gap(NamedTuple):
    """A run of pruned events. `before` fixes the kept events that lead up to it."""

    first: int
    last: int
    before: bytes  # the chain's hash at `first - 1`
    after: bytes  # and at `last`


class Checkpoint(Value):
    seat: Hash
    gaps: Annotated[bytes, Field(min_length=_PRODUCT_BYTES, max_length=_PRODUCT_BYTES)]


def with_gaps(product: int, gaps: Iterable[Gap]) -> int:
    for gap in gaps:
        named = b"holon/1 gap" + gap.first.to_bytes(8) + gap.last.to_bytes(8) + gap.before + gap.after
        product = product * int.from_bytes(hashlib.shake_256(named).digest(_PRODUCT_BYTES)) % PRIME
    return product


def without_gaps(product: int, gaps: Iterable[Gap]) -> int:
    return product * pow(with_gaps(NO_GAPS, gaps), -1, PRIME) % PRIME


def sign_checkpoint(key: Key, seat: Seat, product: int) -> bytes:
    checkpoint = Checkpoint(seat=seat.hash, gaps=product.to_bytes(_PRODUCT_BYTES))
    return sign(key, Purpose.CHECKPOINT, encode(checkpoint.plain()))


def open_checkpoint(signed: bytes | None, seat: Seat) -> int:
    """The product that it vouches for. A history that was never pruned has no checkpoint."""
    if signed is None:
        return NO_GAPS
    unverified = unwrap(signed, limits.HEADER_BYTES)
    checkpoint = Checkpoint.parse(decode(unverified.payload))
    if checkpoint.seat != seat.hash:
        raise Invalid("forged", "the checkpoint was signed under another seat")
    unverified.verify(seat.key, Purpose.CHECKPOINT)
    return int.from_bytes(checkpoint.gaps)
