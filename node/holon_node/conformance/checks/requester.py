"""The target as a task's requester. Each of these needs a cue, for the offer."""

from holon_node.conformance import task_steps
from holon_node.conformance.checks import envelopes, recalls
from holon_node.conformance.personas import signed
from holon_node.conformance.results import Untested
from holon_node.conformance.task_steps import accept, refuses, requested, stands, takes
from holon_node.conformance.tester import Tester, check
from holon_protocol.channels import REFUSAL
from holon_protocol.encoding import encode
from holon_protocol.tasks import Move, State

_DEADLINE_MS = 1000
_LONGEST_WAIT_MS = 10_000


@check(
    "TASK-AGREE",
    "It refuses an `accept` that names another offer, and a `complete` that names another `accept`.",
)
async def refuses_another_agreement(tester: Tester) -> None:
    task = await requested(tester)
    other = {"offer": tester.random(32)}
    await refuses(tester, task, Move.ACCEPT, "an accept that names another offer", other)
    await accept(tester, task)
    other = {"acceptance": tester.random(32)}
    await refuses(tester, task, Move.COMPLETE, "a complete that names another accept", other)


@check(
    "TASK-TABLE", "As requester it applies the worker's moves, and only those of the table.", recalls.recalls
)
async def applies_the_table(tester: Tester) -> None:
    task = await requested(tester)
    await refuses(tester, task, Move.PROGRESS, "a progress on a task that is `offered`")
    offer = task.theirs[Move.OFFER]
    await takes(tester, task, Move.COUNTER, "a counter")
    try:
        await stands(tester, task, State.COUNTERED)
    finally:
        if task.theirs[Move.OFFER] is not offer:
            raise Untested("The target took up the counter by itself.")
    await takes(tester, task, Move.REJECT, "a reject, after a counter")
    await stands(tester, task, State.REJECTED)


@check("TASK-ADOPT", "It applies the worker's moves, even one that crossed its own cancel.", recalls.recalls)
async def follows_the_worker(tester: Tester) -> None:
    task = await requested(tester)
    await task_steps.cued(tester, task, Move.CANCEL)
    agreement = await accept(tester, task)
    await stands(tester, task, State.ACCEPTED)
    await takes(tester, task, Move.COMPLETE, "a complete that crossed its cancel", agreement)
    await stands(tester, task, State.COMPLETED)


@check("TASK-STAKE", "It counts a `cancelled` that answers no cancel as `failed`.", recalls.recalls)
async def counts_a_desertion(tester: Tester) -> None:
    task = await requested(tester)
    agreement = await accept(tester, task)
    await takes(tester, task, Move.CANCELLED, "a cancelled, when it had sent no cancel", agreement)
    await stands(tester, task, State.FAILED)


@check(
    "CHAN-REFUSED",
    "It acts on the refusal of a header only if it signed that itself.",
    recalls.recalls,
    envelopes.drops_a_bad_signature,
)
async def doubts_a_refusal(tester: Tester) -> None:
    task = await requested(tester)
    offer = task.theirs[Move.OFFER].frame["signed"]
    forged = signed(tester.me.key, "envelope", encode(task.theirs[Move.OFFER].header))
    what = "a refusal of its offer's header, under the tester's signature"
    await tester.send(what, tester.numbered(REFUSAL, {"reason": "policy"}, {"refused": forged}))
    await stands(tester, task, State.OFFERED)
    what = "a refusal of its offer, for a reason that it does not know"
    await tester.send(what, tester.numbered(REFUSAL, {"reason": "conform"}, {"refused": offer}))
    task.state = State.REJECTED
    await stands(tester, task, State.REJECTED)


@check("TASK-RESULT", "A result that fails its schema is taken, and completes the task.", recalls.recalls)
async def takes_any_result(tester: Tester) -> None:
    task = await requested(tester, result_schema={"type": "integer"})
    if task.theirs[Move.OFFER].content.get("result_schema") != {"type": "integer"}:
        raise Untested("The cued offer did not have the schema that was asked for.")
    agreement, result = await accept(tester, task), {"data": "no integer"}
    await takes(tester, task, Move.COMPLETE, "a result that fails the schema", agreement, content=result)
    await stands(tester, task, State.COMPLETED)


@check("TASK-OVERDUE", "A deadline changes no state, and a late result is recorded.", recalls.recalls)
async def takes_a_late_result(tester: Tester) -> None:
    task = await requested(tester, deadline_ms=_DEADLINE_MS)
    offer = task.theirs[Move.OFFER]
    deadline = offer.fields.get("deadline")
    if deadline is None or deadline - offer.header["time"] > _LONGEST_WAIT_MS:
        raise Untested("The cued offer did not have the short deadline that was asked for.")
    agreement = await accept(tester, task)
    await tester.links.pause(max(0, deadline - offer.header["time"]) / 1000 + 0.05)
    await stands(tester, task, State.ACCEPTED)
    await takes(tester, task, Move.COMPLETE, "a result after the deadline", agreement)
    await stands(tester, task, State.COMPLETED)
