"""One run's way through its tracks. Every change to a run goes through here, inside a transaction."""

from functools import partial
from typing import Any, Literal

from pydantic_core import to_json

from holon_node.core import history
from holon_node.core.durations import clean_duration, duration_ms
from holon_node.core.errors import HolonError
from holon_node.core.steps import Entry, Step
from holon_node.workflows import agenda, conditions, duties, groups, keeping, records, variables, waits
from holon_node.workflows.agenda import Agenda, Job
from holon_node.workflows.countdowns import Countdown, is_running
from holon_node.workflows.kinds import Done, Failed, Opening, Suspended
from holon_node.workflows.records import OPEN, Fault, Memo, Progress, Run, TrackState, Wait
from holon_node.workflows.section import section_in
from holon_node.workflows.settings import Track
from holon_protocol.tasks import State
from holon_protocol.values import check_data

TURNS = 10_000  # tracks that one run may begin
GRACE_MS = 3_600_000  # for which an interrupted run keeps its requester waiting
OUTPUT_CHARACTERS = 2000

_HOUR_MS = 3_600_000
_SHOWN_BYTES = 1024  # a larger value stays out of the history
_SETTLED = ("done", "skipped", "failed")


class Course:
    """Make changes, and then call `advance`, which does all that follows from them and saves the run."""

    def __init__(self, step: Step, run: Run) -> None:
        self.step = step
        self.run = run
        self.group = groups.definition(step, run.definition)
        self.graph = self.group.graph

    def change(self, **fields: Any) -> None:
        self.run = self.run.changed(**fields)

    def set(self, name: str, **fields: Any) -> None:
        self.change(tracks={**self.run.tracks, name: self.run.tracks[name].changed(**fields)})

    def tracks_in(self, *states: TrackState) -> list[str]:
        return [name for name, each in self.run.tracks.items() if each.state in states]

    def acting(self, event: int | None = None, source: str | None = None) -> Step:
        step = self.step
        return Step(step.runtime, step.transaction, step.id, source or self.run.source, self.run.cause(event))

    def log(
        self, what: str, *, by: str | None = None, event: int | None = None, alert: bool = False, **data: Any
    ) -> None:
        """A run's events form one chain. One that an outside event led to has two causes."""
        run, cause = self.run, None
        if event is not None:
            # A task's thread leads back into the run anyway, so it can be the main cause.
            awaited = self.run.tracks.get(data.get("track", ""), Progress()).wait
            cause = event if awaited and awaited.task in run.offered else None
            data["also"] = event if cause is None else run.last_event
        streams = (records.STREAM, history.ALERTS) if alert else (records.STREAM,)
        data = {"group": run.group, "run": run.id} | {k: v for k, v in data.items() if v is not None}
        self.change(last_event=history.record(self.acting(cause, by), Entry(f"run.{what}", data, streams)))

    # How a track ends.

    def settle(self, name: str, ending: Done | Failed) -> None:
        self.set(name, output=ending.output[-OUTPUT_CHARACTERS:])
        if isinstance(ending, Done):
            ending = self._conclude(self.graph.tracks[name], ending)
        if isinstance(ending, Failed):
            self._fail(self.graph.tracks[name], ending)

    def suspend(self, name: str, suspended: Suspended) -> None:
        records.start_journal(self.step, self.run.id, name, Memo(data=to_json(suspended.memo)))
        self.set(name, output=suspended.output[-OUTPUT_CHARACTERS:], cut_short=0)
        self._begin_wait(name, suspended.wait, suspended.timeout_ms or waits.USUAL_TIMEOUT_MS)

    def end_wait(self, name: str, ending: Done | Failed) -> None:
        """It ends a track that waits, and wakes one that was suspended."""
        key = records.track_key(self.run.id, name)
        if (memo := self.step.get(records.MEMOS, key)) is None:
            self.settle(name, ending)
            return
        told = {"done" if isinstance(ending, Done) else "failed": to_json(ending)}
        self.step.put(records.MEMOS, key, memo.changed(**told))
        self.log("woken", event=ending.event, track=name)
        self._leave(name, "pending")
        self.open(name)

    def _conclude(self, track: Track, done: Done) -> Done | Failed:
        name, run = track.name, self.run
        if name == self.group.judge and run.task is not None:
            try:
                self.step.transaction.attempt(
                    partial(duties.follow_judge, self.acting(), run.task, done.value)
                )
            except HolonError as error:
                return Failed("judge", str(error), output=done.output)
        records.keep_value(self.step, run.id, name, done.value)
        records.start_journal(self.step, run.id, name)
        if len(run.tracks) > 1 or track.repeat or done.event:
            self.log("progressed", event=done.event, track=name, value=_shown(done.value))
        heard = run.tracks[name].heard if run.tracks[name].wait is None else done.event or self.run.last_event
        self.set(name, state="done", wait=None, limit=None, fault=None, heard=heard)
        if name not in self.graph.apart:
            self.change(last_done=name)
        if name == self.group.judge and duties.state_of(self.step, run.task) in (
            State.COUNTERED,
            State.REJECTED,
        ):
            for each in self.tracks_in("pending"):
                self.set(each, state="skipped")
        return self._loop(track) or done

    def _loop(self, track: Track) -> Failed | None:
        if (repeat := track.repeat) is None:
            return None
        laps = self.run.tracks[track.name].laps + 1
        miss = (
            conditions.miss(repeat.until, variables.for_conditions(self.step, self.run))
            if repeat.until
            else ""
        )
        if miss is None or (laps >= repeat.times and not miss):
            return None
        if laps >= repeat.times:
            return Failed("loop", f"After {laps} rounds, {miss}.")
        loop = self.graph.loop_of(track)
        for name, each in self.run.tracks.items():
            if name in loop or (each.state == "skipped" and loop & self.graph.ancestors[name]):
                heard = each.heard if section_in(self.step).kind_of(self.graph.tracks[name]).wait else 0
                fresh = Progress(round=each.round + 1, heard=heard, laps=laps * (name == track.name))
                self.change(tracks={**self.run.tracks, name: fresh})
                records.start_journal(self.step, self.run.id, name)
        return None

    def _fail(self, track: Track, failed: Failed) -> None:
        name, progress = track.name, self.run.tracks[track.name]
        fault = Fault(kind=failed.kind, message=failed.message[:2000], track=name, line=failed.line)
        again = progress.attempt <= track.retries and failed.kind not in ("loop", "declined", "stopped")
        calls = records.calls(self.step, self.run.id, name)
        if again and calls and calls[-1].state == "failed":
            if again := calls[-1].harmless:
                records.keep_call(self.step, self.run.id, name, len(calls) - 1, None)
            else:
                note = f"It was not retried, since {calls[-1].name} may have acted before it failed."
                fault = fault.changed(message=f"{fault.message} {note}")
        if again or len(self.run.tracks) > 1 or failed.event:  # else the run's own end says it all
            self.log("track_failed", event=failed.event, track=name, kind=fault.kind, text=fault.message)
        records.clear(self.step, records.RECALLS, records.track_key(self.run.id, name))
        self._leave(name, "failed")
        self.set(name, fault=fault)
        if again and (self.run.fault is None or name in self.graph.apart):
            first_ms = duration_ms(track.retry_after)
            delay_ms = max(first_ms, min(first_ms << progress.attempt - 1, _HOUR_MS))
            text = f"attempt {progress.attempt + 1}, after {clean_duration(delay_ms / 1000)}"
            wait = Wait(what="retry", text=text, countdown=Countdown.start(self.step, delay_ms))
            self.set(name, state="waiting", wait=wait, attempt=progress.attempt + 1)
        elif track.on_failure is None and name != self.group.recovery:
            self.change(fault=self.run.fault or fault)

    def interrupt(self, name: str, text: str) -> None:
        self.set(name, state="interrupted", fault=Fault(kind="interrupted", message=text, track=name))
        if name in self.graph.apart:  # nothing stands behind these to recover them
            self.set(name, state="failed")
        elif (recovery := self.group.recovery) and self.run.tracks[recovery].state in _SETTLED:
            self.reset(recovery)

    def halt(self, name: str, text: str) -> None:
        """Interrupts a track from outside, whatever it is doing."""
        self._leave(name, "stopped")
        self.interrupt(name, text)

    def reset(self, name: str) -> None:
        self.change(tracks={**self.run.tracks, name: Progress()})
        records.start_journal(self.step, self.run.id, name)

    def _leave(self, name: str, state: TrackState) -> None:
        progress = self.run.tracks[name]
        if progress.state == "running":
            agenda.stop(self.step, Job(self.step.id, self.run.id, name, progress.turn))
        if progress.wait is not None:
            waits.abandon(self.acting(), self.run.id, name, progress.wait)
            leave = section_in(self.step).kind_of(self.graph.tracks[name]).leave
            if leave is not None and progress.wait.what != "retry":
                leave(self.acting(), progress.wait)
        self.set(name, state=state, wait=None, limit=None)

    def abort(self, kind: str, text: str) -> None:
        """Fails the run from outside its tracks. Only the group's on_failure still runs."""
        for name in self.tracks_in("running", "waiting", "ready", "interrupted"):
            self._leave(name, "stopped")
        self.change(fault=self.run.fault or Fault(kind=kind, message=text), limit=None, grace=None)

    def cancel(self, text: str, *, by: str | None = None, event: int | None = None) -> None:
        self.abort("cancelled", text)
        self._end("cancelled", by=by, event=event, text=text)
        for task_id in self.run.offered:
            duties.cancel(self.acting(), task_id, "the work that needed it was cancelled")

    # What follows from it.

    def advance(self) -> None:
        if self.run.state in OPEN and (task := duties.called_off(self.step, self.run)):
            self.cancel(f"Its task was {task.state}.", event=task.last_event)
        while self.run.state in OPEN and self._open_next():
            pass
        if self.run.state in OPEN:
            self._begin_ready()
            self._take_stock()
        self.run = keeping.keep(self.step, self.run)

    def _open_next(self) -> bool:
        if self.run.fault is not None:
            # Running tracks may finish: stopping one would leave its `once` call in doubt.
            for name in self.tracks_in("waiting", "ready", "interrupted"):
                if name != self.group.on_failure:
                    self._leave(name, "stopped")
            return self._open_apart(self.group.on_failure)
        if self.tracks_in("interrupted"):
            return self._open_apart(self.group.recovery)
        for name in self.graph.order:
            before = self.graph.before[name]
            if self._state(name) == "pending" and all(self._state(each) in _SETTLED for each in before):
                if self._is_chosen(name):
                    self.open(name)
                else:
                    self.set(name, state="skipped")
                    self.step.put(records.VALUES, records.track_key(self.run.id, name), None)
                return True
        return False

    def _state(self, name: str) -> TrackState:
        return self.run.tracks[name].state

    def _open_apart(self, name: str | None) -> bool:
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
        self.set(name, state="ready", wait=None, turn=self.run.turns)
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
            wait = self.step.transaction.attempt(partial(kind.wait, self.acting(), opening))
        except HolonError as error:
            self._fail(track, Failed(error.code, str(error)))
            return
        timed = track.timeout is not None or wait.what != "time"
        self._begin_wait(name, wait, timeout_ms if timed else None)

    def _begin_wait(self, name: str, wait: Wait, timeout_ms: int | None) -> None:
        limit = None if timeout_ms is None else Countdown.start(self.step, timeout_ms)
        self.set(name, state="waiting", wait=wait, limit=limit)
        if wait.what == "approval" and wait.task is not None:
            self.change(offered=(*self.run.offered, wait.task))
        text = f"{self.run.group} waits for {wait.text}"
        self.log("waiting", alert=waits.is_for_owner(wait), track=name, text=text)
        agenda.stir(self.step, self.run.id, anew=True)

    def _begin_ready(self) -> None:
        ready, step = self.tracks_in("ready"), self.step
        if self.run.fault is None and self.tracks_in("interrupted"):
            ready = [name for name in ready if name == self.group.recovery]
        holds_slot = self.run.state == "running" and step.holon.hold is None
        if ready and (holds_slot or records.has_slot(step, self.run.group, self.group.concurrency)):
            for name in ready:
                life, heard = step.runtime.part(Agenda).life, self.run.tracks[name].heard
                self.set(name, state="running", life=life, heard=heard or history.head(step).seq)
                agenda.begin(step, Job(step.id, self.run.id, name, self.run.tracks[name].turn))

    def _take_stock(self) -> None:
        run, interrupted = self.run, self.tracks_in("interrupted")
        counted = [self.group.recovery or ""] if interrupted else list(run.tracks)
        states = {run.tracks[name].state for name in counted if name in run.tracks}
        if self.tracks_in("running"):
            self.change(state="running")
        elif states & {"ready", "waiting"}:
            self.change(state="queued" if "ready" in states else "waiting")
        elif interrupted:
            self._leave_to_a_person(run.tracks[interrupted[0]])
        elif run.fault is None:
            self._complete()
        else:
            where = f" in {run.fault.track}" if run.fault.track else ""
            text = f"Run {run.id} of {run.group} failed{where}: {run.fault.message}"
            self._end("failed", alert=self._is_news(run.fault), kind=run.fault.kind, text=text)

    def _leave_to_a_person(self, progress: Progress) -> None:
        if self.run.state != "interrupted" and progress.fault is not None:
            grace = Countdown.start(self.step, GRACE_MS) if self.run.duties else None
            self.change(state="interrupted", grace=self.run.grace or grace)
            text = f"Run {self.run.id} of {self.run.group} is interrupted. {progress.fault.message}"
            fix = f"See `holon-node runs show {self.run.id}`."
            self.log("interrupted", alert=True, track=progress.fault.track, text=f"{text} {fix}")

    def _complete(self) -> None:
        value = records.values(self.step, self.run.id).get(self.run.last_done or "")
        if (task_id := self.run.task) is not None:
            try:
                self.step.transaction.attempt(partial(duties.deliver, self.acting(), task_id, value))
            except HolonError as error:
                self.change(fault=Fault(kind="task", message=f"Its result could not be sent: {error}"))
                self._open_next()
                self._begin_ready()
                self._take_stock()
                return
        self._end("completed", value=_shown(value))

    def _end(self, state: Literal["completed", "failed", "cancelled"], **data: Any) -> None:
        self.change(state=state, ended_ms=self.step.time_ms, limit=None, grace=None)
        self.log(state, **data)
        if (fault := self.run.fault) is not None:
            for task_id in self.run.duties:
                duties.give_up(self.acting(), task_id, duties.excuse(self.step, task_id, fault))

    def _is_news(self, fault: Fault) -> bool:
        """The owner hears of a group's failures once an hour, so that a bad day is not a thousand alerts."""
        standing = groups.get(self.step, self.run.group)
        if fault.kind == "declined" or (standing and is_running(self.step, standing.failing)):
            return False
        if standing is not None:
            groups.save(self.step, standing.changed(failing=Countdown.start(self.step, _HOUR_MS)))
        return True


def _shown(value: Any) -> Any:
    try:
        return check_data(value, depth=1) if len(to_json(value)) <= _SHOWN_BYTES else None
    except ValueError:  # an event that a wait ended with can nest too deeply to lie inside another
        return None
