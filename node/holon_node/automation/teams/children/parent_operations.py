"""What a parent can do to a child: give it input, stop it, and review and apply its changes."""

import os
from collections.abc import Collection
from functools import partial
from pathlib import Path

import trio

from holon_node.automation.sandbox import InnerPaths, ceilings, workspaces
from holon_node.automation.teams.children import child_reports, created_holons, records, supervisor, worktrees
from holon_node.automation.teams.children.child_reports import USUAL_CHARACTERS, Characters
from holon_node.automation.teams.children.created_holons import Within
from holon_node.automation.teams.children.records import OPEN
from holon_node.automation.teams.children.supervisor import blocking
from holon_node.core.errors import HolonError
from holon_node.core.operations import Call, Exposure, command, procedure
from holon_node.core.reports import Reference, Report
from holon_node.core.runtime import Runtime
from holon_node.core.steps import OWNER, Scope, Step
from holon_node.peering.attachments import Attached, FileReferences, operations
from holon_node.work.tasks import requester_operations
from holon_protocol.values import Count, Data, Text


class Changed(Report):
    path: str
    added: int | None  # lines; None for a binary file
    removed: int | None
    objection: str | None  # why it cannot be applied now


class Changes(Report):
    files: tuple[Changed, ...]
    diff: str  # from `offset`
    length: int  # of the whole diff, in characters
    patch: Attached | None
    applied: bool


def _one_at_a_time(runtime: Runtime) -> trio.Lock:
    return trio.Lock()


def _supervised(scope: Scope, reference: str) -> records.Child:
    if (child := records.find(scope, reference)).task is None:
        raise HolonError(
            "refused", f"{child.name} owns itself.", "Send it a message or a task, like any peer."
        )
    return child


@command("child.input", code=Exposure("once"))
def send_input(
    step: Step, id: Reference, text: Text = "", *, data: Data = None, files: FileReferences = ()
) -> child_reports.Child:
    """Gives a child that is at work more to go on, or answers its question."""
    child = _supervised(step, id)
    if child.state != "working":
        fix = (
            "Try again once it works." if child.state == "waiting" else "Spawn another, with this as context."
        )
        raise HolonError("refused", f"{child.name} takes no input: it is {child.state}.", fix)
    requester_operations.send_input.within(
        step, {"id": child.task, "text": text, "data": data, "files": files}
    )
    return child_reports.report(step, child)


@command("child.stop", code=Exposure("once"))
def stop(step: Step, id: Reference, text: Text = "") -> child_reports.Child:
    """Stops a child, and its children. One that owns itself is stopped only by the node's owner."""
    child, text = records.find(step, id), text[:2000] or "its parent stopped it"
    if child.state == "independent" and step.source == OWNER:
        if (made := created_holons.step_of(step, child.id)) is not None:
            supervisor.shut_down(made, "Its node's owner stopped it.")
        return child_reports.report(step, supervisor.finish(step, child, "stopped", text))
    return child_reports.report(step, supervisor.stop(step, _supervised(step, id), "stopped", text))


def _ended_in_a_worktree(scope: Scope, reference: str) -> records.Child:
    child = _supervised(scope, reference)
    if child.mode != "worktree":
        raise HolonError("refused", f"{child.name} has no worktree.", "What it changed, it changed in place.")
    if child.state in OPEN:
        raise HolonError("refused", f"{child.name} has not ended.", "Wait for it, or stop it.")
    return child


def _objection(scope: Scope, child: records.Child, path: str, within: Collection[str] | None) -> str | None:
    """Its commands could write anywhere in the worktree, so every rule is applied again here."""
    if (ours := workspaces.of(scope)) is None or child.workspace is None:
        return f"{scope.holon.name} no longer has a workspace"
    if not child.workspace.holds(child.workspace.root / path):
        return f"{child.name} did not own it"
    if within is not None and ceilings.beyond([f"workspace.write:{path}"], within):
        return "the code that applies it lacks the grant workspace.write"
    written = ours.root / path
    real = Path(os.path.realpath(written.parent)) / written.name
    return workspaces.objection_to_writing(scope, ours, real) if real == written else "it lies behind a link"


async def _patch(call: Call, child: records.Child) -> bytes:
    if child.patch is None:
        return b""
    blob = await operations.whole(call, child.patch)
    return operations.content_of(call.scope(), blob, 0, blob.size)


@procedure("child.changes", code=Exposure("read"))
async def changes(
    call: Call, id: Reference, *, characters: Characters = USUAL_CHARACTERS, offset: Count = 0
) -> Changes:
    """What a child changed in its worktree: the files, and the diff up to `characters`."""
    child = _ended_in_a_worktree(call.scope(), id)
    diff = (await _patch(call, child)).decode(errors="replace")
    return Changes(
        files=tuple(
            Changed(**dict(each), objection=_objection(call.scope(), child, each.path, None))
            for each in child.changes or ()
        ),
        diff=diff[offset : offset + characters],
        length=len(diff),
        patch=child.patch,
        applied=child.applied,
    )


@procedure("child.apply", code=Exposure("once"))
async def apply(
    call: Call, id: Reference, *, skip: InnerPaths = (), unfinished: bool = False, within: Within = None
) -> list[str]:
    """Applies a child's changes to the workspace, all or none, and gives the paths. Nothing is committed.

    `skip` leaves paths out, and `unfinished` takes the work of a child that did not complete.
    """
    scope = call.scope()
    child, ours = _ended_in_a_worktree(scope, id), workspaces.of(scope)
    if child.applied:
        raise HolonError("refused", f"The changes of {child.name} have been applied already.")
    if child.state != "completed" and not unfinished:
        fix = "Review its changes, and apply them with `unfinished` if you want them."
        raise HolonError("refused", f"{child.name} ended as {child.state}: {child.text.rstrip('.')}.", fix)
    every = [each.path for each in child.changes or ()]
    skipped = [path for path in every if any(Path(path).is_relative_to(each) for each in skip)]
    if not (paths := sorted(set(every) - set(skipped))):
        return []
    for path in paths:
        if objection := _objection(scope, child, path, within):
            fix = "Nothing was applied. To leave it out, name it in `skip`."
            raise HolonError("refused", f"{path} may not be changed: {objection}.", fix)
    assert ours is not None
    patch = await _patch(call, child)
    try:
        async with call.runtime.part(_one_at_a_time):
            await blocking(call, partial(worktrees.apply, ours.root, patch, skipped))
    except HolonError as error:
        fix = "Nothing was applied. Skip that path, or spawn a child anew on the files as they are."
        raise HolonError("refused", f"The changes no longer fit.\n{error.problem}", fix) from None
    await call.decide(
        lambda step: records.log(
            step, records.find(step, child.id).changed(applied=True), "applied", paths=len(paths)
        )
    )
    return paths
