"""Applies one move to a task. Our own moves and the peer's go through the same code."""

from functools import cache
from typing import Any, Literal

from holon_node.core.envelope_kinds import Origin, Postpone, Refuse
from holon_node.core.errors import HolonError
from holon_node.core.features import objection_to
from holon_node.core.hooks import Objection, Proposal
from holon_node.core.reports import as_rfc3339
from holon_node.core.steps import Scope, Step
from holon_node.peering.attachments import references
from holon_node.peering.channels import outbox
from holon_node.peering.connections import peers
from holon_node.work.tasks import records, schemas
from holon_node.work.tasks.records import Conditions, Rating, Record
from holon_protocol import tasks
from holon_protocol.envelopes import Envelope
from holon_protocol.errors import Invalid
from holon_protocol.tasks import OPEN, Act, Course, Move, Side, State
from holon_protocol.terms import About, Outcome, Remark, Terms, Verdict, Work
from holon_protocol.values import Trusted

WHY_CHARACTERS = 2000

_TALK = {
    Move.INPUT: "task.input",
    Move.PROGRESS: "task.progress",
    Move.ASK: "task.asked",
    Move.VERDICT: "task.rated",
}
_WITH_TERMS = (Move.OFFER, Move.COUNTER)
_COMMANDS = {Move.OFFER: "revise", Move.VERDICT: "rate", Move.EXPIRED: None}


class SignedMove(Trusted, frozen=True):
    """A move that is signed. `origin` is None for our own."""

    move: Move
    fields: About
    content: Work | Remark
    envelope: Envelope
    origin: Origin | None = None

    @property
    def act(self) -> Act:
        named = vars(self.fields).get
        return Act(self.move, self.envelope.hash, named("offer"), named("acceptance"), named("cancel"))

    def our_time_ms(self, time_ms: int | None) -> int | None:
        return time_ms if self.origin is None else self.origin.our_time_ms(time_ms)


def commands(record: Record, time_ms: int) -> tuple[str, ...]:
    """What the owner may do now, in the words of the CLI."""
    return _in_words(tasks.moves(record.course, overdue=record.is_late(time_ms)))


@cache
def _in_words(allowed: frozenset[Move]) -> tuple[str, ...]:
    words = (_COMMANDS.get(move, move.removeprefix("task.")) for move in Move if move in allowed)
    return tuple(word for word in words if word is not None)


def check(step: Step, record: Record, move: Move) -> None:
    if move in tasks.moves(record.course, overdue=record.is_late(step.time_ms)):
        return
    state = (
        f"{record.state}{', and being cancelled' if record.course.cancel and record.state in OPEN else ''}"
    )
    allowed = commands(record, step.time_ms)
    command = _COMMANDS.get(move) or move.removeprefix("task.")
    raise HolonError(
        "refused",
        f"The task is {state}, so its {record.side} cannot {command} now.",
        f"It can: {', '.join(allowed)}." if allowed else "There is nothing for it to do.",
    )


def make(
    step: Step,
    record: Record,
    move: Move,
    fields: About,
    content: Work | Remark,
    lifetime_ms: int | None = None,
) -> Record:
    check(step, record, move)
    # A served function starts at once. If it is quick, the requester stores both moves in one commit.
    can_wait = move is Move.ACCEPT and record.claim is not None
    envelope = outbox.post(
        step,
        record.peer,
        move,
        content,
        fields=fields,
        lifetime_ms=lifetime_ms,
        recorded=True,
        can_wait=can_wait,
    )
    made = SignedMove(move, fields, content, envelope)
    course = tasks.make(record.course, made.act, overdue=record.is_late(step.time_ms))
    return apply(step, record, course, made)


def begin(step: Step, peer: str, side: Side, made: SignedMove) -> Record:
    """A task starts with its first offer."""
    course = Course(side=side, offer=made.envelope.hash)
    return apply(step, blank(step, peer, course, made.fields), course, made)


def blank(step: Step, peer: str, course: Course, terms: About) -> Record:
    assert isinstance(terms, Terms)
    conditions = Conditions(domain=terms.domain, price=terms.price, stake=terms.stake)
    return Record(id=terms.task, peer=peer, course=course, conditions=conditions, offered_ms=step.time_ms)


def apply(step: Step, before: Record, course: Course, made: SignedMove) -> Record:
    record, event_type, data = absorb(step, before, course, made)
    record = records.log(step, record, event_type, data, made.envelope)
    if files := made.content.files:
        carry = references.sent if made.origin is None else references.received
        carry(step, record.peer, files, record.last_event or 0)
    return record


def announce_owed(step: Step, record: Record) -> Record:
    if (owed := tasks.owed(course := record.course)) is None:
        return record
    assert record.last_event is not None
    ending = Outcome(task=record.id, acceptance=course.acceptance, cancel=course.cancel)
    return make(step.because_of(record.last_event), record, owed, ending, Remark())


