"""After `repair`: a plugin whose manifest is lost cannot be called, so it is removed, to be added again."""

from collections.abc import Set

from holon_node.automation.sandbox.records import MANIFESTS, PLUGINS
from holon_node.core.steps import Step


def repair(step: Step, lost: Set[str]) -> None:
    for name in [name for name, _ in step.scan(PLUGINS) if step.get(MANIFESTS, name) is None]:
        step.put(PLUGINS, name, None)
