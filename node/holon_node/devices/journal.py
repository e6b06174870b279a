"""What has happened to devices and is not yet on disk.

Making an output safe must not wait for the store, and a reading must not cost a commit of its own. So
both are noted here, and flush_into at the front of the next commit, whoever causes it.
"""

import logging
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any

import trio

from holon_node.automation.workflows import would_wake
from holon_node.core import history
from holon_node.core.damage import Damaged
from holon_node.core.errors import HolonError
from holon_node.core.events import Watchers
from holon_node.core.holons import HOLONS
from holon_node.core.runtime import Runtime
from holon_node.core.steps import NODE, Cause, Entry, Scope, Step
from holon_node.core.tables import Table
from holon_node.core.transaction import Transaction
from holon_node.devices.events import READING
from holon_node.devices.statistics import counting

WAIT_S = 300.0
WAITING = 2000  # this many waiting events cause a commit before WAIT_S is over
# How many events are kept while the store fails. More would crowd out the pruning that makes room.
KEPT_READINGS = 100
KEPT_OTHERS = 500
KEPT_COUNTS = 10_000  # for the statistics. They take no room of their own on the disk
ALERT_EVERY_MS = 3_600_000  # for each cause, so that a flapping device cannot ring a phone all night

_RETRY_S = 5.0

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class _Note:
    holon: str
    steady_ms: int
    entry: Entry
    source: str
    cause: Cause | None


def record(step: Step, entry: Entry) -> int:
    counting.count(step, entry)
    return history.record(step, entry)


class Journal:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._numbers = count()
        self._notes: dict[int, _Note] = {}
        self._counts: dict[int, tuple[str, int, Callable[[Step], None]]] = {}
        self._rows: dict[tuple[str, Table[Any], bytes], tuple[int, Callable[[], Any]]] = {}
        self._due = math.inf
        runtime.writer.buffers.append(self)

    @property
    def is_waiting(self) -> bool:
        return bool(self._notes or self._rows or self._counts)

    def note(
        self, holon: str, entry: Entry, *, at_once: bool, source: str = NODE, cause: Cause | None = None
    ) -> None:
        runtime = self._runtime
        self._notes[next(self._numbers)] = _Note(holon, runtime.clock.steady_ms(), entry, source, cause)
        if runtime.writer.failure is not None:
            self._shed()
            if history.ALERTS in entry.streams:
                log.warning("Not stored yet: %s", entry.data["text"])
        self._hurry(at_once or len(self._notes) >= WAITING or self._is_wanted(holon, entry))

    def _is_wanted(self, holon: str, entry: Entry) -> bool:
        runtime = self._runtime
        try:
            scope = Scope(runtime, runtime.view, holon)
            return runtime.part(Watchers).want(holon, entry) or would_wake(scope, entry)
        except Damaged:  # the caller is a guard, which damage must not stop
            return True

    def keep(
        self, holon: str, table: Table[Any], key: bytes, row: Callable[[], Any], *, at_once: bool
    ) -> None:
        """Schedules a row to be written. `row` is called at the commit, so the newest state is stored."""
        self._rows[holon, table, key] = next(self._numbers), row
        self._hurry(at_once)

    def count(self, holon: str, add: Callable[[Step], None]) -> None:
        """Schedules an addition to the statistics. Its step has the time of this call."""
        self._counts[next(self._numbers)] = holon, self._runtime.clock.steady_ms(), add
        if len(self._counts) > KEPT_COUNTS:
            del self._counts[next(iter(self._counts))]
        self._hurry(at_once=len(self._counts) >= WAITING)

    def drop(self, holon: str, table: Table[Any], key: bytes) -> None:
        self._rows.pop((holon, table, key), None)

    def _hurry(self, at_once: bool) -> None:
        is_failing = self._runtime.writer.failure is not None
        due = trio.current_time() + (_RETRY_S if is_failing else 0 if at_once else WAIT_S)
        if due < self._due:
            self._due = due
            self._runtime.signals.fire(self)

    def _shed(self) -> None:
        readings = [n for n, note in self._notes.items() if note.entry.type == READING]
        others = [n for n, note in self._notes.items() if note.entry.type != READING]
        for number in (*readings[:-KEPT_READINGS], *others[:-KEPT_OTHERS]):
            del self._notes[number]

    def flush_into(self, transaction: Transaction) -> None:
        runtime = self._runtime
        if runtime.writer.failure is not None:
            self._shed()
        notes, rows, now_ms = dict(self._notes), dict(self._rows), runtime.clock.steady_ms()
        for note in notes.values():
            if step := self._step(transaction, note.holon, note.source, note.cause):
                # Counted back from now, so it is right even if the wall clock has been set since.
                step.time_ms = max(0, step.time_ms - (now_ms - note.steady_ms))
                self._attempt(transaction, partial(record, step, note.entry))
        for holon, steady_ms, add in (counts := dict(self._counts)).values():
            if step := self._step(transaction, holon, NODE, None):
                step.time_ms = max(0, step.time_ms - (now_ms - steady_ms))
                self._attempt(transaction, partial(add, step))
        for (holon, table, key), (_, row) in rows.items():
            if step := self._step(transaction, holon, NODE, None):
                self._attempt(transaction, partial(step.put, table, key, row()))

        def stored() -> None:
            for number in notes:
                self._notes.pop(number, None)
            for number in counts:
                self._counts.pop(number, None)
            for place, version in rows.items():
                if self._rows.get(place) is version:
                    del self._rows[place]
            if not self.is_waiting:
                self._due = math.inf

        transaction.after_commit(self, stored)

    def _step(self, transaction: Transaction, holon: str, source: str, cause: Cause | None) -> Step | None:
        is_here = transaction.get(HOLONS, holon.encode()) is not None
        return Step(self._runtime, transaction, holon, source, cause) if is_here else None

    @staticmethod
    def _attempt(transaction: Transaction, write: Callable[[], object]) -> None:
        """Undoes a failing write alone. Otherwise it would fail its batch, and every retry of that."""
        try:
            with suppress(HolonError):  # the holon has left this node
                transaction.attempt(write)
        except Exception:
            log.exception("An event of a device could not be recorded")

    async def run(self) -> None:
        while True:
            if trio.current_time() < self._due:
                with trio.move_on_at(self._due):
                    await self._runtime.signals.wait(self)
                continue
            self._due = math.inf
            await self._runtime.writer.catch_up()
            if self.is_waiting:
                self._hurry(at_once=False)


