"""Decides whether a track that was cut short may run again. Nothing here guesses."""

from typing import Any

from pydantic_core import to_json

from holon_node.automation.workflows import records
from holon_node.automation.workflows.run_driver import Course
from holon_node.core.tables import number_key

CUT_SHORT = 5  # so that a track that brings the node down cannot do so for ever

# What a call that happened gives if nobody says, where code could not go on from None.
_PLAIN_RESULTS = {
    "command.run": {"status": 0, "stdout": "", "stderr": ""},
    "http.request": {"url": "", "status": 200, "headers": {}, "body": ""},
}


def call_in_doubt(course: Course, name: str) -> str | None:
    calls = records.calls(course.step, course.run.id, name)
    return calls[-1].name if calls and calls[-1].state == "begun" else None


def after_restart(course: Course, name: str) -> None:
    count = course.run.tracks[name].cut_short + 1
    course.set(name, cut_short=count)
    first = records.track_key(course.run.id, name) + number_key(0)
    if call := call_in_doubt(course, name):
        course.interrupt(name, f"The node stopped during {call}, which may or may not have happened.")
    elif course.step.get(records.RECALLS, first) == records.TOO_MUCH:
        course.interrupt(name, "The node stopped after it had used more of `saved` than can be recalled.")
    elif count >= CUT_SHORT:
        course.interrupt(name, f"The node has stopped {count} times while {name} was running.")
    else:
        course.log("resumed", track=name)
        course.open(name)


def resolve(course: Course, name: str, happened: bool, result: Any, by: str | None = None) -> None:
    """Writes into the journal what became of the call in doubt, and lets the track go on from there."""
    step, run_id = course.step, course.run.id
    *earlier, call = records.calls(step, run_id, name)
    if (plain := _PLAIN_RESULTS.get(call.name)) and isinstance(result, dict | None):
        result = {**plain, **(result or {})}
    settled = call.changed(state="done", result=to_json(result)) if happened else None
    records.keep_call(step, run_id, name, len(earlier), settled)
    course.log("resolved", by=by, track=name, call=call.name, happened=happened)
    course.move(name, "retry", fault=None)
    course.change(grace=None)
    if course.group.recovery and course.run.tracks[course.group.recovery].state in ("done", "failed"):
        course.reset(course.group.recovery)


def follow_recovery(course: Course, ruling: Any) -> None:
    """The recovery track's value. Whatever it does not settle is left to a person."""
    if not (interrupted := course.tracks_in("interrupted")):
        return
    name = interrupted[0]
    if ruling == "fail":
        fault = course.run.tracks[name].fault
        course.abort("interrupted", fault.message if fault else "")
    elif (
        isinstance(ruling, dict) and isinstance(ruling.get("happened"), bool) and call_in_doubt(course, name)
    ):
        resolve(course, name, ruling["happened"], ruling.get("result"))
