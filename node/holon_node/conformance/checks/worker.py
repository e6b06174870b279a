"""The target as a task's worker."""

from holon_node.conformance import task_steps
from holon_node.conformance.checks import recalls
from holon_node.conformance.findings import Broken, Untested, check, require, shown
from holon_node.conformance.frame_monitor import Heard
from holon_node.conformance.ledger import Task
from holon_node.conformance.personas import ABSENT, Map
from holon_node.conformance.task_steps import move, offered
from holon_node.conformance.visits import Visit
from holon_protocol.tasks import NEGOTIATING, OPEN, Move, State

_LIFETIMES_MS = (300, 3000)  # the second is for a link too slow for the first


def _names(heard: Heard, key: str, wanted: bytes) -> None:
    require(heard.fields.get(key) == wanted, f"{heard}, where `{key}` should be {shown(wanted)}")


async def _cancelled(visit: Visit, task: Task) -> Heard:
    """The worker's answer to a cancel."""
    (await move(visit, task, Move.CANCEL, f"a cancel of a task that was {task.state}")).taken()
    require(task.state not in OPEN, "an acknowledgement, and neither task.withdrawn nor task.cancelled")
    if (answer := task.theirs.get(Move.WITHDRAWN) or task.theirs.get(Move.CANCELLED)) is None:
        raise Untested(f"The target moved by itself, so the task was {task.state} before the cancel.")
    return answer


def verdict(acceptance: bytes, word: str = "good", revision: int = 1) -> Map:
    return {"acceptance": acceptance, "verdict": word, "revision": revision}


@check("TASK-CANCEL", "It answers a cancel at once: with `withdrawn` while negotiating.")
async def withdraws(visit: Visit) -> None:
    await _cancelled(visit, await offered(visit))


@check("TASK-CANCEL", "It answers a cancel at once: with `cancelled` once it has accepted.")
async def cancels(visit: Visit) -> None:
    await _cancelled(visit, await task_steps.accepted(visit))


@check("TASK-STAKE", "Its `withdrawn` names the requester's cancel.", withdraws)
async def names_the_cancel(visit: Visit) -> None:
    task = await offered(visit)
    _names(await _cancelled(visit, task), "cancel", task.hash_of(Move.CANCEL))


@check(
    "TASK-OFFER", "It refuses an offer that the table lacks, and takes one for an ended task with no effect."
)
async def judges_a_second_offer(visit: Visit) -> None:
    task = await task_steps.offer(visit)
    task.still(State.OFFERED)
    reply = await move(visit, task, Move.OFFER, "a second offer for a task that is `offered`")
    task.still(State.OFFERED)
    reply.refused("malformed")
    task.state = State.REJECTED
    task = await offered(visit)
    await move(visit, task, Move.CANCEL, "a cancel")
    if task.state not in OPEN:
        (await move(visit, task, Move.OFFER, f"an offer for a task that is {task.state}")).taken()


@check("TASK-REFUSED", "Refusing an offer ends a task that is negotiating, with no move.", recalls.recalls)
async def ends_a_refused_task(visit: Visit) -> None:
    for reason, state in (("malformed", State.REJECTED), ("expired", State.EXPIRED)):
        task = await offered(visit)
        task.crossed = True
        again = task_steps.draft(visit, task, Move.OFFER, **visit.lasting(60_000))
        what = f"a second offer, which it refuses as `{reason}`"
        reply = await visit.send(what, again.but(body=ABSENT) if reason == "expired" else again)
        if (refusal := reply.refusal) is None or any(each.n < refusal.n for each in task.theirs.values()):
            raise Untested("The target moved by itself, or took the second offer.")
        task.state = state
        if refusal.fields["reason"] != reason:
            raise Untested(f"The target did not refuse the second offer as `{reason}`.")
        for announcement in task.theirs.values():
            raise Broken(f"the refusal, and then {announcement}")
        await task_steps.stands(visit, task, state)


@check("TASK-RECEIVE", "It takes a move on an unknown or ended task, and refuses one that the table lacks.")
async def judges_moves(visit: Visit) -> None:
    (
        await move(visit, task_steps.new_task(visit), Move.INPUT, "an input for a task that it never had")
    ).taken()
    task = await offered(visit)
    for kind, fields in ((Move.INPUT, None), (Move.REJECT, None)):
        reply = await move(
            visit, task, kind, f"a {kind} from the requester, on a task that is `offered`", fields
        )
        task.still(State.OFFERED)
        reply.refused("malformed")
    await move(visit, task, Move.CANCEL, "a cancel")
    if task.state not in OPEN:
        (await move(visit, task, Move.INPUT, f"an input for a task that is {task.state}")).taken()


