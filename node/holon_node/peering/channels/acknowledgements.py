"""The sender's handling of acknowledgements and refusals."""

from contextlib import suppress

from holon_node.core import history
from holon_node.core.damage import Damaged
from holon_node.core.envelope_kinds import Arrival, EnvelopeKind, Refused
from holon_node.core.features import features_of
from holon_node.core.holons import Hold, open_known
from holon_node.core.runtime import Runtime
from holon_node.core.steps import Entry, Scope, Step
from holon_node.peering.channels import damaged_envelopes, holds, outbox
from holon_protocol import channels
from holon_protocol.channels import Ack, AckContent, Meaning, Refusal, RefusalContent
from holon_protocol.envelopes import Envelope
from holon_protocol.errors import Invalid

# An outbox that holds no more is far from filling its window.
_FEW_ENVELOPES = 256
_FEW_BYTES = 512 * 1024


def can_wait(runtime: Runtime, envelope: Envelope) -> bool:
    """Whether it is an acknowledgement that holds up no sending, and so is not worth a commit of its own."""
    header = envelope.header
    if header.kind != channels.ACK or header.n is not None:
        return False
    try:
        ack = Ack.parse(header.fields)
        channel = outbox.sending(Scope(runtime, runtime.view, header.to), envelope.sender)
    except (Invalid, Damaged):
        return False
    is_light = channel.undelivered <= _FEW_ENVELOPES and channel.waiting_bytes <= _FEW_BYTES
    is_plain = ack == Ack(channel=ack.channel, n=ack.n, hash=ack.hash, resumed=False)
    return is_plain and is_light and channel.acknowledged_n >= channel.base


def acknowledged(step: Step, peer: str, ack: Ack, content: AckContent) -> int | None:
    """Applies an acknowledgement, and returns the place from which sending may go on, if it gives one."""
    front = outbox.front(step, peer)
    if ack.channel != front.seat:
        return None
    known, place, waiting = front.acknowledged, front.base + ack.n, None
    if ack.n and (front.last is None or place <= front.last):
        with suppress(Damaged):
            waiting = step.get(outbox.WAITING, outbox.envelope_key(peer, place))
    sent_hash = known.hash if ack.n == known.n else None if waiting is None else waiting.hash
    match channels.read_ack(ack, known, sent_hash):
        case Meaning.DELIVERED:
            if waiting is not None:
                outbox.discard_through(step, peer, place, waiting)
            return place
        case Meaning.FOREIGN:
            if not _is_proved(step, peer, ack, content):
                raise Invalid("forged", "an acknowledgement of an envelope that we never signed")
            if _is_damaged(step, peer, front, place):  # the proof shows what stood there
                outbox.discard_through(
                    step, peer, place, damaged_envelopes.placeholder(step, peer, place, ack.hash or b"")
                )
                return place
            reason = f"{peer} holds an envelope {ack.n} from it that this copy never sent"
            holds.hold(step, Hold(reason=reason, epoch=step.holon.seat.epoch))
    return None


def _is_damaged(step: Step, peer: str, front: outbox.Front, place: int) -> bool:
    channel = outbox.sending(step, peer)
    is_waiting = channel.acknowledged_n < place <= (front.last or channel.n)
    return is_waiting and not damaged_envelopes.whole_at(step, peer, place)


def _is_proved(step: Step, peer: str, ack: Ack, content: AckContent) -> bool:
    if content.last is None:
        return channels.proves_another_resume(_our_own(step, content.resume or b""), ack, peer)
    ours = _our_own(step, content.last)
    return ours.seat.hash == ack.channel and channels.proves_another_copy(ours, ack, peer)


def _refused(step: Step, arrival: Arrival[Refusal, RefusalContent]) -> None:
    ours = _our_own(step, arrival.content.refused)
    header = ours.header
    if header.to != arrival.sender or header.n is None:
        raise Invalid("malformed", "a refusal of an envelope that was not on this channel")
    # An envelope is refused at most once, so a peer cannot fill our history with refusals.
    # The row also goes when its event is pruned, which leaves nothing for the refusal to follow.
    key = outbox.envelope_key(
        arrival.sender, outbox.place_of(step, arrival.sender, header.seat, header.n) or 0
    )
    if (sent_as := step.get(outbox.SENT_AS, key)) is None:
        return
    step.put(outbox.SENT_AS, key, None)
    reason, detail = arrival.fields.reason, arrival.content.detail
    kind = features_of(step.runtime).envelopes.get(header.kind)
    if kind is not None and kind.refused is not None:
        fields = kind.fields.parse(header.fields or {})
        kind.refused(
            step, Refused(ours, fields, None, arrival.sender, reason, detail, sent_as, arrival.envelope)
        )
    else:
        data = {"peer": arrival.sender, "kind": header.kind, "reason": reason, "detail": detail}
        history.record(step, Entry("channel.refused", data, ("channels",), follows=sent_as), arrival.envelope)


def _our_own(step: Step, signed: bytes) -> Envelope:
    envelope = open_known(step.view, signed)
    if envelope.sender != step.id:
        raise Invalid("forged", "a header that is not ours")
    return envelope


REFUSAL = EnvelopeKind(channels.REFUSAL, Refusal, RefusalContent, _refused)
