"""What waits for a person, their tasks and their conversations. `dashboard/inbox/` works it out."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import Annotated, Any
from zoneinfo import ZoneInfo

import trio
from pydantic import Field

from holon_node.automation.sandbox import grants
from holon_node.automation.workflows import operations
from holon_node.core import approvals, history
from holon_node.core.durations import duration_ms
from holon_node.core.errors import HolonError, as_invalid, quoted
from holon_node.core.idempotency import OnceKey
from holon_node.core.reports import Reference, Report, as_time
from holon_node.core.steps import Scope, Step
from holon_node.core.typed.amounts import read_number, read_whole
from holon_node.core.typed.dates import read_moment
from holon_node.dashboard import logins, page_calls
from holon_node.dashboard.inbox import (
    agreements,
    chats,
    delivery,
    indexes,
    marks,
    rows,
    searches,
    task_list,
    threads,
    waiting,
)
from holon_node.dashboard.inbox.chats import Chat, ChatList, Excerpt
from holon_node.dashboard.inbox.searches import Found, Search, Wanted
from holon_node.dashboard.inbox.task_list import Listing, TaskRow
from holon_node.dashboard.inbox.waiting import Clearable, Kind
from holon_node.dashboard.page_calls import PageCall, view
from holon_node.peering.attachments import records as attachments
from holon_node.peering.connections import operations as connection_operations
from holon_node.peering.connections import peer_list, peers
from holon_node.work.reputation import harm
from holon_node.work.reputation import operations as reputation_operations
from holon_node.work.tasks import TaskReference, records, skill_operations
from holon_protocol.values import Count, Ordinal

# On the first page. Each list has a link to the rest.
OF_A_KIND = 4
TASKS = 10
CHATS = 10

UNSENT = 100

Cursor = Annotated[str, Field(pattern=r"^[a-z0-9-]{1,80}$")]
Typed = Annotated[str, Field(max_length=200)]

_ANYTHING = Wanted()


class Waiting(Report):
    kind: Kind
    count: int
    tasks: tuple[TaskRow, ...]  # the latest


class Inbox(Report):
    requests: tuple[peer_list.Request, ...]
    grants: tuple[grants.Standing, ...]
    questions: tuple[operations.OpenApproval, ...]
    notices: tuple[harm.HarmNotice, ...]
    waiting: tuple[Waiting, ...]
    tasks: Found[TaskRow]
    chats: ChatList
    unread_chats: int
    clearable: int  # of all that waits, what needs no answer
    last_event: int
    files: dict[str, delivery.FileState]
    is_current: bool  # false while older tasks and messages are still being read
    is_damaged: bool


class Deadline(Report):
    seconds: float  # from now
    time: datetime


class Workers(Report):
    peers: tuple[peer_list.Peer, ...]
    skills: tuple[skill_operations.Skill, ...]


def count_waiting(scope: Scope) -> int:
    """Approvals, and for a person also tasks and unread chats. Other holons see to those by themselves."""
    count = sum(1 for _ in scope.scan(approvals.APPROVALS))
    if logins.is_person(scope.holon):
        (index := indexes.index_of(scope)).advance(scope)
        count += index.tasks.count(*waiting.KINDS) + len(chats.with_news(scope, index.conversations))
    return count


def _search(call: PageCall, wanted: Wanted) -> Search:
    return Search(wanted, sees_credentials=call.login.has("own"))


@view("inbox", role="view")
async def inbox(call: PageCall) -> Inbox:
    requests = await connection_operations.list_requests.run(call, {})
    standings = await grants.list_grants.run(call, {})
    notices = await reputation_operations.list_notices.run(call, {})
    scope, index = await indexes.current(call)
    latest = {
        kind: [
            record
            for _, id in index.tasks.newest(kind, OF_A_KIND)
            if (record := rows.task(scope, id.encode()))
        ]
        for kind in waiting.KINDS
    }
    questions = [operations.question_in(scope, each) for each in latest["approval"]]
    questions = sorted([*operations.questions_of_runs(scope), *questions], key=lambda each: each.time)
    unread_chats = len(chats.with_news(scope, index.conversations))
    return Inbox(
        requests=tuple(requests),
        grants=tuple(each for each in standings if each.requested),
        questions=tuple(questions),
        notices=tuple(each for each in notices if approvals.is_waiting(scope, harm.APPROVAL, str(each.seq))),
        waiting=tuple(
            Waiting(
                kind=kind, count=index.tasks.count(kind), tasks=tuple(task_list.row(scope, e) for e in found)
            )
            for kind, found in latest.items()
            if found
        ),
        chats=chats.chat_list(scope, index.conversations, "", 0, CHATS),
        unread_chats=unread_chats,
        clearable=unread_chats + index.tasks.count(*waiting.CLEARABLE),
        last_event=history.head(scope).seq,
        files=delivery.file_states(scope, (file for each in questions for file in each.files)),
        is_current=index.is_current,
        is_damaged=index.is_damaged,
        tasks=await task_list.find(scope, index.tasks, "all", _search(call, _ANYTHING), None, TASKS),
    )


@view("tasks", role="view")
async def tasks(
    call: PageCall, *, listing: Listing = "all", wanted: Wanted = _ANYTHING, before: Cursor | None = None
) -> Found[TaskRow]:
    scope, index = await indexes.current(call)
    return await task_list.find(scope, index.tasks, listing, _search(call, wanted), before, searches.FOUND)


@view("thread", role="view")
async def thread(call: PageCall, id: TaskReference, *, before: Ordinal | None = None) -> threads.Thread:
    return await threads.thread(call, threads.named(call.scope(), id), before)


@view("agree", role="operate")
async def agree(
    call: PageCall, move: agreements.Agreeing, id: TaskReference, through: Ordinal, given: dict[str, Any]
) -> None:
    """Makes the move with the arguments `given`, unless the task has had an event since `through`."""
    await page_calls.operate(
        call, agreements.if_unchanged(move), {"id": id, "through": through, "given": given}
    )


@view("chats", role="view")
async def list_chats(call: PageCall, *, words: Typed = "", skip: Count = 0) -> ChatList:
    scope, index = await indexes.current(call)
    return chats.chat_list(scope, index.conversations, words, skip, searches.FOUND)


@view("chat", role="view")
async def chat(
    call: PageCall,
    peer: Reference,
    *,
    before: Ordinal | None = None,
    at: Ordinal | None = None,
    keys: Annotated[tuple[OnceKey, ...], Field(max_length=UNSENT)] = (),
) -> Chat:
    """`at` is a message that the page must hold. `keys` are of messages whose fate the page does not know."""
    scope, index = await indexes.current(call)
    return chats.chat(scope, index, peer, before, at, keys)


@view("messages", role="view")
async def messages(
    call: PageCall,
    *,
    peer: Reference | None = None,
    wanted: Wanted = _ANYTHING,
    before: Ordinal | None = None,
) -> Found[Excerpt]:
    scope, index = await indexes.current(call)
    return await chats.find(scope, index.conversations, peer, _search(call, wanted), before)


def _check_is_theirs(call: PageCall) -> None:
    if call.holon_id != call.login.person:
        raise HolonError("refused", f"Only {call.scope().holon.name} can say what they have seen.")


@view("mark_read", role="view")
async def mark_read(call: PageCall, peer: Reference, through: Ordinal) -> int:
    """Each `mark_` view returns how much still waits."""

    def mark(step: Step) -> None:
        who = peer if is_known else peers.find_peer(step, peer).id
        marks.raise_to(step, marks.of_chat(who), min(through, history.head(step).seq))

    _check_is_theirs(call)
    is_known = peer in indexes.index_of(call.scope()).conversations.by_peer  # a former peer may be forgotten
    await call.decide(mark)
    return count_waiting(call.scope())


@view("mark_seen", role="view")
async def mark_seen(call: PageCall, id: TaskReference, through: Ordinal, *, unrated: bool = False) -> int:
    """Does nothing if the task has moved on since the event `through`. `unrated` lets its result go."""

    def mark(step: Step) -> str:
        if (record := records.find(step, id)).last_event == through:
            waiting.mark_seen(step, record, with_result=unrated)
        return record.id

    _check_is_theirs(call)
    if unrated and not call.login.has("operate"):
        raise HolonError("refused", "Your login can look, and cannot answer.", "Ask the node's owner.")
    task = await call.decide(mark)
    indexes.index_of(scope := call.scope()).tasks.refresh(scope, task)
    return count_waiting(scope)


@view("mark_all", role="operate")
async def mark_all(call: PageCall, through: Ordinal, *, kind: Clearable | None = None) -> int:
    """Clears the news up to the event `through`: that of one kind, or all that needs no answer."""

    def mark(step: Step) -> None:
        for key in [marks.of_kind(kind)] if kind else [marks.ALL_CHATS, *map(marks.of_kind, kinds)]:
            marks.raise_to(step, key, min(through, history.head(step).seq))

    _check_is_theirs(call)
    kinds = (kind,) if kind else waiting.CLEARABLE
    await call.decide(mark)
    for each in kinds:
        index, before = indexes.index_of(call.scope()).tasks, None
        while cleared := index.newest(each, rows.SLICE_ROWS, before):  # some will still wait
            scope, before = call.scope(), cleared[-1][0]
            for _, task in cleared:
                index.refresh(scope, task)
            await trio.lowlevel.checkpoint()
    return count_waiting(call.scope())


@view("workers", role="operate")
async def workers(call: PageCall) -> Workers:
    """Whom a task can be offered to, and what each takes."""
    skills = await skill_operations.list_skills.run(call, {"of_peers": True})
    return Workers(peers=tuple(await connection_operations.list_peers.run(call, {})), skills=tuple(skills))


@view("room", role="operate")
async def room(call: PageCall, size: Count) -> str | None:
    """Why a file of that size cannot be kept, before the browser reads it all for its hash."""
    return attachments.lack_of_room(call.scope(), size, attachments.OURS)


@view("number", role="view")
async def number(call: PageCall, name: str, text: str, whole: bool) -> int | float:
    """Reads what was typed into a form's field, as every other number is read."""
    with as_invalid(quoted(name)):
        return read_whole(text) if whole else read_number(text)


