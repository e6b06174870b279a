"""A holon's trust in one peer for each domain: what would become of an offer now, and the verdicts."""

import re
from datetime import datetime
from functools import lru_cache
from typing import Annotated, Literal

import trio
from pydantic import Field

from holon_node.core.grants import permits
from holon_node.core.hooks import Proposal
from holon_node.core.reports import Reference, Report, TypedDomain, as_time
from holon_node.core.steps import Scope
from holon_node.dashboard.page_calls import PageCall, view
from holon_node.peering.connections import peers
from holon_node.work.reputation import answers, evidence_store, policy, trust_reports
from holon_node.work.reputation import operations as reputation
from holon_node.work.tasks import moves, records
from holon_protocol.connections import State
from holon_trust import Opinion
from holon_trust.receipts import open_receipt

DOMAINS = 12  # on one page
LATEST = 3  # verdicts in each domain's row
VERDICTS = 30  # on one page of all in a domain

Skip = Annotated[int, Field(ge=0)]

# The policy's sentences name a task by its id, and a table of the file.
_NOT_FOR_THE_PAGE = re.compile(r", task \S+,| under \[trust\]")


class Verdict(Report):
    witness: str  # its name
    is_ours: bool
    is_good: bool
    time: datetime
    answer: str | None  # by the peer. It travels with the verdict, to anybody
    # These two are a task's contents, so they are for an owner and for the person whose holon it is.
    why: str | None = None
    task: str | None = None


class Verdicts(Report):
    verdicts: tuple[Verdict, ...]  # the latest first
    total: int


class DomainTrust(Verdicts):
    trust: trust_reports.Trust
    # Why an offer with no price or stake would be refused now, or None if it would go through.
    ours_refused: str | None
    theirs_refused: str | None
    is_picked: bool  # `choose` and teams may give it work


class PeerTrust(Report):
    overall: trust_reports.Trust
    domains: tuple[DomainTrust, ...]
    total: int


def _refusal(
    scope: Scope, peer: peers.PeerRecord, domain: str, what: Literal["offering", "working"]
) -> str | None:
    """Asks the checks that a real offer meets."""
    if peer.state is not State.CONNECTED:
        return "not-connected"
    proposal = Proposal(what, peer.id, domain=domain)
    if (objection := moves.objection_now(scope, proposal)) is None:
        # The peer's own node makes this check, by the permissions that it has told us.
        return None if what == "working" or permits(peer.granted, "task", domain) else "not-allowed"
    is_full = objection.reason == "trust" and policy.standing_of(scope, peer.id, domain).open_tasks != 0
    return "full" if is_full else objection.reason


@lru_cache(maxsize=2 * DOMAINS * LATEST)
def _task_of(receipt: bytes) -> str:
    """Opening a receipt verifies its signatures, and the page asks again each second."""
    return open_receipt(receipt).terms.task


def _verdict(call: PageCall, scope: Scope, key: bytes, opinion: Opinion) -> Verdict:
    is_ours, record = opinion.witness == scope.id, None
    may_read = call.login.has("own") or scope.id == call.login.person
    if is_ours and may_read and (receipt := scope.get(evidence_store.RECEIPTS, key)):
        record = records.get(scope, _task_of(receipt))
    return Verdict(
        witness=trust_reports.label(scope, opinion.witness),
        is_ours=is_ours,
        is_good=opinion.value > 0,
        time=as_time(round(opinion.at * 1000)),
        answer=answers.text_of(scope, key) if key in evidence_store.index_of(scope).answered else None,
        why=record.our_rating.why if record and record.our_rating else None,
        task=record.id if record else None,
    )


async def _by_domain(call: PageCall, peer_id: str) -> dict[str, list[tuple[bytes, Opinion]]]:
    """The verdicts that count. The domains in which the holon has given one itself come first."""
    counted = (await evidence_store.loaded_index(call.scope())).counted(peer_id, call.runtime.clock.time_ms())
    found: dict[str, list[tuple[bytes, Opinion]]] = {
        each.domain or "": [] for _, each in counted if each.witness == call.holon_id
    }
    for key, each in counted:
        found.setdefault(each.domain or "", []).append((key, each))
    return found


async def _trust(call: PageCall, peer_id: str, domain: str | None) -> trust_reports.Trust:
    trust = await reputation.trust.run(call, {"peer": peer_id, "domain": domain})
    return trust.model_copy(update={"remedy": _NOT_FOR_THE_PAGE.sub("", trust.remedy)})


@view("trust", role="view", holons="shared")
async def trust(call: PageCall, peer: Reference, skip: Skip = 0) -> PeerTrust:
    """A row for each domain with a verdict, and then for each that the peer's charter names."""
    found = peers.find_peer(call.scope(), peer)
    rated = await _by_domain(call, found.id)
    domains = list(dict.fromkeys((*rated, *(found.card.profile.charter.domains if found.card else ()))))
    rows = []
    for domain in domains[skip : skip + DOMAINS]:
        await trio.lowlevel.checkpoint()
        report, scope, here = await _trust(call, found.id, domain), call.scope(), rated.get(domain, [])
        ours_refused = _refusal(scope, found, domain, "offering")
        rows.append(
            DomainTrust(
                trust=report,
                ours_refused=ours_refused,
                theirs_refused=_refusal(scope, found, domain, "working"),
                is_picked=ours_refused is None
                and policy.obstacle_to_picking(scope, found.id, domain) is None,
                verdicts=tuple(_verdict(call, scope, *each) for each in here[:LATEST]),
                total=len(here),
            )
        )
    return PeerTrust(overall=await _trust(call, found.id, None), domains=tuple(rows), total=len(domains))


@view("verdicts", role="view", holons="shared")
async def verdicts(call: PageCall, peer: Reference, domain: TypedDomain, skip: Skip = 0) -> Verdicts:
    here = (await _by_domain(call, peers.find_peer(call.scope(), peer).id)).get(domain, [])
    shown = (_verdict(call, call.scope(), *each) for each in here[skip : skip + VERDICTS])
    return Verdicts(verdicts=tuple(shown), total=len(here))
