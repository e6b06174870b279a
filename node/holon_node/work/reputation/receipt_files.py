"""Receipts as text: exporting one, verifying one with no node at all, and adding one to the evidence."""

from collections.abc import Sequence
from datetime import datetime
from itertools import combinations
from typing import Annotated

from pydantic import Field

from holon_node.core.errors import HolonError
from holon_node.core.operations import Call, command, procedure, query
from holon_node.core.reports import Report, as_time
from holon_node.core.steps import Scope, Step
from holon_node.work.reputation import evidence_store, receipt_intake
from holon_node.work.tasks import TaskReference, records
from holon_protocol.errors import Invalid
from holon_protocol.tasks import Side, State
from holon_trust.receipts import Receipt, contradiction, open_receipt, read_receipt, write_receipt

_CLOCK_SLACK_MS = 300_000


class Statement(Report):
    """All that a receipt shows."""

    receipt: str
    task: str
    requester: str
    worker: str
    domain: str
    deadline: datetime | None
    price: int
    stake: int
    outcome: State | None
    witness: str
    subject: str
    verdict: str
    revision: int
    time: datetime
    future: bool  # by this machine's clock, so it has no weight yet


class Verified(Report):
    receipts: tuple[Statement, ...]
    contradictions: tuple[str, ...]


class Added(Report):
    new: bool
    statement: Statement


def _statement(receipt: Receipt, now_ms: int) -> Statement:
    terms = receipt.terms
    return Statement(
        receipt=write_receipt(receipt.encoded),
        task=terms.task,
        requester=receipt.requester,
        worker=receipt.worker,
        domain=terms.domain,
        deadline=None if terms.deadline is None else as_time(terms.deadline),
        price=terms.price,
        stake=terms.stake,
        outcome=receipt.outcome,
        witness=receipt.witness,
        subject=receipt.subject,
        verdict=receipt.verdict,
        revision=receipt.revision,
        time=as_time(receipt.time_ms),
        future=receipt.time_ms > now_ms + _CLOCK_SLACK_MS,
    )


def _read(text: str, which: str = "The receipt") -> Receipt:
    try:
        return read_receipt(text)
    except Invalid as error:
        raise HolonError(
            "invalid", f"{which} does not verify: {error}.", "Ask for a whole, unaltered copy."
        ) from None


def verify_receipts(texts: Sequence[str], now_ms: int) -> Verified:
    receipts = [
        _read(text, f"Receipt {n}" if len(texts) > 1 else "The receipt") for n, text in enumerate(texts, 1)
    ]
    found = dict.fromkeys(filter(None, (contradiction(*pair) for pair in combinations(receipts, 2))))
    return Verified(
        receipts=tuple(_statement(each, now_ms) for each in receipts),
        contradictions=tuple(
            f"{each.holon} signed two different {each.about}s for one task" for each in found
        ),
    )


@procedure("receipt.verify")
async def verify(
    call: Call, receipts: Annotated[Sequence[str], Field(min_length=1, max_length=100)]
) -> Verified:
    """Checks receipts' signatures, says what they show, and whether any two contradict each other."""
    return verify_receipts(receipts, call.runtime.clock.time_ms())


@query("receipt.export", offline=True)
def export(scope: Scope, id: TaskReference, *, by: Side | None = None) -> Statement:
    """The receipt of a rated task: of the requester's verdict if there is one, unless `by` says whose."""
    record = records.find(scope, id)
    for side in [by] if by else Side:
        key = receipt_intake.key_of(
            record.course.acceptance or b"", scope.id if side is record.side else record.peer
        )
        if (encoded := scope.get(evidence_store.RECEIPTS, key)) is not None:
            return _statement(open_receipt(encoded), scope.time_ms)
    raise HolonError(
        "refused",
        f"The task has no verdict{f' by its {by}' if by else ''} yet.",
        "`holon-node task rate` gives one.",
    )


@command("receipt.add")
def add(step: Step, receipt: str) -> Added:
    """Takes a receipt into the evidence. It weighs what its witness does here, which may be nothing."""
    read = _read(receipt)
    is_new = receipt_intake.keep(step, read, step.id, 1)
    receipt_intake.trim(step)
    return Added(new=is_new, statement=_statement(read, step.time_ms))
