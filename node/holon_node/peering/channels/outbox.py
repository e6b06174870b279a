"""The sending end of each channel: envelopes stay here until the peer acknowledges them.

All that goes to one peer has one running count, of *places*. A new seat starts a channel at the next place,
so an envelope's own number is its place less that channel's `base`.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import takewhile
from typing import Any, NamedTuple

from holon_node.core import history
from holon_node.core.damage import Damaged
from holon_node.core.envelope_kinds import Postpone
from holon_node.core.errors import HolonError
from holon_node.core.holons import SEATS, find_seat, held_error
from holon_node.core.hooks import Expired
from holon_node.core.runtime import Runtime
from holon_node.core.steps import NODE, Scope, Step
from holon_node.core.tables import number_key, number_table, often_read, tuple_table
from holon_node.peering.channels import routes
from holon_protocol import limits
from holon_protocol.channels import RESUME, Position, Resume, ResumeContent
from holon_protocol.encoding import decode
from holon_protocol.envelopes import SALT_BYTES, Body, Envelope, encode_body, seal, seal_series
from holon_protocol.errors import NotAllowed
from holon_protocol.signing import unwrap
from holon_protocol.values import Value

# For each peer. What the node owes by itself, such as refusals, may use as much again, so that two
# full outboxes cannot wait for each other.
ENVELOPES = 100_000
BYTES = 256 * 1024 * 1024


class Sending(NamedTuple):
    n: int = 0
    hash: bytes | None = None
    posted_bytes: int = 0
    acknowledged_n: int = 0
    acknowledged_hash: bytes | None = None
    acknowledged_bytes: int = 0
    base: int = 0  # of the present seat's channel

    @property
    def undelivered(self) -> int:
        return self.n - self.acknowledged_n

    @property
    def waiting_bytes(self) -> int:
        return self.posted_bytes - self.acknowledged_bytes


class PlaceRange(NamedTuple):
    """The places of an earlier seat's channel: after `base`, up to `last`."""

    base: int
    last: int


class Front(NamedTuple):
    """The channel to send on now: the oldest that has anything undelivered, else the present seat's."""

    seat: bytes
    base: int
    last: int | None
    acknowledged: Position


class Waiting(NamedTuple):
    hash: bytes
    signed: bytes
    body: bytes
    posted_bytes: int  # on its channel, up to and including this one
    lifetime_ms: int | None
    stamp: Sequence[Any]  # a Stamp


GIVEN_UP = Waiting(b"", b"", b"", 0, None, [])  # in the place of an envelope that the disk lost

SENDING = often_read(tuple_table("sending", Sending))
WAITING = tuple_table("outbox", Waiting)
EARLIER = tuple_table("earlier_channels", PlaceRange)  # by peer and seat
# The event that sent each envelope, for when a refusal comes back after the acknowledgement.
SENT_AS = number_table("sent_as")


class CourierWaker:
    """Tells the links of each channel, as (holon, peer), that has gained an envelope."""

    def __init__(self, runtime: Runtime) -> None:
        self._early: dict[tuple[str, str], None] = {}
        self._tell: Callable[[str, str, bool], None] | None = None

    def notice(self, holon: str, peer: str, can_wait: bool) -> None:
        if self._tell is None:
            self._early[holon, peer] = None
        else:
            self._tell(holon, peer, can_wait)

    def report_to(self, tell: Callable[[str, str, bool], None]) -> None:
        self._tell = tell
        while self._early:
            tell(*self._early.popitem()[0], False)


def sending(scope: Scope, peer: str) -> Sending:
    return scope.get(SENDING, peer.encode()) or Sending()


def front(scope: Scope, peer: str) -> Front:
    channel = sending(scope, peer)
    seat, base, last = scope.holon.seat.hash, channel.base, None
    if (done := channel.acknowledged_n) < base:
        earlier = scope.scan(EARLIER, peer.encode())
        seat, (base, last) = next(row for row in earlier if row[1].base <= done < row[1].last)
    return Front(
        seat, base, last, Position(n=done - base, hash=channel.acknowledged_hash if done > base else None)
    )


def finished_before(scope: Scope, peer: str, front: Front) -> Front | None:
    """The earlier seat's channel that holds the peer's latest acknowledgement, if `front` has had none."""
    if front.acknowledged.n or (last_hash := sending(scope, peer).acknowledged_hash) is None:
        return None
    for seat, (base, last) in scope.scan(EARLIER, peer.encode()):
        if base < last == front.base:
            return Front(seat, base, last, Position(n=last - base, hash=last_hash))
    return None


