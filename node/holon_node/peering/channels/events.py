"""The events that record trouble on a channel."""

from holon_node.core.event_types import Family

CHANNEL = Family("channel", "channels", "peer")
GAP = CHANNEL.add("channel.gap", "Acknowledged envelopes were lost here.", "first last text", alert=True)
DAMAGED = CHANNEL.add("channel.damaged", "Waiting envelopes were damaged.", "restored lost text", alert=True)
CHANNEL.add("channel.refused", "A peer refused an envelope.", "kind reason detail text", alert=True)
OPENED_LATE = CHANNEL.add("channel.opened_late", "A holon that is no longer a peer opened its channel.")
