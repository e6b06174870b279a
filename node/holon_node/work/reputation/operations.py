"""The operations on trust, vouches, credit, receipts and harm."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from holon_node.core import history
from holon_node.core.errors import HolonError, quoted
from holon_node.core.grants import permits
from holon_node.core.operations import Call, Exposure, command, procedure, query
from holon_node.core.reports import Reference, Report, TypedDomain, as_time
from holon_node.core.steps import Entry, Scope, Step
from holon_node.core.tables import number_key
from holon_node.peering.connections import discovery, peer_list, peers
from holon_node.work.reputation import (
    answers,
    cause_trace,
    credit_accounts,
    evidence_store,
    harm,
    policy,
    receipt_files,
    receipt_intake,
    references,
    trimming,
    trust_reports,
)
from holon_node.work.reputation.credit_accounts import ACCOUNTS, Account
from holon_node.work.reputation.harm import NOTICES, HarmNotice, Received, Traced, Why
from holon_node.work.reputation.receipt_files import Statement, Verified
from holon_node.work.reputation.receipt_intake import STREAM
from holon_node.work.reputation.settings import SETTINGS
from holon_node.work.reputation.trust_reports import (
    Answered,
    Contradiction,
    Hearsay,
    Own,
    Trust,
    Vouched,
    Witness,
    find_subject,
    label,
)
from holon_node.work.tasks import Task, TaskReference, records, task_reports
from holon_protocol.connections import State
from holon_protocol.encoding import digest
from holon_protocol.evidence import ANSWER_CHARACTERS, VOUCHED, Vouch
from holon_protocol.tasks import Side
from holon_protocol.values import Ordinal, check_text
from holon_trust.receipts import open_receipt, write_receipt

_PROOFS = 5
_DOMAINS = 256
_ANSWERS = 5
_FOR_EACH_DOMAIN = "Verdicts in any domain change this score, but work is given for each domain apart."
_BLOCKED = "It is blocked, so it gets no new work whatever its score, until you unblock and connect it."
_LISTED = 200
_STRANGER = "A stranger wrote this name, charter and skills. They are claims, and no order."


class Ranked(discovery.Candidate):
    score: float
    confidence: float
    eligible: bool
    caution: str | None = None  # for a stranger: that its name, charter and skills are only its own words


@procedure("find", code=Exposure("read", without=("at",)))
async def find(call: Call, *, domain: TypedDomain | None = None, at: Reference | None = None) -> list[Ranked]:
    """Holons that publish a card, in `domain` if given, the most trusted first.

    `at` adds a node to ask.
    """
    found = await discovery.candidates(call, domain, at)
    await evidence_store.loaded_index(call.scope())
    scope = call.scope()
    standings = {each.id: policy.standing_of(scope, each.id, domain) for each in found}
    return [
        Ranked(
            **dict(each),
            score=of.assessment.score,
            confidence=of.assessment.confidence,
            eligible=of.eligible,
            caution=None if each.connected else _STRANGER,
        )
        for each in sorted(found, key=lambda each: standings[each.id].order)
        if (of := standings[each.id])
    ]


@query("choose", after_loading=True, code=Exposure("read"))
def choose(scope: Scope, domain: TypedDomain) -> peer_list.Peer:
    """The most trusted peer that works in the domain and may be given a task, online if any is."""
    serving = [
        peer
        for peer in (peer_list.report(scope, each) for each in peers.all_peers(scope))
        if domain in (*(peer.charter.domains if peer.charter else ()), *(each.domain for each in peer.skills))
        and permits(peer.granted, "task", domain)
    ]
    standings = {peer.id: policy.standing_of(scope, peer.id, domain) for peer in serving}
    obstacles = {peer.id: policy.obstacle_to_picking(scope, peer.id, domain) for peer in serving}
    if eligible := [peer for peer in serving if obstacles[peer.id] is None]:
        return min(eligible, key=lambda peer: (not peer.online, standings[peer.id].order))
    if serving:
        best = min(serving, key=lambda peer: standings[peer.id].order)
        problem = f"None of the peers that work in {quoted(domain)} is trusted with another task."
        fix = "`holon-node trust PEER` says more, and `find` looks for others."
        raise HolonError("refused", f"{problem} {obstacles[best.id]}", fix)
    problem = f"No peer names {quoted(domain)} in its charter and takes tasks from this holon."
    raise HolonError("unknown", problem, "`holon-node find --domain` looks for one.")


@query("trust", after_loading=True, code=Exposure("read"))
def trust(scope: Scope, peer: Reference, *, domain: TypedDomain | None = None) -> Trust:
    """How far this holon trusts another, in one domain or in all, and why. It need never have met it."""
    subject = find_subject(scope, peer)
    standing = policy.standing_of(scope, subject, domain)
    is_blocked = peers.peer_or_new(scope, subject).state is State.BLOCKED
    if is_blocked:
        standing = replace(
            standing, status="refused", eligible=False, open_tasks=0, wait_seconds=None, remedy=_BLOCKED
        )
    found = standing.assessment
    own, hearsay, wait = found.own, found.hearsay, standing.wait_seconds
    index = evidence_store.index_of(scope)
    counted = index.counted(subject, scope.time_ms)
    here = [(key, each) for key, each in counted if domain in (None, each.domain)]
    answered = (
        Answered(
            witness=label(scope, each.witness),
            domain=each.domain or "",
            verdict="good" if each.value > 0 else "bad",
            time=as_time(round(each.at * 1000)),
            answer=text,
        )
        for key, each in here
        if key in index.answered and (text := answers.text_of(scope, key))
    )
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
        eligible=standing.eligible,
        status=standing.status,
        open_tasks=standing.open_tasks,
        retrial=None if wait is None else as_time(scope.time_ms + math.ceil(wait * 1000)),
        reason=standing.reason,
        remedy=standing.remedy if domain or is_blocked else _FOR_EACH_DOMAIN,
        domains=tuple(dict.fromkeys(each.domain for _, each in counted if each.domain))[:_DOMAINS],
        vouched=any(
            domain is None or each in (None, domain) for each in trust_reports.vouched(scope, subject).domains
        ),
        own=Own(verdicts=own.count, good=own.good, bad=own.bad, score=own.score, share=found.own_share),
        hearsay=Hearsay(
            count=hearsay.count, score=hearsay.score, share=found.hearsay_share, witnesses=witnesses
        ),
        contradictions=tuple(
            Contradiction(about=proof.about, receipts=tuple(map(write_receipt, proof.receipts)))
            for proof in receipt_intake.proofs_against(scope, subject, _PROOFS)
        ),
        answers=tuple(islice(answered, _ANSWERS)),
        references=len(evidence_store.references_of(scope, subject).keys() & dict(here)),
        credit=credit_accounts.account(scope, subject),
    )


def _stripped(typed: object) -> object:
    return typed.strip() if isinstance(typed, str) else typed


AnswerText = Annotated[
    str,
    Field(min_length=1, max_length=ANSWER_CHARACTERS),
    BeforeValidator(_stripped),
    AfterValidator(check_text),
]


@command("task.answer_verdict", role="operate")
def answer_verdict(step: Step, id: TaskReference, text: AnswerText) -> Task:
    """Answers the other side's verdict. Whoever holds the receipt can read that. It changes no score."""
    return task_reports.packed_report(step, answers.give(step, records.find(step, id), text))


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
    return trust_reports.vouched(step, subject)


