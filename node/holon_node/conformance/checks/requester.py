"""The target as a task's requester. Each of these needs a cue, for the offer."""

from holon_node.conformance import task_steps
from holon_node.conformance.checks import envelopes, recalls
from holon_node.conformance.findings import Untested, check
from holon_node.conformance.personas import signed
from holon_node.conformance.task_steps import accept, move, requested, stands
from holon_node.conformance.visits import Visit
from holon_protocol.channels import REFUSAL
from holon_protocol.encoding import encode
from holon_protocol.tasks import Move, State

_DEADLINE_MS = 1000
_LONGEST_WAIT_MS = 10_000


@check(
    "TASK-AGREE",
    "It refuses an `accept` that names another offer, and a `complete` that names another `accept`.",
)
async def refuses_another_agreement(visit: Visit) -> None:
    task = await requested(visit)
    other = {"offer": visit.random(32)}
    (await move(visit, task, Move.ACCEPT, "an accept that names another offer", other)).refused("malformed")
    await accept(visit, task)
    other = {"acceptance": visit.random(32)}
    (await move(visit, task, Move.COMPLETE, "a complete that names another accept", other)).refused(
        "malformed"
    )


@check(
    "TASK-TABLE", "As requester it applies the worker's moves, and only those of the table.", recalls.recalls
)
async def applies_the_table(visit: Visit) -> None:
    task = await requested(visit)
    (await move(visit, task, Move.PROGRESS, "a progress on a task that is `offered`")).refused("malformed")
    offer = task.theirs[Move.OFFER]
    (await move(visit, task, Move.COUNTER, "a counter")).taken()
    try:
        await stands(visit, task, State.COUNTERED)
    finally:
        if task.theirs[Move.OFFER] is not offer:
            raise Untested("The target took up the counter by itself.")
    (await move(visit, task, Move.REJECT, "a reject, after a counter")).taken()
    await stands(visit, task, State.REJECTED)


@check("TASK-ADOPT", "It applies the worker's moves, even one that crossed its own cancel.", recalls.recalls)
async def follows_the_worker(visit: Visit) -> None:
    task = await requested(visit)
    await task_steps.cued(visit, task, Move.CANCEL)
    agreement = await accept(visit, task)
    await stands(visit, task, State.ACCEPTED)
    (await move(visit, task, Move.COMPLETE, "a complete that crossed its cancel", agreement)).taken()
    await stands(visit, task, State.COMPLETED)


@check("TASK-STAKE", "It counts a `cancelled` that answers no cancel as `failed`.", recalls.recalls)
async def counts_a_desertion(visit: Visit) -> None:
    task = await requested(visit)
    agreement = await accept(visit, task)
    (await move(visit, task, Move.CANCELLED, "a cancelled, when it had sent no cancel", agreement)).taken()
    await stands(visit, task, State.FAILED)


@check(
    "CHAN-REFUSED",
    "It acts on the refusal of a header only if it signed that itself.",
    recalls.recalls,
    envelopes.drops_a_bad_signature,
)
async def doubts_a_refusal(visit: Visit) -> None:
    task = await requested(visit)
    offer = task.theirs[Move.OFFER].frame["signed"]
    forged = signed(visit.me.key, "envelope", encode(task.theirs[Move.OFFER].header))
    what = "a refusal of its offer's header, under the tester's signature"
    await visit.send(what, visit.numbered(REFUSAL, {"reason": "policy"}, {"refused": forged}))
    await stands(visit, task, State.OFFERED)
    what = "a refusal of its offer, for a reason that it does not know"
    await visit.send(what, visit.numbered(REFUSAL, {"reason": "conform"}, {"refused": offer}))
    task.state = State.REJECTED
    await stands(visit, task, State.REJECTED)


@check("TASK-RESULT", "A result that fails its schema is taken, and completes the task.", recalls.recalls)
async def takes_any_result(visit: Visit) -> None:
    task = await requested(visit, result_schema={"type": "integer"})
    if task.theirs[Move.OFFER].content.get("result_schema") != {"type": "integer"}:
        raise Untested("The cued offer did not have the schema that was asked for.")
    agreement, result = await accept(visit, task), {"data": "no integer"}
    (
        await move(visit, task, Move.COMPLETE, "a result that fails the schema", agreement, content=result)
    ).taken()
    await stands(visit, task, State.COMPLETED)


@check("TASK-OVERDUE", "A deadline changes no state, and a late result is recorded.", recalls.recalls)
async def takes_a_late_result(visit: Visit) -> None:
    task = await requested(visit, deadline_ms=_DEADLINE_MS)
    offer = task.theirs[Move.OFFER]
    deadline = offer.fields.get("deadline")
    if deadline is None or deadline - offer.header["time"] > _LONGEST_WAIT_MS:
        raise Untested("The cued offer did not have the short deadline that was asked for.")
    agreement = await accept(visit, task)
    await visit.links.pause(max(0, deadline - offer.header["time"]) / 1000 + 0.05)
    await stands(visit, task, State.ACCEPTED)
    (await move(visit, task, Move.COMPLETE, "a result after the deadline", agreement)).taken()
    await stands(visit, task, State.COMPLETED)
