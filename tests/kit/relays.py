"""Relays that speak each dialect, to any broker: `await cluster.plug(Tasmota("valve1"))`.

Each keeps its own record of when it was on, which is the truth that tests hold the guard to.
"""

import json
import math

import trio

from holon_node.core.equipment import Login, Message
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
                        async with connect(Login(client=self.name, will=self.will, **login)) as session:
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
                self.heard.append((topic, text := payload.decode()))
                if not self.ignores(topic, text):
                    self.obey(topic, text)

    def greet(self):
        pass


class Tasmota(Relay):
    address = "192.0.2.250"

    def __init__(self, name):
        super().__init__(name)
        self.filters = [f"cmnd/{name}/#"]
        self.will = Message(f"tele/{name}/LWT", b"Offline", True)
        self.pulse_time = 0

    @property
    def _pulse_s(self):
        return self.pulse_time / 10 if self.pulse_time <= 111 else self.pulse_time - 100

    def greet(self):
        self.say(f"tele/{self.name}/LWT", "Online", retain=True)

    def report(self, changed):
        self.say(f"stat/{self.name}/RESULT", {"POWER": self.word})
        self.say(f"stat/{self.name}/POWER", self.word)

    def obey(self, topic, text):
        command = topic.rpartition("/")[2].upper().removesuffix("1")
        if command == "POWER" and text:
            self.switch(text == "ON", self._pulse_s)
        elif command == "POWER":
            self.set_timer(0)  # as versions up to 9.4 at least do
            self.report(False)
        elif command == "PULSETIME":
            self.pulse_time = int(text)
            self.set_timer(self._pulse_s if self.is_on else 0)
            self.say(f"stat/{self.name}/RESULT", {"PulseTime1": {"Set": self.pulse_time, "Remaining": 0}})
        elif command == "STATUS":
            answer = {
                "5": {"StatusNET": {"IPAddress": self.address}},
                "10": {
                    "StatusSNS": {
                        "Time": "2027-01-15T08:00:00",
                        "AM2301": {"Temperature": 21.5},
                        "TempUnit": "C",
                    }
                },
                "11": {"StatusSTS": {"POWER": self.word, "Heap": 25}},
            }
            self.say(f"stat/{self.name}/STATUS{text}", answer[text])


class Zigbee(Relay):
    def __init__(self, name):
        super().__init__(name)
        self.filters = [f"zigbee2mqtt/{name}/set", f"zigbee2mqtt/{name}/get"]
        self.volunteers = True  # the bridge itself answers only a command that has no time in it

    def report(self, changed):
        if self.volunteers:
            self._publish()

    def _publish(self):
        self.say(f"zigbee2mqtt/{self.name}", {"state": self.word, "linkquality": 90})

    def obey(self, topic, text):
        if topic.endswith("/get"):
            self._publish()
            return
        order = json.loads(text)
        self.switch(order["state"] == "ON", order.get("on_time", 0))
        if not self.volunteers and "on_time" not in order:
            self._publish()


class EspHome(Relay):
    """It has no timer, and says nothing to a command that changes nothing."""

    def __init__(self, name):
        super().__init__(name)
        self.filters = [f"{name}/switch/relay/command"]
        self.will = Message(f"{name}/status", b"offline", True)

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
