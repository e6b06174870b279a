"""Deferred work: whatever a decision leaves for later, stored in that decision's own commit.

Work is named by a kind, for which a feature declares the handler, and a subject, such as a task's id.

- A *timer* is quick. Its handler runs inside a transaction, which also deletes the timer, so it takes
  effect exactly once. Set one with `move_timer`, or with `defer` if no row of yours has its due time.
- A *job* is slow. Its handler is async, and returns the decision that stores its result and deletes the
  job. After a crash it runs again from the start, so it must be safe to repeat. Add one with `add_job`.

If a handler raises, its row stays as it is, and it is retried after 5 seconds, then ever more seldom,
down to every 5 minutes. Other work goes on meanwhile, and the failure is a concern. The backoff is kept
in memory only: the owner of a timer finds the row by its due time, so a retry must not change that time.
"""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import trio

from holon_node.core.concerns import Concern, look_again
from holon_node.core.damage import FIRST_RETRY_S, LONGEST_RETRY_S
from holon_node.core.errors import HolonError
from holon_node.core.features import features_of
from holon_node.core.holons import HOLONS
from holon_node.core.operations import Call
from holon_node.core.runtime import Runtime
from holon_node.core.steps import NODE, Entry, Scope, Step
from holon_node.core.tables import (
    PREFIX_BYTES,
    Table,
    View,
    number_key,
    number_table,
    of_node,
    text_table,
    trusted_table,
)
from holon_node.core.transaction import Transaction
from holon_protocol.values import Trusted

_BATCH = 256
_LONGEST_SLEEP_MS = 20_000  # the wall clock may jump while we sleep
_FAILURES_SHOWN = 20

log = logging.getLogger(__name__)


class Timer(Trusted, frozen=True, kw_only=True):
    due_ms: int
    holon: str
    kind: str
    subject: str


TIMERS = of_node(trusted_table("timers", Timer))
PARKED = trusted_table("parked_timers", Timer)  # those of a sealed holon, so that they move with it
# Any feature may use these two. Their names are part of the stored format.
DEFERRED = number_table("team_alarms")  # the due time of each timer that `defer` set
JOBS = text_table("team_chores")  # the holon's id


@dataclass(frozen=True)
class _Failure:
    table: Table[Any]
    holon: str
    what: str
    error: str
    count: int
    retry_ms: int  # on the steady clock


class _Scheduler:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self.next_due_ms: int | None = None
        self.failures: dict[bytes, _Failure] = {}  # by the key of the timer or job

    def notice(self, due_ms: int) -> None:
        if self.next_due_ms is None or due_ms < self.next_due_ms:
            self._runtime.signals.fire(TIMERS)

    def back_off(self, table: Table[Any], key: bytes, holon: str, what: str, error: Exception) -> float:
        """Notes a failure, and returns the seconds until the retry."""
        is_bug, earlier = not isinstance(error, HolonError), self.failures.get(key)
        text = (repr(error) if is_bug else str(error))[:500]
        if earlier is None or earlier.error != text:
            level = logging.ERROR if is_bug else logging.WARNING
            log.log(level, "%s: %s failed: %s", holon, what, text, exc_info=is_bug)
            look_again(self._runtime, holon)
        count = earlier.count if earlier else 0
        wait_s = min(FIRST_RETRY_S * (1 << min(count, 16)), LONGEST_RETRY_S)
        retry_ms = self._runtime.clock.steady_ms() + round(wait_s * 1000)
        self.failures[key] = _Failure(table, holon, what, text, count + 1, retry_ms)
        return wait_s

    def current_failures(self) -> list[_Failure]:
        """Forgets those whose owner has since moved or cleared the work."""
        view = self._runtime.view
        self.failures = {k: each for k, each in self.failures.items() if view.get(each.table, k) is not None}
        return list(self.failures.values())

    def timers(self, view: View, steady_ms: int) -> Iterator[tuple[bytes, Timer]]:
        """By due time, without those that wait for a retry."""
        for key, timer in view.scan(TIMERS):
            if key not in self.failures or self.failures[key].retry_ms <= steady_ms:
                yield key, timer


def move_timer(step: Step, kind: str, subject: str, old_due_ms: int | None, due_ms: int | None) -> None:
    """Sets, moves or clears a timer. Its owner remembers when it was due, which saves an index."""
    if old_due_ms == due_ms:
        return
    name = b"%s%s\0%s" % (step.prefix, kind.encode(), subject.encode())
    if old_due_ms is not None:
        step.transaction.put(TIMERS, number_key(old_due_ms) + name, None)
    if due_ms is not None:
        timer = Timer(due_ms=due_ms, holon=step.id, kind=kind, subject=subject)
        step.transaction.put(TIMERS, number_key(due_ms) + name, timer)
        step.transaction.after_commit((TIMERS, due_ms), partial(step.runtime.part(_Scheduler).notice, due_ms))


def defer(step: Step, kind: str, subject: str, in_ms: int = 0) -> None:
    """Has the handler run after this commit, within `in_ms`, or once the holon is no longer held.

    Of two calls the earlier time holds, so the handler should work out for itself when it is next needed.
    """
    old_ms, due_ms = step.get(DEFERRED, _key(kind, subject)), step.time_ms + in_ms if in_ms > 0 else 0
    if old_ms is None or due_ms < old_ms:
        step.put(DEFERRED, _key(kind, subject), due_ms)
        move_timer(step, kind, subject, old_ms, due_ms)


