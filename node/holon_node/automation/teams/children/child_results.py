"""The slow parts of a child's life: making its worktree, and judging what it did."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

from holon_node.automation.sandbox import Engine
from holon_node.automation.teams.children import checks, records, supervisor, worktrees
from holon_node.automation.teams.children.records import Child, Outcome
from holon_node.automation.teams.children.worktrees import Change, Worktree
from holon_node.core.errors import HolonError
from holon_node.core.operations import Call
from holon_node.core.steps import Cause, Step
from holon_node.core.timers import drop_job
from holon_node.peering.attachments import operations, references
from holon_node.work.tasks import Task, task_reports
from holon_node.work.tasks import records as tasks
from holon_protocol.tasks import State

T = TypeVar("T")

_FILES_S = 60.0


async def blocking(call: Call, work: Callable[[], T]) -> T:
    return await call.runtime.part(Engine).sandbox.cache.offload(work)


async def copy(call: Call, child_id: str) -> Callable[[Step], object]:
    child = records.find(call.scope(), child_id)
    assert child.workspace is not None
    try:
        worktree = await blocking(call, partial(worktrees.create, child.workspace.root, child.id[-16:]))
    except HolonError as error:
        text = f"its worktree could not be made. {error}"
        return lambda step: supervisor.stop(step, records.find(step, child_id), "failed", text)
    if not await call.decide(partial(_move_in, child_id, worktree)):
        await blocking(call, partial(worktrees.remove, worktree))
    return lambda step: None


def _move_in(child_id: str, worktree: Worktree, step: Step) -> bool:
    """False if it was stopped meanwhile."""
    child = records.find(step, child_id)
    if child.state != "waiting" or child.verdict or child.workspace is None:
        return False
    drop_job(step, supervisor.COPYING, child_id)  # a second copy would undo its work
    workspace = child.workspace.changed(path=str(Path(worktree.path, worktree.prefix)))
    supervisor.take_turn(step, records.save(step, child.changed(worktree=worktree, workspace=workspace)))
    return True


async def judge(call: Call, child_id: str) -> Callable[[Step], object]:
    """Each stage is stored before the next, since a check may leave files of its own in the worktree."""
    child = records.find(call.scope(), child_id)
    worktree = child.worktree
    try:
        if worktree is not None and child.changes is None:
            found = await blocking(call, partial(worktrees.changes, worktree))
            child = await call.decide(partial(_keep_changes, child_id, *found))
    except HolonError as error:
        if error.code == "storage" or worktree is None:
            raise
        kept = f"its changes could not be collected, and are left in {worktree.path}. {error}"
        return lambda step: supervisor.finish(step, records.find(step, child_id), "failed", kept)
    outcome, text = await _outcome(call, child)
    if worktree is not None:
        await call.decide(lambda step: records.save(step, child.changed(verdict=outcome, text=text)))
        await blocking(call, partial(worktrees.remove, worktree))
    return lambda step: supervisor.finish(step, records.find(step, child_id), outcome, text)


def _keep_changes(child_id: str, changes: tuple[Change, ...], patch: bytes, step: Step) -> Child:
    child = records.find(step, child_id).changed(changes=changes)
    if not changes:
        return records.save(step, child)
    file = operations.keep(step, "changes.patch", patch)
    child = records.log(
        step, child.changed(patch=file), "changed", files=[file.model_dump()], paths=len(changes)
    )
    references.use(step, file, child.last_event)
    return child


async def _outcome(call: Call, child: Child) -> tuple[Outcome, str]:
    if child.verdict is not None:
        return child.verdict, child.text
    task = task_reports.report(call.scope(), tasks.find(call.scope(), child.task or ""))
    if task.state is not State.COMPLETED:
        endings: dict[State, Outcome] = {State.EXPIRED: "timed_out", State.CANCELLED: "stopped"}
        endings[State.WITHDRAWN] = "stopped"
        return endings.get(task.state, "failed"), task.text[:2000] or f"its task was {task.state}"
    if lost := await checks.missing_among(call, task.result_files, _FILES_S):
        return "failed", lost
    if lacking := _lacking_evidence(child, task):
        return "no_evidence", lacking
    if task.result_error is not None:
        return "failed", f"its result does not fit the schema: {task.result_error}"
    if child.check is not None:
        variables = {
            "result": task.result,
            "result_files": [each.model_dump() for each in task.result_files],
            "changes": [each.model_dump() for each in child.changes or ()],
        }
        workspace = child.workspace and child.workspace.changed(read_only=True)
        if fault := await checks.fault_in(
            call, child.check, Cause(event=task.last_event), variables, workspace
        ):
            return "failed", fault
    return "completed", ""


def _lacking_evidence(child: Child, task: Task) -> str | None:
    if task.result in (None, "") and not (task.text or task.result_files or child.changes):
        return "it came back with nothing"
    shown = {each.name for each in task.result_files if each.size}
    if isinstance(task.result, dict):
        shown |= {key for key, value in task.result.items() if value not in (None, "", [], {})}
    lacking = [each for each in child.evidence if each not in shown]
    return f"its result lacks {', '.join(lacking)}" if lacking else None
