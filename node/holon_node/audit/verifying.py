"""`verify`: every link of the chain, every envelope's signature, and the signed head."""

from itertools import islice

import cbor2
import trio

from holon_node.core import history
from holon_node.core.events import HASH_BYTES
from holon_node.core.holons import all_holons, find_seat
from holon_node.core.operations import Call, procedure
from holon_node.core.reports import Report
from holon_node.core.steps import Scope
from holon_node.core.tables import number_key
from holon_protocol import chain
from holon_protocol.envelopes import open_envelope
from holon_protocol.errors import Invalid

_BETWEEN_PAUSES = 200


class Checked(Report):
    name: str
    id: str
    events: int  # that are whole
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
    checked = tuple([await _check(Scope(call.runtime, call.runtime.view, each)) for each in ids])
    return Verification(ok=all(each.problem is None for each in checked), holons=checked)


async def _check(scope: Scope) -> Checked:
    whole = signatures = 0
    problem = None
    try:
        # Both at one instant: the history grows while we read it.
        head = _signed_head(scope)
        signatures += 1
        last = next(scope.scan(history.EVENTS, reverse=True), (b"", b""))[0]
        chain_hash = chain.origin(scope.id)
        while whole < head.seq:
            rows = scope.scan(history.EVENTS, after=number_key(whole))
            page = list(islice(rows, min(_BETWEEN_PAUSES, head.seq - whole)))
            for key, stored in page or [(b"", b"")]:
                if key != number_key(whole + 1):
                    raise Invalid("missing", "the event is missing")
                chain_hash = chain.extend(chain_hash, stored[HASH_BYTES:])
                if chain_hash != stored[:HASH_BYTES]:
                    raise Invalid("altered", "the event does not match its hash")
                signatures += _check_envelope(scope, stored[HASH_BYTES:])
                whole += 1
            del rows
            await trio.lowlevel.checkpoint()
        if chain_hash != head.hash:
            whole = 0
            raise Invalid("altered", "the chain was rewritten: it does not end in the signed head")
        if last != number_key(head.seq):
            raise Invalid("altered", "there are events beyond the signed head")
    except Invalid as error:
        problem = str(error)
    broken_at = None if problem is None else whole + 1
    return Checked(
        name=scope.holon.name,
        id=scope.id,
        events=whole,
        signatures=signatures,
        broken_at=broken_at,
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
