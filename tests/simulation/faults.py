"""What goes wrong. Each method is one of plans.FAULTS."""

from contextlib import suppress
from functools import partial
from itertools import count

import trio

from holon_node.api.handles import Holon
from holon_node.assembly.lifetime import running
from holon_node.core.errors import HolonError
from holon_node.core.features import features_of
from holon_node.upkeep.moving import backup_reader, encryption
from tests.kit.homes import PASSPHRASE
from tests.kit.ports import Keyring
from tests.simulation.hosts import Down
from tests.simulation.oracles.compatibility import KINDS
from tests.simulation.world import history_of

RESTORES = 3  # in one run


def older_version(chance):
    """What a node lacks: all that the first release did, or only some of it."""
    is_released = chance.random() < 0.5
    return {each for each in KINDS if is_released or chance.random() < 0.5}


class Faults:
    def __init__(self, world, owners=None):
        self._owners = owners
        self._world, self._chance, self._lan = world, world.chance, world.lan
        self._copies = {}  # by host, the ways to put an earlier disk back
        self._files = count()
        self._restores = 0

    def _host(self):
        return self._chance.choice(self._world.hosts)

    def _seconds(self):
        """Some outlast a link's 30 seconds of silence."""
        return self._chance.choice([0.5, 5, 20, 60]) * self._chance.uniform(0.2, 1)

    def _until(self, what, who=""):
        seconds = self._seconds()
        self._world.trace.note(who, f"fault: {what}", f"{seconds:.1f} s")
        return trio.current_time() + seconds

    async def lose(self):
        self._lan.loss, self._lan.lossy_until = self._chance.choice([0.05, 0.3]), self._until("lossy spell")

    async def delay(self):
        self._lan.lag_s, self._lan.slow_until = self._chance.choice([0.5, 3, 12]), self._until("slow spell")

    async def reset(self):
        """What was on its way is lost, and one end may not be told."""
        if self._lan.open_wires:
            wire = self._chance.choice(list(self._lan.open_wires))
            self._world.trace.note(self._lan.names[wire.owner.ip], "fault: connection reset")
            wire.close(silently=True)
            if self._chance.random() < 0.7:
                wire.other.close(silently=True)

    async def partition(self):
        one, other = self._chance.sample(self._world.hosts, 2)
        shape = self._chance.choice(["one way", "between two", "around one"])
        until = self._until(f"partition {shape}", f"{one.name} {other.name}")
        for each in self._world.hosts if shape == "around one" else [other]:
            self._lan.cuts[one.ip, each.ip] = until
            if shape != "one way":
                self._lan.cuts[each.ip, one.ip] = until

    async def kill(self, host=None):
        (host or self._host()).die("fault: killed")

    async def crash_at_commit(self, host=None):
        spared = [None] * self._chance.choice([0, 0, 1, 2, 3, 6])
        (host or self._host()).store.fuse = [*spared, self._chance.choice(["before", "after"])]

    async def stop(self):
        self._host().begin_to_stop()

    async def fill_disk(self, host=None):
        host = host or self._host()
        host.store.full_until = self._until("disk full", host.name)

    async def jump_clock(self, host=None):
        host = host or self._host()
        if not host.clock.synchronised and self._chance.random() < 0.5:
            self._world.trace.note(host.name, "clock set by NTP")
            host.clock.synchronise()
            return
        by_s = self._chance.choice([-1, 1]) * self._chance.choice([3, 100, 7200, 2 * 86400])
        self._world.trace.note(host.name, "fault: clock jump", f"{by_s} s")
        host.clock.jump(by_s * 1000)

    async def lie(self):
        await self._world.liar.visit()

    async def trouble_device(self):
        await self._world.garden.trouble(self._seconds())

    async def downgrade(self):
        """A node restarts as an older version, or as today's again, while messages are queued for it."""
        sender, to = pair = self._chance.sample(self._world.members, 2)
        to.host.lacks = set() if to.host.lacks else older_version(self._chance)
        self._world.trace.note(to.host.name, "version changed", sorted(to.host.lacks))
        async with trio.open_nursery() as meanwhile:
            if sender.host is not to.host:
                meanwhile.start_soon(self._owners.send_many, pair)
            await trio.sleep(self._chance.choice([0, self._world.plan.hop_s / 3]) * self._chance.random())
            to.host.die("fault: downgraded" if to.host.lacks else "fault: upgraded")

    async def restore(self, host=None):
        """Makes a backup or a plain copy of a disk, or goes back to one."""
        world, chance = self._world, self._chance
        # The manual says not to recover a holon that has moved away since the backup.
        hosts = world.hosts[1:-1] if world.mover else world.hosts
        host = host or chance.choice([*hosts, *self._copies, *self._copies])
        if host in self._copies and chance.random() < 0.75:
            if self._restores < RESTORES and host.repair is None:
                self._restores += 1
                host.repair = partial(self._go_back, host, chance.choice(self._copies[host]))
                host.die("fault: disk lost", power_cut=True)
        elif chance.random() < 0.4:
            world.trace.note(host.name, "disk copied")
            copy = partial(self._put_copy, host, host.store.contents(), host.keys.copy())
            self._copies.setdefault(host, []).append(copy)
        else:
            file = world.folder / f"{next(self._files)}.backup"
            with suppress(Down, HolonError):
                await host.node.backup(str(file), PASSPHRASE)
                world.trace.note(host.name, "backup made")
                self._copies.setdefault(host, []).append(partial(self._put_backup, host, file))

    async def _go_back(self, host, put):
        members = [each for each in (*self._world.members, self._world.keeper) if each and each.host is host]
        before = [await history_of(Holon(host.offline(), each.id)) for each in members]
        while True:
            host.store.full_until, host.store.fuse = 0, []
            try:
                await put()
                break
            except* HolonError as failure:  # its owner makes room, and starts over
                if any(each.code != "storage" for each in failure.exceptions):
                    raise
        for member, old in zip(members, before, strict=True):
            new = await history_of(Holon(host.offline(), member.id))
            kept = next((n for n, pair in enumerate(zip(old, new)) if pair[0] != pair[1]), len(new))  # noqa: B905
            member.forgotten += old[kept:]
            member.shown = {seq: event for seq, event in member.shown.items() if seq <= kept}
            member.restored_s.append(trio.current_time())

    async def _put_copy(self, host, contents, keys):
        self._world.trace.note(host.name, "fault: restored from a plain copy")
        host.store.restore(contents)
        host.keys = keys.copy()

    async def _put_backup(self, host, file):
        self._world.trace.note(host.name, "fault: restored from a backup")
        with file.open("rb") as opened:
            opener = encryption.Opener(opened, encryption.BACKUP, PASSPHRASE, file.name)
            archive = backup_reader.BackupFile(opener, features_of(host.runtime).tables, file.name)
            host.store.restore({})
            host.keys = Keyring(archive.node_key.seed)
            async with running(host.assemble(None, host.equipment)) as runtime:
                await backup_reader.fill(runtime, archive, lambda piece: None)
