"""Moves one group's cursor over the events that it subscribes to, and starts a run for each or skips it."""

import logging
from functools import partial
from itertools import islice
from typing import Literal

from holon_node.automation.workflows import chain_limits, dispatcher, groups, records, scheduler, task_duties
from holon_node.automation.workflows.countdowns import Countdown, is_running, steadied
from holon_node.automation.workflows.events import SKIPPED
from holon_node.automation.workflows.groups import STRETCHES, Standing, Stretch
from holon_node.automation.workflows.records import OPEN_RUNS, Progress, Run
from holon_node.automation.workflows.run_driver import Course
from holon_node.automation.workflows.settings import Group
from holon_node.automation.workflows.states import UNDER_WAY
from holon_node.automation.workflows.subscriptions import Seen, candidates, wants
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
    """Whether it has caught up. It wants no event between its cursor and `position`."""
    _resume_queued(step, name)
    if (standing := groups.get(step, name)) is None:
        return True
    taker = _Taker(step, standing)
    caught_up = taker.take(position)
    taker.keep_time()
    return caught_up


def _resume_queued(step: Step, name: str) -> None:
    for run_id in list(islice(records.ids_in(step, name, "queued"), _STARTED)):
        course = Course(step, records.find(step, run_id))
        course.advance()
        if course.run.state == "queued":
            return


def held_up_by(scope: Scope, standing: Standing, group: Group) -> Literal["busy", "full", "rate"] | None:
    if not records.has_slot(scope, standing.name, group.concurrency):
        return "busy"
    if records.open_count(scope, standing.name) >= OPEN_RUNS:
        return "full"
    return "rate" if _is_at_rate(scope, standing, group) else None


def _is_at_rate(scope: Scope, standing: Standing, group: Group) -> bool:
    return standing.minute_runs >= group.runs_per_minute and is_running(scope, standing.minute)


class _Taker:
    def __init__(self, step: Step, standing: Standing) -> None:
        self._step = step
        self._name = standing.name
        self._group = groups.definition(step, standing.definition)

    @property
    def _standing(self) -> Standing:
        """Read anew each time, since a run that ends at once changes it too."""
        return groups.find(self._step, self._name)

    def _change(self, **fields: object) -> None:
        groups.save(self._step, self._standing.changed(**fields))

    def keep_time(self) -> None:
        step, schedule = self._step, self._group.schedule
        before = self._standing
        standing = scheduler.tick(step, before, schedule) if schedule else before
        times = [None if scheduler.is_held_up(standing) else scheduler.next_ms(step, standing, schedule)]
        if standing.minute is not None and _is_at_rate(step, standing, self._group):
            times.append(standing.minute.due_ms(step))
        groups.save(
            step, standing.changed(timer_ms=steadied(before.timer_ms, min(filter(None, times), default=None)))
        )

    def take(self, position: int) -> bool:
        step, standing, started = self._step, self._standing, 0
        era = standing.eras[0] if standing.eras else None
        key, end = (era.definition, era.until) if era else (standing.definition, history.head(step).seq)
        wanted = groups.definition(step, key).subscriptions(self._name)
        after = standing.cursor if era else max(standing.cursor, position)
        for examined, (seq, event) in enumerate(candidates(step, after, wanted)):
            if seq > end:
                break
            if examined >= _EXAMINED or started >= _STARTED:
                return self._stop_before(seq, again=True)
            if event is not None and wants(step, self._name, wanted, event):
                if standing.paused or (outcome := self._take_one(event)) == "waits":
                    return self._stop_before(seq, again=False)
                started += outcome == "started"
                self._change(cursor=seq)
        if era is not None:
            self._change(cursor=end, eras=standing.eras[1:])
            dispatcher.stir(step, self._name)
        return era is None

    def _stop_before(self, seq: int, *, again: bool) -> bool:
        self._change(cursor=seq - 1)
        if again:
            dispatcher.stir(self._step, self._name)
        return False

    def _take_one(self, event: Seen) -> _Outcome:
        """No event can hold up those behind it, whatever it does to the node's own code."""
        try:
            return self._step.transaction.attempt(partial(self._handle, event))
        except Exception as error:
            log.exception("The group %s could not take event %s", self._name, event.seq)
            self._skip(event, f"the node failed on it with {type(error).__name__}; see its log")
            return "skipped"

    def _handle(self, event: Seen) -> _Outcome:
        step, standing = self._step, self._standing
        reason = reason_to_skip(step, standing, self._group, event)
        if reason is None and (obstacle := held_up_by(step, standing, self._group)):
            self._report(obstacle, event)
            return "waits"
        chain, depth = chain_limits.chain_of(step, event) if reason is None else (None, 0)
        if reason is None and (reason := chain_limits.charge(step, chain, depth)):
            text = (
                f"{self._name} did not run for event {event.seq}: {reason}. Look for a loop, or raise that."
            )
            groups.save(step, chain_limits.tell_owner(step, standing, event.seq, text))
        if reason is None:
            self._start(event, chain, depth)
            return "started"
        self._skip(event, reason)
        return "skipped"

    def _report(self, obstacle: str, event: Seen) -> None:
        limits = {
            "rate": f"has had {self._group.runs_per_minute:,} runs in a minute (runs_per_minute)",
            "full": f"has {OPEN_RUNS:,} open runs",
        }
        if obstacle in limits:
            text = f"{self._name} {limits[obstacle]}, so its events now wait. Look for a loop."
            groups.save(self._step, chain_limits.tell_owner(self._step, self._standing, event.seq, text))

    def _skip(self, event: Seen, reason: str) -> None:
        """One event tells of a whole stretch, or a resting group would double what a sensor writes."""
        step, standing, prefix = self._step, self._standing, f"{self._name} ".encode()
        first = standing.stretch or event.seq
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
        self._change(stretch=first, skipped=standing.skipped + 1)
        if (
            event.task
            and task_duties.is_offer_for(self._group, event)
            and task_duties.still_stands(step, event)
        ):
            task_duties.give_up(
                step.because_of(event.seq), event.task, f"the offer was not taken up: {reason}"
            )

    def _start(self, event: Seen, chain: str | None, depth: int) -> None:
        step, standing, group = self._step, self._standing, self._group
        if is_running(step, standing.minute):
            self._change(stretch=None, minute_runs=standing.minute_runs + 1)
        else:
            self._change(stretch=None, minute_runs=1, minute=Countdown.start(step, _MINUTE_MS))
        run = Run(
            id=history.head(step).seq + 1,
            group=self._name,
            definition=standing.definition,
            event=event.seq,
            chain=chain or step.runtime.random(CHAIN_BYTES).hex(),
            depth=depth + 1,
            started_ms=step.time_ms,
            last_event=event.seq,
            tracks={each.name: Progress() for each in group.tracks},
            task=event.task if task_duties.is_offer_for(group, event) else None,
            limit=Countdown.start(step, duration_ms(group.timeout)) if group.timeout else None,
        )
        course = Course(step, run)
        course.log("started")
        if run.task is not None and group.judge is None:
            try:
                step.transaction.attempt(lambda: task_duties.accept(course.acting(), run.task or ""))
            except HolonError as error:
                # The reason can name our score of the peer, which is not the peer's to know.
                task_duties.give_up(course.acting(), run.task, "this holon cannot take the offer now")
                course.abort("task", f"The offer could not be accepted: {error}")
        course.advance()


