"""How two holons become peers, and stop being peers.

Requests and answers are unnumbered and may be lost, repeated or crossed. Each attempt to connect
has a *round*, which tells a repeat from a new request, and a late goodbye from a current one.
"""

from enum import Enum, StrEnum, auto
from typing import Annotated

from pydantic import Field, StringConstraints

from holon_protocol import limits
from holon_protocol.evidence import References
from holon_protocol.values import Addresses, Items, Ordinal, Text, Value, Word

REQUEST = "connection.request"
ANSWER = "connection.answer"
CLOSED = "connection.closed"
CARD = "connection.card"
ALLOWED = "connection.allowed"
INTRODUCTION = "connection.introduction"

SECRET_BYTES = 16

Secret = Annotated[bytes, Field(min_length=SECRET_BYTES, max_length=SECRET_BYTES)]
Note = Annotated[Text, Field(max_length=500)]
Permissions = Annotated[
    Items[Annotated[str, StringConstraints(min_length=1, max_length=128)]],
    Field(max_length=limits.PERMISSIONS),
]


class State(StrEnum):
    REQUESTED = "requested"  # we asked, and wait for them
    PENDING = "pending"  # they asked, and wait for our owner
    CONNECTED = "connected"
    DISCONNECTED = "disconnected"
    BLOCKED = "blocked"


class Round(Value):
    round: Ordinal


class RequestContent(Value):
    card: bytes
    allowed: Permissions = ()  # what the recipient will be allowed to do at the sender
    secret: Secret | None = None
    note: Note = ""
    references: References | None = None


class Answer(Value):
    round: Ordinal  # of the request
    outcome: Word  # accepted, pending or declined
    reason: Word | None = None
    latest: Ordinal | None = None  # the answerer's own round, if that is higher


class AnswerContent(Value):
    card: bytes | None = None
    allowed: Permissions = ()
    references: References | None = None


class CardContent(Value):
    card: bytes


class AllowedContent(Value):
    allowed: Permissions


class IntroductionContent(Value):
    card: bytes
    addresses: Addresses = ()
    note: Note = ""


class Handling(Enum):
    JUDGE = auto()  # by ticket, by policy, or by the owner
    ACCEPT = auto()
    DECLINE = auto()
    STALE = auto()


def handle_request(state: State | None, our_round: int, their_round: int) -> Handling:
    match state:
        case State.BLOCKED:
            return Handling.DECLINE
        case State.CONNECTED | State.REQUESTED:
            return Handling.ACCEPT
        case State.DISCONNECTED if their_round <= our_round:
            return Handling.STALE
    return Handling.JUDGE


def closing_applies(state: State, our_round: int, their_round: int) -> bool:
    return state in (State.CONNECTED, State.PENDING) and their_round >= our_round
