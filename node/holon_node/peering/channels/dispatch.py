"""Takes the envelopes of one read through the gate, and decides on them all in one transaction."""

import logging
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial

import trio

from holon_node.core import history
from holon_node.core.damage import Damaged
from holon_node.core.envelope_kinds import Postpone
from holon_node.core.errors import HolonError
from holon_node.core.features import features_of
from holon_node.core.holons import find_seat
from holon_node.core.loading import Loading
from holon_node.core.runtime import Runtime
from holon_node.core.steps import Entry, Scope, Step
from holon_node.core.transaction import Transaction
from holon_node.peering.channels import acknowledgements, holds, inbox, outbox, routes
from holon_node.peering.channels.courier import Courier
from holon_node.peering.channels.events import OPENED_LATE
from holon_node.peering.channels.gate import Carrier, Gate, VerifiedEnvelope
from holon_protocol import channels, limits
from holon_protocol.channels import Ack, AckContent, Resume, ResumeContent, SupersededContent
from holon_protocol.encoding import decode
from holon_protocol.envelopes import Envelope, Header
from holon_protocol.errors import Invalid
from holon_protocol.frames import Bundle, Carried, Enveloping, envelopes_in
from holon_protocol.seats import open_seat
from holon_protocol.signing import unwrap

_TURN_ENVELOPES = 32  # verified before the other tasks get a turn
_PORTION_BYTES = 256 * 1024  # the backlog can hold megabytes, and no timer fires during a decision

log = logging.getLogger(__name__)


def portions(carried: Sequence[Enveloping], envelopes: int) -> Iterator[Sequence[Enveloping]]:
    """Cuts after each frame that brings the count to `envelopes`, or the bodies to _PORTION_BYTES.

    A bundle counts for all its messages.
    """
    start = count = size_bytes = 0
    for end, frame in enumerate(carried, 1):
        count += envelopes_in(frame)
        size_bytes += len(frame.body or b"")
        if type(frame) is Bundle:
            size_bytes += sum(len(each.body) for each in frame.earlier)
        if count >= envelopes or size_bytes >= _PORTION_BYTES or end == len(carried):
            yield carried[start:end]
            start, count, size_bytes = end, 0, 0


