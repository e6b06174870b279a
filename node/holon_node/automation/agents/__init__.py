"""Tracks in which a language model decides, within its group's grants and its holon's budget."""

from holon_node.automation.agents import spending, sponsors
from holon_node.automation.agents.feature import AGENTS
from holon_node.automation.agents.model_choice import has_model
from holon_node.automation.agents.settings import MODELS, Limits
from holon_node.automation.agents.task_actions import TaskAction
from holon_node.automation.agents.track import agent_track

__all__ = ["AGENTS", "MODELS", "Limits", "TaskAction", "agent_track", "has_model", "spending", "sponsors"]
