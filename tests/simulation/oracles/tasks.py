"""Both sides of a task come to show the same, and that is what their owners did."""

from collections import Counter

from tests.simulation.world import ACKNOWLEDGED, REFUSED

NEGOTIATING = ("offered", "countered")
OPEN = (*NEGOTIATING, "accepted")
AGREED = ("accepted", "completed", "failed", "cancelled")
ENDINGS = ("completed", "failed", "cancelled", "rejected", "withdrawn", "expired")
BY_HAND = "water"  # the domain of the owners' own tasks. Programs and workflows must end theirs unaided

_LEADS_TO = {"accept": AGREED, "complete": ("completed",), "fail": ("failed",), "reject": ("rejected",)}
_COMES_OF = {"completed": "complete", "failed": "fail", "cancelled": "cancel", "withdrawn": "cancel"}
_REMARKS = {"progress": "task.progress", "ask": "task.asked", "input": "task.input"}


def _may_lack_content(*pair):
    """A holon that got a task back from its peer keeps no bodies to give back in its turn."""
    return all(each and each.restored_s for each in pair)


def _essence(task, pair):
    if task.state not in AGREED:
        return (str(task.state),)
    verdicts = [(str(each.by), each.verdict, each.revision) for each in task.verdicts]
    result = None if _may_lack_content(*pair) else task.result
    return str(task.state), task.price, task.stake, result, verdicts, task.disputed


def convergence(world, views, pairs):
    for pair in pairs:
        for one, other in (pair, pair[::-1]):
            for task in [each for each in views[one].tasks.values() if each.peer == other.id]:
                theirs = views[other].tasks.get(task.id)
                if theirs is None:
                    # A worker need not keep an offer that it refused, or that a restore kept from it.
                    is_same = task.state not in (*OPEN, *AGREED) and not task.provisional
                elif task.provisional:
                    is_same = theirs.state in NEGOTIATING
                else:
                    is_same = task.side == "worker" or _essence(task, pair) == _essence(theirs, pair)
                if not is_same:
                    shown = f"{_essence(task, pair)} at {one.name}, its {task.side}"
                    yield (
                        "convergence",
                        f"{task.id} is {shown}, and {theirs and _essence(theirs, pair)} at {other.name}",
                    )


def way_to_end(world, task):
    if task.side == "worker" and task.state in OPEN and task.domain == BY_HAND:
        return world.chance.choice(["complete", "fail"]) if task.state == "accepted" else "reject"
    return None


async def is_left_to_owner(member, task):
    """An alert tells a restored worker that nothing takes up a task which its earlier copy accepted."""
    if not (member.restored_s and task.side == "worker" and task.state == "accepted"):
        return False
    page = await member.api.events(type="task.reconciled", task=task.id)
    return any("alerts" in each.streams and each.data["state"] == "accepted" for each in page.events)


def all_ended(world, views, pairs):
    honest = {member.id for member in views}
    for member, view in views.items():
        for task in view.tasks.values():
            if task.peer in honest and (task.state in OPEN or task.provisional):
                yield "settling", f"{task.id} is still {task.state} at {member.name}"


def check(world, views):
    members = {member.id: member for member in views}
    for member, view in views.items():
        yield from _offers(world, member, view)
        for task in view.tasks.values():
            if task.side == "requester":
                world.trace.counts[
                    f"task: {task.state}{' (with the liar)' * (task.peer not in members)}"
                ] += 1
                world.trace.counts["task: disputed"] += task.disputed
            commands = [each for each in world.commands if each.details.get("task") == task.id]
            problems = [
                *_happened_once(view, task),
                *_nothing_lost(member, members.get(task.peer), view, task, commands),
            ]
            if task.domain == BY_HAND:
                problems += _nothing_invented(world, member, members.get(task.peer), task, commands)
            yield from (("delivery", f"{task.id} at {member.name} {problem}") for problem in problems)


def _offers(world, member, view):
    goals = Counter(task.goal for task in view.tasks.values() if task.side == "requester")
    forgotten = {event.data.get("goal") for event in member.forgotten}
    for command in world.asked("offer"):
        if command.by is member:
            times = goals[goal := command.details["goal"]]
            is_due = command.outcome == ACKNOWLEDGED and goal not in forgotten
            if not is_due <= times <= (command.outcome != REFUSED):
                yield "delivery", f"{member.name} has {times} tasks for an offer that was {command.outcome}"


def _happened_once(view, task):
    events = [each for each in view.events if each.task == task.id and not each.data.get("provisional")]
    types = [each.type.removeprefix("task.") for each in events]
    if "reconciled" in types:
        return
    endings = [each for each in types if each in ENDINGS]
    if types.count("accepted") > 1 or endings not in ([], [task.state]):
        yield f"is {task.state} after {types}"


def _nothing_invented(world, member, peer, task, commands):
    tried = [each for each in commands if each.outcome != REFUSED]
    verbs, needed = {each.verb for each in tried}, _COMES_OF.get(task.state)
    # A restored requester withdraws an offer that its worker never got.
    is_excused = task.state == "withdrawn" and (member.restored_s or (peer and peer.restored_s))
    if needed and needed not in verbs and (peer or needed == "cancel") and not is_excused:
        yield f"is {task.state}, and nobody asked to {needed}"
    if _may_lack_content(member, peer) and "(lost in a restore)" in (task.goal, task.text):
        return
    if peer and task.state == "completed" and task.result not in [e.details.get("result") for e in tried]:
        yield f"has the result {task.result!r}, which its worker never gave"
    offers = [each for each in world.asked("offer") if each.details["goal"] == task.goal]
    offered = [
        (e.details["price"], e.details["stake"]) for e in offers + tried if e.verb in ("offer", "revise")
    ]
    if task.state in AGREED and (task.price, task.stake) not in offered:
        yield f"was agreed at {task.price} and {task.stake}, which was never offered"


def _as_given(verdict):
    """Without the answer that its subject may add later."""
    return verdict.by, verdict.verdict, verdict.why, verdict.revision


def _nothing_lost(member, peer, view, task, commands):
    for command in commands:
        verb, reply = command.verb, command.reply
        # Whichever of the two copies' moves reached the other side is what happened.
        if command.outcome != ACKNOWLEDGED or any(event.task == task.id for event in command.by.forgotten):
            continue
        if task.state not in _LEADS_TO.get(verb, [task.state]):
            yield f"is {task.state} after an acknowledged {verb}"
        elif verb == "accept" and (task.price, task.stake) != (reply.price, reply.stake):
            yield "has other terms than those that were accepted"
        elif (
            verb == "complete"
            and task.result != command.details["result"]
            and not _may_lack_content(member, peer)
        ):
            yield "has lost its result"
        elif verb == "rate":
            (given,) = [each for each in reply.verdicts if each.by == reply.side]
            if not any(
                _as_given(e) == _as_given(given) or (e.by == given.by and e.revision > given.revision)
                for e in task.verdicts
            ):
                yield f"has lost the {given.by}'s verdict {given.revision}"
        elif verb in _REMARKS and peer:
            times = sum(
                each.data.get("text") == command.details["text"] for each in view.of_type(_REMARKS[verb])
            )
            if times > 1 or not (times or member.restored_s or peer.restored_s):
                yield f"has an acknowledged {verb} {times} times"
