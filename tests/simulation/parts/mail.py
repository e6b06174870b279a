"""No two members' nodes can reach each other, so all goes through a keeper, which has faults of its own.

The other oracles judge what arrives. This one requires that it arrives by mail alone, unread by the keeper.
"""

from itertools import combinations

import trio

from tests.simulation.oracles import settling
from tests.simulation.parts.part import Part
from tests.simulation.world import Member, history_of

_NAME = "mail"
_SETTLING_S = 1800  # a parcel that the keeper lost is left again after 2 minutes, then 4, then 8


class Mail(Part):
    async def set_up(self):
        world, host = self._world, await self._world.add_host()
        self._is_small = self._chance.random() < 0.4
        config = '[mailbox]\nquota = "64KiB"\n' * self._is_small
        world.keeper = Member("keeper", (await host.node.new("keeper", config=config)).id, host)
        host.store.watch = self._watch
        for member in world.members:
            await member.api.join((await world.keeper.api.invite(allow="mailbox")).ticket)
        await trio.sleep(world.plan.hop_s)
        for member in world.members:
            await member.api.mailbox.use(world.keeper.id)
        await trio.sleep(2 * world.plan.hop_s)  # in which their peers learn of that
        await self._faults.restore(host)  # the first is a copy, to go back to

    def _watch(self, changes):
        for parcel in changes.get("parcel_contents", {}).values():
            self._count("mail: parcels collected or replaced" if parcel is None else "mail: parcels kept")
            if parcel and b"text " in parcel:
                self._world.violate(_NAME, "the keeper can read a parcel")

    def begin_storm(self):
        world = self._world
        world.lan.apart = {each.ip for each in world.hosts if each is not world.keeper.host}
        for wire in list(world.lan.open_wires):
            if {wire.owner.ip, wire.remote_ip} <= world.lan.apart:
                wire.close()

    async def work(self):
        """The recipient is off while the sender writes. Then the sender goes off, or the keeper fails."""
        world, chance, faults = self._world, self._chance, self._faults
        sender, to = pair = chance.sample(world.members, 2)
        if sender.host is not to.host:
            to.host.die("switched off", power_cut=False, down_s=10)
            if self._is_small and chance.random() < 0.4:
                await self._overfill(pair)
            if chance.random() < 0.4:  # it is left in time, and expires at the keeper
                await self._owners.send(pair, expires=8)
            await chance.choice([self._owners.send, self._owners.send, self._owners.send_many])(pair)
            await trio.sleep(chance.uniform(5, 9))
        if not world.is_stormy:
            return
        if chance.random() < 0.4:
            sender.host.die("switched off", power_cut=False, down_s=chance.uniform(5, 15))
        else:
            fault = chance.choice([faults.kill, faults.crash_at_commit, faults.fill_disk, faults.restore])
            world.trace.note("keeper", f"fault at the keeper: {fault.__name__}")
            await fault(world.keeper.host)
        await self._owners.look_after(world.keeper)

    async def _overfill(self, pair):
        """One sender may fill half of a mailbox."""
        for _ in range(3):
            await self._owners.send(pair, is_large=True)

    async def end_storm(self):
        world = self._world
        # A restored holon may need to connect again, for which a ticket or a meeting is the way.
        pairs = [pair for pair in combinations(world.members, 2) if not any(e.restored_s for e in pair)]
        deadline, wait_s = trio.current_time() + _SETTLING_S, world.plan.hop_s
        while True:
            await trio.sleep(wait_s := min(2 * wait_s, 30))
            await self._owners.look_after(world.keeper)
            if not (problems := await settling.unrest(world, self._owners, pairs)):
                break
            if trio.current_time() > deadline:
                world.violate(_NAME, f"by mail alone, {problems[0][1]}")
                break
        for member in world.members:
            strangers = {each.id for each in world.members if each.host is not member.host}
            events = [each for each in await history_of(member.api) if each.source in strangers]
            self._count("mail: messages received", sum(each.type == "message.received" for each in events))
        world.lan.apart = set()

    async def check(self, views):
        for each in (await self._world.keeper.api.verify()).holons:
            if each.problem:
                yield "chains", f"keeper: {each.problem}"
