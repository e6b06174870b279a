"""The events that record a holon's own mailbox."""

from holon_node.core.event_types import Family
from holon_node.core.holons import MAILBOX_CHANGED

MAILBOX = Family("mailbox", "connections", "keeper name addresses")
MAILBOX.add(
    MAILBOX_CHANGED,
    "The holon chose a keeper for its mailbox, or gave it up.",
    lasting=True,
    sentence="Its mailbox changed[, and {name} keeps it]",
)
