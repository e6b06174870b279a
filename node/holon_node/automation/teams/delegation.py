"""Offers a part to a member, watches its task, checks the result, and replaces a member that fails."""

from collections.abc import Callable
from functools import partial
from typing import Literal

from holon_node.automation.teams import availability, holders, lifecycle, parts, records
from holon_node.automation.teams.children import checks
from holon_node.automation.teams.parts import BRIEFS, HELD, TIMER, Part, Setback
from holon_node.automation.teams.records import RECRUITING, Member
from holon_node.automation.teams.settings import TEAM, Role
from holon_node.automation.workflows import task_duties
from holon_node.core.durations import in_words
from holon_node.core.errors import HolonError
from holon_node.core.hooks import Proposal
from holon_node.core.operations import Call
from holon_node.core.steps import Cause, Scope, Step
from holon_node.core.timers import add_job, defer
from holon_node.peering.connections import peers
from holon_node.work.reputation import policy
from holon_node.work.tasks import Task, requester_operations, task_reports
from holon_node.work.tasks import records as tasks
from holon_protocol.tasks import OPEN, State

CHECKING = "team.checking"
USUAL_PATIENCE_MS = 120_000

_FILES_S = 120.0
_BUSY_MS = 5000


def evaluate(step: Step, part_id: str) -> None:
    if (part := parts.get(step, part_id)) is None:
        return
    if part.state == "held":
        part = _watch(_acting(step, part), part)
    if part.state == "seeking":
        _seek(_acting(step, part), part)


def _acting(step: Step, part: Part) -> Step:
    """A step whose source is the group that delegated, in its run's chain of causes."""
    record = tasks.get(step, part.task or "-")
    event = (record and record.last_event) or part.last_event or part.cause.event
    return Step(
        step.runtime, step.transaction, step.id, part.source, part.cause.model_copy(update={"event": event})
    )


def _patience_ms(scope: Scope, part: Part, member: Member) -> int | None:
    """How long a member may be silent. People close their laptops, so they have no limit by default."""
    card = peers.peer_or_new(scope, member.id).card
    return part.patience_ms or (None if card and card.profile.kind == "human" else USUAL_PATIENCE_MS)


def _is_silent(scope: Scope, part: Part, member: Member) -> bool:
    patience_ms = _patience_ms(scope, part, member)
    return patience_ms is not None and availability.silent_ms(scope, member.id, member.domain) >= patience_ms


def _is_at_its_limit(scope: Scope, member: Member) -> bool:
    """Whether trust lets it hold no more tasks for now. That is no failure, so a part waits for it."""
    standing = policy.standing_of(scope, member.id, member.domain)
    return policy.is_full(scope, standing, Proposal("offering", member.id, domain=member.domain))


def _seek(step: Step, part: Part) -> None:
    def order(member: Member) -> tuple[object, ...]:
        is_full = availability.of(step, member.id, member.domain).free == 0
        standing = policy.standing_of(step, member.id, member.domain)
        return is_full, standing.status not in ("accepted", "narrowed"), load.count(member.id), standing.order

    load = [each.member for each in parts.open_parts(step) if each.state == "held"]
    untried = [e for e in records.members(step, part.role) if all(e.id != s.member for s in part.setbacks)]
    silent = [each for each in untried if _is_silent(step, part, each)]
    for member in silent:
        availability.ask(step, member.id, member.domain)
    busy = [each for each in untried if each.id in load and _is_at_its_limit(step, each)]
    for member in sorted((each for each in untried if each not in silent + busy), key=order):
        if len(part.setbacks) < part.attempts:
            try:
                step.transaction.attempt(_offer, step, part, member)
            except HolonError as error:
                part = _take_back(step, part.changed(member=member.id), error.problem.rstrip("."))
            else:
                return
    if busy and len(part.setbacks) < part.attempts:
        parts.save(step, part)
        defer(step, TIMER, part.id, _BUSY_MS)
    elif len(part.setbacks) >= part.attempts or not _awaits_a_member(step, part, silent):
        reasons = [f"{each.name}: {each.why}" for each in part.setbacks]
        reasons += [f"{peers.name_of(step, each.id)}: it does not answer" for each in silent]
        text = f"No {part.role} could do it. {'; '.join(reasons) or 'The team has none'}."
        _close(step, part.changed(text=text[:2000]), "failed")


