"""After `repair`: a verdict counts only with its receipt, and the log names only verdicts that are left."""

from collections.abc import Set

from holon_node.core.steps import Step
from holon_node.work.reputation.evidence_store import LOG, RECEIPTS, REFERENCES, TESTIMONIES


def repair(step: Step, lost: Set[str]) -> None:
    verdicts, receipts = {key for key, _ in step.scan(TESTIMONIES)}, {key for key, _ in step.scan(RECEIPTS)}
    for key in verdicts ^ receipts:
        step.put(TESTIMONIES, key, None)
        step.put(RECEIPTS, key, None)
    whole = verdicts & receipts
    for place in [place for place, key in step.scan(LOG) if key not in whole]:
        step.put(LOG, place, None)
    listed = {each.subject.encode() + key for key, each in step.scan(TESTIMONIES) if each.reference}
    for key in [key for key, _ in step.scan(REFERENCES) if key not in listed]:
        step.put(REFERENCES, key, None)
