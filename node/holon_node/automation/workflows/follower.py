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
    waits,
)
from holon_node.automation.workflows.countdowns import Countdown, is_over
from holon_node.automation.workflows.dispatcher import Agenda, Desk, stir
from holon_node.automation.workflows.journal import RETRY_S, insist
from holon_node.automation.workflows.records import Wait
from holon_node.automation.workflows.router import Listener
from holon_node.automation.workflows.run_driver import Course, guarded
from holon_node.automation.workflows.states import OPEN
from holon_node.automation.workflows.subscriptions import Seen, Subscription, candidates, seen_at
from holon_node.automation.workflows.track_kinds import Failed, section_in
from holon_node.core import history
from holon_node.core.damage import Damaged, retry_on_damage
from holon_node.core.durations import clean_duration
from holon_node.core.holons import all_holons
from holon_node.core.operations import Call
from holon_node.core.runtime import Runtime
from holon_node.core.steps import NODE, Entry, Scope, Step
from holon_node.core.timers import defer

RETRY = "group.retry"  # a kind of timer

_PAGE = 256
_LOOKS = 16  # in one decision
_CURSOR_LAG = 2000  # an idle group's cursor is stored this seldom, since reading again is harmless
_CLOCK_CHECK_S = 30.0
_CLOCK_JUMP_MS = 2000

log = logging.getLogger(__name__)


async def run_followers(runtime: Runtime) -> None:
    for holon in all_holons(runtime.view):
        with suppress(Damaged):
            stir_all(Scope(runtime, runtime.view, holon.id), anew=True)
    async with trio.open_nursery() as nursery:
        while True:
            for holon_id, desk in runtime.part(Agenda).desks.items():
                if not desk.followed:
                    with suppress(Damaged):
                        scope = Scope(runtime, runtime.view, holon_id)
                        desk.seen, desk.followed = history.head(scope).seq, True
                        nursery.start_soon(_follow, Call(runtime, holon_id, NODE), desk)
            await runtime.signals.wait(Agenda)


def stir_all(scope: Scope, *, anew: bool) -> None:
    listeners: list[Listener] = [*records.open_ids(scope), *(each.name for each in groups.every(scope))]
    for listener in listeners:
        scope.runtime.part(Agenda).stir(scope.id, listener, anew)


async def watch_clock(runtime: Runtime) -> None:
    """Timers go by the wall clock, so when that jumps each is worked out again."""
    clock, desks = runtime.clock, runtime.part(Agenda).desks
    offset_ms = clock.time_ms() - clock.steady_ms()
    while True:
        if desks:
            await trio.sleep(_CLOCK_CHECK_S)
        else:
            await runtime.signals.wait(Agenda)
        if abs((now_ms := clock.time_ms() - clock.steady_ms()) - offset_ms) > _CLOCK_JUMP_MS:
            offset_ms = now_ms
            for holon_id in list(desks):
                stir_all(Scope(runtime, runtime.view, holon_id), anew=False)


async def _follow(call: Call, desk: Desk) -> None:
    with desk.following:
        await retry_on_damage(_follow_on, call, desk)


async def _follow_on(call: Call, desk: Desk) -> None:
    stored, scope = desk.seen, call.scope()
    while True:
        try:
            more = _read_on(scope, desk)
            if desk.due and scope.holon.hold is None:
                await _look_at_due(call, desk)
            elif desk.seen - stored >= _CURSOR_LAG and scope.holon.hold is None:
                stored = desk.seen
                await insist(call, partial(_store_cursors, desk))
            elif more:
                await trio.lowlevel.checkpoint()
            else:
                await call.runtime.signals.wait(history.topic(scope.id), (Desk, scope.id))
        except Damaged:
            raise
        except Exception:
            log.exception("The groups of %s could not be followed", scope.holon.name)
            await trio.sleep(RETRY_S)


def _read_on(scope: Scope, desk: Desk) -> bool:
    """Whether there is more to read."""
    count, unread = 0, history.head(scope).seq - desk.seen
    # One look-up costs far less than a scan, and most commits bring one event.
    news = [(desk.seen + 1, seen_at(scope, desk.seen + 1))] if unread == 1 else candidates(scope, desk.seen)
    for seq, event in islice(news, _PAGE):
        desk.seen, count = seq, count + 1
        for listener in desk.router.wanting(event) if event else ():
            desk.fall_behind(listener, desk.seen - 1)
            desk.due[listener] = None
    return count == _PAGE


