"""`vouch`: the owner's word for a holon, with no task behind it."""

from holon_node.core import history
from holon_node.core.errors import HolonError
from holon_node.core.operations import command
from holon_node.core.reports import Reference, Report, TypedDomain
from holon_node.core.steps import Entry, Scope, Step
from holon_node.peering.connections import peers
from holon_node.work.reputation import evidence_exchange, evidence_store
from holon_node.work.reputation.receipt_intake import STREAM
from holon_node.work.reputation.subjects import find_subject, label
from holon_protocol.evidence import VOUCHED, Vouch


class Vouched(Report):
    name: str
    id: str
    domains: tuple[str | None, ...]  # None is every domain
    service: bool
    sharing: bool  # evidence flows between us


def vouched(scope: Scope, subject: str) -> Vouched:
    own = evidence_store.vouches_of(scope, scope.id)
    return Vouched(
        name=label(scope, subject),
        id=subject,
        domains=tuple(each.domain for each in own.vouches if each.subject == subject),
        service=subject in own.services,
        sharing=evidence_exchange.is_sharing(peers.peer_or_new(scope, subject)),
    )


@command("vouch")
def vouch(
    step: Step,
    peer: Reference,
    *,
    domain: TypedDomain | None = None,
    service: bool = False,
    withdraw: bool = False,
) -> Vouched:
    """Makes a holon a credible witness. As a `service`, its own vouches count too, as one witness's word."""
    subject = find_subject(step, peer)
    own = evidence_store.vouches_of(step, step.id)
    everywhere = withdraw and domain is None
    vouches = [
        each for each in own.vouches if each.subject != subject or not (everywhere or each.domain == domain)
    ]
    if not withdraw:
        vouches.append(Vouch(subject=subject, domain=domain, time=step.time_ms))
    if len(vouches) > VOUCHED:
        raise HolonError("refused", f"A holon can vouch {VOUCHED:,} times.", "Withdraw a vouch first.")
    still = {each.subject for each in vouches}
    services = [each for each in dict.fromkeys((*own.services, *[subject] * service)) if each in still]
    changed = evidence_store.Vouches(
        vouches=tuple(vouches), services=tuple(services), revision=own.revision + 1
    )
    evidence_store.put_vouches(step, step.id, changed)
    data = {"peer": subject, "name": label(step, subject), "domain": domain, "service": subject in services}
    history.record(step, Entry("trust.withdrawn" if withdraw else "trust.vouched", data, (STREAM,)))
    return vouched(step, subject)
