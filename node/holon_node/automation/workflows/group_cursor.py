"""Moves one group's cursor over the events that it subscribes to, and starts a run for each or skips it."""

import logging
from itertools import islice
from typing import Literal

from holon_node.automation.workflows import (
    chain_limits,
    dispatcher,
    groups,
    present_readings,
    records,
    scheduler,
    task_duties,
    trigger_rests,
)
from holon_node.automation.workflows.countdowns import Countdown, is_running, without_jitter
from holon_node.automation.workflows.events import CONDITION_MET, SKIPPED
from holon_node.automation.workflows.groups import STRETCHES, GroupRow, Stretch
from holon_node.automation.workflows.records import OPEN_RUNS, Progress, Run
from holon_node.automation.workflows.run_driver import RunDriver
from holon_node.automation.workflows.settings import Group
from holon_node.automation.workflows.states import UNDER_WAY
from holon_node.automation.workflows.subscriptions import RawEvent, candidates, raw_event_at, wants
from holon_node.core import history
from holon_node.core.durations import duration_ms
from holon_node.core.errors import HolonError
from holon_node.core.steps import Entry, Scope, Step
from holon_node.core.tables import number_key
from holon_protocol.envelopes import CHAIN_BYTES

STRETCHES_KEPT = 200  # for each group

_EXAMINED = 1000
_STARTED = 64
_MINUTE_MS = 60_000

_Outcome = Literal["started", "skipped", "waits"]

log = logging.getLogger(__name__)

READING = "sensor.reading"

_LOOKED_AHEAD = 20_000
_CLOCK_SLACK_MS = 60_000


def take(step: Step, name: str, position: int) -> bool:
    """Handles the group's waiting events, ignoring those up to `position`. True if it has caught up."""
    _resume_queued(step, name)
    if (row := groups.get(step, name)) is None:
        return True
    if groups.is_outdated(step, row):
        _Cursor(step, row).update_timer()  # a scheduled time that has passed still counts
        groups.follow_settings(step, name)
        row = groups.find(step, name)
    cursor = _Cursor(step, row)
    if caught_up := cursor.take(position):
        cursor.take_present_readings()
    cursor.update_timer()
    return caught_up


def _resume_queued(step: Step, name: str) -> None:
    for run_id in list(islice(records.ids_in(step, name, "queued"), _STARTED)):
        driver = RunDriver(step, records.find(step, run_id))
        driver.advance()
        if driver.run.state == "queued":
            return


def held_up_by(scope: Scope, row: GroupRow, group: Group) -> Literal["busy", "full", "rate"] | None:
    if not records.has_slot(scope, row.name, group.concurrency):
        return "busy"
    if records.open_count(scope, row.name) >= OPEN_RUNS:
        return "full"
    return "rate" if _is_at_rate(scope, row, group) else None


def _is_at_rate(scope: Scope, row: GroupRow, group: Group) -> bool:
    return row.minute_runs >= group.runs_per_minute and is_running(scope, row.minute)


