"""The one durable timer table. A timer fires in a transaction that also removes it."""

import logging
from functools import partial
from itertools import islice

import trio

from holon_node.core.errors import HolonError
from holon_node.core.runtime import Runtime
from holon_node.core.steps import NODE, Step
from holon_node.core.tables import PREFIX_BYTES, number_key, of_node, trusted_table
from holon_node.core.transaction import Transaction
from holon_protocol.values import Trusted

_BATCH = 256
_LONGEST_SLEEP_S = 20.0  # the wall clock may jump while we sleep
_RETRY_S = 5.0

log = logging.getLogger(__name__)


class Timer(Trusted, frozen=True, kw_only=True):
    due_ms: int
    holon: str
    kind: str
    subject: str


TIMERS = of_node(trusted_table("timers", Timer))
PARKED = trusted_table("parked_timers", Timer)  # those of a sealed holon, so that they move with it


class _Schedule:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self.next_due_ms: int | None = None

    def notice(self, due_ms: int) -> None:
        if self.next_due_ms is None or due_ms < self.next_due_ms:
            self._runtime.signals.fire(TIMERS)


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
        step.transaction.after_commit((TIMERS, due_ms), partial(step.runtime.part(_Schedule).notice, due_ms))


def park(step: Step) -> None:
    for key, timer in [row for row in step.transaction.scan(TIMERS) if row[1].holon == step.id]:
        step.transaction.put(TIMERS, key, None)
        step.put(PARKED, key[:8] + key[8 + PREFIX_BYTES :], timer)


def unpark(step: Step) -> None:
    for key, timer in list(step.scan(PARKED)):
        step.put(PARKED, key, None)
        move_timer(step, timer.kind, timer.subject, None, timer.due_ms)


async def run_timers(runtime: Runtime) -> None:
    schedule = runtime.part(_Schedule)
    while True:
        schedule.next_due_ms = next((timer.due_ms for _, timer in runtime.view.scan(TIMERS)), None)
        if schedule.next_due_ms is None:
            await runtime.signals.wait(TIMERS)
        elif (left_ms := schedule.next_due_ms - runtime.clock.time_ms()) > 0:
            with trio.move_on_after(min(left_ms / 1000, _LONGEST_SLEEP_S)):
                await runtime.signals.wait(TIMERS)
        else:
            try:
                await runtime.writer.decide(partial(_fire_due, runtime))
            except HolonError:
                await trio.sleep(_RETRY_S)


def _fire_due(runtime: Runtime, transaction: Transaction) -> None:
    for key, timer in list(islice(transaction.scan(TIMERS), _BATCH)):
        if timer.due_ms > runtime.clock.time_ms():
            return
        if transaction.get(TIMERS, key) is None:  # an earlier timer of this batch cleared it
            continue
        transaction.put(TIMERS, key, None)
        try:
            step = Step(runtime, transaction, timer.holon, NODE)
            transaction.attempt(partial(runtime.features.timers[timer.kind], step, timer.subject))
        except Exception:
            log.exception("The %s timer of %s failed", timer.kind, timer.subject)