def delivered(scope: Scope, peer: str) -> tuple[int, int]:
    """The epoch and number of the last envelope that the peer is known to have."""
    if not (done := (channel := sending(scope, peer)).acknowledged_n):
        return 0, 0  # not the present epoch: an earlier copy may have sent what this one never knew of
    earlier = (each for _, each in scope.scan(EARLIER, peer.encode()))
    if done < channel.base and not any(each.base <= done < each.last for each in earlier):
        return 0, 0  # `repair` could not save that channel
    found = front(scope, peer)
    seat = find_seat(scope.view, found.seat)  # `repair` may not have saved an earlier one
    return (0, 0) if seat is None else (seat.epoch, found.acknowledged.n)


def place_of(scope: Scope, peer: str, seat: bytes, n: int) -> int | None:
    if seat == scope.holon.seat.hash:
        return sending(scope, peer).base + n
    stretch = scope.get(EARLIER, peer.encode() + seat)
    return None if stretch is None or stretch.base + n > stretch.last else stretch.base + n


def resume(scope: Scope, peer: str, front: Front) -> Envelope:
    """A peer that was away may never have seen an earlier seat."""
    content = ResumeContent(seat=None if front.last is None else scope.view.get(SEATS, front.seat))
    fields = Resume(channel=front.seat, n=front.acknowledged.n, hash=front.acknowledged.hash)
    return unnumbered(scope, peer, RESUME, content, fields)


def waiting_after(scope: Scope, peer: str, n: int) -> Iterator[tuple[int, Waiting]]:
    """In order, up to the first that is missing or cannot be read."""
    channel = sending(scope, peer)
    n = max(n, channel.acknowledged_n)
    with suppress(Damaged):
        for key, waiting in scope.scan(WAITING, peer.encode(), after=number_key(n)):
            if n >= channel.n or key != number_key(n + 1) or not waiting.signed:
                break
            yield (n := n + 1), waiting
    # No scan passes a damaged page, but rows that were bound for it can be read by key.
    with suppress(Damaged):
        while n < channel.n and (found := scope.get(WAITING, envelope_key(peer, n + 1))) and found.signed:
            yield (n := n + 1), found


def sendable_after(scope: Scope, peer: str, n: int) -> Iterator[tuple[int, Waiting]]:
    """The waiting envelopes of the oldest channel. A later seat's channel waits until that is empty."""
    last, waiting = front(scope, peer).last, waiting_after(scope, peer, n)
    return waiting if last is None else takewhile(lambda each: each[0] <= last, waiting)


def envelope_key(peer: str, n: int) -> bytes:
    return peer.encode() + number_key(n)


def post(
    step: Step,
    peer: str,
    kind: str,
    content: Value,
    *,
    fields: Value | None = None,
    lifetime_ms: int | None = None,
    recorded: bool = False,
    can_wait: bool = False,
) -> Envelope:
    """Puts an envelope on the channel to `peer`. If `recorded`, the caller's next event is what sent it.

    With `can_wait` it goes with the next one, or else after the courier's `SOON_S`.
    """
    return post_all(
        step,
        peer,
        kind,
        [content.plain()],
        fields=fields,
        lifetime_ms=lifetime_ms,
        recorded=recorded,
        can_wait=can_wait,
    )[0]


def post_all(
    step: Step,
    peer: str,
    kind: str,
    contents: Sequence[dict[str, Any]],
    *,
    fields: Value | None = None,
    lifetime_ms: int | None = None,
    recorded: bool = False,
    can_wait: bool = False,
) -> list[Envelope]:
    """As `post` for each, at less cost. If `recorded`, the caller's next events sent them, one each."""
    channel = sending(step, peer)
    first_seq = history.head(step).seq + 1 if recorded else None
    try:
        bodies = _bodies(step, channel, contents, first_seq)
        envelopes = seal_series(
            step.signing_key,
            step.holon.seat,
            kind=kind,
            to=peer,
            time_ms=step.time_ms,
            bodies=bodies,
            fields=fields,
            n=channel.n - channel.base + 1,
            prev=channel.hash,
            expires_ms=None if lifetime_ms is None else step.time_ms + lifetime_ms,
        )
    except NotAllowed as error:
        raise _too_large(error) from None
    posted_bytes, stamp = channel.posted_bytes, list(step.stamp)
    for count, envelope in enumerate(envelopes):
        assert envelope.body is not None
        posted_bytes += len(envelope.signed) + len(envelope.body)
        key = envelope_key(peer, channel.n + 1 + count)
        step.put(
            WAITING,
            key,
            Waiting(envelope.hash, envelope.signed, envelope.body, posted_bytes, lifetime_ms, stamp),
        )
        if first_seq is not None:
            step.put(SENT_AS, key, first_seq + count)
    last = Sending(channel.n + len(envelopes), envelopes[-1].hash, posted_bytes, *channel[3:])
    step.put(SENDING, peer.encode(), last)
    wake_courier(step, peer, can_wait=can_wait)
    return envelopes


