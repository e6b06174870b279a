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

from holon_node.peering.connections import (
    disconnection,
    discovery,
    handshake,
    known_cards,
    operations,
    outgoing,
    peer_list,
    peer_updates,
    peers,
    request_retries,
    tickets,
)
from holon_node.peering.connections.feature import CONNECTIONS
from holon_node.peering.connections.peers import Asking, PeerRecord
from holon_node.peering.connections.settings import POLICY
from holon_node.peering.connections.tickets import addresses_for

__all__ = [
    "CONNECTIONS",
    "POLICY",
    "Asking",
    "PeerRecord",
    "addresses_for",
    "disconnection",
    "discovery",
    "handshake",
    "known_cards",
    "operations",
    "outgoing",
    "peer_list",
    "peer_updates",
    "peers",
    "request_retries",
    "tickets",
]
