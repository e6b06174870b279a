"""Children as their parent sees them: status, bounded output, and waiting. None of it consumes anything."""

import json
from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any, Literal

import trio
from pydantic import Field

from holon_node.automation.agents import sponsors
from holon_node.automation.teams.children import created_holons, records
from holon_node.automation.teams.children.records import OPEN, ChildState, Mode, Preset
from holon_node.core import history
from holon_node.core.durations import duration_ms
from holon_node.core.events import Filter, kept_event, read_page
from holon_node.core.operations import Call, Exposure, procedure, query
from holon_node.core.reports import Duration, Reference, Report, as_time
from holon_node.core.steps import Scope
from holon_node.peering.attachments import Attached
from holon_node.work.tasks import records as tasks
from holon_node.work.tasks import task_reports
from holon_protocol.packed import unpacked
from holon_protocol.values import Count

USUAL_CHARACTERS = 4000

Characters = Annotated[int, Field(ge=1, le=1_000_000)]
Until = Literal["all", "any"]


class Child(Report):
    id: str
    name: str
    task: str | None  # the handle; None for a holon that owns itself
    preset: Preset
    template: str | None
    objective: str
    state: ChildState
    text: str  # why it waits, or how it ended
    question: str | None  # that it has asked, and that waits for input
    grants: tuple[str, ...]
    mode: Mode
    owns: tuple[str, ...]
    changed: int  # files, in its worktree
    applied: bool
    turns: int
    tokens: int
    started: datetime
    ended: datetime | None


class Result(Child):
    result: Any  # None if it is longer than was asked for. `child.output` then reads it in parts
    truncated: bool
    files: tuple[Attached, ...]


class Output(Result):
    remarks: tuple[str, ...]  # its progress and its questions
    cursor: int  # pass it as `after` for later remarks
    excerpt: str | None  # of a truncated result, from `offset`
    length: int  # of the whole result, in characters


class Gathered(Report):
    done: bool  # False if the time ran out, or a question came first
    ended: tuple[Result, ...]
    open: tuple[Child, ...]


def question_of(scope: Scope, child: records.Child) -> str | None:
    record = tasks.get(scope, child.task or "-") if child.state == "working" else None
    event = kept_event(scope, record.last_event) if record and record.last_event else None
    return _words(event.data)[:USUAL_CHARACTERS] if event and event.type == "task.asked" else None


def _words(data: dict[str, Any]) -> str:
    return " ".join(_as_text(unpacked(data[key])) for key in ("text", "data") if key in data)


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def report(scope: Scope, child: records.Child) -> Child:
    made = created_holons.scope_of(scope, child.id) if child.ended_ms is None else None
    spent = child if made is None else sponsors.spent_by(made)
    copied = ("id", "name", "task", "preset", "template", "objective", "state", "text", "grants", "mode")
    return Child(
        **{key: getattr(child, key) for key in copied},
        question=question_of(scope, child),
        owns=child.workspace.owns if child.workspace else (),
        changed=len(child.changes or ()),
        applied=child.applied,
        turns=spent.turns,
        tokens=spent.tokens,
        started=as_time(child.started_ms),
        ended=None if child.ended_ms is None else as_time(child.ended_ms),
    )


def _ending(scope: Scope, child: records.Child) -> tuple[Any, tuple[Attached, ...]]:
    record = tasks.get(scope, child.task or "-")
    task = record and task_reports.report(scope, record)
    return (task.result, task.result_files) if task else (None, ())


def with_result(scope: Scope, child: records.Child, characters: int) -> Result:
    result, files = _ending(scope, child)
    fits = result is None or len(_as_text(result)) <= characters
    return Result(
        **dict(report(scope, child)), result=result if fits else None, truncated=not fits, files=files
    )


@query("child.status", code=Exposure("read"))
def status(scope: Scope, id: Reference) -> Child:
    """How a child stands, without its output. `id` is its id, its name or its task."""
    return report(scope, records.find(scope, id))


@query("child.list", code=Exposure("read"))
def list_children(scope: Scope, *, open: bool = False) -> list[Child]:
    """The children, oldest first. With `open`, only those that have not ended."""
    shelves = (records.LIVE, records.NAMED) if open else (records.LIVE, records.NAMED, records.ENDED)
    found = [child for index in shelves for child in records.listed(scope, index)]
    return [report(scope, each) for each in sorted(found, key=lambda each: each.number)]


@query("child.output", code=Exposure("read"))
def output(
    scope: Scope,
    id: Reference,
    *,
    characters: Characters = USUAL_CHARACTERS,
    after: Count = 0,
    offset: Count = 0,
) -> Output:
    """A child's remarks and result, each cut to `characters`. Read on with `after` and `offset`."""
    child = records.find(scope, id)
    page = read_page(scope, Filter(task=child.task or "-"), after)
    remarks: list[str] = []
    cursor, left = page.cursor, characters
    for event in (each for each in page.events if each.type in ("task.progress", "task.asked")):
        if len(words := _words(event.data)) > left and remarks:
            cursor = event.seq - 1
            break
        remarks.append(words[:left])
        left -= len(remarks[-1])
    shown, result = with_result(scope, child, characters), _ending(scope, child)[0]
    text = "" if result is None else _as_text(result)
    excerpt = text[offset : offset + characters] if shown.truncated else None
    return Output(**dict(shown), remarks=tuple(remarks), cursor=cursor, excerpt=excerpt, length=len(text))


def chosen(scope: Scope, ids: Sequence[str] | str | None) -> list[records.Child]:
    if ids is None:
        return records.listed(scope, records.LIVE)
    return [records.find(scope, each) for each in ([ids] if isinstance(ids, str) else ids)]


def awaited(
    scope: Scope, children: Sequence[records.Child], until: str, questions: bool
) -> list[records.Child]:
    """The children that a wait still waits for. Empty if the wait is over."""
    left = [each for each in children if each.state in OPEN]
    if (until == "any" and len(left) < len(children)) or (
        questions and any(question_of(scope, e) for e in left)
    ):
        return []
    return left


def gathered(scope: Scope, children: Sequence[records.Child], until: str, characters: int) -> Gathered:
    return Gathered(
        done=not awaited(scope, children, until, questions=False),
        ended=tuple(with_result(scope, each, characters) for each in children if each.state not in OPEN),
        open=tuple(report(scope, each) for each in children if each.state in OPEN),
    )


@procedure("child.wait", code=Exposure("read"))
async def wait(
    call: Call,
    ids: Annotated[list[Reference], Field(max_length=1000)] | Reference | None = None,
    *,
    until: Until = "all",
    timeout: Duration | None = None,
    questions: bool = False,
    characters: Characters = USUAL_CHARACTERS,
) -> Gathered:
    """Waits until "all" or "any" of these children have ended, and gives their results.

    With no `ids` it is all that are at work. With `questions` it also returns when one asks something.
    """
    children = chosen(call.scope(), ids)
    with trio.move_on_after(float("inf") if timeout is None else duration_ms(timeout) / 1000):
        while awaited(call.scope(), children, until, questions):
            await call.runtime.signals.wait(history.topic(call.holon_id))
            children = chosen(call.scope(), [each.id for each in children])
    return gathered(call.scope(), chosen(call.scope(), [each.id for each in children]), until, characters)
