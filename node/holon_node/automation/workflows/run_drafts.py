"""A run while one transaction changes it: its fields, its events, and each way in which a track ends.

A track that ends may store a value, answer an offer as its judge, begin another round of a loop, or retry.
"""

from typing import Any

from pydantic_core import to_json

from holon_node.automation.workflows import (
    concerns,
    conditions,
    dispatcher,
    groups,
    records,
    task_duties,
    variables,
    waits,
)
from holon_node.automation.workflows.countdowns import Countdown
from holon_node.automation.workflows.dispatcher import Execution
from holon_node.automation.workflows.records import Fault, Progress, Run, Wait
from holon_node.automation.workflows.settings import Track
from holon_node.automation.workflows.states import (
    ACTIVE,
    RUN_TABLE,
    SETTLED,
    TRACK_TABLE,
    RunMove,
    TrackMove,
    TrackState,
    after,
)
from holon_node.automation.workflows.track_kinds import Done, Failed, section_in
from holon_node.core import history
from holon_node.core.durations import clean_duration, duration_ms
from holon_node.core.errors import HolonError
from holon_node.core.steps import Entry, Step
from holon_protocol.tasks import State
from holon_protocol.values import check_data

_SHOWN_BYTES = 1024  # a larger value stays out of the history

OUTPUT_CHARACTERS = 2000

_LONGEST_PAUSE_MS = 3_600_000


class RunDraft:
    """Changes a run in memory. Its subclass `RunDriver` also begins tracks, and saves the run."""

    def __init__(self, step: Step, run: Run) -> None:
        self.step = step
        self.run = run
        self.group = groups.definition(step, run.definition)
        self.graph = self.group.graph

    def change(self, **fields: Any) -> None:
        assert "state" not in fields, "use move_run"
        self.run = self.run.changed(**fields)

    def set(self, name: str, **fields: Any) -> None:
        assert "state" not in fields, "use move"
        self.change(tracks={**self.run.tracks, name: self.run.tracks[name].changed(**fields)})

    def move_run(self, move: RunMove, **fields: Any) -> None:
        self.run = self.run.changed(state=after(RUN_TABLE, self.run.state, move), **fields)

    def move(self, name: str, move: TrackMove, **fields: Any) -> None:
        old = self.run.tracks[name]
        new = (Progress() if move == "reset" else old).changed(
            state=after(TRACK_TABLE, old.state, move), **fields
        )
        self.change(tracks={**self.run.tracks, name: new})

    def tracks_in(self, *states: TrackState) -> list[str]:
        return [name for name, each in self.run.tracks.items() if each.state in states]

    def call_in_doubt(self, name: str) -> str | None:
        return records.call_in_doubt(self.step, self.run.id, name)

    def acting(self, event: int | None = None, source: str | None = None) -> Step:
        """A step whose events have the group as their source, and the run as their cause."""
        step = self.step
        return Step(step.runtime, step.transaction, step.id, source or self.run.source, self.run.cause(event))

    def log(
        self, what: str, *, by: str | None = None, event: int | None = None, alert: bool = False, **data: Any
    ) -> None:
        """Records run.WHAT, caused by the run's previous event. An outside `event` is a second cause."""
        run, cause = self.run, None
        if event is not None:
            # A task's thread leads back into the run anyway, so it can be the main cause.
            awaited = self.run.tracks.get(data.get("track", ""), Progress()).wait
            cause = event if awaited and awaited.task in run.offered else None
            data["also"] = event if cause is None else run.last_event
        streams = (records.STREAM, history.ALERTS) if alert else (records.STREAM,)
        data = {"group": run.group, "run": run.id} | {k: v for k, v in data.items() if v is not None}
        self.change(last_event=history.record(self.acting(cause, by), Entry(f"run.{what}", data, streams)))
        if alert and "track" in data:
            self.set(str(data["track"]), told=self.run.last_event)

    def interrupt(self, name: str, text: str) -> None:
        self.move(name, "interrupt", fault=Fault(kind="interrupted", message=text, track=name))
        if name in self.graph.handlers:  # no track could recover the recovery or on_failure track
            self.move(name, "fail")
        elif (recovery := self.group.recovery) and self.run.tracks[recovery].state in SETTLED:
            self.reset(recovery)

    def halt(self, name: str, text: str) -> None:
        """Interrupts a track from outside, whatever it is doing."""
        self.leave(name, "stop")
        self.interrupt(name, text)

    def reset(self, name: str, **fields: Any) -> None:
        self.move(name, "reset", **fields)
        records.start_journal(self.step, self.run.id, name)

    def leave(self, name: str, move: TrackMove) -> None:
        """Makes the move, and cancels the execution or the wait that the track was in."""
        progress = self.run.tracks[name]
        if progress.state == "running":
            dispatcher.stop(self.step, Execution(self.step.id, self.run.id, name, progress.turn))
        if progress.wait is not None:
            waits.abandon(self.acting(), self.run.id, name, progress.wait)
            on_leaving = section_in(self.step).kind_of(self.graph.tracks[name]).leave
            if on_leaving is not None and progress.wait.what != "retry":
                on_leaving(self.acting(), progress.wait)
        self.move(name, move, wait=None, limit=None, told=0)

    def abort(self, kind: str, text: str) -> None:
        """Fails the run from outside its tracks. Only the group's on_failure still runs."""
        for name in self.tracks_in(*ACTIVE):
            self.leave(name, "stop")
        self.change(fault=self.run.fault or Fault(kind=kind, message=text), limit=None, grace=None)

    def cancel(self, text: str, *, by: str | None = None, event: int | None = None) -> None:
        self.abort("cancelled", text)
        self.end("cancel", by=by, event=event, text=text)
        for task_id in self.run.offered:
            task_duties.cancel(self.acting(), task_id, "the work that needed it was cancelled")

    def end(self, move: RunMove, **data: Any) -> None:
        self.move_run(move, ended_ms=self.step.time_ms, limit=None, grace=None)
        self.log(self.run.state, **data)
        concerns.count_failure(self.step, self.run)
        if (fault := self.run.fault) is not None:
            for task_id in self.run.duties:
                task_duties.give_up(
                    self.acting(), task_id, task_duties.public_reason(self.step, task_id, fault)
                )


