"""The requester's commands, and the verdict that either side gives."""

import base64
from itertools import islice
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from holon_node.core.durations import duration_ms
from holon_node.core.events import causes_of, check_cause
from holon_node.core.idempotency import OnceKey, once
from holon_node.core.operations import Exposure, command
from holon_node.core.reports import Duration, Reference, TypedDomain, clean_lower
from holon_node.core.steps import Step
from holon_node.peering.attachments import FileReferences, references
from holon_node.peering.channels import outbox
from holon_node.peering.connections import peers
from holon_node.work.tasks import moves, records, schemas, skills
from holon_node.work.tasks.exposure import BY_DOMAIN, MOVE
from holon_node.work.tasks.moves import SignedMove
from holon_node.work.tasks.records import Conditions, Record, TaskReference
from holon_node.work.tasks.settings import SETTINGS
from holon_node.work.tasks.task_reports import Task, packed_report
from holon_protocol.tasks import Move, Side
from holon_protocol.terms import About, Remark, Terms, Verdict, Work
from holon_protocol.values import Count, Data, Ordinal, Payload, Text

_FORGOTTEN_REVISIONS = 1000
_CAUSES = 200

Goal = Annotated[Text, Field(min_length=1)]


@command(
    "task.offer",
    after_loading=True,
    role="operate",
    code=Exposure("once", scope=BY_DOMAIN, agent_action=True),
)
def offer(
    step: Step,
    peer: Reference,
    goal: Goal,
    *,
    domain: TypedDomain,
    input: Payload = None,
    files: FileReferences = (),
    result_schema: Data = None,
    deadline: Duration | None = None,
    expires: Duration | None = None,
    price: Count = 0,
    stake: Count = 0,
    follows: TaskReference | None = None,
    part_of: TaskReference | None = None,
    anyway: bool = False,
    cause: Ordinal | None = None,
    key: OnceKey | None = None,
) -> Task:
    """Offers a peer work. `deadline` is for the result and `expires` for the agreement, both from now.

    `part_of` is a task of ours that this one helps with. `anyway` overrules the trust policy, and sends an
    input that does not fit the peer's skill.
    """
    worker = peers.connected_peer(step, peer)
    if result_schema is not None:
        schemas.check_schema(result_schema)
    earlier = None if follows is None else records.find(step, follows)
    whole = None if part_of is None else records.find(step, part_of)
    cause = cause or next((each.last_event for each in (whole, earlier) if each), None)
    if cause is not None:
        step = step.because_of(check_cause(step, cause), step.source)

    attached = references.named(step, files)

    def send() -> str:
        if not anyway:
            skills.check_input(step, worker.id, domain, input)
        conditions = Conditions(domain=domain, price=price, stake=stake)
        terms = changed_terms(step, _new_id(step), conditions, deadline, None, None)
        moves.admit(step, moves.proposal(Side.REQUESTER, worker.id, terms.task, terms), anyway=anyway)
        if (parent := whole or _working_on(step)) is not None:
            step.put(records.SUBTASKS, f"{parent.id} {terms.task}".encode(), b"")
        work = Work(
            goal=goal,
            input=input,
            result_schema=result_schema,
            follows=earlier.id if earlier else None,
            files=attached,
        )
        lifetime_ms = _lifetime_ms(step, expires)
        envelope = outbox.post(
            step, worker.id, Move.OFFER, work, fields=terms, lifetime_ms=lifetime_ms, recorded=True
        )
        return moves.begin(step, worker.id, Side.REQUESTER, SignedMove(Move.OFFER, terms, work, envelope)).id

    request = [Move.OFFER, worker.id, goal, domain, input, result_schema, deadline, price, stake]
    request += [each.plain() for each in attached or ()]
    return packed_report(step, records.find(step, once(step, key, request, send)))


