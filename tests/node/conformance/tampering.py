"""Makes our node look faulty, from the wire. The tamperer has every key, so what it alters still verifies."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import cbor2

from holon_node.conformance.personas import ABSENT, encoded, framed, signed
from holon_protocol.encoding import decode, digest
from holon_protocol.errors import Invalid
from holon_protocol.frames import Splitter
from holon_protocol.identity import Key
from holon_protocol.signing import Purpose, unwrap


def loosely(raw):
    try:
        value = cbor2.loads(raw)
    except (cbor2.CBORError, TypeError, ValueError):
        return {}
    return value.value if isinstance(value, cbor2.CBORTag) else value


def payload_of(cose):
    return dict(enumerate(loosely(cose))).get(2, b"")


def opened(cose):
    return loosely(payload_of(cose))


def is_strict(raw):
    with suppress(Invalid):
        return decode(raw) is not None


def verifies(cose, public, purpose=Purpose.ENVELOPE):
    with suppress(Invalid):
        return unwrap(cose, 2**16).verify(public, purpose) is None


class Frame:
    """Read without any care, as a sloppy implementation would."""

    def __init__(self, raw):
        self.raw, self.map = raw, loosely(raw) or {}
        self.map = self.map if isinstance(self.map, dict) else {}
        self.type = self.map.get("t")
        self.signed = self.map.get("signed", b"")
        self.header = opened(self.signed)
        self.hash = digest(payload_of(self.signed))
        self.kind, self.n = self.header.get("kind"), self.header.get("n")
        self.fields = self.header.get("fields") or {}

    @cached_property
    def body(self):
        return loosely(self.map.get("body"))

    @property
    def content(self):
        return self.body.get("content", {})

    @property
    def seat(self):
        return opened(self.map.get("seat"))

    @property
    def card(self):
        return opened(self.content.get("card"))

    def but(self, **frame):
        return Frame(encoded(self.map | frame))

    def resigned(self, key, fields=None, content=None, body=None, **header):
        private = self.map.get("body")
        if content or body:
            private = encoded(self.body | {"content": without(self.content | (content or {}))} | (body or {}))
        header = self.header | {"fields": without(self.fields | (fields or {})) or ABSENT} | header
        payload = encoded(header | ({"body": digest(private)} if private else {}))
        return self.but(signed=signed(key, "envelope", payload), body=private or ABSENT)


def without(values):
    return {key: value for key, value in values.items() if value is not ABSENT}


class Tamperer:
    """`inward` and `outward` are given the wire and a frame, and return the frames that pass instead."""

    def __init__(self, cluster, target, inward=None, outward=None):
        self._cluster, self.target = cluster, target
        self.inward = inward or (lambda wire, frame: [frame])
        self.outward = outward or (lambda wire, frame: [frame])
        self.seeds = []
        self.seats = {}  # the tester's, by hash
        self.renamed = {}  # the target's numbered envelopes that were altered, from old hash to new
        self.seen = []
        self.wires = []
        self.own = None  # an envelope of the target's with its seat

    def random(self, count):
        drawn = self._cluster.random.randbytes(count)
        self.seeds += [drawn] * (count == 32)
        return drawn

    @cached_property
    def key(self):
        return self.target.machine.keys.load(self.own.seat["key"])

    def key_of(self, frame):
        public = opened(self.seats[frame.header["seat"]])["key"]
        return next(key for key in map(Key, self.seeds) if key.public == public)

    def between(self, place):
        return replace(place, network=Dialler(self, place.network))

    def forge(self, kind, to, fields=None, content=None):
        """An unnumbered envelope of the target's."""
        body = encoded({"salt": self.random(16), "content": content or {}})
        header = self.own.header | {"kind": kind, "to": to, "fields": fields or ABSENT, "body": digest(body)}
        return self.own.but(signed=signed(self.key, "envelope", encoded(header)), body=body)


class Dialler:
    def __init__(self, tamperer, network):
        self._tamperer, self._network = tamperer, network

    async def dial(self, node, address):
        return Wire(self._tamperer, await self._network.dial(node, address))


