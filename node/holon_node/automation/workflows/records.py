"""The rows that a holon keeps about each run, and their indexes."""

from collections.abc import Iterator
from itertools import islice
from typing import Annotated, Any, Literal

from pydantic import Field
from pydantic_core import from_json, to_json

from holon_node.automation.workflows.countdowns import Countdown
from holon_node.automation.workflows.states import OPEN, RunState, TrackState
from holon_node.core.errors import HolonError
from holon_node.core.steps import Cause, Scope, Step
from holon_node.core.tables import Table, bytes_table, number_key, number_table, table_of
from holon_protocol.attachments import File
from holon_protocol.values import Items, Value

STREAM = "runs"
OPEN_RUNS = 1000  # of one group
ENDED_RUNS = 1000  # a holon keeps this many completed runs, and as many failed or cancelled ones

RunId = Annotated[int, Field(ge=1, lt=2**63, description="The number of its run.started event")]


class Fault(Value):
    kind: str
    message: str
    track: str | None = None
    line: int | None = None


class Wait(Value):
    what: Literal["task", "event", "time", "approval", "retry"]
    text: str  # for people
    task: str | None = None
    tasks: Items[str] = ()  # any event of one of these ends it
    until: Items[str] = ()
    event: dict[str, Any] | None = None  # a subscription
    after: int = 0
    countdown: Countdown | None = None
    at_ms: int | None = None
    files: Items[File] = ()  # that the owner is asked to approve


class Progress(Value):
    """Where one track of a run stands."""

    state: TrackState = "pending"
    attempt: int = 1
    round: int = 1
    laps: int = 0  # of the loop that it closes
    cut_short: int = 0  # how often the node stopped while it ran
    turn: int = 0  # identifies its present execution, so that a stopped one cannot store a result
    life: bytes = b""  # `Dispatcher.life` when it began to run
    heard: int = 0  # a wait that follows it takes events after this one
    told: int = 0  # the event of its latest alert
    wait: Wait | None = None
    limit: Countdown | None = None
    fault: Fault | None = None
    output: str = ""


class Seen(Value):
    """What a sensor read when a run's code asked."""

    sensor: str
    value: float | None = None
    unit: str
    time_ms: int | None = None


class Run(Value):
    id: int
    group: str
    definition: bytes
    event: int
    chain: str
    depth: int
    started_ms: int
    last_event: int
    tracks: dict[str, Progress]
    state: RunState = "queued"
    ended_ms: int | None = None
    turns: int = 0
    last_done: str | None = None
    task: str | None = None  # the offer that it serves
    accepted: Items[str] = ()  # tasks that its code accepted
    offered: Items[str] = ()
    files: Items[File] = ()  # that its agents attached, to go with its result
    file_events: Items[int] = ()  # that name files which it still needs, and so keep them
    limit: Countdown | None = None
    grace: Countdown | None = None  # while it is interrupted, and somebody waits for its work
    timer_ms: int | None = None
    fault: Fault | None = None
    seen: Items[Seen] = ()  # what its tracks have read since it last acted

    @property
    def source(self) -> str:
        return f"group:{self.group}"

    @property
    def duties(self) -> tuple[str, ...]:
        """The tasks that it works on."""
        return tuple(dict.fromkeys(filter(None, (self.task, *self.accepted))))

    def cause(self, event: int | None = None) -> Cause:
        return Cause(event=event or self.last_event, chain=self.chain, depth=self.depth)


class OnceCall(Value):
    """One entry of a track's journal."""

    name: str
    fingerprint: bytes
    arguments: str  # shortened, for people
    state: Literal["begun", "done", "failed"]
    result: bytes | None = None  # JSON; None if it was too large to keep
    harmless: bool = False  # it failed, and is known to have done nothing


class SavedAccess(Value):
    """One read or change of `saved` by a track."""

    fingerprint: bytes
    result: bytes  # JSON


OVERFLOW = SavedAccess(fingerprint=b"", result=b"")  # stored at position 0 once there are too many


class Memo(Value):
    """A track's checkpoint. Its journal holds only the calls since then."""

    data: bytes  # JSON
    done: bytes | None = None  # how its wait ended, as JSON
    failed: bytes | None = None


