"""Follows each holon's alerts from a durable cursor, and sends each at least once, at a bounded rate."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import trio

from holon_node.core import history
from holon_node.core.concerns import Concern, look_again
from holon_node.core.damage import retry_on_damage
from holon_node.core.errors import HolonError
from holon_node.core.events import Filter, read_page
from holon_node.core.operations import Call
from holon_node.core.reports import as_time
from holon_node.core.runtime import Runtime
from holon_node.core.steps import NODE, Entry, Scope, Step, all_scopes
from holon_node.core.tables import number_table
from holon_node.upkeep.alerts import silent_nodes
from holon_node.upkeep.alerts.delivery import Notification, Post, alert_of, request_for
from holon_node.upkeep.alerts.settings import SECTION, WAYS, Way

IN_A_MESSAGE = 100
MESSAGES_AT_ONCE = 10
THEN_EVERY_S = 600.0
LONGEST_RETRY_S = 300.0
DISK_AGAIN_S = 6 * 3600.0

_GATHER_S = 1.0  # what goes wrong together arrives together
_POLL_DISK_S = 60.0

CURSORS = number_table("alert_cursors")  # by way

log = logging.getLogger(__name__)


def reconfigure(step: Step, entry: Entry) -> None:
    """A new address gets what happens from now on."""
    wanted = SECTION.of(step).ways
    for way in WAYS:
        if (way in wanted) == (step.get(CURSORS, way.encode()) is None):
            step.put(CURSORS, way.encode(), history.head(step).seq if way in wanted else None)
            step.signal(CURSORS)
    come_or_go(step, entry)


def come_or_go(step: Step, entry: Entry) -> None:
    if SECTION.of(step).ways:
        step.signal(CURSORS)


class Senders:
    def __init__(self, runtime: Runtime) -> None:
        self.running: dict[tuple[str, Way], Sender] = {}


class Sender:
    def __init__(self, runtime: Runtime, holon_id: str, way: Way) -> None:
        self.cancel_scope = trio.CancelScope()
        self.problem: HolonError | None = None
        self.retry = trio.Event()
        self._call = Call(runtime, holon_id, NODE)
        self._way = way
        self._cursor = self._call.scope().get(CURSORS, way.encode()) or 0
        self._allowed_at = self._disk_told_at = float("-inf")

    async def run(self) -> None:
        failures = 0
        with self.cancel_scope:
            while True:
                try:
                    await self._send_next()
                    failures = 0
                except HolonError as error:
                    if self.problem is None:
                        log.warning(
                            "An alert could not be sent by %s, and waits: %s", self._way, error.problem
                        )
                        look_again(self._call.runtime, self._call.holon_id)
                    self.problem, self.retry, failures = error, trio.Event(), min(failures + 1, 20)
                    with trio.move_on_after(min(2.0 * 2**failures, LONGEST_RETRY_S)):
                        await self.retry.wait()

    async def _send_next(self) -> None:
        runtime = self._call.runtime
        alerts, cursor, more = self._waiting()
        if not alerts:
            self._cursor = cursor
            with trio.move_on_after(0 if more else _POLL_DISK_S):
                await runtime.signals.wait(history.topic(self._call.holon_id))
            return
        burst_s = (MESSAGES_AT_ONCE - 1) * THEN_EVERY_S
        await trio.sleep_until(max(trio.current_time() + _GATHER_S, self._allowed_at - burst_s))
        alerts, cursor, _ = self._waiting()
        if not alerts:
            return
        await runtime.part(Post).send(request_for(self._call.scope(), self._way, alerts))
        self.problem, self._cursor = None, cursor
        self._allowed_at = max(self._allowed_at, trio.current_time()) + THEN_EVERY_S
        if alerts[-1].seq is None:
            self._disk_told_at = trio.current_time()
        with suppress(HolonError):  # on a full disk the cursor in memory has to do
            await self._call.decide(self._keep_cursor)

    def _keep_cursor(self, step: Step) -> None:
        if step.get(CURSORS, self._way.encode()) is not None:
            step.put(CURSORS, self._way.encode(), self._cursor)

    def _waiting(self) -> tuple[list[Notification], int, bool]:
        scope = self._call.scope()
        filters = [Filter(stream=history.ALERTS), *map(Filter, SECTION.of(scope).also)]
        pages = [read_page(scope, each, self._cursor, IN_A_MESSAGE) for each in filters]
        cursor = min(page.cursor for page in pages)
        events = sorted(
            {each.seq: each for page in pages for each in page.events if each.seq <= cursor}.items()
        )
        if len(events) > IN_A_MESSAGE:
            events, cursor = events[:IN_A_MESSAGE], events[IN_A_MESSAGE - 1][0]
        alerts = [alert_of(event) for _, event in events]
        # The one alert that cannot be an event.
        if (
            failure := scope.runtime.writer.failure
        ) and trio.current_time() > self._disk_told_at + DISK_AGAIN_S:
            text = f"Nothing can be stored, so nothing will be switched on. {failure}"
            alerts.append(Notification(seq=None, time=as_time(scope.time_ms), type="store.failed", text=text))
        return alerts, cursor, any(page.more for page in pages)


async def run_senders(runtime: Runtime) -> None:
    running = runtime.part(Senders).running
    running.clear()
    async with trio.open_nursery() as nursery:
        nursery.start_soon(
            retry_on_damage, silent_nodes.watch, runtime, lambda: [each for each, _ in running], Senders
        )
        while True:
            scopes = all_scopes(runtime)
            wanted = [(each.id, way) for each in scopes for way in WAYS if each.get(CURSORS, way.encode())]
            for key in running.keys() - wanted:
                running.pop(key).cancel_scope.cancel()
            for key in wanted:
                if key not in running:
                    running[key] = Sender(runtime, *key)
                    nursery.start_soon(running[key].run)
                running[key].retry.set()  # its address may have been corrected
            runtime.signals.fire(Senders)
            await runtime.signals.wait(CURSORS)


def is_sending(scope: Scope) -> bool:
    """Whether the holon has an address for alerts, and none is known to fail."""
    return bool(SECTION.of(scope).ways) and not any(undelivered(scope))


def undelivered(scope: Scope) -> Iterator[Concern]:
    for way in SECTION.of(scope).ways:
        concern = partial(Concern, f"alerts:{way}", "problem", has_own_alert=True, has_own_all_clear=True)
        sender = scope.runtime.part(Senders).running.get((scope.id, way))
        try:
            request_for(scope, way, [])
        except HolonError as error:  # an address that is a secret was not checked with the configuration
            yield concern(f"it cannot send alerts by {way}.", error.fix, error.problem)
            continue
        if sender is not None and sender.problem is not None:
            fix = f"{sender.problem.fix} Then try `holon-node alerts test`."
            yield concern(f"alerts are waiting to be sent by {way}.", fix, sender.problem.problem)
