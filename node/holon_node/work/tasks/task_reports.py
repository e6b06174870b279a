"""Tasks as the owner sees them."""

from contextlib import nullcontext
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any, Literal

import trio
from pydantic import Field

from holon_node.core.damage import Damaged
from holon_node.core.durations import duration_ms
from holon_node.core.errors import HolonError
from holon_node.core.events import kept_event
from holon_node.core.large_data import unpacking
from holon_node.core.operations import Call, Exposure, procedure, query
from holon_node.core.reports import Duration, Reference, Report, TypedDomain, as_time
from holon_node.core.steps import Scope
from holon_node.peering.attachments import Attached, references
from holon_node.peering.connections import peers
from holon_node.work.tasks import moves, records
from holon_node.work.tasks.exposure import BY_DOMAIN, BY_TASK
from holon_node.work.tasks.records import Conditions, Record, TaskReference
from holon_protocol.packed import Packed, any_is_packed
from holon_protocol.slices import at_once
from holon_protocol.tasks import NEGOTIATING, OPEN, Side, State
from holon_protocol.terms import Remark, Work
from holon_protocol.values import Count, check_payload

if TYPE_CHECKING:  # a caller may write the word, and validation turns it into a State
    StateName = State | str
else:
    StateName = State

PAGE_TASKS = 200
PAGE_BYTES = 4 * 1024 * 1024
_EXAMINED = 5000
_NO_REMARK = Remark.model_construct()


class Counter(Report):
    goal: str
    input: Any
    deadline: datetime | None
    price: int
    stake: int
    text: str


class Verdict(Report):
    by: Side
    verdict: Literal["good", "bad"]
    why: str
    revision: int
    answer: str = ""  # the words of the side that it is about


class TaskUpdate(Report):
    """A worker's question, or its report of progress."""

    text: str
    data: Any
    files: tuple[Attached, ...]
    seq: int  # of its event


class Task(Report):
    id: str
    state: State
    side: Side  # ours
    peer: str
    name: str  # the peer's
    goal: str
    domain: str
    input: Any
    files: tuple[Attached, ...]  # that came with the offer
    result_schema: Any
    follows: str | None
    deadline: datetime | None
    expires: datetime | None
    price: int
    stake: int
    counter: Counter | None
    # These three have defaults, so that a client can read the tasks of a node of the first release.
    question: TaskUpdate | None = None  # the one that waits for the requester's input
    progress: TaskUpdate | None = None  # the latest
    turn: Side | None = None  # who has to act next, until it has ended
    overdue: bool
    provisional: bool  # `expired` by our own clock only; the worker's word can still change it
    cancelling: bool
    disputed: bool
    result: Any
    result_files: tuple[Attached, ...]
    result_error: str | None  # how the result misses the schema; only the requester checks
    text: str  # what was said when it ended
    verdicts: tuple[Verdict, ...]
    can: tuple[str, ...]  # what we may do now
    last_event: int
    pruned: bool  # its input, schema and old events are gone. The terms, result and verdicts stay


class TaskPage(Report):
    tasks: tuple[Task, ...]
    cursor: str | None  # if there are more, pass it as `after`


def _time(time_ms: int | None) -> datetime | None:
    return None if time_ms is None else as_time(time_ms)


def report(scope: Scope, record: Record) -> Task:
    task = packed_report(scope, record)
    return at_once(unpacking(task)) if any_is_packed() else task


def packed_report(scope: Scope, record: Record) -> Task:
    """The report for an operation to return. A large input, schema or result in it is still packed."""
    key = record.id.encode()
    work = scope.get(records.OFFERS, key) or Work(goal="")
    state, verdicts = record.state, _verdicts(record)
    ending = (None if record.course.announced in OPEN else scope.get(records.ENDINGS, key)) or _NO_REMARK
    return Task(
        id=record.id,
        state=state,
        side=record.side,
        peer=record.peer,
        name=peers.name_of(scope, record.peer),
        goal=work.goal,
        domain=record.conditions.domain,
        input=check_payload(work.input),  # a copy, since the row is shared
        files=references.shown(work.files),
        result_schema=check_payload(work.result_schema),
        follows=work.follows,
        deadline=_time(record.conditions.deadline_ms),
        expires=_time(record.expires_ms) if state in NEGOTIATING else None,
        price=record.conditions.price,
        stake=record.conditions.stake,
        counter=None if record.counter is None else _counter(scope, record, record.counter),
        question=_update(scope, record.question_event) if state is State.ACCEPTED else None,
        progress=_update(scope, record.progress_event),
        turn=_turn(record),
        overdue=record.is_overdue(scope.time_ms),
        provisional=record.course.lapsed,
        cancelling=record.course.cancel is not None and state in OPEN,
        disputed=bool(verdicts) and record.settlement.disputed,
        result=check_payload(ending.data) if state is State.COMPLETED else None,
        result_files=references.shown(ending.files),
        result_error=record.result_error,
        text=ending.text,
        verdicts=verdicts,
        can=moves.commands(record, scope.time_ms),
        last_event=record.last_event or 0,
        pruned=record.pruned,
    )


