"""The recipient's side: keeps each holon's box open, and empties it whenever its keeper is in reach."""

import math
from dataclasses import dataclass, field
from functools import partial

import trio

from holon_node.core.errors import HolonError
from holon_node.core.holons import HOLONS, all_holons
from holon_node.core.large_data import in_slices
from holon_node.core.operations import Call
from holon_node.core.ports import Unreachable
from holon_node.core.runtime import Runtime
from holon_node.core.steps import NODE, Entry, Scope, Step
from holon_node.peering.channels import Link, Links, links, routes
from holon_node.peering.mailboxes import keeper_choice
from holon_node.peering.mailboxes.keeper_requests import ask_keeper
from holon_node.peering.mailboxes.parcel_intake import unpack
from holon_node.peering.mailboxes.records import PARCELS_IN_A_BOX
from holon_protocol.errors import Invalid
from holon_protocol.frames import MailAnswer, MailCollect, MailOpen, MailWaiting
from holon_protocol.parcels import PARCEL_BYTES, Parcel, open_parcel_in_slices

RETRY_S = 10.0
AGAIN_S = 3600.0  # a keeper that has lost the box does not say so
NTP_S = 120.0  # how long after a start the clock may take to be set
# An honest keeper has at most a boxful at once. One that invents or repeats parcels gets only this pace.
AT_ONCE = PARCELS_IN_A_BOX
PARCEL_S = 0.2


@dataclass
class Collection:
    keeper: str
    scope: trio.CancelScope = field(default_factory=trio.CancelScope)
    opened: tuple[Link, tuple[str, ...]] | None = None
    waiting: bool = False
    problem: str | None = None
    undated: bool = False  # the latest parcel came with no age
    next_at: float = -math.inf


class Collector:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._noticed: dict[str, None] = {}
        self.collections: dict[str, Collection] = {}

    def notice(self, holon: str) -> None:
        self._noticed[holon] = None
        self._runtime.signals.fire(self)

    async def run(self) -> None:
        self._set_by = trio.current_time() + NTP_S
        self._noticed |= {holon.id: None for holon in all_holons(self._runtime.view)}
        async with trio.open_nursery() as nursery:
            while True:
                noticed, self._noticed = self._noticed, {}
                for holon in noticed:
                    if (old := self.collections.pop(holon, None)) is not None:
                        old.scope.cancel()
                    if (scope := self._scope(holon)) and (keeper := keeper_choice.keeper_of(scope)):
                        self.collections[holon] = Collection(keeper)
                        nursery.start_soon(self._keep, holon, self.collections[holon])
                await self._runtime.signals.wait(self)

    def _scope(self, holon_id: str) -> Scope | None:
        holon = self._runtime.view.get(HOLONS, holon_id.encode())
        return None if holon is None or holon.hold else Scope(self._runtime, self._runtime.view, holon_id)

    async def _keep(self, holon: str, own: Collection) -> None:
        runtime = self._runtime
        with own.scope:
            while (scope := self._scope(holon)) and (route := routes.route_to(scope, own.keeper)):
                line = runtime.part(Links).up.get(route.node)
                senders = tuple(
                    dict.fromkeys(each.node for _, each in scope.scan(routes.ROUTES) if each.kept)
                )
                if line is None or (own.opened == (line.link, senders) and not own.waiting):
                    with trio.move_on_after(AGAIN_S) as quiet:
                        await runtime.signals.wait((self, holon), routes.CHANGED, (links.CHANGED, route.node))
                    own.opened = None if quiet.cancelled_caught else own.opened
                    continue
                try:
                    await self._open(holon, own, line.link, senders)
                    await self._empty(holon, own, line.link)
                except (Unreachable, HolonError) as error:
                    own.problem, own.opened = str(error), None
                    runtime.signals.fire(Collection)
                    # If another link has taken its place, as when two dials cross, that signal is past.
                    is_replaced = runtime.part(Links).up.get(route.node) not in (None, line)
                    with trio.move_on_after(0 if is_replaced else RETRY_S):
                        await runtime.signals.wait((links.CHANGED, route.node))

    async def _open(self, holon: str, own: Collection, link: Link, senders: tuple[str, ...]) -> None:
        if own.opened != (link, senders):
            await ask_keeper(
                self._runtime,
                link,
                lambda query: MailOpen(query=query, box=holon, keeper=own.keeper, senders=senders),
            )
            own.opened, own.problem = (link, senders), None
            self._runtime.signals.fire(Collection)
            await Call(self._runtime, holon, NODE).decide(keeper_choice.follow_keeper)

    async def _empty(self, holon: str, own: Collection, link: Link) -> None:
        """The keeper drops a parcel only when the next question says that all it caused is stored."""
        done, own.waiting = 0, False
        while (first := await self._ask(link, box=holon, done=done)).outcome == "ok":
            sealed, answer = first.piece or b"", first
            while answer.outcome == "ok" and answer.more and answer.piece and len(sealed) <= PARCEL_BYTES:
                answer = await self._ask(link, box=holon, id=first.id, offset=len(sealed))
                sealed += answer.piece or b""
            if first.id is None or first.id <= done:
                raise Unreachable("the keeper hands out the same parcel again")
            if answer.outcome == "ok":
                await self._take(holon, own, sealed, first.held)
                done = first.id
            own.next_at = max(own.next_at, trio.current_time() - AT_ONCE * PARCEL_S) + PARCEL_S
            await trio.sleep_until(own.next_at)

    async def _ask(self, link: Link, **fields: object) -> MailAnswer:
        return await ask_keeper(
            self._runtime,
            link,
            lambda query: MailCollect.model_validate({"query": query, **fields}),
            "empty",
            "gone",
        )

    async def _take(self, holon: str, own: Collection, sealed: bytes, held_ms: int | None) -> None:
        runtime = self._runtime
        if (scope := self._scope(holon)) is None:
            raise Unreachable("the holon is held")
        try:
            parcel = await in_slices(open_parcel_in_slices(sealed, scope.signing_key))
            if parcel.to != holon:
                raise Invalid("misaddressed", "a parcel for another holon")
        except Invalid as error:
            runtime.refused[error.reason] += 1
            return
        age_ms = await self._age_ms(parcel, held_ms)
        own.undated = age_ms is None
        if not await unpack(runtime, parcel, age_ms):
            raise Unreachable("this node cannot store its mail")

    async def _age_ms(self, parcel: Parcel, held_ms: int | None) -> int | None:
        """Waits for NTP. A Pi reaches its keeper before its time server, and would expire every offer."""
        clock = self._runtime.clock
        fetched_ms = clock.steady_ms()
        while True:
            now = clock.stamp()
            age_ms = parcel.age_ms(now, None if held_ms is None else held_ms + now.steady_ms - fetched_ms)
            if age_ms is not None or now.synchronised or trio.current_time() >= self._set_by:
                return age_ms
            await trio.sleep(2)


async def hear_of_mail(runtime: Runtime, link: Link, frame: MailWaiting) -> None:
    collector = runtime.part(Collector)
    if (own := collector.collections.get(frame.box)) and own.opened and own.opened[0] is link:
        own.waiting = True
        runtime.signals.fire((collector, frame.box))


def notice(step: Step, entry: Entry) -> None:
    step.transaction.after_commit((Collector, step.id), partial(step.runtime.part(Collector).notice, step.id))


async def run_collector(runtime: Runtime) -> None:
    await runtime.part(Collector).run()
