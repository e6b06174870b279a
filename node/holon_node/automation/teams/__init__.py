"""Holons that make holons: children that a parent supervises, and teams that delegate to members."""

from holon_node.automation.teams import holders, operations, team_reports
from holon_node.automation.teams.children import child_reports, creation, parent_operations
from holon_node.automation.teams.feature import TASK_ACTIONS, TEAMS, TRACKS
from holon_node.automation.teams.team_reports import holarchy

__all__ = [
    "TASK_ACTIONS",
    "TEAMS",
    "TRACKS",
    "child_reports",
    "creation",
    "holarchy",
    "holders",
    "operations",
    "parent_operations",
    "team_reports",
]
