"""One call into a guest. It runs on a thread of its own, and its host calls are carried back to trio.

Only text crosses to that thread. An exception never does, because one that is not an Exception, such
as trio.Cancelled, crashes the process when it leaves a wasmtime host function.
"""

import json
import queue
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import outcome
import trio
from pydantic_core import from_json, to_json

from holon_plugins import limits
from holon_plugins.cancellation import Cancellation
from holon_plugins.errors import Failure, Refusal
from holon_plugins.limits import Limits

T = TypeVar("T")

# Takes a function's name and its arguments. Returns JSON data, or raises Refusal.
Host = Callable[[str, dict[str, Any]], Awaitable[Any]]

_NOTHING = '{"value":null}'
_WRITE_COSTS_AT_LEAST = limits.OUTPUT_FLOOD // limits.OUTPUT_WRITES


@dataclass
class Usage:
    """What a run or a call printed and used. It is filled in however that ends."""

    output: str = ""
    truncated: bool = False
    cpu_s: float = 0.0


class Job:
    """In `lockstep` trio's thread waits while the guest computes, so a simulated clock stands still."""

    def __init__(
        self,
        host: Host,
        allowed: Limits,
        usage: Usage,
        lockstep: bool,
        cancellation: Cancellation | None = None,
    ) -> None:
        self._cancellation = cancellation or Cancellation()
        self.allowed = allowed
        self._host = host
        self._usage = usage
        self._lockstep = lockstep
        self._token = trio.lowlevel.current_trio_token()
        self._arrived = trio.Event()
        self._to_host: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._to_guest: queue.SimpleQueue[str] = queue.SimpleQueue()
        self._abandoned = False
        self._cpu_at_start_s = 0.0
        self._printed = 0

    async def run(self, work: Callable[[], T]) -> T:
        """However this ends, the thread has left the guest by then."""
        await trio.lowlevel.checkpoint_if_cancelled()
        trio.lowlevel.start_thread_soon(lambda: self._measured(work), self._post, name="guest")
        message = None
        try:
            with self._cancellation.time_limit(self.allowed.time_s) as limit:
                while not isinstance(message := await self._receive(), outcome.Value | outcome.Error):
                    self._to_guest.put(await self._answer(*message, deadline=limit.deadline))
                result: T = message.unwrap()
                return result
            raise self._out_of_time("It was stopped at")
        finally:
            if not isinstance(message, outcome.Value | outcome.Error):
                self._abandoned = True
                self._to_guest.put(_NOTHING)
                with trio.CancelScope(shield=True):
                    while not isinstance(await self._receive(), outcome.Value | outcome.Error):
                        pass

    async def _receive(self) -> Any:
        while not self._lockstep and self._to_host.empty():
            await self._arrived.wait()
            self._arrived = trio.Event()
        return self._to_host.get()

    async def _answer(self, name: str, arguments: dict[str, Any], *, deadline: float) -> str:
        with self._cancellation.host_call(name):
            await trio.lowlevel.checkpoint()
            try:
                if name == "sleep":
                    await self._sleep(arguments.get("seconds"), deadline)
                    return _NOTHING
                return to_json({"value": await self._host(name, arguments)}).decode()
            except Refusal as refusal:
                return _refusing(refusal.code, refusal.message)
        await trio.lowlevel.checkpoint()
        return _refusing("cancelled", "The work that this call was for has been cancelled.")

    async def _sleep(self, seconds: Any, deadline: float) -> None:
        if not isinstance(seconds, int | float) or seconds < 0:
            raise Refusal("invalid", "sleep takes a number of seconds, which is not negative.")
        if seconds >= deadline - trio.current_time():
            raise self._out_of_time("It was stopped, because its sleep would outlast")
        await trio.sleep(seconds)

    def _out_of_time(self, what: str) -> Failure:
        fix = "Wait less, use a timer, or raise the time limit."
        return Failure("time", f"{what} its time limit of {self.allowed.time_s:g} s. {fix}")

    # What follows runs on the guest's thread.

    def _measured(self, work: Callable[[], T]) -> T:
        self._cpu_at_start_s = time.thread_time()
        try:
            return work()
        finally:
            self._usage.cpu_s += time.thread_time() - self._cpu_at_start_s

    def _post(self, message: Any) -> None:
        self._to_host.put(message)
        if not self._lockstep:
            self._token.run_sync_soon(lambda: self._arrived.set())

    def check(self) -> None:
        """Raises if the guest must stop."""
        if self._abandoned:
            raise Failure("time", "It was cancelled.")
        if time.thread_time() - self._cpu_at_start_s > self.allowed.cpu_s:
            fix = "Look for an endless loop, or raise the CPU limit."
            raise Failure("cpu", f"It was stopped after its limit of {self.allowed.cpu_s:g} s of CPU. {fix}")

    def ask(self, name: str, text: str) -> str:
        self.check()
        if len(text) > limits.HOST_CALL_BYTES:
            return _refusing(
                "limit", f"A call may carry {limits.HOST_CALL_BYTES >> 20} MiB. Send it in parts."
            )
        try:
            arguments = from_json(text, allow_inf_nan=False, cache_strings=False)
        except ValueError as error:
            return _refusing("invalid", f"The arguments are not JSON that the host can read: {error}.")
        if not isinstance(arguments, dict) or len(name) > 200:
            return _refusing("invalid", "A call takes a short name and one JSON object.")
        if name == "print":
            self._print(str(arguments.get("text", "")))
            return _NOTHING
        self._post((name, arguments))
        answer = self._to_guest.get()
        self.check()
        return answer

    def _print(self, text: str) -> None:
        room = limits.OUTPUT_KEPT - len(self._usage.output)
        self._usage.output += text[:room]
        self._usage.truncated |= len(text) > room
        self._printed += max(len(text), _WRITE_COSTS_AT_LEAST)
        if self._printed > limits.OUTPUT_FLOOD:
            kept = f"Only the first {limits.OUTPUT_KEPT:,} characters are kept"
            raise Failure("output", f"It was stopped for flooding its output. {kept}, so print less.")


def _refusing(code: str, message: str) -> str:
    return json.dumps({"error": {"code": code, "message": message}})