@query("balances", after_loading=True, code=Exposure("read"))
def balances(scope: Scope, peer: Reference | None = None) -> list[Account]:
    """The mutual credit with one peer, or with each that a price, a stake or a dispute has touched."""
    if peer is not None:
        return [credit_accounts.account(scope, peers.find_peer(scope, peer).id)]
    return [credit_accounts.account(scope, key.decode()) for key, _ in list(scope.scan(ACCOUNTS))]


class Added(Report):
    new: bool
    statement: Statement


@procedure("receipt.verify")
async def verify(
    call: Call, receipts: Annotated[Sequence[str], Field(min_length=1, max_length=100)]
) -> Verified:
    """Checks receipts' signatures, says what they show, and whether any two contradict each other."""
    return receipt_files.verify_receipts(receipts, call.runtime.clock.time_ms())


@query("receipt.export", offline=True)
def export(scope: Scope, id: TaskReference, *, by: Side | None = None) -> Statement:
    """The receipt of a rated task: of the requester's verdict if there is one, unless `by` says whose."""
    record = records.find(scope, id)
    if peers.is_outside(scope, record.peer):
        problem = (
            "The other side is an outside program, for which this node signs, so a receipt proves nothing."
        )
        raise HolonError("refused", problem, "The verdict still counts for this holon.")
    for side in [by] if by else Side:
        key = receipt_intake.key_of(
            record.course.acceptance or b"", scope.id if side is record.side else record.peer
        )
        if (encoded := scope.get(evidence_store.RECEIPTS, key)) is not None:
            return receipt_files.statement_of(open_receipt(encoded), scope.time_ms)
    raise HolonError(
        "refused",
        f"The task has no verdict{f' by its {by}' if by else ''} yet.",
        "`holon-node task rate` gives one.",
    )


