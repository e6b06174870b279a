"""Groups that events wake, their tracks, and the runs of those."""

from holon_node.automation.workflows import (
    code_lint,
    conditions,
    groups,
    operations,
    records,
    run_reports,
    states,
    story,
    task_duties,
    timetables,
    waits,
)
from holon_node.automation.workflows.countdowns import Countdown, is_over
from holon_node.automation.workflows.feature import workflows
from holon_node.automation.workflows.follower import would_wake
from holon_node.automation.workflows.journal import decide_with_retry
from holon_node.automation.workflows.records import Wait
from holon_node.automation.workflows.run_driver import RunDriver
from holon_node.automation.workflows.run_reports import check_workflows
from holon_node.automation.workflows.settings import Group, Name, Track, check_name
from holon_node.automation.workflows.subscriptions import Subscription, raw_event_at
from holon_node.automation.workflows.track_kinds import (
    Done,
    Failed,
    Opening,
    Suspended,
    TrackKind,
    Turn,
    section_in,
)
from holon_node.automation.workflows.waits import USUAL_TIMEOUT_MS, for_any_of

__all__ = [
    "USUAL_TIMEOUT_MS",
    "Countdown",
    "Done",
    "Failed",
    "Group",
    "Name",
    "Opening",
    "RunDriver",
    "Subscription",
    "Suspended",
    "Track",
    "TrackKind",
    "Turn",
    "Wait",
    "check_name",
    "check_workflows",
    "code_lint",
    "conditions",
    "decide_with_retry",
    "for_any_of",
    "groups",
    "is_over",
    "operations",
    "raw_event_at",
    "records",
    "run_reports",
    "section_in",
    "states",
    "story",
    "task_duties",
    "timetables",
    "waits",
    "workflows",
    "would_wake",
]
