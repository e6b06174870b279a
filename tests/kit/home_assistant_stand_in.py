"""Home Assistant's WebSocket API in memory, on mock time.

It does what the real one was seen to do, and test_real_home_assistant.py compares their answers.
"""

import json
import math
from contextlib import asynccontextmanager

import trio

from holon_node.core.ports import Unreachable

TOKEN = "a long-lived token"

_STATES = {"turn_on": "on", "turn_off": "off", "open": "open", "close": "closed"}


class _Connection:
    def __init__(self, server):
        self._server = server
        self.inlet, self._outlet = trio.open_memory_channel(math.inf)
        self.token = None
        self.subscriptions = {}  # the entities of each, or None for all
        self.say(type="auth_required")

    def say(self, **message):
        self.inlet.send_nowait(json.dumps(message))

    async def send(self, text):
        await trio.lowlevel.checkpoint()
        if self not in self._server.connections:
            raise Unreachable("it hung up")
        self._server.hear(self, json.loads(text))

    async def receive(self):
        async for text in self._outlet:
            return text
        raise Unreachable("it hung up")


class Device:
    """Behind an entity that shows only what its device reports."""

    def __init__(self, server, entity, travel_s):
        self._server, self._entity, self._travel_s = server, entity, travel_s
        self.position = 0
        self.loses = lambda service: False
        self.echoes = False  # the entity follows each command, whether or not that arrives
        self.jams = False
        self._target = 0

    @property
    def is_on(self):
        return self.position > 0

    def obey(self, service, data):
        word = _STATES.get(service) or _STATES.get(service.partition("_")[0])
        target = data.get("position", 100 if word in ("on", "open") else 0)
        if self.echoes:
            self._show(target)
        if self.loses(service):
            return
        if not self._travel_s:
            self.move(target)
        elif target != self._target:
            self._target = target
            self._server.nursery.start_soon(self._travel, target)

    def move(self, position):
        self.position = self._target = position
        self._show(position)

    async def _travel(self, target):
        while self._target == target != self.position:
            self._show(self.position, "opening" if target > self.position else "closing")
            await trio.sleep(self._travel_s / 10)
            if self._target == target and not self.jams:
                self.position += max(-10, min(10, target - self.position))
        if self._target == target:
            self._show(target)

    def _show(self, position, moving=None):
        attributes = dict(self._server.entities[self._entity]["a"])
        if attributes.get("supported_features", 0) & 4:
            attributes["current_position"] = position
        words = ("closed", "open") if self._entity.startswith(("valve", "cover")) else ("off", "on")
        self._server.set_state(self._entity, moving or words[position > 0], **attributes)


