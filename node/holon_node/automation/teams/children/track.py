"""Two ways to wait for children without holding a slot: the `children` track, and an agent's actions."""

from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from holon_node.automation.agents import TaskAction
from holon_node.automation.teams.children import child_reports, records
from holon_node.automation.workflows import (
    Done,
    Failed,
    Group,
    Opening,
    Subscription,
    Track,
    TrackKind,
    Wait,
    conditions,
    waits,
)
from holon_node.core.errors import HolonError
from holon_node.core.steps import Scope, Step
from holon_node.core.strict_settings import Strict

RESULT_CHARACTERS = 100_000


class Children(Strict):
    of: Annotated[str, Field(min_length=1, max_length=200)]
    until: child_reports.Until = "all"


def _problems(group: Group, track: Track, wanted: Children) -> Iterable[str]:
    return group.graph.unreadable(track, [wanted.of])


def _open(step: Step, opening: Opening) -> Wait:
    wanted: Children = opening.setting
    named = conditions.at(opening.values, wanted.of)
    ids = [
        each.get("id") if isinstance(each, dict) else each
        for each in (named if isinstance(named, list) else [named])
    ]
    if not all(isinstance(each, str) for each in ids):
        fix = "End that track with child.spawn(...), or a list of them."
        raise HolonError("invalid", f"{wanted.of} is not a child or a list of children.", fix)
    children = [records.find(step, str(each)) for each in ids]
    wait = waits.for_event(Subscription(type="child.ended", where={}), opening.after)
    text = f"{wanted.until} of {', '.join(each.name for each in children)}"[:500]
    return wait.changed(text=text, until=(wanted.until, *(each.id for each in children)))


def _poll(scope: Scope, wait: Wait) -> Done | Failed | None:
    until, *ids = wait.until
    children = [child for each in ids if (child := records.get(scope, each))]
    if len(children) < len(ids):
        return Failed("child", f"Of its children, only the latest {records.REMEMBERED:,} are remembered.")
    if not (found := child_reports.gathered(scope, children, until, RESULT_CHARACTERS)).done:
        return None
    last = max((each.last_event for each in children if each.state not in records.OPEN), default=None)
    return Done(found.model_dump(mode="json"), event=last)


CHILDREN = TrackKind(
    key="children",
    setting=Annotated[
        Children, BeforeValidator(lambda given: {"of": given} if isinstance(given, str) else given)
    ],
    problems=_problems,
    wait=_open,
    poll=_poll,
)


def _awaited_tasks(scope: Scope, arguments: dict[str, Any]) -> list[str]:
    children = child_reports.chosen(scope, arguments.get("ids"))
    left = child_reports.awaited(scope, children, arguments.get("until", "all"), questions=True)
    return [each.task for each in left if each.task]


ACTIONS = (
    TaskAction("private_child", "child.spawn", fixed={"preset": "private_child"}),
    TaskAction("public_named", "child.spawn", fixed={"preset": "public_named"}),
    TaskAction("child_wait", "child.wait", fixed={"questions": True}, waits_for=_awaited_tasks),
    *(
        TaskAction(f"child_{name}", f"child.{name}")
        for name in ("status", "output", "input", "stop", "changes", "apply")
    ),
)
