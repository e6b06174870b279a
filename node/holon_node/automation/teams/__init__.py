"""Holons that make holons: children that a parent supervises, and teams that delegate to members."""

from holon_node.automation.teams.feature import TASK_ACTIONS, TEAMS, TRACKS
from holon_node.automation.teams.team_reports import holarchy

__all__ = ["TASK_ACTIONS", "TEAMS", "TRACKS", "holarchy"]
