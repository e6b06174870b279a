"""The events that record subscriptions, and what comes by them."""

from holon_node.core.event_types import Family

STREAM = "subscriptions"

FAMILY = Family("stream", STREAM, "peer name stream", shown="stream", is_open=True)
add = FAMILY.add
SUBSCRIBED = add("stream.subscribed", "This holon follows a peer's stream.", "", "Follows {stream} of {name}")
UNSUBSCRIBED = add("stream.unsubscribed", "It no longer does.", "", "No longer follows {stream} of {name}")
RECEIVED = add(
    "stream.received",
    "An event came from a peer's stream. Its `type` and `data` are the peer's claim.",
    "type data age_s omitted maybe_seen",
    "{name} recorded {type}",
    shown="type age_s omitted maybe_seen",
    routine=True,
)
GAP = add(
    "stream.gap", "Events of a peer's stream may be missing.", "reason text", shown="reason text", alert=True
)
