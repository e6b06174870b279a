"""The workload: what owners and their programs do, through the public operations alone."""

from contextlib import suppress

import trio

from holon_node.core.errors import HolonError
from tests.simulation.hosts import Down
from tests.simulation.world import ACKNOWLEDGED

# How keen an owner is on each move that a task allows.
_KEENNESS = {"accept": 6, "counter": 3, "revise": 6, "complete": 4, "rate": 3, "fail": 1.5, "cancel": 0.7}
# And how likely it is to move at all, when it has no better move than these.
_ALONE = {("cancel",): 0.08, ("reject",): 0.1, ("cancel", "input"): 0.3, ("rate",): 0.5}


class Owners:
    """Has a method for each of plans.WORK that no part does."""

    def __init__(self, world):
        self._world, self._chance = world, world.chance
        self._tasks = []  # each with the two holons that it is between

    def _pair(self):
        return self._chance.sample(self._world.members, 2)

    async def send(self, pair=None, *, expires=None, is_large=False):
        """Without a pair, all is left to chance. A large message goes in fragments."""
        is_large = is_large or (pair is None and self._chance.random() < 0.08)
        await self._send(*pair or self._pair(), expires if pair else self._lifetime(), is_large)

    def _lifetime(self):
        return self._chance.choice([None, None, None, 0.5, 5, 30])

    async def _send(self, sender, to, expires, is_large=False):
        text, data = self._world.text(), "x" * 12_000 if is_large else None
        await self._world.keyed_command(
            sender,
            "send",
            lambda holon: holon.send(to.id, text, data=data, expires=expires, key=text),
            to=to,
            texts=[text],
            expires=expires,
        )

    async def send_together(self):
        """Several callers at one instant. Their messages share a bundle, in which some may expire."""
        pair, brief_s = self._pair(), self._chance.choice([None, self._world.plan.latency_s, 0.5])
        async with trio.open_nursery() as callers:
            for _ in range(self._chance.randint(4, 6)):
                callers.start_soon(self._send, *pair, self._chance.choice([None, None, brief_s]))

    async def send_many(self, pair=None):
        world, chance, (sender, to) = self._world, self._chance, pair or self._pair()
        expires, has_keys = self._lifetime(), chance.random() < 0.5

        def send(texts, repeated=()):
            messages = [{"text": each, "key": each if has_keys else None} for each in (*repeated, *texts)]
            return (world.keyed_command if has_keys else world.command)(
                sender,
                "send",
                lambda holon: holon.send_many(to.id, messages, expires=expires),
                to=to,
                texts=texts,
                expires=expires,
            )

        repeated = []
        if has_keys and chance.random() < 0.4:  # the batch begins with a message that has gone already
            first = await send([world.text()])
            if first.outcome == ACKNOWLEDGED and not sender.was_reset_since(first.began_s):
                repeated = first.details["texts"]
        await send([world.text() for _ in range(chance.randint(3, 8))], repeated)

    def _terms(self):
        chance = self._chance
        return {
            "price": chance.choice([0, chance.randint(1, 60), chance.randint(1, 20)]),
            "stake": chance.choice([0, chance.randint(1, 30)]),
            "deadline": chance.choice([None, None, 2, 30]),
        }

    async def offer(self):
        (requester, to), goal, chance = self._pair(), self._world.text(), self._chance
        if self._world.liar and chance.random() < 0.25:
            to = self._world.liar
        terms = self._terms() | {"expires": chance.choice([None, None, 3, 40])}
        terms["anyway"] = chance.random() < 0.8
        command = await self._world.keyed_command(
            requester,
            "offer",
            lambda holon: holon.task.offer(to.id, goal, domain="water", key=goal, **terms),
            to=to,
            goal=goal,
            **terms,
        )
        if command.outcome == ACKNOWLEDGED:
            self._tasks.append(
                task := (command.reply.id, [requester, to][: 1 + (to is not self._world.liar)])
            )
            for _ in range(chance.choice([0, 3, 6])):
                await trio.sleep(
                    chance.choice([self._world.plan.hop_s, self._world.plan.pace_s]) * chance.random()
                )
                if self._world.is_stormy:
                    await self._act_on(*task)

    async def act_on_task(self):
        if self._tasks:
            await self._act_on(*self._chance.choice(self._tasks))

    async def _act_on(self, task_id, sides):
        chance = self._chance
        for member in chance.sample(sides, len(sides)):
            with suppress(Down, HolonError):
                can = (await member.api.task.show(task_id)).can
                if can and chance.random() < _ALONE.get(can, 1):
                    (verb,) = chance.choices(can, [_KEENNESS.get(each, 1) for each in can])
                    await self.make_move(member, task_id, verb)
                    return

    async def make_move(self, member, task_id, verb):
        chance, text = self._chance, self._world.text()
        options = {
            "accept": lambda: {"anyway": chance.random() < 0.8},
            "counter": self._terms,
            "revise": lambda: {"anyway": True, "expires": chance.choice([None, 3, 40]), **self._terms()},
            "complete": lambda: {"result": text},
            "rate": lambda: {"verdict": chance.choice(["good", "good", "bad"])},
        }.get(verb, lambda: {"text": text})()
        command = await self._world.command(
            member, verb, lambda holon: getattr(holon.task, verb)(task_id, **options), task=task_id, **options
        )
        if options.get("verdict") == "bad" and command.outcome == ACKNOWLEDGED and self._world.is_stormy:
            await self._answer_verdict(command.reply)

    async def _answer_verdict(self, task):
        """A numbered kind that an older node refuses, which must hold up nothing behind it."""
        await trio.sleep(self._world.plan.hop_s)
        for member in [each for each in self._world.members if each.id == task.peer]:
            await self._world.command(
                member, "answer", lambda holon: holon.task.answer_verdict(task.id, "No")
            )

    async def connect(self, pair=None):
        world, (inviter, guest) = self._world, pair or self._pair()
        allow = world.plan.permissions
        invited = await world.command(inviter, "invite", lambda holon: holon.invite(allow=allow), to=guest)
        if invited.outcome == ACKNOWLEDGED:
            ticket = invited.reply.ticket
            await world.command(guest, "join", lambda holon: holon.join(ticket, allow=allow), to=inviter)

    async def disconnect(self):
        one, other = self._pair()
        await self._world.command(one, "disconnect", lambda holon: holon.disconnect(other.id), to=other)

    async def allow(self):
        (one, other), everything = self._pair(), self._world.plan.permissions
        allowed = self._chance.choice(["message", "task", everything, everything])
        await self._world.command(
            one, "allow", lambda holon: holon.allow(other.id, allowed), to=other, allowed=allowed
        )

    async def change_key(self):
        member = self._chance.choice(self._world.members)
        await self._world.command(member, "change key", lambda holon: holon.key.change())

    async def move(self):
        world, mover = self._world, self._world.mover
        target = next(each for each in (world.hosts[0], world.hosts[-1]) if each is not mover.host)
        with suppress(Down, HolonError):
            ticket = (await target.node.move.here()).ticket
            await world.command(mover, "move", lambda holon: holon.move(ticket), to=target)
        await self.look_after(mover)

    async def switch(self):
        await self._world.garden.switch()

    async def look_after(self, member):
        """Follows a holon that has moved, and recovers one that is held. Returns its health."""
        world = self._world
        for host in (world.hosts[0], world.hosts[-1]) if member is world.mover else (member.host,):
            with suppress(Down):
                for each in (await host.node.status()).holons:
                    if each.id == member.id and each.health != "moving":
                        member.host = host
                        if each.health == "held" and member.restored_s:
                            await self._recover(member)
                        return each.health
        return "away"

    async def _recover(self, member):
        await self._world.command(member, "recover", lambda holon: holon.recover())
        member.recovered_s.append(trio.current_time())

    async def follow(self, member):
        """Reads a history as it grows, so that what was shown can be held against what is there later."""
        while True:
            host = member.host
            await host.wait_until_up()
            try:
                is_live = False
                while True:
                    page = await member.api.events(after=len(member.shown), wait="1h" if is_live else None)
                    for event in page.events:
                        member.shown[event.seq] = event
                        if is_live and event.type == "message.received":
                            member.seen_live_s[event.data["text"]] = trio.current_time()
                    is_live = True
            except Down:
                pass
            except HolonError:  # it has moved
                await trio.sleep(2)
