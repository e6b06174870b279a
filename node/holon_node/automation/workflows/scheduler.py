"""Turns a group's schedule into `schedule.due` events: one for any number of times that were missed."""

from itertools import islice, takewhile

from holon_node.automation.workflows.countdowns import Countdown, clock_is_set
from holon_node.automation.workflows.events import DUE
from holon_node.automation.workflows.groups import GroupRow
from holon_node.automation.workflows.timetables import Schedule
from holon_node.core import history
from holon_node.core.durations import duration_ms
from holon_node.core.reports import as_rfc3339
from holon_node.core.steps import Entry, Scope, Step

STREAM = "schedules"
LATE_MS = 60_000  # any later, and a time counts as missed

_COUNTED = 1000
_WRONG_CLOCK_MS = 86_400_000


def next_ms(scope: Scope, row: GroupRow, schedule: Schedule | None) -> int | None:
    if row.interval is not None:
        return row.interval.due_ms(scope)
    if schedule is None or row.calendar_ms is None:
        return None
    return next(schedule.times_ms(row.place, row.calendar_ms), None)


def is_held_up(row: GroupRow) -> bool:
    """Times do not pile up behind a group that is paused, or has yet to begin on the last one."""
    return row.paused or row.tick > row.cursor


def tick(step: Step, row: GroupRow, schedule: Schedule) -> GroupRow:
    if schedule.every is not None:
        return _tick_interval(step, row, schedule, duration_ms(schedule.every))
    if not clock_is_set(step):
        return row
    now_ms, done_ms = step.time_ms, row.calendar_ms
    # A clock that was once far ahead must not silence the schedule until that day comes.
    if done_ms is None or (schedule.at is None and done_ms > now_ms + _WRONG_CLOCK_MS):
        return row.changed(calendar_ms=now_ms)
    times = takewhile(lambda each: each <= now_ms, schedule.times_ms(row.place, done_ms))
    if is_held_up(row) or not (passed := list(islice(times, _COUNTED))):
        return row
    due_ms, back_ms = passed[-1], LATE_MS
    while len(passed) == _COUNTED:  # too many to go through, so look back from now, ever further
        recent = takewhile(lambda each: each <= now_ms, schedule.times_ms(row.place, now_ms - back_ms))
        if due_ms := max(recent, default=0):
            break
        back_ms *= 2
    return _announce(step, row.changed(calendar_ms=now_ms), schedule, due_ms, len(passed))


def _tick_interval(step: Step, row: GroupRow, schedule: Schedule, every_ms: int) -> GroupRow:
    if row.interval is None:
        return row.changed(interval=Countdown.start(step, every_ms))
    if is_held_up(row) or (over_ms := -row.interval.left_ms(step)) < 0:
        return row
    earlier, late_ms = divmod(over_ms, every_ms)
    row = row.changed(interval=Countdown.start(step, every_ms - late_ms))
    return _announce(step, row, schedule, step.time_ms - late_ms, earlier + 1)


def _announce(step: Step, row: GroupRow, schedule: Schedule, due_ms: int, passed: int) -> GroupRow:
    data = {"group": row.name, "due": as_rfc3339(due_ms)}
    if schedule.missed == "skip" and step.time_ms - due_ms > LATE_MS:
        history.record(step, Entry("schedule.missed", {**data, "missed": passed}, (STREAM,)))
        return row
    return row.changed(tick=history.record(step, Entry(DUE, {**data, "missed": passed - 1}, (STREAM,))))
