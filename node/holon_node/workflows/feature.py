"""What workflows add to the node."""

from collections.abc import Sequence

from holon_node.core import residence
from holon_node.core.features import Feature
from holon_node.workflows import (
    approving,
    duties,
    following,
    groups,
    keeping,
    pinning,
    records,
    rehoming,
    runaways,
    showing,
    steering,
    story,
    working,
)
from holon_node.workflows.code import code_kind
from holon_node.workflows.kinds import TrackKind
from holon_node.workflows.linting import Needs
from holon_node.workflows.section import groups_section
from holon_node.workflows.settings import OWN_SETTINGS, SETTINGS
from holon_node.workflows.waits import WAIT


def workflows(*more_kinds: TrackKind, needs: Sequence[Needs] = ()) -> Feature:
    """A function, because the kinds of track decide what a `[groups]` table may say."""
    return Feature(
        operations=(
            *(showing.list_groups, steering.pause, steering.resume),
            *(showing.list_runs, showing.show, steering.retry, steering.resolve, steering.cancel),
            *(approving.list_questions, approving.answer, story.story),
        ),
        tables=(*groups.TABLES, *records.TABLES, *runaways.TABLES),
        sections=(groups_section((code_kind(needs), WAIT, *more_kinds)), SETTINGS, OWN_SETTINGS),
        event_families=("run", "group", "schedule"),
        timers={groups.TIMER: groups.time_is_up, keeping.TIMER: keeping.time_is_up},
        reactions={
            "config.changed": groups.reconfigure,
            residence.LEAVING: rehoming.leave,
            residence.SETTLED: rehoming.settle,
            residence.RECOVERED: rehoming.recover,
        },
        busy=(rehoming.busy,),
        admissions=(duties.check_served,),
        pins=(pinning.pins,),
        needs=(pinning.is_awaited,),
        services=(following.run_followers, following.watch_clock, working.run_jobs),
        settled=dict.fromkeys(("run.waiting", "run.interrupted", "run.failed"), showing.is_settled),
        checks=(showing.check_workflows,),
    )
