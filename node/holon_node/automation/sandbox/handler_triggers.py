"""Wakes a plugin's handlers: at its start, at intervals, for timers, and for data on its sockets."""

from base64 import b64encode
from contextlib import suppress
from functools import partial
from typing import Any

import trio

from holon_node.automation.sandbox import grants
from holon_node.automation.sandbox.capabilities import timers
from holon_node.automation.sandbox.grant_syntax import covers
from holon_node.automation.sandbox.mounted_plugin import Instance, Mount, backoff_s
from holon_node.automation.sandbox.open_sockets import Connection
from holon_node.core.damage import Damaged, retry_on_damage
from holon_node.core.errors import HolonError, unwrapped
from holon_node.core.signals import cut_short_by
from holon_plugins import Failure, Handler, Manifest, Usage

# The share of one CPU core that a plugin's handlers may use together. A pause under BURST_S is put off.
SHARE = 0.2
BURST_S = 1.0

_RETRY_S = 5.0  # after the node itself could not go on, as on a full disk


async def watch(mount: Mount, manifest: Manifest, scope: trio.CancelScope) -> None:
    """Runs until the plugin is replaced or removed. Nothing here polls."""
    with scope:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(_keep_started, mount)
            for handler in manifest.handlers:
                if handler.on == "interval":
                    nursery.start_soon(_repeat, mount, handler)
                elif handler.on == "timer":
                    nursery.start_soon(retry_on_damage, _deliver_timers, mount, handler)


def _granted_topic(mount: Mount) -> tuple[str, str, str]:
    return grants.topic(mount.call.holon_id, mount.name)


async def _keep_started(mount: Mount) -> None:
    signals = mount.call.runtime.signals
    while True:
        while mount.instance is not None:
            await signals.wait(mount)
        with trio.move_on_at(mount.restart_at):
            await signals.wait(_granted_topic(mount))
            mount.restart_at = 0.0  # the grant may be what it lacked
        try:
            with suppress(Failure):  # the mount has recorded it
                await mount.in_turn(mount.serving, bounded=False)
        except HolonError as error:
            if error.code != "refused":  # which only repeats the problem that it has
                mount.problem = f"in its start: {error}"
            await trio.sleep(_RETRY_S)


async def _wake(
    mount: Mount, handler: Handler, arguments: dict[str, Any], in_a_row: int, only: Instance | None = None
) -> bool | None:
    """Whether the handler went well; None if there was no instance to run it."""
    usage, watching = Usage(), mount.watching

    async def work() -> bool | None:
        instance = mount.instance
        # The plugin may have been replaced, or restarted, while this waited for its turn.
        if instance is None or (instance is not only if only else watching is not mount.watching):
            return None
        try:
            await mount.handle(instance, handler, arguments, usage)
        except Failure as failure:
            # After a failed poll the instance is sound. After lost data its stream is not.
            if instance.plugin.alive and handler.on != "data":
                await mount.report(failure, handler.name, in_a_row + 1)
            else:
                await mount.end(failure, handler.name)
            return False
        finally:
            mount.keep_output(usage)
        if in_a_row:
            mount.problem = None
        return True

    try:
        went_well = await mount.in_turn(work, bounded=False)
    except HolonError:
        await trio.sleep(_RETRY_S)
        return None
    mount.rested_at = max(mount.rested_at, trio.current_time()) + usage.cpu_s / SHARE
    await trio.sleep_until(mount.rested_at - BURST_S)
    return went_well


async def _started(mount: Mount) -> None:
    while mount.instance is None:
        await mount.call.runtime.signals.wait(mount)


async def _repeat(mount: Mount, handler: Handler) -> None:
    assert handler.seconds is not None
    failures = 0
    while True:
        await _started(mount)
        if (went_well := await _wake(mount, handler, {}, failures)) is None:
            continue
        failures = 0 if went_well else failures + 1
        topics = [_granted_topic(mount)] if failures else []  # a grant may be what it lacked
        with trio.move_on_after(max(handler.seconds, backoff_s(failures))):
            await mount.call.runtime.signals.wait(*topics)


async def _deliver_timers(mount: Mount, handler: Handler) -> None:
    call, failures = mount.call, 0
    while True:
        await _started(mount)
        scope = call.scope()
        due = next((each for each in timers.pending(scope, mount.name) if each.fired), None)
        if due is None or not covers(grants.granted_to(scope, mount.name), "timers"):
            await call.runtime.signals.wait(timers.topic(call.holon_id, mount.name), _granted_topic(mount))
            continue
        done = partial(timers.handled, plugin=mount.name, timer=due)
        # A timer whose handler failed is removed too, or it would block those behind it.
        if (went_well := await _wake(mount, handler, {"name": due.name}, failures)) is not None:
            failures = 0 if went_well else failures + 1
            try:
                await call.decide(done)
            except HolonError:
                await trio.sleep(_RETRY_S)


async def deliver_data(mount: Mount, instance: Instance, number: int, connection: Connection) -> None:
    """Reads only as fast as the handler takes it, so a fast sender fills no queue here."""
    handler = instance.plugin.manifest.handler("data")
    assert handler is not None
    while True:
        try:
            data = await _receive_while_granted(mount, connection)
        except trio.ClosedResourceError:
            return
        except Damaged:  # a grant that cannot be read is no grant
            data = b""
        if number not in instance.sockets.open:
            return
        if not data:
            instance.sockets.close(number)
            await trio.sleep(backoff_s(2))  # a handler that connects again at once must not spin
        arguments = {"socket": number, "data": b64encode(data).decode()}
        if not await _wake(mount, handler, arguments, 0, only=instance) or not data:
            return


async def _receive_while_granted(mount: Mount, connection: Connection) -> bytes:
    """A revocation reads as a hang-up, and does not wait for the other side to speak."""

    def granted() -> bool:
        held = grants.granted_to(mount.call.scope(), mount.name)
        return covers(held, connection.permission, connection.where)

    async def revocation() -> None:
        while granted():
            await mount.call.runtime.signals.wait(_granted_topic(mount))

    data = b""
    with unwrapped():
        async with cut_short_by(revocation):
            with suppress(OSError):
                data = await connection.receive()
    return data if granted() else b""
