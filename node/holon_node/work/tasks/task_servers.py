"""Lets a program serve a domain's tasks, and fails those that it leaves half done.

A server is alive for as long as its feed is open, so the node learns of a crash at once.
"""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import trio

from holon_node.core import history
from holon_node.core.errors import HolonError, quoted
from holon_node.core.events import check_here, headings
from holon_node.core.holons import all_holons
from holon_node.core.operations import Call, Deliver, Exposure, Feed, command
from holon_node.core.reports import TypedDomain
from holon_node.core.runtime import Runtime
from holon_node.core.steps import NODE, Entry, Scope, Step
from holon_node.core.transaction import Transaction
from holon_node.work.tasks import records, worker_operations
from holon_node.work.tasks.exposure import BY_DOMAIN, BY_TASK
from holon_node.work.tasks.records import Claim, Record, TaskReference
from holon_node.work.tasks.task_reports import Task, packed_report
from holon_protocol.tasks import OPEN, Move, Side, State
from holon_protocol.terms import Remark
from holon_protocol.values import Count

ATTEMPTS = 5  # so that a task that crashes its server cannot do so for ever

_RETRY_S = 5.0
_NEWS = {"task.offered", *(f"task.{state}" for state in State if state not in OPEN)}


@dataclass(frozen=True)
class _Server:
    token: bytes
    idempotent: bool


class _Servers:
    def __init__(self, runtime: Runtime) -> None:
        self.alive: dict[tuple[str, str], _Server] = {}
        self.ended = 0

    def of(self, scope: Scope, record: Record) -> _Server | None:
        return self.alive.get((scope.id, record.conditions.domain))


def is_served(scope: Scope, domain: str) -> bool:
    return (scope.id, domain) in scope.runtime.part(_Servers).alive


async def _serve(
    call: Call, deliver: Deliver[Task | None], *, domain: TypedDomain, idempotent: bool = False
) -> None:
    """Each task in a domain when it is offered and when it ends. Take one with `task.claim`."""
    servers, key = call.runtime.part(_Servers), (call.holon_id, domain)
    if key in servers.alive:
        raise HolonError(
            "refused", f"Another program already serves {quoted(domain)} for this holon.", "Stop it first."
        )
    servers.alive[key] = _Server(call.runtime.random(8), idempotent)
    try:
        cursor = history.head(call.scope()).seq
        news = [r.id for r in records.open_tasks(call.scope()) if r.state is State.OFFERED or _can_repeat(r)]
        await deliver(None)
        while True:
            for task_id in news:
                record = records.find(scope := call.scope(), task_id)
                if record.side is Side.WORKER and record.conditions.domain == domain:
                    await deliver(packed_report(scope, record))
            cursor, news = await _news_after(call, cursor)
    finally:
        del servers.alive[key]
        servers.ended += 1
        call.runtime.signals.fire(_Servers)


async def _news_after(call: Call, cursor: int) -> tuple[int, list[str]]:
    while True:
        check_here(call.runtime, call.holon_id)
        if found := headings(call.scope(), records.STREAM, cursor):
            return found[-1][0], [task for _, event_type, task in found if task and event_type in _NEWS]
        await call.runtime.signals.wait(history.topic(call.holon_id))


SERVE = Feed("task.serve", Task, _serve, token=Exposure("read", scope=BY_DOMAIN))


def _can_repeat(record: Record) -> bool:
    return record.state is State.ACCEPTED and record.claim is not None and record.claim.idempotent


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
    fresh = Claim(server=server.token, idempotent=server.idempotent)
    if record.claim is None or record.state is not State.ACCEPTED or record.claim.server == server.token:
        if record.state is State.OFFERED and (reason := worker_operations.reason_to_reject(step, record)):
            return packed_report(step, worker_operations.end(step, record, Move.REJECT, Remark(text=reason)))
        # The policy has just been asked.
        return packed_report(step, worker_operations.agree(step, record.changed(claim=fresh), anyway=True))
    if not (_can_repeat(record) and server.idempotent and record.claim.attempts < ATTEMPTS):
        return packed_report(step, fail_cut_short(step, record))
    return packed_report(
        step, records.save(step, record.changed(claim=fresh.changed(attempts=record.claim.attempts + 1)))
    )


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
        if (
            record.claim
            and not record.claim.idempotent
            and (not server or server.token != record.claim.server)
        ):
            fail_cut_short(step, record)
