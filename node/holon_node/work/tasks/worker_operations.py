"""The worker's commands."""

from holon_node.core.errors import HolonError
from holon_node.core.events import check_cause
from holon_node.core.operations import command
from holon_node.core.reports import Duration
from holon_node.core.steps import Step
from holon_node.peering.attachments import FileReferences, references
from holon_node.work.tasks import moves, records, skills
from holon_node.work.tasks.exposure import MOVE
from holon_node.work.tasks.records import Record, TaskReference
from holon_node.work.tasks.requester_operations import Goal, changed_terms, changed_work
from holon_node.work.tasks.task_reports import Task, packed_report
from holon_protocol.tasks import Move, Side
from holon_protocol.terms import About, Acceptance, Outcome, Remark
from holon_protocol.values import Count, Ordinal, Payload, Text

OFFER_AGAIN = "the worker was restored from a backup, and cannot tell what became of this offer"

_CLOCK_SLACK_MS = 60_000


def agree(step: Step, record: Record, text: str = "", *, anyway: bool = False) -> Record:
    moves.check(step, record, Move.ACCEPT)
    if record.inherited and records.is_in_doubt(step, record):
        problem = "An earlier copy of this holon may have accepted it already."
        raise HolonError("refused", problem, "Try again once its requester has been in reach.")
    moves.admit(step, moves.proposal(Side.WORKER, record.peer, record.id, record.conditions), anyway=anyway)
    if record.expires_ms is not None and step.time_ms >= record.expires_ms:
        raise HolonError("refused", "The offer has expired.", "Its requester can offer the work again.")
    if _is_undated(step, record):
        raise HolonError(
            "refused",
            "This machine's clock has gone back since the offer came, so the offer may have expired.",
            "Set the clock, or counter to have it offered again.",
        )
    return moves.make(
        step, record, Move.ACCEPT, Acceptance(task=record.id, offer=record.course.offer), Remark(text=text)
    )


def _is_undated(step: Step, record: Record) -> bool:
    """Whether the offer can expire, and the clock has gone back since it came."""
    return record.expires_ms is not None and step.time_ms < record.offered_ms - _CLOCK_SLACK_MS


def reason_to_reject(step: Step, record: Record) -> str | None:
    """Why an unattended program must not accept this offer, in words for the requester, or None."""
    if record.inherited:
        return OFFER_AGAIN
    if (deadline_ms := record.conditions.deadline_ms) is not None and step.time_ms >= deadline_ms:
        return "the deadline had passed before the work could start"
    if _is_undated(step, record):
        return "the worker's clock has gone back since the offer came, so the offer may have expired"
    objection = moves.objection_now(
        step, moves.proposal(Side.WORKER, record.peer, record.id, record.conditions)
    )
    return skills.unfit_offer(step, record) if objection is None else objection.to_peer


def end(step: Step, record: Record, move: Move, remark: Remark) -> Record:
    return moves.make(
        step, record, move, Outcome(task=record.id, acceptance=record.course.acceptance), remark
    )


def hand_in(step: Step, record: Record, outcome: Remark) -> Record:
    if record.side is Side.WORKER:
        skills.check_result(step, record.conditions.domain, outcome.data)
    return end(step, record, Move.COMPLETE, outcome)


def _say(step: Step, reference: str, move: Move, remark: Remark) -> Task:
    record = records.find(step, reference)
    return packed_report(step, moves.make(step, record, move, About(task=record.id), remark))


@command("task.accept", after_loading=True, role="operate", code=MOVE)
def accept(step: Step, id: TaskReference, text: Text = "", *, anyway: bool = False) -> Task:
    """Agrees to the latest offer. `anyway` overrules this holon's trust policy and credit limit."""
    return packed_report(step, agree(step, records.find(step, id), text, anyway=anyway))


@command("task.reject", role="operate", code=MOVE)
def reject(step: Step, id: TaskReference, text: Text = "") -> Task:
    """Turns the offer down."""
    return packed_report(step, end(step, records.find(step, id), Move.REJECT, Remark(text=text)))


@command("task.counter", role="operate", code=MOVE)
def counter(
    step: Step,
    id: TaskReference,
    *,
    goal: Goal | None = None,
    input: Payload = None,
    deadline: Duration | None = None,
    price: Count | None = None,
    stake: Count | None = None,
    text: Text = "",
) -> Task:
    """Suggests other terms. They bind nobody until the requester offers them."""
    record = records.find(step, id)
    moves.check(step, record, Move.COUNTER)
    terms = changed_terms(step, record.id, record.conditions, deadline, price, stake)
    work = changed_work(step, record, goal, input, text).changed(files=None)  # the requester has them
    return packed_report(step, moves.make(step, record, Move.COUNTER, terms, work))


@command("task.progress", role="operate", code=MOVE)
def progress(
    step: Step, id: TaskReference, text: Text = "", *, data: Payload = None, files: FileReferences = ()
) -> Task:
    """Tells the requester how it is going."""
    return _say(step, id, Move.PROGRESS, Remark(text=text, data=data, files=references.named(step, files)))


@command("task.ask", role="operate", code=MOVE)
def ask(
    step: Step, id: TaskReference, text: Text = "", *, data: Payload = None, files: FileReferences = ()
) -> Task:
    """Asks the requester a question, which it answers with input."""
    return _say(step, id, Move.ASK, Remark(text=text, data=data, files=references.named(step, files)))


@command("task.complete", role="operate", code=MOVE)
def complete(
    step: Step,
    id: TaskReference,
    result: Payload = None,
    *,
    text: Text = "",
    files: FileReferences = (),
    cause: Ordinal | None = None,
) -> Task:
    """Ends the task with its result: text, or any JSON. `cause` is the event that the result came from."""
    if cause is not None:
        step = step.because_of(check_cause(step, cause), step.source)
    remark = Remark(text=text, data=result, files=references.named(step, files))
    return packed_report(step, hand_in(step, records.find(step, id), remark))


@command("task.fail", role="operate", code=MOVE)
def fail(step: Step, id: TaskReference, text: Text = "") -> Task:
    """Ends the task without a result, and says why."""
    return packed_report(step, end(step, records.find(step, id), Move.FAIL, Remark(text=text)))
