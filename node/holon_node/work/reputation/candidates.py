"""`find` and `choose`: candidates for work, the most trusted first."""

from holon_node.core.errors import HolonError, quoted
from holon_node.core.features import objection_to
from holon_node.core.grants import permits
from holon_node.core.hooks import Proposal
from holon_node.core.operations import Call, Exposure, procedure, query
from holon_node.core.reports import Reference, TypedDomain
from holon_node.core.steps import Scope
from holon_node.peering.connections import discovery, peer_list, peers
from holon_node.work.reputation import evidence_store, policy
from holon_trust import rank


class Ranked(discovery.Candidate):
    score: float
    confidence: float
    eligible: bool


@procedure("find")
async def find(call: Call, *, domain: TypedDomain | None = None, at: Reference | None = None) -> list[Ranked]:
    """Holons that publish a card, in `domain` if given, the most trusted first. `at` adds a node to ask."""
    found = await discovery.candidates(call, domain, at)
    scope = call.scope()
    assessed = sorted(
        ((each, evidence_store.assess(scope, each.id, domain)) for each in found),
        key=lambda pair: rank(pair[1]),
    )
    return [
        Ranked(
            **dict(each),
            score=of.score,
            confidence=of.confidence,
            eligible=policy.is_eligible(scope, of, domain),
        )
        for each, of in assessed
    ]


@query("choose", code=Exposure("read"))
def choose(scope: Scope, domain: TypedDomain) -> peer_list.Peer:
    """The most trusted peer whose charter names the domain and that may be given a task, online if any is."""
    serving = [
        peer
        for peer in (peer_list.report(scope, each) for each in peers.all_peers(scope))
        if peer.charter and domain in peer.charter.domains and permits(peer.granted, "task", domain)
    ]
    assessed = {peer.id: evidence_store.assess(scope, peer.id, domain) for peer in serving}
    eligible = [
        peer
        for peer in serving
        if policy.is_eligible(scope, assessed[peer.id], domain)
        and objection_to(scope, Proposal("offering", peer.id, domain=domain)) is None
    ]
    if eligible:
        return min(eligible, key=lambda peer: (not peer.online, rank(assessed[peer.id])))
    if serving:
        problem = f"None of the peers that work in {quoted(domain)} is trusted with another task."
        raise HolonError("refused", problem, "`holon-node trust PEER` says why, and `find` looks for others.")
    problem = f"No peer names {quoted(domain)} in its charter and takes tasks from this holon."
    raise HolonError("unknown", problem, "`holon-node find --domain` looks for one.")
