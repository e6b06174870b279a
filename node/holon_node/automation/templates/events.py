"""The event that records an upgrade."""

from holon_node.core.event_types import Family

TEMPLATE = Family("template", "config", lasting=True, is_open=True)
UPGRADED = TEMPLATE.add(
    "template.upgraded",
    "The holon was brought to its template's newest version. It holds the owner's edits that were given up.",
    "template dropped",
    "Upgraded to the newest version of {template}",
)
