"""The events that record trouble on a channel."""

from holon_node.core.event_types import Family

CHANNEL = Family("channel", "channels", "peer")
GAP = CHANNEL.add(
    "channel.gap",
    "Acknowledged envelopes were lost here.",
    "first last text",
    "Some of what a peer had sent was lost here",
    alert=True,
)
DAMAGED = CHANNEL.add(
    "channel.damaged",
    "Waiting envelopes were damaged.",
    "restored lost text",
    "Some of what waited to be sent was damaged",
    alert=True,
)
CHANNEL.add(
    "channel.refused",
    "A peer refused an envelope.",
    "kind reason detail text",
    "A peer refused something that was sent to it",
    alert=True,
)
OPENED_LATE = CHANNEL.add(
    "channel.opened_late",
    "A holon that is no longer a peer opened its channel.",
    sentence="A former peer got in touch",
)
