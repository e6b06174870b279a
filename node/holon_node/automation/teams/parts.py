"""A part of a task, which a team has delegated. It stays one part however many members try it."""

from typing import Any, Literal

from holon_node.automation.teams.children.checks import Check
from holon_node.automation.teams.records import STREAM
from holon_node.core import history
from holon_node.core.steps import Cause, Entry, Scope, Step
from holon_node.core.tables import table_of, text_table
from holon_node.core.timers import defer
from holon_node.peering.attachments import Attached
from holon_protocol.values import Items, Value

TIMER = "team.part"

OPEN = ("seeking", "held", "checking")


class Setback(Value):
    """A member's failed attempt at a part."""

    member: str
    name: str
    task: str | None = None
    why: str


class Brief(Value):
    """A part's goal and input. It can be large, so it is kept out of the row that each change rewrites."""

    goal: str
    input: Any = None
    files: Items[Attached] = ()
    result_schema: Any = None
    check: Check | None = None


class Part(Value):
    id: str  # RUN.NUMBER
    role: str
    goal: str  # its beginning
    whole: str | None = None
    source: str
    cause: Cause
    deadline_ms: int | None = None  # for each member
    patience_ms: int | None = None
    attempts: int
    may_decline: bool = False
    state: Literal["seeking", "held", "checking", "done", "failed", "dropped"] = "seeking"
    text: str = ""
    member: str | None = None
    task: str | None = None
    haggled: bool = False
    has_recruited: bool = False
    setbacks: Items[Setback] = ()
    last_event: int = 0


PARTS = table_of("team_parts", Part)
BRIEFS = table_of("team_briefs", Brief)
HELD = text_table("team_parts_held")  # by task


def get(scope: Scope, part_id: str) -> Part | None:
    return scope.get(PARTS, part_id.encode())


def open_parts(scope: Scope) -> list[Part]:
    return [each for _, each in scope.scan(PARTS) if each.state in OPEN]


def save(step: Step, part: Part) -> Part:
    step.put(PARTS, part.id.encode(), part)
    return part


def log(step: Step, part: Part, what: str, **data: Any) -> Part:
    entry = Entry(f"team.part_{what}", {"part": part.id, "role": part.role, **data}, (STREAM,))
    return save(step, part.changed(last_event=history.record(step, entry)))


def reevaluate_all(step: Step) -> None:
    for part in open_parts(step):
        defer(step, TIMER, part.id)


def task_moved(step: Step, task_id: str) -> None:
    if (part_id := step.get(HELD, task_id.encode())) is not None:
        defer(step, TIMER, part_id)


def run_ended(step: Step, entry: Entry) -> None:
    prefix = f"{entry.data['run']}.".encode()
    for rest, _ in list(step.scan(PARTS, prefix)):
        step.put(PARTS, prefix + rest, None)
        step.put(BRIEFS, prefix + rest, None)
