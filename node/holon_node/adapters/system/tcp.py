"""A plain TCP connection to a device."""

import socket
import struct

import trio

from holon_node.core.ports import Unreachable

CONNECT_S = 5.0
_CHUNK_BYTES = 4096


class Connection:
    def __init__(self, stream: trio.SocketStream) -> None:
        self._stream = stream

    async def send(self, data: bytes) -> None:
        try:
            await self._stream.send_all(data)
        except (trio.BrokenResourceError, trio.ClosedResourceError):
            raise Unreachable("the connection broke") from None

    async def receive(self) -> bytes:
        try:
            data = await self._stream.receive_some(_CHUNK_BYTES)
        except (trio.BrokenResourceError, trio.ClosedResourceError):
            raise Unreachable("the connection broke") from None
        if not data:
            raise Unreachable("it hung up")
        return data

    def close(self) -> None:
        self._stream.socket.close()


async def connect(host: str, port: int) -> Connection:
    try:
        with trio.fail_after(CONNECT_S):
            stream = await trio.open_tcp_stream(host, port)
    except trio.TooSlowError:
        raise Unreachable("it does not answer") from None
    except (OSError, UnicodeError) as error:
        cause: BaseException = error.__cause__ or error
        while isinstance(cause, BaseExceptionGroup):
            cause = cause.exceptions[0]
        if isinstance(cause, ConnectionRefusedError):
            raise Unreachable("the port is closed") from None
        raise Unreachable(getattr(cause, "strerror", None) or "that is no host name") from None
    # Or the kernel would go on trying to deliver an "on" after we have given up, or died.
    stream.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    return Connection(stream)
