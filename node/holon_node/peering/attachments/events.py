"""The events that record attached files."""

from holon_node.core.event_types import Family

ATTACHMENT = Family("attachment", "attachments", "files")
ATTACHMENT.add(
    "attachment.received", "A file has arrived whole.", "peer name", "A file arrived[ from {name}]"
)
ATTACHMENT.add(
    "attachment.failed",
    "A file could not be fetched.",
    "peer name text",
    "A file[ from {name}] could not be fetched",
)
ATTACHMENT.add("attachment.removed", "A file's content was deleted here.", sentence="A file was deleted")