@view("deadline", role="view")
async def deadline(
    call: PageCall, text: Typed, zone: Typed, offset_minutes: Annotated[int, Field(gt=-1440, lt=1440)]
) -> Deadline:
    """Reads a length of time, or a date in the browser's zone. The offset is for a zone that is unknown."""
    now = as_time(call.runtime.clock.time_ms())
    local: tzinfo = timezone(timedelta(minutes=offset_minutes))
    with suppress(ValueError, LookupError, OSError):
        local = ZoneInfo(zone)
    with as_invalid("Due"):
        try:
            seconds = duration_ms(re.sub(r"(?i)^\s*in\s", "", text)) / 1000
        except ValueError as as_length:
            try:
                moment = read_moment(text, now.astimezone(local))
            except ValueError as as_date:
                raise _plainer(text, as_length, as_date) from None
            seconds = duration_ms((moment.astimezone(UTC) - now).total_seconds()) / 1000
    return Deadline(seconds=seconds, time=now + timedelta(seconds=seconds))


def _plainer(text: str, as_length: ValueError, as_date: ValueError) -> ValueError:
    """Of the two complaints, the one from the reader that made something of the text."""
    if "is not a date" not in str(as_date):
        return as_date
    if "is not a duration" not in str(as_length):
        return as_length
    return ValueError(f"{quoted(text)} is no time; write it like 2 hours, tomorrow 9:00 or 5 Jan")
