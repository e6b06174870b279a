"""Takes a verified receipt into the evidence: once, by its latest revision, and within bounds."""

import logging
from functools import partial
from itertools import islice

from holon_node.core import history
from holon_node.core.steps import Entry, Scope, Step
from holon_node.core.tables import number_key
from holon_node.peering.connections import peers
from holon_node.work.reputation import evidence_store, thefts
from holon_node.work.reputation.evidence_store import Proof, StoredVerdict
from holon_node.work.tasks import Record, records
from holon_protocol.errors import Invalid
from holon_protocol.tasks import Move, Side, State
from holon_trust.receipts import Receipt, contradiction, make_receipt, open_receipt, with_answer

# Receipts of tasks between others, for each holon. Those of its own tasks are always kept.
HEARSAY = 20_000
REFERENCES = 1000  # in a quota of their own, so that they never take the place of other evidence

STREAM = "trust"

log = logging.getLogger(__name__)


def key_of(agreement: bytes, witness: str) -> bytes:
    return agreement + witness.encode()


def keep(step: Step, receipt: Receipt, supplier: str, hops: int, *, as_reference: bool = False) -> bool:
    """Stores a receipt, and returns whether it told us anything new."""
    if thefts.is_by_thief(step, receipt):  # what was stored before the theft was known still counts
        return False
    key = key_of(receipt.agreement, receipt.witness)
    old = step.get(evidence_store.TESTIMONIES, key)
    if step.id in (receipt.witness, receipt.subject):
        # One offer of ours can be "accepted" any number of times. Only the acceptance that we took counts.
        record = records.get(step, receipt.terms.task)
        is_agreed = record is not None and record.course.acceptance == receipt.agreement
        if not (is_agreed or old is not None or receipt.witness == step.id):
            return False
        hops = 0
    is_reference = as_reference and hops > 0 and (old is None or old.reference)
    is_no_nearer = old is not None and old.hops <= hops and old.reference == is_reference
    if is_no_nearer and step.get(evidence_store.RECEIPTS, key) == receipt.encoded:
        return False
    keys = [key_of(receipt.agreement, side) for side in (receipt.requester, receipt.worker)]
    held = {
        each.witness: each
        for k in keys
        if (raw := step.get(evidence_store.RECEIPTS, k)) and (each := open_receipt(raw))
    }
    previous = held.get(receipt.witness)
    best = receipt if previous is None else _merged(receipt, previous)
    new = old
    if best is not previous:
        new = _testimony(best, supplier, hops, old)
        step.put(evidence_store.RECEIPTS, key, best.encoded)
    assert new is not None
    new = new.changed(hops=min(hops, new.hops), reference=is_reference, answered=best.answer is not None)
    for other in held.values():
        new = _prove(step, key, new, receipt, other)
    if new == old and step.get(evidence_store.RECEIPTS, key) == (previous and previous.encoded):
        return False
    _file(step, key, old, new)
    return True


def _merged(receipt: Receipt, previous: Receipt) -> Receipt:
    """The latest revision, with the outcome and the answer that either has of it."""
    if receipt.revision != previous.revision:
        return receipt if receipt.revision > previous.revision else previous
    if receipt.verdict != previous.verdict:
        return previous
    best = receipt if previous.outcome is None and receipt.outcome is not None else previous
    answer = previous.answer or receipt.answer
    if answer is None or answer == best.answer:
        return best
    return with_answer(best, answer.signed, answer.seat.signed)


def _testimony(receipt: Receipt, supplier: str, hops: int, old: StoredVerdict | None) -> StoredVerdict:
    if old is not None and old.revision == receipt.revision:
        return old
    return StoredVerdict(
        witness=receipt.witness,
        subject=receipt.subject,
        domain=receipt.terms.domain,
        good=receipt.verdict == "good",
        revision=receipt.revision,
        time_ms=receipt.time_ms,
        supplier=supplier,
        hops=hops,
        number=0,
        contradicted=old.contradicted if old else (),
    )


