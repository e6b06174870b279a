"""Drives one run through its tracks: which begin next, and when it is over. Every change to a run ends here.

Saving a run also updates its timer, its subscriptions, and its group's rest and slots.
"""

import logging
from collections.abc import Callable

from pydantic_core import to_json

from holon_node.automation.sandbox import saved
from holon_node.automation.workflows import (
    conditions,
    dispatcher,
    groups,
    records,
    run_drafts,
    task_duties,
    variables,
    waits,
)
from holon_node.automation.workflows.countdowns import Countdown, is_running, without_jitter
from holon_node.automation.workflows.dispatcher import Dispatcher, Execution
from holon_node.automation.workflows.records import Fault, Memo, Progress, Run, Wait
from holon_node.automation.workflows.run_drafts import RunDraft, shown
from holon_node.automation.workflows.states import OPEN, SETTLED, UNDER_WAY, TrackState
from holon_node.automation.workflows.subscriptions import Subscription
from holon_node.automation.workflows.track_kinds import Done, Failed, Opening, Suspended, section_in
from holon_node.core import history
from holon_node.core.durations import duration_ms
from holon_node.core.errors import HolonError
from holon_node.core.steps import Step
from holon_node.core.timers import move_timer
from holon_node.peering.attachments import references

TURNS = 10_000  # tracks that one run may begin
GRACE_MS = 3_600_000  # for which an interrupted run keeps its requester waiting

_HOUR_MS = 3_600_000

TIMER = "run"

log = logging.getLogger(__name__)


