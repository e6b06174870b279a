"""One task with its steps, and who holds its parts."""

from itertools import islice
from typing import Literal

from holon_node.automation.teams import holders
from holon_node.core import history
from holon_node.core.errors import HolonError
from holon_node.core.holons import HOLONS
from holon_node.core.reports import Report
from holon_node.core.steps import Event, Scope
from holon_node.dashboard.inbox import delivery, rows, task_list
from holon_node.dashboard.inbox.delivery import Delivery, FileState
from holon_node.dashboard.inbox.task_list import TaskRow
from holon_node.dashboard.page_calls import PageCall
from holon_node.peering.connections import peers
from holon_node.work.tasks import Record, records, task_reports
from holon_protocol.tasks import Side

STEPS = 50
PAGE_BYTES = 1024 * 1024  # after which a page of steps or messages ends early

_EXAMINED = 500  # a task's events include those of the runs that worked on it


class Line(Report):
    """A step of a task, or a message."""

    event: Event
    delivery: Delivery | None  # None if we did not send it


class Parts(Report):
    # `own`: from records on this node. `reported`: from the team's word. `untold`: the team has said nothing.
    source: Literal["own", "reported", "untold"]
    holders: tuple[holders.Holder, ...]


class Thread(Report):
    task: task_reports.Task
    row: TaskRow
    steps: tuple[Line, ...]  # oldest first
    earlier: int | None  # pass it as `before`
    files: dict[str, FileState]
    parts: Parts | None  # None if it is no team's, and nothing was passed on


def named(scope: Scope, task: str) -> Record:
    """By its whole id. Looking for the end of one reads every task, and a page asks again each second."""
    if (record := records.get(scope, task)) is None:
        fix = "One that was never accepted goes when its events are pruned."
        raise HolonError("unknown", f"{scope.holon.name} has no such task.", fix)
    return record


async def thread(call: PageCall, record: Record, before: int | None) -> Thread:
    parts, scope = await _parts(call, record), call.scope()
    record = named(scope, record.id)
    steps, earlier, read_bytes = list[Line](), None, 0
    seqs = list(islice(rows.seqs_before(scope, history.by_task(record.id), before), _EXAMINED + 1))
    for count, seq in enumerate(seqs, start=1):
        event, size = rows.event_and_size(scope, seq)
        if event is not None and event.type.startswith("task."):  # a run's events are not for every role
            steps.append(Line(event=event, delivery=delivery.of_event(scope, seq)))
        read_bytes += size
        if count < len(seqs) and (len(steps) >= STEPS or read_bytes >= PAGE_BYTES or count >= _EXAMINED):
            earlier = seq
            break
    task = task_reports.packed_report(scope, record)
    files = [*task.files, *task.result_files, *(task.question.files if task.question else ())]
    files += [file for each in steps for file in each.event.data.get("files", ())]
    return Thread(
        task=task,
        row=task_list.row(scope, record),
        steps=tuple(reversed(steps)),
        earlier=earlier,
        files=delivery.file_states(scope, files),
        parts=parts,
    )


async def _parts(call: PageCall, record: Record) -> Parts | None:
    scope = call.scope()
    is_ours = record.side is Side.WORKER
    card = scope.holon.card if is_ours else peers.peer_or_new(scope, record.peer).card
    is_team = card is not None and card.profile.kind == "team" and record.course.acceptance is not None
    worker = None if is_ours else scope.view.get(HOLONS, record.peer.encode())
    # The node's owner may look into any holon here. Others get only what `task holders` tells their own.
    is_open = worker is not None and not worker.is_sealed and call.login.has("own")
    if is_open and records.get(Scope(scope.runtime, scope.view, record.peer), record.id) is not None:
        call = PageCall(call.runtime, record.peer, login=call.login)
    found = (await holders.holders.run(call, {"id": record.id}))[1:]
    if not found and not is_team:
        return None
    is_known = is_ours or is_open or (worker is not None and worker.parent == scope.id)
    if is_known and not call.login.has("own"):  # what a team asks of its members is another holon's task
        found = [each if records.get(scope, each.task or "-") else _without_contents(each) for each in found]
    return Parts(source="own" if is_known else "reported" if found else "untold", holders=tuple(found))


def _without_contents(part: holders.Holder) -> holders.Holder:
    return part.model_copy(update={"goal": "", "note": ""})
