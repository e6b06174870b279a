"""Serves an ASGI application on a TCP port, to a bounded number of connections."""

import errno
import logging
import socket
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import trio
from hypercorn.app_wrappers import ASGIWrapper
from hypercorn.config import Config
from hypercorn.trio.tcp_server import TCPServer
from hypercorn.trio.worker_context import WorkerContext
from starlette.types import ASGIApp

from holon_node.core.addresses import Address
from holon_node.core.errors import HolonError

# For each listener. The node needs its file descriptors for more important things.
CONNECTIONS = 128
CONNECTIONS_FROM_ONE_ADDRESS = 64

_IDLE_S = 15

log = logging.getLogger(__name__)


class Listener:
    """`name` and `fix` are for the error when it cannot listen. `application` is called once it does."""

    def __init__(
        self, nursery: trio.Nursery, application: Callable[[], ASGIApp], name: str, fix: str
    ) -> None:
        self.address: Address | None = None
        self._nursery = nursery
        self._application = application
        self._name = name
        self._fix = fix
        self._listener: trio.SocketListener | None = None
        self._accepting = trio.CancelScope()
        self._connections: Counter[str] = Counter()

    def close(self) -> None:
        """Also ends the open connections."""
        if self._listener is not None:
            self._accepting.cancel()
            self._listener.socket.close()
        self._listener = self.address = None

    def listen(self, host: str, ports: Sequence[int]) -> Address:
        """Moves to the first of the ports that is free."""
        self.close()
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        for port in ports:
            try:
                listening = socket.create_server((host, port), family=family)
                break
            except OSError as error:
                why = "the port is in use" if error.errno == errno.EADDRINUSE else error.strerror
        else:
            raise HolonError("refused", f"{self._name} cannot listen on {host}:{ports[0]}: {why}.", self._fix)
        self.address, self._accepting = Address.of(host, listening.getsockname()[1]), trio.CancelScope()
        self._listener = trio.SocketListener(trio.socket.from_stdlib_socket(listening))
        self._nursery.start_soon(self._accept, self._listener, self._accepting)
        return self.address

    async def _accept(self, listener: trio.SocketListener, accepting: trio.CancelScope) -> None:
        """Replaces Hypercorn's loop, which has no connection limit and lets one error end them all."""
        config, application = Config(), self._application()
        config.errorlog = logging.getLogger("hypercorn.error")
        config.keep_alive_timeout, config.include_server_header = _IDLE_S, False
        with accepting, listener.socket:
            async with trio.open_nursery() as nursery:
                while True:
                    try:
                        nursery.start_soon(self._serve, application, config, await listener.accept())
                    except trio.ClosedResourceError:
                        return
                    except OSError:  # out of descriptors or memory, for now
                        await trio.sleep(0.5)

    async def _serve(self, application: Any, config: Config, stream: Any) -> None:
        with stream.socket, suppress(OSError):
            ip, open_now = stream.socket.getpeername()[0], self._connections
            if open_now.total() >= CONNECTIONS or open_now[ip] >= CONNECTIONS_FROM_ONE_ADDRESS:
                return
            open_now[ip] += 1
            try:
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(_close_at_the_end, stream)
                    state: Any = {}
                    await TCPServer(
                        ASGIWrapper(application), config, WorkerContext(None), state, stream
                    ).run()
                    nursery.cancel_scope.cancel()
            except Exception:
                log.debug("%s lost a connection", self._name, exc_info=True)
            finally:
                open_now -= Counter([ip])


async def _close_at_the_end(stream: trio.SocketStream) -> None:
    """Hypercorn shields its writes, so a client that has stopped reading would keep the node from ending."""
    with stream.socket:
        await trio.sleep_forever()