class Recorder:
    """Notes the events of one sensor, output or hub in the journal."""

    def __init__(self, runtime: Runtime, holon: str, stream: str, subject: dict[str, str]) -> None:
        self._runtime = runtime
        self._holon = holon
        self._stream = stream
        self._subject = subject
        self._last_ms: dict[str, int] = {}

    def is_due(self, what: str, every_ms: int) -> bool:
        """A rate limit: True at most once in `every_ms` for each value of `what`."""
        now_ms = self._runtime.clock.steady_ms()
        if what in self._last_ms and now_ms - self._last_ms[what] < every_ms:
            return False
        self._last_ms[what] = now_ms
        return True

    def entry(self, event_type: str, *, alert: bool = False, **data: Any) -> Entry:
        kept = {key: value for key, value in data.items() if value is not None}
        streams = (self._stream, history.ALERTS) if alert else (self._stream,)
        return Entry(event_type, {**self._subject, **kept}, streams)

    def note(
        self, entry: Entry, *, at_once: bool = True, source: str = NODE, cause: Cause | None = None
    ) -> None:
        self._runtime.part(Journal).note(self._holon, entry, at_once=at_once, source=source, cause=cause)

    def warn(self, event_type: str, text: str, **data: Any) -> None:
        """Records an alert. A repeat within the hour is a plain event, which waits for the next commit."""
        alert = self.is_due(f"{event_type} {data.get('reason')}", ALERT_EVERY_MS)
        self.note(self.entry(event_type, alert=alert, text=text, **data), at_once=alert)
