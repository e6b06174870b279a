"""What tokens and the listener add to the node."""

from holon_node.core.features import Feature, operations_in
from holon_node.gateways.tokens import events, listening, operations, records

TOKENS = Feature(
    operations=operations_in(operations, listening),
    tables=(records.TOKENS, listening.SETTINGS),
    events=(events.TOKEN,),
    machine_concerns=(listening.failing_listener,),
)
