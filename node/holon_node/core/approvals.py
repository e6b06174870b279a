"""The one queue of things that wait for the owner's yes or no."""

from itertools import islice

from holon_node.core.steps import Scope, Step
from holon_node.core.tables import table_of
from holon_protocol.values import Value

# For each kind, so that a flood of one kind cannot crowd out another.
WAITING = 100


class Approval(Value):
    kind: str
    subject: str
    time_ms: int
    note: str = ""


APPROVALS = table_of("approvals", Approval)


def _key(kind: str, subject: str = "") -> bytes:
    return b"%s\0%s" % (kind.encode(), subject.encode())


def ask_owner(step: Step, kind: str, subject: str, note: str = "") -> bool:
    """Queues a question, and returns False if the queue is full. Asking again changes nothing."""
    if is_waiting(step, kind, subject):
        return True
    if len(list(islice(step.scan(APPROVALS, _key(kind)), WAITING))) >= WAITING:
        return False
    step.put(
        APPROVALS, _key(kind, subject), Approval(kind=kind, subject=subject, time_ms=step.time_ms, note=note)
    )
    return True


def is_waiting(scope: Scope, kind: str, subject: str) -> bool:
    return scope.get(APPROVALS, _key(kind, subject)) is not None


def settle(step: Step, kind: str, subject: str) -> None:
    if is_waiting(step, kind, subject):
        step.put(APPROVALS, _key(kind, subject), None)


def waiting(scope: Scope, kind: str) -> list[Approval]:
    return sorted((each for _, each in scope.scan(APPROVALS, _key(kind))), key=lambda each: each.time_ms)
