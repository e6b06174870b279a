"""The events that record the creation of a holon, and changes to its configuration."""

from holon_node.core.event_types import EVERY_FIELD, Family
from holon_node.core.holons import CHARTER_CHANGED

HOLON = Family("holon", "config", lasting=True)
HOLON.add("holon.created", "The holon was created.", "name id kind", "{name} was created")

CONFIG = Family("config", "config", "author changes text", lasting=True)
CONFIG.add("config.changed", "A configuration was applied.", sentence="The configuration was changed")

CHARTER = Family("charter", "config", shown=EVERY_FIELD, lasting=True)
CHARTER.add(CHARTER_CHANGED, "The holon's public card changed.", "charter published revision skills")
