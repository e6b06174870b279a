"""Lists, describes and calls plugins for a guest."""

from typing import Any

from holon_node.automation.sandbox import records
from holon_node.automation.sandbox.capabilities import capability
from holon_node.automation.sandbox.policy import Caller
from holon_node.automation.sandbox.records import PluginName
from holon_node.core.errors import HolonError, as_invalid
from holon_node.core.plugin_names import plugin_name
from holon_plugins import Function


def callable_functions(caller: Caller, plugin: str) -> list[Function]:
    functions = records.manifest_of(caller.plugin_scope(), plugin).functions
    return [each for each in functions if caller.holds(f"plugins.{plugin}.{each.name}")]


def described(plugin: str, function: Function) -> dict[str, Any]:
    name = f"plugins.{plugin}.{function.name}"
    signature = f"plugins.{plugin}.{function.signature}"
    return {"name": name, "signature": signature, "effect": function.effect, "doc": function.doc}


@capability("plugins.list", "read")
async def list_plugins(caller: Caller) -> list[dict[str, Any]]:
    """The plugins that this code may call, each with its first line of documentation."""
    scope = caller.plugin_scope()
    return [
        {
            "name": each.name,
            "doc": records.manifest_of(scope, each.name).doc.partition("\n")[0],
            "functions": [function.name for function in functions],
        }
        for each in list(records.installed(scope))
        if (functions := callable_functions(caller, each.name))
    ]


@capability("plugins.describe", "read")
async def describe(caller: Caller, name: PluginName) -> dict[str, Any]:
    """A plugin's documentation, and the signature and effect of each function that this code may call."""
    if not (functions := callable_functions(caller, name)):
        caller.require(f"plugins.{name}")
    manifest = records.manifest_of(caller.plugin_scope(), name)
    return {"name": name, "doc": manifest.doc, "functions": [described(name, each) for each in functions]}


def split(name: str) -> tuple[str, str]:
    """`plugins.tally.add` into its plugin and its function."""
    plugin, _, function = name.removeprefix("plugins.").partition(".")
    if not function or "." in function:
        raise HolonError("invalid", f"{name} is not a function.", "Call plugins.PLUGIN.FUNCTION(...).")
    with as_invalid():
        return plugin_name(plugin), function


CAPABILITIES = (list_plugins, describe)
