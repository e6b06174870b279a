"""How a feature declares a kind of envelope, and what its handler is given."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from holon_node.core.steps import Scope, Step
from holon_protocol import limits
from holon_protocol.envelopes import Envelope
from holon_protocol.values import Trusted, Value

F = TypeVar("F", bound=Value)
C = TypeVar("C", bound=Value)


class Refuse(Exception):
    """Raised by a handler. The envelope uses up its number, and its sender is told why."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason
        self.detail = detail


class Postpone(Exception):
    """Raised by a handler. The envelope is not acknowledged, so it will come again."""


class Origin(Trusted, frozen=True):
    """What the link knows of an envelope's journey."""

    node: str
    ip: str
    addresses: tuple[str, ...]  # where that node may be dialled
    shift_ms: int  # turns the times in its header into ours

    def our_time_ms(self, their_time_ms: int | None) -> int | None:
        return None if their_time_ms is None else min(max(their_time_ms + self.shift_ms, 0), limits.TIME_MS)


class Arrival(Trusted, Generic[F, C], frozen=True):
    """An envelope that has passed the gate."""

    envelope: Envelope
    fields: F
    content: C
    origin: Origin

    @property
    def sender(self) -> str:
        return self.envelope.sender


@dataclass(frozen=True, slots=True)
class Refused(Generic[F, C]):
    """An envelope that used up its number without being taken."""

    envelope: Envelope
    fields: F
    content: C | None  # None if the body is not available
    peer: str
    reason: str
    detail: str
    sent_as: int | None = None  # at the sender: the event that sent it
    refusal: Envelope | None = None  # at the sender: the envelope that says so

    @property
    def expired(self) -> bool:
        return self.reason == "expired"


@dataclass(frozen=True)
class EnvelopeKind(Generic[F, C]):
    name: str
    fields: type[F]
    content: type[C]
    receive: Callable[[Step, Arrival[F, C]], None]
    numbered: bool = True
    refusing: Callable[[Step, Refused[F, C]], None] | None = None  # runs at the receiver
    refused: Callable[[Step, Refused[F, C]], None] | None = None  # runs at the sender
    unstored: Callable[[Scope, Arrival[F, C]], None] | None = None


def unstored_kind(
    name: str, fields: type[F], content: type[C], receive: Callable[[Scope, Arrival[F, C]], None]
) -> EnvelopeKind[F, C]:
    """A kind that is handled without a commit, so it works on a full disk.

    It is unnumbered, and is accepted only between holons that have a channel.
    """
    return EnvelopeKind(name, fields, content, receive, numbered=False, unstored=receive)
