"""Lets a program serve a domain's tasks, and fails those that it leaves half done.

A server is alive for as long as its feed is open, so the node learns of a crash at once. It starts on a task
only once the acceptance and its claim are on disk, so no crash can make it do one twice.

That would be a commit of its own, between the offer's and the result's. So a server may say beforehand which
inputs it is sure to take, and how many at a time. The node then claims such an offer for it in the commit
that stores the offer. Any other offer, and any beyond that number, waits for the server to claim it.
"""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Annotated, Any

import trio
from pydantic import Field

from holon_node.core import history
from holon_node.core.errors import HolonError, as_invalid, quoted
from holon_node.core.events import check_here
from holon_node.core.holons import all_holons
from holon_node.core.operations import Call, Deliver, Exposure, Feed, command
from holon_node.core.reports import TypedDomain
from holon_node.core.runtime import Runtime
from holon_node.core.steps import NODE, OWNER, Entry, Scope, Step
from holon_node.core.transaction import Transaction
from holon_node.work.tasks import records, schemas, worker_operations
from holon_node.work.tasks.exposure import BY_DOMAIN, BY_TASK
from holon_node.work.tasks.records import Claim, Record, TaskReference
from holon_node.work.tasks.task_reports import Task, packed_report
from holon_protocol.packed import Packed
from holon_protocol.tasks import OPEN, Move, Side, State
from holon_protocol.terms import Remark
from holon_protocol.values import Count, Payload

ATTEMPTS = 5  # so that a task that crashes its server cannot do so for ever
UNREAD_TASKS = 100_000  # a server that falls further behind loses its feed

_RETRY_S = 5.0
_START = "start"  # in a task's `can`


@dataclass(eq=False)
class _Server:
    token: bytes
    idempotent: bool
    slots: int  # 0 for a server that never calls `task.release`
    is_sure_of: Callable[[Any], bool] | None
    has_skill: bool = False  # it has published that, and so is ready
    unread: dict[str, None] = field(default_factory=dict)  # the tasks that its feed has yet to deliver
    # The tasks that hold a slot or wait for one, and whether it has heard of each, and so will release it.
    taken: dict[str, bool] = field(default_factory=dict)


class _Servers:
    def __init__(self, runtime: Runtime) -> None:
        self.alive: dict[tuple[str, str], _Server] = {}
        self.ended = 0
        self.untold: set[tuple[str, str]] = (
            set()
        )  # holon and task: claimed for a server, and not yet sent to it

    def of(self, scope: Scope, record: Record) -> _Server | None:
        return self.alive.get((scope.id, record.conditions.domain))


def is_served(scope: Scope, domain: str) -> bool:
    return (scope.id, domain) in scope.runtime.part(_Servers).alive


def note_skill(step: Step, domain: str) -> None:
    if (server := step.runtime.part(_Servers).alive.get((step.id, domain))) is not None:
        step.transaction.after_commit((server, note_skill), partial(setattr, server, "has_skill", True))


async def _serve(
    call: Call,
    deliver: Deliver[Task | None],
    *,
    domain: TypedDomain,
    idempotent: bool = False,
    slots: Count = 0,
    sure_inputs: Annotated[str, Field(max_length=4096)] | None = None,
) -> None:
    """Each task in a domain when it is offered and when it ends. Take one with `task.claim`.

    A server with `slots` calls `task.release` when it is done with an open task that it was sent. Once it has
    called `skill.serve`, and while a slot is free, the node may claim for it a new offer whose input fits
    `sure_inputs`, a JSON Schema as text. That task comes accepted, with `start` in its `can`.
    """
    # A token may be on another machine, whose death would go unnoticed while tasks were accepted for it.
    is_sure_of = _checker(sure_inputs) if sure_inputs is not None and call.source == OWNER else None
    servers, key = call.runtime.part(_Servers), (call.holon_id, domain)
    if key in servers.alive:
        raise HolonError(
            "refused", f"Another program already serves {quoted(domain)} for this holon.", "Stop it first."
        )
    server = servers.alive[key] = _Server(call.runtime.random(8), idempotent, slots, is_sure_of)
    try:
        for record in records.open_tasks(call.scope()):
            is_ours = record.side is Side.WORKER and record.conditions.domain == domain
            if is_ours and (record.state is State.OFFERED or _can_repeat(record)):
                server.unread[record.id] = None
                if slots:
                    server.taken[record.id] = False
        await deliver(None)
        await _deliver_news(call, server, deliver)
    finally:
        del servers.alive[key]
        servers.ended += 1
        call.runtime.signals.fire(_Servers)


