"""The stories that `holon-node demo` plays: `watering`, `greenhouse` and `publishing`.

Nothing in a story is faked on the node's side. Each machine in it is a real node in a process of its own,
with a temporary home, listening on loopback only. A story drives those nodes through the public Python API,
narrates what they report, and checks each outcome, so a demo that exits 0 is also a test of the installation.

A story is a module with `async def story(stage)`, named in `stage.STORIES`. `stage` starts and stops the
nodes and prints the narration. Only the world outside is simulated: `simulated_greenhouse` has the soil, the
tank and the devices, and `stand_ins` serves an MQTT broker, a weather forecast and a phone for alerts.
"""
