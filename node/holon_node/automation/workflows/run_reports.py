"""Groups and runs as the owner sees them."""

from datetime import datetime
from itertools import islice
from typing import Annotated, Any, Literal

from pydantic import Field

from holon_node.automation.workflows import follower, group_cursor, groups, records, scheduler
from holon_node.automation.workflows.groups import GroupRow
from holon_node.automation.workflows.records import RunId
from holon_node.automation.workflows.settings import Name
from holon_node.automation.workflows.states import OPEN, RunState, TrackState
from holon_node.automation.workflows.subscriptions import candidates, wants
from holon_node.core.operations import query
from holon_node.core.reports import Report, as_time
from holon_node.core.steps import Event, Scope

COUNTED = 1000  # events looked at for a group's backlog


class Group(Report):
    name: str
    state: Literal["idle", "busy", "full", "limited", "resting", "paused"]
    cursor: int
    backlog: int
    open_runs: int
    skipped: int
    next_time: datetime | None
    grants: tuple[str, ...]


class Call(Report):
    name: str
    arguments: str
    state: Literal["begun", "done", "failed"]


class Track(Report):
    name: str
    state: TrackState
    attempt: int
    round: int
    value: Any
    waiting_for: str | None
    error: str | None
    output: str
    calls: tuple[Call, ...]  # its `once` calls, until it is done


class Run(Report):
    id: int
    group: str
    state: RunState
    event: int
    task: str | None
    depth: int
    started: datetime
    ended: datetime | None
    note: str  # what it waits for, or what went wrong


class RunInFull(Run):
    outdated: bool  # its group has been changed or removed since
    tracks: tuple[Track, ...]


def group_report(scope: Scope, row: GroupRow) -> Group:
    group, name = groups.definition(scope, row.definition), row.name
    cursor = max(row.cursor, 0 if row.eras else follower.position_of(scope, name))
    wanted = group.subscriptions(name)
    later = islice(candidates(scope, cursor, wanted), COUNTED)
    obstacle = group_cursor.held_up_by(scope, row, group)
    calm = "resting" if group_cursor.is_resting(scope, row, group) else "idle"
    next_ms = scheduler.next_ms(scope, row, group.schedule)
    return Group.model_validate(
        {
            "name": name,
            "state": "paused" if row.paused else "limited" if obstacle == "rate" else obstacle or calm,
            "cursor": cursor,
            "backlog": sum(1 for _, each in later if each and wants(scope, name, wanted, each)),
            "open_runs": records.open_count(scope, name),
            "skipped": row.skipped,
            "next_time": None if next_ms is None else as_time(next_ms),
            "grants": sorted(group.grants),
        }
    )


def _summary(scope: Scope, run: records.Run) -> dict[str, Any]:
    tracks = run.tracks.values()
    notes = [f"for {each.wait.text}" for each in tracks if each.wait]
    notes = [each.fault.message for each in tracks if each.fault and each.state == "interrupted"] or notes
    if run.state == "running" and scope.runtime.network is None:
        notes = ["the node stopped while it ran; the next start resumes or interrupts it"]
    return {
        **{key: getattr(run, key) for key in ("id", "group", "state", "event", "task", "depth")},
        "started": as_time(run.started_ms),
        "ended": None if run.ended_ms is None else as_time(run.ended_ms),
        "note": run.fault.message if run.fault else "; ".join(notes),
    }


def brief_report(scope: Scope, run: records.Run) -> Run:
    return Run(**_summary(scope, run))


def run_report(scope: Scope, run: records.Run) -> RunInFull:
    values, row = records.values(scope, run.id), groups.get(scope, run.group)
    tracks = (
        Track(
            name=name,
            state=each.state,
            attempt=each.attempt,
            round=each.round,
            value=values.get(name),
            waiting_for=each.wait.text if each.wait else None,
            error=each.fault.message if each.fault else None,
            output=each.output,
            calls=tuple(
                Call(name=call.name, arguments=call.arguments, state=call.state)
                for call in records.calls(scope, run.id, name)
            ),
        )
        for name, each in run.tracks.items()
    )
    outdated = row is None or row.definition != run.definition
    return RunInFull(**_summary(scope, run), outdated=outdated, tracks=tuple(tracks))


@query("group.list", offline=True)
def list_groups(scope: Scope) -> list[Group]:
    """Each group, with how many events wait for it and when its schedule is next due."""
    return [group_report(scope, each) for each in groups.every(scope)]


@query("run.list", offline=True)
def list_runs(
    scope: Scope,
    *,
    group: Name | None = None,
    state: RunState | None = None,
    open: bool = False,
    limit: Annotated[int, Field(ge=1, le=10_000)] = 1000,
) -> list[Run]:
    """The latest runs that match, oldest first."""
    found = (
        each
        for _, each in scope.scan(records.RUNS, reverse=True)
        if group in (None, each.group) and state in (None, each.state) and (each.state in OPEN or not open)
    )
    runs = [brief_report(scope, each) for each in islice(found, limit)][::-1]
    if group is not None and not runs:
        groups.find(scope, group)  # says so if the name is wrong
    return runs


@query("run.show", offline=True)
def show(scope: Scope, id: RunId) -> RunInFull:
    """One run, with each track's state, value, output and `once` calls."""
    return run_report(scope, records.find(scope, id))


def is_settled(scope: Scope, alert: Event) -> bool:
    """Whether the run has gone on since it asked, was interrupted or failed."""
    if (run := records.get(scope, alert.data["run"])) is None:
        return alert.type != "run.failed"
    if alert.type == "run.failed":
        return run.last_event != alert.seq
    # By the track, since other branches may move meanwhile.
    progress = run.tracks.get(alert.data["track"])
    return progress is None or f"run.{progress.state}" != alert.type or progress.told != alert.seq
