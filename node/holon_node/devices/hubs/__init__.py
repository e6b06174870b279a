"""How messages get to and from devices.

A *hub* is what stands between the node and a device: an MQTT broker, Home Assistant or a Modbus line.
`interface.py` says what a dialect has to provide so that its hub looks like all the others. `connection.py`
keeps one hub connected, and `switchboard.py` hands each message to the sensors and outputs that want it.
"""