def shown(value: Any) -> Any:
    """The value as an event may hold it, or None if it is too large."""
    try:
        return check_data(value, depth=1) if len(to_json(value)) <= _SHOWN_BYTES else None
    except ValueError:  # an event that a wait ended with can nest too deeply to lie inside another
        return None


def settle(draft: RunDraft, name: str, ending: Done | Failed) -> None:
    draft.set(name, output=ending.output[-OUTPUT_CHARACTERS:])
    if isinstance(ending, Done):
        ending = _conclude(draft, draft.graph.tracks[name], ending)
    if isinstance(ending, Failed):
        fail(draft, draft.graph.tracks[name], ending)


def _conclude(draft: RunDraft, track: Track, done: Done) -> Done | Failed:
    name, run = track.name, draft.run
    if name == draft.group.judge and run.task is not None:
        try:
            draft.step.transaction.attempt(task_duties.apply_ruling, draft.acting(), run.task, done.value)
        except HolonError as error:
            return Failed("judge", str(error), output=done.output)
    records.keep_value(draft.step, run.id, name, done.value)
    records.start_journal(draft.step, run.id, name)
    if len(run.tracks) > 1 or track.repeat or done.event:
        draft.log("progressed", event=done.event, track=name, value=shown(done.value))
    heard = run.tracks[name].heard if run.tracks[name].wait is None else done.event or draft.run.last_event
    draft.move(name, "finish", wait=None, limit=None, fault=None, heard=heard)
    if name not in draft.graph.handlers:
        draft.change(last_done=name)
    if name == draft.group.judge and task_duties.state_of(draft.step, run.task) in (
        State.COUNTERED,
        State.REJECTED,
    ):
        for each in draft.tracks_in("pending"):
            draft.move(each, "skip")
    return _loop(draft, track) or done


def _loop(draft: RunDraft, track: Track) -> Failed | None:
    if (repeat := track.repeat) is None:
        return None
    laps = draft.run.tracks[track.name].laps + 1
    miss = (
        conditions.miss(repeat.until, variables.for_conditions(draft.step, draft.run)) if repeat.until else ""
    )
    if miss is None or (laps >= repeat.times and not miss):
        return None
    if laps >= repeat.times:
        return Failed("loop", f"After {laps} rounds, {miss}.")
    loop = draft.graph.loop_of(track)
    for name, each in draft.run.tracks.items():
        if name in loop or (each.state == "skipped" and loop & draft.graph.ancestors[name]):
            heard = each.heard if section_in(draft.step).kind_of(draft.graph.tracks[name]).wait else 0
            draft.reset(name, round=each.round + 1, heard=heard, laps=laps * (name == track.name))
    return None


def fail(draft: RunDraft, track: Track, failed: Failed) -> None:
    name, progress = track.name, draft.run.tracks[track.name]
    fault = Fault(kind=failed.kind, message=failed.message[:2000], track=name, line=failed.line)
    again = progress.attempt <= track.retries and failed.kind not in ("loop", "declined", "stopped")
    calls = records.calls(draft.step, draft.run.id, name)
    if again and calls and calls[-1].state == "failed":
        if again := calls[-1].harmless:
            records.keep_call(draft.step, draft.run.id, name, len(calls) - 1, None)
        else:
            note = f"It was not retried, since {calls[-1].name} may have acted before it failed."
            fault = fault.changed(message=f"{fault.message} {note}")
    if again or len(draft.run.tracks) > 1 or failed.event:  # else the run's own end says it all
        waited = (fault.kind == "timeout" and progress.wait is not None) or None
        draft.log(
            "track_failed", event=failed.event, track=name, kind=fault.kind, text=fault.message, waited=waited
        )
    draft.step.clear(records.SAVED_ACCESSES, records.track_key(draft.run.id, name))
    draft.leave(name, "fail")
    draft.set(name, fault=fault)
    if again and (draft.run.fault is None or name in draft.graph.handlers):
        first_ms = duration_ms(track.retry_after)
        delay_ms = max(first_ms, min(first_ms << progress.attempt - 1, _LONGEST_PAUSE_MS))
        text = f"attempt {progress.attempt + 1}, after {clean_duration(delay_ms / 1000)}"
        wait = Wait(what="retry", text=text, countdown=Countdown.start(draft.step, delay_ms))
        draft.move(name, "back_off", wait=wait, attempt=progress.attempt + 1)
    elif track.on_failure is None and name != draft.group.recovery:
        draft.change(fault=draft.run.fault or fault)
