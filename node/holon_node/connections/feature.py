"""What connections add to the node."""

from holon_node.channels.routes import OPENED_LATE
from holon_node.connections import (
    acquaintances,
    approving,
    asking,
    handshake,
    introductions,
    joining,
    listing,
    parting,
    peers,
    policy,
    tickets,
    upkeep,
)
from holon_node.core.features import Feature
from holon_node.core.holons import CHARTER_CHANGED, MAILBOX_CHANGED
from holon_node.core.residence import RECOVERED, SEATED

CONNECTIONS = Feature(
    operations=(
        *(tickets.invite, joining.join, joining.connect, introductions.introduce),
        *(listing.list_peers, listing.list_requests, approving.approve, approving.decline),
        *(upkeep.allow, upkeep.role, upkeep.rename, parting.disconnect, parting.unblock),
    ),
    envelopes=(*handshake.KINDS, *upkeep.KINDS, introductions.KIND, parting.KIND),
    tables=(
        *(peers.PEERS, peers.NAMES, peers.SHORT_IDS, peers.ASKING),
        *(acquaintances.ACQUAINTANCES, tickets.TICKETS),
    ),
    sections=(policy.POLICY,),
    event_families=("connection",),
    reactions={
        CHARTER_CHANGED: upkeep.send_card,
        MAILBOX_CHANGED: upkeep.send_card,
        SEATED: upkeep.send_card,
        RECOVERED: upkeep.send_allowed,
        OPENED_LATE: parting.opened_late,
    },
    # What the owner expects of a peer, and allows it, is configuration.
    lasting=tuple(
        f"connection.{what}" for what in ("established", "allowed", "role_changed", "blocked", "unblocked")
    ),
    services=(asking.run_asking,),
)
