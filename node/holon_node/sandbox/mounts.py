"""All of a node's mounted plugins, and the one way to call one."""

from functools import partial
from typing import Any

import trio

from holon_node.core.errors import HolonError
from holon_node.core.holons import all_holons
from holon_node.core.runtime import Runtime
from holon_node.core.steps import Scope
from holon_node.sandbox import records, watching
from holon_node.sandbox.callers import Caller
from holon_node.sandbox.mount import Mount
from holon_plugins import Effect, Usage

DEPTH = 8  # of plugins that call plugins


class _Redeclared(Exception):
    """The plugin was replaced while a call waited, and the function now has another effect."""


class Mounts:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._nursery: trio.Nursery | None = None
        self._serving = trio.Event()
        self.all: dict[tuple[str, str], Mount] = {}

    async def run(self) -> None:
        try:
            async with trio.open_nursery() as self._nursery:
                self._serving.set()
                for holon in all_holons(self._runtime.view):
                    for each in list(records.installed(Scope(self._runtime, self._runtime.view, holon.id))):
                        self.watch(await self.mount(holon.id, each.name))
                await trio.sleep_forever()
        finally:
            for mount in self.all.values():
                mount.replace_with(None)

    async def mount(self, holon_id: str, name: str) -> Mount:
        """Costs nothing until it is called or watched."""
        if self._nursery is None:
            await self._serving.wait()
        assert self._nursery is not None
        if (key := (holon_id, name)) not in self.all:
            self.all[key] = Mount(self._runtime, holon_id, name, self._nursery, self.call, watching.pump)
        return self.all[key]

    def watch(self, mount: Mount) -> None:
        """Ends the watching of an earlier version, and begins that of the stored one."""
        mount.watching.cancel()
        mount.watching = trio.CancelScope()
        scope = mount.call.scope()
        if records.get(scope, mount.name) and (manifest := records.manifest_of(scope, mount.name)).handlers:
            mount.nursery.start_soon(watching.watch, mount, manifest, mount.watching)

    def drop_if_unused(self, mount: Mount) -> None:
        if not mount.busy and records.get(mount.call.scope(), mount.name) is None:
            self.all.pop((mount.call.holon_id, mount.name), None)

    async def call(
        self,
        caller: Caller,
        plugin: str,
        function: str,
        arguments: dict[str, Any],
        usage: Usage | None = None,
    ) -> Any:
        """The plugin then acts with its own grants. Raises HolonError, or the plugin's Failure."""
        name = f"plugins.{plugin}.{function}"
        if plugin in caller.within or len(caller.within) >= DEPTH:
            chain = " > ".join((*caller.within, plugin))
            fix = f"A plugin takes one call at a time, and a chain may be {DEPTH} long."
            raise HolonError("refused", f"These calls would wait for each other: {chain}.", fix)

        def permitted_effect() -> Effect:
            caller.require(name)
            declared = records.manifest_of(caller.call.scope(), plugin).function(function)
            if declared.effect != "read":
                caller.check_may_change(name)
            return declared.effect

        async def work(mount: Mount, effect: Effect) -> Any:
            # Again, because grants and versions change while a call waits.
            if permitted_effect() == "once" != effect:
                raise _Redeclared
            return await mount.invoke(function, arguments, caller, usage or Usage())

        while True:
            effect = permitted_effect()
            mount = await self.mount(caller.call.holon_id, plugin)
            try:
                act = partial(mount.in_turn, partial(work, mount, effect))
                return await caller.perform(name, arguments, effect, act)
            except _Redeclared:
                continue


async def run_mounts(runtime: Runtime) -> None:
    await runtime.part(Mounts).run()
