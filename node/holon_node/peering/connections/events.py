"""The events that record connections with peers."""

from holon_node.core.event_types import Family

CONNECTION = Family("connection", "connections", "peer name", shown="charter allowed granted")
add = CONNECTION.add
add("connection.invited", "A ticket was issued.", "allowed expires by_domain machines", "Made a ticket")
add("connection.asked", "This holon asked another to connect.", "allowed")
add("connection.requested", "Another holon asked to connect.", "note", "{name} asked to connect")
add("connection.introducing", "This holon introduced one peer to another.", "other other_name note")
add("connection.introduced", "A peer introduced another holon.", "introducer note charter")
add("connection.declined", "A request to connect, or an introduction, was declined.", "reason")
add("connection.closed", "Either side ended the connection.")
add("connection.granted", "The peer changed what it allows this holon.", "granted")
add("connection.card_changed", "The peer sent a newer card.", "charter revision epoch")
add("connection.skills_learned", "The peer told its skills.", "domains", routine=True)
add("connection.renamed", "The peer was given another name here.", "was")
# What the owner expects of a peer, and allows it, is configuration, so these are never pruned.
add("connection.established", "Both agreed.", "how allowed charter", "Connected with {name}", lasting=True)
add("connection.allowed", "This holon changed what it allows the peer.", "allowed", lasting=True)
add("connection.role_changed", "The role charter for the peer changed.", "role", lasting=True)
add("connection.blocked", "The peer was blocked.", lasting=True)
add("connection.unblocked", "The peer is no longer blocked.", lasting=True)
