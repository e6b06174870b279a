"""The events that record connections with peers."""

from holon_node.core.event_types import Family

CONNECTION = Family("connection", "connections", "peer name", shown="charter allowed granted")
add = CONNECTION.add
add("connection.invited", "A ticket was issued.", "allowed expires by_domain machines", "Made a ticket")
add("connection.asked", "This holon asked another to connect.", "allowed", "Sent a request to connect")
add(
    "connection.requested",
    "Another holon asked to connect.",
    "note",
    "{name} asked to connect",
    says="{note}",
)
add(
    "connection.introducing",
    "This holon introduced one peer to another.",
    "other other_name note",
    "Introduced {name} to {other_name}",
    says="{note}",
)
add(
    "connection.introduced",
    "A peer introduced another holon.",
    "introducer note charter",
    "Was introduced to {name}",
    says="{note}",
)
add(
    "connection.declined",
    "A request to connect, or an introduction, was declined.",
    "reason",
    "Connecting with {name} was declined",
)
add(
    "connection.closed",
    "Either side ended the connection.",
    sentence="Disconnected from {name}",
    from_peer="{name} disconnected",
)
add(
    "connection.granted",
    "The peer changed what it allows this holon.",
    "granted",
    "{name} changed what it allows",
    says="Allows: {granted:list}",
)
add(
    "connection.card_changed",
    "The peer sent a newer card.",
    "charter revision epoch",
    "{name} sent a newer card",
)
add(
    "connection.skills_learned",
    "The peer told its skills.",
    "domains",
    "{name} told its skills",
    routine=True,
    says="{domains:list}",
)
add("connection.renamed", "The peer was given another name here.", "was", "Renamed {was} to {name}")
# What the owner expects of a peer, and allows it, is configuration, so these are never pruned.
add("connection.established", "Both agreed.", "how allowed charter", "Connected with {name}", lasting=True)
add(
    "connection.allowed",
    "This holon changed what it allows the peer.",
    "allowed",
    "Changed what {name} may do",
    lasting=True,
    says="Allows: {allowed:list}",
)
add(
    "connection.role_changed",
    "The role charter for the peer changed.",
    "role",
    "Changed the role of {name}",
    lasting=True,
)
add("connection.blocked", "The peer was blocked.", lasting=True, sentence="Blocked {name}")
add("connection.unblocked", "The peer is no longer blocked.", lasting=True, sentence="Unblocked {name}")
