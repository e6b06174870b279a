"""The `rest` of one subscription, so that a group can take readings now and then, and others at once."""

from holon_node.automation.workflows.countdowns import Countdown
from holon_node.automation.workflows.groups import GroupRow, TriggerRest
from holon_node.automation.workflows.settings import Group
from holon_node.automation.workflows.subscriptions import RawEvent
from holon_node.core.durations import duration_ms
from holon_node.core.reports import Duration
from holon_node.core.steps import Scope


def holding_back(scope: Scope, row: GroupRow, group: Group, event: RawEvent) -> Duration | None:
    """The length of a rest, if every subscription that takes the event was resting when it came."""
    if not row.trigger_rests:
        return None
    # A reading that would be skipped waits for a commit, which may come after the rest.
    waited_ms = max(0, scope.time_ms - event.time_ms) if event.type == "sensor.reading" else 0
    countdowns, length = {each.index: each.countdown for each in row.trigger_rests}, None
    for index, subscription in enumerate(group.subscriptions(row.name)):
        if subscription.matches(scope, event):
            if index >= len(group.on) or index not in countdowns or not (length := group.on[index].rest):
                return None
            if countdowns[index].changed(length_ms=duration_ms(length)).left_ms(scope) + waited_ms <= 0:
                return None
    return length


def begun(scope: Scope, row: GroupRow, group: Group, event: RawEvent) -> GroupRow:
    """The row once the event has started a run."""
    rests = {each.index: each for each in row.trigger_rests}
    for index, trigger in enumerate(group.on):
        if trigger.rest and trigger.matches(scope, event):
            rests[index] = TriggerRest(
                index=index, countdown=Countdown.start(scope, duration_ms(trigger.rest))
            )
    return row.changed(trigger_rests=tuple(rests.values())) if rests else row
