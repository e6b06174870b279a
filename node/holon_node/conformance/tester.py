"""The tester's side of its connection with the target, and the exchanges that checks are made of.

A rule often says that the target must drop something without an answer, but silence does not prove a drop.
So the tester follows it with a *marker*: an envelope of an unknown kind, which the target must refuse.
Channels keep their order, so once that refusal has come, so has every answer to the envelopes before it.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

import trio

from holon_node.conformance.cues import Cues
from holon_node.conformance.frame_monitor import Heard, hash_in
from holon_node.conformance.links import Link, Links, LocalNode, Said
from holon_node.conformance.personas import ABSENT, Draft, Map, Persona, Position, Random
from holon_node.conformance.results import Check, HungUp, RuleBroken, Silence, Untested, require, shown
from holon_node.conformance.task_tracker import TaskTracker
from holon_protocol.channels import ACK, REFUSAL, RESUME
from holon_protocol.connections import ALLOWED, CLOSED
from holon_protocol.tickets import Ticket

MARKER = "conform.marker"
ALLOWING = ["message", "task"]  # what the target may do to the tester
FIRST_ROUND = 3  # so that there are lower ones to replay

RETRIES_S = (0.05, 0.25, 1.0)  # CHAN-POSTPONE lets a target leave any envelope for later
_PROMPT_S = 0.5  # after this, a resume asks what became of a marker
POSTPONES = "The target postpones what it is sent (CHAN-POSTPONE)."


@dataclass(frozen=True)
class Reply:
    """All that came on the reverse channel between an envelope and the marker behind it."""

    draft: Draft
    came: Sequence[Heard]

    @property
    def refusal(self) -> Heard | None:
        return next(iter(refusals(self.came, self.draft)), None)

    def taken(self) -> None:
        self._unless_busy()
        require(self.refusal is None, f"{self.refusal}")

    def refused(self, reason: str) -> None:
        self._unless_busy()
        if self.refusal is None:
            raise RuleBroken(f"an acknowledgement, and no refusal as `{reason}`")
        require(self.refusal.fields["reason"] == reason, f"{self.refusal}, where `{reason}` was due")

    def _unless_busy(self) -> None:
        if self.refusal is not None and self.refusal.fields["reason"] == "busy":
            raise Untested("The target refused as `busy`, which it may.")


def refusals(heard: Sequence[Heard], draft: Draft) -> list[Heard]:
    return [
        each for each in heard if each.kind == REFUSAL and hash_in(each.content.get("refused")) == draft.hash
    ]


class Tester:
    """What each check is given: the links to the target, our holon's channels, and the standard exchanges."""

    link: Link  # to the node where `me` sits, once the first check has dialled

    def __init__(
        self,
        ticket: Ticket,
        nodes: tuple[LocalNode, LocalNode],
        random: Random,
        nursery: trio.Nursery,
        patience_s: float,
        cues: Cues,
    ) -> None:
        self.ticket = ticket
        self.here, self.elsewhere = nodes
        self.random = random
        self.cues = cues
        self.links = Links(ticket, nursery, patience_s, self._react)
        self.tracker = TaskTracker(self.links.monitor)
        self.me = Persona(random, self.here.node)
        self.round = FIRST_ROUND
        self.connected = False
        self.asking: Heard | None = None  # the target's open request
        self.granted: Sequence[str] = ()
        self.taken: list[Heard] = []  # the reverse channel
        self.taking = True  # if not, its envelopes are postponed
        self.resuming = True  # if not, its resumes go unanswered
        self.leftovers: list[str] = []  # what else is left on the target, in words

    def trying(self, what: str, said: Said = b"") -> None:
        self.links.last_sent.what, self.links.last_sent.frame = what, self.link.pack(said)[4:]

    def need(self, permission: str) -> None:
        if permission not in self.granted:
            raise Untested(f"The ticket does not allow `{permission}`.")

    # What the tester signs

    def stranger(self, **seat: Any) -> Persona:
        """A new holon, by default on the node where `me` sits."""
        return Persona(self.random, **{"node": self.here.node, **seat})

    def unnumbered(
        self,
        kind: str,
        fields: Map | None = None,
        content: Map | None = None,
        *,
        by: Persona | None = None,
        body: Map | None = None,
        **header: Any,
    ) -> Draft:
        common = {
            "kind": kind,
            "to": self.ticket.holon,
            "time": self.links.time_ms,
            "fields": fields or ABSENT,
        }
        return (by or self.me).sign(common | header, content or {}, body or {})

    def numbered(
        self,
        kind: str,
        fields: Map | None = None,
        content: Map | None = None,
        *,
        by: Persona | None = None,
        behind: Position | None = None,
        **more: Any,
    ) -> Draft:
        """The channel's next envelope. The channel moves on only when the target says so."""
        n, prev = behind or (by or self.me).position
        draft = self.unnumbered(kind, fields, content, by=by, **{"n": n + 1, "prev": prev or ABSENT, **more})
        return draft if by else draft.but(seat=ABSENT)  # which spares the target a signature

    def idle(self, **more: Any) -> Draft:
        """A next envelope that needs no permission and changes nothing."""
        return self.numbered(ALLOWED, None, {"allowed": ALLOWING}, **more)

    def lasting(self, lifetime_ms: int) -> dict[str, Any]:
        now_ms = self.links.time_ms
        return {"time": now_ms, "expires": now_ms + lifetime_ms}

    # The tester's channel

    async def resumed(self, *said: Said, of: Persona | None = None, claim: Map | None = None) -> Heard:
        """Sends these and then a resume, whose answer shows what became of them."""
        of = of or self.me
        start = len(self.link.heard)
        fields = {"channel": of.channel, **(of.position.fields if claim is None else claim)}
        resume = self.unnumbered(RESUME, fields, None if of is self.me else {"seat": of.seat})
        await self.links.say(self.link, *said, resume)

        def answer() -> Heard | None:
            acks = (
                each for each in self.link.heard[start:] if each.kind == ACK and each.fields.get("resumed")
            )
            return next((each for each in acks if each.fields["channel"] == of.channel), None)

        ack = await self.links.until(answer, "channel.ack with `resumed` true", self.link)
        of.position = ack.stated
        return ack

    async def deliver(self, *chain: Draft, decoys: Sequence[Said] = (), of: Persona | None = None) -> bool:
        """True once the cursor has reached the end of the chain, by whatever envelopes."""
        await self.links.say(self.link, *decoys, *chain)
        return await self._insist(chain, decoys, of or self.me)

    async def _insist(self, chain: Sequence[Draft], decoys: Sequence[Said], of: Persona) -> bool:
        await self.resumed(of=of)
        for pause_s in RETRIES_S:
            if of.position.n >= chain[-1].position.n:
                break
            await self.links.pause(pause_s)
            await self.resumed(of=of)
            left = [each for each in chain if each.position.n > of.position.n]
            await self.resumed(*(decoys if len(left) == len(chain) else ()), *left, of=of)
        return of.position.n >= chain[-1].position.n

    async def _marked(self, chain: Sequence[Draft], decoys: Sequence[Said] = ()) -> list[Heard] | None:
        """The chain ends in a marker. Returns what came ahead of its refusal, unless it was not taken."""
        start, marker = len(self.taken), chain[-1]
        awaited = "refusal of an envelope of an unknown kind"

        def found() -> list[Heard]:
            return refusals(self.taken[start:], marker)

        await self.links.say(self.link, *decoys, *chain)
        try:
            await self.links.until(found, awaited, self.link, _PROMPT_S)
        except Silence:
            if not await self._insist(chain, decoys, self.me):
                return None
            n, named = self.me.position
            came = f"an acknowledgement of envelope {n} as {shown(named)}, so it was taken"
            require(self.me.position == marker.position, came)
            await self.links.until(found, awaited, self.link)
        self.me.position = marker.position
        return self.taken[start : found()[0].n - 1]

    async def settle(self, *decoys: Said) -> list[Heard]:
        """Sends these, and then a marker under the next number."""
        if (came := await self._marked([self.numbered(MARKER)], decoys)) is None:
            raise Untested(POSTPONES)
        return came

    async def send(self, what: str, draft: Draft) -> Reply:
        self.trying(what, draft)
        if (came := await self._marked([draft, self.numbered(MARKER, behind=draft.position)])) is None:
            await self.settle()
            raise RuleBroken(
                "no acknowledgement of it, though another envelope was then taken under its number"
            )
        return Reply(draft, came)

    async def takes(self, what: str, draft: Draft) -> None:
        (await self.send(what, draft)).taken()

    async def refuses(self, what: str, draft: Draft, reason: str) -> None:
        (await self.send(what, draft)).refused(reason)

    async def drops(self, what: str, said: Said) -> None:
        """The proof is that a marker is then taken, under the number that this would have used up."""
        self.trying(what, said)

        async def attempt() -> None:
            if isinstance(said, Draft):  # it may have been taken just before a link ended
                require(self.me.position != said.position, "an acknowledgement of it")
            came = await self.settle(said)
            if isinstance(said, Draft):
                require(not refusals(came, said), "a refusal, where a drop has no answer")

        await self.provoke(attempt)

    async def provoke(self, attempt: Callable[[], Awaitable[None]]) -> None:
        """LINK-BOUND lets a node end a link over many bad frames, so only ending it over one is a breach."""
        try:
            await attempt()
        except HungUp:
            if not self.link.bad_frames:
                raise
            await self.relink()
            await attempt()
        self.link.bad_frames += 1

    async def relink(self, extensions: Sequence[str] = ()) -> None:
        await self.link.close()
        self.link = await self.links.greeted(self.here, extensions=extensions)
        await self.resumed()

    async def part(self) -> Reply:
        goodbye = self.numbered(CLOSED, {"round": self.round})
        reply = await self.send("a connection.closed with the present round", goodbye)
        self.connected = False
        return reply

    # The reverse channel

    def acknowledgement(self, *, resumed: bool = False, singly: bool = False) -> Draft:
        assert self.links.monitor.seat is not None
        last = self.taken[-1] if self.taken else None
        cursor = Position(last.n, last.hash) if last else Position()
        fields = {"channel": self.links.monitor.seat.hash, **cursor.fields, "resumed": resumed}
        fields |= {"singly": True} if singly else {}
        ack = self.unnumbered(ACK, fields, {"last": last.frame["signed"]} if last else None)
        return ack if resumed else ack.but(seat=ABSENT)

    async def _react(self, link: Link, arrived: Sequence[Heard]) -> None:
        start = len(self.taken)
        for heard in (each for each in arrived if each.to == self.me.id):
            if heard.kind == RESUME and self.resuming:
                await self.links.say(link, self.acknowledgement(resumed=True))
            elif heard.n == len(self.taken) + 1 and self.taking:
                self.taken.append(heard)
                self.tracker.hear(heard)
                if heard.kind == ALLOWED:
                    self.granted = heard.content.get("allowed", ())
        if len(self.taken) > start:
            await self.links.say(link, self.acknowledgement())

    def first(self, kind: str, start: int = 0, link: Link | None = None) -> Heard | None:
        """Of what came for `me` on the link, taken or not."""
        heard = (link or self.link).heard[start:]
        return next((each for each in heard if each.kind == kind and each.to == self.me.id), None)

    def first_taken(self, kind: str, start: int) -> Heard | None:
        return next((each for each in self.taken[start:] if each.kind == kind), None)

    async def cue(self, found: Callable[[], Heard | None], do: str, **details: Any) -> Heard:
        """Has the target's owner do something, and waits until it shows on the wire."""
        self.links.last_sent.what = f"nothing: its owner was cued to {do}"
        self.links.last_sent.frame = b""
        return await self.cues.give(self.links, self.link, found, do, {"peer": self.me.id, **details})


def check(
    rule: str, demand: str, *after: Check, vital: bool = False
) -> Callable[[Callable[[Tester], Awaitable[None]]], Check]:
    """Declares a function as a check of a rule. It passes by returning, and fails by raising RuleBroken."""
    return lambda run: Check(rule, run.__name__, demand, run, after, vital)
