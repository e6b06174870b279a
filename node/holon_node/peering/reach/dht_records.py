"""Keeps a current record in the DHT for each holon that lives here."""

import math
from contextlib import suppress
from dataclasses import dataclass

import trio

from holon_node.core.addresses import dialable
from holon_node.core.errors import HolonError
from holon_node.core.holons import HOLONS, Holon, all_holons
from holon_node.core.operations import Call
from holon_node.core.runtime import Runtime
from holon_node.core.steps import NODE, Entry, Step
from holon_node.peering.channels import Directory, Links, Presence, holds, presence
from holon_node.peering.reach.named_nodes import NamedNodes
from holon_protocol import records

AGAIN_S = 1800.0
FIRST_AGAIN_S = 15.0
COPIES = 20  # Kademlia's k

_CARD_CHANGED = "card changed"


@dataclass(frozen=True)
class Published:
    what: tuple[object, ...]
    time_ms: int
    copies: int
    wait_s: float
    due: float


class Publisher:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self.published: dict[str, Published] = {}

    async def run(self) -> None:
        """A change of this machine's addresses shows when the named nodes are next heard from."""
        while True:
            due = self._due()
            for holon in due:
                await self._publish(holon)
            if not due:
                with trio.move_on_at(min((each.due for each in self.published.values()), default=math.inf)):
                    await self._runtime.signals.wait(presence.CHANGED, _CARD_CHANGED)

    def _due(self) -> list[str]:
        joined = self._runtime.part(Directory).joined
        here = all_holons(self._runtime.view) if joined else []
        holons = [each for each in here if each.hold is None and not each.stands_in]
        self.published = {each.id: self.published[each.id] for each in holons if each.id in self.published}
        addresses = self._addresses() if holons else ()
        return [
            holon.id
            for holon in holons
            if (last := self.published.get(holon.id)) is None
            or last.what != self._what(holon, addresses)
            or last.due <= trio.current_time()
        ]

    def _addresses(self) -> tuple[str, ...]:
        runtime = self._runtime
        return dialable(runtime.part(Presence).addresses(), told_by=runtime.part(Directory).way_in)

    def _what(self, holon: Holon, addresses: tuple[str, ...]) -> tuple[object, ...]:
        return holon.signed_card, addresses, self._runtime.part(NamedNodes).entries

    async def _publish(self, holon_id: str) -> None:
        runtime, last = self._runtime, self.published.get(holon_id)
        time_ms = 0 if last is None else last.time_ms
        if last is None:
            time_ms = await self._look_for_another_copy(holon_id)
        holon = runtime.view.get(HOLONS, holon_id.encode())
        if holon is None or holon.hold is not None:
            return
        addresses, now_ms, copies = self._addresses(), runtime.part(Directory).time_ms(), 0
        what = self._what(holon, addresses)
        # Later than the one that it replaces, even if the clock has stepped back a little.
        time_ms = time_ms + 1 if 0 <= time_ms - now_ms < records.AHEAD_MS else now_ms
        with suppress(HolonError):  # its key is missing, which `doctor` reports
            record = records.issue_record(runtime.keys.load(holon.seat.key), holon.card, addresses, time_ms)
            overlay, value = runtime.part(Links).network.overlay(), records.write_value([record])
            copies = min([await overlay.put(key, value) for key in record.keys])
        # In a small or young network, the nodes that join next may be nearer the key than its holders.
        wait_s = FIRST_AGAIN_S if last is None or last.what != what else min(2 * last.wait_s, AGAIN_S)
        wait_s = AGAIN_S if copies >= COPIES else wait_s if copies else min(wait_s, 4 * FIRST_AGAIN_S)
        self.published[holon_id] = Published(what, time_ms, copies, wait_s, trio.current_time() + wait_s)
        runtime.signals.fire(Published)

    async def _look_for_another_copy(self, holon_id: str) -> int:
        """Returns the time of the record that is there."""
        record = await self._runtime.part(Directory).locate(holon_id)
        holon = self._runtime.view.get(HOLONS, holon_id.encode())
        if record is None or holon is None:
            return 0

        def hold(step: Step) -> None:
            if step.holon.hold is None:
                holds.superseded(step, record.seat)

        if record.seat.rank > holon.seat.rank:
            with suppress(HolonError):
                await Call(self._runtime, holon_id, NODE).decide(hold)
        return record.time_ms


def notice_card(step: Step, entry: Entry) -> None:
    step.signal(_CARD_CHANGED)


async def run_publisher(runtime: Runtime) -> None:
    await runtime.part(Publisher).run()


async def run_introductions(runtime: Runtime) -> None:
    """A node that keeps records must be known to its neighbours, even if it has no holon to publish."""
    named_nodes, entries, due = runtime.part(NamedNodes), 0, math.inf
    while True:
        if named_nodes.applied.serving.dht and (named_nodes.entries != entries or trio.current_time() >= due):
            entries, due = named_nodes.entries, trio.current_time() + AGAIN_S
            await runtime.part(Links).network.overlay().introduce()
            continue
        with trio.move_on_at(due if named_nodes.applied.serving.dht else math.inf):
            await runtime.signals.wait(presence.CHANGED)
