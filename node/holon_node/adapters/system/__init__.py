"""The operating system's side of the ports: clocks, GPIO, sensor files, serial lines, TCP and WebSockets.

Each connection raises Unreachable with a reason in the owner's words, and discards what is unsent when it
closes, so that no command reaches a device late. `tcp.py` has that shared part, which MQTT uses too.
"""
