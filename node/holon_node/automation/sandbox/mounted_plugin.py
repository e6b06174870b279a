"""One plugin's instance: it takes calls in turn, and is started again, with back-off, when it dies."""

from __future__ import annotations

import logging
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import Any, Literal, TypeVar

import outcome
import trio

from holon_node.automation.sandbox import grants, records
from holon_node.automation.sandbox.engine import Engine
from holon_node.automation.sandbox.host import CallPlugin, host_for
from holon_node.automation.sandbox.open_sockets import Connection, Sockets
from holon_node.automation.sandbox.policy import CALLS_WHILE_LOADING, Caller, RateLimit
from holon_node.automation.sandbox.settings import limits_of
from holon_node.core import history
from holon_node.core.errors import HolonError
from holon_node.core.operations import Call
from holon_node.core.runtime import Runtime
from holon_node.core.steps import Entry
from holon_plugins import Cancellation, Effect, Failure, Handler, Host, Plugin, PluginFile, Refusal, Usage

T = TypeVar("T")

WAITING = 4096  # calls, for one plugin
FIRST_BACKOFF_S = 0.5
LONGEST_BACKOFF_S = 300.0
CALLS_WAIT_S = 5.0  # how long calls wait for a restart. If it is further off, they are refused
HEALTHY_AFTER_S = 60.0  # an instance that lived this long starts the back-off afresh
OUTPUT_LINES = 50
# What a call may still do once it is cancelled. None of it reaches outside the plugin.
TIDYING = (
    "saved.get",
    "saved.scan",
    "saved.count",
    "saved.change",
    "timers.cancel",
    "socket.close",
    "zone",
    *("archive.read", "archive.source", "archive.code"),  # so that no import is left half done
)

State = Literal["idle", "running", "restarting"]

log = logging.getLogger(__name__)


def backoff_s(failures: int) -> float:
    """After its first failure a plugin restarts at once."""
    return 0.0 if failures < 2 else min(FIRST_BACKOFF_S * 2.0 ** min(failures - 2, 20), LONGEST_BACKOFF_S)


class Instance:
    """A loaded plugin, with the sockets that end when it does."""

    def __init__(self, plugin: Plugin) -> None:
        self.plugin = plugin
        self.sockets = Sockets()
        self.since = trio.current_time()

    def close(self) -> None:
        self.plugin.close()
        self.sockets.close_all()