class _Cursor:
    def __init__(self, step: Step, row: GroupRow) -> None:
        self._step = step
        self._name = row.name
        self._group = groups.definition(step, row.definition)

    @property
    def _standing(self) -> GroupRow:
        """Read again each time, since a run that ends at once changes it too."""
        return groups.find(self._step, self._name)

    def _change(self, **fields: object) -> None:
        groups.save(self._step, self._standing.changed(**fields))

    def update_timer(self) -> None:
        step, schedule = self._step, self._group.schedule
        before = self._standing
        row = scheduler.tick(step, before, schedule) if schedule else before
        times = [None if scheduler.is_held_up(row) else scheduler.next_ms(step, row, schedule)]
        if row.minute is not None and _is_at_rate(step, row, self._group):
            times.append(row.minute.due_ms(step))
        if row.crossed and row.rest is not None and is_running(step, row.rest):
            times.append(row.rest.due_ms(step))
        times.append(groups.next_change_ms(step, self._name))
        groups.save(
            step,
            row.changed(timer_ms=without_jitter(before.timer_ms, min(filter(None, times), default=None))),
        )

    def take(self, position: int) -> bool:
        step, row, started = self._step, self._standing, 0
        era = row.eras[0] if row.eras else None
        key, end = (era.definition, era.until) if era else (row.definition, history.head(step).seq)
        wanted = groups.definition(step, key).subscriptions(self._name)
        after = row.cursor if era else max(row.cursor, position)
        for examined, (seq, event) in enumerate(candidates(step, after, wanted)):
            if seq > end:
                break
            if examined >= _EXAMINED or started >= _STARTED:
                return self._stop_before(seq, again=True)
            if event is not None and wants(step, self._name, wanted, event):
                if row.paused or (outcome := self._take_one(event)) == "waits":
                    return self._stop_before(seq, again=False)
                started += outcome == "started"
                self._change(cursor=seq)
                if era is None and outcome == "started" and row.crossed and event.type == READING:
                    self._uncross(event.data.get("sensor"))
        if era is not None:
            self._change(cursor=end, eras=row.eras[1:])
            dispatcher.reevaluate(step, self._name)
        return era is None

    def take_present_readings(self) -> None:
        """Runs for each sensor whose value meets the trigger only because a setting has changed."""
        step, group = self._step, self._group
        for sensor in self._standing.crossed:
            row = self._standing
            if row.paused or is_resting(step, row, group) or held_up_by(step, row, group):
                return
            self._uncross(sensor)
            if reading := present_readings.wanted(step, self._name, group).get(sensor):
                change = raw_event_at(step, row.since)  # a step of the day or the season has no event
                cause = change.seq if change and change.type == "config.changed" else None
                entry = Entry(
                    CONDITION_MET, {"group": self._name, **reading}, (records.STREAM,), follows=cause
                )
                if event := raw_event_at(step, history.record(step, entry)):
                    self._take_one(event)

    def _uncross(self, sensor: object) -> None:
        self._change(crossed=tuple(each for each in self._standing.crossed if each != sensor))

    def _stop_before(self, seq: int, *, again: bool) -> bool:
        self._change(cursor=seq - 1)
        if again:
            dispatcher.reevaluate(self._step, self._name)
        return False

    def _take_one(self, event: RawEvent) -> _Outcome:
        """An event that makes the node's own code raise is skipped, so that it cannot block later ones."""
        try:
            return self._step.transaction.attempt(self._handle, event)
        except Exception as error:
            log.exception("The group %s could not take event %s", self._name, event.seq)
            self._skip(event, f"the node failed on it with {type(error).__name__}; see its log")
            return "skipped"

    def _handle(self, event: RawEvent) -> _Outcome:
        step, row = self._step, self._standing
        reason = reason_to_skip(step, row, self._group, event)
        if reason is None and (obstacle := held_up_by(step, row, self._group)):
            self._report(obstacle, event)
            return "waits"
        chain, depth = chain_limits.chain_of(step, event) if reason is None else (None, 0)
        if reason is None and (reason := chain_limits.charge(step, chain, depth)):
            text = (
                f"{self._name} did not run for event {event.seq}: {reason}. Look for a loop, or raise that."
            )
            groups.save(step, chain_limits.tell_owner(step, row, event.seq, text))
        if reason is None:
            self._start(event, chain, depth)
            return "started"
        self._skip(event, reason)
        return "skipped"

    def _report(self, obstacle: str, event: RawEvent) -> None:
        limits = {
            "rate": f"has had {self._group.runs_per_minute:,} runs in a minute (runs_per_minute)",
            "full": f"has {OPEN_RUNS:,} open runs",
        }
        if obstacle in limits:
            text = f"{self._name} {limits[obstacle]}, so its events now wait. Look for a loop."
            groups.save(self._step, chain_limits.tell_owner(self._step, self._standing, event.seq, text))

    def _skip(self, event: RawEvent, reason: str) -> None:
        """Records one event for a stretch of skips, or a resting group would double a sensor's writes."""
        step, row, prefix = self._step, self._standing, f"{self._name} ".encode()
        first = row.stretch or event.seq
        stretch = step.get(STRETCHES, prefix + number_key(first))
        if stretch is None or stretch.reason != reason:
            first, stretch = event.seq, Stretch(last=event.seq, count=0, reason=reason)
            data = {"group": self._name, "text": f"{self._name} skips from event {event.seq} on: {reason}"}
            history.record(step, Entry(SKIPPED, data, (records.STREAM,), follows=event.seq))
            for key, _ in list(islice(step.scan(STRETCHES, prefix, reverse=True), STRETCHES_KEPT - 1, None)):
                step.put(STRETCHES, prefix + key, None)
        step.put(
            STRETCHES, prefix + number_key(first), stretch.changed(last=event.seq, count=stretch.count + 1)
        )
        self._change(stretch=first, skipped=row.skipped + 1)
        if (
            event.task
            and task_duties.is_offer_for(self._group, event)
            and task_duties.is_still_offered(step, event)
        ):
            task_duties.give_up(
                step.because_of(event.seq), event.task, f"the offer was not taken up: {reason}"
            )

    def _start(self, event: RawEvent, chain: str | None, depth: int) -> None:
        step, row, group = self._step, self._standing, self._group
        if is_running(step, row.minute):
            self._change(stretch=None, minute_runs=row.minute_runs + 1)
        else:
            self._change(stretch=None, minute_runs=1, minute=Countdown.start(step, _MINUTE_MS))
        groups.save(step, trigger_rests.begun(step, self._standing, group, event))
        run = Run(
            id=history.head(step).seq + 1,
            group=self._name,
            definition=row.definition,
            event=event.seq,
            chain=chain or step.runtime.random(CHAIN_BYTES).hex(),
            depth=depth + 1,
            started_ms=step.time_ms,
            last_event=event.seq,
            tracks={each.name: Progress() for each in group.tracks},
            task=event.task if task_duties.is_offer_for(group, event) else None,
            limit=Countdown.start(step, duration_ms(group.timeout)) if group.timeout else None,
        )
        driver = RunDriver(step, run)
        driver.log("started")
        if run.task is not None and group.judge is None:
            try:
                step.transaction.attempt(task_duties.accept, driver.acting(), run.task or "")
            except HolonError as error:
                # The reason can name our score of the peer, which is not the peer's to know.
                task_duties.give_up(driver.acting(), run.task, "this holon cannot take the offer now")
                driver.abort("task", f"The offer could not be accepted: {error}")
        driver.advance()


