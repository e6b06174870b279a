"""`verify`: every link of the chain, every envelope's signature, the signed head and the checkpoint."""

from itertools import islice

import cbor2
import trio

from holon_node.core import gaps, history
from holon_node.core.events import HASH_BYTES
from holon_node.core.holons import all_holons, find_seat
from holon_node.core.operations import Call, procedure
from holon_node.core.reports import Report
from holon_node.core.steps import Scope
from holon_node.core.tables import number_key
from holon_protocol import chain, checkpoints
from holon_protocol.envelopes import open_envelope
from holon_protocol.errors import Invalid

_BETWEEN_PAUSES = 200


class Checked(Report):
    name: str
    id: str
    events: int  # that are whole
    pruned: int  # that the checkpoint accounts for
    signatures: int
    broken_at: int | None = None
    problem: str | None = None


class Verification(Report):
    ok: bool
    holons: tuple[Checked, ...]


@procedure("verify", offline=True)
async def verify(call: Call) -> Verification:
    """Checks the acting holon's history, or every holon's if none is named."""
    holons = all_holons(call.runtime.view)
    ids = [holon.id for holon in holons] if call.acting is None and holons else [call.holon_id]
    async with call.runtime.part(gaps.Stillness).lock:
        checked = tuple([await _check(Scope(call.runtime, call.runtime.view, each)) for each in ids])
    return Verification(ok=all(each.problem is None for each in checked), holons=checked)


class _Walk:
    """Along the chain from its origin, through each event and over each gap."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self.seq = self.pruned = self.signatures = 0
        self.hash = chain.origin(scope.id)
        self.product = checkpoints.NO_GAPS

    def advance(self, last: int) -> None:
        rows = self._scope.scan(history.EVENTS, after=number_key(self.seq))
        for key, stored in list(islice(rows, _BETWEEN_PAUSES)) or [(b"", b"")]:
            if key != number_key(self.seq + 1):
                self._cross_gap(last)
            if key != number_key(self.seq + 1):
                raise Invalid("missing", "the event is missing")
            self.hash = chain.extend(self.hash, stored[HASH_BYTES:])
            if self.hash != stored[:HASH_BYTES]:
                raise Invalid("altered", "the event does not match its hash")
            self.signatures += _check_envelope(self._scope, stored[HASH_BYTES:])
            self.seq += 1
            if self.seq == last:
                return

    def _cross_gap(self, last: int) -> None:
        gap = gaps.next_gap(self._scope, self.seq)
        if gap is None or not self.seq + 1 == gap.first <= gap.last < last:
            return
        if gap.before != self.hash:
            raise Invalid("altered", "the events before this gap are not the ones that were kept")
        self.product = checkpoints.with_gaps(self.product, [gap])
        self.pruned += gap.last - self.seq
        self.seq, self.hash = gap.last, gap.after


async def _check(scope: Scope) -> Checked:
    walk, problem = _Walk(scope), None
    try:
        # All at one instant: the history grows, and may get a new seat, while we read it.
        head = _signed_head(scope)
        product = gaps.signed_product(scope)
        walk.signatures += 1 if product == checkpoints.NO_GAPS else 2
        last = next(scope.scan(history.EVENTS, reverse=True), (b"", b""))[0]
        while walk.seq < head.seq:
            walk.advance(head.seq)
            await trio.lowlevel.checkpoint()
        if walk.hash != head.hash:
            walk.seq = walk.pruned = 0
            raise Invalid("altered", "the chain was rewritten: it does not end in the signed head")
        if walk.product != product:
            walk.seq = walk.pruned = 0
            raise Invalid("altered", "the gaps are not the ones that the checkpoint signed")
        if last != number_key(head.seq):
            raise Invalid("altered", "there are events beyond the signed head")
    except Invalid as error:
        problem = str(error)
    return Checked(
        name=scope.holon.name,
        id=scope.id,
        events=walk.seq - walk.pruned,
        pruned=walk.pruned,
        signatures=walk.signatures,
        broken_at=None if problem is None else walk.seq + 1,
        problem=problem,
    )


def _signed_head(scope: Scope) -> chain.Head:
    try:
        stored = history.head(scope)
    except (cbor2.CBORError, ValueError, TypeError):
        raise Invalid("altered", "the head is damaged") from None
    head = chain.open_head(stored.signed, scope.holon.seat)
    if (head.seq, head.hash) != (stored.seq, stored.hash):
        raise Invalid("altered", "the head is not the one that was signed")
    return head


def _check_envelope(scope: Scope, event: bytes) -> int:
    try:
        fields = dict(cbor2.loads(event))
    except (cbor2.CBORError, ValueError, TypeError):
        raise Invalid("altered", "the event cannot be read") from None
    if "signed" not in fields:
        return 0
    open_envelope(fields["signed"], fields.get("body"), lambda seat: find_seat(scope.view, seat))
    return 1
