"""The events that record plugins, grants and secrets."""

from holon_node.core.event_types import Family

_VERSION = "sha256 kind origin previous"

PLUGIN = Family("plugin", "plugins", "name")
PLUGIN.add("plugin.added", "A plugin or an MCP server was installed.", _VERSION, lasting=True)
PLUGIN.add("plugin.replaced", "A plugin was replaced by another version.", _VERSION, lasting=True)
PLUGIN.add("plugin.rolled_back", "A plugin went back to its previous version.", _VERSION, lasting=True)
PLUGIN.add("plugin.removed", "A plugin was removed.", "sha256 forgotten", lasting=True)
PLUGIN.add("plugin.listed", "An MCP server's tools have changed.", "functions")
PLUGIN.add("plugin.failed", "A plugin or an MCP server failed.", "kind in_a_row text", alert=True)
PLUGIN.add("plugin.timers_skipped", "A recovery dropped timers that were due.", "timers text", alert=True)

GRANT = Family("grant", "plugins", "holder")
GRANT.add("grant.requested", "Code asked the owner for a grant.", "grant why")
GRANT.add("grant.given", "The owner gave grants.", "grants", lasting=True)
GRANT.add("grant.revoked", "The owner revoked grants, or declined them.", "grants", lasting=True)

SECRET = Family("secret", "config", "name", lasting=True)
SECRET.add("secret.set", "A secret was stored. Its value is never recorded.")
SECRET.add("secret.removed", "A secret was removed.")
