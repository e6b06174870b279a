"""The receiving end of each channel. An envelope and the cursor behind it are stored together."""

from functools import partial
from typing import Any

from holon_node.core import history
from holon_node.core.damage import lost_commits
from holon_node.core.envelope_kinds import Arrival, EnvelopeKind, Refuse, Refused
from holon_node.core.features import features_of
from holon_node.core.runtime import Runtime
from holon_node.core.steps import Cause, Entry, Scope, Step
from holon_node.core.tables import often_read, trusted_table
from holon_node.core.transaction import Transaction
from holon_node.peering.channels import outbox, routes
from holon_node.peering.channels.events import GAP
from holon_node.peering.channels.gate import Carrier, VerifiedEnvelope
from holon_protocol import channels
from holon_protocol.channels import Ack, AckContent, Fit, Refusal, RefusalContent, Resume
from holon_protocol.envelopes import Envelope
from holon_protocol.errors import Invalid
from holon_protocol.messages import MESSAGE
from holon_protocol.seats import Seat
from holon_protocol.values import Trusted, Value

_NO_FIELDS = Value.model_construct()


class Cursor(Trusted, frozen=True):
    n: int = 0
    hash: bytes | None = None
    last: bytes | None = None  # the signed header there; none after a gap
    resume: bytes | None = None  # after a gap, what moved it: the only proof if the sender forgets too


# By the seat that the channel runs from. Nothing ever deletes one.
CURSORS = often_read(trusted_table("cursors", Cursor))


def step_for(runtime: Runtime, transaction: Transaction, verified: VerifiedEnvelope) -> Step:
    envelope, body = verified.envelope, verified.body
    cause = Cause(
        envelope=envelope.hash.hex(),
        holon=envelope.sender,
        their_event=body.cause if body else None,
        chain=body.chain.hex() if body and body.chain else None,
        depth=body.depth if body else None,
    )
    return Step(runtime, transaction, envelope.header.to, envelope.sender, cause)


def take(step: Step, link: Carrier, verified: VerifiedEnvelope) -> None:
    """Takes an envelope, and with it those before it in its bundle."""
    envelope = verified.envelope
    header = envelope.header
    assert header.n is not None
    cursor = step.get(CURSORS, header.seat) or Cursor()
    new = [each for each in verified.earlier if (each.envelope.header.n or 0) > cursor.n]
    fit = channels.fit(cursor, new[0].envelope.header if new else header)
    if fit is not Fit.NEXT:
        step.runtime.refused["replayed" if fit is Fit.BEHIND else "out-of-order"] += 1
    elif not verified.earlier:
        _take_single(step, verified)
    elif not _take_bundled(step, [*new, verified]):
        _acknowledge(step, link, envelope.sender, header.seat, singly=True)
        return
    if fit is Fit.NEXT:
        step.put(CURSORS, header.seat, Cursor(n=header.n, hash=envelope.hash, last=envelope.signed))
    _acknowledge(step, link, envelope.sender, header.seat)


def _take_single(step: Step, verified: VerifiedEnvelope) -> None:
    kind = features_of(step.runtime).envelopes.get(verified.envelope.header.kind)
    try:
        step.transaction.attempt(_deliver, step, kind, verified)
    except Invalid as error:
        _refuse(step, kind, verified, "malformed", str(error))
    except Refuse as refusal:
        _refuse(step, kind, verified, refusal.reason, refusal.detail)


def _take_bundled(step: Step, messages: list[VerifiedEnvelope]) -> bool:
    """All or none: the cursor and a refusal each show a signed header, and only the last message has one."""
    runtime, transaction = step.runtime, step.transaction
    kind = features_of(runtime).envelopes.get(MESSAGE)

    def deliver_all() -> None:
        for each in messages:
            _deliver(step_for(runtime, transaction, each), kind, each)

    try:
        transaction.attempt(deliver_all)
    except (Invalid, Refuse):
        return False
    return True


def is_closed(scope: Scope, earlier: Seat, present: Seat) -> bool:
    """A sender empties its channels in order, so a late envelope on an earlier one is a thief's."""
    return earlier.epoch <= present.stolen or scope.get(CURSORS, present.hash) is not None


