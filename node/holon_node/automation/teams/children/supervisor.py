"""A child's life: it waits for its turn, works within its limits, and is then judged and retired.

Making its worktree and judging its result take time, so they are jobs.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

from holon_node.automation.agents import sponsors
from holon_node.automation.sandbox import Engine, workspaces
from holon_node.automation.teams.children import checks, created_holons, records, worktrees
from holon_node.automation.teams.children.records import LIVE, TIMER, Child, Outcome
from holon_node.automation.teams.children.worktrees import Change, Worktree
from holon_node.automation.workflows import Countdown, groups, is_over, operations, task_duties
from holon_node.automation.workflows import records as runs
from holon_node.core import history
from holon_node.core.errors import HolonError
from holon_node.core.operations import Call
from holon_node.core.steps import Cause, Entry, Scope, Step
from holon_node.core.timers import add_job, defer, drop_job
from holon_node.peering.attachments import operations as attachments
from holon_node.peering.attachments import references
from holon_node.work.tasks import Task, task_reports
from holon_node.work.tasks import records as tasks
from holon_protocol.tasks import OPEN, State

COPYING, JUDGING = "child.copying", "child.judging"

_TURN_MS = 10_000  # between tries for a path that an unrelated holon owns, whose release sets off no timer
_GRACE_MS = 10_000  # for a child to confirm a cancel

T = TypeVar("T")

_FILES_S = 60.0


def admit(step: Step, made: Step, child: Child) -> Child:
    """Starts the child, or pauses its groups until its workspace is ready. `made` is its own step."""
    defer(step, TIMER, child.id)
    if child.mode == "worktree":
        add_job(step, COPYING, child.id)
        child = records.save(step, child.changed(text="its worktree is being made"))
    elif (child := take_turn(step, child)).state != "waiting":
        return child
    for row in groups.every(made):
        operations.pause.within(made, {"name": row.name})
    return child


def take_turn(step: Step, child: Child) -> Child:
    if (made := created_holons.step_of(step, child.id)) is None:
        return child
    if child.workspace is not None:
        if (rival := workspaces.rival_of(step, child.workspace)) is not None:
            text = f"it waits for its turn: {rival.name} owns {', '.join(rival.owns)}"
            return child if text == child.text else records.save(step, child.changed(text=text))
        made.put(workspaces.WORKSPACES, b"", child.workspace)
    for row in groups.every(made):
        operations.resume.within(made, {"name": row.name})
    defer(step, TIMER, child.id)
    return records.save(step, child.changed(state="working", text=""))


def stop(step: Step, child: Child, verdict: Outcome, text: str) -> Child:
    if child.state not in ("waiting", "working") or child.verdict or not _is_open(step, child):
        return child
    task_duties.cancel(step, child.task or "", text)
    defer(step, TIMER, child.id)
    return records.save(
        step, child.changed(verdict=verdict, text=text, limit=Countdown.start(step, _GRACE_MS))
    )


def _is_open(scope: Scope, child: Child) -> bool:
    return task_duties.state_of(scope, child.task) in OPEN


def evaluate(step: Step, child_id: str) -> None:
    if (child := records.get(step, child_id)) is None or child.state not in ("waiting", "working"):
        return
    made = created_holons.step_of(step, child.id)
    if made is None or not _is_open(step, child) or (child.verdict and is_over(step, child.limit)):
        _begin_ending(step, made, child)
        return
    assert child.limit is not None
    next_ms = child.limit.left_ms(step)
    if child.verdict is None and next_ms <= 0:
        stop(step, child, "timed_out", f"it reached its time limit of {child.limit.length}")
    elif child.verdict is None and child.state == "working":
        next_ms = min(next_ms, _watch_idling(step, made, child))
    elif child.verdict is None and child.mode != "worktree":
        take_turn(step, child)
        next_ms = min(next_ms, _TURN_MS)
    defer(step, TIMER, child.id, next_ms)


def _watch_idling(step: Step, made: Step, child: Child) -> int:
    """A child is idle while none of its tracks runs, it has no live child, and its history does not grow."""
    seen = history.head(made).seq
    states = {runs.find(made, each).state for each in runs.open_ids(made)}
    if "interrupted" in states:  # no owner watches a child's runs, so nobody would retry it
        stop(step, child, "failed", "a crash or a restore interrupted it, and part of its work may be done")
    elif "running" in states or seen != child.seen or child.quiet is None or records.listed(made, LIVE):
        records.save(step, child.changed(seen=seen, quiet=Countdown.start(step, child.idle_ms)))
    elif is_over(step, child.quiet):
        stop(step, child, "stopped", f"it was idle for {child.quiet.length}")
    return max(child.idle_ms // 4, 250)


def _begin_ending(step: Step, made: Step | None, child: Child) -> None:
    """It keeps its paths until it has been judged, so that the check sees its work and nobody else's."""
    if made is None:
        task_duties.cancel(step, child.task or "", "it has left this node")
        child = child.changed(verdict=child.verdict or "failed", text=child.text or "it has left this node")
    else:
        shut_down(made, "Its parent's task with it has ended.")
    records.save(step, child.changed(state="ending"))
    add_job(step, JUDGING, child.id)


