"""What checks do with tasks: open one on either side, move, and ask the target how one stands."""

from typing import Any

from holon_node.conformance.findings import Broken, Silence, Untested, require, shown
from holon_node.conformance.frame_monitor import Heard
from holon_node.conformance.ledger import Task
from holon_node.conformance.personas import Draft, Map
from holon_node.conformance.visits import Reply, Visit
from holon_protocol.encoding import digest, encode
from holon_protocol.recalls import COMPARE, COMPARED, RECALL
from holon_protocol.tasks import NEGOTIATING, TABLE, Move, Side, State

GOAL = "A conformance test. There is nothing to do."

_PAGES = 8


def new_task(visit: Visit) -> Task:
    return Task(f"conform-{visit.random(9).hex()}", Side.REQUESTER)


def domain_for(visit: Visit) -> str:
    for permission in visit.granted:
        if permission.startswith("task:") and "task" not in visit.granted:
            return permission.removeprefix("task:")
    visit.need("task")
    return "conformance"


def draft(visit: Visit, task: Task, move: Move, fields: Map | None = None, **more: Any) -> Draft:
    if move in (Move.OFFER, Move.COUNTER):
        domain = domain_for(visit) if move is Move.OFFER else "conformance"
        return visit.numbered(move.value, {"task": task.id, "domain": domain}, {"goal": GOAL}, **more)
    return visit.numbered(move.value, {"task": task.id, **(fields or {})}, **more)


async def move(
    visit: Visit, task: Task, move: Move, what: str, fields: Map | None = None, **more: Any
) -> Reply:
    """Sends any move, lawful or not. A lawful one that is taken goes into the ledger."""
    made = draft(visit, task, move, fields, **more)
    task.crossed |= move is Move.OFFER and move in task.ours and task.state is State.OFFERED
    if move is Move.OFFER and task.state is State.COUNTERED:
        task.state = State.OFFERED  # now, since the answer may come with the acknowledgement
    reply = await visit.send(what, made)
    if reply.refusal is None:
        task.ours[move] = made
        if task.side is Side.WORKER:
            task.state = TABLE[Side.WORKER].get(task.state, {}).get(move, task.state)
    return reply


async def offered(visit: Visit, **more: Any) -> Task:
    """A task that the target has been offered. If it takes no offer, that is for TASK-OFFER alone to find."""
    try:
        return await offer(visit, **more)
    except Silence:
        raise
    except Broken:
        raise Untested("The target did not take an offer (TASK-OFFER).") from None


async def offer(visit: Visit, **more: Any) -> Task:
    domain_for(visit)
    task = new_task(visit)
    visit.ledger.tasks[task.id] = task
    refusal = (await move(visit, task, Move.OFFER, "an offer", **more)).refusal
    if refusal is not None:
        task.state = State.REJECTED
        require(refusal.fields["reason"] not in ("malformed", "unknown-kind"), f"{refusal}")
        raise Untested(f"The target refused an offer as `{refusal.fields['reason']}`.")
    return task


async def cued(visit: Visit, task: Task, move: Move) -> Heard:
    """The target's next such move, which its owner is asked for."""
    visit.cues.need()
    do = "rate" if move is Move.VERDICT else move.removeprefix("task.")
    if move not in task.theirs and move is not Move.VERDICT and move not in _possible(task):
        raise Untested(f"The target moved by itself, so the task was {task.state} too soon.")
    return await visit.cue(lambda: task.theirs.get(move), do, task=task.id)


def _possible(task: Task) -> set[Move]:
    return set(TABLE[task.side.other].get(task.state, ()))


async def accepted(visit: Visit) -> Task:
    """A task that the target has accepted."""
    visit.cues.need()
    task = await offered(visit)
    await cued(visit, task, Move.ACCEPT)
    return task


async def requested(visit: Visit, **terms: Any) -> Task:
    """A task that the target has offered."""
    visit.cues.need()
    start = len(visit.taken)

    def found() -> Heard | None:
        return next((each for each in visit.taken[start:] if each.kind == Move.OFFER), None)

    return visit.ledger.tasks[(await visit.cue(found, "offer", **terms)).fields["task"]]


async def accept(visit: Visit, task: Task) -> Map:
    """Returns the field by which later moves name the agreement."""
    named = {"offer": task.hash_of(Move.OFFER)}
    (await move(visit, task, Move.ACCEPT, "an accept that names the offer", named)).taken()
    return {"acceptance": task.hash_of(Move.ACCEPT)}


async def compare(visit: Visit, task: Task, what: str, fingerprint: bytes | None = None) -> Heard | None:
    """The target's recall of the task, if it sends one."""
    after, tasks = task.id[:-1], {} if fingerprint is None else {task.id: fingerprint}
    start = len(visit.taken)
    for _ in range(_PAGES):
        page = len(visit.taken)
        await visit.takes(
            what, visit.numbered(COMPARE, None, {"after": after, "through": task.id, "tasks": tasks})
        )
        end = await _compared(visit, page)
        after = end.content["through"]
        if after >= task.id:
            recalls = (each for each in visit.taken[start : end.n] if each.kind == RECALL)
            return next((each for each in recalls if each.fields["task"] == task.id), None)
    raise Untested("The target stops each comparison early, which it may.")


async def _compared(visit: Visit, start: int) -> Heard:
    def found() -> Heard | None:
        return next((each for each in visit.taken[start:] if each.kind == COMPARED), None)

    return await visit.links.until(found, COMPARED, visit.link)


async def stands(visit: Visit, task: Task, state: State | None) -> None:
    """Requires the state that the target has stored, which its recall gives away."""
    trail = visit.links.trail
    what, frame = trail.what, trail.frame
    recall = await compare(visit, task, f"{what}, and then a task.compare")
    trail.frame = frame
    stated = None if recall is None else recall.content.get("state")
    if stated != state and task.side is Side.REQUESTER and state in NEGOTIATING:
        task.still(state)
    require(stated == state, f"a recall with the state {shown(stated)}, where {state or 'no task'} was due")


async def end(visit: Visit, task: Task) -> None:
    """Ends an open task in the way that costs the target nothing."""
    if task.side is Side.REQUESTER:
        await move(visit, task, Move.CANCEL, "a cancel")
    elif task.state in NEGOTIATING:
        await move(visit, task, Move.REJECT, "a reject")
    else:
        await move(visit, task, Move.FAIL, "a fail", {"acceptance": task.hash_of(Move.ACCEPT)})


async def agrees(visit: Visit, task: Task, what: str, requesters: str = "", workers: str = "") -> None:
    """Requires that the target's fingerprint is ours, with these verdicts."""
    state, hashes = task.state, [task.hash_of(each) for each in (Move.OFFER, Move.ACCEPT, Move.CANCEL)]
    fingerprint = digest(encode([state.value, *hashes, requesters, workers]))[:16]
    recall = await compare(visit, task, f"a task.compare with {what}", fingerprint)
    task.still(state)
    require(recall is None, "a recall of that task, so its own fingerprint differs")