def reason_to_skip(scope: Scope, standing: Standing, group: Group, event: Seen) -> str | None:
    if event.seq <= standing.skip_to:
        return "its owner had it skip what waited"
    # Not under the old definition, whose code and grants the owner has taken away.
    if standing.eras and not wants(scope, standing.name, group.subscriptions(standing.name), event):
        return "its subscription was changed before it got there"
    if task_duties.is_offer_for(group, event) and not task_duties.still_stands(scope, event):
        return "the offer no longer stood"
    if is_resting(scope, standing, group) or _came_during_rest(scope, standing, group, event):
        return f"the group was resting for {group.rest} (rest)"
    if group.max_age is not None:
        age_ms = scope.time_ms - event.time_ms
        # An event from the future was recorded by a clock that has since been lost: its age is unknown.
        if age_ms > duration_ms(group.max_age) or age_ms < -_CLOCK_SLACK_MS:
            return f"it was older than {group.max_age} (max_age)"
    return "a newer event came (newest_only)" if _is_superseded(scope, standing, group, event) else None


def _came_during_rest(scope: Scope, standing: Standing, group: Group, event: Seen) -> bool:
    """A reading that a resting group would skip waits for a commit, which may come after the rest."""
    if event.type != READING or group.rest is None or standing.rest is None:
        return False
    return standing.rest.left_ms(scope) + scope.time_ms - event.time_ms > 0


def is_resting(scope: Scope, standing: Standing, group: Group) -> bool:
    """A rest is between runs, so it also covers a run's own time. An interrupted run begins a rest like one
    that has ended, or a greenhouse would stay dry until somebody came to resolve it.
    """
    if group.rest is None:
        return False
    under_way = (next(records.ids_in(scope, standing.name, each), None) for each in UNDER_WAY)
    return is_running(scope, standing.rest) or any(under_way)


def _series(group: Group, event: Seen) -> str | None:
    """Of the waiting events in one series, only the newest runs."""
    if event.type == READING and group.newest_only is not False:
        return f"sensor {event.data.get('sensor')}"
    return "all" if group.newest_only else None


def _is_superseded(scope: Scope, standing: Standing, group: Group, event: Seen) -> bool:
    if (series := _series(group, event)) is None:
        return False
    wanted = group.subscriptions(standing.name)
    later = islice(candidates(scope, event.seq, wanted), _LOOKED_AHEAD)
    return any(e and _series(group, e) == series and wants(scope, standing.name, wanted, e) for _, e in later)