def shut_down(made: Step, why: str) -> None:
    for below in records.listed(made, LIVE):
        stop(made, below, "stopped", "its parent has ended")
    created_holons.retire(made, why)


def finish(step: Step, child: Child, outcome: Outcome, text: str) -> Child:
    if (made := created_holons.step_of(step, child.id)) is not None:
        spent = sponsors.spent_by(made)
        child = child.changed(turns=spent.turns, tokens=spent.tokens)
        sponsors.release(made)
        made.put(workspaces.WORKSPACES, b"", None)
    created_holons.remember_retired(step, child.id, "child")
    record = tasks.get(step, child.task or "-")
    child = child.changed(state=outcome, text=text, ended_ms=step.time_ms, check=None, worktree=None)
    child = records.log(
        step, child.changed(last_event=(record and record.last_event) or child.last_event), "ended", text=text
    )
    for sibling in records.listed(step, LIVE):
        if sibling.state == "waiting" and sibling.mode != "worktree" and sibling.verdict is None:
            take_turn(step, sibling)
    return child


def task_ended(step: Step, entry: Entry) -> None:
    for child in records.listed(step, LIVE):
        if child.task == entry.task:
            defer(step, TIMER, child.id)
        elif child.whole == entry.task:
            stop(step, child, "stopped", "the task that it helped with has ended")


def run_interrupted(made: Step, entry: Entry) -> None:
    if (parent := created_holons.step_of(made, made.holon.parent)) and records.get(parent, made.id):
        defer(parent, TIMER, made.id)


def run_ended_badly(step: Step, entry: Entry) -> None:
    for child in records.listed(step, LIVE):
        if child.run == entry.data["run"]:
            stop(step, child, "stopped", "the run that made it did not complete")


def busy(scope: Scope) -> str | None:
    live = records.listed(scope, LIVE)
    return f"its child {live[0].name} is at work, and children do not move" if live else None


async def blocking(call: Call, work: Callable[[], T]) -> T:
    return await call.runtime.part(Engine).sandbox.cache.offload(work)


async def make_worktree(call: Call, child_id: str) -> Callable[[Step], object]:
    child = records.find(call.scope(), child_id)
    assert child.workspace is not None
    try:
        worktree = await blocking(call, partial(worktrees.create, child.workspace.root, child.id[-16:]))
    except HolonError as error:
        text = f"its worktree could not be made. {error}"
        return lambda step: stop(step, records.find(step, child_id), "failed", text)
    if not await call.decide(partial(_adopt_worktree, child_id, worktree)):
        await blocking(call, partial(worktrees.remove, worktree))
    return lambda step: None


def _adopt_worktree(child_id: str, worktree: Worktree, step: Step) -> bool:
    """False if it was stopped meanwhile."""
    child = records.find(step, child_id)
    if child.state != "waiting" or child.verdict or child.workspace is None:
        return False
    drop_job(step, COPYING, child_id)  # a second copy would undo its work
    workspace = child.workspace.changed(path=str(Path(worktree.path, worktree.prefix)))
    take_turn(step, records.save(step, child.changed(worktree=worktree, workspace=workspace)))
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
        return lambda step: finish(step, records.find(step, child_id), "failed", kept)
    outcome, text = await _outcome(call, child)
    if worktree is not None:
        await call.decide(lambda step: records.save(step, child.changed(verdict=outcome, text=text)))
        await blocking(call, partial(worktrees.remove, worktree))
    return lambda step: finish(step, records.find(step, child_id), outcome, text)


def _keep_changes(child_id: str, changes: tuple[Change, ...], patch: bytes, step: Step) -> Child:
    child = records.find(step, child_id).changed(changes=changes)
    if not changes:
        return records.save(step, child)
    file = attachments.keep(step, "changes.patch", patch)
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
    if lost := await checks.wait_for_files(call, task.result_files, _FILES_S):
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
        if fault := await checks.run_check(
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
