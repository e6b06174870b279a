"""A small simulated greenhouse, whose devices speak MQTT as Zigbee2MQTT, Tasmota and ESPHome do."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field

CAPACITY_LITRES = 200
LITRES_A_MINUTE = 4.0
RISE_A_LITRE = 1.2

# What a grower would answer when the templates ask for these devices.
SOIL = "zigbee2mqtt=bed1 field=soil_moisture"
VALVE = "tasmota=valve1"
LEVEL = "esphome=tank/level"
AIR = "tasmota=air field=AM2301.Temperature"
FAN = "zigbee2mqtt=fan"
COMMANDS = ("cmnd/valve1/+", "zigbee2mqtt/fan/+")

_FAN_STATE = {"type": "binary", "property": "state", "access": 7, "value_on": "ON", "value_off": "OFF"}
_DEVICES = [
    {"friendly_name": "fan", "definition": {"exposes": [{"type": "switch", "features": [_FAN_STATE]}]}}
]


@dataclass
class Relay:
    """It keeps its own timer, as the real ones do, and a record of each time that it was on."""

    since: float | None = None
    until: float = float("inf")
    runs: list[tuple[float, float]] = field(default_factory=list)

    @property
    def state(self) -> str:
        return "OFF" if self.since is None else "ON"

    def switch(self, on: bool, now: float, seconds: float = 0) -> None:
        self.until = now + seconds if on and seconds else float("inf")
        if on and self.since is None:
            self.since = now
        elif not on and self.since is not None:
            self.runs.append((self.since, now))
            self.since = None


class SimulatedGreenhouse:
    def __init__(self, publish: Callable[[str, str], None], now: Callable[[], float], speed: float) -> None:
        """`speed` is how many of its minutes pass in a real one. The relays' timers keep real time."""
        self._speed = speed
        self.soil, self.tank_litres, self.air = 41.0, 160.0, 17.0
        self.drying = 0.0  # points of moisture a minute
        self.sun = 0.0  # degrees a minute
        self.cooling = 3.0  # while the fan runs
        self.probe_works = self.pipe_is_clear = True
        self.valve, self.fan = Relay(), Relay()
        self._publish, self._now = publish, now
        self._pulse_time = 0
        self._moved_at = now()

    def hear(self, topic: str, payload: str) -> None:
        self.move_on()
        if topic == "cmnd/valve1/PulseTime":
            self._pulse_time = int(payload or self._pulse_time)
            self._publish("stat/valve1/RESULT", json.dumps({"PulseTime1": {"Set": self._pulse_time}}))
        elif topic == "cmnd/valve1/POWER":
            seconds = self._pulse_time / 10 if self._pulse_time <= 111 else self._pulse_time - 100
            self.valve.switch(payload == "ON", self._now(), seconds)
            self._tell(self.valve)
        elif (topic, payload) == ("cmnd/valve1/STATUS", "11"):
            self._publish("stat/valve1/STATUS11", json.dumps({"StatusSTS": {"POWER": self.valve.state}}))
        elif topic.startswith("zigbee2mqtt/fan/"):
            if topic.endswith("/set"):
                order = json.loads(payload)
                self.fan.switch(order["state"] == "ON", self._now(), order.get("on_time", 0))
            else:  # a real bridge retains this. Here nothing is retained, and a node that connects asks
                self._publish("zigbee2mqtt/bridge/devices", json.dumps(_DEVICES))
            self._tell(self.fan)

    def move_on(self) -> None:
        now, before = self._now(), self._moved_at
        minutes = (now - before) * self._speed / 60
        if self.valve.since is not None and self.pipe_is_clear:
            open_minutes = (min(now, self.valve.until) - before) * self._speed / 60
            litres = min(open_minutes * LITRES_A_MINUTE, self.tank_litres)
            self.tank_litres -= litres
            self.soil += litres * RISE_A_LITRE
        self.soil = min(max(self.soil - self.drying * minutes, 5), 95)
        self.air = min(
            max(self.air + (self.sun - self.cooling * (self.fan.since is not None)) * minutes, 15), 36
        )
        self._moved_at = now
        for relay in (self.valve, self.fan):
            if relay.until <= now:
                relay.switch(False, relay.until)
                self._tell(relay)

    def report(self) -> None:
        self.move_on()
        soil = round(self.soil, 1) if self.probe_works else "unavailable"
        self._publish("zigbee2mqtt/bed1", json.dumps({"soil_moisture": soil, "battery": 87}))
        self._publish("tank/sensor/level/state", f"{100 * self.tank_litres / CAPACITY_LITRES:.1f}")
        self._publish("tele/air/SENSOR", json.dumps({"AM2301": {"Temperature": round(self.air, 1)}}))

    def _tell(self, relay: Relay) -> None:
        if relay is self.valve:
            self._publish("stat/valve1/RESULT", json.dumps({"POWER": relay.state}))
        else:
            self._publish("zigbee2mqtt/fan", json.dumps({"state": relay.state}))
