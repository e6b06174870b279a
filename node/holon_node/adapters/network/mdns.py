"""Announces this node on the LAN by DNS-SD, and hears the others.

It drives zeroconf itself. libp2p's wrapper advertises 0.0.0.0, blocks the event loop as it starts,
and calls back on another thread.
"""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

import trio
from pydantic import TypeAdapter, ValidationError
from zeroconf import Error, ServiceBrowser, ServiceInfo, ServiceStateChange, Zeroconf

from holon_node.adapters.network.interfaces import POLL_INTERFACES_S, is_on_lan
from holon_node.core.addresses import Address, dialable, is_loopback
from holon_protocol.values import NodeId

SERVICE = "_holon._tcp.local."
NODES = 256

_RESOLVE_MS = 2000
_NODE_ID = TypeAdapter(NodeId)

log = logging.getLogger(__name__)


class Mdns:
    def __init__(self, node: str, addresses: Callable[[], Sequence[Address]]) -> None:
        self._node = node
        self._addresses = addresses
        self.announced: dict[str, tuple[str, ...]] = {}
        self._news, self.news = trio.open_memory_channel[str](NODES)

    async def run(self) -> None:
        """Starts afresh whenever this machine's addresses change."""
        while True:
            own = self._own()
            zeroconf = None
            try:
                if own:
                    zeroconf = await trio.to_thread.run_sync(
                        self._start, own, trio.lowlevel.current_trio_token()
                    )
                while self._own() == own:  # noqa: ASYNC110 (no portable event tells of a new address)
                    await trio.sleep(POLL_INTERFACES_S)
            except (OSError, Error) as error:
                log.warning("mDNS could not start, and will be tried again in a minute: %r", error)
                await trio.sleep(60)
            finally:
                if zeroconf is not None:
                    with trio.CancelScope(shield=True):
                        await trio.to_thread.run_sync(zeroconf.close)

    def _own(self) -> list[Address]:
        """A DNS-SD service has one port, so this is the first listener's."""
        own = [each for each in self._addresses() if each.family == "ip4" and not is_loopback(each.host)]
        return [each for each in own if each.port == own[0].port]

    def _start(self, own: Sequence[Address], token: trio.lowlevel.TrioToken) -> Zeroconf:
        hosts = [address.host for address in own]
        zeroconf = Zeroconf(interfaces=hosts)
        try:
            ServiceBrowser(zeroconf, SERVICE, handlers=[partial(self._changed, token)])
            service = ServiceInfo(
                SERVICE,
                f"{self._node}.{SERVICE}",
                port=own[0].port,
                properties={"node": self._node},
                server=f"{self._node}.local.",
                parsed_addresses=hosts,
            )
            # No probing: the name is our key, and our own stale record would look like a rival.
            zeroconf.register_service(service, cooperating_responders=True)
        except BaseException:
            zeroconf.close()
            raise
        return zeroconf

    def _changed(
        self,
        token: trio.lowlevel.TrioToken,
        zeroconf: Zeroconf,
        service_type: str,
        name: str,
        state_change: ServiceStateChange,
    ) -> None:
        """Runs on zeroconf's thread."""
        with suppress(Error, ValidationError, trio.RunFinishedError):
            node = _NODE_ID.validate_python(name.removesuffix(f".{SERVICE}"))
            if node == self._node:
                return
            addresses: list[str] = []
            if state_change is not ServiceStateChange.Removed:
                service = zeroconf.get_service_info(service_type, name, _RESOLVE_MS)
                if service is None or not service.port:
                    return
                hosts = filter(is_on_lan, service.parsed_addresses()[:32])
                addresses = [str(Address.of(host, service.port)) for host in hosts]
            token.run_sync_soon(self._heard, node, dialable(addresses, told_by=""))

    def _heard(self, node: str, addresses: tuple[str, ...]) -> None:
        self.announced.pop(node, None)
        if addresses:
            if len(self.announced) >= NODES:
                del self.announced[next(iter(self.announced))]
            self.announced[node] = addresses
            with suppress(trio.WouldBlock):
                self._news.send_nowait(node)
