"""Keeps asking for each subscription, and records what comes as this holon's own events."""

import logging
from functools import partial
from typing import Literal

import trio

from holon_node.core import history
from holon_node.core.concerns import look_again
from holon_node.core.envelope_kinds import Arrival
from holon_node.core.errors import HolonError, quoted
from holon_node.core.operations import Call
from holon_node.core.runtime import Runtime
from holon_node.core.setting_types import size_bytes
from holon_node.core.steps import Cause, Step
from holon_node.peering.connections import peers
from holon_node.peering.streams import events, subscriptions
from holon_node.peering.streams.allowances import Allowance
from holon_node.peering.streams.long_polls import Asker, Obstacle
from holon_node.peering.streams.settings import SETTINGS
from holon_node.peering.streams.subscriptions import SUBSCRIPTIONS, Subscription
from holon_protocol import expiry, limits, streams
from holon_protocol.devices import Asking
from holon_protocol.expiry import Stamp
from holon_protocol.streams import AskContent, TellContent

State = Obstacle | Literal["waiting", "current", "behind", "throttled", "refused", "cannot-store"]

KINDS = streams.ASK, streams.TELL
# What storing costs besides the answer's own bytes.
COMMIT_BYTES = 1024
EVENT_BYTES = 400

_DAY_S = 86_400
_EMPTY_S = 1.0  # at least, between two answers that tell nothing
_RETRY_S = 5.0
_ALERT_EVERY_S = 3600.0

_GAPS = {
    "pruned": "were pruned there before they could be read",
    "damaged": "are damaged there",
    "restored": "were lost when it was restored from an older copy",
}

log = logging.getLogger(__name__)


class Follower:
    """One subscription at work."""

    def __init__(self, runtime: Runtime, row: Subscription) -> None:
        self._runtime = runtime
        self._row = row
        self._asker = Asker(runtime, row.holon, row.peer)
        self._cursor = row.cursor  # it runs ahead of the stored one, over events of other streams
        self._allowance = Allowance()
        self._alerted_at = -_ALERT_EVERY_S + trio.current_time()
        self.running = trio.CancelScope()
        self.state: State = "waiting"
        self.heard_ms: int | None = None

    def _become(self, state: State) -> None:
        if state != self.state:
            self.state = state
            self._runtime.signals.fire(Follower)
            look_again(self._runtime, self._row.holon)

    async def run(self) -> None:
        with self.running:
            while True:
                try:
                    await self._ask()
                except Exception as error:
                    if not isinstance(error, HolonError):
                        log.exception("The stream %r could not be followed", self._row.stream)
                    self._become("cannot-store")
                    await trio.sleep(_RETRY_S)

    async def _ask(self) -> None:
        asker, row = self._asker, self._row
        if obstacle := asker.obstacle:
            self._become(obstacle)
            await asker.change()
            return
        most_bytes = size_bytes(SETTINGS.of(asker.scope).max_per_day)
        if wait_s := self._allowance.wait_s(most_bytes, most_bytes / _DAY_S):
            self._become("throttled")
            await asker.change(SUBSCRIPTIONS, within_s=min(wait_s, streams.WAIT_MS / 1000))
            return
        wait_ms = streams.WAIT_MS if asker.is_in_touch and self.state in ("current", "behind") else 0
        back_ms = 0
        if self._cursor is None:
            back_ms = row.back_ms + expiry.best_age_ms(Stamp(*row.stamp), self._runtime.clock.stamp())
        ask = AskContent(
            stream=row.stream, cursor=self._cursor, back=min(back_ms, limits.COUNT), wait=wait_ms
        )
        asked_at = trio.current_time()
        if (answer := await asker.ask(KINDS, ask, wait_ms)) is None:
            self._become(asker.obstacle or "waiting")
            return
        self.heard_ms, told = self._runtime.clock.time_ms(), answer.content
        if told.refused:
            self._become("refused")
            await asker.back_off()
            return
        await self._take(answer)
        # A subscription that is at its limit stays so until it has caught up, or its concern would flap.
        self._become("current" if not told.more else "throttled" if self.state == "throttled" else "behind")
        if (wait_ms or told.more) and not (told.events or told.gap):
            await trio.sleep_until(asked_at + _EMPTY_S)

    async def _take(self, answer: Arrival[Asking, TellContent]) -> None:
        row, told = self._row, answer.content
        if told.events or told.gap or row.cursor is None or row.is_rereading:
            size = len(answer.envelope.body or b"") + EVENT_BYTES * len(told.events or ())
            self._allowance.spend(COMMIT_BYTES + size)
            is_alert = bool(told.gap) and trio.current_time() >= self._alerted_at + _ALERT_EVERY_S
            call = Call(self._runtime, row.holon, row.peer, Cause(holon=row.peer))
            self._row = await call.decide(partial(_store, row, answer, is_alert))
            self._cursor = self._row.cursor
            if is_alert:
                self._alerted_at = trio.current_time()
        else:
            self._cursor = told.cursor


def _store(
    read: Subscription, answer: Arrival[Asking, TellContent], is_alert: bool, step: Step
) -> Subscription:
    """Stores nothing unless the subscription is still where the question started from."""
    row, told = step.get(SUBSCRIPTIONS, read.key), answer.content
    if row is None or row.began != read.began or step.holon.hold is not None:
        return read
    if row.cursor != read.cursor:
        return row
    if told.gap:
        name = quoted(peers.name_of(step, row.peer))
        why = _GAPS.get(told.gap, "cannot be had")
        text = f"Events of the stream {row.stream} of {name} may be missing: some {why}."
        history.record(
            step, subscriptions.entry(step, row, events.GAP, alert=is_alert, reason=told.gap, text=text)
        )
    for event in told.events or ():
        cause = Cause(
            envelope=answer.envelope.hash.hex(),
            holon=row.peer,
            their_event=event.seq,
            chain=event.chain.hex() if event.chain else None,
            depth=event.depth,
        )
        flags = {"omitted": event.omitted, "maybe_seen": row.is_rereading}
        data = {"type": event.type, "data": event.data, "age_s": event.age / 1000}
        entry = subscriptions.entry(step, row, events.RECEIVED)
        entry.data.update(data | {name: True for name, is_set in flags.items() if is_set})
        history.record(Step(step.runtime, step.transaction, step.id, row.peer, cause), entry)
    row = row.changed(cursor=told.cursor, is_rereading=row.is_rereading and bool(told.more))
    step.put(SUBSCRIPTIONS, row.key, row)
    return row


class Followers:
    def __init__(self, runtime: Runtime) -> None:
        self._at_work: dict[tuple[str, bytes, int], Follower] = {}
        self._runtime = runtime

    def of(self, row: Subscription) -> Follower | None:
        return self._at_work.get((row.holon, row.key, row.began))

    async def run(self) -> None:
        runtime, self._at_work = self._runtime, {}
        async with trio.open_nursery() as nursery:
            while True:
                wanted = {
                    (row.holon, row.key, row.began): row
                    for _, row in list(runtime.view.scan(SUBSCRIPTIONS))
                    if Call(runtime, row.holon).scope().holon.hold is None
                }
                for key in [each for each in self._at_work if each not in wanted]:
                    self._at_work.pop(key).running.cancel()
                for key, row in wanted.items():
                    if key not in self._at_work:
                        self._at_work[key] = follower = Follower(runtime, row)
                        nursery.start_soon(follower.run)
                await runtime.signals.wait(SUBSCRIPTIONS)


async def run_followers(runtime: Runtime) -> None:
    await runtime.part(Followers).run()
