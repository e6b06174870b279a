"""Where a client finds a node: at its home's socket, or at the URL on which it listens."""

import os
import re
import socket
import ssl
import sys
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

import anyio
from anyio.abc import ByteStream, SocketAttribute, SocketStream
from anyio.streams.tls import TLSStream

from holon_node.core.errors import HolonError, quoted
from holon_node.core.home import Home

_CONNECT_S = 10.0
_ON_THIS_MACHINE = re.compile(r"(localhost|127\.0\.0\.1|\[::1\]):[0-9]+/?", re.IGNORECASE)


class HomeSocket:
    host = "node"
    prefix = ""

    def __init__(self, home: Home) -> None:
        self._home = home

    async def connect(self) -> ByteStream:
        while True:
            try:
                # Under asyncio, anyio's UNIXSocketStream logs an error if a cancel and data arrive together.
                return await SocketStream.from_socket(self._connected())
            except BlockingIOError:  # a burst of calls has filled the socket's backlog
                await anyio.sleep(0.01)
            except PermissionError:
                problem = f"{self._home.path} belongs to another user."
                raise HolonError(
                    "refused", problem, "Run as that user, or attach by URL with a token."
                ) from None
            except OSError:
                raise self._home.stopped() from None

    def _connected(self) -> socket.socket:
        """Not `connect_unix`, which under trio returns an unconnected socket if the backlog is full."""
        with ExitStack() as stack, self._home.socket_address() as address:
            connection = stack.enter_context(socket.socket(socket.AF_UNIX))
            connection.setblocking(False)
            connection.connect(address)
            stack.pop_all()
        return connection


class Url:
    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url)
            self._is_tls = parts.scheme == "https"
            self._name, self._port = parts.hostname or "", parts.port or (443 if self._is_tls else 80)
            self.host, self.prefix = parts.netloc, parts.path.rstrip("/")
            is_plain = url.isascii() and url.isprintable() and not set(url) & set(" @?#")
            if parts.scheme not in ("http", "https") or not self._name or not is_plain:
                raise ValueError
        except ValueError:
            fix = "Write it like http://127.0.0.1:7656. `holon-node listen` prints it."
            raise HolonError("invalid", f"{quoted(url)} is not a node's URL.", fix) from None

    async def connect(self) -> ByteStream:
        try:
            with anyio.fail_after(_CONNECT_S):
                stream = await anyio.connect_tcp(self._name, self._port)
                _keep_alive(stream.extra(SocketAttribute.raw_socket))
                if not self._is_tls:
                    return stream
                try:
                    return await TLSStream.wrap(stream, hostname=self._name, standard_compatible=False)
                except BaseException:
                    await anyio.aclose_forcefully(stream)
                    raise
        except ssl.SSLError as error:
            raise HolonError("refused", f"TLS to {self.host} failed: {error}.", "Check the URL.") from None
        except (OSError, anyio.BrokenResourceError, anyio.EndOfStream):
            fix = "Start the node, and see `holon-node listen` on its machine."
            raise HolonError("stopped", f"No node answers at {self.host}.", fix) from None


def _keep_alive(connection: socket.socket) -> None:
    """Without probes, a wait would never end if the node's machine lost its power."""
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    if sys.platform == "darwin":
        idle = socket.TCP_KEEPALIVE
    else:
        idle = socket.TCP_KEEPIDLE
    for option, value in ((idle, 30), (socket.TCP_KEEPINTVL, 10), (socket.TCP_KEEPCNT, 3)):
        connection.setsockopt(socket.IPPROTO_TCP, option, value)


Address = HomeSocket | Url


def address_of(place: str | os.PathLike[str] | None) -> Address:
    if isinstance(place, str) and "://" in place:
        return Url(place.strip())
    # As `listen` prints it. For another machine we must not guess that the token may go without TLS.
    if isinstance(place, str) and _ON_THIS_MACHINE.fullmatch(place.strip()) and not Path(place).exists():
        return Url(f"http://{place.strip()}")
    return HomeSocket(Home.at(place))