def reason_to_skip(scope: Scope, row: GroupRow, group: Group, event: RawEvent) -> str | None:
    if event.seq <= row.skip_to:
        return "its owner had it skip what waited"
    # Not under the old definition, whose code and grants the owner has taken away.
    if row.eras and not wants(scope, row.name, group.subscriptions(row.name), event):
        return "its subscription was changed before it got there"
    if task_duties.is_offer_for(group, event) and not task_duties.is_still_offered(scope, event):
        return "the offer no longer stood"
    if task_duties.is_offer_for(group, event) and (unfit := task_duties.unfit_input(scope, event)):
        return unfit
    if is_resting(scope, row, group) or _came_during_rest(scope, row, group, event):
        return f"the group was resting for {group.rest} (rest)"
    if rest := trigger_rests.holding_back(scope, row, group, event):
        return f"the subscription was resting for {rest} (rest)"
    if group.max_age is not None:
        age_ms = scope.time_ms - event.time_ms
        # An event from the future was recorded by a clock that has since been lost: its age is unknown.
        if age_ms > duration_ms(group.max_age) or age_ms < -_CLOCK_SLACK_MS:
            return f"it was older than {group.max_age} (max_age)"
    return "a newer event came (newest_only)" if _is_superseded(scope, row, group, event) else None


def _came_during_rest(scope: Scope, row: GroupRow, group: Group, event: RawEvent) -> bool:
    """A reading that a resting group would skip waits for a commit, which may come after the rest."""
    if event.type != READING or group.rest is None or row.rest is None:
        return False
    return row.rest.left_ms(scope) + scope.time_ms - event.time_ms > 0


def is_resting(scope: Scope, row: GroupRow, group: Group) -> bool:
    """A rest is between runs, so it also covers a run's own time. An interrupted run begins a rest like one
    that has ended, or a greenhouse would stay dry until somebody came to resolve it.
    """
    if group.rest is None:
        return False
    under_way = (next(records.ids_in(scope, row.name, each), None) for each in UNDER_WAY)
    return is_running(scope, row.rest) or any(under_way)


def _series(group: Group, event: RawEvent) -> str | None:
    """Of the waiting events in one series, only the newest runs."""
    if event.type == READING and group.newest_only is not False:
        return f"sensor {event.data.get('sensor')}"
    return "all" if group.newest_only else None


def _is_superseded(scope: Scope, row: GroupRow, group: Group, event: RawEvent) -> bool:
    if (series := _series(group, event)) is None:
        return False
    wanted = group.subscriptions(row.name)
    later = islice(candidates(scope, event.seq, wanted), _LOOKED_AHEAD)
    return any(e and _series(group, e) == series and wants(scope, row.name, wanted, e) for _, e in later)