def _update(scope: Scope, seq: int | None) -> TaskUpdate | None:
    try:
        if seq is None or (event := kept_event(scope, seq)) is None:
            return None
    except Damaged:  # every move returns a report, and must not fail for the sake of an earlier remark
        return None
    said = event.data.get
    return TaskUpdate(text=said("text", ""), data=said("data"), files=said("files", ()), seq=seq)


def _turn(record: Record) -> Side | None:
    if record.state not in OPEN:
        return None
    awaits_answer = record.state is State.COUNTERED or record.question_event is not None
    return Side.REQUESTER if awaits_answer and record.course.cancel is None else Side.WORKER


def _verdicts(record: Record) -> tuple[Verdict, ...]:
    if record.our_rating is None and record.their_rating is None:
        return ()
    ratings = {record.side: record.our_rating, record.side.other: record.their_rating}
    return tuple(
        Verdict(
            by=side, verdict=rating.verdict, why=rating.why, revision=rating.revision, answer=rating.answer
        )
        for side in (Side.REQUESTER, Side.WORKER)
        if (rating := ratings[side])
    )


def _counter(scope: Scope, record: Record, terms: Conditions) -> Counter | None:
    if (work := scope.get(records.COUNTERS, record.id.encode())) is None:
        return None
    return Counter(
        goal=work.goal,
        input=work.input,
        deadline=_time(terms.deadline_ms),
        price=terms.price,
        stake=terms.stake,
        text=work.text,
    )


@query("task.show", code=Exposure("read", scope=BY_TASK, agent_action=True))
def show(scope: Scope, id: TaskReference) -> Task:
    """One task. Its thread is in `events`, under `task`."""
    return packed_report(scope, records.find(scope, id))


def _within_domains(page: TaskPage, domains: list[str]) -> TaskPage:
    return page.model_copy(update={"tasks": tuple(each for each in page.tasks if each.domain in domains)})


@query(
    "task.list",
    code=Exposure("read", scope=BY_TASK, agent_action=True),
    token=Exposure("read", scope=replace(BY_DOMAIN, narrow=_within_domains)),
)
def list_tasks(
    scope: Scope,
    *,
    open: bool = False,
    state: StateName | None = None,
    peer: Reference | None = None,
    domain: TypedDomain | None = None,
    after: Annotated[str, Field(pattern=r"^[a-z0-9-]{1,64}$")] | None = None,
) -> TaskPage:
    """A page of tasks, in the order of their ids, which is oldest first."""
    peer_id = None if peer is None else peers.find_peer(scope, peer).id
    start = None if after is None else after.encode()
    candidates = (
        records.open_tasks(scope, start) if open else (r for _, r in scope.scan(records.TASKS, after=start))
    )
    page: list[Task] = []
    page_bytes = 0
    for examined, record in enumerate(candidates, start=1):
        if (
            state in (None, record.state)
            and peer_id in (None, record.peer)
            and domain in (None, record.conditions.domain)
        ):
            page.append(packed_report(scope, record))
            page_bytes += _size_bytes(page[-1])
        if len(page) >= PAGE_TASKS or page_bytes >= PAGE_BYTES or examined >= _EXAMINED:
            return TaskPage(tasks=tuple(page), cursor=record.id)
    return TaskPage(tasks=tuple(page), cursor=None)


def _size_bytes(task: Task) -> int:
    packed: list[Packed] = []
    return len(task.model_dump_json(context=packed.append)) + sum(len(each.stored) for each in packed)


@procedure("task.wait", code=Exposure("read", scope=BY_TASK))
async def wait(
    call: Call,
    id: TaskReference,
    *,
    timeout: Duration | None = None,
    until: StateName | None = None,
    turn: bool = False,
    after: Count | None = None,
) -> Task:
    """Returns when the task has ended, or is in the state `until`.

    With `turn` it also returns when it is this holon's turn: for a requester, at a question or a counter.
    With `after`, a task's `last_event`, it also returns when anything has happened since.
    """

    def is_due(record: Record) -> bool:
        return (
            record.state not in OPEN
            or record.state is until
            or (turn and _turn(record) is record.side)
            or (after is not None and (record.last_event or 0) > after)
        )

    record = records.find(scope := call.scope(), id)
    with nullcontext() if timeout is None else trio.move_on_after(duration_ms(timeout) / 1000):
        while not is_due(record):
            await call.runtime.signals.wait(records.topic(scope.id, record.id))
            record = records.find(scope := call.scope(), record.id)
        return packed_report(scope, record)
    raise HolonError(
        "timeout", f"The task is still {record.state}.", "Wait again, or look at `holon-node task show`."
    )