def _prove(
    step: Step, key: bytes, testimony: StoredVerdict, receipt: Receipt, other: Receipt
) -> StoredVerdict:
    found = contradiction(receipt, other)
    if found is None:
        return testimony
    if testimony.void if found.about == "verdict" else found.about in testimony.contradicted:
        return testimony
    is_first = not proofs_against(step, found.holon, 1)
    proof = Proof(holon=found.holon, about=found.about, receipts=(other.encoded, receipt.encoded))
    step.put(evidence_store.PROOFS, key + found.about.encode(), proof)
    step.put(evidence_store.PROOFS_AGAINST, found.holon.encode() + key + found.about.encode(), b"")
    # Only the first, and only of a peer: anyone can make up holons that contradict themselves.
    if is_first and (peer := peers.get_peer(step, found.holon)) is not None:
        text = (
            f"{peer.name} signed two different {found.about}s for one task. `holon-node trust` has the proof."
        )
        data = {"peer": peer.id, "name": peer.name, "about": found.about, "text": text}
        history.record(step, Entry("evidence.contradiction", data, (STREAM, history.ALERTS)))
    contradicted = tuple(dict.fromkeys((*testimony.contradicted, found.about)))
    # Neither verdict counts, so the result does not depend on which came first.
    return testimony.changed(void=testimony.void or found.about == "verdict", contradicted=contradicted)


def proofs_of(scope: Scope, key: bytes, testimony: StoredVerdict) -> list[Proof]:
    return [
        proof
        for about in testimony.contradicted
        if (proof := scope.get(evidence_store.PROOFS, key + about.encode()))
    ]


def proofs_against(scope: Scope, holon_id: str, limit: int) -> list[Proof]:
    keys = [key for key, _ in islice(scope.scan(evidence_store.PROOFS_AGAINST, holon_id.encode()), limit)]
    return [proof for key in keys if (proof := scope.get(evidence_store.PROOFS, key))]


def _file(step: Step, key: bytes, old: StoredVerdict | None, new: StoredVerdict) -> None:
    number = _count(step, b"log", 1)
    if old is not None:
        step.put(evidence_store.LOG, number_key(old.number), None)
    if old is None or old.quota != new.quota:
        if old is not None:
            _account_for(step, key, old, -1)
        _account_for(step, key, new, 1)
    step.put(evidence_store.LOG, number_key(number), key)
    evidence_store.put_testimony(step, key, new.changed(number=number))


def spread_again(step: Step, holons: set[str]) -> None:
    """Word of a theft must reach everybody whom these receipts led to believe that holon."""
    for key, testimony in list(step.scan(evidence_store.TESTIMONIES)) if holons else ():
        if testimony.subject in holons or testimony.witness in holons:
            _file(step, key, testimony, testimony)


def _count(step: Step, name: bytes, change: int) -> int:
    count = (step.get(evidence_store.COUNTS, name) or 0) + change
    step.put(evidence_store.COUNTS, name, count)
    return count


def _account_for(step: Step, key: bytes, testimony: StoredVerdict, change: int) -> None:
    if testimony.quota is not None:
        _count(step, testimony.quota, change)
    if testimony.reference:
        step.put(evidence_store.REFERENCES, testimony.subject.encode() + key, b"" if change > 0 else None)


def drop(step: Step, key: bytes, testimony: StoredVerdict) -> None:
    evidence_store.put_testimony(step, key, None)
    step.put(evidence_store.RECEIPTS, key, None)
    step.put(evidence_store.LOG, number_key(testimony.number), None)
    _account_for(step, key, testimony, -1)
    for proof in proofs_of(step, key, testimony):
        step.put(evidence_store.PROOFS, key + proof.about.encode(), None)
        step.put(evidence_store.PROOFS_AGAINST, proof.holon.encode() + key + proof.about.encode(), None)


def keep_own(step: Step, record: Record) -> None:
    """Makes the receipts of one of our own tasks: when it is rated, and again if its outcome comes later."""

    header = partial(records.header, step, record)

    offer, acceptance, outcome = header("offer"), header("acceptance"), header("outcome")
    assert offer is not None and acceptance is not None
    cancel = header("cancel") if record.state is State.CANCELLED else None
    if outcome is not None and outcome.header.kind == Move.CANCELLED and cancel is None:
        outcome = None  # it counts as failed here, but no third party can tell that we sent no cancel
    for side in Side:
        if (verdict := header(f"{side}'s verdict")) is not None:
            try:
                keep(step, make_receipt(offer, acceptance, verdict, outcome, cancel), step.id, 0)
            except Invalid as error:
                log.warning("No receipt can be made for task %s: %s", record.id, error)
