"""Why a group passes over an event that it subscribed to."""

from itertools import islice

from holon_node.automation.workflows import records, task_duties
from holon_node.automation.workflows.countdowns import is_running
from holon_node.automation.workflows.groups import Standing
from holon_node.automation.workflows.settings import Group
from holon_node.automation.workflows.states import UNDER_WAY
from holon_node.automation.workflows.subscriptions import Seen, candidates, wants
from holon_node.core.durations import duration_ms
from holon_node.core.steps import Scope

READING = "sensor.reading"

_LOOKED_AHEAD = 20_000
_CLOCK_SLACK_MS = 60_000


def reason_to_skip(scope: Scope, standing: Standing, group: Group, event: Seen) -> str | None:
    if event.seq <= standing.skip_to:
        return "its owner had it skip what waited"
    # Not under the old definition, whose code and grants the owner has taken away.
    if standing.eras and not wants(scope, standing.name, group.subscriptions(standing.name), event):
        return "its subscription was changed before it got there"
    if task_duties.is_offer_for(group, event) and not task_duties.still_stands(scope, event):
        return "the offer no longer stood"
    if is_resting(scope, standing, group) or _came_during_rest(scope, standing, group, event):
        return f"the group was resting for {group.rest} (rest)"
    if group.max_age is not None:
        age_ms = scope.time_ms - event.time_ms
        # An event from the future was recorded by a clock that has since been lost: its age is unknown.
        if age_ms > duration_ms(group.max_age) or age_ms < -_CLOCK_SLACK_MS:
            return f"it was older than {group.max_age} (max_age)"
    return "a newer event came (newest_only)" if _is_superseded(scope, standing, group, event) else None


def _came_during_rest(scope: Scope, standing: Standing, group: Group, event: Seen) -> bool:
    """A reading that a resting group would skip waits for a commit, which may come after the rest."""
    if event.type != READING or group.rest is None or standing.rest is None:
        return False
    return standing.rest.left_ms(scope) + scope.time_ms - event.time_ms > 0


def is_resting(scope: Scope, standing: Standing, group: Group) -> bool:
    """A rest is between runs, so it also covers a run's own time. An interrupted run begins a rest like one
    that has ended, or a greenhouse would stay dry until somebody came to resolve it.
    """
    if group.rest is None:
        return False
    under_way = (next(records.ids_in(scope, standing.name, each), None) for each in UNDER_WAY)
    return is_running(scope, standing.rest) or any(under_way)


def _series(group: Group, event: Seen) -> str | None:
    """Of the waiting events in one series, only the newest runs."""
    if event.type == READING and group.newest_only is not False:
        return f"sensor {event.data.get('sensor')}"
    return "all" if group.newest_only else None


def _is_superseded(scope: Scope, standing: Standing, group: Group, event: Seen) -> bool:
    if (series := _series(group, event)) is None:
        return False
    wanted = group.subscriptions(standing.name)
    later = islice(candidates(scope, event.seq, wanted), _LOOKED_AHEAD)
    return any(e and _series(group, e) == series and wants(scope, standing.name, wanted, e) for _, e in later)
