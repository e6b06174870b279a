"""Which alerts about teams have lost their cause, so that `doctor` need no longer list them."""

from collections.abc import Callable, Mapping

from holon_node.automation.teams import records
from holon_node.automation.teams.children import created_holons
from holon_node.core.reports import as_time
from holon_node.core.steps import Event, Scope
from holon_node.work.tasks import records as tasks
from holon_protocol.tasks import State


def _is_answered(scope: Scope, alert: Event) -> bool:
    offer = tasks.get(scope, alert.data["offer"])
    return offer is None or offer.state is not State.OFFERED


def _is_filled(scope: Scope, alert: Event) -> bool:
    team = records.get(scope, alert.data["team"])
    is_active = team is not None and (team.id, team.state) == (alert.data["id"], "active")
    if not is_active or (own := created_holons.scope_of(scope, alert.data["id"])) is None:
        return True
    return any(as_time(each.time_ms) > alert.time for each in records.members(own, alert.data["role"]))


def _is_tried_again(scope: Scope, alert: Event) -> bool:
    team = records.get(scope, alert.data["team"])
    return team is None or team.last_event != alert.seq


SETTLED: Mapping[str, Callable[[Scope, Event], bool]] = {
    "team.invited": _is_answered,
    "team.unfilled": _is_filled,
    "team.failed": _is_tried_again,
}
