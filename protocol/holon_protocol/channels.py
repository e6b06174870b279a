"""A channel: numbered envelopes from one seat to one holon, recorded exactly once and in order."""

from enum import Enum, auto
from typing import Annotated, Protocol

from pydantic import Field

from holon_protocol.envelopes import Envelope, Header
from holon_protocol.values import Count, Hash, Text, Value, Word

RESUME = "channel.resume"
ACK = "channel.ack"
SUPERSEDED = "channel.superseded"
REFUSAL = "channel.refusal"


class Position(Value):
    """An envelope's place on a channel. Before the first one, `n` is 0 and there is no hash."""

    n: Count = 0
    hash: Hash | None = None


class Placed(Protocol):
    """Anything that has a Position's two fields."""

    @property
    def n(self) -> int: ...

    @property
    def hash(self) -> bytes | None: ...


class Resume(Position):
    """The sender's last acknowledged envelope, so the oldest unacknowledged one is `n` + 1."""

    channel: Hash  # the seat that the channel runs from


class ResumeContent(Value):
    seat: bytes | None = None  # the channel's, when that is an earlier one


class Ack(Position):
    """The receiver's last stored envelope."""

    channel: Hash
    resumed: bool = False  # it answers a resume, so all that was sent before that has been seen
    singly: bool | None = None  # a bundle was not taken, since a message in it would be refused


class AckContent(Value):
    last: bytes | None = None  # the signed header at that position
    resume: bytes | None = None  # after a gap, the signed header of the resume that gave that position


class SupersededContent(Value):
    seat: bytes


class Refusal(Value):
    reason: Word


class RefusalContent(Value):
    refused: bytes  # the signed header
    detail: Annotated[Text, Field(max_length=500)] = ""


class Fit(Enum):
    NEXT = auto()
    BEHIND = auto()  # a duplicate, or a clone's different envelope: only the sender can tell which
    APART = auto()


def fit(cursor: Placed, header: Header) -> Fit:
    """A receiver takes only NEXT, and answers all three with its cursor."""
    assert header.n is not None
    if header.n <= cursor.n:
        return Fit.BEHIND
    return Fit.NEXT if header.n == cursor.n + 1 and header.prev == cursor.hash else Fit.APART


def is_gap(cursor: Placed, resume: Resume) -> bool:
    """Whether the sender holds an acknowledgement beyond our cursor, which means that we were restored."""
    return resume.n > cursor.n and resume.hash is not None


class Meaning(Enum):
    DELIVERED = auto()
    STALE = auto()
    FOREIGN = auto()  # the receiver holds something that this copy never sent


def read_ack(ack: Position, acknowledged: Position, sent_hash: bytes | None) -> Meaning:
    """`sent_hash` is that of our own envelope numbered `ack.n`, if we have made one."""
    if ack.n < acknowledged.n:
        return Meaning.STALE
    if ack.n == 0 or (sent_hash is not None and ack.hash == sent_hash):
        return Meaning.DELIVERED
    return Meaning.FOREIGN


def proves_another_copy(ours: Envelope, ack: Position, receiver: str) -> bool:
    """A FOREIGN ack is only a claim. It is proof if it shows that header under our own signature."""
    return ours.header.to == receiver and ours.header.n == ack.n and ours.hash == ack.hash


def proves_another_resume(ours: Envelope, ack: Ack, receiver: str) -> bool:
    """Our own resume from that position is proof too: only a copy that got that far could sign it."""
    if (ours.header.kind, ours.header.to) != (RESUME, receiver):
        return False
    told = Resume.parse(ours.header.fields)
    return (told.channel, told.n, told.hash) == (ack.channel, ack.n, ack.hash)
