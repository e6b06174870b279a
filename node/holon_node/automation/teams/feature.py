"""What children and teams add to the node."""

from holon_node.automation.teams import (
    availability,
    delegation,
    events,
    holders,
    lifecycle,
    membership,
    operations,
    parts,
    records,
    recruitment,
    settings,
    strangers,
    team_reports,
    tracks,
)
from holon_node.automation.teams.children import (
    child_reports,
    created_holons,
    creation,
    parent_operations,
    supervisor,
    track,
)
from holon_node.automation.teams.children import records as children
from holon_node.automation.teams.team_reports import SETTLED
from holon_node.core.features import Feature, operations_in, tables_in
from holon_node.core.runtime import Runtime
from holon_node.core.steps import Entry, Step
from holon_node.work.tasks import records as tasks
from holon_protocol.tasks import OPEN, Side, State

TRACKS = (track.CHILDREN, tracks.DELEGATE, tracks.FORM)
TASK_ACTIONS = track.ACTIONS


def _task_moved(step: Step, entry: Entry) -> None:
    if (record := tasks.get(step, entry.task or "-")) is None:
        return
    if record.state not in OPEN:
        supervisor.task_ended(step, entry)
    membership.task_moved(step, record, entry)
    if record.side is Side.REQUESTER:
        recruitment.task_moved(step, record)
        parts.task_moved(step, record.id)
        holders.task_moved(step, record, entry)


def _run_ended(step: Step, entry: Entry) -> None:
    parts.run_ended(step, entry)
    if entry.type != "run.completed":
        supervisor.run_ended_badly(step, entry)


def _connection_ended(step: Step, entry: Entry) -> None:
    lifecycle.connection_ended(step, entry)
    membership.connection_ended(step, entry)
    strangers.answered(step, entry)


def _connection_began(step: Step, entry: Entry) -> None:
    membership.connection_settled(step, entry)
    strangers.answered(step, entry)


async def _note_start(runtime: Runtime) -> None:
    """Fixes the time from which a member's silence counts."""
    runtime.part(availability.started_ms)


TEAMS = Feature(
    operations=operations_in(creation, parent_operations, child_reports, operations, team_reports, holders),
    guards=dict.fromkeys(("child.spawn", "child.apply", "team.new"), created_holons.pass_callers_grants),
    envelopes=availability.KINDS,
    tables=tables_in(created_holons, availability, holders, children, records, parts),
    sections=(children.SETTINGS, settings.TEAM, settings.RECRUITING, settings.MEMBERSHIP),
    events=(events.CHILD, events.TEAM),
    timers={
        children.TIMER: supervisor.evaluate,
        records.RECRUITING: recruitment.evaluate,
        membership.TIMER: membership.evaluate,
        parts.TIMER: delegation.evaluate,
        holders.REPORTING: holders.report,
    },
    jobs={
        supervisor.COPYING: supervisor.make_worktree,
        supervisor.JUDGING: supervisor.judge,
        strangers.SEARCHING: strangers.search,
        delegation.CHECKING: delegation.check,
    },
    reactions={
        **{f"task.{each}": _task_moved for each in (*State, "input", "progress", "overdue")},
        **{f"run.{each}": _run_ended for each in ("completed", "failed", "cancelled")},
        **{f"connection.{each}": _connection_ended for each in ("closed", "blocked", "declined")},
        "run.interrupted": supervisor.run_interrupted,
        "connection.established": _connection_began,
    },
    on_prune=(holders.forget,),
    busy=(supervisor.busy, lifecycle.busy),
    services=(_note_start,),
    settled=SETTLED,
)
