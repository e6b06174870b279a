"""Remembers which task was a peer's retrial, so that one pause earns one task and no more.

The pure rule sees only verdicts. Without this record, a retrial that nobody rates could be repeated for ever.
It is written in the commit of our offer or acceptance, so neither a restart nor a second caller gets another.
"""

from holon_node.core.steps import Scope, Step
from holon_node.core.tables import table_of
from holon_node.work.tasks import Record, records
from holon_protocol.tasks import OPEN
from holon_protocol.values import Value
from holon_trust.decision import FIRST_PAUSE_SECONDS

_PAUSE_MS = round(FIRST_PAUSE_SECONDS * 1000)


class Retrial(Value):
    task: str
    time_ms: int


RETRIALS = table_of("retrials", Retrial)  # the latest, by peer and domain


def note(step: Step, record: Record) -> None:
    key = f"{record.peer} {record.conditions.domain}".encode()
    step.put(RETRIALS, key, Retrial(task=record.id, time_ms=step.time_ms))


def awaited(scope: Scope, peer: str, domain: str | None) -> tuple[Record, int | None] | None:
    """The retrial that stands in the way of another, and for how many milliseconds if it has ended."""
    retrial = scope.get(RETRIALS, f"{peer} {domain}".encode())
    if retrial is None or (record := records.get(scope, retrial.task)) is None:
        return None
    if record.our_rating is not None and record.our_rating.verdict == "good":
        return None
    # By the worker's own word: an offer that has expired only by our clock may yet have been accepted.
    if record.course.announced in OPEN and record.our_rating is None:
        return record, None
    left_ms = retrial.time_ms + _PAUSE_MS - scope.time_ms
    return (record, left_ms) if record.course.acceptance is not None and left_ms > 0 else None
