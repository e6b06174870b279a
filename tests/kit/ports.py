"""The node's ports, in memory and on trio's mock clock."""

import ipaddress
import math
from collections import defaultdict
from contextlib import nullcontext
from functools import partial

import pytest
import trio

from holon_node.assembly.features import FEATURES
from holon_node.core.addresses import read_address, read_circuit
from holon_node.core.errors import HolonError
from holon_node.core.ports import Unreachable
from holon_protocol.expiry import Stamp
from holon_protocol.identity import Key
from tests.kit.overlay import SYMMETRIC, Overlay

START_MS = 1_800_000_000_000
OF_NODE = {table.name for feature in FEATURES for table in feature.tables if table.of_node}


class Clock:
    def __init__(self):
        self.offset_ms = START_MS
        self.slept_ms = 0  # time that passed for this machine, and not for trio
        self.boot = b"first"
        self.synchronised = False

    def time_ms(self):
        return self.offset_ms + self.steady_ms()

    def steady_ms(self):
        return self.slept_ms + round(trio.current_time() * 1000)

    def stamp(self):
        return Stamp(self.time_ms(), self.steady_ms(), self.boot, self.synchronised)

    def set(self, time_ms):
        self.offset_ms = time_ms - self.steady_ms()


class Store:
    def __init__(self):
        self.tables = defaultdict(dict)
        self.full = False

    def get(self, table, key):
        assert 0 < len(key) <= 511, "LMDB would refuse this key"
        return self.tables[table].get(key)

    def scan(self, table, start, stop, reverse):
        assert len(stop) <= 511, "LMDB would refuse this key"
        return iter(
            sorted((row for row in self.tables[table].items() if start <= row[0] < stop), reverse=reverse)
        )

    async def commit(self, changes):
        await trio.sleep(0.001)
        self.apply(changes)

    def apply(self, changes):
        if self.full:
            raise HolonError("storage", "The disk is full, so nothing was stored.", "Free some space.")
        for table, rows in changes.items():
            for key, value in rows.items():
                assert 0 < len(key) <= 511, "LMDB would refuse this key"
                if value is None:
                    self.tables[table].pop(key, None)
                else:
                    self.tables[table][key] = value
        self._check_movable(changes)

    def _check_movable(self, changes):
        """Every test that writes to a table thus shows that a move would leave none of its rows behind."""
        latest = self.tables["holon_count"].get(b"holons", b"")[-4:]
        for table, rows in changes.items():
            if latest and table not in OF_NODE and any(not bytes(4) < key[:4] <= latest for key in rows):
                pytest.fail(f"A key of {table} lacks a holon's prefix. Use step.put, or declare it of_node.")

    def snapshot(self):
        copy = Store()
        copy.restore(self.contents())
        return nullcontext(copy)

    def free_bytes(self):
        return 0 if self.full else 2**34

    def contents(self):
        return {name: dict(rows) for name, rows in self.tables.items() if rows}

    def restore(self, contents):
        self.tables = defaultdict(dict, {name: dict(rows) for name, rows in contents.items()})

    def size(self):
        return sum(len(key) + len(value) for rows in self.tables.values() for key, value in rows.items())


class Keyring:
    def __init__(self, seed):
        self._node_key = Key(seed)
        self._keys = {}
        self._secrets = {}
        self._staged = {}  # not yet saved, so no copy has them

    def node_key(self):
        return self._node_key

    def load(self, public):
        return self._staged.get(public) or self._keys[public]

    def copy(self):
        copy = Keyring(self._node_key.seed)
        copy._keys, copy._secrets = dict(self._keys), dict(self._secrets)
        return copy

    def find(self, public):
        return self._staged.get(public) or self._keys.get(public)

    async def forget(self, public):
        await trio.lowlevel.checkpoint()
        self._keys.pop(public, None)

    async def save(self, key):
        await trio.lowlevel.checkpoint()
        self._keys[key.public] = key
        self._staged.pop(key.public, None)

    def stage(self, key):
        self._staged[key.public] = key
        return partial(self.save, key)

    def secrets(self, holon_id):
        return self._staged.get(holon_id) or self._secrets.get(holon_id, {})

    async def save_secrets(self, holon_id, secrets):
        await trio.lowlevel.checkpoint()
        self._secrets[holon_id] = dict(secrets)
        self._staged.pop(holon_id, None)

    def stage_secrets(self, holon_id, secrets):
        self._staged[holon_id] = dict(secrets)
        return partial(self.save_secrets, holon_id, secrets)


