"""An index of a holon's messages by peer, so that a quiet chat is found beside a busy one."""

from array import array
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from holon_node.core import history
from holon_node.core.steps import Event, Scope
from holon_node.dashboard.inbox import rows

INDEX = history.by_stream("messages")
SENT, RECEIVED = "message.sent", "message.received"

_FATES = ("message.refused", "message.expired")


@dataclass
class Conversation:
    """The numbers of its events, in order."""

    messages: "array[int]" = field(default_factory=lambda: array("Q"))
    received: "array[int]" = field(default_factory=lambda: array("Q"))
    last_failure: int = 0  # the latest event that says that one of ours was refused or has expired

    def unread(self, read_through: int) -> int:
        return len(self.received) - bisect_right(self.received, read_through)

    def has_unseen_failure(self, read_through: int) -> bool:
        return self.last_failure > read_through

    def has_news(self, read_through: int) -> bool:
        return self.unread(read_through) > 0 or self.has_unseen_failure(read_through)

    def newest(self, most: int, before: int | None = None) -> list[int]:
        end = len(self.messages) if before is None else bisect_left(self.messages, before)
        return self.messages[max(0, end - most) : end].tolist()[::-1]

    def later(self, seq: int, count: int) -> int | None:
        """The message that many places after that one, or None if there are not so many."""
        place = bisect_right(self.messages, seq) + count - 1
        return self.messages[place] if place < len(self.messages) else None


class Conversations:
    """Reads back from where the history stood when it began, and forwards from there."""

    def __init__(self, scope: Scope) -> None:
        self.by_peer: dict[str, Conversation] = {}
        self.fates: dict[int, int] = {}  # for a message that was refused or expired, the event that says so
        self._through = history.head(scope).seq
        self._read_back_to: int | None = self._through + 1  # None once it has read all
        self._first = 0

    def advance(self, scope: Scope) -> bool:
        """Does one slice of work, and returns whether the index is current."""
        if self._through < (last := history.head(scope).seq):
            found, stopped_at = self._read(scope, rows.seqs_after(scope, INDEX, self._through))
            for peer, new in found.items():
                known = self.by_peer.setdefault(peer, Conversation())
                known.messages += new.messages
                known.received += new.received
                known.last_failure = max(known.last_failure, new.last_failure)
            self._through = stopped_at or last
        if self._read_back_to is not None:
            found, self._read_back_to = self._read(scope, rows.seqs_before(scope, INDEX, self._read_back_to))
            for peer, old in found.items():
                known = self.by_peer.setdefault(peer, Conversation())
                known.messages[:0] = old.messages[::-1]
                known.received[:0] = old.received[::-1]
                known.last_failure = max(known.last_failure, old.last_failure)
        self._drop_pruned(scope)
        return self._through == last and self._read_back_to is None

    def _read(self, scope: Scope, seqs: Iterable[int]) -> tuple[dict[str, Conversation], int | None]:
        """One slice of them, and the last that it read if there may be more."""
        found, read_bytes = defaultdict[str, Conversation](Conversation), 0
        for count, seq in enumerate(seqs, start=1):
            event, size = rows.event_and_size(scope, seq)
            if event is not None:
                self._note(event, found)
            read_bytes += size
            if count >= rows.SLICE_ROWS or read_bytes >= rows.SLICE_BYTES:
                return found, seq
        return found, None

    def _note(self, event: Event, found: defaultdict[str, Conversation]) -> None:
        if event.type in (SENT, RECEIVED):
            found[event.data["peer"]].messages.append(event.seq)
        if event.type == RECEIVED:
            found[event.data["peer"]].received.append(event.seq)
        elif event.type in _FATES and event.cause is not None and event.cause.event is not None:
            self.fates[event.cause.event] = event.seq
            known = found[event.data["peer"]]
            known.last_failure = max(known.last_failure, event.seq)

    def _drop_pruned(self, scope: Scope) -> None:
        """Those before the oldest that is kept. Readers pass over any that were pruned after that one."""
        first = next(rows.seqs_after(scope, INDEX, 0), self._through + 1)
        if first == self._first:
            return
        self._first = first
        for each in self.by_peer.values():
            del each.messages[: bisect_left(each.messages, first)]
            del each.received[: bisect_left(each.received, first)]
            each.last_failure = each.last_failure if each.last_failure >= first else 0
        self.by_peer = {peer: e for peer, e in self.by_peer.items() if e.messages or e.last_failure}
        self.fates = {sent: fate for sent, fate in self.fates.items() if sent >= first}