@check("TASK-EXPIRE", "It sends `expired` when an offer's time passes while negotiating.")
async def lets_an_offer_expire(visit: Visit) -> None:
    for lifetime_ms in _LIFETIMES_MS:
        try:
            task = await offered(visit, **visit.lasting(lifetime_ms))
        except Untested:
            if lifetime_ms == _LIFETIMES_MS[-1]:
                raise
        else:
            break
    visit.links.trail.what = f"an offer that expires after {lifetime_ms} ms"
    patience_s = visit.links.patience_s + lifetime_ms / 1000
    await visit.links.until(lambda: task.state not in NEGOTIATING, Move.EXPIRED, visit.link, patience_s)
    task.still(State.EXPIRED)


@check("TASK-COUNTER", "After its counter it takes a new offer, and its `accept` names that one.")
async def takes_a_revised_offer(visit: Visit) -> None:
    visit.cues.need()
    task = await offered(visit)
    await task_steps.cued(visit, task, Move.COUNTER)
    task.still(State.COUNTERED)
    (await move(visit, task, Move.OFFER, "a new offer, after its counter")).taken()
    _names(await task_steps.cued(visit, task, Move.ACCEPT), "offer", task.hash_of(Move.OFFER))


@check("TASK-AGREE", "Its `accept` names the offer, and its `complete` names that `accept`.")
async def names_the_agreement(visit: Visit) -> None:
    task = await task_steps.accepted(visit)
    _names(task.theirs[Move.ACCEPT], "offer", task.hash_of(Move.OFFER))
    _names(await task_steps.cued(visit, task, Move.COMPLETE), "acceptance", task.hash_of(Move.ACCEPT))


@check(
    "TASK-RATED", "It takes a verdict that names the `accept`, or is on an unknown task, and refuses another."
)
async def judges_verdicts(visit: Visit) -> None:
    other = verdict(visit.random(32))
    (
        await move(visit, task_steps.new_task(visit), Move.VERDICT, "a verdict on an unknown task", other)
    ).taken()
    task = await offered(visit)
    (await move(visit, task, Move.VERDICT, "a verdict on a task with no `accept`", other)).refused(
        "malformed"
    )
    await task_steps.cued(visit, task, Move.ACCEPT)
    (await move(visit, task, Move.VERDICT, "a verdict that names another `accept`", other)).refused(
        "malformed"
    )
    true = verdict(task.hash_of(Move.ACCEPT))
    (await move(visit, task, Move.VERDICT, "a verdict on a task that is not yet overdue", true)).taken()


async def _rated(visit: Visit) -> tuple[Task, Heard]:
    """A task that has ended, and the target's verdict on it."""
    task = await task_steps.accepted(visit)
    await move(visit, task, Move.CANCEL, "a cancel")
    if task.state in OPEN:
        raise Untested("The task did not end with a cancel.")
    return task, await task_steps.cued(visit, task, Move.VERDICT)


@check("TASK-VERDICT", "Its verdict names the `accept`.")
async def rates_the_agreement(visit: Visit) -> None:
    task, theirs = await _rated(visit)
    _names(theirs, "acceptance", task.hash_of(Move.ACCEPT))


@check(
    "TASK-REVISE",
    "Its first verdict has `revision` 1. Of the other side's, the first with the highest counts.",
    recalls.agrees_on_a_fingerprint,
)
async def counts_the_highest_verdict(visit: Visit) -> None:
    task, theirs = await _rated(visit)
    if theirs.fields["revision"] != 1:
        raise Broken(f"{theirs}")
    visit.strays.append("two verdicts of that peer's with one revision, of which the target may warn")
    for word, revision in (("bad", 1), ("good", 3), ("bad", 3), ("bad", 2)):
        fields = verdict(task.hash_of(Move.ACCEPT), word, revision)
        await move(visit, task, Move.VERDICT, f"the verdict {word} {revision}", fields)
    what = "the fingerprint for `good 3`, after the verdicts bad 1, good 3, bad 3 and bad 2"
    await task_steps.agrees(visit, task, what, "good 3", f"{theirs.fields['verdict']} 1")
