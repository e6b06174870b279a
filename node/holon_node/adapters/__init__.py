"""The machine's side of the ports in `core`: LMDB, libp2p, MQTT, the operating system and the models' SDKs.

Only `assembly` imports these. A feature is handed a port instead, so the same code runs in the simulation.
"""
