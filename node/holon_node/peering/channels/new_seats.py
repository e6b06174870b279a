"""Taking a new seat, which is what moving, recovering and changing the signing key have in common."""

from functools import partial

from holon_node.core import gaps, history
from holon_node.core.reports import Report
from holon_node.core.residence import SEATED, STREAM
from holon_node.core.steps import Entry, Step
from holon_node.peering.channels import outbox, routes
from holon_node.peering.channels.outbox import EARLIER, SENDING, SENT_AS, WAITING, PlaceRange
from holon_protocol.cards import issue_card
from holon_protocol.seats import Seat


class Abandoned(Report):
    """Envelopes that this copy had not delivered. Another copy may have sent the like."""

    peer: str
    envelopes: int
    events: tuple[int, ...]  # those that sent them


def take(step: Step, seat: Seat) -> None:
    """The seat's key is in the keyring already. What is undelivered stays on its channel, and goes first."""
    holon, keys = step.holon, step.runtime.keys
    card = issue_card(keys.load(seat.key), seat, holon.card.profile, holon.card.revision + 1)
    step.save_holon(holon.changed(signed_seat=seat.signed, signed_card=card.signed, hold=None))
    routes.remember_seat(step, seat)
    gaps.carry_over(step, holon.seat)
    for peer, channel in list(step.scan(SENDING)):
        if channel.n > channel.base:
            step.put(EARLIER, peer + holon.seat.hash, PlaceRange(channel.base, channel.n))
            step.put(SENDING, peer, channel._replace(base=channel.n, hash=None))
    for peer, _ in list(step.scan(routes.ROUTES)):
        outbox.wake_courier(step, peer.decode())
    step.signal(routes.CHANGED)
    step.transaction.after_store(partial(keys.forget, holon.seat.key))
    data = {"epoch": seat.epoch, "node": seat.node, "stolen": seat.stolen}
    history.record(step, Entry(SEATED, data, (STREAM,)))


def abandon_all(step: Step) -> tuple[Abandoned, ...]:
    emptied = [_abandon(step, peer.decode()) for peer, _ in list(step.scan(SENDING))]
    for table in (SENT_AS, EARLIER, SENDING):
        step.clear(table)
    return tuple(each for each in emptied if each.envelopes)


def _abandon(step: Step, peer: str) -> Abandoned:
    channel = outbox.sending(step, peer)
    keys = [outbox.envelope_key(peer, place) for place in range(channel.acknowledged_n + 1, channel.n + 1)]
    for key in keys:
        step.put(WAITING, key, None)
    events = tuple(seq for key in keys if (seq := step.get(SENT_AS, key)))
    return Abandoned(peer=peer, envelopes=len(keys), events=events)
