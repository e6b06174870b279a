"""What holons say to each other about third parties: receipts, vouches and notices of harm."""

from typing import Annotated

from pydantic import Field

from holon_protocol.charters import Domain
from holon_protocol.identity import HolonId
from holon_protocol.terms import TaskId
from holon_protocol.values import Hash, Items, Ordinal, Text, TimeMs, Value

RECEIPTS = "evidence.receipts"
VOUCHES = "evidence.vouches"
ANSWER = "evidence.answer"
NOTICE = "harm.notice"

# Five headers and five seats at their limits, so that no side can pad its way out of a receipt.
RECEIPT_BYTES = 26 * 1024
BATCH = 64
HOPS = 4  # as far as credibility reaches
VOUCHED = 1000
HARM_DEPTH = 8
ANSWER_CHARACTERS = 500  # in any script, these fit in a signed header
# With a card at its limit, these still fit in a stranger's frame.
REFERENCES = 8
REFERENCE_BYTES = 4096

# Receipts that a holon shows about itself.
References = Annotated[
    Items[Annotated[bytes, Field(max_length=REFERENCE_BYTES)]], Field(max_length=REFERENCES)
]


class VerdictAnswer(Value):
    """What a verdict's subject says to it. It is all in the header, so that anyone can verify it."""

    task: TaskId
    acceptance: Hash
    revision: Ordinal  # of the verdict
    text: Annotated[Text, Field(min_length=1, max_length=ANSWER_CHARACTERS)]


class Relayed(Value):
    receipt: bytes
    hops: Ordinal  # 1 from one of the task's two sides
    seats: Annotated[Items[bytes], Field(max_length=2)] | None = None  # with which its sides marked thefts


class ReceiptsContent(Value):
    receipts: Annotated[Items[Relayed], Field(max_length=BATCH)]


class Vouch(Value):
    subject: HolonId
    domain: Domain | None = None
    time: TimeMs


class VouchesContent(Value):
    """All of the sender's vouches. It replaces the list before it."""

    vouches: Annotated[Items[Vouch], Field(max_length=VOUCHED)]


class Notice(Value):
    harm: Hash  # the same all along one trace
    envelope: Hash  # the recipient's own envelope, which led to the harm
    depth: Ordinal  # 1 from the holon that was harmed


class NoticeContent(Value):
    event: Ordinal | None = None  # that envelope's cause, which finds it in the recipient's history
    text: Annotated[Text, Field(max_length=2000)] = ""
