"""Templates: making a holon from a folder and some answers, and a folder from a holon."""

from holon_node.automation.templates import manifests, plans
from holon_node.automation.templates.feature import TEMPLATES
from holon_node.automation.templates.manifests import Files
from holon_node.automation.templates.plans import Answers, Draft, draft
from holon_node.automation.templates.questions import is_yes

__all__ = ["TEMPLATES", "Answers", "Draft", "Files", "draft", "is_yes", "manifests", "plans"]