def _offer(step: Step, part: Part, member: Member) -> None:
    brief = step.get(BRIEFS, part.id.encode())
    assert brief is not None
    seconds = (_deadline_ms(step, part) or 0) / 1000 or None
    terms = {"peer": member.id, "domain": member.domain, "price": member.price, "part_of": part.whole}
    terms |= {
        "goal": brief.goal,
        "input": brief.input,
        "files": brief.files,
        "result_schema": brief.result_schema,
    }
    task = requester_operations.offer.within(step, {**terms, "deadline": seconds, "expires": seconds})
    step.put(HELD, task.id.encode(), part.id)
    parts.save(
        step, part.changed(state="held", member=member.id, task=task.id, haggled=False, has_recruited=False)
    )
    availability.ask(step, member.id, member.domain)
    defer(step, TIMER, part.id)


def _left_ms(scope: Scope, part: Part) -> int | None:
    whole = tasks.get(scope, part.whole or "-")
    due_ms = whole.conditions.deadline_ms if whole else None
    return None if due_ms is None or due_ms <= scope.time_ms else due_ms - scope.time_ms


def _deadline_ms(scope: Scope, part: Part) -> int | None:
    """By default half of what the team has left, so that a replacement has time too."""
    left_ms = _left_ms(scope, part)
    return part.deadline_ms or (left_ms and max(left_ms // 2, 1000))


def _recruit(step: Step, part: Part, instead_of: str | None) -> None:
    if (found := lifecycle.founder_of(step)) is None or not found[1].recruits:
        return
    founder, team = found
    if instead_of is None or all(each.instead_of != instead_of for each in team.places):
        role = TEAM.of(step).roles.get(part.role) or Role()
        tried = tuple((each.member, "it has failed at this") for each in part.setbacks)
        place = lifecycle.place_for(team, part.role, role, instead_of=instead_of, passed_over=tried)
        records.save(founder, team.changed(places=(*team.places, place)))
        defer(founder, RECRUITING, team.key)


def _is_recruiting(step: Step, role: str) -> bool:
    found = lifecycle.founder_of(step)
    return found is not None and any(each.invitation.role == role for each in found[1].places)


def _awaits_a_member(step: Step, part: Part, silent: list[Member]) -> bool:
    """Whether the founder is looking for another member. It is asked to once after each offer."""
    if not _is_recruiting(step, part.role) and not part.has_recruited:
        members = [each.id for each in records.members(step, part.role)]
        failed = [each.id for each in silent] + [e.member for e in part.setbacks if e.member in members]
        _recruit(step, part, next(iter(failed), None))
    parts.save(step, part.changed(has_recruited=True))
    holders.report_soon(step)
    return _is_recruiting(step, part.role)


def _watch(step: Step, part: Part) -> Part:
    task = task_reports.report(step, tasks.find(step, part.task or ""))
    member = next((each for each in records.members(step, part.role) if each.id == part.member), None)
    if task.state is State.COMPLETED:
        return _received(step, part, task)
    if task.state is State.REJECTED and part.may_decline:  # a no is an answer, so no other member is asked
        return _close(step, part, "done")
    if task.state not in OPEN:
        said = f": {task.text[:200].rstrip('.')}" if task.text else ""
        return _take_back(
            step, part, f"the task {'failed' if task.state is State.FAILED else f'was {task.state}'}{said}"
        )
    if member is None:
        return _take_back(step, part, "it left the team")
    if task.overdue:
        return _take_back(step, part, "it missed its deadline")
    if task.state is State.COUNTERED:
        return _answer_counter(step, part, task, member)
    if (patience_ms := _patience_ms(step, part, member)) is None:
        return part
    if _is_silent(step, part, member):
        _recruit(step, part, member.id)  # even if another member can take this part, the team is one short
        return _take_back(step, part, f"it did not answer for {in_words(patience_ms)}")
    if availability.age_ms(step, availability.of(step, member.id, member.domain).told) >= patience_ms / 4:
        availability.ask(step, member.id, member.domain)
    defer(step, TIMER, part.id, max(patience_ms // 4, 100))
    return part


def _answer_counter(step: Step, part: Part, task: Task, member: Member) -> Part:
    """The price was agreed with the role. A later deadline is taken once, if the team's own allows it."""
    counter, left_ms = task.counter, _left_ms(step, part)
    assert counter is not None
    due_ms = round(counter.deadline.timestamp() * 1000) if counter.deadline else None
    is_too_late = left_ms is not None and (due_ms is None or due_ms > step.time_ms + left_ms)
    is_same = (counter.goal, counter.input) == (task.goal, task.input) and counter.price <= member.price
    if part.haggled or is_too_late or not is_same:
        return _take_back(step, part, "it asked for other terms")
    try:
        step.transaction.attempt(requester_operations.revise.within, step, {"id": task.id})
    except HolonError as error:
        return _take_back(step, part, error.problem.rstrip("."))
    return parts.save(step, part.changed(haggled=True))


def _received(step: Step, part: Part, task: Task) -> Part:
    brief = step.get(BRIEFS, part.id.encode())
    if task.result_error is not None:
        return _take_back(step, part, f"its result does not fit the schema: {task.result_error}")
    if task.result_files or (brief and brief.check):
        add_job(step, CHECKING, part.id)
        return parts.save(step, part.changed(state="checking"))
    return _judged(part.id, None, step) or part


async def check(call: Call, part_id: str) -> Callable[[Step], object]:
    scope = call.scope()
    part, brief = parts.get(scope, part_id), scope.get(BRIEFS, part_id.encode())
    if part is None or brief is None or part.state != "checking":
        return lambda step: None
    task = task_reports.report(scope, tasks.find(scope, part.task or ""))
    fault = await checks.wait_for_files(call, task.result_files, _FILES_S)
    if fault is None and brief.check is not None:
        files = [each.model_dump() for each in task.result_files]
        variables = {"result": task.result, "result_files": files, "input": brief.input}
        cause: Cause = part.cause.model_copy(update={"event": task.last_event})
        fault = await checks.run_check(call, brief.check, cause, variables)
    return partial(_judged, part_id, fault)


def _judged(part_id: str, fault: str | None, step: Step) -> Part | None:
    if (part := parts.get(step, part_id)) is None or part.state not in parts.OPEN:
        return None
    step = _acting(step, part)
    if fault is not None:
        defer(step, TIMER, part.id)
        return _take_back(step, part, fault)
    _rate(step, part, "good", "")
    return _close(step, part, "done")


def _rate(step: Step, part: Part, verdict: Literal["good", "bad"], why: str) -> None:
    """Does nothing if the task cannot be rated, as when it was never accepted."""
    if (record := tasks.get(step, part.task or "-")) is not None:
        step.if_possible(requester_operations.give_verdict, record, verdict, why[:2000])


def _take_back(step: Step, part: Part, why: str) -> Part:
    assert part.member is not None
    _rate(step, part, "bad", why)
    _cancel_task(step, part, why)
    setback = Setback(member=part.member, name=peers.name_of(step, part.member), task=part.task, why=why)
    part = part.changed(state="seeking", member=None, task=None, setbacks=(*part.setbacks, setback))
    holders.note(step, setback.task, why)
    return parts.log(step, part, "returned", peer=setback.member, name=setback.name, text=why)


def _cancel_task(step: Step, part: Part, why: str) -> None:
    if part.task is not None:
        task_duties.cancel(step, part.task, why)
        step.put(HELD, part.task.encode(), None)


def _close(step: Step, part: Part, state: Literal["done", "failed"]) -> Part:
    _cancel_task(step, part, "")
    holders.report_soon(step)
    return parts.log(step, part.changed(state=state), "ended", state=state, text=part.text)


def drop(step: Step, part: Part) -> None:
    if part.state in parts.OPEN:
        _cancel_task(step, part, "the work that needed it has ended")
        parts.save(step, part.changed(state="dropped"))
