"""The time zone database, which the guest's `zoneinfo` reads through the host. It needs no grant."""

from holon_node.automation.sandbox.capabilities import capability
from holon_node.automation.sandbox.policy import Caller
from holon_plugins.empty_host import zone_rules


@capability("zone", "read")
async def zone(caller: Caller, name: str) -> str | None:
    return zone_rules(name)


CAPABILITIES = (zone,)