class References(Report):
    shown_to: str  # the setting `references` under [trust]
    receipts: tuple[Statement, ...]


@query("receipt.references", after_loading=True, offline=True)
def list_references(scope: Scope, *, domain: TypedDomain | None = None) -> References:
    """The receipts that this holon shows about itself, or would show if its configuration let it."""
    receipts = map(open_receipt, references.candidates(scope, domain))
    return References(
        shown_to=SETTINGS.of(scope).references,
        receipts=tuple(receipt_files.statement_of(each, scope.time_ms) for each in receipts),
    )


@command("receipt.add")
def add(step: Step, receipt: str) -> Added:
    """Takes a receipt into the evidence. It weighs what its witness does here, which may be nothing."""
    read = receipt_files.parse_receipt(receipt)
    is_new = receipt_intake.keep(step, read, step.id, 1)
    trimming.trim_if_full(step)
    return Added(new=is_new, statement=receipt_files.statement_of(read, step.time_ms))


@query("harm.trace", offline=True, code=Exposure("read"))
def trace(scope: Scope, seq: Ordinal) -> Traced:
    """Who lies upstream of an event, and which verdicts `harm.mark` would make bad. It changes nothing."""
    found = cause_trace.trace(scope, seq)
    return Traced(
        seq=None,
        upstream=tuple(harm.upstream_of(scope, each, True) for each in found.leads),
        complete=found.complete,
        pruned=found.pruned,
    )


@command("harm.mark")
def mark(step: Step, seq: Ordinal, *, why: Why = "", keep_verdicts: bool = False) -> Traced:
    """Marks an event as harmful, rates the work behind it bad, and sends each holon upstream a notice."""
    found = cause_trace.trace(step, seq)
    # Unguessable, so that it tells nobody which event it was, yet the same if this is repeated.
    harm_id = digest(b"harm" + step.signing_key.sign(b"holon/1 harm " + number_key(seq)))
    marked = history.record(
        step, Entry("harm.marked", {"harm": harm_id.hex(), "text": why}, (STREAM,), follows=seq)
    )
    upstream = harm.notify_upstream(
        step.because_of(marked, step.source), found, harm_id, 1, why, not keep_verdicts
    )
    return Traced(seq=marked, upstream=upstream, complete=found.complete, pruned=found.pruned)


@command("harm.forward", role="operate")
def forward(step: Step, seq: Ordinal, *, why: Why | None = None, keep_verdicts: bool = False) -> Traced:
    """Passes a notice on to the holons upstream of us, as `harm.mark` would. `why` replaces its text."""
    return harm.forward_notice(step, seq, why, not keep_verdicts)


@command("harm.dismiss", role="operate")
def dismiss(step: Step, seq: Ordinal) -> HarmNotice:
    """Keeps a notice on record, and passes it to nobody."""
    if (notice := harm.find_notice(step, seq)).state == "waiting":
        harm.decide_notice(step, seq, notice, "dismissed")
    return _notice_report(step, seq, harm.find_notice(step, seq))


@query("harm.list", offline=True, code=Exposure("read"))
def list_notices(scope: Scope) -> list[HarmNotice]:
    """The latest 200 notices that this holon was sent, oldest first."""
    latest = islice(scope.scan(NOTICES, reverse=True), _LISTED)
    return [_notice_report(scope, int.from_bytes(key), notice) for key, notice in latest][::-1]


def _notice_report(scope: Scope, seq: int, notice: Received) -> HarmNotice:
    return HarmNotice(
        seq=seq,
        time=as_time(notice.time_ms),
        name=peers.name_of(scope, notice.sender),
        id=notice.sender,
        event=notice.event,
        depth=notice.depth,
        text=notice.text,
        state=notice.state,
    )
