"""An MQTT client for the Equipment port. It is the only package that speaks the protocol.

`packets.py` encodes and decodes, with no I/O. `session.py` runs one connection. Neither reconnects nor
resends, because an "on" that arrives late is dangerous: `devices` decides what to send on a new connection.
"""
