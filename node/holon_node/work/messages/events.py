"""The events that record messages."""

from holon_node.core.event_types import Family

_CONTENT = "text data files"

MESSAGE = Family("message", "messages", "peer name", personal=True)
add = MESSAGE.add
add("message.sent", "A message was queued for a peer.", _CONTENT, "Wrote to {name}")
add("message.received", "A message came from a peer or the owner.", f"{_CONTENT} by_owner", "{name} wrote")
add("message.refused", "The peer refused a message.", f"{_CONTENT} reason detail", "{name} refused a message")
add(
    "message.expired",
    "A message expired before the peer took it.",
    f"{_CONTENT} reason detail",
    "A message to {name} expired undelivered",
)
add(
    "message.dropped",
    "This holon refused a peer's message, and kept none of its text.",
    "reason",
    "Refused a message from {name}",
)
