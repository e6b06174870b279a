"""The events that record plugins, grants and secrets."""

from holon_node.core.event_types import Family

_VERSION = "sha256 kind origin previous"

PLUGIN = Family("plugin", "plugins", "name")
PLUGIN.add(
    "plugin.added",
    "A plugin or an MCP server was installed.",
    _VERSION,
    "Added the plugin {name}",
    lasting=True,
)
PLUGIN.add(
    "plugin.replaced",
    "A plugin was replaced by another version.",
    _VERSION,
    "Replaced the plugin {name}",
    lasting=True,
)
PLUGIN.add(
    "plugin.rolled_back",
    "A plugin went back to its previous version.",
    _VERSION,
    "Rolled back the plugin {name}",
    lasting=True,
)
PLUGIN.add(
    "plugin.removed", "A plugin was removed.", "sha256 forgotten", "Removed the plugin {name}", lasting=True
)
PLUGIN.add("plugin.listed", "An MCP server's tools have changed.", "functions", "The tools of {name} changed")
PLUGIN.add(
    "plugin.failed",
    "A plugin or an MCP server failed.",
    "kind in_a_row text",
    "The plugin {name} failed",
    alert=True,
)
PLUGIN.add(
    "plugin.timers_skipped",
    "A recovery dropped timers that were due.",
    "timers text",
    "Timers of the plugin {name} were skipped",
    alert=True,
)

GRANT = Family("grant", "plugins", "holder")
GRANT.add(
    "grant.requested",
    "Code asked the owner for a grant.",
    "grant why",
    "{holder:holder} asked for the grant {grant}",
    says="{why}",
)
GRANT.add(
    "grant.given",
    "The owner gave grants.",
    "grants",
    "Gave grants to {holder:holder}",
    lasting=True,
    says="{grants:list}",
)
GRANT.add(
    "grant.revoked",
    "The owner revoked grants, or declined them.",
    "grants",
    "Took grants from {holder:holder}",
    lasting=True,
    says="{grants:list}",
)

SECRET = Family("secret", "config", "name", lasting=True)
SECRET.add(
    "secret.set", "A secret was stored. Its value is never recorded.", sentence="Stored the secret {name}"
)
SECRET.add("secret.removed", "A secret was removed.", sentence="Removed the secret {name}")
