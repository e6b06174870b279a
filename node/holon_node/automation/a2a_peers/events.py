"""The events about outside A2A agents and callers. Their tasks record the same events as any peer's."""

from holon_node.core.event_types import Family

STREAM = "connections"
CALLS = "a2a"

A2A = Family("a2a", STREAM, "peer name", "peer name")
ADDED = A2A.add(
    "a2a.added",
    "An A2A agent was added as a peer, or its card was read again.",
    "address secret also",
    "Read the card of the A2A agent {name}",
    lasting=True,
)
REMOVED = A2A.add(
    "a2a.removed", "An A2A agent was removed.", "", "Removed the A2A agent {name}", lasting=True
)
CANCEL_UNCONFIRMED = A2A.add(
    "a2a.cancel_unconfirmed",
    "A task has ended here, and its A2A agent did not confirm that it stopped.",
    "task text",
    "{name} did not confirm that it stopped a task",
    alert=True,
)
RECEIVED = A2A.add(
    "a2a.received",
    "An A2A caller sent a message, which starts a task or adds to one.",
    "message_id context_id",
    "{name} sent an A2A message",
    stream=CALLS,
    routine=True,
)
