"""Looks at one group: moves its cursor over the events that it wants, and runs or skips each in order."""

from itertools import islice
from typing import Literal

from holon_node.core import history
from holon_node.core.durations import duration_ms
from holon_node.core.errors import HolonError
from holon_node.core.steps import Entry, Scope, Step
from holon_node.core.tables import number_key
from holon_node.workflows import agenda, duties, groups, records, runaways, scheduling
from holon_node.workflows.countdowns import Countdown, is_running
from holon_node.workflows.course import Course
from holon_node.workflows.groups import STRETCHES, Standing, Stretch
from holon_node.workflows.records import OPEN_RUNS, Progress, Run
from holon_node.workflows.settings import Group
from holon_node.workflows.subscriptions import SKIPPED, Seen, Subscription, candidates

STRETCHES_KEPT = 200  # for each group
READING = "sensor.reading"

_EXAMINED = 1000
_LOOKED_AHEAD = 20_000
_STARTED = 64
_MINUTE_MS = 60_000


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


def wants(scope: Scope, name: str, subscriptions: tuple[Subscription, ...], event: Seen) -> bool:
    is_own = event.type.startswith("run.") and event.data.get("group") == name
    return not is_own and any(each.matches(scope, event) for each in subscriptions)


def held_up_by(scope: Scope, standing: Standing, group: Group) -> Literal["busy", "full", "rate"] | None:
    if not records.has_slot(scope, standing.name, group.concurrency):
        return "busy"
    if records.open_count(scope, standing.name) >= OPEN_RUNS:
        return "full"
    return "rate" if _is_at_rate(scope, standing, group) else None


def _is_at_rate(scope: Scope, standing: Standing, group: Group) -> bool:
    return standing.minute_runs >= group.runs_per_minute and is_running(scope, standing.minute)


def is_resting(scope: Scope, standing: Standing, group: Group) -> bool:
    """A rest is between runs, so it also covers the time that a run is open."""
    if group.rest is None:
        return False
    return bool(records.open_count(scope, standing.name)) or is_running(scope, standing.rest)


