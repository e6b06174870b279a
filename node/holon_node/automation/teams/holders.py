"""Who holds which part of a task now. A team tells this to those who stand above it, as progress."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from holon_node.automation.teams import parts, records
from holon_node.automation.teams.children import created_holons
from holon_node.automation.teams.children import records as children
from holon_node.automation.teams.settings import TEAM
from holon_node.core.hooks import Expired
from holon_node.core.operations import Exposure, query
from holon_node.core.reports import Report
from holon_node.core.steps import Entry, Scope, Step
from holon_node.core.tables import Table, table_of, text_table
from holon_node.core.timers import defer
from holon_node.peering.connections import peers
from holon_node.work.tasks import BY_TASK, worker_operations
from holon_node.work.tasks import records as tasks
from holon_protocol.errors import Invalid
from holon_protocol.packed import Packed, unpacked
from holon_protocol.tasks import OPEN, Side, State
from holon_protocol.teams import MEMBERSHIP, PART_LEVELS, PARTS, Holders, Share

REPORTING = "team.reporting"

REPORTS = table_of("team_reports", Holders)  # the latest about each task, heard or told
NOTES = text_table("team_notes")  # why a member no longer holds a part


class Holder(Report):
    level: int  # 0 is the task itself. Each is followed by its own parts, one level down
    task: str | None  # None while nobody holds it
    holder: str | None
    name: str | None
    kind: str | None
    role: str  # in a team, or else the task's domain
    goal: str
    state: str  # the task's; or overdue, or seeking; or `returned` if it was taken back; for a child, its own
    note: str
    reported: bool  # we have it from a team on another node, and not from our own records


def _share(scope: Scope, record: tasks.Record, level: int) -> Share:
    is_ours = record.side is Side.WORKER
    peer = peers.peer_or_new(scope, record.peer)
    card = scope.holon.card if is_ours else peer.card
    work = scope.get(tasks.OFFERS, record.id.encode())
    domain, note = record.conditions.domain, scope.get(NOTES, record.id.encode())
    roles = [e.role for e in records.members(scope) if e.id == peer.id and e.domain == domain and not is_ours]
    state = "overdue" if record.state in OPEN and record.is_overdue(scope.time_ms) else str(record.state)
    if (child := children.get(scope, peer.id)) is not None and child.task == record.id:
        state, note, roles = child.state, child.text, ["child"]
    elif note is not None:
        state = "returned"
    return Share(
        level=level,
        task=record.id,
        holder=scope.id if is_ours else peer.id,
        name=scope.holon.name if is_ours else peer.name,
        kind=card.profile.kind if card else None,
        role=next(iter(roles), domain),
        goal=work.goal[:200] if work else "",
        state=state,
        note=(note or "")[:200],
    )


def _below(scope: Scope, record: tasks.Record, level: int) -> Iterator[tuple[Share, bool]]:
    """The parts of a task, each with whether it is only reported."""
    if level >= PART_LEVELS:
        return
    if record.side is Side.WORKER:
        for each in tasks.subtasks(scope, record.id):
            if each.conditions.domain != MEMBERSHIP:
                yield _share(scope, each, level), False
                yield from _below(scope, each, level + 1)
        for part in parts.open_parts(scope):
            if part.whole == record.id and part.state == "seeking":
                yield Share(level=level, role=part.role, goal=part.goal, state="seeking"), False
    elif (made := created_holons.scope_of(scope, record.peer)) is not None and made.holon.parent == scope.id:
        if (theirs := tasks.get(made, record.id)) is not None:
            yield from _below(made, theirs, level)
    elif (report := scope.get(REPORTS, record.id.encode())) is not None:
        is_current = record.state in OPEN and scope.get(NOTES, record.id.encode()) is None
        for share in report.holders:
            if share.level + level < PART_LEVELS and (
                is_current or share.state not in (*OPEN, "seeking", "overdue")
            ):
                yield share.changed(level=share.level + level), True


@query("task.holders", code=Exposure("read", scope=BY_TASK))
def holders(scope: Scope, id: tasks.TaskReference) -> list[Holder]:
    """Who holds a task and each of its parts now, down through teams and children."""
    record = tasks.find(scope, id)
    shares = [(_share(scope, record, 0), False), *islice(_below(scope, record, 1), PARTS)]
    return [Holder(**dict(share), reported=reported) for share, reported in shares]


def note(step: Step, task_id: str | None, why: str) -> None:
    if task_id is not None:
        step.put(NOTES, task_id.encode(), why[:200])
    report_soon(step)


def report_soon(step: Step) -> None:
    if step.holon.card.profile.kind == records.KIND:
        defer(step, REPORTING, "")


def report(step: Step, subject: str) -> None:
    """To outsiders a team is one holon, unless it says that it is `open`. Its founder can look for itself."""
    is_open = TEAM.of(step).open
    for record in list(tasks.open_tasks(step)):
        is_told = record.peer != step.holon.parent and (is_open or records.memberships(step, record.peer))
        if record.side is Side.WORKER and record.state is State.ACCEPTED and is_told:
            now = Holders(holders=tuple(share for share, _ in islice(_below(step, record, 0), PARTS)))
            if now != (step.get(REPORTS, record.id.encode()) or Holders(holders=())):
                step.put(REPORTS, record.id.encode(), now)
                data = now.model_dump(mode="json", exclude_defaults=True)
                # A task holds only so many remarks.
                step.if_possible(worker_operations.progress.within, {"id": record.id, "data": data})


def task_moved(step: Step, record: tasks.Record, entry: Entry) -> None:
    if record.side is Side.REQUESTER:
        data = entry.data.get("data")
        if entry.type == "task.progress" and isinstance(data, dict | Packed) and "holders" in data:
            with suppress(Invalid):
                step.put(REPORTS, record.id.encode(), Holders.parse(unpacked(data)))
        report_soon(step)


def forget(step: Step, event: Expired) -> None:
    if event.task is not None and event.type.startswith("task."):
        tables: tuple[Table[Any], ...] = (REPORTS, NOTES)
        for table in tables:
            if step.get(table, event.task.encode()) is not None:
                step.put(table, event.task.encode(), None)
