"""The events that record the creation of a holon, and changes to its configuration."""

from holon_node.core.event_types import EVERY_FIELD, Family
from holon_node.core.holons import CHARTER_CHANGED

HOLON = Family("holon", "config", lasting=True)
HOLON.add(
    "holon.created", "The holon was created.", "name id kind person", "{name} was created", shown="person"
)

CONFIG = Family("config", "config", "author", lasting=True)
CONFIG.add(
    "config.changed",
    "A configuration was applied, or `set` changed the one setting that it names.",
    "changes text setting",
    "The configuration was changed",
    says="{changes:changes}",
)
SET = CONFIG.add(
    "config.set",
    "Somebody changed a control's setting with `set`.",
    "setting old new unit text",
    "{text}",
    shown="author setting old new unit text",
)

CHARTER = Family("charter", "config", shown=EVERY_FIELD, lasting=True)
CHARTER.add(
    CHARTER_CHANGED,
    "The holon's public card changed.",
    "charter published revision skills",
    "Its public card changed",
)
