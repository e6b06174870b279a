"""Relationships: how holons meet, what each allows the other, and how they part.

A holon has channels only with its *peers*. One side sends a request with its signed card, and the other
accepts it because of a ticket, its policy or its owner's approval. Requests and answers may be lost, repeated
or crossed, since there is no channel yet. So each attempt has a *round*, and the request is retried until it
is answered.

`peers.py` is the stored record of each peer, and `peers.require` is the permission check that other features
call for every envelope. `handshake.py` is the way from stranger to peer, by the rules in
`holon_protocol.connections`. `outgoing.py` finds whom to ask, and `tickets.py` and `introductions.py` are the
two ways to be expected.
"""

from holon_node.peering.connections import disconnection as disconnection
from holon_node.peering.connections import discovery as discovery
from holon_node.peering.connections import handshake as handshake
from holon_node.peering.connections import known_cards as known_cards
from holon_node.peering.connections import operations as operations
from holon_node.peering.connections import outgoing as outgoing
from holon_node.peering.connections import peer_list as peer_list
from holon_node.peering.connections import peer_updates as peer_updates
from holon_node.peering.connections import peers as peers
from holon_node.peering.connections import request_retries as request_retries
from holon_node.peering.connections import tickets as tickets
from holon_node.peering.connections.feature import CONNECTIONS as CONNECTIONS
from holon_node.peering.connections.settings import POLICY as POLICY