class RunDriver(RunDraft):
    """Make changes, and then call `advance`, which does all that follows from them and saves the run."""

    def suspend(self, name: str, suspended: Suspended) -> None:
        records.start_journal(self.step, self.run.id, name, Memo(data=to_json(suspended.memo)))
        self.set(name, output=suspended.output[-run_drafts.OUTPUT_CHARACTERS :], cut_short=0)
        self._begin_wait(name, suspended.wait, suspended.timeout_ms or waits.USUAL_TIMEOUT_MS)

    def end_wait(self, name: str, ending: Done | Failed) -> None:
        """It ends a track that waits, and wakes one that was suspended."""
        key = records.track_key(self.run.id, name)
        if (memo := self.step.get(records.MEMOS, key)) is None:
            run_drafts.settle(self, name, ending)
            return
        told = {"done" if isinstance(ending, Done) else "failed": to_json(ending)}
        self.step.put(records.MEMOS, key, memo.changed(**told))
        self.log("woken", event=ending.event, track=name)
        self.leave(name, "wake")
        self.open(name)

    def advance(self) -> None:
        if self.run.state in OPEN and (task := task_duties.cancelled_duty(self.step, self.run)):
            self.cancel(f"Its task was {task.state}.", event=task.last_event)
        while self.run.state in OPEN and self._open_next():
            pass
        if self.run.state in OPEN:
            self._begin_ready()
            self._update_state()
        self.run = save_run(self.step, self.run)

    def _open_next(self) -> bool:
        if self.run.fault is not None:
            # Running tracks may finish: stopping one would leave its `once` call in doubt.
            for name in self.tracks_in("waiting", "ready", "interrupted"):
                if name != self.group.on_failure:
                    self.leave(name, "stop")
            return self._open_handler(self.group.on_failure)
        if self.tracks_in("interrupted"):
            return self._open_handler(self.group.recovery)
        for name in self.graph.order:
            before = self.graph.before[name]
            if self._state(name) == "pending" and all(self._state(each) in SETTLED for each in before):
                if self._is_chosen(name):
                    self.open(name)
                else:
                    self.move(name, "skip")
                    self.step.put(records.VALUES, records.track_key(self.run.id, name), None)
                return True
        return False

    def _state(self, name: str) -> TrackState:
        return self.run.tracks[name].state

    def _open_handler(self, name: str | None) -> bool:
        if name is None or self._state(name) != "pending" or self.tracks_in("running"):
            return False
        self.open(name)
        return True

    def _is_chosen(self, name: str) -> bool:
        when = self.graph.tracks[name].when
        reached = self.graph.is_reached(name, {key: each.state for key, each in self.run.tracks.items()})
        return reached and (not when or conditions.holds(when, variables.for_conditions(self.step, self.run)))

    def open(self, name: str) -> None:
        if self.run.turns >= TURNS and name != self.group.on_failure:
            self.abort("loop", f"A run may begin {TURNS:,} tracks. Lower its loops' `times`.")
            return
        track = self.graph.tracks[name]
        kind = section_in(self.step).kind_of(track)
        self.change(turns=self.run.turns + 1)
        self.move(name, "open", wait=None, turn=self.run.turns)
        if kind.wait is None:
            return
        timeout_ms = duration_ms(track.timeout) if track.timeout else waits.USUAL_TIMEOUT_MS
        # The answer to what the track before it sent may be here already.
        heard = min(
            filter(None, (self.run.tracks[each].heard for each in self.graph.before.get(name, ()))), default=0
        )
        after = max(heard, self.run.tracks[name].heard, self.run.event)
        try:
            values = variables.for_conditions(self.step, self.run)
            opening = Opening(
                self.run.id, track, getattr(track, kind.key), values, after, timeout_ms, self.group
            )
            wait = self.step.transaction.attempt(kind.wait, self.acting(), opening)
        except HolonError as error:
            run_drafts.fail(self, track, Failed(error.code, str(error)))
            return
        timed = track.timeout is not None or wait.what != "time"
        self._begin_wait(name, wait, timeout_ms if timed else None)

    def _begin_wait(self, name: str, wait: Wait, timeout_ms: int | None) -> None:
        limit = None if timeout_ms is None else Countdown.start(self.step, timeout_ms)
        self.move(name, "wait", wait=wait, limit=limit)
        if wait.what == "approval" and wait.task is not None:
            self.change(offered=(*self.run.offered, wait.task))
        text = f"{self.run.group} waits for {wait.text}"
        self.log(
            "waiting",
            alert=waits.is_for_owner(wait),
            track=name,
            text=text,
            **references.in_event(wait.files),
        )
        for file in references.shown(wait.files):
            references.use(self.step, file, self.run.last_event)
        if wait.files:
            self.change(file_events=(*self.run.file_events, self.run.last_event))
        dispatcher.reevaluate(self.step, self.run.id, anew=True)

    def _begin_ready(self) -> None:
        ready, step = self.tracks_in("ready"), self.step
        if self.run.fault is None and self.tracks_in("interrupted"):
            ready = [name for name in ready if name == self.group.recovery]
        holds_slot = self.run.state == "running" and step.holon.hold is None
        if ready and (holds_slot or records.has_slot(step, self.run.group, self.group.concurrency)):
            for name in ready:
                life, heard = step.runtime.part(Dispatcher).life, self.run.tracks[name].heard
                self.move(name, "start", life=life, heard=heard or history.head(step).seq)
                dispatcher.begin(step, Execution(step.id, self.run.id, name, self.run.tracks[name].turn))

    def _update_state(self) -> None:
        run, interrupted = self.run, self.tracks_in("interrupted")
        counted = [self.group.recovery or ""] if interrupted else list(run.tracks)
        states = {run.tracks[name].state for name in counted if name in run.tracks}
        if self.tracks_in("running"):
            self.move_run("work")
        elif states & {"ready", "waiting"}:
            self.move_run("queue" if "ready" in states else "wait")
        elif interrupted:
            self._interrupt_run(run.tracks[interrupted[0]])
        elif run.fault is None:
            self._complete()
        else:
            where = f" in {run.fault.track}" if run.fault.track else ""
            text = f"Run {run.id} of {run.group} failed{where}: {run.fault.message}"
            self.end("fail", alert=self._should_alert(run.fault), kind=run.fault.kind, text=text)

    def _interrupt_run(self, progress: Progress) -> None:
        if self.run.state != "interrupted" and progress.fault is not None:
            grace = Countdown.start(self.step, GRACE_MS) if self.run.duties else None
            self.move_run("interrupt", grace=self.run.grace or grace)
            text = f"Run {self.run.id} of {self.run.group} is interrupted. {progress.fault.message}"
            fix = f"See `holon-node runs show {self.run.id}`."
            self.log("interrupted", alert=True, track=progress.fault.track, text=f"{text} {fix}")

    def _complete(self) -> None:
        value = records.values(self.step, self.run.id).get(self.run.last_done or "")
        if (task_id := self.run.task) is not None:
            try:
                files = references.shown(self.run.files)
                self.step.transaction.attempt(task_duties.deliver, self.acting(), task_id, value, files)
            except HolonError as error:
                self.change(fault=Fault(kind="task", message=f"Its result could not be sent: {error}"))
                self._open_next()
                self._begin_ready()
                self._update_state()
                return
        self.end("complete", value=shown(value))

    def _should_alert(self, fault: Fault) -> bool:
        """The owner hears of a group's failures once an hour, so that a bad day is not a thousand alerts."""
        row = groups.get(self.step, self.run.group)
        if fault.kind == "declined" or (row and is_running(self.step, row.failing)):
            return False
        if row is not None:
            groups.save(self.step, row.changed(failing=Countdown.start(self.step, _HOUR_MS)))
        return True


