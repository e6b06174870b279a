"""The events that record concerns."""

from holon_node.core.event_types import Family

STREAM = "concerns"

_ABOUT = "id holon name key level"
CONCERN = Family("concern", STREAM, "text", shown=f"text seconds state person {_ABOUT}", is_open=True)
OPENED = CONCERN.add(
    "concern.opened", "Something is wrong here or at a part, or has got worse.", _ABOUT, "{text}", alert=True
)
CLOSED = CONCERN.add("concern.closed", "A concern is over.", f"{_ABOUT} seconds", "{text}", alert=True)
ACKNOWLEDGED = CONCERN.add(
    "concern.acknowledged", "The owner has seen a concern.", f"{_ABOUT} person", "{text}"
)
SUMMARY = CONCERN.add("concern.summary", "The daily summary.", "state", "{text}", alert=True)
