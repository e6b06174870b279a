"""A card: a holon's signed introduction, which anyone may pass on."""

from dataclasses import dataclass
from functools import lru_cache

from holon_protocol import limits
from holon_protocol.charters import Charter, Name
from holon_protocol.encoding import decode, encode
from holon_protocol.errors import NotAllowed
from holon_protocol.identity import Key
from holon_protocol.seats import Seat, open_seat
from holon_protocol.signing import Purpose, sign, unwrap
from holon_protocol.skills import Outline, SkillSummary
from holon_protocol.values import Addresses, NodeId, Ordinal, Value, Word


class Mailbox(Value):
    """Where parcels for a holon may be left while it is away."""

    node: NodeId
    addresses: Addresses


class Profile(Value):
    """What a holon says of itself. `kind` is `software`, `human` or `team`."""

    name: Name
    kind: Word
    charter: Charter
    published: bool = False
    mailbox: Mailbox | None = None
    skills: Outline | None = None

    @property
    def skill_summaries(self) -> tuple[SkillSummary, ...]:
        return self.skills.summaries if self.skills else ()


class _Payload(Profile):
    revision: Ordinal
    seat: bytes


@dataclass(frozen=True, slots=True)
class Card:
    """Only `open_card` makes one, so holding a Card means that it and its seat verified."""

    profile: Profile
    revision: int
    seat: Seat
    signed: bytes

    @property
    def holon(self) -> str:
        return self.seat.holon

    def supersedes(self, other: "Card") -> bool:
        return (self.seat.rank, self.revision) > (other.seat.rank, other.revision)


def issue_card(key: Key, seat: Seat, profile: Profile, revision: int) -> Card:
    payload = {**profile.plain(), "revision": revision, "seat": seat.signed}
    signed = sign(key, Purpose.CARD, encode(payload))
    if len(signed) > limits.CARD_BYTES:
        raise NotAllowed(f"the card would take {len(signed)} bytes, and {limits.CARD_BYTES} is the limit")
    return open_card(signed)


@lru_cache(maxsize=256)
def open_card(signed: bytes) -> Card:
    unverified = unwrap(signed, limits.CARD_BYTES)
    decoded = decode(unverified.payload)
    payload = _Payload.parse(decoded)
    seat = open_seat(payload.seat)
    unverified.verify(seat.key, Purpose.CARD)
    return Card(Profile.parse(decoded), payload.revision, seat, signed)