class EnvelopeDispatcher:
    def __init__(
        self,
        runtime: Runtime,
        link: Carrier,
        courier: Courier | None,
        check: Callable[[Envelope], None] | None = None,
    ) -> None:
        """For a parcel there is no courier, and an extra `check` that raises Invalid."""
        self._check = check
        self._runtime = runtime
        self._link = link
        self._courier = courier

    @cached_property
    def _unstored_names(self) -> re.Pattern[bytes]:
        kinds = features_of(self._runtime).envelopes.values()
        return re.compile(b"|".join(re.escape(each.name.encode()) for each in kinds if each.unstored))

    async def dispatch(self, carried: Sequence[Enveloping]) -> bool:
        """Verifies and stores envelopes. On False they are not acknowledged, and so will come again."""
        verified = await self._verify(carried)
        decide = partial(self._decide_all, verified)
        return not verified or self._put_off(verified, decide) or await self._store(decide)

    def _put_off(self, verified: Sequence[VerifiedEnvelope], decide: Callable[[Transaction], None]) -> bool:
        """Lets a lone acknowledgement share the next commit, which would otherwise wait behind its own."""
        runtime = self._runtime
        is_lone = self._courier is not None and len(verified) == 1
        can_wait = is_lone and acknowledgements.can_wait(runtime, verified[0].envelope)
        return can_wait and runtime.writer.decide_later(decide)

    async def dispatch_ahead(self, carried: Sequence[Enveloping], nursery: trio.Nursery) -> trio.Event:
        """Returns before the disk has them, so that the next read is verified meanwhile.

        The event is set once they are stored, or could not be. The writer keeps reads in their order.
        """
        verified, decided, ended = await self._verify(carried), trio.Event(), trio.Event()

        def decide(transaction: Transaction) -> None:
            decided.set()
            self._decide_all(verified, transaction)

        async def store() -> None:
            await self._store(decide)
            ended.set()

        nursery.start_soon(store)
        await decided.wait()
        return ended

    def is_unstored(self, frame: Carried) -> bool:
        """Whether it claims to be of a kind that is handled at the gate, and so needs nothing before it."""
        if not self._unstored_names.search(frame.signed):  # which spares a burst the decoding
            return False
        try:
            header = Header.parse(decode(unwrap(frame.signed, limits.HEADER_BYTES).payload))
        except Invalid:
            return False
        kind = features_of(self._runtime).envelopes.get(header.kind)
        return kind is not None and kind.unstored is not None and header.n is None

    async def _verify(self, carried: Sequence[Enveloping]) -> list[VerifiedEnvelope]:
        """Returns the envelopes that need a commit. Unstored kinds are handled here."""
        gate = Gate(self._runtime, self._link)
        verified = []
        for turn, portion in enumerate(portions(carried, _TURN_ENVELOPES)):
            if turn:
                await trio.lowlevel.checkpoint()
            for each in gate.verify_all(portion):
                try:
                    if each.is_heavy:
                        each = await gate.read_in_slices(each)
                    if self._check is not None:
                        self._check(each.envelope)
                    if not self._take_unstored(each):
                        verified.append(each)
                except Invalid as error:
                    self._link.refuse(error)
        loading = self._runtime.part(Loading)
        for each in verified if loading else ():
            await loading.wait_for(each.envelope.header.to)
        return verified

    async def _store(self, decide: Callable[[Transaction], None]) -> bool:
        try:
            await self._runtime.writer.decide(decide)
        except HolonError:
            return False
        return True

    def _take_unstored(self, verified: VerifiedEnvelope) -> bool:
        """Handles an envelope whose kind needs no commit. Returns False for any other."""
        envelope = verified.envelope
        kind = features_of(self._runtime).envelopes.get(envelope.header.kind)
        if kind is None or kind.unstored is None or envelope.header.n is not None:
            return False
        scope = Scope(self._runtime, self._runtime.view, envelope.header.to)
        route = routes.route_to(scope, envelope.sender)
        if route is None or route.seat is None:
            raise Invalid("stranger", "a holon that has no channel here")
        if envelope.seat.node != self._link.node or envelope.seat.rank < route.seat.rank:
            raise Invalid("replayed", "an unnumbered envelope from a node where its sender does not sit")
        arrival = inbox.arrival(kind, verified)
        if scope.holon.hold is None:
            try:
                kind.unstored(scope, arrival)
            except Exception:
                log.exception("Could not handle %s from %s", kind.name, envelope.sender)
        return True

    def _decide_all(self, batch: Sequence[VerifiedEnvelope], transaction: Transaction) -> None:
        for verified in batch:
            try:
                transaction.attempt(self._decide, transaction, verified)
            except Invalid as error:
                self._link.refuse(error)
            except (Postpone, Damaged):
                self._runtime.refused["postponed"] += 1
            except Exception:
                self._runtime.refused["internal"] += 1
                log.exception(
                    "Could not handle %s from %s", verified.envelope.header.kind, verified.envelope.sender
                )

    def _decide(self, transaction: Transaction, verified: VerifiedEnvelope) -> None:
        envelope = verified.envelope
        step = inbox.step_for(self._runtime, transaction, verified)
        if step.holon.hold is not None:
            raise Postpone
        if envelope.header.n is None:
            self._decide_unnumbered(step, verified)
            return
        route = routes.route_to(step, envelope.sender)
        if route is None or (present := route.seat) is None:
            raise Invalid("stranger", "a numbered envelope from a holon that has no channel here")
        # An earlier seat's envelopes may come from the present one's node: a moved holon brings them along.
        is_other = envelope.seat.hash != present.hash
        if route.node != self._link.node or (is_other and envelope.seat.rank > present.rank):
            raise Invalid("misaddressed", "an envelope from a node where its sender does not sit")
        if is_other and inbox.is_closed(step, envelope.seat, present):
            raise Invalid("superseded", "an envelope on a channel that has ended")
        routes.remember_seat(step, envelope.seat)
        inbox.take(step, self._link, verified)

    def _decide_unnumbered(self, step: Step, verified: VerifiedEnvelope) -> None:
        envelope = verified.envelope
        if envelope.seat.node != self._link.node:
            raise Invalid("replayed", "an unnumbered envelope from a node where its sender does not sit")
        assert verified.body is not None
        kind_name = envelope.header.kind
        if kind_name == channels.SUPERSEDED:  # the seat that it shows is proof, whoever shows it
            holds.superseded(step, open_seat(SupersededContent.parse(verified.body.content).seat))
            return
        route = routes.route_to(step, envelope.sender)
        if route is not None and route.seat is None and not route.kept and kind_name == channels.RESUME:
            self._follow(step, verified)
            history.record(step, Entry(OPENED_LATE, {"peer": envelope.sender}, ("channels",)))
        elif route is not None and route.seat is not None:
            if envelope.seat.rank < route.seat.rank:
                self._tell_superseded(step, envelope.sender, route.seat.signed)
                return
            if envelope.seat.rank > route.seat.rank:
                self._follow(step, verified)
        elif kind_name in (channels.RESUME, channels.ACK):
            raise Invalid("stranger", "a holon that has no channel here")
        if kind_name in (channels.RESUME, channels.ACK):
            self._decide_own(step, verified, verified.body.content)
            return
        kind = features_of(self._runtime).envelopes.get(kind_name)
        if kind is None or kind.numbered:
            raise Invalid("unknown", "an unnumbered envelope of an unknown kind")
        kind.receive(step, inbox.arrival(kind, verified))

    def _follow(self, step: Step, verified: VerifiedEnvelope) -> None:
        routes.follow_seat(step, verified.envelope.seat)
        routes.remember_addresses(step.transaction, self._link.node, verified.origin.addresses)
        outbox.wake_courier(step, verified.envelope.sender)

    def _decide_own(self, step: Step, verified: VerifiedEnvelope, content: object) -> None:
        header, sender = verified.envelope.header, verified.envelope.sender
        if header.kind == channels.RESUME:
            told = Resume.parse(header.fields)
            shown = ResumeContent.parse(content).seat
            seat = find_seat(step.view, told.channel) if shown is None else open_seat(shown)
            if seat is None or (seat.holon, seat.hash) != (sender, told.channel):
                raise Invalid("forged", "a resume of another holon's channel")
            routes.remember_seat(step, seat)
            inbox.resume(step, self._link, verified.envelope, told)
        else:
            ack = Ack.parse(header.fields)
            place = acknowledgements.acknowledged(step, sender, ack, AckContent.parse(content))
            if place is not None and self._courier:
                go_on = partial(self._courier.acknowledged, step.id, sender, place, resumed=ack.resumed)
                step.transaction.after_commit(go_on, go_on)
                if ack.singly:
                    resend = partial(self._courier.resend_singly, step.id, sender)
                    step.transaction.after_commit(resend, resend)

    def _tell_superseded(self, step: Step, sender: str, seat: bytes) -> None:
        self._runtime.refused["superseded"] += 1
        notice = outbox.unnumbered(step, sender, channels.SUPERSEDED, SupersededContent(seat=seat))
        step.transaction.after_commit(notice.hash, partial(self._link.post_unnumbered, notice))
