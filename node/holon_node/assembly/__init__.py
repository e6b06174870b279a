"""Puts a node together: the only list of features, and the only choice of adapters.

Features know the outside world only as ports, such as a store, a network and a clock. `machine.py` fills them
with the real ones, and the tests and the simulation fill them with fakes. Either way `lifetime.py` then runs
the features' services, so the same code is tested that is shipped.

A heavy adapter is imported only where it is first needed, so that a command on a stopped node does not load
libp2p, and a node without devices does not load MQTT. Imports are nearly all of a node's start, and most of
its memory: `quick_start.py` is how `holon-node run` makes them cheaper.
"""
