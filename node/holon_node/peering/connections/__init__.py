"""Relationships: how holons meet, what each allows the other, and how they part."""

from holon_node.peering.connections import (
    disconnection,
    discovery,
    handshake,
    known_cards,
    outgoing,
    peer_list,
    peer_updates,
    peers,
    request_retries,
    tickets,
)
from holon_node.peering.connections.feature import CONNECTIONS
from holon_node.peering.connections.peers import Asking, Peer
from holon_node.peering.connections.settings import POLICY
from holon_node.peering.connections.tickets import addresses_for

__all__ = [
    "CONNECTIONS",
    "POLICY",
    "Asking",
    "Peer",
    "addresses_for",
    "disconnection",
    "discovery",
    "handshake",
    "known_cards",
    "outgoing",
    "peer_list",
    "peer_updates",
    "peers",
    "request_retries",
    "tickets",
]
