"""Runs a piece of code in a fresh instance, or calls one function of a plugin, and reports the outcome."""

import json
from collections.abc import Awaitable, Mapping
from dataclasses import replace
from typing import Annotated, Any

import trio
from pydantic import AfterValidator, Field

from holon_node.automation.sandbox.engine import Engine
from holon_node.automation.sandbox.grant_syntax import Grants
from holon_node.automation.sandbox.host import host_for
from holon_node.automation.sandbox.mounts import Mounts
from holon_node.automation.sandbox.open_sockets import Sockets
from holon_node.automation.sandbox.policy import Caller, owners_grants
from holon_node.automation.sandbox.records import PluginName
from holon_node.automation.sandbox.settings import at_most_an_hour, limits_of
from holon_node.core.errors import HolonError
from holon_node.core.large_data import write_json
from holon_node.core.operations import Call, procedure
from holon_node.core.reports import Duration, Report
from holon_node.core.runtime import Runtime
from holon_plugins import Effect, Failure, Kind, Limits, Usage
from holon_protocol.values import Data, Text

RUNS = 16  # at once on one node
WAITING = 4096

Limit = Annotated[Duration, AfterValidator(at_most_an_hour)]


class Fault(Report):
    kind: Kind
    message: str
    traceback: str
    line: int | None


class Outcome(Report):
    value: Any
    output: str
    truncated: bool  # it printed more than is kept
    error: Fault | None


def _slots(runtime: Runtime) -> trio.Semaphore:
    return trio.Semaphore(RUNS)


async def run_code(
    caller: Caller,
    source: str,
    *,
    variables: Mapping[str, Any] | None = None,
    file: str = "<code>",
    limits: Limits | None = None,
) -> Outcome:
    """Runs code in a fresh instance, as `caller`. Cancelling this stops the code.

    `variables` is JSON data for the code's globals, and may be packed. `file` is what a traceback calls it.
    """
    runtime, usage, sockets = caller.call.runtime, Usage(), Sockets()
    allowed, slots = limits or limits_of(caller.call.scope()), runtime.part(_slots)
    if slots.statistics().tasks_waiting >= WAITING:
        raise HolonError("refused", f"{WAITING:,} runs of code are waiting.", "Try again later.")
    host = host_for(replace(caller, sockets=sockets), runtime.part(Mounts).call)
    async with slots:
        given = await write_json(lambda context=None: json.dumps(variables or {}, default=context).encode())
        try:
            run = runtime.part(Engine).sandbox.run(
                source, host, allowed, usage, file=file, variables=given.decode()
            )
            return await _outcome(run, usage)
        finally:
            sockets.close_all()


async def _outcome(work: Awaitable[Any], usage: Usage) -> Outcome:
    value = error = None
    try:
        value = await work
    except Failure as failure:
        error = Fault(
            kind=failure.kind, message=failure.message, traceback=failure.traceback, line=failure.line
        )
    return Outcome(value=value, output=usage.output, truncated=usage.truncated, error=error)


def _owner(call: Call, granted: frozenset[str]) -> Caller:
    how = "Run it with --may {grant}"
    return Caller(
        call=call, name="this code", saved_namespace="owner", granted=lambda _: granted, how_to_grant=how
    )


@procedure("code")
async def code(
    call: Call,
    source: Text,
    *,
    may: Grants | None = None,
    only: bool = False,
    cpu: Limit | None = None,
    timeout: Limit | None = None,
) -> Outcome:
    """Runs Python in a fresh sandbox. The value is its last expression; if it fails, `error` says how.

    It may use the holon and its plugins. `may` adds grants, and with `only` it has just those.
    """
    granted = frozenset(may or ()) | (frozenset() if only else owners_grants())
    return await run_code(
        _owner(call, granted), source, limits=limits_of(call.scope(), cpu=cpu, time=timeout)
    )


@procedure("plugin.call")
async def call_plugin(
    call: Call,
    name: PluginName,
    function: Annotated[Text, Field(max_length=64)],
    arguments: dict[Text, Data] | None = None,
) -> Outcome:
    """Calls one function of a plugin. If the plugin fails, `error` says how."""
    usage, mounts = Usage(), call.runtime.part(Mounts)
    return await _outcome(
        mounts.call(_owner(call, owners_grants()), name, function, arguments or {}, usage), usage
    )


async def call_for_surface(
    call: Call, name: str, function: str, arguments: dict[str, Any], effect: Effect
) -> Outcome:
    """`effect` is what the caller was judged by, and holds even if the plugin is replaced meanwhile."""
    caller, usage = replace(_owner(call, frozenset({f"plugins.{name}"})), effect=effect), Usage()
    return await _outcome(call.runtime.part(Mounts).call(caller, name, function, arguments, usage), usage)


@procedure("sandbox.compiling", on_node=True, method="compiling")
async def compiling(call: Call) -> dict[str, float]:
    """What is being compiled for this machine just now, with the seconds that it has taken so far."""
    return call.runtime.part(Engine).sandbox.cache.compiling()
