"""Validates the names of plugins. The CLI imports this, so it has no heavy imports."""

import keyword
import re

from holon_node.core.errors import quoted

# Holds the grants for the URLs that plugins may be added from.
INSTALLER = "installer"

_RESERVED = (INSTALLER, "list", "describe")


def holder_name(typed: str) -> str:
    name = re.sub(r"[- ]", "_", typed.strip().lower())
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,39}", name):
        rule = "use up to 40 letters, digits and _, and start with a letter"
        raise ValueError(f"{quoted(typed)} cannot name a plugin; {rule}")
    return name


def plugin_name(typed: str) -> str:
    """Normalises a name so that code can write it after `plugins.`. Raises ValueError."""
    if (name := holder_name(typed)) in _RESERVED or keyword.iskeyword(name):
        raise ValueError(f"the name {name} is reserved; choose another")
    return name
