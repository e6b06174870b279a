"""Receipts as text: what one shows, and verifying some with no node at all."""

from collections.abc import Sequence
from datetime import datetime
from itertools import combinations

from holon_node.core.errors import HolonError
from holon_node.core.reports import Report, as_time
from holon_protocol.errors import Invalid
from holon_protocol.tasks import State
from holon_trust.receipts import Receipt, contradiction, read_receipt, write_receipt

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
    answer: str = ""  # the subject's own words on the verdict


class Verified(Report):
    receipts: tuple[Statement, ...]
    contradictions: tuple[str, ...]


def statement_of(receipt: Receipt, now_ms: int) -> Statement:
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
        answer=receipt.answer.text if receipt.answer else "",
    )


def parse_receipt(text: str, which: str = "The receipt") -> Receipt:
    try:
        return read_receipt(text)
    except Invalid as error:
        raise HolonError(
            "invalid", f"{which} does not verify: {error}.", "Ask for a whole, unaltered copy."
        ) from None


def verify_receipts(texts: Sequence[str], now_ms: int) -> Verified:
    receipts = [
        parse_receipt(text, f"Receipt {n}" if len(texts) > 1 else "The receipt")
        for n, text in enumerate(texts, 1)
    ]
    found = dict.fromkeys(filter(None, (contradiction(*pair) for pair in combinations(receipts, 2))))
    return Verified(
        receipts=tuple(statement_of(each, now_ms) for each in receipts),
        contradictions=tuple(
            f"{each.holon} signed two different {each.about}s for one task" for each in found
        ),
    )
