"""Makes a move that takes over a task's terms, but only while the task is as the person read it.

Terms change when another device, or the holon's own code, negotiates while a page or a form is open.
"""

from functools import cache
from typing import Any, Literal

from holon_node.core.errors import HolonError
from holon_node.core.features import features_of
from holon_node.core.operations import Operation, command
from holon_node.core.steps import Step
from holon_node.work.tasks import records

Agreeing = Literal["task.accept", "task.revise", "task.counter", "approval.answer"]


@cache
def if_unchanged(name: Agreeing) -> Operation[..., None]:
    """It has the name of the operation that it guards, which is what the history says was asked for."""

    @command(name, after_loading=True)
    def move(step: Step, id: str, through: int, given: dict[str, Any]) -> None:
        if (record := records.find(step, id)).last_event != through:
            problem = "The task has changed since you read it, so nothing was sent."
            raise HolonError("refused", problem, "Read it again. What you typed is kept.")
        features_of(step.runtime).operations[name].within(step, {**given, "id": record.id})

    return move