class Mount:
    def __init__(
        self,
        runtime: Runtime,
        holon_id: str,
        name: str,
        nursery: trio.Nursery,
        call_plugin: CallPlugin,
        deliver_data: Callable[[Mount, Instance, int, Connection], Awaitable[None]],
    ) -> None:
        self.name = name
        self.call = Call(runtime, holon_id, f"plugin:{name}")
        self.nursery = nursery
        self.instance: Instance | None = None
        self.failures = 0  # in a row
        self.restart_at = 0.0
        self.rested_at = 0.0  # until when its handlers pause, to stay within their share of the CPU
        self.problem: str | None = None
        self.output: deque[str] = deque(maxlen=OUTPUT_LINES)
        self.watching = trio.CancelScope()
        self._call_plugin = call_plugin
        self._deliver_data = deliver_data
        self._rate_limit = RateLimit()
        # A plugin that fails every other time is never failing "in a row", so its reports need a limit too.
        self._reports = RateLimit(at_once=20, per_s=1 / 600)
        self._turn = trio.Semaphore(1)  # first come, first served
        self._in_line = 0

    @property
    def state(self) -> State:
        return "running" if self.instance else "restarting" if self.failures else "idle"

    @property
    def busy(self) -> bool:
        return self._in_line > 0

    async def in_turn(self, work: Callable[[], Awaitable[T]], *, bounded: bool = True) -> T:
        """Runs `work` after all that was queued before it.

        Once begun, it finishes even if its caller is cancelled, since other callers share the instance.
        A function's call is stopped through the `Cancellation` that `invoke` takes.
        """
        if bounded and self._in_line >= WAITING:
            raise HolonError("refused", f"{WAITING:,} calls are waiting for {self.name}.", "Try again later.")
        results: list[outcome.Outcome[T]] = []
        done = trio.Event()

        async def run() -> None:
            try:
                results.append(outcome.Value(await work()))
            except (HolonError, Failure) as error:
                results.append(outcome.Error(error))
            except Exception as error:  # such as no thread to be had. It must not take the node down
                log.exception("The node failed while %s was working", self.name)
                fault = HolonError("internal", f"The node failed: {error!r}.", "See its log.")
                results.append(outcome.Error(fault))
            finally:
                self._in_line -= 1
                self._turn.release()
                done.set()

        self._in_line += 1
        try:
            await self._turn.acquire()
        finally:
            self._in_line -= 1
        try:
            self.nursery.start_soon(run)
        except RuntimeError:  # its nursery has closed
            self._turn.release()
        else:
            self._in_line += 1
            await done.wait()
        if not results:
            raise HolonError("interrupted", f"The node stopped while {self.name} was working.")
        return results[0].unwrap()

    # The methods below are called only through `in_turn`.

    async def load(self, file: PluginFile, usage: Usage) -> Instance:
        """A file's top level may only read `saved`, so trying a new version changes nothing."""
        # Its grants are given only once it has loaded, so here it lacks `saved` only if that was revoked.
        granted = () if grants.is_declined(self.call.scope(), self.name, "saved") else ("saved",)
        answer = host_for(
            replace(self._caller("read"), holder=None, granted=lambda _: granted), self._call_plugin
        )

        async def host(name: str, arguments: dict[str, Any]) -> Any:
            if name not in CALLS_WHILE_LOADING:
                fix = "Move it into a function, or into an @on_start handler."
                raise Refusal("refused", f"{name} cannot be called while a plugin loads. {fix}")
            return await answer(name, arguments)

        sandbox = self.call.runtime.part(Engine).sandbox
        instance = Instance(await sandbox.load(file, host, limits_of(self.call.scope()), usage))
        instance.sockets.replaces = lambda: self.instance.sockets if self.instance else None
        if instance.plugin.manifest.handler("data"):
            instance.sockets.watch = partial(self.nursery.start_soon, self._deliver_data, self, instance)
        return instance

    async def begin(self, instance: Instance, usage: Usage) -> None:
        if (handler := instance.plugin.manifest.handler("start")) is not None:
            await self.handle(instance, handler, {}, usage)

    async def serving(self) -> Instance:
        """Starts an instance if there is none."""
        if self.instance is None:
            if (left_s := self.restart_at - trio.current_time()) > CALLS_WAIT_S:
                problem = f"{self.name} keeps failing, and starts again in {left_s:.0f} s: {self.problem}"
                raise HolonError("refused", problem, "Wait, or add a corrected version.")
            await trio.sleep_until(self.restart_at)
            scope, usage, instance = self.call.scope(), Usage(), None
            file = records.file_of(scope, self.name, records.find(scope, self.name).current)
            try:
                instance = await self.load(file, usage)
                await self.begin(instance, usage)
            except BaseException as error:
                if instance is not None:
                    instance.close()
                if isinstance(error, Failure):
                    await self._failed(error, "its start")
                raise
            finally:
                self.keep_output(usage)
            self.instance = instance
            self.call.runtime.signals.fire(self)
        return self.instance

    async def invoke(
        self, function: str, arguments: dict[str, Any], by: Caller, usage: Usage, cancellation: Cancellation
    ) -> Any:
        instance = await self.serving()
        if cancellation.requested:  # while the instance started
            return None
        effect = instance.plugin.manifest.function(function).effect
        answer = self._host(instance, effect, by, is_cancelled=lambda: cancellation.requested)
        allowed, used_socket = limits_of(self.call.scope()), False

        async def host(name: str, arguments: dict[str, Any]) -> Any:
            nonlocal used_socket
            used_socket |= name in ("socket.send", "socket.receive")
            return await answer(name, arguments)

        try:
            value = await instance.plugin.call(function, arguments, host, allowed, usage, cancellation)
        except Failure as failure:
            if not instance.plugin.alive and not cancellation.requested:
                await self.end(failure, function)
            raise
        finally:
            self.keep_output(usage)
            # After half an exchange on a socket, the next call would read this one's answer.
            if cancellation.requested and (used_socket or not instance.plugin.alive):
                self.replace_with(None)  # which is no failure of the plugin's, so it starts again at once
                self.call.runtime.signals.fire(self)
        self.failures = 0
        return value

    async def handle(
        self, instance: Instance, handler: Handler, arguments: dict[str, Any], usage: Usage
    ) -> None:
        host = self._host(instance, "once")
        await instance.plugin.handle(handler, arguments, host, limits_of(self.call.scope()), usage)

    def replace_with(self, instance: Instance | None) -> None:
        if self.instance is not None:
            self.instance.close()
        self.instance, self.failures, self.restart_at, self.problem = instance, 0, 0.0, None

    async def end(self, failure: Failure, during: str) -> None:
        assert self.instance is not None
        if trio.current_time() - self.instance.since >= HEALTHY_AFTER_S:
            self.failures = 0
        self.instance.close()
        self.instance = None
        await self._failed(failure, during)

    async def _failed(self, failure: Failure, during: str) -> None:
        self.failures += 1
        self.restart_at = trio.current_time() + backoff_s(self.failures)
        self.call.runtime.signals.fire(self)
        await self.report(failure, during, self.failures)

    async def report(self, failure: Failure, during: str, in_a_row: int) -> None:
        """Records the 1st, 2nd, 4th, 8th... failure, so that a broken plugin cannot fill the history."""
        where = "" if failure.line is None else f", line {failure.line}"
        self.problem = f"in {during}{where}: {failure.message}"
        if in_a_row.bit_count() == 1:
            text = f"The plugin {self.name} failed {self.problem}"
            data = {"name": self.name, "kind": failure.kind, "in_a_row": in_a_row, "text": text}
            entry = Entry("plugin.failed", data, (*records.STREAMS, history.ALERTS))
            try:
                self._reports.spend()
                await self.call.decide(lambda step: history.record(step, entry))
            except HolonError:
                log.debug("%s", text)

    def keep_output(self, usage: Usage) -> None:
        self.output.extend(line[:500] for line in usage.output.splitlines()[-OUTPUT_LINES:])

    def _caller(self, effect: Effect, **more: Any) -> Caller:
        return Caller.of_holder(self.call, self.name, effect=effect, rate_limit=self._rate_limit, **more)

    def _host(self, instance: Instance, effect: Effect, by: Caller | None = None, **more: Any) -> Host:
        """A plugin acts with its own grants. From its caller it takes only the causing event."""
        takes_timers = instance.plugin.manifest.handler("timer") is not None
        caller = self._caller(effect, sockets=instance.sockets, takes_timers=takes_timers, **more)
        if by is not None and by.call.cause is not None:
            caller = replace(caller, call=replace(self.call, cause=by.call.cause))
        return host_for(caller, self._call_plugin)
