"""The balance of mutual credit with each peer, and the limit on it."""

from itertools import islice

from holon_node.core.errors import quoted
from holon_node.core.hooks import Objection, Proposal
from holon_node.core.reports import Report
from holon_node.core.steps import Scope, Step
from holon_node.core.tables import bytes_table, table_of
from holon_node.peering.connections import peers
from holon_node.work.reputation import evidence_store
from holon_node.work.reputation.settings import SETTINGS
from holon_node.work.tasks import Record
from holon_protocol.tasks import OPEN, Side, State
from holon_protocol.values import Value
from holon_trust.credit import credit_limit


class Credit(Value):
    balance: int = 0  # what the peer owes us
    at_risk: int = 0  # what open tasks may yet add to that
    at_issue: int = 0
    disputes: int = 0

    def plus(self, other: "Credit", sign: int) -> "Credit":
        return Credit(**{name: value + sign * getattr(other, name) for name, value in self})

    @property
    def exposure(self) -> int:
        return self.balance + self.at_risk + self.at_issue


ACCOUNTS = table_of("accounts", Credit)
# What each task adds to its account, so that a revised verdict can take that out again.
POSTINGS = table_of("postings", Credit)
DISPUTES = bytes_table("disputes")

_NOTHING = Credit()
_LISTED = 100


class Account(Report):
    name: str
    id: str
    balance: int  # what it owes us; negative if we owe it
    at_risk: int
    disputed: int
    limit: int
    available: int
    disputes: tuple[str, ...]  # the tasks, up to 100


def _posting(record: Record) -> Credit:
    settlement, terms = record.settlement, record.conditions
    if record.side is Side.WORKER:
        balance, at_risk = settlement.to_worker, terms.price if record.state is State.ACCEPTED else 0
    else:  # an offer binds us from the moment that it is sent
        balance, at_risk = -settlement.to_worker, terms.stake if record.course.announced in OPEN else 0
    return Credit(
        balance=balance,
        at_risk=0 if settlement.disputed else at_risk,
        at_issue=settlement.at_issue,
        disputes=int(settlement.disputed),
    )


def post(step: Step, record: Record) -> None:
    key, peer = record.id.encode(), record.peer.encode()
    old, new = step.get(POSTINGS, key) or _NOTHING, _posting(record)
    if new != old:
        step.put(POSTINGS, key, None if new == _NOTHING else new)
        step.put(ACCOUNTS, peer, (step.get(ACCOUNTS, peer) or _NOTHING).plus(old, -1).plus(new, 1))
        step.put(DISPUTES, peer + key, b"" if new.disputes else None)


def limit_for(scope: Scope, peer: str) -> int:
    settings = SETTINGS.of(scope)
    assessment = evidence_store.assess(scope, peer, None)
    return credit_limit(
        assessment, first=settings.first_credit, step=settings.credit_step, most=settings.most_credit
    )


def check_credit(scope: Scope, proposal: Proposal) -> Objection | None:
    """The peer would owe a worker the price, and a requester the stake."""
    name, amount = ("price", proposal.price) if proposal.what == "working" else ("stake", proposal.stake)
    if not amount or proposal.task is None:
        return None
    sums = scope.get(ACCOUNTS, proposal.peer.encode()) or _NOTHING
    others = sums.plus(scope.get(POSTINGS, proposal.task.encode()) or _NOTHING, -1)
    available = max(0, limit_for(scope, proposal.peer) - others.exposure)
    if amount <= available:
        return None
    beyond = f"{name} of {amount} is beyond the {available} of credit that is left for"
    who = quoted(peers.name_of(scope, proposal.peer))
    return Objection("credit", f"a {beyond} the sender", f"A {beyond} {who}; see `holon-node balance`.")


def account(scope: Scope, peer: str) -> Account:
    sums, limit = scope.get(ACCOUNTS, peer.encode()) or _NOTHING, limit_for(scope, peer)
    return Account(
        name=peers.name_of(scope, peer),
        id=peer,
        balance=sums.balance,
        at_risk=sums.at_risk,
        disputed=sums.at_issue,
        limit=limit,
        available=max(0, limit - sums.exposure),
        disputes=tuple(key.decode() for key, _ in islice(scope.scan(DISPUTES, peer.encode()), _LISTED)),
    )
