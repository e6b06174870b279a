"""Carries the outboxes of all channels that share one link."""

import math
from dataclasses import dataclass, field

import trio

from holon_node.channels import outbox, routes
from holon_node.channels.link import Link
from holon_node.core.runtime import Runtime
from holon_node.core.steps import Scope
from holon_protocol import expiry
from holon_protocol.frames import Carried

# Sent and not yet acknowledged, on one channel. At least one envelope always may be.
WINDOW_ENVELOPES = 2048
WINDOW_BYTES = 2 * 1024 * 1024

_FIRST_PATIENCE_S = 2.0
_LONGEST_PATIENCE_S = 60.0


@dataclass
class _Flow:
    seats: tuple[bytes, bytes]  # the holon's, and the channel's
    resumed: bool = False  # the peer has told us where it stands
    in_flight: dict[int, int] = field(default_factory=dict)  # sizes, by place
    sent_n: int = 0
    patience_s: float = _FIRST_PATIENCE_S


class Courier:
    def __init__(self, runtime: Runtime, link: Link) -> None:
        self._runtime = runtime
        self._link = link
        self._flows: dict[tuple[str, str], _Flow] = {}
        self._stirred: dict[tuple[str, str], None] = {}
        self._answer_due: dict[tuple[str, str], float] = {}

    def stir(self, holon: str, peer: str) -> None:
        self._stirred[holon, peer] = None
        self._runtime.signals.fire(self)

    def acknowledged(self, holon: str, peer: str, n: int, *, resumed: bool) -> None:
        flow = self._flows.get((holon, peer))
        if flow is None:
            return
        if resumed and not flow.resumed:
            flow.resumed, flow.sent_n = True, n
            if not flow.in_flight or n >= next(iter(flow.in_flight)):
                flow.patience_s = _FIRST_PATIENCE_S
            flow.in_flight.clear()
        elif flow.resumed and flow.in_flight and n >= next(iter(flow.in_flight)):
            flow.patience_s = _FIRST_PATIENCE_S
            flow.in_flight = {number: size for number, size in flow.in_flight.items() if number > n}
        else:
            return
        self._answer_due.pop((holon, peer), None)
        self.stir(holon, peer)

    def is_stalled(self, holon: str, peer: str) -> bool:
        flow = self._flows.get((holon, peer))
        return flow is not None and flow.patience_s > _FIRST_PATIENCE_S

    async def run(self) -> None:
        for route in routes.routes_at(self._runtime.view, self._link.node):
            self.stir(route.holon, route.peer)
        while True:
            while self._stirred:
                await self._link.wait_for_room()
                channel = next(iter(self._stirred))
                del self._stirred[channel]
                self._carry(*channel)
                await trio.lowlevel.checkpoint()
            with trio.move_on_at(min(self._answer_due.values(), default=math.inf)):
                await self._runtime.signals.wait(self)
            self._lose_patience()

    def _lose_patience(self) -> None:
        """The peer left envelopes untaken, on a full disk say. Ask where it stands, and go on from there."""
        for channel in [each for each, due in self._answer_due.items() if due <= trio.current_time()]:
            flow = self._flows[channel]
            flow.resumed = False
            flow.patience_s = min(2 * flow.patience_s, _LONGEST_PATIENCE_S)
            del self._answer_due[channel]
            self.stir(*channel)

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
            self._send_waiting(scope, peer, flow)
        elif (holon, peer) not in self._answer_due:
            self._link.post_unnumbered(outbox.resume(scope, peer, front))
        if flow.in_flight or not flow.resumed:
            self._answer_due.setdefault((holon, peer), trio.current_time() + flow.patience_s)

    def _send_waiting(self, scope: Scope, peer: str, flow: _Flow) -> None:
        now, clock_ms = self._runtime.clock.stamp(), self._link.clock_ms
        in_flight_bytes = sum(flow.in_flight.values())
        for n, waiting in outbox.sendable_after(scope, peer, flow.sent_n):
            if len(flow.in_flight) >= WINDOW_ENVELOPES or in_flight_bytes >= WINDOW_BYTES:
                return
            if not self._link.has_room:
                self.stir(scope.id, peer)
                return
            age_ms = expiry.age_ms(expiry.Stamp(*waiting.stamp), now)
            body = None if expiry.has_expired(waiting.lifetime_ms, age_ms) else waiting.body
            at_ms = None if age_ms is None else clock_ms - age_ms
            self._link.post(Carried(signed=waiting.signed, body=body, at=at_ms))
            flow.sent_n = n
            flow.in_flight[n] = len(waiting.signed) + len(waiting.body)
            in_flight_bytes += flow.in_flight[n]
