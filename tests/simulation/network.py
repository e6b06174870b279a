"""A LAN that delays, loses, breaks and splits. As with TCP, what does arrive on a wire is in order."""

import math
from collections import deque

import trio

from holon_node.core.ports import Unreachable
from tests.kit import ports

_END = b""


class Wire:
    relay = None

    def __init__(self, lan, owner, remote):
        self._lan = lan
        self.owner = owner
        self.remote = remote
        self.node = remote.node
        self.remote_ip = remote.ip
        self.other = None
        self.is_closed = False
        self._coming = deque()  # each with the time at which it may arrive
        self._asleep = trio.CancelScope()

    async def send(self, data):
        await trio.lowlevel.checkpoint()
        if self.is_closed:
            raise Unreachable("the connection broke")
        lan = self._lan
        lan.trace.wrote(lan.names[self.owner.ip], lan.names[self.remote_ip], data)
        lan.overheard.append(data)
        lan.watch(self, data)
        if trio.current_time() < lan.lossy_until and lan.chance.random() < lan.loss:
            lan.trace.note(lan.names[self.owner.ip], "fault: write lost")
        elif lan.chance.random() < 0.05:
            cut = lan.chance.randrange(1, len(data))
            self.other.expect(data[:cut])
            self.other.expect(data[cut:])
        else:
            self.other.expect(data)

    def expect(self, data):
        self._coming.append((trio.current_time() + self._lan.latency_s(), data))
        self.look_again()

    def look_again(self):
        self._asleep.deadline = self._next_s()

    def _next_s(self):
        if not self._coming:
            return math.inf
        return max(self._coming[0][0], self._lan.cut_until(self.remote_ip, self.owner.ip))

    def widen(self):
        pass

    async def receive(self):
        await trio.lowlevel.checkpoint_if_cancelled()
        while not self.is_closed and self._next_s() > trio.current_time():
            with trio.move_on_at(self._next_s()) as self._asleep:
                await trio.sleep_forever()
        data = b""
        while not self.is_closed and self._next_s() <= trio.current_time():
            data += (piece := self._coming.popleft()[1])
            if piece == _END:
                self.close()
        return data

    def close(self, *, silently=False):
        """Silently, the other end is left to find out by itself."""
        if not self.is_closed:
            self.is_closed = True
            del self._lan.open_wires[self]
            self._asleep.cancel()
            if not silently:
                self.other.expect(_END)

    async def aclose(self):
        self.close()


class Network(ports.Network):
    lacks = None  # what its node does without in this life, or None if it is no real node

    async def call(self, node, address):
        lan, ip = self._lan, address.split("/")[2]
        await trio.sleep(2 * lan.latency_s())
        is_cut = max(lan.cut_until(self.ip, ip), lan.cut_until(ip, self.ip)) > trio.current_time()
        if is_cut or {self.ip, ip} <= lan.apart:
            await trio.sleep(5)
            raise Unreachable("no answer")
        callee = lan.listening.get(ip)
        if callee is None or lan.listening.get(self.ip) is not self:
            raise Unreachable("the port is closed")
        if callee.node != node:
            raise Unreachable("a different node answers there")
        return callee

    def _wire_to(self, callee):
        ours, theirs = Wire(self._lan, self, callee), Wire(self._lan, callee, self)
        ours.other, theirs.other = theirs, ours
        self._lan.open_wires |= {ours: None, theirs: None}
        callee.inlet.send_nowait(theirs)
        return ours


class Lan(ports.Lan):
    def __init__(self, chance, trace, usual_s):
        super().__init__()
        self.chance, self.trace, self._usual_s = chance, trace, usual_s
        self.names = {}  # by IP
        self.open_wires = {}
        self.overheard = deque(maxlen=64)
        self.cuts = {}  # until when nothing gets from one IP to another
        self.apart = set()  # the IPs of which no two can reach each other, even once the faults stop
        self.watch = None  # is shown each write
        self.loss = self.lossy_until = self.lag_s = self.slow_until = 0

    def latency_s(self):
        lag_s = self.lag_s if trio.current_time() < self.slow_until else 0
        return self._usual_s / 2 + self.chance.random() * (self._usual_s + lag_s)

    def cut_until(self, source, target):
        return self.cuts.get((source, target), 0)

    def plug(self, node, ip):
        network = self.listening[ip] = Network(self, node, ip)
        return network

    def unplug(self, ip, *, silently=False):
        self.listening.pop(ip, None)
        for wire in [each for each in self.open_wires if each.owner.ip == ip]:
            wire.close(silently=silently)

    def heal(self):
        self.cuts.clear()
        self.lossy_until = self.slow_until = 0
        for wire in self.open_wires:
            wire.look_again()
