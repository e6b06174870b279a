"""The sender's side: while a peer is out of reach, what waits for it is also left in its mailbox.

A keeper promises nothing. Envelopes stay in the outbox until the peer itself acknowledges them, and are
left again from time to time, so a lost parcel costs only a delay.
"""

import math
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from weakref import WeakKeyDictionary

import trio

from holon_node.core.addresses import dialable, is_loopback, read_address
from holon_node.core.damage import retry_on_damage
from holon_node.core.errors import HolonError
from holon_node.core.holons import HOLONS
from holon_node.core.operations import Call
from holon_node.core.ports import Unreachable
from holon_node.core.runtime import Runtime
from holon_node.core.steps import NODE, Scope, Step, all_scopes
from holon_node.peering.channels import Link, Links, Redialler, links, outbox, routes
from holon_node.peering.connections import peers
from holon_node.peering.mailboxes import parcel_contents
from holon_node.peering.mailboxes.keeper_requests import Declined, ask_keeper
from holon_node.peering.mailboxes.parcel_contents import OWED, Owed
from holon_protocol.encoding import digest
from holon_protocol.errors import Invalid
from holon_protocol.frames import PIECE_BYTES, MailDeposit
from holon_protocol.parcels import Parcel, seal_parcel
from holon_protocol.seats import Seat, open_seat
from holon_protocol.tickets import Drop

FIRST_AGAIN_S = 120.0
LONGEST_AGAIN_S = 6 * 3600.0
FIRST_RETRY_S = 1.0
LONGEST_RETRY_S = 300.0
GATHER_S = 0.2  # so that a burst shares parcels


@dataclass
class Deposit:
    """The progress of leaving one channel's envelopes in a mailbox."""

    what: tuple[object, ...] = ()  # when this changes, the parcels that were left are no good
    left_n: int | None = None  # None until a first parcel has replaced the earlier ones
    announced: tuple[object, ...] = ()  # the `what` for which a parcel with no envelopes was left
    from_n: int = 0  # what was acknowledged then
    again_at: float = math.inf
    again_s: float = FIRST_AGAIN_S
    retry_s: float = FIRST_RETRY_S
    problem: Unreachable | None = None


