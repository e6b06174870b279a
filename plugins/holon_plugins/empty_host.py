"""A host with nothing behind it, for loading a plugin apart from any holon."""

from base64 import b64encode
from importlib import resources
from typing import Any

from holon_plugins.errors import Refusal

_NOTHING_SAVED = {"saved.get": [], "saved.scan": [], "saved.count": 0}


def zone_rules(name: str) -> str | None:
    """A TZif file in Base64."""
    database = resources.files("tzdata")
    if name not in database.joinpath("zones").read_text().split():
        return None
    return b64encode(database.joinpath(f"zoneinfo/{name}").read_bytes()).decode()


async def empty_host(name: str, arguments: dict[str, Any]) -> Any:
    if name == "zone":
        return zone_rules(str(arguments.get("name")))
    if name not in _NOTHING_SAVED:
        raise Refusal("refused", f"{name} cannot be called while a plugin loads.")
    return _NOTHING_SAVED[name]