def _series(group: Group, event: Seen) -> str | None:
    """Of the waiting events in one series, only the newest runs."""
    if event.type == READING and group.newest_only is not False:
        return f"sensor {event.data.get('sensor')}"
    return "all" if group.newest_only else None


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
        standing = scheduling.tick(step, before, schedule) if schedule else before
        times = [None if scheduling.is_held_up(standing) else scheduling.next_ms(step, standing, schedule)]
        if standing.minute is not None and _is_at_rate(step, standing, self._group):
            times.append(standing.minute.due_ms(step))
        groups.save(step, standing.changed(timer_ms=min(filter(None, times), default=None)))

    def take(self, position: int) -> bool:
        step, standing = self._step, self._standing
        era = standing.eras[0] if standing.eras else None
        key, end = (era.definition, era.until) if era else (standing.definition, history.head(step).seq)
        wanted = groups.definition(step, key).subscriptions(self._name)
        after = standing.cursor if era else max(standing.cursor, position)
        page = list(islice(candidates(step, after, wanted), _EXAMINED))
        reached = min(page[-1][0], end) if len(page) == _EXAMINED else end
        events = [e for seq, e in page if e and seq <= end and wants(step, self._name, wanted, e)]
        newest = self._newest(events, reached)
        for count, event in enumerate(events):
            superseded = event.seq < newest.get(_series(self._group, event), 0)
            if count >= _STARTED and not superseded:
                return self._stop_before(event.seq, again=True)
            if not self._handle(event, key, superseded):
                return self._stop_before(event.seq, again=False)
        if era is not None and reached == end:
            self._change(cursor=end, eras=standing.eras[1:])
        elif events or reached < end:
            self._change(cursor=reached)
        if era is not None or reached < end:
            agenda.stir(step, self._name)
        return era is None and reached == end

    def _newest(self, events: list[Seen], reached: int) -> dict[str | None, int]:
        """For each series among these events, an event of it that nothing before it should outlive."""
        newest = {_series(self._group, each): each.seq for each in events}
        newest.pop(None, None)
        unsure, wanted = set(newest), self._group.subscriptions(self._name)
        later = candidates(self._step, max(reached, self._standing.since), wanted)
        for seq, event in islice(later, _LOOKED_AHEAD if unsure else 0):
            series = event and _series(self._group, event)
            if event and series in unsure and wants(self._step, self._name, wanted, event):
                newest[series] = seq
                unsure.remove(series)
                if not unsure:
                    break
        return newest

    def _stop_before(self, seq: int, *, again: bool) -> bool:
        self._change(cursor=seq - 1)
        if again:
            agenda.stir(self._step, self._name)
        return False

    def _handle(self, event: Seen, key: bytes, superseded: bool) -> bool:
        """False if the event has to wait."""
        step, standing, group = self._step, self._standing, groups.definition(self._step, key)
        if standing.paused:
            return False
        reason = "a newer event came (newest_only)" if superseded else self._reason_to_skip(event, group)
        if reason is None and (obstacle := held_up_by(step, standing, self._group)):
            self._report(obstacle, event)
            return False
        chain, depth = runaways.chain_of(step, event) if reason is None else (None, 0)
        if reason is None and (reason := runaways.charge(step, chain, depth)):
            text = (
                f"{self._name} did not run for event {event.seq}: {reason}. Look for a loop, or raise that."
            )
            groups.save(step, runaways.tell_owner(step, standing, event.seq, text))
        if reason is None:
            self._start(event, key, group, chain, depth)
        else:
            self._skip(event, group, reason)
        return True

    def _report(self, obstacle: str, event: Seen) -> None:
        limits = {
            "rate": f"has had {self._group.runs_per_minute:,} runs in a minute (runs_per_minute)",
            "full": f"has {OPEN_RUNS:,} open runs",
        }
        if obstacle in limits:
            text = f"{self._name} {limits[obstacle]}, so its events now wait. Look for a loop."
            groups.save(self._step, runaways.tell_owner(self._step, self._standing, event.seq, text))

    def _reason_to_skip(self, event: Seen, group: Group) -> str | None:
        if duties.is_offer_for(group, event) and not duties.still_stands(self._step, event):
            return "the offer no longer stood"
        if (max_age := self._group.max_age) is not None:
            age_ms = self._step.time_ms - event.time_ms
            # An event from the future was recorded by a clock that has since been lost: its age is unknown.
            if age_ms > duration_ms(max_age) or age_ms < -_MINUTE_MS:
                return f"it was older than {max_age} (max_age)"
        if is_resting(self._step, self._standing, self._group):
            return f"the group was resting for {self._group.rest} (rest)"
        return None

    def _skip(self, event: Seen, group: Group, reason: str) -> None:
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
        if event.task and duties.is_offer_for(group, event) and duties.still_stands(step, event):
            duties.give_up(step.because_of(event.seq), event.task, f"the offer was not taken up: {reason}")

    def _start(self, event: Seen, key: bytes, group: Group, chain: str | None, depth: int) -> None:
        step, standing = self._step, self._standing
        if is_running(step, standing.minute):
            self._change(stretch=None, minute_runs=standing.minute_runs + 1)
        else:
            self._change(stretch=None, minute_runs=1, minute=Countdown.start(step, _MINUTE_MS))
        run = Run(
            id=history.head(step).seq + 1,
            group=self._name,
            definition=key,
            event=event.seq,
            chain=chain or step.runtime.random(8).hex(),
            depth=depth + 1,
            started_ms=step.time_ms,
            last_event=event.seq,
            tracks={each.name: Progress() for each in group.tracks},
            task=event.task if duties.is_offer_for(group, event) else None,
            limit=Countdown.start(step, duration_ms(group.timeout)) if group.timeout else None,
        )
        course = Course(step, run)
        course.log("started")
        if run.task is not None and group.judge is None:
            try:
                step.transaction.attempt(lambda: duties.accept(course.acting(), run.task or ""))
            except HolonError as error:
                # The reason can name our score of the peer, which is not the peer's to know.
                duties.give_up(course.acting(), run.task, "this holon cannot take the offer now")
                course.abort("task", f"The offer could not be accepted: {error}")
        course.advance()