def _checker(schema: str) -> Callable[[Any], bool]:
    with as_invalid():
        try:
            return schemas.checker(json.loads(schema))
        except (ValueError, RecursionError):
            raise ValueError("sure_inputs must be a JSON Schema, as text") from None


async def _deliver_news(call: Call, server: _Server, deliver: Deliver[Task]) -> None:
    while True:
        check_here(call.runtime, call.holon_id)
        if len(server.unread) > UNREAD_TASKS:
            problem = f"The server has fallen more than {UNREAD_TASKS:,} tasks behind."
            raise HolonError("refused", problem, "Start it again, and keep it reading its feed.")
        if not server.unread:
            await call.runtime.signals.wait(server, history.end_topic(call.holon_id))
        for task_id in list(server.unread):
            del server.unread[task_id]
            if (record := records.get(scope := call.scope(), task_id)) is None:  # it ended, and was pruned
                continue
            task = packed_report(scope, record)
            is_ours = task.state is State.ACCEPTED and record.claim and record.claim.server == server.token
            if is_ours and _take_untold(scope, task_id):
                vars(task)["can"] = (_START, *task.can)
            if task.state in (State.OFFERED, State.ACCEPTED) and server.slots:
                server.taken[task_id] = True
            elif not server.taken.get(task_id):
                server.taken.pop(task_id, None)
            await deliver(task)


def _take_untold(scope: Scope, task_id: str) -> bool:
    """True at most once, for a task that the node has claimed and no server has heard of."""
    untold = scope.runtime.part(_Servers).untold
    was_untold = (scope.id, task_id) in untold
    untold.discard((scope.id, task_id))
    return was_untold


def _tell(step: Step, entry: Entry) -> None:
    if entry.data["side"] != Side.WORKER or (record := records.get(step, entry.task or "-")) is None:
        return
    runtime, transaction = step.runtime, step.transaction
    server = runtime.part(_Servers).of(step, record)
    _take_untold(step, record.id)
    if entry.type == "task.completed" and transaction.will_act((server, release, record.id)):
        return  # the server's own doing
    if entry.type == "task.offered" and server is not None and server.slots:
        # Last, so that an offer whose cancel came with it is withdrawn, and never accepted. The server may
        # still be judging the offer that a revision replaces.
        is_first = entry.follows is None
        transaction.decide_last(partial(_take_slot, runtime, step.id, server, record.id, is_first))
    _tell_after_commit(step, record)


def _tell_after_commit(step: Step, record: Record) -> None:
    news = partial(_add_news, step.runtime, step.id, record.conditions.domain, record.id)
    step.transaction.after_commit((_add_news, step.id, record.id), news)


REACTIONS = dict.fromkeys(("task.offered", *(f"task.{each}" for each in State if each not in OPEN)), _tell)


def _add_news(runtime: Runtime, holon_id: str, domain: str, task_id: str) -> None:
    """It looks for the server only now, since one that began during the commit has not seen the task."""
    server = runtime.part(_Servers).alive.get((holon_id, domain))
    if server is not None and len(server.unread) <= UNREAD_TASKS:
        server.unread[task_id] = None
        runtime.signals.fire(server)


def _take_slot(
    runtime: Runtime, holon_id: str, server: _Server, task_id: str, is_first: bool, transaction: Transaction
) -> None:
    """If the commit fails, the slot stays taken until the offer comes again, which errs on the safe side."""
    server.taken.setdefault(task_id, False)
    if len(server.taken) > server.slots or not (is_first and server.has_skill and server.is_sure_of):
        return
    step = Step(runtime, transaction, holon_id, OWNER)
    record, work = records.get(step, task_id), step.get(records.OFFERS, task_id.encode())
    if record is None or record.state is not State.OFFERED or work is None:
        return
    # A program that is suspended still has its feed, and must not lose a stake by that.
    if record.conditions.stake or work.files or type(work.input) is Packed:
        return
    is_sure = server.is_sure_of({} if work.input is None else work.input)
    if is_sure and worker_operations.reason_to_reject(step, record) is None:
        _accept(step, server, record)
        transaction.after_commit(
            (server, task_id, _START), partial(runtime.part(_Servers).untold.add, (holon_id, task_id))
        )