def add_job(step: Step, kind: str, subject: str) -> None:
    """The job starts after this commit, or once the holon is no longer held."""
    step.put(JOBS, _key(kind, subject), step.id)
    step.signal(JOBS)


def drop_job(step: Step, kind: str, subject: str) -> None:
    """It will not be started again. A handler that is running goes on."""
    step.put(JOBS, _key(kind, subject), None)


def _key(kind: str, subject: str) -> bytes:
    return f"{kind} {subject}".encode()


def park(step: Step) -> None:
    for key, timer in [row for row in step.transaction.scan(TIMERS) if row[1].holon == step.id]:
        step.transaction.put(TIMERS, key, None)
        step.put(PARKED, key[:8] + key[8 + PREFIX_BYTES :], timer)


def unpark(step: Step) -> None:
    for key, timer in list(step.scan(PARKED)):
        step.put(PARKED, key, None)
        move_timer(step, timer.kind, timer.subject, None, timer.due_ms)


def resume_after_hold(step: Step, entry: Entry) -> None:
    for key, due_ms in list(step.scan(DEFERRED)):
        kind, _, subject = key.decode().partition(" ")
        move_timer(step, kind, subject, due_ms, None)
        step.put(DEFERRED, key, None)
        defer(step, kind, subject)
    step.signal(JOBS)


async def run_timers(runtime: Runtime) -> None:
    scheduler = runtime.part(_Scheduler)
    while True:
        steady_ms = runtime.clock.steady_ms()
        waits_ms = [e.retry_ms - steady_ms for e in scheduler.current_failures() if e.retry_ms > steady_ms]
        scheduler.next_due_ms = next((t.due_ms for _, t in scheduler.timers(runtime.view, steady_ms)), None)
        if scheduler.next_due_ms is not None:
            left_ms = scheduler.next_due_ms - runtime.clock.time_ms()
            waits_ms.append(int(min(left_ms, runtime.longest_sleep(_LONGEST_SLEEP_MS))))
        if not waits_ms:
            await runtime.signals.wait(TIMERS)
        elif min(waits_ms) > 0:
            with trio.move_on_after(min(waits_ms) / 1000):
                await runtime.signals.wait(TIMERS)
        else:
            try:
                await runtime.writer.decide(partial(_fire_due, runtime))
            except HolonError:  # the commit failed, so every timer is still there
                await trio.sleep(FIRST_RETRY_S)


def _fire_due(runtime: Runtime, transaction: Transaction) -> None:
    scheduler = runtime.part(_Scheduler)
    for key, timer in list(islice(scheduler.timers(transaction, runtime.clock.steady_ms()), _BATCH)):
        if timer.due_ms > runtime.clock.time_ms():
            return
        if transaction.get(TIMERS, key) is None:  # an earlier timer of this batch cleared it
            continue
        try:
            transaction.attempt(_fire, runtime, transaction, key, timer)
            scheduler.failures.pop(key, None)
        except Exception as error:
            scheduler.back_off(TIMERS, key, timer.holon, f"the timer {timer.kind} {timer.subject}", error)


def _fire(runtime: Runtime, transaction: Transaction, key: bytes, timer: Timer) -> None:
    transaction.put(TIMERS, key, None)
    step = Step(runtime, transaction, timer.holon, NODE)
    if step.get(DEFERRED, name := _key(timer.kind, timer.subject)) is not None:
        if step.holon.hold is not None:  # the row stays, for `resume_after_hold`
            return
        step.put(DEFERRED, name, None)
    features_of(runtime).timers[timer.kind](step, timer.subject)


async def run_jobs(runtime: Runtime) -> None:
    running: set[bytes] = set()

    async def run(key: bytes, holon_id: str) -> None:
        await _try_job(Call(runtime, holon_id, NODE), key)
        running.remove(key)
        runtime.signals.fire(JOBS)

    async with trio.open_nursery() as nursery:
        while True:
            for key, holon_id in list(runtime.view.scan(JOBS)):
                holon = runtime.view.get(HOLONS, holon_id.encode())
                if key not in running and holon is not None and holon.hold is None:
                    running.add(key)
                    nursery.start_soon(run, key, holon_id)
            await runtime.signals.wait(JOBS)


async def _try_job(call: Call, key: bytes) -> None:
    scheduler = call.runtime.part(_Scheduler)
    kind, _, subject = key[PREFIX_BYTES:].decode().partition(" ")

    def finish(step: Step) -> None:
        drop_job(step, kind, subject)
        store_result(step)

    try:
        store_result = await features_of(call.runtime).jobs[kind](call, subject)
        await call.decide(finish)
        scheduler.failures.pop(key, None)
    except Exception as error:
        await trio.sleep(scheduler.back_off(JOBS, key, call.holon_id, f"the job {kind} {subject}", error))


def failing_work(scope: Scope) -> Iterator[Concern]:
    failures = [each for each in scope.runtime.part(_Scheduler).current_failures() if each.holon == scope.id]
    for each in failures[:_FAILURES_SHOWN]:
        detail = f"{each.error.rstrip('.')}. Attempts: {each.count}."
        fix = "The node keeps retrying. Its log has the details."
        yield Concern(f"work:{each.what}", "problem", f"{each.what} failed.", fix, detail)