def _bodies(
    step: Step, channel: Sending, contents: Sequence[dict[str, Any]], first_seq: int | None
) -> list[bytes]:
    """It checks for room as it goes, so that a refused batch is not first encoded whole."""
    shared: dict[str, Any] = {}
    if first_seq is not None and (led_by := step.cause) is not None:
        chain = {"chain": bytes.fromhex(led_by.chain)} if led_by.chain else {}
        shared = chain if led_by.depth is None else {**chain, "depth": led_by.depth}
    bodies: list[bytes] = []
    envelopes, size_bytes = channel.undelivered, channel.waiting_bytes
    for count, content in enumerate(contents):
        if not count or envelopes + count >= ENVELOPES or size_bytes >= BYTES:
            _check_room(step, envelopes + count, size_bytes)
        body: dict[str, Any] = {"salt": step.runtime.random(SALT_BYTES)}
        if first_seq is not None:
            body["cause"] = first_seq + count
        bodies.append(encoded := encode_body({**body, **shared, "content": content}))
        size_bytes += len(encoded)
    return bodies


def wake_courier(step: Step, peer: str, *, can_wait: bool = False) -> None:
    """Has the courier check this channel for envelopes to send, after the commit."""
    if not step.transaction.will_act(name := (CourierWaker, step.id, peer, can_wait)):
        notice = partial(step.runtime.part(CourierWaker).notice, step.id, peer, can_wait)
        step.transaction.after_commit(name, notice)


def unnumbered(scope: Scope, to: str, kind: str, content: Value, fields: Value | None = None) -> Envelope:
    body = Body(salt=scope.runtime.random(SALT_BYTES), content=content.plain())
    try:
        return seal(
            scope.signing_key,
            scope.holon.seat,
            kind=kind,
            to=to,
            time_ms=scope.time_ms,
            body=body,
            fields=fields,
        )
    except NotAllowed as error:
        raise _too_large(error) from None


def discard_through(step: Step, peer: str, n: int, waiting: Waiting) -> None:
    """The peer has stored everything up to `waiting`, whose place is `n`."""
    channel = sending(step, peer)
    for delivered in range(channel.acknowledged_n + 1, n + 1):
        step.put(WAITING, envelope_key(peer, delivered), None)
    left = Sending(*channel[:3], n, waiting.hash, waiting.posted_bytes, channel.base)
    step.put(SENDING, peer.encode(), left)
    if n <= channel.base:  # the next channel's turn may have come
        wake_courier(step, peer)
    route = routes.route_to(step, peer)
    if not left.undelivered and route is not None and not route.kept:
        step.signal(routes.CHANGED)


def check_not_held(scope: Scope) -> None:
    if scope.holon.hold is not None:
        raise held_error(scope.holon)


def _check_room(step: Step, envelopes: int, size_bytes: int) -> None:
    if step.source != NODE and not step.source.startswith("did:"):  # the owner, or code of theirs
        if (hold := step.holon.hold) is not None and hold.why != "moving":  # what a mover sends goes along
            check_not_held(step)
        if envelopes >= ENVELOPES or size_bytes >= BYTES:
            raise HolonError(
                "refused",
                f"{envelopes:,} envelopes ({size_bytes >> 20} MiB) already wait "
                "for this peer, which is the limit.",
                "Bring its node back in reach; `holon-node doctor` says what is in the way.",
            )
    elif step.source.startswith("did:") and (envelopes >= 2 * ENVELOPES or size_bytes >= 2 * BYTES):
        raise Postpone


def _too_large(error: NotAllowed) -> HolonError:
    return HolonError("invalid", f"That is too large to send: {error}.", "Send it in parts.")


def is_undelivered(scope: Scope, event: Expired) -> bool:
    key = _sent_under(scope, event)
    return key is not None and scope.get(WAITING, key) is not None


def forget_sending(step: Step, event: Expired) -> None:
    if (key := _sent_under(step, event)) is not None:
        step.put(SENT_AS, key, None)


def _sent_under(scope: Scope, event: Expired) -> bytes | None:
    """The key of the envelope that this event sent."""
    if event.signed is None:
        return None
    header = decode(unwrap(event.signed, limits.HEADER_BYTES).payload)
    if header["to"] == scope.id or header.get("n") is None:
        return None
    key = envelope_key(header["to"], place_of(scope, header["to"], header["seat"], header["n"]) or 0)
    return key if scope.get(SENT_AS, key) == event.seq else None
