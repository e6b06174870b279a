"""A peer that says exactly what a test tells it to, with nothing but `holon_protocol`."""

import trio

from holon_protocol import frames, limits
from holon_protocol.cards import Profile, issue_card
from holon_protocol.charters import Charter
from holon_protocol.encoding import decode, digest, encode
from holon_protocol.envelopes import read_body
from holon_protocol.identity import Key, node_id_of
from holon_protocol.seats import take_seat
from holon_protocol.signing import Purpose, sign, unwrap
from holon_protocol.tickets import read_ticket


class Puppet:
    def __init__(self, cluster, name="mallory", extensions=None):
        self.extensions = extensions
        self._cluster = cluster
        self.name = name
        self.identity = Key(cluster.random.randbytes(32))
        self.move(epoch=1)
        self.id = self.seat.holon

    def move(self, epoch):
        """Takes a new seat, on a new node."""
        self.key = Key(self._cluster.random.randbytes(32))
        self.network = self._cluster.lan.plug(node_id_of(self.key.public), self._cluster.lan.new_ip())
        self.seat = take_seat(self.identity, epoch, self.key.public, self.network.node)
        self.card = issue_card(
            self.key, self.seat, Profile(name=self.name, kind="software", charter=Charter()), 1
        )
        self.n, self.prev = 0, None

    async def dial(self, resident, addresses=()):
        self.to = resident.id
        self.wire = await self.network.dial(resident.machine.id, resident.machine.network.addresses()[0])
        self._splitter = frames.Splitter()
        self._opened = trio.current_time()
        await self.say(
            frames.Hello(
                instance=self.seat.hash[:8], addresses=addresses, clock=0, extensions=self.extensions
            )
        )
        self.heard_first = await self.listen(0.1)
        return self

    async def join(self, resident, allow="message,task,introduce", addresses=()):
        secret = read_ticket((await resident.invite(allow=allow)).ticket).secret
        await self.dial(resident, addresses)
        await self.request(secret=secret, allowed=allow.split(","))
        await self.listen()
        return self

    async def request(self, round=1, **content):
        request = self.unnumbered(
            "connection.request", {"card": self.card.signed, **content}, {"round": round}
        )
        await self.say(request)

    @property
    def clock_ms(self):
        return round((trio.current_time() - self._opened) * 1000)

    def sign(self, kind, content, fields=None, *, body=None, **changes):
        body = (
            encode({"salt": self._cluster.random.randbytes(16), "content": content}) if body is None else body
        )
        header = {
            "v": 1,
            "kind": kind,
            "seat": self.seat.hash,
            "to": self.to,
            "time": 0,
            "body": digest(body),
        }
        header |= {"fields": fields, **changes}
        payload = encode({key: value for key, value in header.items() if value is not None})
        return frames.Carried(signed=sign(self.key, Purpose.ENVELOPE, payload), body=body, at=self.clock_ms)

    def unnumbered(self, kind, content, fields=None, **changes):
        return self.sign(kind, content, fields, **changes).changed(seat=self.seat.signed)

    def numbered(self, kind, content, fields=None, **changes):
        """The channel's next envelope."""
        frame = self.sign(kind, content, fields, **{"n": self.n + 1, "prev": self.prev, **changes})
        self.n, self.prev = self.n + 1, hash_of(frame.signed)
        return frame

    def message(self, text, **changes):
        return self.numbered("message", {"text": text}, **changes)

    async def say(self, *said):
        """Frames, or raw bytes."""
        await self.wire.send(
            b"".join(each if isinstance(each, bytes) else frames.pack(each) for each in said)
        )

    async def listen(self, seconds=1.0):
        """The envelopes that come meanwhile. It answers pings and resumes, and acknowledges nothing."""
        heard = []
        self.hung_up = False
        with trio.move_on_after(seconds):
            while data := await self.wire.receive():
                self._splitter.feed(data)
                while (raw := self._splitter.next(limits.FRAME_BYTES)) is not None:
                    with trio.CancelScope(shield=True):
                        heard += await self._hear(frames.unpack(raw))
            self.hung_up = True
        return heard

    async def _hear(self, frame):
        if isinstance(frame, frames.Hello | frames.Ping):
            await self.say(frames.Pong(echo=frame.clock, clock=self.clock_ms, time=0))
        if isinstance(frame, frames.MailAnswer):
            return [frame]
        if not isinstance(frame, frames.Carried):
            return []
        heard = Heard(frame)
        if heard.kind == "channel.resume":
            await self.say(self.unnumbered("channel.ack", {}, {**heard.fields, "resumed": True}))
        return [heard]


class Heard:
    def __init__(self, frame):
        self.frame = frame
        self.header = decode(unwrap(frame.signed, limits.HEADER_BYTES).payload)
        self.hash = hash_of(frame.signed)
        self.kind = self.header["kind"]
        self.fields = self.header.get("fields", {})
        self.content = None if frame.body is None else read_body(frame.body).content


def hash_of(signed):
    return digest(unwrap(signed, limits.HEADER_BYTES).payload)


def of_kind(heard, kind):
    return [each for each in heard if each.kind == kind]


def framed(raw):
    return len(raw).to_bytes(4) + raw
