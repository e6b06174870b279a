"""A machine of the test kit that keeps a real home: its store and its keys. Its LAN stays in memory."""

from contextlib import closing, contextmanager
from unittest.mock import patch

import trio

from holon_node.adapters.store.claim import claim
from holon_node.adapters.store.database import Database
from holon_node.adapters.store.keyfiles import KeyFiles
from holon_node.assembly.features import FEATURES
from holon_node.core.features import Features, features_of
from holon_node.core.home import Home
from holon_node.core.operations import Call
from holon_node.core.tables import key_range
from tests.kit.cluster import Machine
from tests.kit.equipment import Equipment

DECLARED = Features(FEATURES)


async def inline(work, *arguments):
    """Mock time would leap ahead while the work was on its thread."""
    return work(*arguments)


class _Unhurried:
    """A commit takes as much mock time as one of the test kit's."""

    def __init__(self, store):
        self._store = store

    def __getattr__(self, name):
        return getattr(self._store, name)

    async def commit(self, changes):
        await trio.sleep(0.001)
        await self._store.commit(changes)


class Homestead(Machine):
    without = ()  # services that it does not run

    def assemble(self, network, equipment):
        runtime = super().assemble(network, equipment)
        runtime.disk = self.store
        features_of(runtime).services = [
            each for each in features_of(runtime).services if each not in self.without
        ]
        return runtime


@contextmanager
def opened(cluster, path, ip):
    """A machine that is not yet running."""
    home = Home(path)
    with claim(home), patch("holon_node.adapters.store.worker.run", inline):
        machine = Homestead(cluster, KeyFiles(home.keys, first_use=not any(home.store.iterdir())))
        with closing(Database(home.store, DECLARED.tables)) as store:
            machine.store, machine.ip = _Unhurried(store), ip
            machine.clock.synchronised = True
            yield machine


def rows_of(store):
    """Every row, decoded, by table."""
    return {
        name: [table.decode(raw) for _, raw in store.scan(name, *key_range(b"", None), False)]
        for name, table in DECLARED.tables.items()
    }


@contextmanager
def at_rest(cluster, machine):
    """Gives a function that asks a stopped machine. It answers as HTTP would, and stores nothing."""
    network = cluster.lan.plug(machine.id, machine.ip)
    runtime = machine.assemble(network, Equipment(cluster.broker, machine.hardware))

    async def ask(name, acting, arguments):
        operation = DECLARED.operations[name]
        return operation.result.dump_python(
            await operation.run(Call(runtime, acting), arguments), mode="json"
        )

    try:
        yield ask
    finally:
        cluster.lan.unplug(machine.ip)
