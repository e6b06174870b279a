"""Why a task waits for a person, and an index of all the tasks that do."""

from bisect import bisect_left, insort
from collections.abc import Iterator
from itertools import islice
from typing import Literal, NamedTuple, get_args

from holon_node.automation.workflows import operations as workflow_operations
from holon_node.core import history
from holon_node.core.steps import Scope, Step
from holon_node.dashboard import logins
from holon_node.dashboard.inbox import marks, rows
from holon_node.dashboard.inbox.task_order import TaskOrder
from holon_node.work.tasks import Record, records
from holon_protocol.tasks import Side, State
from holon_protocol.teams import MEMBERSHIP

# A decision waits until it is made, news until it is seen, and a result until it is rated or let go.
Decision = Literal["approval", "question", "counter", "offer"]
Clearable = Literal["answer", "overdue", "failure", "verdict", "result"]
Kind = Decision | Clearable

DECISIONS: tuple[Kind, ...] = get_args(Decision)
CLEARABLE: tuple[Clearable, ...] = get_args(Clearable)
KINDS: tuple[Kind, ...] = (*DECISIONS, *CLEARABLE)

_FAILURES = {
    Side.REQUESTER: (State.FAILED, State.REJECTED, State.EXPIRED),
    Side.WORKER: (State.CANCELLED,),
}
_REMARKS = 200  # of a task's latest events, among which news is looked for
# The events that bring each kind of news. So does a correction after a restore.
_BROUGHT_BY: dict[Kind, tuple[str, ...]] = {
    "answer": ("task.input",),
    "overdue": ("task.overdue",),
    "failure": ("task.failed", "task.rejected", "task.expired", "task.cancelled"),
    "verdict": ("task.rated",),
    "result": ("task.completed",),
}


class Reason(NamedTuple):
    kind: Kind
    version: int = 1  # news of a higher version waits again


def _decision(record: Record) -> Kind | None:
    if record.course.cancel is not None:
        return None
    if record.side is Side.WORKER:
        if workflow_operations.is_question(record):
            return "approval"
        return "offer" if record.state is State.OFFERED else None
    if record.state is State.ACCEPTED and record.question_event is not None:
        return "question"
    return "counter" if record.state is State.COUNTERED else None


def _news(scope: Scope, record: Record) -> Iterator[Reason]:
    if record.conditions.domain == MEMBERSHIP:  # the node recruits by itself, and alerts if it cannot
        return
    if record.state is State.ACCEPTED:
        if record.side is Side.WORKER and record.their_talk_bytes:
            latest = islice(rows.seqs_before(scope, history.by_task(record.id), None), _REMARKS)
            if seq := next((each for each in latest if rows.has_type(scope, each, "task.input")), None):
                yield Reason("answer", seq)
        if record.overdue and record.course.cancel is None:
            yield Reason("overdue")
    if record.our_rating is None and record.state in _FAILURES[record.side]:
        # An offer that lapsed only by our own clock may yet be accepted, and then fail.
        yield Reason("failure", 1 if record.course.acceptance is None else 2)
    if (theirs := record.their_rating) is not None and theirs.verdict == "bad" and not theirs.answer:
        yield Reason("verdict", theirs.revision)
    if record.our_rating is None and (record.side, record.state) == (Side.REQUESTER, State.COMPLETED):
        yield Reason("result")


def reason_for(scope: Scope, record: Record) -> Reason | None:
    """Only a person gets news. Another holon's own code follows its tasks."""
    if (kind := _decision(record)) is not None:
        return Reason(kind)
    for each in _news(scope, record) if logins.is_person(scope.holon) else ():
        is_unseen = each.version > marks.get(scope, marks.of_task(record.id, each.kind))
        if is_unseen and not _was_cleared(scope, record, each.kind):
            return each
    return None


def _was_cleared(scope: Scope, record: Record, kind: Kind) -> bool:
    """With all news of its kind. Another sort of step, such as progress, does not bring it back."""
    if not (through := marks.get(scope, marks.of_kind(kind))):
        return False
    if (record.last_event or 0) <= through:
        return True
    since = list(islice(rows.seqs_after(scope, history.by_task(record.id), through), _REMARKS))
    types = (*_BROUGHT_BY[kind], "task.reconciled")
    # With no event at all they were pruned, and with too many some were not looked at.
    return 0 < len(since) < _REMARKS and not any(rows.has_type(scope, seq, t) for seq in since for t in types)


def mark_seen(step: Step, record: Record, *, with_result: bool) -> None:
    for each in list(_news(step, record)):
        if with_result or each.kind != "result":
            marks.raise_to(step, marks.of_task(record.id, each.kind), each.version)


class WaitingTasks:
    """Reads every task once, newest first, and from then on each task that an event names."""

    def __init__(self, scope: Scope) -> None:
        self.through = history.head(scope).seq
        self._table = records.TASKS if logins.is_person(scope.holon) else records.OPEN_TASKS
        self._read_back_to: bytes | None = None
        self._has_read_all = False
        # Each kind's tasks, in the order of their last events.
        self._by_kind: dict[Kind, list[tuple[int, str]]] = {kind: [] for kind in KINDS}
        self._by_task: dict[str, tuple[Kind, int]] = {}
        self.order = TaskOrder()  # of all the tasks that it reads, whether or not they wait

    def count(self, *kinds: Kind) -> int:
        return sum(len(self._by_kind[each]) for each in kinds)

    def newest(self, kind: Kind, most: int, before: int | None = None) -> list[tuple[int, str]]:
        listed = self._by_kind[kind]
        end = len(listed) if before is None else bisect_left(listed, (before, ""))
        return listed[max(0, end - most) : end][::-1]

    def advance(self, scope: Scope) -> bool:
        """Does one slice of work, and returns whether the index is current."""
        is_current = self._follow(scope)
        if not self._has_read_all:
            keys = list(islice(rows.keys_before(scope, self._table, self._read_back_to), rows.SLICE_ROWS))
            for key in keys:
                self.refresh(scope, key.decode())
                self._read_back_to = key
            self._has_read_all = len(keys) < rows.SLICE_ROWS
        return is_current and self._has_read_all

    def _follow(self, scope: Scope) -> bool:
        if self.through == (last := history.head(scope).seq):
            return True
        named, read_bytes = set[str](), 0
        for count, seq in enumerate(
            rows.seqs_after(scope, history.by_stream(records.STREAM), self.through), 1
        ):
            event, size = rows.event_and_size(scope, seq)
            if event is not None and event.task is not None:
                named.add(event.task)
            read_bytes += size
            if count >= rows.SLICE_ROWS or read_bytes >= rows.SLICE_BYTES:
                last = seq
                break
        for task in named:
            self.refresh(scope, task)
        self.through = last
        return last == history.head(scope).seq

    def refresh(self, scope: Scope, task: str) -> None:
        self.forget(task)
        if (record := rows.task(scope, task.encode())) is None:
            return
        self.order.note(record)
        if reason := reason_for(scope, record):
            self._by_task[task] = (reason.kind, seq := record.last_event or 0)
            insort(self._by_kind[reason.kind], (seq, task))

    def forget(self, task: str) -> None:
        self.order.forget(task)
        if (entry := self._by_task.pop(task, None)) is not None:
            listed = self._by_kind[entry[0]]
            del listed[bisect_left(listed, (entry[1], task))]