class StandIn:
    url = "ws://hass.test:8123/api/websocket"
    table = '[home_assistant]\nurl = "http://hass.test:8123"\ntoken = { secret = "HASS" }\n'

    def __init__(self, nursery):
        self.nursery = nursery
        self.is_up = True
        self.tokens = {TOKEN}
        self.failed_logins = 0
        self.connections = []
        self.entities = {}
        self.reported = {}
        self.registry = {}
        self.devices = {}
        self.calls = []  # as (service, entity)
        self.errors = {}  # by service
        self.forbidden = set()  # commands
        self.epoch_s = 1_000_000_000.0  # its clock is decades from any node's

    @property
    def now_s(self):
        return self.epoch_s + trio.current_time()

    def add_device(self, entity, travel_s=0, **attributes):
        self.set_state(entity, "unknown", **attributes)
        self.devices[entity] = device = Device(self, entity, travel_s)
        device.move(0)
        return device

    def set_state(self, entity, state, **attributes):
        old, self.reported[entity] = self.entities.get(entity), self.now_s
        if old is None:
            self.entities[entity] = {"s": state, "a": attributes, "lc": self.now_s}
            self._tell(entity, a={entity: self.entities[entity]})
        elif (state, attributes) != (old["s"], old["a"]):
            added = {"lu": self.now_s} if state == old["s"] else {"s": state, "lc": self.now_s}
            self.entities[entity] = {"s": state, "a": attributes, "lc": old["lc"], **added}
            if more := {key: each for key, each in attributes.items() if (key, each) not in old["a"].items()}:
                added["a"] = more
            gone = [key for key in old["a"] if key not in attributes]
            self._tell(entity, c={entity: {"+": added, **({"-": {"a": gone}} if gone else {})}})

    def remove(self, entity):
        del self.entities[entity]
        self._tell(entity, r=[entity])

    def _tell(self, entity, **event):
        for connection in self.connections:
            for number, wanted in connection.subscriptions.items():
                if wanted is None or entity in wanted:
                    connection.say(id=number, type="event", event=event)

    def stop(self):
        self.is_up = False
        for connection in list(self.connections):
            self._drop(connection)

    def start(self):
        """It restores its states, and stamps them with this moment."""
        self.is_up, restored, self.entities = True, self.entities, {}
        for entity, each in restored.items():
            self.set_state(entity, each["s"], **each["a"])

    def revoke(self, token):
        self.tokens.remove(token)
        for connection in [each for each in self.connections if each.token == token]:
            self._drop(connection)

    def _drop(self, connection):
        if connection in self.connections:
            self.connections.remove(connection)
            connection.inlet.close()

    @asynccontextmanager
    async def connect(self, url=None, ca=None):
        if not self.is_up:
            raise Unreachable("the port is closed")
        self.connections.append(connection := _Connection(self))
        try:
            yield connection
        finally:
            self._drop(connection)

    def hear(self, connection, command):
        if connection.token is None:
            if command["access_token"] in self.tokens:
                connection.token = command["access_token"]
                connection.say(type="auth_ok")
            else:
                self.failed_logins += 1
                connection.say(type="auth_invalid", message="Invalid access token or password")
                self._drop(connection)
            return
        number = command["id"]
        try:
            if command["type"] in self.forbidden:
                raise LookupError("unauthorized", "Unauthorized")
            result, event = getattr(self, f"_{command['type'].rpartition('/')[2]}")(connection, command)
        except LookupError as error:
            code, message = error.args
            connection.say(id=number, type="result", success=False, error={"code": code, "message": message})
            return
        connection.say(id=number, type="result", success=True, result=result)
        if event is not None:
            connection.say(id=number, type="event", event=event)

    def _subscribe_entities(self, connection, command):
        connection.subscriptions[command["id"]] = wanted = command.get("entity_ids") or None
        return None, {"a": {key: each for key, each in self.entities.items() if not wanted or key in wanted}}

    def _unsubscribe_events(self, connection, command):
        connection.subscriptions.pop(command["subscription"], None)
        return None, None

    def _get(self, connection, command):
        if command["entity_id"] not in self.registry:
            raise LookupError("not_found", "Entity not found")
        return self.registry[command["entity_id"]], None

    def _render_template(self, connection, command):
        entity = command["variables"]["entity"]
        connection.subscriptions[command["id"]] = ()
        return None, {"result": [self.now_s, self.reported[entity]] if entity in self.entities else []}

    def _call_service(self, connection, command):
        """A call for an entity that is missing or unavailable succeeds, and does nothing."""
        service, entity = command["service"], command["target"]["entity_id"]
        self.calls.append((service, entity))
        if service in self.errors:
            raise LookupError("home_assistant_error", self.errors[service])
        if self.entities.get(entity, {"s": "unavailable"})["s"] != "unavailable":
            if "position" in service and not self.entities[entity]["a"].get("supported_features", 0) & 4:
                why = (
                    f"Validation error: Entity {entity} does not support action {command['domain']}.{service}"
                )
                raise LookupError("service_validation_error", why)
            self.devices[entity].obey(service, command["service_data"])
        return {"context": {}}, None
