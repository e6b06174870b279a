"""Decides whether a track that a restart cut short may run again, and resolves calls that are in doubt."""

from typing import Any

from pydantic_core import to_json

from holon_node.automation.workflows import records
from holon_node.automation.workflows.run_driver import RunDriver
from holon_node.core.tables import number_key

CUT_SHORT = 5  # so that a track that brings the node down cannot do so for ever

# The result of a resolved call if the owner gives none. Code could not go on from None with these.
_PLAIN_RESULTS = {
    "command.run": {"status": 0, "stdout": "", "stderr": ""},
    "http.request": {"url": "", "status": 200, "headers": {}, "body": ""},
}


def after_restart(driver: RunDriver, name: str) -> None:
    count = driver.run.tracks[name].cut_short + 1
    driver.set(name, cut_short=count)
    first = records.track_key(driver.run.id, name) + number_key(0)
    if call := driver.call_in_doubt(name):
        driver.interrupt(name, f"The node stopped during {call}, which may or may not have happened.")
    elif driver.step.get(records.SAVED_ACCESSES, first) == records.OVERFLOW:
        driver.interrupt(name, "The node stopped after it had used more of `saved` than can be replayed.")
    elif count >= CUT_SHORT:
        driver.interrupt(name, f"The node has stopped {count} times while {name} was running.")
    else:
        driver.log("resumed", track=name)
        driver.open(name)


def resolve(driver: RunDriver, name: str, happened: bool, result: Any, by: str | None = None) -> None:
    """Writes into the journal what became of the call in doubt, and lets the track go on from there."""
    step, run_id = driver.step, driver.run.id
    *earlier, call = records.calls(step, run_id, name)
    if (plain := _PLAIN_RESULTS.get(call.name)) and isinstance(result, dict | None):
        result = {**plain, **(result or {})}
    settled = call.changed(state="done", result=to_json(result)) if happened else None
    records.keep_call(step, run_id, name, len(earlier), settled)
    driver.log("resolved", by=by, track=name, call=call.name, happened=happened)
    driver.move(name, "retry", fault=None)
    driver.change(grace=None)
    if driver.group.recovery and driver.run.tracks[driver.group.recovery].state in ("done", "failed"):
        driver.reset(driver.group.recovery)


def apply_ruling(driver: RunDriver, ruling: Any) -> None:
    """Acts on the recovery track's value. What that leaves open is for the owner to resolve."""
    if not (interrupted := driver.tracks_in("interrupted")):
        return
    name = interrupted[0]
    if ruling == "fail":
        fault = driver.run.tracks[name].fault
        driver.abort("interrupted", fault.message if fault else "")
    elif isinstance(ruling, dict) and isinstance(ruling.get("happened"), bool) and driver.call_in_doubt(name):
        resolve(driver, name, ruling["happened"], ruling.get("result"))
