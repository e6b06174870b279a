"""The events that webhooks become."""

from holon_node.core.event_types import Family

STREAM = "webhooks"

WEBHOOK = Family("webhook", STREAM, "name event delivery body text", shown="event")
RECEIVED = WEBHOOK.add(
    "webhook.received", "A webhook was delivered.", sentence="The webhook {name} was called[: {event}]"
)
PINGED = WEBHOOK.add(
    "webhook.pinged", "GitHub tried a new webhook.", sentence="GitHub tried the webhook {name}"
)
