"""Beyond one LAN: the relays and DHT that the owner names, and serving as those for others."""

from holon_node.peering.reach.feature import REACH

__all__ = ["REACH"]
