"""What the owner is shown of trust and vouches, and finding the holon that a name means."""

from datetime import datetime

from holon_node.core.errors import HolonError, quoted
from holon_node.core.reports import Report
from holon_node.core.steps import Scope
from holon_node.peering.connections import known_cards, peers
from holon_node.work.reputation import evidence_exchange, evidence_store
from holon_node.work.reputation.credit_accounts import Account
from holon_node.work.reputation.policy import Status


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


class Answered(Report):
    """A verdict, and what its subject says to it."""

    witness: str  # its name
    domain: str
    verdict: str
    time: datetime
    answer: str


class Trust(Report):
    name: str
    id: str
    domain: str | None
    score: float
    confidence: float
    eligible: bool  # `choose` may pick it
    status: Status
    open_tasks: int | None  # how many the policy lets it hold at once; None is any number
    retrial: datetime | None  # when its pause ends
    reason: str  # why the score is what it is
    remedy: str  # what would change it
    domains: tuple[str, ...]  # those in which this holon or a credible witness has rated it, latest first
    vouched: bool
    own: Own
    hearsay: Hearsay
    contradictions: tuple[Contradiction, ...]
    answers: tuple[Answered, ...]  # to the latest verdicts that count; they change no score
    references: int  # how many of the verdicts that count only it has shown us
    credit: Account


def find_subject(scope: Scope, reference: str) -> str:
    if reference.startswith("did:"):
        subject = peers.check_id(reference)
    else:
        ids = [each.id for each in peers.matching(scope, reference) or known_cards.matching(scope, reference)]
        peers.choose(reference, ids)
        if not ids:
            raise HolonError(
                "unknown",
                f"{scope.holon.name} knows no holon called {quoted(reference)}.",
                "`holon-node peers` and `find` list some. For any other, give its whole id.",
            )
        subject = ids[0]
    if subject == scope.id:
        raise HolonError("refused", "A holon does not judge itself.", "Ask --as another holon.")
    return subject


def label(scope: Scope, holon_id: str) -> str:
    if holon_id == scope.id:
        return scope.holon.name
    known = peers.get_peer(scope, holon_id) or known_cards.get(scope, holon_id)
    return known.name if known else peers.short_id(holon_id)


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
