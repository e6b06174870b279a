"""Follows each holon's history, and evaluates the groups and runs that a new event may concern.

One task for each holon reads each event once, for all of its listeners. Evaluating is safe to repeat, since
it starts from the stored rows, so a timer, an event and a restart all lead to the same code.
"""

import logging
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import islice

import trio

from holon_node.automation.workflows import (
    dispatcher,
    group_cursor,
    groups,
    records,
    recovery,
    run_driver,
    trigger_rests,
    waits,
)
from holon_node.automation.workflows.countdowns import ClockOffsets, is_over
from holon_node.automation.workflows.dispatcher import Dispatcher, Reader
from holon_node.automation.workflows.journal import RETRY_S, decide_with_retry
from holon_node.automation.workflows.records import Wait
from holon_node.automation.workflows.router import Listener
from holon_node.automation.workflows.run_driver import RunDriver, guarded
from holon_node.automation.workflows.states import OPEN
from holon_node.automation.workflows.subscriptions import RawEvent, Subscription, candidates, raw_event_at
from holon_node.automation.workflows.track_kinds import Failed, section_in
from holon_node.core import history
from holon_node.core.damage import Damaged, retry_on_damage
from holon_node.core.holons import all_holons
from holon_node.core.operations import Call
from holon_node.core.runtime import Runtime
from holon_node.core.steps import NODE, Entry, Scope, Step
from holon_node.core.timers import defer

RETRY = "group.retry"  # a kind of timer

_PAGE = 256
_EVALUATIONS = 16  # in one decision
_CURSOR_LAG = 2000  # an idle group's cursor is stored this seldom, since reading again is harmless
_CLOCK_CHECK_S = 30.0

log = logging.getLogger(__name__)


async def run_followers(runtime: Runtime) -> None:
    for holon in all_holons(runtime.view):
        with suppress(Damaged):
            reevaluate_all(Scope(runtime, runtime.view, holon.id), anew=True)
    async with trio.open_nursery() as nursery:
        while True:
            for holon_id, reader in runtime.part(Dispatcher).readers.items():
                if not reader.followed:
                    with suppress(Damaged):
                        scope = Scope(runtime, runtime.view, holon_id)
                        reader.seen, reader.followed = history.head(scope).seq, True
                        nursery.start_soon(_follow, Call(runtime, holon_id, NODE), reader)
            await runtime.signals.wait(Dispatcher)


def reevaluate_all(scope: Scope, *, anew: bool) -> None:
    listeners: list[Listener] = [*records.open_ids(scope), *(each.name for each in groups.every(scope))]
    for listener in listeners:
        scope.runtime.part(Dispatcher).reevaluate(scope.id, listener, anew)


async def watch_clock(runtime: Runtime) -> None:
    """Timers use the wall clock. When it jumps, every group and run works out its due time again."""
    offsets, readers = runtime.part(ClockOffsets), runtime.part(Dispatcher).readers
    while True:
        if readers:
            await trio.sleep(_CLOCK_CHECK_S)
        else:
            await runtime.signals.wait(Dispatcher)
        if offsets.take_jump():
            for holon_id in list(readers):
                reevaluate_all(Scope(runtime, runtime.view, holon_id), anew=False)


async def _follow(call: Call, reader: Reader) -> None:
    with reader.following:
        await retry_on_damage(_follow_events, call, reader)


async def _follow_events(call: Call, reader: Reader) -> None:
    stored, scope = reader.seen, call.scope()
    while True:
        try:
            more = _read_new_events(scope, reader)
            if reader.due and scope.holon.hold is None:
                await _evaluate_due(call, reader)
            elif reader.seen - stored >= _CURSOR_LAG and scope.holon.hold is None:
                stored = reader.seen
                await decide_with_retry(call, partial(_store_cursors, reader))
            elif more:
                await trio.lowlevel.checkpoint()
            else:
                await call.runtime.signals.wait(history.topic(scope.id), (Reader, scope.id))
        except Damaged:
            raise
        except Exception:
            log.exception("The groups of %s could not be followed", scope.holon.name)
            await trio.sleep(RETRY_S)


def _read_new_events(scope: Scope, reader: Reader) -> bool:
    """Whether there is more to read."""
    count, seen = 0, reader.seen
    is_single = history.head(scope).seq == seen + 1
    # One look-up costs far less than a scan, and most commits bring one event.
    news = [(seen + 1, raw_event_at(scope, seen + 1))] if is_single else candidates(scope, seen)
    for seq, event in islice(news, _PAGE):
        reader.seen, count = seq, count + 1
        for listener in reader.router.wanting(event) if event else ():
            reader.fall_behind(listener, reader.seen - 1)
            reader.due[listener] = None
    return count == _PAGE


