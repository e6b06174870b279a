"""A peer's standing in a domain: the one account that `trust`, `choose`, teams and every refusal give.

A threshold that the owner wrote binds every peer. Where there is none, the node picks by the default
threshold, and a peer that a rule let in must pass that too. One that the owner let in by hand can still be
named for a task until it keeps failing.
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal

from holon_node.core.errors import quoted
from holon_node.core.features import objection_to
from holon_node.core.hooks import Objection, Proposal
from holon_node.core.steps import Scope, Step
from holon_node.peering.connections import peers
from holon_node.work.reputation import evidence_store, retrials
from holon_node.work.reputation.settings import SETTINGS
from holon_node.work.tasks import Record, records
from holon_protocol import connections
from holon_protocol.tasks import Side, State
from holon_trust import DEFAULT_THRESHOLD, Assessment, Decision, decide, open_task_limit, passes, rank

Status = Literal["accepted", "narrowed", "retrial", "avoided", "paused", "refused"]

_DISTRUSTED = "this holon does not trust the sender enough for that"
_BY_NAME = "As you let it in yourself, a task that you offer it by name still goes through."


@dataclass(frozen=True, slots=True)
class Standing:
    assessment: Assessment
    status: Status
    eligible: bool  # the node may pick it by itself
    open_tasks: int | None  # how many the policy lets it hold, or None for any number
    wait_seconds: float | None
    reason: str
    remedy: str

    @property
    def order(self) -> tuple[bool, bool, tuple[float, float]]:
        """A sort key, best first. A retrial comes after all who pass."""
        return not self.eligible, self.status == "retrial", rank(self.assessment)


def standing_of(scope: Scope, peer_id: str, domain: str | None, task: str | None = None) -> Standing:
    """`task` is the one in question, which must not stand in its own way."""
    peer, written = peers.peer_or_new(scope, peer_id), SETTINGS.of(scope).threshold(domain)
    assessment = evidence_store.assess(scope, peer_id, domain)
    if not peer.by_policy and (unlimited := _if_accepted(assessment, written)) is not None:
        return unlimited
    decision = _decide(assessment, written)
    if decision.status == "retrial":
        decision = _after_last_retrial(scope, peer_id, domain, task, decision)
    standing = Standing(
        assessment,
        decision.status,
        decision.open_tasks > 0,
        decision.open_tasks,
        decision.wait_seconds,
        decision.reason,
        decision.remedy,
    )
    if decision.status == "accepted":
        return replace(standing, open_tasks=None) if _is_vouched(scope, peer_id, domain) else standing
    is_by_hand = peer.state is connections.State.CONNECTED and not peer.by_policy
    if decision.status != "narrowed" and written is None and is_by_hand and open_task_limit(assessment):
        status: Status = "retrial" if standing.eligible else "avoided"
        return replace(standing, status=status, open_tasks=None, remedy=f"{decision.remedy} {_BY_NAME}")
    return standing


@lru_cache(maxsize=64)
def _if_accepted(assessment: Assessment, written: float | None) -> Standing | None:
    """For a peer that the owner let in. Each task asks five times, and an assessment lasts a second."""
    decision = _decide(assessment, written)
    if decision.status != "accepted":
        return None
    is_eligible = decision.open_tasks > 0
    return Standing(
        assessment, "accepted", is_eligible, None, decision.wait_seconds, decision.reason, decision.remedy
    )


def _decide(assessment: Assessment, written: float | None) -> Decision:
    decision = decide(assessment, DEFAULT_THRESHOLD if written is None else written)
    if written is not None and passes(assessment, written) and not open_task_limit(assessment):
        remedy = f"It gets work all the same, until you raise the threshold of {written:g} under [trust]."
        return Decision("accepted", 1, None, decision.reason, remedy)
    return decision


def _after_last_retrial(
    scope: Scope, peer_id: str, domain: str | None, task: str | None, decision: Decision
) -> Decision:
    if (awaited := retrials.awaited(scope, peer_id, domain)) is None or awaited[0].id == task:
        return decision
    record, left_ms = awaited
    if left_ms is None:
        remedy = f"Its retrial, task {record.id}, is still open, and a good verdict on that earns the next."
    else:
        remedy = f"Its retrial, task {record.id}, needs a good verdict. "
        remedy += "With no verdict the next waits up to 2 days, and a bad one starts a new pause."
    return Decision("paused", 0, left_ms and left_ms / 1000, decision.reason, remedy)


def _is_vouched(scope: Scope, peer_id: str, domain: str | None) -> bool:
    vouches = evidence_store.vouches_of(scope, scope.id).vouches
    return any(each.subject == peer_id and each.domain in (None, domain) for each in vouches)


def note_retrial(step: Step, record: Record) -> None:
    """Called when this holon has made an offer, or accepted one."""
    if step.holon.stands_in:  # the outside program decides for itself
        return
    if standing_of(step, record.peer, record.conditions.domain).status == "retrial":
        retrials.note(step, record)


def is_full(scope: Scope, standing: Standing, proposal: Proposal) -> bool:
    """Whether the peer already holds all the tasks that it may."""
    if standing.open_tasks is None:
        return False
    side = Side.REQUESTER if proposal.what == "offering" else Side.WORKER
    in_all_domains = records.open_count(scope, proposal.peer, side)
    if in_all_domains < standing.open_tasks:
        return False
    if standing.status == "accepted":  # what a stranger has earned limits only the work that we give it
        return side is Side.REQUESTER and records.get(scope, proposal.task or "") is None
    held = sum(
        (each.peer, each.side, each.conditions.domain) == (proposal.peer, side, proposal.domain)
        and each.id != proposal.task
        and (side is Side.REQUESTER or each.state is State.ACCEPTED)
        for each in records.open_tasks(scope)
    )
    return held >= standing.open_tasks


def obstacle_to_picking(scope: Scope, peer_id: str, domain: str) -> str | None:
    """Why the node may not give this peer a task by its own choice, as `choose` and teams do."""
    if objection := objection_to(scope, Proposal("offering", peer_id, domain=domain)):
        return objection.to_owner
    if (standing := standing_of(scope, peer_id, domain)).eligible:
        return None
    return f"{quoted(peers.name_of(scope, peer_id))} is passed over. {standing.reason} {standing.remedy}"


def check_trust(scope: Scope, proposal: Proposal) -> Objection | None:
    if proposal.what == "connection":
        return _check_connection(scope, proposal.peer)
    standing = standing_of(scope, proposal.peer, proposal.domain, proposal.task)
    if standing.open_tasks != 0 and not is_full(scope, standing, proposal):
        return None
    name, assessment = quoted(peers.name_of(scope, proposal.peer)), standing.assessment
    where, why = f"{name} in {proposal.domain or 'all domains'}", f"{standing.reason} {standing.remedy}"
    if standing.status == "accepted":
        tasks = f"{standing.open_tasks} open {'task' if standing.open_tasks == 1 else 'tasks'}"
        text = f"{name} has so far earned {tasks} at a time. Rate its work, or `holon-node vouch` for it."
    elif standing.open_tasks:
        text = f"{where} holds all the tasks that it may. {why}"
    elif not open_task_limit(assessment):
        text = f"{where} keeps failing. {why}"
    else:
        needed = SETTINGS.of(scope).threshold(proposal.domain) or DEFAULT_THRESHOLD
        text = f"{where} scores {assessment.score:.2f}, and {needed:g} is needed. {why}"
    return Objection("trust", _DISTRUSTED, text)


def _check_connection(scope: Scope, peer_id: str) -> Objection | None:
    """A holon that is due a retrial may connect, or it could never have one."""
    decision = _decide(evidence_store.assess_newcomer(scope, peer_id), SETTINGS.of(scope).connections)
    return None if decision.open_tasks else Objection("trust", _DISTRUSTED, decision.reason)
