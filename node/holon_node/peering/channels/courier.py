"""Sends the outboxes of all channels that share one link, within a window, and resumes after a timeout."""

import math
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

import trio

from holon_node.core.damage import Damaged
from holon_node.core.errors import HolonError
from holon_node.core.operations import Call
from holon_node.core.runtime import Runtime
from holon_node.core.steps import NODE, Scope
from holon_node.peering.channels import damaged_envelopes, outbox, routes
from holon_node.peering.channels.link import Link
from holon_node.peering.channels.packer import Packer

# Sent and not yet acknowledged, on one channel. At least one envelope always may be.
WINDOW_ENVELOPES = 4096
WINDOW_BYTES = 4 * 1024 * 1024

SOON_S = 0.1  # the longest that an envelope which can wait does so for another

_FIRST_TIMEOUT_S = 2.0
_LONGEST_TIMEOUT_S = 60.0


@dataclass
class _Flow:
    seats: tuple[bytes, bytes]  # the holon's, and the channel's
    resumed: bool = False  # the peer has told us where it stands
    in_flight: dict[int, int] = field(default_factory=dict)  # sizes, by place
    sent_n: int = 0
    furthest_n: int = 0  # ever sent on this link. What goes a second time goes singly
    has_bundled: bool = False  # since the resume
    is_checked: bool = False  # the first envelope since the resume has been verified
    is_drained: bool = False  # the last turn sent all that was in the outbox
    timeout_s: float = _FIRST_TIMEOUT_S
    posted_bytes: int = 0  # the link's count when the wait for an answer began


