"""All of a node's mounted plugins: the one way to call one, and what happens to them when a holon moves."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import trio

from holon_node.automation.sandbox import bridges, handler_triggers, records
from holon_node.automation.sandbox.capabilities import timers
from holon_node.automation.sandbox.mounted_plugin import TIDYING, Mount
from holon_node.automation.sandbox.policy import Caller
from holon_node.core import history
from holon_node.core.damage import Damaged, retry_on_damage
from holon_node.core.errors import HolonError
from holon_node.core.holons import all_holons
from holon_node.core.runtime import Runtime
from holon_node.core.steps import Entry, Scope, Step
from holon_plugins import Cancellation, Effect, Usage


class _Redeclared(HolonError):
    """The plugin was replaced while a call waited, and the function has become `once`."""


class Mounts:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._nursery: trio.Nursery | None = None
        self._serving = trio.Event()
        self._waits_for: dict[Mount, Mount] = {}
        self.all: dict[tuple[str, str], Mount] = {}

    async def run(self) -> None:
        try:
            async with trio.open_nursery() as self._nursery:
                self._serving.set()
                await retry_on_damage(self._start_all)
                await trio.sleep_forever()
        finally:
            for mount in self.all.values():
                mount.replace_with(None)

    async def _start_all(self) -> None:
        for holon in all_holons(self._runtime.view):
            with suppress(Damaged):
                self.start(holon.id)

    def start(self, holon_id: str) -> None:
        if self._nursery is not None:
            for each in list(records.installed(Scope(self._runtime, self._runtime.view, holon_id))):
                self.watch(self._mounted(holon_id, each.name))

    async def mount(self, holon_id: str, name: str) -> Mount:
        """Returns the plugin's mount, which loads no instance until it is called or watched."""
        if self._nursery is None:
            await self._serving.wait()
        return self._mounted(holon_id, name)

    def _mounted(self, holon_id: str, name: str) -> Mount:
        assert self._nursery is not None
        if (key := (holon_id, name)) not in self.all:
            self.all[key] = Mount(
                self._runtime, holon_id, name, self._nursery, self.call, handler_triggers.deliver_data
            )
        return self.all[key]

    def watch(self, mount: Mount) -> None:
        """Stops triggering the handlers of an earlier version, and starts on those of the stored one."""
        mount.watching.cancel()
        mount.watching = trio.CancelScope()
        scope = mount.call.scope()
        if scope.holon.hold is not None or scope.holon.retired:
            return
        if records.get(scope, mount.name) and (manifest := records.manifest_of(scope, mount.name)).handlers:
            mount.nursery.start_soon(handler_triggers.watch, mount, manifest, mount.watching)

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
        permitted_effect = partial(caller.check_plugin_call, plugin, function)

        async def work(mount: Mount, effect: Effect, cancellation: Cancellation) -> Any:
            # Again, because grants and versions change while a call waits.
            if permitted_effect() == "once" != effect:
                raise _Redeclared("refused", f"{name} has changed its effect.")
            # A child's cause is an event of its own history, which means nothing in its parent's.
            by = caller if mount.call.holon_id == caller.call.holon_id else replace(caller, call=mount.call)
            return await mount.invoke(function, arguments, by, usage or Usage(), cancellation)

        async def act(effect: Effect) -> Any:
            mount = await self.mount(caller.plugin_scope().id, plugin)
            cancellation = Cancellation(TIDYING)
            try:
                with self._waiting(caller, mount):
                    return await mount.in_turn(partial(work, mount, effect, cancellation))
            finally:
                # A caller that has merely stopped waiting did not ask for half of an effect.
                if caller.is_cancelled():
                    cancellation.request()

        if (bridge := bridges.bridge_to(caller.call.scope(), plugin)) is not None:
            caller.require(name)
            # Before the call is journalled, so that a failure to connect never leaves it in doubt.
            await bridge.prepare(caller.call.holon_id, plugin, function)
            bridged = partial(bridges.call, bridge, caller.call.scope(), plugin, function, arguments)
            return await caller.perform(name, arguments, permitted_effect(), bridged)
        while True:
            effect = permitted_effect()
            with suppress(_Redeclared):
                return await caller.perform(name, arguments, effect, partial(act, effect))

    @contextmanager
    def _waiting(self, caller: Caller, wanted: Mount) -> Iterator[None]:
        """A plugin takes one call at a time, so a ring of them that wait for each other would never move."""
        own = self.all.get((caller.call.holon_id, caller.holder or ""))
        if own is None:
            yield
            return
        chain = [own, wanted]
        while chain[-1] is not own and chain[-1] in self._waits_for:
            chain.append(self._waits_for[chain[-1]])
        if chain[-1] is own:
            ring = " > ".join(each.name for each in chain)
            raise HolonError("refused", f"These calls would wait for each other: {ring}.", "Break the ring.")
        self._waits_for[own] = wanted
        try:
            yield
        finally:
            del self._waits_for[own]


async def run_mounts(runtime: Runtime) -> None:
    await runtime.part(Mounts).run()


def _mounts_of(runtime: Runtime, holon_id: str) -> list[Mount]:
    return [mount for (holon, _), mount in runtime.part(Mounts).all.items() if holon == holon_id]


def busy(scope: Scope) -> str | None:
    return next(
        (f"the plugin {m.name} is working" for m in _mounts_of(scope.runtime, scope.id) if m.busy), None
    )


def hold(step: Step, entry: Entry) -> None:
    """A held holon's plugins are stopped. They start again on the node where it settles or recovers."""
    step.transaction.after_commit((hold, step.id), partial(_stop, step.runtime, step.id, forget=False))


def leave(step: Step, entry: Entry) -> None:
    step.transaction.after_commit((leave, step.id), partial(_stop, step.runtime, step.id, forget=True))


def _stop(runtime: Runtime, holon_id: str, *, forget: bool) -> None:
    for mount in _mounts_of(runtime, holon_id):
        mount.watching.cancel()
        mount.nursery.start_soon(_unload, mount)
        if forget:
            del runtime.part(Mounts).all[holon_id, mount.name]


async def _unload(mount: Mount) -> None:
    async def unload() -> None:
        mount.replace_with(None)
        mount.call.runtime.signals.fire(mount)

    with suppress(HolonError):
        await mount.in_turn(unload, bounded=False)


def settle(step: Step, entry: Entry) -> None:
    step.transaction.after_commit((settle, step.id), partial(step.runtime.part(Mounts).start, step.id))


def recover(step: Step, entry: Entry) -> None:
    for plugin in list(records.installed(step)):
        if names := timers.drop_due(step, plugin.name):
            text = f"The plugin {plugin.name} skips timers that may have fired before: {', '.join(names)}."
            data = {"name": plugin.name, "timers": names, "text": text}
            history.record(step, Entry("plugin.timers_skipped", data, (*records.STREAMS, history.ALERTS)))
    settle(step, entry)
