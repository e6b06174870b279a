"""A held holon's plugins stand still, and start again where it settles or recovers."""

from contextlib import suppress
from functools import partial

from holon_node.automation.sandbox import records
from holon_node.automation.sandbox.capabilities import timers
from holon_node.automation.sandbox.mounted_plugin import Mount
from holon_node.automation.sandbox.mounts import Mounts
from holon_node.core import history
from holon_node.core.errors import HolonError
from holon_node.core.runtime import Runtime
from holon_node.core.steps import Entry, Scope, Step


def _mounts_of(runtime: Runtime, holon_id: str) -> list[Mount]:
    return [mount for (holon, _), mount in runtime.part(Mounts).all.items() if holon == holon_id]


def busy(scope: Scope) -> str | None:
    return next(
        (f"the plugin {m.name} is working" for m in _mounts_of(scope.runtime, scope.id) if m.busy), None
    )


def hold(step: Step, entry: Entry) -> None:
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
