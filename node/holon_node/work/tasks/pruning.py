"""Which events of a task must be kept, and what remains of the task once they are pruned."""

from holon_node.core import history
from holon_node.core.hooks import Expired
from holon_node.core.steps import Scope, Step
from holon_node.work.tasks import records
from holon_node.work.tasks.records import Record
from holon_protocol.tasks import OPEN
from holon_protocol.terms import Work


def is_current(scope: Scope, event: Expired) -> bool:
    """A task's events are kept until the worker has ended it, and its last event has expired too."""
    record = None if event.task is None else records.get(scope, event.task)
    if record is None:
        return False
    is_of_thread = event.type.startswith("task.")
    return record.course.announced in OPEN or (is_of_thread and (record.last_event or 0) > event.through)


def shrink(step: Step, event: Expired) -> None:
    record = None if event.task is None else records.get(step, event.task)
    if record is None:
        return
    if event.type.startswith("task.") and not record.pruned:
        _drop_input(step, record)
    # With no agreement there is no result, receipt or balance, now or later.
    is_agreed = record.course.acceptance is not None
    if not is_agreed and next(step.scan(history.INDEX, history.by_task(record.id)), None) is None:
        _forget(step, record)


def _drop_input(step: Step, record: Record) -> None:
    key = record.id.encode()
    if (work := step.get(records.OFFERS, key)) is not None:
        step.put(records.OFFERS, key, Work(goal=work.goal, follows=work.follows))
    step.put(records.COUNTERS, key, None)
    step.put(records.TASKS, key, record.changed(pruned=True))


def _forget(step: Step, record: Record) -> None:
    key, prefix = record.id.encode(), f"{record.id} ".encode()
    step.put(records.TASKS, key, None)
    step.put(records.OFFERS, key, None)
    step.put(records.ENDINGS, key, None)
    step.clear(records.HEADERS, prefix)
    step.clear(records.SUBTASKS, prefix)
