"""Sending messages: one, a batch, or a long series of lines."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from holon_node.core import history, line_hash
from holon_node.core.durations import duration_ms
from holon_node.core.errors import HolonError
from holon_node.core.events import check_cause
from holon_node.core.grants import permits
from holon_node.core.idempotency import OnceKey, advance, once, progress
from holon_node.core.operations import Exposure, GrantScope, Jointly, command
from holon_node.core.reports import Duration, Reference, Report, clean_text
from holon_node.core.steps import Entry, Scope, Step
from holon_node.peering.attachments import FileReferences, references
from holon_node.peering.channels import outbox
from holon_node.peering.connections import peers
from holon_protocol.attachments import File
from holon_protocol.messages import MESSAGE, plain_content
from holon_protocol.packed import Packed
from holon_protocol.slices import weight
from holon_protocol.values import Count, Ordinal, Payload, Text

BATCH = 1000
_SMALL_CHARACTERS = 16 * 1024
_SMALL_ITEMS = 256

STREAMS = ("messages",)

_Outgoing = tuple[str, Any, Sequence[File] | None]  # a message's text, data and files


class Message(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    text: Text = ""
    data: Payload = None
    files: FileReferences = ()
    key: OnceKey | None = None


class _Checked(NamedTuple):
    """A Message whose parts were checked as an operation's arguments."""

    text: str
    data: Any = None
    files: FileReferences = ()
    key: str | None = None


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


def _alike(arguments: dict[str, Any]) -> object:
    """Only small messages are decided together, so that no decision takes long."""
    text, data = arguments["text"], arguments["data"]
    is_small = len(text) <= _SMALL_CHARACTERS and (
        data is None or (type(data) is not Packed and weight(data, _SMALL_ITEMS) <= _SMALL_ITEMS)
    )
    return (arguments["peer"], arguments["expires"], arguments["cause"]) if is_small else None


def _send_each(step: Step, calls: list[dict[str, Any]]) -> list[Sent]:
    shared = calls[0]
    messages = [_Checked(each["text"], each["data"], each["files"], each["key"]) for each in calls]
    peer, seqs = _send_all(_because_of(step, shared["cause"]), shared["peer"], messages, shared["expires"])
    return [_sent(peer, [seq]) for seq in seqs]


@command("send", Jointly(_alike, _send_each), role="operate", code=Exposure("once", scope=_BY_PEER))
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
    return _sent(*_send_all(_because_of(step, cause), peer, [_Checked(text, data, files, key)], expires))


@command("send_many")
def send_many(
    step: Step,
    peer: Reference,
    messages: Annotated[list[Message], Field(max_length=BATCH)],
    *,
    expires: Duration | None = None,
) -> Sent:
    """Sends up to 1,000 messages in order. All are stored here, or none is."""
    return _sent(*_send_all(step, peer, messages, expires))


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
    sent = _sent(*_send_all(step, peer, [_Checked(line) for line in lines], expires))
    if key is not None and lines:
        for line in lines:
            running_hash = line_hash.extend(running_hash, sent.peer, line)
        advance(step, key, total + len(lines), running_hash)
    return SentLines(**dict(sent), total=total + len(lines), hash=running_hash.hex())


def _because_of(step: Step, cause: int | None) -> Step:
    return step if cause is None else step.because_of(check_cause(step, cause), step.source)


def _sent(peer: peers.PeerRecord, seqs: list[int]) -> Sent:
    permitted = permits(peer.granted, "message")
    return Sent(seq=seqs[-1] if seqs else 0, count=len(seqs), peer=peer.id, permitted=permitted)


def _send_all(
    step: Step, reference: str, messages: Sequence[Message | _Checked], expires: str | float | None
) -> tuple[peers.PeerRecord, list[int]]:
    """Returns each message's event. For a key that was used before, that is the earlier one."""
    peer = peers.connected_peer(step, reference)
    lifetime_ms = None if expires is None else duration_ms(expires)
    before, seqs = history.head(step).seq, []
    new: list[_Outgoing] = []

    def add(outgoing: _Outgoing) -> int:
        """Returns the number that its event will have."""
        new.append(outgoing)
        return before + len(new)

    def add_once(outgoing: _Outgoing) -> str:
        return str(add(outgoing))

    for message in messages:
        files = references.named(step, message.files) if message.files else None
        outgoing = message.text, message.data, files
        if message.key is None:
            seqs.append(add(outgoing))
        else:
            request = [MESSAGE, peer.id, message.text, message.data, *(each.plain() for each in files or ())]
            seqs.append(int(once(step, message.key, request, partial(add_once, outgoing))))
    if new:
        _post(step, peer, new, lifetime_ms, before + 1)
    return peer, seqs


def _post(
    step: Step, peer: peers.PeerRecord, new: list[_Outgoing], lifetime_ms: int | None, first_seq: int
) -> None:
    contents = [plain_content(*each) for each in new]
    envelopes = outbox.post_all(step, peer.id, MESSAGE, contents, lifetime_ms=lifetime_ms, recorded=True)
    for seq, (outgoing, envelope) in enumerate(zip(new, envelopes, strict=True), first_seq):
        recorded = history.record(step, Entry("message.sent", event_data(peer, *outgoing), STREAMS), envelope)
        assert recorded == seq, "each body names its event, so no reaction may record another in between"
    for seq, (_, _, files) in enumerate(new, first_seq):
        if files:
            references.sent(step, peer.id, files, seq)


def event_data(peer: peers.PeerRecord, text: str, data: Any, files: Sequence[File] | None) -> dict[str, Any]:
    said: dict[str, Any] = {"peer": peer.id, "name": peer.name, "text": text}
    if files:
        said |= references.in_event(files)
    if data is not None:
        said["data"] = data
    return said
