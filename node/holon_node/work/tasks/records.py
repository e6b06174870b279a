"""What a holon keeps about each task. Saving one also keeps its timer and its indexes right."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field

from holon_node.core import history, spans
from holon_node.core.errors import HolonError, quoted
from holon_node.core.holons import open_known
from holon_node.core.steps import Entry, Scope, Step
from holon_node.core.tables import Table, bytes_table, number_table, often_read, table_of, trusted_table
from holon_node.core.timers import move_timer
from holon_node.peering.connections import peers
from holon_protocol.envelopes import Envelope
from holon_protocol.tasks import NEGOTIATING, OPEN, Course, Move, Side, State
from holon_protocol.terms import Remark, Work
from holon_protocol.values import Items, Trusted, Value
from holon_trust.credit import Settlement, settle

C = TypeVar("C", Work, Remark)

STREAM = "tasks"
TIMER = "task"
SHORT_ID = 6

# What each side may say about one task while it runs, and in verdicts. A remark counts as at least
# REMARK_BYTES. It bounds what a peer can store here without any permission.
TALK_BYTES = 64 * 1024 * 1024
REMARK_BYTES = 4096

_PARTS = {
    Move.OFFER: "offer",
    Move.COUNTER: "counter",
    Move.ACCEPT: "acceptance",
    Move.CANCEL: "cancel",
    **dict.fromkeys((Move.COMPLETE, Move.FAIL, Move.CANCELLED), "outcome"),
}


class Conditions(Trusted, frozen=True, kw_only=True):
    """The public terms, with the deadline by our own clock."""

    domain: str
    deadline_ms: int | None = None
    price: int = 0
    stake: int = 0


class Rating(Trusted, frozen=True, kw_only=True):
    verdict: Literal["good", "bad"]
    revision: int
    why: str
    time_ms: int
    answer: str = ""  # by the side that it is about


class Claim(Trusted, frozen=True, kw_only=True):
    """A function that `serve` runs has taken the task."""

    server: bytes
    idempotent: bool
    attempts: int = 1  # 0 if the node claimed it for a server that ended before it was told


class Record(Trusted, frozen=True, kw_only=True):
    id: str
    peer: str
    course: Course
    conditions: Conditions
    counter: Conditions | None = None
    offered_ms: int
    expires_ms: int | None = None
    overdue: bool = False
    result_error: str | None = None
    our_rating: Rating | None = None
    their_rating: Rating | None = None
    our_talk_bytes: int = 0
    their_talk_bytes: int = 0
    claim: Claim | None = None
    last_event: int | None = None
    question_event: int | None = None  # the worker's latest question, until the requester sends input
    progress_event: int | None = None
    pruned: bool = False
    inherited: bool = False  # its offer came to an earlier copy of this holon, which may have acted on it

    @property
    def side(self) -> Side:
        return self.course.side

    @property
    def state(self) -> State:
        return self.course.state

    def is_overdue(self, time_ms: int) -> bool:
        deadline_ms = self.conditions.deadline_ms
        return self.overdue or (
            deadline_ms is not None and time_ms >= deadline_ms and self.state is State.ACCEPTED
        )

    def is_late(self, time_ms: int) -> bool:
        """Whether it may be rated early: it is overdue, or has no deadline and an unanswered cancel."""
        return self.is_overdue(time_ms) or (
            self.conditions.deadline_ms is None and self.course.cancel is not None
        )

    @property
    def settlement(self) -> Settlement:
        ratings = {self.side: self.our_rating, self.side.other: self.their_rating}
        objects = {side: rating is not None and rating.verdict == "bad" for side, rating in ratings.items()}
        return settle(
            self.state,
            self.conditions.price,
            self.conditions.stake,
            requester_objects=objects[Side.REQUESTER],
            worker_objects=objects[Side.WORKER],
        )

    @property
    def timer_ms(self) -> int | None:
        if (state := self.course.state) in NEGOTIATING:
            return self.expires_ms
        return self.conditions.deadline_ms if state is State.ACCEPTED and not self.overdue else None


class Inquiry(Value):
    """This holon was restored, and is asking a peer how their tasks stand."""

    holon: str
    floor: Items[int]  # the epoch and number of our last envelope that is known to have reached it before
    epoch: int  # what we signed from this epoch on is not lost
    seq: int  # our last event before the inquiry
    is_asked: bool = False
    after: str | None = None  # the tasks up to this id have been compared


def _content_table(name: str, model: type[C]) -> Table[C]:
    return Table(
        name,
        lambda content: spans.dump_with_spans(content.plain()),
        lambda raw: model.model_validate(spans.load_with_spans(raw)),
    )


INQUIRIES = table_of("task_inquiries", Inquiry)  # by peer
TASKS = often_read(trusted_table("tasks", Record))
# Content can take megabytes, so it stays out of the record that each move rewrites.
OFFERS = often_read(_content_table("task_offers", Work))
COUNTERS = _content_table("task_counters", Work)
ENDINGS = often_read(_content_table("task_endings", Remark))
# The signed headers that a receipt is made of.
HEADERS = bytes_table("task_headers")
# For a task that we work on, those that we requested because of it.
SUBTASKS = bytes_table("subtasks")
OPEN_TASKS = bytes_table("open_tasks")
OPEN_COUNTS = often_read(number_table("open_task_counts"))

TaskReference = Annotated[str, Field(min_length=1, max_length=100, description="An id, or the end of one")]


def get(scope: Scope, task_id: str) -> Record | None:
    return scope.get(TASKS, task_id.encode())


def find(scope: Scope, reference: str) -> Record:
    typed = reference.strip().lower()
    if record := scope.get(TASKS, typed.encode(errors="replace") or b"?"):
        return record
    matches = []
    if len(typed) >= SHORT_ID:
        matches = [record for _, record in scope.scan(TASKS) if record.id.endswith(typed)]
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise HolonError(
            "ambiguous", f"{len(matches)} tasks end in {quoted(reference)}.", "Give the whole id."
        )
    raise HolonError(
        "unknown",
        f"{scope.holon.name} has no task {quoted(reference)}.",
        "`holon-node task list` lists them. One that was never accepted goes when its events are pruned.",
    )


def open_tasks(scope: Scope, after: bytes | None = None) -> Iterator[Record]:
    for key, _ in scope.scan(OPEN_TASKS, after=after):
        record = scope.get(TASKS, key)
        assert record is not None
        yield record


def open_count(scope: Scope, peer: str, side: Side) -> int:
    """The tasks that are open with that peer, in which we are on that side."""
    return scope.get(OPEN_COUNTS, f"{peer} {side}".encode()) or 0


def has_open(scope: Scope, peer: str) -> bool:
    return any(open_count(scope, peer, side) for side in Side)


def is_in_doubt(scope: Scope, record: Record) -> bool:
    """Whether the peer may yet tell us of moves that a restore made us forget."""
    inquiry = scope.get(INQUIRIES, record.peer.encode())
    return inquiry is not None and (record.inherited or record.state not in OPEN)


def part_of(move: Move, by: Side) -> str | None:
    """The name under which a move's signed header is stored, or None if it is not kept."""
    return f"{by}'s verdict" if move is Move.VERDICT else _PARTS.get(move)


