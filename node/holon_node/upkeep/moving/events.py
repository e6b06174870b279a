"""The events that record where a holon's identity key is kept."""

from holon_node.core.event_types import Family

HOLON = Family("holon", "channels", lasting=True)
IDENTITY_OFFLINE = HOLON.add("holon.identity_offline", "The identity key was taken off this machine.")
HOLON.add("holon.identity_online", "The identity key was put back on this machine.")
