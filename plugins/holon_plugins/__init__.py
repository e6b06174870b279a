"""A sandbox for Python code and WebAssembly plugins. A guest can do only what its host answers.

It serves `holon_node` and is not a public API. wasmtime is loaded when the first guest runs.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from holon_plugins.errors import Failure, Kind, Refusal
    from holon_plugins.files import PluginFile, bundled
    from holon_plugins.jobs import Host, Usage
    from holon_plugins.limits import COMPONENT_BYTES, Limits
    from holon_plugins.manifests import Effect, Function, Handler, Manifest, Need, by_name, did_you_mean
    from holon_plugins.sandbox import Plugin, Sandbox

__all__ = [
    "COMPONENT_BYTES",
    "Effect",
    "Failure",
    "Function",
    "Handler",
    "Host",
    "Kind",
    "Limits",
    "Manifest",
    "Need",
    "Plugin",
    "PluginFile",
    "Refusal",
    "Sandbox",
    "Usage",
    "bundled",
    "by_name",
    "did_you_mean",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        # Loaded on first use, because each run of the compiler imports this package and needs none of it.
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        parts = ("errors", "files", "jobs", "limits", "manifests", "sandbox")
        modules = (import_module(f"{__name__}.{part}") for part in parts)
        return next(getattr(module, name) for module in modules if hasattr(module, name))
