"""What a parent keeps about each child, and the `[children]` table."""

from itertools import islice
from typing import Annotated, Any, Literal

from pydantic import Field

from holon_node.automation.sandbox import Workspace
from holon_node.automation.teams.children.checks import Check
from holon_node.automation.teams.children.worktrees import Change, Worktree
from holon_node.automation.workflows import Countdown
from holon_node.core import history
from holon_node.core.config import Section, Settings, WrittenDuration
from holon_node.core.errors import HolonError, quoted
from holon_node.core.steps import Entry, Scope, Step
from holon_node.core.tables import number_key, table_of, text_table
from holon_node.peering.attachments import Attached
from holon_node.peering.connections import peers
from holon_protocol.values import Items, Value

STREAM = "children"
TIMER = "child"
REMEMBERED = 1000  # of those that have ended

Preset = Literal["private_child", "public_named"]
Mode = Literal["inherit", "shared_read_only", "worktree"]
Outcome = Literal["completed", "failed", "timed_out", "no_evidence", "stopped"]
ChildState = Literal["waiting", "working", "ending", "independent"] | Outcome
OPEN = ("waiting", "working", "ending")


class ChildrenSettings(Settings):
    fan_out: Annotated[int, Field(ge=0, le=64, strict=True)] = 8
    depth: Annotated[int, Field(ge=0, le=8, strict=True)] = 2
    named: Annotated[int, Field(ge=0, le=256, strict=True)] = 8
    time: WrittenDuration = "1h"
    idle: WrittenDuration = "10m"
    turns: Annotated[int, Field(ge=1, strict=True)] = 30
    tokens: Annotated[int, Field(ge=1, strict=True)] = 400_000


SETTINGS = Section("children", ChildrenSettings)


class Lineage(Value):
    """In a holon that another made: the limits that were handed down to it."""

    settings: dict[str, Any]  # as `[children]`
    limit: Countdown | None = None


class Child(Value):
    id: str
    number: int  # its child.spawned event
    name: str
    preset: Preset
    template: str | None = None
    objective: str
    grants: Items[str]  # those that reach beyond itself
    state: ChildState
    text: str = ""  # why it waits, or how it ended
    verdict: Outcome | None = None  # what it will end as, where the parent has decided that
    started_ms: int
    ended_ms: int | None = None
    last_event: int
    task: str | None = None
    whole: str | None = None  # the parent's task that it helps with
    run: int | None = None
    limit: Countdown | None = None
    idle_ms: int = 0
    quiet: Countdown | None = None  # since its history was last seen to grow
    seen: int = 0
    evidence: Items[str] = ()
    check: Check | None = None
    mode: Mode = "inherit"
    workspace: Workspace | None = None
    worktree: Worktree | None = None
    changes: Items[Change] | None = None  # None until they have been collected
    patch: Attached | None = None
    applied: bool = False
    turns: int = 0
    tokens: int = 0


CHILDREN = table_of("children", Child)
ORDER = text_table("child_order")  # by whether it has ended, and its number
LINEAGE = table_of("lineages", Lineage)

LIVE, NAMED, ENDED = b"l", b"n", b"e"  # the three indexes in ORDER


def limits_of(scope: Scope) -> ChildrenSettings:
    lineage = scope.get(LINEAGE)
    return SETTINGS.of(scope) if lineage is None else ChildrenSettings.model_validate(lineage.settings)


def get(scope: Scope, child_id: str) -> Child | None:
    return scope.get(CHILDREN, child_id.encode(errors="replace")[:200])


def listed(scope: Scope, index: bytes) -> list[Child]:
    ids = [child_id for _, child_id in scope.scan(ORDER, index)]
    return [child for each in ids if (child := get(scope, each))]


def find(scope: Scope, reference: str) -> Child:
    """By its id, its task's id, the end of either, or its name, of which the latest counts."""
    if child := get(scope, reference):
        return child
    found = [
        each
        for _, each in scope.scan(CHILDREN)
        if reference.casefold() == each.name.casefold()
        or any(peers.abbreviates(reference, known) for known in (each.id, each.task or ""))
    ]
    if not found:
        fix = "`holon-node child list` lists them."
        raise HolonError("unknown", f"{scope.holon.name} has no child {quoted(reference)}.", fix)
    return max(found, key=lambda each: each.number)


def _place(child: Child) -> bytes:
    if child.state in OPEN or child.state == "independent":
        return (LIVE if child.state in OPEN else NAMED) + number_key(child.number)
    return ENDED + number_key(child.ended_ms or 0) + number_key(child.number)


def save(step: Step, child: Child) -> Child:
    old = get(step, child.id)
    step.put(CHILDREN, child.id.encode(), child)
    if old is None or _place(old) != _place(child):
        if old is not None:
            step.put(ORDER, _place(old), None)
        step.put(ORDER, _place(child), child.id)
        for key, oldest in list(islice(step.scan(ORDER, ENDED, reverse=True), REMEMBERED, None)):
            step.put(ORDER, ENDED + key, None)
            step.put(CHILDREN, oldest.encode(), None)
    return child


def log(step: Step, child: Child, what: str, **data: Any) -> Child:
    """Records the event under the child's task, so that it wakes whoever waits for that task."""
    about = {"child": child.id, "name": child.name, "state": child.state, **data}
    follows = None if what == "spawned" else child.last_event
    child = save(step, child.changed(last_event=history.head(step).seq + 1))
    history.record(step, Entry(f"child.{what}", about, (STREAM,), child.task, follows))
    return child
