"""A machine that can die at any instant, with a disk that can fill and a clock that can be wrong."""

import trio

from holon_node.api.direct import Direct
from holon_node.assembly.lifetime import running
from holon_node.core.features import features_of
from tests.kit import ports
from tests.kit.cluster import Machine
from tests.kit.equipment import Equipment
from tests.simulation.oracles.compatibility import KINDS


class Down(Exception):
    """The node died before it answered, so the command may or may not have been stored."""


class Clock(ports.Clock):
    def __init__(self):
        super().__init__()
        self.synchronised = True
        self.has_jumped = False

    def jump(self, by_ms):
        self.has_jumped = True
        self.set(max(0, self.time_ms() + by_ms))
        self.synchronised = False

    def synchronise(self):
        self.set(ports.START_MS + round(trio.current_time() * 1000))
        self.synchronised = True

    def reboot(self, boot):
        time_ms, self.boot = self.time_ms(), boot
        self.slept_ms -= self.steady_ms()
        self.set(time_ms)


class Disk(ports.Store):
    def __init__(self, host):
        super().__init__()
        self._host = host
        self.full_until = 0
        self.watch = lambda changes: None  # is shown each commit
        self.fuse = []  # for each of the next commits: None, or whether to die "before" or "after" it

    async def commit(self, changes):
        host, world = self._host, self._host.world
        if world.plan.flush_s:  # on a quick disk, the real store commits without letting another task run
            await trio.sleep(world.plan.flush_s * world.luck.random())
        self.full = trio.current_time() < self.full_until
        dies = self.fuse.pop(0) if self.fuse and not self.full else None
        if dies == "before":
            host.die("fault: crash before a commit")
        await trio.lowlevel.checkpoint_if_cancelled()
        if self.full:
            world.trace.note(host.name, "fault: commit refused")
        self.apply(changes)
        self.watch(changes)
        world.trace.committed(host.name, changes)
        if dies == "after":
            host.die("fault: crash after a commit")
        await trio.lowlevel.checkpoint_if_cancelled()

    def free_bytes(self):
        self.full = trio.current_time() < self.full_until
        return super().free_bytes()


class Host(Machine):
    def __init__(self, world, name):
        super().__init__(world)
        self.world, self.name = world, name
        self.store, self.clock = Disk(self), Clock()
        self.clock.boot = name.encode()
        self.is_up = False
        self.lives = 0
        self.outages = []  # [from, until], on trio's clock
        self.power_cuts_s = []
        self.repair = None  # what its owner does to it before it next starts
        self._down_s = 0
        self._calls = {}
        self._started = trio.Event()
        self._pause = trio.CancelScope()
        world.lan.names[self.ip] = name

    async def live(self):
        while True:
            await self._run_once()
            with trio.move_on_after(self._down_s) as self._pause:
                await trio.sleep_forever()
            await trio.sleep(0.01)
            if self.repair:
                await self.repair()
                self.repair = None
            self.outages[-1][1] = trio.current_time()
            self.world.trace.note(self.name, "starts")

    async def _run_once(self):
        self.network = self.world.lan.plug(self.id, self.ip)
        self.equipment = Equipment(self.world.broker, self.hardware)
        self.runtime = self.assemble(self.network, self.equipment)
        self._take_out_what_it_lacks()
        self._stopping = trio.Event()
        with trio.CancelScope() as self._scope:
            async with running(self.runtime):
                self.is_up = True
                self.lives += 1
                self._started.set()
                await self._stopping.wait()
        self.die("stopped in good order", power_cut=False)

    def _take_out_what_it_lacks(self):
        features, self.network.lacks = features_of(self.runtime), frozenset(self.lacks)
        features.extensions = tuple(each for each in features.extensions if each not in self.lacks)
        for lacked in self.lacks:
            for kind in KINDS[lacked]:
                del features.envelopes[kind]

    def die(self, why, *, power_cut=None, down_s=None):
        """At once: nothing that the process still does reaches the disk, the network or a device."""
        if not self.is_up:
            return
        luck = self.world.luck
        power_cut = luck.random() < 0.4 if power_cut is None else power_cut
        self._down_s = luck.choice([0, 0.5, 3, 15, 40]) * luck.random() * self.world.is_stormy
        self._down_s = down_s or self._down_s
        self.world.trace.note(self.name, why, "(power cut)" * power_cut)
        self.is_up, self._started = False, trio.Event()
        self.outages.append([trio.current_time(), None])
        self.world.lan.unplug(self.ip, silently=power_cut)
        self.equipment.kill()
        for scope in (self._scope, *self._calls):
            scope.cancel()
        if power_cut:
            self.power_cuts_s.append(trio.current_time())
            self.hardware.levels.clear()
            self.clock.reboot(b"%s boot %d" % (self.name.encode(), self.lives))
            if luck.random() < 0.5 and self.world.is_stormy:  # it has no clock battery
                self.clock.jump(-luck.choice([round(self._down_s * 1000), 3_600_000, ports.START_MS]))

    def begin_to_stop(self):
        self._stopping.set()

    def heal(self):
        self.store.full_until, self.store.fuse = 0, []
        self.clock.synchronise()
        self._pause.cancel()

    async def wait_until_up(self):
        while not self.is_up:
            await self._started.wait()

    async def call(self, *arguments):
        return await self.while_up(lambda transport: transport.call(*arguments))

    async def while_up(self, work):
        """`work` is given a transport to the node, and dies with it."""
        if self.is_up:
            with trio.CancelScope() as scope:
                self._calls[scope] = None
                try:
                    return await work(Direct(self.runtime))
                finally:
                    del self._calls[scope]
        raise Down

    def offline(self):
        """A transport to what is on its disk, as for a command on a stopped node."""
        return Direct(self.assemble(None, Equipment(self.world.broker, self.hardware)))
