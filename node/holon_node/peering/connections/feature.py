"""What connections add to the node."""

from holon_node.core.features import Feature, operations_in, tables_in
from holon_node.core.holons import CHARTER_CHANGED, MAILBOX_CHANGED
from holon_node.core.residence import RECOVERED, SEATED
from holon_node.peering.channels import OPENED_LATE
from holon_node.peering.connections import (
    disconnection,
    events,
    handshake,
    introductions,
    known_cards,
    operations,
    peer_updates,
    peers,
    repairs,
    request_retries,
    settings,
    tickets,
)

CONNECTIONS = Feature(
    operations=operations_in(operations),
    envelopes=(*handshake.KINDS, *peer_updates.KINDS, introductions.KIND, disconnection.KIND),
    tables=tables_in(peers, known_cards, tickets),
    sections=(settings.POLICY,),
    events=(events.CONNECTION,),
    reactions={
        CHARTER_CHANGED: peer_updates.send_card,
        MAILBOX_CHANGED: peer_updates.send_card,
        SEATED: peer_updates.send_card,
        RECOVERED: peer_updates.send_allowed,
        OPENED_LATE: disconnection.opened_late,
    },
    repairs=(repairs.repair,),
    services=(request_retries.run_asking,),
)