RUNS = table_of("runs", Run)
VALUES = bytes_table("run_values")
CALLS = table_of("run_calls", OnceCall)
SAVED_ACCESSES = table_of("run_recalls", SavedAccess)
MEMOS = table_of("run_memos", Memo)
OPEN_INDEX = bytes_table("open_runs")  # by group, state and id
ENDED_INDEX = bytes_table("ended_runs")  # by whether it completed, and its last event
COUNTS = number_table("run_counts")


def get(scope: Scope, run_id: int) -> Run | None:
    return scope.get(RUNS, number_key(run_id))


def find(scope: Scope, run_id: int) -> Run:
    if (run := get(scope, run_id)) is None:
        fix = f"`holon-node runs` lists those that are kept, and `holon-node why {run_id}` may tell of it."
        raise HolonError("unknown", f"{scope.holon.name} has no run {run_id}.", fix)
    return run


def track_key(run_id: int, track: str) -> bytes:
    return number_key(run_id) + track.encode() + b"\0"


def values(scope: Scope, run_id: int) -> dict[str, Any]:
    return {key[:-1].decode(): from_json(raw) for key, raw in scope.scan(VALUES, number_key(run_id))}


def keep_value(step: Step, run_id: int, track: str, value: Any) -> None:
    step.put(VALUES, track_key(run_id, track), to_json(value))


def calls(scope: Scope, run_id: int, track: str) -> list[OnceCall]:
    return [each for _, each in scope.scan(CALLS, track_key(run_id, track))]


def call_in_doubt(scope: Scope, run_id: int, track: str) -> str | None:
    """The name of a `once` call that has begun, and whose outcome is not recorded."""
    made = calls(scope, run_id, track)
    return made[-1].name if made and made[-1].state == "begun" else None


def keep_call(step: Step, run_id: int, track: str, position: int, call: OnceCall | None) -> None:
    step.put(CALLS, track_key(run_id, track) + number_key(position), call)


def start_journal(step: Step, run_id: int, track: str, memo: Memo | None = None) -> None:
    """Forgets the track's calls, so that it makes them anew."""
    key = track_key(run_id, track)
    step.clear(CALLS, key)
    step.clear(SAVED_ACCESSES, key)
    if memo is not None or step.get(MEMOS, key) is not None:
        step.put(MEMOS, key, memo)


def ids_in(scope: Scope, group: str, state: RunState) -> Iterator[int]:
    return (int.from_bytes(key) for key, _ in scope.scan(OPEN_INDEX, f"{group} {state} ".encode()))


def open_ids(scope: Scope) -> list[int]:
    return sorted(int.from_bytes(key[-8:]) for key, _ in scope.scan(OPEN_INDEX))


def open_count(scope: Scope, group: str) -> int:
    return scope.get(COUNTS, group.encode()) or 0


def has_slot(scope: Scope, group: str, concurrency: int) -> bool:
    """A held holon has no slots, since another copy of it may be doing the same work."""
    busy = sum(1 for _ in islice(ids_in(scope, group, "running"), concurrency))
    return busy < concurrency and scope.holon.hold is None


def _listing(run: Run) -> tuple[Table[bytes], bytes, bytes]:
    """Its index, its key there, and what it counts towards."""
    if run.state in OPEN:
        return OPEN_INDEX, f"{run.group} {run.state} ".encode() + number_key(run.id), run.group.encode()
    bucket = b"+" if run.state == "completed" else b"-"
    return ENDED_INDEX, bucket + number_key(run.last_event), bucket


def _list(step: Step, run: Run, change: int) -> int:
    index, key, counter = _listing(run)
    step.put(index, key, number_key(run.id) if change > 0 else None)
    count = (step.get(COUNTS, counter) or 0) + change
    step.put(COUNTS, counter, count or None)
    return count


def save(step: Step, run: Run) -> None:
    old = get(step, run.id)
    if old == run:
        return
    step.put(RUNS, number_key(run.id), run)
    if old is not None and _listing(old) == _listing(run):
        return
    if old is not None:
        _list(step, old, -1)
    if _list(step, run, +1) > ENDED_RUNS and run.state not in OPEN:
        _, oldest = next(step.scan(ENDED_INDEX, _listing(run)[2]))
        _list(step, find(step, int.from_bytes(oldest)), -1)
        step.put(RUNS, oldest, None)
        for table in (VALUES, CALLS, SAVED_ACCESSES, MEMOS):
            step.clear(table, oldest)
