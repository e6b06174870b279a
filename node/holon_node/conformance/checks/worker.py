"""The target as a task's worker."""

from holon_node.conformance import task_steps
from holon_node.conformance.checks import recalls
from holon_node.conformance.frame_monitor import Heard
from holon_node.conformance.personas import ABSENT, Map
from holon_node.conformance.results import RuleBroken, Untested, require, shown
from holon_node.conformance.task_steps import move, offered, refuses, takes
from holon_node.conformance.task_tracker import Task
from holon_node.conformance.tester import Tester, check
from holon_protocol.tasks import NEGOTIATING, OPEN, Move, State

_LIFETIMES_MS = (300, 3000)  # the second is for a link too slow for the first


def _names(heard: Heard, key: str, wanted: bytes) -> None:
    require(heard.fields.get(key) == wanted, f"{heard}, where `{key}` should be {shown(wanted)}")


async def _cancelled(tester: Tester, task: Task) -> Heard:
    """The worker's answer to a cancel."""
    await takes(tester, task, Move.CANCEL, f"a cancel of a task that was {task.state}")
    require(task.state not in OPEN, "an acknowledgement, and neither task.withdrawn nor task.cancelled")
    if (answer := task.theirs.get(Move.WITHDRAWN) or task.theirs.get(Move.CANCELLED)) is None:
        raise Untested(f"The target moved by itself, so the task was {task.state} before the cancel.")
    return answer


def verdict(acceptance: bytes, word: str = "good", revision: int = 1) -> Map:
    return {"acceptance": acceptance, "verdict": word, "revision": revision}


@check("TASK-CANCEL", "It answers a cancel at once: with `withdrawn` while negotiating.")
async def withdraws(tester: Tester) -> None:
    await _cancelled(tester, await offered(tester))


@check("TASK-CANCEL", "It answers a cancel at once: with `cancelled` once it has accepted.")
async def cancels(tester: Tester) -> None:
    await _cancelled(tester, await task_steps.accepted(tester))


@check("TASK-STAKE", "Its `withdrawn` names the requester's cancel.", withdraws)
async def names_the_cancel(tester: Tester) -> None:
    task = await offered(tester)
    _names(await _cancelled(tester, task), "cancel", task.hash_of(Move.CANCEL))


@check(
    "TASK-OFFER", "It refuses an offer that the table lacks, and takes one for an ended task with no effect."
)
async def judges_a_second_offer(tester: Tester) -> None:
    task = await task_steps.offer(tester)
    task.still(State.OFFERED)
    reply = await move(tester, task, Move.OFFER, "a second offer for a task that is `offered`")
    task.still(State.OFFERED)
    reply.refused("malformed")
    task.state = State.REJECTED
    task = await offered(tester)
    await move(tester, task, Move.CANCEL, "a cancel")
    if task.state not in OPEN:
        await takes(tester, task, Move.OFFER, f"an offer for a task that is {task.state}")


@check("TASK-REFUSED", "Refusing an offer ends a task that is negotiating, with no move.", recalls.recalls)
async def ends_a_refused_task(tester: Tester) -> None:
    for reason, state in (("malformed", State.REJECTED), ("expired", State.EXPIRED)):
        task = await offered(tester)
        task.crossed = True
        again = task_steps.draft(tester, task, Move.OFFER, **tester.lasting(60_000))
        what = f"a second offer, which it refuses as `{reason}`"
        reply = await tester.send(what, again.but(body=ABSENT) if reason == "expired" else again)
        if (refusal := reply.refusal) is None or any(each.n < refusal.n for each in task.theirs.values()):
            raise Untested("The target moved by itself, or took the second offer.")
        task.state = state
        if refusal.fields["reason"] != reason:
            raise Untested(f"The target did not refuse the second offer as `{reason}`.")
        for announcement in task.theirs.values():
            raise RuleBroken(f"the refusal, and then {announcement}")
        await task_steps.stands(tester, task, state)


@check("TASK-RECEIVE", "It takes a move on an unknown or ended task, and refuses one that the table lacks.")
async def judges_moves(tester: Tester) -> None:
    await takes(tester, task_steps.new_task(tester), Move.INPUT, "an input for a task that it never had")
    task = await offered(tester)
    for kind in (Move.INPUT, Move.REJECT):
        reply = await move(tester, task, kind, f"a {kind} from the requester, on a task that is `offered`")
        task.still(State.OFFERED)
        reply.refused("malformed")
    await move(tester, task, Move.CANCEL, "a cancel")
    if task.state not in OPEN:
        await takes(tester, task, Move.INPUT, f"an input for a task that is {task.state}")


