"""Looks holons up in the DHT. It finds nothing, and asks nobody, unless the owner has joined one."""

from dataclasses import replace

import trio

from holon_node.core.addresses import dialable
from holon_node.core.runtime import Runtime
from holon_node.peering.channels import presence
from holon_protocol import limits, records
from holon_protocol.records import Record

JOINING_S = 3.0
LOOKUP_S = 30.0


class Directory:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self.named = False  # the owner has named a bootstrap node
        self.joined = False
        self.way_in = ""  # the IP address of the bootstrap node
        self.skew_ms = 0  # that node's wall clock less ours

    def time_ms(self) -> int:
        """Records expire by the wall clock, so a machine with no NTP uses its bootstrap node's clock."""
        clock = self._runtime.clock
        time_ms = clock.time_ms() + (0 if clock.stamp().synchronised else self.skew_ms)
        return min(max(time_ms, 0), limits.TIME_MS - 2 * records.LIFETIME_MS)

    async def locate(self, holon: str) -> Record | None:
        return (await self._read(records.holon_key(holon))).get(holon)

    async def in_domain(self, domain: str) -> list[Record]:
        return list((await self._read(records.domain_key(domain))).values())

    async def _read(self, key: str) -> dict[str, Record]:
        values: list[bytes] = []
        with trio.move_on_after(JOINING_S):  # the node may have only just started
            while self.named and not self.joined:
                await self._runtime.signals.wait(presence.CHANGED)
        if self.joined and self._runtime.network is not None:
            with trio.move_on_after(LOOKUP_S):
                values = await self._runtime.network.overlay().get(key)
        return {
            holon: replace(record, addresses=dialable(record.addresses, told_by=self.way_in))
            for holon, record in records.read_values(key, values, self.time_ms()).items()
        }
