"""The time zone database, which the guest's `zoneinfo` reads through the host. It needs no grant."""

from base64 import b64encode
from importlib import resources

from holon_node.automation.sandbox.capabilities import capability
from holon_node.automation.sandbox.policy import Caller


def rules_of(name: str) -> str | None:
    """A TZif file in Base64."""
    database = resources.files("tzdata")
    if name not in database.joinpath("zones").read_text().split():
        return None
    return b64encode(database.joinpath(f"zoneinfo/{name}").read_bytes()).decode()


@capability("zone", "read")
async def zone(caller: Caller, name: str) -> str | None:
    return rules_of(name)


CAPABILITIES = (zone,)
