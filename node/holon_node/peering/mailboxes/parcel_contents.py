"""What goes into a parcel for a peer, and which mailbox it goes to."""

from dataclasses import dataclass

from holon_node.core.holons import SEATS
from holon_node.core.steps import Entry, Scope, Step
from holon_node.core.tables import table_of
from holon_node.peering.channels import Links, inbox, outbox, routes
from holon_node.peering.connections import handshake, peers, request_retries
from holon_protocol import expiry, parcels
from holon_protocol.connections import State
from holon_protocol.envelopes import Envelope
from holon_protocol.frames import Carried
from holon_protocol.parcels import Parcel
from holon_protocol.tickets import Drop
from holon_protocol.values import Items, Value

# Of envelopes. With a card and acknowledgements, a parcel must fit in half of the least quota, 64 KiB.
USUAL_BYTES = 24 * 1024
CHANNELS = 4


class Owed(Value):
    """What a peer has yet to be told, beside what waits in the outbox."""

    news: int = 0  # how often something was added since the last parcel
    acceptance: bool = False  # it has not shown that it knows that its request was accepted
    channels: Items[bytes] = ()  # its seats that sent us mail


OWED = table_of("mail_owed", Owed)


@dataclass(frozen=True)
class PackedParcel:
    parcel: Parcel
    through_n: int
    owed: Owed


def owed_to(scope: Scope, peer: str) -> Owed:
    return scope.get(OWED, peer.encode()) or Owed()


def note_acceptance(step: Step, entry: Entry) -> None:
    peer, route = peers.peer_or_new(step, entry.data["peer"]), routes.route_to(step, entry.data["peer"])
    away = route is not None and route.node not in step.runtime.part(Links).up
    if away and peer.asked_round != peer.round and peer.card and peer.card.profile.mailbox:
        step.put(OWED, peer.id.encode(), Owed(news=1, acceptance=True))


def has_mail(scope: Scope, peer: str) -> bool:
    waiting = outbox.sending(scope, peer).undelivered or owed_to(scope, peer).news
    return bool(waiting or scope.get(peers.ASKING, peer.encode()))


def named_drop(scope: Scope, peer_id: str) -> Drop | None:
    """The mailbox that the peer has named, in its card or its ticket."""
    peer, route = peers.peer_or_new(scope, peer_id), routes.route_to(scope, peer_id)
    if peer.asking is not None and peer.asking.mailbox is not None:
        # A ticket's key may be out of date for good. A known seat is signed, and the keeper corrects it.
        drop, seat = peer.asking.mailbox, None if route is None else route.seat
        return drop if seat is None else drop.changed(key=seat.key)
    if route is None or (card := peer.card) is None or card.profile.mailbox is None:
        return None
    return Drop(**card.profile.mailbox.plain(), key=(route.seat or card.seat).key)


def drop_for(scope: Scope, peer: str) -> Drop | None:
    """The mailbox to use. A peer cannot make this node contact a stranger, unless we use mailboxes too."""
    own, named, route = (
        scope.holon.card.profile.mailbox,
        named_drop(scope, peer),
        routes.route_to(scope, peer),
    )
    if named is not None:
        usable = own is not None or routes.is_known(scope.view, named.node)
        return named if usable and named.node != scope.runtime.node else None
    if own is None or route is None or route.seat is None or route.node == own.node:
        return None
    # It may have named our own keeper since we last met, which is how two that never meet can learn of it.
    return Drop(**own.plain(), key=route.seat.key)


def can_date_all(scope: Scope, peer: str) -> bool:
    now = scope.runtime.clock.stamp()
    return all(
        waiting.lifetime_ms is None or expiry.age_ms(expiry.Stamp(*waiting.stamp), now) is not None
        for _, waiting in outbox.waiting_after(scope, peer, 0)
    )


def pack(scope: Scope, peer_id: str, after_n: int) -> PackedParcel:
    """Each parcel says where both channels stand, so any one can replace all that came before."""
    peer, route, owed = (
        peers.peer_or_new(scope, peer_id),
        routes.route_to(scope, peer_id),
        owed_to(scope, peer_id),
    )
    now, unnumbered = scope.runtime.clock.stamp(), []
    numbered: list[Carried] = []
    if peer.asking is not None:
        unnumbered.append(request_retries.request_to(scope, peer))
    if owed.acceptance and peer.state is State.CONNECTED:
        unnumbered.append(handshake.acceptance(scope, peer))
    if route is not None and route.seat is not None:
        unnumbered.append(outbox.resume(scope, peer_id, outbox.front(scope, peer_id)))
        for channel in dict.fromkeys((*owed.channels, route.seat.hash)):
            unnumbered.append(inbox.acknowledgement(scope, peer_id, channel, resumed=False))
        after_n, numbered = _waiting(scope, peer_id, after_n, now)
    envelopes = (*map(_carried, unnumbered), *numbered)
    return PackedParcel(
        Parcel(peer_id, scope.holon.card, now.time_ms, now.synchronised, envelopes), after_n, owed
    )


def _waiting(scope: Scope, peer: str, after_n: int, now: expiry.Stamp) -> tuple[int, list[Carried]]:
    carried: list[Carried] = []
    size_bytes = 0
    for n, waiting in outbox.sendable_after(scope, peer, after_n):
        size_bytes += len(waiting.signed) + len(waiting.body)
        if carried and (size_bytes > USUAL_BYTES or len(carried) >= parcels.ENVELOPES // 2):
            break
        age_ms = expiry.age_ms(expiry.Stamp(*waiting.stamp), now)
        body = None if expiry.has_expired(waiting.lifetime_ms, age_ms) else waiting.body
        carried.append(Carried(signed=waiting.signed, body=body, at=None if age_ms is None else -age_ms))
        after_n = n
    if carried and (front := outbox.front(scope, peer)).last is not None:
        # The gate sees a whole parcel before its resume has stored an earlier seat.
        carried[0] = carried[0].changed(seat=scope.view.get(SEATS, front.seat))
    return after_n, carried


def _carried(envelope: Envelope) -> Carried:
    return Carried(signed=envelope.signed, body=envelope.body, seat=envelope.seat.signed)