@check("TASK-EXPIRE", "It sends `expired` when an offer's time passes while negotiating.")
async def lets_an_offer_expire(tester: Tester) -> None:
    for lifetime_ms in _LIFETIMES_MS:
        try:
            task = await offered(tester, **tester.lasting(lifetime_ms))
        except Untested:
            if lifetime_ms == _LIFETIMES_MS[-1]:
                raise
        else:
            break
    tester.links.last_sent.what = f"an offer that expires after {lifetime_ms} ms"
    patience_s = tester.links.patience_s + lifetime_ms / 1000
    await tester.links.until(lambda: task.state not in NEGOTIATING, Move.EXPIRED, tester.link, patience_s)
    task.still(State.EXPIRED)


@check("TASK-COUNTER", "After its counter it takes a new offer, and its `accept` names that one.")
async def takes_a_revised_offer(tester: Tester) -> None:
    tester.cues.need()
    task = await offered(tester)
    await task_steps.cued(tester, task, Move.COUNTER)
    task.still(State.COUNTERED)
    await takes(tester, task, Move.OFFER, "a new offer, after its counter")
    _names(await task_steps.cued(tester, task, Move.ACCEPT), "offer", task.hash_of(Move.OFFER))


@check("TASK-AGREE", "Its `accept` names the offer, and its `complete` names that `accept`.")
async def names_the_agreement(tester: Tester) -> None:
    task = await task_steps.accepted(tester)
    _names(task.theirs[Move.ACCEPT], "offer", task.hash_of(Move.OFFER))
    _names(await task_steps.cued(tester, task, Move.COMPLETE), "acceptance", task.hash_of(Move.ACCEPT))


@check(
    "TASK-RATED", "It takes a verdict that names the `accept`, or is on an unknown task, and refuses another."
)
async def judges_verdicts(tester: Tester) -> None:
    other = verdict(tester.random(32))
    await takes(tester, task_steps.new_task(tester), Move.VERDICT, "a verdict on an unknown task", other)
    task = await offered(tester)
    await refuses(tester, task, Move.VERDICT, "a verdict on a task with no `accept`", other)
    await task_steps.cued(tester, task, Move.ACCEPT)
    await refuses(tester, task, Move.VERDICT, "a verdict that names another `accept`", other)
    true = verdict(task.hash_of(Move.ACCEPT))
    await takes(tester, task, Move.VERDICT, "a verdict on a task that is not yet overdue", true)


async def _rated(tester: Tester) -> tuple[Task, Heard]:
    """A task that has ended, and the target's verdict on it."""
    task = await task_steps.accepted(tester)
    await move(tester, task, Move.CANCEL, "a cancel")
    if task.state in OPEN:
        raise Untested("The task did not end with a cancel.")
    return task, await task_steps.cued(tester, task, Move.VERDICT)


@check("TASK-VERDICT", "Its verdict names the `accept`.")
async def rates_the_agreement(tester: Tester) -> None:
    task, theirs = await _rated(tester)
    _names(theirs, "acceptance", task.hash_of(Move.ACCEPT))


@check(
    "TASK-REVISE",
    "Its first verdict has `revision` 1. Of the other side's, the first with the highest counts.",
    recalls.agrees_on_a_fingerprint,
)
async def counts_the_highest_verdict(tester: Tester) -> None:
    task, theirs = await _rated(tester)
    if theirs.fields["revision"] != 1:
        raise RuleBroken(f"{theirs}")
    tester.leftovers.append("two verdicts of that peer's with one revision, of which the target may warn")
    for word, revision in (("bad", 1), ("good", 3), ("bad", 3), ("bad", 2)):
        fields = verdict(task.hash_of(Move.ACCEPT), word, revision)
        await move(tester, task, Move.VERDICT, f"the verdict {word} {revision}", fields)
    what = "the fingerprint for `good 3`, after the verdicts bad 1, good 3, bad 3 and bad 2"
    await task_steps.agrees(tester, task, what, "good 3", f"{theirs.fields['verdict']} 1")
