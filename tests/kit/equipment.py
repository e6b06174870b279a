"""The Equipment port in memory: a broker that a cluster shares, and each machine's pins and sensor files."""

import errno
import math
from contextlib import asynccontextmanager
from functools import partial

import trio

from holon_node.core.equipment import MqttMessage, matches
from holon_node.core.ports import Unreachable


class Session:
    def __init__(self, broker, login):
        self._broker = broker
        self.login = login
        self.filters = set()
        self.inlet, self._outlet = trio.open_memory_channel(math.inf)

    async def _check(self):
        await trio.lowlevel.checkpoint()
        if self not in self._broker.sessions:
            raise Unreachable("it hung up")

    async def subscribe(self, filters, refused=None):
        await self._check()
        allowed = [each for each in filters if not self._broker.denies_subscribing(each)]
        for each in filters:
            if each not in allowed:
                why = f"the broker does not let this user subscribe to {each}"
                self.inlet.send_nowait(partial(refused or _give_up, each, why))
        self.filters.update(allowed)
        for topic, payload in self._broker.retained.items():
            if any(matches(each, topic) for each in allowed):
                self.inlet.send_nowait(MqttMessage(topic, payload, True))

    async def publish(self, topic, payload, retain=False, answered=None):
        await self._check()
        is_denied = self._broker.denies_publishing(topic)
        if answered:
            why = f"the broker does not let this user publish to {topic}" if is_denied else None
            self.inlet.send_nowait(partial(answered, why))
        if not is_denied:
            self._broker.publish(topic, payload, retain)

    async def receive(self):
        async for arrival in self._outlet:
            if isinstance(arrival, MqttMessage):
                return arrival
            arrival()
        raise Unreachable("it hung up")


def _give_up(topic_filter, why):
    raise Unreachable(f"it does not let this user subscribe to {topic_filter}")


class Broker:
    def __init__(self):
        self.sessions = {}
        self.retained = {}
        self.log = []  # every message, as (time, topic, text)
        self.is_up = True
        self.loses = lambda topic, text: False  # on its way from the broker, which has taken it
        # Its access rules. They bind every session, and not `publish` below.
        self.denies_publishing = lambda topic: False
        self.denies_subscribing = lambda topic_filter: False

    def publish(self, topic, payload, retain=False):
        payload = payload if isinstance(payload, bytes) else str(payload).encode()
        if not self.is_up or self.loses(topic, payload.decode(errors="replace")):
            return
        self.log.append((trio.current_time(), topic, payload.decode(errors="replace")))
        if retain and payload:
            self.retained[topic] = payload
        elif retain:
            self.retained.pop(topic, None)
        for session in self.sessions:
            if topic in session.filters or any(matches(each, topic) for each in session.filters):
                session.inlet.send_nowait(MqttMessage(topic, payload))

    def texts(self, topic):
        return [text for _, each, text in self.log if each == topic]

    def drop(self, session, *, orderly=False):
        if self.sessions.pop(session, None):
            session.inlet.close()
            if session.login.will and not orderly:
                self.publish(*session.login.will)

    def stop(self):
        self.is_up = False
        for session in list(self.sessions):
            self.drop(session)

    def start(self):
        self.is_up = True

    @asynccontextmanager
    async def connect(self, login, owner=True):
        await trio.sleep(0.002)
        if not self.is_up:
            raise Unreachable("the port is closed")
        session = Session(self, login)
        self.sessions[session] = owner
        try:
            yield session
            self.drop(session, orderly=True)
        finally:
            self.drop(session)


class Hardware:
    """What outlasts a node's process. As on a Pi 5, a line stays as it was left."""

    def __init__(self):
        self.levels = {}  # high is True
        self.files = {}  # text, or an exception to raise
        self.websockets = {}  # by URL, what connects to a test's own server
        self.streams = {}  # by (host, port) or a serial port's path, what opens a ByteStream


class Pin:
    def __init__(self, equipment, line, active_low):
        self._equipment, self._line, self._active_low = equipment, line, active_low

    def set(self, active):
        if self._equipment.is_dead:
            raise OSError(errno.EIO, "The process has died")
        self._equipment.hardware.levels[self._line] = active != self._active_low
        return active

    def release(self):
        self._equipment.claimed.discard(self._line)


class WebSocket:
    def __init__(self, equipment, connection):
        self._equipment, self._connection = equipment, connection
        self.receive = connection.receive

    async def send(self, text):
        if self._equipment.is_dead:
            raise Unreachable("the process has died")
        await self._connection.send(text)


class Equipment:
    """As one process sees it. Once that is killed, nothing that its tasks still do has any effect."""

    def __init__(self, broker, hardware):
        self.broker = broker
        self.hardware = hardware
        self.claimed = set()
        self.is_dead = False
        self.answers = trio.Event()  # with a new one, sensor files hang until it is set
        self.answers.set()

    def kill(self):
        self.is_dead = True
        for session, owner in list(self.broker.sessions.items()):
            if owner is self:
                self.broker.drop(session)

    @asynccontextmanager
    async def connect(self, login):
        async with self.broker.connect(login, self) as session:
            if self.is_dead:
                self.broker.drop(session, orderly=True)
            yield session

    @asynccontextmanager
    async def websocket(self, url, ca):
        await trio.sleep(0.002)
        if self.is_dead or url not in self.hardware.websockets:
            raise Unreachable("the port is closed")
        async with self.hardware.websockets[url](url, ca) as connection:
            yield WebSocket(self, connection)

    async def tcp(self, host, port):
        return await self._open_stream((host, port), None)

    async def serial(self, port):
        return await self._open_stream(port.path, port)

    async def _open_stream(self, place, port):
        await trio.sleep(0.002)
        if self.is_dead or place not in self.hardware.streams:
            raise Unreachable("nothing is there")
        return self.hardware.streams[place](self, port)

    def pin(self, chip, line, active_low, active):
        if line in self.claimed:
            raise OSError(errno.EBUSY, "Device or resource busy")
        pin = Pin(self, line, active_low)
        pin.set(active)
        self.claimed.add(line)
        return pin

    async def read(self, path):
        await self.answers.wait()
        found = self.hardware.files.get(path, FileNotFoundError(errno.ENOENT, "No such file"))
        if isinstance(found, Exception):
            raise found
        return found

    async def listing(self, path):
        inside = (
            each.removeprefix(f"{path}/") for each in self.hardware.files if each.startswith(f"{path}/")
        )
        return sorted({each.partition("/")[0] for each in inside})
