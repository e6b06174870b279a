"""A restored or cloned holon is held until its owner recovers it under a new seat."""

from holon_node.channels import outbox, routes
from holon_node.core import gaps, history
from holon_node.core.errors import HolonError
from holon_node.core.holons import Hold
from holon_node.core.operations import command
from holon_node.core.reports import Report
from holon_node.core.residence import HELD, RECOVERED, SEATED
from holon_node.core.steps import Entry, Step
from holon_protocol.cards import issue_card
from holon_protocol.identity import Key, key_of
from holon_protocol.seats import Seat, take_seat


class Abandoned(Report):
    """Envelopes that this copy had not delivered. Another copy may have sent the like."""

    peer: str
    envelopes: int
    events: tuple[int, ...]  # those that sent them


class Recovery(Report):
    epoch: int
    abandoned: tuple[Abandoned, ...]


def hold(step: Step, reason: str, epoch: int) -> None:
    holon = step.holon
    step.save_holon(holon.changed(hold=Hold(reason=reason, epoch=epoch)))
    step.signal(routes.CHANGED)
    text = (
        f"Held, because {reason}. This home is a clone or an old copy, and now sends and acknowledges "
        "nothing. Stop every other copy, then run `holon-node recover`."
    )
    history.record(step, Entry(HELD, {"why": "copy", "text": text}, ("channels", history.ALERTS)))


def superseded(step: Step, seat: Seat) -> None:
    if seat.holon == step.id and seat.rank > step.holon.seat.rank:
        hold(step, f"another copy has taken a later seat (epoch {seat.epoch})", seat.epoch)


@command("recover")
def recover(step: Step) -> Recovery:
    """Gives a held holon a new seat. Its undelivered envelopes are listed, and none is sent again."""
    holon = step.holon
    if holon.hold is None:
        raise HolonError("refused", f"{holon.name} is not held.", "There is nothing to recover.")
    keys = step.runtime.keys
    signing_key = Key(step.runtime.random(32))
    keys.save(signing_key)
    seat = take_seat(keys.load(key_of(step.id)), holon.hold.epoch + 1, signing_key.public, step.runtime.node)
    card = issue_card(signing_key, seat, holon.card.profile, holon.card.revision + 1)
    step.save_holon(holon.changed(signed_seat=seat.signed, signed_card=card.signed, hold=None))
    routes.remember_seat(step, seat)
    step.signal(routes.CHANGED)
    gaps.carry_over(step, holon.seat)
    emptied = [_abandon(step, route.peer) for _, route in list(step.scan(routes.ROUTES))]
    recovery = Recovery(epoch=seat.epoch, abandoned=tuple(each for each in emptied if each.envelopes))
    history.record(step, Entry(RECOVERED, recovery.model_dump(mode="json"), ("channels",)))
    history.record(step, Entry(SEATED, {"epoch": seat.epoch, "node": seat.node}, ("channels",)))
    return recovery


def _abandon(step: Step, peer: str) -> Abandoned:
    """The new seat's channel starts again at 1."""
    channel = outbox.sending(step, peer)
    undelivered = range(channel.acknowledged_n + 1, channel.n + 1)
    events = tuple(
        seq for n in undelivered if (seq := step.get(outbox.SENT_AS, outbox.envelope_key(peer, n)))
    )
    for n in undelivered:
        step.put(outbox.WAITING, outbox.envelope_key(peer, n), None)
    for key, _ in list(step.scan(outbox.SENT_AS, peer.encode())):
        step.put(outbox.SENT_AS, peer.encode() + key, None)
    step.put(outbox.SENDING, peer.encode(), None)
    outbox.stir(step, peer)
    return Abandoned(peer=peer, envelopes=len(undelivered), events=events)
