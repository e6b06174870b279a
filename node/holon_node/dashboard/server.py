"""The dashboard's HTTP server. It listens only once somebody has asked for a login link."""

import errno
import logging
import socket
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import trio
from hypercorn.app_wrappers import ASGIWrapper
from hypercorn.config import Config
from hypercorn.trio.tcp_server import TCPServer
from hypercorn.trio.worker_context import WorkerContext

from holon_node.core.addresses import Address, is_loopback, typed_address
from holon_node.core.errors import HolonError, quoted
from holon_node.core.runtime import Runtime
from holon_node.dashboard import logins
from holon_node.dashboard.listener import ListenerSettings, ServerSlot, settings_of

OFF = "off"
USUAL_PORT = 7655
# The node needs its file descriptors for more important things.
CONNECTIONS = 128
CONNECTIONS_FROM_ONE_ADDRESS = 64

_IDLE_S = 15

log = logging.getLogger(__name__)


def _read_address(web: str) -> Address:
    with suppress(HolonError):
        if (address := typed_address(web.replace("localhost:", "127.0.0.1:"))).ip is not None:
            return address
    fix = f"Give an IP address and a port, like 127.0.0.1:{USUAL_PORT}, or off."
    raise HolonError("invalid", f"The dashboard cannot listen on {quoted(web)}.", fix)


@asynccontextmanager
async def serving_dashboard(
    runtime: Runtime, web: str | None, lan_addresses: Callable[[], list[str]]
) -> AsyncIterator[None]:
    """`web` is HOST:PORT, "off", or None for what `holon-node web` last chose."""
    async with trio.open_nursery() as nursery:
        if web != OFF:
            server = _Server(runtime, nursery, None if web is None else _read_address(web), lan_addresses)
            runtime.part(ServerSlot).server = server
            await server.resume()
        yield
        nursery.cancel_scope.cancel()


class _Server:
    def __init__(
        self,
        runtime: Runtime,
        nursery: trio.Nursery,
        fixed: Address | None,
        lan_addresses: Callable[[], list[str]],
    ) -> None:
        self._runtime = runtime
        self._nursery = nursery
        self._fixed = fixed
        self._lan_addresses = lan_addresses
        self._address: Address | None = None
        self._listener: trio.SocketListener | None = None
        self._accepting = trio.CancelScope()
        self._connections: Counter[str] = Counter()

    async def resume(self) -> None:
        settings = settings_of(self._runtime.view)
        if self._fixed is not None:
            await self.open(settings.changed(lan=False))
        elif any(logins.active(self._runtime, self._runtime.view)):
            try:
                await self.open(settings)
            except HolonError as error:  # the node runs on without its dashboard
                log.warning("%s", error)

    async def open(self, settings: ListenerSettings) -> tuple[int, list[str]]:
        if self._fixed is None:
            host = "0.0.0.0" if settings.lan else "127.0.0.1"
            ports = [self._address.port if self._address else settings.port or USUAL_PORT, 0]
        elif settings.lan and is_loopback(self._fixed.host):
            fix = "Start it without --web, or give --no-lan."
            raise HolonError("refused", f"This node runs with --web {self._fixed.host}, on loopback.", fix)
        else:
            host, ports = self._fixed.host, [self._fixed.port]
        if self._address is None or self._address.host != host:
            self._listen(host, ports)
            log.info("The dashboard is at %s", self._origins()[0])
        assert self._address is not None
        return self._address.port, [settings.url] if settings.url else self._origins()

    def _origins(self) -> list[str]:
        assert self._address is not None and self._address.ip is not None
        hosts = (
            (self._lan_addresses() or ["127.0.0.1"])
            if self._address.ip.is_unspecified
            else [self._address.host]
        )
        return [f"http://{f'[{host}]' if ':' in host else host}:{self._address.port}" for host in hosts]

    def _listen(self, host: str, ports: list[int]) -> None:
        if self._listener is not None:
            self._accepting.cancel()
            self._listener.socket.close()
        self._listener = self._address = None
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        for port in ports:
            try:
                listening = socket.create_server((host, port), family=family)
                break
            except OSError as error:
                why = "the port is in use" if error.errno == errno.EADDRINUSE else error.strerror
        else:
            problem = f"The dashboard cannot listen on {host}:{ports[0]}: {why}."
            raise HolonError("refused", problem, "Choose another with --web HOST:PORT.")
        self._address, self._accepting = Address.of(host, listening.getsockname()[1]), trio.CancelScope()
        self._listener = trio.SocketListener(trio.socket.from_stdlib_socket(listening))
        self._nursery.start_soon(self._accept, self._listener, self._accepting)

    async def _accept(self, listener: trio.SocketListener, accepting: trio.CancelScope) -> None:
        """Replaces Hypercorn's loop, which has no connection limit and lets one error end them all."""
        from holon_node.dashboard.gate import Gate

        config, gate = Config(), Gate(self._runtime)
        config.errorlog = logging.getLogger("hypercorn.error")
        config.keep_alive_timeout, config.include_server_header = _IDLE_S, False
        with accepting, listener.socket:
            async with trio.open_nursery() as nursery:
                while True:
                    try:
                        nursery.start_soon(self._serve_connection, gate, config, await listener.accept())
                    except trio.ClosedResourceError:
                        return
                    except OSError:  # out of descriptors or memory, for now
                        await trio.sleep(0.5)

    async def _serve_connection(self, gate: Any, config: Config, stream: Any) -> None:
        with stream.socket, suppress(OSError):
            ip, open_now = stream.socket.getpeername()[0], self._connections
            if open_now.total() >= CONNECTIONS or open_now[ip] >= CONNECTIONS_FROM_ONE_ADDRESS:
                return
            open_now[ip] += 1
            try:
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(_close_at_the_end, stream)
                    state: Any = {}
                    await TCPServer(ASGIWrapper(gate), config, WorkerContext(None), state, stream).run()
                    nursery.cancel_scope.cancel()
            except Exception:
                log.debug("A connection to the dashboard failed", exc_info=True)
            finally:
                open_now -= Counter([ip])


async def _close_at_the_end(stream: trio.SocketStream) -> None:
    """Hypercorn shields its writes, so a browser that has stopped reading would keep the node from ending."""
    with stream.socket:
        await trio.sleep_forever()
