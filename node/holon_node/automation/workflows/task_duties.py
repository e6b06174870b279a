"""Accepts, completes and fails the tasks that a run works on, and refuses offers that no group serves."""

from collections.abc import Sequence
from typing import Any

from holon_node.automation.workflows import conditions, groups
from holon_node.automation.workflows.records import Fault, Run
from holon_node.automation.workflows.settings import Group
from holon_node.automation.workflows.subscriptions import RawEvent
from holon_node.core.errors import HolonError
from holon_node.core.hooks import Objection, Proposal
from holon_node.core.steps import Scope, Step
from holon_node.peering.attachments import Attached
from holon_node.work.tasks import records as tasks
from holon_node.work.tasks import requester_operations, skills, task_servers, worker_operations
from holon_protocol.tasks import OPEN, Side, State
from holon_protocol.teams import MEMBERSHIP

_CANCELLED = (State.CANCELLED, State.WITHDRAWN, State.EXPIRED)
_PUBLIC_REASONS = {
    "team": "the team had no member who could do it",
    "cancelled": "the worker's owner cancelled the work",
    "declined": "an approval that the work needed was declined",
    "interrupted": "the work was interrupted, and it is not safe to do again",
    "timeout": "the work took too long",
}


def is_offer_for(group: Group, event: RawEvent) -> bool:
    data = event.data
    return event.type == "task.offered" and data["side"] == Side.WORKER and data["domain"] in group.serves


def state_of(scope: Scope, task_id: str | None) -> State | None:
    record = tasks.get(scope, task_id) if task_id else None
    return None if record is None else record.state


def is_still_offered(scope: Scope, offer: RawEvent) -> bool:
    record = tasks.get(scope, offer.task or "-")
    return record is not None and record.state is State.OFFERED and record.last_event == offer.seq


def unfit_input(scope: Scope, offer: RawEvent) -> str | None:
    record = tasks.get(scope, offer.task or "-")
    return None if record is None else skills.unfit_offer(scope, record)


def cancelled_duty(scope: Scope, run: Run) -> tasks.Record | None:
    found = (tasks.get(scope, each) for each in run.duties)
    return next((each for each in found if each and each.state in _CANCELLED), None)


def accept(step: Step, task_id: str) -> None:
    worker_operations.accept.within(step, {"id": task_id})


def apply_ruling(step: Step, task_id: str, ruling: Any) -> None:
    """The judge's value is the answer, unless its code has answered already."""
    if state_of(step, task_id) is not State.OFFERED:
        return
    if ruling is True:
        accept(step, task_id)
    elif ruling is False or isinstance(ruling, str):
        worker_operations.reject.within(step, {"id": task_id, "text": ruling or ""})
    elif isinstance(ruling, dict):
        worker_operations.counter.within(step, {**ruling, "id": task_id})
    else:
        fix = "End it with True to accept, a reason to reject, or other terms like {'price': 5}."
        raise HolonError("invalid", "The judge gave no answer.", fix)


def deliver(step: Step, task_id: str, result: Any, files: Sequence[Attached]) -> None:
    if state_of(step, task_id) is State.ACCEPTED:
        worker_operations.complete.within(step, {"id": task_id, "result": result, "files": files})
    give_up(step, task_id, "no track of this holon's took the offer")


def public_reason(scope: Scope, task_id: str, fault: Fault) -> str:
    """What the requester is told: the code's own exception, but nothing of our grants, files or peers."""
    if (record := tasks.get(scope, task_id)) is not None and record.peer == scope.holon.parent:
        return fault.message  # it made this holon, and answers for it
    if fault.kind == "exception" and not fault.message.startswith("holon."):
        return fault.message
    return _PUBLIC_REASONS.get(fault.kind, f"the work failed ({fault.kind})")


def give_up(step: Step, task_id: str, text: str) -> None:
    move = {State.OFFERED: worker_operations.reject, State.ACCEPTED: worker_operations.fail}
    if (state := state_of(step, task_id)) in move:
        # A run must be able to end even if this cannot be sent.
        step.if_possible(move[state].within, {"id": task_id, "text": text})


def cancel(step: Step, task_id: str, text: str) -> None:
    if state_of(step, task_id) in OPEN:
        step.if_possible(requester_operations.cancel.within, {"id": task_id, "text": text})


def check_served(scope: Scope, proposal: Proposal) -> Objection | None:
    """A holon with no groups, like a person, leaves every offer to its owner."""
    domain = proposal.domain
    if proposal.what != "working" or domain is None or task_servers.is_served(scope, domain):
        return None
    profile = scope.holon.card.profile
    if profile.kind == "human" or domain in (MEMBERSHIP, *profile.charter.domains):
        return None
    if not (rows := groups.every(scope)) or skills.own_skill(scope, domain) is not None:
        return None
    if tasks.get(scope, proposal.task or "-") is not None:  # it was let in, and is now being accepted
        return None
    if any(_takes_offers(groups.definition(scope, each.definition), domain) for each in rows):
        return None
    text = f"this holon does not serve the domain {domain}"
    return Objection("not-served", text, text)


def _takes_offers(group: Group, domain: str) -> bool:
    return domain in group.serves or any(
        each.type == "task.offered"
        and conditions.holds({"domain": each.where.get("domain", domain)}, {"domain": domain})
        for each in group.on
    )
