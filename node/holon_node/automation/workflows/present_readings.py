"""Finds the sensors whose present value meets a group's trigger.

Raise `dry_below` from 30 to 40 with the soil at 35, and the bed is dry now. The next reading may be hours
away, and from a sensor that reports only changes it may never come, so the group does not wait for one.
"""

from collections.abc import Sequence
from typing import Any

from holon_node.automation.workflows.settings import Group
from holon_node.automation.workflows.subscriptions import RawEvent, wants
from holon_node.core.features import features_of
from holon_node.core.steps import NODE, Scope


def wanted(scope: Scope, name: str, group: Group) -> dict[str, dict[str, Any]]:
    """By sensor, the data of each reading that would wake the group if it came now."""
    readings = (each for hook in features_of(scope.runtime).readings for each in hook(scope))
    events = (
        RawEvent(0, scope.time_ms, each.type, NODE, each.streams, None, {}, each.data) for each in readings
    )
    return {each.data["sensor"]: each.data for each in events if wants(scope, name, group.on, each)}


def crossed(scope: Scope, name: str, before: Group, after: Group, pending: Sequence[str]) -> tuple[str, ...]:
    """The sensors that meet the new trigger, and for which the group has not run under the old one."""
    already = wanted(scope, name, before)
    return tuple(each for each in wanted(scope, name, after) if each in pending or each not in already)
