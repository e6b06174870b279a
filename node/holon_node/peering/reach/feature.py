"""What relays and the DHT add to the node."""

from holon_node.core.features import Feature, operations_in, tables_in
from holon_node.core.holons import CHARTER_CHANGED, MAILBOX_CHANGED
from holon_node.core.residence import RECOVERED, SEATED, SETTLED
from holon_node.peering.reach import checks, dht_records, named_nodes, operations, peer_lookup, settings

REACH = Feature(
    operations=operations_in(operations),
    tables=tables_in(settings),
    reactions=dict.fromkeys(
        ("holon.created", CHARTER_CHANGED, MAILBOX_CHANGED, RECOVERED, SEATED, SETTLED),
        dht_records.notice_card,
    ),
    services=(
        named_nodes.run_named_nodes,
        dht_records.run_publisher,
        dht_records.run_introductions,
        peer_lookup.run_following,
    ),
    checks=(checks.check_reach,),
)
