"""One WebSocket of text messages, on trio-websocket."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from typing import Any, cast
from urllib.parse import urlsplit

import trio
import trio_websocket

from holon_node.adapters.system.tcp import discard_unsent, explained, tls_context
from holon_node.core.errors import unwrapped
from holon_node.core.ports import Unreachable

CONNECT_S = 10.0
KEEP_ALIVE_S = 10.0
DISCONNECT_S = 1.0
MESSAGE_CHARACTERS = 16 * 1024 * 1024
GREETING_BYTES = 256 * 1024  # the library would keep all of an error page, however long
_NO_WEBSOCKET = "it did not answer as a WebSocket does; check the port, and http against https"


class _CountedStream(trio.abc.Stream):
    """Counts what arrives. It also ends a greeting that has failed, where the library would wait for ever."""

    def __init__(self, stream: trio.abc.Stream) -> None:
        self._stream = stream
        self.received_bytes = 0
        self.is_greeting = True

    async def receive_some(self, max_bytes: int | None = None) -> bytes:
        try:
            data = await self._stream.receive_some(max_bytes)
        except (trio.BrokenResourceError, trio.ClosedResourceError):
            data = b""
        self.received_bytes += len(data)
        if self.is_greeting and (not data or self.received_bytes > GREETING_BYTES):
            raise Unreachable(_NO_WEBSOCKET)
        return data

    async def send_all(self, data: bytes | memoryview) -> None:
        await self._stream.send_all(data)

    async def wait_send_all_might_not_block(self) -> None:
        await self._stream.wait_send_all_might_not_block()

    async def aclose(self) -> None:
        await self._stream.aclose()


class WebSocketClient:
    def __init__(self, tcp: trio.SocketStream, stream: trio.abc.Stream) -> None:
        self._tcp = tcp
        self._stream = _CountedStream(stream)
        self._websocket: trio_websocket.WebSocketConnection
        self._why_over = ""

    async def run(self, host: str, resource: str, task_status: Any) -> None:
        """Greets, and then reads. Only a failed greeting is raised here; `receive` tells of the rest."""
        failure: BaseException | None = None
        try:
            async with trio.open_nursery() as nursery:
                self._websocket = await trio_websocket.wrap_client_stream(
                    nursery,
                    cast(trio.SocketStream, self._stream),
                    host,
                    resource,
                    max_message_size=MESSAGE_CHARACTERS,
                    receive_buffer_size=None,
                )
                self._stream.is_greeting = False
                task_status.started()
                await self._keep_alive()
        except* Exception as group:  # the library lets those of wsproto and h11 through, besides its own
            failure = group.exceptions[0]
        if isinstance(failure, trio_websocket.ConnectionRejected):
            raise Unreachable(f"it answered HTTP {failure.status_code} for {resource}")
        if self._stream.is_greeting:
            raise Unreachable(_NO_WEBSOCKET)
        self._give_up("it hung up")

    async def send(self, text: str) -> None:
        if self._why_over:
            raise Unreachable(self._why_over)
        try:
            with explained(KEEP_ALIVE_S):
                await self._websocket.send_message(text)
        except trio_websocket.ConnectionClosed:
            raise self._give_up("it hung up") from None
        except BaseException:
            self._give_up("it does not answer")  # half a frame may have gone
            raise

    async def receive(self) -> str:
        try:
            message = await self._websocket.get_message()
        except trio_websocket.ConnectionClosed as closed:
            if closed.reason and closed.reason.code == 1009:
                raise self._give_up(f"a message was larger than {MESSAGE_CHARACTERS >> 20} MiB") from None
            raise self._give_up("it hung up") from None
        if not isinstance(message, str):
            raise self._give_up("it sent a message that is not text")
        return message

    async def disconnect(self) -> None:
        if not self._why_over:
            with trio.move_on_after(DISCONNECT_S):
                await self._websocket.aclose()

    async def _keep_alive(self) -> None:
        while True:
            await trio.sleep(KEEP_ALIVE_S)
            received_bytes = self._stream.received_bytes
            with trio.move_on_after(KEEP_ALIVE_S) as waiting:
                await self._websocket.ping()
            if waiting.cancelled_caught and self._stream.received_bytes == received_bytes:
                raise self._give_up("it fell silent")

    def _give_up(self, why: str) -> Unreachable:
        self._tcp.socket.close()
        self._why_over = self._why_over or why
        return Unreachable(self._why_over)


@asynccontextmanager
async def connect(url: str, ca: str | None) -> AsyncIterator[WebSocketClient]:
    parts = urlsplit(url)
    context = await trio.to_thread.run_sync(tls_context, ca) if parts.scheme == "wss" else None
    with explained(CONNECT_S):
        tcp = await trio.open_tcp_stream(parts.hostname or "", parts.port or (443 if context else 80))
    with closing(tcp.socket), unwrapped():
        async with trio.open_nursery() as nursery:
            with explained(CONNECT_S):
                discard_unsent(tcp)
                stream: trio.abc.Stream = tcp
                if context is not None:
                    stream = secure = trio.SSLStream(
                        tcp, context, server_hostname=parts.hostname, https_compatible=True
                    )
                    await secure.do_handshake()
                connection = WebSocketClient(tcp, stream)
                await nursery.start(connection.run, parts.netloc, parts.path or "/")
            yield connection
            await connection.disconnect()
            nursery.cancel_scope.cancel()