@command("task.revise", after_loading=True, role="operate", code=MOVE)
def revise(
    step: Step,
    id: TaskReference,
    *,
    goal: Goal | None = None,
    input: Payload = None,
    deadline: Duration | None = None,
    expires: Duration | None = None,
    price: Count | None = None,
    stake: Count | None = None,
    text: Text = "",
    anyway: bool = False,
) -> Task:
    """Offers again after a counter: on the countered terms, but for those given here."""
    record = records.find(step, id)
    moves.check(step, record, Move.OFFER)
    countered = step.get(records.COUNTERS, record.id.encode())
    assert countered is not None and record.counter is not None
    # The domain and the result's schema stay ours, whatever the counter says.
    conditions = record.counter.changed(domain=record.conditions.domain)
    terms = changed_terms(step, record.id, conditions, deadline, price, stake)
    moves.admit(step, moves.proposal(Side.REQUESTER, record.peer, record.id, terms), anyway=anyway)
    work = changed_work(
        step, record, goal or countered.goal, countered.input if input is None else input, text
    )
    if not anyway:
        skills.check_input(step, record.peer, record.conditions.domain, work.input)
    return packed_report(step, moves.make(step, record, Move.OFFER, terms, work, _lifetime_ms(step, expires)))


@command("task.cancel", role="operate", code=MOVE)
def cancel(step: Step, id: TaskReference, text: Text = "") -> Task:
    """Asks the worker to stop. It ends as withdrawn or cancelled, unless the result comes first."""
    record = records.find(step, id)
    return packed_report(
        step, moves.make(step, record, Move.CANCEL, About(task=record.id), Remark(text=text))
    )


@command("task.input", role="operate", code=MOVE)
def send_input(
    step: Step, id: TaskReference, text: Text = "", *, data: Payload = None, files: FileReferences = ()
) -> Task:
    """Gives the worker more to go on, or answers its question."""
    record = records.find(step, id)
    remark = Remark(text=text, data=data, files=references.named(step, files))
    return packed_report(step, moves.make(step, record, Move.INPUT, About(task=record.id), remark))


@command("task.rate", role="operate", code=MOVE)
def rate(
    step: Step,
    id: TaskReference,
    verdict: Annotated[Literal["good", "bad"], BeforeValidator(clean_lower)],
    *,
    why: Annotated[Text, Field(max_length=moves.WHY_CHARACTERS)] = "",
) -> Task:
    """Signs a verdict on the other side, or revises ours. The task must have ended, or be overdue."""
    return packed_report(step, give_verdict(step, records.find(step, id), verdict, why))


def give_verdict(step: Step, record: Record, verdict: Literal["good", "bad"], why: str) -> Record:
    moves.check(step, record, Move.VERDICT)
    assert record.course.acceptance is not None
    revision = 1 if record.our_rating is None else record.our_rating.revision + 1
    if records.is_in_doubt(step, record):  # two verdicts under one revision would count as a lie
        revision += _FORGOTTEN_REVISIONS
    fields = Verdict(task=record.id, acceptance=record.course.acceptance, verdict=verdict, revision=revision)
    return moves.make(step, record, Move.VERDICT, fields, Remark(text=why))


def changed_terms(
    step: Step,
    task_id: str,
    base: Conditions,
    deadline: str | float | None,
    price: int | None,
    stake: int | None,
) -> Terms:
    return Terms(
        task=task_id,
        domain=base.domain,
        deadline=base.deadline_ms if deadline is None else step.time_ms + duration_ms(deadline),
        price=base.price if price is None else price,
        stake=base.stake if stake is None else stake,
    )


def changed_work(step: Step, record: Record, goal: str | None, input: object, text: str) -> Work:
    work = step.get(records.OFFERS, record.id.encode())
    assert work is not None
    return work.changed(goal=goal or work.goal, input=work.input if input is None else input, text=text)


def _working_on(step: Step) -> Record | None:
    """The task of ours that this step follows from."""
    cause = None if step.cause is None else step.cause.event
    for event in islice(causes_of(step, cause), _CAUSES) if cause else ():
        if event.task and (record := records.get(step, event.task)) and record.side is Side.WORKER:
            return record
    return None


def _lifetime_ms(step: Step, expires: str | float | None) -> int:
    return duration_ms(expires or SETTINGS.of(step).offer_expires)


def _new_id(step: Step) -> str:
    """The time comes first so that new tasks are neighbours on disk. The 72 random bits make it unique."""
    raw = (step.time_ms % 2**48).to_bytes(6) + step.runtime.random(9)
    return base64.b32hexencode(raw).decode().lower()
