"""A plain TCP connection to a device, and what the MQTT and WebSocket clients share with it."""

import socket
import ssl
import struct
from collections.abc import Iterator
from contextlib import contextmanager

import trio

from holon_node.core.ports import Unreachable

CONNECT_S = 5.0
NOT_TLS = "the TLS handshake failed; is that its TLS port?"
_CHUNK_BYTES = 4096


class TcpConnection:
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


class NoAnswer(Unreachable):
    """The timeout passed."""


@contextmanager
def explained(timeout_s: float, otherwise: str = "the connection broke") -> Iterator[None]:
    """Turns a timeout, or an error of TCP or TLS, into an Unreachable that the owner can understand."""
    try:
        with trio.fail_after(timeout_s):
            yield
    except trio.TooSlowError:
        raise NoAnswer("it does not answer") from None
    except (OSError, UnicodeError, trio.BrokenResourceError, trio.ClosedResourceError) as error:
        cause: BaseException = error.__cause__ or error
        while isinstance(cause, BaseExceptionGroup):
            cause = cause.exceptions[0]
        if isinstance(cause, ssl.SSLCertVerificationError):
            raise Unreachable(f"its certificate is not trusted ({cause.verify_message})") from None
        if isinstance(cause, ssl.SSLError):
            raise Unreachable(NOT_TLS) from None
        if isinstance(cause, ConnectionRefusedError):
            raise Unreachable("the port is closed") from None
        raise Unreachable(getattr(cause, "strerror", None) or otherwise) from None


def tls_context(ca: str | None) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=ca)
    except OSError as error:
        why = "it holds no certificate" if isinstance(error, ssl.SSLError) else error.strerror
        raise Unreachable(f"the `ca` file {ca} cannot be used: {why}") from None
    # Python 3.13 would refuse the home-made authorities that Mosquitto's own instructions produce.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


def discard_unsent(stream: trio.SocketStream, discard: bool = True) -> None:
    """Makes closing drop unsent data, or the kernel could deliver an "on" after we gave up, or died."""
    stream.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", discard, 0))


async def connect(host: str, port: int) -> TcpConnection:
    with explained(CONNECT_S, otherwise="that is no host name"):
        stream = await trio.open_tcp_stream(host, port)
    discard_unsent(stream)
    return TcpConnection(stream)
