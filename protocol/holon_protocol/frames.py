"""What two nodes say on their one stream: length-prefixed CBOR maps, told apart by `t`."""

from typing import Annotated, ClassVar

import cbor2
from pydantic import Field

from holon_protocol import limits
from holon_protocol.charters import Domain
from holon_protocol.connections import Secret
from holon_protocol.encoding import decode, encode
from holon_protocol.errors import Invalid
from holon_protocol.evidence import References
from holon_protocol.identity import HolonId
from holon_protocol.payloads import Fields, decode_shaped
from holon_protocol.slices import Sliced
from holon_protocol.values import Addresses, Count, Hash, Items, NodeId, Text, TimeMs, Value, Word

PROTOCOL_ID = "/holon/1.0.0"
BACKUPS = "backups"  # in the `extensions` of a node that answers the `backup.` frames
BUNDLES = "bundles"  # the extension of a node that takes them
FRAGMENTS = "fragments"  # the extension of a node that takes them
PIECE_BYTES = 60 * 1024  # so that a frame with one fits on a stranger's link
_PREFIX_BYTES = 4


class Frame(Value):
    type: ClassVar[str]


class Hello(Frame):
    """Opens a link, and is answered like a ping."""

    type = "hello"
    instance: Annotated[bytes, Field(min_length=8, max_length=8)]  # changes when the node restarts
    addresses: Addresses = ()
    clock: Count
    extensions: Annotated[Items[Word], Field(max_length=32)] | None = None  # those that peers must ask about


class Ping(Frame):
    type = "ping"
    clock: Count


class Pong(Frame):
    type = "pong"
    echo: Count
    clock: Count
    time: TimeMs


# When an envelope was signed, on the sender's link clock. Negative if that was before the link began.
At = Annotated[int, Field(ge=-limits.COUNT, le=limits.COUNT)]


class Carried(Frame):
    """One envelope on its way."""

    type = "envelope"
    at: At | None = None
    body: bytes | None = None
    seat: bytes | None = None
    signed: bytes


class EarlierMessage(Value):
    """All that a receiver needs to build the header of a message in a bundle."""

    at: At | None = None
    body: bytes
    time: TimeMs
    expires: TimeMs | None = None


class Bundle(Frame):
    """Consecutive messages of one channel. The last is as in a Carried."""

    type = "bundle"
    at: At | None = None
    body: bytes
    prev: Hash | None = None  # the first message's
    root: bytes
    signed: bytes
    earlier: Annotated[Items[EarlierMessage], Field(min_length=1, max_length=limits.BUNDLE_MESSAGES - 1)]


Enveloping = Carried | Bundle


def envelopes_in(frame: Frame) -> int:
    return 1 if type(frame) is Carried else 1 + len(frame.earlier) if type(frame) is Bundle else 0


class Fragment(Frame):
    """A part of one large frame, without its length, so that urgent frames can go between the parts."""

    type = "fragment"
    offset: Count = 0
    data: bytes
    more: bool = False


class Find(Frame):
    type = "find"
    query: Count
    domain: Domain | None = None


class Found(Frame):
    """One published card. The answer ends with a frame that has none."""

    type = "found"
    query: Count
    card: bytes | None = None
    references: References | None = None


Piece = Annotated[bytes, Field(max_length=PIECE_BYTES)]


class MailDeposit(Frame):
    """One piece of a sealed parcel, for the mailbox of the holon `box`."""

    type = "mail.deposit"
    query: Count
    box: HolonId
    tag: Annotated[bytes, Field(min_length=8, max_length=8)]  # tells the depositing node's holons apart
    offset: Count = 0
    piece: Piece
    more: bool = False
    afresh: bool = False  # it replaces the earlier parcels with this tag


class MailOpen(Frame):
    """Opens or closes a mailbox. `senders` are the nodes of its holon's peers."""

    type = "mail.open"
    query: Count
    box: HolonId
    keeper: HolonId
    senders: Annotated[Items[NodeId], Field(max_length=1000)] = ()
    close: bool = False


class MailCollect(Frame):
    """Drops each parcel up to `done`, and asks for a piece of the next, or of the parcel `id`."""

    type = "mail.collect"
    query: Count
    box: HolonId
    done: Count = 0
    id: Count | None = None
    offset: Count = 0


class MailAnswer(Frame):
    type = "mail.answer"
    query: Count
    outcome: Word
    id: Count | None = None
    piece: Piece | None = None
    more: bool = False
    held: Count | None = None  # for how many milliseconds
    seat: bytes | None = None  # of the box's holon, so that a sender can tell that it sealed to an old key


class MailWaiting(Frame):
    type = "mail.waiting"
    box: HolonId


class MoveQuestion(Frame):
    """From the node that a holon leaves, to the one that made the ticket."""

    query: Count = 0
    secret: Secret


class MoveOffer(MoveQuestion):
    type = "move.offer"
    card: bytes
    layout: Word


class MovePart(MoveQuestion):
    type = "move.part"
    key: Hash
    offset: Count = 0
    data: bytes


class MoveSeat(MoveQuestion):
    type = "move.seat"
    key: Hash
    seat: bytes


