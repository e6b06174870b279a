"""The events that record runs, groups and schedules."""

from holon_node.core.event_types import EVERY_FIELD, Case, Family

_STEP = "track also"  # `also` is the number of a second event that led to this one

RUN = Family("run", "runs", "group run")
add = RUN.add
add("run.started", "An event started a run.", sentence="The group {group} started a run", routine=True)
add(
    "run.progressed",
    "A track ended well.",
    f"{_STEP} value",
    "The group {group} finished its track {track}",
    routine=True,
)
add(
    "run.waiting",
    "A track waits. It is an alert if it waits for the owner.",
    "track text files",
    "The group {group} waited at {track}",
    alert=True,
    routine=True,
    says="",
)
READ = add(
    "run.read",
    "A run is about to act, having read these sensors. Each has `sensor`, `value`, `unit` and `time`.",
    "readings",
    "The group {group} read its sensors",
    routine=True,
)
add("run.woken", "A suspended track goes on.", _STEP, "The group {group} went on at {track}", routine=True)
add(
    "run.answered",
    "The owner approved or declined.",
    "track approved text",
    "The step {track} of {group} was declined",
    shown="approved",
    cases=(Case("approved", True, "The step {track} of {group} was approved"),),
)
add(
    "run.track_failed",
    "A track failed, or had `waited` for as long as it may.",
    f"{_STEP} kind text waited",
    "The track {track} of {group} failed",
    cases=(Case("waited", True, "The group {group} stopped waiting at {track}", says="", routine=True),),
    shown="waited",
)
add(
    "run.resumed",
    "A track that a restart cut short runs again.",
    "track",
    "The group {group} took up {track} again after a restart",
)
add(
    "run.interrupted",
    "A call may have happened, and the owner must say.",
    "track text",
    "A run of {group} was interrupted[ at {track}]",
    alert=True,
)
add(
    "run.resolved",
    "The owner said whether an interrupted call happened.",
    "track call happened",
    "An interrupted call of {group} was settled",
)
add("run.retried", "The run was started again.", "afresh latest", "A run of {group} was started again")
add("run.completed", "The run ended well.", "value", "The group {group} completed its run", routine=True)
add("run.failed", "The run failed.", "kind text", "A run of {group} failed", alert=True)
add("run.cancelled", "The run was cancelled.", "text also", "A run of {group} was cancelled")
add(
    "run.runaway",
    "A chain of runs reached its limit, and was cut off.",
    "text",
    "A chain of runs was cut off at {group}",
    alert=True,
)
SKIPPED = add(
    "run.skipped",
    "A group began to skip events. After a recovery it is an alert.",
    "text",
    "The group {group} passed over events",
    alert=True,
    routine=True,
)

GROUP = Family("group", "runs", "group", shown=EVERY_FIELD)
GROUP.add("group.paused", "A group was paused.", sentence="The group {group} was paused")
GROUP.add("group.resumed", "A paused group was resumed.", sentence="The group {group} was resumed")
CONDITION_MET = GROUP.add(
    "group.condition_met",
    "A setting changed, so that a sensor's present value now meets the group's trigger.",
    "sensor value unit",
    "A changed setting woke the group {group}, with {sensor} at {value}[ {unit}]",
)

SCHEDULE = Family("schedule", "schedules", "group due missed", shown=EVERY_FIELD)
DUE = SCHEDULE.add(
    "schedule.due",
    "A group's scheduled time has come.",
    routine=True,
    sentence="It was time for the group {group}",
)
SCHEDULE.add(
    "schedule.missed",
    "A scheduled time passed too long ago, and was skipped.",
    sentence="The group {group} missed its time",
)
