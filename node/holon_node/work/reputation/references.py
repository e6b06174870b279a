"""References: the good verdicts that a holon shows about itself, when it connects or is found.

They tell a stranger whom the holon has worked with, so none is shown unless the owner says so. The viewer
keeps only those whose witness it already finds credible, so made-up witnesses cost it no room at all.
"""

from collections.abc import Iterator, Sequence
from itertools import islice

from holon_node.core.hooks import Audience
from holon_node.core.steps import Scope, Step
from holon_node.peering.connections import peers
from holon_node.work.reputation import evidence_store, receipt_intake, trimming
from holon_node.work.reputation.settings import SETTINGS
from holon_protocol import evidence
from holon_protocol.errors import Invalid
from holon_trust.receipts import open_receipt

OF_ONE_HOLON = 32  # that a viewer keeps


def candidates(scope: Scope, domain: str | None = None, viewer: str | None = None) -> list[bytes]:
    """The latest verdict of each witness in each domain, if it is good. The newest come first."""

    def each_usable() -> Iterator[bytes]:
        heard = set()
        for key, each in evidence_store.index_of(scope).verdicts_on(scope.id):
            if domain in (None, each.domain) and (each.witness, each.domain) not in heard:
                heard.add((each.witness, each.domain))
                if each.value > 0 and each.witness != viewer and not peers.is_outside(scope, each.witness):
                    receipt = scope.get(evidence_store.RECEIPTS, key)
                    if receipt is not None and len(receipt) <= evidence.REFERENCE_BYTES:
                        yield receipt

    return list(islice(each_usable(), evidence.REFERENCES))


def to_show(scope: Scope, audience: Audience) -> list[bytes]:
    setting = SETTINGS.of(scope).references
    if setting == "nobody" or (setting == "connections" and audience.holon is None):
        return []
    return candidates(scope, audience.domain, audience.holon)


def take(step: Step, subject: str, shown: Sequence[bytes]) -> None:
    credibility = evidence_store.index_of(step).credibility(step.time_ms)
    if not credibility or trimming.excess(step, b"references") > trimming.OVERFLOW:
        return
    for encoded in dict.fromkeys(shown):
        try:
            receipt = open_receipt(encoded)
        except Invalid:
            step.runtime.refused["bad-evidence"] += 1
            return  # no honest holon shows one, so the rest are not worth verifying
        if receipt.subject == subject and receipt.witness != step.id and credibility.get(receipt.witness):
            # At the last hop, since it was shown to us and not to our peers.
            receipt_intake.keep(step, receipt, subject, evidence.HOPS, as_reference=True)
    newest_first = sorted(
        evidence_store.references_of(step, subject).items(), key=lambda row: -row[1].time_ms
    )
    for key, testimony in newest_first[OF_ONE_HOLON:]:
        receipt_intake.drop(step, key, testimony)
    trimming.trim_if_full(step)
