"""Keeps a channel going when an envelope in its outbox is damaged.

The receiver takes envelopes only in order, so one that cannot be sent would hold up all the rest. Most are
also in the history, and are copied back from there. Any other is skipped: the next resume names a position
beyond it, which the receiver records as a gap (CHAN-GAP).
"""

from contextlib import suppress
from functools import partial

from holon_node.core import history
from holon_node.core.damage import Damaged
from holon_node.core.events import fields_in
from holon_node.core.holons import find_seat
from holon_node.core.steps import Entry, Scope, Step
from holon_node.core.tables import number_key
from holon_node.peering.channels import outbox
from holon_node.peering.channels.events import DAMAGED
from holon_node.peering.channels.outbox import GIVEN_UP, Waiting
from holon_protocol.envelopes import Envelope, open_envelope
from holon_protocol.errors import Invalid
from holon_protocol.expiry import Stamp
from holon_protocol.seats import Seat


def whole_at(scope: Scope, peer: str, place: int) -> Envelope | None:
    """The envelope that waits at that place, unless it is missing or fails its hash or its signature."""
    with suppress(Damaged, Invalid, TypeError):
        if (waiting := scope.get(outbox.WAITING, outbox.envelope_key(peer, place))) is not None:
            envelope = _opened(scope, waiting.signed, waiting.body)
            Stamp._make(waiting.stamp)
            return envelope if envelope.hash == waiting.hash else None
    return None


def placeholder(scope: Scope, peer: str, place: int, envelope_hash: bytes) -> Waiting:
    """For `discard_through`. The count of bytes is only a bound, until the next acknowledgement."""
    channel = outbox.sending(scope, peer)
    posted_bytes = channel.posted_bytes if place == channel.n else channel.acknowledged_bytes
    return Waiting(envelope_hash, b"", b"", posted_bytes, None, ())


def clear_front(peer: str, step: Step) -> None:
    """Restores or skips the damaged envelopes that come first on the channel."""
    channel = outbox.sending(step, peer)
    first, last = channel.acknowledged_n + 1, outbox.front(step, peer).last or channel.n
    # Without the seat, sound envelopes would seem damaged. This raises Damaged if it cannot be read.
    if _seat(step, outbox.front(step, peer).seat) is None:
        return
    place, following = first, None
    while place <= last and not (following := whole_at(step, peer, place) or _sent(step, peer, place)):
        place += 1
    if lost := place - first:
        skipped_hash = channel.hash if following is None else following.header.prev
        outbox.discard_through(step, peer, place - 1, placeholder(step, peer, place - 1, skipped_hash or b""))
    end = next((each for each in range(place, last + 1) if whole_at(step, peer, each)), last + 1)
    _report(step, peer, sum(_restore(step, peer, each) for each in range(place, end)), lost)


def clear_fronts(step: Step) -> None:
    for peer, channel in list(step.scan(outbox.SENDING)):
        if channel.undelivered:
            clear_front(peer.decode(), step)


def restore_all(step: Step) -> None:
    """For `repair`. One that the history lacks is left for `clear_front`, since those before it go first."""
    for key, channel in list(step.scan(outbox.SENDING)):
        peer, places = key.decode(), range(channel.acknowledged_n + 1, channel.n + 1)
        restored = sum(_restore(step, peer, each) for each in places if not whole_at(step, peer, each))
        _report(step, peer, restored, 0)


def is_damaged(scope: Scope, peer: str, place: int) -> bool:
    """Not one that `repair` has already given up."""
    with suppress(Damaged):
        if scope.get(outbox.WAITING, outbox.envelope_key(peer, place)) == GIVEN_UP:
            return False
    return not whole_at(scope, peer, place)


def _restore(step: Step, peer: str, place: int) -> bool:
    envelope = _sent(step, peer, place)
    waiting = GIVEN_UP if envelope is None else _waiting(step, peer, place, envelope)
    step.put(outbox.WAITING, outbox.envelope_key(peer, place), waiting)
    return envelope is not None


def _report(step: Step, peer: str, restored: int, lost: int) -> None:
    if lost or restored:
        outbox.wake_courier(step, peer)
        text = (
            f"The disk damaged envelopes that were waiting for {peer}: {restored} restored from the history, "
            f"{lost} lost. The channel goes on. Check the disk with `holon-node verify`."
        )
        data = {"peer": peer, "restored": restored, "lost": lost, "text": text}
        history.record(step, Entry(DAMAGED, data, ("channels", history.ALERTS)))


def _sent(scope: Scope, peer: str, place: int) -> Envelope | None:
    """The copy in the event that sent it."""
    with suppress(Damaged, Invalid, ValueError, TypeError, KeyError):
        seq = scope.get(outbox.SENT_AS, outbox.envelope_key(peer, place))
        if seq is not None and (stored := scope.get(history.EVENTS, number_key(seq))) is not None:
            fields = fields_in(scope, seq, stored)
            header = (envelope := _opened(scope, fields["signed"], fields["body"])).header
            if header.to == peer and outbox.place_of(scope, peer, header.seat, header.n or 0) == place:
                return envelope
    return None


def _waiting(scope: Scope, peer: str, place: int, envelope: Envelope) -> Waiting:
    """Its stamp went with the row, so its age is unknown, and one that can expire counts as expired."""
    assert envelope.body is not None
    header = envelope.header
    return placeholder(scope, peer, place, envelope.hash)._replace(
        signed=envelope.signed,
        body=envelope.body,
        lifetime_ms=None if header.expires is None else header.expires - header.time,
        stamp=list(Stamp(header.time, 0, b"", False)),
    )


def _opened(scope: Scope, signed: bytes, body: bytes) -> Envelope:
    return open_envelope(signed, body, partial(_seat, scope))


def _seat(scope: Scope, seat_hash: bytes) -> Seat | None:
    return scope.holon.seat if seat_hash == scope.holon.seat.hash else find_seat(scope.view, seat_hash)
