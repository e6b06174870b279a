"""Any number of real nodes on an in-memory LAN, in a line: `a, b = await cluster.pair()`."""

import random

import trio

from holon_node.api.direct import Direct
from holon_node.api.handles import Holon, Node
from holon_node.assembly.features import FEATURES
from holon_node.assembly.lifetime import running
from holon_node.core.features import features_of
from holon_node.core.runtime import Runtime
from holon_protocol.identity import node_id_of
from tests.kit.equipment import Broker, Equipment, Hardware
from tests.kit.models import ScriptedModels
from tests.kit.overlay import SYMMETRIC
from tests.kit.ports import Clock, Keyring, Lan, Store

EVERYTHING = "message,task,introduce"


async def settle(seconds=1.0):
    """Mock time: it passes at once, and only when every node has nothing left to do."""
    await trio.sleep(seconds)


class Machine:
    def __init__(self, cluster, keys=None):
        self._cluster = cluster
        self.store = Store()
        self.keys = keys or Keyring(cluster.random.randbytes(32))
        self.clock = Clock()
        self.models = ScriptedModels()
        self.hardware = Hardware()
        self.ip = cluster.lan.new_ip()
        self.id = node_id_of(self.keys.node_key().public)
        self.lacks = set()  # extensions that it does without from its next start, as an older node does
        self.runtime = None
        self.node = Node(self, None)

    async def start(self):
        await self._cluster.nursery.start(self._run)

    async def _run(self, task_status):
        self.network = self._cluster.lan.plug(self.id, self.ip)
        self.equipment = Equipment(self._cluster.broker, self.hardware)
        self.runtime = self.assemble(self.network, self.equipment)
        features = features_of(self.runtime)
        features.extensions = tuple(each for each in features.extensions if each not in self.lacks)
        self._stopping, self._stopped = trio.Event(), trio.Event()
        with trio.CancelScope() as self._scope:
            async with running(self.runtime):
                task_status.started()
                await self._stopping.wait()
        self._stopped.set()

    def assemble(self, network, equipment):
        return Runtime(
            FEATURES,
            store=self.store,
            keys=self.keys,
            clock=self.clock,
            random=self._cluster.random.randbytes,
            network=network,
            models=self.models,
            equipment=equipment,
        )

    async def crash(self):
        """Whatever was not committed is gone."""
        self._cluster.lan.unplug(self.ip)
        self.equipment.kill()
        self._scope.cancel()
        await self._stopped.wait()

    async def stop(self):
        """In good order, as on SIGTERM."""
        self._stopping.set()
        await self._stopped.wait()
        self._cluster.lan.unplug(self.ip)

    async def restart(self):
        await self.crash()
        await self.start()

    async def holon(self, name, **options):
        created = await self.node.new(name, **options)
        return Resident(self, created.name, created.id)

    # It is its handles' transport, so that they outlive a restart.
    async def call(self, *arguments):
        return await Direct(self.runtime).call(*arguments)

    async def feed(self, *arguments):
        await Direct(self.runtime).feed(*arguments)


class Resident(Holon):
    """The Python API's Holon, with what tests often ask of one."""

    def __init__(self, machine, name, id):
        super().__init__(machine, id)
        self.machine = machine
        self.name = name
        self.id = id

    async def history(self, type=None, **wanted):
        events, after = [], 0
        while True:
            page = await self.events(type=type, after=after, **wanted)
            events += page.events
            after = page.cursor
            if not page.more:
                return events

    async def texts(self, type="message.received"):
        return [event.data["text"] for event in await self.history(type)]

    async def peer(self, other):
        return next((peer for peer in await self.peers(all=True) if peer.id == other.id), None)

    async def standing(self):
        return next(each for each in (await self.machine.node.status()).holons if each.id == self.id)

    async def state(self, task):
        return (await self.task.show(task.id)).state


class Cluster:
    def __init__(self, nursery, seed=1):
        self.nursery = nursery
        self.random = random.Random(seed)
        self.lan = Lan()
        self.broker = Broker()

    async def plug(self, relay):
        """Connects one of tests/kit/relays.py to the broker."""
        return await self.nursery.start(relay.run, self.broker.connect)

    async def machine(self):
        machine = Machine(self)
        await machine.start()
        return machine

    async def holon(self, name, **options):
        """On a machine of its own."""
        return await (await self.machine()).holon(name, **options)

    async def connect(self, a, b, allow=EVERYTHING):
        await b.join((await a.invite(allow=allow)).ticket, allow=allow)
        await settle()

    async def pair(self, allow=EVERYTHING):
        a, b = await self.holon("alder"), await self.holon("birch")
        await self.connect(a, b, allow)
        return a, b

    async def hub(self, **serving):
        """A machine that serves anyone as relay and DHT node. Others give its `address` to `network.use`."""
        hub = await self.machine()
        hub.address = (await hub.node.network.serve(**{"allow": ["anyone"], **serving})).serves.addresses[-1]
        return hub

    async def behind_nat(self, name, hub=None, nat=SYMMETRIC, **options):
        holon = await self.holon(name, **options)
        self.lan.nat[holon.machine.ip] = nat
        if hub is not None:
            await holon.machine.node.network.use(hub.address)
            await settle()
        return holon

    def clone(self, resident, contents=None):
        """A copy of its SD card, in another machine that is not yet running."""
        machine = Machine(self, resident.machine.keys.copy())
        machine.store.restore(contents or resident.machine.store.contents())
        return Resident(machine, resident.name, resident.id)
