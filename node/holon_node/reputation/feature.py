"""`trust`, from the holon's own verdicts."""

from holon_node.connections import peers
from holon_node.core.features import Feature
from holon_node.core.operations import query
from holon_node.core.reports import Reference, Report, TypedDomain
from holon_node.core.steps import Entry, Scope, Step
from holon_node.core.tables import table_of
from holon_node.tasks import records
from holon_protocol.values import Value
from holon_trust import Evidence, Opinion


class _Verdict(Value):
    domain: str
    good: bool
    time_ms: int


VERDICTS = table_of("verdicts", _Verdict)


class Trust(Report):
    name: str
    id: str
    domain: str | None
    score: float
    confidence: float
    good: int
    bad: int


def _rated(step: Step, entry: Entry) -> None:
    record = records.get(step, entry.task or "")
    if record is not None and (rating := record.our_rating) is not None:
        verdict = _Verdict(
            domain=record.conditions.domain, good=rating.verdict == "good", time_ms=rating.time_ms
        )
        step.put(VERDICTS, record.peer.encode() + record.id.encode(), verdict)


@query("trust")
def trust(scope: Scope, peer: Reference, *, domain: TypedDomain | None = None) -> Trust:
    """How far this holon trusts a peer, in one domain or in all."""
    found = peers.find_peer(scope, peer)
    verdicts = {task: v for task, v in scope.scan(VERDICTS, found.id.encode()) if domain in (None, v.domain)}
    evidence = Evidence(
        Opinion(
            scope.id,
            found.id,
            v.domain,
            1 if v.good else -1,
            min(v.time_ms, scope.time_ms) / 1000,
            task.decode(),
        )
        for task, v in verdicts.items()
    )
    assessed = evidence.assess(viewer=scope.id, subject=found.id, domain=domain, now=scope.time_ms / 1000)
    good = sum(each.good for each in verdicts.values())
    return Trust(
        name=found.name,
        id=found.id,
        domain=domain,
        score=assessed.score,
        confidence=assessed.confidence,
        good=good,
        bad=len(verdicts) - good,
    )


REPUTATION = Feature(operations=(trust,), tables=(VERDICTS,), reactions={"task.rated": _rated})
