"""Records each `once` call of a track, so that running the track again repeats none of them.

A call that is one transaction here, such as `emit` or `send`, is recorded in that transaction and can
never be in doubt. Any other is recorded before it begins and after it ends, except a *repeatable* one,
such as a question to a model: that is recorded only after it ends, and so is made again if it was cut short.
"""

import json
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import trio
from pydantic_core import from_json, to_json

from holon_node.automation.sandbox import Act, call_errors
from holon_node.automation.workflows import dispatcher, records, task_duties
from holon_node.automation.workflows.dispatcher import Execution
from holon_node.automation.workflows.records import OVERFLOW, SAVED_ACCESSES, Memo, OnceCall, Run, SavedAccess
from holon_node.core.errors import HolonError
from holon_node.core.features import features_of
from holon_node.core.joint_decisions import Joint
from holon_node.core.operations import EXPOSED, Call
from holon_node.core.steps import Step
from holon_node.core.tables import number_key
from holon_protocol.encoding import digest

T = TypeVar("T")

CALLS = 1000  # in one track
KEPT_BYTES = 1024 * 1024  # of their results
SAVED_BYTES = 4 * 1024 * 1024  # of the reads and changes of `saved` that one track records
RETRY_S = 5.0

_ARGUMENT_CHARACTERS = 500
_ENTRY_BYTES = 256


def run_of(step: Step, execution: Execution) -> Run | None:
    """None once this execution has been stopped."""
    run = records.get(step, execution.run)
    progress = None if run is None else run.tracks.get(execution.track)
    return run if progress and progress.state == "running" and progress.turn == execution.turn else None


async def decide_with_retry(call: Call, decide: Callable[[Step], T]) -> T:
    """Retries while the store cannot commit, so that a full disk delays a run and does not fail it."""
    while True:
        try:
            return await call.decide(decide)
        except HolonError as error:
            if error.code != "storage" or call.runtime.writer.failure is None:
                raise
        await trio.sleep(RETRY_S)


@dataclass(frozen=True)
class RecordingCall(Call):
    """While `also` holds a function, it wraps each decision, to record the call in the same transaction."""

    execution: Execution | None = None
    also: list[Callable[[Callable[[Step], Any], Step], Any]] = field(default_factory=list)

    async def decide(self, decide: Callable[[Step], T], joint: Joint | None = None) -> T:
        """No decision is joint, since each has its own record."""
        plain = Call(self.runtime, self.acting, self.source, self.cause)
        return await (
            decide_with_retry(plain, partial(self.also[0], decide)) if self.also else plain.decide(decide)
        )


def _difference(earlier: OnceCall, now: OnceCall) -> str:
    """Names the arguments without their values, since it goes into an alert. `runs show` has those."""
    if earlier.name != now.name:
        return f"called {now.name} in place of {earlier.name}"
    try:
        old, new = json.loads(earlier.arguments), json.loads(now.arguments)
        names = sorted(name for name in {*old, *new} if old.get(name) != new.get(name))
    except ValueError:  # too long to be kept whole
        names = []
    return f"called {now.name} with a change in {' and '.join(names) or 'its arguments'}"


def _is_repeatable(call: OnceCall) -> bool:
    return call.name in EXPOSED and EXPOSED[call.name].repeatable


