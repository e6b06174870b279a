"""A Shelly Gen2 on MQTT, after the RPC Protocol, Notifications, Switch and Cover pages of its API manual."""

import json

import trio

from holon_node.core.equipment import MqttMessage
from tests.kit.relays import Relay

_NOT_FOUND, _FAILED_PRECONDITION, _NO_HANDLER = -105, -109, 404


class _Error(Exception):
    pass


class Shelly(Relay):
    """Its relay is `switch:CHANNEL`. Any other component's status is in `components`."""

    def __init__(self, name, channel=0, **components):
        super().__init__(name)
        self.filters = [f"{name}/rpc"]
        self.will = MqttMessage(f"{name}/online", b"false", True)
        self.notifies = True  # rpc_ntf
        self.errors = []  # while it has any, it refuses to switch on
        self.components = {
            "sys": {"mac": "A8032ABE54DC", "uptime": 2339, "ram_free": 151_636},
            "wifi": {"sta_ip": "192.0.2.250", "status": "got ip", "rssi": -58},
            **components,
        }
        self._channel = channel
        self._flips_to = False

    @property
    def status(self):
        relay = {"id": self._channel, "source": "MQTT", "output": self.is_on}
        relay |= {"errors": self.errors} if self.errors else {}
        return {f"switch:{self._channel}": relay, **self.components}

    def notify(self, changes, method="NotifyStatus"):
        if self.notifies:
            frame = {"src": "shellyplus1-a8032abe54dc", "dst": f"{self.name}/events", "method": method}
            self.say(f"{self.name}/events/rpc", {**frame, "params": {"ts": 1_800_000_000.53, **changes}})

    def change(self, component, **values):
        self.components[component] |= values
        self.notify({component: {"id": self.components[component]["id"], **values}})

    def greet(self):
        self.say(self.will.topic, "true", retain=True)
        self.notify(self.status, "NotifyFullStatus")

    def report(self, changed):
        if changed:
            self.notify({f"switch:{self._channel}": {"id": self._channel, "output": self.is_on}})

    async def _count(self):
        while True:
            with self._timer:
                await trio.sleep_forever()
            self._timer = trio.CancelScope()
            self.switch(self._flips_to)

    def obey(self, topic, text):
        request = json.loads(text)
        frame = {"id": request["id"], "src": "shellyplus1-a8032abe54dc", "dst": request["src"]}
        try:
            frame["result"] = self._call(request["method"], **request.get("params", {}))
        except _Error as error:
            frame["error"] = dict(zip(("code", "message"), error.args, strict=True))
        self.say(f"{request['src']}/rpc", frame)

    def _call(self, method, id=None, **parameters):
        if method == "Shelly.GetStatus":
            return self.status
        kind = method.partition(".")[0].lower()
        key = kind if id is None else f"{kind}:{id}"
        if not any(each.partition(":")[0] == kind for each in self.status):
            raise _Error(_NO_HANDLER, f"No handler for {method}")
        if key not in self.status:
            raise _Error(_NOT_FOUND, f"Argument 'id', value {id} not found!")
        if method.endswith(".GetStatus"):
            return self.status[key]
        if method == "Switch.Set":
            return self._set(**parameters)
        if method == "Cover.GoToPosition" and not self.components[key]["pos_control"]:
            raise _Error(_FAILED_PRECONDITION, "Precondition failed: Current position unknown!")
        target = parameters["pos"] if "pos" in parameters else {"Cover.Open": 100, "Cover.Close": 0}[method]
        is_opening = target > (self.components[key]["current_pos"] or 0)
        self.change(key, state="opening" if is_opening else "closing", target_pos=target)
        return None

    def _set(self, on, toggle_after=0):
        assert isinstance(on, bool)
        if on and self.errors:
            raise _Error(_FAILED_PRECONDITION, f"Precondition failed: {self.errors[0]} condition present")
        was_on, self._flips_to = self.is_on, not on
        self.switch(on)
        self.set_timer(toggle_after)
        return {"was_on": was_on}

    def arrive(self, cover="cover:0"):
        target = self.components[cover]["target_pos"]
        state = {0: "closed", 100: "open"}.get(target, "stopped")
        self.change(cover, state=state, current_pos=target, target_pos=None)