class Courier:
    def __init__(self, runtime: Runtime, link: Link) -> None:
        self._runtime = runtime
        self._link = link
        self._flows: dict[tuple[str, str], _Flow] = {}
        self._woken: dict[tuple[str, str], None] = {}
        self._answer_due: dict[tuple[str, str], float] = {}
        self._wake_due: dict[tuple[str, str], float] = {}
        self._jammed: set[tuple[str, str]] = set()  # by a damaged envelope
        self._sleep = trio.CancelScope()

    def wake(self, holon: str, peer: str) -> None:
        self._woken[holon, peer] = None
        self._wake_due.pop((holon, peer), None)
        self._link.post_next(self._carry_woken)

    def wake_soon(self, holon: str, peer: str) -> None:
        self._sleep_until(self._wake_due.setdefault((holon, peer), trio.current_time() + SOON_S))

    def _sleep_until(self, due: float) -> None:
        if due < self._sleep.deadline:
            self._sleep.deadline = due

    def acknowledged(self, holon: str, peer: str, n: int, *, resumed: bool) -> None:
        flow = self._flows.get((holon, peer))
        if flow is None:
            return
        if resumed and not flow.resumed:
            flow.resumed, flow.sent_n, flow.is_checked, flow.has_bundled = True, n, False, False
            if not flow.in_flight or n >= next(iter(flow.in_flight)):
                flow.timeout_s = _FIRST_TIMEOUT_S
            flow.in_flight.clear()
            flow.is_drained = False
        elif flow.resumed and flow.in_flight and n >= next(iter(flow.in_flight)):
            flow.timeout_s = _FIRST_TIMEOUT_S
            flow.in_flight = {number: size for number, size in flow.in_flight.items() if number > n}
        else:
            return
        self._answer_due.pop((holon, peer), None)
        if flow.is_drained:  # what has come since has its own wake, which may be a later one
            self._await_answer(holon, peer, flow)
        else:
            self.wake(holon, peer)

    def resend_singly(self, holon: str, peer: str) -> None:
        """The peer has left a bundle, to refuse a message in it. This spares the wait for the timeout."""
        if (flow := self._flows.get((holon, peer))) is not None and flow.resumed and flow.has_bundled:
            flow.resumed = False
            self._answer_due.pop((holon, peer), None)
            self.wake(holon, peer)

    def is_stalled(self, holon: str, peer: str) -> bool:
        flow = self._flows.get((holon, peer))
        return flow is not None and flow.timeout_s > _FIRST_TIMEOUT_S

    async def run(self) -> None:
        for route in routes.routes_at(self._runtime.view, self._link.node):
            self.wake(route.holon, route.peer)
        while True:
            due = min((*self._answer_due.values(), *self._wake_due.values()), default=math.inf)
            with trio.move_on_at(due) as self._sleep:
                if not self._jammed:
                    await trio.sleep_forever()
            while self._jammed:
                holon, peer = self._jammed.pop()
                with suppress(HolonError):  # the flow's timeout leads here again
                    await Call(self._runtime, holon, NODE).decide(
                        partial(damaged_envelopes.clear_front, peer)
                    )
            self._time_out()
            for channel in [each for each, due in self._wake_due.items() if due <= trio.current_time()]:
                self.wake(*channel)

    def _carry_woken(self) -> None:
        while self._woken and self._link.has_room:
            channel = next(iter(self._woken))
            del self._woken[channel]
            with suppress(Damaged):  # the link goes on, for the other channels and for `stop-all`
                self._carry(*channel)
        if self._woken:
            self._link.post_next(self._carry_woken)

    def _time_out(self) -> None:
        """No acknowledgement came, as with a full disk. Asks for the peer's cursor, to resend from it."""
        for channel in [each for each, due in self._answer_due.items() if due <= trio.current_time()]:
            flow = self._flows[channel]
            if self._link.holds_up(flow.posted_bytes):
                self._answer_due[channel] = trio.current_time() + flow.timeout_s
                continue
            flow.resumed = False
            flow.timeout_s = min(2 * flow.timeout_s, _LONGEST_TIMEOUT_S)
            del self._answer_due[channel]
            self.wake(*channel)

    def _carry(self, holon: str, peer: str) -> None:
        scope = Scope(self._runtime, self._runtime.view, holon)
        route, own = routes.route_to(scope, peer), scope.holon
        if route is None or route.node != self._link.node or route.seat is None or own.hold is not None:
            self._flows.pop((holon, peer), None)
            self._answer_due.pop((holon, peer), None)
            return
        flow, front = self._flows.get((holon, peer)), outbox.front(scope, peer)
        if flow is None or flow.seats != (own.seat.hash, front.seat):
            flow = self._flows[holon, peer] = _Flow((own.seat.hash, front.seat))
            self._answer_due.pop((holon, peer), None)
        if flow.resumed:
            if _is_jammed(scope, peer, flow) or not self._send_waiting(scope, peer, flow):
                flow.resumed = False  # the resume after the timeout tells the peer of any that were skipped
                self._jammed.add((holon, peer))
                self._sleep.cancel()
        elif (holon, peer) not in self._answer_due:
            # A resume from 0 would not show a restored peer that it has lost the end of the channel before.
            if (finished := outbox.finished_before(scope, peer, front)) is not None:
                self._link.post_unnumbered(outbox.resume(scope, peer, finished))
            self._link.post_unnumbered(outbox.resume(scope, peer, front))
        self._await_answer(holon, peer, flow)

    def _await_answer(self, holon: str, peer: str, flow: _Flow) -> None:
        if (flow.in_flight or not flow.resumed) and (holon, peer) not in self._answer_due:
            flow.posted_bytes = self._link.posted_bytes
            due = self._answer_due[holon, peer] = trio.current_time() + flow.timeout_s
            self._sleep_until(due)

    def _send_waiting(self, scope: Scope, peer: str, flow: _Flow) -> bool:
        """Returns False if nothing is in flight, and the next envelope cannot be read."""
        link, in_flight, packer = self._link, flow.in_flight, Packer(scope, self._link)
        # A bundle needs a signature, and an earlier seat's key is gone.
        takes_bundles = link.takes_bundles and flow.seats[0] == flow.seats[1]
        in_flight_bytes, flow.is_drained = sum(in_flight.values()), False
        try:
            for n, waiting in outbox.sendable_after(scope, peer, flow.sent_n):
                if len(in_flight) >= WINDOW_ENVELOPES or in_flight_bytes >= WINDOW_BYTES:
                    return True
                if not link.has_room:
                    self._woken[scope.id, peer] = None
                    return True
                packer.add(waiting, may_bundle=takes_bundles and n > flow.furthest_n)
                flow.sent_n = n
                in_flight[n] = size = len(waiting.signed) + len(waiting.body)
                in_flight_bytes += size
        finally:
            packer.flush()
            flow.furthest_n = max(flow.furthest_n, flow.sent_n)
            flow.has_bundled |= packer.has_bundled
        channel = outbox.sending(scope, peer)
        flow.is_drained = flow.sent_n >= channel.n
        return bool(in_flight) or not channel.undelivered


def _is_jammed(scope: Scope, peer: str, flow: _Flow) -> bool:
    """The peer stops at an envelope that does not verify. That one is the first after the next resume."""
    was_checked, flow.is_checked = flow.is_checked, True
    if was_checked:
        return False
    channel = outbox.sending(scope, peer)
    place = max(flow.sent_n, channel.acknowledged_n) + 1
    return place <= channel.n and not damaged_envelopes.whole_at(scope, peer, place)
