"""A connected peer that signs whatever suits it, and repeats whatever it has overheard."""

from contextlib import suppress
from itertools import count
from types import SimpleNamespace

from holon_node.core.ports import Unreachable
from holon_protocol import frames
from holon_protocol.encoding import encode
from holon_protocol.signing import Purpose, sign
from holon_protocol.tickets import read_ticket
from scripts.specs.vectors.bundles import tree
from tests.kit.puppet import Heard, Puppet, framed, of_kind

LIES = (
    *("repeat", "fork", "skip", "forge", "replay", "garble", "claim_twin"),
    *("acknowledge", "acknowledge", "supersede", "refuse", "meddle", "recall", "cheat", "cheat", "cheat"),
    *("repeat_bundle", "overlap_bundles", "forge_bundle", "forge_root", "garble_bundle"),
)


class Liar:
    name = "liar"

    def __init__(self, world):
        self._world, self._chance = world, world.luck
        self._puppet = Puppet(world, self.name)
        self._numbers = count()
        self._is_busy = False
        self._heard = []
        self.id = self._puppet.id
        self.signed = {}  # by text, the holon and the number of each message that it really signed
        world.lan.names[self._puppet.network.ip] = self.name

    async def set_up(self):
        for member in self._world.members:
            allowed = self._world.plan.permissions
            secret = read_ticket((await member.api.invite(allow=allowed)).ticket).secret
            await self._dial(member)
            await self._puppet.request(secret=secret, allowed=allowed.split(","))
            await self._puppet.listen(self._world.plan.hop_s)
            await self._puppet.wire.aclose()
            await member.api.send(self.id, "something to lie about")

    async def _dial(self, member):
        await self._puppet.dial(SimpleNamespace(id=member.id, machine=member.host))
        return self._puppet.heard_first + await self._puppet.listen(self._world.plan.hop_s)

    async def visit(self):
        if self._is_busy:
            return
        self._is_busy, puppet, wait_s = True, self._puppet, self._world.plan.hop_s
        requesters = [each.by for each in self._world.asked("offer") if each.details["to"] is self]
        self._victim = self._chance.choice(self._world.members + requesters)
        with suppress(Unreachable):
            heard = await self._dial(self._victim)
            await puppet.say(puppet.unnumbered("channel.resume", {}, {"channel": puppet.seat.hash, "n": 0}))
            heard = [each for each in heard + await puppet.listen(wait_s) if each.header["to"] == self.id]
            self._seats = [puppet.seat.signed, *(each.frame.seat for each in heard if each.frame.seat)]
            self._heard = [each for each in heard if "n" in each.header]
            for ack in of_kind(heard, "channel.ack")[:1]:
                puppet.n, puppet.prev = ack.fields["n"], ack.fields.get("hash")
                for lie in self._chance.choices(LIES, k=10):
                    if said := getattr(self, f"_{lie}")():
                        self._world.trace.note(self.name, f"lie: {lie}", self._victim.name)
                        await puppet.say(*said)
                await puppet.listen(wait_s)
        await puppet.wire.aclose()
        self._is_busy = False

    def _message(self):
        frame = self._puppet.message(text := f"lie {next(self._numbers)}")
        self.signed[text] = self._victim.id, self._puppet.n
        return frame

    def _one_heard(self):
        return self._chance.choice(self._heard) if self._heard else None

    def _repeat(self):
        return [self._message()] * 2

    def _fork(self):
        puppet = self._puppet
        before, first = (puppet.n, puppet.prev), self._message()
        after, (puppet.n, puppet.prev) = (puppet.n, puppet.prev), before
        second, (puppet.n, puppet.prev) = self._message(), after
        return [first, second]

    def _skip(self):
        return [self._puppet.sign("message", {"text": "early"}, n=self._puppet.n + 2, prev=self._puppet.prev)]

    def _forge(self):
        """The next envelope, with a bit of its signature changed."""
        puppet = self._puppet
        frame = puppet.sign("message", {"text": "forged"}, n=puppet.n + 1, prev=puppet.prev)
        return [frame.changed(signed=frame.signed[:-9] + bytes([frame.signed[-9] ^ 1]) + frame.signed[-8:])]

    def _replay(self):
        return self._chance.choices(self._world.lan.overheard, k=4)

    def _garble(self):
        noise = self._chance.randbytes(self._chance.randint(1, 80))
        return [len(noise).to_bytes(4) + noise]

    def _bundle(self, messages, *, root=None, purpose=Purpose.BUNDLE):
        *earlier, last = map(Heard, messages)
        root = root or tree([each.hash for each in earlier])[0]
        frame = {
            "t": "bundle",
            "earlier": [{"at": each.frame.at, "body": each.frame.body, "time": 0} for each in earlier],
            "root": sign(self._puppet.key, purpose, encode({"root": root})),
            **last.frame.plain(),
        }
        if "prev" in earlier[0].header:
            frame["prev"] = earlier[0].header["prev"]
        return framed(encode(frame))

    def _messages(self, number):
        return [self._message() for _ in range(number)]

    def _repeat_bundle(self):
        messages = self._messages(self._chance.randint(2, 4))
        return [self._bundle(messages), self._bundle(messages), messages[0]]

    def _overlap_bundles(self):
        messages = self._messages(4)
        return [self._bundle(messages[:2]), self._bundle(messages[self._chance.randrange(2) :])]

    def _forge_bundle(self):
        """The root covers a message that the last one does not follow. The true ones come after it."""
        puppet = self._puppet
        forged = puppet.sign("message", {"text": "forged"}, n=puppet.n + 1, prev=puppet.prev)
        messages = self._messages(2)
        return [self._bundle([forged, messages[1]]), *messages]

    def _forge_root(self):
        """True messages, which could not be proved later by this root or by its signature."""
        messages = self._messages(3)
        fault = self._chance.choice([{"root": self._chance.randbytes(32)}, {"purpose": Purpose.ENVELOPE}])
        return [self._bundle(messages, **fault), *messages]

    def _garble_bundle(self):
        messages = self._messages(3)
        garbled = bytearray(self._bundle(messages))
        garbled[self._chance.randrange(4, len(garbled))] ^= 1 << self._chance.randrange(8)
        return [bytes(garbled), *messages]

    def _claim_twin(self):
        return [frames.Twin()]

    def _acknowledge(self):
        """What was never sent, with a real header for proof. Believed, it would have the victim held."""
        if heard := self._one_heard():
            n = heard.header["n"] + self._chance.choice([0, 1, 50])
            claimed = self._chance.choice([heard.hash, self._chance.randbytes(32)])
            fields = {"channel": heard.header["seat"], "n": n, "hash": claimed}
            return [self._puppet.unnumbered("channel.ack", {"last": heard.frame.signed}, fields)]
        return None

    def _supersede(self):
        seat = self._chance.choice(self._seats)
        return [self._puppet.unnumbered("channel.superseded", {"seat": seat})]

    def _refuse(self):
        if heard := self._one_heard():
            content = {"refused": heard.frame.signed, "detail": "no"}
            return [self._puppet.numbered("channel.refusal", content, {"reason": "busy"}) for _ in range(2)]
        return None

    def _others_task(self):
        offers = [each.reply for each in self._world.asked("offer") if each.reply]
        others = [each.id for each in offers if each.peer != self.id]
        return self._chance.choice(others) if others else None

    def _meddle(self):
        if task := self._others_task():
            kind = self._chance.choice(["task.cancel", "task.reject", "task.expired", "task.withdrawn"])
            return [self._puppet.numbered(kind, {}, {"task": task})]
        return None

    def _recall(self):
        if task := self._others_task():
            return [
                self._puppet.numbered("task.recall", {"answer": True, "state": "rejected"}, {"task": task})
            ]
        return None

    def _cheat(self):
        """Takes an offer, and then makes moves in any order: it cancels by itself, or ends the task twice."""
        if not (offers := of_kind(self._heard, "task.offer")):
            return None
        puppet, offer = self._puppet, self._chance.choice(offers)
        task = {"task": offer.fields["task"]}
        said = [puppet.numbered("task.accept", {}, {**task, "offer": offer.hash})]
        agreed = {**task, "acceptance": puppet.prev}
        moves = [
            ("task.cancelled", {**agreed, "cancel": offer.hash}),
            ("task.complete", agreed),
            ("task.fail", agreed),
            ("task.counter", {**task, "domain": "water", "price": 999}),
            ("task.verdict", {**agreed, "verdict": "bad", "revision": 1}),
        ]
        for kind, fields in self._chance.choices(moves, k=3):
            said.append(puppet.numbered(kind, {"goal": "more"} if kind == "task.counter" else {}, fields))
        return said
