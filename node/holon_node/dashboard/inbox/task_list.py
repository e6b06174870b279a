"""Tasks as rows of a list: the newest, those that wait, and those that a search finds."""

from collections.abc import Iterator
from datetime import datetime
from itertools import islice
from typing import Any, Literal

from holon_node.core import history
from holon_node.core.reports import Report, as_time
from holon_node.core.steps import Scope
from holon_node.dashboard.inbox import delivery, rows, searches, waiting
from holon_node.dashboard.inbox.delivery import Delivery
from holon_node.dashboard.inbox.searches import Found, Search, shortened
from holon_node.dashboard.inbox.waiting import Kind, Reason, WaitingTasks
from holon_node.peering.channels import outbox
from holon_node.peering.connections import peers
from holon_node.work.tasks import Record, records
from holon_protocol.tasks import OPEN, Side, State

Listing = Literal["all", "open"] | Kind

SEARCHED_STEPS = 100  # of one task, the latest

_LATEST_STEPS = 10  # in which our latest move is looked for
_REMARKS = ("task.asked", "task.input", "task.progress")


class Undelivered(Report):
    type: str  # of the event of our latest move
    delivery: Delivery


class TaskRow(Report):
    id: str
    side: Side
    name: str  # the peer's
    domain: str
    goal: str  # its beginning
    state: State
    overdue: bool
    cancelling: bool
    refusal: str | None  # the code with which a node refused the offer, before anybody could decide
    undelivered: Undelivered | None
    verdict: str | None  # ours
    waits: Kind | None
    news: str  # the beginning of what it waits with: the question, the answer, the result or the reason
    offered: datetime
    changed: datetime | None  # the time of its last event, if it waits
    last_event: int


def row(scope: Scope, record: Record) -> TaskRow:
    work, reason = rows.content(scope, records.OFFERS, record.id), waiting.reason_for(scope, record)
    last = rows.event(scope, record.last_event) if reason or record.state is State.REJECTED else None
    return TaskRow(
        id=record.id,
        side=record.side,
        name=peers.name_of(scope, record.peer),
        domain=record.conditions.domain,
        goal=shortened(work.goal) if work else "(lost to damage)",
        state=record.state,
        overdue=record.state is State.ACCEPTED and record.is_overdue(scope.time_ms),
        cancelling=record.course.cancel is not None and record.state in OPEN,
        refusal=last.data.get("reason") if last and record.state is State.REJECTED else None,
        undelivered=_undelivered(scope, record),
        verdict=None if record.our_rating is None else record.our_rating.verdict,
        waits=None if reason is None else reason.kind,
        news="" if reason is None else shortened(_news(scope, record, reason)),
        offered=as_time(record.offered_ms),
        changed=last.time if last and reason else None,
        last_event=record.last_event or 0,
    )


def _undelivered(scope: Scope, record: Record) -> Undelivered | None:
    if not outbox.sending(scope, record.peer).undelivered:
        return None
    for seq in list(islice(rows.seqs_before(scope, history.by_task(record.id), None), _LATEST_STEPS)):
        event = rows.event(scope, seq)
        if event is not None and event.type.startswith("task.") and (fate := delivery.of_event(scope, seq)):
            is_waiting = fate.state in ("sending", "waiting", "mailbox")
            return Undelivered(type=event.type, delivery=fate) if is_waiting else None
    return None


def _news(scope: Scope, record: Record, reason: Reason) -> str:
    if reason.kind in ("question", "answer"):
        event = rows.event(scope, reason.version if reason.kind == "answer" else record.question_event)
        return "" if event is None else str(event.data.get("text", ""))
    if reason.kind == "counter" and (work := rows.content(scope, records.COUNTERS, record.id)):
        return work.text
    if reason.kind == "verdict" and record.their_rating is not None:
        return record.their_rating.why
    if reason.kind in ("result", "failure") and (ending := rows.content(scope, records.ENDINGS, record.id)):
        return ending.data if isinstance(ending.data, str) and ending.data else ending.text
    return ""


def _contents(scope: Scope, record: Record, search: Search) -> Iterator[Any]:
    yield peers.name_of(scope, record.peer), record.conditions.domain, record.state
    if work := rows.content(scope, records.OFFERS, record.id):
        yield work.goal, work.text, work.input, [each.name for each in work.files or ()]
    if ending := rows.content(scope, records.ENDINGS, record.id):
        yield ending.text, ending.data, [each.name for each in ending.files or ()]
    yield [(each.why, each.answer) for each in (record.our_rating, record.their_rating) if each]
    if record.our_talk_bytes or record.their_talk_bytes:
        limit_bytes = search.read_bytes + rows.SLICE_BYTES
        for seq in list(islice(rows.seqs_before(scope, history.by_task(record.id), None), SEARCHED_STEPS)):
            event, size = rows.event_and_size(scope, seq)
            search.read_bytes += max(size, 4096)  # a step costs as much to read as that much text
            if event is not None and event.type in _REMARKS:
                said = event.data.get
                yield said("text"), said("data"), [each["name"] for each in said("files", ())]
            if search.read_bytes >= limit_bytes:
                return


async def find(
    scope: Scope, index: WaitingTasks, listing: Listing, search: Search, before: str | None, most: int
) -> Found[TaskRow]:
    """All and open tasks come in the order of their offers, and waiting ones by their last events."""

    def judge(task: str) -> TaskRow | None:
        record = rows.task(scope, task.encode())
        if record is None or not search.is_in_time(as_time(record.offered_ms)):
            return None
        is_named = any(len(each) >= records.SHORT_ID and task.endswith(each) for each in search.words)
        if search.words and not is_named and not search.has_words(*_contents(scope, record, search)):
            return None
        search.read_bytes += len(work.goal) if (work := rows.content(scope, records.OFFERS, task)) else 0
        return row(scope, record)

    candidates = (searches.EXAMINED if search.is_narrow else most) + 1
    if listing == "all" or listing == "open":
        places = index.order.newest(scope, candidates, before, only_open=listing == "open")
        return await search.step(list(places), lambda place: judge(places[place]), most)
    listed = dict(index.newest(listing, candidates, int(before) if before and before.isdecimal() else None))
    return await search.step(list(listed), lambda seq: judge(listed[seq]), most)
