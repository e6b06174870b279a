"""How a track ends: its value, a judge's answer, another round of a loop, or another attempt."""

from functools import partial

from holon_node.automation.workflows import conditions, records, task_duties, variables
from holon_node.automation.workflows.countdowns import Countdown
from holon_node.automation.workflows.records import Fault, Wait
from holon_node.automation.workflows.run_drafts import Draft, shown
from holon_node.automation.workflows.section import section_in
from holon_node.automation.workflows.settings import Track
from holon_node.automation.workflows.track_kinds import Done, Failed
from holon_node.core.durations import clean_duration, duration_ms
from holon_node.core.errors import HolonError
from holon_protocol.tasks import State

OUTPUT_CHARACTERS = 2000

_LONGEST_PAUSE_MS = 3_600_000


def settle(draft: Draft, name: str, ending: Done | Failed) -> None:
    draft.set(name, output=ending.output[-OUTPUT_CHARACTERS:])
    if isinstance(ending, Done):
        ending = _conclude(draft, draft.graph.tracks[name], ending)
    if isinstance(ending, Failed):
        fail(draft, draft.graph.tracks[name], ending)


def _conclude(draft: Draft, track: Track, done: Done) -> Done | Failed:
    name, run = track.name, draft.run
    if name == draft.group.judge and run.task is not None:
        try:
            draft.step.transaction.attempt(
                partial(task_duties.follow_judge, draft.acting(), run.task, done.value)
            )
        except HolonError as error:
            return Failed("judge", str(error), output=done.output)
    records.keep_value(draft.step, run.id, name, done.value)
    records.start_journal(draft.step, run.id, name)
    if len(run.tracks) > 1 or track.repeat or done.event:
        draft.log("progressed", event=done.event, track=name, value=shown(done.value))
    heard = run.tracks[name].heard if run.tracks[name].wait is None else done.event or draft.run.last_event
    draft.move(name, "finish", wait=None, limit=None, fault=None, heard=heard)
    if name not in draft.graph.apart:
        draft.change(last_done=name)
    if name == draft.group.judge and task_duties.state_of(draft.step, run.task) in (
        State.COUNTERED,
        State.REJECTED,
    ):
        for each in draft.tracks_in("pending"):
            draft.move(each, "skip")
    return _loop(draft, track) or done


def _loop(draft: Draft, track: Track) -> Failed | None:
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


def fail(draft: Draft, track: Track, failed: Failed) -> None:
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
        draft.log("track_failed", event=failed.event, track=name, kind=fault.kind, text=fault.message)
    records.clear(draft.step, records.RECALLS, records.track_key(draft.run.id, name))
    draft.leave(name, "fail")
    draft.set(name, fault=fault)
    if again and (draft.run.fault is None or name in draft.graph.apart):
        first_ms = duration_ms(track.retry_after)
        delay_ms = max(first_ms, min(first_ms << progress.attempt - 1, _LONGEST_PAUSE_MS))
        text = f"attempt {progress.attempt + 1}, after {clean_duration(delay_ms / 1000)}"
        wait = Wait(what="retry", text=text, countdown=Countdown.start(draft.step, delay_ms))
        draft.move(name, "back_off", wait=wait, attempt=progress.attempt + 1)
    elif track.on_failure is None and name != draft.group.recovery:
        draft.change(fault=draft.run.fault or fault)