class Wire:
    def __init__(self, tamperer, wire):
        self.tamperer, self._wire = tamperer, wire
        self.node = wire.owner.node
        self.number = len(tamperer.wires)
        self.sent, self.received, self._forged = [], [], []
        self._inward, self._outward = Splitter(), Splitter()
        tamperer.wires.append(self)

    def inject(self, frame):
        """As if from the target, and as it stands."""
        self._forged.append(frame.raw)
        self._wire.inlet.send_nowait(framed(frame.raw))

    def close(self):
        self._wire.close()

    async def aclose(self):
        self.close()

    async def send(self, data):
        self._inward.feed(data)
        passing = []
        try:
            while (raw := self._inward.next(2**22)) is not None:
                passing += [framed(each.raw) for each in self._to_target(Frame(raw))]
        except Invalid:
            passing += [data] * bool(self.tamperer.inward(self, Frame(b"")))
        if passing:
            await self._wire.send(b"".join(passing))

    def _to_target(self, frame):
        tamperer = self.tamperer
        if frame.map.get("seat"):
            tamperer.seats.setdefault(digest(payload_of(frame.map["seat"])), frame.map["seat"])
        true = {new: old for old, new in tamperer.renamed.items()}
        if frame.kind == "channel.ack" and frame.fields.get("hash") in true:
            frame = frame.resigned(tamperer.key_of(frame), {"hash": true[frame.fields["hash"]]})
        passing = tamperer.inward(self, frame)
        self.sent.append(frame)
        tamperer.seen.append(frame)
        return passing

    async def receive(self):
        passing = []
        while not passing and (data := await self._wire.receive()):
            self._outward.feed(data)
            while (raw := self._outward.next(2**22)) is not None:
                passing += [Frame(raw)] if raw in self._forged else self._from_target(Frame(raw))
        return b"".join(each if isinstance(each, bytes) else framed(each.raw) for each in passing)

    def _from_target(self, frame):
        tamperer, true = self.tamperer, frame.hash
        if tamperer.own is None and frame.seat:
            tamperer.own = frame
        if frame.header.get("prev") in tamperer.renamed:
            frame = frame.resigned(tamperer.key, prev=tamperer.renamed[frame.header["prev"]])
        passing = tamperer.outward(self, frame)
        self.received.append(frame)
        if frame.n and passing and passing[0].hash != true:
            tamperer.renamed[true] = passing[0].hash
        return passing


# The ways to be wrong. Each takes a test of a frame, and gives the tamperer's arguments.


def takes(wrongly):
    """It takes a numbered envelope that it should drop. A gap moves our node's cursor to it."""

    def inward(wire, frame):
        if not (frame.n and wrongly(frame, wire)):
            return [frame]
        tamperer = wire.tamperer
        resume = next(each for each in reversed(tamperer.seen) if each.kind == "channel.resume")
        channel = frame.header["seat"] if frame.header["seat"] in tamperer.seats else resume.header["seat"]
        fields = {"channel": channel, "n": int(frame.n), "hash": frame.hash}
        gap = resume.resigned(tamperer.key_of(resume), fields, {"seat": tamperer.seats[channel]})
        home = next(each for each in reversed(tamperer.wires) if each.node == resume.seat["node"])
        home._wire.other.inlet.send_nowait(framed(gap.raw))
        return []

    return {"inward": inward}


def answers(wrongly, kind="connection.answer", fields=lambda frame: {"round": 1, "outcome": "declined"}):
    """It answers an envelope that it should drop."""

    def inward(wire, frame):
        if frame.seat and wrongly(frame, wire):
            wire.inject(wire.tamperer.forge(kind, frame.seat["holon"], fields(frame)))
        return [frame]

    return {"inward": inward}


def loses(wrongly):
    """It drops what it should take."""
    return {"inward": lambda wire, frame: [] if wrongly(frame, wire) else [frame]}


def hangs_up(wrongly):
    def inward(wire, frame):
        if wrongly(frame, wire):
            wire.close()
        return [frame]

    return {"inward": inward}


def misreads(wrongly, **changes):
    """It reads an unnumbered envelope as another."""

    def inward(wire, frame):
        if not wrongly(frame, wire):
            return [frame]
        return [frame.resigned(wire.tamperer.key_of(frame), **given(changes, frame, wire))]

    return {"inward": inward}


def sends(wrongly, instead):
    return {"outward": lambda wire, frame: instead(frame, wire) if wrongly(frame, wire) else [frame]}


def omits(wrongly):
    """It does not send something. A numbered envelope turns into one that says nothing."""

    def instead(frame, wire):
        return [frame.resigned(wire.tamperer.key, kind="other.kind")] if frame.n else []

    return sends(wrongly, instead)


def signs(wrongly, **changes):
    """It signs something else. A change may be a function of the frame and the wire."""
    return sends(
        wrongly, lambda frame, wire: [frame.resigned(wire.tamperer.key, **given(changes, frame, wire))]
    )


def frames(wrongly, **changes):
    return sends(wrongly, lambda frame, wire: [frame.but(**given(changes, frame, wire))])


def given(changes, frame, wire):
    return {key: value(frame, wire) if callable(value) else value for key, value in changes.items()}
