"""What checks do with tasks: open one on either side, move, and ask the target how one stands."""

from typing import Any

from holon_node.conformance.frame_monitor import Heard
from holon_node.conformance.personas import Draft, Map
from holon_node.conformance.results import RuleBroken, Silence, Untested, require, shown
from holon_node.conformance.task_tracker import Task
from holon_node.conformance.tester import Reply, Tester
from holon_protocol.encoding import digest, encode
from holon_protocol.recalls import COMPARE, COMPARED, RECALL
from holon_protocol.tasks import NEGOTIATING, TABLE, Move, Side, State

GOAL = "A conformance test. There is nothing to do."

_PAGES = 8


def new_task(tester: Tester) -> Task:
    return Task(f"conform-{tester.random(9).hex()}", Side.REQUESTER)


def domain_for(tester: Tester) -> str:
    for permission in tester.granted:
        if permission.startswith("task:") and "task" not in tester.granted:
            return permission.removeprefix("task:")
    tester.need("task")
    return "conformance"


def draft(tester: Tester, task: Task, move: Move, fields: Map | None = None, **more: Any) -> Draft:
    if move in (Move.OFFER, Move.COUNTER):
        domain = domain_for(tester) if move is Move.OFFER else "conformance"
        return tester.numbered(move.value, {"task": task.id, "domain": domain}, {"goal": GOAL}, **more)
    return tester.numbered(move.value, {"task": task.id, **(fields or {})}, **more)


async def move(
    tester: Tester, task: Task, move: Move, what: str, fields: Map | None = None, **more: Any
) -> Reply:
    """Sends any move, valid or not. A valid one that is taken is recorded in the tracker."""
    made = draft(tester, task, move, fields, **more)
    task.crossed |= move is Move.OFFER and move in task.ours and task.state is State.OFFERED
    if move is Move.OFFER and task.state is State.COUNTERED:
        task.state = State.OFFERED  # now, since the answer may come with the acknowledgement
    reply = await tester.send(what, made)
    if reply.refusal is None:
        task.ours[move] = made
        if task.side is Side.WORKER:
            task.state = TABLE[Side.WORKER].get(task.state, {}).get(move, task.state)
    return reply


async def takes(
    tester: Tester, task: Task, kind: Move, what: str, fields: Map | None = None, **more: Any
) -> None:
    (await move(tester, task, kind, what, fields, **more)).taken()


async def refuses(tester: Tester, task: Task, kind: Move, what: str, fields: Map | None = None) -> None:
    """Requires that the move is refused as `malformed`."""
    (await move(tester, task, kind, what, fields)).refused("malformed")


async def offered(tester: Tester, **more: Any) -> Task:
    """A task that the target has been offered. If it takes no offer, that is for TASK-OFFER alone to find."""
    try:
        return await offer(tester, **more)
    except Silence:
        raise
    except RuleBroken:
        raise Untested("The target did not take an offer (TASK-OFFER).") from None


async def offer(tester: Tester, **more: Any) -> Task:
    domain_for(tester)
    task = new_task(tester)
    tester.tracker.tasks[task.id] = task
    refusal = (await move(tester, task, Move.OFFER, "an offer", **more)).refusal
    if refusal is not None:
        task.state = State.REJECTED
        require(refusal.fields["reason"] not in ("malformed", "unknown-kind"), f"{refusal}")
        raise Untested(f"The target refused an offer as `{refusal.fields['reason']}`.")
    return task


async def cued(tester: Tester, task: Task, move: Move) -> Heard:
    """The target's next such move, which its owner is asked for."""
    tester.cues.need()
    do = "rate" if move is Move.VERDICT else move.removeprefix("task.")
    if move not in task.theirs and move is not Move.VERDICT and move not in _possible(task):
        raise Untested(f"The target moved by itself, so the task was {task.state} too soon.")
    return await tester.cue(lambda: task.theirs.get(move), do, task=task.id)


def _possible(task: Task) -> set[Move]:
    return set(TABLE[task.side.other].get(task.state, ()))


async def accepted(tester: Tester) -> Task:
    """A task that the target has accepted."""
    tester.cues.need()
    task = await offered(tester)
    await cued(tester, task, Move.ACCEPT)
    return task


async def requested(tester: Tester, **terms: Any) -> Task:
    """A task that the target has offered."""
    tester.cues.need()
    start = len(tester.taken)
    heard = await tester.cue(lambda: tester.first_taken(Move.OFFER, start), "offer", **terms)
    return tester.tracker.tasks[heard.fields["task"]]


async def accept(tester: Tester, task: Task) -> Map:
    """Returns the field by which later moves name the agreement."""
    named = {"offer": task.hash_of(Move.OFFER)}
    await takes(tester, task, Move.ACCEPT, "an accept that names the offer", named)
    return {"acceptance": task.hash_of(Move.ACCEPT)}


async def compare(tester: Tester, task: Task, what: str, fingerprint: bytes | None = None) -> Heard | None:
    """The target's recall of the task, if it sends one."""
    after, tasks = task.id[:-1], {} if fingerprint is None else {task.id: fingerprint}
    start = len(tester.taken)
    for _ in range(_PAGES):
        page = len(tester.taken)
        await tester.takes(
            what, tester.numbered(COMPARE, None, {"after": after, "through": task.id, "tasks": tasks})
        )
        end = await _compared(tester, page)
        after = end.content["through"]
        if after >= task.id:
            recalls = (each for each in tester.taken[start : end.n] if each.kind == RECALL)
            return next((each for each in recalls if each.fields["task"] == task.id), None)
    raise Untested("The target stops each comparison early, which it may.")


async def _compared(tester: Tester, start: int) -> Heard:
    return await tester.links.until(lambda: tester.first_taken(COMPARED, start), COMPARED, tester.link)


async def stands(tester: Tester, task: Task, state: State | None) -> None:
    """Requires the state that the target has stored, which its recall reveals."""
    last_sent = tester.links.last_sent
    what, frame = last_sent.what, last_sent.frame
    recall = await compare(tester, task, f"{what}, and then a task.compare")
    last_sent.frame = frame
    stated = None if recall is None else recall.content.get("state")
    if stated != state and task.side is Side.REQUESTER and state in NEGOTIATING:
        task.still(state)
    require(stated == state, f"a recall with the state {shown(stated)}, where {state or 'no task'} was due")


async def end(tester: Tester, task: Task) -> None:
    """Ends an open task in the way that costs the target nothing."""
    if task.side is Side.REQUESTER:
        await move(tester, task, Move.CANCEL, "a cancel")
    elif task.state in NEGOTIATING:
        await move(tester, task, Move.REJECT, "a reject")
    else:
        await move(tester, task, Move.FAIL, "a fail", {"acceptance": task.hash_of(Move.ACCEPT)})


async def agrees(tester: Tester, task: Task, what: str, requesters: str = "", workers: str = "") -> None:
    """Requires that the target's fingerprint is ours, with these verdicts."""
    state, hashes = task.state, [task.hash_of(each) for each in (Move.OFFER, Move.ACCEPT, Move.CANCEL)]
    fingerprint = digest(encode([state.value, *hashes, requesters, workers]))[:16]
    recall = await compare(tester, task, f"a task.compare with {what}", fingerprint)
    task.still(state)
    require(recall is None, "a recall of that task, so its own fingerprint differs")
