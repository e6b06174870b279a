"""The questions that runs put to this holon's owner: its own runs', and those of its peers."""

from datetime import datetime
from typing import Annotated

from pydantic import Field

from holon_node.automation.workflows import records
from holon_node.automation.workflows.run_driver import Course
from holon_node.automation.workflows.track_kinds import Done, Failed
from holon_node.automation.workflows.waits import APPROVAL
from holon_node.core import approvals
from holon_node.core.errors import HolonError, quoted
from holon_node.core.operations import command, query
from holon_node.core.reports import Report, as_time
from holon_node.core.steps import OWNER, Scope, Step
from holon_node.work.tasks import records as tasks
from holon_node.work.tasks import task_reports, worker_operations
from holon_protocol.tasks import Side, State
from holon_protocol.values import Text


class OpenApproval(Report):
    id: str  # RUN.TRACK, or a task's id
    asker: str  # a group here, or a peer
    question: str
    time: datetime


def _questions(scope: Scope) -> list[OpenApproval]:
    found = []
    for each in approvals.waiting(scope, APPROVAL):
        asker = records.find(scope, int(each.subject.partition(".")[0])).source
        found.append(
            OpenApproval(id=each.subject, asker=asker, question=each.note, time=as_time(each.time_ms))
        )
    for record in tasks.open_tasks(scope):
        if record.side is Side.WORKER and record.conditions.domain == APPROVAL and _is_free(record):
            task = task_reports.packed_report(scope, record)
            found.append(
                OpenApproval(id=task.id, asker=task.name, question=task.goal, time=as_time(record.offered_ms))
            )
    return sorted(found, key=lambda each: each.time)


def _is_free(record: tasks.Record) -> bool:
    """A yes must not agree to terms that the question does not show."""
    return record.state is not State.COUNTERED and not (record.conditions.price or record.conditions.stake)


@query("approval.list")
def list_questions(scope: Scope) -> list[OpenApproval]:
    """The questions that wait for a yes or a no, oldest first."""
    return _questions(scope)


@command("approval.answer", role="operate")
def answer(
    step: Step,
    id: Annotated[Text, Field(min_length=1, max_length=100)],
    approved: bool,
    text: Annotated[Text, Field(max_length=2000)] = "",
) -> OpenApproval:
    """Approves or declines. `id` may be just the run's number, or the end of the task's id."""
    found = [
        each
        for each in _questions(step)
        if id in (each.id, each.id.partition(".")[0])
        or ("." not in each.id and len(id) >= tasks.SHORT_ID and each.id.endswith(id))
    ]
    if len(found) != 1:
        problem = f"{len(found) or 'No'} waiting questions go by {quoted(id)}."
        raise HolonError("ambiguous" if found else "unknown", problem, "`holon-node approvals` lists them.")
    run_id, _, track = found[0].id.partition(".")
    if track:
        course = Course(step, records.find(step, int(run_id)))
        approvals.settle(step, APPROVAL, found[0].id)
        course.log("answered", by=step.source, track=track, approved=approved, text=text or None)
        declined = Failed("declined", f"The owner declined{f': {text}' if text else '.'}")
        course.end_wait(track, Done({"by": OWNER, "text": text}) if approved else declined)
        course.advance()
    else:
        _answer_peer(step, tasks.find(step, found[0].id), approved, text)
    return found[0]


def _answer_peer(step: Step, record: tasks.Record, approved: bool, text: str) -> None:
    if record.state is State.OFFERED and not approved:
        worker_operations.reject.within(step, {"id": record.id, "text": text})
        return
    if record.state is State.OFFERED:
        worker_operations.agree(step, record, anyway=True)
    worker_operations.complete.within(step, {"id": record.id, "result": approved, "text": text})
