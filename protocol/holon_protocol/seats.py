"""A seat: the identity key's signed statement of where a holon lives, and which key speaks for it."""

from dataclasses import dataclass
from functools import lru_cache

from holon_protocol import limits
from holon_protocol.encoding import decode, digest, encode
from holon_protocol.errors import Invalid
from holon_protocol.identity import HolonId, Key, id_of, key_of
from holon_protocol.signing import Purpose, sign, unwrap
from holon_protocol.values import Hash, NodeId, Ordinal, Value


class _Payload(Value):
    holon: HolonId
    epoch: Ordinal
    key: Hash
    node: NodeId
    stolen: Ordinal | None = None


@dataclass(frozen=True, slots=True)
class Seat:
    """Only `open_seat` makes one, so holding a Seat means that it verified."""

    holon: str
    epoch: int
    key: bytes
    node: str
    hash: bytes
    signed: bytes
    stolen: int = 0  # the seats up to this epoch are in a thief's hands

    @property
    def rank(self) -> tuple[int, bytes]:
        """Of two seats of one holon, the higher rank wins."""
        return self.epoch, self.hash


def take_seat(identity: Key, epoch: int, signing_key: bytes, node: str, stolen: int = 0) -> Seat:
    payload = _Payload(
        holon=id_of(identity.public), epoch=epoch, key=signing_key, node=node, stolen=stolen or None
    )
    return open_seat(sign(identity, Purpose.SEAT, encode(payload.plain())))


@lru_cache(maxsize=4096)
def open_seat(signed: bytes) -> Seat:
    unverified = unwrap(signed, limits.SEAT_BYTES)
    payload = _Payload.parse(decode(unverified.payload))
    unverified.verify(key_of(payload.holon), Purpose.SEAT)
    stolen = payload.stolen or 0
    if stolen >= payload.epoch:
        raise Invalid("malformed", "a seat can mark only earlier ones as stolen")
    seat_hash = digest(unverified.payload)
    return Seat(payload.holon, payload.epoch, payload.key, payload.node, seat_hash, signed, stolen)
