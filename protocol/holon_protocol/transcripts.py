"""A transcript: one holon's history in a file, with all that a third party needs to verify it.

Both its writer and its reader go through it once, in order, and hold one record at a time.
"""

from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

from holon_protocol import chain, checkpoints
from holon_protocol.bundles import open_proof
from holon_protocol.cbor_slices import from_cbor
from holon_protocol.checkpoints import Gap
from holon_protocol.encoding import decode, decode_loosely, encode
from holon_protocol.envelopes import Envelope, open_envelope
from holon_protocol.errors import Invalid
from holon_protocol.payloads import Fields, gather
from holon_protocol.seats import Seat, open_seat
from holon_protocol.slices import Sliced
from holon_protocol.values import Hash, Ordinal, Value

MAGIC = b"holonhis\x01"
RECORD_BYTES = 16 * 1024 * 1024
SEATS = 1024  # that a reader remembers, beside the present one

_PREFIX_BYTES = 4


def skim(event: bytes) -> Sliced[Any]:
    """Reads a large event in slices, and keeps none of its data. None if it must be read whole."""
    try:
        return (yield from gather(from_cbor(event, strict=False), Fields({"data": Fields({}, True)})))
    except Invalid:
        return None


def check_event(
    event: bytes, seq: int, find_seat: Callable[[bytes], Seat | None], skimmed: Any = None
) -> int:
    """All that can be checked of one event alone. Returns how many signatures it holds."""
    fields = skimmed or decode_loosely(event)
    if type(fields) is not dict or set(map(type, fields)) != {str} or type(fields.get("seq")) is not int:
        raise Invalid("malformed", "the event cannot be read")
    if fields["seq"] != seq:
        raise Invalid("altered", "the event is missing")
    return 0 if envelope_in(fields, find_seat) is None else 1


def envelope_in(fields: dict[str, Any], find_seat: Callable[[bytes], Seat | None]) -> Envelope | None:
    """The envelope that an event sent or came in, verified."""
    if "signed" not in fields and "body" not in fields:
        return open_proof(fields["bundled"], find_seat) if "bundled" in fields else None
    are_bytes = type(fields.get("signed")) is bytes and type(fields.get("body", b"")) is bytes
    if not are_bytes or "bundled" in fields:
        raise Invalid("malformed", "the event's envelope cannot be read")
    return open_envelope(fields["signed"], fields.get("body"), find_seat)


class Walk:
    """HIST-VERIFY: along the chain from its origin, through each event and over each gap, to the head."""

    def __init__(self, seat: Seat, find_seat: Callable[[bytes], Seat | None]) -> None:
        self.seat = seat
        self.seq = self.pruned = self.signatures = 0
        self.hash = chain.origin(seat.holon)
        self._find_seat = find_seat
        self._product = checkpoints.NO_GAPS
        self._is_after_gap = False

    def begin(self, head: bytes, checkpoint: bytes | None) -> None:
        self.head = chain.open_head(head, self.seat)
        self._signed_product = checkpoints.open_checkpoint(checkpoint, self.seat)
        self.signatures = 1 if checkpoint is None else 2

    def take(self, event: bytes, stored_hash: bytes | None = None, skimmed: Any = None) -> None:
        """A store that keeps the chain hash at each event can be told which one was altered.

        `skimmed` is what `skim` gave for the event.
        """
        if self.seq == self.head.seq:
            raise Invalid("altered", "there are events beyond the signed head")
        chain_hash = chain.extend(self.hash, event)
        if stored_hash not in (None, chain_hash):
            raise Invalid("altered", "the event does not match its hash")
        self.signatures += check_event(event, self.seq + 1, self._find_seat, skimmed)
        self.seq, self.hash, self._is_after_gap = self.seq + 1, chain_hash, False

    def cross(self, gap: Gap) -> None:
        if self._is_after_gap or not self.seq + 1 == gap.first <= gap.last < self.head.seq:
            raise Invalid("altered", "the event is missing")
        if gap.before != self.hash:
            raise Invalid("altered", "the events before this gap are not the ones that were kept")
        self._product = checkpoints.with_gaps(self._product, [gap])
        self.pruned += gap.last - self.seq
        self.seq, self.hash, self._is_after_gap = gap.last, gap.after, True

    def end(self) -> None:
        if self.seq < self.head.seq:
            raise Invalid("altered", "the event is missing")
        if self.hash != self.head.hash:
            self.seq = self.pruned = 0  # no event can be relied on
            raise Invalid("altered", "the chain was rewritten: it does not end in the signed head")
        if self._product != self._signed_product:
            self.seq = self.pruned = 0
            raise Invalid("altered", "the gaps are not the ones that the checkpoint signed")


