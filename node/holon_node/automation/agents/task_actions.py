"""What the Task tool can do. Each action is an operation that code can call too, under the same grant."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from holon_node.automation.sandbox import may_call
from holon_node.core.features import features_of
from holon_node.core.steps import Scope
from holon_node.work.tasks import TASKS

_UNSHOWN = ("anyway", "cause", "key")


@dataclass(frozen=True)
class TaskAction:
    name: str
    operation: str
    fixed: Mapping[str, Any] = field(default_factory=dict)  # arguments that the action's name decides
    # The tasks that the operation would wait for. The track is parked until there are none.
    waits_for: Callable[[Scope, dict[str, Any]], Sequence[str]] | None = None

    def is_granted(self, granted: Collection[str]) -> bool:
        return may_call(granted, self.operation)

    def described(self, scope: Scope) -> str:
        operation = features_of(scope.runtime).operations[self.operation]
        shown = (
            each.name if each.default is each.empty else f"{each.name}?"
            for each in operation.public
            if each.name not in (*_UNSHOWN, *self.fixed)
        )
        summary = operation.summary.partition("\n")[0]
        return f"{self.name}({', '.join(shown)}): {summary}"


BUILT_IN = tuple(
    TaskAction(each.name.removeprefix("task."), each.name)
    for each in TASKS.operations
    if each.code and each.code.agent_action
)
