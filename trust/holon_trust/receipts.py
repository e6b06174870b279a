"""A receipt: a verdict with the agreement that its subject signed. Anyone can verify one offline.

It holds headers only, so it shows who, when, the domain, price and stake, and nothing of the work. It may
also carry the subject's signed answer to the verdict.
"""

import base64
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

from pydantic import Field

from holon_protocol.encoding import decode, encode
from holon_protocol.envelopes import Envelope, open_envelope
from holon_protocol.errors import Invalid
from holon_protocol.evidence import ANSWER, RECEIPT_BYTES, VerdictAnswer
from holon_protocol.seats import Seat, open_seat
from holon_protocol.tasks import Move, State
from holon_protocol.terms import About, Acceptance, Outcome, Terms, Verdict
from holon_protocol.values import Items, Value

_PREFIX = "holonreceipt1"
_OUTCOMES = {Move.COMPLETE: State.COMPLETED, Move.FAIL: State.FAILED, Move.CANCELLED: State.CANCELLED}


class ReceiptParts(Value):
    """Signed headers, and the seats that signed them."""

    offer: bytes
    acceptance: bytes
    cancel: bytes | None = None
    outcome: bytes | None = None
    verdict: bytes
    seats: Annotated[Items[bytes], Field(max_length=5)]


class _AnswerParts(Value):
    signed: bytes
    seat: bytes


@dataclass(frozen=True, slots=True)
class Answer:
    """The words of a verdict's subject. They are nobody else's, and have no weight."""

    text: str
    signed: bytes
    seat: Seat


@dataclass(frozen=True, slots=True)
class Receipt:
    """Only `open_receipt` makes one, so holding a Receipt means that it verified."""

    encoded: bytes
    requester: str
    worker: str
    terms: Terms
    agreement: bytes  # the hash of the acceptance
    outcome: State | None
    witness: str
    epoch: int  # of the seat that signed the verdict
    verdict: Literal["good", "bad"]
    revision: int
    time_ms: int
    answer: Answer | None = None

    @property
    def subject(self) -> str:
        return self.worker if self.witness == self.requester else self.requester


def make_receipt(
    offer: Envelope,
    acceptance: Envelope,
    verdict: Envelope,
    outcome: Envelope | None,
    cancel: Envelope | None,
) -> Receipt:
    headers = {
        "offer": offer,
        "acceptance": acceptance,
        "verdict": verdict,
        "outcome": outcome,
        "cancel": cancel,
    }
    present = {name: each for name, each in headers.items() if each is not None}
    seats = sorted({each.seat.signed for each in present.values()})
    return open_receipt(encode({"seats": seats, **{name: each.signed for name, each in present.items()}}))


def open_receipt(encoded: bytes) -> Receipt:
    if len(encoded) > RECEIPT_BYTES:
        raise Invalid("oversized", f"a receipt may take {RECEIPT_BYTES} bytes")
    decoded: Any = decode(encoded)
    parts = ReceiptParts.parse(decoded)
    if any(getattr(parts, name) is None for name in parts.model_fields_set):
        raise Invalid("malformed", "a part that a receipt lacks must be left out, not null")
    seats = {seat.hash: seat for seat in map(open_seat, parts.seats)}
    offer = _open(parts.offer, seats, [Move.OFFER])
    requester, worker, terms = offer.sender, offer.header.to, Terms.parse(offer.header.fields)
    if requester == worker:
        raise Invalid("evidence", "it is about its own witness")
    acceptance = _open(parts.acceptance, seats, [Move.ACCEPT])
    _check_between(acceptance, [(worker, requester)], terms, "acceptance")
    if Acceptance.parse(acceptance.header.fields).offer != offer.hash:
        raise Invalid("evidence", "the acceptance is of another offer")
    verdict = _open(parts.verdict, seats, [Move.VERDICT])
    _check_between(verdict, [(requester, worker), (worker, requester)], terms, "verdict")
    said = Verdict.parse(verdict.header.fields)
    if said.acceptance != acceptance.hash:
        raise Invalid("evidence", "the verdict is on another agreement")
    receipt = Receipt(
        encoded=encoded,
        requester=requester,
        worker=worker,
        terms=terms,
        agreement=acceptance.hash,
        outcome=_outcome(parts, seats, acceptance, terms),
        witness=verdict.sender,
        epoch=verdict.seat.epoch,
        verdict=said.verdict,
        revision=said.revision,
        time_ms=verdict.header.time,
    )
    if "answer" in decoded:
        with suppress(Invalid):  # anyone could add a false one, so it must not void the verdict
            return replace(receipt, answer=_open_answer(_AnswerParts.parse(decoded["answer"]), receipt))
    return receipt


