"""The record of a run: all that its models were sent, and all that they answered, ran and got back.

Each entry belongs to one event, and is committed with it. The event holds the entry's hash, so the history
vouches for the entry. Others may be allowed to read events, but only `transcripts.py` reads entries, and only
for the owner.

An entry is stored as its difference from the entries before it (`deltas.py`). So a record is read from its
start, and retention keeps all of a record's events until the last has expired.
"""

import hashlib
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from holon_node.automation.agents import deltas
from holon_node.automation.agents.events import ASKED, STREAM
from holon_node.automation.agents.redaction import Redactor
from holon_node.automation.workflows import decide_with_retry
from holon_node.core import history
from holon_node.core.damage import Damaged
from holon_node.core.events import kept_event
from holon_node.core.hooks import Expired
from holon_node.core.large_data import in_slices
from holon_node.core.operations import Call
from holon_node.core.steps import Entry, Event, Scope, Step
from holon_node.core.tables import bytes_table, number_key, tuple_table

_LANES = 4


class Row(NamedTuple):
    record: int  # the run, or the first event of a call that was made outside any run
    previous: int  # the entry that it builds on, or 0
    packed: bytes

    @property
    def hash(self) -> str:
        return hashlib.sha256(number_key(self.record) + number_key(self.previous) + self.packed).hexdigest()


ROWS = tuple_table("model_records", Row)  # by event
INDEX = bytes_table("model_record_index")  # by record, and then event