async def _evaluate_due(call: Call, reader: Reader) -> None:
    for listener in list(islice(reader.due, _EVALUATIONS)):
        del reader.due[listener]
        reader.evaluating[listener] = reader.behind.pop(listener, reader.seen)
    found: dict[Listener, tuple[bool, Sequence[Subscription]]] = {}

    def evaluate(step: Step) -> dict[Listener, tuple[bool, Sequence[Subscription]]]:
        if step.holon.hold:
            return {}
        return {each: _evaluate(step, each, at) for each, at in reader.evaluating.items()}

    try:
        found = await decide_with_retry(call, evaluate)
    finally:
        for listener, position in reader.evaluating.items():
            if listener in found:
                reader.router.listen(listener, found[listener][1])
            else:
                reader.due[listener] = None
            if listener not in found or not found[listener][0]:
                reader.fall_behind(listener, position)
        reader.evaluating.clear()


def _evaluate(step: Step, listener: Listener, position: int) -> tuple[bool, Sequence[Subscription]]:
    """Whether it has caught up, and what it listens for from here on."""
    if isinstance(listener, int):
        guarded(step, listener, partial(_evaluate_run, step, listener, position))
        run = records.get(step, listener)
        return True, run_driver.subscriptions(run) if run else ()
    try:
        caught_up = step.transaction.attempt(group_cursor.take, step, listener, position)
    except Exception:  # the other groups go on, and a timer retries this one and reports the failure
        defer(step, RETRY, listener)
        caught_up = False
    row = groups.get(step, listener)
    return caught_up, groups.definition(step, row.definition).subscriptions(listener) if row else ()


def retry(step: Step, name: str) -> None:
    """Runs inside a timer, so that a failure gets the timers' backoff and reaches `doctor`."""
    group_cursor.take(step, name, position_of(step, name))
    dispatcher.reevaluate(step, name)


def _store_cursors(reader: Reader, step: Step) -> None:
    for row in groups.every(step):
        if not row.eras:
            groups.save(step, row.changed(cursor=max(row.cursor, reader.position(row.name))))


def would_wake(scope: Scope, entry: Entry, source: str = NODE) -> bool:
    """Whether recording it now could start a run or end a wait. It says yes while it cannot yet tell."""
    if (reader := scope.runtime.part(Dispatcher).readers.get(scope.id)) is None:
        return False
    if any(each not in reader.router.listeners for each in (*reader.due, *reader.evaluating)):
        return True
    event = RawEvent(0, scope.time_ms, entry.type, source, entry.streams, entry.task, {}, entry.data)
    wanting = reader.router.wanting(event)
    return any(isinstance(each, int) or _is_awake(scope, each, event) for each in wanting)


def _is_awake(scope: Scope, name: str, event: RawEvent) -> bool:
    if (row := groups.get(scope, name)) is None or row.paused:
        return False
    group = groups.definition(scope, row.definition)
    return not (
        group_cursor.is_resting(scope, row, group) or trigger_rests.holding_back(scope, row, group, event)
    )


def position_of(scope: Scope, listener: Listener) -> int:
    """The listener subscribes to no event between its stored cursor and this one."""
    reader = scope.runtime.part(Dispatcher).readers.get(scope.id)
    return reader.position(listener) if reader and listener in reader.router.listeners else 0


def _evaluate_run(step: Step, run_id: int, position: int) -> None:
    """Checks what it waits for, its time limits, and whether the node stopped while it ran."""
    run = records.get(step, run_id)
    if run is None or run.state not in OPEN:
        return
    driver = RunDriver(step, run)
    for name, progress in run.tracks.items():
        if progress.state == "running" and progress.life != step.runtime.part(Dispatcher).life:
            recovery.after_restart(driver, name)
        elif progress.wait is not None and driver.run.tracks[name] is progress:
            _poll_wait(driver, name, progress.wait, position)
    if run.limit is not None and is_over(step, run.limit):
        driver.abort("timeout", f"The run reached its time limit of {run.limit.length}.")
    elif run.grace is not None and is_over(step, run.grace):
        driver.abort("interrupted", f"The work was interrupted, and not taken up within {run.grace.length}.")
    driver.advance()


def _poll_wait(driver: RunDriver, name: str, wait: Wait, position: int) -> None:
    step, limit = driver.step, driver.run.tracks[name].limit
    poll = section_in(step).kind_of(driver.graph.tracks[name]).poll
    found = (poll(step, wait) or wait) if poll and wait.what != "retry" else waits.poll(step, wait, position)
    if not isinstance(found, Wait):
        if wait.what == "retry":
            driver.move(name, "wake", wait=None)
        else:
            driver.end_wait(name, found)
    elif found != wait:
        driver.set(name, wait=found)
        dispatcher.reevaluate(step, driver.run.id, anew=True)
    elif limit is not None and is_over(step, limit):
        driver.end_wait(name, Failed("timeout", f"It timed out after waiting {limit.length} for {wait.text}"))