class Depositor:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self.open: dict[tuple[str, str], Deposit] = {}
        # The pieces of two parcels must not mix on one link.
        self._locks: WeakKeyDictionary[Link, trio.Lock] = WeakKeyDictionary()

    async def run(self) -> None:
        runtime, all_links = self._runtime, self._runtime.part(Links)
        self.open.clear()
        for scope in all_scopes(runtime):
            for peer, _ in scope.scan(OWED):
                all_links.note_unlinked(scope.id, peer.decode())
        async with trio.open_nursery() as nursery:
            while True:
                unlinked, all_links.unlinked = all_links.unlinked, {}
                for channel in unlinked:
                    if channel in self.open:
                        runtime.signals.fire((self, channel))
                    elif self._drop(*channel) is not None:
                        self.open[channel] = Deposit()
                        nursery.start_soon(retry_on_damage, self._run, *channel)
                await runtime.signals.wait(links.UNLINKED)

    def _drop(self, holon_id: str, peer: str) -> Drop | None:
        """The mailbox to leave mail in, or None if there is no mail or no mailbox."""
        runtime = self._runtime
        if (holon := runtime.view.get(HOLONS, holon_id.encode())) is None or holon.hold is not None:
            return None
        scope = Scope(runtime, runtime.view, holon_id)
        route = routes.route_to(scope, peer)
        if route is None or not runtime.part(Redialler).is_out_of_reach(route.node):
            return None
        return parcel_contents.drop_for(scope, peer) if parcel_contents.has_mail(scope, peer) else None

    async def _run(self, holon: str, peer: str) -> None:
        runtime, deposit = self._runtime, self.open[holon, peer]
        while (drop := self._drop(holon, peer)) is not None:
            scope = Scope(runtime, runtime.view, holon)
            known = peers.peer_or_new(scope, peer)
            what = scope.holon.seat.hash, drop.node, drop.key, known.state, known.asked_round
            acknowledged_n = outbox.sending(scope, peer).acknowledged_n
            in_the_way = _is_full(deposit) and acknowledged_n > deposit.from_n
            if what != deposit.what or in_the_way or trio.current_time() >= deposit.again_at:
                deposit.what, deposit.from_n = what, acknowledged_n
                deposit.left_n, deposit.again_at = None, math.inf
            if deposit.left_n is None or has_news(scope, peer, deposit.left_n):
                await self._try_to_leave(holon, peer, drop, deposit)
                continue
            if deposit.again_at == math.inf:
                deposit.again_at = trio.current_time() + deposit.again_s
                deposit.again_s = min(2 * deposit.again_s, LONGEST_AGAIN_S)
            with trio.move_on_at(deposit.again_at):
                await runtime.signals.wait((self, (holon, peer)))
            await trio.sleep(GATHER_S)
        del self.open[holon, peer]

    async def _try_to_leave(self, holon: str, peer: str, drop: Drop, deposit: Deposit) -> None:
        try:
            await self._leave(holon, peer, drop, deposit)
        except (Unreachable, Invalid, HolonError) as error:
            deposit.problem = error if isinstance(error, Unreachable) else Unreachable(str(error))
            if deposit.again_at == math.inf and deposit.left_n is not None and _is_full(deposit):
                deposit.again_at = (
                    trio.current_time() + LONGEST_AGAIN_S
                )  # packed afresh, it may take less room
            with trio.move_on_after(deposit.retry_s):
                await self._until_up(drop.node)
            deposit.retry_s = min(2 * deposit.retry_s, LONGEST_RETRY_S)
        else:
            deposit.problem, deposit.retry_s = None, FIRST_RETRY_S
            if deposit.again_at > trio.current_time() + deposit.again_s:
                # That long wait was for a full mailbox. It has room now, perhaps because it lost parcels.
                deposit.again_at = math.inf

    async def _until_up(self, node: str) -> None:
        """Waits for a link that is not there yet, or for ever."""
        if node not in self._runtime.part(Links).up:
            await self._runtime.signals.wait((links.CHANGED, node))
            await trio.sleep(GATHER_S)
        else:
            await trio.sleep_forever()

    async def _leave(self, holon: str, peer: str, drop: Drop, deposit: Deposit) -> None:
        runtime = self._runtime
        link = (await runtime.part(Links).reach(drop.node, self._addresses(drop))).link
        async with self._locks.setdefault(link, trio.Lock()):
            if self._drop(holon, peer) != drop:
                return
            scope = Scope(runtime, runtime.view, holon)
            packed = parcel_contents.pack(scope, peer, deposit.left_n or 0)
            # What we can no longer date goes without its body, and must not replace a copy that has one.
            afresh = deposit.left_n is None and (
                _is_full(deposit) or parcel_contents.can_date_all(scope, peer)
            )
            try:
                await self._hand_in(link, scope, packed.parcel, drop, afresh=afresh)
            except Declined as declined:
                # Until the peer has heard of our seat, its keeper takes only small parcels from this node.
                is_first = deposit.left_n is None and deposit.announced != deposit.what
                if declined.outcome == "full" and is_first and self._drop(holon, peer) == drop:
                    scope = Scope(runtime, runtime.view, holon)
                    bare = parcel_contents.pack(scope, peer, outbox.sending(scope, peer).n).parcel
                    await self._hand_in(link, scope, bare, drop, afresh=False)
                    deposit.announced = deposit.what
                raise
        deposit.left_n = packed.through_n
        if packed.owed.news:
            with suppress(HolonError):
                await Call(runtime, holon, NODE).decide(partial(_told, peer, packed.owed))

    async def _hand_in(self, link: Link, scope: Scope, parcel: Parcel, drop: Drop, *, afresh: bool) -> None:
        runtime, peer = self._runtime, parcel.to
        sealed = seal_parcel(parcel, scope.signing_key, drop.key, runtime.random(32))
        for offset in range(0, len(sealed), PIECE_BYTES):
            question = partial(_deposit, scope.id, peer, sealed, offset, afresh)
            answer = await ask_keeper(runtime, link, question)
        if (
            answer.seat is not None
            and (seat := open_seat(answer.seat)).holon == peer
            and seat.key != drop.key
        ):
            await Call(runtime, scope.id, NODE).decide(partial(_follow, seat))

    def _addresses(self, drop: Drop) -> list[str]:
        own = [
            read.host
            for each in self._runtime.part(Links).network.addresses()
            if (read := read_address(each))
        ]
        told_by = own[0] if own and all(map(is_loopback, own)) else ""
        return [
            *dialable(drop.addresses, told_by=told_by),
            *self._runtime.part(Redialler).addresses(drop.node),
        ]


def left_through(scope: Scope, peer: str) -> int:
    """The place of the last envelope that the peer's keeper has taken since this node started, or 0."""
    deposit = scope.runtime.part(Depositor).open.get((scope.id, peer))
    return 0 if deposit is None else deposit.left_n or 0


def has_news(scope: Scope, peer: str, left_n: int) -> bool:
    return bool(
        parcel_contents.owed_to(scope, peer).news or next(outbox.sendable_after(scope, peer, left_n), None)
    )


def _is_full(deposit: Deposit) -> bool:
    return isinstance(deposit.problem, Declined) and deposit.problem.outcome == "full"


def _deposit(holon: str, peer: str, sealed: bytes, offset: int, afresh: bool, query: int) -> MailDeposit:
    end = offset + PIECE_BYTES
    return MailDeposit(
        query=query,
        box=peer,
        tag=digest(holon.encode())[:8],
        offset=offset,
        piece=sealed[offset:end],
        more=end < len(sealed),
        afresh=afresh,
    )


def _follow(seat: Seat, step: Step) -> None:
    """Takes the peer's new seat from its keeper. Two holons that both changed keys cannot tell each other."""
    if (route := routes.route_to(step, seat.holon)) is not None and route.seat is not None:
        routes.follow_seat(step, seat)


def _told(peer: str, told: Owed, step: Step) -> None:
    if parcel_contents.owed_to(step, peer) == told:
        step.put(OWED, peer.encode(), told.changed(news=0))


async def run_depositor(runtime: Runtime) -> None:
    await runtime.part(Depositor).run()