class Wire:
    def __init__(self, lan, owner, remote, visit=None):
        self._lan = lan
        self.owner = owner
        self.node = remote.node
        self.remote = remote
        self.visit = visit  # the callee's, at the relay that it runs through
        self.relay = visit and f"{visit.address}/p2p/{visit.host.node}/p2p-circuit"
        self.remote_ip = "" if visit else remote.ip
        self.inlet, self._outlet = trio.open_memory_channel(math.inf)
        self.other = None
        self.willing = False  # to go direct
        self.is_wide = False

    async def send(self, data):
        await trio.sleep(self._lan.delay_s)
        ips = (self.owner.ip, self.remote.ip, *([self.visit.host.ip] if self.visit else []))
        while self._lan.is_cut(*ips):  # as TCP does, it keeps trying
            await trio.sleep(1)
        self._lan.traffic.append((self.owner.ip, self.remote_ip, self, data))
        try:
            self.other.inlet.send_nowait(data)
        except (trio.ClosedResourceError, trio.BrokenResourceError):
            raise Unreachable("the connection broke") from None

    async def receive(self):
        try:
            return await self._outlet.receive()
        except trio.EndOfChannel:
            return b""

    def widen(self):
        self.is_wide = True

    def close(self):
        self.inlet.close()
        self.other.inlet.close()
        self._lan.wires -= {self, self.other}

    async def aclose(self):
        self.close()


class Network:
    """One node's place on the LAN."""

    def __init__(self, lan, node, ip):
        self._lan = lan
        self.node = node
        self.ip = ip
        self.advertised = None
        self.opened = None  # its overlay
        self.offer = None
        self.inlet, self._callers = trio.open_memory_channel(math.inf)
        self.news_inlet, self._news = trio.open_memory_channel(math.inf)

    def addresses(self):
        return self.advertised or [f"/ip4/{self.ip}/tcp/7654"]

    async def dial(self, node, address):
        if (circuit := read_circuit(address)) is None:
            return self._wire_to(await self.call(node, address))
        relay = await self.call(circuit.relay, str(circuit.at))
        for visit in self._lan.reserved_at(relay):
            if visit.guest.node == node:
                return self._wire_to(visit.guest, visit)
        raise Unreachable("that node is not at the relay")

    async def go_direct(self, wire):
        if wire.visit.guest is self:  # it was called, so it starts the punch
            self._lan.punches.append((self.ip, wire.remote.ip))
            await trio.sleep(0.1)
            both = {self._lan.nat.get(self.ip), self._lan.nat.get(wire.remote.ip)}
            if wire.other.willing and (None in both or SYMMETRIC not in both):
                return self._wire_to(wire.remote)
            return None
        wire.willing = True
        return await trio.sleep_forever()

    def overlay(self):
        self.opened = self.opened or Overlay(self._lan, self)
        return self.opened

    async def call(self, node, address):
        self._lan.dialled.append((self.ip, address, trio.current_time()))
        await trio.sleep(self._lan.delay_s)
        host = read_address(address).host
        if self._lan.is_cut(self.ip, host) or host in self._lan.nat:
            await trio.sleep(5)
            raise Unreachable("no answer")
        callee = self._lan.listening.get(host)
        if callee is None:
            raise Unreachable("the port is closed")
        if callee.node != node:
            raise Unreachable("a different node answers there")
        return callee

    def _wire_to(self, callee, visit=None):
        ours, theirs = Wire(self._lan, self, callee, visit), Wire(self._lan, callee, self, visit)
        ours.other, theirs.other = theirs, ours
        self._lan.wires |= {ours, theirs}
        callee.inlet.send_nowait(theirs)
        return ours

    async def accept(self):
        return await self._callers.receive()

    def announced(self):
        if not self._lan.mdns:
            return None
        return {each.node: each.addresses() for each in self._lan.listening.values() if each is not self}

    async def announcement(self):
        return await self._news.receive()


class Lan:
    def __init__(self):
        self.delay_s = 0.002
        self.mdns = False
        self.listening = {}
        self.wires = set()
        self.cut_off = set()
        self.nat = {}
        self.visits = []
        self.punches = []
        self.dialled = []
        self.traffic = []
        self._ips = ipaddress.ip_network("192.0.2.0/23").hosts()

    def new_ip(self):
        return str(next(self._ips))

    def plug(self, node, ip):
        network = self.listening[ip] = Network(self, node, ip)
        if self.mdns:
            for other in self.listening.values():
                other.news_inlet.send_nowait(node)
        return network

    def unplug(self, ip):
        self.listening.pop(ip, None)
        self.drop_wires(ip)
        for visit in [each for each in self.visits if ip in (each.guest.ip, each.host.ip)]:
            visit.end()

    def reserved_at(self, relay):
        return [visit for visit in self.visits if visit.host is relay and visit.reserved]

    def drop_wires(self, ip):
        for wire in [wire for wire in self.wires if wire.owner.ip == ip]:
            wire.close()

    def is_cut(self, *ips):
        return not self.cut_off.isdisjoint(ips)
