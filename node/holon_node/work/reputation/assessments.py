"""`trust`: a score, and all the reasons for it."""

from holon_node.core.operations import Exposure, query
from holon_node.core.reports import Reference, Report, TypedDomain
from holon_node.core.steps import Scope
from holon_node.work.reputation import credit_accounts, evidence_store, policy, receipt_intake, vouches
from holon_node.work.reputation.credit_accounts import Account
from holon_node.work.reputation.subjects import find_subject, label
from holon_trust.receipts import write_receipt

_PROOFS = 5


class Own(Report):
    """This holon's own verdicts. `good` and `bad` fade with age."""

    verdicts: int
    good: float
    bad: float
    score: float
    share: float  # of the whole score


class Witness(Report):
    name: str
    id: str
    value: float  # all that it says of the subject, -1..1
    weight: float  # its share of the hearsay
    path: tuple[str, ...]  # the names along the strongest chain of good opinions from us to it


class Hearsay(Report):
    count: int
    score: float
    share: float
    witnesses: tuple[Witness, ...]  # the weightiest


class Contradiction(Report):
    about: str
    receipts: tuple[str, ...]


class Trust(Report):
    name: str
    id: str
    domain: str | None
    score: float
    confidence: float
    eligible: bool  # `choose` may pick it
    vouched: bool
    own: Own
    hearsay: Hearsay
    contradictions: tuple[Contradiction, ...]
    credit: Account


@query("trust", code=Exposure("read"))
def trust(scope: Scope, peer: Reference, *, domain: TypedDomain | None = None) -> Trust:
    """How far this holon trusts another, in one domain or in all, and why. It need never have met it."""
    subject = find_subject(scope, peer)
    found = evidence_store.assess(scope, subject, domain)
    own, hearsay = found.own, found.hearsay
    witnesses = tuple(
        Witness(
            name=label(scope, each.id),
            id=each.id,
            value=each.value,
            weight=each.weight,
            path=tuple(label(scope, holon) for holon in each.path),
        )
        for each in hearsay.witnesses
    )
    return Trust(
        name=label(scope, subject),
        id=subject,
        domain=domain,
        score=found.score,
        confidence=found.confidence,
        eligible=policy.is_eligible(scope, found, domain),
        vouched=any(
            domain is None or each in (None, domain) for each in vouches.vouched(scope, subject).domains
        ),
        own=Own(verdicts=own.count, good=own.good, bad=own.bad, score=own.score, share=found.own_share),
        hearsay=Hearsay(
            count=hearsay.count, score=hearsay.score, share=found.hearsay_share, witnesses=witnesses
        ),
        contradictions=tuple(
            Contradiction(about=proof.about, receipts=tuple(map(write_receipt, proof.receipts)))
            for proof in receipt_intake.proofs_against(scope, subject, _PROOFS)
        ),
        credit=credit_accounts.account(scope, subject),
    )