class MoveOff(MoveQuestion):
    type = "move.off"
    key: Hash
    seat: bytes | None = None  # the holon's own at the old node, which is higher if it was recovered there


class MoveAnswer(Frame):
    type = "move.answer"
    query: Count = 0
    outcome: Word
    key: Hash | None = None
    detail: Annotated[Text, Field(max_length=500)] = ""


class MoveNotice(Frame):
    """From the node that a holon has left, to its peers' nodes."""

    type = "move.notice"
    seat: bytes
    addresses: Addresses = ()


class BackupOffer(Frame):
    """Asks the holon `keeper` to keep a backup for `holon`. With no `hash`, it only asks whether it would."""

    type = "backup.offer"
    query: Count
    holon: HolonId
    keeper: HolonId
    size: Count = 0
    hash: Hash | None = None
    keep: Count = 0  # how many backups to keep, with this one. 0 is as many as fit


class BackupPart(Frame):
    type = "backup.part"
    query: Count
    holon: HolonId
    offset: Count = 0
    piece: Piece


class BackupFetch(Frame):
    """Asks for `size` bytes of the newest backup whose number is at most `number`."""

    type = "backup.fetch"
    query: Count
    secret: Secret
    number: Count | None = None
    offset: Count = 0
    size: Count


class BackupAnswer(Frame):
    type = "backup.answer"
    query: Count
    outcome: Word
    offset: Count | None = None  # how much of an offered backup the keeper has
    number: Count | None = None
    size: Count | None = None  # of the whole backup that is fetched; or the quota, if that is in the way
    piece: Piece | None = None


class Twin(Frame):
    """Two running nodes have the receiver's id. It is only a claim."""

    type = "twin"


_BY_TYPE: dict[str, type[Frame]] = {
    kind.type: kind
    for kind in (*Frame.__subclasses__(), *MoveQuestion.__subclasses__())
    if kind is not MoveQuestion
}


def pack(frame: Frame) -> bytes:
    return with_length(encode({"t": frame.type, **frame.plain()}))


def with_length(encoded: bytes) -> bytes:
    return len(encoded).to_bytes(_PREFIX_BYTES) + encoded


def pack_envelope(signed: bytes, body: bytes | None, at_ms: int | None) -> bytes:
    """What `pack` gives for a Carried with no seat. Most frames are one."""
    if body is None or at_ms is None:
        return pack(Carried(signed=signed, body=body, at=at_ms))
    return with_length(cbor2.dumps({"t": Carried.type, "at": at_ms, "body": body, "signed": signed}))


def pack_fragment(packed: bytes, start: int, end: int) -> bytes:
    """Those bytes of what `pack` gave."""
    start = max(start, _PREFIX_BYTES)
    return pack(Fragment(offset=start - _PREFIX_BYTES, data=packed[start:end], more=end < len(packed)))


def unpack(encoded: bytes) -> Frame:
    return _parse(decode(encoded))


def unpack_in_slices(encoded: bytes) -> Sliced[Frame]:
    """Like `unpack`, for a large frame. Unknown fields, which may hold many items, are skipped."""
    known = {name: None for kind in _BY_TYPE.values() for name in ("t", *kind.model_fields)}
    return _parse((yield from decode_shaped(encoded, Fields(known, drops_others=True))))


def _parse(decoded: object) -> Frame:
    if not isinstance(decoded, dict) or not isinstance(decoded.get("t"), str):
        raise Invalid("malformed", "a frame must be a map with a type")
    kind = _BY_TYPE.get(decoded["t"])
    if kind is None:
        raise Invalid("unknown", "a frame of an unknown type")
    return kind.parse(decoded)


class Splitter:
    """Cuts a byte stream into frames."""

    def __init__(self) -> None:
        self._buffer = bytearray()
        self._joined = bytearray()

    @property
    def unfinished_bytes(self) -> int:
        return len(self._buffer) + len(self._joined)

    def join(self, fragment: Fragment, limit_bytes: int) -> bytes | None:
        """The whole frame, at its last fragment. One that lacks a fragment is dropped."""
        if fragment.offset != len(self._joined):
            self._joined.clear()
            if fragment.offset:
                return None
        self._joined += fragment.data
        if len(self._joined) > limit_bytes:
            self._joined.clear()
            raise Invalid("oversized", f"a frame in fragments of more than {limit_bytes} bytes")
        if fragment.more:
            return None
        frame, self._joined = bytes(self._joined), bytearray()
        return frame

    def feed(self, data: bytes) -> None:
        self._buffer += data

    def next(self, limit_bytes: int) -> bytes | None:
        """An oversized frame is refused on its prefix alone, and the stream is then beyond repair."""
        if len(self._buffer) < _PREFIX_BYTES:
            return None
        length = int.from_bytes(self._buffer[:_PREFIX_BYTES])
        if length > limit_bytes:
            raise Invalid("oversized", f"a frame of {length} bytes where {limit_bytes} is the limit")
        end = _PREFIX_BYTES + length
        if len(self._buffer) < end:
            return None
        frame = bytes(self._buffer[_PREFIX_BYTES:end])
        del self._buffer[:end]
        return frame
