"""Remembers how runs and tasks ended, in the transaction that records it, so it costs no commit."""

from collections.abc import Callable

from holon_node.accountabilities import monitors
from holon_node.accountabilities.settings import SECTION
from holon_node.accountabilities.tables import MEMORIES, OUTCOMES, Memory
from holon_node.core.durations import duration_ms
from holon_node.core.steps import Entry, Step
from holon_node.work.tasks import records

_ENDINGS = ("task.withdrawn", "task.expired")
# By `until`: the events that end a task's wait, and what each counts as if it came in time. None is neither:
# a requester that withdraws early, or gives an offer a moment to live, must not break the worker's record.
_TASK_EVENTS: dict[str, dict[str, bool | None]] = {
    "answered": {"task.accepted": True, "task.rejected": True, "task.countered": True}
    | dict.fromkeys(_ENDINGS),
    "completed": {"task.completed": True, "task.failed": False}
    | dict.fromkeys((*_ENDINGS, "task.rejected", "task.cancelled")),
}


def reconfigure(step: Step, entry: Entry) -> None:
    declared = SECTION.of(step).named
    stored = {key.decode(): memory for key, memory in step.scan(MEMORIES)}
    for name in stored.keys() - declared.keys():
        step.put(MEMORIES, name.encode(), None)
    for name, each in declared.items():
        if (old := stored.get(name)) is None or old.subject != each.subject:
            declared_ms = old.declared_ms if old else step.time_ms
            memory = Memory(subject=each.subject, declared_ms=declared_ms, succeeded_ms=step.time_ms)
            step.put(MEMORIES, name.encode(), memory)
    if declared or stored:
        monitors.restart(step, entry)


def _note(step: Step, name: str, is_good: bool) -> None:
    if (memory := step.get(MEMORIES, name.encode())) is not None:
        time_s = max(1, step.time_ms // 1000)
        outcomes = (*memory.outcomes, time_s if is_good else -time_s)[-OUTCOMES:]
        succeeded_ms = step.time_ms if is_good else memory.succeeded_ms
        step.put(MEMORIES, name.encode(), memory.changed(outcomes=outcomes, succeeded_ms=succeeded_ms))
        monitors.nudge(step)


def _run_ended(step: Step, entry: Entry) -> None:
    for name, each in SECTION.of(step).named.items():
        if each.group == entry.data["group"]:
            _note(step, name, entry.type == "run.completed")


def _task_moved(step: Step, entry: Entry) -> None:
    if entry.data["side"] != "worker":
        return
    for name, each in SECTION.of(step).named.items():
        if not each.within or not (task := records.get(step, entry.task or "?")):
            continue
        if not each.covers(task.conditions.domain):
            continue
        monitors.nudge(step)
        # After a counter-offer, it is the requester that keeps the task waiting.
        is_our_wait = task.counter is None or entry.type == "task.countered"
        if entry.type in _TASK_EVENTS[each.until] and is_our_wait:
            is_late = step.time_ms - task.offered_ms > duration_ms(each.within)
            if (is_good := False if is_late else _TASK_EVENTS[each.until][entry.type]) is not None:
                _note(step, name, is_good)


REACTIONS: dict[str, Callable[[Step, Entry], None]] = {
    "config.changed": reconfigure,
    **dict.fromkeys(("run.completed", "run.failed"), _run_ended),
    **dict.fromkeys(("task.offered", *_TASK_EVENTS["answered"], *_TASK_EVENTS["completed"]), _task_moved),
}
