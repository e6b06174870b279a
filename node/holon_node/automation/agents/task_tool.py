"""The actions of an agent's Task tool.

Each is an operation that code can call too, under the same grant. The exception is `wait`, which never
blocks: while there is nothing to report it returns `Parked`, and the track is suspended.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Annotated, Any

from pydantic import Field

from holon_node.automation.agents import finding
from holon_node.automation.agents.json_text import decoded_for
from holon_node.automation.sandbox import Caller, call_operation, may_call
from holon_node.automation.workflows import records
from holon_node.core import history
from holon_node.core.events import Filter, newest
from holon_node.core.features import features_of
from holon_node.core.operations import Signature
from holon_node.core.reports import Duration
from holon_node.core.steps import Scope
from holon_node.core.strict_settings import OneOrMany
from holon_node.work.tasks import TASKS, TaskReference, task_reports
from holon_node.work.tasks import records as tasks
from holon_protocol.packed import unpacked
from holon_protocol.tasks import OPEN, Side, State

_HIDDEN_ARGUMENTS = ("anyway", "at", "cause", "key")


@dataclass(frozen=True)
class TaskAction:
    name: str
    operation: str
    fixed: Mapping[str, Any] = field(default_factory=dict)  # arguments that the action's name decides
    # The tasks that the operation would wait for. The track is parked until there are none.
    waits_for: Callable[[Scope, dict[str, Any]], Sequence[str]] | None = None
    for_model: Callable[[Any], Any] = lambda result: result

    def is_granted(self, granted: Collection[str]) -> bool:
        return may_call(granted, self.operation)

    def described(self, scope: Scope) -> str:
        operation = features_of(scope.runtime).operations[self.operation]
        shown = (
            each.name if each.default is each.empty else f"{each.name}?"
            for each in operation.public
            if each.name not in (*_HIDDEN_ARGUMENTS, *self.fixed)
        )
        summary = operation.summary.partition("\n")[0]
        return f"{self.name}({', '.join(shown)}): {summary}"


BUILT_IN = (
    *(
        TaskAction(each.name.removeprefix("task."), each.name)
        for each in TASKS.operations
        if each.code and each.code.agent_action
    ),
    TaskAction("find", "find", for_model=finding.for_model),
)

WAIT_DESCRIPTION = (
    "wait(ids, all?, timeout?): Sleeps, at no cost, until one of these tasks (or all) has ended, or one is "
    "countered or has a question or input for you. Use it in place of asking again and again."
)


@dataclass(frozen=True)
class Parked:
    tasks: list[str]
    after: int  # the history had been looked at up to here
    timeout: str | float | None


def _wait(
    ids: Annotated[list[TaskReference], Field(min_length=1, max_length=32), OneOrMany],
    all: bool = False,
    timeout: Duration | None = None,
) -> None: ...


_ARGUMENTS = Signature("wait", _wait, given=0)


async def wait(
    caller: Caller, run_id: int, arguments: dict[str, Any], heard: dict[str, int], *, timed_out: bool
) -> Parked | dict[str, Any]:
    """`heard` has the last event of each task that the model was told of, and is brought up to date."""
    named = {"ids" if key == "id" else key: each for key, each in arguments.items()}
    given = _ARGUMENTS.check(decoded_for(_ARGUMENTS, named))
    run = records.find(caller.call.scope(), run_id)
    ids = []
    for reference in given["ids"]:
        if reference not in (*run.offered, *run.duties):  # a run may always follow its own tasks
            reference = (await call_operation(caller, task_reports.show, {"id": reference}))["id"]
        ids.append(reference)
    scope = caller.call.scope()
    found = [tasks.find(scope, each) for each in dict.fromkeys(ids)]
    said = {each.id: _said(scope, each, heard.get(each.id, run.event)) for each in found}
    still_open = [each for each in found if each.state in OPEN]
    needs_us = any(
        said[each.id] or (each.state, each.side) == (State.COUNTERED, Side.REQUESTER) for each in still_open
    )
    enough = not still_open if given["all"] else len(still_open) < len(found)
    if not (enough or needs_us or timed_out):
        return Parked([each.id for each in still_open], history.head(scope).seq, given["timeout"])
    heard.update({each.id: each.last_event or 0 for each in found})
    reports = [
        task_reports.report(scope, each).model_dump(mode="json") | {"said": said[each.id]} for each in found
    ]
    return {"tasks": reports, "timed_out": not (enough or needs_us)}


def _said(scope: Scope, task: tasks.Record, after: int) -> list[Any]:
    events = takewhile(lambda each: each.seq > after, newest(scope, Filter(task=task.id)))
    theirs = (
        each for each in events if each.type in ("task.asked", "task.input") and each.source == task.peer
    )
    return [
        {key: unpacked(each.data[key]) for key in ("text", "data") if key in each.data} for each in theirs
    ][::-1]
