"""What workflows add to the node."""

from collections.abc import Sequence

from holon_node.automation.workflows import (
    chain_limits,
    concerns,
    events,
    follower,
    groups,
    move_reactions,
    operations,
    pinned_events,
    records,
    repairs,
    run_driver,
    run_reports,
    story,
    task_duties,
    track_workers,
)
from holon_node.automation.workflows.code_lint import Needs
from holon_node.automation.workflows.code_track import code_kind
from holon_node.automation.workflows.settings import SETTINGS
from holon_node.automation.workflows.track_kinds import TrackKind, groups_section
from holon_node.automation.workflows.waits import WAIT
from holon_node.core import residence
from holon_node.core.features import Feature, operations_in, tables_in


def workflows(*more_kinds: TrackKind, needs: Sequence[Needs] = ()) -> Feature:
    """A function, because the kinds of track decide what a `[groups]` table may say."""
    return Feature(
        operations=operations_in(run_reports, operations, story),
        tables=tables_in(groups, records, chain_limits),
        sections=(groups_section((code_kind(needs), WAIT, *more_kinds)), SETTINGS),
        events=(events.RUN, events.GROUP, events.SCHEDULE),
        timers={
            groups.TIMER: groups.on_timer,
            run_driver.TIMER: run_driver.on_timer,
            follower.RETRY: follower.retry,
        },
        reactions={
            "config.changed": groups.reconfigure,
            residence.LEAVING: move_reactions.leave,
            residence.SETTLED: move_reactions.settle,
            residence.RECOVERED: move_reactions.recover,
        },
        busy=(move_reactions.busy,),
        admissions=(task_duties.check_served,),
        pins=(pinned_events.pins,),
        needs=(pinned_events.is_awaited,),
        repairs=(repairs.repair,),
        services=(follower.run_followers, follower.watch_clock, track_workers.run_executions),
        settled=dict.fromkeys(("run.waiting", "run.interrupted", "run.failed"), run_reports.is_settled),
        concerns=(concerns.GROUPS,),
    )
