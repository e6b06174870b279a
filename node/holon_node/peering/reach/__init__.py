"""Reaching beyond one LAN, through relays and a DHT, and serving as those for other nodes.

There is no public bootstrap list: a node uses only the nodes that its owner named with `network use`.
`named_nodes.py` stays connected to each, reserves a place at its relay, and learns this node's outside
address. It passes the results down to `channels`, which knows nothing of named nodes.

`dht_records.py` publishes a signed record of where each holon lives, and `peer_lookup.py` looks a peer up
when its node stops answering. `offered_services.py` is the serving side. The libp2p work is behind the
Overlay port.
"""

from holon_node.peering.reach.feature import REACH as REACH
