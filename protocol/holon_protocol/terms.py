"""What the envelopes of a task say: public fields in the header, private content in the body.

Fields stand in the order of their encoding, which `encode` then need not sort.
"""

from typing import Annotated, Literal

from pydantic import StringConstraints

from holon_protocol.attachments import Files
from holon_protocol.charters import Domain
from holon_protocol.tasks import Move
from holon_protocol.values import Content, Count, Hash, Ordinal, Payload, Text, TimeMs, Value

TaskId = Annotated[str, StringConstraints(pattern=r"^[a-z0-9][a-z0-9-]{15,63}$")]


class About(Value):
    task: TaskId


class Terms(About):
    """The fields of an offer, and of a counter."""

    price: Count = 0
    stake: Count = 0
    domain: Domain
    deadline: TimeMs | None = None  # by the clock that the header's `time` was read from


class Work(Content):
    """The content of an offer, and of a counter."""

    goal: Text
    text: Text = ""
    files: Files | None = None
    input: Payload = None
    follows: TaskId | None = None
    result_schema: Payload = None


class Acceptance(About):
    offer: Hash


class Outcome(About):
    """The fields of all that ends a task. After acceptance it names that, and so the agreement."""

    cancel: Hash | None = None
    acceptance: Hash | None = None


class Verdict(About):
    acceptance: Hash
    verdict: Literal["good", "bad"]
    revision: Ordinal


class Remark(Content):
    """The content of every other task envelope. For `task.complete`, `data` is the result."""

    data: Payload = None
    text: Text = ""
    files: Files | None = None


_ENDINGS = (Move.REJECT, Move.COMPLETE, Move.FAIL, Move.WITHDRAWN, Move.CANCELLED, Move.EXPIRED)

# The fields and the content of each kind.
SHAPES: dict[Move, tuple[type[About], type[Work | Remark]]] = {
    **dict.fromkeys((Move.OFFER, Move.COUNTER), (Terms, Work)),
    **dict.fromkeys((Move.CANCEL, Move.INPUT, Move.PROGRESS, Move.ASK), (About, Remark)),
    **dict.fromkeys(_ENDINGS, (Outcome, Remark)),
    Move.ACCEPT: (Acceptance, Remark),
    Move.VERDICT: (Verdict, Remark),
}
