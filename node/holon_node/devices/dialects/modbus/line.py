"""One serial port or gateway connection, which all holons of a node share. It makes one exchange at a time.

No task outlives every holon, so the line has none of its own. Each session runs `serve`, one of them at a
time, and the next takes over when that one leaves. All state is therefore kept here, and stays true if
`serve` is cancelled at any await.
"""

import math
from functools import partial

import trio
from msgspec.structs import replace

from holon_node.core.equipment import Answer, ByteStream, SerialPort
from holon_node.core.ports import Unreachable
from holon_node.core.signals import Signals
from holon_node.devices.dialects.modbus.frames import Exchange, Reply
from holon_node.devices.dialects.modbus.late_answers import LateAnswers
from holon_node.devices.dialects.modbus.messages import Request, Result
from holon_node.devices.dialects.modbus.request_queue import Client, Job, RequestQueue
from holon_node.devices.dialects.modbus.wiring import Endpoint, Wiring
from holon_node.devices.hubs.interface import Site

_GAP_BITS = 3.5 * 11  # the silence that separates two RTU frames
_SHORTEST_GAP_S = 0.02  # a USB adapter holds bytes back for up to 16 ms
_LONGEST_GAP_S = 0.1  # on a line that never falls silent
_REDIAL_AFTER_S = 10.0  # of silence from a gateway, which may have restarted without a word


