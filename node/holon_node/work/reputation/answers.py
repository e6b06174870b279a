"""A verdict's subject may answer it once. The answer goes to the rater, and into the receipt."""

from holon_node.core.envelope_kinds import Arrival, EnvelopeKind
from holon_node.core.errors import HolonError
from holon_node.core.steps import Scope, Step
from holon_node.peering.channels import outbox
from holon_node.work.reputation import evidence_store, receipt_intake, thefts
from holon_node.work.tasks import Record, records
from holon_protocol import evidence
from holon_protocol.envelopes import Envelope
from holon_protocol.evidence import VerdictAnswer
from holon_protocol.values import Value
from holon_trust.receipts import open_receipt, with_answer


def give(step: Step, record: Record, text: str) -> Record:
    rating, acceptance = record.their_rating, record.course.acceptance
    if rating is None or acceptance is None:
        problem = "The other side has given no verdict on this task, so there is nothing to answer."
        raise HolonError("refused", problem, "To answer a question in a task, use `holon-node task input`.")
    if rating.answer:
        problem = "That verdict has been answered, and a signed answer cannot be taken back."
        raise HolonError("refused", problem, "You can answer again if the verdict is revised.")
    fields = VerdictAnswer(task=record.id, acceptance=acceptance, revision=rating.revision, text=text)
    envelope = outbox.post(step, record.peer, evidence.ANSWER, Value(), fields=fields, recorded=True)
    return _store(step, record.changed(their_rating=rating.changed(answer=text)), fields, envelope)


def _came(step: Step, arrival: Arrival[VerdictAnswer, Value]) -> None:
    said, record = arrival.fields, records.get(step, arrival.fields.task)
    if record is None or (record.peer, record.course.acceptance) != (arrival.sender, said.acceptance):
        step.runtime.refused["unknown-task"] += 1
    elif (rating := record.our_rating) and rating.revision == said.revision and not rating.answer:
        _store(step, record.changed(our_rating=rating.changed(answer=said.text)), said, arrival.envelope)


def _store(step: Step, record: Record, said: VerdictAnswer, envelope: Envelope) -> Record:
    encoded = step.get(evidence_store.RECEIPTS, receipt_intake.key_of(said.acceptance, envelope.header.to))
    if encoded is not None and (receipt := open_receipt(encoded)).revision == said.revision:
        receipt_intake.keep(step, with_answer(receipt, envelope.signed, envelope.seat.signed), step.id, 0)
    by = record.side if envelope.sender == step.id else record.side.other
    data = {"by": by.value, "text": said.text, "revision": said.revision}
    return records.log(step, record, "task.verdict_answered", data, envelope)


def text_of(scope: Scope, key: bytes) -> str | None:
    """The answer in a stored receipt, unless it was signed with a key that is known to be stolen."""
    encoded = scope.get(evidence_store.RECEIPTS, key)
    if encoded is None or (answer := open_receipt(encoded).answer) is None:
        return None
    mark = thefts.marking_seat(scope, answer.seat.holon)
    return None if mark is not None and answer.seat.epoch <= mark.stolen else answer.text


KIND = EnvelopeKind(evidence.ANSWER, VerdictAnswer, Value, _came)
