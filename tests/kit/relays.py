"""Relays that speak each dialect, to any broker: `await cluster.plug(Tasmota("valve1"))`.

Each keeps its own record of when it was on, which is the truth that tests hold the guard to.
"""

import json
import math

import trio

from holon_node.core.equipment import MqttLogin, MqttMessage
from holon_node.core.ports import Unreachable


class Relay:
    will = None

    def __init__(self, name):
        self.name = name
        self.runs = []  # [on, off], on trio's clock; off is None while it is on
        self.heard = []
        self.timer_factor = 1
        self.ignores = lambda topic, text: False
        self.is_connected = False
        self._wifi = trio.Event()
        self._wifi.set()
        self._timer = trio.CancelScope()
        self._connection = trio.CancelScope()
        self._inlet, self._outlet = trio.open_memory_channel(math.inf)

    @property
    def is_on(self):
        return bool(self.runs) and self.runs[-1][1] is None

    @property
    def word(self):
        return "ON" if self.is_on else "OFF"

    def lengths(self):
        return [(off or trio.current_time()) - on for on, off in self.runs]

    def switch(self, on, seconds=0):
        """As its button would, too."""
        changed = on != self.is_on
        if changed and on:
            self.runs.append([trio.current_time(), None])
        elif changed:
            self.runs[-1][1] = trio.current_time()
        self.set_timer(seconds if on else 0)
        self.report(changed)

    def set_timer(self, seconds):
        self._timer.deadline = trio.current_time() + seconds * self.timer_factor if seconds else math.inf

    def say(self, topic, payload, retain=False):
        if self.is_connected:
            text = json.dumps(payload) if isinstance(payload, dict) else str(payload)
            self._inlet.send_nowait((topic, text.encode(), retain))

    def lose_wifi(self):
        self._wifi = trio.Event() if self._wifi.is_set() else self._wifi
        self.is_connected = False
        self._connection.cancel()

    def find_wifi(self):
        self._wifi.set()

    async def run(self, connect, login=None, task_status=trio.TASK_STATUS_IGNORED):
        login = login or {"host": "127.0.0.1", "port": 1883}
        wait_s = 0.05
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._count)
            while True:
                with trio.CancelScope() as self._connection:
                    try:
                        async with connect(MqttLogin(client=self.name, will=self.will, **login)) as session:
                            await session.subscribe(self.filters)
                            self.is_connected, wait_s = True, 0.05
                            self.greet()
                            task_status.started(self)
                            task_status = trio.TASK_STATUS_IGNORED
                            await self._serve(session)
                    except* Unreachable:
                        self.is_connected = False
                await trio.sleep(wait_s := min(2 * wait_s, 8))
                await self._wifi.wait()

    async def _count(self):
        while True:
            with self._timer:
                await trio.sleep_forever()
            self._timer = trio.CancelScope()
            self.switch(False)

    async def _serve(self, session):
        async def send():
            async for message in self._outlet:
                await session.publish(*message)

        async with trio.open_nursery() as nursery:
            nursery.start_soon(send)
            while True:
                topic, payload, _ = await session.receive()
                self.hear(topic, payload.decode())

    def hear(self, topic, text):
        self.heard.append((topic, text))
        if not self.ignores(topic, text):
            self.obey(topic, text)

    def greet(self):
        pass


class Tasmota(Relay):
    address = "192.0.2.250"
    ethernet = None  # its address there

    def __init__(self, name, full_topic="%prefix%/%topic%/", prefixes=("cmnd", "stat", "tele")):
        super().__init__(name)
        self.full_topic, self.prefixes = full_topic, prefixes
        self.filters = [self.topic(0, "#")]
        self.will = MqttMessage(self.topic(2, "LWT"), b"Offline", True)
        self.pulse_time = 0
        self.state_text = ["OFF", "ON", "TOGGLE", "HOLD"]
        self.announces = False  # SetOption19 0
        self.answers_by_command = False  # SetOption4
        self.sensors = {"AM2301": {"Temperature": 21.5}, "TempUnit": "C"}

    def topic(self, prefix, end):
        pattern = self.full_topic + ("/%prefix%" if prefix == 0 and "%prefix%" not in self.full_topic else "")
        tokens = {"%prefix%": self.prefixes[prefix], "%topic%": self.name, "%hostname%": f"{self.name}-4711"}
        for token, text in (*tokens.items(), ("//", "/")):
            pattern = pattern.replace(token, text)
        return f"{pattern.removesuffix('/')}/{end}"

    @property
    def word(self):
        return self.state_text[self.is_on]

    @property
    def _pulse_s(self):
        return self.pulse_time / 10 if self.pulse_time <= 111 else self.pulse_time - 100

    def greet(self):
        self.say(self.will.topic, "Online", retain=True)
        if self.announces:
            described = {"hn": f"{self.name}-4711", "mac": "A4CF12001267", "state": self.state_text}
            described |= {"t": self.name, "ft": self.full_topic, "tp": self.prefixes, "ver": 1}
            self.say("tasmota/discovery/A4CF12001267/config", described, retain=True)

    def _answer(self, command, result):
        self.say(self.topic(1, command if self.answers_by_command else "RESULT"), result)

    def report(self, changed):
        self._answer("POWER", {"POWER": self.word})
        if not self.answers_by_command:
            self.say(self.topic(1, "POWER"), self.word)

    def obey(self, topic, text):
        command = topic.rpartition("/")[2].upper().removesuffix("1")
        if command == "POWER" and text in ("ON", "OFF", "1", "0"):  # and never its StateText
            self.switch(text in ("ON", "1"), self._pulse_s)
        elif command == "POWER":
            self.set_timer(0)  # as versions up to 9.4 at least do
            self.report(False)
        elif command == "PULSETIME":
            self.pulse_time = int(text)
            self.set_timer(self._pulse_s if self.is_on else 0)
            self._answer(command, {"PulseTime1": {"Set": self.pulse_time, "Remaining": 0}})
        elif command == "STATETEXT":
            self._answer(command, {f"StateText{n}": word for n, word in enumerate(self.state_text, 1)})
        elif command == "STATUS":
            wired = {"Ethernet": {"IPAddress": self.ethernet}} if self.ethernet else {}
            answer = {
                "5": {"StatusNET": {"IPAddress": self.address, **wired}},
                "10": {"StatusSNS": {"Time": "2027-01-15T08:00:00", **self.sensors}},
                "11": {"StatusSTS": {"POWER": self.word, "Heap": 25}},
            }
            self.say(self.topic(1, f"STATUS{text}"), answer[text])