class Line:
    def __init__(self) -> None:
        self._clients: list[Client] = []
        self._queue = RequestQueue()
        self._late = LateAnswers()
        self._turn = trio.Lock()
        self._signals = Signals()
        self._pause = trio.CancelScope()  # cancelled when there may be something to do
        self._stream: ByteStream | None = None
        self._open_as: Wiring | None = None
        self._redial_at = math.inf
        self._transaction = 0
        self._latest: Job | None = None
        self._answers = 0  # to that job, with no other in between

    def join(self, client: Client) -> None:
        self._clients.append(client)
        self._pause.cancel()

    def leave(self, client: Client) -> None:
        self._clients = [each for each in self._clients if each is not client]
        self._queue.forget(client)
        if not self._clients:
            self._close()

    def submit(self, client: Client, request: Request, answered: Answer | None) -> None:
        self._queue.add(client, request, answered)
        self._pause.cancel()

    async def finish_writes(self, client: Client) -> None:
        while self._queue.writes_of(client):
            await self._signals.wait("step")

    async def serve(self, site: Site) -> None:
        async with self._turn:
            while True:
                try:
                    await self._step(site)
                except Unreachable as error:
                    for client in self._clients:
                        client.broken(str(error))
                        self.leave(client)
                self._signals.fire("step")

    async def _step(self, site: Site) -> None:
        if not self._clients:
            self._close()
            with trio.CancelScope() as self._pause:
                await trio.sleep_forever()
            return
        if self._stream is None or self._open_as is None or self._is_redial_due:
            await self._open(site, self._clients[0].wiring)
            return
        stream, wiring = self._stream, self._open_as
        for client in self._clients:
            client.opened()
        if not self._queue:
            with trio.CancelScope() as self._pause:
                await self._receive(stream)  # nobody asked for it
            return
        await self._wait_for_silence(stream, wiring)
        # Chosen only now, with no await before it is sent, so that it is the latest word.
        if (job := self._queue.next(site.clock.steady_ms())) is None:
            return
        if job.client.wiring == wiring:
            await self._attempt(stream, job)
        else:  # devices on one line may differ in their baud rate
            await self._open(site, job.client.wiring)

    @property
    def _is_redial_due(self) -> bool:
        is_tcp = self._open_as is not None and isinstance(self._open_as.target, Endpoint)
        return is_tcp and trio.current_time() >= self._redial_at

    async def _open(self, site: Site, wiring: Wiring) -> None:
        self._close()
        equipment, target = site.equipment, wiring.target
        opening = equipment.serial(target) if isinstance(target, SerialPort) else equipment.tcp(*target)
        self._stream, self._open_as, self._redial_at = await opening, wiring, math.inf

    def _close(self) -> None:
        stream, self._stream = self._stream, None
        if stream is not None:
            stream.close()

    async def _receive(self, stream: ByteStream) -> bytes:
        data = await stream.receive()
        if self._redial_at > -math.inf:
            self._redial_at = math.inf
        return data

    async def _wait_for_silence(self, stream: ByteStream, wiring: Wiring) -> None:
        """Discards what is left of earlier answers."""
        if not wiring.is_rtu:
            return
        gap_s = max(
            _GAP_BITS / wiring.target.baud if isinstance(wiring.target, SerialPort) else 0, _SHORTEST_GAP_S
        )
        latest = trio.current_time() + _LONGEST_GAP_S
        with trio.move_on_after(gap_s) as waiting:
            while True:
                await self._receive(stream)
                waiting.deadline = min(trio.current_time() + gap_s, latest)

    async def _attempt(self, stream: ByteStream, job: Job) -> None:
        request, point = job.request, job.request.point
        if job is not self._latest:
            self._latest, self._answers = job, 0
        self._transaction = self._transaction % 0xFFFF + 1
        exchange = Exchange(request, is_rtu=job.client.wiring.is_rtu, transaction=self._transaction)
        reply = await self._ask(stream, request, exchange)
        if reply is None or reply.is_worth_retrying:
            if not self._queue.note_loss(job):
                why = exchange.failure if reply is None else reply.complaint
                self._finish(job, Result(fault=f"device {point.device_id} {why}"))
            return
        self._queue.note_answer(job)
        owed = 0
        if not request.is_write:
            self._late.note_answer(point)
            self._answers += 1
            if self._answers <= (owed := self._late.owed(point)):
                return
        if reply.exception is None:
            self._finish(job, Result(echo=request.value) if request.is_write else Result(reply.values))
        else:
            self._finish(job, Result(fault=f"device {point.device_id} {reply.complaint}"), is_refused=True)
        if owed and await self._stays_silent(stream, request, exchange):
            self._late.note_caught_up(point)

    async def _ask(self, stream: ByteStream, request: Request, exchange: Exchange) -> Reply | None:
        if not request.is_write:
            self._late.note_read(request.point)
        # Unless it is answered, an "on" may still be in TCP's buffer, and only a new connection removes it.
        is_leased = request.until_ms is not None
        self._redial_at = (
            -math.inf if is_leased else min(self._redial_at, trio.current_time() + _REDIAL_AFTER_S)
        )
        with trio.move_on_after(request.timeout_s):
            await stream.send(exchange.frame)
            while (reply := exchange.hear(await self._receive(stream))) is None:
                pass
            self._redial_at = math.inf
            return reply
        return None

    async def _stays_silent(self, stream: ByteStream, request: Request, exchange: Exchange) -> bool:
        """Whether a device that answers promptly again has nothing more to send. A write ends the wait."""
        deadline, reply = trio.current_time() + request.timeout_s, exchange.hear(b"")
        while reply is None and not self._queue.has_urgent_write:
            if trio.current_time() >= deadline:
                return True
            with trio.CancelScope(deadline=deadline) as self._pause:
                reply = exchange.hear(await self._receive(stream))
        return False

    def _finish(self, job: Job, result: Result, *, is_refused: bool = False) -> None:
        self._queue.remove(job)
        client, request = job.client, job.request
        if client not in self._clients:
            return
        if job.answered is not None:
            refusal = f"{result.fault} for a write" if is_refused and request.is_write else None
            client.deliver(partial(job.answered, refusal))
        if request.is_write:
            # Even if it went unanswered: the read shows what came of it, or gives the fault.
            self._queue.add(client, replace(request, value=None, until_ms=None)).confirms = True
            is_news = result.fault is None
        else:  # a state from before the latest command must not confirm that command
            waiting = self._queue.writes_of(client)
            is_news = result.fault is not None or all(each.topic != request.topic for each in waiting)
        if is_news:
            client.deliver(result.message(request.topic))