@dataclass(frozen=True)
class Content:
    """One entry. `request` and `response` are the bodies of HTTP messages, and `facts` is the rest."""

    facts: dict[str, Any]
    request: bytes = b""
    response: bytes = b""

    def encoded(self) -> bytes:
        facts = json.dumps(self.facts, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")
        return b"\0".join((facts, self.request, self.response))  # JSON has no NUL

    @classmethod
    def decoded(cls, text: bytes) -> "Content":
        facts, request, response = text.split(b"\0", 2)
        return cls(json.loads(facts), request, response)


class Reader:
    """Reads a record in order, and remembers the text that its next entry may refer to.

    That text is the latest request of each lane, with what followed it. A lane is one track's calls for one
    purpose, so that a summary or another track's call does not push an agent's own request out.
    """

    def __init__(self) -> None:
        self.seen = 0  # the last entry that it came to
        self.first = self.last = 0  # of the unbroken series of entries that ends with the last readable one
        self._lanes: dict[tuple[str, str], list[bytes]] = {}

    def earlier(self, previous: int) -> bytes:
        return b"".join(text for lane in self._lanes.values() for text in lane) if previous else b""

    def read_on(self, scope: Scope, record: int) -> Iterator[tuple[Event | None, bytes | None]]:
        """Gives None for an entry that was changed, or that builds on one which is changed or gone."""
        keys = [key for key, _ in scope.scan(INDEX, number_key(record), after=number_key(self.seen))]
        for key in keys:
            self.seen = int.from_bytes(key)
            try:
                event = kept_event(scope, self.seen)
            except Damaged:
                event = None
            row = _row(scope, self.seen)
            if (
                event is None
                or row is None
                or (row.record, row.hash) != (record, event.data.get("record"))
                or row.previous not in (0, self.last)
            ):
                yield event, None
                continue
            text = deltas.unpack(self.earlier(row.previous), row.packed)
            self.take(event.seq, event.type, event.data, row.previous, text)
            yield event, text

    def take(self, seq: int, event_type: str, data: dict[str, Any], previous: int, text: bytes) -> None:
        if not previous:
            self.first, self._lanes = seq, {}
        self.seen = self.last = seq
        before = self._lanes.pop(lane := lane_of(data), [])
        self._lanes[lane] = [text] if event_type == ASKED else [*before, text]
        if len(self._lanes) > _LANES:
            del self._lanes[next(iter(self._lanes))]


def lane_of(data: dict[str, Any]) -> tuple[str, str]:
    return data["track"], data.get("purpose", "turn")


class Recorder:
    """Adds to the record of one run. Several may do so at once."""

    def __init__(self, call: Call, run: int | None, track: str) -> None:
        self.call = call
        self._run = self._record = run
        self._track = track
        self._reader = Reader()

    async def write(
        self,
        event_type: str,
        data: dict[str, Any],
        content: Content,
        also: Callable[[Step, int], object] = lambda step, seq: None,
    ) -> int:
        """Commits an event, its entry and `also` together, and returns the event's number."""
        redactor = Redactor(self.call.scope())
        request, response = map(redactor.in_bytes, (content.request, content.response))
        marks = {} if request == content.request else {"redacted": True}
        hidden = Content(redactor.in_data(content.facts) | marks, request, response)
        data = {"run": self._run, "track": self._track, **data}
        text, entry = hidden.encoded(), Entry(event_type, data, (STREAM,))
        while True:
            previous = await self._catch_up()
            packed = await in_slices(deltas.pack(self._reader.earlier(previous), text))
            decide = partial(self._store, entry, previous, packed, also)
            if (seq := await decide_with_retry(self.call, decide)) is not None:
                self._record = self._record or seq
                self._reader.take(seq, event_type, data, previous, text)
                return seq

    async def _catch_up(self) -> int:
        """Reads what others have added. Returns the entry to build on, or 0 if the series is broken."""
        if self._record is None:
            return 0
        reader, scope = self._reader, self.call.scope()
        await in_slices(64 + len(text or b"") // 64 for _, text in reader.read_on(scope, self._record))
        is_whole = reader.last == reader.seen and scope.get(ROWS, number_key(reader.first)) is not None
        return reader.last if is_whole else 0

    def _store(
        self, entry: Entry, previous: int, packed: bytes, also: Callable[[Step, int], object], step: Step
    ) -> int | None:
        seq = history.head(step).seq + 1
        row = Row(self._record or seq, previous, packed)
        if _last_of(step, row.record) > self._reader.seen:
            return None  # another track has added an entry meanwhile
        history.record(step, Entry(entry.type, entry.data | {"record": row.hash}, entry.streams))
        step.put(ROWS, number_key(seq), row)
        step.put(INDEX, number_key(row.record) + number_key(seq), b"")
        also(step, seq)
        return seq


def _last_of(scope: Scope, record: int) -> int:
    return int.from_bytes(next(scope.scan(INDEX, number_key(record), reverse=True), (b"", b""))[0])


def _row(scope: Scope, seq: int) -> Row | None:
    """None also for a row that is too damaged to have a hash. `verify` reports it."""
    try:
        row = scope.get(ROWS, number_key(seq))
        return row if row is not None and row.hash else None
    except (Damaged, AttributeError, OverflowError, TypeError):
        return None


def problem_with(scope: Scope, event: Event) -> str | None:
    if "record" not in event.data:  # from a version that kept no record
        return None
    if (row := _row(scope, event.seq)) is not None and row.hash != event.data["record"]:
        return "its part of the run's transcript was changed"
    if row is None or scope.get(INDEX, number_key(row.record) + number_key(event.seq)) is None:
        return "its part of the run's transcript is missing"
    return None


def size_of(scope: Scope, seq: int) -> int:
    return len(row.packed) if (row := _row(scope, seq)) else 0


def is_built_on(scope: Scope, event: Expired) -> bool:
    row = _row(scope, event.seq) if event.type.startswith("agent.") else None
    return row is not None and _last_of(scope, row.record) > event.through


def forget(step: Step, event: Expired) -> None:
    if event.type.startswith("agent.") and (row := _row(step, event.seq)) is not None:
        step.put(ROWS, number_key(event.seq), None)
        step.put(INDEX, number_key(row.record) + number_key(event.seq), None)