class Journal:
    def __init__(
        self,
        call: RecordingCall,
        execution: Execution,
        stop: Callable[[], None],
        also_store: Callable[[Step], None],
        before_acting: Callable[[Step, Run], Run],
    ) -> None:
        self._call = call
        self._execution = execution
        self._stop = stop
        self._also_store = also_store  # writes the pending reads of `saved` with each entry
        self._before_acting = before_acting
        self._earlier = records.calls(call.scope(), execution.run, execution.track)
        self._position = 0
        self._kept_bytes = sum(len(each.result or b"") for each in self._earlier)
        self.doubt: str | None = None  # why the track was stopped, and must not simply run again

    async def around_once(self, name: str, arguments: dict[str, Any], act: Act) -> Any:
        if (position := self._position) >= CALLS:
            raise HolonError("refused", f"A track may make {CALLS:,} `once` calls.", "Use a loop of tracks.")
        self._position += 1
        text = json.dumps(arguments, sort_keys=True, ensure_ascii=False, default=str)
        fingerprint = digest(f"{name} {text}".encode(errors="replace"))[:16]
        entry = OnceCall(
            name=name, fingerprint=fingerprint, arguments=text[:_ARGUMENT_CHARACTERS], state="begun"
        )
        rest = self._earlier[position:]
        if (
            rest
            and (rest[0].fingerprint != fingerprint or rest[0].result is None)
            and all(map(_is_repeatable, rest))
        ):
            # Nothing was done on the strength of those answers, so the code may take another way.
            await decide_with_retry(self._call, partial(self._erase, position, len(self._earlier)))
            del self._earlier[position:]
        elif rest:
            return await self._replay(rest[0], entry)
        operation = features_of(self._call.runtime).operations.get(name)
        is_atomic = operation is not None and operation.is_one_decision
        if is_atomic:
            self._call.also.append(partial(self._decide_and_record, position, entry))
        elif _is_repeatable(entry):
            await decide_with_retry(self._call, self._check_live)
        else:
            await decide_with_retry(self._call, partial(self._begin, position, entry))
        try:
            try:
                result = await act()
            finally:
                self._call.also.clear()
        except call_errors.KNOWN as error:
            failed = entry.changed(
                state="failed",
                result=to_json(call_errors.plain(error)),
                harmless=is_atomic or _is_repeatable(entry),
            )
            await decide_with_retry(self._call, partial(self._write, position, failed))
            raise
        except trio.Cancelled:
            if _is_repeatable(entry):
                self._position = position  # it left no entry, and the journal may have no gap
            raise
        except Exception:
            self._give_up(f"The node failed during {name}, which may or may not have happened.")
            raise
        if not is_atomic:
            await decide_with_retry(self._call, partial(self._write, position, self._done(entry, result)))
        return result

    async def keep(self, memo: Any) -> None:
        await decide_with_retry(self._call, partial(self._start_from, Memo(data=to_json(memo))))
        self._earlier, self._position, self._kept_bytes = [], 0, 0

    def _start_from(self, memo: Memo, step: Step) -> None:
        self._check_live(step)
        if call := records.call_in_doubt(step, self._execution.run, self._execution.track):
            self._give_up(f"It was stopped during {call}, which may or may not have happened.")
        else:
            records.start_journal(step, self._execution.run, self._execution.track, memo)

    async def _replay(self, earlier: OnceCall, entry: OnceCall) -> Any:
        if earlier.fingerprint != entry.fingerprint:
            self._give_up(f"When it was run again, it {_difference(earlier, entry)}.")
        elif earlier.result is None:
            self._give_up(f"It has called {entry.name} already, and the result was not kept.")
        elif earlier.state == "failed":
            raise call_errors.revived(from_json(earlier.result))
        else:
            return from_json(earlier.result)
        return await trio.sleep_forever()

    def _give_up(self, doubt: str) -> None:
        """Cancels the code. It could catch an exception and carry on."""
        self.doubt = doubt
        self._stop()

    def _done(self, entry: OnceCall, result: Any) -> OnceCall:
        encoded = to_json(result)
        self._kept_bytes += len(encoded)
        return entry.changed(state="done", result=encoded if self._kept_bytes <= KEPT_BYTES else None)

    def _check_live(self, step: Step) -> Run:
        run = run_of(step, self._execution)
        if step.holon.hold is not None:  # it goes on from here where the holon settles
            self._give_up("Its holon was held.")
        if run is None or task_duties.cancelled_duty(step, run) or step.holon.hold is not None:
            raise HolonError("refused", "The run has been stopped, or its holon is held.")
        return run

    def _begin(self, position: int, entry: OnceCall, step: Step) -> None:
        self._before_acting(step, self._check_live(step))
        self._write(position, entry, step)

    def _erase(self, start: int, end: int, step: Step) -> None:
        self._check_live(step)
        for position in range(start, end):
            records.keep_call(step, self._execution.run, self._execution.track, position, None)

    def _write(self, position: int, entry: OnceCall, step: Step) -> None:
        if run_of(step, self._execution) is not None:
            records.keep_call(step, self._execution.run, self._execution.track, position, entry)
            self._also_store(step)

    def _decide_and_record(
        self, position: int, entry: OnceCall, decide: Callable[[Step], Any], step: Step
    ) -> Any:
        run = self._before_acting(step, self._check_live(step))
        result = decide(step)
        self._write(position, self._done(entry, result), step)
        if entry.name == "task.offer":
            records.save(step, run.changed(offered=(*run.offered, result.id)[-CALLS:]))
        elif entry.name == "task.accept":
            records.save(step, run.changed(accepted=(*run.accepted, result.id)))
            dispatcher.reevaluate(step, run.id, anew=True)
        return result


class SavedReplay:
    """Lets a track that was cut short see `saved` as it did the first time, and not change it twice.

    Without this, `saved["count"] += 1` would count again after a crash. Other reads are made afresh, since a
    sensor's value from before the crash must not open a valve after it.
    """

    def __init__(self, call: RecordingCall, execution: Execution) -> None:
        self._call = call
        self._execution = execution
        self._prefix = records.track_key(execution.run, execution.track)
        self.begin()

    def begin(self) -> None:
        """Loads the accesses that an earlier execution stored."""
        self._earlier: defaultdict[bytes, deque[bytes]] = defaultdict(deque)
        self._unstored: dict[int, SavedAccess] = {}  # a read matters only once something follows from it
        self._count = self._size = 0
        for key, row in self._call.scope().scan(SAVED_ACCESSES, self._prefix):
            self._earlier[row.fingerprint].append(row.result)
            self._count = int.from_bytes(key)
            self._size += _ENTRY_BYTES + len(row.result)

    async def around_saved(self, name: str, arguments: dict[str, Any], act: Act) -> Any:
        is_change = name == "saved.change"
        # A change is matched by its keys alone, since its values may hold the time.
        about = [sorted(arguments["values"] or ()), arguments["remove"]] if is_change else arguments
        fingerprint = digest(to_json([name, about]))[:16]
        if self._earlier.get(fingerprint):
            return from_json(self._earlier[fingerprint].popleft())
        if not is_change:
            self._note(fingerprint, to_json(result := await act()))
            return result
        place = self._note(fingerprint, b"null")
        self._call.also.append(self._change_and_store)
        try:
            return await act()
        finally:
            self._call.also.clear()
            if place:  # if it was refused, it must not be stored later
                self._unstored.pop(place, None)

    def _note(self, fingerprint: bytes, result: bytes) -> int:
        self._count += 1
        self._size += _ENTRY_BYTES + len(result)
        place = self._count if self._size <= SAVED_BYTES else 0
        self._unstored[place] = SavedAccess(fingerprint=fingerprint, result=result) if place else OVERFLOW
        return place

    def _change_and_store(self, change: Callable[[Step], Any], step: Step) -> None:
        change(step)
        if run_of(step, self._execution) is not None:
            self.store(step)

    def store(self, step: Step) -> None:
        for place, row in self._unstored.items():
            step.put(SAVED_ACCESSES, self._prefix + number_key(place), row)
        step.transaction.after_commit(self, self._unstored.clear)
