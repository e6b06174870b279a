"""The dashboard's HTTP server. It listens only once somebody has asked for a login link."""

import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import trio
from starlette.types import ASGIApp

from holon_node.core.addresses import Address, http_origin, is_loopback, listening_address
from holon_node.core.errors import HolonError, quoted
from holon_node.core.http.listener import Listener
from holon_node.core.runtime import Runtime
from holon_node.dashboard import logins
from holon_node.dashboard.listener import ListenerSettings, ServerSlot, settings_of

OFF = "off"
USUAL_PORT = 7655

log = logging.getLogger(__name__)


def _read_address(web: str) -> Address:
    if (address := listening_address(web)) is None:
        fix = f"Give an IP address and a port, like 127.0.0.1:{USUAL_PORT}, or off."
        raise HolonError("invalid", f"The dashboard cannot listen on {quoted(web)}.", fix)
    return address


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
        self._listener = Listener(
            nursery, self._gate, "The dashboard", "Choose another with --web HOST:PORT."
        )

    def _gate(self) -> ASGIApp:
        from holon_node.dashboard.gate import Gate

        return Gate(self._runtime, self._nursery)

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
        address = self._listener.address
        if self._fixed is None:
            host = "0.0.0.0" if settings.lan else "127.0.0.1"
            ports = [address.port if address else settings.port or USUAL_PORT, 0]
        elif settings.lan and is_loopback(self._fixed.host):
            fix = "Start it without --web, or give --no-lan."
            raise HolonError("refused", f"This node runs with --web {self._fixed.host}, on loopback.", fix)
        else:
            host, ports = self._fixed.host, [self._fixed.port]
        if address is None or address.host != host:
            address = self._listener.listen(host, ports)
            log.info("The dashboard is at %s", self._origins(address)[0])
        return address.port, [settings.url] if settings.url else self._origins(address)

    def _origins(self, address: Address) -> list[str]:
        assert address.ip is not None
        hosts = (self._lan_addresses() or ["127.0.0.1"]) if address.ip.is_unspecified else [address.host]
        return [http_origin(host, address.port) for host in hosts]