def resume(step: Step, link: Carrier, envelope: Envelope, told: Resume) -> None:
    sender, cursor = envelope.sender, step.get(CURSORS, told.channel) or Cursor()
    if channels.is_gap(cursor, told):
        routes.charge(step, sender)
        step.put(CURSORS, told.channel, Cursor(n=told.n, hash=told.hash, resume=envelope.signed))
        why = "Either a disk lost them, here or there, or this home was restored from an older copy."
        if lost := lost_commits(step.runtime.disk):
            why = f"The store is damaged: {lost}."
        text = f"Envelopes {cursor.n + 1} to {told.n} from {sender} are gone, both here and there. {why}"
        data = {"peer": sender, "first": cursor.n + 1, "last": told.n, "text": text}
        history.record(step, Entry(GAP, data, ("channels", history.ALERTS)))
    _acknowledge(step, link, sender, told.channel, resumed=True)


def acknowledgement(
    scope: Scope, sender: str, channel: bytes, *, resumed: bool, singly: bool = False
) -> Envelope:
    cursor = scope.get(CURSORS, channel) or Cursor()
    ack = Ack(channel=channel, n=cursor.n, hash=cursor.hash, resumed=resumed, singly=singly or None)
    content = AckContent(last=cursor.last, resume=cursor.resume)
    return outbox.unnumbered(scope, sender, channels.ACK, content, ack)


def arrival(kind: EnvelopeKind[Any, Any], verified: VerifiedEnvelope) -> Arrival[Any, Any]:
    fields = _NO_FIELDS if kind.fields is Value else kind.fields.parse(verified.envelope.header.fields or {})
    content = kind.content.parse({} if verified.body is None else verified.body.content)
    return Arrival(verified.envelope, fields, content, verified.origin)


def _deliver(step: Step, kind: EnvelopeKind[Any, Any] | None, verified: VerifiedEnvelope) -> None:
    if kind is None or not kind.numbered:
        raise Refuse("unknown-kind", f"this node does not know the kind {verified.envelope.header.kind}")
    if verified.expired and kind.name != channels.REFUSAL:
        raise Refuse("expired", "it had expired when it arrived")
    kind.receive(step, arrival(kind, verified))


def _refuse(
    step: Step, kind: EnvelopeKind[Any, Any] | None, verified: VerifiedEnvelope, reason: str, detail: str
) -> None:
    envelope = verified.envelope
    step.runtime.refused[reason] += 1
    if envelope.header.kind == channels.REFUSAL:  # two nodes would refuse each other's refusals for ever
        return
    content = RefusalContent(refused=envelope.signed, detail=detail[:500])
    outbox.post(step, envelope.sender, channels.REFUSAL, content, fields=Refusal(reason=reason))
    if kind is None or kind.refusing is None:
        return
    try:
        fields = kind.fields.parse(envelope.header.fields or {})
    except Invalid:
        return
    try:
        body = None if verified.body is None else kind.content.parse(verified.body.content)
    except Invalid:
        body = None
    kind.refusing(step, Refused(envelope, fields, body, envelope.sender, reason, detail))


def _acknowledge(
    step: Step, link: Carrier, sender: str, channel: bytes, *, resumed: bool = False, singly: bool = False
) -> None:
    """A cumulative acknowledgement, made from what is stored by the time that it goes."""
    name = (channels.ACK, link, step.id, channel, resumed, singly)
    if not step.transaction.will_act(name):
        send = partial(_send_acknowledgement, step.runtime, step.id, link, sender, channel, resumed, singly)
        step.transaction.after_commit(
            name, send if resumed or singly else partial(link.post_soon, name, send)
        )


def _send_acknowledgement(
    runtime: Runtime, holon_id: str, link: Carrier, sender: str, channel: bytes, resumed: bool, singly: bool
) -> None:
    scope = Scope(runtime, runtime.view, holon_id)
    if scope.holon.hold is None:
        ack = acknowledgement(scope, sender, channel, resumed=resumed, singly=singly)
        link.post_unnumbered(ack, with_seat=resumed)
