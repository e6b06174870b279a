"""The envelopes by which two holons reconcile their tasks after one of them was restored from a backup."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from holon_protocol.encoding import digest, encode
from holon_protocol.tasks import Course, State
from holon_protocol.terms import TaskId
from holon_protocol.values import Items, Ordinal, Text, Value

COMPARE = "task.compare"
COMPARED = "task.compared"
RECALL = "task.recall"

PAGE_TASKS = 256

# Ids sort as bytes, and these two sort outside them all.
FIRST, LAST = "", "~"
Bound = Annotated[Text, Field(pattern=r"^[a-z0-9~-]{0,64}$")]


class CompareContent(Value):
    """All of the sender's tasks with the recipient whose ids are above `after`, up to `through`."""

    after: Bound
    through: Bound
    tasks: Annotated[dict[TaskId, bytes], Field(max_length=PAGE_TASKS)]
    epoch: Ordinal | None = None  # the sender's, when its inquiry opened


class ComparedContent(Value):
    through: Bound
    epoch: Ordinal | None = None  # that of the question


class Recalled(Value):
    signed: bytes
    body: bytes | None = None


def _as_state(word: str) -> State:
    """pydantic refuses the enum itself as a validator, given the signature that it has on Python 3.13."""
    return State(word)


class RecallContent(Value):
    """One side's record of a task, as the signed moves that made it."""

    state: Annotated[State, BeforeValidator(_as_state)] | None = None  # None if it has no such task
    answer: bool = False
    moves: Annotated[Items[Recalled], Field(max_length=7)] = ()
    seats: Annotated[Items[bytes], Field(max_length=7)] = ()


def fingerprint(course: Course, requester_verdict: str, worker_verdict: str) -> bytes:
    """Equal on both sides when they agree. A verdict is like `good 2`, or empty."""
    hashes = [each or b"" for each in (course.offer, course.acceptance, course.cancel)]
    return digest(encode([course.announced.value, *hashes, requester_verdict, worker_verdict]))[:16]
