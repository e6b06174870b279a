"""The target as the peer of a restored holon. Its recalls also show other checks how a task stands."""

from holon_node.conformance import stranger_requests, task_steps
from holon_node.conformance.findings import Broken, check, require, shown
from holon_node.conformance.ledger import Task
from holon_node.conformance.personas import Draft, Map
from holon_node.conformance.visits import Visit
from holon_protocol.recalls import RECALL
from holon_protocol.tasks import Move, State


def _recall(visit: Visit, task: Task, *moves: Draft, **content: object) -> Draft:
    recalled = [{"signed": each.signed, "body": each.frame["body"]} for each in moves]
    whole: Map = {"state": "offered", "moves": recalled, "seats": [visit.me.seat], **content}
    return visit.numbered(RECALL, {"task": task.id}, whole)


@check("TASK-COMPARE", "It answers `compare` with a `recall` of each task that differs, and then `compared`.")
async def compares(visit: Visit) -> None:
    task = await task_steps.offered(visit)
    for what, about, fingerprint in (
        ("a task.compare that lacks a task", task, None),
        ("a task.compare with a wrong fingerprint", task, bytes(16)),
        ("a task.compare with a task that it never had", task_steps.new_task(visit), bytes(16)),
    ):
        recall = await task_steps.compare(visit, about, what, fingerprint)
        if recall is None:
            raise Broken("task.compared, and no recall of that task")
        require(recall.content.get("answer"), "a recall whose `answer` is not true")


@check("TASK-RECALL", "Its recall has its state, the moves as they were signed, and their seats.", compares)
async def recalls(visit: Visit) -> None:
    task = await task_steps.offered(visit)
    await task_steps.stands(visit, task, task.state)
    recall = await task_steps.compare(visit, task, "an offer, and a task.compare that lacks it")
    if recall is None:
        raise Broken("task.compared, and no recall of that task")
    moves = [each["signed"] for each in recall.content.get("moves", ())]
    require(moves[:1] == [task.ours[Move.OFFER].signed], "a recall whose first move is not the offer")
    require(visit.me.seat in recall.content.get("seats", ()), "a recall that lacks the seat of the offer")
    none = await task_steps.compare(
        visit, task_steps.new_task(visit), "a task.compare with an unknown task", bytes(16)
    )
    state = None if none is None else none.content.get("state")
    require(state is None, f"a recall with the state {shown(state)}")


@check(
    "TASK-RECALL",
    "It refuses as `malformed` a recall whose moves do not verify, or do not lead to its state.",
)
async def refuses_a_false_recall(visit: Visit) -> None:
    task = await task_steps.offered(visit)
    offer = task.ours[Move.OFFER]
    await visit.takes("a true recall", _recall(visit, task, offer))
    false = _recall(visit, task, offer, state="completed")
    await visit.refuses("a recall of an offer alone, with the state `completed`", false, "malformed")
    stray = _recall(visit, task_steps.new_task(visit), offer)
    await visit.refuses("a recall with the offer of another task", stray, "malformed")
    seatless = _recall(visit, task, offer, seats=[stranger_requests.stranger(visit).seat])
    await visit.refuses("a recall whose offer verifies under none of its `seats`", seatless, "malformed")


@check(
    "TASK-FINGERPRINT",
    "It computes the same fingerprint, and so does not recall a task that agrees.",
    compares,
)
async def agrees_on_a_fingerprint(visit: Visit) -> None:
    task = await task_steps.offered(visit)
    await task_steps.agrees(visit, task, "the fingerprint of a task that is offered")
    await task_steps.move(visit, task, Move.CANCEL, "a cancel")
    await task_steps.agrees(visit, task, "the fingerprint of a task that has ended after a cancel")


@check(
    "TASK-CATCH-UP", "From a recall that is no answer it takes the sender's cancel, but no offer.", recalls
)
async def catches_up(visit: Visit) -> None:
    unknown = task_steps.new_task(visit)
    lost = task_steps.draft(visit, unknown, Move.OFFER)
    await visit.takes("a recall with an offer that it never had", _recall(visit, unknown, lost))
    await task_steps.stands(visit, unknown, None)
    task = await task_steps.offered(visit)
    lost = task_steps.draft(visit, task, Move.CANCEL)
    task.still(State.OFFERED)
    await visit.takes(
        "a recall with a cancel that it never had", _recall(visit, task, task.ours[Move.OFFER], lost)
    )
    require(task.state is not State.OFFERED, "an acknowledgement, and no task.withdrawn")
    task.still(State.WITHDRAWN)
