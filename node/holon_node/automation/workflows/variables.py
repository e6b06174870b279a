"""The variables that a track's code and conditions see."""

from typing import Any
from zoneinfo import ZoneInfo

from holon_node.automation.workflows import records
from holon_node.automation.workflows.records import Run
from holon_node.automation.workflows.settings import Group
from holon_node.core.config import settings_now, zone_of
from holon_node.core.events import event_at
from holon_node.core.large_data import as_data
from holon_node.core.reports import as_time
from holon_node.core.steps import Scope
from holon_node.peering.attachments import references
from holon_node.work.tasks import records as tasks
from holon_node.work.tasks import task_reports


def event_data(scope: Scope, seq: int) -> dict[str, Any]:
    return event_at(scope, seq).model_dump(mode="json")


def for_conditions(scope: Scope, run: Run) -> dict[str, Any]:
    """Large data in it is still packed, so read it with `conditions.at`."""
    offer = {} if "offer" in run.tracks else {"offer": _offer(scope, run)}
    return {
        "result_files": result_files(run),
        **records.values(scope, run.id),
        **offer,
        "event": as_data(event_at(scope, run.event)),
    }


def for_track(scope: Scope, run: Run, group: Group, name: str) -> dict[str, Any]:
    """Large data in it is still packed, three maps deep at most."""
    progress = run.tracks[name]
    now = as_time(scope.time_ms).astimezone(ZoneInfo(zone_of(scope)))
    return {
        "event": as_data(event_at(scope, run.event)),
        "results": records.values(scope, run.id),
        "run": {
            "id": run.id,
            "group": run.group,
            "attempt": progress.attempt,
            "round": progress.round,
            "time": now.isoformat(),
            "timezone": zone_of(scope),
            "age_s": (scope.time_ms - run.started_ms) / 1000,
        },
        "result_files": result_files(run),
        "offer": _offer(scope, run),
        "settings": settings_now(scope),
        "failure": _failure(scope, run, group, name),
    }


def result_files(run: Run) -> list[dict[str, Any]]:
    return [each.model_dump() for each in references.shown(run.files)]


def _offer(scope: Scope, run: Run) -> dict[str, Any] | None:
    record = None if run.task is None else tasks.get(scope, run.task)
    return None if record is None else as_data(task_reports.packed_report(scope, record))


def _failure(scope: Scope, run: Run, group: Group, name: str) -> dict[str, Any] | None:
    if name == group.on_failure:
        faults = [run.fault]
    elif name == group.recovery:
        faults = [each.fault for each in run.tracks.values() if each.state == "interrupted"]
    else:
        caught = (run.tracks[each] for each in group.graph.catches.get(name, ()))
        faults = [each.fault for each in caught if each.state == "failed"]
    if not faults or (fault := faults[0]) is None:
        return None
    calls = records.calls(scope, run.id, fault.track or "")
    listed = [{"name": each.name, "arguments": each.arguments, "state": each.state} for each in calls]
    return {**fault.model_dump(), "calls": listed}
