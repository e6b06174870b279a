"""A bed's soil probe and valve. They live outside the Pi, so a power cut leaves an open valve open.

A serial line carries their messages to and from the Pi's own Mosquitto, as lines of `TOPIC PAYLOAD`.
"""

import json
import socket
import threading
import time
from contextlib import suppress

ANSWERS = ("soil=zigbee2mqtt=bed1 field=soil_moisture", "valve=tasmota=valve1")
DRY, DAMP = 20, 50

_REPORT_EVERY_S = 10


class Bed:
    """The valve speaks as a Tasmota does, but its own timer never fires. So only the node can shut it."""

    def __init__(self) -> None:
        self.soil = DAMP
        self.opened_at: float | None = None
        self.runs_s: list[float] = []
        self.acknowledged: list[int] = []  # the notes that guest/write_notes.py was told are stored
        self._pulse_time = 0

    @property
    def is_open(self) -> bool:
        return self.opened_at is not None

    def connect(self, wire: socket.socket) -> None:
        for work in (self._listen, self._report):
            threading.Thread(target=work, args=(wire,), daemon=True).start()

    def _report(self, wire: socket.socket) -> None:
        with suppress(OSError):
            while True:
                _publish(wire, "zigbee2mqtt/bed1", {"soil_moisture": self.soil})
                time.sleep(_REPORT_EVERY_S)

    def _listen(self, wire: socket.socket) -> None:
        with suppress(OSError):
            for line in wire.makefile():
                if line.endswith("\n"):  # or the power was cut in the middle of it
                    topic, _, payload = line.strip().partition(" ")
                    self._hear(wire, topic, payload)

    def _hear(self, wire: socket.socket, topic: str, payload: str) -> None:
        if topic == "cmnd/notes/stored":
            self.acknowledged.append(int(payload))
        elif topic == "cmnd/valve1/PulseTime":
            self._pulse_time = int(payload) if payload.isdigit() else self._pulse_time
            _publish(wire, "stat/valve1/RESULT", {"PulseTime1": {"Set": self._pulse_time}})
        elif topic == "cmnd/valve1/POWER":
            self._switch(payload == "ON")
            _publish(wire, "stat/valve1/RESULT", self._power())
        elif (topic, payload) == ("cmnd/valve1/STATUS", "11"):
            _publish(wire, "stat/valve1/STATUS11", {"StatusSTS": self._power()})

    def _switch(self, on: bool) -> None:
        if on and self.opened_at is None:
            self.opened_at, self.soil = time.monotonic(), DAMP
        elif not on and self.opened_at is not None:
            self.runs_s.append(time.monotonic() - self.opened_at)
            self.opened_at = None

    def _power(self) -> dict[str, str]:
        return {"POWER": "ON" if self.is_open else "OFF"}


def _publish(wire: socket.socket, topic: str, payload: object) -> None:
    wire.sendall(f"{topic} {json.dumps(payload, separators=(',', ':'))}\n".encode())
