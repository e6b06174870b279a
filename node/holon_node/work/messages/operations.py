"""Sending messages: one, a batch, or a long series of lines."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from holon_node.core import history, line_hash
from holon_node.core.durations import duration_ms
from holon_node.core.errors import HolonError
from holon_node.core.events import check_cause
from holon_node.core.grants import permits
from holon_node.core.idempotency import OnceKey, advance, once, progress
from holon_node.core.operations import Exposure, GrantScope, command
from holon_node.core.reports import Duration, Reference, Report, clean_text
from holon_node.core.steps import Entry, Scope, Step
from holon_node.peering.attachments import FileReferences, references
from holon_node.peering.channels import outbox
from holon_node.peering.connections import peers
from holon_protocol.messages import MESSAGE, MessageContent
from holon_protocol.values import Count, Ordinal, Payload, Text

BATCH = 1000

STREAMS = ("messages",)


class Message(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    text: Text = ""
    data: Payload = None
    files: FileReferences = ()
    key: OnceKey | None = None


class Sent(Report):
    seq: int  # the `message.sent` event; of a batch, the last one's
    count: int
    peer: str
    permitted: bool  # as far as we know. If not, a `message.refused` event will follow


class SentLines(Sent):
    total: int  # in the series so far
    hash: str  # under a key: tells whether a series that is sent again begins the same


def _granted_peer(scope: Scope, arguments: dict[str, Any], granted: list[str]) -> str:
    """Compares peers by id, since a second peer may claim a granted name."""
    if not granted:
        return str(arguments["peer"])
    wanted = peers.find_peer(scope, arguments["peer"]).id
    same = (name for name in granted if [each.id for each in peers.matching(scope, name)] == [wanted])
    return next(same, wanted)


_BY_PEER = GrantScope("peer", clean_text, "peer", resolve=_granted_peer)


@command("send", role="operate", code=Exposure("once", scope=_BY_PEER))
def send(
    step: Step,
    peer: Reference,
    text: Text = "",
    *,
    data: Payload = None,
    files: FileReferences = (),
    expires: Duration | None = None,
    cause: Ordinal | None = None,
    key: OnceKey | None = None,
) -> Sent:
    """Sends a message, and returns once it is stored here. `cause` is the event that led to it."""
    if cause is not None:
        step = step.because_of(check_cause(step, cause), step.source)
    return _send_all(
        step, peer, [Message.model_construct(text=text, data=data, files=files, key=key)], expires
    )


@command("send_many")
def send_many(
    step: Step,
    peer: Reference,
    messages: Annotated[list[Message], Field(max_length=BATCH)],
    *,
    expires: Duration | None = None,
) -> Sent:
    """Sends up to 1,000 messages in order. All are stored here, or none is."""
    return _send_all(step, peer, messages, expires)


@command("send_lines", token=Exposure("once", "send", _BY_PEER))
def send_lines(
    step: Step,
    peer: Reference,
    lines: Annotated[list[Text], Field(max_length=BATCH)],
    *,
    expires: Duration | None = None,
    key: OnceKey | None = None,
    start: Count = 0,
) -> SentLines:
    """Sends the next lines of a series. Under a `key`, `start` must be how many are stored already."""
    total, running_hash = (start, b"") if key is None else progress(step, key)
    if lines and start != total:
        raise HolonError(
            "refused", f"{total:,} lines are stored under that key by now.", "Run the command again."
        )
    sent = _send_all(step, peer, [Message.model_construct(text=line) for line in lines], expires)
    if key is not None and lines:
        for line in lines:
            running_hash = line_hash.extend(running_hash, sent.peer, line)
        advance(step, key, total + len(lines), running_hash)
    return SentLines(**dict(sent), total=total + len(lines), hash=running_hash.hex())


def _send_all(step: Step, reference: str, messages: list[Message], expires: str | float | None) -> Sent:
    peer = peers.connected_peer(step, reference)
    lifetime_ms = None if expires is None else duration_ms(expires)
    seq = 0
    for message in messages:
        seq = _send(step, peer, message, lifetime_ms)
    return Sent(seq=seq, count=len(messages), peer=peer.id, permitted=permits(peer.granted, "message"))


def _send(step: Step, peer: peers.PeerRecord, message: Message, lifetime_ms: int | None) -> int:
    files = references.named(step, message.files) if message.files else None
    content = MessageContent(text=message.text, data=message.data, files=files)
    if message.key is None:
        return _post(step, peer, content, lifetime_ms)
    request = [MESSAGE, peer.id, message.text, message.data, *(each.plain() for each in files or ())]
    return int(once(step, message.key, request, lambda: str(_post(step, peer, content, lifetime_ms))))


def _post(step: Step, peer: peers.PeerRecord, content: MessageContent, lifetime_ms: int | None) -> int:
    envelope = outbox.post(step, peer.id, MESSAGE, content, lifetime_ms=lifetime_ms, recorded=True)
    seq = history.record(step, Entry("message.sent", event_data(peer, content), STREAMS), envelope)
    references.sent(step, peer.id, content.files, seq)
    return seq


def event_data(peer: peers.PeerRecord, content: MessageContent) -> dict[str, Any]:
    data = {"peer": peer.id, "name": peer.name, "text": content.text}
    if content.files:
        data |= references.in_event(content.files)
    return data if content.data is None else {**data, "data": content.data}
