"""The events for one answer: what of each may leave this holon, and which readings are superseded."""

import json
from collections.abc import Hashable, Sequence
from functools import cached_property
from itertools import islice
from typing import Any

from holon_node.core import history
from holon_node.core.credentials import SHORTEST_SECRET, spellings_of, without_credentials
from holon_node.core.damage import Damaged
from holon_node.core.event_types import shown_of
from holon_node.core.events import kept_event
from holon_node.core.features import features_of
from holon_node.core.steps import Event, Scope
from holon_node.core.tables import number_key
from holon_node.peering.streams import cursors, events
from holon_protocol import streams
from holon_protocol.encoding import decode, encode
from holon_protocol.streams import SharedEvent, TellContent
from holon_protocol.values import check_data

DATA_BYTES = 64 * 1024  # of one event
FULL_BYTES = 64 * 1024  # with one more event and the keys, this still fits in an answer

_READING = "sensor.reading"
_READ_AT_ONCE = 256


class Batch:
    def __init__(self, scope: Scope, stream: str, start: cursors.Start) -> None:
        self._scope = scope
        self._stream = stream
        self._through = start.after
        self._gap = start.gap
        self._taken: dict[Hashable, tuple[Event, dict[str, Any] | None, int]] = {}  # with data and its size
        self._bytes = 0
        self.more = False

    @property
    def has_news(self) -> bool:
        return bool(self._taken or self._gap)

    @property
    def is_full(self) -> bool:
        return len(self._taken) >= streams.EVENTS or self._bytes >= FULL_BYTES

    def read(self) -> None:
        """Reads on for a bounded time. Afterwards `more` says whether the stream has further events."""
        scope, after = self._scope, self._through
        index = scope.scan(history.INDEX, history.by_stream(self._stream), after=number_key(after))
        numbers = [int.from_bytes(key) for key, _ in islice(index, _READ_AT_ONCE + 1)]
        for count, seq in enumerate(numbers):
            if self.is_full or count == _READ_AT_ONCE:
                self.more = True
                break
            self._through = seq
            try:
                if (event := kept_event(scope, seq)) is not None:
                    self._add(event)
            except Damaged:
                self._gap = self._gap or "damaged"
        else:
            self._through, self.more = history.head(scope).seq, False
        if self._gap is None and cursors.any_pruned(scope, self._stream, after, self._through):
            self._gap = "pruned"

    def _add(self, event: Event) -> None:
        declared = features_of(self._scope.runtime).declaration_of(event.type)
        if event.type == events.RECEIVED:
            return
        # What the owner or their code emitted into a stream is what the permission for that stream is about.
        data = event.data if declared is None else shown_of(declared, event.data)
        key = event.data.get("sensor", event.seq) if event.type == _READING else event.seq
        if (superseded := self._taken.pop(key, None)) is not None:
            self._bytes -= superseded[2]
        size = len(encode(data))
        self._taken[key] = taken = (event, data, size) if size <= DATA_BYTES else (event, None, 0)
        self._bytes += taken[2]

    def told(self, scope: Scope) -> TellContent:
        """`scope` has the present time."""
        return TellContent(
            cursor=cursors.cursor_at(scope, self._through),
            events=tuple(self._shared(scope, event, data) for event, data, _ in self._taken.values()) or None,
            more=self.more or None,
            gap=self._gap,
        )

    def _shared(self, scope: Scope, event: Event, data: dict[str, Any] | None) -> SharedEvent:
        try:
            data = data and _without_secrets(check_data(decode(encode(data))), self._secrets)
        except ValueError:  # it is nested too deeply
            data = None
        cause = event.cause
        return SharedEvent(
            seq=event.seq,
            type=event.type,
            age=max(0, scope.time_ms - round(event.time.timestamp() * 1000)),
            data=data or {},
            omitted=data is None or None,
            chain=bytes.fromhex(cause.chain) if cause and cause.chain else None,
            depth=cause.depth if cause else None,
        )

    @cached_property
    def _secrets(self) -> list[str]:
        return spellings_of(self._scope.runtime.keys.secrets(self._scope.id).values())


def _without_secrets(value: Any, secrets: Sequence[str]) -> Any:
    """No text grows, so data that fitted in an answer still does."""
    if isinstance(value, dict):
        return {_without_secrets(k, secrets): _without_secrets(each, secrets) for k, each in value.items()}
    if isinstance(value, list):
        return [_without_secrets(each, secrets) for each in value]
    if not isinstance(value, str):
        return value
    for secret in secrets:
        value = value.replace(secret, "*" * SHORTEST_SECRET)
    return json.loads(without_credentials(json.dumps(value, ensure_ascii=False).encode()))