class Record(Value):
    type: ClassVar[str]


class Begin(Record):
    type = "begin"
    seat: bytes
    head: bytes
    checkpoint: bytes | None = None


class Signer(Record):
    type = "seat"
    seat: bytes


class Kept(Record):
    type = "event"
    event: bytes


class Pruned(Record):
    type = "gap"
    first: Ordinal
    last: Ordinal
    before: Hash
    after: Hash


_BY_TYPE = {kind.type: kind for kind in Record.__subclasses__()}


class Signers:
    """The seats that an event may name. The writer keeps one too, to know what the reader has forgotten."""

    def __init__(self, present: Seat) -> None:
        self._present = present
        self._order: deque[bytes] = deque()
        self._by_hash: dict[bytes, tuple[Seat, int]] = {}

    def add(self, seat: Seat) -> None:
        self._order.append(seat.hash)
        self._by_hash[seat.hash] = seat, self._by_hash.get(seat.hash, (seat, 0))[1] + 1
        if len(self._order) > SEATS:
            oldest, times = self._by_hash.pop(self._order.popleft())
            if times > 1:
                self._by_hash[oldest.hash] = oldest, times - 1

    def find(self, seat_hash: bytes) -> Seat | None:
        if seat_hash == self._present.hash:
            return self._present
        return self._by_hash[seat_hash][0] if seat_hash in self._by_hash else None


def pack(record: Record) -> bytes:
    encoded = encode({"t": record.type, **record.plain()})
    if len(encoded) > RECORD_BYTES:
        raise Invalid("oversized", f"the event takes more than {RECORD_BYTES >> 20} MiB")
    return len(encoded).to_bytes(_PREFIX_BYTES) + encoded


class Reader:
    """`read` is a buffered file's. Making one reads as far as whose transcript it claims to be."""

    def __init__(self, read: Callable[[int], bytes]) -> None:
        if read(len(MAGIC)) != MAGIC:
            raise Invalid("malformed", "it does not start as a transcript of version 1 does")
        self._records = _records(read)
        begin = next(self._records, None)
        if not isinstance(begin, Begin):
            raise Invalid("malformed", "it does not begin with a seat and a head")
        self._begin = begin
        self._signers = Signers(seat := open_seat(begin.seat))
        self.walk = Walk(seat, self._signers.find)

    def events(self) -> Iterator[bytes]:
        """Yields each kept event. None of them is proved until this has ended without raising Invalid."""
        self.walk.begin(self._begin.head, self._begin.checkpoint)
        for record in self._records:
            if isinstance(record, Kept):
                self.walk.take(record.event)
                yield record.event
            elif isinstance(record, Pruned):
                self.walk.cross(Gap(record.first, record.last, record.before, record.after))
            elif isinstance(record, Signer):
                self._signers.add(open_seat(record.seat))
            else:
                raise Invalid("malformed", "it begins twice")
        self.walk.end()


def _records(read: Callable[[int], bytes]) -> Iterator[Record]:
    while prefix := read(_PREFIX_BYTES):
        if (length := int.from_bytes(prefix)) > RECORD_BYTES:
            raise Invalid("oversized", f"a record of {length:,} bytes, where {RECORD_BYTES:,} is the limit")
        if len(prefix) < _PREFIX_BYTES or len(encoded := read(length)) < length:
            raise Invalid("malformed", "the file is cut short")
        match decode(encoded):
            case {"t": str(name)} as decoded if name in _BY_TYPE:
                yield _BY_TYPE[name].parse(decoded)
            case _:
                raise Invalid("unknown", "a record of an unknown type")
