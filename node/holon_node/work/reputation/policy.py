"""The `[trust]` table, and the objections that follow from it.

A threshold that the owner wrote binds every peer. Where there is none, a peer that the owner let in
by hand is stopped only once it keeps failing, and one that a rule let in must also pass the default.
"""

from holon_node.core.errors import quoted
from holon_node.core.hooks import Objection, Proposal
from holon_node.core.steps import Scope
from holon_node.peering.connections import peers
from holon_node.work.reputation import evidence_store
from holon_node.work.reputation.settings import SETTINGS
from holon_node.work.tasks import records
from holon_protocol.tasks import Side
from holon_trust import DEFAULT_THRESHOLD, Assessment, open_task_limit, passes

_DISTRUSTED = "this holon does not trust the sender enough for that"


def is_eligible(scope: Scope, assessment: Assessment, domain: str | None) -> bool:
    """Whether the node may pick this peer by itself, where the owner has named none."""
    threshold = SETTINGS.of(scope).threshold(domain)
    if threshold is not None:
        return passes(assessment, threshold)
    return passes(assessment) and open_task_limit(assessment) > 0


def check_trust(scope: Scope, proposal: Proposal) -> Objection | None:
    settings, peer = SETTINGS.of(scope), peers.peer_or_new(scope, proposal.peer)
    assessment = evidence_store.assess(scope, peer.id, proposal.domain)
    threshold = settings.connections if proposal.what == "connection" else settings.threshold(proposal.domain)
    where = f"{quoted(peer.name)} in {proposal.domain or 'all domains'}"
    if threshold is None:
        if open_task_limit(assessment) == 0:
            return Objection("trust", _DISTRUSTED, f"By this holon's own verdicts, {where} keeps failing.")
        threshold = DEFAULT_THRESHOLD if peer.by_policy else 0
    if not passes(assessment, threshold):
        scores = f"scores {assessment.score:.2f}, and {threshold:g} is needed"
        return Objection("trust", _DISTRUSTED, f"{where} {scores}; `holon-node trust` says why.")
    if proposal.what == "offering" and peer.by_policy:
        return _limit_open_tasks(scope, proposal, max(1, open_task_limit(assessment)), peer.name)
    return None


def _limit_open_tasks(scope: Scope, proposal: Proposal, limit: int, name: str) -> Objection | None:
    """A stranger's first chance is one task at a time. Good results, or the owner's vouch, widen it."""
    vouches = evidence_store.vouches_of(scope, scope.id).vouches
    is_vouched = any(
        each.subject == proposal.peer and each.domain in (None, proposal.domain) for each in vouches
    )
    is_revision = records.get(scope, proposal.task or "") is not None
    if is_vouched or is_revision or records.open_count(scope, proposal.peer, Side.REQUESTER) < limit:
        return None
    earned = f"{quoted(name)} has so far earned {limit} open {'task' if limit == 1 else 'tasks'} at a time"
    return Objection("trust", _DISTRUSTED, f"{earned}. Rate its work, or `holon-node vouch` for it.")