def with_answer(receipt: Receipt, signed: bytes, signed_seat: bytes) -> Receipt:
    """The receipt with that `evidence.answer` header in it. It is unchanged if that would be too large."""
    parts: Any = decode(receipt.encoded)
    encoded = encode({**parts, "answer": {"signed": signed, "seat": signed_seat}})
    answer = _open_answer(_AnswerParts(signed=signed, seat=signed_seat), receipt)
    return receipt if len(encoded) > RECEIPT_BYTES else replace(receipt, encoded=encoded, answer=answer)


def _open_answer(parts: _AnswerParts, receipt: Receipt) -> Answer:
    seat = open_seat(parts.seat)
    header = open_envelope(parts.signed, None, {seat.hash: seat}.get).header
    said = VerdictAnswer.parse(header.fields)
    expected = (
        ANSWER,
        receipt.subject,
        receipt.witness,
        receipt.terms.task,
        receipt.agreement,
        receipt.revision,
    )
    if (header.kind, seat.holon, header.to, said.task, said.acceptance, said.revision) != expected:
        raise Invalid("evidence", "it is not the subject's answer to this verdict")
    return Answer(said.text, parts.signed, seat)


def _outcome(
    parts: ReceiptParts, seats: dict[bytes, Seat], acceptance: Envelope, terms: Terms
) -> State | None:
    worker, requester = acceptance.sender, acceptance.header.to
    outcome = None if parts.outcome is None else _open(parts.outcome, seats, _OUTCOMES)
    state = None if outcome is None else _OUTCOMES[Move(outcome.header.kind)]
    # Were the cancel optional, leaving it out would turn a fair `cancelled` into a failure.
    if (state is State.CANCELLED) != (parts.cancel is not None):
        raise Invalid("evidence", "a cancel belongs with exactly the outcome `cancelled`")
    if outcome is not None:
        _check_between(outcome, [(worker, requester)], terms, "outcome")
        named = Outcome.parse(outcome.header.fields)
        if named.acceptance != acceptance.hash:
            raise Invalid("evidence", "the outcome is of another agreement")
        if parts.cancel is not None:
            cancel = _open(parts.cancel, seats, [Move.CANCEL])
            _check_between(cancel, [(requester, worker)], terms, "cancel")
            if named.cancel != cancel.hash:
                raise Invalid("evidence", "the outcome answers another cancel")
    return state


def _open(signed: bytes, seats: dict[bytes, Seat], kinds: Collection[Move]) -> Envelope:
    envelope = open_envelope(signed, None, seats.get)
    if envelope.header.kind not in kinds:
        raise Invalid("evidence", f"{envelope.header.kind} stands where {' or '.join(kinds)} belongs")
    return envelope


def _check_between(envelope: Envelope, pairs: Iterable[tuple[str, str]], terms: Terms, name: str) -> None:
    if (envelope.sender, envelope.header.to) not in pairs or About.parse(
        envelope.header.fields
    ).task != terms.task:
        raise Invalid("evidence", f"the {name} was not signed by its side of this task")


@dataclass(frozen=True, slots=True)
class Contradiction:
    """Two signed statements by one holon that cannot both stand."""

    holon: str
    about: Literal["verdict", "outcome"]


def contradiction(first: Receipt, second: Receipt) -> Contradiction | None:
    if first.agreement != second.agreement:
        return None
    if (first.witness, first.revision) == (
        second.witness,
        second.revision,
    ) and first.verdict != second.verdict:
        return Contradiction(first.witness, "verdict")
    if first.outcome and second.outcome and first.outcome != second.outcome:
        return Contradiction(first.worker, "outcome")
    return None


def write_receipt(encoded: bytes) -> str:
    return _PREFIX + base64.urlsafe_b64encode(encoded).decode().rstrip("=")


def read_receipt(text: str) -> Receipt:
    if len(text) > 4 * RECEIPT_BYTES:
        raise Invalid("oversized", "it is far too long to be a receipt")
    compact = re.sub(r"[\s\ufeff\"'>]", "", text)
    if not compact.startswith(_PREFIX):
        raise Invalid("malformed", f"a receipt starts with '{_PREFIX}'")
    digits = compact.removeprefix(_PREFIX)
    try:
        encoded = base64.urlsafe_b64decode(digits + "=" * (-len(digits) % 4))
        decode(encoded)
    except (ValueError, Invalid):
        encoded = None
    # Writing it again catches all that the decoder passes over.
    if encoded is None or write_receipt(encoded) != compact:
        raise Invalid("malformed", "it has a stray character or is cut short")
    return open_receipt(encoded)