def subscriptions(run: Run) -> list[Subscription]:
    if run.state not in OPEN:
        return []
    awaited = (waits.subscription(each.wait) for each in run.tracks.values() if each.wait)
    tasks = [*run.duties, *(task for each in run.tracks.values() if each.wait for task in each.wait.tasks)]
    return [*filter(None, awaited), *(Subscription(task=each, where={}) for each in tasks)]


def save_run(step: Step, run: Run) -> Run:
    old = records.get(step, run.id)
    old_ms = old.timer_ms if old else None
    due_ms = without_jitter(old_ms, _next_due_ms(step, run) if run.state in OPEN else None)
    move_timer(step, TIMER, str(run.id), old_ms, due_ms)
    records.save(step, run := run.changed(timer_ms=due_ms))
    if subscriptions(run) != (subscriptions(old) if old else []):
        dispatcher.reevaluate(step, run.id, anew=True)
    if old is not None and old.state != run.state and run.state != "running":
        dispatcher.reevaluate(step, run.group)
    if run.state not in UNDER_WAY and (old is None or old.state in UNDER_WAY):
        _rest(step, run.group)
    if run.state not in OPEN and not (groups.get(step, run.group) or records.open_count(step, run.group)):
        saved.forget(step, run.source)  # the last run of a group that was removed
    return run


def _rest(step: Step, name: str) -> None:
    row = groups.get(step, name)
    if row is not None and (rest := groups.definition(step, row.definition).rest):
        groups.save(step, row.changed(rest=Countdown.start(step, duration_ms(rest))))


def _next_due_ms(step: Step, run: Run) -> int | None:
    waiting = [each.wait for each in run.tracks.values() if each.wait]
    countdowns = [run.limit, run.grace, *(each.limit for each in run.tracks.values())]
    countdowns += [each.countdown for each in waiting]
    times = [each.due_ms(step) for each in countdowns if each]
    return min([*times, *(each.at_ms for each in waiting if each.at_ms)], default=None)


def on_timer(step: Step, run_id: str) -> None:
    if (run := records.get(step, int(run_id))) is not None:
        records.save(step, run.changed(timer_ms=None))
        dispatcher.reevaluate(step, run.id)


def guarded(step: Step, run_id: int, decide: Callable[[], object]) -> None:
    """If `decide` raises, it is undone and the run fails."""
    try:
        step.transaction.attempt(decide)
    except Exception as error:
        if not isinstance(error, HolonError):
            log.exception("Run %s could not go on", run_id)
        driver = RunDriver(step, records.find(step, run_id))
        driver.abort("internal", f"The run could not go on: {error}")
        if (name := driver.group.on_failure) and driver.run.tracks[name].state == "pending":
            driver.move(name, "stop")
        driver.advance()
