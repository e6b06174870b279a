"""The target as the peer of a restored holon. Its recalls also show other checks how a task stands."""

from holon_node.conformance import task_steps
from holon_node.conformance.personas import Draft, Map
from holon_node.conformance.results import RuleBroken, require, shown
from holon_node.conformance.task_tracker import Task
from holon_node.conformance.tester import Tester, check
from holon_protocol.recalls import RECALL
from holon_protocol.tasks import Move, State


def _recall(tester: Tester, task: Task, *moves: Draft, **content: object) -> Draft:
    recalled = [{"signed": each.signed, "body": each.frame["body"]} for each in moves]
    whole: Map = {"state": "offered", "moves": recalled, "seats": [tester.me.seat], **content}
    return tester.numbered(RECALL, {"task": task.id}, whole)


@check("TASK-COMPARE", "It answers `compare` with a `recall` of each task that differs, and then `compared`.")
async def compares(tester: Tester) -> None:
    task = await task_steps.offered(tester)
    for what, about, fingerprint in (
        ("a task.compare that lacks a task", task, None),
        ("a task.compare with a wrong fingerprint", task, bytes(16)),
        ("a task.compare with a task that it never had", task_steps.new_task(tester), bytes(16)),
    ):
        recall = await task_steps.compare(tester, about, what, fingerprint)
        if recall is None:
            raise RuleBroken("task.compared, and no recall of that task")
        require(recall.content.get("answer"), "a recall whose `answer` is not true")


@check("TASK-RECALL", "Its recall has its state, the moves as they were signed, and their seats.", compares)
async def recalls(tester: Tester) -> None:
    task = await task_steps.offered(tester)
    await task_steps.stands(tester, task, task.state)
    recall = await task_steps.compare(tester, task, "an offer, and a task.compare that lacks it")
    if recall is None:
        raise RuleBroken("task.compared, and no recall of that task")
    moves = [each["signed"] for each in recall.content.get("moves", ())]
    require(moves[:1] == [task.ours[Move.OFFER].signed], "a recall whose first move is not the offer")
    require(tester.me.seat in recall.content.get("seats", ()), "a recall that lacks the seat of the offer")
    none = await task_steps.compare(
        tester, task_steps.new_task(tester), "a task.compare with an unknown task", bytes(16)
    )
    state = None if none is None else none.content.get("state")
    require(state is None, f"a recall with the state {shown(state)}")


@check(
    "TASK-RECALL",
    "It refuses as `malformed` a recall whose moves do not verify, or do not lead to its state.",
)
async def refuses_a_false_recall(tester: Tester) -> None:
    task = await task_steps.offered(tester)
    offer = task.ours[Move.OFFER]
    await tester.takes("a true recall", _recall(tester, task, offer))
    false = _recall(tester, task, offer, state="completed")
    await tester.refuses("a recall of an offer alone, with the state `completed`", false, "malformed")
    stray = _recall(tester, task_steps.new_task(tester), offer)
    await tester.refuses("a recall with the offer of another task", stray, "malformed")
    seatless = _recall(tester, task, offer, seats=[tester.stranger().seat])
    await tester.refuses("a recall whose offer verifies under none of its `seats`", seatless, "malformed")


@check(
    "TASK-FINGERPRINT",
    "It computes the same fingerprint, and so does not recall a task that agrees.",
    compares,
)
async def agrees_on_a_fingerprint(tester: Tester) -> None:
    task = await task_steps.offered(tester)
    await task_steps.agrees(tester, task, "the fingerprint of a task that is offered")
    await task_steps.move(tester, task, Move.CANCEL, "a cancel")
    await task_steps.agrees(tester, task, "the fingerprint of a task that has ended after a cancel")


@check(
    "TASK-CATCH-UP", "From a recall that is no answer it takes the sender's cancel, but no offer.", recalls
)
async def catches_up(tester: Tester) -> None:
    unknown = task_steps.new_task(tester)
    lost = task_steps.draft(tester, unknown, Move.OFFER)
    await tester.takes("a recall with an offer that it never had", _recall(tester, unknown, lost))
    await task_steps.stands(tester, unknown, None)
    task = await task_steps.offered(tester)
    lost = task_steps.draft(tester, task, Move.CANCEL)
    task.still(State.OFFERED)
    await tester.takes(
        "a recall with a cancel that it never had", _recall(tester, task, task.ours[Move.OFFER], lost)
    )
    require(task.state is not State.OFFERED, "an acknowledgement, and no task.withdrawn")
    task.still(State.WITHDRAWN)
