"""Mutual credit. There is no currency: price and stake move a balance between just two holons."""

from dataclasses import dataclass

from holon_protocol.tasks import State
from holon_trust.assessment import Assessment
from holon_trust.policy import KEEPS_FAILING_WEIGHT, open_task_limit


@dataclass(frozen=True, slots=True)
class Settlement:
    """What one task does to the balance. It follows from signed headers alone, so both sides agree."""

    to_worker: int = 0  # negative for a forfeited stake
    disputed: bool = False
    at_issue: int = 0  # it moves nothing, and counts against the limit on both sides


def settle(
    state: State, price: int, stake: int, *, requester_objects: bool, worker_objects: bool
) -> Settlement:
    """A side objects if its latest verdict is bad."""
    if state is State.FAILED:
        # The worker signed the failure, so the stake moves. Its own bad verdict blames the requester.
        to_worker, disputed = -stake, worker_objects
    else:
        to_worker = price if state is State.COMPLETED and not requester_objects else 0
        disputed = requester_objects or worker_objects
    return Settlement(to_worker, disputed, max(price, stake) if disputed else 0)


def credit_limit(assessment: Assessment, *, first: int, step: int, most: int) -> int:
    """How much a peer may come to owe: `first` for a stranger, `step` more for each good task.

    Only own experience counts, since hearsay can be arranged for any number of fresh identities.
    """
    if open_task_limit(assessment) == 0:
        return 0
    own = assessment.own
    if own.score < 0.5:
        return min(most, round(first * max(0.0, 1 - own.bad / KEEPS_FAILING_WEIGHT)))
    return min(most, first + round(step * own.good * (2 * own.score - 1)))
