"""Which streams of which peers a holon follows, and how far it has read each."""

from collections.abc import Iterator
from typing import Any

from holon_node.core import history
from holon_node.core.steps import Entry, Scope, Step
from holon_node.core.tables import table_of
from holon_node.peering.connections import peers
from holon_node.peering.streams import events
from holon_node.peering.streams.settings import SETTINGS
from holon_protocol.connections import State
from holon_protocol.values import Items, Value


class Subscription(Value):
    holon: str
    peer: str
    stream: str
    began: int  # the event that records it
    stamp: Items[Any]  # of that moment
    back_ms: int = 0  # how long before that moment it starts
    is_commanded: bool  # `subscribe` made it, so it outlasts its line in holon.toml
    cursor: bytes | None = None
    is_rereading: bool = False  # the holon was recovered, and has not caught up since

    @property
    def key(self) -> bytes:
        return key_of(self.peer, self.stream)


SUBSCRIPTIONS = table_of("subscriptions", Subscription)  # it is also the signal that some have begun or ended


def key_of(peer: str, stream: str) -> bytes:
    return f"{peer} {stream}".encode()


def every(scope: Scope) -> list[Subscription]:
    return [each for _, each in scope.scan(SUBSCRIPTIONS)]


def entry(scope: Scope, row: Subscription, event_type: str, *, alert: bool = False, **data: Any) -> Entry:
    """Its stream is never the peer's, so that no group takes it for one of this holon's."""
    about = {"peer": row.peer, "name": peers.name_of(scope, row.peer), "stream": row.stream}
    return Entry(event_type, about | data, (events.STREAM, history.ALERTS) if alert else (events.STREAM,))


def begin(
    step: Step, peer: str, stream: str, *, is_commanded: bool, back_ms: int = 0, cursor: bytes | None = None
) -> None:
    row = Subscription(
        holon=step.id,
        peer=peer,
        stream=stream,
        began=history.head(step).seq + 1,
        stamp=tuple(step.stamp),
        back_ms=back_ms,
        is_commanded=is_commanded,
        cursor=cursor,
    )
    step.put(SUBSCRIPTIONS, row.key, row)
    history.record(step, entry(step, row, events.SUBSCRIBED))
    step.signal(SUBSCRIPTIONS)


def end(step: Step, row: Subscription) -> None:
    step.put(SUBSCRIPTIONS, row.key, None)
    history.record(step, entry(step, row, events.UNSUBSCRIBED))
    step.signal(SUBSCRIPTIONS)


def declared(scope: Scope) -> Iterator[tuple[str, str, list[str]]]:
    """Each subscription in holon.toml: the peer as written, the stream, and the peers that it could mean."""
    for reference, streams in SETTINGS.of(scope).subscribe.items():
        found = [each.id for each in peers.matching(scope, reference) if each.state is not State.PENDING]
        for stream in dict.fromkeys(streams):
            yield reference, stream, found


def follow_configuration(step: Step, _: Entry) -> None:
    """A name that two peers claim begins no subscription, and ends none."""
    wanted = list(declared(step))
    kept = {key_of(peer, stream) for _, stream, found in wanted for peer in found}
    for row in every(step):
        if not row.is_commanded and row.key not in kept:
            end(step, row)
    for __, stream, found in wanted:
        if len(found) == 1 and step.get(SUBSCRIPTIONS, key_of(found[0], stream)) is None:
            begin(step, found[0], stream, is_commanded=False)


def mark_rereading(step: Step, _: Entry) -> None:
    """A restored holon reads again what it has lost, which its earlier copy may have acted on."""
    for row in every(step):
        step.put(SUBSCRIPTIONS, row.key, row.changed(is_rereading=True))
    step.signal(SUBSCRIPTIONS)


def restart(step: Step, _: Entry) -> None:
    step.signal(SUBSCRIPTIONS)