class Zigbee(Relay):
    """A valve together with its bridge, which behaves as the real one in tests/zigbee/ does.

    By default it is a standard device, like a Sonoff SWV: it has a timer, answers a `get` and reports
    changes. With `tuya` it has no timer and answers no `get`, reports after every command, and its bridge
    echoes a command that was lost. `acknowledges=False` gives a standard device such an echo too.
    """

    def __init__(self, name, *, tuya=False, optimistic=True, acknowledges=True, is_described=True):
        super().__init__(name)
        self.filters = [f"zigbee2mqtt/{name}/set", f"zigbee2mqtt/{name}/get"]
        self.filters += ["zigbee2mqtt/bridge/devices"] * is_described
        self.tuya, self.optimistic, self.is_described = tuya, optimistic, is_described
        self.acknowledges = acknowledges and not tuya
        self.volunteers = True
        self.loses = lambda frame: False  # "on", "off" and "get" go to the device; "report" comes from it
        self.cache = {}
        self._paired = {name: self._description()}

    def _description(self):
        state = {"type": "binary", "name": "state", "property": "state", "value_on": "ON", "value_off": "OFF"}
        switch = {"type": "switch", "features": [{**state, "access": 3 if self.tuya else 7}]}
        return {
            "friendly_name": self.name,
            "model_id": "TS0601" if self.tuya else "SWV",
            "endpoints": {"1": {"clusters": {"input": ["manuSpecificTuya" if self.tuya else "genOnOff"]}}},
            "definition": {"exposes": [switch]},
            "kit_optimistic": self.optimistic,  # so that the others on this broker can write bridge/info
        }

    def greet(self):
        if self.is_described:
            options = {
                name: {
                    "friendly_name": name,
                    **({} if each.get("kit_optimistic", True) else {"optimistic": False}),
                }
                for name, each in self._paired.items()
            }
            self.say("zigbee2mqtt/bridge/info", {"config": {"devices": options}}, retain=True)
            self.say("zigbee2mqtt/bridge/devices", json.dumps([*self._paired.values()]), retain=True)

    def hear(self, topic, text):
        """Several of these on one broker share one list, as if they had one bridge."""
        if topic != "zigbee2mqtt/bridge/devices":
            super().hear(topic, text)
            return
        listed = {each["friendly_name"]: each for each in json.loads(text)}
        self._paired = self._paired | listed | {self.name: self._description()}
        if listed != self._paired:
            self.greet()

    def publish(self, **values):
        """The bridge adds the values to its cache, and publishes all of that."""
        self.cache |= values
        self.say(f"zigbee2mqtt/{self.name}", self.cache)

    def tell(self, **values):
        """The device reports them."""
        if not self.loses("report"):
            self.publish(**values, linkquality=90)

    def report(self, changed):
        if self.volunteers and (changed or self.tuya):
            self.tell(state=self.word)

    def obey(self, topic, text):
        if topic.endswith("/get"):
            if not self.tuya and not self.loses("get"):
                self.tell(state=self.word)
            return
        order = json.loads(text)
        is_timed, arrives = "on_time" in order, not self.loses(order["state"].lower())
        if (
            self.optimistic
            and not is_timed
            and (not self.acknowledges or (arrives and not self.loses("report")))
        ):
            self.publish(state=order["state"])
        if arrives and not (self.tuya and is_timed):  # there the converter throws
            self.switch(order["state"] == "ON", order.get("on_time", 0))


class EspHome(Relay):
    """It has no timer, and says nothing to a command that changes nothing."""

    def __init__(self, name):
        super().__init__(name)
        self.filters = [f"{name}/switch/relay/command"]
        self.will = MqttMessage(f"{name}/status", b"offline", True)

    def greet(self):
        self.say(f"{self.name}/status", "online", retain=True)
        self.report(True)

    def report(self, changed):
        if changed:
            self.say(f"{self.name}/switch/relay/state", self.word, retain=True)

    def obey(self, topic, text):
        self.switch(text == "ON")


class HomeMade(Relay):
    """`open 120` and `shut` on NAME/do, and its state as JSON on NAME/is."""

    def __init__(self, name):
        super().__init__(name)
        self.filters = [f"{name}/do"]

    def report(self, changed):
        self.say(f"{self.name}/is", {"valve": {"open": self.is_on}})

    def obey(self, topic, text):
        self.switch(text != "shut", int(text.partition(" ")[2] or 0))
