"""Makes the tables of tasks agree again after `repair`. The peers then tell of the tasks that are missing."""

from collections.abc import Set

from holon_node.core.steps import Step
from holon_node.peering.channels import routes
from holon_node.work.tasks import records
from holon_protocol.tasks import OPEN, State
from holon_protocol.terms import Remark, Work

LOST = "(lost to damage)"


def repair(step: Step, lost: Set[str]) -> None:
    # Unlike a restore, damage may have taken a task of any age. The recovery that follows keeps this floor.
    for peer, route in list(step.scan(routes.ROUTES)) if records.TASKS.name in lost else ():
        if route.seat is not None:
            step.put(records.INQUIRIES, peer, records.Inquiry(holon=step.id, floor=(0, 0), epoch=0, seq=0))
    step.clear(records.OPEN_TASKS)
    step.clear(records.OPEN_COUNTS)
    for key in [key for key, _ in step.scan(records.TASKS)]:
        record = step.get(records.TASKS, key)
        assert record is not None
        if record.state in OPEN:  # saved anew, it is listed and counted, and gets its timer
            step.put(records.TASKS, key, None)
            records.save(step, record)
        # Or the task would seem to have had no goal, or no result.
        if records.OFFERS.name in lost and not _has(step, records.OFFERS.name, key):
            step.put(records.OFFERS, key, Work(goal=LOST))
        is_completed = record.state is State.COMPLETED
        if records.ENDINGS.name in lost and is_completed and not _has(step, records.ENDINGS.name, key):
            step.put(records.ENDINGS, key, Remark(text=LOST))


def _has(step: Step, table: str, key: bytes) -> bool:
    """Past the transaction, which would keep each of these large rows in memory."""
    return step.runtime.store.get(table, step.prefix + key) is not None
