"""The events that record vouches, evidence and harm."""

from holon_node.core.event_types import EVERY_FIELD, Family

TRUST = Family("trust", "trust", "peer name domain service", shown=EVERY_FIELD, lasting=True)
TRUST.add("trust.vouched", "This holon vouched for another.", sentence="Vouched for {name}[ in {domain}]")
TRUST.add(
    "trust.withdrawn", "This holon withdrew a vouch.", sentence="No longer vouches for {name}[ in {domain}]"
)

EVIDENCE = Family("evidence", "trust", "peer name about text", lasting=True)
EVIDENCE.add(
    "evidence.contradiction",
    "A peer signed two conflicting statements on one task.",
    alert=True,
    sentence="{name} signed two statements that conflict",
)

HARM = Family("harm", "trust", "harm", personal=True)
HARM.add("harm.marked", "An event was marked as harmful.", "text")
HARM.add(
    "harm.notified",
    "A notice of harm was sent to a holon upstream.",
    "peer name about text",
    "Sent a notice of harm to {name}",
)
HARM.add(
    "harm.noticed",
    "A peer says that an event led to harm.",
    "peer name depth why text",
    "{name} sent a notice of harm",
    alert=True,
)
HARM.add("harm.forwarded", "A notice of harm was passed on upstream.")
HARM.add("harm.dismissed", "A notice of harm was dismissed.")