def _accept(step: Step, server: _Server, record: Record) -> Record:
    """The caller has asked the trust policy."""
    claimed = record.changed(claim=Claim(server=server.token, idempotent=server.idempotent))
    return worker_operations.agree(step, claimed, anyway=True)


SERVE = Feed("task.serve", Task, _serve, token=Exposure("read", scope=BY_DOMAIN))


def _can_repeat(record: Record) -> bool:
    claim = record.claim
    return record.state is State.ACCEPTED and claim is not None and (claim.idempotent or not claim.attempts)


@command("task.claim", has_method=False, token=Exposure("once", "task.serve", BY_TASK))
def claim(step: Step, id: TaskReference, *, seen: Count | None = None) -> Task:
    """For the domain's server: accepts an offer, or takes up again an idempotent task that was cut short.

    `seen` is the `last_event` of the offer that the server has judged. A later offer is only returned.
    """
    record = records.find(step, id)
    if record.state is State.OFFERED and seen not in (None, record.last_event or 0):
        return packed_report(step, record)
    server = step.runtime.part(_Servers).of(step, record)
    if server is None:
        raise HolonError(
            "refused", "No program serves this task's domain.", "Open the `task.serve` feed first."
        )
    if record.claim is None or record.state is not State.ACCEPTED or record.claim.server == server.token:
        if record.state is State.OFFERED and (reason := worker_operations.reason_to_reject(step, record)):
            return packed_report(step, worker_operations.end(step, record, Move.REJECT, Remark(text=reason)))
        return packed_report(step, _accept(step, server, record))
    attempts = 0 if _take_untold(step, record.id) else record.claim.attempts
    if attempts and not (record.claim.idempotent and server.idempotent and attempts < ATTEMPTS):
        return packed_report(step, fail_cut_short(step, record))
    again = Claim(server=server.token, idempotent=server.idempotent, attempts=attempts + 1)
    return packed_report(step, records.save(step, record.changed(claim=again)))


@command("task.release", has_method=False, token=Exposure("once", "task.serve", BY_TASK))
def release(step: Step, id: TaskReference, *, completed: bool = False, result: Payload = None) -> None:
    """For the domain's server: frees the task's slot. With `completed`, it also ends it with `result`."""
    record = records.find(step, id)
    if (server := step.runtime.part(_Servers).of(step, record)) is not None:
        step.transaction.after_commit(
            (server, release, record.id), partial(server.taken.pop, record.id, None)
        )
    if completed:
        worker_operations.hand_in(step, record, Remark(data=result))


def fail_cut_short(step: Step, record: Record) -> Record:
    text = "the program that was doing it stopped part-way, and it is not safe to do again"
    return worker_operations.end(step, record, Move.FAIL, Remark(text=text))


async def fail_abandoned(runtime: Runtime) -> None:
    """Fails the tasks of servers that have died: once at the start, and then whenever one ends."""
    servers = runtime.part(_Servers)
    while True:
        ended = servers.ended
        with suppress(HolonError):
            await runtime.writer.decide(partial(_sweep, runtime))
            if servers.ended == ended:
                await runtime.signals.wait(_Servers)
            continue
        await trio.sleep(_RETRY_S)


def busy(scope: Scope) -> str | None:
    for record in records.open_tasks(scope):
        if record.claim and not record.claim.idempotent and scope.runtime.part(_Servers).of(scope, record):
            return f"a program is working on task {record.id}"
    return None


def _sweep(runtime: Runtime, transaction: Transaction) -> None:
    for holon in all_holons(transaction):
        if holon.hold is None:
            sweep(Step(runtime, transaction, holon.id, NODE))


def sweep(step: Step, entry: Entry | None = None) -> None:
    for record in list(records.open_tasks(step)):
        server = step.runtime.part(_Servers).of(step, record)
        if not record.claim or (server and server.token == record.claim.server):
            continue
        if _take_untold(step, record.id):  # it waits for the next server
            _tell_after_commit(
                step, records.save(step, record.changed(claim=record.claim.changed(attempts=0)))
            )
        elif not _can_repeat(record):
            fail_cut_short(step, record)
