"""Answers a guest's calls: finds the function, checks the arguments, and turns errors into refusals."""

import inspect
import logging
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from holon_node.automation.sandbox import records
from holon_node.automation.sandbox.capabilities import (
    capability,
    commands,
    files,
    http,
    plugins,
    saved,
    sockets,
    timers,
    zones,
)
from holon_node.automation.sandbox.policy import Caller, Denied, call_operation, callable_names, split_by_name
from holon_node.core.errors import HolonError, as_invalid
from holon_node.core.features import features_of
from holon_node.core.operations import EXPOSED, Signature
from holon_plugins import Effect, Failure, Host, Refusal, by_name, did_you_mean

CallPlugin = Callable[[Caller, str, str, dict[str, Any]], Awaitable[Any]]

log = logging.getLogger(__name__)


@capability("functions", "read")
async def functions(caller: Caller, prefix: str = "") -> list[dict[str, Any]]:
    """The operations and the plugin functions that this code may call."""
    operations = features_of(caller.call.runtime).operations
    found = [
        _described(operations[name], exposure.effect, spelling)
        for name, exposure in sorted(EXPOSED.items())
        for spelling in callable_names(caller, name)
    ]
    own = (*plugins.CAPABILITIES, *(timers.CAPABILITIES if caller.holds("timers") else ()))
    found += [_described(each, each.effect, each.name) for each in own]
    for plugin in [each.name for each in records.installed(caller.plugin_scope())]:
        found += [plugins.described(plugin, each) for each in plugins.callable_functions(caller, plugin)]
    return [each for each in found if not prefix or f"{each['name']}.".startswith(f"{prefix}.")]


def _described(function: Signature, effect: Effect, name: str) -> dict[str, Any]:
    """A `name` like outputs.valve.on already gives the function's first argument."""
    bare = [each.replace(annotation=each.empty) for each in function.public]
    signature = f"{name}{inspect.Signature(bare if name == function.name else bare[1:])}"
    return {"name": name, "signature": signature, "effect": effect, "doc": function.summary}


CAPABILITIES = {
    each.name: each
    for module in (saved, timers, http, files, sockets, commands, plugins, zones)
    for each in (*module.CAPABILITIES, functions)
}


def host_for(caller: Caller, call_plugin: CallPlugin) -> Host:
    async def answer(name: str, arguments: dict[str, Any]) -> Any:
        try:
            try:
                return await _dispatch(caller, call_plugin, name, arguments)
            except Denied as denial:
                await caller.ask_owner(denial)
                raise Refusal("denied", str(denial)) from None
        except HolonError as error:
            raise Refusal(error.code, str(error)) from None
        except Failure as failure:  # of a plugin that it called
            where = "" if failure.line is None else f" at its line {failure.line}"
            code = "invalid" if failure.kind == "invalid" else "plugin"
            raise Refusal(code, f"{name} failed{where}: {failure.message}") from None
        except Refusal:
            raise
        except Exception as error:
            log.exception("%s failed for %s", name, caller.name)
            problem = f"The node failed with {type(error).__name__}. See its log, and please report this."
            raise Refusal("internal", problem) from None

    return answer


async def _dispatch(caller: Caller, call_plugin: CallPlugin, name: str, arguments: dict[str, Any]) -> Any:
    if (replay := caller.call.runtime.replay) is not None:
        replay.permit(name)
    if (found := CAPABILITIES.get(name)) is not None:
        act = partial(found.answer, caller, **(checked := found.check(_named(found, arguments))))
        if caller.around_saved is not None and found in saved.CAPABILITIES:
            return await caller.around_saved(name, checked, act)
        return await act()
    if (target := split_by_name(name)) is not None:
        operation = features_of(caller.call.runtime).operations[target[0]]
        given = _named(operation, {**arguments, "*": [target[1], *arguments.get("*", ())]})
        return await call_operation(caller, operation, given, called=name)
    if name in EXPOSED:
        operation = features_of(caller.call.runtime).operations[name]
        return await call_operation(caller, operation, _named(operation, arguments))
    if name.startswith("plugins."):
        return await call_plugin(caller, *plugins.split(name), arguments)
    near = did_you_mean(name, [*CAPABILITIES, *EXPOSED])
    raise HolonError("unknown", f"There is no function {name}{near}.", "help() lists them.")


def _named(function: Signature, arguments: dict[str, Any]) -> dict[str, Any]:
    parameters = function.parameters.parameters.values()
    with as_invalid(function.name, f"See help({function.name})."):
        return by_name(arguments, [each.name for each in parameters if each.kind is not each.KEYWORD_ONLY])
