"""A small simulated greenhouse, whose devices speak MQTT as Zigbee2MQTT, Tasmota and ESPHome do."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field

CAPACITY_LITRES = 200
LITRES_A_MINUTE = 4.0
RISE_A_LITRE = 1.2

# What a grower would answer when the templates ask for these devices.
BEDS = [{"soil": f"zigbee2mqtt=bed{n} field=soil_moisture", "valve": f"tasmota=valve{n}"} for n in (1, 2, 3)]
SOIL, VALVE = BEDS[0]["soil"], BEDS[0]["valve"]
PUMP = "tasmota=pump"
FLOW = "esphome=pump/flow"
TOTAL = "esphome=pump/total"
LEVEL = "esphome=tank/level"
AIR = "tasmota=air field=AM2301.Temperature"
FAN = "zigbee2mqtt=fan"
COMMANDS = ("cmnd/+/+", "zigbee2mqtt/fan/+")

_FAN_STATE = {"type": "binary", "property": "state", "access": 7, "value_on": "ON", "value_off": "OFF"}
_DEVICES = [
    {"friendly_name": "fan", "definition": {"exposes": [{"type": "switch", "features": [_FAN_STATE]}]}}
]


@dataclass
class Relay:
    """It keeps its own timer, as the real ones do, and a record of each time that it was on."""

    since: float | None = None
    until: float = float("inf")
    pulse_time: int = 0  # Tasmota's setting for that timer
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


@dataclass
class Bed:
    soil: float = 41.0
    litres: float = 0.0  # that it has had
    valve: Relay = field(default_factory=Relay)


class SimulatedGreenhouse:
    def __init__(self, publish: Callable[[str, str], None], now: Callable[[], float], speed: float) -> None:
        """`speed` is how many of its minutes pass in a real one. The relays' timers keep real time."""
        self._speed = speed
        self.beds = [Bed() for _ in BEDS]
        self.tank_litres, self.air = 160.0, 17.0
        self.drying = 0.0  # points of moisture a minute
        self.sun = 0.0  # degrees a minute
        self.cooling = 3.0  # while the fan runs
        self.probe_works = True  # the first bed's
        self.pipe_is_clear = True
        self.has_pump = False  # without one, water flows by gravity
        self.litres_a_minute = LITRES_A_MINUTE  # through each open valve
        self.leak = 0.0  # litres a minute, behind the meter
        self.metered_litres = 1000.0
        self.valve, self.pump, self.fan = self.beds[0].valve, Relay(), Relay()
        self.tasmota = {f"valve{number}": bed.valve for number, bed in enumerate(self.beds, start=1)}
        self.tasmota["pump"] = self.pump
        self._publish, self._now = publish, now
        self._moved_at = now()

    @property
    def soil(self) -> float:
        """That of the first bed."""
        return self.beds[0].soil

    @soil.setter
    def soil(self, moisture: float) -> None:
        self.beds[0].soil = moisture

    def hear(self, topic: str, payload: str) -> None:
        self.move_on()
        name, _, command = topic.removeprefix("cmnd/").partition("/")
        if relay := self.tasmota.get(name):
            self._command(name, relay, command, payload)
        elif topic.startswith("zigbee2mqtt/fan/"):
            if topic.endswith("/set"):
                order = json.loads(payload)
                self.fan.switch(order["state"] == "ON", self._now(), order.get("on_time", 0))
            else:  # a real bridge retains this. Here nothing is retained, and a node that connects asks
                self._publish("zigbee2mqtt/bridge/devices", json.dumps(_DEVICES))
            self._tell("fan", self.fan)

    def _command(self, name: str, relay: Relay, command: str, payload: str) -> None:
        if command == "PulseTime":
            relay.pulse_time = int(payload or relay.pulse_time)
            self._publish(f"stat/{name}/RESULT", json.dumps({"PulseTime1": {"Set": relay.pulse_time}}))
        elif command == "POWER":
            seconds = relay.pulse_time / 10 if relay.pulse_time <= 111 else relay.pulse_time - 100
            relay.switch(payload == "ON", self._now(), seconds)
            self._tell(name, relay)
        elif (command, payload) == ("STATUS", "11"):
            self._publish(f"stat/{name}/STATUS11", json.dumps({"StatusSTS": {"POWER": relay.state}}))

    def _fed_until(self, bed: Bed) -> float | None:
        """Until when water reaches the bed, if it does now and nothing is switched."""
        relays = (bed.valve, self.pump) if self.has_pump else (bed.valve,)
        is_fed = self.pipe_is_clear and self.tank_litres > 0 and all(x.since is not None for x in relays)
        return min(each.until for each in relays) if is_fed else None

    def move_on(self) -> None:
        now, before = self._now(), self._moved_at
        minutes = (now - before) * self._speed / 60
        for bed in self.beds:
            if (until := self._fed_until(bed)) is not None:
                fed_minutes = (min(now, until) - before) * self._speed / 60
                litres = min(fed_minutes * self.litres_a_minute, self.tank_litres)
                self.tank_litres -= litres
                self.metered_litres += litres
                bed.litres += litres
                bed.soil += litres * RISE_A_LITRE
            bed.soil = min(max(bed.soil - self.drying * minutes, 5), 95)
        self.metered_litres += self.leak * minutes
        self.air = min(
            max(self.air + (self.sun - self.cooling * (self.fan.since is not None)) * minutes, 15), 36
        )
        self._moved_at = now
        for name, relay in (*self.tasmota.items(), ("fan", self.fan)):
            if relay.until <= now:
                relay.switch(False, relay.until)
                self._tell(name, relay)

    def report(self) -> None:
        self.move_on()
        for number, bed in enumerate(self.beds, start=1):
            soil = round(bed.soil, 1) if self.probe_works or number > 1 else "unavailable"
            self._publish(f"zigbee2mqtt/bed{number}", json.dumps({"soil_moisture": soil, "battery": 87}))
        self._publish("tank/sensor/level/state", f"{100 * self.tank_litres / CAPACITY_LITRES:.1f}")
        self._publish("tele/air/SENSOR", json.dumps({"AM2301": {"Temperature": round(self.air, 1)}}))
        flow = self.leak + self.litres_a_minute * sum(self._fed_until(bed) is not None for bed in self.beds)
        self._publish("pump/sensor/flow/state", f"{flow * self._speed:.2f}")
        self._publish("pump/sensor/total/state", f"{self.metered_litres:.2f}")

    def _tell(self, name: str, relay: Relay) -> None:
        if relay is self.fan:
            self._publish("zigbee2mqtt/fan", json.dumps({"state": relay.state}))
        else:
            self._publish(f"stat/{name}/RESULT", json.dumps({"POWER": relay.state}))
