"""Reads a holon's history: one event, its causes, a filtered page, or new events as they are committed."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import cbor2
import trio

from holon_node.core import gaps, history, spans
from holon_node.core.damage import REPAIRED, Damaged, log_once
from holon_node.core.errors import HolonError
from holon_node.core.holons import HOLONS
from holon_node.core.reports import Report, as_time
from holon_node.core.runtime import Runtime
from holon_node.core.steps import NODE, Entry, Event, Scope
from holon_node.core.tables import number_key
from holon_protocol.packed import Packed

PAGE_EVENTS = 1000
PAGE_BYTES = 4 * 1024 * 1024
HASH_BYTES = 32
_BURST_EVENTS = 8  # after so many matches in a row, a scan finds the next at a third of a look-up's cost


class Page(Report):
    events: tuple[Event, ...]
    cursor: int  # all that matches up to here has been returned; pass it as `after`
    more: bool
    pruned: bool = False  # some events up to the cursor are gone, and may have matched


@dataclass(frozen=True)
class Filter:
    type: str | None = None  # exact, or a prefix that ends in `*`
    stream: str | None = None
    task: str | None = None

    def matches(self, event: Event | Entry) -> bool:
        if self.type is not None and not (
            event.type.startswith(self.type[:-1]) if self.type.endswith("*") else event.type == self.type
        ):
            return False
        return self.stream in (None, *event.streams) and self.task in (None, event.task)

    @property
    def index(self) -> bytes | None:
        if self.task is not None:
            return history.by_task(self.task)
        if self.type is not None and not self.type.endswith("*"):
            return history.by_type(self.type)
        return None if self.stream is None else history.by_stream(self.stream)


class Watchers:
    """The filters of clients that follow a history now. Events that they match are committed at once."""

    def __init__(self, runtime: Runtime) -> None:
        self._filters: list[tuple[str, Filter]] = []

    @contextmanager
    def watching(self, holon_id: str, wanted: Filter) -> Iterator[None]:
        self._filters.append((holon_id, wanted))
        try:
            yield
        finally:
            self._filters.remove((holon_id, wanted))

    def want(self, holon_id: str, entry: Entry) -> bool:
        return any(holon == holon_id and wanted.matches(entry) for holon, wanted in self._filters)


def event_at(scope: Scope, seq: int) -> Event:
    event = kept_event(scope, seq)
    if event is None and _was_lost(scope, seq):
        raise HolonError("unknown", f"Event {seq} was lost to damage.", "Only a backup can still have it.")
    if event is None:
        raise HolonError(
            "unknown", f"Event {seq} was pruned.", "To keep events for longer, set [retention] in holon.toml."
        )
    return event


def repairs(scope: Scope) -> Iterator[Event]:
    """The events in which `repair` admitted what it could not save."""
    return (each for each in newest(scope, Filter(REPAIRED)) if each.source == NODE)


def _was_lost(scope: Scope, seq: int) -> bool:
    return any(first <= seq <= last for each in repairs(scope) for first, last in each.data["gaps"])


def kept_event(scope: Scope, seq: int) -> Event | None:
    """The event with that number, or None if it was pruned."""
    stored = scope.get(history.EVENTS, number_key(seq))
    if stored is not None:
        return _read(scope, seq, stored)
    if gaps.is_pruned(scope, seq):
        return None
    last = history.head(scope).seq
    raise HolonError("unknown", f"There is no event {seq}.", f"`holon-node events` lists 1 to {last}.")


def check_cause(scope: Scope, seq: int) -> int:
    """Any event that happened can be a cause, pruned or not."""
    kept_event(scope, seq)
    return seq


def signed_header_at(scope: Scope, seq: int) -> bytes | None:
    """The signed header of the envelope that an event sent or came in, if any."""
    stored = scope.get(history.EVENTS, number_key(seq))
    return None if stored is None else fields_in(scope, seq, stored).get("signed")


def causes_of(scope: Scope, seq: int) -> Iterator[Event]:
    """The event, then what led to it, and so on back, as far as they are kept."""
    event = kept_event(scope, seq)
    while event is not None:
        yield event
        earlier = None if event.cause is None else event.cause.event
        event = None if earlier is None else kept_event(scope, earlier)


def read_page(scope: Scope, wanted: Filter, after: int, limit: int = PAGE_EVENTS) -> Page:
    """Does a bounded amount of work, so a page may be empty and still have more after it."""
    if after >= (last := history.head(scope).seq):
        return Page(events=(), cursor=after, more=False)
    events: list[Event] = []
    read_bytes = 0
    for examined, (seq, stored) in enumerate(_candidates(scope, wanted, after), start=1):
        event = _read(scope, seq, stored)
        if wanted.matches(event):
            events.append(event)
        read_bytes += len(stored)
        if len(events) >= limit or examined >= PAGE_EVENTS or read_bytes >= PAGE_BYTES:
            cursor, more = seq, True
            break
    else:
        cursor, more = last, False
    return Page(
        events=tuple(events), cursor=cursor, more=more, pruned=gaps.any_pruned(scope, after + 1, cursor)
    )


def newest(scope: Scope, wanted: Filter) -> Iterator[Event]:
    events = (_read(scope, *candidate) for candidate in _candidates(scope, wanted, 0, reverse=True))
    return filter(wanted.matches, events)


def older(scope: Scope, wanted: Filter, before: int | None) -> Iterator[Event]:
    """Candidates before an event, newest first. The caller filters them, so that it can bound its work."""
    table, prefix = (history.EVENTS, b"") if wanted.index is None else (history.INDEX, wanted.index)
    start = scope.prefix + prefix
    stop = start + number_key(before or history.head(scope).seq + 1)
    for key, stored in scope.runtime.store.scan(table.name, start, stop, True):
        number = key[len(start) :]
        yield _read(scope, int.from_bytes(number), stored or scope.get(history.EVENTS, number) or b"")


async def follow(
    runtime: Runtime,
    holon_id: str,
    wanted: Filter,
    after: int,
    limit: int = PAGE_EVENTS,
    *,
    while_here: bool = False,
) -> Page:
    """The next committed events that match, however long they take to come."""
    pruned, has_waited, index = False, False, wanted.index
    news = history.topic(holon_id) if index is None else history.index_topic(holon_id, index)
    while True:
        if while_here:
            check_here(runtime, holon_id)
        page = read_page(Scope(runtime, runtime.view, holon_id), wanted, after, limit)
        # Nothing that came and was pruned during a wait can have matched, since it would have ended the wait.
        pruned = pruned or (page.pruned and not has_waited)
        if page.events:
            return page if page.pruned == pruned else page.model_copy(update={"pruned": pruned})
        after, has_waited = page.cursor, not page.more
        if page.more:
            await trio.lowlevel.checkpoint()
        else:
            await runtime.signals.wait(news, history.end_topic(holon_id))


def check_here(runtime: Runtime, holon_id: str) -> None:
    if runtime.view.get(HOLONS, holon_id.encode()) is None:
        raise HolonError("unknown", "The holon has left this node.", "Go on at its new one.")


def _candidates(
    scope: Scope, wanted: Filter, after: int, reverse: bool = False
) -> Iterator[tuple[int, bytes]]:
    if wanted.index is None:
        for key, stored in scope.scan(history.EVENTS, after=number_key(after), reverse=reverse):
            yield int.from_bytes(key), stored
        return
    previous, in_a_row, following = 0, 0, iter(list[tuple[bytes, bytes]]())
    for key, _ in scope.scan(history.INDEX, wanted.index, after=number_key(after), reverse=reverse):
        seq, row = int.from_bytes(key), None
        in_a_row = in_a_row + 1 if seq == previous + 1 else 0
        if in_a_row >= _BURST_EVENTS:
            try:
                if in_a_row == _BURST_EVENTS:
                    following = scope.scan(history.EVENTS, after=number_key(previous))
                row = next(following, None)
            except Damaged:  # no scan passes a damaged page, but the event may be readable by its key
                pass
        previous = seq
        yield seq, row[1] if row and row[0] == key else scope.get(history.EVENTS, key) or b""


def fields_in(scope: Scope, seq: int, stored: bytes) -> Any:
    """A stored event as a map, with its large data still packed. It raises what cbor2 does."""
    if len(stored) < spans.LEAST_BYTES:
        return cbor2.loads(stored[HASH_BYTES:])
    try:
        packed_at = scope.get(history.INDEX, history.SPANS + number_key(seq))
    except Damaged:  # only the index is damaged, and the event can be read without it
        packed_at = None
    return spans.load(stored[HASH_BYTES:], packed_at)


def _read(scope: Scope, seq: int, stored: bytes) -> Event:
    try:
        fields = fields_in(scope, seq, stored)
        fields["time"] = as_time(fields["time"])
        if type(data := fields["data"]) is Packed:
            fields["data"] = {}
        event: Event = Event.__pydantic_validator__.validate_python(fields)
        if type(data) is Packed:
            vars(event)["data"] = data
        return event
    except (cbor2.CBORError, ValueError, TypeError, KeyError):
        raise _damaged(seq) from None


def _damaged(seq: int) -> HolonError:
    log_once(problem := f"Event {seq} is damaged.")
    return Damaged("storage", problem, f"Run `holon-node verify`, and read on with --after {seq}.")
