"""The Network and Overlay ports on py-libp2p and mDNS. It is the only package that imports libp2p.

A node uses little of libp2p: TCP, Noise and Yamux, with one stream to each other node. `host.py` builds that
swarm, and `wires.py` turns a stream into the Wire that `peering` reads and writes. libp2p's own host is not
used, because it dials and discovers by itself, and a node must contact nobody that its owner did not name.

Relays, hole punching and the DHT are loaded only once the owner uses one. `overlay.py` ties them together:
`circuits.py` uses relays, `relay.py` serves as one, and `dht.py` is Kademlia.

`repairs.py` and `shortcuts.py` patch libp2p's private methods, for its defects and for speed. Read them,
`deferred_imports.py` and `assembly/postponed_modules.py` before changing the pinned version.
"""

from holon_node.adapters.network.deferred_imports import import_libp2p

import_libp2p()