async def _look_at_due(call: Call, desk: Desk) -> None:
    for listener in list(islice(desk.due, _LOOKS)):
        del desk.due[listener]
        desk.looking[listener] = desk.behind.pop(listener, desk.seen)
    found: dict[Listener, tuple[bool, Sequence[Subscription]]] = {}

    def look(step: Step) -> dict[Listener, tuple[bool, Sequence[Subscription]]]:
        return {} if step.holon.hold else {each: _look(step, each, at) for each, at in desk.looking.items()}

    try:
        found = await insist(call, look)
    finally:
        for listener, position in desk.looking.items():
            if listener in found:
                desk.router.listen(listener, found[listener][1])
            else:
                desk.due[listener] = None
            if listener not in found or not found[listener][0]:
                desk.fall_behind(listener, position)
        desk.looking.clear()


def _look(step: Step, listener: Listener, position: int) -> tuple[bool, Sequence[Subscription]]:
    """Whether it has caught up, and what it listens for from here on."""
    if isinstance(listener, int):
        guarded(step, listener, partial(_evaluate_run, step, listener, position))
        run = records.get(step, listener)
        return True, run_driver.subscriptions(run) if run else ()
    try:
        caught_up = step.transaction.attempt(partial(group_cursor.take, step, listener, position))
    except Exception:  # the other groups go on, and a timer retries this one and reports the failure
        defer(step, RETRY, listener)
        caught_up = False
    standing = groups.get(step, listener)
    return caught_up, groups.definition(step, standing.definition).subscriptions(listener) if standing else ()


def retry(step: Step, name: str) -> None:
    group_cursor.take(step, name, position_of(step, name))
    stir(step, name)


def _store_cursors(desk: Desk, step: Step) -> None:
    for standing in groups.every(step):
        if not standing.eras:
            groups.save(step, standing.changed(cursor=max(standing.cursor, desk.position(standing.name))))


def would_wake(scope: Scope, entry: Entry, source: str = NODE) -> bool:
    """Whether recording it now could start a run or end a wait. It says yes while it cannot yet tell."""
    if (desk := scope.runtime.part(Agenda).desks.get(scope.id)) is None:
        return False
    if any(each not in desk.router.listeners for each in (*desk.due, *desk.looking)):
        return True
    event = Seen(0, scope.time_ms, entry.type, source, entry.streams, entry.task, {}, entry.data)
    return any(isinstance(each, int) or _is_awake(scope, each) for each in desk.router.wanting(event))


def _is_awake(scope: Scope, name: str) -> bool:
    if (standing := groups.get(scope, name)) is None or standing.paused:
        return False
    return not group_cursor.is_resting(scope, standing, groups.definition(scope, standing.definition))


def position_of(scope: Scope, listener: Listener) -> int:
    """It wants no event between its stored cursor and this one."""
    desk = scope.runtime.part(Agenda).desks.get(scope.id)
    return desk.position(listener) if desk and listener in desk.router.listeners else 0


def _evaluate_run(step: Step, run_id: int, position: int) -> None:
    """Checks what it waits for, its time limits, and whether the node stopped under it."""
    run = records.get(step, run_id)
    if run is None or run.state not in OPEN:
        return
    course = Course(step, run)
    for name, progress in run.tracks.items():
        if progress.state == "running" and progress.life != step.runtime.part(Agenda).life:
            recovery.after_restart(course, name)
        elif progress.wait is not None and course.run.tracks[name] is progress:
            _look_at_wait(course, name, progress.wait, position)
    if run.limit is not None and is_over(step, run.limit):
        course.abort("timeout", f"The run reached its time limit of {_length(run.limit)}.")
    elif run.grace is not None and is_over(step, run.grace):
        course.abort(
            "interrupted", f"The work was interrupted, and not taken up within {_length(run.grace)}."
        )
    course.advance()


def _look_at_wait(course: Course, name: str, wait: Wait, position: int) -> None:
    step, limit = course.step, course.run.tracks[name].limit
    look = section_in(step).kind_of(course.graph.tracks[name]).look
    found = (look(step, wait) or wait) if look and wait.what != "retry" else waits.look(step, wait, position)
    if not isinstance(found, Wait):
        if wait.what == "retry":
            course.move(name, "wake", wait=None)
        else:
            course.end_wait(name, found)
    elif found != wait:
        course.set(name, wait=found)
        dispatcher.stir(step, course.run.id, anew=True)
    elif limit is not None and is_over(step, limit):
        course.end_wait(name, Failed("timeout", f"It waited {_length(limit)} in vain for {wait.text}"))


def _length(countdown: Countdown) -> str:
    return clean_duration(countdown.length_ms / 1000)