def header_key(task_id: str, part: str) -> bytes:
    return f"{task_id} {part}".encode()


def subtasks(scope: Scope, task_id: str) -> list[Record]:
    """The tasks that we requested for this one, except those that were never agreed and are pruned."""
    keys = [key for key, _ in scope.scan(SUBTASKS, f"{task_id} ".encode())]
    return [record for key in keys if (record := scope.get(TASKS, key))]


def topic(holon_id: str, task_id: str) -> tuple[str, str, str]:
    return "task", holon_id, task_id


def save(step: Step, record: Record) -> Record:
    key = record.id.encode()
    old = step.get(TASKS, key)
    move_timer(step, TIMER, record.id, None if old is None else old.timer_ms, record.timer_ms)
    opened = (record.state in OPEN) - (old is not None and old.state in OPEN)
    if opened:
        step.put(OPEN_TASKS, key, b"" if opened > 0 else None)
        count = open_count(step, record.peer, record.side) + opened
        step.put(OPEN_COUNTS, f"{record.peer} {record.side}".encode(), count or None)
    step.put(TASKS, key, record)
    step.signal(topic(step.id, record.id))
    return record


def log(
    step: Step,
    record: Record,
    event_type: str,
    data: dict[str, Any],
    envelope: Envelope | None = None,
    *,
    streams: tuple[str, ...] = (),
) -> Record:
    """Saves the task and then records the event, so that what reacts to the event sees the new state."""
    about = {"peer": record.peer, "name": peers.name_of(step, record.peer), "side": record.side.value}
    event = Entry(event_type, {**about, **data}, (STREAM, *streams), record.id, record.last_event)
    seq = history.head(step).seq + 1
    if event_type == "task.progress":
        record = record.changed(progress_event=seq)
    elif event_type in ("task.asked", "task.input"):
        record = record.changed(question_event=seq if event_type == "task.asked" else None)
    saved = save(step, record.changed(last_event=seq))
    history.record(step, event, envelope)
    return saved


def header(scope: Scope, record: Record, part: str) -> Envelope | None:
    signed = scope.get(HEADERS, header_key(record.id, part))
    return None if signed is None else open_known(scope.view, signed)