def absorb(
    step: Step, before: Record, course: Course, made: SignedMove
) -> tuple[Record, str, dict[str, Any]]:
    """Works out the new record and its event, and stores the move's content. The caller saves and records."""
    record = before.changed(course=course, overdue=before.is_overdue(step.time_ms))
    data = {key: value for key, value in vars(made.content).items() if value is not None and value != ""}
    if data.pop("files", None):
        data |= references.in_event(made.content.files)
    data["by"] = (record.side if made.origin is None else record.side.other).value
    event_type = _TALK.get(made.move, f"task.{course.state}")
    if made.move in _TALK:
        record = _charge(record, made)
    if made.move in _WITH_TERMS:
        record, terms = _new_terms(step, record, made)
        data |= terms
    elif made.move is Move.VERDICT:
        assert isinstance(made.fields, Verdict)
        record = _rated(step, record, made)
        data |= {"verdict": made.fields.verdict, "revision": made.fields.revision}
    elif made.move is Move.CANCEL:
        event_type = "task.cancel_requested"
    elif before.course.announced in OPEN and course.announced not in OPEN:
        record = _ended(step, record, made)
        if course.state is State.COMPLETED:
            data |= {"result": data.pop("data", None), "result_error": record.result_error}
    if (part := records.part_of(made.move, data["by"])) is not None:
        step.put(records.HEADERS, records.header_key(record.id, part), made.envelope.signed)
    return record, event_type, data


def admit(step: Step, proposal: Proposal, *, anyway: bool) -> None:
    """Checks the trust policy for our own offer or acceptance. The owner can overrule it with `anyway`."""
    if not anyway and (objection := objection_now(step, proposal)) is not None:
        raise HolonError("refused", objection.to_owner, "To go ahead all the same, give --anyway.")


def objection_now(scope: Scope, proposal: Proposal) -> Objection | None:
    """An offer may have waited while its sender was blocked, or lost the permission."""
    if proposal.what == "working":
        try:
            peers.require(scope, proposal.peer, "task", proposal.domain)
        except (Refuse, Postpone):
            return Objection(
                "not-allowed",
                "the sender may no longer offer this",
                "Its requester may no longer offer this.",
            )
    return objection_to(scope, proposal)


def proposal(side: Side, peer: str, task_id: str, terms: Terms | Conditions) -> Proposal:
    what: Literal["offering", "working"] = "offering" if side is Side.REQUESTER else "working"
    return Proposal(what, peer, task_id, terms.domain, terms.price, terms.stake)


def _new_terms(step: Step, record: Record, made: SignedMove) -> tuple[Record, dict[str, Any]]:
    terms, work, key = made.fields, made.content, record.id.encode()
    assert isinstance(terms, Terms) and isinstance(work, Work)
    deadline_ms = made.our_time_ms(terms.deadline)
    conditions = Conditions(
        domain=terms.domain, deadline_ms=deadline_ms, price=terms.price, stake=terms.stake
    )
    data = {
        "domain": terms.domain,
        "deadline": as_rfc3339(deadline_ms),
        "price": terms.price,
        "stake": terms.stake,
    }
    if made.move is Move.COUNTER:
        step.put(records.COUNTERS, key, work)
        return record.changed(counter=conditions), data
    step.put(records.OFFERS, key, work)
    if record.counter is not None:
        step.put(records.COUNTERS, key, None)
    expires_ms = made.our_time_ms(made.envelope.header.expires)
    return record.changed(
        conditions=conditions, counter=None, offered_ms=step.time_ms, expires_ms=expires_ms
    ), data


def _ended(step: Step, record: Record, made: SignedMove) -> Record:
    assert isinstance(made.content, Remark)
    key = record.id.encode()
    step.put(records.ENDINGS, key, made.content)
    # Only the requester checks: a peer's schema could keep a worker busy for hours with one regex.
    if record.state is State.COMPLETED and record.side is Side.REQUESTER:
        work = step.get(records.OFFERS, key)
        if work is not None and work.result_schema is not None:
            return record.changed(result_error=schemas.mismatch(work.result_schema, made.content.data))
    return record


def _rated(step: Step, record: Record, made: SignedMove) -> Record:
    assert isinstance(made.fields, Verdict)
    why = made.content.text[:WHY_CHARACTERS]
    rating = Rating(verdict=made.fields.verdict, revision=made.fields.revision, why=why, time_ms=step.time_ms)
    if made.origin is None:
        return record.changed(our_rating=rating)
    if record.their_rating is None or rating.revision > record.their_rating.revision:
        return record.changed(their_rating=rating)
    return record


def _charge(record: Record, made: SignedMove) -> Record:
    cost = max(len(made.envelope.body or b""), records.REMARK_BYTES)
    if made.origin is not None:
        if record.their_talk_bytes + cost > records.TALK_BYTES:
            raise Invalid("task", "more was said about one task than the limit allows")
        return record.changed(their_talk_bytes=record.their_talk_bytes + cost)
    # Verdicts may use the last part, so that a long task can still be rated.
    reserve = 0 if made.move is Move.VERDICT else 64 * records.REMARK_BYTES
    if record.our_talk_bytes + cost > records.TALK_BYTES - reserve:
        raise HolonError(
            "refused",
            f"This side has reached the limit for one task: {records.TALK_BYTES >> 20} MiB, or "
            f"{records.TALK_BYTES // records.REMARK_BYTES:,} remarks.",
            "End the task, or go on in messages.",
        )
    return record.changed(our_talk_bytes=record.our_talk_bytes + cost)
